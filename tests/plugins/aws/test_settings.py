"""Variables and keywords reach every request, and bad ones are named."""

import base64
import io
import os
import shutil
import ssl
import subprocess

import fsspec.config
import pytest
import tensorflow as tf

import tffs
from tests.plugins.aws.files import read, write
from tests.plugins.aws.unsent import requests_of
from tests.support import certificates
from tests.support.fault_proxy import FaultProxy, error, reply
from tests.support.processes import free_port
from tffs.plugins.aws.keywords import read as read_keywords
from tffs.plugins.s3 import S3

gfile = tf.io.gfile

CREATING = "PutObject CreateMultipartUpload CopyObject"


@pytest.fixture
def setenv(monkeypatch):
    def setenv(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return setenv


def url_for(bucket="data", region=None, **keywords):
    """What goes before the key, once the store has said that the bucket is in `region`. Nothing connects."""
    return requests_of(bucket, region, **keywords)[-1].url.removesuffix("/k")


def write_in_every_way(bucket):
    data = bytes(9 << 20)
    write(bucket / "d/put", b"1")
    write(bucket / "d/parts", data)
    write(bucket / "d/parts", b"2", "ab")
    gfile.copy(bucket / "d/put", bucket / "d/copy")
    assert (read(bucket / "d/copy"), read(bucket / "d/parts")) == (b"1", data + b"2")
    return ["d/put", "d/parts", "d/copy"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "https://data.s3.us-east-1.amazonaws.com"),
        ({"S3_ENDPOINT": ""}, "https://data.s3.us-east-1.amazonaws.com"),
        ({"S3_ENDPOINT": "minio:9000"}, "https://minio:9000/data"),
        ({"S3_ENDPOINT": "minio:9000", "S3_USE_HTTPS": "0"}, "http://minio:9000/data"),
        ({"S3_ENDPOINT": '"minio:9000"', "S3_USE_HTTPS": "False"}, "http://minio:9000/data"),
        ({"S3_ENDPOINT": "http://minio:9000/", "S3_USE_HTTPS": "1"}, "http://minio:9000/data"),
        ({"S3_ENDPOINT": "https://[::1]:9000/s3"}, "https://[::1]:9000/s3/data"),
        ({"AWS_ENDPOINT_URL": "http://all"}, "http://all/data"),
        ({"AWS_ENDPOINT_URL": "http://all", "AWS_ENDPOINT_URL_S3": "http://s3"}, "http://s3/data"),
        ({"AWS_ENDPOINT_URL_S3": "http://s3", "S3_ENDPOINT": "http://old"}, "http://old/data"),
        (
            {"AWS_ENDPOINT_URL": "http://all", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"},
            "https://data.s3.us-east-1.amazonaws.com",
        ),
        ({"S3_REGION": "eu-west-1"}, "https://data.s3.eu-west-1.amazonaws.com"),
        ({"S3_REGION": "eu-west-1", "AWS_REGION": "cn-north-1"}, "https://data.s3.cn-north-1.amazonaws.com.cn"),
        ({"AWS_USE_FIPS_ENDPOINT": "true"}, "https://data.s3-fips.us-east-1.amazonaws.com"),
        ({"AWS_USE_DUALSTACK_ENDPOINT": "true"}, "https://data.s3.dualstack.us-east-1.amazonaws.com"),
    ],
)
def test_variables_choose_the_address(setenv, variables, expected):
    setenv(**variables)
    assert url_for() == expected


def test_the_address_follows_the_bucket_and_its_region():
    assert url_for("a.b") == "https://s3.us-east-1.amazonaws.com/a.b"
    assert url_for("Old_Name") == "https://s3.us-east-1.amazonaws.com/Old_Name"
    assert url_for(region="eu-west-1") == "https://data.s3.eu-west-1.amazonaws.com"
    assert url_for(region="eu-west-1", endpoint_url="s3.amazonaws.com") == "https://s3.eu-west-1.amazonaws.com/data"
    assert url_for(region="eu-west-1", endpoint_url="minio") == "https://minio/data"


