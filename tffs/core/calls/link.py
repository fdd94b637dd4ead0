"""What one scheme's transfers show about the network: how many may run at once, and which of them crawls.

Sixteen parts that share a slow line each take sixteen times as long, and servers drop such requests. So transfers start
in order, and only while the bytes ahead of them fit in a *window*: what the link moves in a quarter of `timeout`, going
by the transfer that ended last. On a fast link the window is larger than the memory budget, and nothing ever waits.

Uploads and downloads are measured and queued apart, because many lines are far faster in one direction.
"""

from dataclasses import dataclass, field

from tffs.core.calls import cancellation, clock
from tffs.core.calls.cancellation import Token

SMALLEST_TRANSFER = 128 << 10
"""The duration of a smaller request shows the latency of the link and not its speed."""

_FIRST_WINDOW = 32 << 20
_HEAVIEST = 8 << 20  # One huge upload must not keep everything else waiting.
_CRAWL_FACTOR = 20


class Attempt:
    """One try at a request."""

    def __init__(self, token: Token, size: int, may_be_repeated: bool, is_upload: bool) -> None:
        self.token, self.size, self.may_be_repeated, self.is_upload = token, size, may_be_repeated, is_upload
        self.began = self.moved_at = clock.now()
        self.moved: int | None = None
        """None unless the plugin reports its progress."""
        self.builds_plugin = False
        self.shared_with = 0
        """The bytes that were on the link when it began, its own included. 0 while it waits for its turn."""


@dataclass
class _Direction:
    window: float = _FIRST_WINDOW
    latest_end: float = float("-inf")
    latest_speed: float = 0.0
    transfers: dict[Attempt, int] = field(default_factory=dict)
    """Waiting and running, in order, each with the bytes that it counts for."""

    def bytes_before(self, attempt: Attempt) -> int:
        total = 0
        for other, weight in self.transfers.copy().items():
            if other is attempt:
                break
            # One that a fork has left behind never ends here.
            total += weight if other.token.origin.is_here and not other.token.is_cancelled else 0
        return total


class NetworkLink:
    def __init__(self, timeout: float) -> None:
        self.moved_at = float("-inf")
        """When a request last succeeded or reported progress."""
        self.timeout = timeout
        self._up, self._down = _Direction(), _Direction()

    def _direction_of(self, attempt: Attempt) -> _Direction:
        return self._up if attempt.is_upload else self._down

    def wait_for_turn(self, attempt: Attempt) -> None:
        direction = self._direction_of(attempt)
        direction.transfers[attempt] = weight = min(attempt.size, _HEAVIEST)
        token, pause = attempt.token, 0.002
        # If nothing is seen to move for half its time, it goes ahead: the others may be stalled, or may not report.
        while (ahead := direction.bytes_before(attempt)) >= direction.window and (
            token.seconds_left > token.allowance / 2
        ):
            cancellation.sleep(pause := min(2 * pause, cancellation.POLL_SECONDS))
            token.count_from(self.moved_at)
        attempt.shared_with = ahead + weight
        attempt.began = attempt.moved_at = clock.now()

    def end(self, attempt: Attempt, moved: int | None) -> None:
        """`moved` is None if the attempt failed."""
        direction = self._direction_of(attempt)
        if moved is not None:
            self.moved_at = now = clock.now()
            if attempt.shared_with and moved >= SMALLEST_TRANSFER:
                running = sum(weight for other, weight in direction.transfers.copy().items() if other.shared_with)
                direction.latest_end, direction.latest_speed = now, moved / max(now - attempt.began, 1e-6)
                sharers = max(running, attempt.shared_with) / min(attempt.size, _HEAVIEST)
                direction.window = direction.latest_speed * sharers * self.timeout / 4
        direction.transfers.pop(attempt, None)

    def is_crawling(self, attempt: Attempt) -> bool:
        """Whether a new connection would finish sooner, going by a transfer that ran at about the same time."""
        if attempt.moved is None or not attempt.shared_with or not attempt.may_be_repeated:
            return False
        direction = self._direction_of(attempt)
        seconds, patience = clock.now() - attempt.began, max(2.0, self.timeout / 12)
        is_comparable = direction.latest_end > attempt.began - 1
        is_slow = attempt.moved < attempt.size / 2 and attempt.moved * _CRAWL_FACTOR < direction.latest_speed * seconds
        return seconds > patience and is_comparable and is_slow
