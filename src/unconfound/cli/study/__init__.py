"""Rerun an analysis from the source papers."""
