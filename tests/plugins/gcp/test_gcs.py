"""`gcs://` against a model of the service: encodings, listings, uploads, folders, tokens and the network."""

import gzip
import json
import multiprocessing
import threading

import fsspec
import pytest

from tests.plugins.gcp.model import cloud_storage, document, refusal
from tests.support import certificates
from tests.support.fault_proxy import FaultProxy, Reply, cut, lose_reply, relay, reply, reset, stall
from tests.support.processes import free_port, run_python
from tests.support.schemes import Scheme, fails, noise, read_at, read_on
from tffs.core.calls.completion import completed

pytest.importorskip("gcsfs")

LARGE = noise(17 << 20)


@pytest.fixture
def cloud():
    with cloud_storage() as model:
        yield model


@pytest.fixture
def scheme(cloud):
    return Scheme.on(cloud.store(), retries=3)


def contents(cloud, bucket="flat"):
    return {name: stored.data for name, stored in cloud.buckets[bucket].items()}


def is_download(request):
    return request.query.get("alt") == "media"


def is_upload(request):
    return "uploadType" in request.query or "partNumber" in request.query


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.query


def answer(value):
    return lambda exchange: exchange.answer(value)


@pytest.mark.parametrize("rows", [1000, 300_000])
def test_gzip_encoded_object_reads_as_its_stored_bytes(cloud, scheme, rows):
    stored = gzip.compress(b"".join(b"%d,label\n" % row for row in range(rows)), 1)
    cloud.put("flat", "rows.csv", stored, encoding="gzip")
    assert scheme.read("rows.csv", step=100_000) == stored


def test_object_that_was_decompressed_on_the_way_is_never_delivered(cloud, scheme):
    cloud.put("flat", "f", gzip.compress(b"row\n" * 1000), encoding="gzip")
    cloud.proxy.inject(lambda exchange: exchange.answer(exchange.forward(without=["accept-encoding"])))
    with fails("DATA_LOSS", "Accept-Encoding"):
        scheme.read("f")


def test_large_folder_is_listed_only_as_far_as_needed(cloud, scheme):
    for number in range(3500):
        cloud.put("flat", f"images/{number:04}.jpg", b"x")
    assert scheme.is_directory("images")
    assert len(scheme.get_matching_paths("images/001*")) == 10
    assert not [request for request in cloud.proxy.requests if "pageToken" in request.query]
    assert len(scheme.get_children("images")) == 3500


@pytest.mark.parametrize("hidden", [None, "x-goog-generation"])
def test_two_generations_are_never_joined(cloud, scheme, hidden):
    def hide(exchange):
        (whole := exchange.forward()).headers.pop(hidden, None)
        exchange.answer(whole)

    cloud.proxy.inject(hide)
    cloud.put("flat", "f", LARGE)
    reader = scheme.open("f")
    assert read_at(reader, 0, 10) == LARGE[:10]
    cloud.put("flat", "f", LARGE[::-1])
    with fails("ABORTED"):
        read_on(reader, 10)


def test_download_that_breaks_off_or_ignores_the_range_gives_the_right_bytes(cloud, scheme):
    stored = cloud.put("flat", "f", content := LARGE[: 3 << 20])
    cloud.proxy.inject(cut, on=is_download, times=2)
    assert scheme.read("f") == content
    headers = {"x-goog-generation": stored["generation"], "x-goog-stored-content-length": len(content)}
    cloud.proxy.inject(reply(200, content, headers), on=is_download)
    assert read_at(scheme.open("f"), 2_500_000, 10) == content[2_500_000:][:10]


def test_large_file_goes_out_in_parts_and_a_dropped_one_leaves_nothing(cloud, scheme):
    writer = scheme.create("f")
    writer.append(LARGE)
    assert (len(cloud.uploads), contents(cloud)) == (1, {})
    writer.close()
    assert (cloud.uploads, contents(cloud)) == ({}, {"f": LARGE})
    cloud.proxy.inject(answer(refusal(403, "Denied")), on=is_upload)
    with fails("PERMISSION_DENIED"):
        scheme.write("f", LARGE[::-1])
    assert (cloud.uploads, contents(cloud)) == ({}, {"f": LARGE})


