"""The entry points that keep the GIL while they load a SavedModel."""

import faulthandler
import importlib

import numpy as np
import pytest
import tensorflow as tf

import tffs

pytestmark = pytest.mark.every_version

X = np.ones((1, 64), "float32")


class Linear(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(np.eye(64, dtype="float32") * 2)

    @tf.function(input_signature=[tf.TensorSpec([1, 64])])
    def serve(self, x):
        return {"y": x @ self.kernel}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("export"), Linear()
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    return folder


@pytest.fixture
def model(place, exported):
    place.write(
        {f"model/{file.relative_to(exported)}": file.read_bytes() for file in exported.rglob("*") if file.is_file()}
    )
    faulthandler.dump_traceback_later(300, exit=True)  # A hang holds the GIL, so pytest's timeout could not end it.
    yield place / "model"
    faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize("converter", [tf.lite.TFLiteConverter, tf.compat.v1.lite.TFLiteConverter], ids=["v2", "v1"])
def test_a_saved_model_is_converted_and_run(place, model, converter):
    place.write({"m.tflite": converter.from_saved_model(model).convert()})
    interpreter = tf.lite.Interpreter(model_path=place / "m.tflite")
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], X)
    interpreter.invoke()
    np.testing.assert_allclose(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), 2 * X)


def test_a_saved_model_is_quantized(place, model):
    quantization = tf.quantization.experimental
    method = quantization.QuantizationMethod(preset_method="METHOD_DYNAMIC_RANGE_INT8")
    options = quantization.QuantizationOptions(quantization_method=method)
    quantized = quantization.quantize_saved_model(model, place / "small", options)
    np.testing.assert_allclose(quantized.signatures["serving_default"](x=tf.constant(X))["y"], 2 * X, rtol=0.02)
    assert "small/saved_model.pb" in place.files()
    with pytest.raises(FileExistsError):
        quantization.quantize_saved_model(model, place / "small", options)


def test_a_saved_model_is_converted_to_mlir(model):
    assert "tf.MatMul" in tf.mlir.experimental.convert_saved_model(model, "serve")
    assert "tf.MatMul" in tf.mlir.experimental.convert_saved_model_v1(model, "", "serve", True, False)


def test_a_saved_model_is_converted_to_stablehlo(model):
    name = "tensorflow.compiler.mlir.tensorflow_to_stablehlo.python.pywrap_tensorflow_to_stablehlo"
    if tf.__version__.startswith("2.16."):
        pytest.skip("this TensorFlow has no such converter")
    assert b"dot" in importlib.import_module(name).savedmodel_to_stablehlo(input_path=model)


def test_a_missing_model_is_an_error():
    tffs.register("custom", "memory")
    with pytest.raises(tf.errors.NotFoundError, match="custom://absent"):
        tf.mlir.experimental.convert_saved_model("custom://absent", "")
