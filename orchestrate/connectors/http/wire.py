"""A request's bytes, and a reply read from a socket.

The libraries' own ways cost more than all else in a small write, much of it in a parser of e-mail headers.
"""

from __future__ import annotations

import errno
import io
import ssl
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import lru_cache, partial
from http.client import HTTPException, HTTPResponse, IncompleteRead, UnknownProtocol, _read_headers  # type: ignore[attr-defined]
from math import inf
from typing import Any, TypeVar

import urllib3

from orchestrate.connectors.messages import FRAMING, Reply, Request
from orchestrate.waiting import await_socket

T = TypeVar("T")
_LATE_READS = 100  # What has arrived is read even after the deadline, but not without end.
_PIECE = 2**18
_DEFAULT_HEADERS = {"User-Agent": "orchestrate", "Accept": "*/*", "Accept-Encoding": "gzip"}
_USUALLY_EMPTY = ("GET", "HEAD", "DELETE", "TRACE", "OPTIONS", "CONNECT")
_HUNG_UP = (errno.EPIPE, errno.ECONNRESET, errno.EPROTOTYPE)


class ReplyTooLarge(Exception):
    pass


class Watch:
    """One exchange: whether its request has begun to leave, and how long it may take."""

    sent = False
    deadline = longest_silence = inf

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds  # After a timeout, those that ran out.

    def start(self) -> None:
        self.sent, self.deadline = True, time.monotonic() + self.seconds


class TimedSocket(io.RawIOBase):
    """A socket that does not block, used as one that does until a deadline.

    A socket's own timeout starts afresh with every byte, so a slow drip would never reach it.
    """

    def __init__(self, sock: Any, watch: Watch) -> None:
        if hasattr(sock, "socket"):  # TLS inside a proxy's TLS, which must not be interrupted.
            sock = copy(sock)
            sock.socket = TimedSocket(sock.socket, watch)
        self._sock, self._watch, self._late_reads = sock, watch, 0

    def sendall(self, content: bytes) -> None:
        rest = memoryview(content)
        while rest:
            rest = rest[self._when_ready(self._sock.send, rest[:_PIECE], writing=True) :]

    def recv(self, most: int) -> Any:
        return self._when_ready(self._sock.recv, most)

    def readinto(self, buffer: Any) -> Any:
        self._late_reads += time.monotonic() > self._watch.deadline
        if self._late_reads > _LATE_READS:
            raise TimeoutError
        return self._when_ready(self._sock.recv_into, buffer)

    def readable(self) -> bool:
        return True

    def makefile(self, _: str) -> io.BufferedReader[Any]:
        return io.BufferedReader(self)

    def _when_ready(self, call: Callable[[Any], T], given: Any, writing: bool = False) -> T:
        while True:
            try:
                return call(given)
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError) as wish:
                to_write = writing if type(wish) is BlockingIOError else type(wish) is ssl.SSLWantWriteError
            watch = self._watch
            deadline = min(watch.deadline, time.monotonic() + watch.longest_silence)
            if not await_socket(self._sock.fileno(), to_write, deadline):
                watch.seconds = watch.longest_silence if deadline < watch.deadline else watch.seconds
                raise TimeoutError


def head_of(request: Request, to_a_proxy: Mapping[str, str] | None) -> bytes:
    """The request line and the headers. `to_a_proxy` has those for a proxy that forwards the request."""
    headers = (*request.headers.items(), *(to_a_proxy or {}).items())
    head = _head(request.method, request.url, headers, to_a_proxy is not None)
    if request.body or request.method not in _USUALLY_EMPTY:
        return b"%bContent-Length: %d\r\n\r\n" % (head, len(request.body))
    return head + b"\r\n"


