"""Each backend's keywords and variables, as the release's docs describe them."""

import uuid

import adlfs
import boto3
import fsspec
import pytest
import s3fs
import tensorflow as tf

import tffs


def read(uri):
    return tf.io.read_file(uri).numpy()


def write_and_read(directory):
    tf.io.write_file(uri := f"{directory}/{uuid.uuid4().hex}", "content")
    assert read(uri) == b"content"
    return uri


def be_refused(plugin, path, **keywords):
    """Make one request, which a recorder keeps and refuses."""
    tffs.register("store", plugin, retries=0, **keywords)
    with pytest.raises(tf.errors.OpError):
        read(f"store://{path}")


@pytest.fixture(autouse=True)
def only_loopback(proxy, setenv):
    """If a setting stops working, the request goes to this proxy rather than to a cloud."""
    setenv(https_proxy=proxy.url, http_proxy=proxy.url, no_proxy="127.0.0.1", NO_PROXY=None)


@pytest.fixture
def profile(tmp_path, setenv):
    """Give the AWS profile `prod` a key and these other settings."""

    def write(**settings):
        settings |= {"aws_access_key_id": "profile-key", "aws_secret_access_key": "secret"}
        (tmp_path / "aws").write_text("\n".join(["[profile prod]", *map(" = ".join, settings.items())]))
        setenv(AWS_CONFIG_FILE=tmp_path / "aws")

    return write


