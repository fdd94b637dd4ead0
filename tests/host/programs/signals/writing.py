"""Writes until a signal arrives. The seed picks the kind of file."""

import tensorflow as tf

from tests.host.job import ROOT, SEED, GFile, chance, gfile
from tests.host.programs.signals.any_handler import interrupted, set_handler_and_register
from tests.host.records import record
from tests.host.stage import finish

set_handler_and_register()
kind = ["records", "gzip", "gfile"][SEED // 3 % 3]
size, done = chance.choice([10, 100, 5000, 100_000]), 0


def work(start, late):
    global done
    uri = f"{ROOT}/data"
    with GFile(uri, "wb") if kind == "gfile" else tf.io.TFRecordWriter(uri, "GZIP" * (kind == "gzip")) as file:
        start()
        while not late:
            file.write(record(done, size))
            done += 1
            if chance.random() < 0.001:
                file.flush()


arrived = interrupted(work)
gfile.exists(f"{ROOT}/data")  # This waits for a close that went to the background.
finish(arrived=arrived, done=done, kind=kind, size=size)
