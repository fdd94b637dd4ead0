"""Running one operation through an outage or a stall, and judging what came of it."""

import contextlib
import itertools
import time
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from tffs.core.calls import metrics
from tffs.core.paths import scheme_of
from tffs.errors import TRANSIENT, Code, StatusError, cause_of
from tffs.testing.faults import advice
from tffs.testing.faults.interception import intercepted, passing
from tffs.testing.faults.outage import USE_COMMANDS, outage_for
from tffs.testing.faults.stall import only_stall
from tffs.testing.faults.strikes import Strike, Striker
from tffs.testing.run import connect
from tffs.testing.spec.outcomes import MismatchError, UnseenError, UnsupportedError
from tffs.testing.spec.sandbox import Sandbox, describe

T = TypeVar("T")

_SHARE_OF_THE_TIMEOUT = 2 / 3
_STALL_DEADLINE = 0.6
"""The scheme's `timeout` during a stall, in seconds. `tffs.io_timeout()` gives a third of it."""
_POLL_SECONDS = 0.05
# A pool may hold many broken connections, and a client may pause before it connects again.
_RECOVERY_ATTEMPTS, _RECOVERY_SECONDS = 5, 3.0

_has_outlasted_an_outage = False
"""Whether the client retried until an outage ended. It would do so again, and each case would take as long."""


def through_an_outage(
    fs: Sandbox, methods: Collection[str], operation: Callable[[], T], check: Callable[[T], None]
) -> None:
    """Cut the store off while `operation` calls the plugin's `methods`, or for all of it if there are none to watch.

    The operation may fail with a code that tffs retries. If it succeeds, `check` must accept its result.
    """
    global _has_outlasted_an_outage
    longest = fs.settings.timeout * _SHARE_OF_THE_TIMEOUT
    outlasted = UnseenError(f"the client kept trying for all {longest:.0f} s of an outage; --timeout allows for more")
    if _has_outlasted_an_outage:
        raise outlasted
    striker = Striker(outage_for(fs.settings, fs.note), methods, longest)
    is_plugin = connect.plugin_of(fs.root) is not None
    usual_status = fs.status(fs.exists, "")  # A store that keeps no empty directories fails other cases for that.
    fs.note("(an outage begins)")
    failure = None
    try:
        with intercepted(fs.root, striker.intercept) if is_plugin and methods else striker.strike(""):
            result = operation()
    except StatusError as error:
        failure = error
    finally:
        striker.close()
    if failure:
        _judge_failure(failure, striker.strikes, is_plugin)
    fs.note("(the outage is over)")
    _expect_recovery(fs, usual_status)
    if not failure:
        _judge_result(result, check, striker.strikes)
    if any(strike.outlasted_the_outage for strike in striker.strikes) and not failure:
        _has_outlasted_an_outage = True
        raise outlasted
    if not striker.strikes:
        raise UnseenError(f"no outage was made, because the operation called none of {', '.join(methods)}")
    if not any(strike.error or strike.was_noticed for strike in striker.strikes):
        hint = "" if fs.settings.stop_store else f". If it has a server, {USE_COMMANDS}"
        raise UnseenError(f"no outage was made, because the plugin answered without a connection{hint}")


