"""The plugin's connections and imports at a fork and at exit."""

import pytest

from tests.support.processes import run_python

pytestmark = pytest.mark.every_version


def test_a_child_never_shares_a_connection_with_its_parent(minio_bucket):
    minio_bucket.put({"a": b"1"})
    code = """
        import os, sys
        from tffs.plugins.s3 import S3
        plugin = S3()
        plugin.stat(sys.argv[1])
        if not os.fork():
            os._exit(plugin.stat(sys.argv[1]).size)
        print(os.waitstatus_to_exitcode(os.wait()[1]), plugin.stat(sys.argv[1]).size)
    """
    assert run_python(code, f"{minio_bucket.name}/a", env=minio_bucket.proxy.env).stdout == "1 1\n"
    assert minio_bucket.proxy.connections == 2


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
