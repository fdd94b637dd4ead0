"""A scheduler that restarts one training job many times, and ends it by a signal at a random moment of each run.

The arguments are the form in which the job saves, and the number of signals. Each run is a forked child, so that the
libraries are imported once. It loads the model, saves it a few times, and exits with its log still open.
"""

import gc
import os
import signal
import sys
import time

import keras
import numpy as np
import tensorflow as tf

from tests.host.job import ROOT, GFile, chance, gfile
from tests.host.stage import finish, register

FORM, SIGNALS, SAVES = sys.argv[1], int(sys.argv[2]), 3
LIBRARY, _, NAME = FORM.partition(":")
URI = f"{ROOT}/{NAME}"

if LIBRARY == "tf_keras":
    import tf_keras as keras
gc.freeze()


class KerasModel:
    def __init__(self):
        layers = [keras.layers.Dense(16, name=name, kernel_initializer="zeros") for name in "abc"]
        self.model = keras.Sequential([keras.Input((16,)), *layers])

    def load(self):
        if gfile.exists(URI):
            if ".weights." in NAME:
                self.model.load_weights(URI)
            else:
                self.model = keras.models.load_model(URI, compile=False)
        return self.model.get_weights()

    def save(self, step):
        self.model.set_weights([np.full_like(weight, step) for weight in self.model.get_weights()])
        keywords = {"m.weights.json": {"max_shard_size": 1100 / 2**30}, "unzipped": {"zipped": False}}.get(NAME, {})
        (self.model.save_weights if ".weights." in NAME else self.model.save)(URI, **keywords)


class ManagedCheckpoint:
    def __init__(self):
        self.weights = [tf.Variable(tf.zeros(256)) for _ in range(3)]
        self.manager = tf.train.CheckpointManager(tf.train.Checkpoint(weights=self.weights), URI, max_to_keep=1)

    def load(self):
        self.manager.restore_or_initialize()
        return [weight.numpy() for weight in self.weights]

    def save(self, step):
        for weight in self.weights:
            weight.assign(tf.fill([256], float(step)))
        self.manager.save()


def job(number, say):
    global log
    register()
    model = ManagedCheckpoint() if LIBRARY == "tensorflow" else KerasModel()
    (first,) = {int(value) for weight in model.load() for value in weight.flat}  # A mix has two.
    log = GFile(f"{ROOT}/log-{number}", "w")
    log.write(f"{first} ")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    say(first)
    if number > SIGNALS:
        os._exit(0)
    for step in range(first + 1, first + 1 + SAVES):
        model.save(step)
        log.write(f"{step} ")
        say(step)


runs, seconds = [], {}
for number in range(SIGNALS + 2):  # The first run is only timed, and the last only loads.
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        job(number, lambda step, writing=writing: os.write(writing, b"%d\n" % step))
        sys.exit()
    os.close(writing)
    with open(reading) as said:
        steps, began = [said.readline()], time.monotonic()
        phase, sent = chance.choice(["saves", "saves", "exit"]), chance.choice([signal.SIGTERM, signal.SIGKILL])
        is_signalled = 0 < number <= SIGNALS
        if phase == "exit" or not is_signalled:
            steps += [said.readline() for _ in range(SAVES)]
        saved = time.monotonic()
        if is_signalled:
            time.sleep(chance.uniform(0, seconds[phase]))
            os.kill(pid, sent)
        steps += said.readlines()
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    seconds = seconds or {"saves": saved - began, "exit": time.monotonic() - saved}
    steps = [int(step) for step in steps if step]
    runs.append({"signal": sent.name if is_signalled else None, "phase": phase, "code": code, "steps": steps})
finish(runs=runs)
