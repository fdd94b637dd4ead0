"""The rules of a copy, at whichever door it begins."""

import io
import os
import pathlib
import signal
import subprocess
import sys
import threading
import time

import pytest

import tffs
from tests.files.places import files_in, folder_with, held, once
from tests.support.fault_proxy import FaultProxy
from tests.support.schemes import noise
from tests.support.stores import failing
from tests.testing.sound_plugins import Cloud
from tffs.cli import main
from tffs.files import bulk


def test_a_source_that_is_rewritten_is_not_published(fs, tmp_path):
    fs.pipe_file("model", b"good")
    (source := tmp_path / "model").write_bytes(noise(9 << 20))

    class Rewriting:
        def set_size(self, size):
            pass

        def relative_update(self, count):
            source.write_bytes(b"new")

    with pytest.raises(OSError, match="changed while it was being copied"):
        fs.put_file(source, "model", callback=Rewriting())
    assert held(fs) == {"model": b"good"}


def test_an_object_that_is_replaced_is_not_published(objects, tmp_path):
    objects.objects["model"] = bytes(9 << 20)
    once(objects, ["read"], "model", lambda: objects.objects.update(model=bytes(10 << 20)))
    assert main(["cp", "lake://model", str(folder_with(tmp_path, {"model": b"good"}))]) == 1
    assert files_in(tmp_path) == {"model": b"good"}


@pytest.mark.parametrize("door", ["update", "mv", "sync"])
def test_what_could_lose_data_starts_from_the_store_and_not_the_cache(bind, tmp_path, roomy_disk, door):
    class Cached(Cloud):
        __tffs_cache__ = {"directory": tmp_path / "cache"}  # noqa: RUF012

    bind("lake", store := Cached())
    store.put("d/a", io.BytesIO(b"old"))
    fs = tffs.filesystem("lake")
    assert fs.cat_file("d/a") == b"old"
    store.put("d/a", io.BytesIO(b"new rows"))
    if door == "update":
        with fs.open("d/a", "r+b") as file:
            file.write(b"N")
        assert store.get("d/a")[0] == b"New rows"
    else:
        assert main([door, "lake://d/a", str(tmp_path / "a")]) == 0
        assert (tmp_path / "a").read_bytes() == b"new rows"


@pytest.mark.parametrize("prefix", ["", "local://"])
def test_each_thing_that_is_no_file_is_named_and_the_rest_is_copied(fs, tmp_path, prefix, capsys):
    tree = folder_with(tmp_path, {"a": b"1", "d/b": b"2"})
    os.mkfifo(tree / "pipe")
    for name, leads_to in {"broken": "absent", "loop": "loop", "endless": "/dev/zero", "d/up": ".."}.items():
        (tree / name).symlink_to(leads_to)
    assert main(["cp", "-r", f"{prefix}{tree}", "lake://t"]) == 1
    named = {line.split(": ")[1].removeprefix(f"{prefix}{tree}/") for line in capsys.readouterr().err.splitlines()}
    assert named == {"pipe", "broken", "loop", "endless", "d/up"}
    assert held(fs) == {"t/a": b"1", "t/d/b": b"2"}


@pytest.mark.parametrize("source", ["d", "d/*"])
def test_a_key_below_a_file_is_named(objects, tmp_path, source):
    objects.objects.update({"d/a": b"1", "d/a/b": b"2", "d/z": b"3"})
    with pytest.raises(OSError, match=r"below a file: 'lake://d/a/b'"):
        tffs.filesystem("lake").get(source, str(tmp_path / "copy"), recursive=True)
    assert files_in(tmp_path / "copy") == {"a": b"1", "z": b"3"}


def test_staged_only_warns_of_a_key_that_no_path_can_name(objects, caplog):
    objects.objects.update({"d/a": b"1", "d/x//y": b"2"})
    with tffs.staged("lake://d") as path:
        assert files_in(pathlib.Path(path)) == {"a": b"1"}
    assert "lake://d/x//y" in caplog.text


def test_a_file_and_a_directory_never_replace_each_other(fs, tmp_path):
    fs.pipe(files := {"t/a/inner": b"1", "t/b": b"2"})
    with pytest.raises(OSError, match=r"(?s)(?=.*t/a)(?=.*t/b/c)"):
        fs.put(f"{folder_with(tmp_path, {'a': b'3', 'b/c': b'4', 'd': b'5'})}/", "t", recursive=True)
    assert held(fs) == files | {"t/d": b"5"}


def test_an_outage_is_not_waited_out_for_every_file(objects, tmp_path):
    tried = []
    objects.fault = lambda method, key: method == "put" and (tried.append(key), failing()(method, key))
    with pytest.raises(ConnectionError, match="199 more failed"):
        tffs.sync(folder_with(tmp_path, {str(number): b"1" for number in range(200)}), "lake://t")
    assert len(tried) <= 2 * bulk.WIDTH


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o755])
@pytest.mark.parametrize("door", ["pipe", "staged", "sync"])
def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path, door, mode):
    (folder_with(tmp_path, {"v1": b"old", "new": b"new"}) / "v1").chmod(mode)
    (link := tmp_path / "latest").symlink_to("v1")
    if door == "pipe":
        tffs.filesystem("local").pipe_file(link, b"new")
    elif door == "sync":
        tffs.sync(tmp_path / "new", link)
    else:
        with tffs.staged(f"local://{link}", "w") as path:
            pathlib.Path(path).write_bytes(b"new")
    assert (link.is_symlink(), link.stat().st_mode & 0o777) == (True, mode)
    assert files_in(tmp_path) == dict.fromkeys(["v1", "new", "latest"], b"new")


