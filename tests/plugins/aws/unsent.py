"""The requests that the plugin would send."""

from unittest import mock

from tffs.plugins.aws.aiohttp_transport import AiohttpTransport
from tffs.plugins.aws.libcurl_transport import CurlTransport
from tffs.plugins.aws.transfer import S3Reply
from tffs.plugins.s3 import S3


def requests_of(bucket, moved_to=None, **keywords):
    """The requests of two calls of `stat`, which reach no transport. With libcurl, the second call is a repeat."""
    requests = []

    def answer(request):
        requests.append(request)
        if moved_to and len(requests) == 1:
            return S3Reply(301, {"x-amz-bucket-region": moved_to})
        return S3Reply(200, {"etag": '"e"', "content-length": "1"})

    with (
        mock.patch.object(CurlTransport, "exchange", side_effect=lambda request, *_: answer(request)),
        mock.patch.object(AiohttpTransport, "exchange", side_effect=lambda _, request: answer(request)),
    ):
        plugin = S3(**keywords)
        plugin.stat(f"{bucket}/k")
        plugin.stat(f"{bucket}/k")
    return requests
