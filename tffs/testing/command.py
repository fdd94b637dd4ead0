"""`tffs check`: run the compliance suite on any scheme."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tffs.errors import cause_of, redact
from tffs.testing.run.settings import DRIVERS, TIMEOUT, Settings, UnusableError
from tffs.testing.spec.outcomes import FAILED, PASSED, Result

if TYPE_CHECKING:
    from tffs.testing.report import Progress
    from tffs.testing.spec.catalog import Case

_INTERRUPTED = 130


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("uris", nargs="+", metavar="URI", help="where to work, in a new directory that is then removed")
    parser.add_argument(
        "--driver",
        choices=DRIVERS,
        help="abi calls the function tables and needs no TensorFlow (the default); tensorflow goes through TensorFlow",
    )
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that provides the scheme; may be repeated",
    )
    parser.add_argument(
        "--load",
        dest="libraries",
        action="append",
        default=[],
        metavar="LIBRARY.so",
        help="a native plugin for TensorFlow to load; may be repeated",
    )
    parser.add_argument(
        "-k", dest="expression", default="", metavar="EXPR", help="choose cases, as in 'glob or rename'"
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON, and nothing else, on stdout")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the results as JUnit XML")
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help=f"a step that takes longer is a hang (default {TIMEOUT:.0f})"
    )


def run(arguments: argparse.Namespace) -> int:
    """0 with no failure, 1 with any or if nothing passed, and 2 for wrong use or storage that cannot be reached."""
    from tffs.testing import report
    from tffs.testing.run import selection
    from tffs.testing.spec import catalog

    try:
        settings = Settings.checked(arguments.driver, arguments.imports, arguments.libraries, arguments.timeout)
        if not (cases := selection.select(catalog.all_cases(), arguments.expression)):
            raise ValueError(f"no case matches -k {arguments.expression!r}; the areas are {', '.join(catalog.AREAS)}")
        if "" in arguments.uris:
            raise ValueError("a URI is empty")
        if arguments.junit:
            _check_writable(arguments.junit)
    except ValueError as error:
        print(f"tffs check: {error}", file=sys.stderr)
        return 2

    progress = report.Progress(sys.stderr)
    results: list[Result] = []
    errors: list[str] = []
    code = 0
    try:
        with _terminate_as_interrupt():
            for uri in dict.fromkeys(arguments.uris):
                code = max(code, _check(uri, settings, cases, progress, results, errors))
    except KeyboardInterrupt:
        errors.append("interrupted")
        code = _INTERRUPTED
    progress.end_line()
    if arguments.json:
        print(report.as_json(results, errors))
    elif results:
        encoding = sys.stdout.encoding or "utf-8"
        print(report.as_text(results).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    if arguments.junit:
        arguments.junit.write_bytes(report.as_junit(results, errors))
    for message in errors:
        print(f"tffs check: {message}", file=sys.stderr)
    return code


def _check(
    uri: str,
    settings: Settings,
    cases: "Sequence[Case]",
    progress: "Progress",
    results: list[Result],
    errors: list[str],
) -> int:
    from tffs.testing.run.runner import Runner

    runner, first = Runner(uri, settings), len(results)
    progress.say(f"{redact(uri)}: {len(cases)} cases, {settings.driver} driver")
    try:
        runner.start()
        if runner.refusal:
            progress.say(f"  It is read-only, so it is checked on the data that it holds: {runner.refusal}")
        for case in cases:
            results.append(runner.run(case))
            progress.add(results[-1])
    except UnusableError as error:
        errors.append(f"{redact(uri)}: {error}")
        return 2
    except KeyboardInterrupt:
        progress.say("Interrupted. Removing the directory; interrupt again to leave it.")
        raise
    finally:
        runner.close()
        for warning in runner.warnings:
            progress.say(f"tffs check: warning: {warning}")
    outcomes = {result.outcome for result in results[first:]}
    if not outcomes & {PASSED, FAILED}:
        errors.append(f"{redact(uri)}: no case passed")
    return 0 if PASSED in outcomes and FAILED not in outcomes else 1


def _check_writable(path: Path) -> None:
    """Before the run, so that a mistyped path does not cost its results."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {cause_of(error)}") from None


@contextlib.contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A CI job that is cancelled gets SIGTERM, and should clean up too."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield
