"""Choosing the adapter for an fsspec filesystem that tffs has no plugin of its own for."""

import posixpath
from typing import Any

from fsspec.implementations.dirfs import DirFileSystem

import tffs
from tffs.plugins.fsspec import traits
from tffs.plugins.fsspec.directories import Directories
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.fsspec.hub import Hub
from tffs.plugins.fsspec.instances import Instances
from tffs.plugins.fsspec.keys import Keys


def build(factory: Factory) -> tffs.Filesystem | tffs.ObjectStore:
    instances, folder = Instances(factory), ""
    # fsspec's `dir` only puts a folder before each path. Doing that here shows what the filesystem behind it can do.
    while type(instances.first) is DirFileSystem:
        wrapper: Any = instances.first
        folder = posixpath.join(wrapper.path, folder.lstrip("/"))
        instances = Instances(Factory.of(wrapper.fs))
    fs = instances.first
    if "hf" in fs.protocol and hasattr(fs, "resolve_path"):
        return Hub(instances, folder)
    can_only_delete = traits.implements(fs, "rm_file", "rm") and not traits.implements(fs, "mkdir", "makedirs")
    return Keys(instances, folder) if traits.has_buckets(fs) or can_only_delete else Directories(instances, folder)
