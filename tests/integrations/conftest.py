"""Schemes for the tests, with and without TensorFlow."""

import tempfile

import pytest

from tests.support.bindings import bind, lake, objects  # noqa: F401 (fixtures)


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
