"""An outage is not a fresh start, and whatever waits for a checkpoint goes on waiting."""

import faulthandler
import itertools

import numpy as np
import pytest
import tensorflow as tf

import tffs
from tests.support.stores import Objects
from tffs.integrations import checkpoints

pytestmark = pytest.mark.every_version


def manager(place):
    return tf.train.CheckpointManager(tf.train.Checkpoint(step=tf.Variable(0)), place.uri, max_to_keep=2)


def first_requests(count):
    """Choose the first `count` requests for the state file."""
    seen = itertools.count()
    return lambda key, _: key.endswith("/checkpoint") and next(seen) < count


def test_a_job_starts_afresh_and_then_resumes(place):
    assert tf.train.latest_checkpoint(place / "absent") is tffs.latest_checkpoint(place / "absent") is None
    first = manager(place)
    assert first.restore_or_initialize() is None
    saved = [first.save() for _ in range(3)]
    assert manager(place).checkpoints == saved[1:]
    assert manager(place).restore_or_initialize() == tf.train.latest_checkpoint(place.uri) == saved[-1]


def test_a_damaged_state_file_is_ignored_as_on_local_files(place):
    place.write({"checkpoint": "not a state"})
    assert tf.train.latest_checkpoint(place.uri) is None


def test_a_directory_or_a_file_in_the_way_means_no_checkpoint(place):
    place.write({"checkpoint/a": "1"})
    assert tf.train.latest_checkpoint(place.uri) is tf.train.latest_checkpoint(place / "checkpoint/a") is None


def test_a_state_file_that_the_store_cuts_short_is_raised():
    class Truncating(Objects):
        def read(self, key, offset, size):
            return b""

    store = Truncating()
    store.objects["run/checkpoint"] = b'model_checkpoint_path: "ckpt-1"'
    tffs.register("custom", store, retries=0)
    with pytest.raises(tf.errors.DataLossError):
        tf.train.latest_checkpoint("custom://run")


@pytest.mark.parametrize("find", [lambda place: tf.train.latest_checkpoint(place.uri), manager])
def test_an_outage_is_raised(remote, find):
    manager(remote).save()
    with remote.failing(), pytest.raises(tf.errors.UnavailableError):
        find(remote)


def test_checkpoints_iterator_polls_through_an_outage(remote, caplog):
    saved = manager(remote).save()
    with remote.failing(first_requests(1)):
        assert next(tf.train.checkpoints_iterator(remote.uri, timeout=120)) == saved
    assert "still waiting" in caplog.text
    with remote.failing():
        assert list(tf.train.checkpoints_iterator(remote.uri, timeout=0)) == []


def test_a_version_1_session_waits_through_an_outage_only_if_asked(remote):
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        step, saver = v1.Variable(7), v1.train.Saver()
        with v1.Session() as session:
            session.run(step.initializer)
            saver.save(session, remote / "model", write_meta_graph=False)
        recover = v1.train.SessionManager().recover_session
        with remote.failing(), pytest.raises(tf.errors.UnavailableError):
            recover("", saver, remote.uri)
        with remote.failing(first_requests(1)):
            session, is_restored = recover("", saver, remote.uri, wait_for_checkpoint=True)
        with session:
            assert is_restored and session.run(step) == 7


@pytest.mark.parametrize("root", ["", "{bucket}", "{bucket}/runs"])
def test_a_mistyped_bucket_is_raised(minio, root):
    def latest(bucket):
        tffs.register("s3", endpoint_url=minio.url, root=root.format(bucket=bucket))
        return tffs.latest_checkpoint("s3://run" if root else f"s3://{bucket}/run")

    assert latest(minio.new_bucket()) is None
    with pytest.raises(tf.errors.NotFoundError, match="bucket"):
        latest("mistyped")


def test_a_large_tensor_is_read_by_the_restore_op(remote, monkeypatch):
    monkeypatch.setattr(checkpoints, "LARGE_TENSOR", 400)
    prefix = tf.train.Checkpoint(large=tf.Variable(np.arange(100.0)), small=tf.Variable("a")).save(remote / "ckpt")
    restore, restored = tf.raw_ops.RestoreV2, []
    monkeypatch.setattr(tf.raw_ops, "RestoreV2", lambda **given: restored.append(given) or restore(**given))
    with tf.Graph().as_default():
        assert list(tf.train.load_variable(prefix, "large/.ATTRIBUTES/VARIABLE_VALUE")) == list(range(100))
    assert tf.train.load_variable(prefix, "small/.ATTRIBUTES/VARIABLE_VALUE") == b"a"
    assert len(restored) == 1


@pytest.mark.stress
def test_a_tensor_of_4_gib_is_read_without_a_hang(tmp_path):
    tffs.register("custom", "local", root=tmp_path)
    ones = tf.ones([checkpoints.LARGE_TENSOR // 8], tf.int64)
    tf.raw_ops.SaveV2(prefix=str(tmp_path / "ckpt"), tensor_names=["large"], shape_and_slices=[""], tensors=[ones])
    del ones
    faulthandler.dump_traceback_later(300, exit=True)  # A hang holds the GIL, so pytest's timeout could not end it.
    try:
        assert tf.train.load_checkpoint("custom://ckpt").get_tensor("large").sum() == checkpoints.LARGE_TENSOR // 8
    finally:
        faulthandler.cancel_dump_traceback_later()
        for file in tmp_path.iterdir():
            file.unlink()
