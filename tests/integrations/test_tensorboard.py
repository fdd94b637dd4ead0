"""TensorBoard's own classes on a URI. tests/deploy starts the whole program."""

import contextlib

import pytest
import tensorflow as tf
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins import base_plugin, projector
from tensorboard.plugins.projector import projector_plugin
from werkzeug.test import Client

pytestmark = pytest.mark.every_version


def test_reloading_goes_on_after_an_outage(remote):
    runs = plugin_event_multiplexer.EventMultiplexer(tensor_size_guidance={"scalars": 100})
    with contextlib.closing(tf.summary.create_file_writer(remote / "train")) as writer:
        for step in range(3):
            with writer.as_default():
                tf.summary.scalar("loss", 1.0, step)
            writer.flush()
            with remote.failing():
                runs.AddRunsFromDirectory(remote.uri).Reload()
            runs.AddRunsFromDirectory(remote.uri).Reload()
            assert [event.step for event in runs.Tensors("train", "loss")] == list(range(step + 1))


def projector_client(place, metadata_path):
    tf.train.Checkpoint(words=tf.Variable([[1.0, 2.0], [3.0, 4.0]])).save(place / "logs/ckpt")
    place.write({"logs/labels.tsv": "cat\ndog\n", "secret": "1"})
    config = projector.ProjectorConfig()
    config.embeddings.add(tensor_name="words/.ATTRIBUTES/VARIABLE_VALUE", metadata_path=metadata_path)
    projector.visualize_embeddings(place / "logs", config)
    provider = data_provider.MultiplexerDataProvider(plugin_event_multiplexer.EventMultiplexer(), place / "logs")
    plugin = projector_plugin.ProjectorPlugin(base_plugin.TBContext(logdir=place / "logs", data_provider=provider))
    return Client(plugin.get_plugin_apps()["/metadata"])


@pytest.mark.parametrize("is_whole", [False, True], ids=["relative", "whole"])
def test_the_projector_serves_its_metadata(place, is_whole):
    client = projector_client(place, place / "logs/labels.tsv" if is_whole else "labels.tsv")
    assert client.get("/?run=.&name=words/.ATTRIBUTES/VARIABLE_VALUE").text == "cat\ndog\n"


def test_the_projector_confines_its_metadata_as_on_local_files(remote, places, tmp_path):
    clients = [projector_client(place, "../secret") for place in (remote, places["control"](tmp_path))]
    ours, control = (client.get("/?run=.&name=words/.ATTRIBUTES/VARIABLE_VALUE") for client in clients)
    assert (ours.status_code, ours.text) == (control.status_code, control.text)


def test_the_projector_finds_the_run_of_a_plugin_folder(place):
    assert projector_plugin._assets_dir_to_logdir(place / "train/plugins/projector") == place / "train"


def test_the_projector_may_be_denied_the_folder_above(remote):
    with remote.failing(denied=True):
        assert projector_plugin._find_latest_checkpoint(remote.uri) is None
