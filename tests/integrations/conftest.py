"""Schemes for the tests, with and without TensorFlow."""

import tempfile

import pytest

from tests.integrations.stores import Objects
from tffs.schemes import available, registry


@pytest.fixture
def bind(monkeypatch):
    """Make a scheme known to `tffs.filesystem` and `tffs.staged` for one test."""

    def bind(scheme, plugin, **keywords):
        for registered in (registry.bindings, registry.tables):  # An earlier test may have registered it.
            monkeypatch.delitem(registered, scheme, raising=False)
        monkeypatch.setitem(available.used_early, scheme, registry.prepare(scheme, plugin, keywords, origin="test"))

    return bind


@pytest.fixture
def objects(bind):
    """The object store behind `lake://`."""
    store = Objects()
    bind("lake", store, retries=0)
    return store


@pytest.fixture(params=["objects", "directories"])
def lake(request, bind, tmp_path_factory):
    """`lake://`, once with flat keys and once with real directories."""
    if request.param == "objects":
        bind("lake", Objects(), retries=0)
    else:
        bind("lake", "local", root=tmp_path_factory.mktemp("lake"))
    return request.param


@pytest.fixture(scope="module")
def places(minio):
    """Imported here, so that the tests which need no TensorFlow do not load it."""
    from tests.integrations import places

    with places.registered(minio) as by_kind:
        yield by_kind


@pytest.fixture(params=["s3", "custom", "control"])
def place(request, places, tmp_path, monkeypatch):
    """An empty directory on `s3://`, on a custom scheme and on the local disk. Nothing may be left on this machine."""
    yield from _place(places[request.param], tmp_path, monkeypatch)


@pytest.fixture(params=["s3", "custom"])
def remote(request, places, tmp_path, monkeypatch):
    """As `place`, for the tests that need the store to fail."""
    yield from _place(places[request.param], tmp_path, monkeypatch)


def _place(make, tmp_path, monkeypatch):
    (working := tmp_path / "working").mkdir()
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.chdir(working)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield make(tmp_path)
    assert list(working.iterdir()) == []
    assert list(temporary.glob("tffs-*")) == []
