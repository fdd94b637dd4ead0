"""The floor of each bulk workload: the same bytes by plain parallel requests, with no TensorFlow and no tffs.

URLs are signed before the clock starts, and each of 16 threads keeps one libcurl connection and discards what it gets.
"""

import io
import os
import re
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import botocore.config
import botocore.session
import pycurl

from benchmarks.measure import measure

BUCKET = "bench"
THREADS = 16
client = botocore.session.get_session().create_client("s3", config=botocore.config.Config(signature_version="s3v4"))
pool = ThreadPoolExecutor(THREADS)


class Own(threading.local):
    def __init__(self) -> None:
        self.curl = pycurl.Curl()

    def prepare(self, url: str) -> pycurl.Curl:
        self.curl.reset()
        self.curl.setopt(pycurl.URL, url)
        self.curl.setopt(pycurl.CAINFO, os.environ["AWS_CA_BUNDLE"])
        self.curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
        self.curl.setopt(pycurl.HTTPHEADER, ["Expect:"])
        self.curl.setopt(pycurl.FAILONERROR, True)
        self.curl.setopt(pycurl.WRITEFUNCTION, len)
        return self.curl


own = Own()


def signed(operation: str, key: str, **parameters: object) -> str:
    return str(client.generate_presigned_url(operation, {"Bucket": BUCKET, "Key": key, **parameters}))


def get(request: tuple[str, int, int]) -> int:
    url, start, end = request
    curl = own.prepare(url)
    curl.setopt(pycurl.RANGE, f"{start}-{end - 1}")
    curl.perform()
    return int(curl.getinfo(pycurl.SIZE_DOWNLOAD_T))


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
    """256 MiB, and the copy that moving a checkpoint out of its temporary directory costs on any object store."""
    part = os.urandom(16 << 20)
    keys = [f"scratch/floor-{index}" for index in range(2)]

    def put(url: str) -> str:
        curl, headers = own.prepare(url), io.BytesIO()
        curl.setopt(pycurl.UPLOAD, True)
        curl.setopt(pycurl.UPLOAD_BUFFERSIZE, 1 << 20)
        curl.setopt(pycurl.INFILESIZE_LARGE, len(part))
        curl.setopt(pycurl.READDATA, io.BytesIO(part))
        curl.setopt(pycurl.WRITEHEADER, headers)
        curl.perform()
        return str(re.findall(r"(?i)\netag: (\S+)", headers.getvalue().decode())[0])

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
        if name in sys.argv[1:]:
            measure(name, steps)
