"""A write that was given up never replaces a good object."""

import pytest

from tests.host.runs import repeated

FAILED_COPIES = """
    register()

    class Failing(tffs.ObjectStore):
        remote = False

        def stat(self, key):
            return tffs.Stat(size=30 << 20)

        def read(self, key, offset, size):
            if offset >= int(key):
                raise PermissionError("refused")
            return bytes(size)

    tffs.register("failing", Failing())
    tf.io.write_file(f"{ROOT}/old", "old")
    # A directory opens as a native file, and fails at its first read. The last source fails after a part has gone.
    for source in (NATIVE, "failing://0", f"failing://{chance.randrange(1, 1 << 20)}", f"failing://{10 << 20}"):
        for target in ("old", "new"):
            try:
                gfile.copy(source, f"{ROOT}/{target}", overwrite=True)
            except tf.errors.OpError:
                continue
            raise AssertionError(source)
    gfile.copy(sys.argv[0], f"{ROOT}/copied")
"""


@repeated(10)
def test_a_failed_copy_leaves_an_object_as_it_was(s3, minio, seeds):
    for run in s3.run_each(FAILED_COPIES, seeds):
        run.expect(quiet=False)
        assert (run.read("old"), run.read("new")) == (b"old", None)
        assert run.read("copied") == (run.folder / "program.py").read_bytes()
        uploads = minio.client.list_multipart_uploads(Bucket=s3.root.removeprefix("s3://"), Prefix=f"{run.name}/old")
        assert not uploads.get("Uploads")


@pytest.mark.every_version
def test_a_failed_copy_to_a_real_directory_leaves_what_was_read_as_native_files_do(local):
    run = local.run(FAILED_COPIES)
    run.expect(quiet=False)
    assert run.read("old") == bytes(10 << 20)


@pytest.mark.every_version
def test_a_writer_dropped_after_a_failed_append_leaves_the_object_as_it_was(s3):
    program = """
        import tempfile
        os.environ["TFFS_BUFFER_MB"] = "1"
        register()
        tf.io.write_file(f"{ROOT}/old", "old")
        tempfile.tempdir = f"{NATIVE}/missing"
        try:
            tf.io.write_file(f"{ROOT}/old", bytes(2 << 20))
        except tf.errors.ResourceExhaustedError:
            finish(failed=True)
    """
    run = s3.run(program)
    assert run.expect(quiet=False) == {"failed": True}
    assert run.read("old") == b"old"
