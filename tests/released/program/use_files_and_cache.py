"""What commit d38c287 added: files outside TensorFlow, the cache, and further hooks, names, flags and variables."""

import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import fsspec
import pytest
import tensorflow as tf

import tffs
import tffs.testing

CASE = "write_creates_a_file"


def python(*arguments, code=0):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=400)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout


def command(*arguments, **keywords):
    return python("-m", "tffs", *arguments, **keywords)


def read(uri):
    return tf.io.read_file(uri).numpy()


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def s3(given, setenv, tmp_path):
    setenv(AWS_ENDPOINT_URL=given.s3)
    tffs.register("s3")
    return f"s3://{given.bucket}/{tmp_path.name}"


class Depot(tffs.ObjectStore):
    def __init__(self):
        self.reads, self.is_busy = 0, True

    def __tffs_endpoint__(self, path):
        return "the depot"

    def stat(self, key):
        if self.is_busy:
            self.is_busy = False
            raise tffs.StatusError(tffs.Code.UNAVAILABLE, "busy", retry_after=0.01)
        if key != "data/a":
            raise FileNotFoundError(key)
        return tffs.Stat(size=5, version="1")

    def read(self, key, offset, size):
        self.reads += 1
        tffs.report_waiting()
        tffs.report_progress(5)
        return b"hello"[offset : offset + size]

    def scan(self, prefix):
        return [("data/a", self.stat("data/a"))] if "data/a".startswith(prefix) else []


def test_staged(s3):
    with tffs.staged(f"{s3}/preset", "w") as path:
        Path(path).mkdir()
        Path(path, "config.json").write_text("{}")
    with tffs.staged(uri=f"{s3}/preset", mode="r") as path:
        assert Path(path, "config.json").read_text() == "{}"
    with tffs.staged("local/path") as path:
        assert path == "local/path"


def test_filesystem(s3):
    fs, top = pickle.loads(pickle.dumps(tffs.filesystem("s3"))), s3.removeprefix("s3://")
    assert isinstance(fs, fsspec.AbstractFileSystem)
    fs.pipe({f"{s3}/d/a": b"12345", f"{s3}/d/e/b": b"2"})
    with fs.open(f"{top}/d/a", "r+b", block_size=5, cache_type="none") as file:
        file.write(b"X")
    with fs.open(f"{top}/d/a", "a", encoding="utf-8") as file:
        file.write("6")
    assert fs.cat_file(f"{top}/d/a", 0, 2) + fs.cat_file(f"{top}/d/a", start=-1) == b"X26"
    assert fs.info(f"{top}/d/a").keys() >= {"name", "size", "type", "mtime", "version"}
    assert fs.ls(f"{top}/d", detail=False, refresh=True) == [f"{top}/d/a", f"{top}/d/e"]
    fs.copy(f"{top}/d", f"{top}/copy", recursive=True)
    fs.mv(f"{top}/copy", f"{top}/moved", recursive=True)
    fs.get(f"{top}/moved", "here", recursive=True)
    fs.put("here", f"{top}/back", recursive=True)
    assert fs.glob(f"{top}/back/**/b") == [f"{top}/back/e/b"]
    with pytest.raises(FileExistsError):
        fs.put_file("here/a", f"{top}/back/a", mode="create")
    fs.rm(f"{top}/*", recursive=True)
    assert fs.find(top) == []
    with pytest.raises(FileNotFoundError):
        fs.cat_file(f"{top}/d/a")
    with pytest.raises(tffs.RegistrationError):
        tffs.filesystem("nowhere")


def test_ls_cat_and_cp(s3):
    Path("data/e").mkdir(parents=True)
    Path("data/e/a").write_text("1")
    command("cp", "--recursive", "data", f"{s3}/data")
    command("cp", "-R", f"{s3}/data/.", "data/again")
    assert command("cat", "data/again/e/a") == "1"
    assert command("ls", "-r", f"{s3}/data") == "e/\ne/a\n"
    assert command("ls", "--long", "--recursive", "data/e").split()[0] == "1"
    command("cp", "data", "elsewhere", code=1)


