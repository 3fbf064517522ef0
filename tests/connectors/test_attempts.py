"""What one attempt comes to, for everything that a server or the network can do."""

import gzip
import select
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress

import pytest
import trustme
from servers import DROP, STALL, Answer, Server, soap, soap_fault, unused_url

from orchestrate.connectors import Client, Connection, Pacer, Request, Retry, SoapCall, Verdict
from orchestrate.errors import FlowError, InputError

PAGE = "<!DOCTYPE html><html><head><title>Down for maintenance</title></head><body>…</body></html>"
WD = 'xmlns:wd="urn:com.workday/bsvc"'


def post(url, call=None, body=b"<a/>", clock=None, **options):
    return Client(Connection(url=url, **options), clock).attempt(Request("POST", url, {}, body, call))


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (200, Verdict.DELIVERED),
        (204, Verdict.DELIVERED),
        (Answer(200, []), Verdict.DELIVERED),
        (Answer(200, "stored", {"Content-Type": "text/html"}), Verdict.DELIVERED),
        (429, Verdict.TRY_AGAIN),
        (Answer(503, headers={"Retry-After": "soon"}), Verdict.TRY_AGAIN),
        (401, Verdict.SIGN_IN),
        (403, Verdict.SIGN_IN),
        *[(status, Verdict.REJECTED) for status in (400, 404, 409, 413, 422)],
        *[(status, Verdict.UNKNOWN) for status in (500, 502, 503, 504)],
        *[(Answer(status, headers={"Location": "/new"}), Verdict.UNKNOWN) for status in (301, 303, 307)],
        (Answer(200, PAGE), Verdict.UNKNOWN),
        (DROP, Verdict.UNKNOWN),
        (Answer(200, "cut", {"Content-Length": 99}, hang_up=True), Verdict.UNKNOWN),
        (Answer(200, "not gzip", {"Content-Encoding": "gzip"}), Verdict.UNKNOWN),
        (soap_fault("Client", "Bad date", status=200), Verdict.REJECTED),
    ],
)
def test_a_write_is_sent_once_and_classified(answer, verdict):
    with Server(answer) as server:
        assert post(server.url).verdict is verdict
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (soap("<Done/>"), Verdict.DELIVERED),
        (Answer(200, '\n<?xml version="1.0"?>' + soap("<Done/>").body), Verdict.DELIVERED),
        (soap("<Fault>of the application's own</Fault>"), Verdict.DELIVERED),
        (soap_fault("Client.validationError", "The worker is not authorized to work."), Verdict.REJECTED),
        (soap_fault("MustUnderstand", "What is this header?"), Verdict.REJECTED),
        (soap_fault("Client.authenticationError", "invalid username or password"), Verdict.SIGN_IN),
        (soap_fault("FailedAuthentication", "No."), Verdict.SIGN_IN),
        (soap_fault("Server.processingError", "The task submitted is not authorized."), Verdict.SIGN_IN),
        (soap_fault("Server.processingError", "Out of memory."), Verdict.UNKNOWN),
        (soap_fault("Server", "Out of memory.", status=200), Verdict.UNKNOWN),
        (Answer(500, "Internal error"), Verdict.UNKNOWN),
        (Answer(200, PAGE), Verdict.UNKNOWN),
        (Answer(200, "<Done/>"), Verdict.UNKNOWN),
        (Answer(200, soap("<Done/>").body[:-10]), Verdict.UNKNOWN),
        (202, Verdict.UNKNOWN),
    ],
)
def test_a_soap_call_is_classified_by_its_body(answer, verdict):
    with Server(answer) as server:
        assert post(server.url, SoapCall()).verdict is verdict


def test_a_one_way_operation_needs_no_envelope_in_reply():
    with Server(202) as server:
        assert post(server.url, SoapCall(one_way=True)).verdict is Verdict.DELIVERED


def test_a_receipt_that_names_no_import_is_unknown():
    with Server(soap(f"<wd:Put_Import_Process_Response {WD}/>")) as server:
        attempt = post(server.url, SoapCall(), f"<wd:Import_Applicant_Request {WD}/>".encode())
    assert attempt.verdict is Verdict.UNKNOWN


