"""Taking code out of the README and the docs, so that tests can run it."""

import re

from tests.support.processes import CHECKOUT


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (CHECKOUT / page).read_text(), re.MULTILINE | re.DOTALL)
