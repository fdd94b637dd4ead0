"""Read-ahead for one run of consecutive reads.

TensorFlow asks for a file in small pieces, and each request to a store costs a round trip. A `ReadAhead` therefore
keeps a queue of *blocks*: consecutive ranges of the file that have been fetched or are on their way. A read copies from
the front of the queue, and then starts requests at its back until a *window* beyond the read is covered.

The window grows with the run. A run from the start of the file is most likely a scan, and gets 16 times what it has
read so far. Any other run gets only as much as it has read, so scattered reads fetch at most twice what they ask for.
For example, a scan's first read of 256 KiB fetches 256 KiB ahead, its second 4 MiB, and from its 17th on the window is
full, at 64 MiB in 16 blocks. When several files are scanned at once, each takes fewer and larger blocks.

Between two reads a stream is *resting*. If it rests for long while it holds more than its fair share of the memory
budget, as a training set does during validation, another stream may take its blocks away. These rules hold:

- The blocks cover the file without gaps from `_position` to `_planned`, and all come from the one version `stat`.
- A block has memory of its own, which counts against the budget for as long as its request runs. Or it is *lent* a
  part of the caller's buffer, which saves a copy, and then the read does not return while that request runs.
- One thread uses a stream at a time. Whoever takes a stream out of `_resting` owns its blocks.
- A failure closes the stream, so the next read starts afresh.
"""

import collections
import threading
import time
import weakref
from collections.abc import Iterator

from tffs.base import Stat
from tffs.core.budget import AHEAD_SHARE, Buffer, budget
from tffs.core.calls import tasks
from tffs.core.calls.backend import Backend, PluginCall
from tffs.core.read import source

SMALLEST_REQUEST = 64 << 10
FIRST_REQUEST = 256 << 10

_SMALLEST_AHEAD = 512 << 10
_LARGEST_BLOCK = 8 << 20
_LARGEST_WINDOW = 64 << 20
_MOST_BLOCKS = 16
_MOST_COARSENESS = 4
_RAMP = 16
_PAUSE_SECONDS = 0.5

_reading_ahead: "weakref.WeakSet[ReadAhead]" = weakref.WeakSet()
_resting: "weakref.WeakKeyDictionary[ReadAhead, tuple[float, collections.deque[PlannedRange]]]" = (
    weakref.WeakKeyDictionary()
)
"""Streams between two reads, oldest first, each with the time of its last read and its blocks."""


class PlannedRange:
    """A range that is fetched, or on its way. Without a `buffer` it lands in the caller's memory."""

    def __init__(self, start: int, end: int, buffer: Buffer | None, call: PluginCall[None] | None) -> None:
        self.start, self.end, self.buffer, self.call = start, end, buffer, call


