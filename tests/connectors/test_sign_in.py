"""Credentials go where they belong, as rarely as they must, and show up nowhere else."""

import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import cloudpickle
import pytest
from lxml import etree
from servers import DROP, SOAP_11, Answer, Server, soap, soap_fault, unused_url

from orchestrate.connectors import Client, Connection, Redactor, Request, SoapCall, Verdict, redact_url
from orchestrate.errors import FlowError

PASSWORD = 'R&D <West> say "hi" &amp; é'
USER = {"username": "ada@acme", "password": PASSWORD}
OAUTH = {"client_id": "app", "client_secret": "hush-hush", "refresh_token": "refresh-me"}
TENANT = "/ccx/service/acme"


def at_once(client, request, workers=4):
    with ThreadPoolExecutor(workers) as pool:
        return [attempt.verdict for attempt in pool.map(client.attempt, [request] * workers)]


def issuing(api, **grant):
    """A server's behaviour: numbered tokens from the token endpoint, and `api` for the rest."""
    numbers = count(1)
    return lambda r: {"access_token": f"token-{next(numbers)}", **grant} if "oauth2" in r.path else api(r)


def bearers(server):
    return [
        r.headers["Authorization"].removeprefix("Bearer ") for r in server.requests if "oauth2" not in r.path
    ]


@pytest.mark.parametrize(
    "body",
    [
        "<a/>",
        f'<s:Envelope xmlns:s="{SOAP_11}"><s:Body><a/></s:Body></s:Envelope>',
        f'<?xml version="1.0"?><s:Envelope xmlns:s="{SOAP_11}"><s:Header/><s:Body><a/></s:Body></s:Envelope>',
        f'<!--é<Header>--><Envelope xmlns="{SOAP_11}"><Header x="/>"></Header><Body><a/></Body></Envelope>',
    ],
)
def test_ws_security_carries_the_exact_password_in_any_envelope(body):
    with Server(soap("<Done/>")) as server:
        call = SoapCall() if body == "<a/>" else None
        Client(Connection(server.url, **USER)).attempt(Request("POST", server.url, {}, body.encode(), call))
    (request,) = server.requests
    header, _ = etree.fromstring(request.body)
    assert header.tag == f"{{{SOAP_11}}}Header"
    assert [part.text for part in header.find("{*}Security/{*}UsernameToken")] == ["ada@acme", PASSWORD]
    assert "Authorization" not in request.headers


@pytest.mark.parametrize(
    ("options", "call", "authorization"),
    [
        (USER, None, "Basic " + b64encode(f"ada@acme:{PASSWORD}".encode()).decode()),
        ({"username": "a", "password": "b", "auth": "basic"}, SoapCall(), "Basic YTpi"),
        ({"token": "abc\n"}, SoapCall(), "Bearer abc"),
    ],
)
def test_basic_and_bearer_go_in_the_authorization_header(options, call, authorization):
    with Server() as server:
        Client(Connection(server.url, **options)).attempt(Request("POST", server.url, {}, b"<a/>", call))
    assert server.requests[0].headers["Authorization"] == authorization
    assert b"Security" not in server.requests[0].body


@pytest.mark.parametrize("refusal", [401, 403, soap_fault("Client.authenticationError", "Invalid password")])
def test_a_wrong_password_is_sent_once_however_many_workers_there_are(refusal):
    with Server(refusal) as server:
        request = Request("POST", server.url, {}, b"<a/>", SoapCall())
        assert at_once(Client(Connection(server.url, **USER)), request, 8) == [Verdict.SIGN_IN] * 8
    assert len(server.requests) == 1


def test_a_proven_password_lets_workers_run_together():
    together = threading.Barrier(4, timeout=5)
    with Server(200, lambda _: together.wait() * 0 + 200) as server:
        client = Client(Connection(server.url, **USER))
        assert at_once(client, Request("GET", server.url), 5) == [Verdict.DELIVERED] * 5


def test_one_missing_permission_does_not_bar_other_calls():
    with Server(200, 403, 200) as server:
        client = Client(Connection(server.url, **USER))
        verdicts = [client.attempt(Request("GET", server.url)).verdict for _ in range(3)]
    assert verdicts == [Verdict.DELIVERED, Verdict.SIGN_IN, Verdict.DELIVERED]


