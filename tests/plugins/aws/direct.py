"""Calling the plugin's methods with no scheme, deadline or retry round them."""

from unittest import mock

from tffs.core.calls.completion import Completion
from tffs.plugins import s3
from tffs.plugins.aws.aiohttp_transport import AiohttpTransport
from tffs.plugins.aws.libcurl_transport import CurlTransport
from tffs.plugins.aws.transfer import S3Reply


def S3(**keywords):
    """The plugin, with its `async def` methods awaited on the core's loop."""
    return Completion(s3.S3(**keywords))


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
