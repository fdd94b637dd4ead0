"""Having Keras save to a local path and load from one, with tffs moving the files.

Keras opens most formats with `open` or h5py, which take a URI for a local path. Where it does use gfile, it uploads a
file even if writing it failed.
"""

import importlib
import json
import os
from typing import Any

from tffs.files import removal, staging
from tffs.files.locations import Location, locate
from tffs.integrations.keras import file_sets, orbax
from tffs.integrations.local_copies import local_input, local_output, proceed_locally
from tffs.integrations.op_errors import as_op_errors, with_op_errors
from tffs.integrations.patching import PatchedCall, intercept

_SAVING = "keras.src.saving.saving_api"

SINGLE_FILES = (".keras", ".h5", ".hdf5")
_SHARD_INDEX = "weights.json"
_CONFIG = "config.json"
_ASSETS = "assets"
_WEIGHTS = "model.weights.h5"


@intercept(_SAVING, "save_model", "filepath", reads=("overwrite",))
def _save_model(call: PatchedCall) -> Any:
    """Keras uploads a model to the Hugging Face Hub by itself, even if tffs serves `hf://` for reading datasets."""
    return call.proceed() if str(call["filepath"]).startswith("hf://") else _save(call)


@intercept(_SAVING, "save_weights", "filepath", reads=("overwrite",))
def _save(call: PatchedCall) -> None:
    target = locate(call["filepath"])
    if call["overwrite"] or may_overwrite(target, "keras"):
        with with_op_errors(staging.uploading(target, _upload)) as path:
            call.proceed(filepath=path)


def may_overwrite(target: Location, library: str) -> bool:
    """Ask the user, as Keras does for `overwrite=False` on a local path."""
    with as_op_errors():
        exists = target.find() is not None
    return not exists or bool(_io_utils(library).ask_to_proceed_with_overwrite(str(target)))


def _io_utils(library: str) -> Any:
    return importlib.import_module(f"{library}.src.utils.io_utils")


def _upload(local: Location, target: Location) -> None:
    if os.path.isdir(local.path):
        file_sets.upload(local, target, _CONFIG)
    elif index := next((name for name in local.parent.children() if name.endswith(_SHARD_INDEX)), None):
        file_sets.upload(local.parent, target.parent, index)
    else:
        if target.name == _WEIGHTS:  # These may be new weights for an unzipped model.
            file_sets.forget_checksum(target.parent, _CONFIG, _WEIGHTS)
        staging.upload_files(local, target)
    removal.remove_leftovers(target if os.path.isdir(local.path) else target.parent)


@intercept(_SAVING, "load_model", "filepath")
def _load_model(call: PatchedCall) -> Any:
    source = locate(call["filepath"])
    if has_suffix(source, SINGLE_FILES):
        return proceed_locally(call, "filepath", local_input)
    with as_op_errors():
        is_unzipped = (source / _CONFIG).find() is not None
    return _load_unzipped(call, source) if is_unzipped else orbax.load(call)


def _load_unzipped(call: PatchedCall, source: Location) -> Any:
    denials: list[PermissionError] = []

    def parts(folder: Location, index: str, content: bytes) -> list[str]:
        try:
            return [file_sets.METADATA, _WEIGHTS, *([_ASSETS] if (folder / _ASSETS).find() else [])]
        except PermissionError as denial:
            denials.append(denial)
            return [file_sets.METADATA, _WEIGHTS]

    with staging.stand_in(source) as local:
        with as_op_errors():
            file_sets.download(source, local, _CONFIG, parts)
        model = call.proceed(filepath=local.path)
    # Without its assets, Keras would give a lookup layer an empty vocabulary and no error.
    if denials and any(hasattr(layer, "load_assets") for layer in model._flatten_layers()):
        with as_op_errors():
            raise denials[0]
    return model


@intercept(_SAVING, "load_weights", "filepath")
def _load_weights(call: PatchedCall) -> Any:
    source = locate(call["filepath"])
    if has_suffix(source, SINGLE_FILES):
        return proceed_locally(call, "filepath", local_input)
    if not has_suffix(source, (_SHARD_INDEX,)):
        return orbax.load(call)
    with staging.stand_in(source) as local:
        with as_op_errors():
            file_sets.download(source.parent, local.parent, source.name, _shards)
        return call.proceed(filepath=local.path)


def has_suffix(location: Location, suffixes: tuple[str, ...]) -> bool:
    with as_op_errors():  # A name depends on the plugin, which may fail to start.
        return location.name.endswith(suffixes)


def _shards(folder: Location, index: str, content: bytes) -> set[str]:
    """They are taken from the index, since a user may have no right to list."""
    # Keras opens the first shard whether or not the index names it.
    names = {index.removesuffix(".json").replace(".weights", "") + "_00000.weights.h5"}
    for shards in json.loads(content)["weight_map"].values():
        names.update([shards] if isinstance(shards, str) else shards)
    return names


@intercept("keras.src.models.model", "Model.export", "filepath", reads=("format", "verbose"), since=(3, 6))
def _export(call: PatchedCall) -> Any:
    """TensorFlow itself writes a SavedModel. LiteRT, ONNX and the other formats need a local path."""
    if call["format"] == "tf_saved_model":
        return call.proceed()
    result = proceed_locally(call, "filepath", local_output)
    if call["verbose"] is not False:  # Keras has just printed the local path.
        _io_utils("keras").print_msg(f"Uploaded to '{locate(call['filepath'])}'.")
    return result
