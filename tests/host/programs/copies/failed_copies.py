"""Copies sources that fail at different points over an old object and to a new name."""

import sys

import tensorflow as tf

import tffs
from tests.host.job import NATIVE, ROOT, chance, gfile
from tests.host.stage import register

register()


class Failing(tffs.ObjectStore):
    remote = False

    def stat(self, key):
        return tffs.Stat(size=30 << 20)

    def read(self, key, offset, size):
        if offset >= int(key):
            raise PermissionError("refused")
        return bytes(size)


tffs.register("failing", Failing())
tf.io.write_file(f"{ROOT}/old", "old")
# A directory opens as a native file, and fails at its first read. The last source fails after a part has gone.
for source in (NATIVE, "failing://0", f"failing://{chance.randrange(1, 1 << 20)}", f"failing://{10 << 20}"):
    for target in ("old", "new"):
        try:
            gfile.copy(source, f"{ROOT}/{target}", overwrite=True)
        except tf.errors.OpError:
            continue
        raise AssertionError(source)
gfile.copy(sys.argv[0], f"{ROOT}/copied")
