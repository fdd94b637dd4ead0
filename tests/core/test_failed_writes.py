"""After a write has failed, no route to publishing puts the fragment over a whole object."""

import contextlib

import pytest

from tests.core.stores import Plain, Rich
from tests.support.schemes import Scheme, fails
from tffs import Code, StatusError
from tffs.core.write.spool import Spool

LARGE = bytes(range(256)) * 1024


@pytest.fixture(params=[Plain, Rich])
def store(request):
    return request.param()


@pytest.fixture
def fail_a_write(monkeypatch):
    def refuse(spool, data):
        raise StatusError(Code.RESOURCE_EXHAUSTED, "the disk is full")

    def fail_a_write(writer):
        with monkeypatch.context() as patch, fails("RESOURCE_EXHAUSTED"):
            patch.setattr(Spool, "append", refuse)
            writer.append(LARGE)

    return fail_a_write


@pytest.mark.parametrize("route", ["flush", "sync", "close", "cleanup"])
@pytest.mark.parametrize("is_there_at_open", [True, False])
def test_old_object_stays(store, fail_a_write, route, is_there_at_open):
    if is_there_at_open:
        store["f"] = b"old"
    writer = Scheme(store).create("f")
    store["f"] = b"old"
    writer.append(b"start")
    fail_a_write(writer)
    writer.append(b"what follows the gap")
    with contextlib.nullcontext() if route == "cleanup" else fails("DATA_LOSS", "the disk is full.*old content"):
        getattr(writer, route)()
    writer.cleanup()
    assert store["f"] == b"old"


def test_write_that_is_repeated_leaves_no_gap(store, fail_a_write):
    store["f"] = b"old"
    writer = Scheme(store).create("f")
    writer.append(b"start")
    fail_a_write(writer)
    fail_a_write(writer)
    writer.append(LARGE)
    writer.close()
    assert store["f"] == b"start" + LARGE
