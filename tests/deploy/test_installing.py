"""The package as users get it: installed into an empty environment outside the checkout."""

import importlib.metadata
import subprocess
import sys
import zipfile

import pytest

from tests.support.documents import python_blocks
from tests.support.processes import CHECKOUT, run_python


def uv(*arguments):
    subprocess.run([CHECKOUT / "scripts/uv", "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--wheel", "--out-dir", folder, CHECKOUT)
    (built,) = folder.glob("*.whl")
    return built


def test_wheel_is_pure_typed_and_leaves_tensorflow_to_the_user(wheel):
    assert wheel.name.startswith("tffs_sdk-")
    assert wheel.name.endswith("-py3-none-any.whl")
    assert "tffs/py.typed" in zipfile.ZipFile(wheel).namelist()
    required = [line for line in importlib.metadata.requires("tffs-sdk") if "extra ==" not in line]
    assert not [line for line in required if line.startswith(("tensorflow", "tffs"))]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_first_example_runs_after_installing(source, wheel, moto, tmp_path):
    url = wheel.as_uri() if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    # TensorFlow sets no upper bound for NumPy, and does not import with every newer one.
    tensorflow = [f"{name}=={importlib.metadata.version(name)}" for name in ("tensorflow-cpu", "numpy")]
    uv("venv", "--python", sys.executable, tmp_path / "env")
    uv("pip", "install", "--python", tmp_path / "env", f"tffs-sdk[s3] @ {url}", *tensorflow)
    moto.client.create_bucket(Bucket="my-bucket")
    code = python_blocks("README.md")[0] + "print(tffs.__file__)"
    result = run_python(code, python=tmp_path / "env/bin/python", cwd=tmp_path, env=moto.env)
    *printed, location = result.stdout.splitlines()
    assert printed == ["['s3://my-bucket/hello.txt']"]
    assert location.startswith(str(tmp_path))
