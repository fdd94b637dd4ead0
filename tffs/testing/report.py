"""Results as text for people, and as JSON and JUnit XML for programs."""

import collections
import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO
from xml.etree import ElementTree

from tffs.testing.spec.outcomes import DEVIATION, FAILED, OUTCOMES, PASSED, SKIPPED, UNSUPPORTED, Result

_MARKS = {PASSED: ".", FAILED: "F", UNSUPPORTED: "u", DEVIATION: "d", SKIPPED: "s"}
_KNOWN = "known"
_MOST_NAMED = 5
_ERROR = re.compile(r"(?P<code>[A-Z_]+) \((?:[a-z_ ]+ \S*://.*?: )?(?P<cause>.*)")
_DETAIL = re.compile(r"b?'[^']*'|[^\s'(]*/[^\s')]*|\[.*?\]|\d[\d,.]*")  # Quoted text, paths, lists and numbers.
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Progress:
    """One line for each area, and one mark for each case."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._area = stream, ""

    def say(self, line: str) -> None:
        self.end_line()
        print(line, file=self._stream, flush=True)

    def add(self, result: Result) -> None:
        if result.area != self._area:
            self.end_line()
            self._stream.write(f"  {result.area:<10} ")
            self._area = result.area
        print("k" if result.known else _MARKS[result.outcome], end="", file=self._stream, flush=True)

    def end_line(self) -> None:
        if self._area:
            print(file=self._stream, flush=True)
        self._area = ""


def tally(results: Iterable[Result]) -> str:
    counts = collections.Counter(_KNOWN if result.known else result.outcome for result in results)
    return ", ".join(f"{counts[label]} {label}" for label in (*OUTCOMES, _KNOWN) if counts[label]) or "-"


def as_text(results: Sequence[Result]) -> str:
    """The new failures, grouped by cause; then the faults that could not be made; then a table of areas by URI."""
    failures = _grouped((result for result in results if result.is_new_failure), _cause)
    unseen = (result for result in results if result.outcome == SKIPPED and result.area == "faults")
    skips = _grouped(unseen, lambda result: result.message)
    return "\n".join(["", *map(_describe_failures, failures), *map(_describe_skips, skips), *_table(results)])


def _grouped(results: Iterable[Result], key: Callable[[Result], str]) -> list[list[Result]]:
    groups = collections.defaultdict(list)
    for result in results:
        groups[result.uri, key(result)].append(result)
    return list(groups.values())


def _cause(failure: Result) -> str:
    """What is left of a failure's message without the details that differ from case to case."""
    expected, _, rest = failure.message.partition("\ngot:")
    got = rest.partition("\nrule:")[0].strip()
    if error := _ERROR.match(got):  # An error has one cause, whichever operation meets it.
        return _DETAIL.sub("", f"{error['code']} {error['cause']}")
    return _DETAIL.sub("", got if got.startswith(("a hang", "a crash")) else f"{expected} {got}")


def _describe_failures(group: Sequence[Result]) -> str:
    first, *others = group
    lines = first.message.splitlines()
    if others:
        names = [result.case for result in others[:_MOST_NAMED]]
        rest = f"and {len(others) - len(names)} more, which --json lists" if len(others) > len(names) else ""
        lines += [f"likewise: {len(others)} more {'case' if len(others) == 1 else 'cases'}"]
        lines += [f"      {line}" for line in (*names, rest) if line]
    return "\n    ".join([f"FAILED {first.case} on {first.uri}", *lines]) + "\n"


def _describe_skips(group: Sequence[Result]) -> str:
    others = f" and {len(group) - 1} more" if len(group) > 1 else ""
    return f"SKIPPED {group[0].case}{others} on {group[0].uri}\n    {group[0].message}\n"


def _table(results: Sequence[Result]) -> list[str]:
    uris = list(dict.fromkeys(result.uri for result in results))
    rows = [["area", *uris]]
    for area in (*dict.fromkeys(result.area for result in results), "total"):
        chosen = [result for result in results if area in (result.area, "total")]
        rows.append([area, *(tally(result for result in chosen if result.uri == uri) for uri in uris)])
    heading, rule, *areas, total = aligned(rows, str.ljust)
    return [heading, rule, *areas, rule, total]


def aligned(rows: Sequence[Sequence[str]], justify: Callable[[str, int], str]) -> list[str]:
    """The lines of a table, with a rule below its first row. The first column is always aligned to the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return ["  ".join([row[0].ljust(widths[0]), *map(justify, row[1:], widths[1:])]).rstrip() for row in rows]


def as_json(results: Sequence[Result], errors: Sequence[str]) -> str:
    return json.dumps({"results": [dataclasses.asdict(result) for result in results], "errors": errors}, indent=1)


def as_junit(results: Sequence[Result], errors: Sequence[str]) -> bytes:
    """JUnit has one word for all that neither passes nor fails, so the outcome leads the message."""
    root = ElementTree.Element("testsuites")
    for uri in dict.fromkeys(result.uri for result in results):
        own = [result for result in results if result.uri == uri]
        failures = sum(result.is_new_failure for result in own)
        skipped = len(own) - failures - sum(result.outcome == PASSED for result in own)
        suite = _add(root, "testsuite", name=uri, tests=len(own), failures=failures, errors=0, skipped=skipped)
        for result in own:
            case = _add(suite, "testcase", classname=f"{uri} {result.area}", name=result.case, time=result.seconds)
            if result.is_new_failure:
                _add(case, "failure", message=result.message.partition("\n")[0]).text = _for_xml(result.message)
            elif result.outcome != PASSED:
                label = _KNOWN if result.known else result.outcome
                _add(case, "skipped", type=label, message=f"{label}: {result.message}")
    for error in errors:
        suite = _add(root, "testsuite", name="tffs check", tests=1, failures=0, errors=1, skipped=0)
        _add(_add(suite, "testcase", classname="tffs check", name="run"), "error", message=error)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _for_xml(str(value)) for name, value in attributes.items()})


def _for_xml(text: str) -> str:
    return _NOT_XML.sub(lambda letter: ascii(letter[0])[1:-1], text)
