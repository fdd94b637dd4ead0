"""The disk cache and its prefetcher. `access.py` says how the parts fit together."""
