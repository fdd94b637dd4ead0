"""What every reader does: it keeps to a size that TensorFlow was told.

TensorFlow reads a whole file by asking for its size and then reading exactly that much. `GFile.read` asks between the
open and the read, and its C++ code asks just before the open. If the file is replaced by a longer one in between, the
caller gets the beginning of it, and no sign that the rest is missing. So such a size binds the reader: it delivers the
version that had this size, or one that has only grown since, or it fails with ABORTED.
"""

import time
from abc import ABC, abstractmethod

from tffs.base import Stat
from tffs.core.calls import recent_replies
from tffs.core.calls.backend import Backend
from tffs.core.read.versions import NO_MARK, Mark, replaced, same_version


class FileReader(ABC):
    def __init__(self, backend: Backend, path: str, stat: Stat) -> None:
        self._backend, self._path, self._stat = backend, path, stat
        self._opened_at = time.monotonic()
        self._mark = NO_MARK
        self._size_was_told = False
        self.size_before_open: int | None = None

    def fill(self, offset: int, buffer: memoryview) -> int:
        """Return a count that is short only at the end of the file."""
        # One of TensorFlow's threads may have asked for a size long ago, and now read a file that another has opened.
        if told := recent_replies.take_size(self._backend, self._path, since=self._opened_at):
            if not same_version(self._stat, told):
                self._move_to(told)
            self._size_was_told = True
        count = self._fill(offset, buffer)
        expected_end, self.size_before_open = self.size_before_open, None
        if not told and offset + len(buffer) == expected_end and self._reaches_past(expected_end):
            raise replaced()
        return count

    def _evidence(self, fetched: Mark = NO_MARK) -> Mark:
        """Bytes of the known version, by which to tell whether a longer one has only grown."""
        if self._mark[1] or not (self._size_was_told and self._stat.size):
            return self._mark
        if not fetched[1]:
            raise replaced()
        return fetched

    @abstractmethod
    def _fill(self, offset: int, buffer: memoryview) -> int: ...

    @abstractmethod
    def _move_to(self, told: Stat) -> None:
        """The caller was told the size of another version than the one that was opened. Follow it, or raise."""

    @abstractmethod
    def _reaches_past(self, size: int) -> bool:
        """Whether the version that is being read is longer than `size`."""

    @abstractmethod
    def cleanup(self) -> None: ...