@lru_cache(maxsize=64)
def _head(method: str, url: str, headers: tuple[tuple[str, str], ...], is_forwarded: bool) -> bytes:
    parts = urllib3.util.parse_url(url)  # It escapes the path, and spells the host in ASCII.
    host = (parts.host or "").rstrip(".")
    if parts.port not in (None, 443 if parts.scheme == "https" else 80):
        host += f":{parts.port}"
    target = parts._replace(fragment=None).url if is_forwarded else parts.request_uri
    fields = {
        name.lower(): (name, value) for name, value in (("Host", host), *_DEFAULT_HEADERS.items(), *headers)
    }
    lines = (
        f"{name}: {value.strip()}\r\n" for lower, (name, value) in fields.items() if lower not in FRAMING
    )
    return f"{method} {target} HTTP/1.1\r\n{''.join(lines)}".encode()


def send(sock: TimedSocket, head: bytes, body: bytes) -> None:
    """A server that hangs up meanwhile may have said why, so its reply is still to be read."""
    try:
        for piece in (head + body,) if len(body) < _PIECE else (head, body):
            sock.sendall(piece)
    except OSError as error:
        if error.errno not in _HUNG_UP:
            raise


class FinalResponse(HTTPResponse):
    """The reply that follows any interim ones. The standard library reads its lines and its body."""

    def reply(self, most_bytes: int) -> Reply:
        headers, fields = self._head()
        coding, pieces, room = fields.get("content-encoding", "").lower(), [], most_bytes
        stream: Iterator[bytes] = iter(partial(self.read, _PIECE), b"")
        if coding in ("gzip", "x-gzip", "deflate"):
            stream = _unpacked(stream)
        elif coding:
            stream = urllib3.HTTPResponse(self, {"Content-Encoding": coding}, preload_content=False).stream(
                _PIECE
            )
        for piece in stream:
            if (room := room - len(piece)) < 0:
                raise ReplyTooLarge(f"{most_bytes:,}")
            pieces.append(piece)
        if self.length:
            raise IncompleteRead(b"".join(pieces), self.length)
        return Reply(self.status, headers, b"".join(pieces))

    def _head(self) -> tuple[dict[str, str], dict[str, str]]:
        """Read the status and the headers, and give those by their own names and in lower case."""
        own: Any = self
        self.status = 0
        while self.status < 200:
            version, self.status, _ = own._read_status()
            lines = _read_headers(self.fp)
        if not version.startswith(("HTTP/1.", "HTTP/0.9")):
            raise UnknownProtocol(version)
        names, fields, lower = dict[str, str](), dict[str, str](), ""
        for line in b"".join(lines).decode("latin-1").split("\n"):
            name, colon, value = line.partition(":")
            if line.startswith((" ", "\t")) and lower:  # It continues the line before.
                fields[lower] += f" {line.strip()}"
            elif colon:
                names.setdefault(lower := name.lower(), name)
                fields[lower] = f"{fields[lower]}, {value.strip()}" if lower in fields else value.strip()
        self.headers, self.version = fields, 10 if version in ("HTTP/1.0", "HTTP/0.9") else 11  # type: ignore[assignment]
        self.chunked, self.chunk_left = fields.get("transfer-encoding", "").lower() == "chunked", None
        self.length = None if self.chunked else _length(fields.get("content-length", ""))
        if self.status in (204, 304) or own._method == "HEAD":
            self.chunked, self.length = False, 0
        self.will_close = own._check_close() or (self.length is None and not self.chunked)
        return dict(zip(names.values(), fields.values(), strict=True)), fields

    def _read_next_chunk_size(self) -> int:
        if (size := int(super()._read_next_chunk_size())) < 0:  # type: ignore[misc]
            raise ValueError(size)  # Else it would read without a limit.
        return size


def _length(stated: str) -> int | None:
    lengths = set(map(str.strip, stated.split(",")))
    if not all(length.isdecimal() and len(length) < 20 for length in lengths):
        return None
    if len(lengths) > 1:
        raise HTTPException(f"Content-Length has several values ({stated})")
    return int(lengths.pop())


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
