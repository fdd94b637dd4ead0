"""How Cloud Storage's JSON API addresses and describes an object."""

import datetime
from typing import Any, NamedTuple

import tffs
from tffs.plugins.gcp.service import JSON_API, escaped


class Object(NamedTuple):
    bucket: str
    name: str

    @classmethod
    def at(cls, key: str) -> "Object":
        bucket, _, name = key.partition("/")
        return cls(bucket, name)

    @property
    def bucket_path(self) -> str:
        return f"{JSON_API}/{escaped(self.bucket)}"

    @property
    def path(self) -> str:
        return f"{self.bucket_path}/o/{escaped(self.name)}"


def stat_of(resource: dict[str, Any]) -> tffs.Stat:
    """The version is the generation, which changes with the content. The ETag also changes with the metadata."""
    updated = resource.get("updated")
    mtime = datetime.datetime.fromisoformat(updated.replace("Z", "+00:00")).timestamp() if updated else 0.0
    return tffs.Stat(size=int(resource["size"]), mtime=mtime, version=str(resource.get("generation", "")) or None)
