"""Ends with files open, one of which the store refuses. The argument says how it ends."""

import contextlib
import sys

from tests.host.job import NATIVE, ROOT, GFile
from tests.host.stage import Hooked, register


def refuse(method, path):
    if method == "write" and path.endswith("bad"):
        raise PermissionError("refused")


register(Hooked(refuse))
files = [GFile(f"{ROOT}/{name}", "w") for name in ("bad", "good")]
files.append(open(f"{NATIVE}/text", "w"))  # noqa: SIM115 (Python must still close it)
for file in files:
    file.write("text")
if sys.argv[1] == "raise":
    raise ValueError("planted")
if sys.argv[1] == "caught":
    with contextlib.suppress(SystemExit):
        sys.exit(3)
if sys.argv[1].isdigit():
    sys.exit(int(sys.argv[1]))
