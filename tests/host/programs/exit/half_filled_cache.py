"""Ends while iterators are filling file caches, and so hold their lock files."""

import tensorflow as tf

from tests.host.job import NATIVE, ROOT, gfile
from tests.host.stage import register, write_records

register()
write_records(f"{ROOT}/data", 100)
live = [iter(tf.data.TFRecordDataset(f"{ROOT}/data").cache(f"{root}/cache").batch(2)) for root in (ROOT, NATIVE)]
for iterator in live:
    next(iterator)
assert gfile.exists(f"{NATIVE}/cache_0.lockfile")
