"""Workloads that need no server: `local://` beside native files, and a minimal plugin with 30 ms of latency.

Each prints two lines, `NAME/baseline` and `NAME/tffs`.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

import tffs
import tffs.abi
from benchmarks.measure import beside_busy_thread, measure
from benchmarks.workloads import RECORD, records, total_bytes, untuned, weights


class Distant(tffs.ObjectStore):
    """Local files behind the latency and the rate of the slow link. It takes no shortcut."""

    def stat(self, key: str) -> tffs.Stat:
        time.sleep(0.03)
        return tffs.Stat(size=os.path.getsize(f"/{key}"))

    def read(self, key: str, offset: int, size: int) -> bytes:
        time.sleep(0.03 + size / 85e6)
        with open(f"/{key}", "rb") as file:
            return os.pread(file.fileno(), size, offset)


class Unaided:
    """The same plugin in bare tables, which pass each of TensorFlow's reads straight on."""

    def new_random_access_file(self, uri: str) -> "Unaided":
        self.key = uri.partition(":///")[2]
        return self

    def read(self, offset: int, size: int) -> bytes:
        return Distant().read(self.key, offset, size)


def read_records(root: str, name: str = "large", count: int = 2560) -> Iterator[None]:
    yield
    size = total_bytes(tf.data.TFRecordDataset(f"{root}/{name}"))
    yield
    assert size == count * RECORD


def read_with_traced_function(root: str) -> Iterator[None]:
    dataset = untuned(tf.data.TFRecordDataset(f"{root}/large"))
    read = tf.function(lambda: dataset.reduce(0, lambda n, x: n + tf.strings.length(x))).get_concrete_function()
    yield
    size = read()
    yield
    assert size == 2560 * RECORD


def read_beside_busy_thread(root: str) -> Iterator[None]:
    return beside_busy_thread(read_with_traced_function(root))


def save_checkpoint(root: str) -> Iterator[None]:
    checkpoint = tf.train.Checkpoint(w=weights())
    tf.io.gfile.makedirs(f"{root}/saved")
    yield
    checkpoint.write(f"{root}/saved/c")
    yield
    assert tf.io.gfile.stat(f"{root}/saved/c.data-00000-of-00001").length > 256 << 20
    tf.io.gfile.rmtree(f"{root}/saved")


def restore_checkpoint(root: str) -> Iterator[None]:
    restored = [tf.Variable(tf.zeros(1 << 20)) for _ in range(64)]
    yield
    tf.train.Checkpoint(w=restored).read(f"{root}/c").assert_consumed()
    yield
    assert np.array_equal(restored[-1], weights()[-1])


def write_small_records(root: str) -> Iterator[None]:
    record = bytes(100)
    yield
    with tf.io.TFRecordWriter(f"{root}/written") as writer:
        for _ in range(200_000):
            writer.write(record)
    yield
    assert tf.io.gfile.stat(f"{root}/written").length == 200_000 * 116
    tf.io.gfile.remove(f"{root}/written")


LOCAL = [read_records, save_checkpoint, restore_checkpoint, write_small_records, read_beside_busy_thread]


def main(*names: str) -> None:
    tffs.register("local")
    tffs.register("distant", Distant)
    tffs.register("unaided", tffs.abi.Tables(Unaided()))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "large").write_bytes(records(2560))
        Path(folder, "medium").write_bytes(records(640))
        tf.train.Checkpoint(w=weights()).write(f"{folder}/c")
        sides = {"baseline": folder, "tffs": f"local://{folder}"}
        for workload in LOCAL:
            if workload.__name__ in names:
                for root in sides.values():  # Whichever side went first would pay for TensorFlow's warm-up.
                    list(workload(root))
                for side, root in sides.items():
                    measure(f"{workload.__name__}/{side}", workload(root))
        if "minimal_plugin" in names:
            for side, scheme in (("baseline", "unaided"), ("tffs", "distant")):
                measure(f"minimal_plugin/{side}", read_records(f"{scheme}://{folder}", "medium", 640))


if __name__ == "__main__":
    main(*sys.argv[1:])
