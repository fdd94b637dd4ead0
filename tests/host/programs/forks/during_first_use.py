"""Forks while another thread's first use of a scheme is in the middle of importing the plugin's client."""

import os
import sys
import threading
from pathlib import Path

import tffs
from tests.host.job import NATIVE, ROOT, gfile
from tests.host.stage import finish, register, tell
from tffs.plugins.local import Local

PARENT, importing, forked = os.getpid(), threading.Event(), threading.Event()


def pause_in_the_parent():
    if os.getpid() == PARENT:
        importing.set()
        forked.wait()


def plugin() -> tffs.Filesystem:
    import client

    assert client.settings.IS_READY
    return Local()


Path(NATIVE, "client").mkdir()
Path(NATIVE, "client/settings.py").write_text("IS_READY = True")
Path(NATIVE, "client/__init__.py").write_text("import client.settings, __main__; __main__.pause_in_the_parent()")
sys.path.append(NATIVE)

register(plugin)
first = threading.Thread(target=lambda: tell(parent=gfile.exists(ROOT)))
first.start()
importing.wait()
if not (pid := os.fork()):
    finish(child=gfile.exists(ROOT))
forked.set()
first.join()
os.waitpid(pid, 0)
finish()
