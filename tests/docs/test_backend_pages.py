"""The pages on backends and configuration agree with the code."""

import re
from types import SimpleNamespace

import fsspec
import pytest

from tests.support.documents import python_blocks
from tests.support.processes import CHECKOUT
from tffs.core.calls.backend import Policy
from tffs.schemes import config, registry

BACKENDS, CONFIGURATION = ((CHECKOUT / f"docs/{name}.md").read_text() for name in ("backends", "configuration"))


@pytest.mark.parametrize("code", re.findall(r"`(tffs\.register\(.*?\))`", BACKENDS) + python_blocks("docs/backends.md"))
def test_line_that_registers_a_backend_is_accepted(code):
    prepared = []

    def register(scheme, plugin=None, **keywords):  # Only the checks: these hosts do not exist.
        prepared.append(registry.prepare(scheme, plugin, keywords, origin="docs"))

    exec(code, {"tffs": SimpleNamespace(register=register), "fsspec": fsspec})
    assert len(prepared) == 1


def test_example_config_file_loads_or_fails_as_shown(tmp_path, monkeypatch):
    (path := tmp_path / "tffs.toml").write_text(re.search(r"```toml\n(.*?)```", CONFIGURATION, re.DOTALL)[1])
    with pytest.raises(RuntimeError) as caught:
        config.load(str(path))
    assert str(caught.value).replace(str(path), "/etc/tffs.toml") in CONFIGURATION
    monkeypatch.setenv("LAKE_PROFILE", "prod")
    monkeypatch.setenv("NAS_PASSWORD", "secret")
    assert list(config.load(str(path))) == ["lake", "nas"]


def test_every_option_and_variable_has_one_row():
    source = "\n".join(path.read_text() for path in (CHECKOUT / "tffs").rglob("*.py"))
    names = {*re.findall(r'"((?:TFFS|TF_AZURE)_[A-Z_]+)"', source), *Policy.__annotations__, "options"}
    assert {name: CONFIGURATION.count(f"\n| `{name}` |") for name in names} == dict.fromkeys(names, 1)
