"""Every link in the manual, and every mention of a page in the code, leads somewhere."""

import re

import pytest

from tests.support.documents import PAGES, text_of
from tests.support.processes import CHECKOUT


def without_blocks(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", without_blocks(path), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Return the file and the anchor of each link that stays in the checkout."""
    path = CHECKOUT / page
    prose = re.sub(r"`[^`\n]*`", "code", without_blocks(path))
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    return [((path.parent / target).resolve() if target else path, anchor) for target, anchor in found]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_index_lists_every_page():
    listed = {target for target, _ in links("docs/README.md")}
    assert [page for page in PAGES if page.count("/") > 1 and (CHECKOUT / page).resolve() not in listed] == []


def test_pages_that_the_code_mentions_exist():
    folders = ("tffs", "benchmarks", "examples")
    sources = [path for folder in folders for path in (CHECKOUT / folder).rglob("*") if path.suffix in (".py", ".in")]
    mentioned = {page for source in [*sources, *PAGES] for page in re.findall(r"docs/[\w/-]+\.md", text_of(source))}
    assert mentioned - set(PAGES) == set()
