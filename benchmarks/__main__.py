"""Run the benchmark against one MinIO that speaks TLS, and print its tables as Markdown."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import report
from benchmarks.groups import GROUPS, SLOW_LINK, Group
from tests.support import certificates, environment, s3_servers
from tests.support.processes import CHECKOUT, free_port, server, tensorflow_io_python


@contextlib.contextmanager
def links() -> Iterator[dict[str, dict[str, str]]]:
    """Start and fill the store. Yields the environment variables that reach it through each link."""
    with tempfile.TemporaryDirectory() as folder, s3_servers.minio(certificates.issue(Path(folder))) as minio:
        run("seeding", ["benchmarks.workloads", "seed"], minio.env)
        slow = s3_servers.S3Server(free_port(), minio.ca_file)
        with server([sys.executable, CHECKOUT / "benchmarks/slowlink.py", slow.port, minio.port], slow.port):
            yield {"fast": minio.env, "slow": slow.env | {"BENCHMARK_COUNTER": f"http://127.0.0.1:{slow.port}"}}


def run(contender: str, arguments: list[str], env: dict[str, str]) -> list[report.Measurement]:
    python = tensorflow_io_python() if contender in (report.PEER, report.OLD) else sys.executable
    if contender == report.PEER:
        env = env | {"S3_VERIFY_SSL": "0"}  # tensorflow-io has no setting for a private CA.
    command = [python, "-m", *arguments]
    result = subprocess.run(command, env=os.environ | env, cwd=CHECKOUT, capture_output=True, text=True)
    # tensorflow-io aborts as the process exits, after its work is done and checked.
    if result.returncode and (contender != report.PEER or "Traceback" in result.stderr):
        sys.exit(f"{contender} failed with code {result.returncode}:\n{result.stderr}")
    return [json.loads(line) | {"contender": contender} for line in result.stdout.splitlines() if line.startswith("{")]


def run_group(group: Group, runs: int, skipped: list[str], env: dict[str, str]) -> list[report.Measurement]:
    commands = {contender: module.split() for contender, module in group.contenders.items() if contender not in skipped}
    measurements = []
    for number in range(1, runs + 1):
        for contender, command in commands.items():
            if rows := [row for row in group.rows if (contender, row) != (report.PEER, group.slow_for_peer)]:
                print(f"{group.name}, run {number} of {runs}: {contender}", file=sys.stderr)
                measurements += run(contender, [*command, *rows], env)
    if group.slow_for_peer in group.rows and report.PEER in commands:
        print(f"{group.slow_for_peer}, all runs at once: {report.PEER}", file=sys.stderr)
        with ThreadPoolExecutor(runs) as pool:
            command = [*commands[report.PEER], group.slow_for_peer]
            for each in pool.map(lambda _: run(report.PEER, command, env), range(runs)):
                measurements += each
    return measurements


def parse_arguments() -> argparse.Namespace:
    names = {group.name: list(group.rows) for group in GROUPS}
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="groups and their rows:\n" + "\n".join(f"  {name}: {' '.join(rows)}" for name, rows in names.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    contenders = sorted({contender for group in GROUPS for contender in group.contenders})
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only these groups or rows")
    parser.add_argument("--runs", type=int, help="how often to measure each row; default: 3, or 7 on the fast link")
    parser.add_argument("--skip", action="append", default=[], choices=contenders, help="leave out a contender")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups on the slow link in this file")
    parser.add_argument("--page", type=Path, help="replace the tables under the groups' headings in this Markdown file")
    parser.add_argument("--json", type=Path, help="keep every measurement in this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.names).difference(names, *names.values()):
        parser.error(f"no group or row is named {', '.join(sorted(unknown))}; --help lists them")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    environment.isolate()
    groups = [group.only(arguments.names) for group in GROUPS]
    groups = [group for group in groups if group.rows]
    measurements: list[report.Measurement] = []
    with links() if any(group.link for group in groups) else contextlib.nullcontext({}) as env_of:
        for group in groups:
            measurements += run_group(group, arguments.runs or group.runs, arguments.skip, env_of.get(group.link, {}))
            results = report.Results(measurements)
            tables = group.tables(results, group.rows)
            print(f"## {group.heading}\n\n{tables}\n", flush=True)
            if arguments.page:
                arguments.page.write_text(report.with_tables(arguments.page.read_text(), group.heading, tables))
            if arguments.chart and group.name == SLOW_LINK.name:
                report.draw(results, group.rows, arguments.chart)

    if arguments.json:
        arguments.json.write_text(json.dumps(measurements))
    if shortfalls := [shortfall for group in groups for shortfall in results.shortfalls(group.rows)]:
        print("Short of the target:", ", ".join(shortfalls))
    return bool(shortfalls)


sys.exit(main())
