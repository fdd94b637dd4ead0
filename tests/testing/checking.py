"""Running `tffs check` and pytest as a user does, and reading its results."""

import json
import os
import subprocess
import sys
import textwrap

from tests.support.processes import CHECKOUT

SCHEMES = ("--import", "tests.testing.schemes")

# The whole suite runs once for each distinct backend. A variant of one runs the cases that can tell it apart, which
# these expressions for `-k` choose.

COSTLY = "more_than_1000 or random_operations"
"""These two cases make about half of all the requests."""

CARRYING_BYTES = f"(reads or writes or scale or cost or faults or methods or process or names) and not ({COSTLY})"
"""For another transport or TLS. They carry names and bytes, and do not decide what a path or a listing means."""

ONLY_IN_TENSORFLOW = "workloads or process or threads"
"""For the tensorflow driver, whose other cases reach a plugin in the same way as those of the abi driver."""

NO_AWS_RETRIES = {"AWS_RETRY_MODE": "standard", "AWS_MAX_ATTEMPTS": "1"}
"""Without these variables, tensorflow-io's client retries until an outage is over."""


def command(*arguments, python=sys.executable):
    return [python, "-m", "tffs", "check", *map(str, arguments)]


def check(*arguments, env=None, python=sys.executable, cwd=CHECKOUT):
    return subprocess.run(
        command(*arguments, python=python), env=os.environ | (env or {}), cwd=cwd, capture_output=True, text=True
    )


def run_pytest(folder, source, *arguments):
    (folder / "test_theirs.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:hypothesispytest", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


class Report:
    def __init__(self, *arguments, **keywords):
        finished = check(*arguments, "--json", **keywords)
        self.code, self.stderr = finished.returncode, finished.stderr
        self.results = json.loads(finished.stdout)["results"]

    def cases(self, outcome):
        """The message of each case that has this outcome."""
        return {result["case"]: result["message"] for result in self.results if result["outcome"] == outcome}

    def assert_no_failure(self):
        failures = "\n\n".join(f"{case}\n{message}" for case, message in self.cases("failed").items())
        assert self.code == 0, f"{failures}\n{self.stderr}"
        assert "warning" not in self.stderr
