"""Credentials, bad requests, misbehaviour on demand and the log of requests."""

import socket

import pytest
import requests
from sandbox.messages import applicant, envelope, post, request, send_applicants, texts

from orchestrate.errors import FlowError
from orchestrate.sandbox import Sandbox

GOOD = request("Import_Applicant", applicant("A"))
LOGIN = ("demo@sandbox", "demo")
NESTED_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


def ask_for_token(sandbox, secret="sandbox-secret", refresh_token="sandbox-refresh"):
    form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
    return requests.post(sandbox.token_url, form, auth=("sandbox-client", secret))


def bearer(sandbox):
    return {
        "auth": None,
        "headers": {"Authorization": f"Bearer {ask_for_token(sandbox).json()['access_token']}"},
    }


def test_only_the_credentials_that_were_set_are_accepted():
    with Sandbox(username="kim@sandbox", password="s3:cret") as sandbox:
        replies = [
            post(sandbox, "Recruiting", GOOD, auth=auth) for auth in (None, LOGIN, ("kim@sandbox", "s3:cret"))
        ]

    assert [reply.status_code for reply in replies] == [500, 500, 200]
    assert texts(replies[1], "faultcode") == ["SOAP-ENV:Client.authenticationError"]


def test_a_bearer_token_works_until_it_expires(sandbox):
    token = bearer(sandbox)
    assert post(sandbox, "Recruiting", GOOD, **token).status_code == 200
    sandbox.expire_tokens()
    assert post(sandbox, "Recruiting", GOOD, **token).status_code == 401
    sandbox.settings.token_lifetime = 0
    assert post(sandbox, "Recruiting", GOOD, **bearer(sandbox)).status_code == 401


def test_no_token_is_issued_for_a_wrong_secret_or_refresh_token(sandbox):
    assert ask_for_token(sandbox, secret="no").json() == {"error": "invalid_client"}
    assert ask_for_token(sandbox, refresh_token="no").json() == {"error": "invalid_grant"}


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("", "not well-formed"),
        (envelope(GOOD)[:-9], "not well-formed"),
        (envelope("<a>" * 5000 + "</a>" * 5000), "not well-formed"),
        (f'<!DOCTYPE a [<!ENTITY e0 "x">{NESTED_ENTITIES}]>' + envelope("<a>&e9;</a>"), "entit"),
        ('<!DOCTYPE a [<!ENTITY e "Okafor">]>' + envelope(GOOD.replace("Okafor", "&e;")), "DOCTYPE"),
        (GOOD, "SOAP 1.1 Envelope"),
        (envelope(GOOD * 2), "exactly one element"),
        (envelope(GOOD.replace("wd:Public", "Public")), "'Public' is not allowed"),
        (
            envelope(GOOD.replace("First_Name", "Secondary_Last_Name")),
            "Last_Name': This element is not expected",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_request_gets_a_validation_fault(sandbox, capfd, body, reason):
    reply = requests.post(f"{sandbox.url}/Recruiting", body, auth=LOGIN)

    assert (reply.status_code, texts(reply, "faultcode")) == (500, ["SOAP-ENV:Client.validationError"])
    assert reason in texts(reply, "wd:Validation_Error/wd:Message")[0]
    assert (sandbox.applicants, capfd.readouterr().err) == ([], "")


def test_an_external_entity_is_not_read(sandbox, tmp_path):
    (tmp_path / "private").write_text("private words")
    doctype = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "private").as_uri()}">]>'
    reply = requests.post(
        f"{sandbox.url}/Recruiting", doctype + envelope(GOOD.replace("Okafor", "&e;")), auth=LOGIN
    )

    assert (reply.status_code, sandbox.applicants) == (500, [])
    assert "private words" not in reply.text


@pytest.mark.parametrize("body", [b"x" * 8_000_000, iter([b"x" * 600] * 3)], ids=["whole", "chunked"])
def test_an_oversized_request_gets_a_fault_that_names_the_limit(body):
    with Sandbox(max_request_bytes=1000) as sandbox:
        reply = requests.post(f"{sandbox.url}/Recruiting", body)

    assert reply.status_code == 413
    assert "limit of 1,000 bytes" in texts(reply, "faultstring")[0]


