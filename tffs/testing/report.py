"""Results as text for people, and as JSON and JUnit XML for programs."""

import collections
import dataclasses
import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import TextIO
from xml.etree import ElementTree

from tffs.testing.spec.outcomes import DEVIATION, FAILED, OUTCOMES, PASSED, SKIPPED, UNSUPPORTED, Result

_MARKS = {PASSED: ".", FAILED: "F", UNSUPPORTED: "u", DEVIATION: "d", SKIPPED: "s"}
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
        print(_MARKS[result.outcome], end="", file=self._stream, flush=True)

    def end_line(self) -> None:
        if self._area:
            print(file=self._stream, flush=True)
        self._area = ""


def tally(results: Iterable[Result]) -> str:
    counts = collections.Counter(result.outcome for result in results)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES if counts[outcome]) or "-"


def as_text(results: Sequence[Result]) -> str:
    """Each failure, then a table of areas by URI."""
    failures = [
        f"FAILED {result.case} on {result.uri}\n{textwrap.indent(result.message, '    ')}\n"
        for result in results
        if result.outcome == FAILED
    ]
    uris = list(dict.fromkeys(result.uri for result in results))
    rows = [["area", *uris]]
    for area in (*dict.fromkeys(result.area for result in results), "total"):
        chosen = [result for result in results if area in (result.area, "total")]
        rows.append([area, *(tally(result for result in chosen if result.uri == uri) for uri in uris)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * width for width in widths]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (rows[0], rule, *rows[1:-1], rule, rows[-1])]
    return "\n".join(["", *failures, *table])


def as_json(results: Sequence[Result], errors: Sequence[str]) -> str:
    return json.dumps({"results": [dataclasses.asdict(result) for result in results], "errors": errors}, indent=1)


def as_junit(results: Sequence[Result], errors: Sequence[str]) -> bytes:
    """JUnit has one word for all that neither passes nor fails, so the outcome leads the message."""
    root = ElementTree.Element("testsuites")
    for uri in dict.fromkeys(result.uri for result in results):
        own = [result for result in results if result.uri == uri]
        counts = collections.Counter(result.outcome for result in own)
        skipped = len(own) - counts[PASSED] - counts[FAILED]
        suite = _add(root, "testsuite", name=uri, tests=len(own), failures=counts[FAILED], errors=0, skipped=skipped)
        for result in own:
            case = _add(suite, "testcase", classname=f"{uri} {result.area}", name=result.case, time=result.seconds)
            if result.outcome == FAILED:
                _add(case, "failure", message=result.message.partition("\n")[0]).text = _for_xml(result.message)
            elif result.outcome != PASSED:
                _add(case, "skipped", type=result.outcome, message=f"{result.outcome}: {result.message}")
    for error in errors:
        suite = _add(root, "testsuite", name="tffs check", tests=1, failures=0, errors=1, skipped=0)
        _add(_add(suite, "testcase", classname="tffs check", name="run"), "error", message=error)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _for_xml(str(value)) for name, value in attributes.items()})


def _for_xml(text: str) -> str:
    return _NOT_XML.sub(lambda letter: ascii(letter[0])[1:-1], text)
