"""Through any door, beside a second writer and with a failure at any call, nothing vanishes unless that was asked."""

import os
import random
import shutil

import pytest
from fsspec import AbstractFileSystem

from tests.files.model.user import User
from tests.files.model.world import World
from tffs.core.calls import backend
from tffs.files import moving, sync_record, syncing
from tffs.files.view import SchemeFileSystem

STEPS = 6
QUICK = range(300)


@pytest.fixture
def run(bind, monkeypatch, tmp_path, records):
    monkeypatch.setattr(backend, "_FIRST_BACKOFF", 0)
    monkeypatch.setattr(moving, "_CLOCK_SECONDS", 0)

    def run_sequences(seeds, doors=None):
        for seed in seeds:
            (folder := tmp_path / "disk").mkdir()
            world = World(seed, folder)
            # The stores count their versions. Only the disk needs time to pass between two writes.
            monkeypatch.setattr(syncing, "_TICK_SECONDS", 0.01 if world.disk else 0)
            for store in world.stores:
                bind(store.start.removesuffix("://"), lambda store=store: store, retries=seed % 2)
            user = User(world, doors)
            for _ in range(STEPS):
                try:
                    user.step()
                except AssertionError as error:
                    kinds = [type(store.inner).__name__ for store in world.stores]
                    raise AssertionError(f"seed {seed} on {kinds}: {error}") from error
            shutil.rmtree(folder)
            shutil.rmtree(records, ignore_errors=True)

    return run_sequences


def test_no_content_vanishes(run):
    run(QUICK)


@pytest.mark.stress
@pytest.mark.timeout(3600)
def test_no_content_vanishes_in_20000_sequences(run):
    first = int(os.environ.get("STRESS_SEED") or random.SystemRandom().randrange(10**9))
    print(f"STRESS_SEED={first}")
    run(range(first, first + 20_000))


def test_model_notices_a_move_that_copies_and_then_removes_its_pattern(run, monkeypatch):
    monkeypatch.setattr(SchemeFileSystem, "mv", AbstractFileSystem.mv)
    with pytest.raises(AssertionError, match="vanished"):
        run(range(2000), ["mv"])


def test_model_notices_a_move_that_deletes_a_changed_source(run, monkeypatch):
    monkeypatch.setattr(moving, "same_version", lambda *_: True)
    with pytest.raises(AssertionError, match="vanished"):
        run((seed for seed in range(10_000) if seed % 4), ["mv"])


def test_model_notices_a_sync_that_goes_by_size(run, monkeypatch):
    monkeypatch.setattr(sync_record.SyncRecord, "confirm", lambda *_: True)
    with pytest.raises(AssertionError, match="the trees differ"):
        run(range(2000), ["sync"])
