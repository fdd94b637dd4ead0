"""`tffs.cache`, the variables and `[[caches]]` say the same things, and refuse nonsense by name."""

import os

import pytest

import tffs
from tffs.core.cache import settings
from tffs.schemes import available, registry


def in_force():
    return [(each.prefix, each.directory, each.max_size, each.ttl, each.prefetch) for each in settings.in_force]


@pytest.mark.parametrize(
    ("given", "size"),
    [
        (10**6, 10**6),
        (2e9, 2 * 10**9),
        ("200GB", 200 * 10**9),
        (" 1.5 TiB ", 3 << 39),
        ("64m", 64 * 10**6),
        ("9000", 9000),
    ],
)
def test_max_size_takes_bytes_or_text(given, size):
    tffs.cache("s3://bucket", max_size=given)
    assert settings.in_force[0].max_size == size


@pytest.mark.parametrize(
    ("prefix", "keywords", "message"),
    [
        ("/data/images", {}, "one URI"),
        ("s3://a;s3://b", {}, "one URI"),
        (["s3://a"], {}, "must be a string"),
        ("s3://bucket/data/*.jpg", {}, "use 's3://bucket/data/'"),
        ("s3://a", {"max_size": 200}, "give a unit"),
        ("s3://a", {"max_size": "1,5GB"}, "max_size must be"),
        ("s3://a", {"max_size": "10%"}, "max_size must be"),
        ("s3://a", {"max_size": True}, "max_size must be"),
        ("s3://a", {"max_size": float("nan")}, "max_size must be"),
        ("s3://a", {"ttl": -1}, "ttl must be"),
        ("s3://a", {"ttl": "1h"}, "ttl must be"),
        ("s3://a", {"prefetch": "no"}, "prefetch must be"),
        ("s3://a", {"directory": "s3://b"}, "on this machine"),
        ("s3://a", {"directory": ""}, "on this machine"),
        ("s3://a", {"directory": 5}, "must be a path"),
    ],
)
def test_wrong_argument_is_refused(prefix, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tffs.cache(prefix, **keywords)
    assert not settings.in_force


def test_directory_defaults_to_the_users_cache_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("TFFS_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.chdir(tmp_path)
    tffs.cache("s3://a")
    monkeypatch.setenv("XDG_CACHE_HOME", "/var/cache")
    tffs.cache("s3://b")
    tffs.cache("s3://c", "here")
    assert [each[1] for each in in_force()] == ["/home/ada/.cache/tffs", "/var/cache/tffs", str(tmp_path / "here")]


def test_variable_names_prefixes(monkeypatch, directory):
    monkeypatch.setenv("TFFS_CACHE", '"s3://a/my images, az://b/c,"')
    registry.configure_process()
    assert in_force() == [(prefix, str(directory), None, None, True) for prefix in ("s3://a/my images", "az://b/c")]
    monkeypatch.setenv("TFFS_CACHE", "1")
    with pytest.raises(tffs.RegistrationError, match="TFFS_CACHE must be URI prefixes"):
        registry.configure_process()


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def load(text, encoding="utf-8"):
        (path := tmp_path / "tffs.toml").write_text(text, encoding)
        monkeypatch.setenv("TFFS_CONFIG", str(path))
        available.known()

    return load


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_config_file_names_caches(configure, monkeypatch, directory, encoding, newline):
    monkeypatch.setenv("SCRATCH", "/scratch")
    lines = ["[[caches]]", 'prefix = "s3://a/é"', 'directory = "${SCRATCH}/c"', 'max_size = "2GB"', 'ttl = "60"']
    configure(newline.join([*lines, "prefetch = false", "[[caches]]", 'prefix = "s3://b"']), encoding)
    assert in_force() == [
        ("s3://a/é", "/scratch/c", 2 * 10**9, 60, False),
        ("s3://b", os.fspath(directory), None, None, True),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[caches]\nprefix = "s3://a"', "two pairs of brackets"),
        ('caches = ["s3://a"]', "two pairs of brackets"),
        ('[[cache]]\nprefix = "s3://a"', r"or \[\[caches\]\]"),
        ('[[caches]]\nuri = "s3://a"', "unknown key 'uri'; the keys are prefix, "),
        ("[[caches]]\nttl = 1", "must say what to cache"),
        ('[[caches]]\nprefix = "s3://a"\n[[caches]]\nprefix = "s3://b"\nmax_size = "big"', r"caches\[1\]: max_size"),
    ],
)
def test_wrong_table_is_refused(configure, text, message):
    with pytest.raises(tffs.RegistrationError, match=rf"tffs.toml \(TFFS_CONFIG\).*{message}"):
        configure(text)
    assert not settings.in_force
