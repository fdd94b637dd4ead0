"""A write that was given up never replaces a good object."""

import pytest

from tests.host.runs import PROGRAMS, repeated


@repeated(10)
def test_a_failed_copy_leaves_an_object_as_it_was(s3, minio, seeds):
    for run in s3.run_each("copies/failed_copies", seeds):
        run.expect(quiet=False)
        assert (run.read("old"), run.read("new")) == (b"old", None)
        assert run.read("copied") == (PROGRAMS / "copies/failed_copies.py").read_bytes()
        uploads = minio.client.list_multipart_uploads(Bucket=s3.root.removeprefix("s3://"), Prefix=f"{run.name}/old")
        assert not uploads.get("Uploads")


@pytest.mark.every_version
def test_a_failed_copy_to_a_real_directory_leaves_what_was_read_as_native_files_do(local):
    run = local.run("copies/failed_copies")
    run.expect(quiet=False)
    assert run.read("old") == bytes(10 << 20)


@pytest.mark.every_version
def test_a_writer_dropped_after_a_failed_append_leaves_the_object_as_it_was(s3):
    run = s3.run("copies/failed_append")
    assert run.expect(quiet=False) == {"failed": True}
    assert run.read("old") == b"old"
