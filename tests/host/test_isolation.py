"""Compiled dependencies keep to their own libraries where TensorFlow's are global, as they are in 2.19 and 2.21."""

import pytest

from tests.support.processes import run_python


@pytest.mark.every_version
def test_s3_and_deflate64_work_when_tensorflows_symbols_are_global(moto):
    result = run_python(
        """
        import ctypes, os, sys
        import tensorflow as tf
        ctypes.CDLL(f"{tf.sysconfig.get_lib()}/libtensorflow_framework.so.2", mode=os.RTLD_GLOBAL)

        import tffs.auto, tffs.plugins.archives.zip_member
        import inflate64

        deflater = inflate64.Deflater()
        tf.io.write_file(sys.argv[1], deflater.deflate(b"data") + deflater.flush())
        print(inflate64.Inflater().inflate(tf.io.read_file(sys.argv[1]).numpy()))
        """,
        f"s3://{moto.new_bucket()}/f",
        env=moto.env,
    )
    assert result.stdout == "b'data'\n"
