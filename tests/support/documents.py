"""Taking code out of the README and the docs, so that tests can run it. A page is named by its path in the checkout."""

import re

from tests.support.processes import CHECKOUT

PAGES = ["README.md", "CONTRIBUTING.md", *sorted(str(p.relative_to(CHECKOUT)) for p in CHECKOUT.glob("docs/**/*.md"))]


def text_of(page):
    return (CHECKOUT / page).read_text()


def blocks(page):
    """Return the language and the code of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


def blocks_in(language, page):
    return [code for its_language, code in blocks(page) if its_language == language]


def python_blocks(page):
    return blocks_in("python", page)
