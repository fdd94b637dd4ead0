"""Sending one object in parts, several at once, keeping each part's bytes until it has arrived.

Some stores demand that all parts but the last have the same size. They do here, up to half of the plugin's `max_parts`.
After that they grow, so that an object of any size fits, although its size is not known when the upload begins.
"""

import collections
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tffs.base import Stat, Upload
from tffs.core.calls import cancellation, tasks
from tffs.core.calls.backend import Backend, PluginCall
from tffs.core.calls.results import checked_stat
from tffs.core.read.source import fetch
from tffs.core.read.versions import ChangedError
from tffs.core.write.spool import Spool
from tffs.errors import TRANSIENT, Code, StatusError

_DOUBLINGS = 10
_COPY_PARTS = 4
"""A part that is copied inside the store is at least this many times `part_size`."""
_STEP = 1 << 20
_REPLY_SECONDS = 1.5
_JOINING_SPEEDUP = 64
"""How much faster than a transfer the store must join the parts, which takes S3 minutes for a large object."""


@dataclass(frozen=True)
class _Part:
    operation: str
    size: int
    send: Callable[[Upload], object]


def is_worth_copying_in_parts(backend: Backend, size: int) -> bool:
    return backend.defines("start_upload") and size >= _largest_single_copy(backend)


def _largest_single_copy(backend: Backend) -> int:
    """S3 and others copy at most 5 GiB in one request, however large `part_size` is."""
    return min(2 * _COPY_PARTS * int(backend.plugin.part_size), 5 << 30)


