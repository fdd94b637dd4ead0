"""The config file reads as people save it, and a bad one names the place and registers nothing."""

import codecs

import pytest

import tffs
from tests.support.processes import CHECKOUT, run_python
from tffs.schemes import available, config, registry

pytestmark = pytest.mark.every_version

TEXT = '[schemes.lake]\nplugin = "local"\nroot = "${TOP}/données"\nread_only = true\n'


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("TFFS_CONFIG", str(path := tmp_path / "tffs.toml"))
    monkeypatch.setenv("TOP", str(tmp_path))
    return path


@pytest.fixture
def keywords_of(path, monkeypatch):
    """What a plugin would get from the lines of one scheme's table."""
    monkeypatch.setattr(registry, "prepare", lambda scheme, plugin, keywords, origin: keywords)

    def read(lines):
        path.write_text(f"[schemes.lake]\n{lines}")
        return config.configured()["lake"]

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_file_reads_the_same_however_it_was_saved(path, tmp_path, mark, encoding, newline):
    (tmp_path / "données").mkdir()
    (tmp_path / "données/f").touch()
    path.write_bytes(mark + TEXT.replace("\n", newline).encode(encoding))
    lake = available.available()["lake"]
    assert (lake.origin, lake.operations.policy.read_only) == (str(path), True)
    assert lake.operations.get_children("lake://") == ["f"]


def test_variables_expand_once_and_only_in_string_values(keywords_of, monkeypatch):
    monkeypatch.setenv("A", awkward := '${B}"\nread_only = false\\1')
    monkeypatch.setenv("EMPTY", "")
    lines = """# ${UNSET}
        a = "<${A}>"
        "${A}" = ["${EMPTY}", 3, {b = "${A}"}]
        literal = "$${A} $A $$ ${EMPTY}$"
    """
    expected = {"a": f"<{awkward}>", "${A}": ["", 3, {"b": awkward}], "literal": "${A} $A $$ $"}
    assert keywords_of(lines) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot read the file: No such file"),
        (b"#" * (1 << 20) + b"\n", "larger than 1 MB"),
        (b"[schemes.lake]\nroot = 'caf\xe9'", "line 2.*UTF-8"),
        ("[schemes.lake]".encode("utf-16-le"), "UTF-8"),
        (b"[schemes.lake]\nroot = data", "line 2"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b"[scheme.x]", "unknown key 'scheme'"),
        (b"[[schemes]]", r"\[schemes.NAME\]"),
        (b"[schemes]\nplugin = 's3'", "schemes.plugin must be a table"),
        (b"[schemes.my-lake]\nplugin = 'local'", "schemes.my-lake.*a scheme is"),
        (b"[schemes.lake]\nroot = 'x'", "schemes.lake.*add plugin ="),
        (b"[schemes.lake]\nplugin = 3", "schemes.lake.plugin must be a string"),
        (b"[schemes.lake]\nplugin = 'nonesuch'", "schemes.lake.*'nonesuch' is neither"),
        (b"[schemes.local]\nread_only = 'yes'", "schemes.local.*read_only must be"),
        (b"[schemes.local]\nreadonly = true", "schemes.local.*readonly"),
        (b"[schemes.memory]\ntimeout = -1", "schemes.memory.*timeout must be"),
        (b"[schemes.local]\nroot = '${UNSET}'", "schemes.local.root: .* UNSET is not set"),
        (b"[schemes.local]\nroot = '${EMPTY}'", "schemes.local.root expands to nothing"),
        (b"[schemes.http]\nheaders.A = '${A:-b}'", r"schemes.http.headers.A: .*\$\$\{"),
        (b"[schemes.local]\nretries = '${SECRET}'", r"retries must be .*'\$\{SECRET\}'"),
        (b"[schemes.ftp]\nhost = '127.0.0.1'\nreadonly = true", "schemes.ftp.*'readonly'"),
        (b"[schemes.zip]\nfo = 'a.zip'\nroots = 'x'", "schemes.zip.*'roots'"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_file_names_itself_and_the_place(path, monkeypatch, content, words):
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("SECRET", "hunter2")
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(tffs.RegistrationError, match=words) as caught:
        available.available()
    assert str(caught.value).startswith(str(path))
    assert "hunter2" not in str(caught.value)


def test_no_file_is_picked_up_from_the_working_directory(path, monkeypatch):
    path.write_text(TEXT)
    monkeypatch.chdir(path.parent)
    monkeypatch.delenv("TFFS_CONFIG")
    assert "lake" not in available.available()


def test_configured_scheme_replaces_the_built_in_and_obeys_tffs_schemes(path, monkeypatch):
    path.write_text(f"{TEXT}[schemes.http]\ntimeout = 5")
    monkeypatch.setenv("TFFS_SCHEMES", "http, az")
    found = available.available()
    assert (list(found), found["http"].operations.policy.timeout) == (["http", "az"], 5)


def test_bad_file_registers_nothing_and_a_good_one_never_overrides_register(path):
    path.write_text(f"{TEXT}[schemes.second]\nplugin = 'nonesuch'")
    code = (CHECKOUT / "tests/schemes/programs/bad_then_good_config.py").read_text()
    assert run_python(code, path).stdout.splitlines() == ["[]", str([str(path), "register", *["built-in"] * 3])]


def test_variable_gives_a_number_or_a_truth_value_where_the_option_needs_one(keywords_of, monkeypatch):
    for name, text in {"WAIT": "2.5", "COUNT": " 3\r", "FROZEN": "True"}.items():
        monkeypatch.setenv(name, text)
    lines = 'timeout = "${WAIT}"\nretries = "${COUNT}"\nread_only = "${FROZEN}"\npassword = "${WAIT}"'
    assert keywords_of(lines) == {"timeout": 2.5, "retries": 3, "read_only": True, "password": "2.5"}


@pytest.mark.parametrize("option", ["timeout", "retries", "read_only"])
def test_variable_of_the_wrong_kind_is_named_but_not_shown(keywords_of, monkeypatch, option):
    monkeypatch.setenv("VALUE", "hunter2")
    with pytest.raises(tffs.RegistrationError, match=rf"lake.{option} must be .*\${{VALUE}}") as caught:
        keywords_of(f'{option} = "${{VALUE}}"')
    assert "hunter2" not in str(caught.value)
