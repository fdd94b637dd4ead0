"""Writing to a file that the plugin holds open."""

from tffs.base import Writer
from tffs.core.calls.backend import Backend
from tffs.core.calls.results import checked_count
from tffs.core.write.spool import Bytes, Spool
from tffs.core.write.writer import BufferedWriter
from tffs.errors import Code, StatusError

_STEP = 4 << 20


class HandleWriter(BufferedWriter):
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
            self._backend.change("flush", self._path, self._file.flush, durable)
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
