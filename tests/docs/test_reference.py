"""The reference pages agree with the code."""

import re

import pytest

import tffs
import tffs.abi
from benchmarks.groups import GROUPS
from tests.support.documents import blocks_in, text_of
from tests.support.processes import CHECKOUT, run_python
from tffs.core.calls.backend import Policy
from tffs.schemes import config

CONFIGURATION = "docs/reference/configuration.md"
SOURCE = "\n".join(path.read_text() for path in (CHECKOUT / "tffs").rglob("*") if path.suffix in (".py", ".c"))

NOT_OUR_WORDS = {
    "File system scheme 's3' not implemented",
    "Unsupported filename scheme",
    "KeyError: 'demo://'",
    "File system for az already registered",
    "module 'tffs' has no attribute 'register'",
    "No space left on device",
    "No matching distribution found for tffs-sdk",
    "does not provide",
}


def test_reference_names_the_whole_public_api():
    reference = text_of("docs/reference/api.md")
    names = [f"{module.__name__}.{name}" for module in (tffs, tffs.abi) for name in module.__all__]
    for kind in (tffs.Filesystem, tffs.ObjectStore, tffs.Reader, tffs.Writer, tffs.Upload):
        names += [name for name in dir(kind) if not name.startswith("_")]
    assert [name for name in names if f"`{name}" not in reference] == []


def test_example_config_file_loads_or_fails_as_shown(tmp_path, monkeypatch):
    (path := tmp_path / "tffs.toml").write_text(blocks_in("toml", CONFIGURATION)[0])
    with pytest.raises(RuntimeError) as caught:
        config.load(str(path))
    assert str(caught.value).replace(str(path), "/etc/tffs.toml") in text_of(CONFIGURATION)
    monkeypatch.setenv("LAKE_PROFILE", "prod")
    monkeypatch.setenv("NAS_PASSWORD", "secret")
    assert list(config.load(str(path))) == ["lake", "nas"]


def test_exporter_gives_prometheus_the_counters():
    (exporter,) = [code for code in blocks_in("python", "docs/guides/read-data-faster.md") if "prometheus" in code]
    use = 'tffs.filesystem("memory").pipe_file("a/b", b"text"); print(prometheus_client.generate_latest().decode())'
    exposed = run_python(f"import prometheus_client, tffs\n{exporter}\n{use}").stdout.splitlines()
    assert 'tffs_bytes_total{operation="put",scheme="memory"} 4.0' in exposed


def test_every_option_and_variable_has_one_row():
    names = {*re.findall(r'"((?:TFFS|TF_AZURE)_[A-Z_]+)"', SOURCE), *Policy.__annotations__, "options"}
    pages = text_of(CONFIGURATION) + text_of("docs/stores/azure.md")
    assert {name: pages.count(f"\n| `{name}` |") for name in names} == dict.fromkeys(names, 1)


def test_each_message_that_troubleshooting_quotes_is_in_the_source():
    quoted = set(re.findall(r"^\| `([^`]* [^`]*)`", text_of("docs/reference/troubleshooting.md"), re.M))
    assert len(quoted) > 20
    pieces = {piece for message in quoted - NOT_OUR_WORDS for piece in re.split(r"'my_store'|\.\.\.", message)}
    assert not [piece for piece in pieces if piece not in SOURCE]


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.name)
def test_performance_page_has_the_heading_under_which_the_benchmark_writes(group):
    assert f"\n## {group.heading}\n\n" in text_of("docs/reference/performance.md")
