"""WebHDFS against a real NameNode and DataNode, and its errors and failover against a model."""

import json
from urllib.parse import parse_qs, urlsplit

import fsspec
import pytest

import tffs
from tests.plugins.web import Site
from tests.support import certificates
from tests.support.fault_proxy import FaultProxy, lose_reply, reset
from tests.support.processes import free_port
from tests.support.schemes import Scheme, fails, noise
from tffs.plugins.webhdfs import WebHdfs


@pytest.mark.hdfs
def test_rename_replaces_its_target(webhdfs):
    scheme = Scheme.on(webhdfs)
    scheme.create_dir("")
    for content in (b"step 1", b"step 2"):
        scheme.write("checkpoint.tmp", content)
        scheme.rename_file("checkpoint.tmp", "checkpoint")
    assert (scheme.get_children(""), scheme.read("checkpoint")) == (["checkpoint"], b"step 2")


@pytest.mark.hdfs
def test_existing_hdfs_uris_are_served(webhdfs, hdfs_cluster):
    authority, _, directory = webhdfs.base.partition("/")
    port = int(authority.partition(":")[2])
    scheme = Scheme("webhdfs", host="127.0.0.1", port=port, aliases=["prod"], **webhdfs.options)
    scheme.create_dir(directory)
    scheme.write(f"/{directory}/f", b"data")
    for name in ("", "default", "prod", "127.0.0.1", f"127.0.0.1:{hdfs_cluster[1]}"):
        assert scheme.get_matching_paths(f"{name}/{directory}/*") == [f"lake://{name}/{directory}/f"]
        with fails("FAILED_PRECONDITION", "whole"):
            scheme.delete_recursively(f"{name}/")
    with fails("INVALID_ARGUMENT", "aliases"):
        scheme.stat(f"other:8020/{directory}/f")
    instance = fsspec.filesystem("webhdfs", host="127.0.0.1", port=port, **webhdfs.options)
    assert Scheme(instance).read(f"/{directory}/f") == b"data"


@pytest.mark.hdfs
def test_another_users_directory_is_permission_denied(webhdfs):
    Scheme.on(webhdfs).create_dir("")
    with fails("PERMISSION_DENIED"):
        Scheme.on(webhdfs, user="stranger").write("f", b"data")


@pytest.mark.hdfs
def test_append_whose_reply_is_lost_is_not_repeated(webhdfs, hdfs_cluster):
    import requests

    located = requests.get(
        f"http://{webhdfs.base.partition('/')[0]}/webhdfs/v1/tests/ready?op=OPEN", allow_redirects=False
    )
    data_node = located.headers["Location"].split("/")[2]
    with FaultProxy(int(data_node.partition(":")[2])) as proxy:
        proxy.inject(lose_reply, on="POST", times=2)
        scheme = Scheme.on(webhdfs, data_proxy={data_node: f"127.0.0.1:{proxy.port}"})
        scheme.create_dir("")
        scheme.write("f", content := noise(9 << 20))
        assert proxy.injected == 2
    assert Scheme.on(webhdfs).read("f") == content


@pytest.mark.hdfs
def test_name_node_understands_the_exclusion_and_the_only_data_node_is_tried_again(webhdfs):
    authority, _, directory = webhdfs.base.partition("/")
    with FaultProxy(int(authority.partition(":")[2])) as name_node:
        addresses = iter([f"http://127.0.0.1:{free_port()}/"])

        def first_data_node_is_down(url):
            return next(addresses, url) if "namenoderpcaddress" in url else url

        hosts = [f"127.0.0.1:{free_port()}", f"127.0.0.1:{name_node.port}"]
        scheme = Scheme("webhdfs", f"/{directory}", host=hosts, data_proxy=first_data_node_is_down, **webhdfs.options)
        scheme.create_dir("")
        Scheme.on(webhdfs).write("f", b"data")
        assert scheme.read("f") == b"data"
    asked = [request.query.get("excludedatanodes") for request in name_node.requests if request.query["op"] == "OPEN"]
    assert asked[:3] == [None, "127.0.0.1", None]  # The NameNode knew no other replica.


def test_web_server_that_is_not_hdfs_does_not_make_files_look_missing(site):
    with fails("UNKNOWN", "do not serve WebHDFS"):
        Scheme("webhdfs", site.host).stat("f")


def test_redirect_to_a_login_page_does_not_pass_for_a_rename(site):
    site.script = [lambda request: request.reply(302, Location="/login")]
    with fails("UNKNOWN", "redirect"):
        WebHdfs(host=site.host).rename("checkpoint.tmp", "checkpoint")


