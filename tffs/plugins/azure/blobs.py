"""Azure blobs by exact name, through the client that adlfs has set up.

adlfs's file methods are not used: they expand globs, delete containers, and do not wait for a copy to end.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from typing import Any, BinaryIO, TypeVar

from azure.core.exceptions import ClientAuthenticationError, HttpResponseError

import tffs
from tffs import Code
from tffs.plugins.network import errors, event_loop

T = TypeVar("T")

_LARGEST_READ = 32 << 20  # Beyond this the client splits a download into several requests.
_COPY_POLL_SECONDS = 0.2


class Blobs(tffs.ObjectStore):
    """The path is `container/name` in the account of one adlfs filesystem."""

    bucket_depth = 1
    max_parts = 50_000

    def __init__(self, fs: Any) -> None:
        self._fs = fs

    def _locate(self, path: str) -> tuple[Any, str, str]:
        """The adlfs filesystem, the container and the blob's name."""
        container, _, name = path.partition("/")
        return self._fs, container, name

    def _blob(self, path: str) -> "_Blob":
        return _Blob(*self._locate(_literal(path)))

    def stat(self, path: str) -> tffs.Stat:
        blob = self._blob(path)
        found = blob.call(blob.client.get_blob_properties)
        return _stat(found, found.size)

    def read_into(self, path: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat]:
        blob = self._blob(path)

        async def download(**bounds: Any) -> tuple[bytes, Any]:
            size = min(len(buffer), _LARGEST_READ)
            reply = await blob.client.download_blob(offset, size, decompress=False, **bounds)
            return await reply.readall(), reply.properties

        try:
            data, found = blob.call(download)
        except HttpResponseError as error:
            if error.status_code != 416:
                raise
            return 0, self.stat(path)
        buffer[: len(data)] = data
        return len(data), _stat(found, int(found.content_range.rpartition("/")[2]))

    def list_page(self, prefix: str, delimited: bool, token: str | None, limit: int) -> tffs.Page:
        fs, container, start = self._locate(_literal(prefix))
        in_container = prefix.count("/") >= self.bucket_depth
        base = prefix.removesuffix(start if in_container else container)

        async def fetch(**bounds: Any) -> tffs.Page:
            if in_container:
                client = fs.service_client.get_container_client(container)
                method = client.walk_blobs if delimited else client.list_blobs
            else:
                method = fs.service_client.list_containers
            listing = method(name_starts_with=prefix[len(base) :] or None, results_per_page=limit, **bounds)
            pages = listing.by_page(token)
            entries = []
            async for item in await anext(pages):
                is_blob = in_container and hasattr(item, "size")
                name = base + item.name + ("" if in_container else "/")
                entries.append((name, _stat(item, item.size) if is_blob else tffs.Stat(is_dir=True)))
            return tffs.Page(entries=sorted(entries, key=lambda entry: entry[0]), token=pages.continuation_token)

        return _call(fs, fetch)

    def put(self, key: str, data: BinaryIO) -> None:
        blob, content = self._blob(key), data.read()
        blob.replace(lambda: blob.call(blob.client.upload_blob, content, overwrite=True))

    def start_upload(self, key: str) -> tffs.Upload:
        return _Blocks(self._blob(key))

    def delete(self, path: str) -> None:
        blob = self._blob(path)
        blob.call(blob.client.delete_blob)

    def copy(self, source: str, target: str) -> None:
        old, new = self._blob(source), self._blob(target)
        if old.address == new.address:
            return
        if old.client.primary_hostname != new.client.primary_hostname:
            raise NotImplementedError  # One account's key does not let another read from it.

        async def copy(**bounds: Any) -> None:
            # The source's URL carries its SAS, without which the service may not read it.
            started = await new.client.start_copy_from_url(old.client.url, **bounds)
            status, reason = started["copy_status"], None
            while status == "pending":
                await asyncio.sleep(_COPY_POLL_SECONDS)
                state = (await new.client.get_blob_properties(**bounds)).copy
                status, reason = (
                    state.status if state.id == started["copy_id"] else "overtaken",
                    state.status_description,
                )
            if status != "success":
                raise tffs.StatusError(Code.ABORTED, f"the copy ended as {status}: {reason}")

        try:
            new.replace(lambda: new.call(copy))
        except HttpResponseError as error:
            if _error_code(error) == "CannotVerifyCopySource" and error.status_code != 404:
                raise NotImplementedError from error
            raise

    def rename(self, source: str, target: str) -> None:
        # An account has two spellings, and deleting the source would then delete the only copy.
        if self._blob(source).address != self._blob(target).address:
            self.copy(source, target)
            self.delete(source)

    def translate_error(self, error: Exception) -> Exception:
        if not isinstance(error, HttpResponseError) or (error.status_code or 0) < 400:
            if isinstance(error, ClientAuthenticationError):
                return tffs.StatusError(Code.UNAUTHENTICATED, str(error.message))
            if isinstance(error, HttpResponseError):  # The reply began well, and its body broke off.
                return ConnectionResetError(str(error.message))
            return errors.translate(error)
        # The service's own text may quote a signature.
        name = _error_code(error)
        if name in ("AuthenticationFailed", "NoAuthenticationInformation"):
            return tffs.StatusError(Code.UNAUTHENTICATED, f"{name}; check the account key or the SAS, and its expiry")
        if name == "InvalidBlockList":
            return tffs.StatusError(Code.ABORTED, "another writer replaced the blob during the upload")
        if name == "InvalidBlobType":
            return tffs.StatusError(Code.FAILED_PRECONDITION, "a blob of another type has this name; delete it first")
        if name == "ResourceNotFound":  # This is how Azure hides a private container from an anonymous caller.
            return tffs.StatusError(Code.PERMISSION_DENIED, "no such public container; set a key or a SAS")
        return errors.for_status(error.status_code or 0, name or error.reason or "")


