"""Ends with a file open, on a plugin whose client is closed by `weakref.finalize`."""

import weakref

from tests.host.job import ROOT, GFile
from tests.host.stage import Hooked, register

closed = []


def refuse_when_closed(method, path):
    if closed and method == "write":
        raise RuntimeError("the session is closed")


register(Hooked(refuse_when_closed))
weakref.finalize(register, closed.append, True)
file = GFile(f"{ROOT}/text", "w")
file.write("text")
