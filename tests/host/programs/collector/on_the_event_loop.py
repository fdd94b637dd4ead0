"""Collects an open file on the event loop that the plugin needs."""

import asyncio
import gc
import threading

from tests.host.job import ROOT, GFile
from tests.host.stage import Hooked, abandon, register

gc.disable()
loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


async def call(function):
    function()


register(Hooked(lambda *_: asyncio.run_coroutine_threadsafe(call(bool), loop).result()), timeout=600)
file = GFile(f"{ROOT}/text", "w")
file.write("text")
abandon(file)
del file
asyncio.run_coroutine_threadsafe(call(gc.collect), loop).result()
