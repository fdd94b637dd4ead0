"""Fixtures that give the file layer a scheme, without TensorFlow."""

import pytest

from tests.support.stores import Directories, Objects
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


@pytest.fixture
def directories(bind, tmp_path_factory):
    """The real directories behind `lake://`."""
    store = Directories()
    bind("lake", store, retries=0, root=tmp_path_factory.mktemp("lake"))
    return store


@pytest.fixture(params=["objects", "directories"])
def lake(request, bind, tmp_path_factory):
    """`lake://`, once with flat keys and once with real directories."""
    if request.param == "objects":
        bind("lake", Objects(), retries=0)
    else:
        bind("lake", "local", root=tmp_path_factory.mktemp("lake"))
    return request.param
