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
