"""How many requests everyday work costs on S3. Speed on a remote store follows from these."""

import os

import numpy as np
import pytest
import tensorflow as tf

import tffs

gfile = tf.io.gfile
TREE = [f"d{folder}/f{file}.{'rec' if file % 2 else 'txt'}" for folder in range(5) for file in range(8)]


@pytest.fixture
def bucket(minio):
    name = minio.new_bucket()
    tffs.register("counted", "s3", root=name, endpoint_url=minio.url)
    assert gfile.listdir("counted://") == []

    def put(objects):
        for key, data in objects.items():
            minio.client.put_object(Bucket=name, Key=key, Body=data)
        tffs.stats(reset=True)

    return put


def requests():
    return {operation: totals["requests"] for operation, totals in tffs.stats(reset=True)["counted"].items()}


def test_small_file_is_one_request(bucket):
    bucket({"f": bytes(100_000)})
    assert len(gfile.GFile("counted://f", "rb").read()) == 100_000
    assert requests() == {"read": 1}
    assert len(tf.io.read_file("counted://f").numpy()) == 100_000
    # TensorFlow 2.16 asks for the size before it opens. A slow machine makes the reader confirm the end.
    assert requests() in ({"read": 1}, {"read": 1, "stat": 1})


def test_text_lines_are_fetched_once_in_few_requests(bucket):
    bucket({"f": (b"x" * 9999 + b"\n") * 3200})
    assert len(list(tf.data.TextLineDataset("counted://f").as_numpy_iterator())) == 3200
    assert tffs.stats()["counted"]["read"]["bytes"] == 32_000_000
    assert sum(requests().values()) <= 40


def test_checkpoint_costs_do_not_follow_the_number_of_tensors(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # TensorFlow takes the parent of `counted://c` for a local folder, and makes it.
    saved = [tf.Variable(np.frombuffer(os.urandom(1 << 17), np.int32)) for _ in range(128)]
    bucket({})
    tf.train.Checkpoint(w=saved).write("counted://c")
    assert tffs.stats()["counted"]["put_part"]["bytes"] < 17 << 20
    assert sum(requests().values()) <= 120
    restored = [tf.Variable(tf.zeros_like(variable)) for variable in saved]
    tf.train.Checkpoint(w=restored).read("counted://c").assert_consumed()
    assert sum(requests().values()) <= 50
    assert all(map(np.array_equal, saved, restored))


def test_glob_over_two_levels_is_one_listing(bucket):
    bucket({f"tree/{name}": b"x" for name in TREE})
    assert len(gfile.glob("counted://tree/*/*.rec")) == 20
    assert requests() == {"list": 1}


def test_walk_costs_two_requests_per_directory(bucket):
    bucket({f"tree/{name}": b"x" for name in TREE})
    assert sum(len(files) for _, _, files in gfile.walk("counted://tree")) == 40
    assert requests() == {"list": 6, "stat": 6}


def test_rmtree_is_one_listing_and_one_batch(bucket):
    bucket({f"tree/{name}": b"x" for name in TREE})
    gfile.rmtree("counted://tree")
    assert requests() == {"list": 1, "stat": 2, "delete_many": 1}
    assert not gfile.exists("counted://tree")
