"""Whatever happens to the folder costs a fetch, and never a wrong byte or somebody else's file."""

import contextlib
import errno
import os
import shutil
import stat
import subprocess
import sys
import time
from unittest import mock

import pytest

from tests.core.cache.jobs import MIB, ByReadInto, blocks_in, filled, new_job, space_in
from tests.support.schemes import noise, read_at
from tffs.core.cache.disk import block, ledger
from tffs.core.cache.disk.folder import Folder

FILES = {"data/a": noise(2 * MIB, 1), "data/b": noise(5000, 2), "data/c": noise(5000, 3)}


def read_all(job):
    assert {key: job.read(key) for key in FILES} == FILES


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset, os.SEEK_SET if offset >= 0 else os.SEEK_END)
        file.write(data)


def rotate(paths):
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)


DAMAGE = {
    "changed": lambda paths: [overwrite(path, 100, b"evil") for path in paths],
    "zeroed": lambda paths: [path.write_bytes(bytes(path.stat().st_size)) for path in paths],
    "truncated": lambda paths: [os.truncate(path, 100) for path in paths],
    "emptied": lambda paths: [os.truncate(path, 0) for path in paths],
    "exchanged": rotate,
    "of another format": lambda paths: [overwrite(path, 4 - block.TRAILER_SIZE, b"\2") for path in paths],
    "deleted": lambda paths: [path.unlink() for path in paths],
    "folder deleted": lambda paths: shutil.rmtree(paths[0].parents[2]),
}


@pytest.mark.every_version
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("is_new_job", [False, True])
def test_damage_costs_one_fetch(directory, caplog, damage, is_new_job):
    read_all(job := new_job(store := filled(ByReadInto, FILES)))
    DAMAGE[damage](blocks_in(directory))
    job = new_job(store) if is_new_job else job
    store.fetched.clear()
    read_all(job)
    read_all(job)
    assert sum(store.fetched) == sum(map(len, FILES.values()))
    assert not caplog.records


@pytest.mark.parametrize("damage", ["changed", "truncated"])
def test_damage_to_a_block_that_is_open_is_noticed(directory, damage):
    read_all(job := new_job(filled(ByReadInto, FILES)))
    reader = job.open("data/a")
    assert read_at(reader, 0, 10) == FILES["data/a"][:10]
    DAMAGE[damage](blocks_in(directory))
    assert read_at(reader, 10, 1000) == FILES["data/a"][10:1010]


def test_damage_just_before_the_writer_sets_the_time_is_noticed(directory, monkeypatch):
    def damage_and_set_time(descriptor, **keywords):
        os.pwrite(descriptor, b"evil", 100)
        set_time(descriptor, **keywords)

    set_time = os.utime
    with monkeypatch.context() as patch:
        patch.setattr(os, "utime", damage_and_set_time)
        read_all(job := new_job(filled(ByReadInto, FILES)))
    read_all(job)


def test_damage_just_before_a_block_is_marked_as_used_is_noticed(directory, monkeypatch):
    read_all(job := new_job(filled(ByReadInto, FILES)))
    touch = block.OpenBlock.touch

    def damage_and_touch(found, job_began_ns):
        os.pwrite(descriptor := os.open(f"/proc/self/fd/{found._descriptor}", os.O_WRONLY), b"evil", 100)
        os.close(descriptor)
        touch(found, time.time_ns())

    monkeypatch.setattr(block.OpenBlock, "touch", damage_and_touch)
    read_all(job)


def test_write_that_has_set_the_time_but_not_yet_the_bytes_is_noticed(directory):
    read_all(job := new_job(filled(ByReadInto, FILES)))
    with contextlib.ExitStack() as stack:
        writes = {path: stack.enter_context(path.open("r+b", buffering=0)) for path in blocks_in(directory)}
        for path in writes:
            os.utime(path)
        times = {file: os.fstat(file.fileno()).st_mtime_ns for file in writes.values()}
        with mock.patch.object(time, "time_ns", return_value=max(times.values())):  # However slow the machine is.
            read_all(job)
        for file, time_ns in times.items():
            os.pwrite(file.fileno(), b"evil", 100)
            os.utime(file.fileno(), ns=(time_ns, time_ns))
    read_all(job)


def test_write_that_begins_just_after_the_writer_sets_the_time_is_noticed(directory, monkeypatch):
    set_time = os.utime
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", mock.Mock(return_value=(now := time.time_ns())))
        patch.setattr(os, "utime", lambda descriptor, ns: set_time(descriptor, ns=(now, now)))
        read_all(job := new_job(filled(ByReadInto, FILES)))
    for path in blocks_in(directory):
        overwrite(path, 100, b"evil")
        os.utime(path, ns=(now, now))
    read_all(job)


def test_open_block_whose_time_is_set_is_checked_again_and_not_fetched(directory):
    read_all(job := new_job(store := filled(ByReadInto, FILES)))
    reader = job.open("data/b")
    for path in blocks_in(directory):
        os.utime(path, (1.5, 1.5))
    store.calls.clear()
    assert (read_at(reader, 0, MIB), store.calls) == (FILES["data/b"], {})


@pytest.mark.parametrize("content", [None, b"", bytes(2052), b"x" * 5000])
def test_size_limit_holds_after_the_ledger_is_damaged(directory, content):
    store = filled(ByReadInto, {f"data/{index}": bytes(40_000) for index in range(40)})
    job = new_job(store, max_size=500_000)
    for index in range(40):
        job.read(f"data/{index}")
        (path := next(directory.glob("*/ledger"))).unlink()
        if content is not None:
            path.write_bytes(content)
    assert 400_000 < space_in(directory) <= 500_000