@pytest.mark.parametrize("size", [1000, len(LARGE)])
def test_upload_that_is_damaged_on_the_way_is_sent_again(cloud, scheme, size):
    def damage(exchange):
        exchange.body = exchange.body[:-100] + bytes([exchange.body[-100] ^ 1]) + exchange.body[-99:]
        relay(exchange)

    cloud.proxy.inject(damage, on=is_upload, times=1)
    scheme.write("f", LARGE[:size])
    assert (cloud.proxy.injected, contents(cloud)) == (1, {"f": LARGE[:size]})


def test_completion_whose_reply_is_lost_has_succeeded(cloud, scheme):
    cloud.proxy.inject(lose_reply, on=is_completion, times=1)
    scheme.write("f", LARGE)
    assert contents(cloud) == {"f": LARGE}


def test_upload_that_was_removed_does_not_take_the_old_object_for_its_own(cloud, scheme):
    scheme.write("f", LARGE)
    cloud.proxy.inject(lambda exchange: (cloud.uploads.clear(), relay(exchange)), on=is_completion)
    with fails("ABORTED"):
        scheme.write("f", LARGE[::-1])


def test_role_without_uploads_in_parts_writes_in_one_request(cloud, scheme):
    cloud.proxy.inject(reply(403), on=lambda request: "uploads" in request.query)
    scheme.write("f", LARGE)
    assert contents(cloud) == {"f": LARGE}


def test_real_folders_are_shown_moved_and_deleted(cloud):
    scheme = Scheme.on(cloud.store("tree"))
    for name in ("run/a/f", "run/empty/gone"):
        scheme.write(name, b"data")
    scheme.delete_file("run/empty/gone")
    assert sorted(scheme.get_children("run")) == ["a", "empty"]
    assert (scheme.is_directory("run/empty"), scheme.get_children("run/empty")) == (True, [])
    assert scheme.get_matching_paths("r*/e*") == [scheme.uri("run/empty")]
    scheme.rename_file("run", "kept")
    assert cloud.folders == {"kept/", "kept/a/", "kept/empty/"}
    scheme.delete_dir("kept/empty")
    scheme.delete_recursively("kept")
    assert (cloud.folders, contents(cloud, "tree")) == (set(), {})


def test_rights_on_one_prefix_are_enough(cloud, scheme):
    def is_outside(request):
        name = request.query.get("prefix", request.path.partition("/o/")[2])
        return not (is_upload(request) or name.startswith("teams/ml/"))

    cloud.proxy.inject(answer(refusal(403, "Denied")), on=is_outside)
    scheme.recursively_create_dir("teams/ml/run")
    scheme.write("teams/ml/run/new", b"data")
    scheme.rename_file("teams/ml/run/new", "teams/ml/run/f")
    assert (scheme.get_children("teams/ml"), scheme.read("teams/ml/run/f")) == (["run"], b"data")


def test_buckets_are_listed_and_never_created(cloud):
    scheme = Scheme.on(cloud.store(""))
    assert sorted(scheme.get_children("")) == ["flat", "tree"]
    with fails("NOT_FOUND", "bucket"):
        scheme.recursively_create_dir("mistyped/logs")


@pytest.mark.parametrize(
    ("status", "message", "code", "advice"),
    [
        (400, "Bucket is a requester pays bucket but no user project provided.", "INVALID_ARGUMENT", "requester_pays="),
        (401, "Anonymous caller does not have access.", "UNAUTHENTICATED", "GOOGLE_APPLICATION_CREDENTIALS"),
        (503, "Backend Error", "UNAVAILABLE", "tried 4 times"),
    ],
)
def test_refusal_has_its_code_and_its_advice(cloud, scheme, status, message, code, advice):
    cloud.proxy.inject(answer(refusal(status, message)))
    with fails(code, advice):
        scheme.stat("f")
    assert len(cloud.proxy.requests) == (4 if status == 503 else 1)


@pytest.mark.parametrize("form", ["name", "instance"])
def test_gcsfs_with_its_keywords_gets_this_plugin(cloud, form):
    options = cloud.store(requester_pays="payer").options
    scheme = Scheme("gs", "flat", **options) if form == "name" else Scheme(fsspec.filesystem("gs", **options), "flat")
    scheme.write("f", LARGE)
    assert any(map(is_completion, cloud.proxy.requests))
    assert {request.query["userProject"] for request in cloud.proxy.requests} == {"payer"}


