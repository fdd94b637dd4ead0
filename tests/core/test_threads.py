"""The threads of tffs are bounded, and work that nests still ends."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.core.stores import Plain
from tests.support.schemes import Scheme, fails
from tffs.core.calls import tasks
from tffs.core.calls.backend import PluginCall


def test_48_writers_need_at_most_128_threads():
    store, threads = Plain(), set()

    def note_thread(method):
        threads.update(thread for thread in threading.enumerate() if thread.name == "tffs")
        time.sleep(0.005)

    store.before, scheme = note_thread, Scheme(store)
    with ThreadPoolExecutor(48) as pool:
        list(pool.map(lambda number: scheme.write(f"a/b/c/d{number % 4}/f{number}", b"x"), range(150)))
    assert len(store.objects) == 150
    assert 16 < len(threads) <= 128


def test_each_nested_deeper_than_there_are_threads_ends():
    def count_leaves(depth):
        return sum(tasks.each(count_leaves, [depth - 1] * 6)) if depth else 1

    assert count_leaves(4) == 6**4


def test_plugins_that_use_another_scheme_on_every_thread_do_not_deadlock(monkeypatch):
    monkeypatch.setattr(PluginCall, "pool", tasks.ThreadPool(4))
    (below := Plain())["f"] = b"data"
    inner, everyone = Scheme(below), threading.Barrier(4)

    class Above(Plain):
        def stat(self, key):
            everyone.wait(30)
            return inner.stat(key)

    outer = Scheme(Above())
    with ThreadPoolExecutor(4) as pool:
        assert [stat.size for stat in pool.map(outer.stat, ["f"] * 8)] == [4] * 8


def test_store_that_hangs_on_every_thread_leaves_other_schemes_working(monkeypatch):
    monkeypatch.setattr(PluginCall, "pool", tasks.ThreadPool(2))
    hanging, over = Plain(), threading.Event()
    hanging.before = lambda method: over.wait(60)
    dead = Scheme(hanging, timeout=0.5)
    for _ in range(2):
        with fails("DEADLINE_EXCEEDED"):
            dead.stat("f")
    sound = Scheme(Plain())
    sound.write("f", b"data")
    assert sound.read("f") == b"data"
    over.set()


def test_calls_run_in_batch_mode_and_the_callers_mode_is_left_alone():
    store, modes, before = Plain(), [], os.sched_getscheduler(0)
    store["f"], store.before = b"1", lambda method: modes.append(os.sched_getscheduler(0))
    Scheme(store).stat("f")
    assert set(modes) == {os.SCHED_BATCH if before == os.SCHED_OTHER else before}
    assert os.sched_getscheduler(0) == before
