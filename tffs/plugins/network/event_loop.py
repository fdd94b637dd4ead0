"""Keeping an asynchronous fsspec filesystem usable until the last file is published, and harmless after a fork."""

import asyncio
import concurrent.futures
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import tffs

T = TypeVar("T")

_POLL_SECONDS = 0.2


class _Threads(concurrent.futures.ThreadPoolExecutor):
    """Its base class refuses work once Python has begun to exit, and asyncio needs it to look up a host's address."""

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> concurrent.futures.Future[T]:
        try:
            return super().submit(function, *arguments, **keywords)
        except RuntimeError:
            if threading.main_thread().is_alive():
                raise
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        try:
            future.set_result(function(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future


_prepared: "weakref.WeakSet[asyncio.AbstractEventLoop]" = weakref.WeakSet()


def keep_through_exit(fs: Any) -> None:
    if fs.loop not in _prepared:
        _prepared.add(fs.loop)
        fs.loop.set_default_executor(_Threads(thread_name_prefix="asyncio"))
    # Backends close their session at exit, perhaps before tffs has published. In a forked child, where the loop has no
    # thread, adlfs would wait for that for ever.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        if (held := finalizer.peek()) and held[0] is fs:
            finalizer.atexit = False


def run(
    loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T], report: Callable[[], None] | None = None
) -> T:
    """Wait for a coroutine, and cancel it when the caller has given up. `report` passes its progress on to tffs."""
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        while not future.done():
            concurrent.futures.wait([future], min(tffs.io_timeout(), _POLL_SECONDS))
            if report:
                report()
        return future.result()
    finally:
        future.cancel()
