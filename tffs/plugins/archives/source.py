"""The bytes of the archive's own file, wherever it is."""

import contextlib
import dataclasses
import io
import os
from collections.abc import Callable, Iterator
from typing import Any

import fsspec
from fsspec.core import OpenFile
from fsspec.implementations.local import LocalFileOpener

import tffs
from tffs import Code
from tffs.plugins.fsspec import errors, traits
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.fsspec.pool import InstancePool
from tffs.plugins.fsspec.stat import stat_of

_STEP = 1 << 20
_REPLACED = "the archive was replaced; register the scheme again"


class ArchiveSource:
    """Any thread may read at any offset. The file is opened again after its connection breaks."""

    def __init__(self, factory: Factory) -> None:
        self.given = factory.given
        """The user's fsspec instance, if any. It closes its file once it is dropped."""
        self.reports_progress = True
        """It does so while the index is built. After that, the readers of the members report."""
        self._factory = dataclasses.replace(factory, kind=ArchiveFile, arguments=(), options=factory.keywords)
        with _fetching():
            first = self._factory.new()
        self._stat = first.found
        self.version = first.found and f"{first.found.size}-{first.found.mtime}-{first.found.version}"
        self._pool = InstancePool(self._reopen, errors.translate, first=first)
        self.has_cheap_seek = not traits.is_decompressor(first.file)

    def _reopen(self) -> "ArchiveFile":
        opened: ArchiveFile = self._factory.new()
        if opened.found != self._stat:
            raise tffs.StatusError(Code.ABORTED, _REPLACED)
        return opened

    def read_into(self, offset: int, buffer: memoryview) -> int:
        with _fetching(), self._pool.borrow() as opened:
            opened.file.seek(offset)
            data = opened.file.read(min(len(buffer), _STEP))
            if opened.was_rewritten():
                raise tffs.StatusError(Code.ABORTED, _REPLACED)
        buffer[: len(data)] = data
        if self.reports_progress:
            tffs.report_progress(len(data))
        return len(data)

    def size(self) -> int:
        with _fetching(), self._pool.borrow() as opened:
            opened.file.seek(0, io.SEEK_END)
            return int(opened.file.tell())

    def view(self) -> "View":
        return View(self.read_into, self.size)


class ArchiveFile(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """The file that `fo` names. It is built like a filesystem, so that `Factory` can renew it after a fork."""

    cachable = False

    def __init__(self, fo: Any, target_protocol: str | None = None, target_options: Any = None, **unused: Any) -> None:
        super().__init__()
        self._closing = contextlib.ExitStack()
        self.file, self.found = fo, None
        if isinstance(fo, str | os.PathLike):
            fo = fsspec.open(fo, "rb", protocol=target_protocol, **(target_options or {}))
        if isinstance(fo, OpenFile):
            self.file = self._closing.enter_context(OpenFile(fo.fs, fo.path, "rb", fo.compression))
            self.found = stat_of(fo.fs.info(fo.path))
        self._local_state = self._local_state_now()

    def was_rewritten(self) -> bool:
        """Whether a local file has changed in place, so that the index no longer describes it."""
        return self._local_state_now() != self._local_state

    def _local_state_now(self) -> tuple[int, int] | None:
        if not isinstance(self.file, LocalFileOpener):
            return None
        stat = os.fstat(self.file.fileno())
        return stat.st_size, stat.st_mtime_ns

    def __del__(self) -> None:
        with contextlib.suppress(Exception):
            self._closing.close()


class FetchError(Exception):
    """A failure to get the archive's bytes. zipfile and the decompressors would take a bare `OSError` for damage."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        # A tffs scheme raises an `OSError`, whose cause has the exact code.
        known = error.__cause__ if isinstance(error.__cause__, tffs.StatusError) else errors.translate(error)
        if isinstance(known, FileNotFoundError) or getattr(known, "code", None) is Code.NOT_FOUND:
            known = tffs.StatusError(Code.UNKNOWN, f"the archive does not exist: {error}")  # The member may well exist.
        self.reason: Exception = known


@contextlib.contextmanager
def _fetching() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise FetchError(error) from error


class View(io.RawIOBase):
    """A file object with a position of its own, over a function that reads at an offset. Its reads are never short."""

    def __init__(self, read_into: Callable[[int, memoryview], int], size: Callable[[], int] | None = None) -> None:
        self._read_into, self._size, self._position = read_into, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == io.SEEK_END:
            assert self._size
            offset += self._size()
        elif whence == io.SEEK_CUR:
            offset += self._position
        if offset < 0:
            raise OSError("a position before the start of the file")
        self._position = offset
        return offset

    def readinto(self, buffer: Any, /) -> int:
        view, count = memoryview(buffer), 0
        while count < len(view) and (more := self._read_into(self._position + count, view[count:])):
            count += more
        self._position += count
        return count
