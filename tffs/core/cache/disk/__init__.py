"""The cache's folder, which many processes share: its format, its size limit and its eviction."""
