"""What each operation does and which code it gives: all that TensorFlow's own plugin suite checks, with the bytes."""

from tffs.errors import Code
from tffs.testing.spec import rules
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import DeviationError, MismatchError
from tffs.testing.spec.rules import HEADER
from tffs.testing.spec.sandbox import Sandbox, Tree

DATA, OTHER = b"data", b"other bytes"

FILE: Tree = {"f": DATA}
DIRECTORY: Tree = {"d": None}
BOTH: Tree = {**FILE, **DIRECTORY}
SAMPLE: Tree = {**BOTH, "empty": b"", "full/a": None, "full/b": None, "full/x": DATA, "full/y": OTHER}
FOUR_FILES: Tree = {"a_file": DATA, "another": DATA, "b_file": DATA, "data": DATA}

NOT_FOUND, WRONG_KIND, EXISTS = Code.NOT_FOUND, Code.FAILED_PRECONDITION, Code.ALREADY_EXISTS


def _expect_refusal(fs: Sandbox, code: Code, operation: str, *paths: str) -> bool:
    """Return whether the code was that of the named deviation for a path below a file."""
    may_deviate = fs.traits.flat and any("f/" in path for path in paths)
    return fs.expect_status([code, NOT_FOUND] if may_deviate else code, getattr(fs, operation), *paths) is not code


def _question(row: str, name: str, operation: str, path: str, code: Code) -> None:
    @case(HEADER, name=name, row=row, reads=SAMPLE)
    def check(fs: Sandbox) -> None:
        if _expect_refusal(fs, code, operation, path):
            raise DeviationError(rules.BELOW_A_FILE)


def _refused(row: str, name: str, before: Tree, call: str, code: Code) -> None:
    """A change that fails, and leaves everything as it was."""

    @case(HEADER, name=name, row=row)
    def check(fs: Sandbox) -> None:
        fs.given(before)
        deviates = _expect_refusal(fs, code, *call.split())
        fs.expect_tree(before)
        if deviates:
            raise DeviationError(rules.BELOW_A_FILE)


def _done(row: str, name: str, before: Tree, call: str, after: Tree) -> None:
    @case(HEADER, name=name, row=row)
    def check(fs: Sandbox) -> None:
        operation, *paths = call.split()
        fs.given(before)
        getattr(fs, operation)(*paths)
        fs.expect_tree(after)
        for path in sorted(before.keys() - after.keys()):
            if not any(kept.startswith(f"{path}/") for kept in after):
                fs.expect_absent(path)


def _needs_parent(row: str | None, name: str, before: Tree, call: str, after: Tree) -> None:
    """A change that fails for want of a parent, except on an object store, where it gives `after`."""

    @case(HEADER, name=name, row=row)
    def check(fs: Sandbox) -> None:
        operation, *paths = call.split()
        fs.given(before)
        content = [DATA] if operation in ("write", "append") else []
        codes = [NOT_FOUND, Code.OK] if fs.traits.flat else [NOT_FOUND]
        code = fs.expect_status(codes, getattr(fs, operation), *paths, *content)
        fs.expect_tree(before if code else after)
        if not code:
            raise DeviationError(rules.CREATES_PARENTS)


# Writing.


@case(HEADER, row="write_new")
def write_creates_a_file(fs: Sandbox) -> None:
    fs.write("f", DATA)
    fs.expect_tree(FILE)


@case(HEADER, row="append_new")
def append_creates_a_missing_file(fs: Sandbox) -> None:
    fs.append("f", DATA)
    fs.expect_tree(FILE)


@case(HEADER, row="append_existing")
def append_of_nothing_keeps_the_content(fs: Sandbox) -> None:
    fs.given(FILE)
    fs.append("f")
    fs.expect_tree(FILE)


@case(HEADER, row="close_empty")
def close_without_a_write_leaves_an_empty_file(fs: Sandbox) -> None:
    fs.create("f").close()
    fs.expect_tree({"f": b""})


