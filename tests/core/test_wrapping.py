"""A plugin that is built on another scheme, through `tffs.filesystem`."""

import threading

import pytest

import tffs
from tests.core.stores import Rich
from tests.support.schemes import Scheme, fails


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
