"""Knowing in a plugin whether a connection or a file was inherited over a fork."""

import os


class ThisProcess:
    def __init__(self) -> None:
        self.id = os.getpid()

    @property
    def is_current(self) -> bool:
        return self.id == os.getpid()
