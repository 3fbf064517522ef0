"""One HTTP exchange, which knows whether any of the request left.

This is urllib3 without requests on top: no cookies, no ~/.netrc, no redirects and no retries.
"""

from __future__ import annotations

import re
import socket
import ssl
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, LocationValueError

from orchestrate.connectors.connection import Connection
from orchestrate.connectors.messages import FRAMING, Attempt, Reply, Request, Verdict
from orchestrate.connectors.urls import is_loopback, origin_of
from orchestrate.errors import FlowError

# A request that crosses the server's closing of an idle connection has an unknown outcome.
# So a connection is used again only well within the shortest keep-alive that servers commonly have.
MAX_IDLE_SECONDS = 1.0
_PIECE = 2**18
_DEFAULT_HEADERS = {"User-Agent": "orchestrate", "Accept": "*/*", "Accept-Encoding": "gzip"}


class _Watch:
    """Notes when a request starts to leave, and cuts its socket at the deadline.

    A socket's own timeout starts afresh with every byte, so a slow drip would never reach it.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.sent = self.expired = False
        self._timer: threading.Timer | None = None

    def start(self, sock: Any) -> None:
        self.sent = True
        self._timer = threading.Timer(self.seconds, self._cut, [getattr(sock, "socket", sock)])
        self._timer.daemon = True
        self._timer.start()

    def _cut(self, sock: socket.socket) -> None:
        self.expired = True
        with suppress(OSError):
            socket.socket.shutdown(sock, socket.SHUT_RDWR)  # Beneath TLS, which another thread is using.

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()


_watch: ContextVar[_Watch] = ContextVar("watch")


class _FinalResponse(HTTPResponse):
    def begin(self) -> None:
        """Pass over every interim reply. The standard library does so only for 100."""
        super().begin()
        while self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class _Watched(HTTPConnection):
    response_class = _FinalResponse

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        watch = _watch.get()
        self.timeout = watch.seconds  # Else the upload would have only the time allowed for connecting.
        watch.start(self.sock)
        super().request(*args, **kwargs)


class _WatchedTls(_Watched, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Watched


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _WatchedTls


class _TooLarge(Exception):
    pass


class Transport:
    """Thread-safe. An exchange has its pool to itself, so its deadline can cut no other's socket."""

    def __init__(self, connection: Connection, *, identified: bool) -> None:
        self._connection = connection
        self._identified = identified  # Whether the client certificate may be shown.
        self._idle: dict[tuple[str, str, int], deque[tuple[urllib3.PoolManager, float]]] = {}

    def exchange(self, request: Request, timeout: float) -> Reply | Attempt:
        """The whole reply, or what it means that there is none."""
        origin = origin_of(request.url)
        pool, watch = self._pool_for(origin), _Watch(timeout)
        _watch.set(watch)
        try:
            reply = self._send(pool, request, timeout)
            if watch.expired:  # A reply of no stated length ends without an error when it is cut.
                raise TimeoutError
        except (HTTPError, HTTPException, OSError, _TooLarge, zlib.error) as error:
            pool.clear()
            if request.response_timeout and not watch.expired:  # Then a timeout was that one.
                watch.seconds = request.response_timeout
            return _failure(error, watch, f"{origin[1]}:{origin[2]}")
        finally:
            watch.stop()
        if reply.status not in (408, 421):  # These two ask for a new connection.
            self._idle[origin].append((pool, time.monotonic()))
        return reply

    def close(self) -> None:
        for idle in list(self._idle.values()):
            idle.clear()  # A pool closes its sockets when it is dropped.

    def _send(self, pool: urllib3.PoolManager, request: Request, timeout: float) -> Reply:
        fields = urllib3.HTTPHeaderDict(_DEFAULT_HEADERS)
        for name, value in request.headers.items():
            if name.lower() not in FRAMING:
                fields[name] = value.strip().encode().decode("latin-1")  # UTF-8 on the wire.
        response = pool.urlopen(
            request.method,
            request.url,
            body=request.body or None,
            headers=fields,
            timeout=urllib3.Timeout(
                connect=min(request.connect_timeout or self._connection.connect_timeout, timeout),
                read=min(request.response_timeout or timeout, timeout),
            ),
            redirect=False,
            retries=False,
            preload_content=False,
        )
        pieces, room = [], self._connection.max_reply_bytes
        is_packed = response.headers.get("Content-Encoding", "").strip().lower() in (
            "gzip",
            "x-gzip",
            "deflate",
        )
        with response:
            stream = response.stream(_PIECE, decode_content=not is_packed)
            for piece in _unpacked(stream) if is_packed else stream:
                if (room := room - len(piece)) < 0:
                    raise _TooLarge(f"{self._connection.max_reply_bytes:,}")
                pieces.append(piece)
        return Reply(response.status, dict(response.headers.itermerged()), b"".join(pieces))

    def _pool_for(self, origin: tuple[str, str, int]) -> urllib3.PoolManager:
        idle = self._idle.setdefault(origin, deque())
        with suppress(IndexError):
            while True:
                pool, since = idle.pop()
                if time.monotonic() - since < MAX_IDLE_SECONDS:
                    return pool
        scheme, host, port = origin
        tls: dict[str, Any] = {"ssl_context": self._tls} if scheme == "https" else {}
        if self._connection.proxy:
            proxy = self._connection.proxy.value()
        else:
            direct = is_loopback(host) or proxy_bypass(f"{host}:{port}")
            proxy = "" if direct else getproxies().get(scheme, "")
        pool = _through(proxy, tls) if proxy else urllib3.PoolManager(**tls)
        pool.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}
        return pool

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        import certifi

        connection, reading = self._connection, self._connection.ca_bundle
        try:
            context = ssl.create_default_context(cafile=connection.ca_bundle)
            if not connection.ca_bundle:
                context.load_verify_locations(certifi.where())
            if self._identified and (reading := connection.client_cert):
                context.load_cert_chain(reading, connection.client_key, password="")
        except OSError as error:
            cause = f"{reading} cannot be used for TLS ({error.strerror}). Give unencrypted PEM files."
            raise FlowError(cause, connection.place) from None
        return context


