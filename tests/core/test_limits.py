"""Many writers, long listings and odd names cost what they should, and whatever would never end is an error."""

import gc
import itertools
import os
import random
from collections.abc import ItemsView

import pytest
from fsspec.implementations.memory import MemoryFileSystem

import tffs
from tests.core.stores import Plain, Rich
from tests.support.schemes import Scheme, fails, noise
from tffs.core.budget import budget
from tffs.core.calls import recent_replies
from tffs.core.dirs import glob
from tffs.plugins.local import Local
from tffs.plugins.memory import Memory


def test_open_writers_leave_readers_their_read_ahead(monkeypatch):
    gc.collect()
    monkeypatch.setattr(budget, "limit", 64 << 20)
    scheme, data = Scheme(store := Rich()), noise(16 << 20)
    store["in"], store.part_size = data, 8 << 20
    writers = [scheme.create(f"out/{number}") for number in range(64)]
    for writer in writers:
        writer.append(data[: 1 << 20])
    assert scheme.read("in", 1 << 20) == data
    assert store.calls["read"] <= 40
    for writer in writers:
        writer.close()
    assert store["out/63"] == data[: 1 << 20]


def test_writers_that_spill_share_one_descriptor_and_give_it_back(monkeypatch):
    gc.collect()
    monkeypatch.setattr(budget, "limit", 1)
    scheme, before = Scheme(store := Plain()), len(os.listdir("/proc/self/fd"))
    writers = [scheme.create(str(number)) for number in range(200)]
    for round_ in range(2):
        for number, writer in enumerate(writers):
            writer.append(noise(200_000, number + round_))
    assert len(os.listdir("/proc/self/fd")) <= before + 1
    for number, writer in enumerate(writers):
        writer.close()
        assert store[str(number)] == noise(200_000, number) + noise(200_000, number + 1)
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize(
    ("tokens", "keys", "most_pages"),
    [("abab", ["d/a"], 3), ("ab", [], 3), (None, ["d/a"], 102), (None, [], 10_002)],
)
def test_listing_that_would_never_end_is_an_error(tokens, keys, most_pages):
    tokens = itertools.cycle(tokens) if tokens else map(str, itertools.count())

    class Circling(Plain):
        remote = False

        def list_page(self, prefix, delimited, token, limit):
            self.note("list")
            return tffs.Page(entries=[(key, tffs.Stat(size=1)) for key in keys], token=next(tokens))

    with fails("INTERNAL", "would never end"):
        Scheme(store := Circling()).get_matching_paths("d/*")
    assert store.calls["list"] <= most_pages


class TestWalk:
    @pytest.fixture
    def walking(self, monkeypatch):
        monkeypatch.setattr(recent_replies, "_SECONDS", 3600)
        scheme = Scheme(store := Plain())
        for name in "abc":
            store[f"data/{name}"] = b"x"
        self.store = store
        return scheme

    def test_change_elsewhere_keeps_the_answers(self, walking, tmp_path):
        others = [walking.create("logs/log"), walking.create("data/b"), Scheme(Local, str(tmp_path)).create("log")]
        walking.get_children("data")
        for writer in others:
            writer.append(b"line")
            writer.flush()
        self.store.calls.clear()
        assert not walking.is_directory("data/a")
        assert not self.store.calls
        assert not walking.is_directory("data/b")
        assert self.store.calls
        self.store.calls.clear()
        assert not walking.is_directory("data/c")
        assert not self.store.calls

    def test_change_below_an_entry_drops_its_answer_even_through_another_scheme(self, walking):
        del self.store.objects["data/a"]
        writer = Scheme(self.store, root="data").create("a/inner")
        self.store["data/a"] = b""
        walking.get_children("data")
        writer.close()
        assert walking.is_directory("data/a")

    def test_slow_walk_keeps_the_answers_and_a_pause_drops_them(self, monkeypatch):
        now = [0.0]
        monkeypatch.setattr(recent_replies, "time", type("Time", (), {"monotonic": lambda: now[0]}))
        scheme = Scheme(store := Plain())
        for number in range(500):
            store[f"data/{number}"] = b"x"
        *names, last = scheme.get_children("data")
        store.calls.clear()
        for name in names:
            now[0] += 0.02
            scheme.is_directory(f"data/{name}")
        assert not store.calls
        now[0] += 1
        scheme.is_directory(f"data/{last}")
        assert store.calls


@pytest.mark.timeout(60)
def test_pattern_of_many_brackets_is_parsed_at_once_or_refused():
    assert glob.parse("[" * 100_000).start == "[" * 100_000
    with fails("INVALID_ARGUMENT", "at most 256 brackets"):
        glob.parse("[" * 200_000 + "\\]")


class Watched(dict):
    """Counts the keys that are looked at."""

    looks = 0

    def _counting(self, keys):
        for key in keys:
            self.looks += 1
            yield key

    def __iter__(self):
        return self._counting(super().__iter__())

    def __reversed__(self):
        return self._counting(super().__reversed__())

    def items(self):
        return WatchedItems(self)


class WatchedItems(ItemsView):
    def __reversed__(self):
        return ((key, self._mapping[key]) for key in reversed(self._mapping))


@pytest.fixture
def memory(monkeypatch):
    monkeypatch.setattr(MemoryFileSystem, "store", Watched())
    monkeypatch.setattr(MemoryFileSystem, "pseudo_dirs", [""])
    return Scheme(Memory), MemoryFileSystem(skip_instance_cache=True)


def test_filling_memory_looks_at_each_file_a_few_times(memory):
    scheme, fs = memory
    for number in range(1000):
        scheme.write(f"d/{number}", b"x")
    assert len(scheme.get_children("d")) == 1000
    assert fs.store.looks < 10 * 1000


def test_memory_lists_a_file_that_another_thread_wrote_during_an_earlier_listing(memory):
    scheme, fs = memory
    fs.pipe_file("d/a", b"x")
    assert scheme.get_matching_paths("d/*") == ["lake://d/a"]

    def get_and_be_overtaken(name):
        del fs.store.get
        found = fs.store.pop(name)
        fs.pipe({"d/b": b"x", "d/a": b"x", "d/c": b"x"})
        return found

    fs.store.get = get_and_be_overtaken
    scheme.get_matching_paths("d/*")
    assert scheme.get_children("d") == ["a", "b", "c"]


def test_memory_follows_whatever_fsspec_does_to_the_same_files(memory):
    (scheme, fs), chance = memory, random.Random(0)
    for _ in range(1500):
        name = f"d/{chance.randrange(12)}"
        action = chance.choice([fs.pipe_file, scheme.write, None, None])
        if action:
            action(name, b"x")
        elif fs.exists(name):
            chance.choice([fs.rm_file, scheme.delete_file])(name)
        if chance.random() < 0.3:
            assert scheme.get_matching_paths("d/*") == sorted(f"lake:/{name}" for name in fs.store)
