"""The backends that every row runs on, and the process that the programs are forked from."""

import dataclasses
import subprocess
import sys
import time

import pytest

from tests.host.runs import SEED, Backend
from tests.support import fault_proxy
from tests.support.processes import CHECKOUT


@pytest.fixture(scope="session")
def nursery():
    command = [sys.executable, "-m", "tests.host.nursery"]
    with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


@pytest.fixture(scope="session")
def local(nursery, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")

    def read(name):
        return (folder / name).read_bytes() if (folder / name).exists() else None

    return Backend("local", f"local://{folder}", {}, read, nursery, tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def s3(nursery, minio, tmp_path_factory):
    bucket = minio.new_bucket()

    def read(name):
        try:
            return minio.client.get_object(Bucket=bucket, Key=name)["Body"].read()
        except minio.client.exceptions.NoSuchKey:
            return None

    return Backend("s3", f"s3://{bucket}", minio.env, read, nursery, tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def s3fs_transport(s3):
    return dataclasses.replace(s3, env=s3.env | {"FSSPEC_S3_TRANSPORT": "s3fs"})


@pytest.fixture(params=["local", "s3", pytest.param("s3fs_transport", marks=pytest.mark.stress)])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def stalling(backend, minio):
    """The backend, where the bytes of a file called `stalled` never move, and those of `slow` take 3 s."""

    def delay(exchange):
        time.sleep(3)
        fault_proxy.relay(exchange)

    def transfer_of(name):
        return lambda request: request.operation in ("GetObject", "PutObject") and request.path.endswith(name)

    with fault_proxy.FaultProxy(minio.port) as proxy:
        proxy.inject(fault_proxy.stall, on=transfer_of("stalled"))
        proxy.inject(delay, on=transfer_of("slow"))
        yield dataclasses.replace(backend, env=backend.env | proxy.env)


@pytest.fixture
def report(request):
    """Adds a figure to the summary of the test run."""
    return lambda text: request.node.user_properties.append(("figure", text))


def pytest_terminal_summary(terminalreporter):
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome)]
    if stressed := [report for report in reports if "stress" in report.keywords]:
        terminalreporter.section(f"STRESS_SEED={SEED}")
        for report in stressed:
            for name, text in report.user_properties:
                if name == "figure":
                    terminalreporter.line(f"{report.head_line}: {text}")
