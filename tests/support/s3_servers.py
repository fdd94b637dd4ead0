"""S3 servers on loopback: moto, and MinIO, which also checks signatures and policies."""

import contextlib
import dataclasses
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid

from tests.support.environment import SAFE
from tests.support.processes import free_port, program, server


@dataclasses.dataclass
class S3Server:
    port: int
    ca_file: str | None = None
    region: str = "us-east-1"

    @property
    def url(self):
        return f"{'https' if self.ca_file else 'http'}://127.0.0.1:{self.port}"

    @property
    def env(self):
        """What points tffs, boto3 and tensorflow-io at this server."""
        trust = {"AWS_CA_BUNDLE": self.ca_file, "S3_CA_FILE": self.ca_file} if self.ca_file else {}
        return {"AWS_ENDPOINT_URL": self.url, "S3_ENDPOINT": self.url, **trust}

    @functools.cached_property
    def client(self):
        import boto3
        import botocore.config

        config = botocore.config.Config(max_pool_connections=16, retries={"max_attempts": 10})
        return boto3.Session().client("s3", self.region, endpoint_url=self.url, verify=self.ca_file, config=config)

    def new_bucket(self):
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name

    def new_user(self, *statements):
        """On MinIO, a user with these IAM statements, as the keywords `key` and `secret`."""
        name, secret = f"user{uuid.uuid4().hex[:12]}", uuid.uuid4().hex
        login = f"{SAFE['AWS_ACCESS_KEY_ID']}:{SAFE['AWS_SECRET_ACCESS_KEY']}"
        env = os.environ | {"MC_HOST_test": self.url.replace("://", f"://{login}@")}
        with tempfile.TemporaryDirectory() as folder:
            with open(f"{folder}/policy.json", "w") as file:
                json.dump({"Version": "2012-10-17", "Statement": statements}, file)
            for command in (
                ["user", "add", "test", name, secret],
                ["policy", "create", "test", name, f"{folder}/policy.json"],
                ["policy", "attach", "test", name, "--user", name],
            ):
                mc = [program("mc"), "--config-dir", folder, "--insecure", "admin"]
                subprocess.run([*mc, *command], env=env, check=True, capture_output=True, timeout=120)
        return {"key": name, "secret": secret}


def allow(actions, *resources):
    """An IAM statement, such as `allow("GetObject PutObject", "bucket/*")`."""
    return {
        "Effect": "Allow",
        "Action": [f"s3:{action}" for action in actions.split()],
        "Resource": [f"arn:aws:s3:::{resource}" for resource in resources],
    }


@contextlib.contextmanager
def moto():
    port = free_port()
    with server([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield S3Server(port)


@contextlib.contextmanager
def minio(certificates=None, region=None):
    """With `certificates` it speaks TLS, and with `region` it refuses requests signed for another."""
    port = free_port()
    env = {
        "MINIO_ROOT_USER": SAFE["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": SAFE["AWS_SECRET_ACCESS_KEY"],
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_DOMAIN": "localhost",
        "MINIO_KMS_SECRET_KEY": f"test-key:{'A' * 43}=",
        "MINIO_SITE_REGION": region or "",
    }
    with tempfile.TemporaryDirectory() as folder:
        if certificates:
            os.mkdir(f"{folder}/certs")
            shutil.copy(certificates.certificate, f"{folder}/certs/public.crt")
            shutil.copy(certificates.key, f"{folder}/certs/private.key")
        command = [program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}", "--certs-dir"]
        with server([*command, f"{folder}/certs", f"{folder}/data"], port, env):
            started = S3Server(port, certificates and certificates.ca_file, region or "us-east-1")
            started.client.list_buckets()  # It listens a moment before it is ready, and the client retries.
            yield started
