"""What one run of a program is given. Only programs import this, since it reads the run's own environment."""

import os
import random
import sys
import time

import tensorflow as tf

gfile, GFile = tf.io.gfile, tf.io.gfile.GFile

ROOT = os.environ["JOB_ROOT"]
"""An empty directory on the backend under test."""
NATIVE = os.environ["JOB_NATIVE"]
"""An empty directory that TensorFlow reaches without tffs."""
SEED = int(os.environ["JOB_SEED"])

chance = random.Random(SEED)


def end_as_the_seed_says():
    """After a short pause, return, exit with the code 3, or raise."""
    time.sleep(chance.uniform(0, 0.05))
    if SEED % 3 == 1:
        sys.exit(3)
    if SEED % 3 == 2:
        raise ValueError("planted")
