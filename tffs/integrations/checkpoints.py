"""Finding and reading checkpoints without taking an outage for a fresh start."""

import contextlib
import importlib
import logging
import math
import os
import re
import time
import weakref
from typing import Any

from tffs.core import paths
from tffs.errors import TRANSIENT
from tffs.files.locations import locate
from tffs.host.ffi import loader
from tffs.integrations.gfile import allowing_denial
from tffs.integrations.op_errors import as_op_errors, errors
from tffs.integrations.patching import Function, PatchedCall, intercept, patch
from tffs.schemes import registry

log = logging.getLogger("tffs")

_TRAINING = "tensorflow.python.training"

LARGE_TENSOR = 1 << 32
"""From this many bytes, TensorFlow's checkpoint reader fetches a tensor on several threads."""

_large_tensors: "weakref.WeakKeyDictionary[Any, tuple[str, dict[str, Any]]]" = weakref.WeakKeyDictionary()
"""For each reader that has any: its checkpoint, and the type of each large tensor by name."""


def latest_checkpoint(checkpoint_dir: str | os.PathLike[str], latest_filename: str | None = None) -> str | None:
    """As `tf.train.latest_checkpoint`, but None only if there is no checkpoint. Any other trouble raises."""
    gfile = loader.tensorflow().io.gfile
    directory = os.fspath(checkpoint_dir)
    state_file = gfile.join(directory, latest_filename or "checkpoint")
    if (text := _read_if_present(state_file)) is None:
        if paths.scheme_of(directory) in registry.bindings:
            with as_op_errors():  # A first run may find no directory. It cannot find no bucket: tffs creates none.
                locate(state_file).check_bucket()
        return None
    prefix: str = _parse_state(directory, state_file, text).model_checkpoint_path
    # A version 1 checkpoint has no index, and its prefix may be a pattern of shards.
    if not gfile.exists(f"{prefix}.index") and not gfile.glob(prefix):
        raise errors().DataLossError(None, None, f"{state_file} names {prefix}, whose files are missing")
    return prefix


def _read_if_present(state_file: str) -> bytes | None:
    try:
        with loader.tensorflow().io.gfile.GFile(state_file, "rb") as file:
            return bytes(file.read())
    except errors().NotFoundError:
        return None


def _parse_state(directory: str, state_file: str, text: bytes) -> Any:
    """The `CheckpointState`, with whole paths."""
    gfile = loader.tensorflow().io.gfile
    text_format = importlib.import_module("google.protobuf.text_format")
    state = importlib.import_module(f"{_TRAINING}.checkpoint_state_pb2").CheckpointState()
    try:
        text_format.Merge(text.decode("utf-8-sig"), state)
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise errors().DataLossError(None, None, f"{state_file} is damaged: {error}") from error
    if not state.model_checkpoint_path:
        raise errors().DataLossError(None, None, f"{state_file} names no checkpoint")

    def whole(prefix: str) -> str:
        is_whole = os.path.isabs(prefix) or re.match(r"[A-Za-z][A-Za-z0-9.]+://", prefix)
        return prefix if is_whole else gfile.join(directory, prefix)

    state.model_checkpoint_path = whole(state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = [whole(prefix) for prefix in state.all_model_checkpoint_paths]
    return state


@intercept(
    "tensorflow.python.checkpoint.checkpoint_management",
    "get_checkpoint_state",
    "checkpoint_dir",
    reads=("latest_filename",),
)
def _get_checkpoint_state(call: PatchedCall) -> Any:
    """`tf.train.latest_checkpoint` and `CheckpointManager` ask this, and it would answer None after any failure."""
    directory = os.fsdecode(call["checkpoint_dir"])
    state_file = os.path.join(directory, call["latest_filename"] or "checkpoint")
    try:
        text = _read_if_present(state_file)
    except errors().FailedPreconditionError:
        with contextlib.suppress(OSError):  # The code also stands for a plugin that cannot start.
            if not (found := locate(state_file).find()) or found.is_dir:
                return None
        raise
    try:
        return None if text is None else _parse_state(directory, state_file, text)
    except errors().DataLossError:
        return call.proceed()  # A damaged file is treated as on a local disk.


@intercept(
    f"{_TRAINING}.checkpoint_utils", "wait_for_new_checkpoint", "checkpoint_dir", reads=("seconds_to_sleep", "timeout")
)
def _wait_for_new_checkpoint(call: PatchedCall) -> Any:
    """The loop behind `tf.train.checkpoints_iterator`. To it, an outage is one more poll that finds nothing."""
    timeout, pause = call["timeout"], call["seconds_to_sleep"]
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        try:
            return call.proceed(timeout=None if timeout is None else deadline - time.monotonic())
        except errors().OpError as error:
            log.warning("tffs: still waiting for a checkpoint, after this failure: %s", error.message)
        if time.monotonic() + pause > deadline:
            return None
        time.sleep(pause)


@intercept(
    f"{_TRAINING}.session_manager",
    "SessionManager._restore_checkpoint",
    "checkpoint_dir",
    reads=("wait_for_checkpoint", "max_wait_secs"),
)
def _restore_session(call: PatchedCall) -> Any:
    """A version 1 session that waits for a checkpoint waits through an outage, but does not start afresh after one."""
    deadline = time.monotonic() + call["max_wait_secs"]
    while True:
        try:
            return call.proceed(max_wait_secs=deadline - time.monotonic())
        except errors().OpError as error:
            if not call["wait_for_checkpoint"] or error.error_code not in TRANSIENT or time.monotonic() > deadline:
                raise
        time.sleep(1)


@intercept("tensorflow.python.checkpoint.checkpoint", "Checkpoint.restore", "save_path")
@intercept(f"{_TRAINING}.checkpoint_utils", "_get_checkpoint_filename", "ckpt_dir_or_file")
def _probe_prefix(call: PatchedCall) -> Any:
    """These ask whether a checkpoint's prefix is a directory, which S3 denies to a user who may not list."""
    with allowing_denial():
        return call.proceed()


@intercept(f"{_TRAINING}.py_checkpoint_reader", "NewCheckpointReader", "filepattern")
def _note_large_tensors(call: PatchedCall) -> Any:
    reader = call.proceed()
    shapes, kinds = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    large = {
        name: kind
        for name, kind in kinds.items()
        if kind.is_numpy_compatible and math.prod(shapes[name]) * kind.size >= LARGE_TENSOR
    }
    if large:
        _large_tensors[reader] = os.fsdecode(call["filepattern"]), large
    return reader


@patch(f"{_TRAINING}.py_checkpoint_reader", "CheckpointReader.get_tensor")
def _get_tensor(original: Function) -> Function:
    """On TensorFlow 2.16 the reader keeps the GIL while it waits for threads that need it. The restore op does not."""

    def get_tensor(self: Any, tensor_str: str | bytes) -> Any:
        prefix, large = _large_tensors.get(self, ("", {}))
        if not large or (name := os.fsdecode(tensor_str)) not in large:
            return original(self, tensor_str)
        tf = loader.tensorflow()
        with tf.__internal__.eager_context.eager_mode(), tf.device("CPU"):
            tensors = tf.raw_ops.RestoreV2(
                prefix=prefix, tensor_names=[name], shape_and_slices=[""], dtypes=[large[name]]
            )
            return tensors[0].numpy()

    return get_tensor