def test_a_chunked_request_is_read_whole_on_the_gateway_path(sandbox):
    body = envelope(GOOD).encode()
    requests.post(f"{sandbox.origin}/soap/v45.0/Recruiting", iter([body[:50], body[50:]]), auth=LOGIN)

    assert len(sandbox.applicants) == 1


def test_a_request_cut_short_stores_nothing(sandbox, capfd):
    with socket.create_connection(("127.0.0.1", sandbox.port)) as client:
        client.sendall(b"POST /api/cut HTTP/1.1\r\nContent-Length: 99\r\n\r\n[1]")
        client.shutdown(socket.SHUT_WR)
        assert client.recv(100) == b""

    assert ("cut" in sandbox.collections, capfd.readouterr().err) == (False, "")


def test_a_connection_is_kept_alive_until_the_sandbox_stops():
    with Sandbox() as sandbox:
        client = socket.create_connection(("127.0.0.1", sandbox.port), timeout=20)
        client.sendall(b"GET /api/balances/bank HTTP/1.1\r\n\r\n" * 2)
        replies = b""
        while replies.count(b"18175.15") < 2:
            part = client.recv(4096)
            assert part
            replies += part
    with client:
        assert client.recv(1) == b""


def test_every_nth_write_is_throttled_and_not_stored():
    with Sandbox(throttle_every=2, retry_after=7) as sandbox:
        replies = [send_applicants(sandbox, applicant(name)) for name in "ABCD"]

    assert [reply.status_code for reply in replies] == [200, 429, 200, 429]
    assert replies[1].headers["Retry-After"] == "7"
    assert [each.id for each in sandbox.applicants] == ["A", "C"]


def test_a_dropped_reply_leaves_the_write_stored():
    with Sandbox(drop_every=2) as sandbox:
        send_applicants(sandbox, applicant("A"))
        with pytest.raises(requests.ConnectionError):
            send_applicants(sandbox, applicant("B"))

    assert [each.id for each in sandbox.applicants] == ["A", "B"]
    assert [each.status for each in sandbox.requests] == [200, None]


def test_a_seed_picks_the_same_share_of_writes_every_time():
    def statuses(seed):
        with Sandbox(throttle_share=0.3, drop_share=0.3, seed=seed) as sandbox:
            for _ in range(20):
                with socket.create_connection(("127.0.0.1", sandbox.port)) as client:
                    client.sendall(b"POST /api/rows HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}")
                    client.recv(1)
        return [each.status for each in sandbox.requests]

    assert statuses(1) == statuses(1) != statuses(2)
    assert set(statuses(1)) == {201, 429, None}


def test_a_slow_sandbox_outlasts_an_impatient_client():
    with Sandbox(delay=60) as sandbox, pytest.raises(requests.ReadTimeout):
        send_applicants(sandbox, applicant("A"), timeout=(20, 0.2))


def test_requests_keep_the_exact_body_and_no_credentials(sandbox):
    body = "\r\n <!-- é -->" + GOOD.replace("Okafor", "O&#39;Neil") + " "
    token = bearer(sandbox)
    post(sandbox, "Recruiting", body, **token)

    received = sandbox.requests[-1]
    assert (received.path, received.operation) == (
        "/ccx/service/sandbox/Recruiting/v45.0",
        "Import_Applicant",
    )
    assert received.body == body.encode()
    assert "Content-Length" in received.headers
    assert not any(secret in repr(sandbox.requests) for secret in ("Bearer", "Basic", "sandbox-refresh"))


def test_the_log_of_requests_can_be_switched_off():
    with Sandbox(keep_requests=False) as sandbox:
        send_applicants(sandbox, applicant("A"))

    assert (sandbox.requests, len(sandbox.applicants)) == ([], 1)


@pytest.mark.parametrize("setting", [{"drop_share": 1.5}, {"delay": -1}, {"import_time": float("nan")}])
def test_an_impossible_setting_is_refused_by_name(setting):
    with pytest.raises(FlowError, match=next(iter(setting))):
        Sandbox(**setting)
