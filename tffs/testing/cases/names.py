"""Names are literal: each is tried as a file and as a directory, beside the name that it is most often taken for."""

import contextlib
from collections.abc import Iterator, Sequence

from tffs.errors import Code, StatusError
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import UnsupportedError
from tffs.testing.spec.rules import CLEAN, ONLY_NAMED
from tffs.testing.spec.sandbox import Sandbox, describe

# What is special about a name, the name, and its look-alike.
NAMES = (
    ("a_space", "a b", "a%20b"),
    ("outer_spaces", " a ", "a"),
    ("a_percent_escape", "a%41", "aA"),
    ("an_escaped_slash", "a%2Fb", "a"),
    ("a_lone_percent", "100%", "100"),
    ("a_plus", "a+b", "a b"),
    ("a_hash", "a#b", "a"),
    ("a_question_mark", "a?b", "axb"),
    ("a_query", "a?versionId=7", "a"),
    ("a_star", "a*", "ab"),
    ("brackets", "a[1]", "a1"),
    ("braces", "{a,b}", "a"),
    ("an_ampersand_and_angle_brackets", "a&amp;<b>", "a&<b>"),
    ("quotes", 'it\'s "a"', "its a"),
    ("an_equals_sign_and_a_semicolon", "day=1;x", "day=1"),
    ("a_colon", "12:30", "12"),
    ("a_backslash", "a\\b", "ab"),
    ("a_tilde_and_a_dollar", "~$HOME", "~"),
    ("an_underscore", "a_c", "abc"),
    ("a_leading_dot", ".hidden", "hidden"),
    ("a_leading_dash", "-rf", "rf"),
    ("two_dots_inside", "a..b", "a.b"),
    ("a_capital", "Name", "name"),
    ("accents", "caf\u00e9", "cafe"),
    ("a_combining_accent", "cafe\u0301", "caf\u00e9"),
    ("chinese_and_emoji", "\u6570\u636e\U0001f600", "\u6570\u636e"),
    ("200_characters", "n" * 200, "n" * 199),
)


@contextlib.contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except StatusError as error:
        if error.code is not Code.INVALID_ARGUMENT:
            raise
        raise UnsupportedError(f"the store refuses the name: {describe(error)}") from None


def _name(trait: str, name: str, look_alike: str) -> None:
    @case(ONLY_NAMED, name=f"name_with_{trait}_is_literal")
    def check(fs: Sandbox) -> None:
        with _unless_refused():
            fs.write(look_alike, b"look-alike")
            fs.write(name, b"named")
        fs.expect_tree({name: b"named", look_alike: b"look-alike"})
        fs.copy(name, "copy")
        fs.remove(name)
        fs.mkdir(name)
        fs.rename("copy", f"{name}/{name}")
        fs.expect_listing(name, [name])
        fs.expect_content(f"{name}/{name}", b"named")
        fs.rmtree(name)
        fs.expect_tree({look_alike: b"look-alike"})


for _row in NAMES:
    _name(*_row)


def _directories(name: str, special: str, others: Sequence[str]) -> None:
    """A store finds what lies below a directory by a pattern or by a range of keys, and either can be wrong."""

    @case(ONLY_NAMED, name=name)
    def check(fs: Sandbox) -> None:
        kept = {f"{other}/{other}": b"kept" for other in others}
        with _unless_refused():
            fs.given({**kept, f"{special}/{special}": b"named"})
        fs.expect_listing(special, [special])
        fs.rename(special, "moved")
        fs.expect_tree({**kept, f"moved/{special}": b"named"})
        fs.rename("moved", special)
        fs.rmtree(special)
        fs.expect_tree(kept)


_directories("directory_named_like_an_sql_pattern_holds_only_its_own", "a_%", ["ab%", "a_b"])
_directories("directory_named_like_a_regular_expression_holds_only_its_own", "a.c+", ["abc", "abc+"])
_directories("directory_with_a_capital_holds_only_its_own", "Run", ["run"])
_directories("directory_whose_entry_sorts_after_every_letter_holds_it", "\U0001f600", [])


@case(ONLY_NAMED)
def name_that_is_a_prefix_of_a_file_does_not_exist(fs: Sandbox) -> None:
    fs.given({"model.index": b"x", "models/a": b"x"})
    for operation in (fs.exists, fs.stat, fs.isdir, fs.read, fs.listdir):
        fs.expect_status(Code.NOT_FOUND, operation, "model")


@case(ONLY_NAMED)
def name_that_is_a_prefix_of_its_siblings_lists_only_its_own(fs: Sandbox) -> None:
    # These sort on both sides of the slash.
    tree = {"run/a": b"1", "run-2/b": b"2", "run.txt": b"3", "run0/c": b"4"}
    fs.given(tree)
    fs.expect_tree(tree)


@case(ONLY_NAMED)
def empty_file_beside_a_longer_name_is_no_directory(fs: Sandbox) -> None:
    fs.given({"a": b"", "ab/c": b"x"})
    fs.expect(fs.stat("a").is_dir, False, "is_directory")
    fs.expect_status(Code.FAILED_PRECONDITION, fs.isdir, "a")


@case(ONLY_NAMED)
def name_may_repeat_down_a_path(fs: Sandbox) -> None:
    tree = {"a/a/a": b"deep", "a/aa": b"shallow"}
    fs.given(tree)
    fs.expect_tree(tree)


@case(CLEAN)
def directory_may_be_written_with_a_final_slash(fs: Sandbox) -> None:
    fs.mkdir("d/")
    fs.makedirs("d/e/")
    fs.isdir("d/")
    fs.expect_listing("d/", ["e"])
    fs.rmdir("d/e/")
    fs.rmtree("d/")
    fs.expect_tree({})


def _spelling(name: str, path: str) -> None:
    @case(CLEAN, name=name)
    def check(fs: Sandbox) -> None:
        fs.given({"d/e": None})
        fs.write(path, b"data")
        fs.expect_tree({"d/e": None, "d/f": b"data"})


_spelling("write_through_a_double_slash_lands_on_the_clean_path", "d//f")
_spelling("write_through_a_dot_lands_on_the_clean_path", "./d/./f")
_spelling("write_through_two_dots_lands_on_the_clean_path", "d/e/../f")
