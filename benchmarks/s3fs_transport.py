"""Importing this provides s3:// through tffs on s3fs alone, as where pycurl is not installed."""

import tffs

tffs.register("s3", transport="s3fs")
