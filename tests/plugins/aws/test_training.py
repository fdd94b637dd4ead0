"""A whole job gives the same bytes on a failing store as on a sound one."""

import tensorflow as tf

import tffs


def train(top, epochs):
    """Go on from the latest checkpoint, as a job does after each restart."""
    epoch, weights = tf.Variable(0), tf.Variable(tf.zeros([2500, 1024]))
    checkpoint = tf.train.Checkpoint(epoch=epoch, weights=weights)
    manager = tf.train.CheckpointManager(checkpoint, f"{top}/run", max_to_keep=2)
    if latest := tffs.latest_checkpoint(manager.directory):
        checkpoint.restore(latest).assert_consumed()
    for _ in range(epochs):
        shards = sorted(tf.io.gfile.glob(f"{top}/data/*.tfrecord"))
        for batch in tf.data.TFRecordDataset(shards, num_parallel_reads=4).batch(400):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((weights - tf.reduce_mean(tf.io.decode_raw(batch, tf.float32), 0)) ** 2)
            weights.assign_sub(0.01 * tape.gradient(loss, weights))
        epoch.assign_add(1)
        manager.save()


def run_job(top):
    for shard in range(8):
        with tf.io.TFRecordWriter(f"{top}/data/{shard}.tfrecord") as writer:
            for row in tf.random.stateless_normal([100, 1024], [shard, 0]).numpy():
                writer.write(row.tobytes())
    for _ in range(3):
        train(top, epochs=2)


def test_a_job_gives_the_same_bytes_when_a_tenth_of_its_requests_fail(minio_bucket):
    run_job(minio_bucket / "clean")
    minio_bucket.register(timeout=20)
    minio_bucket.proxy.heal()
    minio_bucket.proxy.inject_mixed(0.1, seed=5, stalls=0.02)
    run_job(minio_bucket / "faulty")
    print(f"{minio_bucket.proxy.injected} of {len(minio_bucket.proxy.requests)} requests failed")
    assert minio_bucket.proxy.injected > 40

    contents = minio_bucket.contents()

    def files(top):
        found = {key.removeprefix(top): data for key, data in contents.items() if key.startswith(top)}
        del found["run/checkpoint"]  # It holds the time.
        return found

    clean = files("clean/")
    assert "run/ckpt-6.index" in clean
    assert files("faulty/") == clean
    assert tffs.latest_checkpoint(minio_bucket / "faulty/run") == minio_bucket / "faulty/run/ckpt-6"
