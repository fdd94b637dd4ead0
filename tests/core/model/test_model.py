"""Beside a second writer, and with a failure at any call, each call gives a right answer or an error."""

import os
import random

import pytest

from tests.core.model.program import Program
from tests.core.model.world import KINDS, World
from tffs.core.calls import backend, recent_replies
from tffs.core.write.spool import Spool
from tffs.core.write.whole import WholeWriter

STEPS = 8
QUICK = range(600)


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(backend, "_FIRST_BACKOFF", 0)
    append, world = Spool.append, None

    def append_or_fail(spool, data):
        world.maybe_fill_the_disk()
        append(spool, data)

    monkeypatch.setattr(Spool, "append", append_or_fail)

    def run_sequences(seeds):
        nonlocal world
        for seed in seeds:
            world = World(KINDS[seed % len(KINDS)], seed)
            program = Program(world)
            for _ in range(STEPS):
                try:
                    program.step()
                except AssertionError as error:
                    raise AssertionError(f"seed {seed} on {type(world.inner).__name__}: {error}") from error

    return run_sequences


def test_no_answer_is_wrong_and_no_version_is_torn(run):
    run(QUICK)


@pytest.mark.stress
@pytest.mark.timeout(3600)
def test_no_answer_is_wrong_in_20000_sequences(run):
    first = int(os.environ.get("STRESS_SEED") or random.SystemRandom().randrange(10**9))
    print(f"STRESS_SEED={first}")
    run(range(first, first + 20_000))


def test_model_notices_a_reader_that_is_not_bound_by_a_size(run, monkeypatch):
    monkeypatch.setattr(recent_replies, "note_size", lambda *_: None)
    with pytest.raises(AssertionError, match="a read gave no whole version"):
        run(range(5000))


def test_model_notices_a_fragment_that_replaces_a_whole_object(run, monkeypatch):
    monkeypatch.setattr(WholeWriter, "_would_replace", lambda _: False)
    with pytest.raises(AssertionError, match=r"write left .* with no whole version"):
        run(range(5000))
