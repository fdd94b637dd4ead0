"""What users of tensorflow-io and s3fs report, each with its right result."""

import asyncio
import io
import logging
import random
import re
import time

import pytest
import tensorflow as tf

import tffs
from tests.plugins.aws.files import read, write
from tests.support.fault_proxy import error, reply
from tests.support.processes import CHECKOUT
from tffs.plugins.s3 import S3

gfile = tf.io.gfile
pytestmark = pytest.mark.every_version


def test_rename_leaves_siblings_with_longer_names_alone(any_bucket):
    any_bucket.put({"run1/a": b"1", "run10/a": b"10", "run1_best/a": b"best"})
    gfile.rename(any_bucket / "run1", any_bucket / "old")
    assert any_bucket.contents() == {"old/a": b"1", "run10/a": b"10", "run1_best/a": b"best"}


def test_rename_moves_empty_files_and_markers(any_bucket):
    any_bucket.put({"a/": b"", "a/empty": b"", "a/sub/": b"", "a/full": b"x"})
    gfile.rename(any_bucket / "a", any_bucket / "b")
    assert any_bucket.contents() == {"b/": b"", "b/empty": b"", "b/sub/": b"", "b/full": b"x"}


def test_a_missing_key_is_not_found(any_bucket):
    for action in (read, gfile.stat, gfile.remove, gfile.rmtree, gfile.listdir):
        with pytest.raises(tf.errors.NotFoundError):
            action(any_bucket / "absent")
    for action in (gfile.rename, gfile.copy):
        with pytest.raises(tf.errors.NotFoundError):
            action(any_bucket / "absent", any_bucket / "target")
    assert any_bucket.keys() == []


def test_makedirs_makes_an_empty_directory(any_bucket):
    gfile.makedirs(any_bucket / "a/b")
    assert gfile.isdir(any_bucket / "a/b")
    assert gfile.listdir(any_bucket / "a/b") == []
    assert gfile.listdir(any_bucket / "a") == ["b"]


def test_a_range_that_passes_the_end_gives_the_bytes_that_exist(any_bucket):
    any_bucket.put({"a": b"0123456789", "empty": b""})
    with gfile.GFile(any_bucket / "a", "rb") as file:
        file.seek(7)
        assert (file.read(100), file.read(100)) == (b"789", b"")
    assert tf.io.read_file(any_bucket / "empty").numpy() == b""


def test_what_another_client_writes_shows_at_once(any_bucket):
    assert not gfile.exists(any_bucket / "d/a")
    any_bucket.put({"d/a": b"1"})
    assert gfile.listdir(any_bucket / "d") == ["a"]
    any_bucket.put({"d/a": b"123", "d/b": b""})
    assert gfile.stat(any_bucket / "d/a").length == 3
    assert gfile.exists(any_bucket / "d/b")


def test_an_open_reader_sees_an_event_file_grow(any_bucket):
    with tf.io.TFRecordWriter(any_bucket / "events") as writer:
        writer.write(b"first")
        writer.flush()
        records = tf.compat.v1.io.tf_record_iterator(any_bucket / "events")
        assert list(records) == [b"first"]
        writer.write(b"second")
        writer.flush()
        assert list(records) == [b"second"]


@pytest.mark.parametrize(
    "name",
    ["a[1]", "a*", "a?versionId=7", "a b+c", "a%41", "a#b", "é漢😀", "a&<b>'\"", "~a=b;c:d@e,$", " a ", "a\tb\rc"],
)
def test_a_name_is_literal(any_bucket, name):
    others = {"d/a": b"a", "d/a1": b"a1", "d/aA": b"aA"}
    any_bucket.put(others)
    write(any_bucket / f"d/{name}", b"mine")
    assert any_bucket.contents() == others | {f"d/{name}": b"mine"}
    assert name in gfile.listdir(any_bucket / "d")
    gfile.copy(any_bucket / f"d/{name}", any_bucket / f"e/{name}/{name}")
    gfile.rename(any_bucket / f"d/{name}", any_bucket / f"e/{name}2")
    assert read(any_bucket / f"e/{name}/{name}") == read(any_bucket / f"e/{name}2") == b"mine"
    gfile.rmtree(any_bucket / "e")
    assert any_bucket.contents() == others


