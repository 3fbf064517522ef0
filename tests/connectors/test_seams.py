"""A sign-in and a paging style from outside are named in a flow, with options of their own."""

import hmac
import json
from itertools import count

import pytest
from servers import Answer, Server

from orchestrate import Flow
from orchestrate.connectors import AUTHS, PAGERS, SECRET, AccessToken, Auth, Login, Pager, Request, with_query
from orchestrate.errors import FlowError
from orchestrate.options import TEXT, Options, option


class Signature(Options, Auth):
    key = option(SECRET, "The shared key.")

    def sign(self, request, token):
        digest = hmac.new(self.key.value().encode(), request.body, "sha256").hexdigest()
        return request.with_headers({"X-Signature": digest})


class Session(Options, Login):
    def login(self, url, earlier):
        return Request("POST", f"{url}/login")

    def token_in(self, reply, earlier):
        return AccessToken(json.loads(reply.body)["session"])

    def is_expired(self, reply):
        return b"SESSION_OVER" in reply.body


class Keyset(Options, Pager):
    column = option(TEXT, "The column that the list is ordered by.")

    def after(self, page):
        if not page.records:
            return None
        return page.request.sent_to(with_query(page.request.url, {"after": page.records[-1][self.column]}))


@pytest.fixture(autouse=True)
def plugged_in(monkeypatch):
    monkeypatch.setitem(AUTHS, "signature", Signature)
    monkeypatch.setitem(AUTHS, "session", Session)
    monkeypatch.setitem(PAGERS, "keyset", Keyset)


def run(server, auth, *steps):
    return Flow("f", connections={"api": {"url": server.url, "auth": auth}}, steps=list(steps)).run()


def test_a_sign_in_sees_the_very_bytes_that_leave_and_its_secret_is_masked():
    with Server(Answer(400, "not with a-shared-key")) as server:
        summary = run(server, {"kind": "signature", "key": "a-shared-key"}, {"soap": "Put", "text": "<a/>"})
    (request,) = server.requests
    assert b"Envelope" in request.body
    assert request.headers["X-Signature"] == hmac.new(b"a-shared-key", request.body, "sha256").hexdigest()
    assert "not with ***" in summary.errors[0].message


def test_a_session_is_renewed_when_the_server_says_that_it_is_over():
    numbers = count(1)

    def api(request):
        if request.path == "/login":
            return {"session": f"session-{next(numbers)}"}
        return {"code": "SESSION_OVER"} if request.headers["Authorization"].endswith("1") else {}

    with Server(api) as server:
        summary = run(server, "session", {"http": "Put", "url": "/put", "text": "a"})
    assert summary.status == "succeeded"
    assert [request.path for request in server.requests] == ["/login", "/put", "/login", "/put"]


def test_a_pager_takes_its_own_options_beside_the_shared_ones():
    paging = {"style": "keyset", "column": "id", "items": "$.rows"}
    with Server({"rows": [{"id": 4}, {"id": 7}]}, {"rows": [{"id": 9}]}, {"rows": []}) as server:
        loop = {"loop": "Rows", "items": "data.List.iterator"}
        summary = run(server, None, {"http": "List", "paging": paging}, loop)
    assert [request.query for request in server.requests] == [{}, {"after": "7"}, {"after": "9"}]
    assert summary.status == "succeeded"


def test_a_missing_option_of_a_pager_is_named():
    with pytest.raises(FlowError, match='"column": this option is missing'):
        Flow("f", steps=[{"http": "List", "paging": "keyset"}])
