"""The pages on backends and configuration agree with the code."""

import ast
import re
from types import SimpleNamespace

import fsspec
import pytest

from tests.support.documents import python_blocks
from tests.support.processes import CHECKOUT
from tffs.core.calls.backend import Policy
from tffs.schemes import config, registry

BACKEND_PAGES = ("backends", "azure", "http", "hdfs", "sftp-and-ftp", "archives", "cache")
PAGES = {path.stem: path.read_text() for path in (CHECKOUT / "docs").glob("*.md")}
CONFIGURATION = PAGES["configuration"]


def registrations(page):
    """Return the page's calls of `tffs.register`, whether they stand in a sentence, a table or a block of code."""
    inline = re.findall(r'`(tffs\.register\(".*?\))`', PAGES[page])
    blocks = [ast.parse(block) for block in python_blocks(f"docs/{page}.md")]
    statements = [ast.unparse(statement) for block in blocks for statement in block.body]
    return inline + [statement for statement in statements if statement.startswith("tffs.register(")]


@pytest.mark.parametrize("code", [code for page in BACKEND_PAGES for code in registrations(page)])
def test_line_that_registers_a_backend_is_accepted(code):
    prepared = []

    def register(scheme, plugin=None, /, **keywords):  # Only the checks: these hosts do not exist.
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
    rows = {name: PAGES["azure" if "AZURE" in name else "configuration"].count(f"\n| `{name}` |") for name in names}
    assert rows == dict.fromkeys(names, 1)
