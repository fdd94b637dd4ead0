"""`tffs check`: its output, its exit codes, and what it leaves behind."""

import json
import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from tests.support.processes import CHECKOUT, free_port, run_python
from tests.testing.checking import SCHEMES, Report, check, command
from tffs.testing.run import selection
from tffs.testing.spec import catalog

ONE = ("-k", "write_creates_a_file")

PLUGIN = """
import os, pathlib, threading, tffs
from tffs.plugins.local import Local

print("noise at import")

class Faulty(Local):
    def copy(self, source, target):
        os.write(1, b"noise from C")
        pathlib.Path(os.environ["REACHED"]).touch()
        {}

tffs.register("faulty", Faulty)
"""


@pytest.fixture
def place(tmp_path):
    (place := tmp_path / "place").mkdir()
    (place / "mine").write_text("precious")
    yield place
    assert [path.name for path in place.iterdir()] == ["mine"]
    assert (place / "mine").read_text() == "precious"


def faulty(tmp_path, monkeypatch, statement):
    (tmp_path / "faulty.py").write_text(PLUGIN.format(statement))
    monkeypatch.setenv("REACHED", str(tmp_path / "reached"))
    return "--import", tmp_path / "faulty.py"


def test_it_shows_progress_then_a_table_of_areas_by_scheme(place):
    finished = check("memory://", f"local://{place}", "-k", "needs_its_parent or glob_caret")
    assert finished.returncode == 0
    assert "contract   dd." in finished.stderr
    header, _, contract, glob, _, total = finished.stdout.strip().splitlines()
    assert header.split() == ["area", "memory://", f"local://{place}"]
    assert " ".join(contract.split()) == "contract 1 passed, 2 deviation 3 passed"
    assert glob.startswith("glob")
    assert " ".join(total.split()) == "total 2 passed, 2 deviation 4 passed"


def test_uri_need_not_exist_and_its_new_parents_go_too(place):
    Report(f"local://{place}/a b/[new]/", "-k", "glob_star or write_creates").assert_no_failure()


def test_crash_fails_its_case_and_the_run_goes_on_and_cleans_up(place, tmp_path, monkeypatch):
    plugin = faulty(tmp_path, monkeypatch, "os._exit(7)")
    report = Report(f"faulty://{place}/new", *plugin, "-k", "copy_keeps_the_bytes or glob_caret")
    assert report.code == 1
    assert "exited with code 7" in report.cases("failed")["copy_keeps_the_bytes"]
    assert "noise from C" in report.cases("failed")["copy_keeps_the_bytes"]
    assert list(report.cases("passed")) == ["glob_caret_negates_a_set"]


def test_hang_in_the_last_case_is_cleaned_up_too(place, tmp_path, monkeypatch):
    plugin = faulty(tmp_path, monkeypatch, "threading.Event().wait()")
    report = Report(f"faulty://{place}", *plugin, "--timeout", 10, "-k", "copy_keeps_the_bytes")
    assert "a hang" in report.cases("failed")["copy_keeps_the_bytes"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_during_a_hang_removes_the_directory_and_reports_so_far(place, tmp_path, monkeypatch, number):
    plugin = faulty(tmp_path, monkeypatch, "threading.Event().wait()")
    process = subprocess.Popen(
        command(f"faulty://{place}/new", *plugin, "--json", "-k", "write_creates or copy_keeps_the_bytes"),
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "reached").exists():
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, number)
    output = json.loads(process.communicate()[0])
    assert process.returncode == 130
    assert [result["case"] for result in output["results"]] == ["write_creates_a_file"]
    assert output["errors"] == ["interrupted"]


def test_junit_file_counts_only_passed_as_a_pass(tmp_path):
    file = tmp_path / "reports/junit.xml"
    cases = "write_needs_its_parent or write_creates or write_keeps_line or tfrecords_are"
    assert check("textmode://", *SCHEMES, "-k", f"({cases}) and not compressed", "--junit", file).returncode == 1
    (suite,) = ElementTree.parse(file).getroot()
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "1", "2"]
    assert [skip.get("type") for skip in suite.iter("skipped")] == ["deviation", "skipped"]
    assert "differs from offset 4" in next(suite.iter("failure")).text


def test_run_in_which_nothing_passed_is_no_success():
    report = Report("memory://", "-k", "workloads")
    assert report.code == 1
    assert "no case passed" in report.stderr
    assert all("tensorflow driver" in reason for reason in report.cases("skipped").values())


def test_missing_ability_is_unsupported_and_not_a_pass(tmp_path, monkeypatch, place):
    plugin = faulty(tmp_path, monkeypatch, "pass\n    rename = tffs.Filesystem.rename")
    report = Report(f"faulty://{place}", *plugin, "-k", "write_creates or rename_keeps")
    assert report.code == 0
    assert "has no rename()" in report.cases("unsupported")["rename_keeps_the_bytes"]


