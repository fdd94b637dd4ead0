"""The examples that the README and the guides point at."""

import re
import subprocess
import sys

import pytest

from tests.support.processes import CHECKOUT


@pytest.mark.parametrize(("name", "limit"), [("poems", 16), ("sqlite_store", 59)])
def test_example_plugin_stays_short(name, limit):
    lines = (CHECKOUT / f"examples/{name}.py").read_text().splitlines()
    assert len([line for line in lines if line.strip()]) <= limit


def test_demo_trains_resumes_and_reloads():
    result = subprocess.run([sys.executable, CHECKOUT / "examples/demo.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Resumed from s3://demo/checkpoints/ckpt-2" in result.stdout
    centre, corner = map(float, re.search(r"centre ([\d.]+), corner ([\d.]+)", result.stdout).groups())
    assert centre > 0.5 > corner
    assert f"TFLite ran s3://demo/circle.tflite: centre {centre:.2f}, corner {corner:.2f}" in result.stdout
    assert result.stdout.endswith("a frog jumps in\n")
