"""Sending one object in parts, several at once, keeping each part's bytes until it has arrived."""

import collections
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tffs.base import Stat, Upload
from tffs.core.calls import tasks
from tffs.core.calls.backend import Backend, Call
from tffs.core.calls.results import checked_stat
from tffs.core.read.source import fetch
from tffs.core.read.versions import ChangedError
from tffs.core.write.spool import Spool
from tffs.errors import TRANSIENT, Code, StatusError

_DOUBLINGS = 10
_COPY_PARTS = 4
"""A part that is copied inside the store is at least this many times `part_size`."""
_JOINING_SPEEDUP = 64
"""How much faster than a transfer the store must join the parts, which takes S3 minutes for a large object."""


@dataclass(frozen=True)
class _Part:
    size: int
    send: Callable[[Upload], object]


def is_worth_copying_in_parts(backend: Backend, size: int) -> bool:
    return backend.defines("start_upload") and size >= 2 * _COPY_PARTS * backend.plugin.part_size


class Multipart:
    """After any failure, `advance` and `seal` take up where they stopped."""

    def __init__(self, backend: Backend, key: str) -> None:
        self.sealed = False
        self._backend, self._key = backend, key
        self._upload: Upload | None = None
        self._completed = False
        self._count = self._size = 0
        self._waiting: collections.deque[_Part] = collections.deque()
        self._in_flight: collections.deque[tuple[_Part, Call[object]]] = collections.deque()

    @property
    def part_size(self) -> int:
        """The size of the next part. It grows, so that any object fits though its size is not known."""
        plugin = self._backend.plugin
        size: int = plugin.part_size << min(self._count * _DOUBLINGS // plugin.max_parts, _DOUBLINGS - 1)
        return size

    def add_bytes(self, spool: Spool) -> None:
        """Queue all of a spool, which holds at least one part."""
        offset = 0
        while left := spool.size - offset:
            # A rest that is too small to be a part joins the one before it.
            size = self.part_size if left >= self.part_size + self._backend.plugin.part_size else left
            self._queue(size, partial(self._put, self._count, spool, offset, size))
            offset += size

    def add_object(self, source: str, stat: Stat) -> None:
        """Queue all of an object in the same store, which holds at least one part."""
        plugin = self._backend.plugin
        count = max(1, min(stat.size // (_COPY_PARTS * plugin.part_size), plugin.max_parts // 2))
        for index in range(count):
            start, end = stat.size * index // count, stat.size * (index + 1) // count
            self._queue(end - start, partial(self._copy, self._count, source, start, end - start, stat))

    def advance(self, most_in_flight: int = tasks.WIDTH) -> None:
        """Start what is queued, and wait until no more than `most_in_flight` parts are on their way."""
        upload = self._started()
        begun_here = set()
        while self._waiting or len(self._in_flight) > most_in_flight or self._oldest_is_done():
            if self._waiting and len(self._in_flight) < tasks.WIDTH and not self._oldest_is_done():
                part = self._waiting.popleft()
                call = self._backend.start(partial(part.send, upload), size=part.size, changes=[self._key])
                self._in_flight.append((part, call))
                begun_here.add(call)
                continue
            part, call = self._in_flight.popleft()
            try:
                call.result()
            except BaseException as error:
                self._waiting.appendleft(part)
                # A part that was begun earlier may have failed in an outage that is over.
                if call in begun_here or not (isinstance(error, StatusError) and error.code in TRANSIENT):
                    raise
            begun_here.discard(call)

    def seal(self, last: Spool) -> None:
        """Send everything, with `last` as a final part of any size. If this fails, more may still be added."""
        self.advance()
        if last.size:
            self._put(self._count, last, 0, last.size, self._started(more=1))
        self.advance(0)
        self._count += bool(last.size)
        self._size += last.size
        self.sealed = True

    def complete(self) -> Stat:
        upload, stat = self._started(), None
        if not self._completed:
            allowance = self._backend.plugin.part_size + self._size // _JOINING_SPEEDUP
            stat = self._change("complete", lambda: upload.complete(self._count), allowance)
            self._completed = True
        return checked_stat(stat) if stat else self._backend.stat(self._key)

    def abort(self) -> None:
        self._waiting.clear()
        while self._in_flight:
            self._in_flight.pop()[1].cancel()
        if (upload := self._upload) and not self._completed:
            self._backend.change("abort", self._key, upload.abort, already=Code.NOT_FOUND)

    def copy(self, source: str, stat: Stat) -> None:
        """Make the object a copy of `source`, or leave it as it was."""
        try:
            self.add_object(source, stat)
            self.seal(Spool())
            self.complete()
        except BaseException:
            with contextlib.suppress(StatusError):
                self.abort()
            raise

    def _oldest_is_done(self) -> bool:
        return bool(self._in_flight) and self._in_flight[0][1].done

    def _queue(self, size: int, send: Callable[[Upload], object]) -> None:
        self._waiting.append(_Part(size, send))
        self._count += 1
        self._size += size

    def _started(self, more: int = 0) -> Upload:
        if self._count + more > self._backend.plugin.max_parts:
            raise StatusError(Code.RESOURCE_EXHAUSTED, "the object needs more parts than the store allows")
        if self._upload is None:
            self._upload = self._backend.request(
                "start_upload", self._key, self._backend.plugin.start_upload, self._key
            )
        return self._upload

    def _change(self, operation: str, function: Callable[[], object], allowance: int, size: int = 0) -> object:
        change = partial(self._backend.change, operation, self._key, function, size=size)
        try:
            return self._backend.run(change, size=allowance, changes=[self._key])
        except StatusError as error:
            if error.code is Code.NOT_FOUND:
                raise StatusError(Code.ABORTED, f"the upload, or what it builds on, was removed: {error}") from error
            raise

    def _put(self, index: int, spool: Spool, offset: int, size: int, upload: Upload) -> None:
        self._change("put_part", lambda: upload.put_part(index, spool.open(offset, size)), size, size)

    def _copy(self, index: int, source: str, offset: int, size: int, stat: Stat, upload: Upload) -> None:
        if hasattr(upload, "copy_part"):
            try:
                self._change("copy_part", lambda: upload.copy_part(index, source, offset, size, stat.version), size)
                return
            except StatusError as error:
                if error.code is not Code.UNIMPLEMENTED:
                    raise
        spool, step = Spool(), memoryview(bytearray(min(size, 1 << 20)))
        try:
            while left := size - spool.size:
                fetch(self._backend, source, offset + spool.size, step[:left], stat)
                spool.append(step[:left])
        except ChangedError:
            raise StatusError(Code.ABORTED, "the object was replaced while it was being copied") from None
        self._put(index, spool, 0, size, upload)
