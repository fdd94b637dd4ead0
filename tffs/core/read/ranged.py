"""Exact reads of a file that may grow, or be replaced, while it is open."""

from tffs.base import Stat
from tffs.core.calls import recent_replies
from tffs.core.read.pinned import Source, StoreSource
from tffs.core.read.reader import FileReader
from tffs.core.read.source import ended_early
from tffs.core.read.versions import NO_MARK, ChangedError, Mark, check_growth, mark_of, replaced, same_version
from tffs.errors import Code, StatusError

_STEP = 4 << 20


class RangeReader(FileReader):
    """It delivers one version of the file, or later ones that only added to it.

    The bytes come from a `Source`, which is the store's or the cache's. Those of a later version come from the store.
    """

    def __init__(self, source: Source) -> None:
        super().__init__(source.backend, source.path, source.stat)
        self._opened = self._source = source
        self._fetched_at_open = source.fetched_at_open
        self._end_reported = False

    def fill(self, offset: int, buffer: memoryview) -> int:
        try:
            return super().fill(offset, buffer)
        except StatusError as error:
            if error.code is Code.NOT_FOUND:
                raise StatusError(Code.ABORTED, "the file was removed while it was being read") from error
            raise

    def _fill(self, offset: int, buffer: memoryview) -> int:
        count = self._fill_known(offset, buffer)
        if count < len(buffer) and self._opened.may_be_outdated(self._end_reported) and self._has_grown():
            count += self._fill_known(offset + count, buffer[count:])
        self._end_reported |= count < len(buffer)
        return count

    def _move_to(self, told: Stat) -> None:
        if self._mark[1] or told.is_dir:
            self._accept(self._stat, told)
        else:
            self._switch_to(self._source.for_version(told))
            self._fetched_at_open = NO_MARK

    def _reaches_past(self, size: int) -> bool:
        return self._stat.size > size

    def cleanup(self) -> None:
        recent_replies.drop()
        self._source.close()

    def _fill_known(self, offset: int, buffer: memoryview) -> int:
        """Read as far as the size that is known."""
        source = self._source
        wanted = buffer[: max(0, source.stat.size - offset)]
        if not wanted:
            return 0
        # TensorFlow seeks by reading the byte before the place that it wants.
        start, marked = self._mark
        if start <= offset and offset + len(wanted) <= start + len(marked):
            wanted[:] = marked[offset - start : offset - start + len(wanted)]
            return len(wanted)
        if self._backend.remote:
            try:
                source.fill(offset, wanted)
                self._mark = mark_of(offset, wanted)
                return len(wanted)
            except ChangedError as change:
                self._accept(source.stat, change.stat)
        return self._fill_in_steps(offset, buffer)

    def _fill_in_steps(self, offset: int, buffer: memoryview) -> int:
        """One request at a time, which makes headway even if the file grows between any two."""
        count = 0
        while count < len(buffer) and offset + count < (known := (source := self._source).stat).size:
            assert isinstance(source, StoreSource)
            step = buffer[count : count + min(_STEP, known.size - offset - count)]
            got, seen = source.read_latest(offset + count, step)
            mark = mark_of(offset + count, step[:got])
            if not same_version(known, seen := seen or self._backend.stat(self._path)):
                self._accept(known, seen, mark)
            elif not got:
                raise ended_early(offset + count, known)
            if got:
                self._mark = mark
            count += got
        return count

    def _has_grown(self) -> bool:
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
        if seen.is_dir or not self._source.may_only_have_grown():
            raise replaced()
        marks = self._evidence(self._fetched_at_open), just_read
        grown = self._source.for_version(seen)
        try:
            check_growth(known, seen, lambda offset, buffer: grown.read_latest(offset, buffer)[0], *marks)
            if seen.size > self._stat.size:
                self._switch_to(grown)
        finally:
            if self._source is not grown:
                grown.close()

    def _switch_to(self, source: Source) -> None:
        old, self._source, self._stat = self._source, source, source.stat
        old.close()
