"""A store that throttles, lies and drops connections gives the right bytes or a clear error."""

import logging
import random

import pytest
import tensorflow as tf

import tffs
from tests.plugins.aws.files import read, write
from tests.support import fault_proxy
from tests.support.fault_proxy import Reply, corrupt_upload, cut, error, lose_reply, relay, reply, reset, stall
from tests.support.processes import free_port

gfile = tf.io.gfile

DATA = random.Random(0).randbytes(700_000)
LARGE = DATA * 25

PASSING = {
    "500": error(500, "InternalError"),
    "503": error(503, "SlowDown"),
    "429": reply(429),
    "request timeout": error(400, "RequestTimeout"),
    "reset": reset,
    "lost reply": lose_reply,
    "cut": cut,
}
LASTING = {
    "denied": (error(403, "AccessDenied"), tf.errors.PermissionDeniedError),
    "expired": (error(400, "ExpiredToken"), tf.errors.UnauthenticatedError),
    "throttled": (error(503, "SlowDown"), tf.errors.UnavailableError),
    "reset": (reset, tf.errors.UnavailableError),
    "gateway's 404": (reply(404, b"<html>default backend</html>"), tf.errors.UnavailableError),
    "login page": (reply(200, b"<html>Please log in</html>"), tf.errors.UnavailableError),
    "redirect elsewhere": (reply(307, headers={"location": "http://127.0.0.1:1/"}), tf.errors.UnknownError),
}


@pytest.mark.parametrize("fault", PASSING)
def test_every_request_survives_a_passing_fault(bucket, fault):
    for operation in ("HeadObject", "GetObject", "PutObject", "CopyObject", "ListObjectsV2", "DeleteObject"):
        bucket.proxy.inject(PASSING[fault], on=operation, times=2)
    for operation in ("UploadPart", "UploadPartCopy", "CompleteMultipartUpload", "DeleteObjects"):
        bucket.proxy.inject(PASSING[fault], on=operation, times=2)
    write(bucket / "d/small", DATA)
    write(bucket / "d/large", LARGE)
    write(bucket / "d/large", b"more", "ab")
    gfile.rename(bucket / "d/small", bucket / "d/moved")
    gfile.rename(bucket / "d", bucket / "e")
    assert read(bucket / "e/moved") == DATA
    assert bucket.contents() == {"e/moved": DATA, "e/large": LARGE + b"more"}
    assert bucket.proxy.injected >= 17
    assert bucket.unfinished_uploads() == []


@pytest.mark.parametrize("fault", [stall, fault_proxy.stall_halfway])
def test_a_stalled_request_is_made_again(faulty_bucket, fault):
    faulty_bucket.register(timeout=6)
    faulty_bucket.put({"a": DATA})
    faulty_bucket.proxy.inject(fault, on="GetObject", times=1)
    assert read(faulty_bucket / "a") == DATA


def test_a_store_that_never_answers_meets_the_deadline(faulty_bucket):
    faulty_bucket.register(timeout=1)
    faulty_bucket.proxy.inject(stall)
    with pytest.raises(tf.errors.DeadlineExceededError):
        read(faulty_bucket / "a")


def test_a_reply_that_trickles_for_ever_meets_the_deadline(faulty_bucket):
    def trickle(exchange):
        exchange.answer(Reply(200, {"transfer-encoding": "chunked"}))
        while True:
            exchange.wfile.write(b"1\r\n \r\n")

    faulty_bucket.register(timeout=1)
    faulty_bucket.proxy.inject(trickle, on="ListObjectsV2")
    with pytest.raises(tf.errors.DeadlineExceededError):
        gfile.glob(faulty_bucket / "*")


@pytest.mark.parametrize("fault", LASTING)
def test_a_lasting_fault_never_looks_like_absence_or_success(faulty_bucket, fault):
    injected, expected = LASTING[fault]
    faulty_bucket.put({"d/a": b"1"})
    faulty_bucket.register(retries=1)
    faulty_bucket.proxy.inject(injected)
    for action in (read, gfile.exists, gfile.stat, gfile.remove, gfile.rmtree, tffs.latest_checkpoint):
        with pytest.raises(expected, match=faulty_bucket / "d/a"):
            action(faulty_bucket / "d/a")
    with pytest.raises(expected):
        gfile.glob(faulty_bucket / "d/*")
    with pytest.raises(expected):
        write(faulty_bucket / "d/a", b"2")
    with pytest.raises(expected):
        list(tf.data.TFRecordDataset(faulty_bucket / "d/a"))


def test_a_closed_port_is_an_outage(minio_bucket):
    port = free_port()
    minio_bucket.register(endpoint_url=f"http://127.0.0.1:{port}", retries=1)
    with pytest.raises(tf.errors.UnavailableError, match=f"cannot connect to http://127.0.0.1:{port}"):
        gfile.exists(minio_bucket / "a")


