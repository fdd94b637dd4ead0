"""The core's directory rules where the suite cannot go: foreign keys, buckets, denied rights and failures halfway."""

import gc
import logging

import pytest

from tests.support.schemes import fails, operations_of, write
from tests.testing.sound_plugins import Bare, Cloud, Folders, entry
from tffs import Code
from tffs.core import paths
from tffs.core.calls import changes, recent_replies


@pytest.fixture(params=[Bare, Cloud])
def store(request):
    return request.param()


def holding(store, objects, **policy):
    store.objects.update({key: entry(content) for key, content in objects.items()})
    return operations_of(store, retries=0, **policy)


def contents(store):
    return {key: content for key, (content, _) in store.objects.items()}


@pytest.mark.parametrize(
    ("uri", "root", "path"),
    [
        ("x://", "", ""),
        ("x:////", "", ""),
        ("x://a//b/../c/./", "", "a/c"),
        ("x://../../a", "", "a"),
        ("x://../../a", "data/mine", "data/mine/a"),
        ("x://", "data", "data"),
    ],
)
def test_path_is_cleaned_and_stays_below_the_root(uri, root, path):
    assert paths.resolve(uri, root, raw=False) == path


def test_key_with_content_wins_over_a_prefix_of_the_same_name(store):
    operations = holding(store, {"d/a": b"file", "d/a/x": b"hidden"})
    assert operations.get_children("x://d") == ["a"]
    assert not operations.is_directory("x://d/a")
    recent_replies.drop()
    assert not operations.is_directory("x://d/a")
    assert operations.stat("x://d/a").size == 4
    assert operations.get_matching_paths("x://d/*/*") == []
    assert operations.stat("x://d/a/x").size == 6


def test_renaming_such_a_file_leaves_the_keys_below_its_name(store):
    holding(store, {"a": b"file", "a/x": b"hidden"}).rename_file("x://a", "x://b")
    assert contents(store) == {"b": b"file", "a/x": b"hidden"}


@pytest.mark.parametrize("marker", ["d/e/", "d/e_$folder$"])
def test_marker_is_an_empty_directory(store, marker):
    operations = holding(store, {marker: b"", "d/f": b"1"})
    assert operations.get_children("x://d") == ["e", "f"]
    assert operations.stat("x://d/e").is_dir
    assert operations.get_children("x://d/e") == []
    assert operations.get_matching_paths("x://*/e*") == ["x://d/e"]
    operations.rename_file("x://d/e", "x://d/g")
    assert operations.get_children("x://d") == ["f", "g"]
    operations.delete_dir("x://d/g")
    assert contents(store) == {"d/f": b"1"}


def test_empty_key_above_other_keys_is_their_directory(store):
    operations = holding(store, {"d": b"", "d/f": b"1"})
    assert operations.stat("x://d").is_dir
    write(operations, "x://d/g", b"2")
    operations.delete_recursively("x://d")
    assert contents(store) == {}


def test_keys_that_no_path_can_name_are_left_out_with_one_warning_and_go_with_their_tree(store, caplog):
    top = type(store).__name__
    operations = holding(store, {f"{top}//a": b"1", f"{top}//b": b"2", f"{top}/f": b"3"})
    with caplog.at_level(logging.WARNING, "tffs"):
        assert operations.get_children(f"x://{top}") == operations.get_children(f"x://{top}") == ["f"]
    assert len(caplog.records) == 1
    with fails(Code.FAILED_PRECONDITION, "not empty"):
        operations.delete_dir(f"x://{top}")
    operations.rename_file(f"x://{top}", "x://new")
    assert contents(store) == {"new//a": b"1", "new//b": b"2", "new/f": b"3"}
    operations.delete_recursively("x://new")
    assert contents(store) == {}


def test_glob_is_not_troubled_by_a_key_of_thousands_of_levels(store):
    assert holding(store, {"a/" * 3000 + "f": b"1"}).get_matching_paths("x://*/*") == ["x://a/a"]


def test_bucket_is_never_made_moved_replaced_or_removed(store):
    store.bucket_depth = 1
    operations = holding(store, before := {"full/d/": b""})
    for change in (
        lambda: operations.delete_dir("x://empty"),
        lambda: operations.rename_file("x://full", "x://empty/d"),
        lambda: operations.rename_file("x://full/d", "x://empty"),
        lambda: operations.new_writable_file("x://empty"),
        lambda: operations.delete_recursively("x://"),
    ):
        with fails(Code.FAILED_PRECONDITION):
            change()
    with fails(Code.ALREADY_EXISTS):
        operations.create_dir("x://empty")
    operations.recursively_create_dir("x://empty")
    assert contents(store) == before


