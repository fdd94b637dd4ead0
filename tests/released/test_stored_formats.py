"""What users stored with a release still opens. The releases themselves wrote samples/: see make_samples.py."""

import json
import os
import shutil
import sys
import sysconfig
import zipfile
from importlib import metadata

import pytest

import tffs
from tests.deploy.commands import call, empty_environment, site_of
from tests.released.stores import HERE, SAMPLES, Stores
from tests.support.processes import CHECKOUT, program
from tffs.schemes import manifest


@pytest.fixture
def packed(tmp_path):
    """The folder that holds one packed plugin of each format."""
    for format in ("wheel", "bundle", "so"):
        shutil.unpack_archive(SAMPLES / f"packed-{format}.zip", tmp_path / format)
    return tmp_path


@pytest.mark.parametrize(
    ("format", "scheme", "python"),
    [("wheel", "wheeled", None), ("bundle", "bundled", "3.13"), ("so", "library", "3.13")],
)
def test_manifest_still_reads(packed, format, scheme, python):
    found = manifest.parse((packed / format / "manifest.json").read_text(), "the sample")
    assert (found.format, found.name, found.schemes, found.python) == (format, f"tffs-{scheme}", [scheme], python)


def test_entry_points_still_lead_to_their_objects(packed):
    """A packed library puts the release's entry points on `sys.path`, even when a later tffs serves it."""
    (release,) = metadata.distributions(name="tffs-sdk", path=[str(packed / "so/site")])
    current = {(point.group, point.name): point.value for point in metadata.distribution("tffs-sdk").entry_points}
    assert len(release.entry_points) == 11
    for point in release.entry_points:
        assert current[point.group, point.name] == point.value
        loaded = point.load()
        assert point.group != "tffs.schemes" or issubclass(loaded, tffs.Filesystem | tffs.ObjectStore)


@pytest.mark.skipif(
    (manifest.this_python(), manifest.this_platform()) != ("3.13", "linux-x86_64"),
    reason="the samples were packed for Python 3.13 on x86-64",
)
def test_environment_that_upgrades_tffs_keeps_its_autoload_config_plugins_and_objects(packed, moto, azurite, tmp_path):
    python = empty_environment(tmp_path / "environment")
    site = site_of(python)
    (site / "tffs").symlink_to(CHECKOUT / "tffs")
    (site / "outer.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copy(SAMPLES / "tffs_autoload.pth", site)
    for wheel in packed.glob("**/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)

    library = packed / "so/libtffs_library.so"
    flags = ["-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", '-DLIBPYTHON_NAME=""', '-DLIBPYTHON_PATH=""']
    call(program("cc"), *flags, packed / "so/shim.c", "-o", library, "-pthread", "-ldl")

    stores = Stores(moto, azurite, tmp_path)
    stores.load(json.loads((SAMPLES / "objects.json").read_text()))
    call(python, HERE / "sample_tree.py", "check", stores.flat_file, library, env=stores.env)
    left = {key for objects in stores.dump().values() for key in objects}
    assert left <= {"samples/", "samples", "samples_$folder$"}


def test_cache_folder_is_never_misread_and_unfinished_keras_saves_load(tmp_path):
    call("tar", "--extract", "--no-same-owner", "--file", SAMPLES / "left-by-jobs.tar.gz", cwd=tmp_path)
    (cache,) = tmp_path.glob("cache/tffs-cache-v1-*")
    cache.rename(cache.with_name(f"tffs-cache-v1-{os.geteuid()}"))
    for index in ("unzipped/config.json", "sharded/m.weights.json"):
        assert "a save is unfinished" in (tmp_path / "models" / index).read_text()
    call(sys.executable, HERE / "sample_jobs.py", "meet", tmp_path)
