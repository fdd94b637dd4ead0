"""The three stores of sample_tree.py, filled and read without tffs."""

import base64
import json
from pathlib import Path

HERE = Path(__file__).parent
SAMPLES = HERE / "samples"


class Stores:
    def __init__(self, s3, azurite, folder):
        self._s3, self._bucket, self._container = s3.client, s3.new_bucket(), azurite.new_container()
        self.flat_file = folder / "flat.json"
        self.flat_file.write_text("{}")
        self.env = {
            "TFFS_CONFIG": str(SAMPLES / "tffs.toml"),
            "BUCKET": self._bucket,
            "S3_URL": s3.url,
            "CONTAINER": self._container.container_name,
            "AZURE_CONNECTION": azurite.connection_string,
            "TMPDIR": str(folder),
        }

    def dump(self):
        """Return each store's objects by key. The content is in base64, and a blob also has its metadata."""
        keys = [entry["Key"] for entry in self._s3.list_objects_v2(Bucket=self._bucket).get("Contents", [])]
        return {
            "s3": {key: _encode(self._s3.get_object(Bucket=self._bucket, Key=key)["Body"]) for key in keys},
            "azure": {
                blob.name: [_encode(self._container.download_blob(blob.name)), blob.metadata or {}]
                for blob in self._container.list_blobs(include=["metadata"])
            },
            "fsspec": json.loads(self.flat_file.read_text()),
        }

    def load(self, objects):
        for key, content in objects["s3"].items():
            self._s3.put_object(Bucket=self._bucket, Key=key, Body=base64.b64decode(content))
        for key, (content, metadata) in objects["azure"].items():
            self._container.upload_blob(key, base64.b64decode(content), metadata=metadata)
        self.flat_file.write_text(json.dumps(objects["fsspec"]))


def _encode(stream):
    return base64.b64encode(stream.read()).decode()
