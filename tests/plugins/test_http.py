"""`http://` and `https://` against servers with the habits of real ones."""

import base64

import pytest

from tests.plugins.web import Site
from tests.support import certificates
from tests.support.schemes import Scheme, fails, noise, read_at, read_on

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


@HABITS
def test_reply_that_breaks_off_is_resumed(site, web, ranges, lengths):
    site.ranges, site.lengths = ranges, lengths
    reader = web.open("f")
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
        *("Host", "Accept-Encoding", "Range", "User-Agent")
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


def test_proxy_variable_is_honoured(site, tmp_path, monkeypatch):
    with Site(tmp_path) as proxy:
        monkeypatch.setenv("http_proxy", f"http://me:pass@{proxy.host}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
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


def test_changes_are_unimplemented(web):
    with fails("UNIMPLEMENTED", "cannot write"):
        web.write("f", b"")
