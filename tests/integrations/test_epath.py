"""`etils.epath` picks its exception by the words in TensorFlow's message."""

import pytest
from etils import epath

pytestmark = pytest.mark.every_version

MISTAKES = {
    "make directories over a file": lambda top: (top / "file").mkdir(parents=True, exist_ok=True),
    "make directories below a file": lambda top: (top / "file/d").mkdir(parents=True, exist_ok=True),
    "make a directory over a file": lambda top: (top / "file").mkdir(exist_ok=True),
    "make a directory without its parent": lambda top: (top / "absent/d").mkdir(),
    "replace a file by a directory": lambda top: (top / "full").replace(top / "file"),
    "replace a directory by a file": lambda top: (top / "file").replace(top / "full"),
    "replace a full directory": lambda top: (top / "full").replace(top / "other"),
    "rename to below a file": lambda top: (top / "full/a").rename(top / "file/a"),
    "rename what is absent": lambda top: (top / "absent").rename(top / "new"),
    "copy a directory": lambda top: (top / "full").copy(top / "new"),
    "copy over a file": lambda top: (top / "full/a").copy(top / "file"),
    "copy to below a file": lambda top: (top / "full/a").copy(top / "file/a"),
    "unlink a directory": lambda top: (top / "full").unlink(),
    "unlink what is absent": lambda top: (top / "absent").unlink(),
    "read what is absent": lambda top: (top / "absent").read_text(),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_exception_is_as_on_local_files(remote, places, tmp_path, mistake):
    def exception(place):
        place.write({"file": "1", "full/a": "1", "other/b": "1"})
        with pytest.raises(Exception) as caught:
            MISTAKES[mistake](epath.Path(place.uri))
        return caught.type

    assert exception(remote) is exception(places["control"](tmp_path))