def test_a_line_break_in_a_name_stays_out_of_the_headers(minio_bucket):
    name = "a\r\nx-amz-acl: public-read"
    write(minio_bucket / name, b"1")
    gfile.copy(minio_bucket / name, minio_bucket / "b")
    assert minio_bucket.contents() == {name: b"1", "b": b"1"}


def test_a_name_that_is_not_utf8_is_refused(minio_bucket):
    with pytest.raises(tf.errors.InvalidArgumentError, match="UTF-8"):
        tf.io.write_file((minio_bucket / "a").encode() + b"\xff", b"x")


def test_a_name_too_long_to_exist_is_absent_and_cannot_be_written(minio_bucket):
    assert not gfile.exists(minio_bucket / ("a" * 1100))
    with pytest.raises(tf.errors.InvalidArgumentError):
        write(minio_bucket / ("a" * 1100), b"x")
    write(minio_bucket / ("a" * 250), b"x")
    assert read(minio_bucket / ("a" * 250)) == b"x"


def test_moving_or_copying_a_file_onto_itself_keeps_it(any_bucket):
    any_bucket.put({"d/a": b"1"})
    for action in (gfile.rename, gfile.copy):
        action(any_bucket / "d/a", any_bucket / "d//./a", overwrite=True)
    assert any_bucket.contents() == {"d/a": b"1"}


def test_buckets_are_listed_but_never_created_or_deleted(any_bucket):
    typo = f"s3test://{any_bucket.name}-typo"
    for action in (gfile.makedirs, lambda uri: write(uri, b"x")):
        with pytest.raises(tf.errors.NotFoundError, match="NoSuchBucket"):
            action(f"{typo}/a")
    assert not gfile.exists(typo)
    any_bucket.put({"a": b"1"})
    gfile.rmtree(any_bucket / "")
    assert gfile.glob(f"s3test://{any_bucket.name}*") == [f"s3test://{any_bucket.name}"]


def test_a_refused_listing_of_buckets_is_not_an_empty_one(minio_bucket):
    minio_bucket.proxy.inject(error(403, "AccessDenied"))
    with pytest.raises(tf.errors.PermissionDeniedError, match="s3:ListAllMyBuckets"):
        gfile.glob("s3test://*")


def test_a_directory_cannot_be_read_nor_a_file_listed(any_bucket):
    any_bucket.put({"d/": b"", "f": b"1"})
    with pytest.raises(tf.errors.FailedPreconditionError):
        read(any_bucket / "d")
    with pytest.raises(tf.errors.NotFoundError):
        gfile.listdir(any_bucket / "f")


def test_glob_lists_only_the_prefix_that_can_match(bucket):
    bucket.put(dict.fromkeys(["d/abc1", "d/abc2", "d/abd", "d/x"], b"1"))
    assert gfile.glob(bucket / "d/abc*") == [bucket / "d/abc1", bucket / "d/abc2"]
    assert [request.query["prefix"] for request in bucket.proxy.requests] == ["d/abc"]
    assert gfile.glob(bucket / "d/ab[^c]") == [bucket / "d/abd"]


def test_s3a_is_an_alias_that_keeps_its_spelling(bucket):
    tffs.register("s3a", endpoint_url=bucket.server.url)
    try:
        bucket.put({"d/a": b"1"})
        assert gfile.glob(f"s3a://{bucket.name}/d/*") == [f"s3a://{bucket.name}/d/a"]
        assert read(f"s3a://{bucket.name}/d/a") == b"1"
    finally:
        tffs.unregister("s3a")


