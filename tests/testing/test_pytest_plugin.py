"""The suite inside somebody else's pytest run."""

import pytest

import tffs.testing
from tests.testing.checking import run_pytest


def test_it_imports_nothing_heavy_and_adds_nothing_until_asked(tmp_path):
    source = """
        import sys
        def test_it():
            assert "tffs.testing.pytest_plugin" in sys.modules
            assert not {"tensorflow", "fsspec", "hypothesis", "tffs.testing.spec.catalog"} & sys.modules.keys()
    """
    assert run_pytest(tmp_path, source).splitlines()[-1].startswith("1 passed in")


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_three_lines_give_a_plugin_class_the_suite(tmp_path, mode):
    source = """
        import tffs.testing
        from tffs.plugins.memory import Memory

        class Lossy(Memory):
            def __init__(self, lost):
                super().__init__()
                self.lost = lost

            def scan(self, prefix):
                return (entry for entry in super().scan(prefix) if self.lost not in entry[0])

        test_compliance = tffs.testing.suite("lossy://", plugin=Lossy, options={"lost": ".hidden"})
    """
    cases = "with_a_leading_dot or write_creates or write_needs"
    output = run_pytest(tmp_path, source, f"--import-mode={mode}", "-k", cases)
    assert "1 failed, 1 passed, 1 skipped" in output
    assert "lacks ['.hidden']" in output
    assert "deviation: an object store lets a write" in output


def test_fixture_may_give_the_uri_and_outlives_the_directory(tmp_path):
    source = """
        import pytest, tffs.testing

        @pytest.fixture(scope="module")
        def place(tmp_path_factory):
            yield f"local://{(folder := tmp_path_factory.mktemp('place'))}"
            assert not list(folder.iterdir())

        test_compliance = tffs.testing.suite(fixture="place")
    """
    last = run_pytest(tmp_path, source, "-k", "negates").splitlines()[-1]
    assert last.startswith("2 passed")
    assert "error" not in last


@pytest.mark.parametrize("workers", ["0", "1"])
def test_option_adds_the_suite_to_any_run(tmp_path, workers):
    options = ["--tffs-uri", "memory://", "--tffs-uri", f"local://{tmp_path}/new", "-n", workers]
    output = run_pytest(tmp_path, "def test_negates(): assert True", *options, "-k", "negates")
    assert output.splitlines()[-1].startswith("5 passed")
    assert not (tmp_path / "new").exists()


def test_suite_and_the_option_take_a_reference(tmp_path):
    for folder, names in {"data": "a", "copy": "ab"}.items():
        (tmp_path / folder).mkdir()
        for name in names:
            (tmp_path / folder / name).touch()
    source = f"import tffs.testing; test_it = tffs.testing.suite('local://{tmp_path}/data', reference='copy')"
    options = "--tffs-uri", f"local://{tmp_path}/data", "--tffs-reference", "data"
    output = run_pytest(tmp_path, source, *options, "-k", "lists_what_the_reference")
    assert "1 failed, 1 passed" in output
    assert "lacks ['b']" in output


def test_scheme_that_cannot_be_reached_fails_and_is_not_skipped(tmp_path):
    output = run_pytest(tmp_path, "", "--tffs-uri", "nosuch://", "-k", "negates")
    assert "2 failed" in output
    assert "nothing provides nosuch://" in output


@pytest.mark.parametrize(
    ("uris", "keywords", "words"),
    [
        ([], {}, "either URIs or"),
        (["x://"], {"plugin": lambda: None}, "top of a module"),
        (["x://"], {"plugin": run_pytest, "options": {"client": object()}}, "JSON values"),
        (["x://"], {"driver": "native"}, "abi or tensorflow"),
    ],
)
def test_wrong_arguments_are_refused_at_once(uris, keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tffs.testing.suite(*uris, **keywords)
