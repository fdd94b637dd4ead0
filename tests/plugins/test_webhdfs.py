"""WebHDFS against a real NameNode and DataNode, and its errors against any web server."""

import fsspec
import pytest

from tests.support.fault_proxy import FaultProxy, lose_reply
from tests.support.schemes import Scheme, fails, noise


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


def test_web_server_that_is_not_hdfs_does_not_make_files_look_missing(site):
    with fails("UNKNOWN", "do not serve WebHDFS"):
        Scheme("webhdfs", site.host).stat("f")


def test_standby_name_node_is_unavailable(site):
    body = b'{"RemoteException": {"exception": "StandbyException", "message": "not supported in state standby"}}'
    site.script = [lambda request: request.reply(403, body)] * 2
    with fails("UNAVAILABLE", "standby"):
        Scheme("webhdfs", site.host, retries=1).stat("f")
