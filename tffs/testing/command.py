"""`tffs check`: run the compliance suite on any scheme."""

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

from tffs.errors import cause_of, redact_uri
from tffs.testing import command_line, known_failures, report
from tffs.testing.run import selection
from tffs.testing.run.runner import Runner
from tffs.testing.run.settings import LISTING_SIZE, UnusableError
from tffs.testing.spec import catalog
from tffs.testing.spec.outcomes import FAILED, PASSED, Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("uris", nargs="+", metavar="URI", help="where to work, in a new directory that is then removed")
    command_line.add_scheme_arguments(parser)
    parser.add_argument(
        "-k", dest="expression", default="", metavar="EXPR", help="choose cases, as in 'glob or rename'"
    )
    parser.add_argument("-x", "--exitfirst", action="store_true", help="stop at the first failure that is not known")
    parser.add_argument(
        "--known-failures", type=Path, metavar="FILE", help="cases that may fail without failing the run, one on a line"
    )
    parser.add_argument("--reference", metavar="FOLDER", help="a local folder that holds what the URI should hold")
    parser.add_argument(
        "--listing-size",
        type=int,
        metavar="N",
        help=f"entries in the longest listing; give more than the store puts on a page (default {LISTING_SIZE})",
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON, and nothing else, on stdout")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the results as JUnit XML")
    parser.add_argument(
        "--stop-store", metavar="COMMAND", help="make outages with this shell command, and not by cutting connections"
    )
    parser.add_argument("--start-store", metavar="COMMAND", help="end an outage; it returns once the store answers")


def run(arguments: argparse.Namespace) -> int:
    """0 with no new failure, 1 with any or if nothing passed, and 2 for wrong use or a store that is down."""
    try:
        check = _Check(arguments)
    except ValueError as error:
        print(f"tffs check: {error}", file=sys.stderr)
        return command_line.UNUSABLE
    try:
        with command_line.terminate_as_interrupt():
            code = check.run_on_each(arguments.uris)
    except KeyboardInterrupt:
        check.errors.append("interrupted")
        code = command_line.INTERRUPTED
    check.report()
    return code


class _Check:
    """One run of the command. Making it checks the arguments."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.errors: list[str] = []
        self._arguments = arguments
        settings = command_line.settings_of(arguments).with_commands(arguments.stop_store, arguments.start_store)
        self._settings = settings.with_data(arguments.reference, arguments.listing_size)
        self._known = known_failures.read(arguments.known_failures)
        self._cases = selection.select(catalog.all_cases(), arguments.expression)
        self._progress = report.Progress(sys.stderr)
        self._results: list[Result] = []
        if not self._cases:
            raise ValueError(f"no case matches -k {arguments.expression!r}; the areas are {', '.join(catalog.AREAS)}")
        if "" in arguments.uris:
            raise ValueError("a URI is empty")
        if arguments.junit:
            _check_writable(arguments.junit)

    def run_on_each(self, uris: Sequence[str]) -> int:
        return max(self._run_on(uri) for uri in dict.fromkeys(uris) if not self._should_stop())

    def _should_stop(self) -> bool:
        return bool(self._arguments.exitfirst and self._results and self._results[-1].is_new_failure)

    def _run_on(self, uri: str) -> int:
        runner, first = Runner(uri, self._settings), len(self._results)
        self._progress.say(f"{redact_uri(uri)}: {len(self._cases)} cases, {self._settings.driver} driver")
        try:
            self._run_cases(runner)
        except UnusableError as error:
            self.errors.append(f"{redact_uri(uri)}: {error}")
            return command_line.UNUSABLE
        except KeyboardInterrupt:
            self._progress.say("Interrupted. Removing the directory; interrupt again to leave it.")
            raise
        finally:
            runner.close()
            for warning in runner.warnings:
                self._progress.say(f"tffs check: warning: {warning}")
        if any(result.is_new_failure for result in self._results[first:]):
            return 1
        if not any(result.outcome == PASSED for result in self._results[first:]):
            self.errors.append(f"{redact_uri(uri)}: no case passed")
            return 1
        return 0

    def _run_cases(self, runner: Runner) -> None:
        runner.start()
        if runner.refusal:
            self._progress.say(f"  It is read-only, so it is checked on the data that it holds: {runner.refusal}")
            if not self._settings.reference:
                self._progress.say("  Only --reference FOLDER can show files that are missing from every answer.")
        for case in self._cases:
            result = runner.run(case)
            result = dataclasses.replace(result, known=result.outcome == FAILED and case.name in self._known)
            self._results.append(result)
            self._progress.add(result)
            if self._should_stop():
                return

    def report(self) -> None:
        self._progress.end_line()
        if self._arguments.json:
            print(report.as_json(self._results, self.errors))
        elif self._results:
            encoding = sys.stdout.encoding or "utf-8"
            print(report.as_text(self._results).encode(encoding, "backslashreplace").decode(encoding), flush=True)
        if self._arguments.junit:
            self._arguments.junit.write_bytes(report.as_junit(self._results, self.errors))
        for message in (*known_failures.outdated(self._known, self._results), *self.errors):
            print(f"tffs check: {message}", file=sys.stderr)


def _check_writable(path: Path) -> None:
    """Before the run, so that a mistyped path does not cost its results."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {cause_of(error)}") from None