@case(HEADER, row="tell_follows_append")
def tell_follows_append(fs: Sandbox) -> None:
    writer = fs.create("f")
    fs.expect(writer.tell(), 0, "the position")
    writer.append(DATA)
    fs.expect(writer.tell(), 4, "the position")


@case(HEADER, row="roundtrip")
def read_gives_what_was_written(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(DATA)
    writer.flush()
    writer.close()
    fs.open("f", 4).expect(0, 4, DATA)


@case(HEADER, row="roundtrip_append")
def append_adds_to_the_end(fs: Sandbox) -> None:
    fs.given(FILE)
    writer = fs.extend("f")
    writer.append(b"more")
    writer.flush()
    writer.close()
    reader = fs.open("f", 4)
    reader.expect(0, 8, b"datamore")
    reader.expect(4, 4, b"datamore")


_needs_parent("write_missing_parent", "write_needs_its_parent", {}, "write no/f", {"no/f": DATA})
_needs_parent("append_missing_parent", "append_needs_its_parent", {}, "append no/f", {"no/f": DATA})
_refused("write_on_dir", "write_refuses_a_directory", DIRECTORY, "create d", WRONG_KIND)
_refused("write_under_file", "write_refuses_a_path_below_a_file", FILE, "create f/x", WRONG_KIND)
_refused("append_on_dir", "append_refuses_a_directory", DIRECTORY, "extend d", WRONG_KIND)
_refused("append_under_file", "append_refuses_a_path_below_a_file", FILE, "extend f/x", WRONG_KIND)

# Reading and mapping.


@case(HEADER, row="read_open_existing", reads=SAMPLE)
def open_finds_a_file(fs: Sandbox) -> None:
    fs.open("f", 2).expect(0, 2, DATA)


@case(rules.READ, row="read_past_end", reads=SAMPLE)
def read_past_the_end_gives_the_bytes_and_out_of_range(fs: Sandbox) -> None:
    fs.open("f", 5).expect(0, 5, DATA)


@case(HEADER, row="region_contents", reads=SAMPLE)
def region_holds_the_content(fs: Sandbox) -> None:
    fs.expect(fs.map("f"), DATA, "the region")


_question("read_open_missing", "open_of_a_missing_file_is_not_found", "open", "no", NOT_FOUND)
_question("read_open_missing_parent", "open_in_a_missing_directory_is_not_found", "open", "no/x", NOT_FOUND)
_question("read_open_dir", "open_refuses_a_directory", "open", "d", WRONG_KIND)
_question("read_open_under_file", "open_refuses_a_path_below_a_file", "open", "f/x", WRONG_KIND)
_question("region_missing", "region_of_a_missing_file_is_not_found", "map", "no", NOT_FOUND)
_question("region_missing_parent", "region_in_a_missing_directory_is_not_found", "map", "no/x", NOT_FOUND)
_question("region_dir", "region_refuses_a_directory", "map", "d", WRONG_KIND)
_question("region_empty_file", "region_refuses_an_empty_file", "map", "empty", Code.INVALID_ARGUMENT)
_question("region_under_file", "region_refuses_a_path_below_a_file", "map", "f/x", WRONG_KIND)

# Making directories.

DEEP: Tree = {"a/b/c/d/e": None}

_done("mkdir_new", "mkdir_creates_an_empty_directory", {}, "mkdir d", DIRECTORY)
_refused("mkdir_missing_parent", "mkdir_needs_its_parent", {}, "mkdir no/d", NOT_FOUND)
_refused("mkdir_on_file", "mkdir_on_a_file_is_already_exists", FILE, "mkdir f", EXISTS)
_refused("mkdir_twice", "mkdir_on_a_directory_is_already_exists", DIRECTORY, "mkdir d", EXISTS)
_refused("mkdir_under_file", "mkdir_refuses_a_path_below_a_file", FILE, "mkdir f/d", WRONG_KIND)
_done("mkdirs_deep", "makedirs_creates_every_level", {}, "makedirs a/b/c/d/e", DEEP)
_done("mkdirs_sibling_branch", "makedirs_adds_a_branch", DEEP, "makedirs a/b/c/d/x/y", {**DEEP, "a/b/c/d/x/y": None})
_done("mkdirs_twice", "makedirs_accepts_a_directory_that_exists", DEEP, "makedirs a/b/c/d/e", DEEP)
_done("mkdirs_extend", "makedirs_extends_a_directory", {"a/b": None}, "makedirs a/b/c/d/e", DEEP)
_refused("mkdirs_on_file", "makedirs_refuses_a_file", FILE, "makedirs f", WRONG_KIND)
_refused("mkdirs_under_file", "makedirs_refuses_a_path_below_a_file", FILE, "makedirs f/d", WRONG_KIND)
_refused(
    "mkdirs_under_nested_file",
    "makedirs_refuses_a_path_below_a_nested_file",
    {"a/b/f": DATA},
    "makedirs a/b/f/d",
    WRONG_KIND,
)

# Deleting.

_done("rm_file", "remove_deletes_a_file", FILE, "remove f", {})
_done("rm_file_in_dir", "remove_of_the_last_file_keeps_its_directory", {"d/f": DATA}, "remove d/f", DIRECTORY)
_refused("rm_missing", "remove_of_a_missing_file_is_not_found", {}, "remove f", NOT_FOUND)
_refused("rm_on_dir", "remove_refuses_a_directory", DIRECTORY, "remove d", WRONG_KIND)
_refused("rm_under_file", "remove_refuses_a_path_below_a_file", FILE, "remove f/x", WRONG_KIND)
_done("rmdir_empty", "rmdir_deletes_an_empty_directory", DIRECTORY, "rmdir d", {})
_done("rmdir_nested", "rmdir_keeps_the_parent", {"d/e": None}, "rmdir d/e", DIRECTORY)
_refused("rmdir_missing", "rmdir_of_a_missing_directory_is_not_found", {}, "rmdir d", NOT_FOUND)
_refused("rmdir_not_empty", "rmdir_refuses_a_directory_with_a_file", {"d/f": DATA}, "rmdir d", WRONG_KIND)
_refused("rmdir_on_file", "rmdir_refuses_a_file", FILE, "rmdir f", WRONG_KIND)
_refused("rmdir_under_file", "rmdir_refuses_a_path_below_a_file", FILE, "rmdir f/d", WRONG_KIND)
_done("rmtree_empty", "rmtree_deletes_an_empty_directory", DIRECTORY, "rmtree d", {})
_done("rmtree_populated", "rmtree_deletes_all_below", {"d/a": None, "d/b": None, "d/f": DATA}, "rmtree d", {})
_done("rmtree_on_file", "rmtree_deletes_a_file", FILE, "rmtree f", {})
_done("rmtree_subtree", "rmtree_keeps_the_parents", DEEP, "rmtree a/b/c", {"a/b": None})
_done("rmtree_nested_file", "rmtree_of_a_file_keeps_its_directory", {"a/b/f": DATA}, "rmtree a/b/f", {"a/b": None})
_refused("rmtree_under_file", "rmtree_refuses_a_path_below_a_file", FILE, "rmtree f/d", WRONG_KIND)


@case(HEADER, row="rmtree_missing")
def rmtree_of_a_missing_directory_is_not_found_and_counts_it(fs: Sandbox) -> None:
    fs.expect_status(NOT_FOUND, fs.rmtree, "d")
    fs.expect(getattr(fs.last_error, "counts", None), (0, 1), "the undeleted files and directories")


# Renaming and copying.

TWO: Tree = {"f": DATA, "g": OTHER}
BINARY = bytes(range(256))

_done("rename_file", "rename_moves_an_empty_file", {"f": b""}, "rename f g", {"g": b""})
_done("rename_keeps_size", "rename_keeps_the_bytes", {"f": BINARY}, "rename f g", {"g": BINARY})
_done("rename_overwrite", "rename_replaces_the_target", TWO, "rename f g", {"g": DATA})
_refused("rename_missing_source", "rename_of_a_missing_file_is_not_found", {"g": OTHER}, "rename f g", NOT_FOUND)
_needs_parent("rename_missing_target_parent", "rename_needs_the_targets_parent", FILE, "rename f no/g", {"no/g": DATA})
_refused("rename_target_dir", "rename_refuses_a_directory_as_target", BOTH, "rename f d", WRONG_KIND)
_refused("rename_source_under_file", "rename_refuses_a_source_below_a_file", FILE, "rename f/x g", WRONG_KIND)
_refused("rename_target_under_file", "rename_refuses_a_target_below_a_file", FILE, "rename f f/g", WRONG_KIND)
_done("copy_file", "copy_duplicates_an_empty_file", {"f": b""}, "copy f g", {"f": b"", "g": b""})
_done("copy_keeps_size", "copy_keeps_the_bytes", {"f": BINARY}, "copy f g", {"f": BINARY, "g": BINARY})
_done("copy_overwrite", "copy_replaces_the_target", TWO, "copy f g", {"f": DATA, "g": DATA})
_refused("copy_missing_source", "copy_of_a_missing_file_is_not_found", {"g": OTHER}, "copy f g", NOT_FOUND)
_refused("copy_source_dir", "copy_refuses_a_directory_as_source", {**DIRECTORY, "g": OTHER}, "copy d g", WRONG_KIND)
_refused("copy_target_dir", "copy_refuses_a_directory_as_target", BOTH, "copy f d", WRONG_KIND)
_refused("copy_source_under_file", "copy_refuses_a_source_below_a_file", FILE, "copy f/x g", WRONG_KIND)
_refused("copy_target_under_file", "copy_refuses_a_target_below_a_file", FILE, "copy f f/g", WRONG_KIND)
_needs_parent(None, "copy_needs_the_targets_parent", FILE, "copy f no/g", {**FILE, "no/g": DATA})


@case(HEADER, row="rename_source_dir")
def rename_refuses_a_directory_as_source(fs: Sandbox) -> None:
    fs.given(DIRECTORY)
    code = fs.expect_status([WRONG_KIND, Code.OK], fs.rename, "d", "g")
    fs.expect_tree(DIRECTORY if code else {"g": None})
    if not code:
        raise DeviationError(rules.RENAMES_DIRECTORIES)


# Asking.

_question("exists_file", "exists_finds_a_file", "exists", "f", Code.OK)
_question("exists_dir", "exists_finds_an_empty_directory", "exists", "d", Code.OK)
_question("exists_missing", "exists_of_a_missing_path_is_not_found", "exists", "no", NOT_FOUND)
_question("exists_under_file", "exists_refuses_a_path_below_a_file", "exists", "f/x", WRONG_KIND)
_question("stat_missing", "stat_of_a_missing_path_is_not_found", "stat", "no", NOT_FOUND)
_question("stat_under_file", "stat_refuses_a_path_below_a_file", "stat", "f/x", WRONG_KIND)
_question("isdir_dir", "isdir_finds_an_empty_directory", "isdir", "d", Code.OK)
_question("isdir_file", "isdir_refuses_a_file", "isdir", "f", WRONG_KIND)
_question("isdir_missing", "isdir_of_a_missing_path_is_not_found", "isdir", "no", NOT_FOUND)
_question("isdir_under_file", "isdir_refuses_a_path_below_a_file", "isdir", "f/x", WRONG_KIND)
_question("size_dir", "size_refuses_a_directory", "size", "d", WRONG_KIND)
_question("size_missing", "size_of_a_missing_file_is_not_found", "size", "no", NOT_FOUND)
_question("size_under_file", "size_refuses_a_path_below_a_file", "size", "f/x", WRONG_KIND)
_question("list_on_file", "list_refuses_a_file", "listdir", "f", WRONG_KIND)
_question("list_missing", "list_of_a_missing_directory_is_not_found", "listdir", "no", NOT_FOUND)
_question("list_under_file", "list_refuses_a_path_below_a_file", "listdir", "f/d", WRONG_KIND)


def _expect_file(fs: Sandbox, path: str, size: int) -> None:
    stat = fs.stat(path)
    fs.expect(stat.is_dir, False, "is_directory")
    fs.expect(stat.size, size, "the length")


@case(HEADER, row="stat_empty_file", reads=SAMPLE)
def stat_describes_an_empty_file(fs: Sandbox) -> None:
    _expect_file(fs, "empty", 0)


@case(HEADER, row="stat_file", reads=SAMPLE)
def stat_describes_a_file(fs: Sandbox) -> None:
    _expect_file(fs, "f", 4)


@case(HEADER, row="stat_dir", reads=SAMPLE)
def stat_describes_a_directory(fs: Sandbox) -> None:
    for path in ("full", "d"):
        fs.expect(fs.stat(path).is_dir, True, "is_directory")


@case(HEADER, row="size_empty_file", reads=SAMPLE)
def size_of_an_empty_file_is_zero(fs: Sandbox) -> None:
    fs.expect(fs.size("empty"), 0, "the size")


@case(HEADER, row="size_file", reads=SAMPLE)
def size_counts_the_bytes(fs: Sandbox) -> None:
    fs.expect(fs.size("f"), 4, "the size")


@case(HEADER, row="exists_many_all", reads=SAMPLE)
def paths_exist_is_true_when_all_do(fs: Sandbox) -> None:
    fs.expect(fs.all_exist(["f", "empty"], True), (True, [Code.OK, Code.OK]), "the result and the statuses")
    fs.expect(fs.all_exist(["f", "empty"], False)[0], True, "the result")


@case(HEADER, row="exists_many_none", reads=SAMPLE)
def paths_exist_is_true_of_no_paths(fs: Sandbox) -> None:
    for with_statuses in (True, False):
        fs.expect(fs.all_exist([], with_statuses), (True, []), "the result and the statuses")


@case(HEADER, row="exists_many_mixed", reads=SAMPLE)
def paths_exist_gives_each_path_its_status(fs: Sandbox) -> None:
    fs.expect(fs.all_exist(["no", "f"], False)[0], False, "the result")
    found, codes = fs.all_exist(["d", "f", "f/x", "no"], True)
    fs.expect(found, False, "the result")
    if fs.traits.flat and codes == [Code.OK, Code.OK, NOT_FOUND, NOT_FOUND]:
        raise DeviationError(rules.BELOW_A_FILE)
    if codes != [Code.OK, Code.OK, WRONG_KIND, NOT_FOUND]:
        raise MismatchError("OK, OK, FAILED_PRECONDITION, NOT_FOUND", ", ".join(code.name for code in codes))


@case(rules.LISTING, row="list_mixed", reads=SAMPLE)
def list_gives_bare_names_of_files_and_directories(fs: Sandbox) -> None:
    fs.expect_listing("full", ["a", "b", "x", "y"])


@case(rules.LISTING, row="list_empty", reads=SAMPLE)
def list_of_an_empty_directory_is_empty(fs: Sandbox) -> None:
    fs.expect_listing("d", [])


@case(rules.CLEAN, row="translate_cleans", reads=SAMPLE)
def every_spelling_of_a_path_finds_the_file(fs: Sandbox) -> None:
    for path in ("f", "./f", "/f", "full/x", "full/a/..//./b/../x"):
        fs.expect_content(path, DATA)
    for path in ("/", "//", "full/.."):
        fs.expect_listing(path, ["d", "empty", "f", "full"])


# Matching.


def _glob(row: str, name: str, tree: Tree, pattern: str, matches: list[str]) -> None:
    @case(rules.GLOB, name=name, row=row, reads=tree)
    def check(fs: Sandbox) -> None:
        fs.expect_matches(pattern, matches)


_glob("glob_prefix_star", "glob_gives_whole_uris", FOUR_FILES, "a*", ["a_file", "another"])
_glob("glob_empty_root", "glob_in_an_empty_directory_is_empty", {}, "a*", [])
_glob("glob_root_itself", "glob_of_a_plain_directory_gives_it", FOUR_FILES, "", [""])
_glob("glob_literal", "glob_of_a_plain_file_gives_it", FOUR_FILES, "a_file", ["a_file"])
_glob("glob_no_match", "glob_without_a_match_is_empty", FOUR_FILES, "x?y*", [])
