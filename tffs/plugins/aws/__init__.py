"""The parts of the S3 plugin, whose entry point is `tffs.plugins.s3`."""