@pytest.mark.parametrize("status", [500, 200])
def test_a_validation_fault_keeps_its_code_and_every_message(status):
    errors = "".join(f"<Validation_Error><Message>{m}</Message></Validation_Error>" for m in ("Date", "Name"))
    with Server(soap_fault("Client.validationError", "Invalid.", errors, status)) as server:
        attempt = post(server.url, SoapCall())
    assert attempt.verdict is Verdict.REJECTED
    assert attempt.fault == ("Client.validationError", "Invalid.", ("Date", "Name"))
    assert attempt.message == "SOAP fault Client.validationError: Invalid. | Date | Name"


def test_a_message_is_short_and_holds_the_servers_words_and_the_fix():
    with Server(Answer(413, "Too big.\n" + "x" * 5000), Answer(503, PAGE)) as server:
        too_big, down = post(server.url).message, post(server.url).message
    assert too_big.startswith("HTTP 413: Too big. xxx")
    assert too_big.endswith("lower size or max_bytes.")
    assert len(too_big) < 400
    assert down.startswith("HTTP 503: Down for maintenance.")


def test_no_connection_may_be_tried_again():
    attempt = post(unused_url())
    assert attempt.verdict is Verdict.TRY_AGAIN
    assert "Nothing was sent" in attempt.message


@pytest.mark.parametrize("answer", [STALL, Answer(200, "x" * 5000, drip=0.02)])
def test_the_timeout_bounds_the_whole_reply(answer):
    with Server(answer) as server:
        attempt = post(server.url, timeout="200ms")
    assert attempt.verdict is Verdict.UNKNOWN
    assert "timeout of 0.2 s" in attempt.message


def test_a_drop_on_a_reused_connection_is_unknown_and_not_resent():
    with Server(200, DROP, 200) as server, closing(Client(Connection(server.url))) as client:
        verdicts = [client.attempt(Request("PUT", server.url, {}, b"1")).verdict for _ in range(2)]
    assert verdicts == [Verdict.DELIVERED, Verdict.UNKNOWN]
    first, second = server.requests
    assert first.port == second.port


def test_a_connection_that_the_server_closed_while_idle_is_replaced():
    with Server(Answer(hang_up=True), 200) as server:
        client, request = Client(Connection(server.url)), Request("POST", server.url, {}, b"1")
        client.attempt(request)
        server.hung_up.wait(5)
        assert client.attempt(request).verdict is Verdict.DELIVERED


def test_a_server_that_went_away_between_requests_got_nothing():
    with Server() as server:
        client, request = Client(Connection(server.url)), Request("POST", server.url, {}, b"1")
        client.attempt(request)
    assert client.attempt(request).verdict is Verdict.TRY_AGAIN


def test_a_reply_is_bounded_after_decompression():
    with Server(Answer(200, gzip.compress(b"0" * 5_000_000), {"Content-Encoding": "gzip"})) as server:
        attempt = post(server.url, max_reply_bytes=100_000)
    assert attempt.verdict is Verdict.UNKNOWN
    assert "max_reply_bytes (100,000)" in attempt.message


def test_a_reply_is_read_in_its_stated_charset():
    with Server(Answer(200, b"Zo\xeb", {"Content-Type": "text/csv; charset=windows-1252"})) as server:
        document = post(server.url).reply.document
    assert (document.format, document.text) == ("csv", "Zoë")


def test_a_get_follows_redirects_but_not_to_a_sign_in_page():
    moved = Answer(302, headers={"Location": "/new"})
    with Server(moved, {"id": 1}, moved, PAGE) as server:
        client, request = Client(Connection(server.url)), Request("GET", server.url)
        assert client.attempt(request).reply.document["id"] == 1
        assert client.attempt(request).verdict is Verdict.UNKNOWN