class _Blob:
    def __init__(self, fs: Any, container: str, name: str) -> None:
        self._fs = fs
        self.client = fs.service_client.get_blob_client(container, name)
        self.address = self.client.primary_hostname, container, name

    def call(self, method: Callable[..., Awaitable[T]], *arguments: Any, **keywords: Any) -> T:
        return _call(self._fs, method, *arguments, **keywords)

    def replace(self, write: Callable[[], object]) -> None:
        """Azure does not let a blob replace one of another type, such as the append blobs that adlfs makes."""
        try:
            write()
        except HttpResponseError as error:
            if _error_code(error) != "InvalidBlobType":
                raise
            self.call(self.client.delete_blob)
            write()


class _Blocks:
    """An upload. Its block names are its own, so two writers of one blob never mix their parts."""

    def __init__(self, blob: _Blob) -> None:
        self._blob, self._id = blob, uuid.uuid4().hex

    def put_part(self, index: int, data: BinaryIO) -> None:
        self._blob.call(self._blob.client.stage_block, self._name(index), data.read())

    def copy_part(self, index: int, source: str, offset: int, size: int, version: str | None) -> None:
        raise NotImplementedError

    def complete(self, count: int) -> None:
        self._blob.call(self._blob.client.commit_block_list, [self._name(index) for index in range(count)])

    def abort(self) -> None:
        """Azure has no such request. It discards the blocks at the next write, or after a week."""

    def _name(self, index: int) -> str:
        return f"{self._id}{index:08}"


def _call(fs: Any, method: Callable[..., Awaitable[T]], *arguments: Any, **keywords: Any) -> T:
    seconds = tffs.io_timeout()

    async def bounded() -> T:
        return await method(*arguments, **keywords, retry_total=0, connection_timeout=seconds, read_timeout=seconds)

    return event_loop.run(fs.loop, bounded())


def _literal(path: str) -> str:
    if "\\" in path:
        raise tffs.StatusError(Code.INVALID_ARGUMENT, "Azure takes a backslash in a name for a slash")
    return path


def _error_code(error: HttpResponseError) -> str:
    code = getattr(error, "error_code", None) or ""
    return str(getattr(code, "value", code))


def _stat(found: Any, size: int) -> tffs.Stat:
    return tffs.Stat(size=size, mtime=found.last_modified.timestamp(), version=found.etag.strip('"'))
