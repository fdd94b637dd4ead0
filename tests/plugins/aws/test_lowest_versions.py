"""The oldest libraries that pyproject.toml allows work over TLS."""

import os
import subprocess
from pathlib import Path

from tests.support.processes import CHECKOUT, missing


def test_s3_and_https_work_with_the_oldest_libraries(secure_bucket):
    if not (python := CHECKOUT / ".envs/lowest/bin/python").exists():
        missing("the environment with the oldest libraries")
    server = secure_bucket.server
    url = server.client.generate_presigned_url("get_object", {"Bucket": secure_bucket.name, "Key": "a"})
    env = server.env | {"AWS_REGION": server.region, "SSL_CERT_FILE": server.ca_file, "PYTHONPATH": str(CHECKOUT)}
    command = [python, Path(__file__).with_name("round_trip.py"), secure_bucket.name, url]
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