def test_two_schemes_on_two_endpoints_work_in_one_process(minio_bucket, moto):
    other = moto.new_bucket()
    tffs.register("s3other", "s3", endpoint_url=moto.url, root=other)
    minio_bucket.put({"a": b"1"})
    gfile.copy(minio_bucket / "a", "s3other://d/b")
    assert moto.client.get_object(Bucket=other, Key="d/b")["Body"].read() == b"1"


def test_the_plugins_methods_serve_programs_and_subclasses_of_both_kinds(minio_bucket):
    class Plain(S3):
        def copy(self, source, target):
            super().copy(source, target)
            super().put(f"{target}.size", io.BytesIO(b"%d" % super().stat(target).size))

    class Asynchronous(S3):
        async def put(self, key, data):
            await super().put(key, io.BytesIO(data.read().upper()))

    async def in_a_notebook():
        upload = S3(**minio_bucket.keywords).start_upload(f"{minio_bucket.name}/a")
        upload.put_part(0, io.BytesIO(b"abc"))
        return upload.complete(1).size

    assert asyncio.run(in_a_notebook()) == 3
    tffs.register("s3test", Plain, **minio_bucket.keywords)
    gfile.copy(minio_bucket / "a", minio_bucket / "b")
    tffs.register("s3test", Asynchronous, **minio_bucket.keywords)
    for name in "cd":
        write(minio_bucket / name, b"abc")
    assert minio_bucket.contents() == {"a": b"abc", "b": b"abc", "b.size": b"3", "c": b"ABC", "d": b"ABC"}


def test_mtime_is_the_stores(any_bucket):
    any_bucket.put({"a": b"1"})
    assert gfile.stat(any_bucket / "a").mtime_nsec == any_bucket.head("a")["LastModified"].timestamp() * 10**9
    assert abs(gfile.stat(any_bucket / "a").mtime_nsec / 1e9 - time.time()) < 600


FOREIGN = {"d/a//b": b"1", "d//c": b"2", "d/old_$folder$": b"", "d/both": b"3", "d/both/x": b"4", "d/./e": b"5"}


def test_keys_of_other_tools_follow_one_rule(moto_bucket):
    moto_bucket.put(FOREIGN)  # MinIO refuses such keys.
    assert gfile.listdir(moto_bucket / "d") == ["a", "both", "old"]
    assert gfile.isdir(moto_bucket / "d/old")
    assert not gfile.isdir(moto_bucket / "d/both")
    assert (read(moto_bucket / "d/both"), read(moto_bucket / "d/both/x")) == (b"3", b"4")


def test_rename_and_rmtree_leave_no_key_of_other_tools_behind(moto_bucket):
    moto_bucket.put(FOREIGN | {"d_$folder$": b""})
    gfile.rename(moto_bucket / "d", moto_bucket / "e")
    assert moto_bucket.contents() == {f"e{key[1:]}": data for key, data in FOREIGN.items()} | {"e/": b""}
    gfile.rmtree(moto_bucket / "e")
    assert moto_bucket.keys() == []


def test_a_listing_is_paged(minio_bucket):
    names = [f"{index:04} +%" for index in range(1100)]
    plugin = S3(endpoint_url=minio_bucket.server.url)
    for name in names:
        plugin.put(f"{minio_bucket.name}/d/{name}", io.BytesIO())
    assert gfile.listdir(minio_bucket / "d") == names
    gfile.rmtree(minio_bucket / "d")
    assert minio_bucket.proxy.counts()["DeleteObjects"] == 2
    assert minio_bucket.keys() == []


