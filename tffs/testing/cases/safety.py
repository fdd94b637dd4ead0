"""The operations that lose data when they go wrong: onto itself, into itself, and beside a neighbour."""

from tffs.errors import Code
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError
from tffs.testing.spec.rules import HEADER, ONLY_NAMED, ONTO_ITSELF, RENAME_TREE
from tffs.testing.spec.sandbox import Sandbox, Tree

RUNS: Tree = {"run10/a": b"ten", "run1_best/a": b"best", "run1.txt": b"notes"}
NESTED: Tree = {"d/f": b"top", "d/sub/g": b"below"}


def _change(rule: str, name: str, before: Tree, call: str, after: Tree) -> None:
    @case(rule, name=name)
    def check(fs: Sandbox) -> None:
        operation, *paths = call.split()
        fs.given(before)
        getattr(fs, operation)(*paths)
        fs.expect_tree(after)


def _harmless(rule: str, name: str, tree: Tree, call: str, *, must_fail: bool) -> None:
    """The header gives no code for these, so any is accepted."""

    @case(rule, name=name)
    def check(fs: Sandbox) -> None:
        operation, *paths = call.split()
        fs.given(tree)
        first = len(fs.steps)
        code = fs.status(getattr(fs, operation), *paths)
        fs.expect_tree(tree)
        if must_fail and code is Code.OK:
            raise MismatchError(f"an error from {fs.steps[first]}", "OK")


for _name, _call in {
    "copy_onto_itself_keeps_the_data": "copy d/f d/f",
    "copy_onto_another_spelling_of_itself_keeps_the_data": "copy d/f d/./f",
    "rename_onto_itself_keeps_the_data": "rename d/f d/f",
    "rename_onto_another_spelling_of_itself_keeps_the_data": "rename d/f d//f",
    "rename_of_a_directory_onto_itself_keeps_the_data": "rename d d",
    "rename_of_a_directory_onto_itself_with_a_slash_keeps_the_data": "rename d d/",
}.items():
    _harmless(ONTO_ITSELF, _name, {"d/f": b"precious"}, _call, must_fail=False)

for _name, _tree, _call in (
    ("rename_into_its_own_subtree_is_refused", NESTED, "rename d d/sub/new"),
    ("rename_onto_its_own_subdirectory_is_refused", NESTED, "rename d d/sub"),
    ("rename_onto_its_own_parent_is_refused", NESTED, "rename d/sub d"),
    ("rename_of_a_file_onto_its_directory_is_refused", NESTED, "rename d/f d"),
    ("rename_of_a_directory_onto_a_file_is_refused", {"d/f": b"1", "g": b"2"}, "rename d g"),
    ("rename_onto_a_directory_with_files_is_refused", {"d/f": b"1", "e/f": b"2"}, "rename d e"),
    ("rename_of_a_missing_file_onto_itself_is_refused", {}, "rename f f"),
    ("copy_into_its_own_subtree_is_refused", NESTED, "copy d d/sub/new"),
    ("copy_of_a_missing_file_onto_itself_is_refused", {}, "copy f f"),
    ("remove_of_a_directory_with_files_is_refused", NESTED, "remove d"),
    ("rmdir_of_a_directory_with_an_empty_subdirectory_is_refused", {"d/e": None}, "rmdir d"),
    ("rmdir_of_a_directory_with_a_dot_file_is_refused", {"d/.keep": b"1"}, "rmdir d"),
    ("write_onto_a_directory_with_files_is_refused", NESTED, "write d"),
    ("rmtree_of_a_missing_prefix_leaves_longer_names_alone", RUNS, "rmtree run1"),
    ("rename_of_a_missing_prefix_leaves_longer_names_alone", RUNS, "rename run1 old"),
    ("remove_does_not_expand_a_pattern", {"a1": b"1", "a2": b"2"}, "remove a*"),
    ("rmtree_does_not_expand_a_pattern", {"a1/f": b"1"}, "rmtree a[0-9]"),
):
    _harmless(ONLY_NAMED, _name, _tree, _call, must_fail=True)

