"""Keras's Orbax checkpoints. Orbax moves its arrays with TensorStore, whose native code does not use tffs."""

import os
from typing import Any, NoReturn

from tffs.errors import redact_uri
from tffs.files.locations import locate
from tffs.integrations.local_copies import local_input, local_part, proceed_locally
from tffs.integrations.op_errors import as_op_errors
from tffs.integrations.patching import PatchedCall, intercept

_STEP_METADATA = "_CHECKPOINT_METADATA"


@intercept("keras.src.callbacks.orbax_checkpoint", "OrbaxCheckpoint.__init__", "directory", since=(3, 13))
def _refuse(call: PatchedCall) -> NoReturn:
    """Its saves would fail in the background, and `fit` would return with nothing stored."""
    uri = redact_uri(os.fsdecode(call["directory"]))
    raise ValueError(
        f"OrbaxCheckpoint cannot save to {uri}, because Orbax opens files in native code. Give it a local folder and "
        f"call tffs.sync(folder, {uri!r}) after each save, or use keras.callbacks.ModelCheckpoint"
    )


def load(call: PatchedCall) -> Any:
    """Load one step of a checkpoint, or the last of a folder of steps, from a local copy. Leave the rest to Keras."""
    source = locate(call["filepath"])
    with as_op_errors():
        names = source.children() if (found := source.find()) and found.is_dir else {}
    if _STEP_METADATA in names:
        return proceed_locally(call, "filepath", local_input)
    if not (steps := sorted(filter(str.isdecimal, names), key=int)):
        return call.proceed()
    with local_part(source, steps[-1:]) as path:
        return call.proceed(filepath=path)
