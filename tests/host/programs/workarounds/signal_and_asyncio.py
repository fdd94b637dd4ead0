"""Sets and reads back signal handlers, directly and through asyncio."""

import asyncio
import signal

import tensorflow as tf

from tests.host.job import ROOT
from tests.host.stage import Hooked, finish, register

register(Hooked(lambda method, path: method == "write" and signal.raise_signal(signal.SIGUSR1)))
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
assert signal.signal(signal.SIGTERM, print) is signal.SIG_DFL
assert signal.signal(signal.SIGTERM, signal.SIG_IGN) is print


async def main():
    seen, arrived = [], asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, lambda: (seen.append(1), arrived.set()))
    tf.io.write_file(f"{ROOT}/data", "text")
    await arrived.wait()
    await asyncio.sleep(0.1)
    return len(seen)


finish(seen=asyncio.run(main()))
