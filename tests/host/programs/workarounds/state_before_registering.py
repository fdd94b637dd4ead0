"""Looks at what the workarounds patch, before and after a scheme is registered."""

import _signal
import atexit
import gc
import sys
import threading

from tensorflow.python.data.ops.iterator_ops import OwnedIterator

import tffs
import tffs.abi
from tests.host.stage import finish, register


def state():
    patched = _signal.signal, _signal.getsignal, getattr(OwnedIterator, "__del__", None)
    return patched, list(gc.callbacks), atexit._ncallbacks(), sys.gettrace(), threading.active_count()


before = state()
tffs.abi.Tables(object())
untouched = state() == before and type(_signal.signal) is type(len) and not hasattr(OwnedIterator, "__del__")
register()
finish(untouched=untouched, changed=state() != before)
