"""Uploading a blob in blocks."""

import base64
import secrets
from typing import Any, BinaryIO
from xml.etree import ElementTree

from azure.core.exceptions import HttpResponseError

import tffs
from tffs.plugins.azure import errors
from tffs.plugins.azure.client import Account
from tffs.plugins.blocking import blocks_off_loop
from tffs.plugins.network.checksum import content_md5

_USUAL_ID_LENGTH = 40
_SHORTEST_ID_LENGTH = 4  # What the block's index takes.


@blocks_off_loop
class BlockUpload:
    """Each block's ID is random text and then its index, so two writers of one blob do not mix their blocks.

    Azure wants all uncommitted blocks of a blob to have IDs of one length, and keeps those of another tool's broken-off
    upload for a week. Clearing them would mean writing the blob, so this upload takes on their length instead.
    """

    def __init__(self, account: Account, blob: Any) -> None:
        self._account, self._blob = account, blob
        self._random, self._id_length = secrets.token_urlsafe(64), _USUAL_ID_LENGTH
        self._ids: dict[int, str] = {}
        self._sizes: dict[int, int] = {}

    async def put_part(self, index: int, data: BinaryIO) -> None:
        checksum = await content_md5(data)
        data.seek(0)
        content = data.read()
        try:
            await self._stage(index, content, checksum)
        except HttpResponseError as error:
            if errors.name_of(error) != "InvalidBlobOrBlock":
                raise
            self._id_length = await self._length_of_uncommitted_ids()
            await self._stage(index, content, checksum)

    def copy_part(self, index: int, source: str, offset: int, size: int, version: str | None) -> None:
        raise NotImplementedError

    async def complete(self, count: int) -> tffs.Stat:
        reply = await self._account.call(self._blob.commit_block_list, [self._ids[index] for index in range(count)])
        size = sum(self._sizes[index] for index in range(count))
        return tffs.Stat(size=size, mtime=reply["last_modified"].timestamp(), version=reply["etag"].strip('"'))

    def abort(self) -> None:
        """Azure has no such request. It discards the blocks at the next write, or after a week."""

    async def _stage(self, index: int, content: bytes, checksum: str) -> None:
        block_id = f"{self._random}{index:04x}"[-self._id_length :]
        tffs.report_progress(0)
        await self._account.call(self._blob.stage_block, block_id, content, headers={"Content-MD5": checksum})
        self._ids[index], self._sizes[index] = block_id, len(content)

    async def _length_of_uncommitted_ids(self) -> int:
        # The SDK's own result does not show whether it decoded an ID, so the length is taken from the reply.
        replies: list[Any] = []
        await self._account.call(self._blob.get_block_list, "all", raw_response_hook=replies.append)
        blocks = ElementTree.fromstring(replies[-1].http_response.body())
        block_id = blocks.findtext("UncommittedBlocks/Block/Name") or blocks.findtext("CommittedBlocks/Block/Name")
        length = len(base64.b64decode(block_id)) if block_id else _USUAL_ID_LENGTH
        if length < _SHORTEST_ID_LENGTH:
            problem = "another tool left blocks of an unfinished upload here; write an empty file to clear them"
            raise tffs.StatusError(tffs.Code.FAILED_PRECONDITION, problem)
        return length
