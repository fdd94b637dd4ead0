"""The callbacks through which libcurl moves one request's body and its reply.

libcurl runs without the GIL, and takes it for each callback. The body of a reply comes in pieces of 16 KiB, so that
path does as little as it can. An exception must not pass through libcurl: a callback keeps it and asks libcurl to stop.
"""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import BinaryIO

import pycurl

import tffs
from tffs import Code, StatusError

_LONGEST_DOCUMENT = 64 << 20
_CHECK_INTERVAL = 0.02
_LONGEST_TICK = 1.5
"""libcurl calls back at least once a second. A longer gap means that the process was suspended."""
_STOP = 0


@dataclass(slots=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: bytearray = field(default_factory=bytearray)
    """The body if it is a document, such as a listing or an error."""
    received: int = 0
    """How many bytes went to the `Destination`. If the reply broke off, they are those that came before the break."""
    was_resent: bool = False
    """Whether the request's body went out twice, because a kept connection closed before any answer had come."""


Destination = Callable[[Reply], tuple[int, memoryview]]
"""Given the headers of a successful reply: how many bytes of its body to skip, and the memory for those that follow."""


@dataclass(frozen=True, slots=True)
class Payload:
    file: BinaryIO
    size: int
    is_content: bool
    """Whether it is a file's content, whose progress extends the deadline, as opposed to a document."""


class Transfer:
    """One attempt at one request."""

    def __init__(self, payload: Payload | None, destination: Destination | None) -> None:
        self.header_lines: list[bytes] = []
        self._payload, self._destination = payload, destination
        self._reply: Reply | None = None
        self._error: BaseException | None = None
        self._buffer: memoryview = memoryview(b"")
        self._room = self._filled = self._to_skip = self._skipped = 0
        self._is_download = self._is_full = self._was_resent = False
        self._sent = self._moved = self._reported = 0
        self._silence, self._checked_at = 0.0, time.monotonic()
        self.patience = tffs.io_timeout()
        """How many seconds the server may stay silent."""
        if payload:
            payload.file.seek(0)
        if destination or (payload and payload.is_content):
            tffs.report_progress(0)

    def write(self, data: bytes) -> int | None:
        start = self._filled
        if (end := start + len(data)) > self._room:
            return self._write_elsewhere(data)
        self._buffer[start:end] = data
        self._filled = end
        return None

    def _write_elsewhere(self, data: bytes) -> int | None:
        """Take what `write` cannot simply copy: the first piece, a document, or bytes outside the wanted range."""
        try:
            reply = self._reply or self._begin_body()
            if not self._is_download:
                reply.body += data
                if len(reply.body) > _LONGEST_DOCUMENT:
                    raise StatusError(Code.UNKNOWN, "the reply is too long to be one of S3's")
                return None
            skip = min(self._to_skip - self._skipped, len(data))
            self._skipped += skip
            if self._skipped < self._to_skip:
                return None
            self._room = len(self._buffer)
            wanted = data[skip : skip + self._room - self._filled]
            if wanted:
                self.write(wanted)
            self._is_full = skip + len(wanted) < len(data)
            return _STOP if self._is_full else None
        except BaseException as error:
            self._error = error
            return _STOP

    def _begin_body(self) -> Reply:
        reply = self._reply = _parse_head(self.header_lines)
        if self._destination and reply.status < 300:
            self._to_skip, self._buffer = self._destination(reply)
            self._is_download = True
        return reply

    def read(self, size: int) -> bytes | int:
        assert self._payload
        try:
            file = self._payload.file
            if not (data := file.read(size)) and file.tell() < self._payload.size:
                raise StatusError(Code.DATA_LOSS, "the data to send ended early")
            return data
        except BaseException as error:
            self._error = error
            return pycurl.READFUNC_ABORT

    def seek(self, offset: int, origin: int) -> int:
        assert self._payload
        self._was_resent = True
        self._payload.file.seek(offset, origin)
        return pycurl.SEEKFUNC_OK

    def check(self, _to_receive: int, received: int, _to_send: int, sent: int) -> bool:
        """Report progress, and return True to stop once the caller has given up or the server has gone silent."""
        self._sent = sent
        if (elapsed := (now := time.monotonic()) - self._checked_at) < _CHECK_INTERVAL:
            return False
        self._checked_at = now
        try:
            self._report_progress()
            patience = tffs.io_timeout()
            if (moved := received + sent + len(self.header_lines)) != self._moved:
                self._moved, self._silence, self.patience = moved, 0.0, patience
                return False
            self._silence += min(elapsed, _LONGEST_TICK)
            if self._silence >= self.patience:
                raise TimeoutError(f"the server was silent for {self.patience:.3g} s")
        except BaseException as error:
            self._error = error
            return True
        return False

    def _report_progress(self) -> None:
        content = self._sent if self._payload and self._payload.is_content else self._skipped + self._filled
        if content > self._reported:
            count, self._reported = content - self._reported, content
            tffs.report_progress(count)

    def fail(self, failure: Exception) -> None:
        """Note why libcurl stopped before the end, unless a callback asked it to."""
        if not self._error and not self._is_full:
            self._error = failure

    def finish(self) -> Reply:
        """Return the reply, or raise the reason why there is none."""
        try:
            if self._error and not self._is_useful_despite(self._error):
                raise self._error
        finally:
            self._error = None  # Its traceback leads here, and the cycle would keep the caller's buffer alive.
        reply = self._reply or _parse_head(self.header_lines)
        reply.received, reply.was_resent = self._filled, self._was_resent
        with contextlib.suppress(TimeoutError):  # The work is done, so it is too late to stop.
            self._report_progress()
        return reply

    @property
    def timed_out(self) -> bool:
        return isinstance(self._error, TimeoutError)

    def _is_useful_despite(self, error: BaseException) -> bool:
        if not isinstance(error, ConnectionError | TimeoutError):
            return False
        # A server that refuses a request need not read its body, and its reply says why.
        if self._payload and self._sent < self._payload.size:
            return self._reply is not None and self._reply.status >= 300
        return self._filled > 0


def _parse_head(lines: list[bytes]) -> Reply:
    """libcurl passes on the headers of a proxy's tunnel and of interim replies too. Those of the reply come last."""
    reply, is_whole = None, False
    for line in b"".join(lines).decode("latin-1").split("\n")[:-1]:
        if line.startswith("HTTP/"):
            reply, is_whole = Reply(int(line.split()[1]), {}), False
        elif line in ("", "\r"):
            is_whole = True
        elif reply and not is_whole:
            name, _, value = line.partition(":")
            reply.headers[name.lower()] = value.strip()
    if not reply or not is_whole or reply.status < 200:
        raise ConnectionError("the server closed the connection before it had answered")
    return reply
