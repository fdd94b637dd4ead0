"""fsspec filesystems for which tffs has a plugin of its own, which then gets their settings."""

import tffs
from tffs.plugins.fsspec.factory import FSSPEC_KEYWORDS, Factory


def local(factory: Factory) -> tffs.Filesystem:
    from tffs.plugins.local import Local

    return Local()


def s3(factory: Factory) -> tffs.ObjectStore:
    from tffs.plugins.s3 import S3

    return S3(**{name: value for name, value in factory.keywords.items() if name not in FSSPEC_KEYWORDS})


def gcs(factory: Factory) -> tffs.ObjectStore:
    from tffs.plugins.gcs import Gcs

    return Gcs(**factory.keywords)


def webhdfs(factory: Factory) -> tffs.Filesystem:
    from tffs.plugins.webhdfs import WebHdfs

    keywords = factory.keywords
    return WebHdfs(port=keywords.pop("port", 50070), **keywords)  # fsspec's default is that of Hadoop 2.


def azure(factory: Factory) -> tffs.ObjectStore:
    from tffs.plugins.azure.blobs import Blobs

    return Blobs(factory.new())
