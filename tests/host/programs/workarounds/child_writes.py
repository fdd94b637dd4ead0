"""Writes in a forked child to a file that the parent opened."""

import os

from tests.host.job import ROOT, GFile
from tests.host.stage import finish, register

register()
file = GFile(f"{ROOT}/text", "w")
file.write("parent")
if not (pid := os.fork()):
    file.write("child")
    finish(child="was told that its write worked")
os.waitpid(pid, 0)
finish()