def test_a_profile_gives_region_endpoint_and_style(setenv, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(
        "[profile far]\nregion = eu-north-1\n"
        "[profile own]\nendpoint_url = http://own\ns3 =\n  addressing_style = virtual"
    )
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    setenv(AWS_CONFIG_FILE=tmp_path / "config", AWS_PROFILE="far")
    assert url_for() == "https://data.s3.eu-north-1.amazonaws.com"
    assert url_for(profile="own") == "http://data.own"


def test_keywords_win_over_fsspecs_configuration_which_wins_over_variables(setenv, monkeypatch):
    setenv(S3_ENDPOINT="http://variable")
    configured = {"client_kwargs": {"endpoint_url": "http://fsspec"}, "key": "k", "secret": "s", "asynchronous": False}
    monkeypatch.setitem(fsspec.config.conf, "s3", configured)
    assert url_for() == "http://fsspec/data"
    assert url_for(endpoint_url="http://keyword") == "http://keyword/data"
    assert read_keywords({}).key == "k"
    assert read_keywords({"anon": True}).key is None


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"endpont_url": "x"}, "no keyword 'endpont_url'; did you mean 'endpoint_url'"),
        ({"version_aware": True}, "no keyword 'version_aware'"),
        ({"endpoint_url": "ftp://host"}, "endpoint_url must look like"),
        ({"endpoint_url": "host:port"}, "endpoint_url must look like"),
        ({"endpoint_url": "http://me:hunter2@host"}, "endpoint_url must not hold a user"),
        ({"endpoint": "a", "endpoint_url": "b"}, "endpoint and endpoint_url"),
        ({"region_name": "eu west"}, "region_name"),
        ({"anon": "maybe"}, "anon must be true or false"),
        ({"anon": True, "profile": "dev"}, "contradicts profile"),
        ({"anon": True, "requester_pays": True}, "requester_pays needs credentials"),
        ({"profile": 3}, "profile must be a string"),
        ({"secret": "hunter2"}, "key and secret"),
        ({"key": "k", "secret": "hunter2\n"}, "secret must not"),
        ({"addressing_style": "host"}, "addressing_style must be one of auto, path, virtual"),
        ({"sse": "kms"}, "sse must be one of AES256"),
        ({"sse": "AES256", "kms_key_id": "k"}, "kms_key_id needs"),
        ({"transport": "curl"}, "transport must be one of libcurl, s3fs"),
        ({"part_size": 64}, "part_size must be a number of bytes"),
        ({"acl": "public"}, "acl must be one of"),
        ({"storage_class": "cold"}, "storage_class must be one of STANDARD"),
        ({"client_kwargs": {"region": "x"}}, "client_kwargs has no keyword 'region'"),
        ({"config_kwargs": {"signature_version": "s3"}}, "signature_version"),
        ({"config_kwargs": {"client_cert": 3}}, "client_cert.* must be a path"),
        ({"config_kwargs": []}, "config_kwargs must be a mapping"),
        ({"s3_additional_kwargs": {"Acl": "private"}}, "s3_additional_kwargs has no keyword 'Acl'"),
        ({"s3_additional_kwargs": {"Tagging": "a\r\nb: c"}}, "Tagging"),
        ({"s3_additional_kwargs": {"Metadata": {"a: b": "c"}}}, "Metadata"),
    ],
)
def test_a_bad_keyword_is_named_at_registration(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        tffs.register("s3bad", "s3", **keywords)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("S3_USE_HTTPS", "maybe", "S3_USE_HTTPS"),
        ("S3_VERIFY_SSL", "maybe", "S3_VERIFY_SSL"),
        ("S3_ENDPOINT", "127.0.0.1:port", "S3_ENDPOINT"),
        ("AWS_REGION", "a/b", "AWS_REGION"),
        ("AWS_PROFILE", "absent", "absent"),
        ("AWS_CA_BUNDLE", "/absent.pem", "/absent.pem"),
    ],
)
def test_a_bad_variable_is_named_and_does_not_look_like_a_missing_file(secure_bucket, setenv, name, value, message):
    setenv(**{"S3_ENDPOINT": secure_bucket.server.url, name: value})
    tffs.register("s3test", "s3")
    with pytest.raises((tf.errors.FailedPreconditionError, tf.errors.InvalidArgumentError), match=message):
        gfile.exists(secure_bucket / "a")


