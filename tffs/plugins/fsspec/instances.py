"""The instances of one fsspec filesystem: lending them, with no stale listing, and translating what they raise."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.dircache import DirCache

import tffs
from tffs.plugins.fsspec import errors, traits
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.fsspec.pool import InstancePool, SharedInstance
from tffs.plugins.fsspec.quirks import Quirks, quirks_of
from tffs.plugins.network.sequential_reader import Cursor

_first_use: dict[Quirks, int] = {}
"""For each library, the process whose threads and connections it holds."""


class Instances:
    def __init__(self, factory: Factory) -> None:
        self.factory, self.quirks = factory, quirks_of(factory.kind)
        self._prepare_library()
        # An asynchronous filesystem works on one loop, so threads can share it. A wrapper may hide one that is not.
        is_wrapper = any(isinstance(value, AbstractFileSystem) for value in factory.keywords.values())
        is_asynchronous = factory.kind.async_impl and not is_wrapper and "target_protocol" not in factory.keywords
        self._own_mapping = _mapping_of(factory.kind if factory.given is None else factory.given)
        connect = partial(factory.new, **self.quirks.default_keywords)
        with self._translating():
            self.first = connect() if is_asynchronous else factory.given_or_new()
        self._own_mapping = self._own_mapping or _mapping_of(self.first)
        # A subclass may have added state that is not safe.
        is_shared = is_asynchronous or (self.quirks.is_thread_safe and not self._is_extended())
        self._pool = (SharedInstance if is_shared else InstancePool)(connect, self.translate, first=self.first)

    @contextlib.contextmanager
    def borrow(self, *, forget_listings: bool = True) -> Iterator[Any]:
        with self._translating(), self._pool.borrow() as fs:
            if self.quirks.before_call:
                self.quirks.before_call(fs)
            if forget_listings:
                _forget_listings(traits.unwrapped(fs))
            yield fs

    def open(self, open_file: Callable[[Any], Any]) -> Cursor:
        """A file that stays open on the instance that opened it."""
        with self._translating():
            return self._pool.open(open_file)

    def translate(self, error: Exception) -> Exception:
        if self._own_mapping and isinstance(own := self._own_mapping(error), Exception) and own is not error:
            return errors.as_built_in(own)
        return errors.translate(error)

    def has_overridden(self, method: str) -> bool:
        """Whether a subclass of a library's filesystem defines this method again."""
        return len(traits.implementations(self.first, method)) > 1

    def _is_extended(self) -> bool:
        return any(map(self.has_overridden, ("info", "ls", "open", "cat_file")))

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (translated := self.translate(error)) is error:
                raise
            raise translated from error

    def _prepare_library(self) -> None:
        quirks = self.quirks
        if _first_use.setdefault(quirks, os.getpid()) == os.getpid():
            return
        if not quirks.survives_fork:
            raise tffs.StatusError(
                tffs.Code.FAILED_PRECONDITION,
                f"{self.factory.kind.__name__} would hang in a process that was forked after its first use; start the "
                "process with multiprocessing's method 'spawn'",
            )
        if quirks.after_fork:
            quirks.after_fork()
        _first_use[quirks] = os.getpid()


def _mapping_of(owner: Any) -> Callable[[Exception], object] | None:
    """The `translate_error` that a user gave the filesystem. A plain method cannot be called without an instance."""
    if inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, "translate_error", None)):
        return None
    return getattr(owner, "translate_error", None)


def _forget_listings(fs: Any) -> None:
    # Any other kind of `dircache` may be the backend's only index, so the backend decides what to drop.
    if isinstance(fs.dircache, DirCache):
        fs.dircache.clear()
    fs.invalidate_cache()
