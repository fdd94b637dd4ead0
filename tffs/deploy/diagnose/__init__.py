"""`tffs doctor` and `tffs schemes`: reports on this environment."""
