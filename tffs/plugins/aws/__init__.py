"""The parts of the S3 plugin, whose entry point is `tffs.plugins.s3`."""

from tffs.host.ffi import isolation

isolation.preload("pycurl")
