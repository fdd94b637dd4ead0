"""What the plugin tells tffs while a body moves, and what becomes of a connection whose transfer is stopped."""

import contextlib
import gc
import io
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tests.support.fault_proxy import relay, stall
from tests.support.schemes import noise
from tffs.plugins.s3 import S3

DATA = noise(3 << 20)


@pytest.fixture
def reported(monkeypatch):
    counts = []
    monkeypatch.setattr(tffs, "report_progress", counts.append)
    return counts


def stop_when(monkeypatch, condition):
    """Do as tffs does when a caller has left or a transfer crawls."""

    def io_timeout():
        if condition():
            raise TimeoutError("stop")
        return 600

    monkeypatch.setattr(tffs, "io_timeout", io_timeout)


def test_the_bytes_of_objects_are_reported_and_those_of_documents_are_not(faulty_bucket, reported):
    plugin, path = S3(**faulty_bucket.keywords), f"{faulty_bucket.name}/a"
    plugin.put(path, io.BytesIO(DATA))
    assert (reported[0], sum(reported)) == (0, len(DATA))
    reported.clear()
    plugin.read_into(path, 5, memoryview(bytearray(len(DATA))))
    assert (reported[0], sum(reported)) == (0, len(DATA) - 5)
    reported.clear()
    plugin.list_page(path, False, None, 10)
    plugin.delete_many([path])
    assert reported == []


def test_an_upload_that_nobody_receives_shows_little_progress_and_is_dropped(reported, monkeypatch):
    monkeypatch.setattr(tffs, "io_timeout", lambda: 0.5)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
        plugin = S3(endpoint_url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(TimeoutError, match="silent"):
            plugin.put("bucket/a", io.BytesIO(DATA * 3))
        assert 0 < sum(reported) < 1 << 20
        # A plain close would let the kernel deliver the rest later, perhaps over a newer write.
        with listener.accept()[0] as connection, pytest.raises(ConnectionResetError):
            while connection.recv(1 << 20):
                pass


def test_a_stalled_request_stops_when_told_and_its_retry_takes_a_new_connection(faulty_bucket, monkeypatch):
    faulty_bucket.put({"a": b"1"})
    plugin, path, proxy = S3(**faulty_bucket.keywords), f"{faulty_bucket.name}/a", faulty_bucket.proxy
    both_have_arrived = threading.Barrier(2)

    def relay_together(exchange):
        both_have_arrived.wait(60)
        relay(exchange)

    proxy.inject(relay_together, times=2)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(plugin.stat, [path, path]))
    proxy.inject(stall, times=1)
    stop_when(monkeypatch, lambda: len(proxy.requests) == 3)
    with pytest.raises(TimeoutError, match="stop"):
        plugin.stat(path)
    stop_when(monkeypatch, lambda: False)
    assert plugin.stat(path).size == 1
    assert proxy.connections == 3


@pytest.mark.parametrize("key", ["a", "absent"])
def test_no_reference_to_the_callers_buffer_is_kept(tls_bucket, key):
    tls_bucket.put({"a": DATA})
    plugin, memory = S3(**tls_bucket.keywords), bytearray(1000)
    references = sys.getrefcount(memory)
    gc.disable()
    try:
        with contextlib.suppress(tffs.StatusError):
            plugin.read_into(f"{tls_bucket.name}/{key}", 0, memoryview(memory))
        assert sys.getrefcount(memory) == references
    finally:
        gc.enable()


def test_a_plugin_that_is_dropped_closes_its_connections(tls_bucket):
    closed = threading.Event()

    def relay_and_wait_for_close(exchange):
        relay(exchange)
        with contextlib.suppress(OSError):
            stall(exchange)
        closed.set()

    tls_bucket.proxy.inject(relay_and_wait_for_close)
    S3(**tls_bucket.keywords).put(f"{tls_bucket.name}/a", io.BytesIO(b"1"))
    gc.collect()
    assert closed.wait(60)
