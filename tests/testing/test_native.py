"""The suite on filesystems that we did not write: TensorFlow's own, and tensorflow-io's."""

import re
from pathlib import Path

from tests.support.processes import CHECKOUT, tensorflow_io_python
from tests.testing.checking import NO_AWS_RETRIES, Report, check


def documented(heading):
    """The cases that a section of the manual names."""
    section = (
        (CHECKOUT / "docs/design/other-filesystems.md")
        .read_text()
        .partition(f"\n## {heading}\n")[2]
        .partition("\n#")[0]
    )
    cells = (line.split("|")[-2] for line in section.splitlines() if line.startswith("|"))
    return {name for cell in cells for name in re.findall(r"`(\w+)`", cell)}


def test_tensorflows_own_files_differ_only_by_their_documented_faults(tmp_path):
    report = Report(tmp_path, "--driver", "tensorflow", "-k", "not scale")
    assert report.cases("failed").keys() == documented("TensorFlow's local files")
    assert len(report.cases("passed")) >= 300
    assert not list(tmp_path.iterdir())


def test_documented_faults_of_tensorflow_io_are_found_and_its_abort_at_exit_costs_no_report(minio):
    faults = documented("tensorflow-io")
    assert len(faults) >= 10
    bucket, cases = minio.new_bucket(), " or ".join(["checkpoint_restores_every_tensor", *faults])
    arguments = "--driver", "tensorflow", "--import", "tensorflow_io", "-k", cases
    report = Report(f"s3://{bucket}", *arguments, env=minio.env | NO_AWS_RETRIES, python=tensorflow_io_python())
    assert report.code == 1
    assert faults <= report.cases("failed").keys()
    assert "Aborted" in report.cases("failed")["process_exits_cleanly_after_using_the_scheme"]
    assert "checkpoint_restores_every_tensor" in report.cases("passed")
    assert not minio.client.list_objects_v2(Bucket=bucket)["KeyCount"]


def test_library_that_is_loaded_keeps_its_scheme(minio):
    python = tensorflow_io_python()
    (library,) = Path(python).parents[1].glob("lib/*/site-packages/tensorflow_io/**/libtensorflow_io_plugins.so")
    cases = "write_creates or remove_of_a_missing_file"
    report = Report(f"s3://{minio.new_bucket()}", "--load", library, "-k", cases, env=minio.env, python=python)
    assert list(report.cases("passed")) == ["write_creates_a_file"]
    assert list(report.cases("failed")) == ["remove_of_a_missing_file_is_not_found"]  # Ours passes this.


def test_abi_driver_does_not_put_our_plugin_in_the_place_of_a_native_one(minio):
    finished = check("s3://bucket", "--import", "tensorflow_io", env=minio.env, python=tensorflow_io_python())
    assert finished.returncode == 2
    assert "s3:// is served by native code" in finished.stderr
