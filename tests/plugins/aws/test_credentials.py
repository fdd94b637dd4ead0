"""Every source of credentials, their renewal, and users with few rights. MinIO checks each signature."""

import datetime
import hashlib
import json
import logging
import shlex

import boto3
import pytest
import tensorflow as tf

import tffs
from tests.deploy import commands
from tests.plugins.aws.files import read, write
from tests.support.fault_proxy import FaultProxy, error, reply, stall
from tests.support.processes import CHECKOUT, run_python
from tests.support.s3_servers import allow

gfile = tf.io.gfile


@pytest.fixture(scope="module")
def user(minio):
    return minio.new_user(allow("*", "*"))


@pytest.fixture
def aws_folder(minio_bucket, monkeypatch, tmp_path):
    """A folder for the AWS files, with no key in the environment, and every AWS service on loopback."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio_bucket.server.url)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    minio_bucket.put({"a": b"1"})
    return tmp_path


@pytest.fixture
def issuer(minio):
    """Stands in for a service that issues credentials."""
    with FaultProxy(minio.port) as proxy:
        yield proxy


@pytest.fixture
def new_session(minio, user):
    sts = boto3.Session(user["key"], user["secret"]).client("sts", endpoint_url=minio.url)

    def new_session(lifetime=3600):
        issued = sts.assume_role(RoleArn="arn:aws:iam::123456789012:role/any", RoleSessionName="test")["Credentials"]
        end = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=lifetime)
        return issued | {"Expiration": end.isoformat()}

    return new_session


def signers(bucket):
    return {request.headers["authorization"].split("=")[1].split("/")[0] for request in bucket.proxy.requests}


def section(name, key, secret, token=None):
    lines = f"[{name}]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n"
    return lines + (f"aws_session_token = {token}\n" if token else "")


def session_section(issued):
    return section("default", issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"])


def test_a_profile_keyword_wins_over_the_key_in_the_environment(minio_bucket, aws_folder, user, monkeypatch):
    (aws_folder / "credentials").write_text(section("dev", **user))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other")
    minio_bucket.register(profile="dev")
    assert read(minio_bucket / "a") == b"1"
    assert signers(minio_bucket) == {user["key"]}


def test_an_assume_role_profile_is_honoured(minio_bucket, aws_folder, user, monkeypatch):
    (aws_folder / "credentials").write_text(section("base", **user))
    (aws_folder / "config").write_text(
        "[profile job]\nrole_arn = arn:aws:iam::123456789012:role/job\nsource_profile = base"
    )
    monkeypatch.setenv("AWS_PROFILE", "job")
    assert read(minio_bucket / "a") == b"1"
    assert user["key"] not in signers(minio_bucket)
    assert minio_bucket.proxy.requests[0].headers["x-amz-security-token"]


def test_web_identity_is_honoured_and_an_outage_of_sts_is_retried(
    minio_bucket, aws_folder, issuer, new_session, monkeypatch
):
    issued = new_session()
    fields = "".join(f"<{name}>{value}</{name}>" for name, value in issued.items())
    result = f"<AssumeRoleWithWebIdentityResult><Credentials>{fields}</Credentials></AssumeRoleWithWebIdentityResult>"
    issuer.inject(reply(503), times=1)
    passing = b"<ErrorResponse><Error><Code>IDPCommunicationError</Code></Error></ErrorResponse>"
    issuer.inject(reply(400, passing), times=1)
    issuer.inject(reply(200, f"<Response>{result}</Response>".encode()))
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", issuer.url)
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/job")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(aws_folder / "token"))
    with pytest.raises(tf.errors.UnauthenticatedError, match=str(aws_folder / "token")):
        gfile.exists(minio_bucket / "a")
    (aws_folder / "token").write_text("a.web.token")
    assert read(minio_bucket / "a") == b"1"
    assert signers(minio_bucket) == {issued["AccessKeyId"]}


@pytest.mark.parametrize("setting", ["verify", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_one_setting_makes_the_store_and_sts_trust_a_private_ca(
    tls_bucket, aws_folder, user, private_ca, monkeypatch, setting
):
    tls_bucket.put({"a": b"1"})
    (aws_folder / "credentials").write_text(section("base", **user))
    (aws_folder / "config").write_text(
        "[default]\nrole_arn = arn:aws:iam::123456789012:role/job\nsource_profile = base"
    )
    monkeypatch.setenv("AWS_ENDPOINT_URL", tls_bucket.proxy.url)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    tls_bucket.register(verify=None)
    with pytest.raises(tf.errors.UnauthenticatedError, match=r"AWS credentials.*not trusted.*REQUESTS_CA_BUNDLE"):
        read(tls_bucket / "a")
    if setting != "verify":
        monkeypatch.setenv(setting, private_ca.ca_file)
    tls_bucket.register(verify=private_ca.ca_file if setting == "verify" else None)
    assert read(tls_bucket / "a") == b"1"


def test_a_containers_role_is_honoured(minio_bucket, aws_folder, issuer, new_session, monkeypatch):
    issued = new_session()
    issuer.inject(reply(200, json.dumps(issued | {"Token": issued["SessionToken"]}).encode()))
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", issuer.url)
    assert read(minio_bucket / "a") == b"1"
    assert signers(minio_bucket) == {issued["AccessKeyId"]}


def test_sso_is_honoured(minio_bucket, aws_folder, issuer, new_session):
    issued, start = new_session(), "https://127.0.0.1/start"
    role = {name[0].lower() + name[1:]: value for name, value in issued.items()} | {"expiration": 4 * 10**12}
    issuer.inject(reply(200, json.dumps({"roleCredentials": role}).encode()))
    (aws_folder / "config").write_text(
        f"[default]\nsso_start_url = {start}\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = job"
    )
    (cache := aws_folder / ".aws/sso/cache").mkdir(parents=True)
    login = {"accessToken": "token", "expiresAt": issued["Expiration"]}
    (cache / f"{hashlib.sha1(start.encode()).hexdigest()}.json").write_text(json.dumps(login))
    # botocore finds the home folder when it is imported.
    code = f"from tffs.plugins.s3 import S3; print(S3().stat('{minio_bucket.name}/a').size)"
    env = {"HOME": str(aws_folder), "AWS_ENDPOINT_URL_SSO": issuer.url, **minio_bucket.proxy.env}
    assert run_python(code, env=env).stdout == "1\n"
    assert signers(minio_bucket) == {issued["AccessKeyId"]}


def test_credentials_near_their_end_are_renewed_in_mid_run(minio_bucket, aws_folder, new_session):
    (aws_folder / "config").write_text(f"[default]\ncredential_process = cat {shlex.quote(str(aws_folder / 'issued'))}")
    for issued in (new_session(lifetime=120), new_session()):
        (aws_folder / "issued").write_text(json.dumps(issued | {"Version": 1}))
        minio_bucket.proxy.heal()
        assert read(minio_bucket / "a") == b"1"
        assert signers(minio_bucket) == {issued["AccessKeyId"]}


def test_keys_that_are_still_good_serve_while_their_renewal_hangs(
    minio_bucket, aws_folder, issuer, new_session, monkeypatch
):
    issued = new_session(lifetime=800)
    issuer.inject(reply(200, json.dumps(issued | {"Token": issued["SessionToken"]}).encode()), times=2)
    issuer.inject(stall)
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", issuer.url)
    minio_bucket.register(timeout=6, retries=0)
    assert [read(minio_bucket / "a") for _ in range(5)] == [b"1"] * 5


def test_a_credential_process_that_hangs_meets_the_deadline(minio_bucket, aws_folder):
    (aws_folder / "config").write_text("[default]\ncredential_process = sleep 20")
    minio_bucket.register(timeout=2, retries=0)
    with pytest.raises(tf.errors.UnavailableError, match="credentials does not answer"):
        read(minio_bucket / "a")


@pytest.mark.parametrize("next_request", ["part", "head"])
def test_a_token_that_expires_in_mid_upload_is_replaced(minio_bucket, aws_folder, new_session, next_request):
    old, data = new_session(), bytes(9 << 20)
    (aws_folder / "credentials").write_text(session_section(old))
    with gfile.GFile(minio_bucket / "big", "wb") as file:
        file.write(data)
        (aws_folder / "credentials").write_text(session_section(new_session()))
        expired = error(400, "ExpiredToken")
        minio_bucket.proxy.inject(expired, on=lambda request: old["AccessKeyId"] in request.headers["authorization"])
        if next_request == "head":
            assert gfile.exists(minio_bucket / "a")
        file.write(data)
    assert minio_bucket.get("big") == data * 2


def test_no_secret_reaches_a_message_or_the_log(minio_bucket, aws_folder, new_session, caplog):
    issued = new_session()
    (aws_folder / "credentials").write_text(session_section(issued))
    with caplog.at_level(logging.DEBUG):
        assert read(minio_bucket / "a") == b"1"
        body = f"<Error><Code>ExpiredToken</Code><Token-0>{issued['SessionToken']}</Token-0></Error>"
        minio_bucket.proxy.inject(reply(400, body.encode()))
        with pytest.raises(tf.errors.UnauthenticatedError, match="ExpiredToken") as caught:
            read(minio_bucket / "a")
    assert "tffs.requests" in caplog.text
    for secret in (issued["SecretAccessKey"], issued["SessionToken"], "Signature"):
        assert secret not in caplog.text + str(caught.value)


def test_a_wrong_secret_is_not_a_missing_file(minio_bucket, user):
    minio_bucket.register(key=user["key"], secret="wrong")
    for action in (read, gfile.exists, gfile.glob):
        with pytest.raises(tf.errors.UnauthenticatedError, match="SignatureDoesNotMatch"):
            action(minio_bucket / "a")


@pytest.mark.parametrize(("keywords", "who"), [({"anon": True}, "unsigned"), ({}, "no AWS credentials were found")])
def test_a_public_object_is_read_without_credentials(minio_bucket, aws_folder, keywords, who):
    public = allow("GetObject", f"{minio_bucket.name}/a") | {"Principal": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [public]})
    minio_bucket.server.client.put_bucket_policy(Bucket=minio_bucket.name, Policy=policy)
    minio_bucket.register(**keywords)
    assert read(minio_bucket / "a") == b"1"
    with pytest.raises(tf.errors.PermissionDeniedError, match=who):
        read(minio_bucket / "private")


def test_a_user_who_may_only_get_objects_reads_files_and_datasets(minio_bucket):
    with tf.io.TFRecordWriter(minio_bucket / "d/records") as writer:
        writer.write(b"record")
    minio_bucket.put({"d/a": b"1", "d/empty": b""})
    minio_bucket.register(**minio_bucket.server.new_user(allow("GetObject", f"{minio_bucket.name}/*")))
    assert (read(minio_bucket / "d/a"), read(minio_bucket / "d/empty")) == (b"1", b"")
    assert gfile.stat(minio_bucket / "d/a").length == 1
    assert gfile.glob(minio_bucket / "d/a") == [minio_bucket / "d/a"]
    assert list(tf.data.TFRecordDataset(minio_bucket / "d/records").as_numpy_iterator()) == [b"record"]
    with pytest.raises(tf.errors.PermissionDeniedError, match=r"HTTP 403.*s3:ListBucket"):
        gfile.glob(minio_bucket / "d/*")
    with pytest.raises(tf.errors.PermissionDeniedError):
        gfile.exists(minio_bucket / "d/absent")
    with pytest.raises(tf.errors.PermissionDeniedError, match="s3:PutObject"):
        write(minio_bucket / "d/a", b"2")


def test_a_user_who_may_only_put_objects_writes_files(minio_bucket):
    minio_bucket.register(**minio_bucket.server.new_user(allow("PutObject", f"{minio_bucket.name}/*")))
    tf.io.write_file(minio_bucket / "d/small", b"1")
    write(minio_bucket / "d/large", bytes(9 << 20))
    assert (minio_bucket.get("d/small"), minio_bucket.get("d/large")) == (b"1", bytes(9 << 20))


def user_of_the_prefix_team(bucket):
    listing = allow("ListBucket", bucket.name) | {"Condition": {"StringLike": {"s3:prefix": ["team/*"]}}}
    return bucket.server.new_user(listing, allow("GetObject PutObject DeleteObject", f"{bucket.name}/team/*"))


def test_a_user_with_rights_on_one_prefix_syncs_it_and_passes_the_doctor(minio_bucket, tmp_path):
    user, team = user_of_the_prefix_team(minio_bucket), f"s3://{minio_bucket.name}/team"
    env = minio_bucket.server.env | {"AWS_ACCESS_KEY_ID": user["key"], "AWS_SECRET_ACCESS_KEY": user["secret"]}
    env["HOME"] = str(tmp_path)
    (tmp_path / "here/sub").mkdir(parents=True)
    for name in ("a", "sub/b"):
        (tmp_path / "here" / name).write_text(name)
    commands.tffs("sync", tmp_path / "here", team, env=env)
    (tmp_path / "here/a").unlink()
    commands.tffs("sync", "--delete", tmp_path / "here", team, env=env)
    assert {key: data for key, data in minio_bucket.contents().items() if data} == {"team/sub/b": b"sub/b"}
    commands.tffs("sync", team, tmp_path / "back", env=env)
    assert (tmp_path / "back/sub/b").read_text() == "sub/b"
    assert team in commands.tffs("doctor", team, env=env).stdout


def test_a_user_with_rights_on_one_prefix_trains_there(minio_bucket):
    minio_bucket.register(**user_of_the_prefix_team(minio_bucket))
    team, keras = minio_bucket / "team", tf.keras
    assert not gfile.exists(team)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    backup = keras.callbacks.BackupAndRestore(f"{team}/backup")
    model.fit(
        tf.ones((2, 2)), tf.ones(2), verbose=0, callbacks=[keras.callbacks.ModelCheckpoint(f"{team}/m.keras"), backup]
    )
    assert gfile.stat(team).is_directory
    assert gfile.listdir(team) == ["m.keras"]
    assert tffs.latest_checkpoint(team) is None
    with pytest.raises(tf.errors.PermissionDeniedError):
        gfile.exists(minio_bucket / "other/a")


def test_a_denial_hints_at_requester_pays_unless_that_is_set(minio_bucket):
    minio_bucket.proxy.inject(error(403, "AccessDenied"))
    for is_set in (False, True):
        minio_bucket.register(requester_pays=is_set)
        with pytest.raises(tf.errors.PermissionDeniedError) as caught:
            read(minio_bucket / "a")
        assert ("requester_pays=True" in caught.value.message) is not is_set


def test_the_policy_in_the_docs_is_enough_for_checkpoints(minio_bucket):
    page = (CHECKOUT / "docs/stores/s3.md").read_text()
    policy = page.partition("```json")[2].partition("```")[0].replace("my-bucket", minio_bucket.name)
    minio_bucket.register(**minio_bucket.server.new_user(*json.loads(policy)["Statement"]))
    checkpoint = tf.train.Checkpoint(weights=tf.Variable(tf.ones(3 << 20)))
    manager = tf.train.CheckpointManager(checkpoint, minio_bucket / "run", max_to_keep=1)
    saved = [manager.save(), manager.save()]
    assert tffs.latest_checkpoint(minio_bucket / "run") == saved[1]
    checkpoint.restore(saved[1]).assert_consumed()
    gfile.rmtree(minio_bucket / "run")
    assert minio_bucket.keys() == []


def test_rmtree_reports_the_keys_that_a_batch_was_refused(minio_bucket):
    minio_bucket.put({"d/a": b"1", "d/keep": b"2"})
    denied = allow("DeleteObject", f"{minio_bucket.name}/d/keep") | {"Effect": "Deny"}
    minio_bucket.register(**minio_bucket.server.new_user(allow("*", "*"), denied))
    with pytest.raises(tf.errors.PermissionDeniedError, match=r"1 files.*s3:DeleteObject"):
        gfile.rmtree(minio_bucket / "d")
    assert minio_bucket.keys() == ["d/keep"]
