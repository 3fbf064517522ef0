"""OAuth grants, login calls and signing functions, each in a whole load."""

import base64
import hashlib
import hmac
import os
import re
import threading
import time
from pathlib import Path
from urllib.parse import parse_qsl, unquote_plus

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from servers import Answer, Server, soap, soap_fault

import orchestrate
from orchestrate import BatchLoop, Flow, FlowError, Http, Soap


def load(connection, ids="abcdef", step=None, **loop):
    step = step or Http("Post", url="/people", body="batch")
    steps = [BatchLoop("Load", items=[{"id": id} for id in ids], size=1, steps=[step], **loop)]
    return Flow("people", connections={"crm": connection}, steps=steps)


def everything_under(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


class Sessions:
    """A server whose sessions each store two records. Its refusals repeat the dead token."""

    def __init__(self, token_of, login_reply, expiry):
        self.token_of, self.login_reply, self.expiry = token_of, login_reply, expiry
        self.tokens, self.uses, self.stored = [], 0, []

    def __call__(self, request):
        if request.path.endswith("/login"):
            self.tokens.append(f"session-{os.urandom(8).hex()}")
            self.uses = 0
            return self.login_reply(self.tokens[-1])
        token = self.token_of(request)
        if token != self.tokens[-1] or self.uses == 2:
            return self.expiry(token)
        self.uses += 1
        self.stored += re.findall(r'"id":"(\w)"|<id>(\w)', request.text)[0]
        return soap(f"<ok>{token}</ok>") if "Envelope" in request.text else {"session": token}


def bearer(request):
    return request.headers["Authorization"].removeprefix("Bearer ")


KINDS_OF_SESSION = {
    "a bearer token and a 401": (
        {"text": '{"user": {{username}}, "password": {{password}}}', "token": "$.token"},
        (bearer, lambda token: {"token": token}, lambda token: Answer(401, f"{token} has ended")),
    ),
    "a header, and a code in a 400": (
        {"token": "header:X-Session", "send_headers": {"X-Session": "{{token}}"}, "expired": "E_SESSION"},
        (
            lambda request: request.headers["X-Session"],
            lambda token: Answer(204, headers={"X-Session": token}),
            lambda token: Answer(400, {"code": "E_SESSION", "of": token}),
        ),
    ),
    "a cookie from a form, and a redirect": (
        {"text": "u={{username}}&p={{password}}", "token": "cookie:SID", "expired": "302"},
        (
            lambda request: request.headers["Cookie"].removeprefix("SID="),
            lambda token: Answer(
                302, headers={"Set-Cookie": f"a=1; Expires=Wed, 1 Jan 2031, SID={token}; x"}
            ),
            lambda token: Answer(302, headers={"Location": "/login"}),
        ),
    ),
    "a query parameter, and a code in a 200": (
        {"token": "$.sid", "send_query": {"s": "{{token}}"}, "expired": "602", "expired_at": "$.error.code"},
        (
            lambda request: request.query["s"],
            lambda token: {"sid": token},
            lambda _: {"error": {"code": 602}},
        ),
    ),
}


@pytest.mark.parametrize("kind", KINDS_OF_SESSION)
def test_a_load_outlives_its_session_twice_and_no_token_reaches_the_disk(kind, home, tmp_path):
    options, behaviour = KINDS_OF_SESSION[kind]
    sessions = Sessions(*behaviour)
    login = {"url": "/login", "username": "loader", "password": 'pa&ss"word', **options}
    with Server(sessions) as server:
        summary = load({"url": server.url, "login": login}).run()
    orchestrate.write_report(summary.run, tmp_path / "report.html")

    assert (summary.status, "".join(sessions.stored), len(sessions.tokens)) == ("succeeded", "abcdef", 3)
    written = everything_under(home) + everything_under(tmp_path)
    assert [token for token in sessions.tokens if token.encode() in written] == []


def test_a_login_escapes_the_password_for_its_body():
    login = {"url": "/login", "username": "loader", "password": 'p&"w', "token": "$.token"}
    with Server({"token": "a-session"}) as server:
        for number, text in enumerate(
            ['{"p": {{password}}, "u": {{username}}}', "p={{password}}&u={{username}}"]
        ):
            load({"url": server.url, "login": {**login, "text": text}}, ids=str(number)).run()
    as_json, _, as_form, _ = server.requests
    assert (as_json.json["p"], as_json.headers["Content-Type"]) == ('p&"w', "application/json")
    assert dict(parse_qsl(as_form.text)) == {"p": 'p&"w', "u": "loader"}


def test_a_soap_session_is_renewed_on_a_named_fault_from_yaml(write, cli, home, monkeypatch):
    sessions = Sessions(
        lambda request: re.search("<sessionId>(.*)</sessionId>", request.text)[1],
        lambda token: soap(f'<loginResponse xmlns="urn:crm"><sessionId>{token}</sessionId></loginResponse>'),
        lambda token: soap_fault("INVALID_SESSION_ID", f"{token} is not valid"),
    )
    monkeypatch.setenv("CRM_PASSWORD", "a<password>")
    with Server(sessions) as server:
        flow = """
            connections:
              crm:
                url: URL
                login:
                  url: /login
                  password: {env: CRM_PASSWORD}
                  text: >-
                    <e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>
                    <login><password>{{password}}</password></login></e:Body></e:Envelope>
                  token: //*:sessionId
                  send_soap_header: <SessionHeader><sessionId>{{token}}</sessionId></SessionHeader>
                  expired: INVALID_SESSION_ID
            steps:
              - loop: Load
                items: "['a', 'b', 'c', 'd', 'e']"
                steps:
                  - soap: Put
                    text: <put><id>{{item}}</id></put>
            """
        done = cli("run", write("flow.yaml", flow.replace("URL", server.url)), "--json")

    assert (done.loop["accepted"], "".join(sessions.stored)) == (5, "abcde")
    assert "<password>a&lt;password&gt;</password>" in server.requests[0].text
    assert not any(token.encode() in everything_under(home) for token in sessions.tokens)


def test_a_resumed_run_logs_in_anew():
    sessions = Sessions(bearer, lambda token: {"token": token}, lambda _: 401)
    with Server(sessions, sessions, 403, sessions) as server:
        flow = load({"url": server.url, "login": {"url": "/login", "token": "$.token"}}, ids="ab")
        first = flow.run()
        sessions.tokens.append("another")
        second = flow.retry(first.run)
    assert (first.status, second.status, "".join(sessions.stored)) == ("failed", "succeeded", "ab")


@pytest.mark.parametrize(
    "refusal", [401, 400, {"success": False}, soap_fault("INVALID_LOGIN", "wrong"), "<html>Sign in</html>"]
)
def test_a_refused_login_is_tried_once_and_nothing_is_sent(refusal):
    with Server(refusal) as server:
        summary = load({"url": server.url, "login": {"url": "/login", "token": "$.token"}}).run()
    assert ([request.path for request in server.requests], summary.loop("Load").not_sent) == (["/login"], 6)


def test_a_stored_record_that_mentions_the_code_is_not_sent_again():
    login = {"url": "/login", "token": "$.token", "expired": "E_SESSION"}
    with Server({"token": "a-session"}, {"note": "E_SESSION"}) as server:
        assert load({"url": server.url, "login": login}, ids="a").run().status == "succeeded"
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("sign_in", "message"),
    [
        ({"login": {"url": "/in", "token": "$.t", "text": "p={{pasword}}"}}, 'reads "pasword"'),
        ({"login": {"url": "/in", "token": "$.t", "secrets": {"key": "k"}}}, 'no template reads "key"'),
        ({"login": {"url": "/in", "token": "$.t", "send_headers": {"X": "{{id}}"}}}, "must read"),
        ({"login": {"url": "/in", "token": "$.t"}, "token": "t"}, "exclude each other"),
        ({"oauth": {"client_id": "c"}}, "give client_secret"),
        ({"oauth": {"client_id": "c", "client_secret": "s", "subject": "u"}}, "does not use subject"),
        ({"oauth": {"client_id": "c", "grant": "jwt_bearer"}}, "give one of private_key"),
    ],
)
def test_a_sign_in_that_cannot_work_is_refused_as_the_flow_is_built(sign_in, message):
    with pytest.raises(FlowError, match=message):
        load({"url": "http://127.0.0.1:1", **sign_in})


