"""Collects objects whose `__del__` closes a reader and a writer, and renames the file."""

import gc

import tensorflow as tf

from tests.host.job import ROOT, GFile, gfile
from tests.host.stage import abandon, register

gc.disable()


class Job:
    def __init__(self, number):
        self.name = f"{ROOT}/{number}"
        self.source, self.target = GFile(f"{ROOT}/source"), GFile(f"{self.name}.part", "w")
        self.target.write(self.source.read())

    def __del__(self):
        self.source.close()
        self.target.close()
        gfile.rename(f"{self.name}.part", self.name)


register()
tf.io.write_file(f"{ROOT}/source", "text")
for number in range(5):
    abandon(Job(number))
    gc.collect()
