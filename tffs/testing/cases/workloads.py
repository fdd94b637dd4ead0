"""TensorFlow's own readers and writers: records, checkpoints, SavedModels and summaries."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

from tffs.errors import Code
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.rules import FAILED_COPY, GROWTH, WORKLOAD
from tffs.testing.spec.sandbox import KIB, Sandbox, escape, noise

RECORDS = [noise(size, size) for size in (0, 1, 100, 300 * KIB, 5, 70 * KIB)]

Workload = Callable[[Sandbox, Any], None]


def _workload(rule: str = WORKLOAD) -> Callable[[Workload], Workload]:
    """Add a case whose body also gets the `tensorflow` module."""

    def add(body: Workload) -> Workload:
        @case(rule, name=body.__name__)
        def check(fs: Sandbox) -> None:
            fs.needs("tensorflow", "it runs TensorFlow's own code")
            import tensorflow as tf

            from tffs.testing.drivers.tensorflow import statuses

            with statuses():
                body(fs, tf)

        return body

    return add


def _write_records(fs: Sandbox, tf: Any, path: str, records: list[bytes], compression: str = "") -> None:
    fs.note(f"TFRecordWriter({path!r}) with {len(records)} records")
    with tf.io.TFRecordWriter(fs.uri(path), compression) as writer:
        for record in records:
            writer.write(record)


def _expect_items(fs: Sandbox, step: str, dataset: Any, expected: list[Any]) -> None:
    fs.note(step)
    items = list(dataset.as_numpy_iterator())
    fs.expect(len(items), len(expected), "the count of items")
    for index, (item, wanted) in enumerate(zip(items, expected, strict=True)):
        fs.expect(item, wanted, f"item {index}")


@_workload()
def read_file_gives_what_write_file_wrote(fs: Sandbox, tf: Any) -> None:
    content = noise(1100 * KIB)
    fs.note("tf.io.write_file('new/f')")
    tf.io.write_file(fs.uri("new/f"), content)
    fs.note("tf.io.read_file('new/f')")
    fs.expect(tf.io.read_file(fs.uri("new/f")).numpy(), content, "the content")


@_workload()
def tfrecords_are_read_back_whole(fs: Sandbox, tf: Any) -> None:
    _write_records(fs, tf, "data", RECORDS)
    _expect_items(fs, "TFRecordDataset('data')", tf.data.TFRecordDataset(fs.uri("data")), RECORDS)


@_workload()
def compressed_tfrecords_are_read_back_whole(fs: Sandbox, tf: Any) -> None:
    _write_records(fs, tf, "data.gz", RECORDS, "GZIP")
    dataset = tf.data.TFRecordDataset(fs.uri("data.gz"), "GZIP", buffer_size=64 * KIB)
    _expect_items(fs, "TFRecordDataset('data.gz')", dataset, RECORDS)


@_workload()
def tfrecord_shards_are_listed_and_read_in_parallel(fs: Sandbox, tf: Any) -> None:
    shards = [[noise(90 * KIB, 3 * shard + index) for index in range(3)] for shard in range(4)]
    for index, records in enumerate(shards):
        _write_records(fs, tf, f"train-{index}", records)
    _write_records(fs, tf, "test-0", [b"not for training"])
    fs.note("Dataset.list_files('train-*')")
    files = tf.data.Dataset.list_files(f"{escape(fs.root, fs.traits)}/train-*", shuffle=False)
    dataset = tf.data.TFRecordDataset(files, buffer_size=64 * KIB, num_parallel_reads=4)
    in_turn = [records[index] for index in range(3) for records in shards]
    _expect_items(fs, "TFRecordDataset(num_parallel_reads=4)", dataset, in_turn)


@_workload()
def text_lines_are_read_back_whole(fs: Sandbox, tf: Any) -> None:
    lines = [b"%d " % index * 300 for index in range(300)]
    fs.write("lines", b"\n".join(lines))
    _expect_items(fs, "TextLineDataset('lines')", tf.data.TextLineDataset(fs.uri("lines")), lines)


@_workload()
def dataset_cache_serves_the_second_epoch(fs: Sandbox, tf: Any) -> None:
    cache, numbers = fs.uri("cache"), list(range(20))
    _expect_items(fs, "Dataset.cache('cache'), to fill it", tf.data.Dataset.range(20).cache(cache), numbers)
    _expect_items(fs, "Dataset.cache('cache'), to read it", tf.data.Dataset.range(0).cache(cache), numbers)


@_workload()
def saved_dataset_loads(fs: Sandbox, tf: Any) -> None:
    fs.note("Dataset.save('saved')")
    tf.data.Dataset.range(20).save(fs.uri("saved"))
    fs.note("Dataset.load('saved')")
    _expect_items(fs, "iterate", tf.data.Dataset.load(fs.uri("saved")), list(range(20)))


@_workload()
def checkpoint_restores_every_tensor(fs: Sandbox, tf: Any) -> None:
    contents = [noise(size, size) for size in (1, 1000, 1200 * KIB, 1300 * KIB)]
    saved = [tf.Variable(tf.io.decode_raw(content, tf.uint8)) for content in contents]
    restored = [tf.Variable(tf.zeros_like(variable)) for variable in saved]
    fs.note("Checkpoint.write('ckpt')")
    path = tf.train.Checkpoint(weights=saved).write(fs.uri("ckpt"))
    fs.note("Checkpoint.read('ckpt')")
    tf.train.Checkpoint(weights=restored).read(path).assert_consumed()
    for variable, content in zip(restored, contents, strict=True):
        fs.expect(variable.numpy().tobytes(), content, "a restored tensor")
    fs.expect_listing("", ["ckpt.data-00000-of-00001", "ckpt.index"])


@_workload()
def checkpoint_manager_keeps_the_newest_and_resumes_from_it(fs: Sandbox, tf: Any) -> None:
    step = tf.Variable(0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), fs.uri("run"), max_to_keep=1)
    for number in (1, 10):  # Deleting ckpt-1 must spare ckpt-10.
        step.assign(number)
        fs.note(f"CheckpointManager.save({number})")
        manager.save(number)
    fs.expect_listing("run", ["checkpoint", "ckpt-10.data-00000-of-00001", "ckpt-10.index"])
    step.assign(0)
    fs.note("CheckpointManager.restore_or_initialize()")
    tf.train.CheckpointManager(tf.train.Checkpoint(step=step), fs.uri("run"), max_to_keep=1).restore_or_initialize()
    fs.expect(int(step), 10, "the restored step")


@_workload()
def saved_model_loads_with_its_variables_and_assets(fs: Sandbox, tf: Any) -> None:
    fs.write("vocabulary.txt", b"words")
    model = tf.Module()
    model.scale, model.vocabulary = tf.Variable(3.0), tf.saved_model.Asset(fs.uri("vocabulary.txt"))
    model.apply = tf.function(lambda x: x * model.scale, input_signature=[tf.TensorSpec([])], autograph=False)
    fs.note("saved_model.save('model')")
    tf.saved_model.save(model, fs.uri("model"))
    fs.note("saved_model.load('model')")
    loaded = tf.saved_model.load(fs.uri("model"))
    fs.expect(float(loaded.apply(2.0)), 6.0, "the model's result")
    fs.expect_content("model/assets/vocabulary.txt", b"words")


@_workload(GROWTH)
def summaries_are_followed_as_tensorboard_does(fs: Sandbox, tf: Any) -> None:
    fs.note("summary.create_file_writer('logs')")
    writer = tf.summary.create_file_writer(fs.uri("logs"))
    try:
        writer.flush()
        names = fs.listdir("logs")
        fs.expect(len(names), 1, "the count of event files")
        events = tf.compat.v1.train.summary_iterator(fs.uri(f"logs/{names[0]}"))
        for step in range(3):
            fs.note(f"summary.write(step={step}) and flush")
            with writer.as_default():
                tf.summary.write("loss", 0.5, step=step)
            writer.flush()
            fs.note("read on with the same reader")
            fs.expect([event.step for event in events if event.HasField("summary")], [step], "the new events' steps")
    finally:
        writer.close()


@_workload()
def gfile_walks_a_tree(fs: Sandbox, tf: Any) -> None:
    fs.given({"a/b/f": b"1", "a/empty": b"", "hollow": None})
    fs.note("gfile.walk('.')")
    found = [(top[len(fs.root) :], sorted(dirs), files) for top, dirs, files in tf.io.gfile.walk(fs.root)]
    tree = [("", ["a", "hollow"], []), ("/a", ["b"], ["empty"]), ("/a/b", [], ["f"]), ("/hollow", [], [])]
    fs.expect(sorted(found), tree, "the walk")


@_workload()
def gfile_copies_to_and_from_local_files(fs: Sandbox, tf: Any) -> None:
    fs.write("f", content := noise(300 * KIB))
    with tempfile.TemporaryDirectory() as folder:
        fs.note("gfile.copy('f', a local file)")
        tf.io.gfile.copy(fs.uri("f"), local := os.path.join(folder, "f"))
        fs.note("gfile.copy(the local file, 'g')")
        tf.io.gfile.copy(local, fs.uri("g"))
    fs.expect_content("g", content)


@_workload(FAILED_COPY)
def gfile_copy_whose_source_fails_leaves_the_target(fs: Sandbox, tf: Any) -> None:
    from tffs.testing.drivers.tensorflow import statuses

    if not fs.traits.flat:
        raise UnseenError("only an object store promises this: elsewhere, opening the target empties it")
    fs.write("weights", b"good")
    with tempfile.TemporaryDirectory() as folder:
        fs.note("gfile.copy(a local directory, 'weights', overwrite=True)")
        if fs.status(statuses()(tf.io.gfile.copy), folder, fs.uri("weights"), True) is Code.OK:
            raise MismatchError("an error", "OK")
    fs.expect_content("weights", b"good")
