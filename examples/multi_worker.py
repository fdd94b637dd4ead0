"""`MultiWorkerMirroredStrategy` with its checkpoints on any scheme. Kill it and start it again, and it resumes.

Run this on each worker, with that worker's index:

    export TF_CONFIG='{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}'
    python multi_worker.py s3://bucket/checkpoints 1000
"""

import sys
import tempfile

import tensorflow as tf

import tffs.auto

SAVE_EVERY = 10


def main(directory, steps):
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        weight = tf.Variable(0.0)
        step = tf.Variable(0, dtype=tf.int64)
    checkpoint = tf.train.Checkpoint(weight=weight, step=step)

    # `tf.train.latest_checkpoint` would take an outage for a fresh start.
    if latest := tffs.latest_checkpoint(directory):
        checkpoint.restore(latest).assert_consumed()
    print(f"Starting at step {step.numpy()} with weight {weight.numpy():.6f}", flush=True)

    def gradient():
        """Each replica has its own sample of y = 3x."""
        x = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group + 1, tf.float32)
        return 2 * x * (weight * x - 3 * x)

    @tf.function
    def train():
        weight.assign_sub(0.001 * strategy.reduce("MEAN", strategy.run(gradient), axis=None))
        step.assign_add(1)

    # Saving may need all the workers, so each one saves. Only the chief's copy is kept.
    with tempfile.TemporaryDirectory() as scratch:
        is_chief = strategy.extended.should_checkpoint
        manager = tf.train.CheckpointManager(checkpoint, directory if is_chief else scratch, max_to_keep=3)
        while step.numpy() < steps:
            train()
            if step.numpy() % SAVE_EVERY == 0 or step.numpy() == steps:
                manager.save(step.numpy())
                print(f"Saved step {step.numpy()} with weight {weight.numpy():.6f}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]))
