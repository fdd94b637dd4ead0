"""Workarounds for files and pipelines that are freed at an awkward moment, such as during garbage collection."""
