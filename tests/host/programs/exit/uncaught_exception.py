"""Crashes with unflushed writers on old and new objects."""

import tensorflow as tf

from tests.host.job import ROOT, GFile
from tests.host.stage import register

register()
for name in ("old", "flushed", "appended", "zipped"):
    tf.io.write_file(f"{ROOT}/{name}", "old")
files = {name: GFile(f"{ROOT}/{name}", "w") for name in ("old", "flushed", "new")}
files["appended"] = GFile(f"{ROOT}/appended", "a")
files["zipped"] = tf.io.TFRecordWriter(f"{ROOT}/zipped", "GZIP")
files["flushed"].write("first ")
files["flushed"].flush()
for file in files.values():
    file.write("new")
raise ValueError("planted")
