"""Reads until a signal arrives. The seed picks the way of reading."""

import tensorflow as tf

from tests.host.job import ROOT, SEED, GFile
from tests.host.programs.signals.any_handler import interrupted, set_handler_and_register
from tests.host.records import record
from tests.host.stage import finish, write_records

set_handler_and_register()
uri = f"{ROOT}/data"
write_records(uri, 300, 5000)
uri_tensor = tf.constant(uri)  # TensorFlow can crash if a handler raises while it converts text, without tffs too.
whole = GFile(uri, "rb").read()
dataset = tf.data.TFRecordDataset(uri, buffer_size=16384)


def by_gfile():
    with GFile(uri, "rb") as file:
        assert b"".join(iter(lambda: file.read(70_000), b"")) == whole


def by_op():
    assert tf.io.read_file(uri_tensor).numpy() == whole


def by_dataset(source=dataset):
    for index, data in enumerate(source):
        assert data.numpy() == record(index, 5000)


prefetched = dataset.prefetch(4)
read = [by_gfile, by_op, by_dataset, lambda: by_dataset(prefetched)][SEED // 3 % 4]


def work(start, late):
    read()
    start()
    while not late:
        read()


arrived = interrupted(work)
read()
finish(arrived=arrived, through_dataset=SEED // 3 % 4 >= 2)
