"""Writes, renames and reads back on 32 threads. The argument is the number of rounds."""

import concurrent.futures
import random
import sys

import tensorflow as tf

from tests.host.job import ROOT, SEED, GFile, chance, gfile
from tests.host.stage import register, tell

ROUNDS = int(sys.argv[1])

register()
shared = chance.randbytes(3 << 20)
tf.io.write_file(f"{ROOT}/shared", shared)


def work(worker):
    own, checked = random.Random(f"{SEED} {worker}"), 0
    for _ in range(ROUNDS):
        uri, start = f"{ROOT}/{worker}-{own.randrange(3)}", own.randrange(len(shared))
        content = shared[start : start + own.choice([0, 1, 1000, 70_000, 600_000])]
        with GFile(f"{uri}.new", "wb") as file:
            for offset in range(0, len(content) + 1, step := own.choice([999, 65_536, 10**6])):
                file.write(content[offset : offset + step])
                if own.random() < 0.01:
                    file.flush()
        gfile.rename(f"{uri}.new", uri, overwrite=True)
        assert (GFile(uri, "rb").read() if own.random() < 0.5 else tf.io.read_file(uri).numpy()) == content
        with GFile(f"{ROOT}/shared", "rb") as file:
            file.seek(start)
            assert file.read(len(content)) == content
        checked += 2 * len(content)
    return checked


with concurrent.futures.ThreadPoolExecutor(32) as pool:
    tell(checked=sum(pool.map(work, range(32))))
