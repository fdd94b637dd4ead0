"""HTTP/1.1 exchanges with one host, on kept connections.

urllib3 connects, tunnels and checks certificates. The exchange is written out here because `http.client` takes the
GIL for every segment of a body, and cannot end a slow transfer at a deadline.
"""

import base64
import collections
import contextlib
import os
import socket
import ssl
import struct
import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import urllib3.connection
import urllib3.util

from tffs import Code, StatusError, io_timeout

_LONGEST_IDLE = 10.0  # S3 closes an idle connection after about 20 s, and some routers forget one without a word.
_MOST_KEPT = 128
_LONGEST_HEAD = 1 << 20
_LONGEST_DOCUMENT = 64 << 20
_RECEIVE = 16 << 10


class _Connection:
    """A socket whose every wait is bounded by `io_timeout`."""

    def __init__(self, opened: Any) -> None:
        self.unread = b""
        self.idle_since = 0.0
        self.pid = os.getpid()
        self._socket = opened
        self._timeout = 0.0
        # With the kernel's timeouts in place of Python's, a whole body arrives in one call, without the GIL.
        self._is_plain = type(opened) is socket.socket
        if self._is_plain:
            opened.settimeout(None)

    def close(self) -> None:
        self._socket.close()

    __del__ = close

    def reset(self) -> None:
        """Close, and drop what is unsent. The kernel could deliver it minutes later, over a newer write."""
        with contextlib.suppress(OSError, AttributeError):
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def _wait_for(self, transfer: Any, *arguments: Any) -> Any:
        if (timeout := io_timeout()) != self._timeout:
            self._timeout = timeout
            if self._is_plain:
                limit = struct.pack("ll", *divmod(int(timeout * 1e6) + 1, 10**6))
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, limit)
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
            else:
                self._socket.settimeout(timeout)
        try:
            return transfer(*arguments)
        except (BlockingIOError, TimeoutError):
            raise TimeoutError(f"the server was silent for {timeout:.3g} s") from None
        except OSError as error:
            raise ConnectionError(f"the connection broke: {error.strerror or error}") from error

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._wait_for(self._socket.send, rest) :]

    def receive_into(self, buffer: memoryview) -> int:
        """Some bytes, all of which belong to the current reply. There are none once the peer has closed."""
        if unread := self.unread:
            count = min(len(unread), len(buffer))
            buffer[:count], self.unread = unread[:count], unread[count:]
            return count
        flags = socket.MSG_WAITALL if self._is_plain else 0
        received: int = self._wait_for(self._socket.recv_into, buffer, len(buffer), flags)
        return received

    def receive_until(self, end: bytes) -> bytes:
        while (position := self.unread.find(end)) < 0:
            if len(self.unread) > _LONGEST_HEAD:
                raise ConnectionError("the reply is not HTTP")
            if not (more := self._wait_for(self._socket.recv, _RECEIVE)):
                raise ConnectionError("the server closed the connection before it had answered")
            self.unread += more
        found, self.unread = self.unread[:position], self.unread[position + len(end) :]
        return found


class Reply:
    """A status and headers, with the body still to read. Leaving its `with` block gives the connection back."""

    def __init__(self, connection: _Connection, method: str, kept: collections.deque[_Connection]) -> None:
        self._connection, self._kept = connection, kept
        self.status = 100
        while self.status < 200:
            first, *lines = connection.receive_until(b"\r\n\r\n").decode("latin-1").split("\r\n")
            if not first.startswith("HTTP/1.") or not first[9:12].isdecimal():
                raise ConnectionError("the reply is not HTTP")
            self.status = int(first[9:12])
        headers: dict[str, str] = {}
        self.headers = headers
        for line in lines:
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        self._is_reusable = first[7] == "1" and "close" not in headers.get("connection", "").lower()
        self._in_chunks = False
        self._left: int | None = 0
        """Of the body or the current chunk. None if the body lasts until the connection closes."""
        if method != "HEAD" and self.status not in (204, 304):
            self._in_chunks = "chunked" in headers.get("transfer-encoding", "").lower()
            if not self._in_chunks:
                self._left = _number(headers["content-length"], 10) if "content-length" in headers else None

    def __enter__(self) -> "Reply":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        connection = self._connection
        if self._is_reusable and self._left == 0 and not self._in_chunks and not connection.unread:
            connection.idle_since = time.monotonic()
            self._kept.append(connection)
        else:
            connection.close()

    def close_after(self) -> None:
        self._is_reusable = False

    def read_into(self, buffer: memoryview) -> int:
        """The next bytes of the body, and none only at its end. A body that is cut short raises."""
        if self._in_chunks and not self._left:
            self._begin_chunk()
        if self._left is None:
            return self._connection.receive_into(buffer)
        if not self._left:
            return 0
        if not (count := self._connection.receive_into(buffer[: self._left])):
            raise ConnectionError("the reply was cut short")
        self._left -= count
        return count

    def _begin_chunk(self) -> None:
        line = self._connection.receive_until(b"\r\n") or self._connection.receive_until(b"\r\n")
        self._left = _number(line.partition(b";")[0].decode("latin-1"), 16)
        if not self._left:
            while self._connection.receive_until(b"\r\n"):
                pass
            self._in_chunks = False

    def read(self) -> bytes:
        """The rest of a body that is a document, not an object."""
        if self._left == 0 and not self._in_chunks:
            return b""
        body, buffer = bytearray(), memoryview(bytearray(min(self._left or 64 << 10, 1 << 20)))
        while count := self.read_into(buffer):
            body += buffer[:count]
            if len(body) > _LONGEST_DOCUMENT:
                raise StatusError(Code.UNKNOWN, "the reply is too long to be one of S3's")
        return bytes(body)


