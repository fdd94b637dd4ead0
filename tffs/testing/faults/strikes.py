"""Timing outages so that they strike chosen calls of the plugin, and recording how those calls end."""

import collections
import contextlib
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from tffs.testing.faults.outage import Outage

# The first attempt meets a broken connection and the second a refused one, which a client may report differently.
_STRIKES_PER_METHOD = 2


@dataclass
class Strike:
    """One call that was made while the store was unreachable."""

    method: str
    error: Exception | None = None
    was_noticed: bool = False
    """Whether a connection is known to have been refused or silenced."""
    outlasted_the_outage: bool = False


class Striker:
    """Each outage lasts for one call, so tffs's next attempt can succeed and a case never waits for a deadline."""

    def __init__(self, outage: Outage, methods: Collection[str], longest: float) -> None:
        """`longest` is the number of seconds after which an outage ends even if the client is still trying."""
        self.strikes: list[Strike] = []
        self._outage, self._longest = outage, longest
        self._strikes_left = collections.Counter(dict.fromkeys(methods, _STRIKES_PER_METHOD))
        self._one_call_at_a_time = threading.RLock()  # Or an outage would also strike calls that it is not meant for.
        self._switch = threading.Lock()
        self._current: Strike | None = None
        self._is_closed = False
        self._obstacle: Exception | None = None

    def intercept(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._one_call_at_a_time:
            if not self._strikes_left[name]:
                return function(*arguments)
            self._strikes_left[name] -= 1
            with self.strike(name):
                return function(*arguments)

    @contextlib.contextmanager
    def strike(self, method: str) -> Iterator[None]:
        """The store is unreachable within the block."""
        strike = Strike(method)
        with self._switching():
            if not self._is_closed:
                self.strikes.append(strike)
                self._current = strike
                self._outage.begin()
        timer = threading.Timer(self._longest, self._give_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        except Exception as error:
            strike.error = error
            raise
        finally:
            timer.cancel()
            self._end()

    def wait(self) -> None:
        """Until the call that is being struck has returned."""
        with self._one_call_at_a_time:
            pass

    def close(self) -> None:
        """End the outage and make no more. A call can still be running, since its caller may have met a deadline."""
        self._give_up()
        if self._obstacle:
            raise self._obstacle

    def _give_up(self) -> None:
        with self._switch:
            self._is_closed = True
            if self._current:
                self._current.outlasted_the_outage = True
        self._end()

    def _end(self) -> None:
        with self._switching():
            strike, self._current = self._current, None
            if strike:
                strike.was_noticed = self._outage.end()

    @contextlib.contextmanager
    def _switching(self) -> Iterator[None]:
        """A failure to begin or end an outage is kept for `close`. Raised here, it would pass for the plugin's own."""
        with self._switch:
            try:
                yield
            except Exception as error:
                self._obstacle, self._is_closed = self._obstacle or error, True
