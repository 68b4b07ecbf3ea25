"""The papers' analyses and simulators, and the demo."""
