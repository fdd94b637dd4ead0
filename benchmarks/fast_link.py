"""Bulk reads of s3:// with no added latency, where the client's processor time sets the speed.

python -m benchmarks.fast_link tensorflow_io|tffs.auto NAME...
"""

import importlib
import sys
from collections.abc import Iterator

import tensorflow as tf

from benchmarks.measure import beside_busy_thread, measure
from benchmarks.workloads import RECORD, ROOT, SHARDS, SMALL_FILES, gfile, total_bytes


def read(dataset: tf.data.Dataset, records: int) -> Iterator[None]:
    options = tf.data.Options()
    options.threading.private_threadpool_size = 16
    yield
    size = total_bytes(dataset.with_options(options))
    yield
    assert size == records * RECORD


def main(provider: str, *names: str) -> None:
    importlib.import_module(provider)
    assert gfile.exists(SMALL_FILES[0]), "seed the bucket first"
    small_files = tf.data.Dataset.from_tensor_slices(SMALL_FILES).map(tf.io.read_file, num_parallel_calls=16)
    datasets = {
        "fast_one_file": (tf.data.TFRecordDataset(f"{ROOT}/one.tfrecord"), 2560),
        "fast_shards": (tf.data.TFRecordDataset(SHARDS, buffer_size=1 << 20, num_parallel_reads=8), 2560),
        "fast_small_files": (small_files, 400),
    }
    for name in names:
        steps = read(*datasets[name.removesuffix("_busy")])
        measure(name, beside_busy_thread(steps) if name.endswith("_busy") else steps)


if __name__ == "__main__":
    main(*sys.argv[1:])
