"""`http://` and `https://` against servers with the habits of real ones."""

import base64
import email.utils
import itertools
import os
import time

import pytest

import tffs
from tests.plugins.web import Relay, Site
from tests.support import certificates
from tests.support.fault_proxy import tunnel
from tests.support.schemes import Scheme, fails, noise, read_at, read_on
from tffs.plugins.http import Http

pytestmark = pytest.mark.every_version

CONTENT = noise(3 << 20)
HABITS = pytest.mark.parametrize(("ranges", "lengths"), [(True, True), (True, False), (False, True), (False, False)])


@pytest.fixture
def web(site):
    (site.folder / "f").write_bytes(CONTENT)
    return Scheme("http", site.host, retries=3)


def test_presigned_url_is_sent_byte_for_byte_and_is_a_file(site, web):
    target = "d/..//%66?X-Amz-Credential=a%2fb%2F%7e~&next=http://h//../x&sig=a+b%3D[*]{|}&empty=&"
    assert web.read(target) == CONTENT
    assert not web.is_directory(target)
    assert web.get_matching_paths(target) == [web.uri(target)]
    assert {sent for sent, _ in site.requests} == {f"/{target}"}


def test_text_that_cannot_stand_in_a_request_is_escaped(site, web):
    (site.folder / "a b é").write_bytes(b"data")
    assert web.read("a b é?q=\r\nX: y#fragment") == b"data"
    assert site.requests[0][0] == "/a%20b%20%C3%A9?q=%0D%0AX:%20y"


@HABITS
def test_size_and_bytes_are_right_whatever_the_server_leaves_out(site, web, ranges, lengths):
    site.ranges, site.lengths = ranges, lengths
    (site.folder / "empty").touch()
    assert (web.stat("f").size, web.stat("empty").size, web.read("empty")) == (len(CONTENT), 0, b"")
    reader = web.open("f")
    for offset in (2_000_000, 5, len(CONTENT) - 3, len(CONTENT) + 1):
        assert read_at(reader, offset, 10) == CONTENT[offset : offset + 10]


@pytest.mark.parametrize("lengths", [True, False])
def test_server_that_ignores_range_is_read_in_one_download(site, web, lengths):
    site.ranges, site.lengths = False, lengths
    assert web.read("f", step=10_000) == CONTENT
    assert len(site.requests) == 2  # The first asks for the size.


@pytest.mark.parametrize("lengths", [True, False])
def test_file_that_is_made_afresh_for_each_request_is_read_whole(site, web, lengths):
    site.ranges, site.lengths, seconds = False, lengths, itertools.count(10**9)
    site.describe = lambda: {"ETag": f'"{next(seconds)}"', "Last-Modified": email.utils.formatdate(next(seconds))}
    reader = web.open("f")
    size = web.stat("f").size  # `GFile.read` asks between the open and the read.
    assert read_at(reader, 0, size) == CONTENT
    assert len(site.requests) == 3  # The two for the size, and one download.


@HABITS
def test_reply_that_breaks_off_is_resumed(site, web, ranges, lengths):
    site.ranges, site.lengths = ranges, lengths
    reader = web.open("f")
    read_at(reader, 2_000_000, 1)  # Going back then needs a new request.
    site.cuts = 2
    assert read_on(reader, 0) == CONTENT
    assert not site.cuts


@pytest.mark.parametrize("ranges", [True, False])
def test_two_versions_are_never_joined(site, web, ranges):
    site.ranges, site.cuts = ranges, 0 if ranges else 2
    reader = web.open("f")
    read_at(reader, 0, 1000)
    (site.folder / "f").write_bytes(noise(len(CONTENT), 1))
    with fails("ABORTED"):
        read_on(reader, 1000)


@pytest.mark.parametrize(
    ("status", "code"),
    [
        *((status, "UNAVAILABLE") for status in (429, 500, 503)),
        (404, "NOT_FOUND"),
        (403, "PERMISSION_DENIED"),
        (401, "UNAUTHENTICATED"),
        (204, "UNKNOWN"),
    ],
)
def test_only_404_is_not_found(site, web, status, code):
    site.script = [lambda request: request.reply(status)] * 9
    with fails(code, None if status == 404 else str(status)):
        web.stat("f")


