"""Programs for test_processes.py: `python -m tests.core.cache.worker NAME ARGUMENT...`. None imports TensorFlow."""

import os
import random
import sys
import threading

import tffs
from tests.core.cache.jobs import MIB, ByReadInto, Named, filled, wait_until
from tests.support.schemes import Scheme, noise

SIZES = [9, 5000, 300_000, MIB, 2 * MIB + 7]
NAMES = [f"data/{index}" for index in range(30)]


def content_of(name, version):
    """A file begins with its version, and has the same size in each, so that only its bytes tell them apart."""
    size = SIZES[NAMES.index(name) % len(SIZES)]
    return (version.to_bytes(8, "little") + noise(4099, f"{name} {version}") * (size // 4099 + 1))[:size]


class OnDisk(Named, tffs.ObjectStore):
    """A remote store that is a folder, whose files are replaced by renaming."""

    def __init__(self, folder):
        self._folder = folder

    def stat(self, key):
        return self.read_into(key, 0, memoryview(bytearray()))[1]

    def read_into(self, key, offset, buffer):
        if key not in NAMES:
            raise FileNotFoundError(key)
        with open(f"{self._folder}/{key}", "rb") as file:
            stat = tffs.Stat(size=os.fstat(file.fileno()).st_size, version=file.read(8).hex())
            return os.preadv(file.fileno(), [buffer], offset), stat

    def scan(self, prefix):
        return [(key, self.stat(key)) for key in NAMES if key.startswith(prefix)]


def read_for_ever(folder, max_size, seed):
    """Print `h` for a file that came from the disk, `m` for one that did not, and `a` for an aborted read."""
    chance = random.Random(seed)
    tffs.cache("lake://data", max_size=int(max_size), ttl=chance.choice([None, 0.2, 0]))
    job = Scheme(OnDisk(folder))
    while True:
        if chance.random() < 0.05:
            job.get_children("data")
        try:
            found = job.read(name := chance.choice(NAMES), step=chance.choice([100_000, 3 * MIB]))
        except tffs.StatusError as error:
            assert error.code is tffs.Code.ABORTED, error
            os.write(1, b"a")
        else:
            assert found == content_of(name, int.from_bytes(found[:8], "little")), f"wrong bytes in {name}"
            os.write(1, b"h" if tffs.stats(reset=True)["lake"]["read"]["hits"] else b"m")


def _job_with_stalled_prefetch():
    store, stalled = filled(ByReadInto, dict.fromkeys(NAMES, b"content")), []
    read, parent = store.range, os.getpid()

    def stall(key, *arguments):
        if key != NAMES[0] and os.getpid() == parent:
            stalled.append(key)
            threading.Event().wait()
        return read(key, *arguments)

    store.range = stall
    tffs.cache("lake://data")
    (job := Scheme(store, timeout=3600)).get_children("data")
    job.read(NAMES[0])
    wait_until(lambda: stalled)
    return job


def exit_during_prefetch():
    _job_with_stalled_prefetch()
    print("done")


def fork_during_prefetch():
    reader = (job := _job_with_stalled_prefetch()).open(NAMES[0])
    if not (child := os.fork()):
        assert reader.fill(0, memoryview(bytearray(100))) == len(b"content")
        assert [job.read(name) for name in NAMES] == [b"content"] * len(NAMES)
        print("done", flush=True)
        os._exit(0)
    os.waitpid(child, 0)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
