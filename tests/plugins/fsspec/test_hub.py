"""hf:// through huggingface_hub, on a model of the Hub that holds one dataset with one file."""

import http.server
import json
import re
import threading

import pytest

from tests.support.schemes import Scheme, fails, noise, read_at, read_on

huggingface_hub = pytest.importorskip("huggingface_hub")


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        commits, named = self.server.commits, re.search(r"/commit(\d+)", self.path)
        number = int(named[1]) if named else len(commits) - 1
        content = commits[number]
        if "/resolve/" in self.path:
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            self.reply(206, content[first : last + 1])
            return
        self.server.api_calls += 1
        entry = {"type": "file", "path": "f", "size": len(content), "oid": str(number)}
        if "/paths-info/" in self.path:
            answer = [entry] if "paths=f&" in f"{form}&" else []
        else:
            answer = [entry] if "/tree/" in self.path else {"id": "owner/name", "sha": f"commit{number}"}
        self.reply(200, json.dumps(answer).encode())

    do_POST = do_GET

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.commits, server.api_calls = [b"first"], 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.scheme = Scheme(
            "hf", "datasets/owner/name", endpoint=f"http://127.0.0.1:{server.server_port}", token=False
        )
        yield server
        server.shutdown()


def test_new_commit_is_seen_by_the_next_listing_and_open(hub):
    assert (hub.scheme.get_children(""), hub.scheme.read("f")) == (["f"], b"first")
    hub.commits.append(b"first, and more")
    assert hub.scheme.read("f") == b"first, and more"


def test_open_file_stays_on_its_commit_and_spends_no_api_calls(hub):
    hub.commits.append(content := noise(24 << 20))
    reader = hub.scheme.open("f")
    assert read_at(reader, 0, 10) == content[:10]
    hub.commits.append(bytes(len(content)))
    calls = hub.api_calls
    assert read_at(reader, 10, len(content) - 10) == content[10:]
    assert hub.api_calls == calls <= 6
    assert read_on(reader, len(content)) == b""


def test_path_above_the_repositories_is_not_found(hub):
    with fails("NOT_FOUND"):
        hub.scheme.operations.stat("lake://datasets")
