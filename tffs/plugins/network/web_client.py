"""Following a URL's redirects, and deciding who is sent which credentials on the way.

A `requests.Session` is not used, because it respells URLs and sends the user's headers on to any host.
"""

import contextlib
import functools
import ssl
import string
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, unquote_to_bytes, urljoin, urlsplit

import requests
import urllib3
from requests.cookies import RequestsCookieJar

import tffs
from tffs.plugins.network.transport import EXACT_TARGET, StreamedReply, Transport, proxy_for

_MOST_REDIRECTS = 50  # As in curl.
_DEFAULT_HEADERS = {"User-Agent": "tffs", "Accept": "*/*", "Accept-Encoding": "identity"}


@dataclass(frozen=True)
class Route:
    """Where to ask for a file: the URL that the user named, or one that it redirected to."""

    url: str
    named_url: str
    cookies: RequestsCookieJar = field(default_factory=RequestsCookieJar)
    """What servers set along the way."""

    @classmethod
    def of(cls, url: str) -> "Route":
        url = _sendable(url, "utf-8")
        return cls(url, url)


class WebClient:
    def __init__(self, headers: Mapping[str, str], ca_file: str | None) -> None:
        self._headers, self._transport = dict(headers), Transport(ca_file)
        self._proxy_for = functools.lru_cache(proxy_for)

    def get(self, route: Route, headers: Mapping[str, str]) -> tuple[StreamedReply, Route]:
        """Follow redirects, and return the last reply with the place that gave it."""
        for _ in range(_MOST_REDIRECTS + 1):
            response = self._get_once(route, headers)
            if not (response.is_redirect and response.headers["Location"]):
                return StreamedReply(response), route
            StreamedReply(response).close()
            route = _redirected(route, response)
        raise tffs.StatusError(tffs.Code.UNKNOWN, f"more than {_MOST_REDIRECTS} redirects")

    def _get_once(self, route: Route, headers: Mapping[str, str]) -> requests.Response:
        request = self._prepare(route, headers)
        response = self._send(request)
        if response.status_code == 401 and "Authorization" not in request.headers:  # noqa: SIM102
            # Only a server that asks is sent a password from ~/.netrc. A presigned URL would be refused with one.
            if login := requests.utils.get_netrc_auth(route.url):
                StreamedReply(response).close()
                request.prepare_auth(login)
                response = self._send(request)
        return response

    def _prepare(self, route: Route, headers: Mapping[str, str]) -> requests.PreparedRequest:
        """The user's headers and password go only to the origin that the user named."""
        origin, parts, named = _origin(route.url), urlsplit(route.url), urlsplit(route.named_url)
        request = requests.PreparedRequest()
        request.prepare_method("GET")
        request.url = origin + (parts.path or "/")
        request.prepare_headers(_DEFAULT_HEADERS)
        if origin == _origin(route.named_url):
            if named.username is not None:
                request.prepare_auth((unquote_to_bytes(named.username), unquote_to_bytes(named.password or "")))
            request.headers.update(self._headers)
        request.headers.update(headers)
        if route.cookies:
            request.prepare_cookies(route.cookies)
        target = route.url.partition("#")[0].partition("://")[2].removeprefix(parts.netloc)
        target = target if target.startswith("/") else f"/{target}"
        is_forwarded = parts.scheme == "http" and self._proxy_for(origin)
        request.headers[EXACT_TARGET] = origin + target if is_forwarded else target
        return request

    def _send(self, request: requests.PreparedRequest) -> requests.Response:
        proxy = self._proxy_for(_origin(str(request.url)))
        send = functools.partial(self._transport.send, request, stream=True, proxies={"all": proxy} if proxy else {})
        # A server may close an idle connection just as it is used again. That should not cost one of the retries.
        with contextlib.suppress(ConnectionResetError, BrokenPipeError, ssl.SSLEOFError):
            return send()
        return send()


def _redirected(route: Route, response: requests.Response) -> Route:
    url = _sendable(response.headers["Location"], "latin-1")
    url = url if urlsplit(url).scheme else urljoin(route.url, url)
    old, new = urlsplit(route.url).scheme, urlsplit(url).scheme
    if new not in ("https", old):
        raise tffs.StatusError(tffs.Code.UNKNOWN, f"refusing a redirect from {old} to {new}")
    cookies = route.cookies.copy()
    cookies.update(response.cookies)
    return replace(route, url=url, cookies=cookies)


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
