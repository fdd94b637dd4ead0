"""Imports TensorFlow once, then runs each program in a forked child that exits as any Python program does.

It reads one batch of jobs per line, and answers with their exit codes. No TensorFlow op ever runs in the parent.
"""

import contextlib
import faulthandler
import gc
import json
import os
import signal
import sys
import time
import types

import fsspec.config

from tests.host import sabotage


def serve():
    """Returns only in a child, with its job."""
    while line := sys.stdin.readline():
        batch = json.loads(line)
        waiting, running, codes = list(enumerate(batch["jobs"])), {}, {}
        while waiting or running:
            if waiting and len(running) < batch["width"]:
                index, job = waiting.pop(0)
                if not (pid := os.fork()):
                    return job
                running[pid] = index, time.monotonic() + job["deadline"]
                continue
            time.sleep(0.01)
            for pid, (index, deadline) in list(running.items()):
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended or time.monotonic() > deadline:
                    if not ended:
                        os.kill(pid, signal.SIGQUIT)  # It prints where it hangs.
                        time.sleep(0.5)
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(pid, signal.SIGKILL)
                    if not ended:
                        os.waitpid(pid, 0)
                    codes[index] = os.waitstatus_to_exitcode(status) if ended else "hang"
                    del running[pid]
        print(json.dumps([codes[index] for index in sorted(codes)]), flush=True)
    os._exit(0)


def become(job):
    """Turn this child into the job's process, and return the code and the globals of its program."""
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(f"{job['folder']}/{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.environ.update(job["env"])
    fsspec.config.set_conf_env(fsspec.config.conf)  # It read its variables when the nursery imported it.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs inherit SIG_IGN.
    faulthandler.enable()
    faulthandler.register(signal.SIGQUIT)
    if job["without"]:
        sabotage.turn_off(job["without"])
    sys.argv = job["argv"]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__, main.__spec__ = sys.argv[0], None
    with open(sys.argv[0]) as source:
        return compile(source.read(), sys.argv[0], "exec"), vars(main)


if __name__ == "__main__":
    import keras  # noqa: F401
    import tensorflow  # noqa: F401

    import tests.host.stage  # noqa: F401

    gc.freeze()  # Otherwise each child's first collection copies the whole heap.
    gc.unfreeze = gc.isenabled  # Likewise its exit, which finds nothing of interest among these objects.
    exec(*become(serve()))
