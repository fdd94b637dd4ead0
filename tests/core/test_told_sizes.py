"""A size that TensorFlow was told binds the reader: it never gets the beginning of a longer file in its place."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.core.stores import Plain, Rich
from tests.support.schemes import Scheme, fails, noise, read_at
from tffs.plugins.local import Local

OLD, LONGER, SHORTER = noise(300_000, 1), noise(400_000, 2), noise(200_000, 3)


@pytest.fixture(params=[Plain, Rich])
def store(request):
    store = request.param()
    store["f"] = OLD
    return store


@pytest.fixture
def replace(tmp_path):
    def replace(content):
        (tmp_path / "new").write_bytes(content)
        os.replace(tmp_path / "new", tmp_path / "f")

    replace(OLD)
    return replace


@pytest.mark.parametrize("remote", [True, False])
def test_longer_replacement_after_the_size_was_told_aborts(store, remote):
    store.remote = remote
    reader = (scheme := Scheme(store)).open("f")
    assert scheme.stat("f").size == len(OLD)
    store["f"] = LONGER
    with fails("ABORTED", "replaced"):
        read_at(reader, 0, 512 << 10)


def test_growth_after_the_size_was_told_is_read():
    (store := Rich())["f"] = OLD
    reader = (scheme := Scheme(store)).open("f")
    scheme.stat("f")
    store["f"] = OLD + b"more"
    assert read_at(reader, 0, 512 << 10) == OLD + b"more"


@pytest.mark.parametrize("new", [LONGER, SHORTER], ids=["longer", "shorter"])
def test_reader_follows_the_version_whose_size_was_told(store, new):
    reader = (scheme := Scheme(store)).open("f")
    store["f"] = new
    scheme.operations.flush_caches()
    assert read_at(reader, 0, scheme.stat("f").size) == new


def test_longer_replacement_between_the_size_and_the_open_aborts(store):
    size = (scheme := Scheme(store)).get_file_size("f")
    store["f"] = LONGER
    with fails("ABORTED", "replaced"):
        read_at(scheme.open("f"), 0, size)


def test_open_local_file_is_not_cut_to_the_size_of_its_successor(replace, tmp_path):
    reader = (scheme := Scheme(Local, str(tmp_path))).open("f")
    replace(SHORTER)
    size = scheme.stat("f").size
    with fails("ABORTED", "replaced"):
        read_at(reader, 0, size)


@pytest.mark.parametrize("before_the_open", [OLD, b"tiny"], ids=["same", "other"])
def test_open_local_file_is_not_cut_although_a_longer_one_follows_its_successor(replace, tmp_path, before_the_open):
    class Racing(Local):
        def open_reader(self, path):
            if (tmp_path / "f").read_bytes() == b"tiny":
                replace(OLD)
            return super().open_reader(path)

    replace(before_the_open)
    reader = (scheme := Scheme(Racing, str(tmp_path))).open("f")
    replace(SHORTER)
    size = scheme.stat("f").size
    replace(LONGER)
    with fails("ABORTED", "replaced"):
        read_at(reader, 0, size)


def test_open_local_file_is_read_whole_beside_a_longer_successor(replace, tmp_path):
    reader = (scheme := Scheme(Local, str(tmp_path))).open("f")
    replace(LONGER)
    assert read_at(reader, 0, scheme.stat("f").size) == OLD


def test_open_local_file_that_grows_before_and_after_its_size_was_told_is_read(replace, tmp_path):
    reader = (scheme := Scheme(Local, str(tmp_path))).open("f")
    with (tmp_path / "f").open("ab", buffering=0) as log:
        log.write(b"told")
        size = scheme.stat("f").size
        log.write(b"later")
    assert read_at(reader, 0, size) == OLD + b"told"


def test_size_from_before_another_thread_opened_the_file_does_not_bind(store):
    (scheme := Scheme(store)).stat("f")
    store["f"] = SHORTER
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(scheme.open, "f").result()
    assert read_at(reader, 0, len(OLD)) == SHORTER
