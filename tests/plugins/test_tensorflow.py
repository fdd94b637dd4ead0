"""Training, copying, forking and exiting in real TensorFlow, with every scheme set up by a config file."""

import dataclasses
import itertools
import json
import shutil
import zipfile

import paramiko
import pytest

from tests.plugins.servers import Store
from tests.plugins.web import Site
from tests.support.processes import run_python
from tests.support.schemes import Scheme, write_config

RECORDS = 700


@dataclasses.dataclass
class Job:
    stores: dict
    plan: dict
    results: dict
    stderr: str


def home_that_knows(store, folder):
    """A home directory whose known_hosts has the key of an SFTP store."""
    host, port = store.options["host"], store.options["port"]
    with paramiko.Transport((host, port)) as transport:
        transport.start_client(timeout=60)
        key = transport.get_remote_server_key()
    (folder / ".ssh").mkdir(parents=True)
    (folder / ".ssh/known_hosts").write_text(f"[{host}]:{port} {key.get_name()} {key.get_base64()}\n")
    return str(folder)


def run_job(folder, stores):
    import tensorflow as tf

    (data := folder / "data").mkdir()
    with tf.io.TFRecordWriter(str(data / "records")) as writer:
        for index in range(RECORDS):
            writer.write(str(index).encode() * 400)
    with zipfile.ZipFile(folder / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(data / "records", "records")
    archives = {
        "zip": Store("zip", {"fo": str(folder / "data.zip")}),
        "tar": Store("tar", {"fo": shutil.make_archive(folder / "data", "gztar", data)}),
    }
    with Site(data) as site, Site(data, ranges=False, lengths=False) as plain:
        plan = {
            "writable": {name: f"{name}://{store.base}" for name, store in stores.items()} | {"native": f"{folder}/to"},
            "read_only": {
                "native": str(data / "records"),
                "http": f"http://{site.host}/records?signature=a%2fb",
                "http without ranges": f"http://{plain.host}/records",
                "zip": "zip://records",
                "tar": "tar://records",
            },
            "train": [name for name in stores if name != "ftp"],
        }
        result = run_python(
            "import runpy; runpy.run_module('tests.plugins.job', run_name='__main__', alter_sys=True)",
            json.dumps(plan),
            env={
                "TFFS_CONFIG": write_config(folder / "tffs.toml", stores | archives),
                "HOME": home_that_knows(stores["sftp"], folder / "home"),
            },
            timeout=550,
        )
    return Job(stores, plan, json.loads(result.stdout), result.stderr)


@pytest.fixture(
    scope="module",
    params=[pytest.param("usual", marks=pytest.mark.every_version), pytest.param("with HDFS", marks=pytest.mark.hdfs)],
)
def job(request, tmp_path_factory, azurite, sftp_server, ftp_server):
    stores = {"az": azurite.store(), "sftp": sftp_server.fresh(), "ftp": ftp_server.fresh()}
    if request.param == "with HDFS":
        stores["webhdfs"] = request.getfixturevalue("hdfs_cluster")[0].fresh()
    return run_job(tmp_path_factory.mktemp("job"), stores)


def test_model_trains_from_and_checkpoints_to_each_store(job):
    expected = {"latest": "ckpt-3", "kept": ["ckpt-2.index", "ckpt-3.index"], "weights": [2, -3]}
    assert job.results["training"] == dict.fromkeys(job.stores.keys() - {"ftp"}, expected)


def test_dataset_reads_from_http_and_archives(job):
    assert job.results["records"] == dict.fromkeys(job.plan["read_only"], RECORDS)


def test_copy_works_between_any_two(job):
    pairs = itertools.product(job.plan["read_only"] | job.plan["writable"], job.plan["writable"])
    assert sorted(job.results["copies"]) == sorted(map(list, pairs))


def test_forked_child_reads_and_exits_and_leaves_the_parent_working(job):
    assert job.results["fork"] == [0, True]


def test_file_left_open_is_published_at_a_quiet_exit(job):
    assert {name: Scheme.on(store).read("unclosed") for name, store in job.stores.items()} == dict.fromkeys(
        job.stores, b"last words"
    )
    assert not [word for word in ("Traceback", "Unclosed", "Exception", "tffs") if word in job.stderr], job.stderr


def test_event_loop_can_still_look_up_a_host_at_exit():
    code = """
        import atexit, fsspec.asyn
        from tffs.plugins.fsspec.exit import keep_loop_working_at_exit

        loop = fsspec.asyn.get_loop()
        keep_loop_working_at_exit(loop)
        atexit.register(lambda: print(fsspec.asyn.sync(loop, loop.getaddrinfo, "127.0.0.1", 80)[0][4]))
    """
    assert run_python(code).stdout == "('127.0.0.1', 80)\n"
