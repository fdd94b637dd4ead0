"""The plugin's connections and imports at a fork and at exit."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fault_proxy import stall_halfway
from tests.support.processes import run_python

pytestmark = pytest.mark.every_version


def test_a_child_neither_uses_nor_closes_its_parents_connection(tls_bucket):
    tls_bucket.put({"a": b"1"})
    program = [sys.executable, Path(__file__).with_name("forking.py"), f"{tls_bucket.name}/a"]
    result = subprocess.run(program, env=os.environ | tls_bucket.proxy.env, capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("0 1 1\n", "")
    assert tls_bucket.proxy.connections == 2


@pytest.mark.parametrize("ending", ["exit", "interrupt"])
def test_a_program_ends_cleanly_while_transfers_run_or_stall(tls_bucket, ending):
    tls_bucket.put({"a": bytes(40 << 20)})
    tls_bucket.proxy.inject(
        stall_halfway, on=lambda request: not request.headers["range"].startswith("bytes=0-"), times=3
    )
    program = [sys.executable, Path(__file__).with_name("leaving.py"), f"s3://{tls_bucket.name}/a", ending]
    result = subprocess.run(program, env=os.environ | tls_bucket.proxy.env, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{ending}\n", "")


def test_the_first_use_may_come_during_exit(secure_bucket):
    code = """
        import atexit, sys
        import tensorflow as tf
        import tffs.auto

        @atexit.register
        def save():
            tf.io.write_file(f"s3://{sys.argv[1]}/a", bytes(9 << 20))
            print(*tf.io.gfile.glob(f"s3://{sys.argv[1]}*"))
    """
    result = run_python(code, secure_bucket.name, env=secure_bucket.server.env)
    assert result.stdout == f"s3://{secure_bucket.name}\n", result.stderr
    assert "Traceback" not in result.stderr
    assert secure_bucket.get("a") == bytes(9 << 20)