_change(
    ONLY_NAMED,
    "rename_of_a_directory_leaves_siblings_with_longer_names_alone",
    {**RUNS, "run1/a": b"one"},
    "rename run1 old",
    {**RUNS, "old/a": b"one"},
)
_change(
    ONLY_NAMED,
    "rename_of_a_file_leaves_siblings_with_longer_names_alone",
    {**RUNS, "run1": b"one"},
    "rename run1 old",
    {**RUNS, "old": b"one"},
)
_change(
    ONLY_NAMED,
    "copy_takes_no_siblings_with_longer_names_along",
    {"a": b"1", "ab": b"2"},
    "copy a c",
    {"a": b"1", "ab": b"2", "c": b"1"},
)
_change(ONLY_NAMED, "rmtree_leaves_siblings_with_longer_names_alone", {**RUNS, "run1/a": b"1"}, "rmtree run1", RUNS)
_change(ONLY_NAMED, "remove_leaves_siblings_with_longer_names_alone", {**RUNS, "run1": b"1"}, "remove run1", RUNS)
_change(ONLY_NAMED, "rmdir_leaves_siblings_with_longer_names_alone", {**RUNS, "run1": None}, "rmdir run1", RUNS)
_change(ONLY_NAMED, "makedirs_keeps_what_the_directory_holds", NESTED, "makedirs d", NESTED)
_change(HEADER, "rmtree_takes_dot_files_and_empty_files", {"d/.a": b"1", "d/.b/c": b"", "d/e": b""}, "rmtree d", {})
_change(
    HEADER,
    "rename_of_the_last_file_keeps_both_directories",
    {"a/f": b"1", "b": None},
    "rename a/f b/f",
    {"a": None, "b/f": b"1"},
)
_change(RENAME_TREE, "rename_moves_a_whole_tree", NESTED, "rename d e", {"e/f": b"top", "e/sub/g": b"below"})
_change(
    RENAME_TREE,
    "rename_moves_empty_files_and_empty_directories_too",
    {"d/empty": b"", "d/hollow": None, "d/z": b"last"},
    "rename d e",
    {"e/empty": b"", "e/hollow": None, "e/z": b"last"},
)
_change(RENAME_TREE, "rename_to_a_longer_name_is_no_move_into_itself", {"d/d": b"1"}, "rename d dd", {"dd/d": b"1"})
_change(
    RENAME_TREE,
    "rename_replaces_an_empty_directory_and_does_not_move_inside_it",
    {"d/f": b"1", "e": None},
    "rename d e",
    {"e/f": b"1"},
)


@case(ONLY_NAMED)
def copy_is_independent_of_its_source(fs: Sandbox) -> None:
    fs.given({"source": b"data"})
    fs.copy("source", "copy")
    fs.append("source", b"+")
    fs.expect_content("copy", b"data")
    fs.write("copy", b"new")
    fs.expect_content("source", b"data+")


@case(HEADER)
def rename_replaces_the_target_every_time_as_the_checkpoint_file_needs(fs: Sandbox) -> None:
    for content in (b"ckpt-1", b"ckpt-2", b"ckpt-3"):
        fs.write("checkpoint.tmp", content)
        fs.rename("checkpoint.tmp", "checkpoint")
        fs.expect_tree({"checkpoint": content})


@case(HEADER)
def file_and_directory_may_take_each_others_place(fs: Sandbox) -> None:
    fs.given({"x/f": b"1"})
    fs.rmtree("x")
    fs.given({"x": b"2"})
    fs.expect_tree({"x": b"2"})
    fs.remove("x")
    fs.given({"x": None})
    fs.expect_tree({"x": None})


@case(HEADER)
def makedirs_gives_a_directory_that_is_empty(fs: Sandbox) -> None:
    fs.makedirs("a/b")
    fs.isdir("a/b")
    fs.isdir("a")
    fs.expect_listing("a/b", [])
