"""The driver that goes through real TensorFlow, and so can judge a plugin written in any language.

`tf.io.gfile` hides codes and adds checks of its own, so this uses the bindings below it, and TensorFlow's C API.
"""

import contextlib
import ctypes
import os
from collections.abc import Iterator, Sequence
from ctypes import addressof, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.lib.io import _pywrap_file_io as bindings

from tffs.base import Stat
from tffs.errors import Code, StatusError
from tffs.testing.drivers import TreeRemainsError
from tffs.testing.spec.outcomes import MismatchError, UnseenError


@contextlib.contextmanager
def statuses() -> Iterator[None]:
    """Turn TensorFlow's exceptions back into the statuses that they came from."""
    try:
        yield
    except tf.errors.OpError as error:
        raise StatusError(Code(error.error_code), str(error.message)) from None


def _function(name: str, result: Any, *arguments: Any) -> Any:
    # Which library holds the C API differs between releases.
    for path in sorted(Path(tf.__file__).parent.glob("libtensorflow_*")):
        with contextlib.suppress(OSError, AttributeError):
            return ctypes.CFUNCTYPE(result, *arguments)((name, ctypes.CDLL(str(path), mode=os.RTLD_NOLOAD)))

    def absent(*_: object) -> None:
        raise UnseenError(f"this build of TensorFlow does not export {name}")

    return absent


_new_status = _function("TF_NewStatus", c_void_p)
_delete_status = _function("TF_DeleteStatus", None, c_void_p)
_get_code = _function("TF_GetCode", c_int, c_void_p)
_get_message = _function("TF_Message", c_char_p, c_void_p)
_create_dir = _function("TF_CreateDir", None, c_char_p, c_void_p)
_delete_dir = _function("TF_DeleteDir", None, c_char_p, c_void_p)
_delete_recursively = _function("TF_DeleteRecursively", None, c_char_p, c_void_p, c_void_p, c_void_p)
_new_writable_file = _function("TF_NewWritableFile", None, c_char_p, c_void_p, c_void_p)
_append = _function("TF_AppendWritableFile", None, c_void_p, c_char_p, c_size_t, c_void_p)
_flush = _function("TF_FlushWritableFile", None, c_void_p, c_void_p)
_sync = _function("TF_SyncWritableFile", None, c_void_p, c_void_p)
_close_and_free = _function("TF_CloseWritableFile", None, c_void_p, c_void_p)


def _call(function: Any, *arguments: object) -> None:
    status = _new_status()
    try:
        function(*arguments, status)
        if code := _get_code(status):
            raise StatusError(Code(code), _get_message(status).decode(errors="replace"))
    finally:
        _delete_status(status)


class _StreamReader:
    """The stream keeps OUT_OF_RANGE to itself, and shows it as a short result."""

    def __init__(self, uri: str, step: int) -> None:
        self._stream = bindings.BufferedInputStream(uri, max(step, 1))
        self._ended = False

    @statuses()
    def read(self, offset: int, size: int) -> tuple[bytes, Code]:
        if self._ended:
            # The stream remembers the end, and asks the file again only after it has been moved back.
            if not self._stream.tell():
                raise UnseenError("TensorFlow's streams never read again from a file that they found empty")
            self._stream.seek(0)
        self._ended = True
        try:
            if offset != self._stream.tell():
                self._stream.seek(offset)
        except tf.errors.OutOfRangeError:
            return b"", Code.OUT_OF_RANGE
        data = self._stream.read(size)
        self._ended = len(data) < size
        return data, Code.OUT_OF_RANGE if self._ended else Code.OK

    def cleanup(self) -> None:
        del self._stream


class _StreamWriter:
    def __init__(self, uri: str, mode: str) -> None:
        self._file = bindings.WritableFile(uri, mode)

    @statuses()
    def append(self, data: bytes) -> None:
        self._file.append(data)

    @statuses()
    def tell(self) -> int:
        return int(self._file.tell())

    @statuses()
    def flush(self) -> None:
        self._file.flush()

    def sync(self) -> None:
        raise UnseenError("TensorFlow's Python bindings cannot sync a file")

    @statuses()
    def close(self) -> None:
        self._file.close()

    def cleanup(self) -> None:
        del self._file


