"""A small program that answers the worker's `connect` calls: it refuses them during an outage, and else allows them.

It is a process of its own, because a thread of the worker could not answer a client that connects with the GIL held.
It never reads or changes an address, and it always allows the calls of the worker's child processes.

Its standard input is a socket. The worker sends the seccomp listener over it, and then `REFUSE` or `ALLOW`. Each of
these is answered with whether a call has been refused since the last one.
"""

import contextlib
import errno
import fcntl
import os
import select
import socket
import struct

REFUSE, ALLOW = b"r", b"a"
SOME_REFUSED, NONE_REFUSED = b"1", b"0"

# From linux/seccomp.h.
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTIFICATION_SIZE = 80
_CONTINUE = 1


def main() -> None:
    worker, control = os.getppid(), socket.socket(fileno=0)
    _, listeners, _, _ = socket.recv_fds(control, 1, 1)
    if not listeners:
        return
    poller = select.poll()
    poller.register(control, select.POLLIN)
    poller.register(listeners[0], select.POLLIN)
    refusing = refused = False
    while True:
        for descriptor, events in poller.poll():
            if descriptor != control.fileno():
                if not events & select.POLLIN:
                    return  # The worker and all its children have ended.
                refused |= _answer(descriptor, worker if refusing else None)
            elif events & select.POLLHUP:
                poller.unregister(control)
                refusing = False
            else:
                refusing = control.recv(1) == REFUSE
                control.send(SOME_REFUSED if refused else NONE_REFUSED)
                refused = False


def _answer(listener: int, refused_process: int | None) -> bool:
    """Answer one call, and say whether it was refused."""
    with contextlib.suppress(FileNotFoundError):  # A signal has interrupted the call, which then needs no answer.
        notification = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION_SIZE))
        call, thread = struct.unpack_from("QI", notification)
        refuse = refused_process is not None and os.path.exists(f"/proc/{refused_process}/task/{thread}")
        error, flags = (-errno.ECONNREFUSED, 0) if refuse else (0, _CONTINUE)
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", call, 0, error, flags))
        return refuse
    return False


if __name__ == "__main__":
    main()
