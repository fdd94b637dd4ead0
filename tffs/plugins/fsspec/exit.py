"""Keeping an asynchronous fsspec filesystem usable until the last file is published, and harmless after a fork."""

import asyncio
import concurrent.futures
import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def keep_open_at_exit(fs: Any) -> None:
    """Backends close their session at exit, perhaps before tffs has published.

    In a forked child, where the loop has no thread, adlfs would wait for that for ever.
    """
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        if (held := finalizer.peek()) and held[0] is fs:
            finalizer.atexit = False


@functools.cache
def keep_loop_working_at_exit(loop: asyncio.AbstractEventLoop) -> None:
    """Third-party backends stay on fsspec's loop. Some take no other, and one that blocks would stall all schemes."""
    loop.set_default_executor(_LastingExecutor(thread_name_prefix="asyncio"))


class _LastingExecutor(concurrent.futures.ThreadPoolExecutor):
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
