"""Ends while iterators and Sessions are still reading."""

import tensorflow as tf

from tests.host.job import ROOT, SEED, chance, end_as_the_seed_says
from tests.host.stage import register, write_records

register()
write_records(f"{ROOT}/data", 200, 5000)


def records():
    return tf.data.TFRecordDataset(f"{ROOT}/data", buffer_size=8192).repeat()


names = tf.data.Dataset.from_tensors(f"{ROOT}/data").repeat()


def decode_slowly(name):
    square = tf.random.uniform([500, 500])
    with tf.control_dependencies([tf.debugging.assert_all_finite(square @ square, "")]):
        return tf.strings.length(tf.io.read_file(tf.identity(name)))


def session():
    with tf.Graph().as_default():
        element = tf.compat.v1.data.make_one_shot_iterator(records().prefetch(10**5)).get_next()
        live = tf.compat.v1.Session()
    live.run(element)
    return live


def started(dataset):
    iterator = iter(dataset)
    next(iterator)
    return iterator


kinds = [
    lambda: started(records().prefetch(10**5)),
    lambda: started(names.map(tf.io.read_file, num_parallel_calls=8).map(tf.strings.length).prefetch(10**5)),
    session,
    lambda: started(names.map(decode_slowly, num_parallel_calls=2).prefetch(10**5)),
    lambda: started(records().prefetch(2)),
]
live = [kinds[SEED % 5](), chance.choice(kinds)()]
end_as_the_seed_says()
