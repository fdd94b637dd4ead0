"""Keeping the tests, and all that they start, away from the developer's settings and from any cloud."""

import os

_FOREIGN = ("AWS_", "S3_", "AZURE_", "TF_AZURE_", "TFFS_", "GOOGLE_", "FSSPEC_")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")

SAFE = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "CUDA_VISIBLE_DEVICES": "",
}


def isolate():
    for name in list(os.environ):
        if name.startswith(_FOREIGN):
            del os.environ[name]
    if any(os.environ.get(name) or os.environ.get(name.upper()) for name in _PROXIES):
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost"
    os.environ.update(SAFE)
