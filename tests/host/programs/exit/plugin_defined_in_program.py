"""Leaves a tffs file and a Python file open, with a plugin that refers to this module's globals."""

import sys

import tensorflow as tf

from tests.host.job import NATIVE, ROOT, GFile
from tests.host.stage import Hooked, register

register(Hooked(lambda *_: None))
files = [GFile(f"{ROOT}/text", "w"), open(f"{NATIVE}/text", "w")]  # noqa: SIM115
for file in files:
    file.write("text")
iterator = iter(tf.data.TextLineDataset(sys.argv[0]).map(lambda line: line).prefetch(1))
