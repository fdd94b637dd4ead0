"""Show that `tffs check` fails each plugin that has a planted bug: `make mutations`.

    python -m tests.testing.mutations            the bugs in tests/testing/*_plugins.py, and then the sound stores
    python -m tests.testing.mutations FILE.py    each plugin class that FILE.py defines

To plant a bug, subclass a plugin of sound_stores.py or sound_plugins.py in a new file, and override a method. The
whole suite then runs on it, up to the first failure. A bug that is kept gets `caught_by`, and only that case runs.
"""

import contextlib
import dataclasses
import os
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import tffs
from tests.support import environment
from tests.testing import sound_stores
from tests.testing.checking import SCHEMES
from tests.testing.faults import all_faults
from tffs.testing.run.runner import Runner
from tffs.testing.run.settings import RunSettings
from tffs.testing.spec import catalog

SOUND = {"database": sound_stores.Database, "disk": sound_stores.Disk, "dataset": sound_stores.Dataset}


@contextlib.contextmanager
def runner_on(scheme, plugin, settings):
    """A runner on an empty store, which has the reference if the plugin serves the data set."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, STORE_FOLDER=folder):
        if issubclass(plugin, sound_stores.Dataset):
            settings = settings.with_data(sound_stores.write_reference(Path(folder)), None)
        bucket = "bucket" if getattr(plugin, "bucket_depth", 0) == 1 else ""
        with contextlib.closing(Runner(f"{scheme}://{bucket}", settings)) as runner:
            yield runner


def first_failure(scheme, plugin, settings, case=None):
    """Of the whole suite, or of one case. None if nothing fails."""
    with runner_on(scheme, plugin, settings) as runner:
        results = (runner.run(each) for each in catalog.all_cases() if case in (None, each.name))
        return next((result for result in results if result.outcome == "failed"), None)


def known_settings(timeout=None):
    return RunSettings.checked("abi", SCHEMES[1], [], timeout)


def bugs_in(file):
    """The arguments of `first_failure` for each plugin class in a file."""
    for name, plugin in runpy.run_path(file, run_name="planted").items():
        is_plugin = isinstance(plugin, type) and issubclass(plugin, tffs.Filesystem | tffs.ObjectStore)
        if is_plugin and plugin.__module__ == "planted" and not name.startswith("_"):
            settings = RunSettings.checked("abi", [], [], 15)
            yield name.lower(), plugin, dataclasses.replace(settings, plugin=("planted", file, name, {}))


def main(*files):
    bugs = [bug for file in files for bug in bugs_in(os.path.abspath(file))] or [
        (scheme, fault.plugin, known_settings(fault.timeout), fault.case) for scheme, fault in all_faults().items()
    ]
    caught = 0
    for bug in bugs:
        failure = first_failure(*bug)
        caught += bool(failure)
        print(f"{bug[1].__name__:<32} {f'caught by {failure.case}' if failure else 'MISSED'}", flush=True)
    print(f"{caught} of {len(bugs)} bugs were caught")
    wrongly_failed = 0
    for scheme, plugin in () if files else SOUND.items():
        failure = first_failure(scheme, plugin, known_settings())
        wrongly_failed += bool(failure)
        print(f"{plugin.__name__:<32} {f'FAILED {failure.case}' if failure else 'is sound, and passed'}", flush=True)
    return caught < len(bugs) or wrongly_failed


if __name__ == "__main__":
    environment.isolate()
    sys.exit(bool(main(*sys.argv[1:])))
