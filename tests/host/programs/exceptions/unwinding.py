"""Raises an exception whose unwinding frees each kind of iterator and file."""

import traceback

import tensorflow as tf

from tests.host.job import ROOT, GFile, chance
from tests.host.stage import finish, register, write_records

register()
write_records(f"{ROOT}/data", 3000)
records = tf.data.TFRecordDataset(f"{ROOT}/data").repeat()
planted = ValueError("planted")


def fail(*_):
    raise planted


def loop(dataset):
    stop = chance.randrange(1, 30)
    for step, _ in enumerate(dataset):
        if step == stop:
            fail()


def opened(file, use):
    use(file)
    return file


def summary_writer():
    writer = tf.summary.create_file_writer(f"{ROOT}/logs")
    with writer.as_default():
        tf.summary.write("loss", 1.0, step=0)
    return writer


cases = {
    "plain": lambda: loop(records),
    "prefetch": lambda: loop(records.prefetch(8)),
    "numpy": lambda: loop(records.as_numpy_iterator()),
    "interleave": lambda: loop(tf.data.TFRecordDataset([f"{ROOT}/data"] * 4, num_parallel_reads=4)),
    "cache": lambda: loop(records.cache(f"{ROOT}/cache")),
    "distributed": lambda: loop(tf.distribute.MirroredStrategy().experimental_distribute_dataset(records.batch(2))),
    # The first element is on the interpreter's stack alone when the second raises.
    "reader": lambda: [opened(GFile(f"{ROOT}/data", "rb"), lambda file: file.read(1)), fail()],
    "records": lambda: [opened(tf.compat.v1.io.tf_record_iterator(f"{ROOT}/data"), next), fail()],
    "writer": lambda: [opened(GFile(f"{ROOT}/text", "w"), lambda file: file.write("kept")), fail()],
    "record writer": lambda: [opened(tf.io.TFRecordWriter(f"{ROOT}/one"), lambda file: file.write(b"x")), fail()],
    "summary writer": lambda: [summary_writer(), fail()],
}
arrived = []
for name, case in cases.items():
    try:
        case()
    except ValueError as error:
        functions = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        assert error is planted and functions[1] == "<lambda>" and functions[-1] == "fail", (name, functions)
        arrived.append(name)
    planted.__traceback__ = None
finish(missing=[name for name in cases if name not in arrived])
