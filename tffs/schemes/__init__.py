"""Which plugin serves which scheme."""
