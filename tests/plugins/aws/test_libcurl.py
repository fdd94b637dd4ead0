"""libcurl moves bytes without Python, repeats only what botocore has built, and is optional."""

import io
import sys
import threading

import pytest
import s3fs

from tests.support.fault_proxy import error, stall_halfway
from tests.support.processes import run_python
from tests.support.schemes import noise
from tffs.plugins.aws import libcurl, libcurl_transport
from tffs.plugins.s3 import S3

MIB = 1 << 20


def test_a_large_download_enters_python_at_most_4_times_for_each_mib(secure_bucket, monkeypatch):
    secure_bucket.put({"a": (data := noise(MIB) * 32)})
    plugin, path, buffer = S3(**secure_bucket.keywords), f"{secure_bucket.name}/a", memoryview(bytearray(len(data)))
    plugin.read_into(path, 0, buffer[:1])
    entries, perform = [], libcurl._perform

    def counting(handle):
        sys.setprofile(lambda frame, event, _: event == "call" and entries.append(frame.f_code.co_name))
        try:
            return perform(handle)
        finally:
            sys.setprofile(None)
            entries.append("return")

    monkeypatch.setattr(libcurl, "_perform", counting)
    assert plugin.read_into(path, 0, buffer)[0] == len(data)
    assert buffer == data
    # Beside these, the watcher looks twenty times a second, however many bytes come. A new connection costs a few.
    assert 1 <= len(entries) <= 32


@pytest.mark.parametrize("size", [1, 32767, 32768, 32769, 99_999, 100_000, 100_001])
def test_a_read_fills_its_buffer_exactly_and_touches_nothing_beyond(minio_bucket, size):
    minio_bucket.put({"a": (data := noise(100_000))})
    plugin = S3(**minio_bucket.keywords)
    for _ in ("built by botocore", "repeated"):
        memory = bytearray(b"\xff" * (size + 2))
        count, _ = plugin.read_into(f"{minio_bucket.name}/a", 0, memoryview(memory)[1:-1])
        assert memory == b"\xff" + data[:size] + b"\xff" * (size - count + 1)


def test_only_the_first_of_each_hot_request_and_unusual_replies_go_through_s3fs(minio_bucket, monkeypatch):
    calls, call_s3 = [], s3fs.S3FileSystem._call_s3
    monkeypatch.setattr(
        s3fs.S3FileSystem, "_call_s3", lambda self, name, **more: calls.append(name) or call_s3(self, name, **more)
    )
    plugin, top = S3(**minio_bucket.keywords), minio_bucket.name
    for name in ("a", "b é+%", "c?versionId=1"):
        plugin.put(f"{top}/{name}", io.BytesIO(b"1"))
        assert plugin.stat(f"{top}/{name}").size == plugin.read_into(f"{top}/{name}", 0, memoryview(bytearray(9)))[0]
        with pytest.raises(FileNotFoundError):
            plugin.stat(f"{top}/absent")
    assert calls == ["put_object", "head_object", "get_object"]
    minio_bucket.proxy.heal()
    minio_bucket.proxy.inject(error(301, "PermanentRedirect", headers={"x-amz-bucket-region": "eu-west-3"}), times=1)
    plugin.put(f"{top}/a", io.BytesIO(b"2"))
    plugin.put(f"{top}/a", io.BytesIO(b"3"))
    assert calls[3:] == ["put_object"]
    scopes = [request.headers["authorization"].split("/")[2] for request in minio_bucket.proxy.requests]
    assert scopes == ["us-east-1", "eu-west-3", "eu-west-3"]


def test_a_stall_is_noticed_when_no_thread_can_start_to_watch(minio_bucket, monkeypatch):
    def start(thread, start=threading.Thread.start):
        if thread.name == "tffs-libcurl":
            raise RuntimeError("can't create new thread at interpreter shutdown")
        start(thread)

    minio_bucket.put({"a": bytes(MIB)})
    minio_bucket.proxy.inject(stall_halfway)
    monkeypatch.setattr(libcurl_transport, "_watcher", libcurl_transport._StallWatcher())
    monkeypatch.setattr(threading.Thread, "start", start)
    monkeypatch.setattr("tffs.io_timeout", lambda: 2)
    count, _ = S3(**minio_bucket.keywords).read_into(f"{minio_bucket.name}/a", 0, memoryview(bytearray(MIB)))
    assert count == MIB // 2


def test_everything_works_without_pycurl(minio_bucket, monkeypatch):
    code = """
        import sys
        sys.modules["pycurl"] = None
        import tffs

        s3 = tffs.filesystem("s3")
        s3.pipe_file(sys.argv[1], b"data")
        print(s3.cat_file(sys.argv[1]))
        try:
            tffs.register("fast", "s3", transport="libcurl")
        except ValueError as error:
            print(error)
    """
    monkeypatch.delenv("FSSPEC_S3_TRANSPORT")
    result = run_python(code, f"s3://{minio_bucket.name}/a", env=minio_bucket.server.env)
    assert result.stdout == "b'data'\ntransport='libcurl' needs the package pycurl\n"
