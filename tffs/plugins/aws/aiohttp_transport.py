"""Carrying s3fs's requests on aiohttp, its own HTTP client.

Left to itself, aiobotocore would follow a `Location` to any host, wait for ever on a stalled upload, and not trust the
system's CAs.
"""

import asyncio
import functools
import math
import os
import ssl
import weakref
from typing import Any

import aiohttp
import yarl

from tffs import Code, StatusError
from tffs.plugins.aws import transfer
from tffs.plugins.aws.transfer import RequestBody, S3Peer, S3Reply, S3Request, Watchdog

_PIECE = 128 << 10


class _Connector(aiohttp.TCPConnector):
    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=transfer.IDLE_SECONDS, use_dns_cache=False)
        self.has_timed_out = False
        self._used: weakref.WeakSet[Any] = weakref.WeakSet()

    async def connect(self, *arguments: Any, **keywords: Any) -> Any:
        """After a request has crawled or stalled, the next takes a new connection: a kept one could be as bad."""
        wants_new, self.has_timed_out, passed_over = self.has_timed_out, False, []
        try:
            while (connection := await super().connect(*arguments, **keywords)).protocol in self._used:
                if not wants_new:
                    return connection
                passed_over.append(connection)
        finally:
            for kept in passed_over:
                kept.release()
        self._used.add(connection.protocol)
        if connection.transport and (opened := connection.transport.get_extra_info("socket")):
            transfer.configure_socket(opened)
        return connection


class _Upstream(aiohttp.Payload):
    """A body that can go out again, as it must when a kept connection turns out to be closed."""

    _autoclose = True

    def __init__(self, body: RequestBody) -> None:
        super().__init__(body)
        self.sent = 0
        self.error: Exception | None = None
        self.socket: asyncio.Transport | None = None

    @property
    def size(self) -> int:
        return int(self._value.size)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("the body is not text")

    async def write(self, writer: Any) -> None:
        self.socket, self.sent = writer.transport, self._value.file.seek(0)
        try:
            while piece := self._value.read(_PIECE):
                await writer.write(piece)
                self.sent += len(piece)
        except StatusError as error:  # aiohttp would report a broken connection.
            self.error = error
            raise


class AiohttpTransport:
    """It is made and used on the core's event loop."""

    def __init__(self) -> None:
        self._connector = _Connector()
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Content-Type"),
        )
        self._tls_context = functools.cache(_tls_context)
        # The timer never fires. It makes the loop hold the session, which aiohttp would otherwise close when Python
        # exits, or when a forked child lets go of it, and the child would close its parent's connections.
        loop = asyncio.get_running_loop()
        timer = loop.call_later(math.inf, self._session.close)
        weakref.finalize(self, _close, self._session, timer, loop, os.getpid()).atexit = False

    async def exchange(self, peer: S3Peer, request: S3Request) -> S3Reply:
        """Send one request and receive its reply, whatever the status."""
        watchdog, reply = Watchdog(request), S3Reply(0, {})
        upstream = _Upstream(request.body) if request.body else None
        work = asyncio.ensure_future(self._perform(peer, request, upstream, reply, arrived := [0]))
        try:
            while not (await asyncio.wait([work], timeout=transfer.CHECK_INTERVAL))[0]:
                content = upstream.sent if upstream else arrived[0] * (reply.status < 300)
                watchdog.check(content, reply.status + arrived[0])
            work.result()
        except (TimeoutError, aiohttp.ClientError, OSError) as error:
            self._connector.has_timed_out |= isinstance(error, TimeoutError)
            if not reply.received:
                raise (upstream and upstream.error) or _translate(error, peer) from None
        finally:
            if work.cancel():
                await asyncio.wait([work])
            if upstream and upstream.socket and upstream.sent < upstream.size:
                upstream.socket.abort()
            del work  # Its error leads here, and the cycle would keep the caller's buffer alive.
        if reply.status < 300:
            watchdog.finish(upstream.size if upstream else reply.received)
        return reply

    async def _perform(
        self, peer: S3Peer, request: S3Request, upstream: _Upstream | None, reply: S3Reply, arrived: list[int]
    ) -> None:
        """Fill in `reply`, and count the bytes of its body in `arrived`, while `exchange` watches."""
        uses_tls = peer.origin.startswith("https:") or (peer.proxy and peer.proxy.scheme == "https")
        async with self._session.request(
            request.method,
            yarl.URL(request.url, encoded=True),
            headers=request.headers,
            data=upstream,
            allow_redirects=False,
            proxy=peer.proxy and peer.proxy.geturl(),
            ssl=self._tls_context(peer.authorities, peer.client_certificate) if uses_tls else True,
        ) as response:
            reply.status = response.status
            reply.headers = {name.lower(): value for name, value in response.headers.items()}
            download = request.download if reply.status < 300 else None
            wanted = download.select(reply) if download else slice(0, transfer.LONGEST_DOCUMENT)
            document = bytearray()
            async for piece in response.content.iter_any():
                part = memoryview(piece)[max(0, wanted.start - arrived[0]) : wanted.stop - arrived[0]]
                if download:
                    download.buffer[reply.received : reply.received + len(part)] = part
                    reply.received += len(part)
                else:
                    document += part
                arrived[0] += len(piece)
                if arrived[0] > wanted.stop:
                    if not download:
                        raise StatusError(Code.UNKNOWN, transfer.TOO_LONG)
                    break
            reply.body = bytes(document)


def _close(session: aiohttp.ClientSession, timer: asyncio.Handle, loop: asyncio.AbstractEventLoop, pid: int) -> None:
    if pid == os.getpid():
        asyncio.run_coroutine_threadsafe(session.close(), loop)
        loop.call_soon_threadsafe(timer.cancel)


def _tls_context(authorities: tuple[str, ...], client_certificate: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in libcurl, the named CA need not be a root.
    if not authorities:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        for path in authorities:
            context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
        if client_certificate:
            path = client_certificate[0]
            context.load_cert_chain(*client_certificate)
    except OSError as error:
        raise StatusError(Code.UNAUTHENTICATED, f"the certificates in {path} cannot be used: {error}") from None
    return context


def _translate(error: Exception, peer: S3Peer) -> Exception:
    """The text of an error about a proxy's reply would show the proxy's password."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return peer.untrusted(str(error.certificate_error))
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return peer.failure(f"CONNECT got HTTP {error.status}", False, error.status)
    if isinstance(error, aiohttp.ClientConnectorError):
        return peer.failure(str(error.os_error), False)
    if isinstance(error, aiohttp.InvalidURL):
        return StatusError(Code.INVALID_ARGUMENT, f"cannot connect to {peer}: the address is malformed")
    if isinstance(error, TimeoutError):
        return TimeoutError(*error.args)
    return peer.failure(str(getattr(error, "message", "") or error), True)
