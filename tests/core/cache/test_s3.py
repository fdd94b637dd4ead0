"""Through TensorFlow and MinIO: the requests that epochs cost, and the compliance suite."""

import json
import os
import subprocess
import sys

import pytest
import tensorflow as tf

import tffs
from tests.core.cache.jobs import MIB, blocks_in, space_in
from tests.support.schemes import Scheme, noise
from tffs.core.cache import prefetch, settings

OUTSIDE_CHANGES = {
    "overwrite_by_another_process_is_seen_at_once",
    "removal_by_another_process_is_seen_at_once",
    "reader_sees_a_file_grow_by_another_process",
}
"""The deviations that docs/reference/cache.md describes. With `ttl=0` there are none."""


@pytest.fixture
def bucket(minio, monkeypatch):
    monkeypatch.setattr(prefetch, "_LONGEST_WAIT_SECONDS", 60)
    return minio.new_bucket()


def new_job(minio, bucket, **keywords):
    """A new plugin knows nothing of the last one, as in a new process."""
    settings.replace("call", [])
    tffs.cache("cached://", **keywords)
    tffs.register("cached", "s3", root=bucket, endpoint_url=minio.url)
    assert tf.io.gfile.exists("cached://")
    tffs.stats(reset=True)


def requests():
    counted = tffs.stats(reset=True).get("cached", {})
    return {operation: totals["requests"] for operation, totals in counted.items() if totals["requests"]}


@pytest.mark.every_version
def test_images_cost_one_request_each_and_then_only_listings(minio, bucket):
    for index in range(40):
        picture = tf.io.encode_png(tf.fill((8, 8, 3), tf.cast(index, tf.uint8))).numpy()
        minio.client.put_object(Bucket=bucket, Key=f"images/{index % 2}/{index}.png", Body=picture)

    def epoch(dataset):
        return sorted(int(image[0, 0, 0]) for images, _ in dataset for image in images)

    for first_epoch in ({"read": 40}, {}):
        new_job(minio, bucket)
        dataset = tf.keras.utils.image_dataset_from_directory("cached://images", image_size=(8, 8))
        # To list a directory, tffs also asks whether a file has its name. No image is asked about.
        assert (listing := requests()).keys() == {"list", "stat"}
        assert listing["stat"] <= listing["list"] <= 12
        assert (epoch(dataset), requests()) == (list(range(40)), first_epoch)
        assert (epoch(dataset), requests()) == (list(range(40)), {})


@pytest.fixture
def shards(minio, bucket, tmp_path):
    """Returns a function that reads four shards of 6 MiB, and the size of them all."""
    records = [noise(MIB // 4, index) for index in range(24)]
    with tf.io.TFRecordWriter(str(tmp_path / "shard")) as writer:
        for record in records:
            writer.write(record)
    for index in range(4):
        minio.client.put_object(Bucket=bucket, Key=f"shards/{index}", Body=(tmp_path / "shard").read_bytes())

    def epoch(names):
        assert list(tf.data.TFRecordDataset(names).as_numpy_iterator()) == records * 4

    return epoch, 4 * (tmp_path / "shard").stat().st_size


def test_shards_are_fetched_once_and_then_cost_one_listing(minio, bucket, shards):
    epoch, size = shards
    new_job(minio, bucket)
    epoch(names := tf.io.gfile.glob("cached://shards/*"))
    assert tffs.stats()["cached"]["read"]["bytes"] == size
    assert (first := requests()).keys() == {"list", "read"}
    assert first["read"] <= 40
    epoch(names)
    assert requests() == {}
    new_job(minio, bucket)
    epoch(tf.io.gfile.glob("cached://shards/*"))
    assert requests() == {"list": 1}


def test_third_epoch_with_room_for_half_fetches_at_most_60_percent(minio, bucket, shards, directory):
    epoch, size = shards
    new_job(minio, bucket, max_size=size // 2)
    names = tf.io.gfile.glob("cached://shards/*")
    for _ in range(3):
        tffs.stats(reset=True)
        epoch(names)
        assert space_in(directory) <= size // 2
    assert tffs.stats()["cached"]["read"]["bytes"] <= 0.6 * size


def test_endpoints_from_the_environment_share_no_entry(minio, moto, bucket, directory, monkeypatch):
    """The objects are the same, and so are their ETags."""
    moto.client.create_bucket(Bucket=bucket)
    tffs.cache(f"lake://{bucket}")
    for server, blocks in ((minio, 1), (moto, 2), (minio, 2)):
        server.client.put_object(Bucket=bucket, Key="f", Body=b"content")
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        assert Scheme("s3", bucket).read("f") == b"content"
        assert len(blocks_in(directory)) == blocks


@pytest.mark.parametrize(
    ("table", "cases"),
    [
        ("", "not (more_than_1000 or random_operations or faults)"),
        pytest.param("", "", marks=pytest.mark.stress),
        pytest.param('ttl = 0\nmax_size = "3MB"', "", marks=pytest.mark.stress),
    ],
)
def test_compliance_suite_passes_through_the_cache(minio, bucket, tmp_path, directory, table, cases):
    (config := tmp_path / "tffs.toml").write_text(f'[[caches]]\nprefix = "s3://{bucket}"\n{table}')
    command = [sys.executable, "-m", "tffs", "check", f"s3://{bucket}", "--json", *(["-k", cases] if cases else [])]
    env = os.environ | minio.env | {"TFFS_CONFIG": str(config)}
    results = json.loads(subprocess.run(command, env=env, capture_output=True, text=True, timeout=580).stdout)[
        "results"
    ]
    failed = {each["case"].rpartition("/")[2]: each["message"] for each in results if each["outcome"] == "failed"}
    assert failed.keys() == (set() if table else OUTSIDE_CHANGES), "\n\n".join(map(": ".join, failed.items()))
    print(passed := sum(each["outcome"] == "passed" for each in results), "passed")
    assert passed >= 290
    assert blocks_in(directory)
