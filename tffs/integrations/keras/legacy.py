"""Having Keras 2, the package `tf_keras`, save its single files to a local path and load them from one.

By itself it cannot open them on a URI, or, in later versions, uploads a file even if writing it failed. Its default
format, "tf", is a SavedModel or a checkpoint, which TensorFlow reads and writes.
"""

import contextlib
import os
import sys
from typing import Any

from tffs.files.locations import locate
from tffs.integrations.gfile import allowing_denial
from tffs.integrations.keras.saving import SINGLE_FILES, has_suffix, may_overwrite
from tffs.integrations.local_copies import local_input, local_output, proceed_locally
from tffs.integrations.op_errors import as_op_errors
from tffs.integrations.patching import PatchedCall, intercept

_SAVING = "tf_keras.src.saving.saving_api"


@intercept(_SAVING, "save_model", "filepath", reads=("overwrite", "save_format"))
def _save_model(call: PatchedCall) -> Any:
    return _save(call, call["save_format"], tensorflows_suffix="")


@intercept(_SAVING, "save_weights", "filepath", reads=("overwrite", "kwargs"))
def _save_weights(call: PatchedCall) -> Any:
    save_format = call["kwargs"].get("save_format")
    return _save(call, save_format and save_format.lower().strip(), tensorflows_suffix=".index")


def _save(call: PatchedCall, save_format: str | None, tensorflows_suffix: str) -> Any:
    """In the format "tf", an earlier save is recognised by the path with `tensorflows_suffix` added."""
    uri = os.fsdecode(call["filepath"])
    is_tensorflows = sys.modules[_SAVING].get_save_format(uri, save_format) == "tf"
    if not call["overwrite"] and not may_overwrite(locate(uri + tensorflows_suffix * is_tensorflows), "tf_keras"):
        return None
    return call.proceed(overwrite=True) if is_tensorflows else proceed_locally(call, "filepath", local_output)


@intercept(_SAVING, "load_model", "filepath")
@intercept(_SAVING, "load_weights", "filepath")
def _load(call: PatchedCall) -> Any:
    source = locate(call["filepath"])
    is_file = has_suffix(source, SINGLE_FILES)
    # An HDF5 file may have any name. S3 denies the question for a checkpoint's prefix to a user who may not list.
    with as_op_errors(), contextlib.suppress(PermissionError):
        is_file = is_file or ((found := source.find()) is not None and not found.is_dir)
    if is_file:
        return proceed_locally(call, "filepath", local_input)
    with allowing_denial():
        return call.proceed()
