"""Writes under thousands of signals a second, and notes whether a handler ever ran inside a callback."""

import signal
import sys

from tests.host.job import ROOT
from tests.host.stage import finish, register, signal_after, write_records
from tffs.host.ffi import guard

register()
inside = []
signal.signal(signal.SIGUSR1, lambda *_: inside.append(bool(guard.innermost_callback(sys._getframe()))))
stop = signal_after(signal.SIGUSR1, 0, every=0.0002)
write_records(f"{ROOT}/data", 20_000)
stop()
finish(ran=bool(inside), inside=any(inside))
