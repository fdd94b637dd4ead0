"""Reading at any offset, in linear time, from a file that is best read from its start onwards."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import IO, Protocol

import tffs

_STEP = 1 << 20
_TAIL_SIZE = 1024
_WAIT_STEP = 0.05


class Cursor(Protocol):
    """An open file. It claims to be seekable only if a seek is cheap."""

    def read(self, size: int, /) -> bytes: ...
    def seekable(self) -> bool: ...
    def seek(self, offset: int, /) -> object: ...
    def close(self) -> None: ...


class ForwardOnly:
    """The base of a `Cursor` that cannot seek."""

    def seekable(self) -> bool:
        return False

    def seek(self, offset: int) -> None:
        raise NotImplementedError("this file is read from its start")


@contextlib.contextmanager
def holding(lock: "threading.Lock | threading.Semaphore") -> Iterator[None]:
    """Hold a lock. The wait for it does not count against the deadline while the scheme's other calls make progress."""
    while not lock.acquire(timeout=_WAIT_STEP):
        tffs.report_waiting()
    try:
        yield
    finally:
        lock.release()


class SequentialReader:
    """A `tffs.Reader` that opens the file again to go back, or after a failure.

    Reading in order needs no disk. To go back, it reads from the start and skips bytes. Once the skipped bytes exceed
    the useful ones by two whole passes, it keeps what it reads in a temporary file, so any order takes linear time.
    """

    def __init__(self, open_file: Callable[[], Cursor], stat: Callable[[], tffs.Stat] | None = None) -> None:
        """`stat` describes the file as it is now. Leave it out for a file that never changes."""
        self._open_file, self._stat = open_file, stat
        self._cursor = open_file() if stat else None
        self._known = stat() if stat else None
        self._position = self._furthest = self._waste = 0
        self._tail = 0, b""
        """The offset and the bytes of the end of the last read."""
        self._kept: IO[bytes] | None = None
        self._kept_size = 0
        self._lock = threading.Lock()
        self._pid = os.getpid()

    def read_into(self, offset: int, buffer: memoryview) -> int:
        if self._pid != os.getpid():
            raise tffs.StatusError(tffs.Code.FAILED_PRECONDITION, "the file was opened before a fork; open it again")
        with holding(self._lock):
            data = self._read(offset, len(buffer))
            if not data and self._stat and self._size_now() > offset:
                self._drop_cursor()
                if not (data := self._read(offset, len(buffer))):
                    raise tffs.StatusError(tffs.Code.DATA_LOSS, f"the file ends at {offset}, before its stated size")
            if data:
                tail = data[-_TAIL_SIZE:]
                self._tail = offset + len(data) - len(tail), tail
                self._waste -= len(data)
            buffer[: len(data)] = data
            return len(data)

    def close(self) -> None:
        if self._pid == os.getpid():
            with holding(self._lock):
                self._drop_cursor()
                if self._kept:
                    self._kept.close()

    def _size_now(self) -> int:
        assert self._stat
        try:
            return self._stat().size
        except FileNotFoundError:
            return 0  # What was open has been read to its end.

    def _read(self, offset: int, size: int) -> bytes:
        if self._kept and offset < self._kept_size:
            return os.pread(self._kept.fileno(), min(size, self._kept_size - offset), offset)
        start, tail = self._tail
        if start <= offset < start + len(tail):  # TensorFlow seeks by reading the byte before.
            return tail[offset - start : offset - start + size]
        if self._cursor and self._known and not self._furthest and 0 < self._known.size <= offset:
            # Before a whole file is read, tffs checks that it ends where it should. A URL that is made afresh for each
            # request would be another version by the second pass, so this one is kept.
            self._start_keeping()
        if self._cursor and offset < self._position and not self._cursor.seekable():
            self._drop_cursor()
            if self._waste > 2 * self._furthest:
                self._start_keeping()
        if not self._cursor:
            self._reopen()
        return self._read_onwards(offset, size)

    def _start_keeping(self) -> None:
        self._kept = self._kept or tempfile.TemporaryFile(prefix="tffs-")  # noqa: SIM115

    def _reopen(self) -> None:
        self._cursor, self._position = self._open_file(), 0
        try:
            if self._stat and self._stat() != self._known:
                # The core opens the file again, and goes on if it has only grown.
                raise tffs.StatusError(tffs.Code.ABORTED, "the file changed while it was being read")
        except BaseException:
            self._drop_cursor()
            raise

    def _read_onwards(self, offset: int, size: int) -> bytes:
        assert self._cursor
        if self._cursor.seekable():
            self._cursor.seek(offset)
            self._position = offset
        while self._position < offset:
            if not (skipped := len(self._next(min(_STEP, offset - self._position)))):
                return b""
            self._waste += skipped
            tffs.report_progress(skipped)  # If this ends the attempt, the cursor stays, and the next goes on from here.
        data = self._next(min(_STEP, size))
        with contextlib.suppress(TimeoutError):  # To get these bytes again would mean reading from the start.
            tffs.report_progress(len(data))
        return data

    def _next(self, size: int) -> bytes:
        assert self._cursor
        try:
            data = self._cursor.read(size)
            if self._kept and self._position <= self._kept_size < self._position + len(data):
                self._kept.seek(self._position)
                self._kept.write(data)
                self._kept.flush()
                self._kept_size = self._position + len(data)
        except BaseException:
            self._drop_cursor()  # Its position is unknown after a failure.
            raise
        self._position += len(data)
        self._furthest = max(self._furthest, self._position)
        return data

    def _drop_cursor(self) -> None:
        cursor, self._cursor = self._cursor, None
        if cursor:
            with contextlib.suppress(Exception):
                cursor.close()
