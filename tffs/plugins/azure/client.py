"""Calling Azure's asynchronous SDK from tffs's threads, within the running call's deadline."""

import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from azure.core.exceptions import HttpResponseError

import tffs
from tffs.plugins.network import event_loop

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
        """Whether the account has no hierarchical namespace. Some credentials are not allowed to ask."""
        if self._is_flat is None:
            try:
                account = self.call(self.service.get_container_client(container).get_account_information)
                self._is_flat = not account.get("is_hns_enabled")
            except HttpResponseError as error:
                if error.status_code not in (400, 401, 403):
                    raise
                self._is_flat = False
        return self._is_flat


class _Meter:
    """Counts bytes on the event loop's thread. The calling thread reports them, since only it knows its call."""

    def __init__(self) -> None:
        self._body = memoryview(b"")
        self._streams: list[Any] = []
        self._sent = self._reported = 0

    def watch_request(self, request: Any) -> None:
        message = request.http_request
        if isinstance(message.data, bytes) and len(message.data) > _SEND_STEP:
            self._body, message.data = memoryview(message.data), self

    async def __aiter__(self) -> AsyncIterator[memoryview]:
        """The request's body. aiohttp asks for the next piece when the socket has taken the last."""
        for start in range(0, len(self._body), _SEND_STEP):
            yield (piece := self._body[start : start + _SEND_STEP])
            self._sent += len(piece)

    def watch_response(self, response: Any) -> None:
        self._streams.append(response.http_response.internal_response.content)

    def report(self) -> None:
        moved = self._sent + sum(stream.total_bytes for stream in self._streams)
        if moved > self._reported:
            count, self._reported = moved - self._reported, moved
            tffs.report_progress(count)
