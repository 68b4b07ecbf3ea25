"""One file a verb: wiring and warnings, no mathematics."""
