"""Calling a plugin: one deadline, one retry budget, and every failure as a `StatusError`.

A *request* is one plugin method, tried until it works, fails for good, or has used its retries. A *call* is a function
on a worker thread that makes one or more requests under one deadline. A request to a remote plugin that is made outside
a call gets a call of its own, while its caller waits. A plugin with `remote = False` is called directly.

A call is queued, then running, then done. At any point it may be cancelled, because its waiter met the deadline or
Ctrl-C, or because nobody wants its result any more. These rules hold:

- A cancelled call begins no further attempt, but the one in flight cannot be stopped.
- So a later change to an overlapping path waits for it. An upload that timed out can never land on top of a newer one.
- Only time without progress counts towards the deadline: not while bytes move, not while the call waits behind others
  that get on, and not while the process is suspended. A plugin that does not report progress gets more time by size.
- A reply can be lost after the change was made. A repeated delete that finds nothing has therefore succeeded.
- A plugin that wraps another scheme shares its retry budget: what the inner scheme has given up is not tried again.

For example, a `put` meets a 503, waits 50 ms, and stalls in its second attempt. At the deadline the waiter cancels the
call and reports the 503. The program flushes again, and that `put` begins only when the stalled one has ended.
"""

import contextlib
import itertools
import logging
import math
import os
import random
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from tffs.base import Reader, Stat
from tffs.core import paths
from tffs.core.calls import cancellation, changes, layer, metrics, progress, results, tasks
from tffs.core.calls.cancellation import GaveUpError, Token, current
from tffs.core.calls.link import SMALLEST_TRANSFER, Attempt, NetworkLink
from tffs.core.calls.observer import ListingObserver
from tffs.errors import TRANSIENT, Code, StatusError, as_status, cause_of, code_of, redact, redact_uri

T = TypeVar("T")

log = logging.getLogger("tffs")

_BYTES_PER_TIMEOUT = 8 << 20
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 5.0
_TRANSFERS = frozenset({"read", "put", "put_part", "write"})
_NOTICE_RETRIES_AFTER, _NOTICE_STALL_AFTER, _NOTICE_EVERY = 3.0, 5.0, 60.0
_LONGEST_CHAIN = 20  # The causes of an exception may form a loop.
_NOT_COUNTED = contextlib.nullcontext()
_jitter = random.SystemRandom()  # The user's seed is not disturbed, and workers that share one do not retry in step.


class PathRoot(str):
    """A root that was given as a `Path`. If it is relative, a plugin for local files takes it from here."""

    def __init__(self, path: str) -> None:
        self.absolute = os.path.abspath(path)


@dataclass(frozen=True)
class Policy:
    """The keywords of `register` that belong to tffs."""

    root: str = ""
    read_only: bool = False
    timeout: float = progress.DEFAULT_TIMEOUT
    retries: int = 10


class PluginCall(tasks.Task[T]):
    """Plugin work on another thread, so that the caller can leave when it stalls.

    Time spent waiting for it counts under `operation`, whichever requests it makes.
    """

    pool = tasks.ThreadPool(76, tasks.start_batch_thread)

    def __init__(
        self,
        backend: "Backend",
        function: Callable[[], T],
        size: int,
        changes: Sequence[str] = (),
        operation: str = "read",
    ) -> None:
        super().__init__(function, Token(None, backend, backend.policy.timeout * (1 + size / _BYTES_PER_TIMEOUT)))
        self._backend, self.changes, self._operation = backend, changes, operation

    def run(self) -> bool:
        self.token.count_from(self._backend.link.moved_at)  # It may have waited for a thread.
        has_run = super().run()
        self._forget_unwanted_error()
        return has_run

    def cancel(self) -> None:
        self.token.is_cancelled = True
        if self.changes and not self.done:
            self._backend.cancelled_changes.add(self)
        with contextlib.suppress(IndexError):
            self._unclaimed.pop()  # It never began, so it is over at once.
            self.error = self.token.reason_to_stop()
            self.finish()
        self._forget_unwanted_error()

    def _forget_unwanted_error(self) -> None:
        # Its traceback leads back to this call, and the cycle would keep the request's buffer until a collection.
        if self.token.is_cancelled and self.error:
            self.error = StatusError(code_of(self.error), cause_of(self.error))

    @property
    def has_lapsed(self) -> bool:
        """Whether it has run out of time or of retries, where a new call might work."""
        if self.done:
            return isinstance(self.error, StatusError) and self.error.code in TRANSIENT
        return self.token.seconds_left < 0

    def join(self) -> None:
        if self.done:
            return
        try:
            with self.waiting():
                super().join()
        except BaseException as error:
            if isinstance(error, GaveUpError) and not self.token.is_cancelled:
                metrics.record_failure(self._backend.scheme, self._operation, error.code)
            self.cancel()
            raise

    def waiting(self) -> contextlib.AbstractContextManager[None]:
        return self._backend.waiting(self._operation, self.token.path)

    def _still_waiting(self) -> None:
        if outer := _enclosing_call():
            outer.count_from(self._backend.link.moved_at)
        super()._still_waiting()
        idle = self.token.allowance - self.token.seconds_left
        if idle > _NOTICE_STALL_AFTER * self.token.allowance / self._backend.policy.timeout:
            reason = self.token.last_failure or f"no progress for {idle:.0f} s"
            self._backend.say_still_trying(self._operation, self.token.path, reason, time.perf_counter() - idle)

    def _hurry(self) -> None:
        self.token.count_from(self._backend.link.moved_at)
        if _enclosing_call():  # Its caller watches the deadline.
            self.run_here()
        else:
            self.pool.queue.appendleft(self)  # Ahead of read-ahead that nobody waits for yet.
            self.pool.find_thread()


