"""Glob, by the rules of TensorFlow's own."""

from tffs.testing.spec.catalog import case
from tffs.testing.spec.rules import GLOB
from tffs.testing.spec.sandbox import Sandbox, Tree

TOP = [".dot", "B1", "a", "a-", "a1", "a2", "ab", "abc", "hollow", "logs", "odd", "x.y", "xzy"]
TREE: Tree = {
    **dict.fromkeys(TOP, b"x"),
    **dict.fromkeys(["hollow", "logs", "odd"]),
    **dict.fromkeys(["logs/r1/events.1", "logs/r1/sub/events.2", "logs/r2/events.3", "logs/r2/notes"], b"x"),
    **dict.fromkeys(["logs/readme", "odd/a+b", "odd/aab", "odd/{a,b}", "odd/[x]", "odd/x"], b"x"),
}


def _glob(name: str, pattern: str, matches: str, tree: Tree = TREE) -> None:
    @case(GLOB, name=f"glob_{name}", reads=tree)
    def check(fs: Sandbox) -> None:
        fs.expect_matches(pattern, matches.split())


_glob("star_matches_files_directories_and_dot_files", "*", " ".join(TOP))
_glob("star_matches_nothing_too", "ab*", "ab abc")
_glob("star_may_lead", "*1", "B1 a1")
_glob("star_may_stand_in_the_middle", "a*c", "abc")
_glob("star_may_come_several_times", "*o*o*", "hollow")
_glob("star_stops_at_a_slash", "logs/*", "logs/r1 logs/r2 logs/readme")
_glob("two_stars_are_one", "logs/**/events.*", "logs/r1/events.1 logs/r2/events.3")
_glob("question_mark_is_one_character", "a?", "a- a1 a2 ab")
_glob("question_mark_matches_a_leading_dot", "?dot", ".dot")
_glob("question_mark_is_no_slash", "logs?readme", "")
_glob("set_matches_its_members", "a[1b]", "a1 ab")
_glob("range_matches_what_lies_in_it", "a[0-9]", "a1 a2")
_glob("exclamation_mark_negates_a_set", "a[!1]", "a- a2 ab")
_glob("caret_negates_a_set", "a[^1]", "a- a2 ab")
_glob("dash_at_the_end_of_a_set_is_literal", "a[1-]", "a- a1")
_glob("named_class_matches_its_members", "[[:upper:]][[:digit:]]", "B1")
_glob("is_case_sensitive", "b*", "")
_glob("dot_is_literal", "x.*", "x.y")
_glob("plus_is_literal", "odd/a+*", "odd/a+b")
_glob("braces_are_literal", "odd/{a,b}*", "odd/{a,b}")
# Only this case needs a star in a name, which SMB and Windows refuse.
_glob("backslash_makes_a_star_literal", "odd/a\\*", "odd/a*", {**TREE, "odd/a*": b"x"})
_glob("backslash_makes_brackets_literal", "odd/\\[x\\]", "odd/[x]")
_glob("set_makes_a_bracket_literal", "odd/[[]x]", "odd/[x]")
_glob("must_match_the_whole_name", "?b", "ab")
_glob("wildcard_may_name_a_directory", "logs/r?/notes", "logs/r2/notes")
_glob("wildcards_work_on_every_level", "*/*/*/*", "logs/r1/sub/events.2")
_glob("matches_directories_below_a_wildcard", "l*/r?", "logs/r1 logs/r2")
_glob("matches_an_empty_directory", "h*", "hollow")
_glob("finds_nothing_in_an_empty_directory", "hollow/*", "")
_glob("finds_nothing_in_a_missing_directory", "absent/*", "")
_glob("finds_nothing_below_a_file", "a1/*", "")
_glob("of_a_plain_missing_name_is_empty", "log", "")
