"""Carrying the hot requests on libcurl, which receives a reply of any size without entering Python.

A request runs on its caller's thread. One more thread looks at all running requests twenty times a second, reports
their progress, and stops those that have stalled or are no longer wanted.
"""

import collections
import contextlib
import contextvars
import mmap
import os
import socket
import threading
import time
from typing import Any
from urllib.parse import unquote_to_bytes

from tffs import Code, StatusError
from tffs.plugins.aws import libcurl, transfer
from tffs.plugins.aws.libcurl import CurlHandle, MemoryStream, pycurl
from tffs.plugins.aws.transfer import S3Peer, S3Reply, S3Request, Watchdog

_MOST_KEPT = 64
_WATCHER_IDLE_SECONDS = 2
_SHORT = 32 << 10
"""Room for the headers of a reply, or for the document of an error."""
_SMALLEST_PIECE, _LARGEST_PIECE = 128 << 10, 1 << 20
_OWN_HEADERS = [b"accept:", b"expect:"]  # A header with no value turns off libcurl's own.
_UNTRUSTED = pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CACERT_BADFILE
_NO_CONNECTION = (
    *(pycurl.E_COULDNT_RESOLVE_PROXY, pycurl.E_COULDNT_RESOLVE_HOST, pycurl.E_COULDNT_CONNECT),
    *(pycurl.E_OPERATION_TIMEDOUT, pycurl.E_SSL_CONNECT_ERROR),
)


class _CurlTransfer:
    """One request on one handle. An exception must not pass through libcurl, so it is kept in `error`."""

    def __init__(self, handle: CurlHandle, request: S3Request, longest_document: int) -> None:
        self._handle, self._request, self.watchdog = handle, request, Watchdog(request)
        self._context, self._looking = contextvars.copy_context(), threading.Lock()
        self._began, self._handed_over, self._sent = time.monotonic(), 0, 0
        self.error: BaseException | None = None
        # The body goes to the caller's buffer before its status is known, unless an error would not fit there.
        self.is_in_place = bool(request.download and len(request.download.buffer) >= _SHORT)
        if request.download and self.is_in_place:
            self._memory = request.download.buffer
        else:
            self._memory = memoryview(mmap.mmap(-1, longest_document) if longest_document else bytearray(_SHORT))

    def run(self) -> tuple[int, str, memoryview, memoryview]:
        """libcurl's code and words, and the headers and the body that have arrived."""
        request, body = self._request, self._request.body
        self._head, self._body = MemoryStream(memoryview(bytearray(_SHORT))), MemoryStream(self._memory)
        try:
            options = {
                pycurl.URL: request.url.encode(),
                pycurl.CUSTOMREQUEST: request.method.encode(),
                pycurl.UPLOAD: bool(body),
                pycurl.NOBODY: request.method == "HEAD",
                pycurl.CONNECTTIMEOUT_MS: int(self.watchdog.patience * 1000) + 1,
                pycurl.WRITEHEADER: self._head.pointer,
                pycurl.WRITEDATA: self._body.pointer,
            }
            if body:
                body.file.seek(0)
                options |= {pycurl.INFILESIZE_LARGE: body.size, pycurl.READDATA: id(self), libcurl.SEEKDATA: id(self)}
            self.is_watched = _watcher.add(self)
            if not self.is_watched:
                options |= {pycurl.XFERINFOFUNCTION: _LOOK, libcurl.XFERINFODATA: id(self)}
            # libcurl takes `name;` for a header whose value is empty.
            lines = [
                (f"{name}: {text}" if text.strip() else f"{name};").encode() for name, text in request.headers.items()
            ]
            code, reason = self._handle.perform(options, lines + _OWN_HEADERS)
        finally:
            _watcher.transfers.discard(self)
            self._looking.acquire()  # For good, so that nobody looks at closed streams.
            head, received = self._head.close(), self._body.close()
        return code, reason, head, received

    def look(self) -> bool:
        """Check the progress on behalf of the caller's thread, and return whether the request must stop."""
        if not self.error and self._looking.acquire(blocking=False):
            try:
                head, arrived = self._head.written(), len(self._body.written())
                is_content = self._request.download and (reply := _parse_head(head)) and reply.status < 300
                self._context.run(self.watchdog.check, arrived if is_content else self._sent, len(head) + arrived)
            except BaseException as error:
                self.error = error
                self._handle.stop()
            finally:
                self._looking.release()
        return bool(self.error)

    def read(self, address: int, room: int) -> int:
        """An upload's progress shows only here, so a piece is about what the link moves in a tenth of a second."""
        assert self._request.body
        try:
            self._sent = self._handed_over
            speed = (self._sent - 4 * _SMALLEST_PIECE) / (time.monotonic() - self._began)  # The kernel takes the first.
            piece = self._request.body.read(min(room, max(_SMALLEST_PIECE, int(speed / 10))))
            libcurl.copy_bytes(address, piece, len(piece))
            self._handed_over += len(piece)
            return len(piece)
        except BaseException as error:
            self.error = error
            return int(pycurl.READFUNC_ABORT)

    def seek(self, offset: int) -> int:
        """libcurl sends the body again if a kept connection turns out to be closed."""
        assert self._request.body
        self._handed_over = self._request.body.file.seek(offset)
        return 0


