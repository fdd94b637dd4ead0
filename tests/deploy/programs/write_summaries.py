"""Writes one scalar to each directory, and a second once the file that the first argument names exists."""

import os
import sys
import time

import tensorflow as tf

import tffs.auto  # noqa: F401

go_on, *directories = sys.argv[1:]
writers = [tf.summary.create_file_writer(directory) for directory in directories]
for step in (0, 1):
    for writer in writers:
        with writer.as_default():
            tf.summary.scalar("loss", step + 0.5, step)
        writer.flush()
    print("flushed", flush=True)
    while not os.path.exists(go_on):
        time.sleep(0.1)
time.sleep(600)
