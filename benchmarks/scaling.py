"""The same work on s3:// at one and at ten times the size. Each prints two lines, `NAME/1` and `NAME/10`."""

import os
from collections.abc import Iterator

import tensorflow as tf

import tffs.auto  # noqa: F401
from benchmarks.measure import measure
from benchmarks.workloads import ROOT, put_all, total_bytes
from tffs.core.budget import budget

PIECE = os.urandom(1 << 20)
FOLDER = "scratch/scaling"


def scale_write(scale: int) -> Iterator[None]:
    yield
    with tf.io.gfile.GFile(f"{ROOT}/{FOLDER}/large", "wb") as file:
        for _ in range(256 * scale):
            file.write(PIECE)
    yield
    assert tf.io.gfile.stat(f"{ROOT}/{FOLDER}/large").length == 256 * scale * len(PIECE)


def scale_read(scale: int) -> Iterator[None]:
    yield
    size = total_bytes(tf.data.FixedLengthRecordDataset(f"{ROOT}/{FOLDER}/large", len(PIECE), buffer_size=len(PIECE)))
    yield
    assert size == 256 * scale * len(PIECE)


def scale_glob(scale: int) -> Iterator[None]:
    put_all({f"{FOLDER}/d{index // 100}/f{index}": b"x" for index in range(500 * scale)})
    yield
    found = tf.io.gfile.glob(f"{ROOT}/{FOLDER}/d*/f*")
    yield
    assert len(found) == 500 * scale


def scale_rmtree(scale: int) -> Iterator[None]:
    yield
    tf.io.gfile.rmtree(f"{ROOT}/{FOLDER}")
    yield
    assert not tf.io.gfile.exists(f"{ROOT}/{FOLDER}")


def main() -> None:
    assert tf.io.gfile.exists(f"{ROOT}/small/000.bin"), "seed the bucket first"
    for scale in (1, 10):
        for workload in (scale_write, scale_read, scale_glob, scale_rmtree):  # Each needs what the last one left.
            budget.peak = 0
            measure(f"{workload.__name__}/{scale}", workload(scale), lambda: {"buffers": budget.peak / 2**20})


if __name__ == "__main__":
    main()
