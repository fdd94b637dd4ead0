"""The compliance suite finds no failure on any backend."""

import json
import shutil
import subprocess
import sys
from os import environ

import pytest

from tests.plugins import servers
from tests.plugins.gcp.model import cloud_storage
from tests.plugins.servers import Store
from tests.plugins.web import Site
from tests.support.processes import CHECKOUT
from tests.support.schemes import noise, write_config
from tests.testing.checking import COSTLY

# An in-memory store is not seen by a second process.
ONE_PROCESS = "not another_process"


@pytest.fixture
def check(tmp_path):
    def run(store, *arguments, at_least):
        result = subprocess.run(
            [sys.executable, "-m", "tffs", "check", f"lake://{store.base}", "--json", "--timeout", "240", *arguments],
            env=environ | {"TFFS_CONFIG": write_config(tmp_path / "tffs.toml", {"lake": store})},
            cwd=CHECKOUT,
            capture_output=True,
            text=True,
            timeout=1700,
        )
        results = json.loads(result.stdout)["results"]
        failures = [f"{each['case']}: {each['message']}" for each in results if each["outcome"] == "failed"]
        assert result.returncode == 0, "\n\n".join([*failures, result.stderr])
        passed = sum(each["outcome"] == "passed" for each in results)
        print(f"{passed} of {len(results)} passed")
        assert passed >= at_least

    return run


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "shards/none").mkdir(parents=True)
    for name, size in {"empty": 0, "a b+é[1]%.txt": 11, "shards/one": 700_000, "shards/one2": 300_000}.items():
        (folder / name).write_bytes(noise(size, size))
    return folder


@pytest.mark.timeout(1800)
def test_azure_complies(check, az):
    check(az, at_least=300)


@pytest.mark.parametrize("bucket", ["flat", pytest.param("tree", marks=pytest.mark.stress)])
def test_gcs_complies(check, bucket):
    """On the model of the service. `make backends` also runs the suite on gcp-storage-emulator."""
    pytest.importorskip("gcsfs")
    with cloud_storage() as cloud:
        check(cloud.store(bucket), "-k", f"not ({COSTLY})", at_least=300)


@pytest.mark.parametrize("server", ["sftp", "ftp", pytest.param("ftps", marks=pytest.mark.stress)])
def test_server_complies(check, request, server):
    check(request.getfixturevalue(server), "-k", f"not ({COSTLY})", at_least=300)


@pytest.mark.stress
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("server", ["sftp", "ftp"])
def test_server_complies_in_the_costly_cases(check, request, server):
    check(request.getfixturevalue(server), "-k", COSTLY, at_least=2)


@pytest.mark.hdfs
@pytest.mark.timeout(1800)
def test_webhdfs_complies(check, webhdfs):
    check(webhdfs, at_least=300)


@pytest.mark.stress
@pytest.mark.parametrize("lacking", [("sftp", "posix_rename"), ("ftp", "MLST", "MLSD"), ("ftp", "REST")], ids="-".join)
def test_server_without_an_extension_complies(check, tmp_path_factory, lacking):
    with servers.file_server(lacking[0], tmp_path_factory.mktemp("old"), *lacking[1:]) as store:
        # Without REST a server can only send a file from its start, and the area `cost` rightly says so.
        left_out = f"{COSTLY} or small_read_at_the_end" if "REST" in lacking else COSTLY
        if "posix_rename" in lacking:  # Such a server cannot replace a file in one step, as `races` rightly says.
            left_out += " or overwrite_by_rename"
        check(store.fresh(), "-k", f"not ({left_out})", at_least=280)


@pytest.mark.parametrize(("ranges", "lengths"), [(True, True), (True, False), (False, True), (False, False)])
def test_http_complies(check, data, ranges, lengths):
    with Site(data, ranges, lengths) as site:
        check(Store("http", {}, site.host), at_least=12)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archive_complies(check, data, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "data", kind, data)
    check(Store(kind.removeprefix("gz"), {"fo": archive}), at_least=13)


def test_unknown_filesystem_with_directories_complies(check, tmp_path):
    """Arrow's wrapper, which also serves HDFS, here on local files."""
    pytest.importorskip("pyarrow")
    (module := tmp_path / "provider.py").write_text(
        "import pyarrow.fs, tffs\nfrom fsspec.implementations.arrow import ArrowFSWrapper\n"
        "tffs.register('lake', ArrowFSWrapper(pyarrow.fs.LocalFileSystem()))"
    )
    check(Store("local", {}, str(tmp_path)), "--import", str(module), "-k", f"not ({COSTLY})", at_least=280)


def test_unknown_object_store_complies(check):
    store = Store("buckets", {}, "bucket")
    check(store, "--import", "tests.plugins.fsspec.fakes", "-k", f"{ONE_PROCESS} and not ({COSTLY})", at_least=260)


@pytest.mark.stress
def test_cached_sftp_complies(check, sftp, tmp_path, roomy_disk):
    options = {"target_protocol": "sftp", "target_options": sftp.options, "cache_storage": str(tmp_path / "cache")}
    check(Store("filecache", options, sftp.base), at_least=300)
