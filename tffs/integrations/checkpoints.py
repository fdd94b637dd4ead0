"""Finding the latest checkpoint without taking an outage for a fresh start."""

import importlib
import os
import re

from tffs.host.ffi import loader


def latest_checkpoint(checkpoint_dir: str | os.PathLike[str], latest_filename: str | None = None) -> str | None:
    """As `tf.train.latest_checkpoint`, but None only if there is no checkpoint. Any other trouble raises."""
    tf = loader.tensorflow()
    directory = os.fspath(checkpoint_dir)
    state_file = tf.io.gfile.join(directory, latest_filename or "checkpoint")
    try:
        with tf.io.gfile.GFile(state_file, "rb") as file:
            text = file.read()
    except tf.errors.NotFoundError:
        return None

    text_format = importlib.import_module("google.protobuf.text_format")
    state = importlib.import_module("tensorflow.python.training.checkpoint_state_pb2").CheckpointState()
    try:
        text_format.Merge(text.decode("utf-8-sig"), state)
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise tf.errors.DataLossError(None, None, f"{state_file} is damaged: {error}") from error
    prefix: str = state.model_checkpoint_path
    if not prefix:
        raise tf.errors.DataLossError(None, None, f"{state_file} names no checkpoint")
    if not os.path.isabs(prefix) and not re.match(r"[A-Za-z][A-Za-z0-9.]+://", prefix):
        prefix = tf.io.gfile.join(directory, prefix)
    # A version 1 checkpoint has no index, and its prefix may be a pattern of shards.
    if not tf.io.gfile.exists(f"{prefix}.index") and not tf.io.gfile.glob(prefix):
        raise tf.errors.DataLossError(None, None, f"{state_file} names {prefix}, whose files are missing")
    return prefix
