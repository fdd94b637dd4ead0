"""`tffs.filesystem`: fsspec's own tests for implementers, and what tffs promises beyond them."""

import copy
import gc
import gzip
import pickle

import pytest
from fsspec.callbacks import Callback
from fsspec.tests import abstract

import tffs
import tffs.abi
from tests.support.processes import run_python
from tests.support.schemes import noise
from tests.support.stores import Objects, failing
from tests.testing.sound_plugins import Folders


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture(params=["objects", "directories", "s3"])
    def fs(self, request, bind, tmp_path_factory):
        if request.param == "objects":
            bind("lake", Objects())
        elif request.param == "directories":
            bind("lake", "local", root=tmp_path_factory.mktemp("lake"))
        else:
            minio = request.getfixturevalue("minio")
            bind("lake", "s3", root=minio.new_bucket(), endpoint_url=minio.url)
        return tffs.filesystem("lake")

    @pytest.fixture
    def fs_path(self):
        return "top"


class TestCopy(abstract.AbstractCopyTests, Fixtures):
    pass


class TestGet(abstract.AbstractGetTests, Fixtures):
    pass


class TestPut(abstract.AbstractPutTests, Fixtures):
    pass


class TestOpen(abstract.AbstractOpenTests, Fixtures):
    pass


class TestPipe(abstract.AbstractPipeTests, Fixtures):
    pass


@pytest.fixture
def fs(lake):
    return tffs.filesystem("lake")


def test_parquet_round_trips(fs):
    import pyarrow
    import pyarrow.parquet

    table = pyarrow.table({"label": [0, 1] * 500, "value": range(1000)})
    pyarrow.parquet.write_table(table, "tables/one.parquet", filesystem=fs)
    assert pyarrow.parquet.read_table("tables/one.parquet", filesystem=fs) == table
    pyarrow.parquet.write_to_dataset(table, "tables/parts", partition_cols=["label"], filesystem=fs)
    assert sorted(pyarrow.parquet.read_table("tables/parts", filesystem=fs)["value"].to_pylist()) == list(range(1000))


def test_hdf5_round_trips_and_can_be_updated(fs):
    import h5py

    with fs.open("a.h5", "w+b") as file, h5py.File(file, "w") as content:
        content["x"] = range(100_000)
    with fs.open("a.h5", "r+b") as file, h5py.File(file, "r+") as content:
        content["y"] = [7]
    with fs.open("lake://a.h5") as file, h5py.File(file) as content:
        assert (content["x"][-1], content["y"][0]) == (99_999, 7)


def test_ranges_lines_and_appends(fs):
    data = noise(300_000)
    fs.pipe_file("a", data)
    for start, end in [(None, None), (5, 9), (-4, None), (3, -3), (9, 5), (299_999, 10**12), (400_000, None)]:
        assert fs.cat_file("a", start, end) == data[start:end]
    fs.write_text("lines", "één\n", encoding="utf-8")
    with fs.open("lines", "a", encoding="utf-8") as file:
        file.write("twee\n")
    with fs.open("lines", "r", encoding="utf-8") as file:
        assert list(file) == ["één\n", "twee\n"]


def test_a_compressed_file_is_whole_after_its_block(fs):
    with fs.open("a.gz", "wt", compression="infer") as file:
        file.write("text")
    assert gzip.decompress(fs.cat_file("a.gz")) == b"text"
    assert fs.read_text("a.gz", compression="gzip") == "text"


def test_single_file_methods_take_a_name_literally(fs, tmp_path):
    fs.pipe({"d/a[1]*": b"odd", "d/a1": b"plain"})
    fs.cp_file("d/a[1]*", "d/b?")
    fs.get_file("d/b?", tmp_path / "got")
    fs.mv("d/b?", "e/c#%20")
    fs.rm_file("d/a[1]*")
    assert (tmp_path / "got").read_bytes() == fs.cat_file("e/c#%20") == b"odd"
    assert fs.find("") == ["d/a1", "e/c#%20"]


@pytest.mark.every_version
@pytest.mark.parametrize("mode", ["wb", "w", "w+b"])
@pytest.mark.parametrize("ending", ["exception", "dropped"])
def test_an_unfinished_write_leaves_the_old_file(fs, mode, ending, caplog):
    fs.pipe_file("d/a", b"old")
    file = fs.open("d/a", mode)
    file.write(b"x" * 300_000 if "b" in mode else "x" * 300_000)
    file.flush()
    if ending == "exception":
        with pytest.raises(KeyError), file:
            raise KeyError
    else:
        del file
        gc.collect()
        assert "never closed" in caplog.text
    assert fs.cat_file("d/a") == b"old"
    assert fs.ls("d", detail=False) == ["d/a"]


