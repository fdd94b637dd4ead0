"""Work that a caller cannot wait for to the end, and that must still be done, in order, before the process exits."""

import _thread
import contextlib
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

from tffs.core import fork
from tffs.core.calls.cancellation import Token
from tffs.core.calls.tasks import Task, ThreadPool
from tffs.errors import Code, StatusError, cause_of, code_of, redact_uri
from tffs.host.gc import detect

log = logging.getLogger("tffs")

_COLLECTOR_SECONDS = 30.0
_WILDCARD = re.compile(r"[*?\[\\]")

unfinished: dict["DeferredCall", None] = {}
fork.in_child(unfinished.clear)


class DeferredCall(Task[Any]):
    """A call on `uri` that runs on another thread, once the deferred call `after` has ended."""

    # `threading.Thread` waits for locks that the caller may hold, if the garbage collector has interrupted it.
    pool = ThreadPool(16, lambda work: _thread.start_new_thread(work, ()))

    def __init__(self, verb: str, uri: str, function: Callable[[], object], after: Task[Any] | None = None) -> None:
        def in_turn() -> object:
            if after:
                after.join()
            return function()

        super().__init__(in_turn, Token())
        self.verb, self.uri = verb, uri
        self.outlasted_a_wait = False
        # A failure is reported once: raised to the caller if that still waits, and otherwise logged.
        self._outcome = [True]

    def start(self) -> bool:
        unfinished[self] = None
        return super().start()

    def finish(self) -> None:
        if not self._take_outcome() and self.error:
            report(self.verb, self.uri, self.error)
        unfinished.pop(self, None)  # An exit that was interrupted has removed it.
        super().finish()

    def _take_outcome(self) -> bool:
        """True for the first that asks, of the thread that has finished and the caller that has stopped waiting."""
        try:
            return self._outcome.pop()
        except IndexError:
            return False

    def run_for(self, seconds: float) -> bool:
        """Start, and wait for up to `seconds`. False means that the work goes on, and will log its own failure."""
        self.start()
        if not self.wait(seconds) and self._take_outcome():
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
    """The caller has stopped waiting for a deferred call."""


def report(verb: str, uri: str, error: BaseException) -> None:
    """Tell of a failure that no status can carry."""
    log.error("tffs: %s: %s %s: %s", code_of(error).name, verb, redact_uri(uri), cause_of(error))


@contextlib.contextmanager
def reporting(verb: str, uri: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        report(verb, uri, error)


def call(function: Callable[..., Any], verb: str, uris: list[str]) -> Any:
    """Call a filesystem operation after the deferred calls at or below its URIs, so that none of them lands later."""
    earlier = _touching(uris) if unfinished else []

    def in_turn() -> Any:
        for deferred in earlier:
            deferred.join()
        return function(*uris)

    if detect.is_running_here():
        return DeferredCall(verb, " to ".join(map(redact_uri, uris)), in_turn).result_within(_COLLECTOR_SECONDS)
    return in_turn()


def _touching(uris: list[str]) -> list[DeferredCall]:
    prefixes = tuple(_WILDCARD.split(uri)[0] for uri in uris)
    return [deferred for deferred in list(unfinished) if deferred.uri.startswith(prefixes)]
