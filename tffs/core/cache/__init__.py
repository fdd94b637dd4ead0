"""The disk cache and its prefetcher. `layer.py` says how the parts fit together."""
