"""A registration means what it says, whatever the working directory, the other schemes or the kind of threads."""

import pathlib
import types

import pytest

import tffs
from tests.core.stores import Plain
from tests.support.processes import run_python
from tests.support.schemes import Scheme
from tffs.abi import Status, Tables
from tffs.host.ffi import loader
from tffs.plugins.local import Local
from tffs.schemes import registry


def sized(size):
    return Tables(types.SimpleNamespace(get_file_size=lambda uri: size))


def size_on(scheme):
    status = Status()
    return registry.tables[scheme].filesystem.get_file_size(None, b"x://f", status.address)


def test_tables_on_two_schemes_are_rebound_separately(monkeypatch):
    monkeypatch.setattr(loader, "is_wanted", False)
    shared = sized(1)
    tffs.register("twin.a", shared)
    tffs.register("twin.b", shared)
    tffs.register("twin.a", sized(2))
    assert (size_on("twin.a"), size_on("twin.b")) == (2, 1)
    tffs.unregister("twin.b")
    tffs.register("twin.c", shared)
    assert size_on("twin.c") == 1


def test_slot_with_a_callback_of_the_users_keeps_it(monkeypatch):
    monkeypatch.setattr(loader, "is_wanted", False)
    tables = sized(1)
    tables.filesystem.get_file_size = type(tables.filesystem.get_file_size)(lambda *_: 7)
    tffs.register("own.slot", tables)
    assert size_on("own.slot") == 7


def test_relative_path_as_root_is_made_absolute_only_for_local_files(tmp_path, monkeypatch):
    (tmp_path / "bucket/data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    store = Plain()
    schemes = [Scheme(plugin, root=pathlib.Path("bucket/data")) for plugin in (store, Local)]
    monkeypatch.chdir("/")
    for scheme in schemes:
        scheme.write("f", b"data")
    assert list(store.objects) == ["bucket/data/f"]
    assert (tmp_path / "bucket/data/f").read_bytes() == b"data"


@pytest.mark.parametrize(
    ("library", "patch"),
    [
        ("gevent", "import gevent.monkey; gevent.monkey.patch_all()"),
        ("eventlet", "import eventlet; eventlet.monkey_patch()"),
    ],
)
def test_remote_plugin_is_refused_under_green_threads_and_a_local_one_works(library, patch):
    result = run_python(f"{patch}; from tests.schemes import green_program")
    refusal, content = result.stdout.splitlines()
    assert refusal.startswith(f"far:// cannot be registered: {library} has replaced Python's threads")
    assert content == "b'data'"
