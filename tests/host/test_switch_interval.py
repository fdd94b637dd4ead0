"""The switch interval is short while data moves, unless the program or its environment says otherwise."""

import json

import pytest

from tests.support.processes import run_python


@pytest.mark.parametrize(
    ("own", "env", "during", "after"),
    [("", {}, 100, 5000), ("0.002", {}, 2000, 2000), ("", {"TFFS_SWITCH_INTERVAL": "off"}, 5000, 5000)],
)
def test_interval_while_reading_and_afterwards(own, env, during, after):
    result = run_python("from tests.host import switch_interval_program", own, env=env)
    assert json.loads(result.stdout) == [during, after]


CROWD = """
import sys, threading, time
from tffs.host import switch_interval

def move_data_until(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        switch_interval.data_is_moving()
    return condition()

switch_interval.data_is_moving()
start, has_grown = threading.Barrier(32), threading.Event()

def wait_for_the_gil():
    start.wait()
    if move_data_until(lambda: has_grown.is_set() or 0.0002 < sys.getswitchinterval()):
        has_grown.set()

threads = [threading.Thread(target=wait_for_the_gil) for _ in range(32)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(has_grown.is_set(), move_data_until(lambda: sys.getswitchinterval() < 0.00011))
"""


def test_interval_grows_while_a_crowd_of_threads_waits_for_the_gil_and_shrinks_afterwards():
    assert run_python(CROWD).stdout.split() == ["True", "True"]
