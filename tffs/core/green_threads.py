"""Noticing that gevent or eventlet has replaced Python's threads with green ones.

A green thread runs only when the thread that made it yields to its hub, and TensorFlow's own threads never do. Calls to
a remote plugin would then time out, and the process could abort, so tffs refuses to start such a plugin.
"""

import sys


def obstacle() -> str | None:
    """Why a remote plugin cannot work in this process, if there is a reason."""
    if (gevent := sys.modules.get("gevent.monkey")) and gevent.is_module_patched("threading"):
        library, remedy = "gevent", "gevent.monkey.patch_all(thread=False, socket=False, ssl=False)"
    elif (eventlet := sys.modules.get("eventlet.patcher")) and eventlet.is_monkey_patched("thread"):
        library, remedy = "eventlet", "eventlet.monkey_patch(thread=False, socket=False)"
    else:
        return None
    return (
        f"{library} has replaced Python's threads, and a remote plugin needs real ones; use {remedy}, "
        "or a worker without monkey patching, such as gunicorn's gthread"
    )
