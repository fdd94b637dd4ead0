"""Plugins for `tffs schemes` and `tffs doctor`: one that must not be built, one that leaks secrets, and a factory."""

import os

import tffs
from tffs.plugins.memory import Memory


class ReadOnly(tffs.ObjectStore):
    def __init__(self):
        raise AssertionError("listing the schemes built this")

    def read(self, key, offset, size): ...
    def scan(self, prefix): ...


class Indiscreet(tffs.ObjectStore):
    def __init__(self, login):
        print("noise")
        self.login = login

    def stat(self, key):
        raise PermissionError(f"{self.login} and {os.environ['SOME_TOKEN']} were refused")


def factory():
    return Memory()
