"""Stores that name their endpoint, and jobs that read them through the cache."""

import os
import time

import tffs
from tests.core.stores import Plain, Rich
from tests.support.schemes import Scheme
from tffs.core.cache import access, settings
from tffs.core.cache.disk import ledger
from tffs.core.cache.disk.folder import Folder, folder_at

MIB = 1 << 20


class Named:
    endpoint = "one"

    def __tffs_endpoint__(self, path):
        return self.endpoint


class ByRead(Named, Plain):
    pass


class ByReadInto(Named, Rich):
    pass


class ByHandle(Named, Plain):
    """Like a file that is overwritten in place, a handle reads whatever the key holds now."""

    def open_reader(self, key):
        self.note("open")
        return _Handle(self, key)


class _Handle:
    def __init__(self, store, key):
        self.store, self.key = store, key

    def read_into(self, offset, buffer):
        data = self.store.range(self.key, offset, len(buffer))[0]
        buffer[: len(data)] = data
        return len(data)

    def close(self):
        pass


KINDS = [ByRead, ByReadInto, ByHandle]


def filled(kind, files):
    store = kind()
    for key, content in files.items():
        store[key] = content
    return store


def new_job(store, prefix="lake://data", **keywords):
    """A scheme that knows no more than a new process would."""
    settings.replace("call", [])
    folder_at.cache_clear()
    tffs.cache(prefix, **{"prefetch": False} | keywords)
    store.calls.clear()
    store.fetched.clear()
    return Scheme(store)


def blocks_in(directory):
    return sorted(path for path in directory.glob("*/*/*") if path.is_file())


def space_in(directory):
    return sum(path.stat().st_blocks * 512 for path in directory.rglob("*") if path.is_file())


def fill_with_old_entries(directory, count):
    """Make a cache folder with that many blocks of other jobs, and return its size."""
    folder = Folder(str(directory))
    for shard in range(ledger.SHARDS):
        os.makedirs(f"{folder.root}/{shard:02x}")
    for _ in range(count):
        with open(ledger.path_of(folder.root, f"{os.urandom(16).hex()}-0"), "wb", buffering=0) as file:
            file.truncate(100)
    with ledger.locked(folder.root) as counts:
        return counts.used


def wait_until(condition):
    until = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < until
        time.sleep(0.005)


def wait_for_prefetch(job):
    """Until no prefetch is running. One that ends begins the next on its own thread, hence the second look."""
    prefetcher = access.covering(*job.operations.locate("lake://data")).prefetcher
    wait_until(lambda: not prefetcher._survey.running)
    wait_until(lambda: not prefetcher._running and not (prefetcher._queue and prefetcher._may_start()))
    time.sleep(0.02)
    if prefetcher._running:
        wait_for_prefetch(job)
