"""Directory buckets (S3 Express) and access points, on a proxy that gives moto their documented behaviour."""

import dataclasses
import datetime
import re
from urllib.parse import quote, unquote, urlsplit

import pytest
import tensorflow as tf

import tffs
from tests.plugins.aws.files import read, write
from tests.support.fault_proxy import Reply, error, reply

gfile = tf.io.gfile

EXPRESS = "data--use1-az4--x-s3"
ACCESS_POINT = "arn:aws:s3:eu-west-1:123456789012:accesspoint/train"


def pass_on(exchange, bucket):
    """Send a request for any host to the real bucket."""
    exchange.seen = dataclasses.replace(exchange.seen, headers=(headers := dict(exchange.seen.headers)))
    url = urlsplit(exchange.path)
    exchange.path = f"/{bucket.name}{url.path}?{url.query}"
    headers["host"], headers["authorization"] = "localhost", headers["authorization"].replace("/s3express/", "/s3/")
    if source := headers.get("x-amz-copy-source"):
        key = re.fullmatch(f"(?:{EXPRESS}|{ACCESS_POINT}/object)/(.*)", unquote(source))[1]
        headers["x-amz-copy-source"] = quote(f"{bucket.name}/{key}")
    return exchange.forward()


def play_aws(bucket, serve):
    """Every request goes to the proxy, whatever its host."""
    bucket.proxy.inject(serve)
    tffs.register("s3test", "s3", use_ssl=False, retries=0, config_kwargs={"proxies": {"http": bucket.proxy.url}})


@pytest.fixture
def express(moto_bucket):
    """Its `lifetime` is that of a session, in seconds."""

    def serve(exchange):
        request = exchange.seen
        if request.headers["host"] != f"{EXPRESS}.s3express-use1-az4.us-east-1.amazonaws.com":
            return error(404, "NoSuchBucket")(exchange)
        if "session" in request.query:
            end = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=moto_bucket.lifetime)
            keys = (
                "<AccessKeyId>session</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>"
            )
            result = f"<Credentials>{keys}<Expiration>{end.isoformat()}</Expiration></Credentials>"
            return reply(200, f"<CreateSessionResult>{result}</CreateSessionResult>".encode())(exchange)
        # A copy is signed with the user's own keys, and everything else with those of the session.
        has_session = (
            request.headers.get("x-amz-s3session-token") == "t" and "=session/" in request.headers["authorization"]
        )
        if has_session == request.operation.endswith(("CopyObject", "Copy")):
            return error(403, "AccessDenied")(exchange)
        if request.query.get("prefix", "")[-1:] not in ("", "/"):
            return error(400, "InvalidRequest", "The prefix must end in a slash")(exchange)
        whole = pass_on(exchange, moto_bucket)
        entries = re.findall(b"<Contents>.*?</Contents>", whole.body, re.DOTALL)
        unordered = re.sub(b"<Contents>.*?</Contents>", lambda _: entries.pop(), whole.body, flags=re.DOTALL)
        return exchange.answer(Reply(whole.status, whole.headers, unordered))

    moto_bucket.lifetime = 300
    play_aws(moto_bucket, serve)
    return moto_bucket


def use_in_every_way(top, bucket):
    assert gfile.isdir(top)
    assert gfile.listdir(top) == []
    gfile.makedirs(f"{top}/d/empty")
    for name in ("ab1", "ab2", "b"):
        write(f"{top}/d/{name}", name.encode())
    write(f"{top}/d/large", bytes(9 << 20))
    write(f"{top}/d/large", b"more", "ab")
    assert gfile.listdir(f"{top}/d") == ["ab1", "ab2", "b", "empty", "large"]
    assert gfile.glob(f"{top}/d/ab*") == gfile.glob(f"{top}/d*/a*") == [f"{top}/d/ab1", f"{top}/d/ab2"]
    gfile.rename(f"{top}/d", f"{top}/e")
    assert (read(f"{top}/e/ab2"), gfile.exists(f"{top}/d/ab2")) == (b"ab2", False)
    assert bucket.get("e/large") == bytes(9 << 20) + b"more"
    saved = tf.train.Checkpoint(step=tf.Variable(1)).save(f"{top}/run/ckpt")
    assert tffs.latest_checkpoint(f"{top}/run") == saved
    gfile.rmtree(top)
    assert bucket.keys() == []


def sessions(bucket):
    return sum("session" in request.query for request in bucket.proxy.requests)


def test_a_directory_bucket_works_with_one_session(express):
    use_in_every_way(f"s3test://{EXPRESS}", express)
    assert sessions(express) == 1


def test_a_session_near_its_end_is_renewed(express):
    express.put({"a": b"1"})
    express.lifetime = 5
    assert read(f"s3test://{EXPRESS}/a") == b"1"
    before = sessions(express)
    assert read(f"s3test://{EXPRESS}/a") == b"1"
    assert sessions(express) > before


def test_a_refused_session_names_its_right(moto_bucket):
    play_aws(moto_bucket, error(403, "AccessDenied"))
    for action in (read, gfile.exists, gfile.glob):
        with pytest.raises(tf.errors.PermissionDeniedError, match="s3express:CreateSession"):
            action(f"s3test://{EXPRESS}/a")


def test_an_access_point_works_by_its_arn(moto_bucket):
    play_aws(moto_bucket, lambda exchange: exchange.answer(pass_on(exchange, moto_bucket)))
    use_in_every_way(f"s3test://{ACCESS_POINT}", moto_bucket)
    requests = moto_bucket.proxy.requests
    assert {request.headers["host"] for request in requests} == {
        "train-123456789012.s3-accesspoint.eu-west-1.amazonaws.com"
    }
    assert all("/eu-west-1/s3/" in request.headers["authorization"] for request in requests)


@pytest.mark.parametrize("name", ["mfzwi23gnjvgw.mrap", "arn:aws:s3:::data"])
def test_what_cannot_stand_for_a_bucket_is_refused_by_name(moto_bucket, name):
    play_aws(moto_bucket, error(404, "NoSuchBucket"))
    for action in (gfile.exists, gfile.listdir, lambda uri: gfile.glob(f"{uri}/*"), tffs.latest_checkpoint):
        with pytest.raises(tf.errors.UnimplementedError, match=f"{name} cannot stand for a bucket"):
            action(f"s3test://{name}/a")
    assert moto_bucket.proxy.requests == []
