"""The command that an error gives for a missing extra."""

import shlex

import pytest
from packaging.requirements import Requirement

from tffs.schemes import extras


@pytest.mark.parametrize(("extra", "library"), [("azure", "adlfs"), ("testing", "hypothesis")])
def test_command_names_the_libraries_and_never_our_own_package(extra, library):
    pip, install, *lines = shlex.split(extras.remedy(extra).partition(": ")[2])
    requirements = list(map(Requirement, lines))
    assert (pip, install) == ("pip", "install")
    assert library in {requirement.name for requirement in requirements}
    assert not [line for line in lines if "tffs" in line or "extra" in line]


def test_library_keeps_its_other_markers(monkeypatch):
    lines = ["fsspec", "zstd>=1; python_version < '3.14' and extra == 'archives'", "lz4; extra == 'archives'"]
    monkeypatch.setattr(extras.metadata, "requires", lambda name: [*lines, "adlfs; extra == 'azure'"])
    assert shlex.split(extras.remedy("archives"))[-3:] == ["install", "zstd>=1; python_version < '3.14'", "lz4"]
