"""Epochs through `tffs.cache`, against tffs without it, against native files and against tensorflow-io.

    python -m benchmarks.cache tffs.auto ROW...
    python -m benchmarks.cache tensorflow_io ROW...

Each measurement has a scheme of its own, since a cache cannot be turned off again. A row that limits requests or
bytes checks that itself, and fails the run.
"""

import importlib
import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.measure import measure
from benchmarks.workloads import BUCKET, RECORD, put_all, total_bytes, untuned

CLASSES, IMAGES, BATCH = 10, 2000, 50
SHARD_BYTES = 2560 * RECORD
REPEATS = 5
"""A pass over files on a local disk is too short to time alone."""

gfile = tf.io.gfile
_numbers = itertools.count()


def image_names():
    return [f"images/{index % CLASSES}/{index:04}.jpg" for index in range(IMAGES)]


def seed_images():
    """Each class is one picture of 256 by 256 pixels, about 40 kB."""
    if not gfile.exists(f"s3://{BUCKET}/images.done"):
        pixels = np.random.default_rng(0).integers(0, 256, (CLASSES, 128, 128, 3))
        pictures = [
            tf.io.encode_jpeg(tf.cast(each, tf.uint8), quality=85) for each in tf.image.resize(pixels, (256, 256))
        ]
        put_all({name: pictures[index % CLASSES].numpy() for index, name in enumerate(image_names())})
        put_all({"images.done": b"x"})


def native_copy(folder, names, sources):
    contents = [tf.io.read_file(f"s3://{BUCKET}/{source}").numpy() for source in sources]
    for name, content in zip(names, itertools.cycle(contents)):
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder


def new_root(**cache):
    """The bucket, through a new plugin that has started and has one connection."""
    import tffs

    tffs.register(scheme := f"bench{next(_numbers)}", "s3")
    assert gfile.exists(f"{scheme}://{BUCKET}/images.done")
    if cache:
        tffs.cache(f"{scheme}://{BUCKET}", **cache)
    return f"{scheme}://{BUCKET}"


def counters():
    """The requests since the last call, and the bytes of file content that they fetched."""
    import tffs

    remote = tffs.stats(reset=True).values()
    return {
        "requests": sum(totals["requests"] for methods in remote for totals in methods.values()),
        "fetched": sum(methods["read"]["bytes"] for methods in remote if "read" in methods),
    }


def images(root):
    return tf.keras.utils.image_dataset_from_directory(f"{root}/images", image_size=(64, 64), batch_size=BATCH)


