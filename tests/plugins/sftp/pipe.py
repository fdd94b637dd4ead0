"""A ProxyCommand that joins its input and output to the loopback port in its argument."""

import os
import select
import socket
import sys

with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
    other_end = {0: server.fileno(), server.fileno(): 1}
    while data := os.read(source := select.select(other_end, [], [])[0][0], 4096):
        os.write(other_end[source], data)