def test_burst_of_503_is_outlasted(site, web):
    site.script = [lambda request: request.reply(503)] * 3
    assert web.read("f") == CONTENT


def test_range_other_than_the_one_asked_for_is_never_delivered(site, web):
    reader = web.open("f")
    site.script = [lambda request: request.reply(206, b"x" * 10, **{"Content-Range": f"bytes 9-18/{len(CONTENT)}"})]
    with fails("DATA_LOSS"):
        read_at(reader, 0, 10)


def test_credentials_follow_a_redirect_only_within_their_origin(site, web):
    with Site(site.folder) as other:
        site.redirects = {"/start": "second?a=%2f", "/second?a=%2f": f"http://{other.host}/f?sig=%7e"}
        scheme = Scheme("http", f"me:p%40ss@{site.host}", headers={"X-Api-Key": "secret", "Cookie": "a=b"})
        assert scheme.read("start") == CONTENT
    basic = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert {(headers["Authorization"], headers["X-Api-Key"]) for _, headers in site.requests} == {(basic, "secret")}
    assert {target for target, _ in other.requests} == {"/f?sig=%7e"}
    assert {name for _, headers in other.requests for name in headers} == {
        *("Host", "Accept", "Accept-Encoding", "Range", "User-Agent")
    }


@pytest.mark.parametrize(("location", "words"), [("/start", "redirects"), ("file:///f", "from http to file")])
def test_redirect_that_leads_nowhere_good_is_refused(site, web, location, words):
    site.redirects = {"/start": location}
    with fails("UNKNOWN", words):
        web.read("start")


def test_https_checks_the_certificate_and_never_falls_back_to_http(site, web, tmp_path):
    issued = certificates.issue(tmp_path)
    with Site(site.folder, certificates=issued) as secure:
        secure.redirects = {"/down": f"http://{site.host}/f"}
        trusting = Scheme("https", secure.host, ca_file=issued.ca_file)
        assert trusting.read("f") == CONTENT
        with fails("UNKNOWN", "from https to http"):
            trusting.read("down")
        with fails("UNAUTHENTICATED", "certificate"):
            Scheme("https", secure.host).read("f")
        with fails("UNKNOWN", "ca_file"):
            Scheme("https", secure.host, ca_file=str(tmp_path / "absent")).read("f")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_authorities_come_from_the_usual_variables(site, web, tmp_path, monkeypatch, variable):
    issued = certificates.issue(tmp_path)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, issued.ca_file)
    with Site(site.folder, certificates=issued) as secure:
        assert Scheme("https", secure.host).stat("f").size == len(CONTENT)


