"""Ends with a file open on a store that has stalled, and gets Ctrl-C while the exit waits for it."""

import os
import signal

from tests.host.job import ROOT, GFile
from tests.host.stage import Hooked, register, stalling


def interrupt_and_stall(method, path):
    if method == "write":
        os.kill(os.getpid(), signal.SIGINT)
    stalling(method, path)


register(Hooked(interrupt_and_stall, remote=True))
file = GFile(f"{ROOT}/stalled", "w")
file.write("text")
