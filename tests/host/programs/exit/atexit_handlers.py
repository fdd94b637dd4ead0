"""Writes from exit handlers that were registered before and after the scheme."""

import atexit
import weakref

from tests.host.job import ROOT, SEED, GFile, end_as_the_seed_says
from tests.host.stage import register


def write(name):
    shared.write(f"{name} ")
    with GFile(f"{ROOT}/{name}", "w") as file:
        file.write(name)


atexit.register(write, "before")
weakref.finalize(write, write, "finalizer")
register()
atexit.register(write, "after")
shared = GFile(f"{ROOT}/shared", "w")
if SEED % 2:  # Otherwise the plugin is first built during exit.
    shared.write("")
end_as_the_seed_says()