def test_cache_and_its_counters():
    tffs.register("depot", depot := Depot())
    tffs.cache("depot://data", directory=os.path.abspath("cache"), max_size="1GB", ttl=600, prefetch=False)
    assert read("depot://data/a") == read("depot://data/a") == b"hello"
    assert depot.reads == 1
    assert tffs.stats()["depot"]["read"].keys() >= {"hits", "hit_bytes", "misses", "most_in_flight"}


def test_plugin_that_asks_to_be_cached():
    depot = Depot()
    depot.__tffs_cache__ = {"directory": os.path.abspath("own"), "ttl": 600}
    tffs.register("asks", depot)
    assert read("asks://data/a") == read("asks://data/a") == b"hello"
    assert depot.reads == 1


def test_plugin_that_lists_its_links():
    from tffs.plugins.local import Local

    class Linked(Local):
        def __tffs_links__(self, directory):
            return [(entry.name, entry.is_symlink()) for entry in os.scandir(f"/{directory}")]

    Path("kept/a").mkdir(parents=True)
    Path("tree").mkdir()
    Path("tree/link").symlink_to("../kept")
    tffs.register("linked", Linked, root=os.getcwd())
    tf.io.gfile.rmtree("linked://tree")
    assert Path("kept/a").exists()
    assert not Path("tree").exists()


def test_cache_commands_and_variables(s3, setenv):
    tf.io.write_file(f"{s3}/a", "content")
    command("cache", "warm", s3, "--max-size", "1GB", "--directory", "warmed")
    assert list(Path("warmed").glob("tffs-cache-v*/*"))
    assert "warmed" in command("cache", "info", "--directory", "warmed")
    Path("tffs.toml").write_text(f'[[caches]]\nprefix = "{s3}/b"\ndirectory = "warmed"\nmax_size = "1GB"\nttl = 5\n')
    setenv(TFFS_CONFIG="tffs.toml", TFFS_CACHE=s3, TFFS_CACHE_DIR="other")
    setenv(TFFS_PATCHES="off", TFFS_SWITCH_INTERVAL="off")
    command("cache", "clear")
    assert command("cat", f"{s3}/a") == "content"
    assert list(Path("other").glob("tffs-cache-v*/*"))


def test_further_ways_to_name_a_plugin(s3):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("train/a", "zipped")
    tffs.filesystem("s3").put_file("a.zip", f"{s3}/a.zip")
    tffs.register("chained", f"zip://train::{s3}/a.zip")
    tffs.register("named", "tffs.plugins.local:Local", root=Path())
    tffs.register("made", lambda: fsspec.filesystem("zip", fo="a.zip"))
    assert read("chained://a") == read("made://train/a") == b"zipped"
    assert tf.io.gfile.listdir("named://") == ["a.zip"]


def test_hadoop_names_for_azure(given):
    azure = given.azure
    for scheme in ("abfs", "abfss", "wasb", "wasbs"):
        tffs.register(scheme, connection_string=azure["connection"])
        tf.io.write_file(uri := f"{scheme}://{azure['container']}/{scheme}", scheme)
        assert read(uri) == scheme.encode()


def test_check_and_bench_flags():
    Path("known.txt").write_text(f"{CASE}  # A comment.\n")
    outage = ["--stop-store", "true", "--start-store", "true"]
    command("check", "memory://", "-k", CASE, "--exitfirst", "--known-failures", "known.txt", *outage)
    assert json.loads(command("bench", "memory://", "--size", "1", "--files", "2", "--json"))
    pytest_ = ["-m", "pytest", "-q", "-k", CASE, "--tffs-uri", "memory://", "--tffs-known-failures", "known.txt"]
    assert "1 passed" in python(*pytest_)
    assert callable(tffs.testing.suite("memory://", known_failures="known.txt", stop_store="true", start_store="true"))