def _prepare_socket(_: object, descriptor: int) -> int:
    os.set_inheritable(descriptor, False)
    transfer.configure_socket(opened := socket.socket(fileno=descriptor))
    opened.detach()
    return 0


_LOOK = libcurl.ProgressCallback(_CurlTransfer.look)
_OPTIONS: dict[int, Any] = {
    pycurl.NOSIGNAL: True,
    pycurl.PATH_AS_IS: True,  # A key may hold `/../`.
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.MAXCONNECTS: 1,
    pycurl.MAXAGE_CONN: transfer.IDLE_SECONDS,
    pycurl.DNS_CACHE_TIMEOUT: 0,  # A new connection should be free to reach another of the store's servers.
    pycurl.BUFFERSIZE: 128 << 10,
    pycurl.UPLOAD_BUFFERSIZE: _LARGEST_PIECE,
    libcurl.SUPPRESS_CONNECT_HEADERS: True,
    pycurl.PROXY: b"",
    pycurl.NOPROXY: b"",  # The settings have applied NO_PROXY already.
    pycurl.SOCKOPTFUNCTION: libcurl.SocketCallback(_prepare_socket),
    pycurl.READFUNCTION: libcurl.ReadCallback(
        lambda address, size, count, running: running.read(address, size * count)
    ),
    pycurl.SEEKFUNCTION: libcurl.SeekCallback(lambda running, offset, _origin: running.seek(offset)),
}


class _StallWatcher:
    def __init__(self) -> None:
        self.transfers: set[_CurlTransfer] = set()
        self._has_thread = threading.Lock()

    def add(self, running: _CurlTransfer) -> bool:
        """False means that no thread can start, as during Python 3.12's exit."""
        self.transfers.add(running)
        try:
            if self._has_thread.acquire(blocking=False):
                threading.Thread(target=self._watch, name="tffs-libcurl", daemon=True).start()
        except RuntimeError:
            self._has_thread.release()
            return False
        return True

    def _watch(self) -> None:
        busy_at = time.monotonic()
        while True:
            time.sleep(transfer.CHECK_INTERVAL)
            if [running.look() for running in self.transfers.copy()]:
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > _WATCHER_IDLE_SECONDS:
                self._has_thread.release()
                # A transfer that came a moment ago counts on this thread.
                if not self.transfers or not self._has_thread.acquire(blocking=False):
                    return


_watcher = _StallWatcher()
os.register_at_fork(after_in_child=_watcher.__init__)  # type: ignore[misc]


