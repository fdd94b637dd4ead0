"""Saves and restores a checkpoint from a SIGTERM handler that interrupts a training loop."""

import signal

import tensorflow as tf

from tests.host.job import ROOT, SEED, chance
from tests.host.records import record
from tests.host.stage import finish, register, signal_after, write_records

register()
write_records(f"{ROOT}/data", 400, 2000)
dataset = tf.data.TFRecordDataset(f"{ROOT}/data", buffer_size=4096).repeat()
dataset = dataset.prefetch(4) if SEED % 2 else dataset
iterator, weights = iter(dataset), tf.Variable(tf.range(1000.0))
log = tf.io.TFRecordWriter(f"{ROOT}/log")
done = 0


def preempted(*_):
    path = tf.train.Checkpoint(iterator=iterator, weights=weights).write(f"{ROOT}/saved")
    log.close()
    twin, blank = iter(dataset), tf.Variable(tf.zeros(1000))
    tf.train.Checkpoint(iterator=twin, weights=blank).read(path).assert_consumed()
    assert blank.numpy().tolist() == list(range(1000))
    finish(done=done, resumes_at=int(next(twin).numpy()[:9]))


signal.signal(signal.SIGTERM, preempted)
next(iter(dataset))
signal_after(signal.SIGTERM, chance.uniform(0.001, 0.1))
while True:
    assert next(iterator).numpy() == record(done % 400, 2000)
    log.write(record(done))
    done += 1