def test_a_listing_of_100000_keys_takes_100_requests(minio_bucket):
    def page(exchange):
        start = int(exchange.seen.query.get("continuation-token", 0))
        keys = "".join(f"<Contents><Key>d/{i:06}</Key><Size>1</Size></Contents>" for i in range(start, start + 1000))
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{start + 1000}</NextContinuationToken>"
        reply(200, f"<ListBucketResult>{keys}{more * (start < 99_000)}</ListBucketResult>".encode())(exchange)

    minio_bucket.proxy.inject(page, on="ListObjectsV2")
    assert gfile.glob(minio_bucket / "d/*") == [minio_bucket / f"d/{index:06}" for index in range(100_000)]
    assert len(minio_bucket.proxy.requests) == 100


def test_a_large_object_is_written_and_renamed_in_parts(any_bucket):
    data = random.Random(1).randbytes(1 << 20) * 65 + b"end"
    write(any_bucket / "a", data)
    gfile.rename(any_bucket / "a", any_bucket / "b")
    assert any_bucket.head("b")["ETag"].endswith('-3"')  # Two parts of 32 MiB, and the rest.
    assert read(any_bucket / "b") == data
    assert (any_bucket.keys(), any_bucket.unfinished_uploads()) == (["b"], [])


def test_appending_to_a_large_object_sends_only_what_is_new(bucket):
    data = random.Random(2).randbytes(9 << 20)
    bucket.put({"log": data})
    with gfile.GFile(bucket / "log", "ab") as file:
        for _ in range(3):
            file.write(b"more")
            file.flush()
    assert sum(request.size for request in bucket.proxy.seen("PutObject UploadPart")) == 12
    assert not bucket.proxy.seen("GetObject")
    assert bucket.get("log") == data + b"more" * 3


def test_an_append_does_not_build_on_what_another_writer_put_there(minio_bucket):
    minio_bucket.put({"log": bytes(9 << 20)})
    file = gfile.GFile(minio_bucket / "log", "ab")
    file.write(b"mine")
    minio_bucket.put({"log": b"\1" * (9 << 20)})
    with pytest.raises(tf.errors.AbortedError):
        file.close()
    del file
    assert minio_bucket.get("log") == b"\1" * (9 << 20)


def test_the_recipe_in_the_docs_clears_only_what_a_killed_save_leaves(minio_bucket):
    page, names = (CHECKOUT / "docs/stores/s3.md").read_text(), {"tf": tf}
    exec(re.search(r"def clear_leftovers.*?(?=```)", page, re.DOTALL)[0], names)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=tf.Variable(1)), minio_bucket / "run", 2)
    manager.save()
    final = minio_bucket.keys()
    temporary = {request.path.split("/", 2)[2] for request in minio_bucket.proxy.seen("PutObject CopyObject")} - {
        *final
    }
    assert len(temporary) >= 3
    temporary |= {
        name.replace("_temp/part", ".part") for name in temporary
    }  # As TensorFlow names them on s3:// itself.
    minio_bucket.put(dict.fromkeys(temporary, b""))
    names["clear_leftovers"](minio_bucket / "run")
    assert minio_bucket.keys() == final


def test_stats_and_the_log_show_each_request(bucket, caplog):
    bucket.put({"a": b"12345"})
    gfile.exists(bucket / "a")
    bucket.proxy.heal()
    bucket.proxy.inject(error(503, "SlowDown"), times=2)
    tffs.stats(reset=True)
    with caplog.at_level(logging.DEBUG, "tffs"):
        assert tf.io.read_file(bucket / "a").numpy() == b"12345"
    stats = tffs.stats()["s3test"]
    assert stats["read"].pop("seconds") > 0
    expected = {"requests": 3, "bytes": 5, "retries": 2, "errors": 2, "most_in_flight": 1}
    assert stats["read"].items() >= (expected | {"hits": 0, "hit_bytes": 0, "misses": 0}).items()
    lines = [record.getMessage() for record in caplog.records if record.name == "tffs.requests"]
    assert len(lines) == len(bucket.proxy.requests) == sum(totals["requests"] for totals in stats.values())
    assert lines[0].startswith(f"read {bucket / 'a'} ")
    assert "HTTP 503 SlowDown" in lines[0]
