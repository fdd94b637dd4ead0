"""For `--import`: `switched://` has no connection, and is down while the file that STORE_IS_STOPPED names exists."""

import os

import tffs
from tests.testing.sound_plugins import Bare


class Switched(Bare):
    def check_running(self):
        if os.path.exists(os.environ["STORE_IS_STOPPED"]):
            if os.environ.get("CRASH_WHEN_STOPPED"):
                os._exit(9)
            raise ConnectionError("the store is stopped")

    def get(self, key):
        self.check_running()
        return super().get(key)

    def scan(self, prefix):
        self.check_running()
        return super().scan(prefix)

    def copy(self, source, target):
        """The store goes down for good in the middle of a run."""
        open(os.environ["STORE_IS_STOPPED"], "w").close()
        self.check_running()


tffs.register("switched", Switched, retries=0)
