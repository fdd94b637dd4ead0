"""Uses a plugin that calls `gfile` itself and raises every kind of exception."""

import tensorflow as tf

import tffs
from tests.host.job import ROOT, GFile
from tests.host.stage import Hooked, finish, register

tffs.register("inner", "memory")
planted = None


def hook(method, path):
    with GFile("inner://log/calls", "a") as log:
        log.write(".")
    if planted and method != "close":
        raise planted


register(Hooked(hook), retries=0)
uses = [
    lambda: GFile(f"{ROOT}/data").read().encode(),
    lambda: tf.io.read_file(f"{ROOT}/data").numpy(),
    lambda: next(iter(tf.data.TextLineDataset(f"{ROOT}/data").prefetch(1))).numpy(),
    lambda: tf.io.write_file(f"{ROOT}/other", "text") or b"text",
]
tf.io.write_file(f"{ROOT}/data", "text")


class Unprintable(BaseException):
    def __str__(self):
        raise SystemExit


codes = {}
for kind in (BaseException, MemoryError, SystemExit, GeneratorExit, KeyboardInterrupt, Unprintable):
    for use in uses:
        planted = kind
        try:
            codes.setdefault(kind.__name__, set()).add(use())
        except tf.errors.OpError as error:
            codes[kind.__name__].add(type(error).__name__)
        planted = None
        assert use() == b"text"
finish(codes={name: list(found) for name, found in codes.items()}, calls=GFile("inner://log/calls").size())