def test_endless_503_spends_one_budget_and_names_the_uri_and_status(faulty_bucket):
    faulty_bucket.register(retries=3)
    faulty_bucket.proxy.inject(error(503, "SlowDown"))
    with pytest.raises(tf.errors.UnavailableError, match=f"{faulty_bucket / 'a'}.*HTTP 503 SlowDown.*tried 4 times"):
        tf.io.read_file(faulty_bucket / "a")
    assert len(faulty_bucket.proxy.requests) == 4


def test_after_a_burst_of_503_reading_costs_what_it_did_before(faulty_bucket):
    records = [DATA[index : index + 50_000] for index in range(10)]
    with tf.io.TFRecordWriter(faulty_bucket / "a") as writer:
        for record in records:
            writer.write(record)

    def requests_to_read(burst):
        faulty_bucket.proxy.heal()
        faulty_bucket.proxy.inject(error(503, "SlowDown"), times=burst)
        assert list(tf.data.TFRecordDataset(faulty_bucket / "a").as_numpy_iterator()) == records
        return len(faulty_bucket.proxy.seen("GetObject"))

    before = requests_to_read(0)
    assert (requests_to_read(4), requests_to_read(0)) == (before + 4, before)


def test_a_cut_reply_resumes_where_it_stopped(faulty_bucket):
    faulty_bucket.put({"a": DATA[:100_000]})
    faulty_bucket.proxy.inject(cut, on="GetObject", times=2)
    assert read(faulty_bucket / "a") == DATA[:100_000]
    starts = [request.headers["range"].partition("-")[0] for request in faulty_bucket.proxy.seen("GetObject")]
    assert starts == ["bytes=0", "bytes=50000", "bytes=75000"]


def test_a_cut_reply_never_resumes_on_another_version(faulty_bucket):
    def cut_and_replace(exchange):
        cut(exchange)
        faulty_bucket.put({"a": bytes(100_000)})

    faulty_bucket.put({"a": DATA[:100_000]})
    faulty_bucket.proxy.inject(cut_and_replace, on="GetObject", times=1)
    with pytest.raises(tf.errors.AbortedError):
        read(faulty_bucket / "a")


def test_a_server_that_ignores_range_gives_the_right_bytes(moto_bucket):
    moto_bucket.put({"a": DATA})
    moto_bucket.proxy.inject(lambda exchange: exchange.answer(exchange.forward(without=["range"])))
    assert read(moto_bucket / "a") == DATA


def test_a_server_that_sends_another_range_gives_no_bytes(faulty_bucket):
    faulty_bucket.register(retries=0)
    faulty_bucket.proxy.inject(reply(206, b"56789", {"content-range": "bytes 5-9/10", "etag": '"e"'}))
    with pytest.raises(tf.errors.UnavailableError, match="another range"):
        read(faulty_bucket / "a")


def test_a_body_in_chunks_is_read_whole(faulty_bucket):
    def in_chunks(exchange):
        whole = exchange.forward()
        pieces = [whole.body[start : start + 30_001] for start in range(0, len(whole.body), 30_001)]
        body = b"".join(b"%x;x=1\r\n%b\r\n" % (len(piece), piece) for piece in pieces) + b"0\r\nx: y\r\n\r\n"
        del whole.headers["content-length"]
        exchange.answer(Reply(whole.status, whole.headers | {"transfer-encoding": "chunked"}, body))

    faulty_bucket.put({"a": DATA})
    faulty_bucket.proxy.inject(in_chunks, on="GetObject ListObjectsV2")
    assert read(faulty_bucket / "a") == DATA
    assert gfile.listdir(faulty_bucket / "") == ["a"]