class _SyncingWriter:
    """Only the C API can sync. It cannot tell, and its close also frees the file."""

    def __init__(self, uri: str) -> None:
        self._handle = c_void_p()
        _call(_new_writable_file, uri.encode(), addressof(self._handle))

    def append(self, data: bytes) -> None:
        _call(_append, self._handle, data, len(data))

    def tell(self) -> int:
        raise UnseenError("TensorFlow's C API cannot tell a writer's position")

    def flush(self) -> None:
        _call(_flush, self._handle)

    def sync(self) -> None:
        _call(_sync, self._handle)

    def close(self) -> None:
        handle, self._handle = self._handle, c_void_p()
        if handle:
            _call(_close_and_free, handle)

    def cleanup(self) -> None:
        with contextlib.suppress(StatusError):
            self.close()


class TensorFlowDriver:
    name = "tensorflow"

    @statuses()
    def new_random_access_file(self, uri: str, step: int) -> _StreamReader:
        return _StreamReader(uri, step)

    @statuses()
    def new_writable_file(self, uri: str, syncs: bool) -> _StreamWriter | _SyncingWriter:
        return _SyncingWriter(uri) if syncs else _StreamWriter(uri, "w")

    @statuses()
    def new_appendable_file(self, uri: str) -> _StreamWriter:
        return _StreamWriter(uri, "a")

    @statuses()
    def new_read_only_memory_region_from_file(self, uri: str) -> bytes:
        # The op wants the length in advance, and refuses a shorter region. Errors must come from the op, not from here.
        size = 1
        with contextlib.suppress(StatusError):
            size = max(self.stat(uri).size, 1)
        return bytes(tf.raw_ops.ImmutableConst(dtype=tf.uint8, shape=[size], memory_region_name=uri).numpy())

    def create_dir(self, uri: str) -> None:
        _call(_create_dir, uri.encode())

    @statuses()
    def recursively_create_dir(self, uri: str) -> None:
        bindings.RecursivelyCreateDir(uri.encode())

    @statuses()
    def delete_file(self, uri: str) -> None:
        bindings.DeleteFile(uri.encode())

    def delete_dir(self, uri: str) -> None:
        _call(_delete_dir, uri.encode())

    def delete_recursively(self, uri: str) -> tuple[int, int]:
        files, dirs = c_uint64(), c_uint64()
        try:
            _call(_delete_recursively, uri.encode(), addressof(files), addressof(dirs))
        except StatusError as error:
            failure = TreeRemainsError(error.code, error.message)
            failure.counts = files.value, dirs.value
            raise failure from None
        return files.value, dirs.value

    @statuses()
    def rename_file(self, source: str, target: str) -> None:
        bindings.RenameFile(source.encode(), target.encode(), True)

    @statuses()
    def copy_file(self, source: str, target: str) -> None:
        bindings.CopyFile(source.encode(), target.encode(), True)

    @statuses()
    def path_exists(self, uri: str) -> None:
        bindings.FileExists(uri.encode())

    def paths_exist(self, uris: Sequence[str], with_statuses: bool) -> tuple[bool, list[Code]]:
        raise UnseenError("neither Python nor TensorFlow's C API can call paths_exist")

    @statuses()
    def stat(self, uri: str) -> Stat:
        stat = bindings.Stat(uri.encode())
        return Stat(size=stat.length, is_dir=stat.is_directory, mtime=stat.mtime_nsec / 1e9)

    @statuses()
    def is_directory(self, uri: str) -> None:
        if not bindings.IsDirectory(uri.encode()):  # The binding gives False for this code, and raises the others.
            raise StatusError(Code.FAILED_PRECONDITION, "not a directory")

    def get_file_size(self, uri: str) -> int:
        raise UnseenError("neither Python nor TensorFlow's C API can call get_file_size")

    def get_children(self, uri: str) -> list[str]:
        return self._names(bindings.GetChildren, uri)

    def get_matching_paths(self, pattern: str) -> list[str]:
        return self._names(bindings.GetMatchingFiles, pattern)

    @statuses()
    def _names(self, function: Any, argument: str) -> list[str]:
        try:
            return [tf.compat.as_str_any(name) for name in function(argument.encode())]
        except UnicodeDecodeError as error:
            raise MismatchError("names in UTF-8", repr(error.object)) from None

    def flush_caches(self) -> None:
        raise UnseenError("neither Python nor TensorFlow's C API can call flush_caches")
