"""Presses Ctrl-C once during a slow call and repeatedly during a stalled one, with a handler of its own."""

import signal

import tensorflow as tf

from tests.host.job import ROOT
from tests.host.stage import Hooked, finish, register, signal_after, stalling, tell

register(Hooked(stalling, remote=True), timeout=600)
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
signal_after(signal.SIGINT, 0.3)
tf.io.write_file(f"{ROOT}/slow", "text")
tell(seen=len(seen))
signal_after(signal.SIGINT, 0.3, every=0.3)
try:
    tf.io.write_file(f"{ROOT}/stalled", "text")
except tf.errors.CancelledError:
    finish(cancelled=True)
