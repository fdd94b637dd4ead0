"""Python's own file functions after `tffs.patch_stdlib`. It cannot be undone, so each test has its own process."""

import gzip
import os
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

from tests.support.processes import CHECKOUT, run_python

pytestmark = pytest.mark.every_version

ORDINARY_CODE = (Path(__file__).with_name("programs") / "ordinary_code.py").read_text()

LAKE = """
import glob, gzip, os, pathlib, shutil, sys
import tffs
from tests.support.stores import Objects, failing
from tffs.schemes import available, registry

class Dated(Objects):
    def stat(self, key):
        return tffs.Stat(size=super().stat(key).size, version=str(hash(self.objects[key])), mtime=1.0)

def bind(plugin, **keywords):
    available.used_early["lake"] = registry.prepare("lake", plugin, {"retries": 0, **keywords}, origin="test")

def failure(step):
    try:
        step()
    except Exception as error:
        return error

bind(store := Dated())
"""


@pytest.fixture
def run(tmp_path):
    """Run a program that has `lake://`, and check that it leaves nothing in its working directory."""
    (working := tmp_path / "working").mkdir()

    def run(code, *arguments, check=True, patches="all", **env):
        env |= {"PYTHONPATH": str(CHECKOUT), "TFFS_PATCHES": patches}
        return run_python(LAKE + textwrap.dedent(code), *arguments, env=env, cwd=working, check=check)

    yield run
    assert list(working.iterdir()) == []


@pytest.mark.slow
def test_ordinary_code_gives_the_same_results_everywhere(run, tmp_path, minio):
    def results(name, top, before="", **env):
        (local := tmp_path / name).mkdir()
        return run(before + ORDINARY_CODE, top, local, patches="on", **env).stdout.splitlines()

    expected = results("control", tmp_path / "top", "tffs.patch_stdlib = tuple\n")
    assert len(expected) > 100
    found = {
        "patched": results("patched", tmp_path / "other"),
        "objects": results("objects", "lake://top/run"),
        "directories": results("directories", "lake://run", f"bind('local', root={str(tmp_path)!r})\n"),
        "s3": results("s3", f"s3://{minio.new_bucket()}/run", AWS_ENDPOINT_URL=minio.url),
    }
    pairs = [(name, *pair) for name, lines in found.items() for pair in zip(lines, expected, strict=True)]
    assert not "\n".join(f"{name}: {line}, and not {wanted}" for name, line, wanted in pairs if line != wanted)


def test_an_outage_is_not_taken_for_absence(run):
    run("""
        from os.path import exists, isdir, isfile, lexists
        (top := pathlib.Path("lake://top")).joinpath("deep/a").write_text("a")
        walkers = [lambda: list(os.walk(top)), lambda: glob.glob(f"{top}/*/*"), lambda: list(top.rglob("a"))]
        store.fault = failing(containing="deep")
        asks = [lambda ask=ask: ask(top / "deep") for ask in (exists, isdir, isfile, lexists, pathlib.Path.exists)]
        for step in (*walkers, *asks, lambda: glob.glob(f"{top}/deep/a"), lambda: open(top / "deep/a", "a")):
            assert isinstance(failure(step), ConnectionError), step
    """)


def test_what_a_store_cannot_do_raises(run):
    run("""
        open("lake://a", "w").close()
        for function, second in [(os.chmod, 0), (os.symlink, "b"), (os.open, 0)]:
            assert "cannot do this for a URI" in str(failure(lambda: function("lake://a", second)))
        bind(store, read_only=True)
        assert isinstance(failure(lambda: open("lake://a", "w")), PermissionError)
        assert os.access("lake://a", os.R_OK) and not os.access("lake://a", os.W_OK)
    """)


def test_other_paths_are_left_as_they_were(run):
    run("""
        import pickle
        for top in ("./lake:", "unknown:", "file:"):
            os.makedirs(f"{top}//a")
            open(f"{top}//a/b", "w").close()
        assert os.stat("lake:/a/b", dir_fd=os.open(".", os.O_RDONLY))
        assert str(pathlib.Path("unknown://a")) == "unknown:/a"
        for top in ("./lake:", "unknown:", "file:"):
            shutil.rmtree(top)
        assert store.objects == {}
        assert type("Holder", (), {"stat": os.stat})().stat(".") and os.stat in os.supports_dir_fd
        assert all(pickle.loads(pickle.dumps(each)) is each for each in (open, os.stat, os.path.exists, shutil.move))
    """)


