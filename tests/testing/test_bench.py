"""`tffs bench`: what it counts, what it advises and what it leaves behind. No test looks at a speed."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.processes import CHECKOUT
from tests.testing.checking import SCHEMES


def bench(*arguments, env=None):
    command = [sys.executable, "-m", "tffs", "bench", "--size", "2", "--files", "5", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | (env or {}), cwd=CHECKOUT, capture_output=True, text=True)


def figures(*arguments, env=None):
    finished = bench(*arguments, "--json", env=env)
    assert finished.returncode == 0, finished.stderr
    report = json.loads(finished.stdout)
    return {row["name"]: row for row in report["workloads"]}, {advice["method"] for advice in report["advice"]}


def test_it_measures_s3_and_leaves_the_bucket_empty(minio):
    bucket = minio.new_bucket()
    rows, advice = figures(f"s3://{bucket}/new/place", env=minio.env)
    assert rows["large write"]["bytes"] == rows["large read"]["bytes"] == 2 << 20
    assert rows["large read"]["megabytes_per_second"] == pytest.approx((2 << 20) / 1e6 / rows["large read"]["seconds"])
    assert rows["small read"]["requests"] == {"read": 5}
    assert {"small write", "stat", "listing", "checkpoint"} < rows.keys()
    assert not advice
    assert not minio.client.list_objects_v2(Bucket=bucket)["KeyCount"]


def test_it_names_the_shortcuts_that_a_plugin_lacks():
    _, advice = figures("networked://", *SCHEMES)
    assert advice == {"read_into", "start_upload", "list_page", "copy", "delete_many"}


def test_text_is_a_table_followed_by_the_advice():
    lines = bench("folders://", *SCHEMES).stdout.splitlines()
    assert lines[0].split()[:3] == ["workload", "times", "MB/s"]
    assert lines[2].startswith("large write")
    assert "  read_into(), for the small read: one request would open and read a small file." in lines


def test_read_only_scheme_is_measured_on_its_data():
    rows, _ = figures("poems://", "--import", "examples/poems.py")
    assert list(rows) == ["large read", "small read", "stat", "listing"]
    assert rows["large read"]["bytes"] > 0


def test_failure_exits_with_2_and_removes_the_directory(tmp_path):
    (module := tmp_path / "stuck.py").write_text(
        "import tffs, tffs.plugins.local as local\n"
        "tffs.register('stuck', type('Stuck', (local.Local,), {'rename': tffs.Filesystem.rename}))"
    )
    finished = bench(f"stuck://{tmp_path}/place", "--import", module)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "rename_file(" in finished.stderr
    assert not (tmp_path / "place").exists()


@pytest.mark.parametrize(
    ("arguments", "words"), [(["nosuch://"], "nothing provides"), (["memory://", "--files", "0"], "at least 1")]
)
def test_wrong_use_exits_with_2_and_says_why(arguments, words):
    finished = bench(*arguments)
    assert finished.returncode == 2
    assert words in finished.stderr
