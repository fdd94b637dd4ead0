"""Azure against Azurite: tensorflow-io's settings, Hadoop's URIs, both kinds of directory, and the traps of adlfs."""

import asyncio
import datetime
import io
import json
import threading
import time

import fsspec
import pytest
from azure.core.credentials import AccessToken
from azure.storage.blob import generate_container_sas

import tffs
from tests.plugins.hierarchical_account import FOLDER, hierarchical_account
from tests.plugins.servers import ACCOUNT, KEY
from tests.plugins.web import Relay
from tests.support import certificates
from tests.support.fault_proxy import FaultProxy, Reply, corrupt_upload, lose_reply, relay, reply, stall
from tests.support.schemes import Scheme, fails, noise
from tffs.core.calls.completion import completed
from tffs.plugins.azure import Azure, client


@pytest.fixture
def container(azurite, monkeypatch):
    monkeypatch.setenv("TF_AZURE_STORAGE_BLOB_ENDPOINT", azurite.endpoint)
    return azurite.new_container()


def scheme_for(container, **options):
    return Scheme("az", f"{ACCOUNT}/{container.container_name}", **options)


def sas_for(container, permission="racwdl"):
    expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=2)
    return generate_container_sas(ACCOUNT, container.container_name, KEY, permission=permission, expiry=expiry)


def blobs(container):
    return {name: container.download_blob(name).readall() for name in container.list_blob_names()}


def assert_saves_a_checkpoint(scheme, container):
    scheme.recursively_create_dir("")
    scheme.write("checkpoint", b"old")
    scheme.write("checkpoint.tmp", b"new")
    scheme.rename_file("checkpoint.tmp", "checkpoint")
    assert scheme.get_children("") == ["checkpoint"]
    assert blobs(container) == {"checkpoint": b"new"}


def test_account_key_and_endpoint_come_from_tensorflow_ios_variables(azurite, container, monkeypatch):
    monkeypatch.setenv("TF_AZURE_STORAGE_KEY", KEY)
    monkeypatch.setenv("TF_AZURE_STORAGE_USE_HTTP", "1")
    monkeypatch.setenv("TF_AZURE_STORAGE_BLOB_ENDPOINT", azurite.endpoint.removeprefix("http://"))
    assert_saves_a_checkpoint(scheme_for(container), container)


@pytest.mark.parametrize("narrowest", [0, 1, 2])
def test_narrowest_sas_variable_wins_and_rename_works_with_it(container, monkeypatch, narrowest):
    names = [f"{ACCOUNT}_{container.container_name}_SAS", f"{ACCOUNT}_SAS", "SAS", "KEY"][narrowest:]
    for name in names:
        monkeypatch.setenv(f"TF_AZURE_STORAGE_{name}", f"?{sas_for(container)}" if name == names[0] else "sig=AAAA")
    assert_saves_a_checkpoint(scheme_for(container), container)


def test_development_store_needs_one_variable(azurite, monkeypatch):
    try:
        relay = Relay(azurite.port, port=10000)
    except OSError:
        pytest.skip("another program has the development store's port")
    monkeypatch.setenv("TF_AZURE_USE_DEV_STORAGE", "1")
    with relay:
        container = azurite.new_container()
        assert_saves_a_checkpoint(scheme_for(container), container)


def test_keyword_beats_every_variable(azurite, container, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite.connection_string.replace(KEY, "AAAA"))
    monkeypatch.setenv("TF_AZURE_STORAGE_SAS", "sig=AAAA")
    assert_saves_a_checkpoint(scheme_for(container, account_key=KEY), container)


def test_adlfs_instance_takes_paths_without_the_account(azurite, container):
    fs = fsspec.filesystem("abfs", connection_string=azurite.connection_string, anon=True)
    assert_saves_a_checkpoint(Scheme(fs, container.container_name), container)


def test_without_credentials_only_a_public_container_is_read(azurite, container):
    public = azurite.new_container(public_access="container")
    for each in (public, container):
        each.upload_blob("f", b"data")
    assert scheme_for(public).read("f") == b"data"
    with fails("PERMISSION_DENIED"):
        scheme_for(container).read("f")


