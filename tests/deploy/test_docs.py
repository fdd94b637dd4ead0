"""The pages on deploying and troubleshooting stay true to the product."""

import json
import re
import shlex

import yaml

from tests.support.processes import CHECKOUT
from tffs import cli
from tffs.schemes import config

DEPLOYING = (CHECKOUT / "docs/deploying.md").read_text()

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


def test_each_documented_command_is_one_that_tffs_takes(project):
    commands = re.findall(r"^tffs (.*)", DEPLOYING + (project / "README.md").read_text(), re.M)
    assert len(commands) > 10
    for command in commands:
        words = shlex.split(command, comments=True)
        assert cli._parser(chosen=words[:1]).parse_args(words).module


def test_kubernetes_recipe_holds_a_valid_config_and_cluster(tmp_path):
    settings, _, job = yaml.safe_load_all(DEPLOYING.split("```yaml")[1].split("```")[0])
    (tmp_path / "tffs.toml").write_text(settings["data"]["tffs.toml"])
    assert list(config.load(str(tmp_path / "tffs.toml"))) == ["runs"]
    (container,) = job["spec"]["template"]["spec"]["containers"]
    cluster = json.loads(container["env"][-1]["value"].replace("$(INDEX)", "1"))["cluster"]
    assert len(cluster["worker"]) == job["spec"]["completions"]


def test_each_message_that_troubleshooting_quotes_is_in_the_source():
    source = "".join(path.read_text() for path in (CHECKOUT / "tffs").rglob("*") if path.suffix in (".py", ".c"))
    quoted = set(re.findall(r"^\| `([^`]* [^`]*)`", (CHECKOUT / "docs/troubleshooting.md").read_text(), re.M))
    assert len(quoted) > 20
    pieces = {piece for message in quoted - NOT_OUR_WORDS for piece in re.split(r"'my_store'|\.\.\.", message)}
    assert not [piece for piece in pieces if piece not in source]
