"""What the two transports share: the server, the bytes that a request moves, its reply, and watching its progress."""

import contextlib
import socket
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO
from urllib.parse import SplitResult

import tffs
from tffs import Code, StatusError
from tffs.plugins.network import trust
from tffs.plugins.network.sockets import KEEP_LITTLE_UNSENT

CHECK_INTERVAL = 0.05
IDLE_SECONDS = 10  # S3 closes an idle connection after about 20 s, and some routers forget one silently.
LONGEST_DOCUMENT = 64 << 20
TOO_LONG = "the reply is too long to be one of S3's"
_LONGEST_TICK = 1.5
"""A longer gap between two checks means that the process was suspended."""


@dataclass(slots=True)
class S3Reply:
    status: int
    headers: dict[str, str]
    body: bytes = b""
    """The body if it is a document, such as a listing or an error."""
    received: int = 0
    """How many bytes went to the `Download`. If the reply broke off, they are those that came before the break."""


@dataclass(frozen=True, slots=True)
class Download:
    buffer: memoryview
    select: Callable[[S3Reply], slice]
    """Given the headers of a successful reply, the part of its body that belongs in the buffer."""


@dataclass(frozen=True, slots=True)
class RequestBody:
    file: BinaryIO
    size: int
    is_content: bool = True
    """Whether it is a file's content, whose progress extends the deadline, as opposed to a document."""

    def read(self, count: int) -> bytes:
        if not (data := self.file.read(count)) and self.file.tell() < self.size:
            raise StatusError(Code.DATA_LOSS, "the data to send ended early")
        return data


@dataclass(frozen=True, slots=True)
class S3Request:
    method: str
    url: str
    headers: dict[str, str]
    body: RequestBody | None = None
    download: Download | None = None


@dataclass(frozen=True)
class S3Peer:
    """A server, and how to connect to it."""

    origin: str
    authorities: tuple[str, ...]
    """The files and folders of the CAs to trust. With none, no certificate is checked."""
    client_certificate: tuple[str, ...]
    proxy: SplitResult | None

    def __str__(self) -> str:
        return self.origin + (f" through the proxy {self.proxy.netloc.rpartition('@')[2]}" if self.proxy else "")

    def untrusted(self, reason: str) -> StatusError:
        remedy = f"{trust.REMEDY} or AWS_CA_BUNDLE"
        return StatusError(Code.UNAUTHENTICATED, f"the certificate of {self} is not trusted ({reason}); {remedy}")

    def failure(self, reason: str, was_connected: bool, tunnel_status: int = 0) -> Exception:
        """Both transports pass on the words of OpenSSL."""
        if "certificate required" in reason:
            return StatusError(Code.UNAUTHENTICATED, f"{self} needs a valid client certificate ({reason})")
        if was_connected and tunnel_status < 300:
            return ConnectionError(f"the connection broke: {reason}")
        if "wrong version number" in reason or "record layer failure" in reason:
            remedy = "begin the endpoint with http://, or set S3_USE_HTTPS=0"
            return StatusError(Code.INVALID_ARGUMENT, f"{self} does not speak TLS; {remedy}")
        code = Code.UNAUTHENTICATED if tunnel_status in (403, 407) else Code.UNAVAILABLE
        return StatusError(code, f"cannot connect to {self}: {reason}")


class Watchdog:
    """Tells tffs how far one request has got, and raises `TimeoutError` when it should stop."""

    def __init__(self, request: S3Request) -> None:
        self._moves_content = bool(request.download or (request.body and request.body.is_content))
        self._traffic = self._reported = 0
        self._silence, self._checked_at = 0.0, time.monotonic()
        self.patience = tffs.io_timeout()
        """How many seconds the server may stay silent."""
        if self._moves_content:
            tffs.report_progress(0)

    def check(self, content: int, other_bytes: int) -> None:
        self._report(content)
        patience, now = tffs.io_timeout(), time.monotonic()
        elapsed, self._checked_at = now - self._checked_at, now
        if content + other_bytes != self._traffic:
            self._traffic, self._silence, self.patience = content + other_bytes, 0.0, patience
            return
        self._silence += min(elapsed, _LONGEST_TICK)
        if self._silence >= self.patience:
            raise TimeoutError(f"the server was silent for {self.patience:.3g} s")

    def finish(self, content: int) -> None:
        with contextlib.suppress(TimeoutError):  # The work is done, so it is too late to stop.
            self._report(content)

    def _report(self, content: int) -> None:
        if self._moves_content and content > self._reported:
            count, self._reported = content - self._reported, content
            tffs.report_progress(count)


def configure_socket(opened: socket.socket) -> None:
    with contextlib.suppress(OSError):
        # Closing drops what is unsent. The kernel could otherwise deliver it minutes later, over a newer write.
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        opened.setsockopt(*KEEP_LITTLE_UNSENT)
