"""Listing an account's buckets, through s3fs."""

import asyncio
import contextlib
from typing import Any

import botocore.exceptions
import s3fs

from tffs import Code, StatusError, io_timeout
from tffs.plugins.aws.client import Client
from tffs.plugins.aws.errors import Refusal


class _Loop(asyncio.SelectorEventLoop):
    """Needs no thread pool, which would refuse work once Python has begun to exit."""

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


def bucket_names(client: Client) -> list[str]:
    """The event loop lasts for this call only: fsspec's shared one is gone at exit and after a fork."""
    client.follow_environment()
    if not (keys := client.credentials.current()):
        raise StatusError(Code.PERMISSION_DENIED, f"buckets cannot be listed with {client.credentials}")
    timeout = io_timeout()
    try:
        with contextlib.closing(_Loop()) as loop:
            return loop.run_until_complete(asyncio.wait_for(_ask(client, keys), timeout))
    except asyncio.TimeoutError:
        raise TimeoutError(f"the server was silent for {timeout:.3g} s") from None
    except Exception as error:
        if not isinstance(cause := error.__cause__ or error, botocore.exceptions.ClientError):
            raise StatusError(Code.UNAVAILABLE, f"cannot list buckets: {error}") from error
        refusal = Refusal(cause.response["ResponseMetadata"]["HTTPStatusCode"], cause.response.get("Error", {}))
        raise refusal.error("ListBuckets", client.credentials) from error


async def _ask(client: Client, keys: Any) -> list[str]:
    settings, certificate = client.settings, client.settings.client_certificate
    filesystem = s3fs.S3FileSystem(
        anon=False,
        key=keys.access_key,
        secret=keys.secret_key,
        token=keys.token,
        endpoint_url=settings.url_of("").rstrip("/"),
        client_kwargs={"region_name": settings.region, "verify": settings.verify},
        config_kwargs={
            "retries": {"total_max_attempts": 1},
            "proxies": settings.keywords.config_kwargs.get("proxies"),
            "client_cert": certificate[0] if len(certificate) == 1 else tuple(certificate) or None,
        },
        asynchronous=True,
        skip_instance_cache=True,
    )
    # Its own `ls` retries, and answers a refusal with an empty list.
    session = await filesystem.set_session()
    try:
        return [bucket["Name"] for bucket in (await session.list_buckets())["Buckets"]]
    finally:
        await session.close()
