"""Give TensorFlow a filesystem in Python.

The public API is the names below, `tffs.auto`, `tffs.abi` and `tffs.testing`. Importing this package loads neither
TensorFlow nor fsspec.
"""

from tffs.base import Filesystem, ObjectStore, Page, Reader, Stat, Upload, Writer
from tffs.core.cache.settings import cache
from tffs.core.calls.metrics import stats
from tffs.core.calls.progress import io_timeout, report_progress, report_waiting
from tffs.errors import Code, RegistrationError, StatusError
from tffs.files.filesystem import filesystem
from tffs.files.staging import staged
from tffs.files.stdlib import patch_stdlib
from tffs.files.syncing import sync
from tffs.integrations import activation as _activation
from tffs.integrations.checkpoints import latest_checkpoint
from tffs.schemes import registry as _registry
from tffs.schemes.registry import register, unregister

_registry.listeners.append(_activation.serve)
if _registry.wants_stdlib():
    patch_stdlib()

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
    "cache",
    "filesystem",
    "io_timeout",
    "latest_checkpoint",
    "patch_stdlib",
    "register",
    "report_progress",
    "report_waiting",
    "staged",
    "stats",
    "sync",
    "unregister",
]
