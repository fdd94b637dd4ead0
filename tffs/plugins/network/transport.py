"""The HTTP client of `http://` and WebHDFS. It is `requests`, with these changes:

- Every wait ends in time for the running call's deadline, and a failure is raised as that of the socket or of TLS.
- All connections share one TLS context, which trusts whom `trust.py` says.
- An interim reply, such as 103 Early Hints, is skipped. `http.client` would take it for the answer, and give the real
  answer to the next request on that connection.
- A request can be sent with its exact target. urllib3 respells percent escapes, which breaks a URL's signature.
- The pool of connections has no lock, so a fork cannot leave one held.
- A body is read as it arrives, and tffs hears of the progress.
"""

import collections
import contextlib
import functools
import http.client
import os
import queue
import socket
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

import tffs
from tffs.plugins.network import trust
from tffs.plugins.network.sequential_reader import ForwardOnly
from tffs.plugins.network.sockets import KEEP_LITTLE_UNSENT

EXACT_TARGET = ":path"
"""A header that is not sent. Its value replaces the target in the request line."""

_MOST_HOSTS = 64
_MOST_IDLE_PER_HOST = 64
_LARGEST_READ = 1 << 20
_WORTH_DRAINING = 64 << 10
_SOCKET_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), KEEP_LITTLE_UNSENT]


class _FinalResponse(http.client.HTTPResponse):
    def begin(self) -> None:
        super().begin()
        while http.HTTPStatus.PROCESSING <= self.status < http.HTTPStatus.OK:
            tffs.io_timeout()  # It raises once the call is over, in case the interim replies never end.
            self.headers = None  # type: ignore[assignment]
            super().begin()


class _HttpConnection(urllib3.connection.HTTPConnection):
    response_class = _FinalResponse

    def request(self, method: str, url: str, body: Any = None, headers: Any = None, **keywords: Any) -> None:
        headers = dict(headers or {})
        super().request(method, headers.pop(EXACT_TARGET, url), body, headers, **keywords)


class _TlsConnection(_HttpConnection, urllib3.connection.HTTPSConnection):
    pass


class _IdleConnections:
    """The part of `queue.LifoQueue` that urllib3 uses. When it is empty, urllib3 opens a connection and never waits.

    urllib3 empties each pool at exit. A forked child would hang there on a lock that one of its parent's threads held.
    """

    def __init__(self, maxsize: int) -> None:
        self._connections: collections.deque[Any] = collections.deque()
        self.maxsize = maxsize

    def get(self, block: bool = False, timeout: float | None = None) -> Any:
        try:
            return self._connections.pop()
        except IndexError:
            raise queue.Empty from None

    def put(self, connection: Any, block: bool = False) -> None:
        if connection and len(self._connections) < self.maxsize:
            self._connections.append(connection)
        elif connection:
            connection.close()


class _HttpPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _HttpConnection
    QueueCls = _IdleConnections  # type: ignore[assignment]


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection
    QueueCls = _IdleConnections  # type: ignore[assignment]


_POOLS = {"http": _HttpPool, "https": _TlsPool}


