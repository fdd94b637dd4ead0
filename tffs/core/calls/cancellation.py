"""The token that tells work when to stop.

Every task has a token, which is the current one on its thread while it runs. Four things end a wait through it:

- The caller has left, and has cancelled the token or its parent.
- Its deadline has passed.
- A fork has left the task behind in the parent process.
- One of the `watchers` says so. The host adds one for Ctrl-C, and one that parks threads when Python exits.

Python cannot stop a thread, so work only ends where it checks: in every wait, and in `tffs.io_timeout()`.
"""

import contextlib
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator

from tffs.core import fork
from tffs.core.calls import clock
from tffs.errors import Code, StatusError

POLL_SECONDS = 0.1

watchers: list[Callable[[], bool]] = []
"""Each is called on a thread that waits, and returns whether that thread should give up."""


class GaveUpError(StatusError):
    """A request has used up its retries or its time. A plugin that wraps the scheme does not get them a second time."""


class Token:
    """`owner` is the backend whose plugin the work calls, and `allowance` the seconds that it has for that."""

    def __init__(self, parent: "Token | None" = None, owner: object = None, allowance: float = math.inf) -> None:
        self.parent, self.allowance = parent, allowance
        # The event loop's timers and connections keep a token for ever. If that kept a plugin which the program has
        # defined, Python would never close the program's own files at exit.
        self._owner = weakref.ref(owner) if owner else None
        self.origin = fork.Origin()
        self.is_cancelled = False
        self.last_failure: StatusError | None = None
        self.path = ""
        """What its latest request was about."""
        self.deadline = clock.now() + allowance

    @property
    def owner(self) -> object:
        return self._owner and self._owner()

    def count_from(self, moment: float) -> None:
        """Let the allowance begin again at `moment`, if that is later."""
        self.deadline = max(self.deadline, moment + self.allowance)

    def shorten_to(self, allowance: float) -> None:
        if allowance < self.allowance:
            self.deadline, self.allowance = self.deadline - self.allowance + allowance, allowance

    @property
    def seconds_left(self) -> float:
        return self.deadline - clock.now()

    def expiry(self) -> StatusError | None:
        """Why nobody should wait for the work any longer, if there is a reason."""
        if not self.origin.is_here:
            return StatusError(Code.ABORTED, "the request belongs to the parent process")
        if self.seconds_left >= 0:
            return None
        limit = f"no answer within {self.allowance:.3g} s (from the scheme's `timeout`)"
        if failure := self.last_failure:
            return StatusError(failure.code, f"{failure}; then {limit}")
        return StatusError(Code.DEADLINE_EXCEEDED, limit)

    def reason_to_stop(self) -> StatusError | None:
        if self.is_cancelled:
            return StatusError(Code.CANCELLED, "interrupted")
        return self.expiry() or (self.parent.reason_to_stop() if self.parent else None)


class _Current(threading.local):
    token: Token | None = None
    """None on the program's threads and on TensorFlow's."""


current = _Current()


def check() -> None:
    """Raise if this thread should stop what it is doing."""
    if any(should_give_up() for should_give_up in watchers):
        raise StatusError(Code.CANCELLED, "interrupted")
    if current.token and (reason := current.token.reason_to_stop()):
        raise StatusError(reason.code, reason.message)


@contextlib.contextmanager
def shielded() -> Iterator[None]:
    """Let a block clean up after work that was cancelled. Each of its requests still has a deadline."""
    outer, current.token = current.token, None
    try:
        yield
    finally:
        current.token = outer


def sleep(seconds: float) -> None:
    """Sleep, but raise as soon as this thread should stop."""
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, POLL_SECONDS))
        check()
