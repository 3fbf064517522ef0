"""The table of outcomes, and what the failure policy makes of it."""

import pytest
from loads import ids, messages, posting, records, sent, tally
from servers import DROP, STALL, Answer, Server, soap_fault, unused_url

import orchestrate as o


def refusing(*bad, status=400):
    return lambda request: Answer(status, "no") if set(bad) & set(ids(request)) else 200


def test_an_empty_reply_does_not_end_the_loop():
    after = []
    with Server({"ok": True}, [], 204, {"ok": True}) as server:
        flow = posting(server, 8, 2)
        flow.steps.append(o.Python("After", function=lambda: after.append(len(server.requests))))
        summary = flow.run()
    assert (summary.status, tally(summary), after) == ("succeeded", {"accepted": 8}, [4])


def test_the_first_failed_batch_stops_new_ones():
    with Server(refusing(3)) as server:
        summary = posting(server, 6, 2).run()
    assert sent(server) == [[1, 2], [3, 4]]
    assert (summary.status, tally(summary)) == ("failed", {"accepted": 2, "rejected": 2, "not_sent": 2})
    assert [batch.outcome for batch in summary.loops[0].batches] == ["accepted", "rejected", "not_sent"]


@pytest.mark.parametrize(
    ("tolerate", "requests"), [(2, 4), (4, 5), ("20%", 4), ({"batches": 1}, 4), ({"batches": "40%"}, 5)]
)
def test_failures_are_tolerated_up_to_a_count_or_a_share(tolerate, requests):
    with Server(refusing(1, 7)) as server:
        summary = posting(server, 10, 2, tolerate=tolerate).run()
    assert (len(server.requests), summary.status) == (requests, "failed")


@pytest.mark.parametrize("trouble", [STALL, DROP, 504])
def test_a_write_with_no_usable_reply_is_unknown_and_never_resent(trouble):
    with Server(200, trouble, 200) as server:
        flow = posting(server, 6, 2, {"timeout": "300ms"}, on_failure="continue")
        first = flow.run()
        later = [flow.resume(first.run), flow.retry(first.run)]
    assert sent(server) == [[1, 2], [3, 4], [5, 6]]
    for summary in (first, *later):
        assert (summary.exit_code, tally(summary)) == (3, {"accepted": 4, "unknown": 2})


def test_a_write_that_is_safe_to_repeat_is_resent_with_the_same_body():
    with Server(200, DROP, 200) as server:
        summary = posting(server, 6, 2, {"safe_to_repeat": True}).run()
    assert sent(server) == [[1, 2], [3, 4], [3, 4], [5, 6]]
    assert tally(summary) == {"accepted": 6}


def test_a_refusal_after_a_lost_reply_leaves_the_outcome_unknown():
    with Server(DROP, 409) as server:
        summary = posting(server, 2, 2, {"safe_to_repeat": True}).run()
    assert tally(summary) == {"unknown": 2}


def test_no_connection_is_tried_five_times_and_is_then_not_sent():
    class Nowhere:
        url = unused_url()

    summary = posting(Nowhere, 4, 2).run()
    assert (summary.status, summary.requests, tally(summary)) == ("failed", 5, {"not_sent": 4})


@pytest.mark.parametrize("status", [500, 200])
def test_a_client_fault_is_rejected_at_once_with_its_messages(status):
    detail = "<e><Message>Bad date</Message></e><e><Message>Bad code</Message></e>"
    with Server(soap_fault("Client.validationError", "Invalid", detail, status)) as server:
        summary = posting(server, 2, 2).run()
    assert (len(server.requests), tally(summary)) == (1, {"rejected": 2})
    assert all(part in messages(summary) for part in ("Client.validationError", "Bad date", "Bad code"))


def test_a_refused_sign_in_stops_the_run_even_when_it_is_set_to_continue():
    with Server(401) as server:
        summary = posting(server, 6, 2, on_failure="continue").run()
    assert (len(server.requests), summary.status, tally(summary)) == (1, "failed", {"not_sent": 6})
    assert [problem.code for problem in summary.errors] == ["sign_in"]


@pytest.mark.parametrize(
    ("bad", "loop", "requests", "counts"),
    [
        ((6,), {}, ["12345678", "1234", "5678", "56", "5", "6", "78"], {"accepted": 7, "rejected": 1}),
        (
            (6,),
            {"keep_together": "if (item.id == 6) 5 else item.id"},
            ["12345678", "1234", "5678", "56", "78"],
            {"accepted": 6, "rejected": 2},
        ),
    ],
)
def test_halving_finds_the_bad_records(bad, loop, requests, counts):
    with Server(refusing(*bad, status=413)) as server:
        summary = posting(server, 8, 8, halve=True, **loop).run()
    assert ["".join(map(str, batch)) for batch in sent(server)] == requests
    assert tally(summary) == counts


def test_halving_ends_when_everything_is_refused():
    with Server(413) as server:
        summary = posting(server, 8, 8, halve=True).run()
    assert (len(server.requests), tally(summary)) == (15, {"rejected": 8})


def test_every_half_has_its_own_header_and_count():
    fold = {"header": '{"count": {{batch.count}}, "rows": [', "footer": "]}"}
    with Server(lambda request: 400 if {"id": 3} in request.json["rows"] else 200) as server:
        posting(server, 4, 4, halve=True, fold=fold).run()
    assert [(r.json["count"], len(r.json["rows"])) for r in server.requests] == [
        (n, n) for n in (4, 2, 2, 1, 1)
    ]


