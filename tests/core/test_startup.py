"""A plugin that could not be built is tried again at the next use."""

import pytest

from tests.core.stores import Plain
from tests.support.schemes import Scheme


def test_build_that_was_interrupted_is_not_remembered():
    interrupts = [KeyboardInterrupt()]

    def build():
        if interrupts:
            raise interrupts.pop()
        return Plain()

    scheme = Scheme(build)
    with pytest.raises(KeyboardInterrupt):
        scheme.write("f", b"x")
    try:
        scheme.write("f", b"x")
    except KeyboardInterrupt:
        pytest.fail("the interrupt was raised again")
    assert scheme.read("f") == b"x"