def test_blocks_deleted_by_hand_give_their_room_back(directory):
    read_all(job := new_job(store := filled(ByReadInto, FILES), max_size=2 * MIB + 40_000))
    DAMAGE["deleted"](blocks_in(directory))
    read_all(job)
    read_all(job)
    store.calls.clear()
    read_all(job)
    assert not store.calls


@pytest.mark.parametrize(
    ("call", "code"), [("writev", errno.ENOSPC), ("ftruncate", errno.EDQUOT), ("pwrite", errno.EROFS)]
)
def test_failing_disk_gives_one_warning_and_reads_go_on(monkeypatch, caplog, call, code):
    def fail(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, call, fail)
    monkeypatch.setattr("tffs.core.cache.disk.folder._PAUSE_SECONDS", 0)
    read_all(job := new_job(filled(ByReadInto, FILES)))
    read_all(job)
    assert [os.strerror(code) in record.message for record in caplog.records] == [True]


def test_directory_that_is_a_file_gives_one_warning(directory, caplog):
    directory.write_text("mine")
    read_all(new_job(filled(ByReadInto, FILES)))
    assert (len(caplog.records), directory.read_text()) == (1, "mine")


def test_a_fifth_of_the_disk_stays_free(directory, monkeypatch, caplog):
    def disk(path):
        return os.statvfs_result((1, 1, 5 * MIB, 0, 5 * MIB // 2 - space_in(directory), 0, 0, 0, 0, 255))

    monkeypatch.setattr(os, "statvfs", disk)
    read_all(new_job(filled(ByReadInto, FILES)))
    assert MIB < space_in(directory) <= 1.5 * MIB
    assert caplog.text.count("a fifth") == caplog.text.count("a max_size replaces") == 1


def test_disk_that_is_already_fuller_caches_only_with_a_max_size(directory, monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda path: os.statvfs_result((MIB, MIB, 1000, 170, 170, 0, 0, 0, 0, 255)))
    read_all(new_job(store := filled(ByReadInto, FILES)))
    assert not blocks_in(directory)
    read_all(job := new_job(store, max_size="100MB"))
    store.calls.clear()
    read_all(job)
    assert not store.calls


@pytest.mark.parametrize("inodes", [100, 0], ids=["limited", "unlimited"])
def test_a_fifth_of_the_inodes_stays_free_and_old_blocks_give_theirs_up(directory, monkeypatch, inodes):
    def disk(path):
        free = max(0, inodes - len(list(directory.rglob("*"))))
        return os.statvfs_result((4096, 4096, 10**6, 10**6, 10**6, inodes, free, free, 0, 255))

    monkeypatch.setattr(os, "statvfs", disk)
    store = filled(ByReadInto, {f"data/{index}": b"x" for index in range(61)})
    job = new_job(store)
    assert [job.read(f"data/{index}") for index in range(60)] == [b"x"] * 60
    job = new_job(store)
    assert (job.read("data/60"), job.read("data/60"), store.calls) == (b"x", b"x", {"read": 1})
    assert 20 <= disk(directory).f_favail <= 23 if inodes else len(blocks_in(directory)) == 61


def test_suspended_holder_of_the_lock_does_not_stop_reads(directory, monkeypatch, caplog):
    monkeypatch.setattr(ledger, "_PATIENCE_SECONDS", 0.05)
    job = new_job(filled(ByReadInto, FILES))
    job.read("data/b")
    program = "import fcntl, sys; fcntl.lockf(file := open(sys.argv[1], 'r+'), fcntl.LOCK_EX); print(); input()"
    command = [sys.executable, "-uc", program, next(directory.glob("*/ledger"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        read_all(job)
        holder.kill()
    assert caplog.text.count("lock stays taken") == 1


def test_only_the_owner_can_read_it(directory):
    mask = os.umask(0)
    try:
        read_all(new_job(filled(ByReadInto, FILES)))
    finally:
        os.umask(mask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in directory.rglob("*")} == {0o600, 0o700}


def test_link_in_place_of_the_folder_is_not_written_through(directory, tmp_path, caplog):
    directory.mkdir()
    (tmp_path / "elsewhere").mkdir()
    os.symlink(tmp_path / "elsewhere", Folder(str(directory)).root)
    read_all(new_job(filled(ByReadInto, FILES)))
    assert not os.listdir(tmp_path / "elsewhere")
    assert "not a folder that this user owns" in caplog.text


def test_nothing_is_deleted_that_the_cache_did_not_write(directory):
    read_all(new_job(store := filled(ByReadInto, FILES)))
    shard, hexadecimal = blocks_in(directory)[0].parent, "0" * 32
    others = [directory / "notes", shard / "notes", shard.parent / "notes", directory / hexadecimal / hexadecimal / "0"]
    others.append(directory / "tffs-cache-v2-0" / "00" / f"{hexadecimal}-0")
    for path in others:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        os.utime(path, (1, 1))
    store["data/new"] = noise(MIB)
    new_job(store, max_size=MIB + 10_000).read("data/new")
    assert Folder(str(directory)).clear() == MIB + 4096
    assert {path for path in directory.rglob("*") if path.is_file()} == {*others, shard.parent / "ledger"}
