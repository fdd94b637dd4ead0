"""Running TFLite, the quantizer and the MLIR converters on local copies.

Their bindings keep the GIL while TensorFlow's own threads load a SavedModel. On a tffs scheme those threads need the
GIL to read, so the call would wait for ever, and Ctrl-C could not end it.
"""

import contextlib
import copy
import os
import sys
from collections.abc import Iterator
from typing import Any

from tffs.files import copying
from tffs.files.locations import locate
from tffs.files.staging import staged, stand_in
from tffs.host.ffi import loader
from tffs.integrations.op_errors import as_op_errors, with_op_errors
from tffs.integrations.patching import Call, Function, intercept, is_ours, patch

_CONVERT = "tensorflow.lite.python.convert"
_MLIR = "tensorflow.python.pywrap_mlir"
_QUANTIZE = "tensorflow.compiler.mlir.quantization.tensorflow.python.quantize_model"
_STABLEHLO = "tensorflow.compiler.mlir.tensorflow_to_stablehlo.python.pywrap_tensorflow_to_stablehlo"

# The same directory may also hold a whole run's checkpoints and logs.
_SAVED_MODEL_PARTS = ("saved_model.", "fingerprint.pb", "variables", "assets", "debug")


@contextlib.contextmanager
def _local_saved_model(path: Any) -> Iterator[Any]:
    if not is_ours(path):
        yield path
        return
    source = locate(path)
    with contextlib.ExitStack() as stack:
        with as_op_errors():
            local = stack.enter_context(stand_in(source))
            local.makedirs()
            parts = [name for name in source.children() if name.startswith(_SAVED_MODEL_PARTS)]
            copying.copy_all(copying.plan_each(source, local, parts))
        yield local.path


def _local(path: Any, mode: str = "r") -> contextlib.AbstractContextManager[Any]:
    return with_op_errors(staged(path, mode)) if is_ours(path) else contextlib.nullcontext(path)


@intercept(_CONVERT, "convert", "model_flags.saved_model_dir")
def _convert(call: Call) -> Any:
    """Every kind of `TFLiteConverter` ends here."""
    flags = copy.deepcopy(call["model_flags"])
    with _local_saved_model(flags.saved_model_dir) as flags.saved_model_dir:
        return call.proceed(model_flags=flags)


@intercept("tensorflow.lite.python.interpreter", "Interpreter.__init__", "model_path")
def _interpret(call: Call) -> None:
    """The interpreter maps its file into memory, so the local copy can go at once."""
    with _local(call["model_path"]) as path:
        call.proceed(model_path=path)


@intercept(_QUANTIZE, "quantize", "saved_model_path", "output_directory", reads=("overwrite_output_directory",))
def _quantize(call: Call) -> Any:
    output = call["output_directory"]
    sys.modules[_QUANTIZE]._verify_output_dir(output, call["overwrite_output_directory"])
    with _local_saved_model(call["saved_model_path"]) as source, _local(output, "w") as local_output:
        model = call.proceed(saved_model_path=source, output_directory=local_output)
    # A loaded model refers to its assets by path, and the local ones have just been removed.
    return loader.tensorflow().saved_model.load(os.fspath(output)) if is_ours(output) else model


@intercept(_MLIR, "experimental_convert_saved_model_to_mlir", "saved_model_path")
@intercept(_MLIR, "experimental_convert_saved_model_v1_to_mlir", "saved_model_path")
@intercept(_MLIR, "experimental_convert_saved_model_v1_to_mlir_lite", "saved_model_path")
def _convert_to_mlir(call: Call) -> Any:
    with _local_saved_model(call["saved_model_path"]) as path:
        return call.proceed(saved_model_path=path)


@patch(_STABLEHLO, "savedmodel_to_stablehlo")
def _convert_to_stablehlo(original: Function) -> Function:
    """The original is a compiled function, which has no signature for `intercept` to read."""

    def convert(input_path: str, *arguments: Any, **keywords: Any) -> Any:
        with _local_saved_model(input_path) as path:
            return original(path, *arguments, **keywords)

    return convert
