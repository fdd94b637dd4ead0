"""zip and tar archives, read-only, showing what `unzip` or `tar` would extract. fsspec fetches the archive's bytes."""

from tffs.plugins.archives.tar import Tar
from tffs.plugins.archives.zip import Zip

__all__ = ["Tar", "Zip"]
