"""The checksum that Azure and Google Cloud Storage verify before they keep an upload."""

import asyncio
import base64
import hashlib
from typing import BinaryIO

_STEP = 1 << 20


async def content_md5(data: BinaryIO) -> str:
    """The MD5 of a seekable file, spelled as in the header `Content-MD5`. A thread computes it, to spare the loop."""

    def compute() -> bytes:
        digest = hashlib.md5(usedforsecurity=False)
        data.seek(0)
        while piece := data.read(_STEP):
            digest.update(piece)
        return digest.digest()

    return base64.b64encode(await asyncio.to_thread(compute)).decode()
