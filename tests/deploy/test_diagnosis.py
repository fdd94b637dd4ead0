"""`tffs schemes` and `tffs doctor`."""

import json

from tests.deploy.commands import PROGRAMS, install_plugin, tffs
from tests.support.processes import tensorflow_io_python
from tffs.commands import schemes
from tffs.commands.secrets import Secrets
from tffs.schemes import registry

PLUGINS = (PROGRAMS / "acme.py").read_text()
WRITABLE = ["read", "list", "write", "mkdir", "delete", "rmdir", "rename"]


def doctor(*arguments, code, **options):
    result = tffs("doctor", "--json", *arguments, code=code, **options)
    report = json.loads(result.stdout)
    assert report["ok"] == (code == 0)
    assert all(check["remedy"] for check in report["checks"] if check["status"] in ("fault", "warning"))
    return {check["check"]: check for check in report["checks"]} | {"output": result.stdout + result.stderr}


def test_schemes_lists_origin_and_abilities_without_tensorflow(tmp_path):
    points = "ro = acme:ReadOnly\nmade = acme:factory\nbroken = absent:Plugin"
    env = install_plugin(tmp_path, "acme", points, PLUGINS) | {"TFFS_CONFIG": str(tmp_path / "tffs.toml")}
    (tmp_path / "tffs.toml").write_text("[schemes.lake]\nplugin = 's3'\nroot = 'acme'\nread_only = true")
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")

    found = {scheme["scheme"]: scheme for scheme in json.loads(tffs("schemes", "--json", env=env).stdout)["schemes"]}
    assert {name: (found[name]["origin"], found[name]["abilities"]) for name in ("s3", "ro", "made", "lake")} == {
        "s3": ("built-in", WRITABLE),
        "ro": ("acme", ["read", "list"]),
        "made": ("acme", WRITABLE),
        "lake": (env["TFFS_CONFIG"], ["read", "list"]),
    }
    assert "No module named 'absent'" in found["broken"]["problem"]
    assert ["ro://", "acme", "read", "list"] in [line.split() for line in tffs("schemes", env=env).stdout.splitlines()]


def test_bad_config_is_one_clear_message(tmp_path):
    env = {"TFFS_CONFIG": str(tmp_path / "absent.toml")}
    (line,) = tffs("schemes", env=env, code=1).stderr.splitlines()
    assert "absent.toml" in line
    checks = doctor("s3://a/b", env=env, code=1)
    assert "absent.toml" in checks["config"]["message"]
    assert (checks["loader"]["status"], checks["access"]["status"]) == ("ok", "skipped")


def test_doctor_finds_a_healthy_bucket_healthy_and_changes_nothing(minio):
    bucket = minio.new_bucket()
    minio.client.put_object(Bucket=bucket, Key="run/a", Body=b"a")
    lines = tffs("doctor", f"s3://{bucket}/run", env=minio.env).stdout.splitlines()
    assert {line.split()[0] for line in lines} == {"ok"}
    assert "is a directory with 1 entries" in lines[-1]
    assert [entry["Key"] for entry in minio.client.list_objects_v2(Bucket=bucket)["Contents"]] == ["run/a"]


def test_doctor_tells_wrong_credentials_from_a_missing_path(minio):
    env = minio.env | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}
    assert "credentials" in doctor(f"s3://{minio.new_bucket()}/a", env=env, code=1)["access"]["remedy"]


def test_doctor_names_a_scheme_that_nothing_provides():
    assert doctor("nothing://a", code=1)["access"]["message"] == "nothing provides nothing://"


def test_doctor_prints_no_secret_even_if_a_plugin_does(tmp_path):
    env = install_plugin(tmp_path, "acme", "acme = acme:Indiscreet", PLUGINS)
    (tmp_path / "tffs.toml").write_text("[schemes.acme]\nlogin = { user = '${WHO}', password = 'hush-1' }")
    env |= {"TFFS_CONFIG": str(tmp_path / "tffs.toml"), "SOME_TOKEN": "hush-2", "WHO": "hush-5"}
    checks = doctor("acme://ann:hush-3@host/a?signature=hush-4", env=env, code=1)
    assert "were refused" in checks["access"]["message"]
    assert "hush" not in checks["output"]


def test_password_of_an_fsspec_backend_is_known_as_a_secret_without_connecting():
    secrets = Secrets()
    binding = registry.prepare("box", "sftp", {"host": "127.0.0.1", "password": "hush"}, origin="test")
    assert schemes.describe(binding, secrets).abilities == WRITABLE
    assert secrets.hide("wrong password hush") == "wrong password ***"


def test_doctor_warns_of_tensorflow_io():
    assert doctor(python=tensorflow_io_python(), code=0)["tensorflow-io"]["status"] == "warning"
