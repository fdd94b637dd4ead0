"""Loading tables into TensorFlow, and binding schemes to plugins."""

import os
import sys
import types
import uuid

import pytest
import tensorflow as tf

import tffs
from tests.support.processes import CHECKOUT, run_python
from tffs.abi import Tables
from tffs.host.ffi import loader

pytestmark = pytest.mark.every_version

gfile = tf.io.gfile


class Constant(tffs.ObjectStore):
    def __init__(self, content=b"hello"):
        self.content = content

    def stat(self, key):
        return tffs.Stat(size=len(self.content))

    def read(self, key, offset, size):
        return self.content[offset : offset + size]


@pytest.fixture
def scheme():
    return f"x{uuid.uuid4().hex}"


def content(scheme):
    return tf.io.read_file(f"{scheme}://host/f").numpy()


def refuse(schemes):
    raise OSError("memfd is forbidden")


@pytest.mark.parametrize(
    "routes",
    [[loader.through_stub], [loader.through_symbol], [refuse, loader.through_symbol]],
    ids=["stub", "symbol", "fallback"],
)
def test_each_route_loads_working_tables(scheme, routes, monkeypatch):
    monkeypatch.setattr(loader, "ROUTES", routes)
    for name in (scheme, f"{scheme}.2"):
        tffs.register(name, Constant(name.encode()))
        assert content(name) == name.encode()


def test_success_is_what_tensorflow_lists_and_a_failure_can_be_retried(scheme, monkeypatch):
    monkeypatch.setattr(loader, "ROUTES", [refuse, lambda schemes: None])
    with pytest.raises(tffs.RegistrationError, match=r"memfd is forbidden.*does not list the scheme"):
        tffs.register(scheme, Constant)
    monkeypatch.undo()
    tffs.register(scheme, Constant)
    assert content(scheme) == b"hello"


@pytest.mark.parametrize(
    ("module", "message"),
    [(None, "needs TensorFlow, which does not import"), (types.SimpleNamespace(__version__="2.9.1"), "2.16 or later")],
)
def test_missing_or_old_tensorflow_is_named(scheme, module, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", module)
    with pytest.raises(tffs.RegistrationError, match=message):
        tffs.register(scheme, Constant)


@pytest.mark.parametrize("name", ["file", "ram"])
def test_taken_scheme_is_refused(name):
    with pytest.raises(tffs.RegistrationError, match=f"{name}:// already belongs"):
        tffs.register(name, Constant)


@pytest.mark.parametrize("name", ["a-b", "a_b", "a+b", "3d", "x", "", "demo://", "é", "a\n"])
def test_name_that_tensorflow_would_misread_is_refused(name):
    with pytest.raises(ValueError, match="local paths"):
        tffs.register(name, Constant)


@pytest.mark.parametrize(
    "keywords",
    [{"timeout": 0}, {"retries": -1}, {"read_only": "no"}, {"root": 3}, {"options": []}, {"colour": "red"}],
    ids=str,
)
def test_bad_keyword_is_named_and_nothing_is_registered(scheme, keywords):
    with pytest.raises((TypeError, ValueError), match=next(iter(keywords))):
        tffs.register(scheme, Constant, **keywords)
    assert scheme not in gfile.get_registered_schemes()


def test_options_reach_the_plugin_even_under_reserved_names(scheme):
    tffs.register(
        scheme, lambda timeout, text: Constant(f"{text} {timeout}".encode()), text="a", options={"timeout": 3}
    )
    assert content(scheme) == b"a 3"


def test_rebinding_and_unregistering(scheme):
    tffs.register(scheme, Constant, content=b"one")
    tffs.register(scheme, Constant, content=b"two")
    assert content(scheme) == b"two"
    tffs.unregister(scheme)
    with pytest.raises(tf.errors.UnimplementedError, match="was unregistered"):
        gfile.exists(f"{scheme}://f")
    with pytest.raises(tffs.RegistrationError, match="not registered"):
        tffs.unregister(scheme)
    tffs.register(scheme, Constant)
    assert content(scheme) == b"hello"


def test_raw_tables_can_be_registered(scheme):
    tffs.register(scheme, Tables(types.SimpleNamespace(get_matching_paths=lambda pattern: [pattern.upper()])))
    assert gfile.glob(f"{scheme}://a") == [f"{scheme.upper()}://A"]


def test_plugin_is_built_once_on_first_use(scheme):
    built = []
    tffs.register(scheme, lambda: built.append(1) or Constant())
    assert not built
    assert (content(scheme), content(scheme), built) == (b"hello", b"hello", [1])


def test_plugin_that_cannot_start_never_looks_like_a_missing_file(scheme, tmp_path):
    tffs.register(scheme, lambda: Constant((tmp_path / "key").read_bytes()))
    with pytest.raises(tf.errors.FailedPreconditionError, match="cannot start"):
        gfile.exists(f"{scheme}://f")
    (tmp_path / "key").write_bytes(b"found")
    assert content(scheme) == b"found"


def test_writing_to_a_read_only_plugin_names_the_missing_method(scheme):
    tffs.register(scheme, Constant)
    with pytest.raises(tf.errors.UnimplementedError, match=r"Constant has no put\(\)"):
        gfile.GFile(f"{scheme}://f", "w").write("x")


def test_import_loads_neither_tensorflow_nor_fsspec():
    loaded = run_python("import sys, tffs, tffs.abi; print(*sys.modules)").stdout.split()
    assert "tffs.schemes.registry" in loaded
    assert not {"tensorflow", "fsspec", "numpy"} & set(loaded)


def test_auto_connects_to_nothing_and_a_broken_plugin_harms_no_other(tmp_path):
    info = tmp_path / "broken-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[tffs.schemes]\nbroken = no_such_module:Plugin\nfile = other:Plugin\n")
    code = (CHECKOUT / "tests/schemes/programs/auto_with_broken_plugins.py").read_text()
    result = run_python(code, env={"PYTHONPATH": os.fspath(tmp_path)})
    kept, broken, extra = result.stdout.splitlines()
    assert kept == "['memory://kept/explicit']"
    assert "no_such_module" in broken
    assert "the package broken" in broken
    assert "tffs-sdk[azure] needs: pip install 'adlfs>=" in extra
    assert result.stderr.count("tffs leaves file://") == 1