def _enclosing_call() -> Token | None:
    """The token of the call that this thread works for, when a plugin is using another scheme."""
    token = current.token
    while token and not token.owner:
        token = token.parent
    return token


class Backend:
    """One plugin instance under one policy."""

    def __init__(self, scheme: str, plugin: Any, policy: Policy) -> None:
        self.scheme = scheme
        self.plugin = plugin
        self.kind = type(layer.unwrap(plugin))
        self.policy = policy
        self.remote: bool = plugin.remote
        self.width = tasks.WIDTH if self.remote else 1
        self.reports_version = self.defines("read_into")
        self.holds_files = self.defines("open_reader")
        self.observer = ListingObserver()
        self.link = NetworkLink(policy.timeout)
        self._noticed_at = float("-inf")
        self._known_bugs: set[tuple[type, str, int | None]] = set()
        self.cancelled_changes: set[PluginCall[Any]] = set()

    def defines(self, name: str) -> bool:
        return layer.defines(self.plugin, name)

    def stat(self, path: str) -> Stat:
        return results.checked_stat(self.request("stat", path, self.plugin.stat, path))

    def read(self, path: str, offset: int, buffer: memoryview, file: Reader | None = None) -> tuple[int, Stat | None]:
        """One request, by range or on an open `file`. It may come back short, and may not report the version."""
        if file is not None:
            return self.request("read", path, results.read_handle, file, offset, buffer, size=len(buffer))
        method = results.read_into if self.reports_version else results.read
        return self.request("read", path, method, self.plugin, path, offset, buffer, size=len(buffer))

    def start(
        self,
        function: Callable[[], T],
        operation: str = "read",
        path: str = "",
        *,
        size: int = 0,
        changes: Sequence[str] = (),
    ) -> PluginCall[T]:
        """Begin `function` in the background. The requests that it makes share one deadline."""
        call = PluginCall(self, function, size, changes, operation)
        call.token.path = path
        call.start()
        return call

    def run(
        self,
        function: Callable[[], T],
        operation: str = "read",
        path: str = "",
        *,
        size: int = 0,
        changes: Sequence[str] = (),
    ) -> T:
        if current.token and current.token.owner is self:
            return function()
        if not self.remote:
            with self.waiting(operation, path):
                return function()
        return self.start(function, operation, path, size=size, changes=changes).result()

    def waiting(self, operation: str, path: str) -> contextlib.AbstractContextManager[None]:
        """Count a block as time waited. A worker's waits do not count, since they hold up nobody but its own caller."""
        return _NOT_COUNTED if _enclosing_call() else metrics.Wait(self.scheme, operation, path)

    def request(self, operation: str, path: str, method: Callable[..., T], *arguments: Any, size: int = 0) -> T:
        """Call one plugin method, which moves up to `size` bytes, until it works."""
        return self.run(
            partial(self._retry, operation, path, partial(method, *arguments), size, None), operation, path, size=size
        )

    def change(
        self,
        operation: str,
        path: str,
        method: Callable[..., T],
        *arguments: Any,
        size: int = 0,
        already: Code | None = None,
        also: Sequence[str] = (),
    ) -> T | None:
        """As `request`, for a method that changes `path`, the paths in `also`, or anything below them.

        `already` is the code with which an attempt fails if an earlier one made the change and its reply was lost.
        """
        changed = (path, *also)

        def note() -> None:
            for each in changed:
                changes.note(self.kind, each)

        def attempt() -> T:
            self._await_cancelled_changes(changed)
            try:
                return method(*arguments)
            finally:
                if current.token and current.token.is_cancelled:
                    note()  # The change may have landed after its caller left.

        try:
            retrying = partial(self._retry, operation, path, attempt, size, already)
            return self.run(retrying, operation, path, size=size, changes=changed)
        finally:
            note()

    def _await_cancelled_changes(self, changes: Sequence[str]) -> None:
        for call in self.cancelled_changes.copy():
            if call.done or call.was_left_by_fork:
                self.cancelled_changes.discard(call)
            elif call.token is not current.token and any(paths.overlap(a, b) for a in call.changes for b in changes):
                while not call.wait(min(progress.io_timeout(), cancellation.POLL_SECONDS)):
                    pass

    def _retry(self, operation: str, path: str, function: Callable[[], T], size: int, already: Code | None) -> T:
        first_failed_at = None
        for number in itertools.count():
            request = metrics.Request(self.scheme, operation, path, number)
            try:
                result = self._attempt(operation, path, function, size, number) if self.remote else function()
            except Exception as error:
                failure = self.translate(error, path)
                request.end(0, failure)
                if number and failure.code is already:
                    return None  # type: ignore[return-value]
                if not (current.token and current.token.is_cancelled):  # Otherwise nobody wants the result.
                    metrics.record_failure(self.scheme, operation, failure.code)
                    self._log_if_unexpected(operation, path, error, failure)
                if _was_given_up(error) or (pause := self._pause_after(number, failure)) is None:
                    tries = f" (tried {number + 1} times)" if number else ""
                    asked = f"; the store asks to wait {failure.retry_after:g} s" if failure.retry_after else ""
                    if failure.code in TRANSIENT:
                        raise GaveUpError(failure.code, f"{failure}{asked}{tries}") from error
                    raise as_status(failure, f"{failure}{asked}{tries}") from error
                first_failed_at = first_failed_at or request.began
                if time.perf_counter() + pause - first_failed_at > _NOTICE_RETRIES_AFTER:
                    self.say_still_trying(operation, path, failure, first_failed_at)
                cancellation.sleep(pause)
            except BaseException as error:
                request.end(0, StatusError(Code.CANCELLED, cause_of(error)))
                raise
            else:
                request.end(_bytes_moved(operation, result, size))
                return result
        raise AssertionError("unreachable")

    def _attempt(self, operation: str, path: str, function: Callable[[], T], size: int, number: int) -> T:
        assert current.token
        current.token.path = path
        attempt = Attempt(current.token, size, number < self.policy.retries, is_upload=operation != "read")
        attempt.builds_plugin = operation == "start"
        outer, moved = progress.running.set((self.link, attempt)), None
        try:
            if size >= SMALLEST_TRANSFER and operation in _TRANSFERS:
                self.link.wait_for_turn(attempt)
            result = function()
            moved = _bytes_moved(operation, result, size)
            return result
        finally:
            progress.running.reset(outer)
            self.link.end(attempt, moved)

    def _pause_after(self, number: int, failure: StatusError) -> float | None:
        """How long to wait before the next attempt, or None if there is to be none."""
        token = current.token
        pause: float = min(_FIRST_BACKOFF * 2 ** min(number, 16), _LONGEST_BACKOFF) * _jitter.uniform(0.5, 1)
        pause = max(pause, failure.retry_after or 0)
        left = min(token.seconds_left if token else math.inf, self.policy.timeout if failure.retry_after else math.inf)
        if failure.code not in TRANSIENT or number >= self.policy.retries or pause >= left:
            return None
        if token:
            token.last_failure = StatusError(failure.code, failure.message)  # Its frames would keep the plugin.
        return pause

    def say_still_trying(self, operation: str, path: str, reason: object, since: float) -> None:
        """Once for a call, and not for each of the many calls that meet one outage."""
        if self._noticed_at < min(since, time.perf_counter() - _NOTICE_EVERY):
            self._noticed_at = time.perf_counter()
            log.warning("tffs: still trying to %s %s: %s", operation, redact_uri(f"{self.scheme}://{path}"), reason)

    def _log_if_unexpected(self, operation: str, path: str, error: Exception, failure: StatusError) -> None:
        """An exception that has no code is most likely a bug in the plugin. Each place gets one warning."""
        if failure.code is not Code.UNKNOWN or isinstance(error, StatusError):
            return
        frames = traceback.extract_tb(error.__traceback__)
        bug = type(error), frames[-1].filename, frames[-1].lineno
        level = logging.DEBUG if bug in self._known_bugs or isinstance(error, OSError) else logging.WARNING
        self._known_bugs.add(bug)
        # Not `exc_info`, which would print the exception's own text, and any secret in it.
        place = redact("".join(frames.format()))
        uri = redact_uri(f"{self.scheme}://{path}")
        log.log(level, "tffs: unexpected exception in the plugin, during %s %s:\n%s%s", operation, uri, place, failure)

    def translate(self, error: Exception, path: str = "") -> StatusError:
        error = translated_by(self.plugin, error)
        failure = as_status(error, cause_of(error, f"{self.scheme}://{path}"))
        failure.retry_after = getattr(error, "retry_after", None) if isinstance(error, StatusError) else None
        return failure


def translated_by(plugin: Any, error: Exception) -> Exception:
    if not isinstance(error, StatusError):
        with contextlib.suppress(Exception):
            if isinstance(translated := plugin.translate_error(error), Exception):
                return translated
    return error


def _was_given_up(error: BaseException | None) -> bool:
    """Whether the error was raised from the failure of another scheme, which has made all its attempts."""
    for _ in range(_LONGEST_CHAIN):
        if error is None or isinstance(error, GaveUpError):
            return error is not None
        error = error.__cause__
    return False


def _bytes_moved(operation: str, result: Any, size: int) -> int:
    return int(result[0]) if operation == "read" else size
