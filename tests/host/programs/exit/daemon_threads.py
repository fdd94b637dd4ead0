"""Ends while daemon threads read and write."""

import threading

import tensorflow as tf

from tests.host.job import ROOT, GFile, end_as_the_seed_says
from tests.host.records import record
from tests.host.stage import register, write_records

register()
write_records(f"{ROOT}/data", 100)
zipped, started = tf.io.TFRecordWriter(f"{ROOT}/zipped", "GZIP"), threading.Barrier(3)


def write():
    for index in range(10**9):
        zipped.write(record(index))
        if index == 0:
            started.wait()


def read():
    started.wait()
    while True:
        GFile(f"{ROOT}/data", "rb").read()


for work in (write, read):
    threading.Thread(target=work, daemon=True).start()
started.wait()
end_as_the_seed_says()