def test_s3_endpoint(given, setenv, profile, monkeypatch):
    host, bucket = given.s3.removeprefix("http://"), f"store://{given.bucket}"
    profile(endpoint_url=given.s3)
    for keywords in (
        {"endpoint_url": given.s3, "addressing_style": "path"},
        {"endpoint": host, "use_ssl": False, "addressing_style": "auto"},
        {"client_kwargs": {"endpoint_url": host, "use_ssl": False}},
        {"profile": "prod"},
    ):
        tffs.register("store", "s3", **keywords)
        write_and_read(bucket)
    tffs.register("store", s3fs.S3FileSystem(endpoint_url=given.s3))
    write_and_read(bucket)
    for variables in (
        {"AWS_ENDPOINT_URL": given.s3},
        {"AWS_ENDPOINT_URL_S3": given.s3},
        {"S3_ENDPOINT": host, "S3_USE_HTTPS": "0", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"},
    ):
        setenv(**variables)
        tffs.register("store", "s3a")
        write_and_read(bucket)
        setenv(**dict.fromkeys(variables))
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": given.s3})
    tffs.register("store", "s3")
    write_and_read(bucket)


@pytest.mark.parametrize(
    ("keywords", "variables", "sent"),
    [
        ({"region_name": "eu-west-1"}, {}, "/eu-west-1/s3/"),
        ({"region": "eu-west-1"}, {}, "/eu-west-1/s3/"),
        ({"client_kwargs": {"region_name": "eu-west-1"}}, {}, "/eu-west-1/s3/"),
        ({}, {"AWS_REGION": "eu-west-1", "S3_REGION": "eu-west-2"}, "/eu-west-1/s3/"),
        ({}, {"S3_REGION": "eu-west-2"}, "/eu-west-2/s3/"),
        ({}, {"AWS_DEFAULT_REGION": "eu-west-3"}, "/eu-west-3/s3/"),
        ({"key": "mine", "secret": "s", "token": "mine"}, {}, "x-amz-security-token: mine"),
        (
            {"client_kwargs": {"aws_access_key_id": "mine", "aws_secret_access_key": "s", "aws_session_token": "t"}},
            {},
            "credential=mine/",
        ),
        ({"profile": "prod"}, {}, "credential=profile-key/"),
        ({}, {"AWS_PROFILE": "prod", "AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "=profile-key/"),
        ({"requester_pays": True}, {}, "x-amz-request-payer: requester"),
        ({"s3_additional_kwargs": {"ExpectedBucketOwner": "123"}}, {}, "x-amz-expected-bucket-owner: 123"),
        ({"s3_additional_kwargs": {"SSECustomerKey": "k" * 32}}, {}, "encryption-customer-key-md5"),
    ],
)
def test_s3_identity_and_region(recorder, setenv, profile, keywords, variables, sent):
    profile()
    setenv(**variables)
    be_refused("s3", "bucket/key", endpoint_url=recorder.url, **keywords)
    assert sent in recorder.heard


@pytest.mark.parametrize("keyword", ["anon", "anonymous"])
def test_s3_without_a_signature(recorder, keyword):
    be_refused("s3", "bucket/key", endpoint_url=recorder.url, **{keyword: True})
    assert "/bucket/key" in recorder.heard
    assert "authorization" not in recorder.heard


def test_s3_certificates(tls_recorder, given, setenv, profile):
    ca_file = given.certificates["ca_file"]
    profile(ca_bundle=ca_file)
    setenv(REQUESTS_CA_BUNDLE=None, AWS_CA_BUNDLE=None)
    be_refused("s3", "bucket/key", endpoint_url=tls_recorder.url)
    assert not tls_recorder.requests
    for keywords, variables in (
        ({"verify": ca_file}, {}),
        ({"client_kwargs": {"verify": False}}, {}),
        ({"profile": "prod"}, {}),
        ({}, {"S3_VERIFY_SSL": "0"}),
        *(({}, {name: ca_file}) for name in ("S3_CA_FILE", "S3_CA_PATH", "AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE")),
    ):
        setenv(**variables)
        be_refused("s3", "bucket/key", endpoint_url=tls_recorder.url, **keywords)
        assert "/bucket/key" in tls_recorder.heard, (keywords, variables)
        tls_recorder.requests.clear()
        setenv(**dict.fromkeys(variables))


def test_s3_settings_of_an_object(given):
    extra = {"Tagging": "team=vision", "Metadata": {"run": "7"}}
    settings = {"sse": "aws:kms", "kms_key_id": "alias/lake", "acl": "public-read", "storage_class": "STANDARD_IA"}
    tffs.register("store", "s3", endpoint_url=given.s3, s3_additional_kwargs=extra, **settings)
    where = {"Bucket": given.bucket, "Key": write_and_read(f"store://{given.bucket}").rpartition("/")[2]}
    client = boto3.client("s3", endpoint_url=given.s3)
    about = client.head_object(**where)
    assert (about["SSEKMSKeyId"], about["StorageClass"]) == ("alias/lake", "STANDARD_IA")
    assert about["Metadata"] == {"run": "7"}
    assert client.get_object_tagging(**where)["TagSet"] == [{"Key": "team", "Value": "vision"}]
    assert "AllUsers" in str(client.get_object_acl(**where))


def test_s3_checksums_and_signed_payloads(recorder, setenv):
    config = {"request_checksum_calculation": "when_required", "s3": {"payload_signing_enabled": True}}
    for keywords, value in (({"config_kwargs": config}, None), ({}, "when_required")):
        setenv(AWS_REQUEST_CHECKSUM_CALCULATION=value)
        tffs.register("store", "s3", endpoint_url=recorder.url, **keywords)
        with pytest.raises(tf.errors.PermissionDeniedError), tf.io.gfile.GFile("store://bucket/key", "w") as file:
            file.write("content")
        assert "content-md5" in recorder.heard
        assert value or "unsigned-payload" not in recorder.heard
        recorder.requests.clear()


def test_s3_settings_that_have_no_effect_here_are_accepted(given, setenv):
    setenv(S3_CONNECT_TIMEOUT_MSEC=1, S3_REQUEST_TIMEOUT_MSEC=1, S3_EXECUTOR_POOL_SIZE=1, AWS_MAX_ATTEMPTS=1)
    setenv(S3_MULTI_PART_UPLOAD_CHUNK_SIZE=1, S3_MULTI_PART_DOWNLOAD_CHUNK_SIZE=1, S3_DISABLE_MULTI_PART_DOWNLOAD=1)
    setenv(AWS_SDK_LOAD_CONFIG=1, AWS_LOG_LEVEL=1, AWS_RETRY_MODE="legacy")
    setenv(AWS_USE_FIPS_ENDPOINT="true", AWS_USE_DUALSTACK_ENDPOINT="true")
    config = {"use_fips_endpoint": True, "use_dualstack_endpoint": True, "max_pool_connections": 1}
    config["s3"] = {"use_accelerate_endpoint": False, "addressing_style": "path"}
    tffs.register("store", "s3", endpoint_url=given.s3, config_kwargs=config, default_block_size=1)
    write_and_read(f"store://{given.bucket}")


def test_proxies(recorder, tls_recorder, proxy, setenv):
    keywords = {"addressing_style": "virtual", "config_kwargs": {"proxies": {"http": recorder.url}}}
    be_refused("s3", "bucket/key", endpoint_url=f"http://localhost:{recorder.server_port}", **keywords)
    assert "http://bucket.localhost:" in recorder.heard
    setenv(no_proxy=None)
    for target, line in ((recorder, f" {recorder.url}/bucket/key "), (tls_recorder, f"connect {tls_recorder.host} ")):
        be_refused(target.url.partition(":")[0], f"{target.host}/bucket/key")
        assert line in proxy.heard
        proxy.requests.clear()
    setenv(http_proxy=None, https_proxy=None, HTTP_PROXY=proxy.url, HTTPS_PROXY=proxy.url)
    for target in (recorder, tls_recorder):
        be_refused("s3", "bucket/key", endpoint_url=target.url)
        assert target.host in proxy.heard
    proxy.requests.clear()
    setenv(NO_PROXY="127.0.0.1")
    be_refused("s3", "bucket/key", endpoint_url=recorder.url)
    assert not proxy.requests


def test_azure_credentials(given, setenv):
    azure = given.azure
    account, container, endpoint = azure["account"], azure["container"], azure["endpoint"]
    for keywords in ({"connection_string": azure["connection"]}, {"account_key": azure["key"], "endpoint": endpoint}):
        tffs.register("store", "az", **keywords)
        write_and_read(f"store://{account}/{container}")
        write_and_read(f"store://{account}.blob.core.windows.net/{container}")
    tffs.register("store", "abfs", connection_string=azure["connection"])
    write_and_read(f"store://{container}")
    tffs.register("store", adlfs.AzureBlobFileSystem(connection_string=azure["connection"]))
    write_and_read(f"store://{container}")
    by_key = {"TF_AZURE_STORAGE_KEY": azure["key"], "TF_AZURE_STORAGE_USE_HTTP": "1"}
    for keywords, variables in (
        ({}, by_key | {"TF_AZURE_STORAGE_BLOB_ENDPOINT": endpoint.removeprefix("http://")}),
        ({"endpoint": endpoint}, {"TF_AZURE_USE_DEV_STORAGE": "1"}),
        ({}, {"AZURE_STORAGE_CONNECTION_STRING": azure["connection"]}),
    ):
        setenv(**variables)
        tffs.register("store", "az", **keywords)
        write_and_read(f"store://{account}/{container}")
        setenv(**dict.fromkeys(variables))


def test_azure_signatures(recorder, setenv):
    endpoint = f"{recorder.url}/account"
    tffs.register("store", "az", credential=object())
    be_refused("az", "account/box/blob", endpoint=endpoint, anon=True)
    assert "/account/box/blob" in recorder.heard
    be_refused("az", "account/box/blob", endpoint=endpoint, sas_token="sig=keyword")
    assert "sig=keyword" in recorder.heard
    for rank, name in enumerate(("SAS", "account_SAS", "account_box_SAS")):
        setenv(**{f"TF_AZURE_STORAGE_{name}": f"sig={rank}"})
        be_refused("az", "account/box/blob", endpoint=endpoint)
        assert f"sig={rank}" in recorder.heard


def test_http(recorder, tls_recorder, given):
    tffs.register("http")
    assert read(f"{recorder.url}/hello.txt") == b"Hello"
    headers, ca_file = {"Authorization": "Bearer abc"}, given.certificates["ca_file"]
    tffs.register("hub", "https", root=f"{tls_recorder.host}/sets", headers=headers, ca_file=ca_file)
    assert read("hub://hello.txt") == b"Hello"
    assert "get /sets/hello.txt" in tls_recorder.heard
    assert "authorization: bearer abc" in tls_recorder.heard


def test_webhdfs(recorder):
    be_refused("webhdfs", f"{recorder.host}/a", user="me")
    assert "/webhdfs/v1/a?" in recorder.heard
    assert "user.name=me" in recorder.heard
    keywords = {"token": "abc", "kerberos": False, "use_https": False, "data_proxy": {}}
    be_refused("webhdfs", "prod:8020/b", host="127.0.0.1", port=recorder.server_port, aliases=["prod"], **keywords)
    assert "/webhdfs/v1/b?" in recorder.heard
    assert "delegation=abc" in recorder.heard


@pytest.mark.parametrize("protocol", ["sftp", "ftp"])
def test_file_servers(given, protocol):
    options = getattr(given, protocol)
    tffs.register(protocol, **options)
    write_and_read(f"{protocol}:///released")
    write_and_read(f"{protocol}://127.0.0.1:{options['port']}/released")


@pytest.mark.parametrize("name", ["simplecache", "filecache", "blockcache"])
def test_caches(given, tmp_path, name):
    tffs.register("near", name, target_protocol="ftp", target_options=given.ftp, cache_storage=str(tmp_path))
    assert read("near:///old.txt") == b"old content"
    assert any(b"old content" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    uri = write_and_read("near:///released")
    tf.io.write_file(uri, "other content")
    assert read(uri) == b"other content"
