"""The ctypes mirror against the header in the installed TensorFlow."""

import ctypes
import importlib.util
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import program
from tffs import Code
from tffs.host.ffi import structs

pytestmark = pytest.mark.every_version

STRUCTS = [kind for kind in vars(structs).values() if isinstance(kind, type) and ctypes.Structure in kind.__bases__]


def expectations():
    """C expressions, each with the value that tffs relies on."""
    for kind in STRUCTS:
        name = kind.__name__
        # Only the start of this table is declared, and TensorFlow is told its size.
        last = "offsetof(TF_FilesystemOps, flush_caches) + sizeof(void*)"
        yield last if kind is structs.TF_FilesystemOps else f"sizeof({name})", ctypes.sizeof(kind)
        for field, _ in kind._fields_:
            yield f"offsetof({name}, {field})", getattr(kind, field).offset
            yield f"sizeof((({name}*)0)->{field})", getattr(kind, field).size
    for table in structs.TABLES:
        yield f"TF_{table.upper()}_OPS_ABI", 0
        yield f"TF_{table.upper()}_OPS_API", 0
    for handle in ("TF_RandomAccessFile", "TF_WritableFile", "TF_ReadOnlyMemoryRegion"):
        yield f"sizeof({handle})", ctypes.sizeof(ctypes.c_void_p)
    for code in Code:
        yield f"TF_{code.name}", code.value


def test_offsets_sizes_and_constants_match_the_header(tmp_path):
    include = Path(importlib.util.find_spec("tensorflow").origin).parent / "include"
    expected = dict(expectations())
    prints = "".join(f'  printf("%zu\\n", (size_t)({expression}));\n' for expression in expected)
    (tmp_path / "layout.c").write_text(
        "#include <stdbool.h>\n#include <stddef.h>\n#include <stdio.h>\n"
        "#define constexpr static const\n"
        '#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"\n'
        f"int main(void) {{\n{prints}}}\n"
    )
    subprocess.run([program("cc"), f"-I{include}", "-o", "layout", "layout.c"], cwd=tmp_path, check=True)
    found = subprocess.run([tmp_path / "layout"], capture_output=True, check=True).stdout.split()
    assert len(STRUCTS) == 7
    assert dict(zip(expected, map(int, found), strict=True)) == expected
