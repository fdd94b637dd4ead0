"""Work that a caller cannot wait for to the end, and that must still be done, in order, before the process exits."""

import _thread
import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from tffs.core.calls.tasks import Task
from tffs.errors import Code, StatusError, cause_of, code_of, redact
from tffs.host.gc import detect

log = logging.getLogger("tffs")

_COLLECTOR_SECONDS = 30.0
_WILDCARD = re.compile(r"[*?\[\\]")

unfinished: dict["DeferredCall", None] = {}
os.register_at_fork(after_in_child=unfinished.clear)


class DeferredCall(Task[Any]):
    """A call on `uri` that runs on a thread of its own, once the errand `after` has ended."""

    def __init__(self, verb: str, uri: str, function: Callable[[], object], after: Task[Any] | None = None) -> None:
        super().__init__(function)
        self.verb, self.uri = verb, uri
        self.outlasted_a_wait = False
        self._after = after
        # Whoever takes the outcome reports it: the caller if it still waits, or else the errand's thread.
        self._unclaimed = [True]

    def start(self) -> None:
        unfinished[self] = None
        try:
            # `threading.Thread` waits for locks that the caller may hold, if the collector has interrupted it.
            _thread.start_new_thread(self._work, ())
        except RuntimeError:  # No thread can start, as during Python 3.12's exit.
            self._work()

    def _work(self) -> None:
        if self._after:
            self._after.join()
        self._after = None
        self.run()
        if not self._claim() and self.error:
            report(self.verb, self.uri, self.error)
        del unfinished[self]
        self.finish()

    def _claim(self) -> bool:
        try:
            return self._unclaimed.pop()
        except IndexError:
            return False

    def run_for(self, seconds: float) -> bool:
        """Start, and wait for up to `seconds`. False means that the work goes on, and will log its own failure."""
        self.start()
        if not self.wait(seconds) and self._claim():
            self.outlasted_a_wait = seconds > 0
            return False
        if self.error:
            raise self.error
        return True

    def result_within(self, seconds: float) -> Any:
        if not self.run_for(seconds):
            raise StillRunningError(Code.UNAVAILABLE, "not finished yet; it goes on in the background")
        return self._value


class StillRunningError(StatusError):
    """The caller has stopped waiting for an errand."""


def report(verb: str, uri: str, error: BaseException) -> None:
    """Tell of a failure that no status can carry."""
    log.error("tffs: %s: %s %s: %s", code_of(error).name, verb, redact(uri), cause_of(error))


@contextlib.contextmanager
def reporting(verb: str, uri: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        report(verb, uri, error)


def call(function: Callable[..., Any], verb: str, uris: list[str]) -> Any:
    """Call a filesystem operation after the errands at or below its URIs, so that none of them lands later."""
    earlier = _touching(uris) if unfinished else []

    def in_turn() -> Any:
        for errand in earlier:
            errand.join()
        return function(*uris)

    if detect.is_running_here():
        return DeferredCall(verb, " to ".join(uris), in_turn).result_within(_COLLECTOR_SECONDS)
    return in_turn()


def _touching(uris: list[str]) -> list[DeferredCall]:
    prefixes = tuple(_WILDCARD.split(uri)[0] for uri in uris)
    return [errand for errand in list(unfinished) if errand.uri.startswith(prefixes)]
