"""Interrupts a failing write under the tool that the argument names: `coverage` or `debugger`."""

import bdb
import signal
import sys

import coverage
import tensorflow as tf

from tests.host.job import NATIVE, ROOT, GFile
from tests.host.stage import Hooked, finish, register


def hook(method, path):
    if method == "write":
        signal.raise_signal(signal.SIGINT)
        raise PermissionError


def after():
    return None


class Stepper(bdb.Bdb):
    def user_line(self, frame):
        if frame.f_code.co_filename == __file__:
            lines.add(frame.f_lineno)


register(Hooked(hook))
tf.io.write_file(f"{NATIVE}/warm", "")
lines, measure = set(), coverage.Coverage(data_file=None, include=[__file__], config_file=False)


def work():
    try:
        with GFile(f"{ROOT}/data", "w") as file:
            file.write("text")
    except KeyboardInterrupt:
        after()


if sys.argv[1] == "coverage":
    measure.start()
    work()
    measure.stop()
    lines = set(measure.get_data().lines(__file__))
else:
    Stepper().runcall(work)
finish(seen=[function.__code__.co_firstlineno + 1 in lines for function in (hook, after)])
