"""Calling a plugin: layers, deadlines, retries, threads and counters."""