def test_a_link_is_kept_by_a_store_that_cannot_say_where_it_leads(directories, monkeypatch):
    monkeypatch.setattr(directories, "__tffs_real_path__", None, raising=False)
    (fs := tffs.filesystem("lake")).pipe_file("v1", b"old")
    (link := pathlib.Path("/", fs._at("").store.root, "latest")).symlink_to("v1")
    fs.pipe_file("latest", b"new")
    assert (link.is_symlink(), held(fs)) == (True, {"v1": b"new", "latest": b"new"})


def test_a_uri_as_pathlib_spells_it_is_that_uri(fs, tmp_path, monkeypatch):
    monkeypatch.chdir(folder_with(tmp_path, {"f": b"1"}))
    assert main(["cp", "f", "lake:/a"]) == main(["cp", "f", "./lake:/b"]) == main(["cp", "f", "other:/c"]) == 0
    with tffs.staged(pathlib.Path("lake://d") / "e", "w") as path:
        pathlib.Path(path).write_bytes(b"2")
    fs.pipe_file(pathlib.Path("lake://g"), b"3")
    with pytest.raises(ValueError, match="local path is needed"):
        fs.get("a", "lake://h")
    assert held(fs) == {"a": b"1", "d/e": b"2", "g": b"3"}
    assert set(files_in(tmp_path)) == {"f", "lake:/b", "other:/c"}


def test_a_dash_is_standard_input_or_output(fs, monkeypatch, capfdbinary):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data := noise(5 << 20))))
    assert main(["cp", "-", "lake://d/a"]) == main(["cp", "lake://d/a", "-"]) == 0
    assert capfdbinary.readouterr().out == data
    assert main(["cp", "-", "lake://d"]) == main(["cp", "-", "lake://new/"]) == 1
    assert fs.find("") == ["d/a"]


def test_a_pipe_that_the_user_names_is_read_and_written(fs, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[b"1"], daemon=True).start()
    assert main(["cp", str(pipe), "lake://a"]) == 0
    threading.Thread(target=main, args=[["cp", "lake://a", str(pipe)]], daemon=True).start()
    assert (pipe.read_bytes(), pipe.is_fifo()) == (b"1", True)


@pytest.mark.parametrize("method", ["put", "get", "copy", "cat", "pipe", "rm", "glob"])
def test_a_bulk_call_makes_about_one_request_for_each_file(bind, tmp_path, method):
    files = {f"d/{number // 10}/{number}/f": b"1" for number in range(100)}
    bind("lake", store := Cloud())
    for name, content in files.items():
        store.put(name, io.BytesIO(content))
    fs, local = tffs.filesystem("lake"), folder_with(tmp_path, files)
    tffs.stats(reset=True)
    {
        "put": lambda: fs.put(str(local / "d"), "e", recursive=True),
        "get": lambda: fs.get("d", str(local / "e"), recursive=True),
        "copy": lambda: fs.copy("d", "e", recursive=True),
        "cat": lambda: fs.cat("d/**/f"),
        "pipe": lambda: fs.pipe(files),
        "rm": lambda: fs.rm("d/*/*/f"),
        "glob": lambda: fs.glob("d/**/f"),
    }[method]()
    requests = sum(row["requests"] for row in tffs.stats()["lake"].values())
    assert requests <= (0 if method in ("rm", "glob") else 100) + 30


@pytest.mark.parametrize("method", ["get", "cat"])
def test_a_bulk_call_reads_in_parallel(fs, store, tmp_path, method):
    fs.pipe({f"d/{number}": b"1" for number in range(4)})
    everyone = threading.Barrier(4, timeout=60)
    store.fault = lambda called, _: called in ("read", "open_reader") and everyone.wait()
    fs.get("d/*", f"{tmp_path}/") if method == "get" else fs.cat("d/*")
    assert not everyone.broken


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_open_upload_even_if_its_start_is_unanswered(minio, tmp_path, number):
    bucket, has_begun = minio.new_bucket(), threading.Event()

    def answer_late(exchange):
        reply = exchange.forward()
        has_begun.set()
        time.sleep(0.5)
        exchange.answer(reply)

    folder_with(tmp_path, {"a": bytes(40 << 20), "b": bytes(40 << 20)})
    with FaultProxy(minio.port) as proxy:
        proxy.inject(answer_late, on="CreateMultipartUpload", times=2)
        process = _command("cp", "-r", tmp_path, f"s3://{bucket}/t", env=dict.fromkeys(minio.env, proxy.url))
        assert has_begun.wait(120)
        process.send_signal(number)
        assert process.wait(120) == 128 + number
    for name in "ab":
        assert not minio.client.list_multipart_uploads(Bucket=bucket, Prefix=f"t/{name}").get("Uploads")
    assert not minio.client.list_objects_v2(Bucket=bucket).get("Contents")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_fragment_in_a_real_directory(tmp_path, number):
    process = _command("cp", "-", folder_with(tmp_path, {"a": b"old"}) / "a", stdin=subprocess.PIPE)
    with process.stdin:
        process.stdin.write(bytes(9 << 20))
        process.send_signal(number)
        assert process.wait(120) == 128 + number
    assert files_in(tmp_path) == {"a": b"old"}


@pytest.mark.slow
def test_a_signal_that_interrupts_no_read_still_ends_a_copy_from_a_silent_pipe(tmp_path):
    """A signal that goes to another thread is like one that comes just before the read."""
    program = """if True:
        import signal, sys, threading
        from tffs.cli import main
        threading.Timer(2, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM)).start()
        sys.exit(main())"""
    with subprocess.Popen([sys.executable, "-c", program, "cp", "-", tmp_path / "a"], stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 128 + signal.SIGTERM
    assert files_in(tmp_path) == {}


def _command(*words, env=None, **options):
    return subprocess.Popen([sys.executable, "-m", "tffs", *words], env=os.environ | (env or {}), **options)
