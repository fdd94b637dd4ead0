"""What every writer does: gather appends, publish on a flush, and decide the fate of a file that is never closed.

Bytes move through three stages. Small appends are *gathered* in one buffer. A subclass then *takes* them, into a spool
or an open file, and may *send* them ahead. A flush or a close *publishes* them, so that readers see them.

A writer is open, closed, or refusing. It refuses everything once it has lost bytes or was discarded. These rules hold:

- An append happens wholly or not at all. In an outage it succeeds and its bytes wait, because some callers drop the
  error of an append. The next flush reports the outage.
- After a failed append the content has a gap. It then never replaces an object that is still whole, by any route,
  unless the very next append repeats the one that failed.
- A flush or a close that fails keeps its bytes, and may be tried again.
- `reason_to_discard` alone decides whether a writer that was dropped, or is still open at exit, gets published. The
  host only tells the writer what it has seen: `is_copy_target`, and `may_be_incomplete`.

For example, a program writes over a checkpoint on an object store and dies of an exception before any flush. At exit
the host marks the writer as possibly incomplete, so it is discarded, and the old checkpoint stays.
"""

import contextlib
import threading
import time
import zlib
from abc import ABC, abstractmethod

from tffs.core import fork
from tffs.core.calls.backend import Backend
from tffs.core.write.spool import Bytes
from tffs.errors import TRANSIENT, Code, StatusError, cause_of, code_of

_GATHER = 128 << 10


class BufferedWriter(ABC):
    """Gathers small appends, and keeps the rules that all writers share."""

    atomic = False
    """Whether the old content stays whole until the first flush."""

    def __init__(self, backend: Backend, path: str, size: int) -> None:
        self.closed = False
        self.is_copy_target = False
        """TensorFlow closes the target of a copy that worked, and only drops that of one that failed."""
        self.may_be_incomplete: str | None = None
        """Why the bytes so far may be only a part of what the program meant to write."""
        self._backend, self._path = backend, path
        self.gathered = bytearray()
        self.room = _GATHER
        """How long `gathered` may grow. Up to that, adding to it is all that an append has to do."""
        self._taken = size
        self._refusal: StatusError | None = None
        self._close_failed = False
        self._missing: tuple[int, int] | None = None
        """The length and checksum of the append that failed, while repeating it would mend the content."""
        self._send_after = 0.0
        self._origin = fork.Origin()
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
            except BaseException as error:
                self._note_gap(data, error)
                raise
            if self._missing:
                if self._missing == (len(data), zlib.crc32(data)):
                    self.may_be_incomplete = None
                self._missing, self.room = None, _GATHER

    def _note_gap(self, data: Bytes, error: BaseException) -> None:
        missing = len(data), zlib.crc32(data)
        is_only_gap = not self.may_be_incomplete or self._missing == missing
        self._missing = missing if is_only_gap else None
        self.may_be_incomplete = f"a write failed ({cause_of(error)})"
        if self._missing:
            self.room = -1  # The next append must not go straight into `gathered`.

    def tell(self) -> int:
        return self._taken + len(self.gathered)

    def flush(self, durable: bool = False) -> None:
        if self.closed:
            return
        self._check_open()
        with self._lock:
            if self.may_be_incomplete and self._would_replace():
                reason = f"{self.may_be_incomplete}, so the file keeps its old content; write it again"
                raise StatusError(Code.DATA_LOSS, reason)
            self._take_gathered()
            self._publish(durable)
            self._send_after, self.may_be_incomplete = 0.0, None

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

    def reason_to_discard(self) -> str | None:
        """Why a writer that its program never closed must not be published, or None if it should be."""
        if not self._origin.is_here:
            return "it belongs to the parent process"
        if self._refusal:
            return self._refusal.message
        if self._close_failed:
            return "its close failed, and the program was told"
        if self.is_copy_target and self.atomic:
            return "the copy failed"
        return self.may_be_incomplete if self.may_be_incomplete and self._would_replace() else None

    def _would_replace(self) -> bool:
        """Whether publishing would destroy an object that this writer did not write, and that is still whole."""
        return False

    def cleanup(self) -> None:
        """Publish a writer that was dropped. After an interrupt it keeps its bytes, for another try."""
        try:
            if not self.reason_to_discard():
                self.close()
        except BaseException as error:
            if code_of(error) is not Code.CANCELLED:
                with contextlib.suppress(StatusError):
                    self.discard()
            raise
        self.discard()

    def discard(self) -> None:
        """End the writer without publishing what is new."""
        if not self.closed and self._origin.is_here:
            with self._lock:
                self._end(StatusError(Code.ABORTED, "the writer was discarded"))
                self.closed = True
                self._release()

    def keep_private(self) -> None:  # noqa: B027
        """The host has seen that TensorFlow's saver opened the file. That matters to a `CheckpointWriter`."""

    def _end(self, refusal: StatusError) -> None:
        self._refusal, self.room = refusal, -1

    def _lose_bytes(self, error: BaseException) -> None:
        self._end(StatusError(Code.DATA_LOSS, f"an earlier write failed halfway ({cause_of(error)}); write it again"))

    def _check_open(self) -> None:
        if not self._origin.is_here:
            raise StatusError(Code.FAILED_PRECONDITION, "the file was opened before a fork; open it again in the child")
        if self._refusal:
            raise StatusError(self._refusal.code, self._refusal.message)

    def _take_gathered(self) -> None:
        if gathered := bytes(self.gathered):
            self._take(gathered)
            self._taken += len(gathered)
            del self.gathered[: len(gathered)]

    def _send_some(self) -> None:
        """Send ahead of the next flush. In an outage the bytes wait instead."""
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
