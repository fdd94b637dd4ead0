"""A model of Cloud Storage, written from its documentation, for what gcp-storage-emulator lacks.

That is paged listings, generations in downloads, decompressive transcoding, uploads in parts, and real folders. The
bucket `flat` is an ordinary one, and `tree` has a hierarchical namespace.
"""

import base64
import contextlib
import dataclasses
import gzip
import hashlib
import itertools
import json
import re
import threading
import time
from datetime import datetime, timezone
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

from tests.plugins.servers import Store
from tests.support.fault_proxy import FaultProxy, Reply


@dataclasses.dataclass
class Stored:
    data: bytes
    generation: int
    encoding: str = "identity"
    metadata: dict = dataclasses.field(default_factory=dict)
    updated: float = dataclasses.field(default_factory=time.time)


@contextlib.contextmanager
def cloud_storage(certificates=None):
    """The model, behind a `FaultProxy` of its own."""
    model = CloudStorage()
    with FaultProxy(None) as server, FaultProxy(server.port, certificates) as model.proxy:
        server.inject(lambda exchange: exchange.answer(model.respond(exchange.seen, exchange.body)))
        yield model


def document(value, status=200):
    return Reply(status, {"content-type": "application/json"}, json.dumps(value).encode())


def refusal(status, message):
    return document({"error": {"code": status, "message": message}}, status)


def _md5(data):
    return base64.b64encode(hashlib.md5(data).digest()).decode()


