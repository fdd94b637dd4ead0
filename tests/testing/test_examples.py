"""The example plugins, and the one that `tffs new` makes."""

import contextlib
import os
import runpy
import sqlite3

import pytest
import yaml

import tffs
from tests.support.processes import CHECKOUT, free_port, program, run_python, server
from tests.testing.checking import COSTLY, Report
from tffs import cli
from tffs.cli import main

QUICK = ("-k", f"not ({COSTLY})")
VAULT = "vault://", "--import", "examples/encrypted.py"


@pytest.mark.parametrize("name", ["redis_store", "encrypted"])
def test_example_has_fewer_than_60_lines(name):
    assert len((CHECKOUT / f"examples/{name}.py").read_text().splitlines()) < 60


def test_redis_example_is_compliant_also_in_an_outage(tmp_path):
    port = free_port()
    with server([program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", tmp_path], port):
        env = {"REDIS_URL": f"redis://127.0.0.1:{port}"}
        report = Report("redis://", "--import", "examples/redis_store.py", *QUICK, env=env)
    report.assert_no_failure()
    assert len(report.cases("passed")) >= 300
    assert "outage_is_retried_and_is_not_an_empty_listing" in report.cases("passed")


def test_encrypting_example_is_compliant_on_another_scheme_without_tensorflow(tmp_path):
    (lean := tmp_path / "lean.py").write_text("import sys\nsys.modules['tensorflow'] = None")
    env = {"VAULT_URI": f"local://{tmp_path}/vault", "VAULT_KEY": "secret"}
    report = Report("--import", lean, *VAULT, *QUICK, env=env)
    report.assert_no_failure()
    assert len(report.cases("passed")) >= 300


def test_encrypting_example_hides_the_content_and_refuses_a_file_that_was_cut(tmp_path):
    def with_vault(statement, key="secret"):
        start = "import tffs.host.ffi.loader as l; l.is_wanted = False; import examples.encrypted, tffs"
        env = {"VAULT_URI": f"local://{tmp_path}", "VAULT_KEY": key}
        return run_python(f"{start}; vault = tffs.filesystem('vault'); {statement}", env=env, check=False)

    assert with_vault("vault.pipe('f', b'plain' * 30_000)").returncode == 0
    assert b"plain" not in (tmp_path / "f").read_bytes()
    assert "InvalidTag" in with_vault("vault.cat_file('f')", key="other").stderr
    os.truncate(tmp_path / "f", 32 + 65536 + 16)
    assert "InvalidTag" in with_vault("vault.cat_file('f')").stderr


def test_sqlite_example_reads_a_database_with_one_row_for_each_file(tmp_path):
    with sqlite3.connect(database := tmp_path / "old.sqlite") as old:
        old.execute("CREATE TABLE files (key TEXT PRIMARY KEY, mtime REAL, version TEXT, data BLOB)")
        old.execute("INSERT INTO files VALUES ('d/f', 5.0, 'v', ?)", [b"0123456789" * 300_000])
    old.close()
    code = (
        "import tffs.host.ffi.loader as l; l.is_wanted = False; import examples.sqlite_store, tffs;"
        "print(tffs.filesystem('sqlite').cat_file('d/f') == b'0123456789' * 300_000)"
    )
    assert run_python(code, env={"SQLITE_STORE": str(database)}).stdout == "True\n"


def test_template_has_a_workflow_whose_wheel_is_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["new", "demo"]) == 0
    (job,) = yaml.safe_load((tmp_path / "demo/.github/workflows/test.yml").read_text())["jobs"].values()
    install, *others = [step["run"] for step in job["steps"] if "run" in step]
    assert len(list((tmp_path / "demo").glob(install.removeprefix("pip install ")))) == 1
    assert "pytest" in others
    commands = [cli._parser(step.split()[1:2]).parse_args(step.split()[1:]) for step in others if step[:5] == "tffs "]
    assert (commands[0].driver, commands[0].expression, commands[1].format) == ("tensorflow", "workloads", "wheel")


def test_template_retries_while_its_database_is_locked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["new", "demo"]) == 0
    plugin = runpy.run_path("demo/tffs_demo/__init__.py")["DemoStore"]("demo.sqlite")
    monkeypatch.setattr(tffs, "io_timeout", lambda: 0.01)
    with contextlib.closing(sqlite3.connect("demo.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(sqlite3.OperationalError) as caught:
            plugin.delete("f")
    assert isinstance(plugin.translate_error(caught.value), TimeoutError)


def test_template_passes_faults_and_cost_on_a_database_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["new", "demo"]) == 0
    (module := tmp_path / "demo/registered.py").write_text(
        f"import tffs, tffs_demo\ntffs.register('demo', tffs_demo.DemoStore, database='{tmp_path}/demo.sqlite')"
    )
    report = Report("demo://", "--import", module, "-k", "faults or cost or several_parts")
    report.assert_no_failure()
    assert "small_read_at_the_end_does_not_grow_with_the_file" in report.cases("passed")
