"""What people train with: Keras's callbacks and TensorFlow Datasets."""

import csv
import signal
import sys

import pytest

from tests.deploy.commands import PROGRAMS, call
from tests.support.processes import CHECKOUT


def keys(server, bucket):
    return [entry["Key"] for entry in server.client.list_objects_v2(Bucket=bucket).get("Contents", [])]


@pytest.mark.every_version
def test_keras_resumes_after_a_kill_and_its_four_callbacks_miss_no_epoch(minio):
    bucket = minio.new_bucket()
    command = [sys.executable, PROGRAMS / "train_with_callbacks.py", f"s3://{bucket}/run"]
    env = minio.env | {"KERAS_BACKEND": "tensorflow", "PYTHONPATH": str(CHECKOUT / "examples")}
    first = call(*command, env=env | {"KILL_AT": "3"}, code=-signal.SIGKILL).stdout
    second = call(*command, env=env).stdout

    before, after = ([line for line in text.splitlines() if line.startswith("EPOCH")] for text in (first, second))
    assert len(before) == 4
    assert after[0] == before[-1], "the same epoch, with the same weights"
    log = minio.client.get_object(Bucket=bucket, Key="run/log.csv")["Body"].read().decode()
    assert [row["epoch"] for row in csv.DictReader(log.splitlines())] == list("01234")
    assert "STEPS 0 1 2 3 4\n" in second
    assert {f"run/models/{epoch}.keras" for epoch in range(1, 6)} <= set(keys(minio, bucket))
    assert not [key for key in keys(minio, bucket) if key.startswith("run/backup")]


def test_tensorflow_datasets_prepares_and_loads_on_s3_and_on_a_custom_scheme(minio, demo, tmp_path):
    bucket = minio.new_bucket()
    call(
        sys.executable,
        PROGRAMS / "squares.py",
        f"s3://{bucket}/tfds",
        "demo://tfds",
        env=minio.env | demo,
        cwd=tmp_path,
    )
    assert "tfds/squares/1.0.0/squares-train.tfrecord-00000-of-00001" in keys(minio, bucket)
    assert not [key for key in keys(minio, bucket) if "incomplete" in key]
    assert not list(tmp_path.glob("demo:*")), "it was taken for a local path"


def test_epath_learns_schemes_from_before_and_after_its_import(tmp_path):
    call(sys.executable, PROGRAMS / "epath_schemes.py", tmp_path / "local.txt")