def _number(text: str, base: int) -> int:
    try:
        if (number := int(text, base)) >= 0:
            return number
    except ValueError:
        pass
    raise ConnectionError("the reply has a malformed length")


class Host:
    """One server, perhaps behind a proxy. It takes no lock, so it is safe under garbage collection."""

    def __init__(self, authority: str, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        self.url = f"{'https' if tls else 'http'}://{authority}"
        self._tls = tls
        self._proxy = _parse_proxy(proxy) if proxy else None
        self._proxy_headers = {}
        if self._proxy and self._proxy.auth:
            login = base64.b64encode(unquote(self._proxy.auth).encode()).decode()
            self._proxy_headers["Proxy-Authorization"] = f"Basic {login}"
        self._kept: collections.deque[_Connection] = collections.deque(maxlen=_MOST_KEPT)

    def exchange(self, method: str, target: str, headers: dict[str, str], body: Iterable[bytes]) -> Reply:
        """Send one request. `body` may be iterated twice."""
        if self._proxy and not self._tls:
            target, headers = self.url + target, headers | self._proxy_headers
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        head = f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode()
        if connection := self._take():
            try:
                return self._exchange_on(connection, method, head, body)
            except ConnectionError:
                pass  # The server may close a kept connection at any moment, and that is no fault.
        return self._exchange_on(self._connect(), method, head, body)

    def _take(self) -> _Connection | None:
        while True:
            try:
                connection = self._kept.pop()
            except IndexError:
                return None
            # A file that was opened before a fork still comes here, and must not share the parent's socket.
            if connection.pid == os.getpid() and time.monotonic() - connection.idle_since < _LONGEST_IDLE:
                return connection
            connection.close()

    def _exchange_on(self, connection: _Connection, method: str, head: bytes, body: Iterable[bytes]) -> Reply:
        try:
            try:
                connection.send(head)
                for piece in body:
                    connection.send(piece)
            except ConnectionError as broken:
                # A server that refuses a request need not read its body, and its reply says why.
                reply = Reply(connection, method, self._kept)
                if reply.status < 300:
                    raise broken
                reply.close_after()
                return reply
            return Reply(connection, method, self._kept)
        except BaseException:
            connection.reset()
            raise

    def _connect(self) -> _Connection:
        timeout = io_timeout()
        opener = self._opener(timeout)
        where = f"{self.url} through the proxy {self._proxy.netloc}" if self._proxy else self.url
        try:
            opener.connect()
        except Exception as error:
            opener.close()
            raise _connect_failure(where, error) from error
        opened, opener.sock = opener.sock, None
        return _Connection(opened)

    def _opener(self, timeout: float) -> Any:
        origin, proxy = urllib3.util.parse_url(self.url), self._proxy
        peer = proxy or origin
        address = _host_and_port(peer)
        if not self._tls:
            kind = urllib3.connection.HTTPSConnection if peer.scheme == "https" else urllib3.connection.HTTPConnection
            return kind(*address, timeout=timeout)
        opener = urllib3.connection.HTTPSConnection(
            *address,
            timeout=timeout,
            ssl_context=self._tls,
            cert_reqs=self._tls.verify_mode,
            proxy=proxy,
            proxy_config=urllib3.connection.ProxyConfig(self._tls, False, None, None) if proxy else None,
        )
        if proxy:
            opener.set_tunnel(*_host_and_port(origin), self._proxy_headers, scheme=proxy.scheme or "http")
        return opener


def _parse_proxy(text: str) -> urllib3.util.Url:
    with contextlib.suppress(ValueError):  # Its message would show the password.
        url = urllib3.util.parse_url(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host:
            return url
    raise ValueError("the proxy (HTTP_PROXY, HTTPS_PROXY) must look like http://host:port or https://host:port")


def _host_and_port(url: urllib3.util.Url) -> tuple[str, int]:
    return (url.host or "").strip("[]"), url.port or (443 if url.scheme == "https" else 80)


def _connect_failure(where: str, error: BaseException) -> StatusError:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ssl.SSLCertVerificationError):
        remedy = "if a private CA issued it, name the CA's file in AWS_CA_BUNDLE"
        return StatusError(
            Code.UNAUTHENTICATED, f"the certificate of {where} is not trusted ({error.verify_message}); {remedy}"
        )
    if getattr(error, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        remedy = "begin the endpoint with http://, or set S3_USE_HTTPS=0"
        return StatusError(Code.INVALID_ARGUMENT, f"{where} does not speak TLS; {remedy}")
    is_refused = str(error).startswith(("Tunnel connection failed: 403", "Tunnel connection failed: 407"))
    code = Code.UNAUTHENTICATED if is_refused else Code.UNAVAILABLE
    return StatusError(code, f"cannot connect to {where}: {getattr(error, 'strerror', None) or error}")
