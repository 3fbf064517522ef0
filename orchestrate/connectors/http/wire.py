"""A request's bytes, and a reply read from a socket.

The libraries' own ways cost more than all else in a small write, much of it in a parser of e-mail headers.
"""

from __future__ import annotations

import errno
import io
import ssl
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from functools import lru_cache, partial
from http.client import HTTPException, RemoteDisconnected
from math import inf
from typing import Any, TypeVar

import urllib3

from orchestrate import lazy
from orchestrate.connectors.messages import FRAMING, Reply, Request
from orchestrate.waiting import await_socket

T = TypeVar("T")
_LATE_READS = 100  # What has arrived is read even after the deadline, but not without end.
_PIECE = 2**18
_LONGEST_LINE, _MOST_HEADERS = 2**16, 200
_STATUS_LINE = lazy.pattern(rb"\s*HTTP/1\.(\d)\s+([1-9]\d\d)\b.*\n")
_CHUNK_SIZE = lazy.pattern(rb" *([0-9A-Fa-f]{1,16})\s*(;.*)?\n")
_DEFAULT_HEADERS = {"User-Agent": "orchestrate", "Accept": "*/*", "Accept-Encoding": "gzip"}
_USUALLY_EMPTY = ("GET", "HEAD", "DELETE", "TRACE", "OPTIONS", "CONNECT")
_ZLIB = ("gzip", "x-gzip", "deflate")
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

    def await_reply(self) -> None:
        """A reply is hardly ever there at once, so that is not even tried."""
        self._await(writing=False)

    def recv(self, most: int) -> Any:
        return self._when_ready(self._sock.recv, most)

    def readinto(self, buffer: Any) -> Any:
        self._late_reads += time.monotonic() > self._watch.deadline
        if self._late_reads > _LATE_READS:
            raise TimeoutError
        return self._when_ready(self._sock.recv_into, buffer)

    def fileno(self) -> Any:
        return self._sock.fileno()

    def readable(self) -> bool:
        return True

    def _when_ready(self, call: Callable[[Any], T], given: Any, writing: bool = False) -> T:
        while True:
            try:
                return call(given)
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError) as wish:
                to_write = writing if type(wish) is BlockingIOError else type(wish) is ssl.SSLWantWriteError
            self._await(to_write)

    def _await(self, writing: bool) -> None:
        watch = self._watch
        deadline = min(watch.deadline, time.monotonic() + watch.longest_silence)
        if not await_socket(self._sock.fileno(), writing, deadline):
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


def read_reply(sock: TimedSocket, method: str, most_bytes: int) -> tuple[Reply, bool]:
    """The reply that follows any interim ones, and whether the server keeps the connection open."""
    file, status = io.BufferedReader(sock), 0
    while status < 200:
        is_old, status, headers, fields = _read_head(file)
    length: int | None = 0
    transfer = fields.get("transfer-encoding", "").lower().replace(",", " ").split()
    if status in (204, 304) or method == "HEAD":
        stream: Iterable[bytes] = ()
    elif transfer[-1:] == ["chunked"]:
        stream = _chunks(file)
    else:
        length = _length(fields.get("content-length", ""))
        stream = iter(partial(file.read, _PIECE), b"") if length is None else _exactly(length, file)
    for coding in reversed(transfer):
        if coding in _ZLIB:
            stream = _unpacked(stream, coding)
        elif coding not in ("chunked", "identity"):
            raise HTTPException(f'the reply\'s Transfer-Encoding "{coding[:40]}" is not known')
    if coding := fields.get("content-encoding", "").lower():
        is_zlib = coding in _ZLIB
        stream = _unpacked(stream, coding) if is_zlib else _decoded(_joined(stream, most_bytes), coding)
    wish = fields.get("connection", "").lower()
    is_kept = "close" not in wish and (not is_old or "keep-alive" in wish) and length is not None
    return Reply(status, headers, _joined(stream, most_bytes)), is_kept


