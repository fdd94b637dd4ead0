"""The client's processor time for a listing of 100,000 keys, from a server that has its pages ready.

python -m benchmarks.listing [FOLDER...]

Each folder holds another version's `tffs/`, which is compared with this checkout's.
"""

import http.server
import os
import subprocess
import sys
import threading
from urllib.parse import parse_qs, urlsplit

from tests.support import environment
from tests.support.processes import CHECKOUT

PAGES = 100
ENTRY = (
    "<Contents><Key>d/image-{0:06}.jpg</Key><LastModified>2026-01-01T00:{1:02}:{2:02}.000Z</LastModified>"
    "<ETag>&quot;{0:032x}&quot;</ETag><Size>35000</Size><StorageClass>STANDARD</StorageClass></Contents>"
)
CLIENT = f"""
import statistics, time
import tensorflow as tf
import tffs.auto

def seconds():
    start = time.process_time()
    assert len(tf.io.gfile.glob("s3://bench/d/*")) == {PAGES * 1000}
    return time.process_time() - start

seconds()
print(statistics.median(seconds() for _ in range(3)))
"""


def page(number: int) -> bytes:
    entries = "".join(
        ENTRY.format(key, number % 60, key // 50 % 60) for key in range(number * 1000, number * 1000 + 1000)
    )
    more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{number + 1}</NextContinuationToken>"
    content = f"<EncodingType>url</EncodingType>{more * (number + 1 < PAGES)}{entries}"
    return f'<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{content}</ListBucketResult>'.encode()


def main(*folders: str) -> None:
    pages = [page(number) for number in range(PAGES)]

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            body = pages[int(parse_qs(urlsplit(self.path).query).get("continuation-token", ["0"])[0])]
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # The client resets its connection as it leaves.
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment.isolate()
    os.environ["S3_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
    seconds = {
        folder: float(subprocess.check_output([sys.executable, "-c", CLIENT], cwd=folder))
        for folder in (CHECKOUT, *folders)
    }
    for folder, theirs in seconds.items():
        print(f"{folder}: {theirs:.2f} CPU seconds; this checkout takes {seconds[CHECKOUT] / theirs:.2f} times that")


if __name__ == "__main__":
    main(*sys.argv[1:])
