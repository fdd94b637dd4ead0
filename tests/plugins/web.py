"""A web server on loopback with the habits of real ones, and a relay that cuts connections."""

import contextlib
import http.server
import io
import re
import select
import socket
import socketserver
import ssl
import threading
import time
from pathlib import Path


class _Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, request, address, server):
        super().__init__(request, address, server, directory=server.folder)

    def handle(self):
        self.server.connections += 1
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.reply(405)

    def do_GET(self):
        site = self.server
        site.requests.append((self.requestline.split(" ")[1], self.headers))
        if site.script and (step := site.script.pop(0)):
            return step(self)
        if self.path in site.redirects:
            return self.reply(302, Location=site.redirects[self.path])
        if not (file := Path(self.translate_path(self.path))).is_file():
            return super().do_GET()
        content, about = file.read_bytes(), file.stat()
        headers = {"ETag": f'"{about.st_mtime_ns}-{about.st_size}"', **site.describe()}
        if site.ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
            start, last = int(wanted[1]), min(int(wanted[2]), len(content) - 1)
            if start > last:
                return self.reply(416, **{"Content-Range": f"bytes */{len(content)}"})
            headers["Content-Range"] = f"bytes {start}-{last}/{len(content) if site.lengths else '*'}"
            return self.reply(206, content[start : last + 1], **headers)
        if site.lengths:
            return self.reply(200, content, **headers)
        pieces = [*iter(lambda source=io.BytesIO(content): source.read(50_000), b""), b""]  # noqa: B008
        body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
        return self.reply(200, body, **headers, **{"Transfer-Encoding": "chunked"})

    do_CONNECT = do_PUT = do_POST = do_GET

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        if "Transfer-Encoding" not in headers:
            headers.setdefault("Content-Length", len(body))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if len(body) > 1000 and self.server.cuts:
            self.server.cuts -= 1
            body, self.close_connection = body[: len(body) // 2], True
        self.wfile.write(body)


class _Running(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    @property
    def port(self):
        return self.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Site(_Running):
    """`script` holds what to do instead for the next requests, and `cuts` how many long replies break off.

    `describe` returns further headers for a file.
    """

    def __init__(self, folder, ranges=True, lengths=True, certificates=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.ranges, self.lengths = folder, ranges, lengths
        self.requests, self.script, self.redirects = [], [], {}
        self.connections = self.cuts = 0
        self.describe = dict
        self.host = f"127.0.0.1:{self.port}"
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates.certificate, certificates.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)


class _Pipe(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with socket.create_connection(("127.0.0.1", relay.target)) as upstream, contextlib.suppress(OSError):
            relay.open.append(self.request)
            other = {self.request: upstream, upstream: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                relay.await_turn(len(data))
                if relay.cut_after is not None:
                    relay.cut_after -= len(data)
                    if relay.cut_after < 0:
                        relay.cut_after = None
                        return
                if not relay.silent:
                    other[source].sendall(data)


class Relay(_Running):
    """`cut_after` ends one connection once so many bytes have passed. While `silent`, nothing passes.

    With a `rate`, all connections share that many bytes a second.
    """

    def __init__(self, target, port=0, rate=None):
        super().__init__(("127.0.0.1", port), _Pipe)
        self.target, self.open, self.cut_after, self.silent = target, [], None, False
        self._rate, self._free_at = rate, 0
        if rate:  # A large buffer here would hide the link's speed from the sender.
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)

    def await_turn(self, size):
        if self._rate:
            self._free_at = until = max(self._free_at, time.monotonic()) + size / self._rate
            time.sleep(max(0, until - time.monotonic()))

    def cut(self):
        while self.open:
            with contextlib.suppress(OSError):
                self.open.pop().shutdown(socket.SHUT_RDWR)