def test_counters_count_records_and_not_attempts():
    aggregate = {"batches": "count", "records": {"sum": "batch.count"}}
    with Server(refusing(5)) as server:
        flow = posting(
            server, 12, 8, filter="item.id % 3 != 0", halve=True, on_failure="continue", aggregate=aggregate
        )
        flow = o.Flow(
            "load",
            connections=flow.connections,
            steps=flow.steps,
            outputs={n: f"data.Load.{n}" for n in aggregate},
        )
        summary = flow.run()
    assert (summary.loops[0].read, tally(summary)) == (12, {"filtered": 4, "accepted": 7, "rejected": 1})
    assert (summary.requests, summary.outputs) == (len(server.requests), {"batches": 1, "records": 7})


RESULTS = {"items": "$[*]", "rejected": 'item.state == "bad"', "try_again": 'item.state == "later"'}


def states(**of_ids):
    def answer(request):
        return [
            {"id": n, "state": next((s for s, some in of_ids.items() if n in some), "ok")}
            for n in ids(request)
        ]

    return answer


def test_records_marked_try_again_are_resent_alone():
    with Server(states(later=(2, 5, 9)), states(later=(5,)), states()) as server:
        summary = posting(server, 10, 10, {"results": RESULTS, "retry": {"backoff": "1ms"}}).run()
    assert sent(server)[1:] == [[2, 5, 9], [5]]
    assert (summary.status, summary.requests, tally(summary)) == ("succeeded", 3, {"accepted": 10})


def test_records_that_are_always_marked_try_again_end_as_not_sent():
    with Server(states(later=(2,))) as server:
        summary = posting(server, 3, 3, {"results": RESULTS, "retry": {"backoff": "1ms"}}).run()
    assert sent(server) == [[1, 2, 3], [2], [2], [2], [2]]
    assert (summary.status, tally(summary)) == ("failed", {"accepted": 2, "not_sent": 1})


def test_one_bad_record_costs_neither_its_batch_nor_the_later_ones():
    items = [{"id": n} if n != 2 else {} for n in range(1, 11)]

    def flow(server, items, **loop):
        post = o.Http("Post", url=server.url, body="batch", results=RESULTS)
        fold = {"item": '{"id": {{item.id}}}', "format": "json"}
        return o.Flow(
            "load", steps=[o.BatchLoop("Load", items=items, size=5, fold=fold, steps=[post], **loop)]
        )

    with Server(states(bad=(4,))) as server:
        lenient = flow(server, items, skip_invalid=True, on_failure="continue").run()
    assert (lenient.status, tally(lenient)) == ("failed", {"invalid": 1, "accepted": 8, "rejected": 1})
    with Server(states(bad=(4,))) as server:
        strict = flow(server, records(*range(1, 11))).run()
    assert (len(server.requests), tally(strict)) == (1, {"accepted": 4, "rejected": 1, "not_sent": 5})


@pytest.mark.parametrize(
    ("reply", "results", "counts"),
    [
        (states(bad=(2, 4)), RESULTS, {"accepted": 3, "rejected": 2}),
        ({"success": True, "saved": 3}, {"saved": "$.saved"}, {"unknown": 5}),
        ("<html><title>Sign in</title></html>", RESULTS, {"unknown": 5}),
    ],
)
def test_status_200_does_not_hide_records_that_were_not_stored(reply, results, counts):
    with Server(reply) as server:
        summary = posting(server, 5, 5, {"results": results}).run()
    assert (len(server.requests), tally(summary)) == (1, counts)
    assert summary.status != "succeeded"


def test_a_batch_that_stops_between_two_writes_is_not_counted_as_accepted():
    with Server() as server:
        steps = [
            o.Http("Stage", url=f"{server.url}/stage", body="batch"),
            o.Assert("Check", that="data.Stage.status == 201"),
            o.Http("Commit", url=f"{server.url}/commit", body="batch"),
        ]
        summary = o.Flow("load", steps=[o.BatchLoop("Load", items=records(1, 2), steps=steps)]).run()
    assert (len(server.requests), tally(summary)) == (1, {"not_sent": 2})


@pytest.mark.parametrize(
    ("raised", "column"),
    [(o.Rejected("no"), "rejected"), (o.TryAgain("busy"), "not_sent"), (OSError("?"), "unknown")],
)
def test_a_python_write_says_its_outcome_by_what_it_raises(raised, column):
    def send(batch):
        raise raised

    step = o.Python("Send", function=send, retry={"backoff": "1ms"})
    summary = o.Flow("load", steps=[o.BatchLoop("Load", items=records(1, 2), steps=[step])]).run()
    assert tally(summary) == {column: 2}


def test_a_get_that_writes_follows_no_redirect():
    with Server(Answer(302, headers={"Location": "/done"}), 429) as server:
        summary = o.Flow("pay", steps=[o.Http("Pay", method="get", url=server.url, effect="write")]).run()
    assert (summary.status, len(server.requests)) == ("unknown", 1)


@pytest.mark.parametrize(
    "reply", [Answer(200, '{"oops', {"Content-Type": "application/json"}), Answer(207, [{"status": 400}])]
)
def test_a_good_status_with_a_reply_that_may_say_otherwise_is_unknown(reply):
    with Server(reply) as server:
        assert tally(posting(server, 2, 2).run()) == {"unknown": 2}


@pytest.mark.parametrize(
    ("answers", "requests", "outcome"),
    [([409, 409, 200], 3, "accepted"), ([409], 3, "rejected"), ([400], 1, "rejected"), ([500], 1, "unknown")],
)
def test_a_refusal_with_a_listed_status_is_tried_again_but_never_a_doubt(answers, requests, outcome):
    retry = {"attempts": 3, "backoff": "1ms", "statuses": [409, 500]}
    with Server(*answers) as server:
        summary = posting(server, 2, 2, {"retry": retry}).run()
    assert (len(server.requests), tally(summary)) == (requests, {outcome: 2})
