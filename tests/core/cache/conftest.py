"""Each test starts with nothing cached, and leaves no setting behind."""

import pytest

from tffs.core.cache import settings
from tffs.core.cache.disk.folder import folder_at


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch, roomy_disk):
    monkeypatch.setenv("TFFS_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    for source in ("environment", "config", "call"):
        settings.replace(source, [])
    folder_at.cache_clear()