def test_a_listing_that_is_cut_short_without_a_token_is_an_error(faulty_bucket):
    faulty_bucket.proxy.inject(reply(200, b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"))
    with pytest.raises(tf.errors.UnimplementedError, match="ListObjectsV2"):
        gfile.glob(faulty_bucket / "*")


def test_connections_are_kept_and_a_closed_one_costs_no_retry(faulty_bucket):
    def answer_and_close(exchange):
        relay(exchange)
        exchange.close_connection = True

    faulty_bucket.put({"a": b"1"})
    faulty_bucket.register(retries=0)
    assert all(gfile.exists(faulty_bucket / "a") for _ in range(5))
    assert faulty_bucket.proxy.connections == 1
    faulty_bucket.proxy.inject(answer_and_close)
    assert all(gfile.exists(faulty_bucket / "a") for _ in range(5))


@pytest.mark.parametrize("calculation", ["when_supported", "when_required"])
def test_a_body_damaged_on_the_way_is_sent_again(faulty_bucket, calculation, monkeypatch):
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", calculation)
    faulty_bucket.proxy.inject(corrupt_upload, on="PutObject", times=1)
    faulty_bucket.proxy.inject(corrupt_upload, on="UploadPart", times=1)
    write(faulty_bucket / "small", DATA)
    write(faulty_bucket / "large", LARGE)
    assert faulty_bucket.contents() == {"small": DATA, "large": LARGE}
    header = "x-amz-checksum-crc32" if calculation == "when_supported" else "content-md5"
    assert all(header in request.headers for request in faulty_bucket.proxy.seen("PutObject UploadPart"))


@pytest.mark.parametrize(
    "refusal", [error(501, "NotImplemented"), error(400, "InvalidRequest", "Checksum Type mismatch occurred")]
)
def test_a_store_that_refuses_crc32_gets_md5(faulty_bucket, refusal):
    faulty_bucket.register(retries=0)
    faulty_bucket.proxy.inject(refusal, on=lambda request: "x-amz-checksum-crc32" in request.headers)
    write(faulty_bucket / "a", LARGE)
    assert faulty_bucket.get("a") == LARGE


@pytest.mark.parametrize("fault", [error(200, "InternalError"), reply(200, b" \n "), reply(200)])
def test_a_copy_that_answers_200_without_a_result_keeps_the_source(bucket, fault):
    bucket.put({"a": b"1"})
    bucket.register(retries=1)
    bucket.proxy.inject(fault, on="CopyObject")
    with pytest.raises(tf.errors.UnavailableError):
        gfile.rename(bucket / "a", bucket / "b")
    assert bucket.contents() == {"a": b"1"}


@pytest.mark.parametrize(
    ("operation", "fault"),
    [("UploadPart", error(500, "InternalError")), ("CompleteMultipartUpload", error(200, "InternalError"))],
)
def test_a_failed_upload_is_aborted_and_the_old_object_stays_whole(bucket, operation, fault):
    bucket.put({"a": b"old"})
    bucket.register(retries=1)
    bucket.proxy.inject(fault, on=operation)
    with pytest.raises(tf.errors.UnavailableError, match="InternalError"):
        write(bucket / "a", LARGE)
    assert (bucket.contents(), bucket.unfinished_uploads()) == ({"a": b"old"}, [])


def test_a_failed_copy_in_parts_is_aborted(faulty_bucket):
    faulty_bucket.put({"a": LARGE * 4, "b": b"old"})
    faulty_bucket.register(retries=1)
    faulty_bucket.proxy.inject(error(200, "InternalError"), on=lambda request: request.query.get("partNumber") == "2")
    with pytest.raises(tf.errors.UnavailableError):
        gfile.rename(faulty_bucket / "a", faulty_bucket / "b", overwrite=True)
    assert (faulty_bucket.keys(), faulty_bucket.get("b"), faulty_bucket.unfinished_uploads()) == (
        ["a", "b"],
        b"old",
        [],
    )


def test_an_upload_that_was_removed_is_not_taken_for_one_that_completed(faulty_bucket):
    faulty_bucket.put({"a": bytes(len(LARGE))})
    faulty_bucket.proxy.inject(error(404, "NoSuchUpload"), on="CompleteMultipartUpload")
    with pytest.raises(tf.errors.AbortedError):
        write(faulty_bucket / "a", LARGE)


@pytest.mark.parametrize("fault", ["denied", "expired", "throttled", "redirect elsewhere"])
def test_a_failure_in_latest_checkpoint_is_raised_and_logged(faulty_bucket, fault, caplog):
    injected, expected = LASTING[fault]
    assert tffs.latest_checkpoint(faulty_bucket / "run") is None
    saved = tf.train.Checkpoint(step=tf.Variable(1)).save(faulty_bucket / "run/ckpt")
    assert tffs.latest_checkpoint(faulty_bucket / "run") == saved
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
    faulty_bucket.register(retries=1)
    faulty_bucket.proxy.inject(injected)
    with pytest.raises(expected):
        tf.train.latest_checkpoint(faulty_bucket / "run")
    errors = [record.getMessage() for record in caplog.records if record.levelno == logging.ERROR]
    assert any(faulty_bucket / "run/checkpoint" in message and "HTTP" in message for message in errors)
    with pytest.raises(expected):
        tffs.latest_checkpoint(faulty_bucket / "run")


@pytest.mark.parametrize(
    "objects", [{"checkpoint": b""}, {"checkpoint": b"\xff"}, {"checkpoint": b'model_checkpoint_path: "ckpt-1"'}]
)
def test_latest_checkpoint_raises_for_a_damaged_directory(faulty_bucket, objects):
    faulty_bucket.put(objects)
    with pytest.raises(tf.errors.DataLossError):
        tffs.latest_checkpoint(faulty_bucket / "")


def test_a_summary_writer_goes_on_after_an_outage_with_no_event_lost(bucket):
    bucket.register(retries=0)
    writer = tf.summary.create_file_writer(bucket / "logs")
    failures = 0
    with writer.as_default():
        for step in range(90):
            if step == 30:
                bucket.proxy.inject(error(503, "SlowDown"))
            if step == 60:
                bucket.proxy.heal()
            try:
                tf.summary.write("loss", 1.0, step)
            except tf.errors.UnavailableError:
                failures += 1
    writer.close()
    assert failures
    (path,) = gfile.glob(bucket / "logs/*")
    events = [event for event in tf.compat.v1.train.summary_iterator(path) if event.HasField("summary")]
    assert [event.step for event in events] == list(range(90))
