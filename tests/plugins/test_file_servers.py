"""SFTP and FTP against real servers: logins, lost connections and the forms of a URI."""

import pytest
from fsspec.implementations.ftp import FTPFileSystem
from fsspec.implementations.sftp import SFTPFileSystem

from tests.plugins import servers
from tests.plugins.web import Relay
from tests.support.schemes import Scheme, fails, noise, read_at, read_on
from tffs.plugins.network.file_servers import Appender

CONTENT = noise(6 << 20)


@pytest.fixture(params=["sftp", "ftp"])
def store(request):
    return request.getfixturevalue(request.param)


def test_open_files_go_on_after_every_connection_is_cut(store):
    (store.folder / "in").write_bytes(CONTENT)
    with Relay(store.options["port"]) as relay:
        scheme = Scheme.on(store, port=relay.port)
        reader, writer = scheme.open("in"), scheme.create("out")
        start = read_at(reader, 0, 1000)
        writer.append(start)
        writer.flush()
        relay.cut()
        writer.append(read_on(reader, 1000))
        relay.cut()
        writer.close()
    assert (store.folder / "out").read_bytes() == CONTENT


def test_sftp_transfer_that_is_cut_in_the_middle_is_resumed(sftp):
    with Relay(sftp.options["port"]) as relay:
        scheme = Scheme.on(sftp, port=relay.port)
        relay.cut_after = 1 << 20
        scheme.write("f", CONTENT)
        assert relay.cut_after is None
        relay.cut_after = 1 << 20
        assert scheme.read("f") == (sftp.folder / "f").read_bytes() == CONTENT
        assert relay.cut_after is None


def test_silent_server_is_a_deadline_and_the_scheme_recovers(store):
    (store.folder / "f").write_bytes(b"data")
    with Relay(store.options["port"]) as relay:
        scheme = Scheme.on(store, port=relay.port, timeout=4)
        assert scheme.stat("f").size == 4
        relay.silent = True
        with pytest.raises(Exception, match=r"(?i)time|banner|session") as caught:
            scheme.stat("f")
        assert caught.value.code.name in ("DEADLINE_EXCEEDED", "UNAVAILABLE")
        relay.silent = False
        assert scheme.read("f") == b"data"


def test_port_may_be_text_as_a_variable_gives_it(store):
    assert Scheme.on(store, port=str(store.options["port"])).get_children("") == []


def test_wrong_password_is_unauthenticated_and_not_shown(store):
    with fails("UNAUTHENTICATED") as caught:
        Scheme.on(store, password="wrong-password").stat("f")
    assert "wrong-password" not in str(caught.value)


def test_missing_key_file_does_not_make_the_data_look_missing(sftp, tmp_path):
    with fails("UNKNOWN", "no-such-key"):
        Scheme.on(sftp, key_filename=str(tmp_path / "no-such-key")).stat("f")


def test_uri_may_name_the_host(store):
    (store.folder / "f").write_bytes(b"data")
    kind = SFTPFileSystem if store.plugin == "sftp" else FTPFileSystem  # sshfs, if installed, takes the name `sftp`.
    scheme = Scheme(kind(**store.options, skip_instance_cache=True))
    for host in ("", "127.0.0.1", f"127.0.0.1:{store.options['port']}", "trainer@127.0.0.1"):
        assert scheme.read(f"{host}{store.base}/f") == b"data"
        scheme.rename_file(f"{host}{store.base}/f", f"{store.base}/f")
        with fails("FAILED_PRECONDITION", "whole"):
            scheme.delete_recursively(f"{host}/")
    assert (store.folder / "f").read_bytes() == b"data"


def test_deleting_a_tree_follows_no_link(store):
    for name in ("tree", "outside"):
        (store.folder / name).mkdir()
    (store.folder / "outside/f").write_text("kept")
    (store.folder / "tree/link").symlink_to("../outside")
    Scheme.on(store).delete_recursively("tree")
    assert [path.name for path in store.folder.iterdir()] == ["outside"]
    assert (store.folder / "outside/f").read_text() == "kept"


def test_line_break_in_an_ftp_name_is_refused(ftp):
    (ftp.folder / "f").write_text("kept")
    with fails("INVALID_ARGUMENT"):
        Scheme.on(ftp).write(f"a\r\nDELE {ftp.base}/f", b"")
    assert (ftp.folder / "f").exists()


def test_old_sftp_server_still_replaces_on_rename_and_reports_a_full_disk(tmp_path):
    with servers.file_server("sftp", tmp_path, "posix_rename", "space") as store:
        scheme = Scheme.on(store)
        scheme.write("checkpoint", b"old")
        scheme.write("new", b"new")
        scheme.rename_file("new", "checkpoint")
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"checkpoint": b"new"}
        with pytest.raises(Exception, match="No space"):
            scheme.write("large", CONTENT)


def test_old_ftp_server_is_listed_and_read(tmp_path):
    (tmp_path / "a [1]").mkdir()
    (tmp_path / "a [1]/ .f ").write_bytes(CONTENT)
    with servers.file_server("ftp", tmp_path, "MLST", "MLSD", "REST") as store:
        scheme = Scheme.on(store)
        assert scheme.get_children("a [1]") == [" .f "]
        assert scheme.read("a [1]/ .f ") == CONTENT
        with fails("NOT_FOUND"):
            scheme.stat("a [1]/b/c")


@pytest.mark.parametrize("arrives", [0, 3, 6])
def test_append_whose_reply_was_lost_adds_no_byte_twice(arrives):
    stored, faults = bytearray(b"old "), [arrives]

    def append(data):
        stored.extend(data[: faults[0]] if faults else data)
        if faults:
            raise ConnectionResetError(faults.pop())

    writer = Appender(lambda: len(stored), append)
    with pytest.raises(ConnectionResetError):
        writer.write_at(4, memoryview(b"record"))
    assert writer.write_at(4, memoryview(b"record")) == 6
    assert stored == b"old record"
