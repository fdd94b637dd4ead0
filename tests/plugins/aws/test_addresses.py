"""For the same settings, tffs addresses and signs a request as botocore does, or both refuse. Nothing connects."""

import contextlib
import itertools
import re

import botocore.config
import botocore.exceptions
import botocore.session
import pytest

import tffs
from tests.plugins.aws.unsent import requests_of

SESSION = botocore.session.Session()
REGIONS = [SESSION.get_available_regions("s3", name)[-1] for name in SESSION.get_available_partitions()]
VARIANTS = [
    {"use_fips_endpoint": fips, "use_dualstack_endpoint": dual, "s3": {"use_accelerate_endpoint": fast}}
    for fips, dual, fast in itertools.product([False, True], repeat=3)
]
ACCESS_POINT = "arn:aws:s3:eu-west-1:123456789012:accesspoint/train"


class Sent(Exception):
    pass


def summary(url, authorization):
    return url, re.search(r"Credential=[^/]+/\d+/([^,]+),", authorization)[1]


def with_botocore(bucket, region, endpoint, config):
    def stop(request, **_):
        raise Sent(summary(request.url, request.headers["Authorization"].decode()))

    config = botocore.config.Config(**config | {"s3": config["s3"] | {"us_east_1_regional_endpoint": "regional"}})
    try:
        client = SESSION.create_client("s3", region, endpoint_url=endpoint, config=config)
        client.meta.events.register("before-send", stop)
        client.head_object(Bucket=bucket, Key="k")
    except Sent as sent:
        return {*sent.args}
    except botocore.exceptions.BotoCoreError:
        return set()


def with_tffs(bucket, **keywords):
    with contextlib.suppress(tffs.StatusError):
        return {summary(request.url, request.headers["authorization"]) for request in requests_of(bucket, **keywords)}
    return set()


def compare(bucket, region, config, endpoint=None):
    theirs = with_botocore(bucket, region, endpoint, config)
    assert with_tffs(bucket, region_name=region, endpoint_url=endpoint, config_kwargs=config) == theirs, config
    return theirs


@pytest.mark.parametrize("region", [*REGIONS, "us-east-1", "us-east-1-fips"])
def test_every_partition_style_and_variant(region):
    results = []
    for style, variant in itertools.product(["auto", "path", "virtual"], VARIANTS):
        results.append(compare("plain", region, variant | {"s3": variant["s3"] | {"addressing_style": style}}))
    assert any(results)
    assert not all(results)


@pytest.mark.parametrize("style", ["auto", "path", "virtual"])
@pytest.mark.parametrize(
    "endpoint", [None, "https://store.test:9000/below", "https://127.0.0.5", "https://s3-accelerate.amazonaws.com"]
)
def test_every_kind_of_bucket_and_endpoint(style, endpoint):
    for bucket in ("plain", "with.dot", "Old_Name", ACCESS_POINT):
        compare(bucket, "us-east-2", {"s3": {"addressing_style": style}}, endpoint)