class CurlTransport:
    """Kept connections to one peer. It waits for no lock, so it is safe under garbage collection.

    The peer's authorities are tried one after another, because every connection has to parse the whole of a file, but
    only what it needs of a folder.
    """

    def __init__(self, peer: S3Peer) -> None:
        self._peer = peer
        self._options_to_try = [_options(peer, path) for path in peer.authorities or [None]]
        self._kept: collections.deque[CurlHandle] = collections.deque(maxlen=_MOST_KEPT)
        self._this_thread = threading.local()

    def exchange(self, request: S3Request, longest_document: int = 0) -> S3Reply | None:
        """Send one request and receive its reply. None means that the bytes that are wanted do not come first in it."""
        for options in (candidates := self._options_to_try):
            handle = self._take(options)
            running = _CurlTransfer(handle, request, longest_document)
            code, reason, head, body = running.run()
            if code not in _UNTRUSTED:
                break
            self._options_to_try = [other for other in candidates if other is not options] + [options]
        self._this_thread.timed_out = isinstance(running.error, TimeoutError)
        if not code and not running.error and running.is_watched:
            self._kept.append(handle)
        reply = _parse_head(head)
        try:
            if code:
                running.error = running.error or self._failure(code, reason, handle)
                if not (reply and _is_useful(reply, request, len(body), running.error, code)):
                    raise running.error
        finally:
            running.error = None  # Its traceback leads here, and the cycle would keep the caller's buffer alive.
        if not reply:
            raise ConnectionError("the server closed the connection before it had answered")
        if reply.status >= 300 or not request.download:
            reply.body = bytes(body)
        else:
            if (wanted := request.download.select(reply)).start:
                return None
            reply.received = min(len(body), wanted.stop)
            if not running.is_in_place:
                request.download.buffer[: reply.received] = body[: reply.received]
        if reply.status < 300:
            running.watchdog.finish(request.body.size if request.body else reply.received)
        return reply

    def _take(self, options: dict[int, Any]) -> CurlHandle:
        # A request that crawled or stalled is retried on this thread. Another kept connection could be as bad.
        if not getattr(self._this_thread, "timed_out", False):
            with contextlib.suppress(IndexError):
                return self._kept.pop()
        return CurlHandle(options)

    def _failure(self, code: int, reason: str, handle: CurlHandle) -> Exception:
        if code in _UNTRUSTED:
            return self._peer.untrusted(reason)
        if code == pycurl.E_SSL_CERTPROBLEM:
            reason = f"certificate required: {reason}"
        elif code == pycurl.E_URL_MALFORMAT:
            return StatusError(Code.INVALID_ARGUMENT, f"cannot connect to {self._peer}: {reason}")
        elif code == pycurl.E_WRITE_ERROR:
            return StatusError(Code.UNKNOWN, transfer.TOO_LONG)
        return self._peer.failure(reason, code not in _NO_CONNECTION, handle.tunnel_status())


def _is_useful(reply: S3Reply, request: S3Request, arrived: int, error: BaseException, code: int) -> bool:
    """Whether a reply that libcurl did not receive to its end can be used all the same."""
    if code == pycurl.E_WRITE_ERROR:  # The memory is full.
        return bool(request.download) or reply.status >= 300
    if not isinstance(error, ConnectionError | TimeoutError):
        return False
    # A server that refuses a request need not read its body, and its reply says why.
    return arrived > 0 and (bool(request.body) if reply.status >= 300 else bool(request.download))


def _options(peer: S3Peer, authority: str | None) -> dict[int, Any]:
    options = _OPTIONS | dict(
        zip((pycurl.SSLCERT, pycurl.SSLKEY), map(os.fsencode, peer.client_certificate), strict=False)
    )
    if authority is None:
        options |= dict.fromkeys((pycurl.SSL_VERIFYPEER, pycurl.SSL_VERIFYHOST), 0)
        options |= dict.fromkeys((pycurl.PROXY_SSL_VERIFYPEER, pycurl.PROXY_SSL_VERIFYHOST), 0)
    else:  # None removes libcurl's default, which would be trusted as well.
        file, folder = (None, os.fsencode(authority)) if os.path.isdir(authority) else (os.fsencode(authority), None)
        options |= {pycurl.CAINFO: file, pycurl.PROXY_CAINFO: file, pycurl.CAPATH: folder, pycurl.PROXY_CAPATH: folder}
    if proxy := peer.proxy:  # The password stays out of the URL, which libcurl may quote in an error.
        options[pycurl.PROXY] = f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}".encode()
        options[pycurl.PROXYPORT] = proxy.port or (443 if proxy.scheme == "https" else 80)
        if proxy.username is not None:
            options[pycurl.PROXYUSERNAME] = unquote_to_bytes(proxy.username)
            options[pycurl.PROXYPASSWORD] = unquote_to_bytes(proxy.password or "")
    return options


def _parse_head(head: memoryview) -> S3Reply | None:
    """libcurl passes on the headers of interim replies too. Those of the reply come last."""
    reply, is_whole = None, False
    for line in str(head, "latin-1").split("\n")[:-1]:
        if line.startswith("HTTP/"):
            reply, is_whole = S3Reply(int(line.split()[1]), {}), False
        elif line in ("", "\r"):
            is_whole = True
        elif reply and not is_whole:
            name, _, value = line.partition(":")
            reply.headers[name.lower()] = value.strip()
    return reply if reply and is_whole and reply.status >= 200 else None
