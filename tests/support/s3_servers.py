"""S3 servers on loopback: moto, and MinIO, which also checks signatures and policies."""

import contextlib
import dataclasses
import functools
import sys
import tempfile
import uuid

from tests.support.environment import SAFE
from tests.support.processes import free_port, program, server


@dataclasses.dataclass
class S3Server:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def env(self):
        """What points tffs, boto3 and tensorflow-io at this server."""
        return {"AWS_ENDPOINT_URL": self.url, "S3_ENDPOINT": self.url}

    @functools.cached_property
    def client(self):
        import boto3
        import botocore.config

        config = botocore.config.Config(max_pool_connections=16, retries={"max_attempts": 10})
        return boto3.Session().client("s3", endpoint_url=self.url, config=config)

    def new_bucket(self):
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name


@contextlib.contextmanager
def moto():
    port = free_port()
    with server([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield S3Server(port)


@contextlib.contextmanager
def minio():
    port = free_port()
    env = {
        "MINIO_ROOT_USER": SAFE["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": SAFE["AWS_SECRET_ACCESS_KEY"],
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    with tempfile.TemporaryDirectory() as folder:
        command = [program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}", "--certs-dir"]
        with server([*command, f"{folder}/certs", f"{folder}/data"], port, env):
            started = S3Server(port)
            started.client.list_buckets()  # It listens a moment before it is ready, and the client retries.
            yield started