class ReadAhead:
    """One run of reads, which is also called a stream."""

    def __init__(
        self, backend: Backend, path: str, stat: Stat, position: int, first: PlannedRange | None = None
    ) -> None:
        self.stat = stat
        self._backend, self._path = backend, path
        self._blocks = collections.deque([first] if first else [])
        self._position = position
        self._planned = first.end if first else position
        self._run = 0
        self._is_scan = position == 0
        self._spare: Buffer | None = None
        _resting[self] = time.monotonic(), self._blocks

    def resume_scan(self) -> None:
        """The caller has read all that lies before the position from elsewhere, and is likely to read on."""
        self._run, self._is_scan = self._position, True

    def continues_at(self, offset: int) -> bool:
        blocks = tuple(self._blocks)  # Another stream may take them away.
        if any(block.call and block.call.was_left_by_fork for block in blocks):
            return False
        return (blocks[0].start if blocks else self._position) <= offset <= self._planned

    def fill(self, offset: int, buffer: memoryview) -> None:
        """Fill all of `buffer`, which ends within the file."""
        if not _resting.pop(self, None):
            self._blocks, self._planned, self._run = collections.deque(), offset, 0
        if not 0 <= offset - self._position <= SMALLEST_REQUEST:
            self._run, self._is_scan = 0, False
        self._position, end, planned_earlier = offset, offset + len(buffer), self._planned
        horizon = end + self._window(len(buffer), self.stat.size - end)
        try:
            while self._position < end:
                if self._position < planned_earlier and (call := self._blocks[0].call) and call.has_lapsed:
                    self.close()  # It may have failed in an outage that is over.
                    self._planned = planned_earlier = self._position
                self._plan(offset, buffer, horizon)
                self._deliver(offset, buffer)
            self._plan(offset, buffer, horizon)
        except BaseException:
            self.close()
            raise
        self._run += len(buffer)
        if self._planned == self.stat.size:
            self._spare = None
        _resting[self] = time.monotonic(), self._blocks

    def close(self) -> None:
        _resting.pop(self, None)
        _reading_ahead.discard(self)
        blocks, self._blocks, self._spare = tuple(self._blocks), collections.deque(), None
        for block in blocks:
            if block.call:
                block.call.cancel()
        for block in blocks:
            # It must not write to the caller's memory after the caller has gone.
            while not block.buffer and block.call and not block.call.wait(1):
                pass

    def _window(self, size: int, left: int) -> int:
        """How far to fetch beyond a read of `size` bytes, after which the file has `left`."""
        wanted = min(left, max(self._run * _RAMP, size) if self._is_scan else self._run)
        if not wanted:
            _reading_ahead.discard(self)
            return 0
        _reading_ahead.add(self)
        return min(wanted, max(_LARGEST_WINDOW, size), _fair_share())

    @staticmethod
    def _reclaim() -> bool:
        """Drop the read-ahead of one paused stream that holds more than its share, as training does in validation."""
        for stream in _paused_streams():
            if stream._planned - stream._position > _fair_share() and (entry := _resting.pop(stream, None)):
                _reading_ahead.discard(stream)
                stream._spare = None
                while entry[1]:
                    if call := entry[1].pop().call:
                        call.cancel()
                return True
        return False

    def _deliver(self, offset: int, buffer: memoryview) -> None:
        block = self._blocks[0]
        end = min(block.end, offset + len(buffer))
        if end > self._position:
            if block.call:
                block.call.result()
            if block.buffer:
                wanted = block.buffer.view[self._position - block.start : end - block.start]
                buffer[self._position - offset : end - offset] = wanted
            self._position = end
            if end == block.end and block.buffer and block.buffer.reservation:
                self._spare = block.buffer
        elif block.call:
            block.call.cancel()
        if block.end <= self._position:
            self._blocks.popleft()

    def _plan(self, offset: int, buffer: memoryview, horizon: int) -> None:
        """Start requests for what the caller waits for, and then for what lies before `horizon`."""
        end = offset + len(buffer)
        if end - self._planned >= _SMALLEST_AHEAD and self._may_lend():
            self._lend(offset, buffer)
            if self._planned < end:
                return
        step = min(_share(horizon - self._position, _MOST_BLOCKS) * _coarseness(), _LARGEST_BLOCK)
        while self._planned < horizon and len(self._blocks) < _MOST_BLOCKS:
            start = self._planned
            size = min(step, self.stat.size - start)
            if start < end:
                size = min(size, max(horizon - start, SMALLEST_REQUEST))
            elif start + size > horizon:
                size = horizon - start
                if self._blocks or size < SMALLEST_REQUEST:
                    return  # Wait until a whole block fits, rather than top up in slivers.
            if not (own := self._buffer(size, waited_for=start < end)):
                return
            self._fetch(own, own.view[:size])

    def _lend(self, offset: int, buffer: memoryview) -> None:
        """Fetch straight into the caller's memory."""
        end = offset + len(buffer)
        ways = max(2, _MOST_BLOCKS - len(tasks.running))  # When many files are busy, more requests only cost more.
        step = min(max(_share(len(buffer), ways), _SMALLEST_AHEAD * _coarseness()), 2 * _LARGEST_BLOCK)
        while self._planned < end and sum(not block.buffer for block in self._blocks) < _MOST_BLOCKS:
            start = self._planned - offset
            self._fetch(None, buffer[start : start + step])

    def _may_lend(self) -> bool:
        # The main thread must be free to leave on Ctrl-C, which it cannot while a request holds its buffer.
        return self._backend.reports_version and threading.get_ident() != threading.main_thread().ident

    def _buffer(self, size: int, *, waited_for: bool) -> Buffer | None:
        spare, self._spare = self._spare, None
        if spare and size <= len(spare.view) <= 2 * size:
            return spare
        del spare
        share = 1.0 if waited_for else AHEAD_SHARE
        while not (buffer := Buffer.within_budget(size, share)) and self._reclaim():
            pass
        if not buffer and waited_for and not self._blocks:
            return Buffer(min(size, FIRST_REQUEST), None)  # A read goes on, in small steps, when the budget is spent.
        return buffer

    def _fetch(self, own: Buffer | None, target: memoryview) -> None:
        backend, path, start, stat = self._backend, self._path, self._planned, self.stat

        def fetch(held: Buffer | None = own) -> None:  # The request keeps its reservation if it outlives the stream.
            source.fetch(backend, path, start, target, stat)

        self._planned += len(target)
        self._blocks.append(
            PlannedRange(start, self._planned, own, backend.start(fetch, "read", path, size=len(target)))
        )


def _fair_share() -> int:
    return int(budget.limit * AHEAD_SHARE) // max(1, len(_reading_ahead))


def _coarseness() -> int:
    """How many times larger to make requests. Streams that run side by side fill the link without splitting finely."""
    paused = sum(stream in _reading_ahead for stream in _paused_streams())
    return min(_MOST_COARSENESS, 1 << max(0, (len(_reading_ahead) - paused).bit_length() - 1))


def _paused_streams() -> Iterator[ReadAhead]:
    for reference in _resting.keyrefs():
        if (stream := reference()) and (entry := _resting.get(stream)):
            if time.monotonic() - entry[0] < _PAUSE_SECONDS:
                return
            yield stream


def _share(total: int, ways: int) -> int:
    """The size of one of `ways` requests: a power of two, so that buffers can be used again."""
    return max(_SMALLEST_AHEAD, 1 << (max(total, 1) * 15 // 16 // ways).bit_length())
