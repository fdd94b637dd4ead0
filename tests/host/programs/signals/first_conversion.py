"""Reads a tensor in a handler that interrupts the process's first `Tensor.numpy()`."""

import signal
import sys

import tensorflow as tf

from tests.host.stage import finish, register


def signal_inside(frame, event, _):
    converting = frame.f_back if event == "call" else frame if event == "return" else None
    if converting and converting.f_code.co_name == "_numpy":
        sys.setprofile(None)
        signal.raise_signal(signal.SIGTERM)


register()
tf.config.threading.set_inter_op_parallelism_threads(3)  # Refused if registering had started the runtime.
tensor = tf.constant(7)
signal.signal(signal.SIGTERM, lambda *_: finish(seen=int(tensor.numpy())))
sys.setprofile(signal_inside)
tensor.numpy()
