"""Saves, restores and removes two checkpoints at each URI, and prints what it saw. TFFS_CONFIG has the schemes."""

import json
import sys

import tensorflow as tf

import tffs.auto  # noqa: F401


def trip(uri):
    weights = tf.Variable(tf.zeros([100_000]))
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(weights=weights), uri, max_to_keep=2)
    for value in (1.0, 2.0):
        weights.assign(tf.fill(weights.shape, value))
        manager.save()
    restored = []
    for checkpoint in tf.train.get_checkpoint_state(uri).all_model_checkpoint_paths:
        tf.train.Checkpoint(weights=weights).restore(checkpoint).expect_partial()
        restored.append(sorted(set(weights.numpy().tolist())))
    names = sorted(tf.io.gfile.listdir(uri))
    tf.io.gfile.rmtree(uri)
    return {"restored": restored, "names": names, "is_left": tf.io.gfile.exists(uri)}


def main():
    results, unclosed = {}, []
    for name, top in json.loads(sys.argv[1]).items():
        try:
            results[name] = trip(f"{top}/run")
            unclosed.append(tf.io.gfile.GFile(f"{top}/unclosed", "wb"))
            unclosed[-1].write(b"last words")
        except tf.errors.OpError as error:
            results[name] = f"{type(error).__name__}: {error}"
    print(json.dumps(results))
    return unclosed


if __name__ == "__main__":
    left_open = main()