@pytest.fixture
def set_proxy(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return lambda scheme, url: monkeypatch.setenv(f"{scheme}_proxy", url)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_https_proxy_gets_its_password_only_over_checked_tls(site, web, tmp_path, set_proxy, scheme):
    issued = certificates.issue(tmp_path)
    with Site(site.folder, certificates=issued) as secure, Site(tmp_path, certificates=issued) as proxy:
        set_proxy(scheme, f"https://me:pass@{proxy.host}")
        with fails("UNAUTHENTICATED", "certificate"):
            Scheme(scheme, secure.host).stat("f")
        assert not proxy.requests
        proxy.upstream_port = secure.port
        proxy.script = [tunnel if scheme == "https" else lambda request: request.reply(200, CONTENT)]
        assert Scheme(scheme, secure.host, ca_file=issued.ca_file).stat("f").size == len(CONTENT)
    assert [headers["Proxy-Authorization"] for _, headers in proxy.requests] == ["Basic bWU6cGFzcw=="]
    assert not any("Proxy-Authorization" in headers for _, headers in secure.requests)


def test_socks_proxy_is_refused_unless_it_is_only_in_all_proxy(site, web, set_proxy, monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)
    set_proxy("all", f"socks5://{site.host}")
    assert web.stat("f").size == len(CONTENT)
    set_proxy("http", f"socks5://{site.host}")
    with fails("INVALID_ARGUMENT", "SOCKS"):
        Scheme("http", site.host).stat("f")


@pytest.mark.parametrize("plugin", ["http", "webhdfs"])
def test_malformed_proxy_is_refused_without_showing_its_password(site, set_proxy, plugin):
    set_proxy("http", f"http://me:sesame/@{site.host}")
    with fails("INVALID_ARGUMENT", "the proxy must look like") as caught:
        Scheme(plugin, site.host).stat("f")
    assert "sesame" not in str(caught.value)


def test_proxy_variable_is_honoured(site, tmp_path, set_proxy):
    with Site(tmp_path) as proxy:
        set_proxy("http", f"http://me:pass@{proxy.host}")
        proxy.script = [lambda request: request.reply(200, b"data")]
        assert Scheme("http", site.host).stat("f?a=%2f").size == 4
    ((target, headers),) = proxy.requests
    assert (target, headers["Proxy-Authorization"]) == (f"http://{site.host}/f?a=%2f", "Basic bWU6cGFzcw==")


def test_connection_is_kept_and_one_that_the_server_closed_costs_no_retry(site, web):
    def reply_and_hang_up(request):
        request.reply(200, b"x")
        request.close_connection = True

    scheme = Scheme("http", site.host, retries=0)
    site.script = [None, None, reply_and_hang_up]
    assert [scheme.stat("f").size for _ in range(5)] == [len(CONTENT)] * 2 + [1] + [len(CONTENT)] * 2
    assert site.connections == 2


def test_index_page_lists_names_that_can_be_opened(site):
    (site.folder / "d/sub").mkdir(parents=True)
    for name in (names := ["a b", "é", "what?", "a%41", "100%"]):
        (site.folder / "d" / name).write_text(name)
    scheme = Scheme("http", site.host)
    listed = [name for name in scheme.get_children("d") if not scheme.is_directory(f"d/{name}")]
    assert sorted(scheme.read(f"d/{name}").decode() for name in listed) == sorted(names)


@pytest.mark.parametrize("filler", [b"x", b"<"], ids=["text", "one tag"])
def test_index_page_that_never_ends_is_refused(site, filler):
    def endless(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + filler)
        while True:
            request.wfile.write(b"x" * (1 << 20))

    site.script = [endless]
    with fails("RESOURCE_EXHAUSTED", "index page"):
        Http().listdir(f"{site.host}/")


def test_interim_reply_is_never_taken_for_the_answer(site, web):
    def hint_first(request):
        request.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </x>\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n")
        request.reply(200, b"abc")

    site.script = [hint_first]
    assert [web.stat(name).size for name in ("hinted", "f")] == [3, len(CONTENT)]
    assert site.connections == 1


def targets(site):
    return [target for target, _ in site.requests]


def test_open_file_asks_the_hub_once(site, web):
    site.redirects = {"/hub": "/f?signature=1"}
    reader = web.open("hub")
    for offset in (2_500_000, 0, 1_200_000):
        assert read_at(reader, offset, 10) == CONTENT[offset : offset + 10]
    assert targets(site).count("/hub") == 1


def test_open_file_stays_on_its_mirror_and_the_next_open_moves(site, web):
    (site.folder / "other").write_bytes(other := noise(len(CONTENT), 1))
    site.redirects = {"/latest": "/f"}
    reader = web.open("latest")
    site.redirects = {"/latest": "/other"}
    web.stat("latest")
    assert read_on(reader, 0) == CONTENT
    assert web.read("latest") == other


def test_target_that_has_expired_is_looked_up_again(site, web):
    site.redirects = {"/hub": "/f?signature=1"}
    reader = web.open("hub")
    site.redirects = {"/hub": "/f?signature=2", "/f?signature=1": "/expired"}
    assert read_on(reader, 0) == CONTENT
    site.requests.clear()
    assert read_at(reader, 100, 10) == CONTENT[100:110]
    assert set(targets(site)) == {"/f?signature=2"}


def test_cookie_from_a_redirect_goes_with_every_range(site, web):
    site.script = [lambda request: request.reply(302, Location="/f", **{"Set-Cookie": "pass=1; Path=/"})]
    assert read_at(web.open("gate"), 1000, 10) == CONTENT[1000:1010]
    assert {headers["Cookie"] for target, headers in site.requests if target == "/f"} == {"pass=1"}


def test_netrc_password_goes_only_to_a_server_that_asks(site, web, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password pass")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    site.script = [None, lambda request: request.reply(401)]
    assert [web.stat("f").size for _ in range(2)] == [len(CONTENT)] * 2
    assert [headers["Authorization"] for _, headers in site.requests] == [None, None, "Basic bWU6cGFzcw=="]


def behind_a_cdn(site, modified):
    """Every reply has an ETag of its own."""
    numbers = itertools.count()
    site.describe = lambda: {
        "ETag": f'"{next(numbers)}"',
        "Last-Modified": email.utils.formatdate(modified, usegmt=True),
    }


@pytest.mark.parametrize("ranges", [True, False])
def test_etags_may_differ_while_length_and_date_agree(site, web, ranges):
    behind_a_cdn(site, 1e9)
    site.ranges = ranges
    reader = web.open("f")
    read_at(reader, 2_000_000, 1)  # Going back then needs a new request.
    site.cuts = 1
    assert read_on(reader, 0) == CONTENT
    assert read_at(reader, len(CONTENT), 1) == b""


@pytest.mark.parametrize("change", ["first bytes", "date", "too recent to tell"])
def test_new_etag_is_a_new_version_at_any_other_sign_of_change(site, web, change):
    behind_a_cdn(site, time.time() + 600 if change == "too recent to tell" else 1e9)
    reader = web.open("f")
    (site.folder / "f").write_bytes(b"new" + CONTENT[3:] if change == "first bytes" else CONTENT[:-3] + b"new")
    if change == "date":
        behind_a_cdn(site, 1e9 + 1)
    with fails("ABORTED"):
        read_on(reader, 0)


def test_first_bytes_show_a_change_on_a_server_that_gives_no_length(site, web):
    behind_a_cdn(site, 1e9)
    site.ranges = site.lengths = False
    plugin, path = Http(), f"{site.host}/f"
    assert (old := plugin.stat(path)) == plugin.stat(path)
    (site.folder / "f").write_bytes(b"new" + CONTENT[3:])
    assert (new := plugin.stat(path)).version != old.version
    assert new.size == old.size == len(CONTENT)


@pytest.mark.parametrize("value", ["25", "Sun, 09 Sep 2001 01:47:05 GMT"])
def test_retry_after_is_passed_on(site, value):
    head = f"HTTP/1.1 429 -\r\nDate: Sun, 09 Sep 2001 01:46:40 GMT\r\nRetry-After: {value}\r\nContent-Length: 0\r\n\r\n"
    site.script = [lambda request: request.wfile.write(head.encode())]
    with fails("UNAVAILABLE") as caught:
        Http().stat(f"{site.host}/f")
    assert caught.value.retry_after == 25


def test_progress_is_reported_as_the_bytes_arrive(site, web, monkeypatch):
    counts = []
    monkeypatch.setattr(tffs, "report_progress", counts.append)
    assert Http().read_into(f"{site.host}/f", 0, memoryview(bytearray(len(CONTENT))))[0] == sum(counts) == len(CONTENT)
    assert counts[0] == 0 < max(counts) < len(CONTENT)


@pytest.mark.stress
def test_download_that_keeps_moving_outlasts_the_timeout(site, web):
    with Relay(site.port, rate=200_000) as link:
        assert Scheme("http", f"127.0.0.1:{link.port}", timeout=9).read("f", step=4 << 20) == CONTENT


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_leaves_its_parents_connection_alone(site, web):
    plugin, path = Http(), f"{site.host}/f"
    plugin.stat(path)
    if not (child := os.fork()):
        try:
            os._exit(plugin.stat(path).size != len(CONTENT))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert plugin.stat(path).size == len(CONTENT)
    assert site.connections == 2


def test_cache_keeps_apart_what_other_headers_fetched():
    endpoints = [Http(headers).__tffs_endpoint__("host/f") for headers in ({"Tenant": "a"}, {"Tenant": "a"}, {})]
    assert endpoints[0] == endpoints[1] != endpoints[2]


def test_changes_are_unimplemented(web):
    with fails("UNIMPLEMENTED", "cannot write"):
        web.write("f", b"")
