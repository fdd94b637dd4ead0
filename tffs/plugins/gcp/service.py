"""Single requests to Cloud Storage, with the endpoint, the credentials and the session of a gcsfs filesystem.

gcsfs's own request method is not used. It repeats a request for half a minute, decompresses what it downloads, shows
no progress, and holds up the event loop while it renews a token.
"""

import asyncio
import contextlib
import functools
import json
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import requests
import yarl
from google.auth.transport.requests import Request

import tffs
from tffs.plugins.fsspec.exit import keep_open_at_exit
from tffs.plugins.gcp.errors import RefusalError
from tffs.plugins.network import trust
from tffs.plugins.network.transport import Transport, proxy_for

JSON_API = "storage/v1/b"


def escaped(name: str) -> str:
    return quote(name, safe="")


class Service:
    def __init__(self, fs: Any) -> None:
        self._fs = fs
        self.endpoint: str = fs.base.removesuffix("/storage/v1/").rstrip("/")
        self._session: aiohttp.ClientSession | None = None
        self._renewing = asyncio.Lock()
        self._refused_token: str | None = None
        # What the user has set for the session stays, and so does the TLS context that holds a client certificate.
        self._settings: dict[str, Any] = {"allow_redirects": False, "raise_for_status": False}
        if not fs.session_kwargs.keys() & {"proxy", "trust_env"}:
            self._settings["proxy"] = proxy_for(self.endpoint)
        has_own_tls = "connector" in fs.session_kwargs or getattr(fs, "_use_client_cert", False)
        if self.endpoint.startswith("https:") and not has_own_tls:
            self._settings["ssl"] = trust.tls_context()

    @property
    def project(self) -> str:
        return str(self._fs.project or "")

    async def json(self, method: str, path: str, query: Mapping[str, Any] | None = None, **keywords: Any) -> Any:
        async with self.request(method, path, query, **keywords) as reply:
            body = await reply.read()
        return json.loads(body) if body else None

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        is_slow: bool = False,
        **keywords: Any,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`path` is already escaped. If the store `is_slow` to answer, only the call's deadline ends the wait."""
        if not self._session:
            self._session = await self._fs._set_session()
            keep_open_at_exit(self._fs)
        parameters = urlencode(self._fs._get_params(query or {}), quote_via=quote)
        url = yarl.URL(f"{self.endpoint}/{path}?{parameters}", encoded=True)
        send = functools.partial(self._session.request, method, url, **self._settings, **keywords)
        for is_repeat in (False, True):
            token, authorization = await self._authorize()
            seconds = tffs.io_timeout()
            timeout = aiohttp.ClientTimeout(sock_connect=seconds, sock_read=None if is_slow else seconds)
            async with send(headers={**authorization, **(headers or {})}, timeout=timeout) as reply:
                if reply.status < 300:
                    yield reply
                    return
                if reply.status != 401 or not token or is_repeat:
                    raise RefusalError(reply.status, await reply.read(), reply.headers, is_anonymous=not token)
            self._refused_token = token  # It may have been revoked, or this machine's clock may be late.

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _authorize(self) -> tuple[str | None, dict[str, str]]:
        """A valid token, and the headers that carry it."""
        headers: dict[str, str] = {}
        if (credentials := self._fs.credentials.credentials) is None:
            return None, headers
        async with self._renewing:
            if not credentials.valid or (credentials.token and credentials.token == self._refused_token):
                self._refused_token = None
                await asyncio.to_thread(_renew, credentials)
        credentials.apply(headers)
        return credentials.token, headers


def _renew(credentials: Any) -> None:
    with requests.Session() as session:
        for prefix in ("http://", "https://"):
            session.mount(prefix, _TokenTransport())
        credentials.refresh(Request(session))


class _TokenTransport(Transport):
    def send(self, request: Any, **keywords: Any) -> requests.Response:  # type: ignore[override]
        try:
            return super().send(request, **keywords)
        except OSError as error:  # google-auth knows a failure of the network only in this form.
            raise requests.ConnectionError(error) from error
