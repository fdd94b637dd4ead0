"""Directories that TensorFlow can reach, on stores that a test can take down."""

import contextlib
import uuid

import tensorflow as tf

import tffs
from tests.support import fault_proxy
from tests.support.stores import Objects


class Place:
    def __init__(self, uri):
        self.uri = str(uri)
        tf.io.gfile.makedirs(self.uri)

    def __truediv__(self, relative):
        return f"{self.uri}/{relative}"

    def write(self, files):
        for name, content in files.items():
            tf.io.write_file(self / name, content)

    def files(self):
        walk = tf.io.gfile.walk(self.uri)
        return sorted(f"{top}/{name}".removeprefix(f"{self.uri}/") for top, _, names in walk for name in names)

    @contextlib.contextmanager
    def failing(self, when=lambda key, is_write: True, denied=False):
        """Inside the block, the chosen requests meet an outage or a denial."""
        self._set_fault(when, denied)
        try:
            yield
        finally:
            self._set_fault(None, denied)


class S3Place(Place):
    def __init__(self, bucket, proxy):
        self.bucket, self._proxy = bucket, proxy
        tffs.register("s3", endpoint_url=proxy.url, retries=0)
        super().__init__(f"s3://{bucket}/{uuid.uuid4().hex}")

    def _set_fault(self, when, denied):
        self._proxy.heal()
        if when:
            fault = fault_proxy.error(403, "AccessDenied") if denied else fault_proxy.error(503, "ServiceUnavailable")
            self._proxy.inject(fault, on=lambda it: when(it.query.get("prefix", it.path), it.method == "PUT"))


class CustomPlace(Place):
    def __init__(self):
        self._store = Objects()
        tffs.register("custom", self._store, retries=0)
        super().__init__("custom://top/run")

    def _set_fault(self, when, denied):
        def fault(method, key):
            if when(key, method == "put"):
                raise (PermissionError if denied else ConnectionError)("the test refuses this")

        self._store.fault = when and fault


@contextlib.contextmanager
def registered(minio):
    """For each kind of place, a function from a temporary folder to a new one."""
    bucket = minio.new_bucket()
    with fault_proxy.FaultProxy(minio.port) as proxy:
        yield {
            "s3": lambda _: S3Place(bucket, proxy),
            "custom": lambda _: CustomPlace(),
            "control": lambda folder: Place(folder / "control"),
        }
