"""Calling a plugin: one deadline, one retry budget, and every failure as a `StatusError`."""

import contextlib
import itertools
import random
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tffs.base import Filesystem, ObjectStore
from tffs.core import paths
from tffs.core.calls import metrics, recent_replies, tasks
from tffs.errors import TRANSIENT, Code, StatusError, cause_of, code_of

T = TypeVar("T")

_BYTES_PER_TIMEOUT = 8 << 20
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 5.0
_jitter = random.SystemRandom()  # The user's seed is not disturbed, and workers that share one do not retry in step.


@dataclass(frozen=True)
class Policy:
    """The keywords of `register` that belong to tffs."""

    root: str = ""
    read_only: bool = False
    timeout: float = 60.0
    retries: int = 10


class _Running(threading.local):
    call: "Call[Any] | None" = None


_running = _Running()


class Call(tasks.Task[T]):
    """Plugin work on another thread, so that the caller can leave when it stalls."""

    def __init__(self, backend: "Backend", function: Callable[[], T], size: int, changes: Sequence[str] = ()) -> None:
        super().__init__(function)
        self.backend = backend
        self.abandoned = False
        self.last_failure: StatusError | None = None
        self._changes = changes
        self._allowance = backend.policy.timeout * (1 + size / _BYTES_PER_TIMEOUT)
        self.deadline = time.monotonic() + self._allowance

    def run(self) -> None:
        outer, _running.call = _running.call, self
        super().run()
        _running.call = outer
        self._forget_unwanted_error()

    def made_progress(self) -> None:
        self.deadline = time.monotonic() + self._allowance

    def abandon(self) -> None:
        """Make no further attempt. The one in flight cannot be stopped, so later changes to its path wait for it."""
        self.abandoned = True
        if self._changes and not self.done:
            self.backend.stragglers[self] = self._changes
        self._forget_unwanted_error()

    def _forget_unwanted_error(self) -> None:
        # Its traceback leads back to this call, and the cycle would keep the request's buffer until a collection.
        if self.abandoned and self.error:
            self.error = StatusError(code_of(self.error), cause_of(self.error))

    @property
    def has_lapsed(self) -> bool:
        """Whether it has run out of time or of retries, where a new call might work."""
        if self.done:
            return isinstance(self.error, StatusError) and self.error.code in TRANSIENT
        return time.monotonic() > self.deadline

    def check_wait(self) -> None:
        try:
            super().check_wait()
            if time.monotonic() > self.deadline:
                raise self.overdue()
        except BaseException:
            self.abandon()
            raise

    def overdue(self) -> StatusError:
        scaled = ", which grows with a transfer's size" if self._allowance > self.backend.policy.timeout else ""
        limit = f"no answer within {self._allowance:.3g} s (the scheme's `timeout`{scaled})"
        if failure := self.last_failure:
            return StatusError(failure.code, f"{failure}; then {limit}")
        return StatusError(Code.DEADLINE_EXCEEDED, limit)


def io_timeout() -> float:
    """How many seconds a plugin should wait for a silent peer, leaving time to try again.

    It raises `TimeoutError` once the caller has given up, so calling it in a loop also ends a slow transfer.
    """
    if (call := _running.call) is None:
        return Policy.timeout / 3
    left = call.deadline - time.monotonic()
    if call.abandoned or left <= 0:
        raise TimeoutError("the call's deadline has passed")
    return min(left, call.backend.policy.timeout / 3)


def made_progress() -> None:
    """Restart the running call's deadline, for work whose size is not known in advance."""
    if call := _running.call:
        io_timeout()
        call.made_progress()


def defines(plugin: object, name: str) -> bool:
    """Whether a plugin, or its class, has a method of its own by this name."""
    method = getattr(plugin, name, None)
    inherited = (getattr(base, name, None) for base in (Filesystem, ObjectStore))
    return method is not None and getattr(method, "__func__", method) not in inherited


