"""Stock TensorBoard on our schemes."""

import collections
import json
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.deploy.commands import PROGRAMS, Background, call
from tests.support.fault_proxy import FaultProxy
from tests.support.processes import free_port

TENSORBOARD = Path(sys.executable).with_name("tensorboard")


def losses(port):
    def get(route):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/data/plugin/scalars/{route}", timeout=60) as reply:
            return json.load(reply)

    return {run: [value for _, _, value in get(f"scalars?run={run}&tag=loss")] for run in get("tags")}


@pytest.mark.parametrize("scheme", [pytest.param("s3", marks=pytest.mark.every_version), "demo"])
def test_tensorboard_serves_scalars_and_then_later_ones_and_idles_cheaply(scheme, minio, demo, tmp_path):
    logdir, runs, port = f"{scheme}://{minio.new_bucket()}/logs", [f"run{n}" for n in range(20)], free_port()
    training = [
        sys.executable,
        PROGRAMS / "write_summaries.py",
        tmp_path / "go-on",
        *(f"{logdir}/{run}" for run in runs),
    ]
    flags = ["--host", "127.0.0.1", "--port", port, "--reload_interval", 1, "--verbosity", 0]
    with (
        FaultProxy(minio.port) as proxy,
        Background(*training, env=minio.env | demo) as trainer,
        Background(TENSORBOARD, "--logdir", logdir, *flags, env=proxy.env | demo | {"TMPDIR": str(tmp_path)}) as board,
    ):
        trainer.until_it_says("flushed")
        board.until(lambda: losses(port) == {run: [0.5] for run in runs})
        (tmp_path / "go-on").touch()
        board.until(lambda: losses(port) == {run: [0.5, 1.5] for run in runs})
        if scheme == "s3":
            assert 0 < requests_of_an_idle_reload(board, proxy) <= 100


def requests_of_an_idle_reload(board, proxy):
    """The most of three. TensorBoard logs the start of a reload before it makes a request for it."""

    def reloads_begun():
        return board.output.count("reload process beginning")

    counts, first = collections.Counter(), reloads_begun() + 2
    proxy.inject(None, on=lambda request: counts.update([reloads_begun()]))
    board.until(lambda: reloads_begun() >= first + 3)
    print("Requests by reload:", dict(counts))
    return max(counts[reload] for reload in range(first, first + 3))


def test_bad_config_stops_tensorboard_with_its_message():
    result = call(TENSORBOARD, "--logdir", "memory://logs", env={"TFFS_CONFIG": "/absent.toml"}, code=1)
    assert "/absent.toml" in result.stderr
    assert "Traceback" not in result.stderr