def through_a_stall(
    fs: Sandbox, methods: Collection[str], operation: Callable[[], T], check: Callable[[T], None]
) -> None:
    """As `through_an_outage`, but the store falls silent, and the operation must end near the scheme's deadline."""
    longest = fs.settings.timeout / 3  # The other end may take as long again to repeat what was dropped.
    striker = Striker(only_stall(_STALL_DEADLINE / 6), methods, longest)
    usual_status = fs.status(fs.exists, "")
    _await_earlier_requests(fs, longest)
    fs.note(f"(the store falls silent, and the scheme's timeout is {_STALL_DEADLINE} s)")
    failure = None
    try:
        with intercepted(fs.root, striker.intercept, timeout=_STALL_DEADLINE):
            result = operation()
    except StatusError as error:
        failure = error
    finally:
        if striker.strikes and striker.strikes[-1].method == "read_into":
            striker.wait()  # Here tffs may have walked away, but it cannot when the buffer is TensorFlow's.
        stuck = [strike.method for strike in striker.strikes if strike.outlasted_the_outage]
        striker.close()
    if stuck:
        cause = "it does not bound its waits by tffs.io_timeout()" if fs.traits.remote else "it says `remote = False`"
        raise MismatchError("an error at the deadline", f"a {stuck[0]}() that waited {longest:.0f} s, since {cause}")
    if failure:
        _judge_failure(failure, striker.strikes, is_plugin=True)
    fs.note("(the store answers again)")
    _expect_recovery(fs, usual_status)
    if not any(strike.was_noticed for strike in striker.strikes):
        raise UnseenError("no stall was made, because the plugin answered without a network connection")
    if not failure:
        _judge_result(result, check, striker.strikes)
    check(operation())  # A reply that came late must not pass for the answer to this.


def _await_earlier_requests(fs: Sandbox, longest: float) -> None:
    """An earlier read-ahead has the usual, long timeout. In a stall it could hold up a client that has one lock."""
    deadline = time.monotonic() + longest
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)  # First, so that a request which was only just planned has begun.
        if not any(figures["in_flight"] for figures in metrics.stats().get(scheme_of(fs.root), {}).values()):
            return


def _judge_result(result: T, check: Callable[[T], None], strikes: Sequence[Strike]) -> None:
    try:
        check(result)
    except MismatchError as error:
        raise MismatchError(error.expected, f"{error.got}{_blame(strikes)}") from None


def _judge_failure(failure: StatusError, strikes: Sequence[Strike], is_plugin: bool) -> None:
    if failure.code is Code.UNIMPLEMENTED:
        raise UnsupportedError(describe(failure))
    if failure.code is Code.NOT_FOUND:
        raise MismatchError("UNAVAILABLE during the outage", f"{describe(failure)}{_blame(strikes)}")
    # tffs retries nothing for native code. An open file may be unable to go on, and then says so with its own code.
    was_open = any(strike.error and strike.method.startswith(("reader.", "writer.")) for strike in strikes)
    if failure.code in TRANSIENT or not is_plugin or (was_open and failure.code is not Code.UNKNOWN):
        return
    error = strikes[-1].error if strikes else None
    is_translatable = error and not isinstance(error, StatusError | FileNotFoundError)
    remark = f"\n{advice.translate_error_line(error)}" if error and is_translatable else _blame(strikes)
    raise MismatchError("UNAVAILABLE or DEADLINE_EXCEEDED, which tffs retries", f"{describe(failure)}{remark}")


def _blame(strikes: Sequence[Strike]) -> str:
    """A line that names the method which hid the outage, or nothing if none did."""
    for strike in strikes:
        if strike.method and (not strike.error or isinstance(strike.error, FileNotFoundError)):
            ending = "raised FileNotFoundError" if strike.error else "returned without an error"
            return f"\nThe plugin's {strike.method}() {ending} while the store was unreachable."
    error = strikes[-1].error if strikes and strikes[-1].method else None
    return f"\nThe plugin's {strikes[-1].method}() raised {type(error).__name__}: {cause_of(error)}" if error else ""


def _expect_recovery(fs: Sandbox, usual_status: Code) -> None:
    deadline = time.monotonic() + _RECOVERY_SECONDS
    # The layer changes nothing here but the number of retries.
    with intercepted(fs.root, passing) if connect.plugin_of(fs.root) else contextlib.nullcontext():
        for attempt in itertools.count(1):
            if fs.status(fs.exists, "") in (Code.OK, usual_status):
                return
            if attempt >= _RECOVERY_ATTEMPTS and time.monotonic() > deadline:
                raise MismatchError("the plugin to connect again after the outage", describe(fs.last_error))
            time.sleep(0.2)
