"""Making `tf.io.gfile` raise the failures that it would take for absence or for the end of a file."""

import contextlib
import contextvars
import os
import sys
from collections.abc import Iterator
from typing import Any

from tffs.core import paths
from tffs.core.operations import Operations
from tffs.host.ffi import internals
from tffs.integrations.op_errors import as_op_errors, errors
from tffs.integrations.patching import Function, PatchedCall, intercept, is_ours, patch
from tffs.schemes import registry

_FILE_IO = "tensorflow.python.lib.io.file_io"

_is_denial_allowed = contextvars.ContextVar("is_denial_allowed", default=False)


@contextlib.contextmanager
def allowing_denial() -> Iterator[None]:
    """Have `isdir` answer False where it is denied, as TensorFlow does. It is for callers that only probe a name."""
    token = _is_denial_allowed.set(True)
    try:
        yield
    finally:
        _is_denial_allowed.reset(token)


@intercept(_FILE_IO, "is_directory_v2", "path")
def _isdir(call: PatchedCall) -> bool:
    """`listdir` and `walk` ask this first, so it mends them too."""
    uri = os.fsdecode(call["path"])
    try:
        if sys.modules[_FILE_IO]._pywrap_file_io.IsDirectory(os.fsencode(uri)):
            return True
    except errors().NotFoundError:
        return False
    except errors().PermissionDeniedError:
        if _is_denial_allowed.get():
            return False
        raise
    # The binding answers False for FAILED_PRECONDITION, which is also the code of a plugin that cannot start.
    binding = registry.bindings.get(paths.scheme_of(uri))
    if binding and isinstance(binding.operations, Operations):
        with as_op_errors():
            _ = binding.operations.store
    return False


@patch(_FILE_IO, "FileIO.readline")
def _readline(original: Function) -> Function:
    """TensorFlow drops the error of a read, and returns the part of the line that it has.

    Its buffer remembers the error, and `read` raises it without another request. This runs for every line, so it is
    not written as an `intercept`.
    """
    internals.expect("_read_buf" in original.__code__.co_names, "it no longer reads from _read_buf")

    def raise_dropped_error(file: Any) -> None:
        if is_ours(file.name):
            file._read_buf.read(1)

    def readline(self: Any) -> Any:
        try:
            line = original(self)
        except UnicodeDecodeError as error:  # The failure may have cut the line inside a character.
            if not error.object.endswith(b"\n"):
                raise_dropped_error(self)
            raise
        if not line or line[-1] not in ("\n", 10):  # An element of `bytes` is a number.
            raise_dropped_error(self)
        return line

    return readline
