"""Describing, reading, writing and deleting the files of any fsspec filesystem.

Only methods that take one literal path are called: `rm`, `copy` and `cat` expand globs, and `exists` hides errors.
A `path` is what tffs passes, and a `full` path is the same place as the backend spells it.
"""

import contextlib
import dataclasses
import glob
import inspect
import io
import os
import posixpath
import shutil
import tempfile
from functools import partial
from typing import IO, Any, BinaryIO

from fsspec import AbstractFileSystem
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.asyn import sync
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile

import tffs
from tffs import Code
from tffs.plugins.fsspec import traits
from tffs.plugins.fsspec.instances import Instances
from tffs.plugins.fsspec.stat import has_size, stat_of
from tffs.plugins.network.errors import is_transient
from tffs.plugins.network.file_servers import ServerPaths
from tffs.plugins.network.sequential_reader import SequentialReader

STEP = 4 << 20
_MOST_KEPT = 16
_MOST_IN_MEMORY = 64 << 20


class Files:
    """The part of the adapter that does not depend on whether the store has directories."""

    def __init__(self, instances: Instances, folder: str) -> None:
        """`folder` is put before every path."""
        self._instances, self._folder = instances, folder
        self._borrow, self._quirks = instances.borrow, instances.quirks
        self._first = fs = instances.first
        self._backend_name = type(traits.unwrapped(fs)).__name__
        self.remote = not isinstance(fs, LocalFileSystem)
        self._is_absolute = traits.has_absolute_paths(fs)
        host = instances.factory.keywords.get("host")
        self._server_paths = ServerPaths([host] if isinstance(host, str) else [], self._info)
        # Where `cat_file` has no `start`, it may take the keyword and still fetch the whole file.
        self._reads_through_file = traits.implements(fs, "open") and not traits.takes_keyword(fs, "cat_file", "start")
        self._has_ranges = fs.async_impl and traits.unwrapped(fs) is fs and not self._reads_through_file
        self._range_keywords: dict[str, Any] = {}
        self._whole_files: dict[str, tuple[tffs.Stat, IO[bytes]]] = {}
        self._is_known_to_delete = False
        self._endpoint = traits.endpoint_of(fs, instances.factory.keywords)

    def __tffs_endpoint__(self, path: str, /) -> str | None:
        return self._endpoint and repr([self._endpoint, self._folder])

    def translate_error(self, error: Exception, /) -> Exception:
        if isinstance(error, NotImplementedError) and not str(error):
            return NotImplementedError(f"{self._backend_name} does not implement this")
        return self._instances.translate(error)

    def _full(self, path: str) -> str:
        """It may ask the server, so it must be called before an instance is borrowed."""
        if self._folder:
            full = posixpath.join(self._folder, path) if path else self._folder.rstrip("/") or "/"
        else:
            full = self._server_paths.absolute(path) if self._is_absolute else path
        key = traits.key_of(self._first, full)
        if (
            not self._first._strip_protocol(full).rstrip("/").endswith(full.strip("/"))
            or not full.rstrip("/").endswith((key or "").rstrip("/"))
            or (self._quirks.unspellable and self._quirks.unspellable.search(full))
        ):
            raise tffs.StatusError(
                Code.INVALID_ARGUMENT, f"{self._backend_name} would refuse this name or take it for another"
            )
        return full

    def _has(self, *methods: str) -> bool:
        return traits.implements(self._first, *methods)

    def _need(self, *methods: str) -> None:
        if not self._has(*methods):
            raise NotImplementedError(f"{self._backend_name} has no {methods[0]}()")

    # Describing.

    def stat(self, path: str, /) -> tffs.Stat:
        info = self._info(full := self._full(path))
        if has_size(info):
            return stat_of(info)
        # `GFile.read` trusts the size, so the bytes are counted.
        with contextlib.closing(self._instances.open(partial(self._open, full=full))) as file:
            size = sum(map(len, iter(partial(file.read, STEP), b"")))
        return dataclasses.replace(stat_of(info), size=size)

    def _info(self, full: str) -> Any:
        with self._borrow() as fs:
            info = fs.info(full)
        asked, answered = posixpath.basename(full), posixpath.basename(info.get("name", ""))
        # A server that parses its URLs wrongly may cut the name short at a semicolon, and describe another file.
        if answered and asked.startswith(f"{answered};"):
            raise tffs.StatusError(Code.INVALID_ARGUMENT, f"the server takes this name for another, {answered!r}")
        return info

    def _find(self, path: str) -> tffs.Stat | None:
        try:
            return stat_of(self._info(self._full(path)))
        except FileNotFoundError:
            return None

    def _list(self, path: str) -> list[tuple[str, Any]]:
        """Each entry's bare name and its `info`. A file lists itself, and so may a directory's marker, as ""."""
        full = self._full(path)
        with self._borrow() as fs:
            own = fs._strip_protocol(full).strip("/")
            named = [(info["name"].strip("/"), info) for info in fs.ls(full, detail=True)]
        return [("" if name == own else name.rpartition("/")[2], info) for name, info in named]

    def _entries(self, path: str) -> list[tuple[str, Any]]:
        return [(name, info) for name, info in self._list(path) if name]

    # Reading.

    def _open(self, fs: Any, full: str, mode: str = "rb", **keywords: Any) -> Any:
        return fs.open(full, mode, **self._quirks.open_keywords, **keywords)

    def open_reader(self, path: str, /) -> tffs.Reader:
        """Only a file that cannot be read by ranges is held open.

        A seekable file may fetch each piece with a request of its own, and so join two versions. When it is read by
        ranges, tffs checks the version after each.
        """
        if self._has_ranges:
            raise NotImplementedError
        full = self._full(path)
        with self._borrow() as fs, contextlib.closing(self._open(fs, full)) as file:
            if isinstance(file, AbstractBufferedFile):
                self._range_keywords = {"cache_type": "none"}  # tffs reads ahead itself.
            if _seeks_cheaply(fs, file) and has_size(fs.info(full)):
                raise NotImplementedError
        open_file = partial(self._instances.open, partial(self._open, full=full))
        return SequentialReader(open_file, lambda: stat_of(self._info(full)))

    def read(self, path: str, offset: int, size: int, /) -> bytes:
        if (kept := self._whole_files.get(path)) and kept[0] == self.stat(path):
            return os.pread(kept[1].fileno(), size, offset)
        try:
            data = self._read_range(self._full(path), offset, size)
        except Exception as error:
            if is_transient(error) or isinstance(error, FileNotFoundError | PermissionError):
                raise
            # Some backends refuse a range that passes the end of the file.
            if offset + size <= (end := self.stat(path).size):
                raise
            return self.read(path, offset, end - offset) if offset < end else b""
        if len(data) > size and len(data) == (stat := self.stat(path)).size:
            self._keep_whole(path, stat, data)
            return data[offset : offset + size]
        if len(data) > size and len(data) > stat.size:  # Cutting it to the stated size would lose the rest in silence.
            problem = f"{self._backend_name} gave more bytes than the file has; it may have decompressed them"
            raise tffs.StatusError(Code.DATA_LOSS, problem)
        return data[:size]

    def _read_range(self, full: str, offset: int, size: int) -> bytes:
        with self._borrow() as fs:
            if not self._reads_through_file:
                return bytes(fs.cat_file(full, start=offset, end=offset + size, **self._quirks.open_keywords))
            with contextlib.closing(self._open(fs, full, **self._range_keywords)) as file:
                file.seek(offset)
                data = bytearray()
                tffs.report_progress(0)
                while len(data) < size and (piece := file.read(min(STEP, size - len(data)))):
                    data += piece
                    tffs.report_progress(len(piece))
                return bytes(data)

    def _keep_whole(self, path: str, stat: tffs.Stat, data: bytes) -> None:
        """The backend ignored the range. Asking it again for each one would take quadratic time."""
        file = tempfile.TemporaryFile(prefix="tffs-")  # noqa: SIM115
        file.write(data)
        file.flush()
        self._whole_files = dict([*list(self._whole_files.items())[1 - _MOST_KEPT :], (path, (stat, file))])

    # Writing.

    def copy(self, source: str, target: str, /) -> None:
        self._need("cp_file")
        source, target = self._full(source), self._full(target)
        if source == target:
            return
        try:
            with self._borrow() as fs:
                fs.cp_file(source, target)
        except Exception as error:
            if is_transient(error) or isinstance(error, FileNotFoundError | PermissionError):
                raise
            # It may refuse to replace a file or to cross buckets, or need a shell. tffs then copies the bytes itself.
            raise NotImplementedError(f"{self._backend_name} could not copy the file: {error}") from error

    def _store(self, path: str, data: BinaryIO) -> None:
        full, size = self._full(path), data.seek(0, io.SEEK_END)
        data.seek(0)
        with self._borrow() as fs:
            if size > _MOST_IN_MEMORY and self._has("put_file"):
                with tempfile.NamedTemporaryFile(prefix="tffs-") as local:
                    shutil.copyfileobj(data, local, STEP)
                    local.flush()
                    fs.put_file(local.name, full)
            elif self._has("pipe_file"):
                fs.pipe_file(full, data.read())
            elif isinstance(self, tffs.ObjectStore):
                # Arrow's file cannot be discarded, so all of the data is at hand before one is opened.
                with tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY, prefix="tffs-") as staged:
                    shutil.copyfileobj(data, staged, STEP)
                    staged.seek(0)
                    self._write_through_file(fs, full, staged)
            else:
                self._write_through_file(fs, full, data)

    def _write_through_file(self, fs: Any, full: str, data: IO[bytes]) -> None:
        try:
            file = self._open(fs, full, "wb")
        except ValueError as error:
            if is_transient(self.translate_error(error)):
                raise
            raise NotImplementedError(f"{self._backend_name} cannot write: {error}") from error
        # A backend that can only read, such as `git`, may ignore the mode and hand out a copy of the file in memory.
        is_in_memory = isinstance(file, io.BytesIO)
        if is_in_memory and file.getbuffer().nbytes:
            raise self._unwritable()
        # Progress is known only where each piece leaves at once. Other files may send everything when they are closed.
        is_direct = isinstance(file, io.BufferedWriter)
        try:
            while piece := data.read(STEP):
                file.write(piece)
                if is_direct:
                    tffs.report_progress(len(piece))
            file.close()
        except BaseException:
            _abandon(file)
            raise
        if is_in_memory and data.tell() and has_size(info := fs.info(full)) and not stat_of(info).size:
            raise self._unwritable()

    def _unwritable(self) -> NotImplementedError:
        return NotImplementedError(f"{self._backend_name} cannot write: it would keep the bytes only in memory")

    # Deleting.

    def delete(self, path: str, /) -> None:
        self._need("rm_file", "rm")
        full = self._full(path)
        with self._borrow() as fs:
            try:
                fs.rm_file(full)
            except NotImplementedError:
                if glob.has_magic(full):
                    problem = f"{self._backend_name} has only rm(), which takes this name for a pattern"
                    raise NotImplementedError(problem) from None
                fs.rm(full)
        # One request shows that the method works. Checking every delete would double their cost.
        if not self._is_known_to_delete:
            if (left := self._find(path)) and not left.is_dir:
                raise self._undeleted("file")
            self._is_known_to_delete = True

    def _remove_directory(self, path: str) -> None:
        self._need("rmdir")
        full = self._full(path)
        with self._borrow() as fs:
            # fsspec gives `_rmdir` no plain twin, so an asynchronous backend may inherit an `rmdir` that does nothing.
            is_inherited = getattr(fs.rmdir, "__func__", None) is AbstractFileSystem.rmdir
            if is_inherited and inspect.iscoroutinefunction(getattr(fs, "_rmdir", None)):
                sync(fs.loop, fs._rmdir, full)
            else:
                fs.rmdir(full)

    def _undeleted(self, what: str) -> tffs.StatusError:
        problem = f"{self._backend_name} reported no error, but the {what} is still there"
        return tffs.StatusError(Code.FAILED_PRECONDITION, problem)


def _seeks_cheaply(fs: Any, file: Any) -> bool:
    if isinstance(traits.unwrapped(fs), AbstractArchiveFileSystem):
        return False
    may_be_compressed = traits.is_decompressor(file) or type(file).__module__ == "tarfile"
    return not may_be_compressed and hasattr(file, "seekable") and bool(file.seekable())


def _abandon(file: Any) -> None:
    """Release a file whose write failed. Closing one that can be discarded would publish the part that it holds."""
    is_buffered = isinstance(file, AbstractBufferedFile)
    if is_buffered:
        file.closed = True  # Or dropping it would close it.
    with contextlib.suppress(Exception):
        file.discard()
    if not is_buffered:
        with contextlib.suppress(Exception):
            file.close()
