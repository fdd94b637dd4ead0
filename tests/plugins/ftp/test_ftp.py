"""FTP over TLS on vsftpd, and links on servers with and without MLST."""

import os
import ssl

import fsspec
import pytest

from tests.plugins import servers
from tests.plugins.vsftpd import vsftpd
from tests.support import certificates
from tests.support.schemes import Scheme, fails, noise, read_at
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.ftp import Ftp, login
from tffs.plugins.network.file_servers import warn_once

CONTENT = noise(6 << 20)


@pytest.fixture
def warnings(caplog):
    warn_once.cache_clear()
    return lambda: [record.getMessage() for record in caplog.records if record.name == "tffs"]


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_transfers_resume_the_tls_session_even_after_one_was_broken_off(ftps, monkeypatch, version):
    context = ssl.create_default_context(cafile=ftps.options["verify"])
    context.maximum_version = ssl.TLSVersion[version]
    monkeypatch.setattr(login, "_tls_context", lambda verify: context)
    scheme = Scheme.on(ftps, retries=0)
    scheme.write("f", CONTENT)
    assert (ftps.folder / "f").read_bytes() == CONTENT
    reader = scheme.open("f")
    for offset in (5 << 20, 0, 3 << 20, 1 << 20, len(CONTENT) - 10):
        assert read_at(reader, offset, 100) == CONTENT[offset : offset + 100]
    assert (scheme.get_children(""), scheme.read("f")) == (["f"], CONTENT)


def test_implicit_tls_is_checked_and_encrypts_the_data(tmp_path):
    with vsftpd(tmp_path, implicit_ssl="YES") as store:
        scheme = Scheme.on(store, tls="tls", retries=0)
        scheme.write("f", b"data")
        assert scheme.read("f") == b"data"
        with fails("UNAUTHENTICATED", "not trusted"):
            Scheme.on(store, tls="tls", verify=True).stat("f")


def test_untrusted_certificate_connects_with_one_warning(ftps, warnings):
    for _ in range(2):
        scheme = Scheme.on(ftps, verify=None, retries=0)
        scheme.write("f", b"data")
        assert scheme.read("f") == b"data"
    (warning,) = warnings()
    assert "is not trusted" in warning
    assert "verify=" in warning


@pytest.mark.parametrize("trust", ["named", "system", "unchecked"])
def test_trusted_or_unchecked_certificate_gives_no_warning(ftps, warnings, monkeypatch, trust):
    if trust == "system":
        monkeypatch.setenv("SSL_CERT_FILE", ftps.options["verify"])
    verify = {"named": ftps.options["verify"], "system": None, "unchecked": False}[trust]
    assert Scheme.on(ftps, verify=verify).get_children("") == []
    assert warnings() == []


def test_untrusted_certificate_is_refused_once_a_ca_is_named_or_a_check_is_asked_for(ftps, tmp_path):
    for keywords in ({"verify": True}, {"verify": certificates.issue(tmp_path).ca_file}, {"host": "localhost"}):
        with fails("UNAUTHENTICATED", "not trusted"):
            Scheme.on(ftps, **keywords).write("f", b"data")
    assert not any(ftps.folder.iterdir())


def test_wrong_tls_keywords_are_refused(ftps, tmp_path):
    for keywords, message in [({"tls": False}, "needs tls=True"), ({"tls": "yes"}, "yes"), ({"verify": ""}, "verify")]:
        with pytest.raises((TypeError, ValueError), match=message):
            Scheme.on(ftps, **keywords)
    with fails("FAILED_PRECONDITION", "absent.pem cannot be read"):
        Scheme.on(ftps, verify=tmp_path / "absent.pem").stat("f")


@pytest.mark.parametrize("server", ["ftp", "ftps"])
def test_link_shows_what_it_points_at(request, server):
    store = request.getfixturevalue(server)
    (store.folder / "v2").mkdir()
    (store.folder / "v2/x -> y.txt").write_bytes(rows := b"row\n" * 1000)
    os.utime(store.folder / "v2/x -> y.txt", (1e9, 1e9))
    (store.folder / "latest file").symlink_to("v2/x -> y.txt")
    (store.folder / "latest").symlink_to("v2")
    scheme = Scheme.on(store)
    assert scheme.get_children("") == ["latest", "latest file", "v2"]
    assert scheme.get_children("latest") == ["x -> y.txt"]
    for path in ("latest file", "latest/x -> y.txt"):
        assert (scheme.stat(path).size, scheme.stat(path).mtime, scheme.read(path)) == (4000, 1e9, rows)
    scheme.delete_recursively("latest")
    scheme.delete_file("latest file")
    assert sorted(path.name for path in store.folder.rglob("*")) == ["v2", "x -> y.txt"]


def test_link_that_leads_nowhere_is_not_found_and_can_be_deleted(ftps):
    (ftps.folder / "link").symlink_to("gone")
    with fails("NOT_FOUND"):
        Scheme.on(ftps).read("link")
    Scheme.on(ftps).delete_file("link")
    assert not any(ftps.folder.iterdir())


def test_link_whose_size_cannot_be_learned_is_an_error_and_not_a_short_file(tmp_path):
    (tmp_path / "f").write_bytes(b"0123456789")
    (tmp_path / "link").symlink_to("f")
    with servers.file_server("ftp", tmp_path, "MLST", "MLSD", "SIZE") as store:
        assert Scheme.on(store).read("f") == b"0123456789"
        with fails("UNIMPLEMENTED", "SIZE"):
            Scheme.on(store).read("link")


def test_change_that_is_repeated_after_a_lost_reply_says_that_it_was_already_made(ftps):
    plugin, path = Ftp(Factory(fsspec.get_filesystem_class("ftp"), (), ftps.options)), ftps.base.lstrip("/")
    for change in (plugin.delete, plugin.rmdir, lambda source: plugin.rename(source, f"{path}/new")):
        with pytest.raises(FileNotFoundError):
            change(f"{path}/gone")


def test_directory_that_vsftpd_may_not_read_does_not_look_empty(ftps):
    (ftps.folder / "private").mkdir(0o711)
    (ftps.folder / "private/f").touch()
    with fails("PERMISSION_DENIED"):
        Scheme.on(ftps).get_children("private")


def test_name_is_absent_from_a_directory_that_was_made_just_after_its_listing_was_refused(ftps, monkeypatch):
    scheme, list_names = Scheme.on(ftps), Ftp._list

    def list_and_then_make(plugin, absolute):
        try:
            return list_names(plugin, absolute)
        finally:
            if absolute.endswith("/late"):
                (ftps.folder / "late").mkdir(exist_ok=True)

    monkeypatch.setattr(Ftp, "_list", list_and_then_make)
    with fails("NOT_FOUND"):
        scheme.stat("late/f")


def test_name_in_another_encoding_fails_its_listing_and_leaves_later_replies_in_step(ftps):
    (ftps.folder / "old").mkdir()
    (ftps.folder / "old" / os.fsdecode("café".encode("latin-1"))).touch()
    for size in (1, 2, 3):
        (ftps.folder / f"{size}.txt").write_bytes(bytes(size))
    scheme = Scheme.on(ftps, retries=0)
    with fails("UNKNOWN", "encoding="):
        scheme.get_children("old")
    assert [scheme.stat(f"{size}.txt").size for size in (1, 2, 3)] == [1, 2, 3]
    assert Scheme.on(ftps, encoding="latin-1").get_children("old") == ["café"]
