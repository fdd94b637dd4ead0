"""Drops a writer that the store refuses. The argument says what else happens to its file."""

import contextlib
import sys

from tests.host.job import ROOT, GFile
from tests.host.stage import Hooked, register

is_down = True


def refuse(method, path):
    if method == "write" and is_down:
        raise PermissionError("refused")


def main():
    file = GFile(f"{ROOT}/dropped", "w")
    file.write("text")
    if sys.argv[1] in ("flush", "close"):
        with contextlib.suppress(Exception):
            getattr(file, sys.argv[1])()


register(Hooked(refuse))
main()
is_down = False
if sys.argv[1] in ("w", "a"):
    with GFile(f"{ROOT}/dropped", sys.argv[1]) as again:
        again.write("text")
