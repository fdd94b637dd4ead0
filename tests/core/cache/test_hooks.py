"""The `__tffs_*__` hooks are found like any other attribute, and a method among them may be an `async def`."""

import os

import pytest

from tests.core.cache.jobs import ByRead, filled, new_job
from tests.core.stores import Plain
from tests.support.schemes import Scheme
from tffs.plugins.local import Local


@pytest.mark.parametrize("keywords", [{}, {"prefetch": False}])
@pytest.mark.parametrize("place", ["class", "instance"])
def test_plugin_asks_to_be_cached(place, keywords):
    store = filled(type("Depot", (ByRead,), {}), {"f": b"data"})
    (type(store) if place == "class" else store).__tffs_cache__ = keywords
    scheme = Scheme(store)
    assert [scheme.read("f") for _ in range(3)] == [b"data"] * 3
    assert store.calls["read"] == 1


async def endpoint_later(path):
    return "one"


@pytest.mark.parametrize("endpoint", [lambda path: "one", endpoint_later])
def test_endpoint_on_the_instance_shares_the_cache(endpoint):
    store = filled(Plain, {"data/f": b"data"})
    store.__tffs_endpoint__ = endpoint
    assert [new_job(store).read("data/f") for _ in range(2)] == [b"data"] * 2
    assert store.calls == {"stat": 1}


class Awaited(Local):
    async def __tffs_links__(self, directory):
        return [(name, os.path.islink(f"/{directory}/{name}")) for name in os.listdir(f"/{directory}")]


class Iterated(Awaited):
    async def __tffs_links__(self, directory):
        for entry in await super().__tffs_links__(directory):
            yield entry


class Declining(Local):
    def __tffs_links__(self, directory):
        raise NotImplementedError


@pytest.mark.parametrize("kind", [Awaited, Iterated, Declining])
def test_deleting_a_tree_follows_no_link(kind, tmp_path):
    (tmp_path / "tree/inner").mkdir(parents=True)
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/f").touch()
    (tmp_path / "tree/link").symlink_to(tmp_path / "kept")
    Scheme(kind, str(tmp_path)).delete_recursively("tree")
    assert not (tmp_path / "tree").exists()
    assert (tmp_path / "kept/f").exists()
