"""The floor of each bulk workload: the same bytes by plain parallel requests, with no TensorFlow and no tffs.

URLs are signed before the clock starts, and each of 16 threads keeps one connection and one buffer.
"""

import http.client
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import botocore.config
import botocore.session

from benchmarks.measure import measure

BUCKET = "bench"
THREADS = 16
LINK = os.environ["S3_ENDPOINT"]
client = botocore.session.get_session().create_client("s3", config=botocore.config.Config(signature_version="s3v4"))
pool = ThreadPoolExecutor(THREADS)


class Own(threading.local):
    def __init__(self) -> None:
        self.connection = http.client.HTTPConnection(urlsplit(LINK).netloc)
        self.buffer = bytearray(1 << 20)


own = Own()


def signed(operation: str, key: str, **parameters: object) -> str:
    url = client.generate_presigned_url(operation, {"Bucket": BUCKET, "Key": key, **parameters})
    return str(url).removeprefix(LINK)


def get(request: tuple[str, int, int]) -> int:
    url, start, end = request
    own.connection.request("GET", url, headers={"Range": f"bytes={start}-{end - 1}"})
    reply = own.connection.getresponse()
    return sum(iter(lambda: reply.readinto(own.buffer), 0))


def download(prefix: str) -> Iterator[None]:
    objects = client.list_objects_v2(Bucket=BUCKET, Prefix=prefix)["Contents"]
    total = sum(item["Size"] for item in objects)
    step = -(-total // THREADS)
    requests = [
        (signed("get_object", item["Key"]), start, min(start + step, item["Size"]))
        for item in objects
        for start in range(0, item["Size"], step)
    ]
    yield
    received = sum(pool.map(get, requests))
    yield
    assert received == total


def upload() -> Iterator[None]:
    """256 MiB, and the two copies that TensorFlow's two renames of a checkpoint cost on any object store."""
    part = os.urandom(16 << 20)
    keys = [f"scratch/floor-{index}" for index in range(3)]

    def put(url: str) -> str | None:
        own.connection.request("PUT", url, body=part)
        reply = own.connection.getresponse()
        reply.read()
        return reply.getheader("ETag")

    def send(key: str, source: str | None, upload_id: str, number: int) -> dict[str, object]:
        where = {"UploadId": upload_id, "PartNumber": number}
        if not source:
            return {"PartNumber": number, "ETag": put(signed("upload_part", key, **where))}
        span = f"bytes={(number - 1) * len(part)}-{number * len(part) - 1}"
        reply = copier.upload_part_copy(
            Bucket=BUCKET, Key=key, CopySource=f"{BUCKET}/{source}", CopySourceRange=span, **where
        )
        return {"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]}

    config = botocore.config.Config(max_pool_connections=THREADS)
    copier = botocore.session.get_session().create_client("s3", config=config)
    yield
    for key, source in zip(keys, [None, *keys], strict=False):
        upload_id = client.create_multipart_upload(Bucket=BUCKET, Key=key)["UploadId"]
        parts = [pool.submit(send, key, source, upload_id, number) for number in range(1, 17)]
        listed = {"Parts": [future.result() for future in parts]}
        client.complete_multipart_upload(Bucket=BUCKET, Key=key, UploadId=upload_id, MultipartUpload=listed)
    yield
    assert client.head_object(Bucket=BUCKET, Key=keys[-1])["ContentLength"] == 256 << 20
    for key in keys:
        client.delete_object(Bucket=BUCKET, Key=key)


FLOORS = {
    "tfrecord_one_file": download("one.tfrecord"),
    "tfrecord_16_shards": download("shards/"),
    "text_lines": download("lines.txt"),
    "small_files": download("small/"),
    "checkpoint_save": upload(),
    "checkpoint_restore": download("ckpt/c.data"),
}

if __name__ == "__main__":
    for name, steps in FLOORS.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            measure(name, steps, LINK)
