"""A request's body for aiohttp that tells tffs of its progress."""

import io
from typing import Any, BinaryIO

import aiohttp

import tffs
from tffs.plugins.network.sockets import KEEP_LITTLE_UNSENT

_STEP = 64 << 10


class ReportingBody(aiohttp.payload.BytesPayload):
    """The whole content of some seekable files, one after the other."""

    def __init__(self, *files: BinaryIO) -> None:
        super().__init__(b"")
        self._files = files
        self._size = sum(file.seek(0, io.SEEK_END) for file in files)

    async def write(self, writer: Any) -> None:
        if writer.transport:  # Otherwise the connection is lost, and the first write says so.
            writer.transport.get_extra_info("socket").setsockopt(*KEEP_LITTLE_UNSENT)
        for file in self._files:
            file.seek(0)
            while piece := file.read(_STEP):
                await writer.write(piece)
                tffs.report_progress(len(piece))

    async def write_with_length(self, writer: Any, content_length: int | None) -> None:
        await self.write(writer)