class Backend:
    """One plugin instance under one policy."""

    def __init__(self, scheme: str, plugin: Any, policy: Policy) -> None:
        self.scheme = scheme
        self.plugin = plugin
        self.policy = policy
        self.remote: bool = plugin.remote
        self.width = tasks.WIDTH if self.remote else 1
        self.stragglers: dict[Call[Any], Sequence[str]] = {}

    def defines(self, name: str) -> bool:
        return defines(self.plugin, name)

    def start(self, function: Callable[[], T], *, size: int = 0, changes: Sequence[str] = ()) -> Call[T]:
        """Begin `function` in the background. The requests that it makes share one deadline."""
        call = Call(self, function, size, changes)
        call.start()
        return call

    def run(self, function: Callable[[], T], *, size: int = 0, changes: Sequence[str] = ()) -> T:
        running = _running.call
        if not self.remote or (running and running.backend is self):
            return function()
        return self.start(function, size=size, changes=changes).result()

    def request(
        self,
        operation: str,
        path: str,
        function: Callable[[], T],
        *,
        size: int = 0,
        moved: Callable[[T], int] | None = None,
    ) -> T:
        """Call one plugin method until it works. `moved` counts the bytes in its result, where that is not `size`."""
        return self.run(lambda: self._retry(operation, path, function, size, moved, None), size=size)

    def change(
        self,
        operation: str,
        path: str,
        function: Callable[[], T],
        *,
        size: int = 0,
        already: Code | None = None,
        also: Sequence[str] = (),
    ) -> T | None:
        """As `request`, for a method that changes `path`, the paths in `also`, or anything below them.

        A reply can be lost after the change was made. `already` is how the next attempt then fails.
        """

        changes = (path, *also)

        def after_stragglers() -> T:
            self._await_stragglers(changes)
            return function()

        try:
            return self.run(
                lambda: self._retry(operation, path, after_stragglers, size, None, already), size=size, changes=changes
            )
        finally:
            recent_replies.drop_all()

    def _await_stragglers(self, changes: Sequence[str]) -> None:
        for call, changed in self.stragglers.copy().items():
            if call.done or call.orphaned:
                self.stragglers.pop(call, None)
            elif call is not _running.call and any(paths.overlap(a, b) for a in changed for b in changes):
                while not call.wait(min(io_timeout(), 0.1)):
                    pass

    def _retry(
        self,
        operation: str,
        path: str,
        function: Callable[[], T],
        size: int,
        moved: Callable[[T], int] | None,
        already: Code | None,
    ) -> T:
        for attempt in itertools.count():
            began = time.perf_counter()
            try:
                result = function()
            except Exception as error:
                failure = self.translate(error)
                metrics.record(self.scheme, operation, path, 0, time.perf_counter() - began, attempt, failure)
                if attempt and failure.code is already:
                    return None  # type: ignore[return-value]
                if failure.code not in TRANSIENT or not self._back_off(attempt, failure):
                    tries = f" (tried {attempt + 1} times)" if attempt else ""
                    raise StatusError(failure.code, f"{failure}{tries}") from error
            else:
                count = moved(result) if moved else size
                metrics.record(self.scheme, operation, path, count, time.perf_counter() - began, attempt, None)
                return result
        raise AssertionError("unreachable")

    def _back_off(self, attempt: int, failure: StatusError) -> bool:
        """Wait before the next attempt, or say that there is none."""
        call = _running.call
        pause = min(_FIRST_BACKOFF * 2 ** min(attempt, 16), _LONGEST_BACKOFF) * _jitter.uniform(0.5, 1)
        if attempt >= self.policy.retries or (call and time.monotonic() + pause >= call.deadline):
            return False
        if call:
            call.last_failure = failure

        def given_up() -> bool:
            return call.abandoned if call else tasks.interrupted()

        tasks.sleep(pause, given_up)
        return not given_up()

    def translate(self, error: Exception) -> StatusError:
        if not isinstance(error, StatusError):
            with contextlib.suppress(Exception):
                translated = self.plugin.translate_error(error)
                error = translated if isinstance(translated, Exception) else error
        return StatusError(code_of(error), cause_of(error))
