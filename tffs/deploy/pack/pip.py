"""Running pip and the other programs that packing needs."""

import atexit
import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path

from tffs.errors import CommandError, redact

Word = str | Path


def call(failure: str, command: Sequence[Word], **environment: str) -> None:
    """Run a program quietly. If it fails, the error is `failure` and the end of its output."""
    try:
        result = subprocess.run(
            command,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise CommandError(f"{failure}: {command[0]}: {error.strerror}") from error
    if result.returncode:
        output = "\n".join(result.stdout.strip().splitlines()[-40:]) or f"exit code {result.returncode}"
        raise CommandError(f"{failure}:\n{textwrap.indent(redact(output), '    ')}")


def pip(failure: str, *arguments: Word) -> None:
    # pip is never asked to change the environment here, so it has no reason to insist on a virtual one.
    command = [*_pip_command(), "--quiet", "--no-input", "--disable-pip-version-check", *arguments]
    call(failure, command, PIP_REQUIRE_VIRTUALENV="0")


@functools.cache
def _pip_command() -> list[Word]:
    """Find a pip. An environment made by uv has none, but its Python nearly always carries one for `venv`."""
    if (installed := importlib.util.find_spec("pip")) and installed.origin:
        return [sys.executable, Path(installed.origin).parent]  # Unlike `-m`, this keeps the cwd off `sys.path`.
    for folder in (sysconfig.get_config_var("WHEEL_PKG_DIR"), f"{sysconfig.get_path('stdlib')}/ensurepip/_bundled"):
        if folder and (wheels := sorted(Path(folder).glob("pip-*.whl"))):
            # Run from the archive, it would be compiled afresh by each of the five or so processes that use it.
            unpacked = tempfile.mkdtemp(prefix="tffs-pip-")
            atexit.register(shutil.rmtree, unpacked, ignore_errors=True)
            shutil.unpack_archive(wheels[-1], unpacked, "zip")
            return [sys.executable, Path(unpacked, "pip")]
    if other := shutil.which("pip3") or shutil.which("pip"):
        return [other, "--python", sys.executable]
    raise CommandError(f"packing needs pip, and {sys.executable} has none; install it, as with `uv pip install pip`")
