"""Making one request through Azure's asynchronous SDK, within the running call's deadline."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from azure.core.exceptions import AzureError, HttpResponseError

import tffs
from tffs.plugins.azure import errors
from tffs.plugins.azure.identity import prepare_credential
from tffs.plugins.network import trust
from tffs.plugins.network.async_body import ReportingBody

T = TypeVar("T")

_MOST_CONNECTIONS = 100  # aiohttp's limit. Beyond it a request would queue there, where tffs cannot see that it waits.
_POLL_SECONDS = 0.1
_TOKEN_SCOPE = "https://storage.azure.com/.default"


class Account:
    """One account, through the service client that an adlfs filesystem has set up.

    `identity` is a credential that the user did not ask for. It may have no rights in a container that anybody can
    read, so what is refused with it is tried without it, and the other way round.
    """

    def __init__(self, fs: Any, identity: Any = None) -> None:
        prepare_credential(fs)
        self.service = fs.service_client
        has_tls = self.service.scheme == "https"
        self._settings = {"retry_total": 0, **({"ssl": trust.tls_context()} if has_tls else {})}
        self._identity: Any = identity if has_tls else None  # A token must never travel in the clear.
        self._own_credentials = identity, fs.sync_credential and fs.credential  # The user's own stays open.
        self._asking_for_token = asyncio.Lock()
        self._was_anonymous = False
        self._connections = 0
        self._is_flat: bool | None = None

    async def call(self, method: Callable[..., Awaitable[T]], *arguments: Any, **keywords: Any) -> T:
        """`method` is one of the SDK, or passes its keywords on to one."""
        send = partial(self._send, partial(method, *arguments, **keywords))
        if not self._identity:
            return await send(None)
        for is_anonymous in (self._was_anonymous, not self._was_anonymous):
            try:
                token = None if is_anonymous else await self._token()
            except (AzureError, OSError) as error:
                failure = error
                continue
            try:
                result = await send(token)
            except HttpResponseError as error:
                if not errors.is_about_credentials(error):
                    raise
                if not is_anonymous:
                    failure = error
            else:
                self._was_anonymous = is_anonymous
                return result
        raise failure

    async def download(self, method: Callable[..., Awaitable[T]]) -> T:
        """As `call`, for a reply that carries a file's content. The SDK shows no progress, so its stream is watched."""
        replies: list[Any] = []
        reported = 0
        tffs.report_progress(0)
        request = asyncio.ensure_future(self.call(method, raw_response_hook=replies.append))
        try:
            while not request.done():
                await asyncio.wait([request], timeout=_POLL_SECONDS)
                received = sum(reply.http_response.internal_response.content.total_bytes for reply in replies)
                if received > reported:
                    tffs.report_progress(received - reported)
                    reported = received
            return request.result()
        finally:
            request.cancel()

    async def is_known_to_be_flat(self, container: str) -> bool:
        """Whether the account has no hierarchical namespace. Some credentials and gateways do not let one ask."""
        if self._is_flat is None:
            try:
                account = await self.call(self.service.get_container_client(container).get_account_information)
                self._is_flat = not account.get("is_hns_enabled")
            except HttpResponseError as error:
                if error.status_code not in (400, 401, 403, 405, 501):
                    raise
                self._is_flat = False
        return self._is_flat

    async def close(self) -> None:
        for client in filter(None, (self.service, *self._own_credentials)):
            await client.close()

    async def _token(self) -> str:
        async with self._asking_for_token:  # The credential keeps its answer for the calls that wait here.
            return str((await self._identity.get_token(_TOKEN_SCOPE)).token)

    async def _send(self, request: Callable[..., Awaitable[T]], token: str | None) -> T:
        while self._connections >= _MOST_CONNECTIONS:
            tffs.report_waiting()
            await asyncio.sleep(_POLL_SECONDS)
        seconds, hook = tffs.io_timeout(), partial(_finish_request, token)
        self._connections += 1
        try:
            return await request(
                **self._settings, connection_timeout=seconds, read_timeout=seconds, raw_request_hook=hook
            )
        finally:
            self._connections -= 1


def _finish_request(token: str | None, request: Any) -> None:
    message = request.http_request
    if token:
        message.headers["Authorization"] = f"Bearer {token}"
    if isinstance(message.data, bytes) and message.data:
        message.data = ReportingBody(io.BytesIO(message.data))