def test_company_authority_is_trusted_as_for_https(tmp_path, monkeypatch):
    issued = certificates.issue(tmp_path)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with Site(tmp_path, certificates=issued) as secure:
        secure.script = [STATUS] * 3
        with fails("UNAUTHENTICATED", "REQUESTS_CA_BUNDLE"):
            Scheme("webhdfs", secure.host, use_https=True).stat("f")
        assert Scheme("webhdfs", secure.host, use_https=True, session_verify=issued.ca_file).stat("f").size == 5
        monkeypatch.setenv("SSL_CERT_FILE", issued.ca_file)
        assert Scheme("webhdfs", secure.host, use_https=True).stat("f").size == 5


def test_standby_name_node_is_unavailable(site):
    body = b'{"RemoteException": {"exception": "StandbyException", "message": "not supported in state standby"}}'
    site.script = [lambda request: request.reply(403, body)] * 2
    with fails("UNAVAILABLE", "standby"):
        Scheme("webhdfs", site.host, retries=1).stat("f")


def answer(document, status=200, **headers):
    return lambda request: request.reply(status, json.dumps(document).encode(), **headers)


def refusal(exception, message=""):
    return answer({"RemoteException": {"exception": exception, "message": message}}, 403)


STATUS = answer({"FileStatus": {"length": 5, "type": "FILE", "modificationTime": 1}})


@pytest.mark.parametrize(
    "standby", [refusal("StandbyException"), refusal("SecurityException", "InvalidToken: StandbyException"), reset]
)
def test_active_name_node_is_found_and_remembered(site, tmp_path, standby):
    with Site(tmp_path) as active:
        site.script, active.script = [standby], [STATUS] * 2
        plugin = WebHdfs(host=[f"127.0.0.1:{free_port()}", site.host, active.host])
        assert [plugin.stat(f"{active.host}/f").size for _ in range(2)] == [5, 5]
    assert len(site.requests) == 1


def test_change_whose_reply_is_lost_is_left_for_tffs_to_repeat(site, tmp_path):
    with Site(tmp_path) as second:
        site.script, second.script = [reset], [answer({"boolean": True})]
        plugin = WebHdfs(host=[site.host, second.host])
        with pytest.raises(ConnectionError):
            plugin.mkdir("d")
        assert not second.requests
        plugin.mkdir("d")


def test_error_names_every_name_node_when_none_is_active(site):
    site.script, down = [refusal("StandbyException")], f"127.0.0.1:{free_port()}"
    with fails("UNAVAILABLE", f"{site.host}: Standby.*{down}: .*refused"):
        WebHdfs(host=[site.host, down]).stat("f")


@pytest.mark.parametrize("host", ["nn1,nn2", ["nn1", 9870], "http://nn1"])
def test_host_that_is_no_name_is_refused(host):
    with pytest.raises(ValueError, match="NAME:PORT"):
        Scheme("webhdfs", host=host)


@pytest.fixture
def cluster(site, tmp_path):
    """A NameNode that names a dead DataNode until a request excludes its IP address, and a DataNode that is alive."""
    dead = f"localhost:{free_port()}"
    with Site(tmp_path) as alive:

        def name_node(request):
            query = parse_qs(urlsplit(request.path).query)
            if query["op"] == ["GETFILESTATUS"]:
                return STATUS(request)
            chosen = alive.host if query.get("excludedatanodes") == ["127.0.0.1"] else dead
            return request.reply(307, Location=f"http://{chosen}{request.path}")

        site.script = [name_node] * 9
        yield WebHdfs(host=site.host), alive


def test_read_goes_to_another_data_node_and_then_avoids_the_dead_one(site, cluster):
    plugin, alive = cluster
    alive.script = [lambda request: request.reply(200, b"hello")] * 2
    assert [plugin.read("f", 0, 5) for _ in range(2)] == [b"hello"] * 2
    assert len(site.requests) == 3


def test_append_goes_to_another_data_node_and_reports_progress(cluster, monkeypatch):
    (plugin, alive), content, received, counts = cluster, noise(200_000), [], []
    monkeypatch.setattr(tffs, "report_progress", counts.append)

    def receive(request):
        received.append(request.rfile.read(int(request.headers["Content-Length"])))
        request.reply(200)

    alive.script = [receive]
    plugin.open_writer("f", True).write_at(5, memoryview(content))
    assert received == [content]
    assert max(counts) < sum(counts) == len(content)


def test_gateways_retry_after_is_passed_on(site):
    site.script = [answer({}, 503, **{"Retry-After": 7})]
    with fails("UNAVAILABLE") as caught:
        WebHdfs(host=site.host).stat("f")
    assert caught.value.retry_after == 7
