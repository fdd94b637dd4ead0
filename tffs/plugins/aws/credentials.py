"""botocore's credential chain, with a bound on every wait and errors that never look like a missing file."""

import threading
import time
from collections.abc import Callable
from typing import Any

import botocore.config
import botocore.credentials
import botocore.exceptions
import botocore.session

from tffs import Code, StatusError, io_timeout
from tffs.plugins.aws.settings import Settings
from tffs.plugins.process import ThisProcess

_SEARCH_INTERVAL = 10.0  # A search that finds nothing waits for the instance metadata service.
_STILL_GOOD = 600
"""While keys have this many seconds left, requests use them and do not wait for the next ones."""
_TRANSIENT = (botocore.exceptions.ConnectionError, botocore.exceptions.HTTPClientError)

Keys = Any
"""botocore's `ReadOnlyCredentials`, or None for requests that are not signed."""


class _Fetch(threading.Thread):
    """STS or a `credential_process` may hang, and botocore cannot be interrupted."""

    def __init__(self, function: Callable[[], Keys]) -> None:
        super().__init__(name="tffs-credentials", daemon=True)
        self.function = function
        self.done = threading.Event()
        self.keys: Keys = None
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            self.keys = self.function()
        except Exception as error:
            self.error = error
        self.done.set()


class Credentials:
    """With none to be found, requests go unsigned, as they do from tensorflow-io."""

    def __init__(self, settings: Settings) -> None:
        keywords = settings.keywords
        self._settings = settings
        self._is_fixed = bool(keywords.anon or keywords.key)
        self._source = keywords.key and botocore.credentials.Credentials(keywords.key, keywords.secret, keywords.token)
        self._searched_at = 0.0 if self._is_fixed else None
        self._fetches: dict[tuple[int, str], _Fetch] = {}
        self._latest: Keys = None

    def __str__(self) -> str:
        if not self._source:
            return "an unsigned request" + ("" if self._is_fixed else " (no AWS credentials were found)")
        method, profile = self._source.method, self._settings.session.profile
        if self._is_fixed or method == "env":
            return "the given key" if self._is_fixed else "the key in AWS_ACCESS_KEY_ID"
        return f'profile "{profile}" ({method})' if profile else f"the credentials from {method}"

    def current(self) -> Keys:
        if self._searched_at is None:
            return self._fetch(self._search)
        if not (source := self._source):
            return None
        if isinstance(source, botocore.credentials.RefreshableCredentials) and source.refresh_needed():
            if not self._latest or source.refresh_needed(_STILL_GOOD):
                return self._fetch(source.get_frozen_credentials)
            self._begin(source.get_frozen_credentials)
        else:
            self._latest = source.get_frozen_credentials()
        return self._latest

    def renew(self, refused: Keys) -> bool:
        """After the store refused these keys, search again, as files may have been rewritten. True if others came."""
        if self._is_fixed or (not refused and time.monotonic() - (self._searched_at or 0) < _SEARCH_INTERVAL):
            return False
        return bool(self.current() != refused or self._fetch(self._search) != refused)

    def _search(self) -> Keys:
        session = botocore.session.Session(profile=self._settings.keywords.profile)
        session.set_config_variable("region", self._settings.region)
        config = botocore.config.Config(connect_timeout=10, read_timeout=20, retries={"total_max_attempts": 1})
        session.set_default_client_config(config)
        source = session.get_credentials()
        keys = source and source.get_frozen_credentials()
        self._source, self._latest = source or self._source, keys
        self._searched_at = time.monotonic()
        return keys or (self._source and self._source.get_frozen_credentials())

    def _begin(self, function: Callable[[], Keys]) -> _Fetch:
        """One fetch serves all the threads that want it."""
        name = ThisProcess().id, function.__name__

        def fetch_once() -> Keys:
            try:
                return function()
            finally:
                del self._fetches[name]

        mine = _Fetch(fetch_once)
        if (fetch := self._fetches.setdefault(name, mine)) is mine:
            try:
                fetch.start()
            except RuntimeError:  # No thread can start, as during Python 3.12's exit.
                fetch.run()
        return fetch

    def _fetch(self, function: Callable[[], Keys]) -> Keys:
        fetch = self._begin(function)
        if not fetch.done.wait(io_timeout()):
            raise StatusError(Code.UNAVAILABLE, "the source of AWS credentials does not answer")
        if fetch.error:
            raise _failure(fetch.error) from fetch.error
        return fetch.keys


def _failure(error: Exception) -> StatusError:
    is_transient = isinstance(error, _TRANSIENT)
    if isinstance(error, botocore.exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        is_transient = status >= 500 or status == 429 or "Throttl" in error.response.get("Error", {}).get("Code", "")
    elif isinstance(error, botocore.exceptions.CredentialRetrievalError):
        is_transient = error.kwargs.get("provider") in ("container-role", "iam-role")
    code = Code.UNAVAILABLE if is_transient else Code.UNAUTHENTICATED
    return StatusError(code, f"cannot get AWS credentials: {error}")
