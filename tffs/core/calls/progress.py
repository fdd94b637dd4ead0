"""What a plugin may ask and tell about its running call. Outside a call to a remote plugin, nothing happens."""

from contextvars import ContextVar

from tffs.core.calls import clock
from tffs.core.calls.cancellation import current
from tffs.core.calls.link import Attempt, NetworkLink

DEFAULT_TIMEOUT = 60.0

running: ContextVar[tuple[NetworkLink, Attempt] | None] = ContextVar("running", default=None)
"""A context variable, so that it follows an `async def` method onto the event loop."""


def io_timeout() -> float:
    """How many seconds a plugin should wait for a silent peer, leaving time to try again.

    It raises `TimeoutError` once the attempt should stop, so calling it in a loop also ends a slow transfer. In a
    constructor it is always a third of the scheme's `timeout`, so that a pooled client can keep it.
    """
    if not (active := running.get()):
        return DEFAULT_TIMEOUT / 3
    link, attempt = active
    if (left := attempt.token.seconds_left) <= 0 or attempt.token.reason_to_stop():
        raise TimeoutError("the call's deadline has passed")
    if link.is_crawling(attempt):
        raise TimeoutError("this connection is much slower than the others")
    return link.timeout / 3 if attempt.builds_plugin else min(left, link.timeout / 3)


def report_progress(count: int, /) -> None:
    """Say that `count` more bytes of a file have moved. Time in which bytes move does not count towards `timeout`.

    Call it with 0 as the transfer begins. It raises `TimeoutError` once the attempt should stop.
    """
    if active := running.get():
        link, attempt = active
        # The extra time for a large transfer is only needed where its progress cannot be seen.
        attempt.token.shorten_to(link.timeout)
        attempt.moved = (attempt.moved or 0) + count
        if count:
            note_movement()
        io_timeout()


def report_waiting() -> None:
    """Say that the call waits for its turn, as for a pooled connection. That does not count while others get on.

    Call it at least once a second. It raises `TimeoutError` once the attempt should stop.
    """
    if active := running.get():
        link, attempt = active
        attempt.token.count_from(link.moved_at)
        attempt.began = attempt.moved_at = clock.now()
        io_timeout()


def note_movement() -> None:
    """The running attempt has moved some bytes, so the time since it last did so is given back."""
    if active := running.get():
        link, attempt = active
        link.moved_at = now = clock.now()
        attempt.token.deadline = min(attempt.token.deadline + now - attempt.moved_at, now + attempt.token.allowance)
        attempt.moved_at = now


def restart_deadline() -> None:
    """For work whose size is not known in advance: one step of it is done. It raises if the work should stop."""
    if token := current.token:
        if reason := token.reason_to_stop():
            raise reason
        token.count_from(clock.now())
