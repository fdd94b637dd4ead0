"""Stores that speak S3's protocol in their own way, imitated by the proxy in front of MinIO."""

import collections
import gzip
import io
import random

import pytest
import tensorflow as tf

from tests.plugins.aws.files import read, write
from tests.support.fault_proxy import Reply, error, lose_reply, relay, reply
from tffs.plugins.s3 import S3

gfile = tf.io.gfile

LARGE = random.Random(0).randbytes(1 << 20) * 9


def require_equal_parts(bucket):
    """Cloudflare R2's rule: all parts but the last are of one size, and the last is no larger."""
    sizes = collections.defaultdict(dict)

    def enforce(exchange):
        request = exchange.seen
        parts = sizes[request.query["uploadId"]]
        if request.operation == "CompleteMultipartUpload":
            *others, last = (size for _, size in sorted(parts.items()))
            if len(set(others)) > 1 or last > max(others, default=last):
                return error(400, "InvalidPart", "All non-trailing parts must have the same length.")(exchange)
        elif copied := request.headers.get("x-amz-copy-source-range"):
            first, last = map(int, copied.removeprefix("bytes=").split("-"))
            parts[int(request.query["partNumber"])] = last - first + 1
        else:
            parts[int(request.query["partNumber"])] = request.size
        return relay(exchange)

    bucket.proxy.inject(enforce, on="UploadPart UploadPartCopy CompleteMultipartUpload")


def test_a_checkpoint_saves_where_parts_must_be_equal(minio_bucket):
    require_equal_parts(minio_bucket)
    saved = tf.Variable(tf.range(25_500_001))
    path = tf.train.Checkpoint(v=saved).save(minio_bucket / "run/ckpt")
    assert (tf.train.load_variable(path, "v/.ATTRIBUTES/VARIABLE_VALUE") == saved.numpy()).all()


def test_a_file_grows_by_flushes_where_parts_must_be_equal(minio_bucket):
    require_equal_parts(minio_bucket)
    with gfile.GFile(minio_bucket / "log", "wb") as file:
        for _ in range(4):
            file.write(LARGE)
            file.flush()
    assert minio_bucket.get("log") == LARGE * 4


@pytest.mark.parametrize(
    "refusal", [error(501, "NotImplemented"), error(405, "MethodNotAllowed"), error(400, "InvalidArgument")]
)
def test_a_store_without_copies_or_batch_deletes_takes_the_long_way(minio_bucket, refusal):
    minio_bucket.put({"d/a": LARGE, "d/b": b"1"})
    minio_bucket.proxy.inject(refusal, on="CopyObject UploadPartCopy DeleteObjects")
    write(minio_bucket / "d/a", b"more", "ab")
    gfile.rename(minio_bucket / "d/b", minio_bucket / "d/c")
    assert minio_bucket.contents() == {"d/a": LARGE + b"more", "d/c": b"1"}
    gfile.rmtree(minio_bucket / "d")
    assert minio_bucket.keys() == []


def test_a_store_without_multipart_uploads_gets_one_put(minio_bucket):
    minio_bucket.proxy.inject(error(501, "NotImplemented"), on="CreateMultipartUpload")
    write(minio_bucket / "a", LARGE)
    assert minio_bucket.get("a") == LARGE


def test_a_store_that_takes_a_part_copy_for_an_empty_part_loses_nothing(minio_bucket):
    minio_bucket.put({"a": LARGE})
    minio_bucket.proxy.inject(reply(200, headers={"etag": '"d41d8cd98f00b204e9800998ecf8427e"'}), on="UploadPartCopy")
    write(minio_bucket / "a", b"more", "ab")
    assert minio_bucket.get("a") == LARGE + b"more"


def in_chunks(whole, body):
    headers = {name: text for name, text in whole.headers.items() if name != "content-length"}
    headers |= {"transfer-encoding": "chunked", "etag": f"W/{headers['etag']}"}
    return Reply(200, headers, b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body))