def test_refused_sas_is_not_absence_and_is_not_shown(container):
    container.upload_blob("f", b"data")
    sas = sas_for(container, "rl")
    scheme = scheme_for(container, sas_token=sas)
    assert scheme.read("f") == b"data"
    with fails("PERMISSION_DENIED") as caught:
        scheme.write("f", b"lost")
    assert sas.rpartition("sig=")[2][:10] not in str(caught.value)


def test_both_spellings_of_an_account_are_one_place(container):
    scheme = Scheme("az", account_key=KEY)
    short, long = (f"{ACCOUNT}{suffix}/{container.container_name}" for suffix in ("", ".blob.core.windows.net"))
    scheme.write(f"{long}/f", b"data")
    scheme.rename_file(f"{short}/f", f"{long}/f")
    scheme.copy_file(f"{short}/f", f"{long}/f")
    assert scheme.get_matching_paths(f"{long}/*") == [f"lake://{long}/f"]
    assert container.container_name in scheme.get_children(ACCOUNT)
    assert blobs(container) == {"f": b"data"}


@pytest.mark.parametrize("account", ["otheraccount", "127.0.0.1#", "a;b"])
def test_uri_of_another_account_is_refused(azurite, container, account):
    with fails("INVALID_ARGUMENT"):
        Scheme("az", connection_string=azurite.connection_string).stat(f"{account}/{container.container_name}/f")


def test_containers_are_never_created_or_deleted(azurite, container):
    scheme = Scheme("az", ACCOUNT, account_key=KEY)
    container.upload_blob("f", b"data")
    scheme.delete_recursively(container.container_name)
    with fails("FAILED_PRECONDITION"):
        scheme.delete_dir(container.container_name)
    with fails("NOT_FOUND", "az storage container create"):
        scheme.recursively_create_dir("mistyped/logs")
    assert container.exists()
    assert not azurite.client.get_container_client("mistyped").exists()


def test_append_blob_can_be_appended_to_and_replaced(container):
    scheme = scheme_for(container, account_key=KEY)
    for name in "abc":
        container.upload_blob(name, b"old", blob_type="AppendBlob")
    writer = scheme.new_appendable_file("a")
    writer.append(b"er")
    writer.close()
    scheme.write("b", b"new")
    scheme.rename_file("b", "c")
    assert blobs(container) == {"a": b"older", "c": b"new"}


def test_listing_goes_on_over_pages(container):
    for name in (names := ["a", "b/1", "b/2", "c", "d"]):
        container.upload_blob(name, b"x")
    scheme = scheme_for(container, account_key=KEY)  # Dropping it would close the plugin.
    plugin, base = scheme.operations.store.plugin, f"{ACCOUNT}/{container.container_name}/"
    pages = [plugin.list_page(base, False, None, 2)]
    while pages[-1].token:
        pages.append(plugin.list_page(base, False, pages[-1].token, 2))
    assert [key for page in pages for key, _ in page.entries] == [base + name for name in names]
    assert len(pages) == 3


def test_cut_connections_are_outlasted(azurite, container):
    with Relay(azurite.port) as relay:
        scheme = scheme_for(container, account_key=KEY, endpoint=f"http://127.0.0.1:{relay.port}/{ACCOUNT}")
        relay.cut_after = 500_000
        scheme.write("f", content := noise(2 << 20))
        relay.cut_after = 500_000
        assert scheme.read("f") == content
        assert relay.cut_after is None


@pytest.fixture
def proxied(azurite, container):
    with FaultProxy(azurite.port) as proxy:
        yield proxy, scheme_for(container, account_key=KEY, endpoint=f"{proxy.url}/{ACCOUNT}", retries=2)


def test_endless_503_is_unavailable_within_one_retry_budget(proxied):
    proxy, scheme = proxied
    proxy.inject(lambda exchange: exchange.answer(Reply(503, {"x-ms-error-code": "ServerBusy"})))
    with fails("UNAVAILABLE", "503"):
        scheme.stat("f")
    assert len(proxy.requests) == 3


