"""Workarounds that publish open files and end the process cleanly. `sequence` gives their order."""
