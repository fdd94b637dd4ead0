"""The compliance suite."""
