"""Retry-After, rate limits and tokens, on a clock that the test controls."""

import threading

import pytest
from clock import FakeClock
from loads import ids, posting, records, tally
from servers import Answer, Server

import orchestrate as o

pytestmark = pytest.mark.in_process


@pytest.mark.parametrize("header", ["30", "Mon, 01 Mar 2027 12:00:30 GMT"])
def test_retry_after_pauses_every_worker_of_the_connection(header):
    class Noticing(FakeClock):
        def sleep(self, seconds):
            handled.set()
            super().sleep(seconds)

    clock, handled, four, starts = Noticing(), threading.Event(), threading.Barrier(4), []

    def answer(request):
        starts.append(clock.elapsed)
        if len(starts) <= 4:
            four.wait(5)
            if ids(request) == [1]:
                return Answer(429, headers={"Retry-After": header})
            handled.wait(5)
        return 200

    with Server(answer) as server:
        summary = posting(server, 8, 1, concurrency=4).run(clock=clock)
    assert (len(starts), tally(summary)) == (9, {"accepted": 8})
    assert min(starts[4:]) >= 30


@pytest.mark.parametrize(("header", "least", "most"), [("0.5", 0.5, 0.6), ("-1", 0, 0.1), ("soon", 0, 0.1)])
def test_an_odd_retry_after_is_honoured_or_falls_back_to_the_backoff(header, least, most):
    clock = FakeClock()
    with Server(Answer(429, headers={"Retry-After": header}), 200) as server:
        assert posting(server, 1, 1).run(clock=clock).status == "succeeded"
    assert least <= clock.elapsed <= most


def test_a_rate_limit_spaces_a_connections_requests():
    clock, starts = FakeClock(), []
    with Server(lambda request: starts.append(round(clock.elapsed, 2)) or 200) as server:
        steps = posting(server, 3, 1).steps
        o.Flow("load", connections={"server": {"url": server.url, "rate_limit": "2/s"}}, steps=steps).run(
            clock=clock
        )
    assert starts == [0, 0.5, 1]


def with_tokens(server, tokens, count, **loop):
    oauth = {
        "token_url": tokens.url,
        "client_id": "id",
        "client_secret": "client-secret",
        "refresh_token": "refresh-me",
    }
    load = o.BatchLoop(
        "Load", items=records(*range(count)), size=1, steps=[o.Http("Post", body="batch")], **loop
    )
    return o.Flow("load", connections={"server": {"url": server.url, "oauth": oauth}}, steps=[load])


def issuing(tokens):
    return {"access_token": f"access-token-{len(tokens.requests)}", "expires_in": 600}


def test_a_token_that_expires_during_a_wait_is_renewed_before_the_retry():
    with (
        Server(lambda request: issuing(tokens)) as tokens,
        Server(200, Answer(429, headers={"Retry-After": "700"}), 200) as server,
    ):
        summary = with_tokens(server, tokens, 3).run(clock=FakeClock())
    assert [request.headers["Authorization"][-1] for request in server.requests] == list("1122")
    assert (len(tokens.requests), tally(summary)) == (2, {"accepted": 3})


def test_workers_that_are_refused_the_same_token_renew_it_once_between_them():
    four = threading.Barrier(4)

    def answer(request):
        if request.path == "/warm" or not request.headers["Authorization"].endswith("1"):
            return 200
        four.wait(5)
        return 401

    with Server(lambda request: issuing(tokens)) as tokens, Server(answer) as server:
        flow = with_tokens(server, tokens, 4, concurrency=4)
        flow.steps.insert(0, o.Http("Warm", url="warm"))
        summary = flow.run()
    assert (len(tokens.requests), tally(summary)) == (2, {"accepted": 4})


def test_a_fresh_token_that_is_refused_is_a_sign_in_failure():
    with Server(lambda request: issuing(tokens)) as tokens, Server(401) as server:
        summary = with_tokens(server, tokens, 3).run()
    assert (tally(summary), [problem.code for problem in summary.errors]) == ({"not_sent": 3}, ["sign_in"])
