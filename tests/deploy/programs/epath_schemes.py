"""Uses `etils.epath` on one scheme that was registered before its import, and one that was registered after."""

# ruff: noqa: E402 - the order of the imports is what is tested.

import sys

import tffs

tffs.register("tmp", "memory")
assert "etils" not in sys.modules
import os
import pickle

from etils import epath

tffs.register("later", "memory")

local = epath.Path(sys.argv[1])
local.write_text("hello")
assert os.path.exists(local) and "://" not in str(epath.Path("/tmp/a")), "a scheme captured a local folder"
for scheme in ("tmp", "later"):
    path = epath.Path(f"{scheme}://{scheme}-bucket") / "ab" / "c.txt"
    assert os.fspath(path) == str(pickle.loads(pickle.dumps(path))) == f"{scheme}://{scheme}-bucket/ab/c.txt"
    path.parent.mkdir(parents=True)
    local.copy(path)
    assert [found.read_text() for found in path.parent.glob("*.txt")] == ["hello"]
assert str(epath.Path("s3://a/b")) == "s3://a/b"
