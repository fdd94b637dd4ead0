"""Publishing by replacing the whole file. A large object goes out in parts, and builds on what was published."""

import contextlib

from tffs.base import ObjectStore, Stat
from tffs.core.calls.backend import Backend
from tffs.core.calls.layer import unwrap
from tffs.core.write.multipart import Multipart
from tffs.core.write.spool import Bytes, Spool
from tffs.core.write.writer import BufferedWriter
from tffs.errors import Code, StatusError

ENDING_SIZE = 4096
"""Where a store does not say which version it made, a writer knows its own by the size and this many last bytes."""


class WholeWriter(BufferedWriter):
    def __init__(self, backend: Backend, path: str, held: Spool | Stat | None = None, existed: bool = False) -> None:
        """`held` is what the store has and the writer continues: its bytes, or the `Stat` of a large object."""
        super().__init__(backend, path, held.size if held else 0)
        self.atomic = isinstance(unwrap(backend.plugin), ObjectStore)
        self.stored: Stat | None = None
        """What the store said about the version that was last published, if it did."""
        self._existed = existed
        self._published = held.size if held else None
        self._base = held if isinstance(held, Stat) else None
        self._tail = held if isinstance(held, Spool) else Spool()
        self._upload: Multipart | None = None
        self._in_parts = backend.defines("start_upload")
        self._last_bytes = b""
        self._unconfirmed_end = b""
        """How `_base` must end, if its `Stat` was asked for after the upload and so may describe another's object."""

    def _would_replace(self) -> bool:
        if not self.atomic or self._published is not None:
            return False
        try:
            # Somebody may have written it since the open, or the look at the open may have been denied.
            return self._existed or bool(self._backend.stat(self._path))
        except StatusError as error:
            return error.code is not Code.NOT_FOUND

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
        self._last_bytes = (self._last_bytes + data[-ENDING_SIZE:])[-ENDING_SIZE:]

    def _send(self) -> None:
        if self._in_parts and self._tail.size >= self._part_size():
            self._complete()
            if not (upload := self._open_upload()):
                return
            # Earlier parts go first, so that in an outage the bytes gather in one spool and not in many.
            upload.advance()
            self._tail = upload.add_bytes(self._tail)
            upload.advance()

    def _open_upload(self, is_ending: bool = False) -> Multipart | None:
        """None if the store turns out to refuse uploads in parts. The whole content is then in the tail."""
        if self._in_parts and not self._upload:
            upload = Multipart(self._backend, self._path)
            self._confirm_base(upload)
            try:
                if not upload.begin():
                    if self._base:
                        self._tail = upload.download_before(self._tail, self._base, 0)
                    self._in_parts, self._base = False, None
                    return None
                if self._base:
                    self._tail = upload.build_on(self._base, self._tail, is_ending)
            except BaseException:
                with contextlib.suppress(StatusError):
                    upload.abort()
                raise
            self._upload = upload
        return self._upload

    def _confirm_base(self, upload: Multipart) -> None:
        if self._base and (end := self._unconfirmed_end):
            if upload.download_before(Spool(), self._base, self._base.size - len(end)).read(0, len(end)) != end:
                raise _replaced()
            self._unconfirmed_end = b""

    def _complete(self) -> None:
        if self._upload and self._upload.sealed:
            told = self.stored = self._upload.complete()
            stat = told or self._backend.stat(self._path)
            if stat.size != self._sealed_size:
                raise _replaced()
            self._unconfirmed_end = b"" if told else self._sealed_end
            self._base, self._published, self._upload = stat, stat.size, None

    def _publish(self, durable: bool) -> None:
        self._complete()
        if self._published == self._taken:
            return
        self._send()
        if (self._upload or self._base) and (upload := self._open_upload(is_ending=True)):
            self._tail = upload.add_bytes(self._tail)
            upload.seal(self._tail)
            self._tail, self._sealed_size, self._sealed_end = Spool(), self._taken, self._last_bytes
            self._complete()
        else:
            tail, size, name = self._tail, self._tail.size, "put" if self.atomic else "write"
            store = getattr(self._backend.plugin, name)
            told = self._backend.change(name, self._path, lambda: store(self._path, tail.open(0, size)), size=size)
            self._published, self.stored = size, told if isinstance(told, Stat) else None

    def _release(self) -> None:
        upload, self._upload, self._tail = self._upload, None, Spool()
        if upload:
            upload.abort()


def _replaced() -> StatusError:
    return StatusError(Code.ABORTED, "another writer replaced the object")
