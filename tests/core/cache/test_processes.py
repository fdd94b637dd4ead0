"""Processes share one folder, and may be killed at any moment."""

import collections
import contextlib
import itertools
import os
import random
import shutil
import subprocess
import sys
import time

import pytest

from tests.core.cache.jobs import MIB, blocks_in
from tests.core.cache.worker import NAMES, content_of
from tests.support.processes import CHECKOUT
from tffs.core.cache.disk import ledger
from tffs.core.cache.disk.folder import Folder

WORKER = [sys.executable, "-m", "tests.core.cache.worker"]
MAX_SIZE = 8 * MIB


@pytest.mark.every_version
@pytest.mark.parametrize("program", ["exit_during_prefetch", "fork_during_prefetch"])
def test_stalled_prefetch_holds_up_neither_exit_nor_a_child(program):
    result = subprocess.run([*WORKER, program], cwd=CHECKOUT, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr


@pytest.mark.parametrize(("processes", "reads"), [(3, 600), pytest.param(8, 20_000, marks=pytest.mark.stress)])
def test_no_wrong_byte_while_files_are_replaced_and_processes_killed(tmp_path, directory, processes, reads):
    chance, numbers, root = random.Random(1), itertools.count(), Folder(str(directory)).root
    (tmp_path / "data").mkdir()
    outcomes, errors = tmp_path / "outcomes", tmp_path / "errors"

    def replace(name):
        (tmp_path / "next").write_bytes(content_of(name, next(numbers)))
        os.replace(tmp_path / "next", tmp_path / name)

    def start():
        with outcomes.open("ab") as out, errors.open("ab") as error:
            arguments = ["read_for_ever", tmp_path, str(MAX_SIZE), str(next(numbers))]
            return subprocess.Popen([*WORKER, *arguments], cwd=CHECKOUT, stdout=out, stderr=error)

    def kill(worker):
        worker.kill()
        return worker.wait()

    def damage():
        with (
            contextlib.suppress(IndexError, FileNotFoundError),
            chance.choice(blocks_in(directory)).open("r+b") as file,
        ):
            file.write(b"damage")

    def check_size():
        with contextlib.suppress(FileNotFoundError, TimeoutError), ledger.locked(root) as counts:
            assert sum(entry.space for entry in Folder(str(directory)).entries()) < counts.used <= MAX_SIZE

    for name in NAMES:
        replace(name)
    workers, kills = [start() for _ in range(processes)], 0
    try:
        # The disturbances follow the workers' progress, so that a slow machine runs the same test.
        for step, done in enumerate(range(0, reads, 10), 1):
            while outcomes.stat().st_size < done:
                assert all(worker.poll() is None for worker in workers), errors.read_text()
                time.sleep(0.005)
            replace(chance.choice(NAMES))
            if step % 5 == 0:
                damage()
                check_size()
            if step % 20 == 0:
                assert kill(workers.pop(chance.randrange(processes))) == -9, errors.read_text()
                workers.append(start())
                kills += 1
            if step % 500 == 0:
                Folder(str(directory)).clear()
        shutil.rmtree(directory, ignore_errors=True)
        until = outcomes.stat().st_size + 100
        while outcomes.stat().st_size < until and all(worker.poll() is None for worker in workers):
            time.sleep(0.005)
    finally:
        codes = {kill(worker) for worker in workers}
    counted = collections.Counter(outcomes.read_text())
    print(f"{kills} kills; {counted['h']} files from the disk, {counted['m']} fetched, {counted['a']} aborted")
    assert codes == {-9}
    assert "Traceback" not in errors.read_text()
    assert counted["h"] > reads / 20
    assert counted["m"] > reads / 20