def test_a_transaction_publishes_at_its_end_or_not_at_all(fs):
    with fs.transaction:
        fs.pipe_file("kept", b"1")
        assert not fs.exists("kept")
    with pytest.raises(KeyError), fs.transaction:
        fs.pipe_file("dropped", b"2")
        raise KeyError
    assert fs.find("") == ["kept"]


def test_failures_are_ordinary_exceptions(fs):
    fs.pipe_file("d/a", b"1")
    for error, call in [
        (FileNotFoundError, lambda: fs.cat_file("absent")),
        (FileNotFoundError, lambda: fs.ls("absent")),
        (FileNotFoundError, lambda: fs.rm("absent", recursive=True)),
        (IsADirectoryError, lambda: fs.open("d")),
        (IsADirectoryError, lambda: fs.open("d", "wb")),
        (IsADirectoryError, lambda: fs.rm("d")),
        (NotADirectoryError, lambda: fs.pipe_file("d/a/b", b"")),
        (FileExistsError, lambda: fs.mkdir("d")),
        (OSError, lambda: fs.rmdir("d")),
    ]:
        with pytest.raises(error) as caught:
            call()
        assert caught.type is error
    assert not fs.exists("d/a/b")


@pytest.mark.parametrize("method", ["exists", "isdir", "isfile", "ls", "find", "glob", "du", "cat"])
def test_an_outage_never_looks_like_absence(objects, method):
    objects.objects["d/a"] = b"1"
    objects.fault = failing()
    with pytest.raises(ConnectionError):
        getattr(tffs.filesystem("lake"), method)("d")


def test_a_refused_folder_fails_the_search_above_it(directories):
    tffs.filesystem("lake").pipe({"d/a/1": b"1", "d/secret/1": b"1"})
    directories.fault = failing(PermissionError, "listdir", "d/secret")
    with pytest.raises(PermissionError):
        tffs.filesystem("lake").glob("d/*/*")


def test_root_and_read_only_apply(bind, tmp_path):
    (tmp_path / "inside").mkdir()
    (tmp_path / "inside/a").write_text("1")
    (tmp_path / "outside").write_text("2")
    bind("lake", "local", root=tmp_path / "inside", read_only=True)
    fs = pickle.loads(pickle.dumps(tffs.filesystem("lake")))
    assert fs.ls("", detail=False) == ["a"]
    assert not fs.exists("../outside")
    with pytest.raises(PermissionError, match="read_only"):
        fs.pipe_file("b", b"")


def test_raw_tables_can_be_read(bind):
    class Raw:
        def stat(self, uri):
            return tffs.Stat(size=5)

        def new_random_access_file(self, uri):
            return self

        def read(self, offset, size):
            return b"hello"[offset : offset + min(size, 2)]

    bind("lake", tffs.abi.Tables(Raw()))
    assert tffs.filesystem("lake").cat_file("a") == b"hello"
    with pytest.raises(NotImplementedError, match="get_children"):
        tffs.filesystem("lake").ls("")


def test_an_unknown_scheme_is_refused_with_the_known_ones():
    with pytest.raises(tffs.RegistrationError, match=r"nothing provides nowhere://.*memory"):
        tffs.filesystem("nowhere")


def test_a_configured_scheme_works_unregistered_and_without_tensorflow(tmp_path):
    (tmp_path / "tffs.toml").write_text(f'[schemes.lake]\nplugin = "local"\nroot = "{tmp_path}"')
    program = """
        import sys, tffs
        assert "fsspec" not in sys.modules
        tffs.filesystem("lake").pipe_file("a", b"1")
        assert "tensorflow" not in sys.modules
    """
    run_python(program, env={"TFFS_CONFIG": str(tmp_path / "tffs.toml"), "TFFS_SCHEMES": "memory"})
    assert (tmp_path / "a").read_bytes() == b"1"


MOVED = {"d/a": b"1", "d/old/b": b"2", "d/old/deep/c": b"3"}


@pytest.mark.parametrize(
    ("source", "target"),
    [("d/", "d"), ("d/*", "d"), (["d/a"], "d/"), ("d/*", "d/old/"), ("d/", "d/new"), (["d/a"], ["lake://d/a"])],
)
def test_a_move_onto_or_into_itself_is_refused(fs, source, target):
    fs.pipe(MOVED)
    with pytest.raises(OSError, match=r"itself|among the paths"):
        fs.mv(source, target, recursive=True)
    assert fs.cat(fs.find("")) == MOVED