def test_client_credentials_are_form_encoded_in_the_header_or_go_in_the_body():
    oauth = {"client_id": "my:app", "client_secret": "s+cr/t=", "scope": "read write"}
    with Server({"access_token": "access-token"}) as server:
        for ids, where in (("a", "basic"), ("b", "body")):
            given = {**oauth, "token_url": f"{server.url}/token", "client_auth": where}
            assert load({"url": server.url, "oauth": given}, ids).run().status == "succeeded"
    in_header, call, in_body, _ = server.requests
    halves = base64.b64decode(in_header.headers["Authorization"].split()[1]).decode().split(":")
    assert [unquote_plus(half) for half in halves] == ["my:app", "s+cr/t="]
    assert dict(parse_qsl(in_header.text)) == {"grant_type": "client_credentials", "scope": "read write"}
    assert dict(parse_qsl(in_body.text)) == {"grant_type": "client_credentials", **oauth}
    assert (bearer(call), in_body.headers["Authorization"]) == ("access-token", None)


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("algorithm", ["RS256", "PS384", "ES512"])
def test_a_jwt_is_signed_with_the_key_and_is_masked_in_a_refusal(write, algorithm):
    is_elliptic = algorithm == "ES512"
    key = ec.generate_private_key(ec.SECP521R1()) if is_elliptic else rsa.generate_private_key(65537, 2048)
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    oauth = {
        "client_id": "app",
        "subject": "loader",
        "algorithm": algorithm.lower(),
        "private_key_file": write("k.pem", key.private_bytes(*pem)),
    }
    with Server({"access_token": "access-token"}, 200, lambda request: Answer(400, request.text)) as server:
        connection = {"url": server.url, "oauth": {**oauth, "token_url": f"{server.url}/token"}}
        accepted, refused = load(connection, "a").run(), load(connection, "b").run()

    form = dict(parse_qsl(server.requests[0].text))
    public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
    claims = jwt.decode(
        form["assertion"], jwt.PyJWK(public, algorithm), [algorithm], audience=f"{server.url}/token"
    )
    assert (accepted.status, claims["iss"], claims["sub"]) == ("succeeded", "app", "loader")
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    assert "assertion=***" in refused.errors[0].message


