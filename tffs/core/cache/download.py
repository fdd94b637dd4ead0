"""Fetching ranges of exactly one version of a file, by whichever way the plugin reads."""

import collections

from tffs.base import Reader, Stat
from tffs.core.calls.backend import Backend
from tffs.core.dirs.store import unless
from tffs.core.read import source
from tffs.core.read.ahead import ReadAhead
from tffs.core.read.handle import HandleReader
from tffs.core.read.versions import ChangedError, replaced, same_version
from tffs.errors import Code

_MOST_STREAMS = 8


class _CountedFile:
    """A plugin's open file. Its count shows whether a `HandleReader` read it, or served bytes that it already had."""

    def __init__(self, file: Reader) -> None:
        self._file, self.reads = file, 0

    def read_into(self, offset: int, buffer: memoryview, /) -> int:
        try:
            return self._file.read_into(offset, buffer)
        finally:
            self.reads += 1

    def close(self) -> None:
        self._file.close()


class Download:
    """Both ways of fetching fill the whole buffer from the version `stat`, or raise `ChangedError`."""

    def __init__(self, backend: Backend, path: str, stat: Stat) -> None:
        self._backend, self._path, self._stat = backend, path, stat
        self._handle: HandleReader | None = None
        self._confirmed_reads = 0
        # A thread takes a stream out while it reads, so many can read at once without a lock.
        self._streams: collections.deque[ReadAhead] = collections.deque()
        if backend.defines("open_reader"):
            file = unless(Code.UNIMPLEMENTED, backend.request, "open", path, backend.plugin.open_reader, path)
            if file is not None:
                self._file = _CountedFile(file)
                self._handle = HandleReader(backend, path, self._file, stat)

    def fetch_start(self, buffer: memoryview) -> None:
        """Fetch the start of the file and nothing more. After a failure, the request may still write to `buffer`."""
        if self._handle:
            self._fill_from_handle(self._handle, 0, buffer)
        else:
            source.fetch(self._backend, self._path, 0, buffer, self._stat)

    def fill(self, offset: int, buffer: memoryview, is_scan: bool) -> None:
        """Fetch a range, and read ahead of it. `is_scan` says that the caller has read all that lies before it."""
        if self._handle:
            self._fill_from_handle(self._handle, offset, buffer)
            return
        stream = self._take_stream(offset, is_scan)
        stream.fill(offset, buffer)
        self._streams.append(stream)

    def close(self) -> None:
        while self._streams:
            self._streams.pop().close()
        if handle := self._handle:
            self._handle = None
            handle.cleanup()

    def _fill_from_handle(self, handle: HandleReader, offset: int, buffer: memoryview) -> None:
        count = unless(Code.ABORTED, handle.fill, offset, buffer)
        # If the version is the same after the read as it was before the open, the read saw it.
        if (reads := self._file.reads) != self._confirmed_reads:
            if not same_version(self._stat, seen := self._backend.stat(self._path)):
                raise ChangedError(seen)
            self._confirmed_reads = reads
        if count is None:
            raise replaced()
        if count < len(buffer):
            raise source.ended_early(offset + count, self._stat)

    def _take_stream(self, offset: int, is_scan: bool) -> ReadAhead:
        for waiting in range(len(self._streams), 0, -1):
            try:
                stream = self._streams.popleft()
            except IndexError:
                break
            if stream.continues_at(offset):
                return stream
            if waiting >= _MOST_STREAMS:
                stream.close()
            else:
                self._streams.append(stream)
        stream = ReadAhead(self._backend, self._path, self._stat, offset)
        if is_scan:
            stream.resume_scan()
        return stream