def test_credentials_reach_no_other_origin_even_by_a_redirect():
    with Server(soap("<Done/>")) as other, Server(Answer(302, headers={"Location": other.url})) as own:
        client = Client(Connection(own.url, **USER, headers={"X-Key": "k1"}, query={"key": "k2"}))
        client.attempt(Request("GET", f"{own.url}/?a=1", {"X-Own": "k3"}))
        client.attempt(Request("POST", other.url, {}, b"<a/>", SoapCall()))
    assert (own.requests[0].headers["X-Key"], own.requests[0].query) == ("k1", {"a": "1", "key": "k2"})
    assert len(other.requests) == 2
    for request in other.requests:
        assert not {"Authorization", "X-Key", "X-Own"} & set(request.headers)
        assert (request.query, b"Security" in request.body) == ({}, False)


def test_netrc_and_cookies_are_left_alone(tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login someone password else")
    monkeypatch.setenv("HOME", str(tmp_path))
    with Server(Answer(headers={"Set-Cookie": "a=b"})) as server:
        at_once(Client(Connection(server.url)), Request("GET", server.url))
    assert not any({"Authorization", "Cookie"} & set(request.headers) for request in server.requests)


def test_a_token_that_ran_out_during_a_wait_is_renewed_before_the_retry(clock):
    with Server(issuing(lambda _: 200, expires_in=600, refresh_token="rotated")) as server:
        client = Client(Connection(server.url + TENANT, oauth=OAUTH), clock)
        for wait in (10, 700, 0):
            client.attempt(Request("POST", server.url))
            clock.sleep(wait)
    assert bearers(server) == ["token-1", "token-1", "token-2"]
    first, second = (request for request in server.requests if request.path == "/ccx/oauth2/acme/token")
    assert first.text == "grant_type=refresh_token&refresh_token=refresh-me"
    assert first.headers["Authorization"] == "Basic " + b64encode(b"app:hush-hush").decode()
    assert second.text.endswith("=rotated")
    assert {"token-1", "token-2", "rotated", "refresh-me", "hush-hush"} <= set(client.secrets())


def test_four_workers_refused_with_one_token_share_one_renewal():
    together = threading.Barrier(4, timeout=5)

    def api(request):
        return together.wait() * 0 + 401 if request.headers["Authorization"].endswith("1") else 200

    with Server(issuing(api)) as server:
        client, request = Client(Connection(server.url + TENANT, oauth=OAUTH)), Request("POST", server.url)
        assert at_once(client, request) == [Verdict.TRY_AGAIN] * 4
        assert at_once(client, request) == [Verdict.DELIVERED] * 4
    assert bearers(server) == ["token-1"] * 4 + ["token-2"] * 4


def test_a_refused_fresh_token_is_a_sign_in_failure_that_does_not_show_it():
    with Server(issuing(lambda r: Answer(401, f"bad {r.headers['Authorization']}"))) as server:
        client = Client(Connection(server.url + TENANT, oauth=OAUTH))
        attempts = [client.attempt(Request("POST", server.url)) for _ in range(3)]
    assert [attempt.verdict for attempt in attempts] == [Verdict.TRY_AGAIN, Verdict.SIGN_IN, Verdict.SIGN_IN]
    assert bearers(server) == ["token-1", "token-2"]
    assert "bad Bearer ***" in attempts[1].message


@pytest.mark.parametrize(
    ("answer", "verdict", "requests"),
    [
        (DROP, Verdict.TRY_AGAIN, 2),
        (500, Verdict.TRY_AGAIN, 2),
        (Answer(400, {"error": "invalid_grant"}), Verdict.SIGN_IN, 1),
        ({"token": "misnamed"}, Verdict.SIGN_IN, 1),
    ],
)
def test_trouble_with_the_token_never_rejects_records_or_leaves_them_unknown(answer, verdict, requests):
    with Server(answer) as tokens, Server() as server:
        client = Client(Connection(server.url, oauth={**OAUTH, "token_url": tokens.url}))
        assert [client.attempt(Request("POST", server.url)).verdict for _ in range(2)] == [verdict] * 2
    assert (len(tokens.requests), server.requests) == (requests, [])


def test_a_server_that_echoes_the_password_does_not_get_it_into_a_message():
    with Server(lambda r: Answer(400, r.body), lambda r: soap_fault("Client", "Bad", r.text)) as server:
        client = Client(Connection(server.url, **USER))
        attempts = [client.attempt(Request("POST", server.url, {}, b"<a/>", SoapCall())) for _ in range(2)]
    assert "ada@acme ***" in attempts[1].message
    assert "West" not in repr(attempts)


def test_a_redactor_knows_the_escaped_spellings():
    redactor = Redactor(lambda: ["a&b c", "long&secret", ""])
    assert redactor.redacted("a&b c, a&amp;b c, a%26b%20c, a%26b+c") == "***, ***, ***, ***"
    assert redactor.masked(b"<p>long&amp;secret, a&b c</p>") == b"<p>***, a&b c</p>"
    assert redact_url("https://u:p@h.example/a?page=2&api_key=k") == "https://h.example/a?page=2&api_key=***"


def test_a_redactor_knows_json_that_escapes_slashes():
    assert Redactor(lambda: ["ab/cd=="]).redacted(r'{"token": "ab\/cd=="}') == '{"token": "***"}'


@pytest.mark.parametrize("proxy", ["http://ada:hu[sh@h.example:3128", "ada:hu%5Bsh@h.example:3128"])
def test_a_proxys_password_is_a_secret_however_it_is_written(proxy):
    assert Connection(proxy=proxy).secrets() == ["hu[sh"]


def test_a_setting_is_read_where_it_is_used_and_does_not_travel(monkeypatch):
    connection = Connection(url={"env": "SOME_URL", "default": unused_url()}, token={"env": "SOME_TOKEN"})
    monkeypatch.delenv("SOME_TOKEN", raising=False)
    with pytest.raises(FlowError, match="variable SOME_TOKEN is not set"):
        Client(connection).check()
    monkeypatch.setenv("SOME_TOKEN", "first-secret")
    packed = cloudpickle.dumps(connection)
    monkeypatch.setenv("SOME_TOKEN", "second-secret")
    assert b"first-secret" not in packed
    assert cloudpickle.loads(packed).secrets() == ["second-secret"]


def test_pointing_a_connection_elsewhere_leaves_its_credentials_behind():
    real = Connection("https://h.example", oauth=OAUTH, headers={"X-Key": "k"}, timeout="9s", retry=2)
    pointed = real.pointed_at(unused_url(), "demo@sandbox", "demo")
    assert (pointed.secrets(), pointed.timeout, pointed.retry.attempts) == (["demo"], 9, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "https://ada:hush@h.example"}, "give them as the connection's username and password"),
        ({"url": "https://ada:hush#1@h.example"}, "give them as the connection's username and password"),
        ({"url": "ada:hush@h.example/api"}, "Write it as https://host/path"),
        ({"url": "https://h.example", "username": "ada"}, "give both"),
        ({"url": "https://h.example", "token": "hush", "oauth": OAUTH}, "exclude each other"),
        ({"token": "hush"}, "give url"),
        ({"url": "https://h.example", "username": "ada", "password": "${PASS}"}, "write {env: PASS}"),
        ({"url": "https://h.example", "headers": {"X-Key": "hush ${KEY:-hush}"}}, "write {env: KEY}"),
        ({"url": "${HR_URL}"}, "write {env: HR_URL}"),
        ({"url": "https://h.example", "headers": {"x-validate-only": "1"}}, "Set validate_only on the step"),
        ({"url": "http://h.example", "token": "hush"}, "unencrypted"),
        ({"url": "http://h.example", "headers": {"Authorization": "Bearer hush"}}, "unencrypted"),
        ({"url": "http://h.example", "query": {"api_key": "hush"}}, "unencrypted"),
    ],
)
def test_an_unsafe_connection_is_refused_with_the_fix(options, message):
    with pytest.raises(FlowError, match=message) as raised:
        Client(Connection(**options)).check()
    assert "hush" not in str(raised.value)
