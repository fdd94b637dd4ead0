"""Print the table in docs/design/other-filesystems.md: `python -m tests.testing.table`. Failed cases go to stderr."""

import collections
import sys
import tempfile
import time

from tests.support import environment

environment.isolate()

from tests.support import s3_servers  # noqa: E402
from tests.support.processes import tensorflow_io_python  # noqa: E402
from tests.testing.checking import NO_AWS_RETRIES, Report  # noqa: E402
from tffs.testing.spec.outcomes import OUTCOMES  # noqa: E402


def row(label, driver, *arguments, **keywords):
    began = time.monotonic()
    report = Report(*arguments, "--driver", driver, **keywords)
    if report.code > 1 or "warning" in report.stderr:
        print(report.stderr, file=sys.stderr)
    for case in report.cases("failed"):
        print(f"{label} fails {case}", file=sys.stderr)
    counts = collections.Counter(result["outcome"] for result in report.results)
    cells = [label, driver, *(counts[outcome] for outcome in OUTCOMES), round(time.monotonic() - began)]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    print(f"| Filesystem | Driver | {' | '.join(OUTCOMES)} | Seconds |\n|---|---|{'--:|' * (len(OUTCOMES) + 1)}")
    with s3_servers.minio() as server, tempfile.TemporaryDirectory() as folder:
        bucket = f"s3://{server.new_bucket()}"
        for label, *arguments in (
            ("`local://`", f"local://{folder}"),
            ("`memory://`", "memory://"),
            ("`s3://`", bucket),
            ("`examples/sqlite_store.py`", "sqlite://", "--import", "examples/sqlite_store.py"),
            ("`examples/poems.py`", "poems://", "--import", "examples/poems.py"),
        ):
            for driver in ("abi", "tensorflow"):
                row(label, driver, *arguments, env=server.env)
        row("TensorFlow's local files", "tensorflow", folder)
        theirs = bucket, "--import", "tensorflow_io"
        row(
            "tensorflow-io's `s3://`",
            "tensorflow",
            *theirs,
            env=server.env | NO_AWS_RETRIES,
            python=tensorflow_io_python(),
        )


if __name__ == "__main__":
    main()