def _read_head(file: io.BufferedReader[Any]) -> tuple[bool, int, dict[str, str], dict[str, str]]:
    """Whether it is HTTP/1.0, the status, and the headers by their own names and in lower case."""
    while (line := file.readline(_LONGEST_LINE)) in (b"\r\n", b"\n"):  # Left over from the reply before.
        pass
    if not line:
        raise RemoteDisconnected("Remote end closed connection without response")
    if not (start := _STATUS_LINE.match(line)):
        raise HTTPException("the reply does not start as HTTP does")
    names: dict[str, str] = {}
    fields: dict[str, str] = {}
    lower = ""
    for _ in range(_MOST_HEADERS):
        if (line := file.readline(_LONGEST_LINE)) in (b"\r\n", b"\n"):
            headers = dict(zip(names.values(), fields.values(), strict=True))
            return start[1] == b"0", int(start[2]), headers, fields
        if line[-1:] != b"\n":
            raise HTTPException("the reply's headers are cut short, or one of them is too long")
        name, colon, value = (text := line.decode("latin-1")).partition(":")
        if text[0] in " \t" and lower:  # It continues the line before.
            fields[lower] += f" {text.strip()}"
        elif colon:
            names.setdefault(lower := name.lower(), name)
            fields[lower] = f"{fields[lower]}, {value.strip()}" if lower in fields else value.strip()
    raise HTTPException(f"the reply has more than {_MOST_HEADERS} headers")


def _exactly(length: int, file: io.BufferedReader[Any]) -> Iterator[bytes]:
    while length:
        if not (piece := file.read(min(length, _PIECE))):
            raise HTTPException(f"the reply lacks its last {length:,} bytes")
        length -= len(piece)
        yield piece


def _chunks(file: io.BufferedReader[Any]) -> Iterator[bytes]:
    while stated := _CHUNK_SIZE.match(file.readline(_LONGEST_LINE)):
        if not (size := int(stated[1], 16)):
            while file.readline(_LONGEST_LINE).strip():  # Trailers.
                pass
            return
        yield from _exactly(size, file)
        if file.readline(2).strip():
            break
    raise HTTPException("the reply's chunks are cut short or broken")


def _joined(pieces: Iterable[bytes], most_bytes: int) -> bytes:
    found, room = [], most_bytes
    for piece in pieces:
        if (room := room - len(piece)) < 0:
            raise ReplyTooLarge(f"{most_bytes:,}")
        found.append(piece)
    return b"".join(found)


def _decoded(content: bytes, coding: str) -> Iterator[bytes]:
    headers = {"Content-Encoding": coding}
    return urllib3.HTTPResponse(io.BytesIO(content), headers, preload_content=False).stream(_PIECE)


def _length(stated: str) -> int | None:
    if stated.isdecimal() and len(stated) < 20:
        return int(stated)
    lengths = set(map(str.strip, stated.split(",")))
    if not all(length.isdecimal() and len(length) < 20 for length in lengths):
        return None
    if len(lengths) > 1:
        raise HTTPException(f"Content-Length has several values ({stated})")
    return int(lengths.pop())


def _unpacked(pieces: Iterable[bytes], coding: str) -> Iterator[bytes]:
    """Unpack gzip, zlib or bare deflate. Unlike urllib3, this notices a stream that ends too early."""
    stream = None
    for piece in pieces:
        while piece:
            if stream is None or stream.eof:
                if stream and not piece.strip(b"\0\r\n"):  # Padding.
                    break
                has_header = coding != "deflate" or piece[0] == 0x1F or piece[0] & 0x0F == zlib.DEFLATED
                stream = zlib.decompressobj(32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
            yield stream.decompress(piece, _PIECE)
            piece = stream.unused_data if stream.eof else stream.unconsumed_tail
    if stream:
        yield stream.flush()
        if not stream.eof:
            raise zlib.error("the compressed reply was cut short")
