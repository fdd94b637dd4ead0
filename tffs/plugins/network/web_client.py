"""GET requests through `requests`: redirects, who is sent which credentials, proxies, and whom TLS trusts.

A `requests.Session` is not used, because it respells URLs and sends the user's headers on to any host.
"""

import contextlib
import functools
import ssl
import string
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes, urljoin, urlsplit

import requests
import urllib3
from requests.cookies import RequestsCookieJar

import tffs
from tffs.plugins.network import trust
from tffs.plugins.network.transport import EXACT_TARGET, Adapter, Reply, plain_errors
from tffs.plugins.process import ThisProcess

_MOST_REDIRECTS = 50  # As in curl.
_DEFAULT_HEADERS = {"User-Agent": "tffs", "Accept": "*/*", "Accept-Encoding": "identity"}


@dataclass(frozen=True)
class Location:
    """Where to ask for a file: the URL that the user named, or one that it redirected to."""

    url: str
    named_url: str
    cookies: RequestsCookieJar = field(default_factory=RequestsCookieJar)
    """What servers set along the way."""

    @classmethod
    def of(cls, url: str) -> "Location":
        url = _sendable(url, "utf-8")
        return cls(url, url)


class WebClient:
    def __init__(self, headers: Mapping[str, str], ca_file: str | None) -> None:
        self._headers, self._ca_file = dict(headers), ca_file
        self._process, self._adapter = ThisProcess(), _TrustingAdapter(ca_file)
        self._proxy_for = functools.lru_cache(_proxy_for)

    def get(self, location: Location, headers: Mapping[str, str]) -> tuple[Reply, Location]:
        """Follow redirects, and return the last reply with the place that gave it."""
        for _ in range(_MOST_REDIRECTS + 1):
            response = self._get_once(location, headers)
            if not (response.is_redirect and response.headers["Location"]):
                return Reply(response), location
            Reply(response).close()
            location = _redirected(location, response)
        raise tffs.StatusError(tffs.Code.UNKNOWN, f"more than {_MOST_REDIRECTS} redirects")

    def _get_once(self, location: Location, headers: Mapping[str, str]) -> requests.Response:
        request = self._prepare(location, headers)
        response = self._send(request)
        if response.status_code == 401 and "Authorization" not in request.headers:  # noqa: SIM102
            # Only a server that asks is sent a password from ~/.netrc. A presigned URL would be refused with one.
            if login := requests.utils.get_netrc_auth(location.url):
                Reply(response).close()
                request.prepare_auth(login)
                response = self._send(request)
        return response

    def _prepare(self, location: Location, headers: Mapping[str, str]) -> requests.PreparedRequest:
        """The user's headers and password go only to the origin that the user named."""
        origin, parts, named = _origin(location.url), urlsplit(location.url), urlsplit(location.named_url)
        request = requests.PreparedRequest()
        request.prepare_method("GET")
        request.url = origin + (parts.path or "/")
        request.prepare_headers(_DEFAULT_HEADERS)
        if origin == _origin(location.named_url):
            if named.username is not None:
                request.prepare_auth((unquote_to_bytes(named.username), unquote_to_bytes(named.password or "")))
            request.headers.update(self._headers)
        request.headers.update(headers)
        if location.cookies:
            request.prepare_cookies(location.cookies)
        target = location.url.partition("#")[0].partition("://")[2].removeprefix(parts.netloc)
        target = target if target.startswith("/") else f"/{target}"
        is_forwarded = parts.scheme == "http" and self._proxy_for(origin)
        request.headers[EXACT_TARGET] = origin + target if is_forwarded else target
        return request

    def _send(self, request: requests.PreparedRequest) -> requests.Response:
        if not self._process.is_current:  # The connections are the parent's.
            self._adapter, self._process = _TrustingAdapter(self._ca_file), ThisProcess()
        proxy = self._proxy_for(_origin(str(request.url)))
        send = functools.partial(self._adapter.send, request, stream=True, proxies={"all": proxy} if proxy else {})
        # A server may close an idle connection just as it is used again. That should not cost one of the retries.
        with contextlib.suppress(ConnectionResetError, BrokenPipeError, ssl.SSLEOFError), plain_errors():
            return send(timeout=tffs.io_timeout())
        with plain_errors():
            return send(timeout=tffs.io_timeout())


class _TrustingAdapter(Adapter):
    """All connections share one TLS context, since loading the authorities takes longer than a handshake.

    It also checks an `https://` proxy, which requests by itself does not when the URL is `http://`.
    """

    def __init__(self, ca_file: str | None) -> None:
        super().__init__()
        self._ca_file = ca_file

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return trust.tls_context(self._ca_file)

    def get_connection_with_tls_context(self, request: Any, verify: Any, proxies: Any = None, cert: Any = None) -> Any:
        url, proxy = urllib3.util.parse_url(request.url), proxies.get("all", "")
        if not proxy:
            manager = self.poolmanager
        else:
            manager = self.proxy_manager_for(proxy, proxy_ssl_context=self._tls if _is_tls(proxy) else None)
        settings = {"ssl_context": self._tls} if _is_tls(request.url) or _is_tls(proxy) else None
        return manager.connection_from_host(url.host, url.port, url.scheme, settings)

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The context already holds every setting."""


def _is_tls(url: str) -> bool:
    return url.lower().startswith("https:")


def _redirected(location: Location, response: requests.Response) -> Location:
    url = _sendable(response.headers["Location"], "latin-1")
    url = url if urlsplit(url).scheme else urljoin(location.url, url)
    old, new = urlsplit(location.url).scheme, urlsplit(url).scheme
    if new not in ("https", old):
        raise tffs.StatusError(tffs.Code.UNKNOWN, f"refusing a redirect from {old} to {new}")
    cookies = location.cookies.copy()
    cookies.update(response.cookies)
    return replace(location, url=url, cookies=cookies)


def _sendable(url: str, encoding: str) -> str:
    """Escape only what cannot stand in a request: spaces, control characters and what is not ASCII."""
    return quote(url, safe=string.punctuation, encoding=encoding, errors="surrogateescape")


def _origin(url: str) -> str:
    """The scheme, the host in ASCII, and the port unless it is the scheme's default."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        host = unquote(parts.hostname or "", errors="strict")
        port = None if parts.port == (443 if parts.scheme == "https" else 80) else parts.port
        origin = urllib3.util.Url(parts.scheme, host=f"[{host}]" if ":" in host else host, port=port)
        parsed = urllib3.util.parse_url(origin.url)
        if parsed.host and not (parsed.auth or parsed.path or parsed.query or parsed.fragment):
            return parsed.url
    raise tffs.StatusError(tffs.Code.INVALID_ARGUMENT, "the URL has no valid host and port")


def _proxy_for(origin: str) -> str | None:
    proxy: str | None = requests.utils.get_environ_proxies(origin).get(urlsplit(origin).scheme)
    if proxy and proxy.lower().startswith("socks") and "://" in proxy:
        raise tffs.StatusError(tffs.Code.INVALID_ARGUMENT, "a SOCKS proxy is not supported; name an HTTP proxy")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"
