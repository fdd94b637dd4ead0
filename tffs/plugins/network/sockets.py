"""A socket option that uploads need."""

import socket

_TCP_NOTSENT_LOWAT = 25  # Linux's number for the option. Conda builds Python without its name.

KEEP_LITTLE_UNSENT = (socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, 128 << 10)
"""The arguments of `setsockopt`. Without it, an upload on a slow link ends with megabytes in the kernel's buffer.

Nobody can see their progress, so the wait for the reply would time out.
"""
