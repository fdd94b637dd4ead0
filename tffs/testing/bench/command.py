"""`tffs bench`: its arguments and its report."""

import argparse
import json
import sys
from collections.abc import Iterator
from typing import Any

from tffs.errors import redact_uri
from tffs.testing import command_line, report
from tffs.testing.run.runner import Runner
from tffs.testing.run.settings import UnusableError
from tffs.testing.spec.sandbox import MIB

_HEADINGS = ["workload", "times", "MB/s", "median ms", "slowest ms", "requests each"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("uri", metavar="URI", help="where to work, in a new directory that is then removed")
    command_line.add_scheme_arguments(parser, timeout=600)  # One step may upload the whole large file.
    parser.add_argument("--size", type=int, default=128, metavar="MIB", help="of the large file (default 128)")
    parser.add_argument("--files", type=int, default=100, metavar="N", help="how many small files (default 100)")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON, and nothing else, on stdout")


def run(arguments: argparse.Namespace) -> int:
    try:
        if not arguments.uri:
            raise ValueError("the URI is empty")
        if min(arguments.size, arguments.files) < 1:
            raise ValueError("--size and --files must be at least 1")
        runner = Runner(arguments.uri, command_line.settings_of(arguments), command="bench")
        with command_line.terminate_as_interrupt():
            figures = _measure(runner, arguments.size * MIB, arguments.files)
    except (ValueError, UnusableError) as error:
        print(f"tffs bench: {error}", file=sys.stderr)
        return command_line.UNUSABLE
    print(json.dumps(figures, indent=1) if arguments.json else "\n".join(_as_text(figures)))
    return 0


def _measure(runner: Runner, size: int, files: int) -> dict[str, Any]:
    uri, driver = redact_uri(runner.uri), runner.settings.driver
    print(f"Measuring {uri} with the {driver} driver.", file=sys.stderr)
    try:
        runner.start()
        if runner.refusal:
            print(f"It is read-only, so it is measured on the data that it holds: {runner.refusal}", file=sys.stderr)
        return {"uri": uri, "driver": driver, **runner.measure(size, files)}
    except KeyboardInterrupt:
        print("Interrupted. Removing the directory; interrupt again to leave it.", file=sys.stderr)
        raise
    finally:
        runner.close()
        for warning in runner.warnings:
            print(f"tffs bench: warning: {warning}", file=sys.stderr)


def _as_text(figures: dict[str, Any]) -> Iterator[str]:
    yield from report.aligned([_HEADINGS, *map(_cells, figures["workloads"])], str.rjust)
    if figures["advice"]:
        yield "\nOptional methods that would make the plugin faster:"
    for advice in figures["advice"]:
        yield f"  {advice['method']}(), for the {advice['workload']}: {advice['gain']}."


def _cells(row: dict[str, Any]) -> list[str]:
    return [
        row["name"],
        str(row["operations"]),
        f"{row['megabytes_per_second']:,.1f}" if row["bytes"] else "-",
        f"{row['median_seconds'] * 1e3:,.2f}",
        f"{row['slowest_seconds'] * 1e3:,.2f}",
        f"{sum(row['requests'].values()) / row['operations']:,.1f}" if row["requests"] else "-",
    ]
