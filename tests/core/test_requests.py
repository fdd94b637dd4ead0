"""What each directory operation costs on a remote store, in requests and in round trips one after another."""

import pytest

from tests.support.schemes import operations_of, write
from tests.testing.sound_plugins import Cloud, Folders, entry
from tffs import StatusError
from tffs.core.calls import tasks
from tffs.core.calls.backend import Backend


class Meter:
    """Counts requests, and the longest chain of them in which each waits for the one before. It uses no clock."""

    def __init__(self, monkeypatch):
        self.requests = self.trips = 0
        retry = Backend._retry

        def counted(backend, *arguments):
            self.requests += 1
            self.trips += 1
            return retry(backend, *arguments)

        def side_by_side(function, items, width=tasks.WIDTH):
            lanes, results = [self.trips] * width, []
            for item in items:
                lane = lanes.index(min(lanes))
                self.trips = lanes[lane]
                results.append(function(item))
                lanes[lane] = self.trips
            self.trips = max(lanes)
            return results

        monkeypatch.setattr(Backend, "_retry", counted)
        monkeypatch.setattr(tasks, "each", side_by_side)


def walk(operations, uri):
    """As `gfile.walk` asks."""
    assert operations.is_directory(uri)
    entries = [f"{uri}/{name}" for name in operations.get_children(uri)]
    for directory in [path for path in entries if operations.is_directory(path)]:
        walk(operations, directory)


def absent(operations, uri):
    with pytest.raises(StatusError):
        operations.path_exists(uri)


def cost(monkeypatch, operations, operation, uris):
    operations.path_exists("x://b")
    monkeypatch.setattr("tffs.core.calls.recent_replies._SECONDS", 3600)
    meter = Meter(monkeypatch)
    uris = [f"x://b/{path}" for path in uris.split()]
    if callable(operation):
        operation(operations, *uris)
    else:
        getattr(operations, operation)(*uris)
    return meter.requests, meter.trips


def write_one(operations, uri):
    write(operations, uri, b"x")


@pytest.mark.parametrize(
    ("operation", "uris", "requests", "trips"),
    [
        ("stat", "data/0/0", 1, 1),
        ("stat", "data", 3, 2),
        (absent, "data/no", 3, 2),
        ("get_children", "data/0", 2, 1),
        ("get_children", "many", 6, 5),
        (walk, "data", 10, 5),
        ("get_matching_paths", "data/*/*", 1, 1),
        ("get_matching_paths", "many/123*", 1, 1),
        ("get_matching_paths", "data/*/7", 1, 1),
        (write_one, "data/new", 5, 2),
        ("recursively_create_dir", "data/new", 7, 3),
        ("delete_file", "data/0/0", 2, 2),
        ("rename_file", "data/0/0 data/new", 7, 3),
        ("copy_file", "data/0/0 data/new", 6, 2),
        ("rename_file", "data/0 moved", 108, 10),
        ("delete_recursively", "data", 4, 2),
        ("delete_recursively", "many", 12, 6),
    ],
)
def test_cost_on_an_object_store(monkeypatch, operation, uris, requests, trips):
    store = Cloud()
    store.bucket_depth = 1
    store.objects.update({f"b/data/{index // 100}/{index % 100}": entry(b"x") for index in range(400)})
    store.objects.update({f"b/many/{index}": entry(b"x") for index in range(5000)})
    assert cost(monkeypatch, operations_of(store, retries=0), operation, uris) == (requests, trips)


@pytest.mark.parametrize(
    ("operation", "uris", "requests", "trips"),
    [
        ("stat", "d/f", 1, 1),
        (absent, "d/no", 2, 2),
        ("get_children", "d", 2, 1),
        ("create_dir", "d/new", 3, 2),
        (write_one, "d/new", 4, 3),
        ("rename_file", "d/f d/new", 4, 2),
    ],
)
def test_cost_on_a_filesystem(monkeypatch, operation, uris, requests, trips):
    operations = operations_of(Folders(), retries=0)
    operations.recursively_create_dir("x://b/d")
    write(operations, "x://b/d/f", b"x")
    assert cost(monkeypatch, operations, operation, uris) == (requests, trips)
