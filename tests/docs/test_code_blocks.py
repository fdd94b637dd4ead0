"""Every block of code in the manual is run, or where it names a host that does not exist, is parsed and checked."""

import ast
import json
import re
import shlex
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest
import yaml

from tests.support.documents import PAGES, blocks, blocks_in, python_blocks, text_of
from tests.support.processes import run_python
from tffs import cli
from tffs.schemes import config, registry

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# The page, the language and a piece of each block that needs the setting of another test, and that test's file.
TESTED_ELSEWHERE = {
    ("docs/guides/check-a-scheme.md", "python", "suite("): "tests/docs/test_compliance_page.py",
    ("docs/guides/check-a-scheme.md", "text", "FAILED"): "tests/docs/test_compliance_page.py",
    ("docs/guides/migrate-from-tensorflow-io.md", "python", "mock"): "tests/plugins/aws/test_migration.py",
    ("docs/guides/ship-a-scheme.md", "python", "libtffs_demo.so"): "tests/deploy/test_formats.py",
    ("docs/reference/configuration.md", "text", "LAKE_PROFILE"): "tests/docs/test_reference.py",
    ("docs/stores/s3.md", "json", "Statement"): "tests/plugins/aws/test_credentials.py",
    ("docs/stores/s3.md", "python", "clear_leftovers"): "tests/plugins/aws/test_scenarios.py",
}
# A diagram, and a sample of the log.
ILLUSTRATIONS = {("docs/design/architecture.md", "text"), ("docs/guides/read-data-faster.md", "text")}
CLUSTER = "docs/guides/run-on-a-cluster.md"


def is_tested_elsewhere(page, language, code):
    return any((page, language) == (where, kind) and piece in code for where, kind, piece in TESTED_ELSEWHERE)


def only_registers(code):
    return all(ast.unparse(statement).startswith("tffs.register(") for statement in ast.parse(code).body)


def program(page):
    """Join the page's Python, so that a block may use what an earlier one defined."""
    own = [code for code in python_blocks(page) if not is_tested_elsewhere(page, "python", code)]
    return "\n".join(code for code in own if not only_registers(code))


def registrations(page):
    """Return the calls of `tffs.register` that stand in a sentence, or in a block with nothing else."""
    inline = re.findall(r'`(tffs\.register\(".*?\))`', text_of(page))
    statements = [each for code in python_blocks(page) if only_registers(code) for each in ast.parse(code).body]
    return inline + [ast.unparse(statement) for statement in statements]


def pages_with(*languages):
    return [page for page in PAGES if any(language in languages for language, _ in blocks(page))]


def test_no_block_is_left_out():
    checked_here = {(page, language) for page in PAGES for language in ("python", "sh", "dockerfile", "toml")}
    checked_here |= {(CLUSTER, "yaml"), *ILLUSTRATIONS}
    others = [(page, *block) for page in PAGES for block in blocks(page) if (page, block[0]) not in checked_here]
    assert [block for block in others if not is_tested_elsewhere(*block)] == []
    assert [test for (page, *_), test in TESTED_ELSEWHERE.items() if page not in text_of(test)] == []


@pytest.mark.parametrize("page", [page for page in PAGES if program(page)])
def test_python_runs(page, moto, tmp_path):
    moto.client.create_bucket(Bucket="my-bucket")
    run_python(program(page), env=moto.env | {"TFFS_CACHE_DIR": str(tmp_path)})


@pytest.mark.parametrize("code", [code for page in PAGES for code in registrations(page)])
def test_line_that_registers_a_store_is_accepted(code):
    prepared = []

    def register(scheme, plugin=None, /, **keywords):  # Only the checks: these hosts do not exist.
        prepared.append(registry.prepare(scheme, plugin, keywords, origin="docs"))

    exec(code, {"tffs": SimpleNamespace(register=register)})
    assert len(prepared) == 1


@pytest.mark.parametrize("page", [*pages_with("sh", "dockerfile"), "tffs/deploy/templates/README.md.in"])
def test_shell_names_commands_targets_and_extras_that_exist(page):
    steps = [step for code in blocks_in("dockerfile", page) for step in re.findall(r"^RUN (.*)", code, re.MULTILINE)]
    script = "\n".join([*blocks_in("sh", page), *steps])
    subprocess.run(["sh", "-n"], input=script, text=True, check=True)
    for command in re.findall(r"(?:^|&& )tffs ([^|&\n]*)", script, re.MULTILINE):
        words = shlex.split(command, comments=True)
        assert cli._parser(chosen=words[:1]).parse_args(words).module
    for target in re.findall(r"^make (\w+)", script, re.MULTILINE):
        assert f"\n{target}:" in text_of("Makefile")
    if page in PAGES:  # The template's extras are those of the project that it makes.
        for extras in re.findall(r"pip install ['\"]\.\[(.*?)\]", text_of(page)):
            assert set(extras.split(",")) <= set(metadata.metadata("tffs-sdk").get_all("Provides-Extra"))


@pytest.mark.parametrize("page", pages_with("toml"))
def test_toml_is_a_config_file_or_part_of_a_new_project(page, tmp_path, monkeypatch):
    for code in blocks_in("toml", page):
        if project := tomllib.loads(code).get("project"):
            monkeypatch.chdir(tmp_path)
            assert cli.main(["new", "demo"]) == 0
            assert project.items() <= tomllib.loads((tmp_path / "demo/pyproject.toml").read_text())["project"].items()
        else:
            (path := tmp_path / "tffs.toml").write_text(re.sub(r"\$\{\w+\}", "value", code))
            monkeypatch.setenv("TFFS_CONFIG", str(path))
            assert [*config.configured(), *config.configured_caches()]


def test_kubernetes_recipe_holds_a_valid_config_and_cluster(tmp_path):
    settings, _, job = yaml.safe_load_all(*blocks_in("yaml", CLUSTER))
    (tmp_path / "tffs.toml").write_text(settings["data"]["tffs.toml"])
    assert list(config.load(str(tmp_path / "tffs.toml"))) == ["runs"]
    (container,) = job["spec"]["template"]["spec"]["containers"]
    cluster = json.loads(container["env"][-1]["value"].replace("$(INDEX)", "1"))["cluster"]
    assert len(cluster["worker"]) == job["spec"]["completions"]
