"""What the adapter cannot find out by looking at a backend, for the libraries on which it was tested.

A backend that is not listed here gets the defaults, which are safe but may be slower.
"""

import atexit
import posixpath
import re
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Quirks:
    is_thread_safe: bool = False
    """Whether threads may share one instance although it is not asynchronous."""
    unspellable: re.Pattern[str] | None = None
    """It matches a path that the backend refuses or takes for another."""
    default_keywords: Mapping[str, Any] = field(default_factory=dict)
    """For the constructor of an asynchronous backend, unless the user gives them."""
    open_keywords: Mapping[str, Any] = field(default_factory=dict)
    replace: Callable[[Any, str, str], object] | None = None
    """A rename in one step that replaces its target, where the backend's `mv` is not one.

    It raises `NotImplementedError` for a rename that must be made by copying.
    """
    mkdir_writes_marker: bool = False
    """Whether `mkdir` inside a bucket writes the key `path/`."""
    hides_empty_bucket: bool = False
    """Whether listing an empty bucket raises `FileNotFoundError`."""
    survives_fork: bool = True
    """False where the library's own threads are gone in a forked child, so that every call would hang."""
    after_fork: Callable[[], object] | None = None
    before_call: Callable[[Any], object] | None = None


def _replace_on_webdav(fs: Any, source: str, target: str) -> None:
    # After it moves a directory, rclone hides whatever has that directory's old name in the new parent.
    namesake = posixpath.join(posixpath.dirname(target), posixpath.basename(source))
    if namesake not in (source, target) and fs.exists(namesake) and fs.isdir(source):
        raise NotImplementedError
    fs.client.move(source, target, overwrite=True)


def _replace_on_smb(fs: Any, source: str, target: str) -> None:
    import smbclient

    old, new = (f"//{fs.host}{path}".replace("/", "\\") for path in (source, target))
    smbclient.replace(old, new, port=fs.port or 445)


def _keep_smb_session(fs: Any) -> None:
    """Log in again if the connection was lost. smbclient would reconnect by itself, but without the password."""
    import smbclient

    atexit.unregister(smbclient.reset_connection_cache)  # It would run before tffs has published the files left open.
    login = {"username": fs.username, "password": fs.password, "encrypt": fs.encrypt}
    smbclient.register_session(fs.host, port=fs.port or 445, connection_timeout=fs.timeout, **login)


def _shorten_gcsfs_retries(fs: Any) -> None:
    """tffs retries, and gcsfs's six tries would take half a minute for each attempt. It has no setting for them.

    One repeat stays, for a token that has just expired or one failed piece of a large upload.
    """
    if "_request" not in vars(fs) and (request := getattr(type(fs)._request, "__wrapped__", None)):
        from gcsfs.retry import retry_request

        fs._request = types.MethodType(retry_request(retries=2)(request), fs)


_inherited_connections: list[object] = []


def _forget_smb_connections() -> None:
    """smbclient shares connections across the process. The parent's are kept, since closing would log it off."""
    from smbclient import _pool

    _inherited_connections.extend(_pool._SMB_CONNECTIONS.values())
    _pool._SMB_CONNECTIONS.clear()


_BY_CLASS = {
    "fsspec.implementations.arrow.ArrowFSWrapper": Quirks(
        is_thread_safe=True,
        open_keywords={"seekable": True},  # Without it, `cat_file` fails for a range that starts at 0.
        mkdir_writes_marker=True,
    ),
    "fsspec.implementations.smb.SMBFileSystem": Quirks(
        unspellable=re.compile(
            r'[\\:*?"<>|\x00-\x1f]'
        ),  # Windows's rules. A colon would name an alternate data stream.
        open_keywords={"share_access": "rwd"},  # By default an open file is locked against every other process.
        replace=_replace_on_smb,
        after_fork=_forget_smb_connections,
        before_call=_keep_smb_session,
    ),
    "gcsfs.core.GCSFileSystem": Quirks(before_call=_shorten_gcsfs_retries),
    "huggingface_hub.hf_file_system.HfFileSystem": Quirks(is_thread_safe=True),
    "obstore.fsspec.FsspecStore": Quirks(hides_empty_bucket=True, survives_fork=False),
    "opendalfs.fs.OpendalFileSystem": Quirks(
        unspellable=re.compile(r"^\s|\s$"),  # It trims a path.
        default_keywords={"retries": 0},  # tffs retries, and its own would take half a minute for each attempt.
        survives_fork=False,
    ),
    "tffs.files.view.SchemeFileSystem": Quirks(is_thread_safe=True),
    "webdav4.fsspec.WebdavFileSystem": Quirks(
        is_thread_safe=True,
        unspellable=re.compile(
            r"%[0-9A-Fa-f]{2}|[?#]|^\s|\s$"
        ),  # It puts a path in a URL unescaped, and `ls` trims it.
        replace=_replace_on_webdav,
    ),
}
_DEFAULT = Quirks()


def full_name(kind: type) -> str:
    """Classes are matched by name, so that no backend's dependencies are imported for another."""
    return f"{kind.__module__}.{kind.__qualname__}"


def quirks_of(kind: type) -> Quirks:
    return next((_BY_CLASS[name] for name in map(full_name, kind.__mro__) if name in _BY_CLASS), _DEFAULT)
