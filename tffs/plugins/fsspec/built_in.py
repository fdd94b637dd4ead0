"""fsspec filesystems for which tffs has a plugin of its own, which then gets their settings."""

import tffs
from tffs.plugins.fsspec.recipe import FSSPEC_KEYWORDS, Recipe


def local(recipe: Recipe) -> tffs.Filesystem:
    from tffs.plugins.local import Local

    return Local()


def s3(recipe: Recipe) -> tffs.ObjectStore:
    from tffs.plugins.s3 import S3

    return S3(**{name: value for name, value in recipe.keywords.items() if name not in FSSPEC_KEYWORDS})


def webhdfs(recipe: Recipe) -> tffs.Filesystem:
    from tffs.plugins.webhdfs import WebHdfs

    keywords = recipe.keywords
    return WebHdfs(port=keywords.pop("port", 50070), **keywords)  # fsspec's default is that of Hadoop 2.


def azure(recipe: Recipe) -> tffs.ObjectStore:
    from tffs.plugins.azure_blobs import Blobs

    return Blobs(recipe.new())
