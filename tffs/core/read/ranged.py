"""Exact reads of a file that may grow, or be replaced, while it is open."""

import collections
import contextlib
import time

from tffs.base import Stat
from tffs.core import paths
from tffs.core.budget import AHEAD_SHARE, Buffer
from tffs.core.calls import recent_replies
from tffs.core.calls.backend import Backend
from tffs.core.read import source
from tffs.core.read.ahead import FIRST_REQUEST, PlannedRange, ReadAhead
from tffs.core.read.reader import FileReader
from tffs.core.read.versions import NO_MARK, ChangedError, Mark, check_growth, mark_of, same_version
from tffs.errors import Code, StatusError

_STEP = 4 << 20
_MOST_STREAMS = 8
_FRESH_SECONDS = 1.0


class RangeReader(FileReader):
    """Reads by stateless ranges. It delivers one version of the file, or later ones that only added to it."""

    def __init__(self, backend: Backend, path: str, stat: Stat, first: PlannedRange | None = None) -> None:
        super().__init__(backend, path, stat)
        self._fetched_at_open = mark_of(0, first.buffer.view[: first.end]) if first and first.buffer else NO_MARK
        self._end_reported = False
        self._asked = time.monotonic(), recent_replies.latest_change()
        self._whole: tuple[Stat, Buffer] | None = None
        # A thread takes a stream out while it reads, so many can read at once without a lock.
        self._streams: collections.deque[ReadAhead] = collections.deque()
        if first and first.buffer and first.end == stat.size and (whole := Buffer.within_budget(stat.size)):
            whole.view[:] = first.buffer.view[: stat.size]
            self._whole = stat, whole
        elif first:
            self._streams.append(ReadAhead(backend, path, stat, 0, first))

    def fill(self, offset: int, buffer: memoryview) -> int:
        try:
            return super().fill(offset, buffer)
        except StatusError as error:
            if error.code is Code.NOT_FOUND:
                raise StatusError(Code.ABORTED, "the file was removed while it was being read") from error
            raise

    def _fill(self, offset: int, buffer: memoryview) -> int:
        count = self._fill_known(offset, buffer)
        if count < len(buffer) and self._has_grown():
            count += self._fill_known(offset + count, buffer[count:])
        self._end_reported |= count < len(buffer)
        return count

    def _move_to(self, told: Stat) -> None:
        if self._mark[1] or told.is_dir:
            self._accept(self._stat, told)
        else:
            self._stat, self._fetched_at_open = told, NO_MARK

    def _reaches_past(self, size: int) -> bool:
        return self._stat.size > size

    def cleanup(self) -> None:
        recent_replies.drop()
        self._whole = None
        while self._streams:
            self._streams.pop().close()

    def _fill_known(self, offset: int, buffer: memoryview) -> int:
        """Read as far as the size that is known."""
        known = self._stat
        wanted = buffer[: max(0, known.size - offset)]
        if not wanted:
            return 0
        # TensorFlow seeks by reading the byte before the place that it wants.
        start, marked = self._mark
        if start <= offset and offset + len(wanted) <= start + len(marked):
            wanted[:] = marked[offset - start : offset - start + len(wanted)]
            return len(wanted)
        if self._backend.remote:
            try:
                self._fill_ahead(offset, wanted, known)
                self._mark = mark_of(offset, wanted)
                return len(wanted)
            except ChangedError as change:
                self._accept(known, change.stat)
        return self._fill_in_steps(offset, buffer)

    def _fill_ahead(self, offset: int, buffer: memoryview, known: Stat) -> None:
        if whole := self._small_file(known):
            buffer[:] = whole.view[offset : offset + len(buffer)]
            return
        stream = self._take_stream(offset, known)
        stream.fill(offset, buffer)
        self._streams.append(stream)
        if len(self._streams) > _MOST_STREAMS:
            with contextlib.suppress(IndexError):
                self._streams.popleft().close()

    def _small_file(self, known: Stat) -> Buffer | None:
        """A small file is fetched once and kept, since TensorFlow reads an index from its end backwards."""
        is_untouched = not (self._whole or self._streams or self._mark[1])
        if is_untouched and known.size <= FIRST_REQUEST and (whole := Buffer.within_budget(known.size, AHEAD_SHARE)):
            source.fetch_whole(self._backend, self._path, whole.view, known)
            self._whole = known, whole
        stat, content = self._whole or (None, None)
        return content if stat is known else None

    def _take_stream(self, offset: int, known: Stat) -> ReadAhead:
        for _ in range(len(self._streams)):
            try:
                stream = self._streams.pop()
            except IndexError:
                break
            if stream.stat is not known:
                stream.close()
            elif stream.continues_at(offset):
                return stream
            else:
                self._streams.appendleft(stream)
        return ReadAhead(self._backend, self._path, known, offset)

    def _fill_in_steps(self, offset: int, buffer: memoryview) -> int:
        """One request at a time, which makes headway even if the file grows between any two."""
        count = 0
        while count < len(buffer) and offset + count < (known := self._stat).size:
            step = buffer[count : count + min(_STEP, known.size - offset - count)]
            got, seen = self._read_once(offset + count, step)
            mark = mark_of(offset + count, step[:got])
            if not same_version(known, seen := seen or self._backend.stat(self._path)):
                self._accept(known, seen, mark)
            elif not got:
                raise source.ended_early(offset + count, known)
            if got:
                self._mark = mark
            count += got
        return count

    def _read_once(self, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
        if not self._backend.remote:
            return self._backend.read(self._path, offset, buffer)
        own = memoryview(bytearray(len(buffer)))  # The request may outlive this call.
        count, seen = self._backend.read(self._path, offset, own)
        buffer[:count] = own[:count]
        return count, seen

    def _has_grown(self) -> bool:
        """At the end of the file, ask the store again, unless it has only just said where the end is."""
        asked_at, as_of = self._asked
        if not self._end_reported and time.monotonic() - asked_at < _FRESH_SECONDS:
            changed, _ = recent_replies.changes_since(as_of, self._backend.kind)
            if not any(paths.overlap(self._path, path) for path in changed):
                return False
        known = self._stat
        try:
            if same_version(known, seen := self._backend.stat(self._path)):
                return False
            self._accept(known, seen)
        except StatusError as error:
            # The caller has had one whole version. Only a read that asks for more must hear that it is gone.
            if self._end_reported or error.code not in (Code.ABORTED, Code.NOT_FOUND):
                raise
            return False
        return True

    def _accept(self, known: Stat, seen: Stat, just_read: Mark = NO_MARK) -> None:
        """Go on with a new version if the file has only grown."""
        marks = self._evidence(self._fetched_at_open), just_read
        check_growth(known, seen, lambda offset, buffer: self._backend.read(self._path, offset, buffer)[0], *marks)
        if seen.size > self._stat.size:
            self._stat = seen
