"""For `--import`: each kind of plugin below a layer that sees every call."""

import collections

import tffs
from tests.testing.sound_plugins import Bare, Cloud, Folders
from tffs.core.calls.layer import Layer
from tffs.plugins.local import Local


class Counting(Layer):
    def __init__(self, inner):
        super().__init__(inner)
        self.counts = collections.Counter()

    def call(self, name, function, *arguments):
        self.counts.update([name])
        return function(*arguments)


class ReadOnly(tffs.ObjectStore):
    stat, read, scan = Bare.stat, Bare.read, Bare.scan


KINDS = {"bare": Bare, "cloud": Cloud, "folders": Folders, "handles": Local, "readonly": ReadOnly}


def register_all():
    for name, kind in KINDS.items():
        tffs.register(f"layered.{name}", lambda kind=kind: Counting(kind()))


if __name__ != "tests.core.layered":
    register_all()
