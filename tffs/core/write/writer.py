"""Writers whose appends happen wholly or not at all, and whose failed flushes keep their bytes."""

import contextlib
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import BinaryIO

from tffs.base import Stat, Writer
from tffs.core.calls.backend import Backend
from tffs.core.read.source import checked_count
from tffs.core.write.multipart import Multipart
from tffs.core.write.spool import Bytes, Spool
from tffs.errors import TRANSIENT, Code, StatusError, cause_of, code_of

_GATHER = 128 << 10
_STEP = 4 << 20


class BufferedWriter(ABC):
    """Gathers small appends, and keeps the rules that all writers share."""

    atomic = False
    """Whether the old content stays whole until the first flush."""

    existed = False
    """Whether there was a file at the path before the open."""

    def __init__(self, backend: Backend, path: str, size: int) -> None:
        self.closed = False
        self._backend, self._path = backend, path
        self.gathered = bytearray()
        self.room = _GATHER
        """How long `gathered` may grow. Up to that, adding to it is all that an append has to do."""
        self._taken = size
        self._refusal: StatusError | None = None
        self._close_failed = self._append_failed = False
        self._send_after = 0.0
        self._pid = os.getpid()
        self._lock = threading.RLock()

    def append(self, data: Bytes) -> None:
        gathered = self.gathered
        if len(gathered) + len(data) <= self.room:
            gathered += data
            return
        with self._lock:
            self._check_open()
            try:
                self._send_some()
                self._take_gathered()
                if len(data) < _GATHER:
                    self.gathered += data
                else:
                    self._take(data)
                    self._taken += len(data)
            except BaseException:
                self._append_failed = True
                raise

    def tell(self) -> int:
        return self._taken + len(self.gathered)

    def flush(self, durable: bool = False) -> None:
        if self.closed:
            return
        self._check_open()
        with self._lock:
            self._take_gathered()
            self._publish(durable)
            self._send_after, self._append_failed = 0.0, False

    def sync(self) -> None:
        self.flush(durable=True)

    def close(self) -> None:
        """A close that fails keeps the bytes, and may be tried again."""
        if self.closed:
            return
        self._check_open()
        with self._lock:
            try:
                self.flush()
                self._release()
            except BaseException as error:
                self._close_failed = code_of(error) is not Code.CANCELLED
                raise
            self._end(StatusError(Code.FAILED_PRECONDITION, "the file is closed"))
            self.closed = True

    @property
    def would_replace(self) -> bool:
        """Whether publishing would destroy an object that was there before the open, and is still whole."""
        return False

    @property
    def wants_publishing(self) -> bool:
        """Whether to publish the writer if it is dropped: not if its caller gave up because it failed."""
        gave_up = self._close_failed or (self._append_failed and self.would_replace)
        return not gave_up and not self._refusal and self._pid == os.getpid()

    def cleanup(self) -> None:
        """Publish a writer that was dropped. After an interrupt it keeps its bytes, for another try."""
        try:
            if self.wants_publishing:
                self.close()
        except BaseException as error:
            if code_of(error) is not Code.CANCELLED:
                with contextlib.suppress(StatusError):
                    self.discard()
            raise
        self.discard()

    def discard(self) -> None:
        """End the writer without publishing what is new."""
        if not self.closed and self._pid == os.getpid():
            with self._lock:
                self._end(StatusError(Code.ABORTED, "the writer was discarded"))
                self.closed = True
                self._release()

    def _end(self, refusal: StatusError) -> None:
        self._refusal, self.room = refusal, -1

    def _lose_bytes(self, error: BaseException) -> None:
        self._end(StatusError(Code.DATA_LOSS, f"an earlier write failed halfway ({cause_of(error)}); write it again"))

    def _check_open(self) -> None:
        if self._pid != os.getpid():
            raise StatusError(Code.FAILED_PRECONDITION, "the file was opened before a fork; open it again in the child")
        if self._refusal:
            raise StatusError(self._refusal.code, self._refusal.message)

    def _take_gathered(self) -> None:
        if gathered := bytes(self.gathered):
            self._take(gathered)
            self._taken += len(gathered)
            del self.gathered[: len(gathered)]

    def _send_some(self) -> None:
        """Send ahead of the next flush. In an outage the bytes wait instead: some callers drop an append's error."""
        if time.monotonic() < self._send_after:
            return
        try:
            self._send()
        except StatusError as error:
            if error.code in TRANSIENT:
                self._send_after = time.monotonic() + self._backend.policy.timeout
            elif error.code is not Code.CANCELLED:
                raise

    @abstractmethod
    def _take(self, data: Bytes) -> None:
        """Take charge of all of `data`, or of none, or call `_lose_bytes`."""

    @abstractmethod
    def _send(self) -> None:
        """Pass on what is worth a request."""

    @abstractmethod
    def _publish(self, durable: bool) -> None: ...

    @abstractmethod
    def _release(self) -> None: ...


