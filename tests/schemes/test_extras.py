"""The command that an error gives for a missing extra."""

import shlex

import pytest
from packaging.requirements import Requirement

from tffs.schemes import extras


@pytest.mark.parametrize(("extra", "library"), [("azure", "adlfs"), ("http", "requests"), ("testing", "hypothesis")])
def test_command_names_the_libraries_and_never_our_own_package(extra, library):
    pip, install, *lines = shlex.split(extras.remedy(extra).partition(": ")[2])
    requirements = list(map(Requirement, lines))
    assert (pip, install) == ("pip", "install")
    assert library in {requirement.name for requirement in requirements}
    assert not [line for line in lines if "tffs" in line or "extra" in line]
