"""Forks twice while threads do I/O and the parent has a reader and two writers open."""

import multiprocessing
import os
import sys
import threading
import time
import warnings

import tensorflow as tf

from tests.host.job import ROOT, GFile, chance, gfile
from tests.host.records import record
from tests.host.stage import finish, register, tell

warnings.filterwarnings("ignore", ".*fork")
register()
content = record(0, 3 << 20)
with GFile(f"{ROOT}/data", "wb") as file:
    file.write(content)
reader = GFile(f"{ROOT}/data", "rb")
reader.read(1 << 20)
text, records = GFile(f"{ROOT}/text", "w"), tf.io.TFRecordWriter(f"{ROOT}/records")
text.write("parent ")
for index in range(90):
    records.write(record(index, 100_000))  # Enough to have a part on its way.
stop = threading.Event()


def churn(name):
    while not stop.is_set():
        assert GFile(f"{ROOT}/data", "rb").read() == content
        with GFile(f"{ROOT}/{name}", "w") as file:
            file.write(name)


def child(name):
    global text, records
    assert reader.read() == content[1 << 20 :]
    with GFile(f"{ROOT}/{name}", "w") as file:
        file.write(name)
    try:
        text.write("child ")
    except tf.errors.FailedPreconditionError:
        tell(**{name: "refused"})
    if chance.random() < 0.5:
        del text, records


threads = [threading.Thread(target=churn, args=(f"busy{index}",)) for index in range(2)]
for thread in threads:
    thread.start()
time.sleep(chance.uniform(0, 0.1))
if not (pid := os.fork()):
    child("by_fork")
    sys.exit(3)
process = multiprocessing.get_context("fork").Process(target=child, args=("by_multiprocessing",))
process.start()
stop.set()
process.join()
codes = [process.exitcode, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])]
early = gfile.exists(f"{ROOT}/text") and GFile(f"{ROOT}/text").read()
text.write("again")
text.close()
records.close()
finish(codes=codes, early=bool(early))
