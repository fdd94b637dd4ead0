"""Collects a pipeline inside a read that its own prefetch thread is making."""

import gc
import threading

import tensorflow as tf

from tests.host.job import ROOT, SEED
from tests.host.stage import Hooked, abandon, register

gc.disable()
abandoned, collected = threading.Event(), threading.Event()


def collect(method, path):
    if method == "read" and path.endswith("second"):
        abandoned.wait()
        gc.collect()
        collected.set()


register(Hooked(collect), timeout=600)
for name in ("first", "second"):
    tf.io.write_file(f"{ROOT}/{name}", "line")


def lines():
    return tf.data.TextLineDataset([f"{ROOT}/first", f"{ROOT}/second"]).prefetch(4)


def iterator():
    source = iter(lines())
    step = tf.function(lambda: next(source), autograph=False)
    step()
    return step


def session():
    with tf.Graph().as_default():
        element = tf.compat.v1.data.make_one_shot_iterator(lines()).get_next()
        live = tf.compat.v1.Session()
    live.run(element)
    return live


abandon([iterator, session][SEED % 2]())
abandoned.set()
collected.wait()
