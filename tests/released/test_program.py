"""A program that was written against the release still works.

program/ uses each public name, argument, flag and variable of the commits d564dc5 and d38c287. It stands for users'
code, so it imports nothing from these tests, and a failure in it is mended in tffs, never in the program.

To run it on the later release itself, name a folder that holds that release's `tffs/` in RELEASE_FOLDER.
"""

import dataclasses
import json
import os
import sys

import pytest

from tests.deploy.commands import call
from tests.plugins import servers
from tests.released.stores import HERE
from tests.support.certificates import issue

PROGRAM = HERE / "program"


@pytest.mark.usefixtures("roomy_disk")
def test_program_that_uses_the_whole_released_api_works(moto, azurite, sftp_server, ftp_server, index, tmp_path):
    (old := ftp_server.folder / "old.txt").write_text("old content")
    os.utime(old, (10**9, 10**9))  # A cache need not keep a file that was written a moment ago.
    given = {
        "s3": moto.url,
        "bucket": moto.new_bucket(),
        "azure": {
            "account": servers.ACCOUNT,
            "key": servers.KEY,
            "endpoint": azurite.endpoint,
            "connection": azurite.connection_string,
            "container": azurite.new_container().container_name,
        },
        "sftp": sftp_server.options,
        "ftp": ftp_server.options,
        "certificates": dataclasses.asdict(issue(tmp_path)),
        "pip": index.env,
    }
    path = os.pathsep.join(filter(None, [os.environ.get("RELEASE_FOLDER"), str(PROGRAM), os.environ["PYTHONPATH"]]))
    options = ["-q", "-c", os.devnull, "--rootdir", PROGRAM, "--noconftest", "-p", "recorder", "-p", "no:cacheprovider"]
    options += ["--basetemp", tmp_path / "work", "-k", "not test_suite or write_creates_a_file"]
    env = {"GIVEN": json.dumps(given), "PYTHONPATH": path, "HOME": str(tmp_path), "SSH_AUTH_SOCK": ""}
    output = call(sys.executable, "-m", "pytest", *options, *sorted(PROGRAM.glob("use_*.py")), env=env).stdout
    assert " passed" in output
    assert " skipped" not in output
