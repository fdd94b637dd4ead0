"""Ends with two files open, one of which the store refuses."""

import sys

from tests.host.job import ROOT, GFile
from tests.host.stage import Hooked, register


def refuse(method, path):
    if method == "write" and path.endswith("bad"):
        raise PermissionError("refused")


register(Hooked(refuse))
files = [GFile(f"{ROOT}/{name}", "w") for name in ("bad", "good")]
for file in files:
    file.write("text")
sys.exit(3)
