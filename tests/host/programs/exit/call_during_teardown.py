"""Uses the scheme from a `__del__` that runs while Python clears its modules."""

import os

import tensorflow as tf

from tests.host.job import ROOT, GFile, gfile
from tests.host.stage import register


class Late:
    def __del__(self, write=os.write):
        self.file.close()
        try:
            self.exists(self.uri)
        except Exception as error:
            write(2, error.message.encode())


register()
late = Late()
late.exists, late.uri = gfile.exists, ROOT
late.file = GFile(f"{ROOT}/text", "w")
late.file.write("text")
iterator = iter(tf.data.TextLineDataset(f"{ROOT}/text").prefetch(1))