class HandleWriter(BufferedWriter):
    """Writes to a file that the plugin holds open."""

    def __init__(self, backend: Backend, path: str, file: Writer, size: int) -> None:
        super().__init__(backend, path, size)
        self._file = file
        self._stored = self._flushed = self._landed = size
        self._unsent, self._sent = Spool(), 0
        self._released = False

    def _take(self, data: Bytes) -> None:
        if self._backend.remote or self._unsent.size:
            self._unsent.append(data)
            return
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._write(rest) :]
        except BaseException:
            if len(rest) == len(data):
                raise
            # Part of it is stored, so the rest is kept. The next flush or close meets the error again.
            try:
                self._unsent.append(rest)
            except BaseException as error:
                self._lose_bytes(error)
                raise

    def _write(self, data: memoryview) -> int:
        offset = self._stored

        def write() -> int:
            # An attempt that the caller gave up on may have landed since, and must not be repeated.
            if self._landed == offset:
                self._landed += checked_count(self._file.write_at(offset, data), len(data))
            return self._landed - offset

        if not (count := self._backend.change("write", self._path, write, size=len(data))):
            raise StatusError(Code.INTERNAL, "the plugin's writer took no bytes")
        self._stored += count
        return count

    def _send(self) -> None:
        if self._unsent.size >= (_STEP if self._backend.remote else 1):
            self._send_all()

    def _send_all(self) -> None:
        while self._sent < self._unsent.size:
            self._sent += self._write(memoryview(self._unsent.read(self._sent, _STEP)))
        self._unsent, self._sent = Spool(), 0

    def _publish(self, durable: bool) -> None:
        self._send_all()
        if durable or self._flushed != self._stored:
            self._backend.change("flush", self._path, lambda: self._file.flush(durable))
            self._flushed = self._stored

    def _release(self) -> None:
        if self._released:
            return
        self._released = True
        try:
            self._backend.change("close", self._path, self._file.close)
        except BaseException as error:
            self._lose_bytes(error)
            raise


class WholeWriter(BufferedWriter):
    """Publishes by replacing the whole file. A large object goes out in parts, and builds on what was published."""

    def __init__(
        self, backend: Backend, path: str, put: Callable[[str, BinaryIO], object], held: Spool | Stat | None
    ) -> None:
        """`held` is what the store has and the writer continues: its bytes, or the `Stat` of a large object."""
        super().__init__(backend, path, held.size if held else 0)
        self._put = put
        self._published = held.size if held else None
        self._base = held if isinstance(held, Stat) else None
        self._tail = held if isinstance(held, Spool) else Spool()
        self._upload: Multipart | None = None
        self._in_parts = backend.defines("start_upload")

    @property
    def would_replace(self) -> bool:
        return self.atomic and self.existed and self._published is None and not self.closed

    def _part_size(self) -> int:
        size: int = self._upload.part_size if self._upload else self._backend.plugin.part_size
        return size

    def _take(self, data: Bytes) -> None:
        rest = memoryview(data)
        try:
            while self._in_parts and 0 < (room := self._part_size() - self._tail.size) <= len(rest):
                self._tail.append(rest[:room])
                rest = rest[room:]
                with contextlib.suppress(StatusError):  # The next append or flush meets it again.
                    self._send_some()
            if rest:
                self._tail.append(data if len(rest) == len(data) else rest)
        except BaseException as error:
            if len(rest) < len(data):
                self._lose_bytes(error)
            raise

    def _send(self) -> None:
        if self._in_parts and self._tail.size >= self._part_size():
            self._complete()
            upload = self._open_upload()
            # Earlier parts go first, so that in an outage the bytes gather in one spool and not in many.
            upload.advance()
            upload.add_bytes(self._tail)
            self._tail = Spool()
            upload.advance()

    def _open_upload(self) -> Multipart:
        if not self._upload:
            self._upload = Multipart(self._backend, self._path)
            if self._base:
                self._upload.add_object(self._path, self._base)
        return self._upload

    def _complete(self) -> None:
        if self._upload and self._upload.sealed:
            stat = self._upload.complete()
            if stat.size != self._sealed_size:
                raise StatusError(Code.ABORTED, "another writer replaced the object")
            self._base, self._published, self._upload = stat, stat.size, None

    def _publish(self, durable: bool) -> None:
        self._complete()
        if self._published == self._taken:
            return
        self._send()
        if self._upload or self._base:
            self._open_upload().seal(self._tail)
            self._tail, self._sealed_size = Spool(), self._taken
            self._complete()
        else:
            tail, size, name = self._tail, self._tail.size, "put" if self.atomic else "write"
            self._backend.change(name, self._path, lambda: self._put(self._path, tail.open(0, size)), size=size)
            self._published = size

    def _release(self) -> None:
        upload, self._upload, self._tail = self._upload, None, Spool()
        if upload:
            upload.abort()
