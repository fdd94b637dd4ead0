"""Sources: the bytes of exactly one version of a file. The reader in `ranged.py` decides which version that is."""

import collections
import contextlib
import time
from abc import ABC, abstractmethod

from tffs.base import Reader, Stat
from tffs.core import paths
from tffs.core.budget import AHEAD_SHARE, Buffer
from tffs.core.calls import changes
from tffs.core.calls.backend import Backend
from tffs.core.read import source
from tffs.core.read.ahead import FIRST_REQUEST, PlannedRange, ReadAhead
from tffs.core.read.handle import HandleReader, open_file
from tffs.core.read.versions import NO_MARK, ChangedError, mark_of, replaced, same_version
from tffs.errors import Code, StatusError

_MOST_STREAMS = 8
_FRESH_SECONDS = 1.0


class Source(ABC):
    """Many threads may read at once."""

    fetched_at_open = NO_MARK

    def __init__(self, backend: Backend, path: str, stat: Stat) -> None:
        self.backend, self.path, self.stat = backend, path, stat

    @abstractmethod
    def fill(self, offset: int, buffer: memoryview) -> None:
        """Fill all of `buffer` from the version `stat`, within which it ends, or raise `ChangedError`."""

    @abstractmethod
    def may_be_outdated(self, end_reported: bool) -> bool:
        """Whether a read that meets the end of the file, for the first time or again, should ask the store for more."""

    def may_only_have_grown(self) -> bool:
        """Whether a longer version that holds the last bytes that were read may take the place of this one."""
        return True

    def for_version(self, stat: Stat) -> "StoreSource":
        return source_of(self.backend, self.path, stat)

    @abstractmethod
    def close(self) -> None: ...


class StoreSource(Source):
    """A source that makes requests."""

    def __init__(self, backend: Backend, path: str, stat: Stat) -> None:
        super().__init__(backend, path, stat)
        self._asked = time.monotonic(), changes.latest()

    @abstractmethod
    def fill(self, offset: int, buffer: memoryview, is_scan: bool = False) -> None:
        """It reads ahead too. `is_scan` says that the caller has read all that lies before `offset` from elsewhere."""

    def fetch(self, offset: int, buffer: memoryview) -> None:
        """As `fill`, without reading ahead. After a failure, the request may still write to `buffer`."""
        self.fill(offset, buffer)

    @abstractmethod
    def read_latest(self, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
        """Read from whichever version the store has now. It may come back short, and may not report the version."""

    def may_be_outdated(self, end_reported: bool) -> bool:
        """It is not, if the store has only just said where the end is."""
        asked_at, as_of = self._asked
        if end_reported or time.monotonic() - asked_at >= _FRESH_SECONDS:
            return True
        return any(paths.overlap(self.path, path) for path in changes.since(as_of, self.backend.kind)[0])


class RangeSource(StoreSource):
    """It fetches by stateless ranges. `first` is what came with the reply that gave `stat`."""

    def __init__(self, backend: Backend, path: str, stat: Stat, first: PlannedRange | None = None) -> None:
        super().__init__(backend, path, stat)
        self.may_fetch_whole = False
        """Set for a reader that has no other source. Any version of the right size will do for it, if it is whole."""
        self._whole: Buffer | None = None
        # A thread takes a stream out while it reads, so many can read at once without a lock.
        self._streams: collections.deque[ReadAhead] = collections.deque()
        if first and first.buffer:
            self.fetched_at_open = mark_of(0, fetched := first.buffer.view[: first.end])
            if first.end == stat.size and (whole := Buffer.within_budget(stat.size)):
                whole.view[:], self._whole = fetched, whole
            else:
                self._streams.append(ReadAhead(backend, path, stat, 0, first))

    def fill(self, offset: int, buffer: memoryview, is_scan: bool = False) -> None:
        if whole := self._whole or self._fetch_small_file():
            buffer[:] = whole.view[offset : offset + len(buffer)]
            return
        stream = self._take_stream(offset, is_scan)
        stream.fill(offset, buffer)
        self._streams.append(stream)
        if len(self._streams) > _MOST_STREAMS:
            with contextlib.suppress(IndexError):
                self._streams.popleft().close()

    def fetch(self, offset: int, buffer: memoryview) -> None:
        source.fetch(self.backend, self.path, offset, buffer, self.stat)

    def read_latest(self, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
        if not self.backend.remote:
            return self.backend.read(self.path, offset, buffer)
        own = memoryview(bytearray(len(buffer)))  # The request may outlive this call.
        count, seen = self.backend.read(self.path, offset, own)
        buffer[:count] = own[:count]
        return count, seen

    def for_version(self, stat: Stat) -> StoreSource:
        return RangeSource(self.backend, self.path, stat)

    def close(self) -> None:
        self._whole = None
        with contextlib.suppress(IndexError):
            while self._streams:
                self._streams.pop().close()

    def _fetch_small_file(self) -> Buffer | None:
        """A small file is fetched once and kept, since TensorFlow reads an index from its end backwards."""
        is_untouched, self.may_fetch_whole = self.may_fetch_whole and not self._streams, False
        size = self.stat.size
        if is_untouched and size <= FIRST_REQUEST and (whole := Buffer.within_budget(size, AHEAD_SHARE)):
            source.fetch_whole(self.backend, self.path, whole.view, self.stat)
            self._whole = whole
        return self._whole

    def _take_stream(self, offset: int, is_scan: bool) -> ReadAhead:
        for _ in range(len(self._streams)):
            try:
                stream = self._streams.pop()
            except IndexError:
                break
            if stream.continues_at(offset):
                return stream
            self._streams.appendleft(stream)
        stream = ReadAhead(self.backend, self.path, self.stat, offset)
        if is_scan:
            stream.resume_scan()
        return stream


class HandleSource(StoreSource):
    """It reads a file that the plugin opened after the store gave `stat`."""

    def __init__(self, backend: Backend, path: str, stat: Stat, file: Reader) -> None:
        super().__init__(backend, path, stat)
        self._reader = HandleReader(backend, path, file, stat)
        self._confirmed_requests = 0

    def fill(self, offset: int, buffer: memoryview, is_scan: bool = False) -> None:
        try:
            count: int | None = self._reader.fill(offset, buffer)
        except StatusError as error:
            if error.code is not Code.ABORTED:
                raise
            count = None
        # If the version is the same after the read as it was before the open, the read saw it.
        if (requests := self._reader.requests) != self._confirmed_requests:
            if not same_version(self.stat, seen := self.backend.stat(self.path)):
                raise ChangedError(seen)
            self._confirmed_requests = requests
        if count is None:
            raise replaced()
        if count < len(buffer):
            raise source.ended_early(offset + count, self.stat)

    def read_latest(self, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
        return self._reader.fill(offset, buffer), None

    def close(self) -> None:
        self._reader.cleanup()


def source_of(backend: Backend, path: str, stat: Stat, first: PlannedRange | None = None) -> StoreSource:
    """A source for whichever way the plugin reads."""
    file = open_file(backend, path)
    return RangeSource(backend, path, stat, first) if file is None else HandleSource(backend, path, stat, file)