def test_read_only_scheme_is_checked_on_its_data_which_may_be_one_file(place, tmp_path):
    (tmp_path / "shelf.py").write_text(f"import tffs\ntffs.register('shelf', 'local', root='{place}', read_only=True)")
    for uri in ("shelf://", "shelf://mine"):
        report = Report(uri, "--import", "shelf", cwd=tmp_path)
        report.assert_no_failure()
        assert {"file_ends_where_stat_says", "read_only_scheme_refuses_every_change"} <= report.cases("passed").keys()
        assert "read-only" in report.cases("unsupported")["write_creates_a_file"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nosuch://"], "nothing provides nosuch://"),
        (["some/path"], "only the tensorflow driver"),
        (["memory://", "--import", "nosuch"], "cannot import nosuch"),
        (["memory://", "--import", "no/such.py"], "no such Python file"),
        (["memory://", "--load", "nosuch.so"], "no library at"),
        (["memory://", "--load", sys.executable, "--driver", "abi"], "use the tensorflow driver"),
        (["memory://", "-k", "nosuch"], "no case matches"),
        (["memory://", "-k", "glob rename"], "cannot read -k"),
        (["memory://", "--known-failures", "nosuch.txt"], "cannot read the known failures"),
        (["memory://", "--stop-store", "true"], "give both"),
        (["memory://", "--reference", "no/such"], "a local folder with files in it"),
        (["memory://", "--reference", "README.md"], "a local folder with files in it"),
        (["memory://", "--listing-size", "10"], "a whole number from 1003"),
        (["memory://", "--timeout", "0"], "positive number"),
        (["memory://", "--junit", "/dev/null/x.xml"], "cannot write"),
        (["local:///dev/null/x"], "cannot make a directory to work in: FAILED_PRECONDITION"),
        (["poems://nosuch", "--import", "examples/poems.py"], "nor read, NOT_FOUND"),
    ],
)
def test_wrong_use_exits_with_2_and_says_why(arguments, words):
    finished = check(*arguments)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert words in finished.stderr
    assert "Traceback" not in finished.stderr


def test_storage_that_is_down_exits_with_2_and_other_uris_still_run(tmp_path):
    endpoint = f"http://127.0.0.1:{free_port()}"
    (tmp_path / "down.py").write_text(f"import tffs\ntffs.register('s3', endpoint_url='{endpoint}', retries=0)")
    report = Report("s3://bucket/x", "memory://", "--import", tmp_path / "down.py", *ONE)
    assert report.code == 2
    assert "UNAVAILABLE" in report.stderr
    assert [result["uri"] for result in report.results] == ["memory://"]


def test_secrets_in_a_uri_stay_out_of_the_report():
    finished = check("ignoresoffset://me:hunter2@host/x", *SCHEMES, "--json", "-k", "honours_the_offset or glob_gives")
    assert finished.returncode == 1
    assert "hunter2" not in finished.stdout + finished.stderr


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("CARET", ["glob_caret_negates_a_set"]),
        ("negates and not (caret or nosuch)", ["glob_exclamation_mark_negates_a_set"]),
        ("process and fork", ["forked_child_can_read"]),
        ("__import__", []),
    ],
)
def test_expression_chooses_by_name_and_area(expression, names):
    assert [case.name for case in selection.select(catalog.all_cases(), expression)] == names


def test_command_needs_neither_pytest_nor_hypothesis_nor_tensorflow(tmp_path):
    (tmp_path / "lean.py").write_text(
        "import sys\nsys.modules.update(dict.fromkeys(['pytest', 'hypothesis', 'tensorflow', 'numpy']))"
    )
    code = "import lean, runpy; runpy.run_module('tffs', run_name='__main__')"
    arguments = ["check", "memory://", "--import", "lean", "--json", "-k", "reference_model or write_creates"]
    finished = run_python(code, *arguments, cwd=tmp_path, env={"PYTHONPATH": str(CHECKOUT)})
    passed, skipped = json.loads(finished.stdout)["results"]
    assert (passed["outcome"], skipped["outcome"]) == ("passed", "skipped")
    assert "tffs-sdk[testing]" in skipped["message"]


def test_listing_size_finds_a_store_that_stops_after_a_larger_page(tmp_path):
    (module := tmp_path / "capped.py").write_text(
        "import tffs\nfrom tests.testing.sound_plugins import Folders\n"
        "class Capped(Folders):\n    remote = False\n"
        "    def listdir(self, path): return super().listdir(path)[:1100]\n"
        "tffs.register('capped', Capped)"
    )
    arguments = "capped://", "--import", module, "-k", "more_than_1000"
    assert check(*arguments).returncode == 0
    assert "which lacks" in check(*arguments, "--listing-size", 1200).stdout


def test_reference_is_compared_on_a_scheme_that_can_be_written_too(tmp_path):
    for folder in ("data", "copy"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "f").write_text(folder)
    (tmp_path / "copy/hollow").mkdir()
    report = Report(f"local://{tmp_path}/data", "--reference", tmp_path / "copy", "-k", "reference and not model")
    assert list(report.cases("failed")) == ["files_have_the_bytes_of_the_reference"]
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["f"]


def test_checking_does_not_close_the_plugin_that_it_goes_on_using(tmp_path):
    (module := tmp_path / "closing.py").write_text(
        "import gc, time, tffs\nfrom tests.testing.sound_plugins import Bare\n"
        "class Closing(Bare):\n"
        "    def __tffs_close__(self): self.objects = None\n"
        "    def put(self, key, data): gc.collect(); time.sleep(0.01); super().put(key, data)\n"
        "tffs.register('closing', Closing)"
    )
    Report("closing://", "--import", module, "-k", "data_fails or is_built or exits_cleanly").assert_no_failure()
