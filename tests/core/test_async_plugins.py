"""`async def` methods are awaited, and a result which shows that nothing was done is an error."""

import asyncio
import concurrent.futures
import inspect
import threading
import types

import pytest

import tffs
from tests.core.async_program import Asynchronous
from tests.core.stores import Plain
from tests.support.processes import run_python
from tests.support.schemes import Scheme, fails
from tffs.abi import Status, Tables
from tffs.core.calls import cancellation, event_loop


@pytest.mark.parametrize("remote", [True, False])
def test_every_method_may_be_asynchronous(remote, tmp_path):
    async def build():
        store = Asynchronous(tmp_path)
        store.remote = remote
        return store

    scheme = Scheme(build)
    scheme.write("d/a", b"data")
    scheme.rename_file("d/a", "d/b")
    assert (scheme.get_children("d"), scheme.read("d/b")) == (["b"], b"data")


def test_coroutine_that_stalls_is_cancelled_at_the_deadline():
    cancelled, timeouts = threading.Event(), []

    class Stalling(Plain):
        async def stat(self, key):
            timeouts.append(tffs.io_timeout())
            try:
                await asyncio.sleep(600)
            finally:
                cancelled.set()

    with fails("DEADLINE_EXCEEDED"):
        Scheme(Stalling(), timeout=3, retries=0).stat("f")
    assert cancelled.wait(30)
    assert 0 < timeouts[0] <= 1


@pytest.mark.every_version
def test_loop_works_in_a_forked_child_and_at_exit(tmp_path):
    result = run_python("from tests.core import async_program; async_program.main()", tmp_path)
    assert not result.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        name: name.encode() for name in ("before", "child", "exit")
    }


def never_runs():
    yield


@pytest.mark.parametrize("result", [never_runs, concurrent.futures.Future, lambda: False, lambda: OSError("no")])
def test_rename_keeps_the_only_copy_if_put_did_nothing(result):
    store = Plain()
    store["old"], store.put = b"data", lambda key, data: result()
    with fails("INTERNAL", r"put\(\) returned"):
        Scheme(store).rename_file("old", "new")
    assert list(store.objects) == ["old"]


def test_put_may_return_what_its_client_returned():
    store = Plain()
    store.put = lambda key, data: store.__setitem__(key, data.read()) or {"status": 200}
    Scheme(store).write("f", b"data")
    assert store["f"] == b"data"


def test_raw_tables_refuse_an_asynchronous_method():
    async def delete_file(uri):
        pass

    status = Status()
    Tables(types.SimpleNamespace(delete_file=delete_file)).filesystem.delete_file(None, b"x://f", status.address)
    assert (status.code, "async def" in status.message) == (tffs.Code.INTERNAL, True)


def test_the_first_use_may_come_when_no_thread_can_start(tmp_path):
    code = """
        import sys, threading
        from tests.core.async_program import Asynchronous
        from tests.support.schemes import Scheme

        def refuse(thread):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        threading.Thread.start = refuse
        scheme = Scheme(Asynchronous(sys.argv[1]))
        scheme.write("a", b"late")
        print(scheme.read("a"))
    """
    assert run_python(code, str(tmp_path)).stdout == "b'late'\n"


def test_coroutine_that_is_cancelled_before_its_first_step_leaves_no_warning(monkeypatch):
    loop, is_released = event_loop.running_loop(), threading.Event()
    loop.call_soon_threadsafe(is_released.wait, 30)  # The start and the cancellation then wait in one queue.

    def give_up():
        threading.Timer(0.2, is_released.set).start()
        raise KeyboardInterrupt

    monkeypatch.setattr(cancellation, "check", give_up)
    with pytest.raises(KeyboardInterrupt):
        event_loop.wait_for(coroutine := asyncio.sleep(600))
    assert inspect.getcoroutinestate(coroutine) == inspect.CORO_CLOSED
