"""A bucket behind a fault proxy, as TensorFlow sees it and as boto3 does."""

import dataclasses
import gc
from concurrent.futures import ThreadPoolExecutor

import fsspec.config
import pytest

import tffs
from tests.support import certificates, s3_servers
from tests.support.fault_proxy import FaultProxy

SCHEME = "s3test"
ON_BOTH_TRANSPORTS = {
    *("test_connections", "test_faults", "test_processes", "test_special_buckets"),
    "test_minio_passes_over_tls_with_a_private_ca",
}
"""These files and tests run on both transports in every test run. The others run on the second under `make stress`."""


def pytest_generate_tests(metafunc):
    file = metafunc.definition.path.stem
    is_always = {file, metafunc.function.__name__} & ON_BOTH_TRANSPORTS
    second = pytest.param("s3fs", marks=() if is_always else pytest.mark.stress)
    metafunc.parametrize("transport", ["libcurl"] if file == "test_libcurl" else ["libcurl", second], indirect=True)


@pytest.fixture(autouse=True)
def transport(request, monkeypatch):
    """Choose the transport for every S3 plugin that the test makes, in this process or another."""
    monkeypatch.setitem(fsspec.config.conf, "s3", {"transport": request.param})
    monkeypatch.setenv("FSSPEC_S3_TRANSPORT", request.param)
    return request.param


@dataclasses.dataclass
class Bucket:
    server: s3_servers.S3Server
    name: str
    proxy: FaultProxy | None

    def register(self, scheme=SCHEME, **keywords):
        tffs.register(scheme, "s3", **self.keywords | keywords)

    @property
    def keywords(self):
        nearest = self.proxy or self.server
        return {"endpoint_url": nearest.url, "verify": nearest.ca_file}

    def __truediv__(self, key):
        return f"{SCHEME}://{self.name}/{key}"

    def put(self, objects):
        def put(key):
            self.server.client.put_object(Bucket=self.name, Key=key, Body=objects[key])

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, objects))

    def get(self, key):
        return self.server.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def head(self, key):
        return self.server.client.head_object(Bucket=self.name, Key=key)

    def keys(self):
        pages = self.server.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return sorted(entry["Key"] for page in pages for entry in page.get("Contents", []))

    def contents(self):
        return {key: self.get(key) for key in self.keys()}

    def __post_init__(self):
        self._earlier_uploads = self._uploads()  # MinIO lists those of all buckets.

    def _uploads(self):
        uploads = self.server.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])
        return {upload["UploadId"]: upload["Key"] for upload in uploads}

    def unfinished_uploads(self):
        return [key for upload, key in self._uploads().items() if upload not in self._earlier_uploads]


def _bucket(server, proxy_certificates=None):
    with FaultProxy(server.port, proxy_certificates) as proxy:
        bucket = Bucket(server, server.new_bucket(), None if server.ca_file else proxy)
        bucket.register()
        yield bucket
    gc.collect()  # A replaced plugin keeps its connections until then, and the proxy's `select` takes only 1,024.


@pytest.fixture(params=["moto", "minio"])
def bucket(request, private_ca):
    """On moto over plain HTTP, and on MinIO behind a proxy that speaks TLS."""
    yield from _bucket(request.getfixturevalue(request.param), private_ca if request.param == "minio" else None)


@pytest.fixture(params=["moto", "minio", "secure_minio"])
def any_bucket(request):
    """Over TLS there is no proxy."""
    yield from _bucket(request.getfixturevalue(request.param))


@pytest.fixture
def minio_bucket(minio):
    yield from _bucket(minio)


@pytest.fixture(params=["http", "https"])
def faulty_bucket(request, minio, private_ca):
    """On MinIO, behind a proxy that speaks plain HTTP or TLS."""
    yield from _bucket(minio, private_ca if request.param == "https" else None)


@pytest.fixture
def tls_bucket(minio, private_ca):
    """On MinIO, behind a proxy that speaks TLS."""
    yield from _bucket(minio, private_ca)


@pytest.fixture
def moto_bucket(moto):
    yield from _bucket(moto)


@pytest.fixture
def secure_bucket(secure_minio):
    yield from _bucket(secure_minio)


@pytest.fixture(scope="session")
def private_ca(tmp_path_factory):
    return certificates.issue(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def secure_minio(private_ca):
    """Over TLS with a private CA, and in another region than the environment names."""
    with s3_servers.minio(private_ca, region="eu-west-2") as server:
        yield server
