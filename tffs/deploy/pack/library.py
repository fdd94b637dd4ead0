"""Compiling the shared library of the `so` format."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from tffs.deploy.pack import pip
from tffs.errors import CommandError

BOOT = "boot.py"
SITE = "site"

_SOURCES = Path(__file__).with_name("shim")


def file_name(package: str) -> str:
    return f"lib{package.replace('-', '_')}.so"


def check_tools() -> None:
    """Fail before any slow step if the library could not be compiled."""
    if sys.platform != "linux":
        raise CommandError("--format so works only on Linux; use a wheel or a bundle")
    if not shutil.which(compiler := _compiler()[0]):
        raise CommandError(f"--format so needs a C compiler, and {compiler} is not found; install gcc, or set CC")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise CommandError("--format so needs Python.h; install this Python's headers, such as python3-dev")


def build(library: Path) -> None:
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    constants = {"LIBPYTHON_NAME": name, "LIBPYTHON_PATH": f"{sysconfig.get_config_var('LIBDIR')}/{name}"}
    flags = ["-shared", "-fPIC", "-O2", "-s", "-pthread", f"-I{sysconfig.get_path('include')}"]
    flags += [f"-D{key}={_c_string(value)}" for key, value in constants.items()]
    pip.call("the C shim does not compile", [*_compiler(), *flags, _SOURCES / "shim.c", "-o", library, "-ldl"])
    shutil.copyfile(_SOURCES / BOOT, library.with_name(BOOT))


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "")) or [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
