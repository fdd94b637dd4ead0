"""Run every contender in turn against one MinIO behind a slow link, and report."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks import report
from tests.support import environment, s3_servers
from tests.support.processes import CHECKOUT, free_port, server, tensorflow_io_python


def contenders() -> dict[str, list[str]]:
    old = tensorflow_io_python()
    return {
        "tensorflow-io": [old, "-m", "benchmarks.workloads", "tensorflow_io"],
        "tffs-2.16": [old, "-m", "benchmarks.workloads", "tffs.auto"],
        "tffs": [sys.executable, "-m", "benchmarks.workloads", "tffs.auto"],
        "floor": [sys.executable, "-m", "benchmarks.floor"],
        "in-process": [sys.executable, "-m", "benchmarks.in_process"],
        "scaling": [sys.executable, "-m", "benchmarks.scaling"],
    }


def run(name: str, command: list[str], env: dict[str, str]) -> list[report.Row]:
    result = subprocess.run(command, env=os.environ | env, cwd=CHECKOUT, capture_output=True, text=True)
    # tensorflow-io aborts as the process exits, after its work is done and checked.
    if result.returncode and (name != "tensorflow-io" or "Traceback" in result.stderr):
        sys.exit(f"{name} failed with code {result.returncode}:\n{result.stderr}")
    return [json.loads(line) | {"contender": name} for line in result.stdout.splitlines() if line.startswith("{")]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help="only these")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--skip", action="append", default=[], choices=contenders(), help="leave out a contender")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups in this file")
    parser.add_argument("--json", type=Path, help="keep every measurement in this file")
    arguments = parser.parse_args()

    environment.isolate()
    rows: list[report.Row] = []
    with s3_servers.minio() as minio:
        run("seeding", [sys.executable, "-m", "benchmarks.workloads", "seed"], minio.env)
        link = s3_servers.S3Server(free_port())
        with server([sys.executable, CHECKOUT / "benchmarks/slowlink.py", link.port, minio.port], link.port):
            for number in range(1, arguments.runs + 1):
                for name, command in contenders().items():
                    if name not in arguments.skip:
                        print(f"run {number} of {arguments.runs}: {name}", file=sys.stderr)
                        rows += run(name, command + arguments.workloads, link.env)

    results = report.Results(rows)
    print(results.tables())
    if arguments.json:
        arguments.json.write_text(json.dumps(rows))
    if arguments.chart:
        results.draw(arguments.chart)
    if shortfalls := results.shortfalls():
        print("\nShort of the target:", ", ".join(shortfalls))
    return bool(shortfalls)


sys.exit(main())