def test_proxy_variable_is_honoured(cloud, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", cloud.proxy.url)
    cloud.put("flat", "f", b"data")
    assert Scheme.on(cloud.store(endpoint_url=f"http://127.0.0.1:{free_port()}"), retries=0).read("f") == b"data"


@pytest.mark.parametrize(("password", "code"), [("sesame", "UNAUTHENTICATED"), ("sesame/", "INVALID_ARGUMENT")])
def test_error_about_the_proxy_does_not_show_its_password(cloud, monkeypatch, password, code):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("https_proxy", f"http://me:{password}@127.0.0.1:{cloud.proxy.port}")
    cloud.proxy.inject(reply(407))
    with fails(code) as caught:
        Scheme.on(cloud.store(endpoint_url=f"https://127.0.0.1:{cloud.proxy.port}")).stat("f")
    assert "sesame" not in str(caught.value)


def test_closing_the_plugin_closes_its_connections(cloud):
    from tffs.plugins.gcs import Gcs

    closed = threading.Event()
    cloud.proxy.inject(lambda exchange: (relay(exchange), stall(exchange), closed.set()))
    cloud.put("flat", "f", b"data")
    plugin = Gcs(**cloud.store().options)
    assert plugin.stat("flat/f").size == 4
    completed("close", plugin.__tffs_close__())
    assert closed.wait(10)


def user_of(token_service):
    """Credentials that have no token yet. The service gives out `token-1`, `token-2` and so on."""
    from google.oauth2.credentials import Credentials

    def grant(exchange):
        exchange.answer(document({"access_token": f"token-{len(token_service.requests)}", "expires_in": 3600}))

    token_service.inject(grant)
    return Credentials(None, refresh_token="r", client_id="c", client_secret="s", token_uri=token_service.url)


@pytest.fixture
def tokens(cloud):
    cloud.put("flat", "f", b"data")
    with FaultProxy(None) as token_service:
        yield token_service


def test_outage_of_the_token_service_is_outlasted(cloud, tokens):
    tokens.inject(reset, times=3)
    assert Scheme.on(cloud.store(token=user_of(tokens))).read("f") == b"data"
    assert {request.headers["authorization"] for request in cloud.proxy.requests} == {"Bearer token-4"}


def test_token_that_the_store_refuses_is_renewed_once(cloud, tokens):
    scheme = Scheme.on(cloud.store(token=user_of(tokens)))
    cloud.proxy.inject(reply(401), on=lambda request: request.headers["authorization"] == "Bearer token-1")
    assert scheme.stat("f").size == 4
    cloud.proxy.inject(reply(401))
    with fails("UNAUTHENTICATED"):
        scheme.stat("f")
    assert len(tokens.requests) == 3


def test_revoked_login_fails_at_once_and_says_why(cloud, tokens):
    tokens.inject(answer(Reply(400, {}, json.dumps({"error": "invalid_grant"}).encode())))
    with fails("UNAUTHENTICATED", "invalid_grant"):
        Scheme.on(cloud.store(token=user_of(tokens))).stat("f")
    assert len(tokens.requests) == 1


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_company_authority_serves_the_store_and_the_token_service(tmp_path, monkeypatch, variable):
    issued = certificates.issue(tmp_path)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    with cloud_storage(issued) as cloud, FaultProxy(None, issued) as tokens:
        cloud.put("flat", "f", b"data")
        for token in ("anon", user := user_of(tokens)):
            with fails("UNAUTHENTICATED", "REQUESTS_CA_BUNDLE"):
                Scheme.on(cloud.store(token=token)).read("f")
        monkeypatch.setenv(variable, issued.ca_file)
        assert Scheme.on(cloud.store(token=user)).read("f") == b"data"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_reads_over_tls(tmp_path, monkeypatch):
    issued = certificates.issue(tmp_path)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", issued.ca_file)
    with cloud_storage(issued) as cloud:
        scheme = Scheme.on(cloud.store())
        scheme.write("f", b"data")
        child = multiprocessing.get_context("fork").Process(target=lambda: scheme.write("g", scheme.read("f")))
        child.start()
        child.join(60)
        child.kill()
        assert (child.exitcode, scheme.read("g")) == (0, b"data")


def test_exit_says_nothing_of_the_open_session(cloud):
    program = f"import tffs; tffs.register('gcs', **{cloud.store().options!r})\n"
    result = run_python(program + "tffs.filesystem('gcs').pipe_file('flat/f', b'data')")
    assert (contents(cloud), result.stderr) == ({"f": b"data"}, "")
