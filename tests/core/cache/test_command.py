"""`tffs cache warm`, `info` and `clear`."""

import re
import sys

import pytest

from tests.core.cache.jobs import MIB, ByReadInto, blocks_in, filled, new_job
from tests.core.stores import Rich
from tests.support.schemes import noise
from tffs.cli import main
from tffs.schemes import registry

FILES = {"data/a.jpg": noise(1000), "data/sub/b.jpg": noise(2 * MIB + 1), "data/sub/empty": b""}


@pytest.fixture
def bind(monkeypatch):
    def bind(plugin):
        monkeypatch.setitem(registry.bindings, "lake", registry.prepare("lake", plugin, {}, origin="test"))
        return plugin

    return bind


def test_warm_fills_the_cache_for_a_later_job_and_clear_empties_it(bind, capsys, monkeypatch, directory):
    store = bind(filled(ByReadInto, FILES | {"other": b"x"}))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["cache", "warm", "lake://data"]) == 0
    out, bar = capsys.readouterr()
    assert out == f"{directory} holds all 3 files of lake://data, 2.1 MB\n"
    assert re.search(r"100%.* 2.10M/2.10M", bar)
    job = new_job(store)
    assert ({key: job.read(key) for key in FILES}, sum(store.fetched)) == (FILES, 0)
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    out = capsys.readouterr().out
    assert f"{directory}: 2.1 MB from 2 files" in out
    assert f"{directory}: freed 2.1 MB" in out
    assert not blocks_in(directory)


@pytest.mark.parametrize(
    ("uri", "blocks"),
    [
        ("lake://data/*.jpg", 1),
        ("lake://data/su?/*", 3),
        ("lake://data/[s]ub/*", 3),
        ("lake://data/sub/b.jpg", 3),
        ("lake://", 4),
    ],
)
def test_warm_takes_a_pattern_or_a_file(bind, tmp_path, uri, blocks):
    bind(filled(ByReadInto, FILES))
    assert main(["cache", "warm", uri, "--directory", str(tmp_path / "named")]) == 0
    assert len(blocks_in(tmp_path / "named")) == blocks


def test_commands_use_the_configured_directory(bind, tmp_path, monkeypatch):
    bind(filled(ByReadInto, FILES))
    (config := tmp_path / "tffs.toml").write_text(f'[[caches]]\nprefix = "lake://data"\ndirectory = "{tmp_path}/named"')
    monkeypatch.setenv("TFFS_CONFIG", str(config))
    assert (main(["cache", "warm", "lake://data/sub"]), len(blocks_in(tmp_path / "named"))) == (0, 3)
    assert (main(["cache", "clear"]), len(blocks_in(tmp_path / "named"))) == (0, 0)


def test_info_and_clear_create_nothing(directory):
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    assert not directory.exists()


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (ByReadInto, ["lake://data", "--max-size", "1MB"], "only part of 2.1 MB: it has reached its max_size"),
        (ByReadInto, ["lake://data", "--max-size", "much"], "max_size must be"),
        (ByReadInto, ["lake://none"], "lake://none: no such file"),
        (ByReadInto, ["lake://data/*.png"], "nothing matches"),
        (ByReadInto, ["/data"], "one URI"),
        (ByReadInto, ["memory://data"], "not a remote plugin"),
        (Rich, ["lake://data"], "does not name its endpoint"),
    ],
)
def test_warm_says_why_it_cannot(bind, capsys, kind, arguments, message):
    bind(filled(kind, FILES))
    assert main(["cache", "warm", *arguments]) == 1
    assert message in capsys.readouterr().err
