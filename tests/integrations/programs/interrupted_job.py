"""Sends itself Ctrl-C while each patched call waits for a store that has stalled, and prints where it arrived."""

import os
import signal
import threading

import tensorflow as tf

import tffs


class Stalls(tffs.ObjectStore):
    def _stall(self, *_):
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait()

    def stat(self, key):
        if key == "stalled":
            self._stall()
        if key not in ("lines", "run/checkpoint", "model.tflite"):
            raise FileNotFoundError(key)
        return tffs.Stat(size=100)

    def scan(self, prefix):
        return []

    read = _stall


def read_lines():
    with tf.io.gfile.GFile("custom://lines") as file:
        list(file)


signal.signal(signal.SIGINT, signal.default_int_handler)
tffs.register("custom", Stalls)
for name, call in {
    "listdir": lambda: tf.io.gfile.listdir("custom://stalled"),
    "lines": read_lines,
    "poller": lambda: next(tf.train.checkpoints_iterator("custom://run")),
    "download": lambda: tf.lite.Interpreter("custom://model.tflite"),
}.items():
    try:
        call()
    except KeyboardInterrupt:
        print(name)
