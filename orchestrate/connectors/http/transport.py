"""One HTTP exchange, which knows whether any of the request left.

urllib3 opens the connections. There are no cookies, no ~/.netrc, no redirects and no retries.
"""

from __future__ import annotations

import re
import ssl
import time
import zlib
from collections import deque
from contextlib import suppress
from functools import cached_property
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.exceptions import HTTPError, LocationValueError

from orchestrate.connectors.connection import Connection
from orchestrate.connectors.http.wire import ReplyTooLarge, TimedSocket, Watch, head_of, read_reply, send
from orchestrate.connectors.messages import Attempt, Reply, Request, Verdict
from orchestrate.connectors.urls import is_loopback, origin_of
from orchestrate.errors import FlowError
from orchestrate.waiting import blocking

# A request that crosses the server's closing of an idle connection has an unknown outcome.
# So a connection is used again only well within the shortest keep-alive that servers commonly have.
MAX_IDLE_SECONDS = 1.0
_Origin = tuple[str, str, int]


class Transport:
    """Thread-safe. An exchange has its connection to itself."""

    def __init__(self, connection: Connection, *, identified: bool) -> None:
        self._connection = connection
        self._identified = identified  # Whether the client certificate may be shown.
        self._idle: dict[_Origin, deque[tuple[HTTPConnection, dict[str, str] | None, float]]] = {}

    def exchange(self, request: Request, timeout: float) -> Reply | Attempt:
        """The whole reply, or what it means that there is none."""
        origin, watch, line, is_kept = origin_of(request.url), Watch(timeout), None, False
        try:
            line, to_a_proxy = self._still_open(origin) or blocking(lambda: self._new(origin))
            head = head_of(request, to_a_proxy)
            if line.sock is None:
                line.timeout = min(request.connect_timeout or self._connection.connect_timeout, timeout)
                blocking(lambda: _connect(line))
            reply, is_kept = self._over(line.sock, head, request, watch)
        except (HTTPError, HTTPException, OSError, ReplyTooLarge, zlib.error) as error:
            route = " through the proxy" if line and line.proxy and not line.has_connected_to_proxy else ""
            return _failure(error, watch, f"{origin[1]}:{origin[2]}", route)
        finally:
            if line and not is_kept:
                line.close()
        if is_kept:
            self._idle[origin].append((line, to_a_proxy, time.monotonic()))
        return reply

    def close(self) -> None:
        for idle in list(self._idle.values()):
            with suppress(IndexError):
                while True:
                    idle.pop()[0].close()

    __del__ = close

    def _over(self, sock: Any, head: bytes, request: Request, watch: Watch) -> tuple[Reply, bool]:
        """Give the reply, and whether the connection may be used again."""
        watch.start()
        send(timed := TimedSocket(sock, watch), head, request.body)
        watch.longest_silence = request.response_timeout or watch.longest_silence
        timed.await_reply()
        reply, is_kept = read_reply(timed, request.method, self._connection.max_reply_bytes)
        return reply, is_kept and reply.status not in (408, 421)  # These ask for a new one.

    def _still_open(self, origin: _Origin) -> tuple[HTTPConnection, dict[str, str] | None] | None:
        idle = self._idle.get(origin) or self._idle.setdefault(origin, deque())
        with suppress(IndexError):
            while True:
                line, to_a_proxy, since = idle.pop()
                if time.monotonic() - since < MAX_IDLE_SECONDS and line.is_connected:
                    return line, to_a_proxy
                line.close()
        return None

    def _new(self, origin: _Origin) -> tuple[HTTPConnection, dict[str, str] | None]:
        """A connection that is still to be opened, and the headers for a proxy that forwards its requests."""
        scheme, host, port = origin
        host = urllib3.util.parse_url(f"{scheme}://{f'[{host}]' if ':' in host else host}").host or ""
        if (proxy := self._proxy_for(origin)) is None:
            if scheme == "http":
                return HTTPConnection(host.strip("[]"), port), None
            return HTTPSConnection(host.strip("[]"), port, ssl_context=self._tls), None
        headers = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth)) if proxy.auth else {}
        address = (proxy.host or "").strip("[]"), proxy.port or (443 if proxy.scheme == "https" else 80)
        own_tls = self._proxy_tls if proxy.scheme == "https" else None
        through: dict[str, Any] = {"proxy": proxy, "proxy_config": ProxyConfig(own_tls, False, None, None)}
        if scheme == "http" and own_tls:
            return HTTPSConnection(*address, ssl_context=own_tls, **through), headers
        if scheme == "http":
            return HTTPConnection(*address, **through), headers
        line = HTTPSConnection(*address, ssl_context=self._tls, **through)
        line.set_tunnel(host, port, headers, proxy.scheme or "http")
        return line, None

    def _proxy_for(self, origin: _Origin) -> urllib3.util.Url | None:
        scheme, host, port = origin
        if self._connection.proxy:
            proxy = self._connection.proxy.value()
        elif is_loopback(host):
            return None
        else:
            from urllib.request import getproxies, proxy_bypass

            proxy = "" if proxy_bypass(f"{host}:{port}") else getproxies().get(scheme, "")
        if not proxy:
            return None
        with suppress(LocationValueError):
            url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
            if url.host and url.scheme in ("http", "https"):
                return url
        raise FlowError("the proxy's URL cannot be used. Write it as http://host:port.")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return self._new_tls(for_a_proxy=False)

    @cached_property
    def _proxy_tls(self) -> ssl.SSLContext:
        return self._new_tls(for_a_proxy=True)

    def _new_tls(self, for_a_proxy: bool) -> ssl.SSLContext:
        """A proxy may have one of the usual authorities, whatever the server has. It sees no certificate."""
        import certifi

        connection, reading = self._connection, self._connection.ca_bundle
        try:
            context = ssl.create_default_context(cafile=connection.ca_bundle)
            if for_a_proxy:
                context.load_default_certs()
            if for_a_proxy or not connection.ca_bundle:
                context.load_verify_locations(certifi.where())
            if self._identified and not for_a_proxy and (reading := connection.client_cert):
                context.load_cert_chain(reading, connection.client_key, password="")
        except OSError as error:
            cause = f"{reading} cannot be used for TLS ({error.strerror}). Give unencrypted PEM files."
            raise FlowError(cause, connection.place) from None
        return context


def _connect(line: Any) -> None:
    line.connect()
    getattr(line.sock, "socket", line.sock).setblocking(False)  # A proxy's TLS may lie beneath the server's.


def _failure(error: Exception, watch: Watch, server: str, route: str) -> Attempt:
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
        message = (
            f"No connection to {server}{route}: {words}. Nothing was sent. Check the URL and the network."
        )
        return Attempt(Verdict.TRY_AGAIN, message)
    if isinstance(error, ReplyTooLarge):
        cause = f"The reply is larger than max_reply_bytes ({error}). Ask for less, or raise that limit."
    elif isinstance(error, zlib.error):
        cause = f"The reply from {server} cannot be unpacked: {words}."
    elif isinstance(root, TimeoutError):
        cause = f"No full reply from {server} within the timeout of {watch.seconds:g} s."
    else:
        cause = f"The connection to {server} broke after sending: {words}."
    return Attempt(Verdict.UNKNOWN, cause, is_final=isinstance(error, ReplyTooLarge), may_be_applied=True)
