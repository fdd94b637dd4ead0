"""Give TensorFlow a filesystem in Python.

The public API is the names below, `tffs.auto`, `tffs.abi` and `tffs.testing`. Importing this package loads neither
TensorFlow nor fsspec.
"""

from tffs.base import Filesystem, ObjectStore, Page, Reader, Stat, Upload, Writer
from tffs.core.calls.backend import io_timeout
from tffs.core.calls.metrics import stats
from tffs.errors import Code, RegistrationError, StatusError
from tffs.integrations.checkpoints import latest_checkpoint
from tffs.schemes.registry import register, unregister

__all__ = [
    "Code",
    "Filesystem",
    "ObjectStore",
    "Page",
    "Reader",
    "RegistrationError",
    "Stat",
    "StatusError",
    "Upload",
    "Writer",
    "io_timeout",
    "latest_checkpoint",
    "register",
    "stats",
    "unregister",
]
