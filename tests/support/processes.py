"""Running Python programs and servers as subprocesses, always with a deadline."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def run_python(code, *arguments, env=None, python=sys.executable, timeout=180, check=True, cwd=CHECKOUT):
    """Run source text in a new interpreter. `env` adds to this process's environment."""
    result = subprocess.run(
        [python, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or result.returncode == 0, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def missing(what):
    """Skip a test whose tool is not installed, except in CI, which must run them all."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed; `make tools` installs it")


def program(name):
    """The path of a program in .tools/ or on PATH."""
    folders = [*CHECKOUT.glob(".tools/*/bin"), *CHECKOUT.glob(".tools/*/node_modules/.bin")]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or shutil.which(name) or missing(name)


def tensorflow_io_python():
    """The interpreter of the environment with TensorFlow 2.16.2 and tensorflow-io."""
    python = CHECKOUT / ".envs/py3.10-tf2.16/bin/python"
    return str(python) if python.exists() else missing("the TensorFlow 2.16 environment")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def server(command, port, env=None, timeout=120):
    """Run a command until the block ends, once it listens on the loopback port."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + timeout
            while not _is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read()}")
                time.sleep(0.05)
            yield process
        finally:
            process.kill()
            process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
