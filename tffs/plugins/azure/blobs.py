"""Azure blobs by exact name, through the client that adlfs has set up.

adlfs's file methods are not used: they expand globs, delete containers, and do not wait for a copy to end.

Azure has two ways to store a directory `d`, and this plugin shows both to tffs as the key `d/`:

- A *folder blob* is an empty blob `d` with the metadata `hdi_isfolder=true`. Every directory of a hierarchical account
  (Data Lake Storage Gen2) looks like that, and blobfuse, azcopy and Hadoop write such blobs in flat accounts too.
- A *marker* is an empty blob `d/`. tffs writes these in flat accounts, where a tool that does not know folder blobs
  would take one for a file.
"""

# The base class does not show that a method may be an `async def`.
# mypy: disable-error-code="override"

import asyncio
import contextlib
import contextvars
import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, BinaryIO

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, HttpResponseError, ResourceExistsError, ResourceModifiedError

import tffs
from tffs import Code
from tffs.plugins.azure import errors
from tffs.plugins.azure.client import Account
from tffs.plugins.azure.upload import BlockUpload
from tffs.plugins.blocking import blocks_off_loop

log = logging.getLogger("tffs")

CONTAINER_AT_ACCOUNT = re.compile(r"(?P<container>[^@]+)@(?P<account>[A-Za-z0-9-]+)(?:\.(?:dfs|blob)\.(?P<cloud>.+))?")
"""What follows `://` in Hadoop's URIs, as in `abfss://data@acme.dfs.core.windows.net/path`."""

_FOLDER = "hdi_isfolder"
_ABSENT_OR_HIDDEN = (403, 404)  # Listing, and deleting a marker, must not need the right to read.
_LARGEST_READ = 32 << 20  # Beyond this the client splits a download into several requests.
_COPY_POLL_SECONDS = 0.2
_RESTORE_SECONDS = 30


@blocks_off_loop
class Blobs(tffs.ObjectStore):
    """The path is `container/name` or `container@account/name`, in the account of one adlfs filesystem."""

    bucket_depth = 1
    max_parts = 50_000

    def __init__(self, fs: Any) -> None:
        self._account = Account(fs)

    def _locate(self, path: str) -> tuple[Account, str, str]:
        """The account, the container and the blob's name."""
        container, _, name = path.partition("/")
        if match := CONTAINER_AT_ACCOUNT.fullmatch(container):
            if match["account"] != (account := self._account.service.account_name):
                raise errors.invalid(f"this scheme serves the account {account}, and the URI names another")
            container = match["container"]
        return self._account, container, name

    def _blob(self, path: str) -> "_Blob":
        return _Blob(*self._locate(_literal(path)))

    def __tffs_endpoint__(self, path: str) -> str:
        return str(self._locate(path)[0].service.primary_hostname)

    async def stat(self, path: str) -> tffs.Stat:
        found = await self._blob(path).call("get_blob_properties")
        if _is_folder(found):
            raise FileNotFoundError("it is a directory")  # Its key is `path/`.
        return _stat(found, found.size)

    async def read_into(self, path: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat]:
        blob = self._blob(path)

        async def download(**keywords: Any) -> tuple[bytes, Any]:
            size = min(len(buffer), _LARGEST_READ)
            reply = await blob.sdk.download_blob(offset, size, decompress=False, **keywords)
            return await reply.readall(), reply.properties

        try:
            data, found = await blob.account.download(download)
        except HttpResponseError as error:
            if error.status_code != 416:
                raise
            return 0, await self.stat(path)
        buffer[: len(data)] = data
        return len(data), _stat(found, int(found.content_range.rpartition("/")[2]))

    async def list_page(self, prefix: str, delimited: bool, token: str | None, limit: int) -> tffs.Page:
        account, container, start = self._locate(_literal(prefix))
        if prefix.count("/") < self.bucket_depth:
            base = prefix[: prefix.rfind("/") + 1]
            found, token = await account.call(_page, account.service.list_containers, prefix[len(base) :], token, limit)
            return tffs.Page(entries=[(f"{base}{item.name}/", tffs.Stat(is_dir=True)) for item in found], token=token)
        sdk, base = account.service.get_container_client(container), prefix.removesuffix(start)
        method = sdk.walk_blobs if delimited else sdk.list_blobs
        listing = account.call(_page, method, start, token, limit, include=["metadata"])
        if start.endswith("/") and not token:  # The directory's own folder blob lies outside the prefix.
            own = _Blob(account, container, start[:-1]).find_folder(_ABSENT_OR_HIDDEN)
            (found, token), folder = await asyncio.gather(listing, own)
        else:
            (found, token), folder = await listing, None
        entries = {prefix: _stat(folder, 0)} if folder else {}
        for item in found:
            if not hasattr(item, "size"):  # A common prefix.
                entries[base + item.name] = tffs.Stat(is_dir=True)
            else:
                name = f"{item.name.removesuffix('/')}/" if _is_folder(item) else item.name
                entries[base + name] = _stat(item, item.size)
        return tffs.Page(entries=sorted(entries.items()), token=token)

    async def put(self, key: str, data: BinaryIO) -> None:
        blob = self._blob(key)
        if key.endswith("/") and not await blob.account.is_known_to_be_flat(blob.container):
            await self._blob(key[:-1]).create_folder()  # That works in either kind of account.
        else:
            tffs.report_progress(0)
            await blob.replace(partial(blob.call, "upload_blob", data.read(), overwrite=True, validate_content=True))

    def start_upload(self, key: str) -> BlockUpload:
        blob = self._blob(key)
        return BlockUpload(blob.account, blob.sdk)

    async def delete(self, path: str) -> None:
        blob = self._blob(path)
        if not path.endswith("/"):
            await blob.call("delete_blob")
            return
        folder = self._blob(path[:-1])
        try:
            await blob.call("delete_blob")
        except HttpResponseError as error:
            # There is no marker. A hierarchical account may even refuse its name.
            if error.status_code not in (400, 404) or not await folder.delete_folder(absent=(404,)):
                raise
        else:
            await folder.delete_folder(absent=_ABSENT_OR_HIDDEN)  # A directory may have both.

    async def copy(self, source: str, target: str) -> None:
        old, new = self._blob(source), self._blob(target)
        if old.address == new.address:
            return
        if old.sdk.primary_hostname != new.sdk.primary_hostname:
            raise NotImplementedError  # One account's key does not let another read from it.
        try:
            await new.replace(partial(new.copy_from, old))
        except HttpResponseError as error:
            if errors.name_of(error) == "CannotVerifyCopySource" and error.status_code != 404:
                raise NotImplementedError from error
            raise

    async def rename(self, source: str, target: str) -> None:
        # An account has several spellings, and deleting the source would then delete the only copy.
        if self._blob(source).address != self._blob(target).address:
            await self.copy(source, target)
            await self.delete(source)

    async def __tffs_close__(self) -> None:
        await self._account.close()

    def translate_error(self, error: Exception) -> Exception:
        return errors.translate(error)


