"""Flushes and closes compressed files from `__del__`. The argument is how many more than one there are."""

import sys
import weakref

import tensorflow as tf

from tests.host.job import ROOT
from tests.host.records import record
from tests.host.stage import register, tell


class Shard:
    def __init__(self, name):
        self.writer = tf.io.TFRecordWriter(f"{ROOT}/{name}", "GZIP")
        self.writer.write(record(0))

    def __del__(self):
        self.writer.flush()
        self.writer.close()


def write_late(writer):
    try:
        writer.write(record=record(1))
    except tf.errors.FailedPreconditionError:
        tell(refused=True)


register()
shards = [Shard(number) for number in range(1 + int(sys.argv[1]))]
weakref.finalize(register, write_late, shards[0].writer)
