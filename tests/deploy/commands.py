"""Running the `tffs` command and long-lived programs, and making environments for them."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tffs.deploy.pack.dependencies import is_tensorflow

PROGRAMS = Path(__file__).with_name("programs")


def call(*command, env=None, cwd="/", code=0):
    """Run a program outside the checkout. `code` is the exit code that it must give."""
    result = subprocess.run(
        list(map(str, command)), env=os.environ | (env or {}), cwd=cwd, capture_output=True, text=True, timeout=400
    )
    assert result.returncode == code, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def tffs(*arguments, python=sys.executable, **options):
    return call(python, "-m", "tffs", *arguments, **options)


def pip_install(python, *arguments, **options):
    return call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *arguments, **options)


class Background:
    """A program that runs until the block ends, and is then killed."""

    def __init__(self, *command, env=None):
        self._log = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)), env=os.environ | (env or {}), cwd="/", stdout=self._log, stderr=self._log
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        self._log.close()

    @property
    def output(self):
        return Path(self._log.name).read_text()

    def until(self, condition):
        """The first true value of `condition()`."""
        deadline = time.monotonic() + 300
        while True:
            has_ended = self.process.poll() is not None
            with contextlib.suppress(OSError):  # A server that does not listen yet.
                if value := condition():
                    return value
            assert not has_ended and time.monotonic() < deadline, self.output
            time.sleep(0.1)

    def until_it_says(self, text):
        self.until(lambda: text in self.output)


def empty_environment(folder):
    """The interpreter of a new environment, which has not even pip."""
    venv.create(folder, symlinks=True)
    return folder / "bin/python"


def site_of(python):
    (site,) = python.parents[1].glob("lib/python*/site-packages")
    return site


def tensorflow_environment(folder):
    """The interpreter of a new environment with TensorFlow and what it requires, as links to the ones here."""
    python = empty_environment(folder / "environment")
    links = folder / "links"  # Outside the environment, so that pip leaves the originals alone.
    links.mkdir()
    for path in _tensorflow_files():
        (links / path.name).symlink_to(path)
    (site_of(python) / "tensorflow.pth").write_text(f"{links}\n")
    return python


@functools.cache
def _tensorflow_files():
    installed = {canonicalize_name(found.name): found for found in metadata.distributions()}
    pending, needed = list(filter(is_tensorflow, installed)), set()
    while pending:
        if (name := pending.pop()) in installed and name not in needed:
            needed.add(name)
            wanted = map(Requirement, installed[name].requires or ())
            pending += [canonicalize_name(r.name) for r in wanted if not r.marker or r.marker.evaluate({"extra": ""})]
    records = ((name, installed[name].read_text("RECORD").splitlines()) for name in needed)
    tops = {(name, line.split(",")[0].split("/")[0]) for name, lines in records for line in lines}
    return {installed[name].locate_file(top) for name, top in tops if top not in ("..", "__pycache__")}


def install_plugin(folder, package, entry_points, source):
    """Make `folder`, once it is on PYTHONPATH, hold an installed package of one module."""
    info = folder / f"{package}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[tffs.schemes]\n{entry_points}\n")
    (folder / f"{package}.py").write_text(source)
    return {"PYTHONPATH": str(folder)}
