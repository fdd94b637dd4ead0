"""Telling the user how to install what one of tffs's extras needs."""

import re
import shlex
from importlib import metadata


def remedy(extra: str) -> str:
    """The command names the libraries themselves, because pip would not find `tffs-sdk` on PyPI."""
    clause = re.compile(rf"\s*(;|\band)\s*extra == ['\"]{re.escape(extra)}['\"]$")
    libraries = [clause.sub("", line) for line in metadata.requires("tffs-sdk") or () if clause.search(line)]
    return f"install what tffs-sdk[{extra}] needs: {shlex.join(['pip', 'install', *libraries])}"
