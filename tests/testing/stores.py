"""The core over a plugin, without tables or TensorFlow."""

import contextlib

import pytest

from tffs import StatusError
from tffs.core.calls.backend import Policy
from tffs.core.operations import Operations


def contract_of(plugin, **policy):
    return Operations("x", lambda: lambda: plugin, Policy(**{"retries": 0} | policy))


def write(contract, uri, content):
    writer = contract.new_writable_file(uri)
    writer.append(content)
    writer.close()


@contextlib.contextmanager
def fails(code, match=None):
    with pytest.raises(StatusError, match=match) as caught:
        yield caught
    assert caught.value.code is code, caught.value
