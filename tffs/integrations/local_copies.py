"""Giving a local copy to the functions that cannot use a URI.

Some open their file with Python's `open` or in native code. The converters can read a URI, but their bindings keep the
GIL while TensorFlow's own threads load a SavedModel. On a tffs scheme those threads need the GIL to read, so the call
would wait for ever, and Ctrl-C could not end it.
"""

import contextlib
import copy
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tffs.files import copying
from tffs.files.locations import Location, locate
from tffs.files.plan import Plan
from tffs.files.staging import staged, stand_in
from tffs.host.ffi import loader
from tffs.integrations.op_errors import as_op_errors, with_op_errors
from tffs.integrations.patching import Function, PatchedCall, Version, intercept, is_ours, patch

_EDITOR = "keras.src.saving.file_editor"
_MLIR = "tensorflow.python.pywrap_mlir"
_QUANTIZE = "tensorflow.compiler.mlir.quantization.tensorflow.python.quantize_model"
_STABLEHLO = "tensorflow.compiler.mlir.tensorflow_to_stablehlo.python.pywrap_tensorflow_to_stablehlo"

# The same directory may also hold a whole run's checkpoints and logs.
_SAVED_MODEL_PARTS = ("saved_model.", "fingerprint.pb", "variables", "assets", "debug")


@contextlib.contextmanager
def local_part(source: Location, names: Iterable[str]) -> Iterator[str]:
    """A local copy of a directory, with only some of its entries."""
    with contextlib.ExitStack() as stack:
        with as_op_errors():
            local = stack.enter_context(stand_in(source))
            local.makedirs()
            copying.copy(Plan().add_each(source, local, names))
        yield local.path


def _local_saved_model(path: Any) -> contextlib.AbstractContextManager[Any]:
    if not is_ours(path):
        return contextlib.nullcontext(path)
    source = locate(path)
    with as_op_errors():
        return local_part(source, [name for name in source.children() if name.startswith(_SAVED_MODEL_PARTS)])


def local_input(path: Any) -> contextlib.AbstractContextManager[Any]:
    return with_op_errors(staged(path))


def local_output(path: Any) -> contextlib.AbstractContextManager[Any]:
    return with_op_errors(staged(path, "w")) if is_ours(path) else contextlib.nullcontext(path)


LocalCopy = Callable[[Any], contextlib.AbstractContextManager[Any]]


def proceed_locally(call: PatchedCall, parameter: str, local_copy: LocalCopy) -> Any:
    with local_copy(call[parameter]) as path:
        return call.proceed(**{parameter: path})


def _stage(module: str, name: str, parameter: str, local_copy: LocalCopy, since: Version = ()) -> None:
    """Declare a patch that only swaps one argument. The function must be done with the copy when it returns."""
    intercept(module, name, parameter, since=since)(lambda call: proceed_locally(call, parameter, local_copy))


_stage("tensorflow.lite.python.interpreter", "Interpreter.__init__", "model_path", local_input)  # It maps the file.
_stage(_MLIR, "experimental_convert_saved_model_to_mlir", "saved_model_path", _local_saved_model)
_stage(_MLIR, "experimental_convert_saved_model_v1_to_mlir", "saved_model_path", _local_saved_model)
_stage(_MLIR, "experimental_convert_saved_model_v1_to_mlir_lite", "saved_model_path", _local_saved_model)
_stage(_EDITOR, "KerasFileEditor.__init__", "filepath", local_input, since=(3, 6))
_stage(_EDITOR, "KerasFileEditor.save", "filepath", local_output, since=(3, 6))
for _images in ("keras.src.utils.image_utils", "tf_keras.src.utils.image_utils"):
    # The callers of these two catch `OSError`, so it is not converted.
    _stage(_images, "load_img", "path", staged)
    _stage(_images, "save_img", "path", functools.partial(staged, mode="w"))


@intercept("tensorflow.lite.python.convert", "convert", "model_flags.saved_model_dir")
def _convert(call: PatchedCall) -> Any:
    """Every kind of `TFLiteConverter` ends here."""
    flags = copy.deepcopy(call["model_flags"])
    with _local_saved_model(flags.saved_model_dir) as flags.saved_model_dir:
        return call.proceed(model_flags=flags)


@intercept(_QUANTIZE, "quantize", "saved_model_path", "output_directory", reads=("overwrite_output_directory",))
def _quantize(call: PatchedCall) -> Any:
    output = call["output_directory"]
    sys.modules[_QUANTIZE]._verify_output_dir(output, call["overwrite_output_directory"])
    with _local_saved_model(call["saved_model_path"]) as source, local_output(output) as target:
        model = call.proceed(saved_model_path=source, output_directory=target)
    # A loaded model refers to its assets by path, and the local ones have just been removed.
    return loader.tensorflow().saved_model.load(os.fspath(output)) if is_ours(output) else model


@patch(_STABLEHLO, "savedmodel_to_stablehlo", since=(2, 19))
def _convert_to_stablehlo(original: Function) -> Function:
    """The original is a compiled function, which has no signature for `intercept` to read."""

    def convert(input_path: str, *arguments: Any, **keywords: Any) -> Any:
        with _local_saved_model(input_path) as path:
            return original(path, *arguments, **keywords)

    return convert
