"""A change that failed or was given up harms nothing else, then or later."""

import threading
import time

import pytest

import tffs
from tests.core.stores import Plain
from tests.support.schemes import operations_of
from tffs.core.calls import cancellation


def filled(store, *keys):
    for key in keys:
        store[key] = b"old"
    return store


def write(operations, uri):
    writer = operations.new_writable_file(uri)
    writer.append(b"new")
    writer.close()


def test_interrupted_rmtree_stops_retrying(monkeypatch):
    store = filled(Plain(), "d/a", "d/b")
    operations, main = operations_of(store), threading.get_ident()

    def refuse_deletes(method):
        if method == "delete":
            raise ConnectionError

    store.before = refuse_deletes
    monkeypatch.setattr(
        cancellation, "watchers", [lambda: threading.get_ident() == main and store.calls["delete"] >= 6]
    )
    with pytest.raises(tffs.StatusError, match="interrupted"):
        operations.delete_recursively("x://d")
    monkeypatch.undo()
    write(operations, "x://d/b")
    store.before = lambda method: None
    time.sleep(1.5)  # Longer than the pause before the next attempt would have been.
    assert store["d/b"] == b"new"


def test_batch_delete_that_timed_out_cannot_take_a_newer_file():
    release, ended = threading.Event(), threading.Event()

    class Batches(Plain):
        def delete_many(self, keys):
            release.wait(60)
            for key in keys:
                self.delete(key)
            ended.set()
            return []

    store = filled(Batches(), "d/a", "d/b")
    operations = operations_of(store, timeout=2)
    with pytest.raises(tffs.StatusError, match="no answer"):
        operations.delete_recursively("x://d")
    threading.Timer(0.2, release.set).start()
    write(operations, "x://d/b")
    assert ended.wait(60)
    assert store["d/b"] == b"new"


def test_file_moves_alone_even_if_the_first_look_at_it_fails():
    store, failures = filled(Plain(), "a", "a/b"), [OSError("once")]
    whole = store.stat

    def stat(key):
        if key == "a" and failures:
            raise failures.pop()
        return whole(key)

    store.stat = stat
    operations_of(store).rename_file("x://a", "x://t")
    assert sorted(store.objects) == ["a/b", "t"]


def test_hadoop_marker_does_not_land_on_a_file():
    store = filled(Plain(), "a/f", "b_$folder$")
    store["a_$folder$"] = b""
    operations_of(store).rename_file("x://a", "x://b")
    assert {key: store[key] for key in store.objects} == {"b/": b"", "b/f": b"old", "b_$folder$": b"old"}
