"""What one scheme's transfers show about the network: how many may run at once, and which of them crawls.

Sixteen parts that share a slow line each take sixteen times as long, and servers drop such requests. So transfers start
in order, and only while the bytes ahead of them fit in a *window*: what the link moves in a quarter of `timeout`, going
by the transfer that ended last. On a fast link the window is larger than the memory budget, and nothing ever waits.
"""

from tffs.core.calls import cancellation, clock
from tffs.core.calls.cancellation import Token

SMALLEST_TRANSFER = 128 << 10
"""The duration of a smaller request shows the latency of the link and not its speed."""

_FIRST_WINDOW = 32 << 20
_HEAVIEST = 8 << 20  # One huge upload must not keep everything else waiting.
_CRAWL_FACTOR = 20


class Attempt:
    """One try at a request."""

    def __init__(self, token: Token, size: int, may_be_repeated: bool) -> None:
        self.token, self.size, self.may_be_repeated = token, size, may_be_repeated
        self.began = self.moved_at = clock.now()
        self.moved: int | None = None
        """None unless the plugin reports its progress."""
        self.shared_with = 0
        """The bytes that were on the link when it began, its own included. 0 while it waits for its turn."""


class Link:
    def __init__(self, timeout: float) -> None:
        self.moved_at = float("-inf")
        """When a request last succeeded or reported progress."""
        self.timeout = timeout
        self._window = float(_FIRST_WINDOW)
        self._latest_end, self._latest_speed = float("-inf"), 0.0
        self._transfers: dict[Attempt, int] = {}
        """Waiting and running, in order, each with the bytes that it counts for."""

    def wait_for_turn(self, attempt: Attempt) -> None:
        self._transfers[attempt] = weight = min(attempt.size, _HEAVIEST)
        token, pause = attempt.token, 0.002
        # If nothing is seen to move for half its time, it goes ahead: the others may be stalled, or may not report.
        while (ahead := self._bytes_before(attempt)) >= self._window and token.seconds_left > token.allowance / 2:
            cancellation.sleep(pause := min(2 * pause, cancellation.POLL_SECONDS))
            token.count_from(self.moved_at)
        attempt.shared_with = ahead + weight
        attempt.began = attempt.moved_at = clock.now()

    def _bytes_before(self, attempt: Attempt) -> int:
        total = 0
        for other, weight in self._transfers.copy().items():
            if other is attempt:
                break
            total += 0 if other.token.is_cancelled else weight
        return total

    def end(self, attempt: Attempt, moved: int | None) -> None:
        """`moved` is None if the attempt failed."""
        if moved is not None:
            self.moved_at = now = clock.now()
            if attempt.shared_with and moved >= SMALLEST_TRANSFER:
                running = sum(weight for other, weight in self._transfers.copy().items() if other.shared_with)
                self._latest_end, self._latest_speed = now, moved / max(now - attempt.began, 1e-6)
                sharers = max(running, attempt.shared_with) / min(attempt.size, _HEAVIEST)
                self._window = self._latest_speed * sharers * self.timeout / 4
        self._transfers.pop(attempt, None)

    def is_crawling(self, attempt: Attempt) -> bool:
        """Whether a new connection would finish sooner, going by a transfer that ran at about the same time."""
        if attempt.moved is None or not attempt.shared_with or not attempt.may_be_repeated:
            return False
        seconds, patience = clock.now() - attempt.began, max(2.0, self.timeout / 12)
        is_comparable = self._latest_end > attempt.began - 1
        is_slow = attempt.moved < attempt.size / 2 and attempt.moved * _CRAWL_FACTOR < self._latest_speed * seconds
        return seconds > patience and is_comparable and is_slow
