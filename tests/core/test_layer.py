"""A layer has exactly the abilities of what it wraps, and sees every call."""

import pytest

from tests.core.layered import KINDS, Counting
from tests.support.schemes import Scheme
from tests.testing.checking import COSTLY, Report
from tests.testing.sound_plugins import Cloud
from tffs.commands.schemes import describe
from tffs.commands.secrets import Secrets
from tffs.plugins.local import Local
from tffs.schemes import registry


@pytest.mark.parametrize("kind", KINDS.values())
def test_tffs_schemes_shows_the_same_with_and_without_layers(kind):
    def shown(plugin):
        return describe(registry.prepare("lake", plugin, {}, origin="test"), Secrets())

    assert shown(lambda: Counting(Counting(kind()))) == shown(kind)
    assert "read" in shown(kind).abilities


def test_layer_sees_the_calls_on_open_files_and_uploads(tmp_path):
    for layer, base in ((on_disk := Counting(Local()), str(tmp_path)), (in_cloud := Counting(Cloud()), "top")):
        scheme = Scheme(layer, base)
        scheme.write("f", bytes(3 << 20))
        assert scheme.read("f") == bytes(3 << 20)
    assert {"open_writer", "writer.write_at", "writer.close", "reader.read_into"} <= on_disk.counts.keys()
    assert {"start_upload", "upload.put_part", "upload.complete", "read_into"} <= in_cloud.counts.keys()


@pytest.mark.parametrize("kind", ["bare", "cloud", "folders", "handles"])
def test_layer_over_each_kind_of_plugin_is_compliant(kind, tmp_path):
    """Each kind passes the whole suite without a layer. The costly cases call no method that the others do not."""
    uri = f"layered.{kind}://{tmp_path if kind == 'handles' else ''}"
    report = Report(uri, "--import", "tests/core/layered.py", "-k", f"not ({COSTLY})")
    report.assert_no_failure()
    assert not report.cases("unsupported")
    assert len(report.cases("passed")) >= 280
