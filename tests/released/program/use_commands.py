"""Each command, flag and `TFFS_*` variable, and the pytest plugin, as the release's docs describe them."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tffs
import tffs.testing
from tffs.plugins.memory import Memory

CASE = "write_creates_a_file"


def python(*arguments, code=0, executable=sys.executable):
    result = subprocess.run([executable, *map(str, arguments)], capture_output=True, text=True, timeout=400)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout


def command(*arguments, **keywords):
    return python("-m", "tffs", *arguments, **keywords)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch, setenv):
    monkeypatch.chdir(tmp_path)
    setenv(TMPDIR=tmp_path)


def test_version():
    assert python("--version", executable=Path(sys.executable).with_name("tffs")).startswith("tffs ")


def test_new_pack_and_check_the_result(given, setenv):
    setenv(**given.pip)
    command("new", "wheeled")
    shutil.unpack_archive(Path(__file__).parents[1] / "samples/packed-wheel.zip", "wheel")  # An earlier result.
    command("pack", "wheeled", "--format", "wheel", "-o", "wheel")
    assert len(list(Path("wheel").glob("*.whl"))) == 2

    target = ["--python-version", "3.12", "--platform", "manylinux_2_28_aarch64"]
    command("pack", "wheeled", "--format", "bundle", "--output", "bundle", *target)
    manifest = json.loads(Path("bundle/manifest.json").read_text())
    assert manifest.keys() >= {"format_version", "format", "name", "version", "schemes", "tffs", "contents"}
    assert (manifest["python"], manifest["platform"]) == ("3.12", "linux-aarch64")
    assert Path("bundle/requirements.txt").exists()

    setenv(CC="cc")
    command("pack", "wheeled", "--format", "so", "-o", "so")
    command("check", "wheeled://a", "--driver", "tensorflow", "--load", "so/libtffs_wheeled.so", "-k", CASE)

    Path("host.c").write_text(
        "#include <dlfcn.h>\nint main(void) { void *info[8] = {0};"
        '((void (*)(void *))dlsym(dlopen("so/libtffs_wheeled.so", RTLD_NOW), "TF_InitPlugin"))(info); }'
    )
    subprocess.run(["cc", "host.c", "-o", "host", "-ldl"], check=True)
    setenv(TFFS_LIBPYTHON="/nowhere/libpython.so")
    assert "/nowhere/libpython.so" in subprocess.run(["./host"], capture_output=True, text=True).stderr


def test_check():
    Path("provider.py").write_text("import tffs\ntffs.register('mine', 'memory')")
    flags = ["--driver", "abi", "--import", "provider.py", "--timeout", "200", "--junit", "out.xml", "--json"]
    report = json.loads(command("check", "mine://a", *flags, "-k", f"{CASE} and contract"))
    (result,) = report["results"]
    assert result.keys() >= {"case", "uri", "outcome", "message", "area", "driver", "seconds"}
    assert (result["case"], result["outcome"], report["errors"]) == (CASE, "passed", [])
    assert len(ElementTree.parse("out.xml").findall(".//testcase")) == 1
    command("check", "memory://", "-k", "no_such_case", code=2)


@pytest.fixture(scope="module")
def scratch():
    return "memory://scratch"


# The test that runs this program picks one case of each.
test_suite_on_a_uri = tffs.testing.suite("demo://", plugin=Memory, options={}, driver="abi", timeout=200)
test_suite_on_a_fixture = tffs.testing.suite(fixture="scratch", imports=["json"], libraries=[])


def test_pytest_flags():
    pytest_ = ["-m", "pytest", "-q", "-k", CASE, "--tffs-uri", "memory://", "--tffs-import", "json"]
    assert "1 passed" in python(*pytest_, "--tffs-driver", "abi")
    Path("plugin.so").touch()
    assert CASE in python(*pytest_, "--tffs-driver", "tensorflow", "--tffs-load", "plugin.so", "--collect-only")


def test_schemes_doctor_and_their_variables(setenv):
    Path("tffs.toml").write_text(f'[schemes.here]\nplugin = "local"\nroot = "{os.getcwd()}"\n')
    setenv(TFFS_CONFIG="tffs.toml", TFFS_SCHEMES="here,memory")
    assert "here://" in command("schemes")
    schemes = json.loads(command("schemes", "--json"))["schemes"]
    assert [row["scheme"] for row in schemes] == ["here", "memory"]
    assert schemes[0].keys() >= {"scheme", "origin", "plugin", "abilities", "problem"}
    report = json.loads(command("doctor", "here://tffs.toml", "--json"))
    assert report["ok"] is True
    for check in report["checks"]:
        assert check.keys() >= {"check", "status", "message", "remedy"}
        assert check["status"] in ("ok", "warning", "skipped")


def test_log_and_buffer_variables(setenv, caplog):
    import tensorflow as tf

    setenv(TFFS_LOG="debug", TFFS_BUFFER_MB="64")
    tffs.register("logged", "memory")
    tf.io.write_file("logged://a/b", "content")
    assert "logged://a/b" in caplog.text
    setenv(TFFS_BUFFER_MB="much")
    with pytest.raises(tffs.RegistrationError, match="TFFS_BUFFER_MB"):
        tffs.register("logged", "memory")


def test_run_and_autoload():
    is_hooked = ["-c", "import sys; sys.exit(42 if 'tffs_autoload' in sys.modules else 0)"]
    command("run", "--", sys.executable, *is_hooked, code=42)
    command("run", "--", "no-such-program", code=127)

    venv.create("environment", symlinks=True)
    executable = os.path.abspath("environment/bin/python")
    (site,) = Path("environment").glob("lib/python*/site-packages")
    (site / "outer.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    command("autoload", "on", executable=executable)
    python(*is_hooked, executable=executable, code=42)
    command("autoload", "off", executable=executable)
    python(*is_hooked, executable=executable, code=0)
