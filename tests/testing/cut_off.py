"""A program that cuts itself off from the server on a loopback port, and prints what each attempt meets."""

import ctypes
import errno
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tffs.testing.faults.outage import CutOff

HOST, PORT = "127.0.0.1", int(sys.argv[1])


def connect_from_c():
    libc = ctypes.PyDLL(None, use_errno=True)  # It keeps the GIL during the call, as some clients do.
    address = struct.pack("H2s4s8x", socket.AF_INET, PORT.to_bytes(2, "big"), socket.inet_aton(HOST))
    with socket.socket() as client:
        return errno.errorcode[ctypes.get_errno()] if libc.connect(client.fileno(), address, len(address)) else "OK"


older_thread = ThreadPoolExecutor(1)
print("before:", older_thread.submit(connect_from_c).result())
old_connection, pair = socket.create_connection((HOST, PORT)), socket.socketpair()

outage = CutOff()
outage.begin()
print("the old connection gives", old_connection.recv(1))
print("during:", connect_from_c())
print("during, on an older thread:", older_thread.submit(connect_from_c).result())
child = subprocess.run([sys.executable, "-c", f"import socket; socket.create_connection({(HOST, PORT)})"])
print("a child exits with", child.returncode)
pair[0].send(b"x")
print("a socket pair gives", pair[1].recv(1))
print("some were refused:", outage.end())
print("after:", connect_from_c())
