"""A proxy in front of one server on loopback, which records requests and makes chosen ones fail.

    with FaultProxy(server.port) as proxy:
        proxy.inject(error(503, "SlowDown"), on="GetObject", times=3)

A fault is a function of an `Exchange`. The proxy serves as an endpoint and as an HTTP proxy, and whatever host a
request names, it goes to that one server. With `certificates` the proxy speaks TLS to its clients.
"""

import collections
import contextlib
import dataclasses
import http.client
import http.server
import random
import select
import socket
import socketserver
import ssl
import struct
import threading
from urllib.parse import parse_qs, unquote, urlsplit

_HOP = ("connection", "transfer-encoding", "proxy-authorization", "expect")


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: dict
    size: int

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return {name: values[0] for name, values in parse_qs(urlsplit(self.target).query, True).items()}

    @property
    def operation(self):
        query, is_copy = self.query, "x-amz-copy-source" in self.headers
        if "uploadId" in query:
            part = "UploadPartCopy" if is_copy else "UploadPart"
            return {"PUT": part, "POST": "CompleteMultipartUpload", "DELETE": "AbortMultipartUpload"}[self.method]
        for mark, name in (
            ("uploads", "CreateMultipartUpload"),
            ("delete", "DeleteObjects"),
            ("list-type", "ListObjectsV2"),
        ):
            if mark in query:
                return name
        names = {"HEAD": "HeadObject", "GET": "GetObject", "DELETE": "DeleteObject"}
        return (names | {"PUT": "CopyObject" if is_copy else "PutObject"}).get(self.method, self.method)


@dataclasses.dataclass
class Reply:
    status: int
    headers: dict
    body: bytes = b""


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port, timeout=300)
        self.server.connections += 1

    def handle(self):
        with contextlib.closing(self.upstream), contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def serve(self):
        size = int(self.headers.get("content-length", 0))
        self.body = self.rfile.read(size)
        if len(self.body) < size:
            return reset(self)
        self.seen = Request(self.command, self.path, {name.lower(): text for name, text in self.headers.items()}, size)
        self.server.requests.append(self.seen)
        return (self.server.choose(self.seen) or (tunnel if self.command == "CONNECT" else relay))(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = serve

    def forward(self, without=()):
        target = urlsplit(self.path)._replace(scheme="", netloc="").geturl() if self.path[0] != "/" else self.path
        headers = {name: text for name, text in self.seen.headers.items() if name not in (*_HOP, *without)}
        if self.upstream.sock and select.select([self.upstream.sock], [], [], 0)[0]:
            self.upstream.close()
        self.upstream.request(self.command, target, self.body or None, headers)
        reply = self.upstream.getresponse()
        headers = {name.lower(): text for name, text in reply.getheaders() if name.lower() not in _HOP}
        return Reply(reply.status, headers, reply.read())

    def answer(self, reply, only=None):
        """Send a reply, or its headers and the first `only` bytes of its body."""
        headers = reply.headers
        if self.command != "HEAD" and "transfer-encoding" not in headers:
            headers = headers | {"content-length": len(reply.body)}
        lines = "".join(f"{name}: {text}\r\n" for name, text in headers.items())
        self.wfile.write(f"HTTP/1.1 {reply.status} -\r\n{lines}\r\n".encode("latin-1"))
        if self.command != "HEAD":
            self.wfile.write(reply.body[:only])


def relay(exchange):
    exchange.answer(exchange.forward())


def tunnel(exchange):
    exchange.close_connection = True
    with socket.create_connection(("127.0.0.1", exchange.server.upstream_port)) as upstream:
        exchange.wfile.write(b"HTTP/1.1 200 -\r\n\r\n")
        other = {upstream: exchange.connection, exchange.connection: upstream}
        while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
            other[ready].sendall(data)


def reply(status, body=b"", headers=None):
    return lambda exchange: exchange.answer(Reply(status, headers or {}, body))


def error(status, name, message="Injected by the test", headers=None):
    """An error as S3 writes it. With status 200 it comes after the white space that S3 sends while it works."""
    document = f'<?xml version="1.0"?><Error><Code>{name}</Code><Message>{message}</Message></Error>'
    return reply(status, b" \n" * (status == 200) + document.encode(), {"x-amz-request-id": "1", **(headers or {})})


def reset(exchange):
    exchange.close_connection = True
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    exchange.connection.close()


def stall(exchange):
    """Say nothing until the client gives up."""
    exchange.close_connection = True
    exchange.connection.recv(1)


def lose_reply(exchange):
    """The server does the work, and the client never hears of it."""
    exchange.forward()
    reset(exchange)


def cut(exchange):
    """Send half of the body, or half of the headers if there is none."""
    exchange.close_connection = True
    if (whole := exchange.forward()).body:
        exchange.answer(whole, len(whole.body) // 2)
    else:
        exchange.wfile.write(f"HTTP/1.1 {whole.status} -\r\ncontent-le".encode())


def stall_halfway(exchange):
    cut(exchange)
    stall(exchange)


def corrupt_upload(exchange):
    exchange.body = bytes([exchange.body[0] ^ 1]) + exchange.body[1:]
    relay(exchange)


class FaultProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream_port, certificates=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.upstream_port = upstream_port
        self.port = self.server_address[1]
        self.url = f"{'https' if certificates else 'http'}://127.0.0.1:{self.port}"
        self.env = {"AWS_ENDPOINT_URL": self.url, "S3_ENDPOINT": self.url}
        self.ca_file = self.tls = None
        if certificates:
            self.ca_file = self.env["AWS_CA_BUNDLE"] = certificates.ca_file
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificates.certificate, certificates.key)
        self.requests = []
        self.connections = self.injected = 0
        self._rules = []
        self._lock = threading.Lock()

    def get_request(self):
        connection, address = super().get_request()
        if self.tls:  # The handshake waits for the connection's own thread.
            connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def inject(self, fault, on=None, times=float("inf")):
        """`on` is the names of some operations, a function of the `Request`, or None for all."""

        def rule(request):
            nonlocal times
            if times and (on is None or (on(request) if callable(on) else request.operation in on.split())):
                times -= 1
                return fault
            return None

        self._rules.append(rule)

    def inject_mixed(self, share, seed, stalls=0.05):
        """Make a share of all requests fail, in every way. `stalls` is the share of those that hang."""
        chance = random.Random(seed)

        def rule(request):
            if chance.random() >= share:
                return None
            if chance.random() < stalls:
                return chance.choice([stall, stall_halfway])
            faults = [error(500, "InternalError"), error(503, "SlowDown"), reset, lose_reply, cut]
            if request.operation in ("CopyObject", "UploadPartCopy", "CompleteMultipartUpload"):
                faults.append(error(200, "InternalError"))
            if request.operation in ("PutObject", "UploadPart") and request.size:
                faults.append(corrupt_upload)
            return chance.choice(faults)

        self._rules.append(rule)

    def heal(self):
        """Stop all faults, and forget the requests so far."""
        self._rules, self.requests = [], []

    def choose(self, request):
        with self._lock:
            fault = next(filter(None, (rule(request) for rule in self._rules)), None)
            self.injected += fault is not None
            return fault

    def seen(self, operations):
        return [request for request in self.requests if request.operation in operations.split()]

    def counts(self):
        return collections.Counter(request.operation for request in self.requests)