def image_epoch(dataset):
    """It returns the iterator, because the end of one can wait for tf.data's autotuner, which must not be timed."""
    iterator = iter(dataset)
    labels = [label for _, batch in itertools.islice(iterator, IMAGES // BATCH) for label in batch.numpy()]
    assert np.bincount(labels).tolist() == [IMAGES // CLASSES] * CLASSES
    return iterator


def undecoded_images(root):
    """The names come from a manifest, and nothing but the reading takes time."""
    names = tf.data.Dataset.from_tensor_slices([f"{root}/{name}" for name in image_names()])
    return untuned(names.map(tf.io.read_file, num_parallel_calls=2))


def undecoded_epochs(dataset, count=1):
    for _ in range(count):
        assert dataset.reduce(0, lambda files, _: files + 1) == IMAGES


def shards(root, **keywords):
    names = sorted(gfile.glob(f"{root}/shards/*.tfrecord"))
    return tf.data.TFRecordDataset(names, **{"num_parallel_reads": 8} | keywords)


def shard_epochs(dataset, count=1):
    for _ in range(count):
        assert total_bytes(dataset) == SHARD_BYTES


def timed(name, work, *arguments):
    """Measure `work`, and return what it cost in requests."""
    cost = {}

    def steps():
        counters()
        yield
        kept = work(*arguments)
        cost.update(counters())
        yield
        del kept

    measure(name, steps(), lambda: cost)
    return cost


def first_image_epoch(root):
    return image_epoch(images(root))


def first_shard_pass(root):
    shard_epochs(shards(root))


def cache_images(scratch):
    first_image_epoch(
        native_copy(f"{scratch}/native", image_names(), image_names()[:CLASSES])
    )  # Loads Keras's modules.
    timed("cache_images/baseline", first_image_epoch, new_root())
    timed("cache_images/tffs", first_image_epoch, new_root(directory=scratch))


def cache_manifest(scratch):
    def after_glob(root):
        assert len(gfile.glob(f"{root}/images/*/*")) == IMAGES
        from_manifest(root)

    def from_manifest(root):
        undecoded_epochs(undecoded_images(root))

    from_manifest(native_copy(f"{scratch}/native", image_names(), image_names()[:CLASSES]))  # Warms TensorFlow up.
    timed("cache_manifest/baseline", after_glob, new_root(directory=f"{scratch}/listed"))
    timed("cache_manifest/tffs", from_manifest, new_root(directory=f"{scratch}/named"))


def cache_shards(scratch):
    import tffs

    first_shard_pass(plain := new_root())  # Both sides are timed with their connections open.
    first_shard_pass(cached := new_root())
    tffs.cache(cached, directory=scratch)
    timed("cache_shards/baseline", first_shard_pass, plain)
    timed("cache_shards/tffs", first_shard_pass, cached)


def _second_epoch(row, load, epoch, native_root, scratch):
    native, cached = load(native_root), load(new_root(directory=scratch))
    epoch(native)
    epoch(cached)
    os.sync()
    timed(f"{row}/baseline", epoch, native)
    assert timed(f"{row}/tffs", epoch, cached)["requests"] == 0


def cache_images_again(scratch):
    native_root = native_copy(f"{scratch}/native", image_names(), image_names()[:CLASSES])
    _second_epoch("cache_images_again", images, image_epoch, native_root, scratch)


def cache_files_again(scratch):
    native_root = native_copy(f"{scratch}/native", image_names(), image_names()[:CLASSES])
    _second_epoch("cache_files_again", undecoded_images, partial(undecoded_epochs, count=REPEATS), native_root, scratch)


def _shards_again(row, load, scratch):
    names = [f"shards/{index:02}.tfrecord" for index in range(16)]
    native_root = native_copy(f"{scratch}/native", names, names)
    _second_epoch(row, load, partial(shard_epochs, count=REPEATS), native_root, scratch)


def cache_shards_again(scratch):
    _shards_again("cache_shards_again", partial(shards, buffer_size=1 << 20, num_parallel_reads=2), scratch)


def cache_shards_in_small_reads(scratch):
    _shards_again("cache_shards_in_small_reads", shards, scratch)


def cache_new_process(scratch):
    warm = ["tffs", "cache", "warm", f"s3://{BUCKET}/images", "--directory", scratch]
    for command in (warm, ["benchmarks.cache", "tffs.auto", "on_a_warm_cache"]):
        subprocess.run([sys.executable, "-m", *command], env=os.environ | {"TFFS_CACHE_DIR": scratch}, check=True)


def on_a_warm_cache(scratch):
    first_image_epoch(native_root := native_copy(f"{scratch}/native", image_names(), image_names()[:CLASSES]))
    timed("cache_new_process/baseline", first_image_epoch, native_root)
    root = new_root(max_size=None)
    counters()
    images(root)
    listing = counters()
    assert timed("cache_new_process/tffs", first_image_epoch, new_root(max_size=None)) == listing


def cache_half_fits(scratch):
    plain, cached = shards(new_root()), shards(new_root(directory=scratch, max_size=SHARD_BYTES // 2))
    shard_epochs(plain)
    shard_epochs(cached, 2)
    timed("cache_half_fits/baseline", shard_epochs, plain)
    assert timed("cache_half_fits/tffs", shard_epochs, cached)["fetched"] <= 0.6 * SHARD_BYTES
    assert sum(path.stat().st_blocks * 512 for path in Path(scratch).rglob("*") if path.is_file()) <= SHARD_BYTES // 2


def cache_entries(scratch):
    """A job starts on a cache that is full of other jobs' data, and reads each file twice. The store costs nothing."""
    import tffs
    from tests.core.cache.jobs import ByReadInto, fill_with_old_entries, filled

    keys = [f"data/{index}" for index in range(IMAGES)]

    def epochs(scheme):
        for key in keys * 2:
            with gfile.GFile(f"{scheme}://{key}", "rb") as file:
                assert file.read() == b"content"

    for side, count in (("baseline", 10_000), ("tffs", 100_000)):
        size = fill_with_old_entries(directory := f"{scratch}/{side}", count)
        os.sync()
        tffs.register(scheme := f"bench{next(_numbers)}", filled(ByReadInto, dict.fromkeys(keys, b"content")))
        tffs.cache(f"{scheme}://", directory, size)
        timed(f"cache_entries_start/{side}", tf.io.read_file, f"{scheme}://{keys[0]}")
        # One read for each file but the first, which is cached by now, and one listing of their directory.
        assert timed(f"cache_entries/{side}", epochs, scheme)["requests"] <= len(keys)


def with_tensorflow_io(name):
    """It has no cache, so each of its epochs is like its first."""

    def steps(work):
        yield
        kept = work(f"s3://{BUCKET}")
        yield
        del kept

    if work := {"cache_images": first_image_epoch, "cache_shards": first_shard_pass}.get(name):
        measure(name, steps(work))


ROWS = [cache_images, cache_manifest, cache_shards, cache_images_again, cache_files_again, cache_shards_again,
        cache_shards_in_small_reads, cache_new_process, on_a_warm_cache, cache_half_fits, cache_entries]  # fmt: skip


def main(provider, *names):
    importlib.import_module(provider)
    seed_images()
    for row in ROWS:
        if row.__name__ in names and provider == "tensorflow_io":
            with_tensorflow_io(row.__name__)
        elif row.__name__ in names:
            with tempfile.TemporaryDirectory() as scratch:
                row(scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