def test_an_object_that_the_store_would_decompress_is_read_as_stored(moto_bucket):
    plain = b"a,b\n" * 1000
    stored = gzip.compress(plain)
    moto_bucket.server.client.put_object(Bucket=moto_bucket.name, Key="a.csv", Body=stored, ContentEncoding="gzip")

    def decompress(exchange):
        whole = exchange.forward(without=["range"])
        del whole.headers["content-encoding"]
        exchange.answer(in_chunks(whole, plain))

    moto_bucket.proxy.inject(
        decompress,
        on=lambda request: (
            request.operation in ("GetObject", "HeadObject") and "gzip" not in request.headers["accept-encoding"]
        ),
    )
    assert gfile.stat(moto_bucket / "a.csv").length == len(stored)
    assert read(moto_bucket / "a.csv") == stored
    gfile.remove(moto_bucket / "a.csv")
    assert moto_bucket.keys() == []


def test_what_a_gateway_compresses_on_the_way_is_never_taken_for_the_object(moto_bucket):
    def gateway(exchange):
        whole = exchange.forward(without=["range"])
        if "gzip" not in exchange.seen.headers["accept-encoding"]:
            return exchange.answer(in_chunks(whole, whole.body))
        headers = {"etag": f"W/{whole.headers['etag']}", "content-encoding": "gzip"}
        return exchange.answer(Reply(200, headers, gzip.compress(whole.body)))

    moto_bucket.put({"a": b"text"})
    moto_bucket.proxy.inject(gateway, on="GetObject")
    with pytest.raises(tf.errors.UnknownError, match="as stored"):
        read(moto_bucket / "a")


@pytest.mark.parametrize("action", [read, gfile.stat])
def test_a_refusal_that_names_no_region_is_followed_by_asking_the_bucket(minio_bucket, action):
    def refuse(exchange):
        is_bucket = exchange.seen.path.strip("/") == minio_bucket.name
        headers = {"x-amz-bucket-region": "af-south-1"} if is_bucket else {}
        error(400, "IllegalLocationConstraintException", headers=headers)(exchange)

    minio_bucket.put({"a": b"1"})
    minio_bucket.register(retries=0)
    minio_bucket.proxy.inject(refuse, on=lambda request: "/af-south-1/" not in request.headers["authorization"])
    assert action(minio_bucket / "a")


def hide_etags(bucket, **more_headers):
    def with_opaque_etag(exchange):
        whole = exchange.forward()
        exchange.answer(Reply(whole.status, whole.headers | {"etag": '"opaque"'} | more_headers, whole.body))

    bucket.proxy.inject(with_opaque_etag, on="HeadObject GetObject")


@pytest.mark.parametrize("lost_replies", [1, 2])  # libcurl repeats the request once, and tffs after that.
def test_a_lost_reply_to_a_completion_is_no_failure_where_etags_are_opaque(minio_bucket, lost_replies):
    hide_etags(minio_bucket)
    minio_bucket.proxy.inject(lose_reply, on="CompleteMultipartUpload", times=lost_replies)
    minio_bucket.proxy.inject(error(404, "NoSuchUpload"), on="CompleteMultipartUpload")
    write(minio_bucket / "a", LARGE)
    assert minio_bucket.get("a") == LARGE


@pytest.mark.parametrize(
    ("old", "headers", "unanswered"),
    [
        (b"other", {}, 1),
        (b"same", {"last-modified": "Mon, 01 Jan 2024 00:00:00 GMT"}, 1),
        (b"same", {}, 0),
    ],
    ids=["other bytes", "older than the upload", "no completion went unanswered"],
)
def test_an_old_object_of_the_same_size_is_not_taken_for_a_removed_upload(minio_bucket, old, headers, unanswered):
    minio_bucket.put({"a": LARGE if old == b"same" else bytes(len(LARGE))})
    hide_etags(minio_bucket, **headers)
    minio_bucket.proxy.inject(error(503, "SlowDown"), on="CompleteMultipartUpload", times=unanswered)
    minio_bucket.proxy.inject(error(404, "NoSuchUpload"), on="CompleteMultipartUpload")
    with pytest.raises(tf.errors.AbortedError):
        write(minio_bucket / "a", LARGE)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "Mon, 01 Jan 2024 00:00:09 GMT", "date": "Mon, 01 Jan 2024 00:00:00 GMT"}, 9),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after_is_passed_on(minio_bucket, headers, seconds):
    minio_bucket.proxy.inject(error(503, "SlowDown", headers=headers))
    with pytest.raises(Exception, match="SlowDown") as caught:
        S3(**minio_bucket.keywords).put(f"{minio_bucket.name}/a", io.BytesIO(b"1"))
    assert caught.value.retry_after == seconds
