"""GET requests on kept connections.

It is `http.client` because requests and urllib3 respell a URL's percent escapes, which breaks a signature.
"""

import base64
import collections
import functools
import http.client
import ssl
import string
import urllib.request
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit

import tffs

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10
_MOST_IDLE = 32
_WORTH_DRAINING = 64 << 10


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int


class Reply:
    """A response whose body is still to be read. Closing it frees the connection."""

    def __init__(
        self, url: str, connection: http.client.HTTPConnection, idle: collections.deque[http.client.HTTPConnection]
    ) -> None:
        self.url = url
        self._connection, self._idle, self._socket = connection, idle, connection.sock
        self._response = connection.getresponse()
        self.status, self.reason, self.headers = self._response.status, self._response.reason, self._response.headers
        self.length = self._response.length

    def read_into(self, buffer: memoryview) -> int:
        """Some bytes, and none only at the true end."""
        if self._response.isclosed():
            return 0
        self._socket.settimeout(tffs.io_timeout())
        count = self._response.readinto(buffer[: 1 << 20])
        if not count and self._response.length:
            raise ConnectionResetError(f"the reply ended {self._response.length} bytes early")
        return count

    def read(self, size: int) -> bytes:
        buffer = memoryview(bytearray(size))
        return bytes(buffer[: self.read_into(buffer)])

    def seekable(self) -> bool:
        return False

    def seek(self, offset: int) -> None:
        raise NotImplementedError("a reply cannot seek")

    def close(self) -> None:
        response, reusable = self._response, False
        try:
            if response.length is not None and response.length <= _WORTH_DRAINING and not response.will_close:
                response.read()
            reusable = response.isclosed() and not response.length and not response.will_close
        except (OSError, http.client.HTTPException):
            pass
        if reusable and len(self._idle) < _MOST_IDLE:
            self._idle.append(self._connection)
        else:
            response.close()
            self._connection.close()


class Client:
    def __init__(self, headers: Mapping[str, str], ca_file: str | None) -> None:
        self._headers, self._ca_file = dict(headers), ca_file
        self._idle: dict[_Origin, collections.deque[http.client.HTTPConnection]] = {}
        self._proxy_for = functools.lru_cache(_proxy_for)

    def get(self, url: str, headers: Mapping[str, str]) -> Reply:
        """Follow redirects. The user's headers and password go only to the origin that the user named."""
        url = _sendable(url, "utf-8")
        home = _origin(url)
        private = _basic("Authorization", urlsplit(url)) | self._headers
        for _ in range(_MOST_REDIRECTS + 1):
            origin = _origin(url)
            reply = self._send(url, origin, {**(private if origin == home else {}), **headers})
            if reply.status not in _REDIRECTS or not (location := reply.headers["Location"]):
                return reply
            reply.close()
            location = _sendable(location, "latin-1")
            url = location if urlsplit(location).scheme else urljoin(url, location)
            if urlsplit(url).scheme not in ("https", origin.scheme):
                problem = f"refusing a redirect from {origin.scheme} to {urlsplit(url).scheme}"
                raise tffs.StatusError(tffs.Code.UNKNOWN, problem)
        raise tffs.StatusError(tffs.Code.UNKNOWN, f"more than {_MOST_REDIRECTS} redirects")

    def _send(self, url: str, origin: _Origin, headers: dict[str, str]) -> Reply:
        parts = urlsplit(url)
        target = url.partition("#")[0].partition("://")[2].removeprefix(parts.netloc)
        target = target if target.startswith("/") else f"/{target}"
        if (proxy := self._proxy_for(origin)) and origin.scheme == "http":
            target = f"http://{parts.netloc.rpartition('@')[2]}{target}"
            headers |= _basic("Proxy-Authorization", proxy)
        if not any(name.lower() == "user-agent" for name in headers):
            headers["User-Agent"] = "tffs"
        idle = self._idle.setdefault(origin, collections.deque())
        while True:
            try:
                connection, was_idle = idle.pop(), True
                connection.sock.settimeout(tffs.io_timeout())
            except IndexError:
                connection, was_idle = self._connect(origin, proxy), False
            try:
                connection.request("GET", target, headers=headers)
                return Reply(url, connection, idle)
            except BaseException as error:
                connection.close()
                # A server may close an idle connection at any time. That is no failure, and costs no retry.
                if not (was_idle and isinstance(error, ConnectionError | ssl.SSLError)):
                    raise

    def _connect(self, origin: _Origin, proxy: SplitResult | None) -> http.client.HTTPConnection:
        host, port = (proxy.hostname or "", proxy.port or 80) if proxy else origin[1:]
        if origin.scheme == "http":
            return http.client.HTTPConnection(host, port, timeout=tffs.io_timeout())
        connection = http.client.HTTPSConnection(host, port, timeout=tffs.io_timeout(), context=self._tls)
        if proxy:
            connection.set_tunnel(origin.host, origin.port, _basic("Proxy-Authorization", proxy))
        return connection

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._ca_file)
        except OSError as error:  # A missing certificate must not make the user's data look missing.
            raise tffs.StatusError(tffs.Code.UNKNOWN, f"ca_file {self._ca_file}: {error}") from error


def _sendable(url: str, encoding: str) -> str:
    """Escape only what cannot stand in a request: spaces, control characters and what is not ASCII."""
    return quote(url, safe=string.punctuation, encoding=encoding, errors="surrogateescape")


def _origin(url: str) -> _Origin:
    try:
        parts = urlsplit(url)
        host = unquote_to_bytes(parts.hostname or "").decode().encode("idna").decode()
        if host:
            return _Origin(parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80))
    except ValueError:
        pass
    raise tffs.StatusError(tffs.Code.INVALID_ARGUMENT, "the URL has no valid host and port")


def _proxy_for(origin: _Origin) -> SplitResult | None:
    proxy = urllib.request.getproxies().get(origin.scheme)
    if not proxy or urllib.request.proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _basic(header: str, url: SplitResult) -> dict[str, str]:
    if url.username is None:
        return {}
    pair = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return {header: f"Basic {base64.b64encode(pair).decode()}"}
