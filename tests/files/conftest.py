"""Schemes for the tests, and a folder for what `sync` remembers."""

import pytest

from tests.files.places import fs, store  # noqa: F401 (fixtures)
from tests.support.bindings import bind, directories, lake, objects  # noqa: F401 (fixtures)


@pytest.fixture(autouse=True)
def records(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("records")))
    return folder / "tffs-sync"