def test_a_key_that_cannot_sign_stops_the_run_before_any_call():
    with Server() as server:
        oauth = {"client_id": "app", "private_key": "not a key", "token_url": server.url}
        summary = load({"url": server.url, "oauth": oauth}).run()
    assert ("cannot sign with RS256" in summary.errors[0].message, server.requests) == (True, [])


def test_a_rotated_refresh_token_serves_the_next_run_and_is_kept_outside_the_ledger(home):
    issued = ["first-refresh-token"]

    def rotating(request):
        if request.path != "/token":
            return 200
        if dict(parse_qsl(request.text))["refresh_token"] != issued[-1]:
            return Answer(400, {"error": "invalid_grant"})
        issued.append(f"refresh-{os.urandom(8).hex()}")
        return {"access_token": "access-token", "refresh_token": issued[-1]}

    with Server(rotating) as server:
        oauth = {"client_id": "app", "client_secret": "secret", "token_url": f"{server.url}/token"}

        def run(ids, token):
            return load({"url": server.url, "oauth": {**oauth, "refresh_token": token}}, ids).run().status

        assert [run(ids, issued[0]) for ids in "abc"] == ["succeeded"] * 3
        (kept,) = (path for path in Path(os.environ["ORCHESTRATE_TOKENS"]).iterdir() if not path.suffix)
        assert (kept.read_text(), kept.stat().st_mode & 0o777) == (issued[-1], 0o600)
        issued.append("issued-by-an-administrator")
        assert run("d", issued[-1]) == "succeeded"
    assert not any(token.encode() in everything_under(home) for token in issued)


def test_a_function_signs_each_attempt_as_it_leaves():
    attempts = iter(range(9))

    def signature(number, body):
        return hmac.new(b"key", f"{number}".encode() + body, hashlib.sha256).hexdigest()

    def sign(request):
        number = next(attempts)
        return {"X-Nonce": str(number), "X-Signature": signature(number, request.body)}

    with Server(Answer(429, headers={"Retry-After": "0"}), soap("<ok/>")) as server:
        summary = load({"url": server.url, "auth": sign}, "a", Soap("Put", text="<put/>")).run()
    assert summary.status == "succeeded"
    signed = [request.headers["X-Signature"] for request in server.requests]
    assert signed == [signature(number, server.requests[0].body) for number in (0, 1)]


