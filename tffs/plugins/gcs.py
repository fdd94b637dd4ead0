"""Google Cloud Storage, through gcsfs and the fsspec adapter."""

from typing import Any

import gcsfs  # noqa: F401 (if it is missing, the error for this module names the extra to install)

from tffs.plugins.fsspec import Plugin, for_protocol


def gcs(**options: Any) -> Plugin:
    """The options are the keywords of `gcsfs.GCSFileSystem`."""
    return for_protocol("gcs", options)()
