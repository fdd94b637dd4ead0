"""The compliance suite on MinIO: plain, over TLS with a private CA, and for a user who may only GetObject."""

import os
import subprocess
import sys

from tests.support.s3_servers import allow
from tests.testing.checking import CARRYING_BYTES, ONLY_IN_TENSORFLOW


def check(uri, env, *options):
    command = [sys.executable, "-m", "tffs", "check", uri, *options]
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=580)
    print(result.stdout)
    assert result.returncode == 0, result.stdout + result.stderr


def test_minio_passes(minio):
    check(f"s3://{minio.new_bucket()}", minio.env)


def test_minio_passes_over_tls_with_a_private_ca(secure_minio):
    cases = f"({CARRYING_BYTES}) or {ONLY_IN_TENSORFLOW}"
    check(f"s3://{secure_minio.new_bucket()}/below", secure_minio.env, "--driver", "tensorflow", "-k", cases)


def test_a_user_who_may_only_get_objects_passes(minio, tmp_path):
    bucket = minio.new_bucket()
    minio.client.put_object(Bucket=bucket, Key="d/a", Body=bytes(range(256)) * 5000)
    user = minio.new_user(allow("GetObject", f"{bucket}/*"))
    (config := tmp_path / "tffs.toml").write_text(
        '[schemes.s3]\nread_only = true\nkey = "{key}"\nsecret = "{secret}"'.format(**user)
    )
    check(f"s3://{bucket}/d/a", minio.env | {"TFFS_CONFIG": str(config)})
