"""What the manual advises for libraries that the project does not install. Each test is skipped without its library."""

import importlib.util

import pytest

from tests.support.processes import run_python

pytestmark = [pytest.mark.stress, pytest.mark.every_version]


def needs(*names):
    return pytest.mark.skipif(not all(map(importlib.util.find_spec, names)), reason=f"it needs {', '.join(names)}")


@pytest.fixture
def run(minio, tmp_path_factory):
    """Each job has a new machine and the same bucket."""
    uri = f"s3://{minio.new_bucket()}/run"

    def run(code, check=True):
        env = {"AWS_ENDPOINT_URL": minio.url, "KERAS_HOME": str(tmp_path_factory.mktemp("keras"))}
        result = run_python(code, uri, env=env, cwd=(working := tmp_path_factory.mktemp("job")), check=check)
        assert not (working / "s3:").exists()
        return result

    return run


@needs("keras_hub")
def test_keras_hub_saves_and_loads_a_preset(run):
    job = """
        import sys, keras_hub, numpy, tffs
        tffs.patch_stdlib()
        import tffs.auto
        model = keras_hub.models.BertBackbone(8, 1, 1, SIZE, SIZE, max_sequence_length=4)
        model.save_to_preset(sys.argv[1])
        loaded = keras_hub.models.Backbone.from_preset(sys.argv[1])
        assert loaded.hidden_dim == SIZE
        assert all(map(numpy.array_equal, loaded.get_weights(), model.get_weights()))
    """
    for size in ("4", "8"):
        run(job.replace("SIZE", size))


@needs("joblib", "tf2onnx", "onnx")
def test_joblib_and_tf2onnx_write_to_a_uri(run):
    run("""
        import sys, joblib, onnx, tensorflow as tf, tf2onnx, tffs
        tffs.patch_stdlib()
        joblib.dump({"a": [1]}, uri := f"{sys.argv[1]}/a.joblib")
        assert joblib.load(uri) == {"a": [1]}
        tf2onnx.convert.from_function(tf.function(tf.abs), [tf.TensorSpec([1])], output_path=uri)
        assert [node.op_type for node in onnx.load(uri).graph.node] == ["Abs"]
    """)


@needs("orbax")
def test_a_job_that_syncs_its_orbax_folder_resumes_after_a_kill(run):
    job = """
        import contextlib, os, signal, sys, keras, numpy, tffs, tffs.auto
        uri, folder = sys.argv[1], os.path.abspath("checkpoints")
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        with contextlib.suppress(FileNotFoundError):
            tffs.sync(uri, folder)
            model = keras.saving.load_model(uri)
        done = int(model.optimizer.iterations)

        def sync(epoch, logs):
            tffs.sync(folder, uri, delete=True)
            print("stored", epoch, *tffs.filesystem("s3").ls(uri, detail=False), flush=True)
            if epoch == 1:
                signal.raise_signal(signal.SIGKILL)

        saver = keras.callbacks.OrbaxCheckpoint(folder, save_on_background=False, max_to_keep=1)
        callbacks = [saver, keras.callbacks.LambdaCallback(on_epoch_end=sync)]
        model.fit(numpy.ones((1, 1)), numpy.ones(1), initial_epoch=done, epochs=4, callbacks=callbacks, verbose=0)
    """
    first, second = run(job, check=False), run(job)
    stored = [line.split()[1:] for line in (first.stdout + second.stdout).splitlines() if line.startswith("stored")]
    steps = [(epoch, [name.rpartition("/")[2] for name in names]) for epoch, *names in stored]
    assert steps == [(str(epoch), [str(epoch)]) for epoch in range(4)], first.stderr
