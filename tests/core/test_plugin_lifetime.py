"""A plugin's beginning and end: errors of its constructor, and `__tffs_close__`."""

import gc
import threading

import pytest
import tensorflow as tf

import tffs
from tests.core.stores import Plain
from tests.support.processes import run_python
from tests.support.schemes import Scheme, fails
from tffs.core.calls import cancellation, closing


class ClientError(Exception):
    pass


class Connecting(Plain):
    def __init__(self, refusals):
        super().__init__()
        if refusals:
            raise ClientError(refusals.pop())
        self["a"] = b"alpha"

    def translate_error(self, error):
        return {"down": ConnectionError(), "denied": PermissionError()}.get(str(error), error)


@pytest.mark.parametrize("factory", [Connecting, lambda refusals: Connecting(refusals)])
def test_error_of_the_constructor_is_translated_and_retried(factory):
    assert Scheme(factory, refusals=["down", "down"]).read("a") == b"alpha"
    with fails("PERMISSION_DENIED", "cannot start"):
        Scheme(factory, refusals=["denied"]).read("a")


def test_plugin_that_cannot_start_fails_each_time_and_is_logged_once(caplog):
    def factory():
        raise tffs.StatusError(tffs.Code.FAILED_PRECONDITION, "install its library")

    lake = Scheme(factory)
    for _ in range(3):
        with fails("FAILED_PRECONDITION", "install its library"):
            lake.stat("a")
    assert len(caplog.records) == 1


def test_timeout_that_a_constructor_gets_does_not_shrink_with_the_time_left():
    class Pooled(Plain):
        def __init__(self):
            cancellation.current.token.deadline -= 500  # As after a long outage.
            self.timeout = tffs.io_timeout()

    assert Scheme(Pooled, timeout=600).operations.store.plugin.timeout == 200


class Closing(Plain):
    def __init__(self, closed):
        super().__init__()
        self.closed, self["a"] = closed, b"alpha"

    def __tffs_close__(self):
        assert not self.closed.is_set()
        self.closed.set()


class AsyncClosing(Closing):
    async def __tffs_close__(self):
        self.closed.set()


@pytest.mark.parametrize("kind", [Closing, AsyncClosing])
@pytest.mark.parametrize("end", [tffs.unregister, lambda scheme: tffs.register(scheme, "memory")])
def test_plugin_is_closed_when_its_scheme_is_unregistered_or_rebound(kind, end):
    tffs.register("closing", kind, closed=(closed := threading.Event()))
    assert tf.io.read_file("closing://a") == b"alpha" and tffs.filesystem("closing").cat_file("a") == b"alpha"
    assert not closed.is_set()
    end("closing")
    assert closed.is_set()


def test_open_file_keeps_its_plugin_open():
    tffs.register("closing", Closing, closed=(closed := threading.Event()))
    with tf.io.gfile.GFile("closing://b", "w") as file:
        file.write("beta")
        tffs.unregister("closing")
        assert not closed.is_set()
    del file
    gc.collect()
    assert closed.wait(60)


def test_plugin_that_a_factory_gives_to_two_schemes_is_closed_with_the_second():
    shared = Closing(threading.Event())
    for scheme in ("closing", "closing.twin"):
        tffs.register(scheme, lambda: shared)
        assert tf.io.gfile.exists(f"{scheme}://a")
    tffs.unregister("closing.twin")
    assert not shared.closed.is_set()
    tffs.unregister("closing")
    assert shared.closed.is_set()


def test_plugin_that_the_program_built_and_a_method_named_close_are_left_alone():
    closed = threading.Event()
    for plugin in (Closing(closed), type("Released", (Plain,), {"close": lambda self: closed.set()})):
        tffs.register("closing", plugin)
        tf.io.gfile.exists("closing://a")
        tffs.unregister("closing")
    closing.close_all()
    assert not closed.is_set()


def test_close_that_hangs_is_given_up_and_no_method_is_called_after_it(monkeypatch, caplog):
    monkeypatch.setattr(closing, "_SECONDS", 0.2)
    release = threading.Event()
    lake = Scheme(type("Stuck", (Plain,), {"__tffs_close__": lambda self: release.wait(60)}))
    lake.write("a", b"alpha")
    closing.close_all()
    release.set()
    assert "lake:// did not close: no answer within" in caplog.text
    with fails("CANCELLED", "was closed"):
        lake.stat("a")


PROGRAM = """
    import os, sys, tffs
    from tests.core.stores import Plain

    class Store(Plain):
        def __tffs_close__(self):
            print("closed with", *self.objects, flush=True)
"""


@pytest.mark.every_version
def test_plugin_is_closed_at_exit_after_its_last_file_is_published():
    rest = """
    import tensorflow as tf
    tffs.register("closing", Store)
    file = tf.io.gfile.GFile("closing://left-open", "w")
    file.write("text")
    """
    assert run_python(PROGRAM + rest).stdout == "closed with left-open\n"


def test_plugin_is_closed_at_exit_without_tensorflow_and_not_by_a_forked_child():
    rest = """
    from tests.support.schemes import Scheme
    (lake := Scheme(Store)).write("a", b"")
    if not os.fork():
        sys.exit()
    os.wait()
    assert "tensorflow" not in sys.modules
    """
    assert run_python(PROGRAM + rest).stdout == "closed with a\n"
