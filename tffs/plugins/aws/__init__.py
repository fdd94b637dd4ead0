"""What `tffs.plugins.s3` needs beside s3fs: its settings, its errors, and the transports that carry requests."""