class _Blob:
    def __init__(self, account: Account, container: str, name: str) -> None:
        self.account, self.container, self.name = account, container, name
        self.sdk = account.service.get_blob_client(container, name)
        self.address = self.sdk.primary_hostname, container, name

    async def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        return await self.account.call(getattr(self.sdk, method), *arguments, **keywords)

    async def copy_from(self, source: "_Blob", **conditions: Any) -> None:
        # The source's URL carries its SAS, without which the service may not read it.
        started = await self.call("start_copy_from_url", source.sdk.url, **conditions)
        status, reason = started["copy_status"], None
        while status == "pending":
            await asyncio.sleep(_COPY_POLL_SECONDS)
            state = (await self.call("get_blob_properties")).copy
            status = state.status if state.id == started["copy_id"] else "overtaken"
            reason = state.status_description
        if status != "success":
            raise tffs.StatusError(Code.ABORTED, f"the copy ended as {status}: {reason}")

    async def replace(self, write: Callable[[], Awaitable[object]]) -> None:
        """Azure does not let a blob replace one of another type, such as the append blobs that adlfs makes.

        Such a blob must be deleted first, so a copy of it is kept until the new one is in place.
        """
        try:
            await write()
            return
        except HttpResponseError as error:
            if errors.name_of(error) != "InvalidBlobType":
                raise
        aside = _Blob(self.account, self.container, f"{self.name}.replaced-{secrets.token_hex(4)}")
        await aside.copy_from(self)
        try:
            await self.call("delete_blob")
            await write()
        except BaseException:
            # A task in an empty context is no part of this call, whose deadline may be what has just passed.
            restoring = contextvars.Context().run(asyncio.ensure_future, self._restore(aside))
            await asyncio.wait_for(restoring, _RESTORE_SECONDS)
            raise
        await aside.call("delete_blob")

    async def _restore(self, aside: "_Blob") -> None:
        try:
            with contextlib.suppress(ResourceExistsError, ResourceModifiedError):  # Only a reply was lost.
                await self.copy_from(aside, match_condition=MatchConditions.IfMissing)
        except (Exception, asyncio.CancelledError) as error:
            problem = f"replacing a blob of another type failed halfway; the old one is kept as {aside.name}"
            log.error("tffs: %s", problem)  # The caller may have left already.
            raise tffs.StatusError(Code.ABORTED, problem) from error
        with contextlib.suppress(AzureError):
            await aside.call("delete_blob")

    async def create_folder(self) -> None:
        try:
            await self.call("upload_blob", b"", metadata={_FOLDER: "true"}, overwrite=False)
        except HttpResponseError as error:
            if error.status_code not in (409, 412):
                raise
            if (await self.call("get_blob_properties")).size:
                raise NotADirectoryError("a file has this name") from error

    async def find_folder(self, absent: tuple[int, ...]) -> Any:
        """The properties of a folder blob, or None for any other blob and for the HTTP statuses in `absent`."""
        try:
            found = await self.call("get_blob_properties")
        except HttpResponseError as error:
            if error.status_code in absent:
                return None
            raise
        return found if _is_folder(found) else None

    async def delete_folder(self, absent: tuple[int, ...]) -> bool:
        """Delete this blob if it is a folder blob, and say whether it was."""
        if found := await self.find_folder(absent):
            await self.call("delete_blob")
        return bool(found)


async def _page(method: Any, start: str, token: str | None, limit: int, **keywords: Any) -> tuple[list[Any], Any]:
    pages = method(name_starts_with=start or None, results_per_page=limit, **keywords).by_page(token)
    return [item async for item in await anext(pages)], pages.continuation_token


def _is_folder(found: Any) -> bool:
    metadata = {name.lower(): value for name, value in (found.metadata or {}).items()}
    return not found.size and str(metadata.get(_FOLDER)).lower() == "true"


def _literal(path: str) -> str:
    if "\\" in path:
        raise errors.invalid("Azure takes a backslash in a name for a slash")
    return path


def _stat(found: Any, size: int) -> tffs.Stat:
    return tffs.Stat(size=size, mtime=found.last_modified.timestamp(), version=found.etag.strip('"'))