def _unpacked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Unpack gzip or zlib. Unlike urllib3, this notices a stream that ends too early."""
    stream = None
    for piece in pieces:
        while piece:
            if stream is None or stream.eof:
                if stream and not piece.strip(b"\0\r\n"):  # Padding.
                    break
                stream = zlib.decompressobj(32 + zlib.MAX_WBITS)
            yield stream.decompress(piece, _PIECE)
            piece = stream.unused_data if stream.eof else stream.unconsumed_tail
    if stream:
        yield stream.flush()
        if not stream.eof:
            raise zlib.error("the compressed reply was cut short")


def _through(proxy: str, tls: dict[str, Any]) -> urllib3.PoolManager:
    try:
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else {}
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=headers, **tls)
    except LocationValueError:
        raise FlowError("the proxy's URL cannot be used. Write it as http://host:port.") from None


def _failure(error: Exception, watch: _Watch, server: str) -> Attempt:
    root: BaseException = error
    while inner := next((part for part in root.args if isinstance(part, BaseException)), root.__cause__):
        root = inner
    words = str(getattr(root, "strerror", None) or root).rstrip(".")
    if isinstance(root, ssl.SSLCertVerificationError):
        fix = "Check the URL, or give its authority as the connection's ca_bundle."
        return Attempt(Verdict.SIGN_IN, f"The certificate of {server} is not trusted: {words}. {fix}")
    if isinstance(root, ssl.SSLError):
        # Under TLS 1.3 the server's refusal of the handshake arrives only after the request has left.
        reason = getattr(root, "reason", None) or ""
        refused = "ALERT" in reason and ("CERTIFICATE" in reason or "UNKNOWN_CA" in reason)
        if refused or not (watch.sent or isinstance(root, ssl.SSLEOFError | ssl.SSLZeroReturnError)):
            fix = "Check that it speaks https, and the connection's client_cert if it asks for one."
            return Attempt(Verdict.SIGN_IN, f"No TLS session with {server}: {words}. {fix}")
    if not watch.sent:
        if re.search(r"Tunnel connection failed: 40[37]", words):
            return Attempt(Verdict.SIGN_IN, f"The proxy refused: {words}. Check its user and password.")
        route = " through the proxy" if isinstance(error, urllib3.exceptions.ProxyError) else ""
        message = (
            f"No connection to {server}{route}: {words}. Nothing was sent. Check the URL and the network."
        )
        return Attempt(Verdict.TRY_AGAIN, message)
    if isinstance(error, _TooLarge):
        cause = f"The reply is larger than max_reply_bytes ({error}). Ask for less, or raise that limit."
    elif isinstance(error, zlib.error) and not watch.expired:
        cause = f"The reply from {server} cannot be unpacked: {words}."
    elif watch.expired or isinstance(root, TimeoutError):
        cause = f"No full reply from {server} within the timeout of {watch.seconds:g} s."
    else:
        cause = f"The connection to {server} broke after sending: {words}."
    return Attempt(Verdict.UNKNOWN, f"{cause} The request may have been applied.")