@pytest.mark.parametrize("afterwards", [404, 429])
def test_a_redirected_get_that_writes_is_unknown(afterwards):
    with Server(Answer(302, headers={"Location": "/done"}), afterwards) as server:
        attempt = Client(Connection(server.url)).attempt(Request("GET", server.url, follows_redirects=False))
    assert (attempt.verdict, len(server.requests)) == (Verdict.UNKNOWN, 1)


@pytest.mark.parametrize(
    ("operation", "verdict"),
    [
        ("Import_Applicant", Verdict.DELIVERED),
        ("Get_Workers", Verdict.DELIVERED),
        ("Put_Fund", Verdict.UNKNOWN),
    ],
)
def test_a_write_that_may_ignore_the_validate_only_header_is_unknown(operation, verdict):
    body = f"<wd:{operation}_Request {WD}/>".encode()
    with Server(soap("<Done/>")) as server:
        request = Request("POST", server.url, {"X-Validate-Only": "1"}, body, SoapCall())
        assert Client(Connection(server.url)).attempt(request).verdict is verdict


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return authority


def tls_for(authority, host="127.0.0.1"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(context)
    return context


def test_an_untrusted_certificate_stops_the_run_with_nothing_sent(authority, tmp_path):
    with Server(tls=tls_for(authority)) as server:
        refused = post(server.url)
        assert (refused.verdict, server.requests) == (Verdict.SIGN_IN, [])
        assert "ca_bundle" in refused.message
        assert post(server.url, ca_bundle=tmp_path / "ca.pem").verdict is Verdict.DELIVERED


def test_a_certificate_for_another_host_is_refused(authority, tmp_path):
    with Server(tls=tls_for(authority, "other.example")) as server:
        assert post(server.url, ca_bundle=tmp_path / "ca.pem").verdict is Verdict.SIGN_IN
    assert server.requests == []


@pytest.mark.parametrize("answer", [DROP, Answer(200, "x" * 5000, drip=0.02)])
def test_trouble_after_sending_over_tls_is_unknown(authority, tmp_path, answer):
    with Server(answer, tls=tls_for(authority)) as server:
        assert post(server.url, ca_bundle=tmp_path / "ca.pem", timeout=0.5).verdict is Verdict.UNKNOWN


def test_a_client_certificate_is_shown(authority, tmp_path):
    context = tls_for(authority)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(context)
    authority.issue_cert("me.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")
    with Server(tls=context) as server:
        assert post(server.url, ca_bundle=tmp_path / "ca.pem").verdict is not Verdict.DELIVERED
        shown = post(server.url, ca_bundle=tmp_path / "ca.pem", client_cert=tmp_path / "me.pem")
    assert (shown.verdict, len(server.requests)) == (Verdict.DELIVERED, 1)


def test_a_missing_ca_bundle_is_named(tmp_path):
    with pytest.raises(FlowError, match=r"none\.pem cannot be used for TLS"):
        post(unused_url().replace("http", "https"), ca_bundle=tmp_path / "none.pem")


@pytest.mark.parametrize(
    ("scheme", "answer", "verdict"),
    [
        ("http", 200, Verdict.DELIVERED),
        ("http", DROP, Verdict.UNKNOWN),
        ("http", 407, Verdict.SIGN_IN),
        ("https", DROP, Verdict.TRY_AGAIN),
        ("https", 502, Verdict.TRY_AGAIN),
        ("https", 407, Verdict.SIGN_IN),
    ],
)
def test_a_tunnel_that_never_opened_sent_nothing(scheme, answer, verdict):
    with Server(answer) as proxy:
        assert post(unused_url().replace("http", scheme), proxy=proxy.url).verdict is verdict
    assert [request.method for request in proxy.requests] == ["POST" if scheme == "http" else "CONNECT"]


@contextmanager
def tunnelling_proxy(tls):
    def tunnel():
        near = listener.accept()[0]
        with suppress(OSError), tls.wrap_socket(near, server_side=True) if tls else near as near:
            host, port = near.recv(4096).split()[1].split(b":")
            with socket.create_connection((host.decode(), int(port))) as far:
                near.sendall(b"HTTP/1.1 200 Open\r\n\r\n")
                while piece := (source := select.select([near, far], [], [])[0][0]).recv(1 << 20):
                    (far if source is near else near).sendall(piece)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tunnel, daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("proxy_has_tls", [False, True])
def test_large_bodies_and_the_timeout_pass_through_a_tunnel(authority, tmp_path, proxy_has_tls):
    body = b"<a>%b</a>" % (bytes(range(97, 123)) * 300_000)
    with (
        Server(Answer(200, body, delay=0.05), STALL, tls=tls_for(authority)) as server,
        tunnelling_proxy(proxy_has_tls and tls_for(authority)) as proxy,
        closing(Client(Connection(server.url, proxy=proxy, ca_bundle=tmp_path / "ca.pem"))) as client,
    ):
        whole = client.attempt(Request("POST", server.url, {}, body))
        stalled = client.attempt(Request("POST", server.url, {}, b"<a/>"), timeout=0.2)
    assert (server.requests[0].body == body, whole.reply.body == body) == (True, True)
    assert (stalled.verdict, "timeout of 0.2 s" in stalled.message) == (Verdict.UNKNOWN, True)


def test_interim_replies_without_end_reach_the_timeout():
    def flood():
        with suppress(OSError), listener.accept()[0] as line:
            while True:
                line.sendall(b"HTTP/1.1 102 Processing\r\n\r\n" * 10_000)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=flood, daemon=True).start()
        attempt = post(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=0.1)
    assert (attempt.verdict, "timeout of 0.1 s" in attempt.message) == (Verdict.UNKNOWN, True)


