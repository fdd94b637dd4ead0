"""`tffs ls`, `tffs cat` and `tffs cp`."""

import os
import pty
import subprocess
import sys
import termios
import threading

import pytest

import tffs
from tests.support.processes import run_python
from tests.support.schemes import noise
from tests.support.stores import failing
from tffs.cli import main

TREE = {"a[1]": b"odd", "a1": b"plain", "d/é %20#?": b"\xff\x00", "d/none": b""}


@pytest.fixture
def command(capfdbinary):
    def run(*words, code=0):
        assert main(list(map(str, words))) == code
        output = capfdbinary.readouterr()
        assert code or not output.err  # Without a terminal there is no progress bar.
        return output.err.decode() if code else output.out

    return run


@pytest.fixture
def tree(tmp_path):
    for directory in ("d", "empty"):
        (tmp_path / "tree" / directory).mkdir(parents=True)
    for name, content in TREE.items():
        (tmp_path / "tree" / name).write_bytes(content)
    return tmp_path / "tree"


@pytest.fixture(params=["s3", "objects", "local"])
def top(request, bind, tmp_path):
    if request.param == "s3":
        minio = request.getfixturevalue("minio")
        bind("s3", "s3", endpoint_url=minio.url)
        return f"s3://{minio.new_bucket()}"
    if request.param == "objects":
        request.getfixturevalue("objects")
        return "lake://top"
    return tmp_path / "top"


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_tree_goes_up_across_and_down_unchanged(command, top, tree, tmp_path):
    command("cp", "-r", tree, f"{top}/one")
    command("cp", "-r", f"{top}/one", f"{top}/two")
    command("cp", "-r", f"{top}/two/", tmp_path / "back")
    assert contents(tmp_path / "back") == contents(tree)
    assert command("cat", f"{top}/two/a[1]") == b"odd"
    assert command("ls", f"{top}/two") == b"a1\na[1]\nd/\nempty/\n"
    assert command("ls", "-r", f"{top}/two").decode() == "a1\na[1]\nd/\nd/none\nd/é %20#?\nempty/\n"
    size, *_, name = command("ls", "-l", f"{top}/two/a1").split()
    assert (size, name) == (b"5", b"a1")


def test_a_directory_receives_the_source_under_its_name(command, top, tree):
    command("cp", tree / "a1", f"{top}/into/")
    command("cp", tree / "a[1]", f"{top}/into")
    command("cp", "-r", tree / "empty", f"{top}/into")
    command("cp", "-r", f"{tree}/d/.", f"{top}/into")
    assert command("ls", f"{top}/into").decode() == "a1\na[1]\nempty/\nnone\né %20#?\n"


def test_mistakes_get_one_line_and_change_nothing(command, top, tree):
    command("cp", "-r", tree, f"{top}/t")
    before = command("ls", "-r", top)
    for words, message in [
        (("ls", f"{top}/t/a*"), "no such file"),
        (("cat", f"{top}/t/d"), "is a directory"),
        (("cp", f"{top}/t", f"{top}/u"), "add -r"),
        (("cp", "-r", f"{top}/t", f"{top}/t/d"), "into itself"),
        (("cp", "-r", f"{top}/t/d", f"{top}/t/a1"), "is a file"),
        (("ls", "s4://bucket"), "nothing provides s4://"),
    ]:
        (line,) = command(*words, code=1).splitlines()
        assert message in line.lower()
    command("cp", f"{top}/t/a1", f"{top}/t/a1")
    assert (command("ls", "-r", top), command("cat", f"{top}/t/a1")) == (before, b"plain")


@pytest.mark.parametrize("prefix", ["", "local://"])
def test_a_source_that_fails_halfway_leaves_the_target(command, bind, tmp_path, prefix):
    class BreaksLater(tffs.ObjectStore):
        def stat(self, key):
            return tffs.Stat(size=20 << 20)

        def read(self, key, offset, size):
            if offset + size > 10 << 20:
                raise ConnectionError("down")
            return bytes(size)

    bind("lake", BreaksLater, retries=0)
    (tmp_path / "a").write_text("old")
    assert "down" in command("cp", "lake://a", f"{prefix}{tmp_path}/a", code=1)
    assert contents(tmp_path) == {"a": b"old"}


def test_a_folder_that_cannot_be_listed_fails_the_copy(command, directories, tmp_path):
    tffs.filesystem("lake").pipe({"d/a": b"1", "d/secret/b": b"2"})
    directories.fault = failing(PermissionError, "listdir", "d/secret")
    assert "lake://d/secret" in command("cp", "-r", "lake://d", tmp_path / "copy", code=1)
    assert contents(tmp_path / "copy") == {"a": b"1"}


@pytest.mark.parametrize("prefix", ["", "local://"])
def test_links_in_a_circle_are_an_error(command, tree, tmp_path, prefix):
    for name in ("one", "two"):
        (tree / name).symlink_to(".")
    assert "symbolic links" in command("cp", "-r", f"{prefix}{tree}", tmp_path / "copy", code=1)


def test_files_are_copied_in_parallel(command, objects, tree):
    everyone = threading.Barrier(len(TREE), timeout=60)
    objects.fault = lambda method, key: method == "put" and not key.endswith("/") and everyone.wait()
    command("cp", "-r", tree, "lake://t")
    assert {key: data for key, data in objects.objects.items() if key[-1] != "/"} == {f"t/{n}": TREE[n] for n in TREE}


def test_a_replaced_local_file_keeps_its_mode_and_its_links(command, tree):
    (tree / "a1").chmod(0o600)
    (tree / "link").symlink_to("a1")
    command("cp", tree / "a[1]", tree / "link")
    assert ((tree / "a1").read_bytes(), (tree / "a1").stat().st_mode & 0o777) == (b"odd", 0o600)


def test_the_commands_do_not_import_tensorflow(minio, tree):
    program = """
        import sys
        from tffs.cli import main
        local, uri = sys.argv[1:]
        assert main(["cp", local, uri]) == main(["ls", uri]) == main(["cat", uri]) == 0
        assert "tensorflow" not in sys.modules
    """
    assert run_python(program, tree / "a1", f"s3://{minio.new_bucket()}/a", env=minio.env).stdout == "a\nplain"


def test_a_terminal_gets_a_progress_bar(tree):
    screen, terminal = pty.openpty()
    if hasattr(termios, "tcsetwinsize"):
        termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([sys.executable, "-m", "tffs", "cp", "-r", tree, "memory://t"], stderr=terminal, check=True)
    assert b"100%" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


def test_cat_into_a_pipe_that_closes_is_quiet(tmp_path):
    (tmp_path / "a").write_bytes(noise(1 << 20))
    words = [sys.executable, "-m", "tffs", "cat", f"local://{tmp_path}/a"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert process.stderr.read() == b""
