"""A job that is ended at any moment restarts from a whole model, no older than the last save that returned."""

import collections
import inspect
import itertools
import signal

import keras
import pytest

from tests.host.runs import SEED

HAS_SHARDS = "max_shard_size" in inspect.signature(keras.Model.save_weights).parameters

# The job's library and the name that it saves to, with the number of signals that it gets. They add up to 200.
FORMS = {
    "keras:m.keras": 20,
    "keras:unzipped": 40,
    "keras:m.weights.json" if HAS_SHARDS else "keras:m.weights.h5": 40,
    "tf_keras:m.h5": 20,
    "tf_keras:m.keras": 15,
    "tf_keras:m.weights.h5": 15,
    "tensorflow:checkpoints": 50,
}

# TensorFlow and h5py turn the handler's SystemExit into another exception at some moments, which gives the code 1.
CODES = {None: {0}, "SIGKILL": {0, -signal.SIGKILL}, "SIGTERM": {0, 1, 143, -signal.SIGTERM}}


@pytest.mark.parametrize(
    ("form", "signals", "seed"),
    [
        pytest.param("tensorflow:checkpoints", 1, 0, id="quick", marks=pytest.mark.every_version),
        *(
            pytest.param(form, signals, SEED + number, id=form, marks=[pytest.mark.stress, pytest.mark.timeout(3600)])
            for number, (form, signals) in enumerate(FORMS.items())
        ),
    ],
)
def test_every_restart_loads_a_whole_and_recent_model(s3, report, form, signals, seed):
    (scheduler,) = s3.run_each("preemption/restarts", [seed], arguments=[form, signals], deadline=60 + 15 * signals)
    runs = scheduler.expect(quiet=False)["runs"]
    for number, (run, restart) in enumerate(itertools.pairwise(runs)):
        assert run["code"] in CODES[run["signal"]] and restart["steps"], (number, scheduler)
        assert restart["steps"][0] - run["steps"][-1] in (0, 1), (number, scheduler)
        if run["code"] != -signal.SIGKILL:
            logged = [int(step) for step in scheduler.read(f"log-{number}").split()]
            assert logged[: len(run["steps"])] == run["steps"], (number, scheduler)
    endings = collections.Counter(f"{run['signal']} in the {run['phase']}: {run['code']}" for run in runs[1:-1])
    report(", ".join(f"{count} x {ending}" for ending, count in sorted(endings.items())))
