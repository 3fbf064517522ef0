"""The bytes of a request, and replies in each framing that HTTP/1.1 allows."""

import gzip
import zlib

import pytest
from clock import FakeClock
from servers import DROP, Answer, Server

import orchestrate as o
from orchestrate.connectors import Client, Connection, Request, Verdict

PACKED = gzip.compress(gzip.compress(b"ok"))
BARE = zlib.compress(b"ok", wbits=-zlib.MAX_WBITS)


def byte_by_byte(content):
    return b"".join(b"1\r\n%c\r\n" % byte for byte in content) + b"0\r\n\r\n"


class Raw(Answer):
    def wire(self, with_body):
        return self.body


def answered_with(wire):
    with Server(Raw(body=wire, hang_up=True)) as server:
        return Client(Connection(max_reply_bytes=1000)).attempt(Request("POST", server.url, {}, b"x"))


@pytest.mark.parametrize(
    "wire",
    [
        b"HTTP/1.0 200 OK\r\n\r\nok",
        b"HTTP/1.1 200\ncontent-length:2\n\nok",
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nokay",
        b"HTTP/1.1 200 OK\r\nContent-Length: many\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n1;a=b\r\no\r\n1\r\nk\r\n0\r\nLast: 1\r\n\r\n",
        b"HTTP/1.1 103 Hints\r\nContent-Length: 9\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip, gzip\r\n\r\n" + PACKED,
        b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n" + BARE,
        b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n" + zlib.compress(b"ok"),
        b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n" + gzip.compress(b"ok"),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: deflate,chunked\r\n\r\n" + byte_by_byte(BARE),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\nContent-Encoding: gzip\r\n\r\n"
        + byte_by_byte(PACKED),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n" + gzip.compress(b"ok"),
        b"\r\n\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
    ],
)
def test_a_whole_reply_is_read_however_it_is_framed(wire):
    attempt = answered_with(wire)
    assert (attempt.verdict, attempt.reply.body) == (Verdict.DELIVERED, b"ok")


@pytest.mark.parametrize(
    "wire",
    [
        b"200 OK\r\n\r\nok",
        b"HTTP/2 200 OK\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 4\r\n\r\nokay",
        b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n-1\r\nok\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip, gzip\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 200 + b"\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n" + BARE[:-1],
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: compress, chunked\r\n\r\n" + byte_by_byte(b"ok"),
        b"\r\n",
    ],
)
def test_a_broken_reply_leaves_the_outcome_unknown(wire):
    assert answered_with(wire).verdict is Verdict.UNKNOWN


def test_repeated_and_folded_headers_are_joined():
    reply = answered_with(b"HTTP/1.1 204 None\r\nLink: a\r\nNote: b:\r\n\tc\r\nlink: d\r\n\r\n").reply
    assert reply.headers == {"Link": "a, d", "Note": "b: c"}


def test_a_path_is_escaped_and_a_header_of_the_step_replaces_the_usual_one():
    with Server() as server:
        Client(Connection()).attempt(Request("PUT", f"{server.url}/é b?c=d e#f", {"accept": "text/csv"}))
    [request] = server.requests
    assert request.target == "/%C3%A9%20b?c=d%20e"
    assert (request.headers.get_all("Accept"), request.headers["Content-Length"]) == (["text/csv"], "0")
    assert request.headers["Host"] == server.url.removeprefix("http://")


@pytest.mark.parametrize(("answer", "attempts"), [(Answer(200, "x" * 11), 1), (500, 2), (DROP, 2)])
def test_a_failed_read_leaves_no_doubt_and_one_that_is_too_large_is_not_tried_again(answer, attempts):
    with Server(answer) as server:
        api = {"url": server.url, "max_reply_bytes": 10, "retry": {"attempts": 2}}
        summary = o.Flow("test", connections={"api": api}, steps=[o.Http("Get")]).run(clock=FakeClock())
    assert (summary.status, len(server.requests)) == ("failed", attempts)
    assert "applied" not in summary.errors[0].message
