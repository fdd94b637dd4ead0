"""Workarounds that let signals, and Ctrl-C above all, reach the program without harming a file."""