def test_the_environments_proxy_is_not_used_for_this_machine(monkeypatch):
    with Server() as proxy, Server() as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        post(server.url)
    assert (len(server.requests), proxy.requests) == (1, [])


def test_a_header_cannot_smuggle_another():
    with pytest.raises(InputError, match="line break"):
        Request("GET", unused_url(), {"X-Name": "a\r\nX-Admin: 1"})


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("30", 30),
        ("Mon, 01 Mar 2027 12:00:30 GMT", 30),
        ("Mon Mar  1 12:00:30 2027", 30),
        ("0.5", 0.5),
        *[(header, None) for header in ("Mon, 01 Mar 2027 11:00:00 GMT", "-1", "soon", "inf", "")],
    ],
)
def test_retry_after_is_read_in_every_form(clock, header, seconds):
    with Server(Answer(429, headers={"Retry-After": header})) as server:
        attempt = post(server.url, clock=clock)
    assert (attempt.verdict, attempt.retry_after) == (Verdict.TRY_AGAIN, seconds)


def test_a_wait_past_the_limit_stops_the_run_and_names_the_limit():
    with Server(Answer(429, headers={"Retry-After": "86400"})) as server:
        attempt = post(server.url)
    assert (attempt.verdict, attempt.retry_after) == (Verdict.SIGN_IN, None)
    assert "86,400 s, and max_retry_after is 3,600 s" in attempt.message


def test_backoff_grows_to_its_limit_and_gives_way_to_retry_after():
    retry = Retry(jitter=0, max_backoff="5s")
    assert [retry.delay(number, None) for number in (1, 2, 3, 4, 5000)] == [1, 2, 4, 5, 5]
    assert retry.delay(1, 700) == 700
    jittered = {Retry().delay(1, None) for _ in range(20)}
    assert len(jittered) > 1
    assert all(0.75 <= seconds <= 1 for seconds in jittered)


def test_a_pacer_spaces_turns_and_holds_everyone(clock):
    pacer = Pacer(Connection(rate_limit="120/m").rate_limit, clock)
    assert [pacer.turn(), pacer.turn()] == [0, 0.5]
    pacer.hold(30)
    pacer.hold(1)
    assert pacer.turn() == 30
    clock.sleep(30)
    assert pacer.turn() == 0


def test_importing_the_package_loads_no_network_library():
    code = "import sys, orchestrate.connectors; print({'requests', 'urllib3', 'zeep'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