class Multipart:
    """After any failure, `advance` and `seal` take up where they stopped."""

    def __init__(self, backend: Backend, key: str) -> None:
        self.sealed = False
        self._backend, self._key = backend, key
        self._upload: Upload | None = None
        self._completed = False
        self._count = self._size = 0
        self._first_size: int = backend.plugin.part_size
        self._may_download = True
        self._waiting: collections.deque[_Part] = collections.deque()
        self._in_flight: collections.deque[tuple[_Part, PluginCall[object]]] = collections.deque()

    @property
    def part_size(self) -> int:
        """The size of the next part."""
        doublings = self._count * 2 * _DOUBLINGS // self._backend.plugin.max_parts - _DOUBLINGS + 1
        size: int = self._backend.plugin.part_size << min(max(doublings, 0), _DOUBLINGS - 1)
        return max(size, self._first_size)

    def begin(self) -> bool:
        """False if the store has no uploads in parts after all."""
        try:
            self._started()
        except StatusError as error:
            if error.code is not Code.UNIMPLEMENTED:
                raise
        return self._upload is not None

    def add_bytes(self, spool: Spool) -> Spool:
        """Queue the whole parts that a spool holds, and return the rest. If this fails, nothing was queued."""
        before, offset = (len(self._waiting), self._count, self._size), 0
        while spool.size - offset >= (size := self.part_size):
            self._queue("put_part", size, partial(self._put, self._count, spool, offset, size))
            offset += size
        try:
            return _extended(Spool(), spool, offset) if offset else spool
        except BaseException:
            waiting, self._count, self._size = before
            while len(self._waiting) > waiting:
                self._waiting.pop()
            raise

    def build_on(self, stat: Stat, tail: Spool, is_ending: bool) -> Spool:
        """Begin with the object as it is in the store, and return what must follow: its uneven end, and then `tail`."""
        plugin = self._backend.plugin
        if is_ending and tail.size < stat.size <= _largest_single_copy(self._backend):
            self._first_size = stat.size  # The common flush of a log: one part is copied, and only new bytes are sent.
        else:
            self._first_size = max(plugin.part_size, -(-stat.size // max(1, plugin.max_parts // 4)))
        end = stat.size - stat.size % self._first_size
        rest = self.download_before(tail, stat, end) if end < stat.size else tail
        self._add_range(self._key, stat, end)
        return rest

    def download_before(self, tail: Spool, stat: Stat, start: int) -> Spool:
        """The object in the store from `start` on, and then `tail`."""
        return _extended(self._download(self._key, start, stat.size - start, stat), tail)

    def _add_range(self, source: str, stat: Stat, end: int) -> None:
        for start in range(0, end, self._first_size):
            size = min(self._first_size, end - start)
            self._queue("copy_part", size, partial(self._copy, self._count, source, start, size, stat))

    def advance(self, most_in_flight: int = tasks.WIDTH) -> None:
        """Start what is queued, and wait until no more than `most_in_flight` parts are on their way."""
        upload = self._started()
        begun_here = set()
        while self._waiting or len(self._in_flight) > most_in_flight or self._oldest_is_done():
            if self._waiting and len(self._in_flight) < tasks.WIDTH and not self._oldest_is_done():
                part = self._waiting.popleft()
                send = partial(part.send, upload)
                call = self._backend.start(send, part.operation, self._key, size=part.size, changes=[self._key])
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

    def complete(self) -> Stat | None:
        """Publish the object, and return its `Stat` if the plugin gives one."""
        upload, stat = self._started(), None
        if not self._completed:
            allowance = self._backend.plugin.part_size + self._size // _JOINING_SPEEDUP
            stat = self._change("complete", lambda: upload.complete(self._count), allowance)
            self._completed = True
        return checked_stat(stat) if stat else None

    def abort(self) -> None:
        self._waiting.clear()
        while self._in_flight:
            self._in_flight.pop()[1].cancel()
        if (upload := self._upload) and not self._completed:
            with cancellation.shielded():
                self._backend.change("abort", self._key, upload.abort, already=Code.NOT_FOUND)

    def copy(self, source: str, stat: Stat, may_download: bool) -> bool:
        """Make the object a copy of `source`, or leave it as it was.

        Without `may_download`, it fails with UNIMPLEMENTED if the store cannot copy a part itself.
        """
        plugin, self._may_download = self._backend.plugin, may_download
        self._first_size = max(_COPY_PARTS * plugin.part_size, -(-stat.size // plugin.max_parts))
        try:
            self._add_range(source, stat, stat.size)
            self.seal(Spool())
            self.complete()
        except BaseException:
            with contextlib.suppress(StatusError):
                self.abort()
            raise
        return True

    def _oldest_is_done(self) -> bool:
        return bool(self._in_flight) and self._in_flight[0][1].done

    def _queue(self, operation: str, size: int, send: Callable[[Upload], object]) -> None:
        self._waiting.append(_Part(operation, size, send))
        self._count += 1
        self._size += size

    def _started(self, more: int = 0) -> Upload:
        if self._count + more > self._backend.plugin.max_parts:
            raise StatusError(Code.RESOURCE_EXHAUSTED, "the object needs more parts than the store allows")
        if self._upload is None:
            backend, key = self._backend, self._key
            call = backend.start(partial(backend.request, "start_upload", key, backend.plugin.start_upload, key))
            try:
                tasks.Task.join(call)  # Unlike the call's own `join`, this does not cancel it after Ctrl-C.
            except BaseException:
                # The store may have begun the upload, and only its reply tells which one `abort` must end.
                if call.token.seconds_left > 0 and call.wait(_REPLY_SECONDS) and not call.error:
                    self._upload = call.result()
                call.cancel()
                raise
            self._upload = call.result()
        return self._upload

    def _change(self, operation: str, function: Callable[[], object], allowance: int, size: int = 0) -> object:
        change = partial(self._backend.change, operation, self._key, function, size=size)
        try:
            return self._backend.run(change, operation, self._key, size=allowance, changes=[self._key])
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
        if not self._may_download:
            raise StatusError(Code.UNIMPLEMENTED, "the store cannot copy a part")
        self._put(index, self._download(source, offset, size, stat), 0, size, upload)

    def _download(self, source: str, offset: int, size: int, stat: Stat) -> Spool:
        spool, step = Spool(), memoryview(bytearray(min(size, 4 * _STEP)))
        try:
            while left := size - spool.size:
                fetch(self._backend, source, offset + spool.size, step[:left], stat)
                spool.append(step[:left])
        except (ChangedError, StatusError) as error:
            if isinstance(error, StatusError) and error.code is not Code.NOT_FOUND:
                raise
            raise StatusError(Code.ABORTED, "the object was replaced while it was being copied") from None
        return spool


def _extended(spool: Spool, more: Spool, start: int = 0) -> Spool:
    for offset in range(start, more.size, _STEP):
        spool.append(more.read(offset, _STEP))
    return spool
