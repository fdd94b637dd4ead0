"""A store's client library and its server, cut down to the round trip. The test plugins keep the data themselves."""

import contextlib
import socket
import socketserver
import threading

_PIECE = 1 << 16


class ClientError(Exception):
    """Like many libraries' own exception, it is no `ConnectionError`."""


class Client:
    def __init__(self, port):
        self.port, self.connection, self.lock = port, None, threading.Lock()

    def request(self, reply_size=0, timeout=None):
        """Receive that many bytes from the server, and throw them away."""
        with self.lock:
            try:
                self.connection = self.connection or socket.create_connection(("127.0.0.1", self.port), timeout)
                self.connection.settimeout(timeout)
                self.connection.sendall(b"%d\n" % (left := reply_size + 1))
                while left:
                    if not (count := len(self.connection.recv(min(left, _PIECE)))):
                        raise ConnectionResetError("the server closed the connection")
                    left -= count
            except OSError as error:
                self.disconnect()
                raise ClientError(f"cannot reach the server: {error}") from None

    def disconnect(self):
        if self.connection:
            self.connection.close()
        self.connection = None


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            for line in self.rfile:
                for sent in range(0, size := int(line), _PIECE):
                    self.wfile.write(bytes(min(_PIECE, size - sent)))


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()


def serve():
    """Start a server in this process, and return its port."""
    return Server().port