@pytest.mark.parametrize(("ending", "code", "old"), [("", 0, "new"), ("raise ValueError", 1, "old")])
def test_files_that_are_open_at_exit_are_stored(run, tmp_path, ending, code, old):
    for name in ("old", "log"):
        (tmp_path / name).write_text("old")
    program = f"""
        bind("local", root=sys.argv[1])
        files = [open("lake://old", "w"), open("lake://new", "w"), open("lake://log", "a")]
        if not os.fork():
            sys.exit()
        os.wait()
        files.append(gzip.open("lake://zip", "wt"))
        for file in files:
            file.write("new")
        {ending}
    """
    assert run(program, tmp_path, check=False).returncode == code
    assert [(tmp_path / name).read_text() for name in ("old", "new", "log")] == [old, "new", "oldnew"]
    assert gzip.decompress((tmp_path / "zip").read_bytes()) == b"new"


def test_a_local_variable_is_stored_when_its_function_returns(run):
    run("""
        import gc
        gc.disable()
        def save():
            file = open("lake://top/a", "w")
            file.flush()
            os.makedirs("lake://top/b")
            assert not os.path.exists("lake://top/c") and not pathlib.Path("lake://top/c").exists()
            file.write("text")
        save()
        assert store.objects["top/a"] == b"text"
    """)


def test_a_failure_in_a_with_block_keeps_the_old_file_and_says_so(run):
    result = run("""
        import contextlib
        for name, mode, error in [("a", "w", ValueError), ("b", "a", ValueError), ("c", "w", SystemExit)]:
            store.objects[name] = b"old"
            with contextlib.suppress(error), open(f"lake://{name}", mode) as file:
                file.write("new")
                raise error
        assert store.objects == {"a": b"old", "b": b"oldnew", "c": b"new"}
    """)
    assert result.stderr.count("keeps its old content") == 1


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("file = open(uri, 'w')", 120),
        ("open(uri, 'w').write('a')", 120),
        ("open(uri, 'w').write('a'); store.fault = None; open(uri, 'a').close()", 120),
        ("open(uri, 'w').write('a'); store.fault = None; open(uri, 'w').close()", 0),
        ("assert failure(open(uri, 'w').close)", 0),
        ("file = gzip.open(uri, 'wb')", 120),
    ],
)
def test_a_loss_that_no_exception_could_report_fails_the_job(run, code, status):
    result = run(f"uri = 'lake://lost'; store.fault = failing(method='put')\n{code}", check=False)
    assert result.returncode == status and "lake://lost" in result.stderr


def test_tffs_run_patches_a_program_that_never_imports_tffs():
    program = "open('memory://a', 'w').write('text'); print(open('memory://a').read())"
    code = "import sys, tffs.cli; tffs.cli.main()"
    assert run_python(code, "run", "--", sys.executable, "-c", program, env={"TFFS_PATCHES": "all"}).stdout == "text\n"


@pytest.mark.stress
@pytest.mark.parametrize("name", ["test_os", "test_shutil", "test_pathlib", "test_glob"])
def test_cpythons_own_tests_pass_as_before(name, tmp_path):
    """Many builds of Python leave these tests out. PYTHON_WITH_TESTS names one of the same version that has them."""
    python = os.environ.get("PYTHON_WITH_TESTS", sys.executable)
    if run_python(f"import test.{name}", python=python, check=False, cwd=tmp_path).returncode:
        pytest.skip(f"{python} has no test.{name}; set PYTHON_WITH_TESTS")

    def outcome(before):
        program = f"""
            import sys
            sys.path.append({sysconfig.get_path("purelib")!r})
            {before}
            import unittest
            result = unittest.main("test.{name}", argv=["test"], exit=False).result
            print("\\nOUTCOME", result.testsRun, sorted(case.id() for case, _ in result.failures + result.errors))
        """
        result = run_python(program, python=python, cwd=tmp_path, env={"PYTHONPATH": str(CHECKOUT)})
        return result.stdout.partition("OUTCOME")[2].split()

    expected = outcome("")
    assert int(expected[0]) > 10
    assert outcome("import tffs; tffs.integrations.stray_folders.watch(); tffs.patch_stdlib()") == expected