@pytest.mark.parametrize("source", ["d", "d/", "d/*"])
@pytest.mark.parametrize("maxdepth", [1, 2, None])
def test_a_move_removes_only_what_it_copied(fs, source, maxdepth):
    fs.pipe(MOVED)
    fs.mv(source, "e/", recursive=True, maxdepth=maxdepth)
    assert fs.find("e")
    assert sorted(fs.cat(fs.find("")).values()) == [b"1", b"2", b"3"]


@pytest.mark.parametrize("method", ["open", "info", "cat_file", "cat", "exists", "ls", "find", "touch"])
def test_a_keyword_that_would_change_the_result_is_refused(fs, method):
    fs.pipe_file("a", b"1")
    with pytest.raises(NotImplementedError, match="version_id"):
        getattr(fs, method)("a", version_id="first")
    assert fs.open("a", version_id=None, cache_type="readahead", block_size=1).read() == b"1"


def test_a_setting_is_refused_where_it_would_be_ignored(fs):
    with pytest.raises(NotImplementedError, match="endpoint_url"):
        type(fs)(endpoint_url="http://127.0.0.1:1")


def test_the_scheme_survives_every_way_of_naming_and_sending_a_filesystem(fs):
    other = tffs.filesystem("memory")
    assert fs.__dask_tokenize__() != other.__dask_tokenize__()
    for sent in (pickle.loads(pickle.dumps(fs)), fs.from_json(fs.to_json()), copy.deepcopy(fs), type(fs)()):
        assert (sent, sent.protocol, sent.__dask_tokenize__()) == (fs, "lake", fs.__dask_tokenize__())
        assert sent != other


def test_an_open_file_is_pickled_with_its_position_and_its_version(fs):
    fs.pipe_file("a", b"abcdef")
    with fs.open("a") as file:
        file.read(2)
        sent = pickle.dumps(file)
    assert pickle.loads(sent).read() == b"cdef"
    fs.pipe_file("a", b"another")
    with pytest.raises(OSError, match="replaced after it was pickled"):
        pickle.loads(sent)


def test_a_callback_counts_the_files(fs, tmp_path):
    fs.pipe({"d/a": b"1", "d/e/b": b"", "d/c": b"3"})
    fs.get("d", str(tmp_path / "d"), recursive=True, callback=(callback := Callback()))
    assert (callback.size, callback.value) == (3, 3)


def test_a_missing_source_is_passed_over_only_on_request(fs):
    fs.pipe_file("a", b"1")
    with pytest.raises(FileNotFoundError, match="absent"):
        fs.copy(["a", "absent"], "d/", recursive=True)
    fs.copy(["a", "absent"], "e/", on_error="ignore")
    assert fs.find("") == ["a", "d/a", "e/a"]


def test_a_file_is_updated_in_place_on_a_store_that_cannot_rename(bind):
    bind("lake", type("Plain", (Folders,), {"rename": None}))
    (fs := tffs.filesystem("lake")).pipe_file("a", b"old rows")
    with fs.open("a", "r+b") as file:
        file.write(b"new")
    assert fs.cat_file("a") == b"new rows"


def test_overwriting_is_accepted_and_a_wish_not_to_is_refused(fs):
    fs.pipe_file("a", b"1", overwrite=True, auto_mkdir=True)
    with pytest.raises(NotImplementedError, match="overwrite"):
        fs.pipe_file("a", b"2", overwrite=False)
    with pytest.raises(NotADirectoryError):
        fs.pipe({"a": b"3", "a/b": b"4"})
    assert fs.cat_file("a") == b"1"


def test_a_search_warns_of_a_key_that_it_leaves_out(objects, caplog):
    objects.objects.update({"searched/a//b": b"1", "searched/c": b"2"})
    assert tffs.filesystem("lake").find("searched") == ["searched/c"]
    assert "searched/a//b" in caplog.text


def test_a_pattern_of_few_levels_may_pass_a_circle_of_links(tmp_path):
    (tmp_path / "x").touch()
    (tmp_path / "self").symlink_to(".")
    assert tffs.filesystem("local").glob(f"{tmp_path}/*/x") == [f"{tmp_path}/self/x"]


def test_a_store_that_can_only_scan_is_scanned_once_for_a_search_of_limited_depth(objects):
    objects.objects.update({f"d/{number}/e/f": b"1" for number in range(2100)})
    scans = []
    objects.fault = lambda method, key: method == "scan" and scans.append(key)
    assert len(tffs.filesystem("lake").glob("d/*/e/*")) == 2100
    assert set(scans) == {"d/"}
