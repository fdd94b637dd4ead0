"""Our own plugins and both examples pass the suite, under both drivers."""

import pytest

from tests.testing.checking import ONLY_IN_TENSORFLOW, Report

DRIVERS = ["abi", "tensorflow"]


def assert_compliant(*arguments, env=None):
    report = Report(*arguments, env=env)
    report.assert_no_failure()
    assert not report.cases("unsupported")
    assert len(report.cases("passed")) >= 280
    return report


@pytest.mark.parametrize("driver", [pytest.param("abi", marks=pytest.mark.every_version), "tensorflow"])
def test_memory_is_compliant(driver):
    assert_compliant("memory://", "--driver", driver)


@pytest.mark.parametrize("driver", ["abi", pytest.param("tensorflow", marks=pytest.mark.every_version)])
def test_local_is_compliant_with_one_deviation(tmp_path, driver):
    report = assert_compliant(f"local://{tmp_path}", "--driver", driver)
    assert list(report.cases("deviation")) == ["rename_refuses_a_directory_as_source"]
    assert "file_from_another_process_is_seen_at_once" in report.cases("passed")
    assert not list(tmp_path.iterdir())


def unfinished_uploads(server, bucket):
    return {upload["UploadId"] for upload in server.client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])}


# Every test run checks s3:// in tests/plugins/aws/test_compliance.py.
# moto is slow, and slower with each key, so the two cases with the most requests are left to MinIO.
# So is one that moto rightly fails, since it copies a part of any version whichever the request names.
MOTO_LEAVES_OUT = "1000_entries or random_operations or copy_part_takes_its_range"


@pytest.mark.stress
@pytest.mark.parametrize(
    ("server", "driver", "cases"),
    [("moto", "abi", f"not ({MOTO_LEAVES_OUT})"), ("minio", "tensorflow", "")],
    ids=["moto", "minio"],
)
@pytest.mark.parametrize("transport", ["libcurl", "s3fs"])
def test_s3_is_compliant_and_the_bucket_is_left_as_it_was(request, server, driver, cases, transport):
    server = request.getfixturevalue(server)
    bucket = server.new_bucket()
    server.client.put_object(Bucket=bucket, Key="mine", Body=b"precious")
    # MinIO lists the uploads of all buckets, and other tests leave some on purpose.
    uploads = unfinished_uploads(server, bucket)
    env = server.env | {"FSSPEC_S3_TRANSPORT": transport}
    assert_compliant(f"s3://{bucket}", "--driver", driver, "-k", cases, env=env)
    assert [entry["Key"] for entry in server.client.list_objects_v2(Bucket=bucket)["Contents"]] == ["mine"]
    assert unfinished_uploads(server, bucket) <= uploads


def test_writable_example_is_compliant():
    assert_compliant("sqlite://", "--import", "examples/sqlite_store.py")


def test_writable_example_serves_tensorflows_workloads():
    report = Report(
        "sqlite://", "--import", "examples/sqlite_store.py", "--driver", "tensorflow", "-k", ONLY_IN_TENSORFLOW
    )
    report.assert_no_failure()
    assert "checkpoint_restores_every_tensor" in report.cases("passed")


@pytest.mark.parametrize("driver", DRIVERS)
def test_read_only_example_agrees_with_itself(driver):
    report = Report("poems://", "--import", "examples/poems.py", "--driver", driver)
    report.assert_no_failure()
    assert len(report.cases("passed")) >= 13