def test_rename_keeps_its_source_when_a_pending_copy_fails(proxied, container):
    proxy, scheme = proxied
    container.upload_blob("source", b"data")
    states = []

    def slow_copy(exchange):
        headers = {"x-ms-copy-id": "1", "x-ms-blob-type": "BlockBlob"}
        if "x-ms-copy-source" in exchange.headers:
            states.extend(["pending", "failed"])
            exchange.answer(Reply(202, headers | {"x-ms-copy-status": "pending"}))
        else:
            exchange.answer(Reply(200, headers | {"x-ms-copy-status": states.pop(0)}) if states else exchange.forward())

    proxy.inject(slow_copy)
    with fails("ABORTED", "failed"):
        scheme.rename_file("source", "target")
    assert blobs(container) == {"source": b"data"}


def test_sas_for_one_directory_is_enough_inside_it(proxied, container):
    def is_outside(request):
        name = request.path.partition(f"/{container.container_name}/")[2] or request.query.get("prefix", "")
        return name.split("/")[:2] != ["teams", "ml"]

    proxy, scheme = proxied
    container.upload_blob("teams/ml", b"", metadata=FOLDER)
    # The signature covers the directory's name, so for any other the service finds it wrong.
    proxy.inject(reply(403, headers={"x-ms-error-code": "AuthenticationFailed"}), on=is_outside)
    scheme.recursively_create_dir("teams/ml")
    assert (scheme.is_directory("teams/ml"), scheme.get_children("teams/ml")) == (True, [])
    scheme.recursively_create_dir("teams/ml/run/logs")
    scheme.create_dir("teams/ml/empty")
    scheme.write("teams/ml/run/new", b"data")
    scheme.copy_file("teams/ml/run/new", "teams/ml/copy")
    scheme.rename_file("teams/ml/run", "teams/ml/kept")
    assert scheme.get_matching_paths("teams/ml/*/n*") == [scheme.uri("teams/ml/kept/new")]
    for name in ("kept", "empty"):
        scheme.delete_recursively(f"teams/ml/{name}")
    assert blobs(container) == {"teams/ml": b"", "teams/ml/copy": b"data"}
    with fails("UNAUTHENTICATED"):
        scheme.create("teams/other/f")


def is_new_block_blob(request):
    return request.headers.get("x-ms-blob-type") == "BlockBlob"


def refuse_block_blob_over_append_blob(container, otherwise):
    """`otherwise` then meets only the write that follows the deletion of the append blob `f`."""

    def fault(exchange):
        blob = container.get_blob_client("f")
        if blob.exists() and blob.get_blob_properties().blob_type == "AppendBlob":
            exchange.answer(Reply(409, {"x-ms-error-code": "InvalidBlobType"}))
        else:
            otherwise(exchange)

    return fault


@pytest.mark.parametrize(("fault", "code"), [(reply(403), "PERMISSION_DENIED"), (reply(503), "UNAVAILABLE")])
def test_failure_to_replace_a_blob_of_another_type_leaves_it(proxied, container, fault, code):
    proxy, scheme = proxied
    container.upload_blob("f", b"old", blob_type="AppendBlob")
    proxy.inject(refuse_block_blob_over_append_blob(container, fault), on=is_new_block_blob)
    with fails(code):
        scheme.write("f", b"new")
    assert blobs(container) == {"f": b"old"}
    assert container.get_blob_client("f").get_blob_properties().blob_type == "AppendBlob"


def test_blob_of_another_type_comes_back_when_the_caller_gives_up(proxied, container, plugin, monkeypatch):
    (azure, key), has_stalled = plugin, threading.Event()
    container.upload_blob("f", b"old", blob_type="AppendBlob")
    hang = refuse_block_blob_over_append_blob(container, lambda exchange: (has_stalled.set(), stall(exchange)))
    proxied[0].inject(hang, on=is_new_block_blob)
    monkeypatch.setattr("tffs.core.calls.cancellation.watchers", [has_stalled.is_set])
    with fails("CANCELLED"):
        azure.put(key, io.BytesIO(b"new"))
    assert blobs(container) == {"f": b"old"}


def test_blob_of_another_type_is_replaced_although_a_reply_is_lost(proxied, container):
    proxy, scheme = proxied
    container.upload_blob("f", b"old", blob_type="AppendBlob")
    proxy.inject(refuse_block_blob_over_append_blob(container, lose_reply), on=is_new_block_blob, times=3)
    scheme.write("f", b"new")
    assert blobs(container) == {"f": b"new"}