class Transport(requests.adapters.HTTPAdapter):
    """It sends one request. A `requests.Session` can mount it, to add authentication and cookies."""

    def __init__(self, ca_file: str | None = None) -> None:
        super().__init__(_MOST_HOSTS, _MOST_IDLE_PER_HOST)
        self._ca_file = ca_file

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return trust.tls_context(self._ca_file)

    def init_poolmanager(self, *arguments: Any, **keywords: Any) -> None:
        super().init_poolmanager(*arguments, **keywords, socket_options=_SOCKET_OPTIONS)
        self.poolmanager.pool_classes_by_scheme = _POOLS
        self.proxy_manager, self._pid = {}, os.getpid()

    def proxy_manager_for(self, proxy: str, **keywords: Any) -> Any:
        if proxy.lower().startswith("https:"):  # requests by itself does not check it when the URL is `http://`.
            keywords["proxy_ssl_context"] = self._tls
        manager = super().proxy_manager_for(proxy, **keywords, socket_options=_SOCKET_OPTIONS)
        if isinstance(manager, urllib3.ProxyManager):  # A SOCKS proxy needs its own kind of connection.
            manager.pool_classes_by_scheme = _POOLS
        return manager

    def send(self, request: Any, **keywords: Any) -> requests.Response:  # type: ignore[override]
        if proxy := requests.utils.select_proxy(request.url, keywords.get("proxies")):
            _checked(proxy)
        if self._pid != os.getpid():  # The connections are the parent's.
            self.init_poolmanager(_MOST_HOSTS, _MOST_IDLE_PER_HOST)
        keywords["timeout"] = tffs.io_timeout()
        with plain_errors():
            return super().send(request, **keywords)

    def get_connection_with_tls_context(self, request: Any, verify: Any, proxies: Any = None, cert: Any = None) -> Any:
        if verify is not True or cert:  # A session has TLS settings of its own.
            return super().get_connection_with_tls_context(request, verify, proxies, cert)
        url, proxy = urllib3.util.parse_url(request.url), requests.utils.select_proxy(request.url, proxies)
        proxy = proxy and _checked(proxy)
        manager = self.proxy_manager_for(proxy) if proxy else self.poolmanager
        has_tls = url.scheme == "https" or (proxy or "").lower().startswith("https:")
        return manager.connection_from_host(
            url.host, url.port, url.scheme, {"ssl_context": self._tls} if has_tls else {}
        )

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        if verify is not True or cert:  # Otherwise the context already holds every setting.
            super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for a URL."""
    proxy: str | None = requests.utils.get_environ_proxies(url).get(urlsplit(url).scheme)
    if proxy and proxy.lower().startswith("socks") and "://" in proxy:
        raise tffs.StatusError(tffs.Code.INVALID_ARGUMENT, "a SOCKS proxy is not supported; name an HTTP proxy")
    return proxy and _checked(proxy)


def _checked(proxy: str) -> str:
    """The proxy as a whole URL."""
    with contextlib.suppress(ValueError):  # Its message could show a part of the password.
        if urllib3.util.parse_url(proxy).host:
            return proxy if "://" in proxy else f"http://{proxy}"
    problem = "the proxy must look like http://host:port; in its password, write / ? # as %2F %3F %23"
    raise tffs.StatusError(tffs.Code.INVALID_ARGUMENT, problem)


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Raise the error of the socket or of TLS itself, without the layers that requests and urllib3 wrap around it."""
    try:
        yield
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        cause: BaseException | None = error
        while type(cause).__module__.startswith(("requests.", "urllib3.")) and cause:
            cause = cause.__context__
        if not isinstance(cause, OSError):
            raise
        raise type(cause)(*cause.args) from error  # A copy, or the chain of causes would be a circle.


class StreamedReply(ForwardOnly):
    """A streamed response whose body is still to be read, as the server sent it. Closing it frees the connection."""

    def __init__(self, response: requests.Response) -> None:
        self.status, self.reason, self.headers = response.status_code, response.reason, response.headers
        self.length: int | None = response.raw.length_remaining
        self._response = response

    def read(self, size: int = _LARGEST_READ) -> bytes:
        """Up to `size` bytes, as soon as any have arrived, and none only at the true end."""
        with plain_errors():
            return self._response.raw.read1(min(size, _LARGEST_READ), decode_content=False) or b""

    def read_in_time(self, size: int = _LARGEST_READ) -> bytes:
        """As `read`, but it raises once the call's deadline has passed, however steadily the bytes come."""
        tffs.io_timeout()
        return self.read(size)

    def read_content(self, size: int = _LARGEST_READ) -> bytes:
        """As `read`, for a file's content, which has no deadline while it keeps moving."""
        data = self.read(size)
        tffs.report_progress(len(data))
        return data

    def close(self) -> None:
        """A connection can be used again only after its whole reply was read, so a short rest is read here."""
        rest = self._response.raw.length_remaining
        with contextlib.closing(self._response), contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
            while rest is not None and rest <= _WORTH_DRAINING and self.read_in_time():
                pass
