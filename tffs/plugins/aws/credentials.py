"""botocore's credential chain, with a bound on every wait and errors that never look like a missing file."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable
from typing import Any

import botocore.credentials
import botocore.exceptions
from aiobotocore.config import AioConfig

from tffs import Code, StatusError, io_timeout
from tffs.plugins.aws.settings import AwsSettings, new_session

_SEARCH_INTERVAL = 10.0  # A search that finds nothing waits for the instance metadata service.
_STILL_GOOD = 600
"""While keys have this many seconds left, requests use them and do not wait for the next ones."""
_PASSING = ("Throttl", "IDPCommunicationError", "RequestLimitExceeded", "RequestTimeout")

Keys = Any
"""botocore's `ReadOnlyCredentials`, or None for requests that are not signed."""


class CredentialChain:
    """With none to be found, requests go unsigned, as they do from tensorflow-io.

    `send` carries the requests to token services, such as STS, as a handler of botocore's event `before-send`.
    """

    def __init__(self, settings: AwsSettings, send: Callable[..., Awaitable[Any]]) -> None:
        given = settings.keywords
        self._settings, self._send = settings, send
        self._is_fixed = bool(given.anon or given.key)
        self._searched_at = 0.0 if self._is_fixed else None
        self._source: Any = None
        self._fetches: dict[str, asyncio.Task[StatusError | None]] = {}
        self.keys: Keys = given.key and botocore.credentials.ReadOnlyCredentials(given.key, given.secret, given.token)

    def __str__(self) -> str:
        if not self.keys:
            return "an unsigned request" + ("" if self._is_fixed else " (no AWS credentials were found)")
        if self._is_fixed or self._source.method == "env":
            return "the given key" if self._is_fixed else "the key in AWS_ACCESS_KEY_ID"
        method, profile = self._source.method, self._settings.session.profile
        return f'profile "{profile}" ({method})' if profile else f"the credentials from {method}"

    @property
    def are_current(self) -> bool:
        """Whether `keys` may be used with no call to `update`. Any thread may ask."""
        is_being_renewed = "_refresh" in self._fetches
        return self._searched_at is not None and not self._end_within(_STILL_GOOD if is_being_renewed else None)

    def _end_within(self, seconds: int | None) -> bool:
        source = self._source
        return isinstance(source, botocore.credentials.RefreshableCredentials) and source.refresh_needed(seconds)

    async def update(self) -> None:
        if self._searched_at is None:
            await self._fetch(self._search)
        elif self._end_within(_STILL_GOOD):
            await self._fetch(self._refresh)
        elif self._end_within(None):
            self._begin(self._refresh)

    async def renew(self, refused: Keys) -> bool:
        """After the store refused these keys, search again, as files may have been rewritten. True if others came."""
        if self._is_fixed or (not refused and time.monotonic() - (self._searched_at or 0) < _SEARCH_INTERVAL):
            return False
        if self.keys == refused:
            await self._fetch(self._search)
        return bool(self.keys != refused)

    async def _search(self) -> None:
        session = new_session(self._settings.keywords.profile)
        session.set_config_variable("region", self._settings.region)
        session.set_default_client_config(AioConfig(retries={"total_max_attempts": 1}))
        session.register("before-send", self._send)
        if source := await session.get_credentials():
            self.keys, self._source = await source.get_frozen_credentials(), source
        self._searched_at = time.monotonic()

    async def _refresh(self) -> None:
        self.keys = await self._source.get_frozen_credentials()

    def _begin(self, function: Callable[[], Awaitable[None]]) -> asyncio.Task[StatusError | None]:
        """One fetch serves all the requests that want it, so it runs outside the deadline of the first."""

        async def fetch_once() -> StatusError | None:
            try:
                return await function()  # type: ignore[func-returns-value]
            except Exception as error:
                return _failure(error)
            finally:
                del self._fetches[function.__name__]

        if function.__name__ not in self._fetches:
            self._fetches[function.__name__] = contextvars.Context().run(asyncio.create_task, fetch_once())
        return self._fetches[function.__name__]

    async def _fetch(self, function: Callable[[], Awaitable[None]]) -> None:
        await asyncio.wait([fetch := self._begin(function)], timeout=io_timeout())
        if not fetch.done():
            raise StatusError(Code.UNAVAILABLE, "the source of AWS credentials does not answer")
        if failure := fetch.result():
            raise StatusError(failure.code, failure.message)


def _failure(error: Exception) -> StatusError:
    is_transient = isinstance(error, ConnectionError | TimeoutError | botocore.exceptions.ConnectionError)
    if isinstance(error, StatusError):
        is_transient = error.code is Code.UNAVAILABLE
    elif isinstance(error, botocore.exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        is_transient = status >= 500 or status == 429 or error.response["Error"].get("Code", "").startswith(_PASSING)
    elif isinstance(error, botocore.exceptions.CredentialRetrievalError):
        is_transient = error.kwargs.get("provider") in ("container-role", "iam-role")
    code = Code.UNAVAILABLE if is_transient else Code.UNAUTHENTICATED
    return StatusError(code, f"cannot get AWS credentials: {error}")
