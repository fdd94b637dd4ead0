"""Raises Ctrl-C inside the plugin. With the argument `thread`, another thread registers the scheme."""

import signal
import sys
import threading

import tensorflow as tf

from tests.host.job import ROOT, gfile
from tests.host.stage import Hooked, finish, register

once = [signal.SIGINT]
plugin = Hooked(lambda method, path: method == "write" and once and signal.raise_signal(once.pop()))
if "thread" in sys.argv:
    thread = threading.Thread(target=register, args=[plugin])
    thread.start()
    thread.join()
else:
    register(plugin)
try:
    tf.io.write_file(f"{ROOT}/data", "text")
except KeyboardInterrupt:
    finish(size=gfile.stat(f"{ROOT}/data").length)
