"""The program's fixtures: the servers that it was given, and a web server that records what it is asked."""

import contextlib
import http.server
import json
import os
import ssl
import threading
from types import SimpleNamespace

import pytest


class Recorder(http.server.ThreadingHTTPServer):
    """It serves `/hello.txt` and refuses everything else, so it shows which settings a request carried."""

    def __init__(self, certificates=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificates else 'http'}://{self.host}"
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates["certificate"], certificates["key"])
            self.socket = context.wrap_socket(self.socket, server_side=True)

    @property
    def heard(self):
        """The request lines and headers so far, in lower case."""
        return "\n".join(self.requests).lower()


class _Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(f"{self.requestline}\n{self.headers}")
        body = b"Hello" if self.path.endswith("/hello.txt") else b""
        self.send_response(200 if body else 403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_CONNECT = do_GET = do_HEAD = do_PUT = answer

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def _running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def given():
    return SimpleNamespace(**json.loads(os.environ["GIVEN"]))


@pytest.fixture
def recorder():
    with _running(Recorder()) as server:
        yield server


@pytest.fixture
def proxy():
    with _running(Recorder()) as server:
        yield server


@pytest.fixture
def tls_recorder(given):
    with _running(Recorder(given.certificates)) as server:
        yield server


@pytest.fixture
def setenv(monkeypatch):
    """Set environment variables until the test ends. None removes one."""

    def set_all(**variables):
        for name, value in variables.items():
            monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(name, str(value))

    return set_all
