"""Presses Ctrl-C while a file is being opened, whose upload then stalls."""

import os
import signal

from tests.host.job import ROOT, GFile
from tests.host.stage import Hooked, finish, register, stalling


class Plugin(Hooked(stalling, remote=True)):
    def stat(self, path):
        if once and path.endswith("stalled"):
            os.kill(os.getpid(), once.pop())
        return super().stat(path)


once = [signal.SIGINT]
register(Plugin, timeout=600)
try:
    with GFile(f"{ROOT}/stalled", "w") as file:
        file.write("text")
except KeyboardInterrupt:
    finish(arrived=True)
