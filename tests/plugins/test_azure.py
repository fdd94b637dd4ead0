"""`az://` against Azurite: tensorflow-io's settings, and the traps of adlfs."""

import datetime

import fsspec
import pytest
from azure.storage.blob import generate_container_sas

from tests.plugins.servers import ACCOUNT, KEY
from tests.plugins.web import Relay
from tests.support.fault_proxy import FaultProxy, Reply
from tests.support.schemes import Scheme, fails, noise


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
    with fails("NOT_FOUND"):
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
    plugin, base = (
        scheme_for(container, account_key=KEY).operations.store.plugin,
        f"{ACCOUNT}/{container.container_name}/",
    )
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
