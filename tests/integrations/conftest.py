"""Schemes for the tests that need no TensorFlow."""

import pytest

from tests.integrations.stores import Objects
from tffs.schemes import available, registry


@pytest.fixture
def bind(monkeypatch):
    """Make a scheme known to `tffs.filesystem` and `tffs.staged` for one test."""

    def bind(scheme, plugin, **keywords):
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