@pytest.mark.parametrize("sign", [lambda request: 1 / 0, lambda request: None, lambda request: {"X": 1}])
def test_records_that_a_function_fails_to_sign_are_not_sent(sign):
    with Server() as server:
        summary = load({"url": server.url, "auth": sign}).run()
    assert (summary.status, summary.loop("Load").not_sent, server.requests) == ("failed", 6, [])


def test_a_refusal_that_overtakes_a_success_does_not_end_a_session_for_good():
    sessions = Sessions(bearer, lambda token: {"token": token}, lambda _: Answer(401))
    turn = threading.Lock()

    def slow_to_succeed(request):
        with turn:
            answer = sessions(request)
        time.sleep(0.1 if isinstance(answer, dict) and "session" in answer else 0)
        return answer

    with Server(slow_to_succeed) as server:
        connection = {"url": server.url, "login": {"url": "/login", "token": "$.token"}}
        summary = load(connection, ids="abcdefgh", concurrency=8).run()
    assert (summary.status, sorted("".join(sessions.stored))) == ("succeeded", [*"abcdefgh"])


@pytest.mark.parametrize(("at", "accepted"), [({}, 2), ({"expired_at": "$.code"}, 6)])
def test_an_expiry_code_in_a_success_is_never_taken_for_acceptance(at, accepted):
    sessions = Sessions(bearer, lambda token: {"token": token}, lambda _: {"code": "ENDED"})
    login = {"url": "/login", "token": "$.token", "expired": "ENDED", **at}
    with Server(sessions) as server:
        summary = load({"url": server.url, "login": login}).run()
    assert summary.loop("Load").accepted == len("".join(sessions.stored)) == accepted
    assert at or "expired_at" in summary.errors[-1].message


def test_a_signing_function_may_be_async():
    async def sign(request):
        return {"X-Signature": str(len(request.body))}

    with Server() as server:
        load({"url": server.url, "auth": sign}, ids="a").run()
    assert server.requests[0].headers["X-Signature"] == "12"


def test_a_new_session_costs_none_of_a_calls_attempts():
    sessions = Sessions(bearer, lambda token: {"token": token}, lambda _: Answer(401))
    with Server(sessions) as server:
        summary = load({"url": server.url, "login": {"url": "/login", "token": "$.token"}, "retry": 1}).run()
    assert (summary.status, "".join(sessions.stored)) == ("succeeded", "abcdef")


@pytest.mark.parametrize("account", ["login user", "login key", "jwt subject", "refresh token"])
def test_records_that_went_to_another_account_are_not_skipped(account):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with Server({"access_token": "a-token-1234"}) as server:

        def run(who, password):
            call = {"url": "/login", "token": "$.access_token"}
            client = {"token_url": server.url, "client_id": "us"}
            sign_in = {
                "login user": {"login": call | {"username": who, "password": password}},
                "login key": {"login": call | {"secrets": {"key": who}, "text": "key={{key}}"}},
                "jwt subject": {"oauth": client | {"private_key": key.decode(), "subject": who}},
                "refresh token": {"oauth": client | {"client_secret": password, "refresh_token": who}},
            }
            return load(
                {"url": server.url, **sign_in[account]}, "a", key="item.id", skip_delivered=True
            ).run()

        first, again, other = run("of-acme", "first"), run("of-acme", "second"), run("of-globex", "second")
    assert (first.loops[0].accepted, again.loops[0].filtered, other.status) == (1, 1, "invalid")
    assert "the account" in other.errors[0].message


def test_a_new_refresh_token_for_one_tenant_is_the_same_account():
    with Server({"access_token": "a-token-1234"}) as server:
        url, client = f"{server.url}/ccx/service/acme", {"client_id": "us", "client_secret": "our-secret"}
        connections = [{"url": url, "oauth": client | {"refresh_token": each}} for each in ("one", "two")]
        loops = [load(each, "a", key="item.id", skip_delivered=True).run().loops[0] for each in connections]
    assert (loops[0].accepted, loops[1].filtered) == (1, 1)
