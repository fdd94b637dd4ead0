"""Presses Ctrl-C during a write that a deferred SIGTERM handler makes."""

import os
import signal
import time

import tensorflow as tf

from tests.host.job import ROOT
from tests.host.stage import Hooked, finish, register

signals = {"first": signal.SIGTERM, "second": signal.SIGINT}


def send(method, path):
    if number := method == "write" and signals.pop(os.path.basename(path), None):
        os.kill(os.getpid(), number)
        time.sleep(0.2)


register(Hooked(send))


def save(*_):
    try:
        tf.io.write_file(f"{ROOT}/second", "text")
        for _ in range(1000):
            time.sleep(0.01)
    except KeyboardInterrupt:
        finish(arrived=True)
    finish(arrived=False)


signal.signal(signal.SIGTERM, save)
tf.io.write_file(f"{ROOT}/first", "text")
time.sleep(60)
