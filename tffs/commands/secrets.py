"""Keeping secrets out of a report that people paste into bug trackers.

A plugin's client library may put anything in an exception, so whatever is known to be secret is hidden by value.
"""

import contextlib
import dataclasses
import functools
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from tffs.errors import redact

_SECRET_NAME = re.compile(r"secret|token|passw|passphrase|credential|connection_string|(^|_)(key|sas|auth)", re.I)
_SHORTEST = 4  # Hiding every `1` would garble the report and protect nothing.


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self.learn(os.environ)
        # Whatever the config file takes from the environment may have been kept out of the file for a reason.
        with contextlib.suppress(OSError), open(os.path.expanduser(os.environ.get("TFFS_CONFIG", "")), "rb") as file:
            names = re.findall(rb"\$\{(\w+)\}", file.read(1 << 20).replace(b"\0", b""))  # It may be UTF-16.
            self.learn([os.environ.get(name.decode()) for name in names], is_secret=True)

    def learn(self, settings: object, is_secret: bool = False) -> None:
        """Remember each value, at any depth, whose key has a name like that of a secret."""
        if isinstance(settings, functools.partial):
            self.learn([settings.args, settings.keywords])
        elif dataclasses.is_dataclass(settings) and not isinstance(settings, type):
            self.learn({field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}, is_secret)
        elif isinstance(settings, Mapping):
            for name, value in settings.items():
                self.learn(value, is_secret or bool(_SECRET_NAME.search(str(name))))
        elif isinstance(settings, list | tuple):
            for value in settings:
                self.learn(value, is_secret)
        elif is_secret and isinstance(settings, str) and len(settings) >= _SHORTEST:
            self._values |= {settings, quote(settings, safe=""), repr(settings)[1:-1]}

    def hide(self, text: str) -> str:
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, "***")
        return redact(text)


@contextlib.contextmanager
def other_output_diverted() -> Iterator[None]:
    """Turn off logging, which would bypass `Secrets`, and send a plugin's prints to stderr, away from the JSON."""
    logging.disable()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        logging.disable(logging.NOTSET)