@pytest.mark.parametrize("plugin", [Bare, Folders])
def test_file_replaces_the_empty_directory_that_tensorflow_makes_for_a_host_only_uri(plugin):
    operations = operations_of(plugin(), retries=0)
    operations.recursively_create_dir("x://a.txt")
    write(operations, "x://a.txt", b"text")
    assert operations.stat("x://a.txt").size == 4
    operations.recursively_create_dir("x://job/d")
    with fails(Code.FAILED_PRECONDITION):
        operations.new_writable_file("x://job")


def test_files_can_be_written_read_renamed_and_removed_without_the_right_to_list():
    class NoListing(Bare):
        def scan(self, prefix):
            raise PermissionError

    operations = operations_of(store := NoListing(), retries=0)
    write(operations, "x://d/f", b"data")
    operations.rename_file("x://d/f", "x://d/g")
    assert operations.new_read_only_memory_region_from_file("x://d/g") == b"data"
    operations.delete_file("x://d/g")
    assert contents(store) == {}


@pytest.mark.parametrize("question", ["path_exists", "stat", "is_directory", "get_children", "get_matching_paths"])
@pytest.mark.parametrize(("plugin", "method"), [(Bare, "stat"), (Bare, "scan"), (Folders, "stat")])
def test_outage_is_never_taken_for_absence(plugin, method, question):
    def down(*arguments):
        raise ConnectionError("down")

    setattr(store := plugin(), method, down)
    with fails(Code.UNAVAILABLE):
        getattr(operations_of(store, retries=0), question)("x://d/f")


def test_rename_of_a_tree_deletes_nothing_if_one_copy_fails():
    class Full(Cloud):
        def copy(self, source, target):
            if source == "d/7":
                raise PermissionError("no")
            super().copy(source, target)

    before = {f"d/{index}": b"x" for index in range(20)}
    with fails(Code.PERMISSION_DENIED):
        holding(store := Full(), before).rename_file("x://d", "x://e")
    assert before.items() <= contents(store).items()


@pytest.mark.parametrize(("plugin", "directories"), [(Bare, 0), (Folders, 2)])
def test_rmtree_goes_on_past_a_file_that_stays_and_counts_it(plugin, directories):
    class Guarded(plugin):
        def delete(self, path):
            if path == "d/e/kept":
                raise PermissionError("no")
            super().delete(path)

    operations = operations_of(Guarded(), retries=0)
    operations.recursively_create_dir("x://d/e")
    for name in ("a", "e/kept", "e/z"):
        write(operations, f"x://d/{name}", b"x")
    with fails(Code.PERMISSION_DENIED) as caught:
        operations.delete_recursively("x://d")
    assert (caught.value.undeleted_files, caught.value.undeleted_dirs) == (1, directories)
    assert operations.get_matching_paths("x://d/*") == ["x://d/e"]
    assert operations.get_children("x://d/e") == ["kept"]


def test_rmtree_does_not_trust_a_listing_that_strays():
    class Straying(Bare):
        def scan(self, prefix):
            return super().scan(prefix.rstrip("/"))

    with fails(Code.INTERNAL, "does not start with"):
        holding(store := Straying(), before := {"run1/a": b"1", "run10/a": b"2"}).delete_recursively("x://run1")
    assert contents(store) == before


def test_reply_answers_the_next_question_only_once(store):
    operations = holding(store, {"d/a": b"1"})
    assert operations.is_directory("x://d")
    store.objects["d/b"] = entry(b"2")
    operations.get_children("x://d")
    assert operations.get_children("x://d") == ["a", "b"]


def test_reply_does_not_answer_for_the_next_binding():
    class Owner:
        kind = Bare

    for _ in range(20):
        recent_replies.offer(Owner(), "stat", "f", {"f": "old"}, changes.latest())
        gc.collect(0)
        assert recent_replies.take(Owner(), "stat", "f") is None


@pytest.mark.parametrize("kind", [Bare, Folders])
def test_mkdir_without_a_parent_points_to_makedirs(kind):
    with fails(Code.NOT_FOUND, "makedirs"):
        operations_of(kind()).create_dir("x://absent/d")
