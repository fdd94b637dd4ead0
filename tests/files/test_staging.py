"""`tffs.staged`."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest

import tffs
import tffs.abi
from tests.support.stores import failing

pytestmark = pytest.mark.every_version


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """Where the local copies go. It must be empty afterwards."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


def test_a_file_is_uploaded_and_downloaded_under_its_own_name(lake):
    with tffs.staged("lake://new/a [1]*.h5", "w") as path:
        assert not Path(path).exists()
        Path(path).write_text("1")
    with tffs.staged("lake://new/a [1]*.h5") as path:
        assert (Path(path).name, Path(path).read_text()) == ("a [1]*.h5", "1")


def test_a_tree_keeps_its_empty_directories(lake):
    with tffs.staged("lake://tree/", "w") as path:
        Path(path, "empty").mkdir(parents=True)
        Path(path, "d").mkdir()
        Path(path, "d/a").touch()
    for uri, inside in (("lake://tree", ""), ("lake://", "tree")):
        with tffs.staged(uri) as path:
            top = Path(path, inside)
            assert sorted(str(found.relative_to(top)) for found in top.rglob("*")) == ["d", "d/a", "empty"]


def test_files_beside_the_path_are_uploaded_too(objects):
    with tffs.staged("lake://run/ckpt", "w") as prefix:
        Path(f"{prefix}.index").write_text("1")
    assert objects.objects == {"run/ckpt.index": b"1"}


def test_a_block_that_fails_uploads_nothing(objects):
    with pytest.raises(KeyError), tffs.staged("lake://a", "w") as path:
        Path(path).write_text("half")
        raise KeyError
    assert objects.objects == {}


def test_a_block_that_writes_nothing_is_an_error(objects):
    with pytest.raises(FileNotFoundError, match="nothing was written"), tffs.staged("lake://a", "w"):
        pass


def test_a_failed_upload_keeps_the_local_files_and_says_where(objects):
    objects.objects["a"] = b"old"
    objects.fault = failing(method="put")
    with pytest.raises(ConnectionError) as caught, tffs.staged("lake://a", "w") as path:
        Path(path).write_text("new")
    kept = re.search(r"kept in (\S+):", str(caught.value))[1]
    assert (Path(kept, "a").read_text(), objects.objects) == ("new", {"a": b"old"})
    shutil.rmtree(kept)


def test_a_failed_download_raises_and_leaves_nothing(objects):
    objects.objects.update({"d/a": b"1", "d/e/b": b"2"})
    objects.fault = failing(method="read", containing="e/b")
    with pytest.raises(ConnectionError), tffs.staged("lake://d"):
        pass
    with pytest.raises(FileNotFoundError), tffs.staged("lake://absent"):
        pass


@pytest.mark.parametrize("mode", ["r", "w"])
def test_a_local_path_passes_through(mode, tmp_path):
    for given in (tmp_path / "a", f"file://{tmp_path}/a"):
        with tffs.staged(given, mode) as path:
            assert path == str(tmp_path / "a")


def test_a_wrong_mode_or_scheme_is_refused():
    with pytest.raises(ValueError, match="mode"):
        tffs.staged("memory://a", "a")
    with pytest.raises(tffs.RegistrationError, match="nothing provides s4://"):
        tffs.staged("s4://a")


def test_no_key_leads_outside_the_folder(objects, temporary, tmp_path):
    keys = ["d/../../up", "d/../up", f"d/{tmp_path}/absolute", "d/./dot", "d/..\\odd", "d/a"]
    objects.objects.update(dict.fromkeys(keys, b"1"))
    with tffs.staged("lake://d/e/..") as path:
        assert {file for file in tmp_path.rglob("*") if file.is_file()} == {Path(path, "a"), Path(path, "..\\odd")}


@pytest.mark.parametrize("name", ["..", "../up", "/absolute"])
def test_no_name_from_raw_tables_leads_outside_the_folder(bind, name):
    class Raw:
        def stat(self, uri):
            return tffs.Stat(is_dir=True)

        def get_children(self, uri):
            return [name]

    bind("lake", tffs.abi.Tables(Raw()))
    with pytest.raises(OSError, match="not the name of a file"), tffs.staged("lake://d"):
        pass
