"""Starts a child by `spawn`, which imports this file again and leaves a file open."""

import multiprocessing

import tensorflow as tf

from tests.host.job import ROOT, GFile
from tests.host.stage import finish, register

register()
if __name__ == "__main__":
    tf.io.write_file(f"{ROOT}/data", "text")
    held = GFile(f"{ROOT}/held", "w")
    held.write("parent")
    process = multiprocessing.get_context("spawn").Process(target=exec, args=("pass", {}))
    process.start()
    process.join()
    held.close()
    finish(code=process.exitcode)
else:
    left_open = GFile(f"{ROOT}/child", "w")
    left_open.write(GFile(f"{ROOT}/data").read())