class CloudStorage:
    def __init__(self):
        self.buckets = {"flat": {}, "tree": {}}
        self.folders, self.uploads = set(), {}
        self._numbers, self._lock = itertools.count(1), threading.Lock()

    def store(self, bucket="flat", **options):
        return Store("gcs", {"token": "anon", "project": "tests", "endpoint_url": self.proxy.url} | options, bucket)

    def put(self, bucket, name, data, **fields):
        self.buckets[bucket][name] = Stored(data, next(self._numbers), **fields)
        if bucket == "tree":
            self.folders.update(name[: slash.end()] for slash in re.finditer("/", name))
        return self._resource(bucket, name)

    def respond(self, request, body):
        api, is_json, rest = urlsplit(request.target).path.partition("/storage/v1/b")
        if is_json and not rest:
            return document({"items": [{"name": name} for name in self.buckets]})
        bucket, *names = map(unquote, (rest or api).split("/")[1:])
        if bucket not in self.buckets:
            return refusal(404, "The specified bucket does not exist.")
        with self._lock:
            if not is_json:
                return self._upload_in_parts(request, bucket, "/".join(names), body)
            match request.method, names:
                case "GET", ["storageLayout"]:
                    return document({"hierarchicalNamespace": {"enabled": bucket == "tree"}})
                case "GET", ["o"]:
                    return self._list(bucket, request.query)
                case "POST", ["o"]:
                    return self._upload(request, bucket, body)
                case "GET", ["folders"] if bucket == "tree":
                    return self._list_folders(request.query)
                case "DELETE", ["folders", name] if bucket == "tree":
                    return self._delete_folder(name)
                case _, ["o", name, *_] if name not in self.buckets[bucket]:
                    return refusal(404, "No such object")
                case "GET", ["o", _] if request.query.get("alt") == "media":
                    return self._download(request, self.buckets[bucket][names[1]])
                case "GET", ["o", name]:
                    return document(self._resource(bucket, name))
                case "DELETE", ["o", name]:
                    del self.buckets[bucket][name]
                    return Reply(204, {})
                case "POST", ["o", name, "rewriteTo", "b", other, "o", target]:
                    if "rewriteToken" not in request.query:
                        return document({"done": False, "rewriteToken": "halfway"})
                    old = self.buckets[bucket][name]
                    return document(
                        {"done": True, "resource": self.put(other, target, old.data, encoding=old.encoding)}
                    )
        return refusal(400, "The model does not know this request.")

    def _resource(self, bucket, name):
        stored = self.buckets[bucket][name]
        updated = datetime.fromtimestamp(stored.updated, timezone.utc).isoformat(timespec="milliseconds")
        return {
            "name": name,
            "size": str(len(stored.data)),
            "generation": str(stored.generation),
            "updated": updated.replace("+00:00", "Z"),
            "metadata": stored.metadata,
        }

    def _list(self, bucket, query):
        prefix, found = query.get("prefix", ""), set()
        folders = self.folders - {prefix} if bucket == "tree" and "includeFoldersAsPrefixes" in query else ()
        for name in (*self.buckets[bucket], *folders):
            if name.startswith(prefix):
                head, slash, _ = name[len(prefix) :].partition("/")
                found.add((prefix + head + slash, True) if slash and "delimiter" in query else (name, False))
        page, more = _page(found, query.get("pageToken"), query["maxResults"])
        items = [self._resource(bucket, name) for name, is_group in page if not is_group]
        return document({"items": items, "prefixes": [name for name, is_group in page if is_group], **more})

    def _list_folders(self, query):
        if (prefix := query.get("prefix", ""))[-1:] not in "/":
            return refusal(400, "The prefix must be empty or end with a slash.")
        found = [(name,) for name in self.folders if name.startswith(prefix)]
        page, more = _page(found, query.get("pageToken"), query["pageSize"])
        return document({"items": [{"name": name} for (name,) in page], **more})

    def _delete_folder(self, name):
        if name not in self.folders:
            return refusal(404, "The folder does not exist.")
        if any(other.startswith(name) for other in (*self.buckets["tree"], *(self.folders - {name}))):
            return refusal(409, "The folder you tried to delete is not empty.")
        self.folders.remove(name)
        return Reply(204, {})

    def _download(self, request, stored):
        headers = {
            "x-goog-generation": stored.generation,
            "x-goog-stored-content-encoding": stored.encoding,
            "x-goog-stored-content-length": len(stored.data),
        }
        if stored.encoding == "gzip":
            if "gzip" not in request.headers.get("accept-encoding", ""):
                return Reply(200, headers, gzip.decompress(stored.data))
            headers["content-encoding"] = "gzip"
        first, last = map(int, re.findall(r"\d+", request.headers["range"]))
        if not (piece := stored.data[first : last + 1]):
            return Reply(416, {}, b"Request range not satisfiable")
        span = f"bytes {first}-{first + len(piece) - 1}/{len(stored.data)}"
        return Reply(206, headers | {"content-range": span}, piece)

    def _upload(self, request, bucket, body):
        boundary = b"\r\n--" + request.headers["content-type"].partition("boundary=")[2].encode()
        resource, data = (part.partition(b"\r\n\r\n")[2] for part in body.split(boundary)[:2])
        resource = json.loads(resource)
        if len(resource["name"].encode()) > 1024 or re.search("[\r\n]", resource["name"]):
            return refusal(400, "The specified object name is not valid.")
        if (given := resource.get("md5Hash", _md5(data))) != _md5(data):
            return refusal(400, f'Provided MD5 hash "{given}" doesn\'t match calculated MD5 hash "{_md5(data)}".')
        return document(self.put(bucket, resource["name"], data))

    def _upload_in_parts(self, request, bucket, name, body):
        if "uploads" in request.query:
            prefix, number = "x-goog-meta-", str(next(self._numbers))
            metadata = {key.removeprefix(prefix): text for key, text in request.headers.items() if prefix in key}
            self.uploads[number] = {}, metadata
            namespace = "http://s3.amazonaws.com/doc/2006-03-01/"
            return Reply(200, {}, f'<Result xmlns="{namespace}"><UploadId>{number}</UploadId></Result>'.encode())
        if (number := request.query["uploadId"]) not in self.uploads:
            return Reply(404, {}, b"<Error><Code>NoSuchUpload</Code></Error>")
        if request.method == "PUT":
            if request.headers.get("content-md5", _md5(body)) != _md5(body):
                return Reply(400, {}, b"<Error><Code>BadDigest</Code></Error>")
            self.uploads[number][0][request.query["partNumber"], (etag := f'"{hashlib.md5(body).hexdigest()}"')] = body
            return Reply(200, {"etag": etag})
        parts, metadata = self.uploads.pop(number)
        if request.method == "DELETE":
            return Reply(204, {})
        chosen = [parts[part.findtext("PartNumber"), part.findtext("ETag")] for part in ElementTree.fromstring(body)]
        if any(len(part) < 5 << 20 for part in chosen[:-1]):
            return Reply(400, {}, b"<Error><Code>EntityTooSmall</Code></Error>")
        resource = self.put(bucket, name, b"".join(chosen), metadata=metadata)
        return Reply(200, {"x-goog-generation": resource["generation"]}, b"<CompleteMultipartUploadResult/>")


def _page(found, token, size):
    """The entries after `token`, each a tuple that begins with a name, and the field that leads to the rest."""
    rest, size = sorted(entry for entry in found if entry[0] > (token or "")), min(int(size), 1000)
    return rest[:size], {"nextPageToken": rest[size - 1][0]} if len(rest) > size else {}
