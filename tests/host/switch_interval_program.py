"""Prints the switch interval in microseconds: inside a read through the tables, and when tffs has become idle."""

import sys
import time

import tffs
from tffs.host.ffi import loader
from tffs.schemes import registry
from tffs.testing.drivers.abi import AbiDriver

seen = []


def microseconds():
    return round(sys.getswitchinterval() * 1e6, -1)


class Watching(tffs.ObjectStore):
    def stat(self, key):
        return tffs.Stat(size=1)

    def read(self, key, offset, size):
        seen.append(microseconds())
        return b"x"[offset:]


if sys.argv[1]:
    sys.setswitchinterval(float(sys.argv[1]))
before, loader.is_wanted = microseconds(), False
tffs.register("watched", Watching)
AbiDriver(registry.tables["watched"]).new_random_access_file("watched://f", 1).read(0, 1)
deadline = time.monotonic() + 30
while microseconds() != before and time.monotonic() < deadline:
    time.sleep(0.1)
print([seen[0], microseconds()])