def test_error_names_the_copy_of_a_blob_that_cannot_be_brought_back(proxied, container):
    proxy, scheme = proxied
    container.upload_blob("f", b"old", blob_type="AppendBlob")
    outage = refuse_block_blob_over_append_blob(container, reply(503))
    proxy.inject(outage, on=lambda request: request.method == "PUT" and request.path.endswith("/f"))
    with fails("ABORTED", "kept as") as caught:
        scheme.write("f", b"new")
    assert blobs(container) == {str(caught.value).rpartition(" ")[2]: b"old"}


@pytest.mark.parametrize("size", [1000, 9 << 20])
def test_upload_that_is_damaged_on_the_way_is_sent_again(proxied, container, size):
    def as_the_service_does(exchange):
        """Azurite has another name for the error."""
        exchange.answer = lambda whole: type(exchange).answer(
            exchange, Reply(400, {"x-ms-error-code": "Md5Mismatch"}) if whole.status == 400 else whole
        )
        corrupt_upload(exchange)
        del exchange.answer

    proxy, scheme = proxied
    proxy.inject(as_the_service_does, on=lambda request: request.size >= 1000, times=1)
    scheme.write("f", content := noise(size))
    assert (proxy.injected, blobs(container)) == (1, {"f": content})


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """An account and a token service behind a company's CA. The container `public` refuses a token."""
    issued = certificates.issue(tmp_path)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", issued.ca_file)

    def account(exchange):
        expected = None if "/public/" in exchange.path else "Bearer granted"
        if exchange.headers["Authorization"] == expected:
            headers = {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT", "x-ms-blob-type": "BlockBlob"}
            exchange.answer(Reply(200, headers | {"Content-Length": 4}))
        elif expected:
            exchange.answer(Reply(401, {"x-ms-error-code": "NoAuthenticationInformation"}))
        else:
            exchange.answer(Reply(403, {"x-ms-error-code": "AuthorizationPermissionMismatch"}))

    with FaultProxy(None, issued) as store, FaultProxy(None, issued) as tokens:
        store.inject(account)
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", tokens.url)
        yield store, tokens


def token_reply(status, **fields):
    return reply(status, json.dumps(fields).encode(), {"Content-Type": "application/json"})


GRANT = token_reply(200, access_token="granted", expires_in=3600, token_type="Bearer")


@pytest.fixture
def pod(secure, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("a.b.c")
    for name, value in {"CLIENT_ID": "c", "TENANT_ID": "t", "FEDERATED_TOKEN_FILE": tmp_path / "token"}.items():
        monkeypatch.setenv(f"AZURE_{name}", str(value))
    return secure


def test_identity_of_a_pod_is_used_and_a_public_container_still_reads(pod):
    store, tokens = pod
    tokens.inject(reply(503), times=1)
    tokens.inject(GRANT)
    scheme = Scheme("az", "acme", endpoint=f"{store.url}/acme")
    assert [scheme.stat(f"{name}/f").size for name in ("private", "public", "private")] == [4] * 3
    assert {request.path for request in tokens.requests} == {"/t/oauth2/v2.0/token"}


def test_identity_that_is_refused_says_why_and_a_public_container_still_reads(pod):
    store, tokens = pod
    tokens.inject(token_reply(400, error="invalid_client", error_description="AADSTS70021: no matching record"))
    scheme = Scheme("az", "acme", endpoint=f"{store.url}/acme")
    assert scheme.stat("public/f").size == 4
    with fails("UNAUTHENTICATED", "AADSTS70021"):
        scheme.stat("private/f")


@pytest.mark.parametrize("options", [{"anon": True}, {"sas_token": "sig=AAAA"}])
def test_identity_of_a_pod_gives_way_to_any_setting(pod, options):
    store, tokens = pod
    with fails("UNAUTHENTICATED", "anon=False"):
        Scheme("az", "acme", endpoint=f"{store.url}/acme", **options).stat("private/f")
    assert not tokens.requests


def test_identity_of_a_pod_is_never_sent_without_tls(pod, azurite, container):
    with fails("PERMISSION_DENIED"):
        scheme_for(container).stat("f")
    assert not pod[1].requests


def test_company_authority_serves_the_token_service_of_a_service_principal(secure, monkeypatch):
    store, tokens = secure
    tokens.inject(GRANT)
    login = {"endpoint": f"{store.url}/acme", "tenant_id": "t", "client_id": "c", "client_secret": "s"}
    assert Scheme("az", "acme", **login).stat("private/f").size == 4
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with fails("UNAUTHENTICATED", "REQUESTS_CA_BUNDLE"):
        Scheme("az", "acme", endpoint=f"{store.url}/acme").stat("public/f")


def test_users_credential_stays_on_the_event_loop_of_adlfs(secure):
    loops = []

    class Credential:
        async def get_token(self, *scopes, **keywords):
            loops.append(asyncio.get_running_loop())
            return AccessToken("granted", int(time.time()) + 3600)

    assert Scheme("az", "acme", endpoint=f"{secure[0].url}/acme", credential=Credential()).stat("private/f").size == 4
    assert loops == [fsspec.asyn.get_loop()]


def test_account_that_forbids_anonymous_access_is_permission_denied(proxied):
    proxy, scheme = proxied
    proxy.inject(reply(409, headers={"x-ms-error-code": "PublicAccessNotPermitted"}))
    with fails("PERMISSION_DENIED", "anonymous"):
        scheme.stat("f")


@pytest.mark.parametrize("name", ["abfs", "abfss", "wasb", "wasbs"])
def test_hadoops_uris_name_the_same_blobs(container, monkeypatch, name):
    monkeypatch.setenv("TF_AZURE_STORAGE_KEY", KEY)
    host = f"{container.container_name}@{ACCOUNT}.{'dfs' if 'abfs' in name else 'blob'}.core.windows.net"
    scheme = Scheme(name, host)
    assert_saves_a_checkpoint(scheme, container)
    assert scheme.get_matching_paths("*") == [f"lake://{host}/checkpoint"]


@pytest.mark.parametrize("form", ["name", "instance"])
def test_abfs_takes_paths_with_and_without_the_account(azurite, container, form):
    options = {"connection_string": azurite.connection_string, "anon": True}
    scheme = Scheme("abfs", **options) if form == "name" else Scheme(fsspec.filesystem("abfs", **options))
    short, long = container.container_name, f"{container.container_name}@{ACCOUNT}.dfs.core.windows.net"
    scheme.write(f"{short}/f", b"data")
    scheme.rename_file(f"{short}/f", f"{long}/f")
    assert scheme.read(f"{long}/f") == b"data"
    with fails("INVALID_ARGUMENT", "account"):
        scheme.stat(f"{short}@another.dfs.core.windows.net/f")


@pytest.mark.parametrize(
    ("authority", "words"),
    [("c@a.dfs.example.invalid", "endpoint"), ("c@127.0.0.1", "CONTAINER@"), ("c", "no account")],
)
def test_hadoop_uri_cannot_choose_where_the_key_goes(monkeypatch, authority, words):
    monkeypatch.setattr("tffs.plugins.azure._filesystem", lambda options: pytest.fail("it would have connected"))
    with fails("INVALID_ARGUMENT", words):
        Scheme("abfss", account_key=KEY).stat(f"{authority}/f")


def test_folder_blobs_and_markers_are_both_directories(container):
    scheme = scheme_for(container, account_key=KEY)
    container.upload_blob("top/folder", b"", metadata={"Hdi_IsFolder": "True"})
    container.upload_blob("top/both", b"", metadata=FOLDER)
    for name in ("top/both/", "top/marker/", "top/file"):
        container.upload_blob(name, b"")
    names = ["both", "file", "folder", "marker"]
    assert sorted(scheme.get_children("top")) == names
    assert [scheme.is_directory(f"top/{name}") for name in names] == [True, False, True, True]
    assert scheme.get_children("top/folder") == []
    for misuse in (scheme.read, scheme.delete_file, scheme.create):
        with fails("FAILED_PRECONDITION", "directory"):
            misuse("top/folder")
    scheme.delete_dir("top/both")
    scheme.rename_file("top/folder", "top/moved")
    assert set(blobs(container)) == {"top/file", "top/marker/", "top/moved/"}


@pytest.mark.parametrize("says_so", [True, False], ids=["known", "not allowed to ask"])
def test_hierarchical_account_keeps_real_directories(proxied, container, says_so):
    proxy, scheme = proxied
    proxy.inject(hierarchical_account(container, says_so))
    scheme.recursively_create_dir("run/empty")
    scheme.write("run/a/b/f", b"data")
    scheme.recursively_create_dir("run/a")
    assert sorted(scheme.get_matching_paths("run/*")) == [scheme.uri("run/a"), scheme.uri("run/empty")]
    scheme.rename_file("run", "kept")
    assert blobs(container) == dict.fromkeys(["kept", "kept/a", "kept/a/b", "kept/empty"], b"") | {
        "kept/a/b/f": b"data"
    }
    scheme.delete_dir("kept/empty")
    scheme.delete_recursively("kept")
    assert not blobs(container)


@pytest.fixture
def plugin(proxied, container):
    """The plugin by itself, and the key of a blob."""
    azure = Azure(f"{proxied[0].url}/{ACCOUNT}", account_key=KEY)
    return azure, f"{ACCOUNT}/{container.container_name}/f"


@pytest.mark.parametrize("length", [4, 32, 64])
def test_blocks_that_another_tool_left_do_not_stop_an_upload_or_cost_the_old_blob(container, plugin, length):
    azure, key = plugin
    container.upload_blob("f", b"old").stage_block("0" * length, b"left over")
    upload = azure.start_upload(key)
    for index in (1, 0):
        upload.put_part(index, io.BytesIO(b"part %d;" % index))
    assert blobs(container) == {"f": b"old"}
    assert upload.complete(2) == azure.stat(key)
    assert blobs(container) == {"f": b"part 0;part 1;"}


def test_progress_is_reported_in_both_directions(plugin, monkeypatch):
    (azure, key), content, counts = plugin, noise(1 << 20), []
    monkeypatch.setattr(tffs, "report_progress", counts.append)
    azure.put(key, io.BytesIO(content))
    assert (counts[0], sum(counts)) == (0, len(content))
    azure.read_into(key, 0, buffer := memoryview(bytearray(len(content))))
    assert (buffer, sum(counts)) == (content, 2 * len(content))


@pytest.mark.stress
def test_transfers_that_keep_moving_outlast_the_timeout(azurite, container):
    with Relay(azurite.port, rate=400_000) as link:
        scheme = scheme_for(container, account_key=KEY, endpoint=f"http://127.0.0.1:{link.port}/{ACCOUNT}", timeout=9)
        scheme.write("f", content := noise(7 << 20))
        assert scheme.read("f", step=8 << 20) == content


def test_cache_is_told_the_endpoint_and_no_secret(azurite, container):
    plugin = Azure(azurite.endpoint, sas_token=sas_for(container))
    assert plugin.__tffs_endpoint__(f"{ACCOUNT}/container/f") == azurite.endpoint.removeprefix("http://")


def test_closing_the_plugin_closes_its_connections(proxied, container, plugin):
    (azure, key), closed = plugin, threading.Event()
    container.upload_blob("f", b"data")
    proxied[0].inject(lambda exchange: (relay(exchange), stall(exchange), closed.set()))
    assert azure.stat(key).size == 4
    completed("close", azure.__tffs_close__())
    assert closed.wait(10)


def test_retry_after_is_passed_on(proxied, plugin):
    azure, key = plugin
    proxied[0].inject(reply(503, headers={"x-ms-error-code": "ServerBusy", "Retry-After": "9"}))
    with pytest.raises(Exception, match="ServerBusy") as caught:
        azure.stat(key)
    assert azure.translate_error(caught.value).retry_after == 9


def test_wait_for_a_connection_is_reported(proxied, container, plugin, monkeypatch):
    (azure, key), has_waited = plugin, threading.Event()
    container.upload_blob("f", b"data")
    monkeypatch.setattr(client, "_MOST_CONNECTIONS", 1)
    monkeypatch.setattr(tffs, "report_waiting", has_waited.set)
    proxied[0].inject(lambda exchange: (has_waited.wait(15), relay(exchange)))
    (other := threading.Thread(target=azure.stat, args=[key])).start()
    assert azure.stat(key).size == 4
    other.join()
    assert has_waited.is_set()