def test_a_bad_bucket_name_goes_nowhere(minio_bucket):
    with pytest.raises(tf.errors.InvalidArgumentError, match="not the name of a bucket"):
        gfile.exists("s3test://me@host/a")
    assert minio_bucket.proxy.requests == []


@pytest.mark.parametrize(
    "name", ["AWS_CA_BUNDLE", "S3_CA_FILE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "S3_VERIFY_SSL"]
)
def test_a_private_ca_is_trusted_only_when_a_variable_says_so(secure_bucket, setenv, monkeypatch, name):
    secure_bucket.put({"a": b"1"})
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    setenv(S3_ENDPOINT=f"127.0.0.1:{secure_bucket.server.port}")
    tffs.register("s3test", "s3")
    with pytest.raises(tf.errors.UnauthenticatedError, match=r"not trusted.*AWS_CA_BUNDLE"):
        read(secure_bucket / "a")
    setenv(**{name: 0 if name == "S3_VERIFY_SSL" else secure_bucket.server.ca_file})
    tffs.register("s3test", "s3")
    assert read(secure_bucket / "a") == b"1"


def test_a_certificate_for_another_name_is_refused(secure_bucket):
    secure_bucket.register(endpoint_url=f"https://localhost:{secure_bucket.server.port}")
    with pytest.raises(tf.errors.UnauthenticatedError, match=r"not trusted.*localhost"):
        gfile.exists(secure_bucket / "a")


def test_a_named_ca_is_the_only_one_trusted(secure_bucket, setenv, tmp_path):
    setenv(SSL_CERT_FILE=secure_bucket.server.ca_file, CURL_CA_BUNDLE=secure_bucket.server.ca_file)
    secure_bucket.register(verify=certificates.issue(tmp_path).ca_file)
    with pytest.raises(tf.errors.UnauthenticatedError, match="not trusted"):
        gfile.exists(secure_bucket / "a")


def test_a_folder_of_cas_is_trusted(secure_bucket, tmp_path):
    shutil.copy(secure_bucket.server.ca_file, tmp_path)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    secure_bucket.register(verify=tmp_path)
    assert not gfile.exists(secure_bucket / "a")


def test_a_client_certificate_is_presented(tls_bucket, private_ca):
    tls_bucket.proxy.tls.verify_mode = ssl.CERT_REQUIRED
    tls_bucket.proxy.tls.load_verify_locations(private_ca.ca_file)
    tls_bucket.register(retries=0)
    with pytest.raises((tf.errors.UnauthenticatedError, tf.errors.UnavailableError)):
        write(tls_bucket / "a", b"1")
    tls_bucket.register(config_kwargs={"client_cert": (private_ca.certificate, private_ca.key)})
    write(tls_bucket / "a", b"2")
    assert tls_bucket.contents() == {"a": b"2"}


@pytest.mark.parametrize("name", ["AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID", "S3_ENDPOINT"])
def test_a_mistyped_variable_can_be_corrected_after_it_has_failed(minio_bucket, setenv, name):
    setenv(S3_ENDPOINT=minio_bucket.server.url)
    right = os.environ[name]
    setenv(**{name: f"http://127.0.0.1:{free_port()}" if name == "S3_ENDPOINT" else "typo"})
    tffs.register("s3test", "s3", retries=0)
    with pytest.raises((tf.errors.UnauthenticatedError, tf.errors.UnavailableError)):
        write(minio_bucket / "a", b"1")
    setenv(**{name: right})
    write(minio_bucket / "a", b"2")
    assert minio_bucket.get("a") == b"2"


@pytest.mark.parametrize("first_use", [gfile.exists, lambda uri: write(uri, b"1")])
def test_a_scheme_that_has_worked_keeps_its_store_when_the_environment_changes(minio_bucket, setenv, first_use):
    setenv(S3_ENDPOINT=minio_bucket.server.url)
    tffs.register("s3test", "s3", retries=0)
    first_use(minio_bucket / "a")
    setenv(S3_ENDPOINT=f"http://127.0.0.1:{free_port()}")
    write(minio_bucket / "a", b"2")
    assert minio_bucket.get("a") == b"2"


def test_tls_to_a_plain_server_says_what_to_set(minio_bucket):
    minio_bucket.register(endpoint_url=f"127.0.0.1:{minio_bucket.server.port}")
    with pytest.raises(tf.errors.InvalidArgumentError, match="S3_USE_HTTPS=0"):
        gfile.exists(minio_bucket / "a")


def test_proxy_variables_are_honoured(any_bucket, setenv):
    with FaultProxy(any_bucket.server.port) as proxy:
        url = f"http://me:p%40ss@127.0.0.1:{proxy.port}"
        setenv(http_proxy=url, https_proxy=url, no_proxy="", NO_PROXY="")
        any_bucket.register(endpoint_url=any_bucket.server.url)
        write(any_bucket / "a", b"1")
        assert {request.headers["proxy-authorization"] for request in proxy.requests} == {
            f"Basic {base64.b64encode(b'me:p@ss').decode()}"
        }
        proxy.heal()
        setenv(no_proxy="127.0.0.1")
        any_bucket.register(endpoint_url=any_bucket.server.url)
        assert read(any_bucket / "a") == b"1"
        assert proxy.requests == []


def test_a_proxy_may_itself_speak_tls(secure_bucket, private_ca):
    with FaultProxy(secure_bucket.server.port, private_ca) as proxy:
        secure_bucket.register(config_kwargs={"proxies": {"https": f"https://127.0.0.1:{proxy.port}"}})
        write(secure_bucket / "a", data := os.urandom(300_000))
        assert read(secure_bucket / "a") == data
    assert set(proxy.counts()) == {"CONNECT"}


def test_a_proxy_that_refuses_the_tunnel_is_named_without_its_password(secure_bucket):
    with FaultProxy(secure_bucket.server.port) as proxy:
        proxy.inject(reply(407))
        secure_bucket.register(config_kwargs={"proxies": {"https": f"http://me:hunter2@127.0.0.1:{proxy.port}"}})
        with pytest.raises(tf.errors.UnauthenticatedError, match=f"through the proxy 127.0.0.1:{proxy.port}") as caught:
            gfile.exists(secure_bucket / "a")
    assert "hunter2" not in str(caught.value)


def test_a_malformed_proxy_is_named_without_its_password(minio_bucket):
    minio_bucket.register(config_kwargs={"proxies": {"http": "http://me:hunter2@127.0.0.1:port"}})
    with pytest.raises(tf.errors.InvalidArgumentError, match="HTTP_PROXY") as caught:
        gfile.exists(minio_bucket / "a")
    assert "hunter2" not in str(caught.value)


def test_virtual_hosted_addressing_applies_to_every_request(minio_bucket):
    host = f"localhost:{minio_bucket.server.port}"
    # The proxy spares the test from resolving `bucket.localhost`.
    config = {"proxies": {"http": minio_bucket.proxy.url}}
    minio_bucket.register(endpoint_url=f"http://{host}", addressing_style="virtual", config_kwargs=config)
    assert sorted(write_in_every_way(minio_bucket)) == minio_bucket.keys()
    gfile.rmtree(minio_bucket / "d")
    assert {request.headers["host"] for request in minio_bucket.proxy.requests} == {f"{minio_bucket.name}.{host}"}


@pytest.mark.parametrize("action", [read, gfile.stat, gfile.glob, lambda uri: write(uri, bytes(9 << 20))])
def test_a_store_in_another_region_is_followed(secure_bucket, action):
    secure_bucket.put({"a": b"1"})
    secure_bucket.register(region_name="us-west-1", retries=0)
    action(secure_bucket / "a")
    assert gfile.exists(secure_bucket / "a")


def test_a_refusal_that_comes_before_the_body_is_read_is_understood(secure_bucket):
    server = secure_bucket.server
    plugin = S3(endpoint_url=server.url, verify=server.ca_file, region_name="us-west-1")
    assert plugin.put(f"{secure_bucket.name}/a", io.BytesIO(bytes(32 << 20))).size == 32 << 20


def test_a_redirect_is_followed_once_for_each_bucket(minio_bucket):
    minio_bucket.put({"a": b"1"})
    moved = error(301, "PermanentRedirect", headers={"x-amz-bucket-region": "eu-west-3"})
    minio_bucket.proxy.inject(moved, on=lambda request: "/eu-west-3/" not in request.headers["authorization"])
    assert gfile.exists(minio_bucket / "a")
    assert read(minio_bucket / "a") == b"1"
    assert minio_bucket.proxy.injected == 1


@pytest.mark.parametrize(("action", "requests"), [(read, 2), (gfile.stat, 3)])
def test_a_wrong_clock_is_corrected(minio_bucket, action, requests):
    minio_bucket.put({"a": b"1"})
    plugin = S3(endpoint_url=minio_bucket.proxy.url)
    plugin._client._clock_error = 3600
    tffs.register("s3test", plugin)
    assert action(minio_bucket / "a")
    assert len(minio_bucket.proxy.requests) == requests


def test_kms_and_storage_class_apply_to_put_multipart_and_copy(secure_bucket):
    secure_bucket.register(kms_key_id="test-key", storage_class="REDUCED_REDUNDANCY")
    for key in write_in_every_way(secure_bucket):
        head = secure_bucket.head(key)
        assert (head["ServerSideEncryption"], head["SSEKMSKeyId"]) == ("aws:kms", "arn:aws:kms:test-key")
        assert head["StorageClass"] == "REDUCED_REDUNDANCY"


def test_a_customer_key_applies_to_writing_copying_and_reading(secure_bucket):
    secure_bucket.register(s3_additional_kwargs={"SSECustomerAlgorithm": "AES256", "SSECustomerKey": os.urandom(32)})
    keys = write_in_every_way(secure_bucket)
    secure_bucket.register()
    for key in keys:
        with pytest.raises(tf.errors.InvalidArgumentError):
            read(secure_bucket / key)


def test_acl_and_requester_pays_go_with_each_request_that_takes_them(moto_bucket):
    extra = {"Metadata": {"Team": "vision"}, "BucketKeyEnabled": True}
    moto_bucket.register(acl="public-read", sse="AES256", requester_pays=True, s3_additional_kwargs=extra)
    for key in write_in_every_way(moto_bucket):
        grants = moto_bucket.server.client.get_object_acl(Bucket=moto_bucket.name, Key=key)["Grants"]
        assert "READ" in [grant["Permission"] for grant in grants]
        assert moto_bucket.head(key)["Metadata"] == {"team": "vision"}
    gfile.rmtree(moto_bucket / "d")
    for request in moto_bucket.proxy.requests:
        assert request.headers["x-amz-request-payer"] == "requester"
        expected = "AES256" if request.operation in CREATING.split() else None
        assert request.headers.get("x-amz-server-side-encryption") == expected


def test_tags_and_metadata_apply_to_the_copy_of_an_object_that_had_others(minio_bucket):
    client, name = minio_bucket.server.client, minio_bucket.name
    client.put_object(Bucket=name, Key="a", Body=b"1", Tagging="team=old", Metadata={"run": "1"})
    gfile.copy(minio_bucket / "a", minio_bucket / "kept")
    extra = {"Tagging": "team=ml", "Metadata": {"run": "7", "empty": ""}, "ContentType": "text/csv"}
    minio_bucket.register(s3_additional_kwargs=extra)
    gfile.copy(minio_bucket / "a", minio_bucket / "replaced")
    for key, team, run in (("kept", "old", "1"), ("replaced", "ml", "7")):
        assert client.get_object_tagging(Bucket=name, Key=key)["TagSet"] == [{"Key": "team", "Value": team}]
        assert minio_bucket.head(key)["Metadata"]["run"] == run
    assert minio_bucket.head("replaced")["ContentType"] == "text/csv"


def test_part_size_sets_the_size_of_parts(minio_bucket):
    minio_bucket.register(part_size=5 << 20)
    write(minio_bucket / "a", bytes(15 << 20))
    assert [request.size for request in minio_bucket.proxy.seen("UploadPart")] == [5 << 20] * 3


def test_payloads_are_signed_on_request(minio_bucket):
    minio_bucket.register(config_kwargs={"s3": {"payload_signing_enabled": True}})
    write_in_every_way(minio_bucket)
    assert all(len(request.headers["x-amz-content-sha256"]) == 64 for request in minio_bucket.proxy.requests)
