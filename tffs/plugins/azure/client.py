"""Calling Azure's asynchronous SDK from tffs's threads, within the running call's deadline."""

import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
from azure.core.exceptions import HttpResponseError

import tffs
from tffs.plugins.network import event_loop
from tffs.plugins.network.sockets import KEEP_LITTLE_UNSENT

T = TypeVar("T")

_MOST_CONNECTIONS = 100  # aiohttp's limit. Beyond it a request would queue there, where tffs cannot see that it waits.
_SEND_STEP = 64 << 10


class Client:
    """One account, through the service client that an adlfs filesystem has set up."""

    def __init__(self, fs: Any) -> None:
        self._fs = fs
        self.service = fs.service_client
        self._connections = threading.Semaphore(_MOST_CONNECTIONS)
        self._is_flat: bool | None = None

    def call(self, method: Callable[..., Awaitable[T]], *arguments: Any, **keywords: Any) -> T:
        return self._run(method, arguments, keywords, None)

    def transfer(self, method: Callable[..., Awaitable[T]], *arguments: Any, **keywords: Any) -> T:
        """As `call`, for a request or a reply that carries a file's content. Its progress restarts the deadline."""
        meter = _Meter()
        hooks = {"raw_request_hook": meter.watch_request, "raw_response_hook": meter.watch_response}
        return self._run(method, arguments, keywords | hooks, meter)

    def _run(self, method: Callable[..., Awaitable[T]], arguments: Any, keywords: Any, meter: "_Meter | None") -> T:
        async def bounded(seconds: float) -> T:
            return await method(*arguments, **keywords, retry_total=0, connection_timeout=seconds, read_timeout=seconds)

        while not self._connections.acquire(timeout=0.1):
            tffs.report_waiting()
        try:
            if meter:
                tffs.report_progress(0)
            return event_loop.run(self._fs.loop, bounded(tffs.io_timeout()), meter.report if meter else None)
        finally:
            self._connections.release()

    def is_known_to_be_flat(self, container: str) -> bool:
        """Whether the account has no hierarchical namespace. Some credentials and gateways do not let one ask."""
        if self._is_flat is None:
            try:
                account = self.call(self.service.get_container_client(container).get_account_information)
                self._is_flat = not account.get("is_hns_enabled")
            except HttpResponseError as error:
                if error.status_code not in (400, 401, 403, 405, 501):
                    raise
                self._is_flat = False
        return self._is_flat


class _Meter:
    """Counts bytes on the event loop's thread. The calling thread reports them, since only it knows its call."""

    def __init__(self) -> None:
        self._streams: list[Any] = []
        self._reported = 0

    def watch_request(self, request: Any) -> None:
        message = request.http_request
        if isinstance(message.data, bytes) and len(message.data) > _SEND_STEP:
            message.data = _CountedBody(message.data)
            self._streams.append(message.data)

    def watch_response(self, response: Any) -> None:
        self._streams.append(response.http_response.internal_response.content)

    def report(self) -> None:
        if (moved := sum(stream.total_bytes for stream in self._streams)) > self._reported:
            count, self._reported = moved - self._reported, moved
            tffs.report_progress(count)


class _CountedBody(aiohttp.payload.BytesPayload):
    """A request's body that counts what the socket has taken, as aiohttp's stream does for a reply."""

    total_bytes = 0

    async def write(self, writer: Any) -> None:
        if writer.transport:  # Otherwise the connection is lost, and the first write says so.
            writer.transport.get_extra_info("socket").setsockopt(*KEEP_LITTLE_UNSENT)
        body = memoryview(self._value)
        for start in range(0, len(body), _SEND_STEP):
            await writer.write(piece := body[start : start + _SEND_STEP])
            self.total_bytes += len(piece)

    async def write_with_length(self, writer: Any, content_length: int | None) -> None:
        await self.write(writer)
