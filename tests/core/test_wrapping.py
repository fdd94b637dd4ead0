"""A plugin that is built on another scheme, through `tffs.filesystem`."""

import threading

import pytest
import tensorflow as tf

import tffs
from tests.core.stores import Rich
from tests.support.documents import python_blocks
from tests.support.schemes import Scheme, fails, noise


class Wrapper(tffs.Filesystem):
    def __init__(self):
        self.inner = tffs.filesystem("wrapped")

    def stat(self, path):
        info = self.inner.info(path)
        return tffs.Stat(size=info["size"], is_dir=info["type"] == "directory", version=info["version"])

    def read(self, path, offset, size):
        return self.inner.cat_file(path, offset, offset + size)


@pytest.fixture
def store():
    yield Rich()
    tffs.unregister("wrapped")


def test_what_the_inner_scheme_has_retried_is_not_retried_again(store):
    def refuse(method):
        raise ConnectionError("down")

    store.before = refuse
    tffs.register("wrapped", store, retries=2)
    with fails("UNAVAILABLE", "tried 3 times"):
        Scheme(Wrapper, retries=2).stat("a")
    assert store.calls["stat"] == 3


def test_stall_of_the_inner_scheme_takes_its_timeout_once(store):
    release = threading.Event()
    store.before = lambda method: release.wait(60)
    tffs.register("wrapped", store, timeout=0.5)
    tffs.stats(reset=True)
    with fails("DEADLINE_EXCEEDED"):
        Scheme(Wrapper).stat("a")
    release.set()
    assert tffs.stats()["lake"]["stat"]["requests"] == 1


def test_wrappers_own_transient_failure_is_still_retried(store):
    class Flaky(Wrapper):
        refusals = 2

        def stat(self, path):
            if self.refusals:
                self.refusals -= 1
                raise ConnectionError("the registry is down")
            return super().stat(path)

    store["a"] = b"alpha"
    tffs.register("wrapped", store)
    assert Scheme(Flaky).stat("a").size == 5


@pytest.mark.parametrize("code", ["ABORTED", "DATA_LOSS", "FAILED_PRECONDITION", "UNAUTHENTICATED", "INTERNAL"])
def test_error_of_the_inner_scheme_keeps_its_code(store, code):
    def refuse(method):
        raise tffs.StatusError(tffs.Code[code], "refused")

    store.before = refuse
    tffs.register("wrapped", store)
    with fails(code, "refused"):
        Scheme(Wrapper).stat("a")


def test_guides_registry_reads_a_large_file_with_hardly_more_requests_than_s3(minio):
    (example,) = [code for code in python_blocks("docs/guides/register-a-scheme.md") if "class Datasets" in code]
    tffs.register("wrapped", "s3", endpoint_url=minio.url)
    bucket, content = minio.new_bucket(), noise(32 << 20)
    exec(example.replace('"s3"', '"wrapped"').replace("my-bucket", bucket), {"tffs": tffs, "tf": tf})
    minio.client.put_object(Bucket=bucket, Key="exports/0412/large", Body=content)

    def requests_to_read(uri):
        tffs.stats(reset=True)
        assert tf.io.read_file(uri).numpy() == content
        counted = tffs.stats()["wrapped"]
        assert counted["read"]["bytes"] == len(content)
        return sum(totals["requests"] for totals in counted.values())

    direct = requests_to_read(f"wrapped://{bucket}/exports/0412/large")
    assert requests_to_read("datasets://letters-v1/large") <= 1.3 * direct
