"""Connecting to an SSH server as the `ssh` command would: with its config file, and checking the host's key."""
