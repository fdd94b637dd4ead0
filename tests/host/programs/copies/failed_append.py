"""Overwrites an object when the bytes cannot spill to disk, so the writer is dropped after a failure."""

import os
import tempfile

import tensorflow as tf

from tests.host.job import NATIVE, ROOT
from tests.host.stage import finish, register

os.environ["TFFS_BUFFER_MB"] = "1"
register()
tf.io.write_file(f"{ROOT}/old", "old")
tempfile.tempdir = f"{NATIVE}/missing"
try:
    tf.io.write_file(f"{ROOT}/old", bytes(2 << 20))
except tf.errors.ResourceExhaustedError:
    finish(failed=True)
