"""Resume, retry, settle, and the guard against sending twice."""

import pytest
from loads import ids, messages, posting, records, sent, tally
from servers import DROP, Answer, Server

import orchestrate as o

RESULTS = {"items": "$[*]", "rejected": "item.bad"}


class Picky:
    """Refuses single records for as long as they are listed."""

    def __init__(self, *bad):
        self.bad, self.stored = set(bad), []

    def __call__(self, request):
        self.stored += [n for n in ids(request) if n not in self.bad]
        return [{"bad": n in self.bad} for n in ids(request)]


def test_one_failed_batch_in_a_hundred_is_retried_with_one_request():
    with Server(*[200] * 41, 400, 200) as server:
        flow = posting(server, 200, 2, on_failure="continue")
        first = flow.run()
        again = flow.retry(first.run)
    assert (first.status, again.status, tally(again)) == ("failed", "succeeded", {"accepted": 200})
    assert sent(server)[100:] == [[83, 84]]


def test_resume_sends_what_was_never_started_and_not_what_was_rejected():
    with Server(200, 400, 200) as server:
        flow = posting(server, 8, 2)
        resumed = flow.resume(flow.run().run)
    assert sent(server) == [[1, 2], [3, 4], [5, 6], [7, 8]]
    assert (resumed.status, tally(resumed)) == ("failed", {"accepted": 6, "rejected": 2})


def test_the_steps_after_a_loop_wait_until_its_failures_are_mended():
    committed = []
    with Server(400, 200) as server:
        flow = posting(server, 4, 2)
        flow.steps.append(o.Python("Commit", function=lambda: committed.append(True)))
        run = flow.run().run
        flow.resume(run)
        assert committed == []
        flow.retry(run)
        assert flow.resume(run).status == "succeeded"
    assert committed == [True]


def test_retry_sends_only_the_rejected_records_of_a_batch():
    with Server(picky := Picky(2, 5, 6)) as server:
        flow = posting(server, 6, 3, {"results": RESULTS}, on_failure="continue")
        run = flow.run().run
        picky.bad = {6}
        assert tally(flow.retry(run)) == {"accepted": 5, "rejected": 1}
        picky.bad = set()
        assert tally(flow.retry(run)) == {"accepted": 6}
    assert sent(server)[2:] == [[2], [5, 6], [6]]
    assert sorted(picky.stored) == [1, 2, 3, 4, 5, 6]


def test_retry_of_one_batch_leaves_the_others():
    with Server(400, 400, 200) as server:
        flow = posting(server, 8, 2, tolerate={"batches": 1})
        summary = flow.retry(flow.run().run, batch=2)
    assert sent(server)[2:] == [[3, 4]]
    assert tally(summary) == {"accepted": 2, "rejected": 2, "not_sent": 4}


def test_retry_after_halving_sends_only_the_bad_record():
    bad = {3}
    with Server(lambda request: 400 if bad & set(ids(request)) else 200) as server:
        flow = posting(server, 4, 4, halve=True)
        run = flow.run().run
        bad.clear()
        before = len(server.requests)
        summary = flow.retry(run)
    assert (sent(server)[before:], summary.status) == ([[3]], "succeeded")


def test_retry_repeats_no_write_of_the_body_that_took_the_record():
    first, second = Picky(1), Picky(2)
    with Server(first) as one, Server(second) as two:
        steps = [o.Http(f"To{n}", url=s.url, body="batch", results=RESULTS) for n, s in enumerate((one, two))]
        flow = o.Flow("load", steps=[o.BatchLoop("Load", items=records(1, 2, 3), steps=steps)])
        run = flow.run().run
        first.bad = second.bad = set()
        summary = flow.retry(run)
    assert (sent(one), sent(two)) == ([[1, 2, 3], [1]], [[1, 2, 3], [2]])
    assert tally(summary) == {"accepted": 3}


def test_unknown_records_are_settled_one_by_one():
    with Server(DROP, 200) as server:
        flow = posting(server, 3, 3, key="item.id")
        stored = o.Run(flow.run().run)
        assert [record.key for record in stored.records("unknown")] == ["1", "2", "3"]
        assert stored.settle(delivered=False, records=[2]) == 1
        assert tally(flow.resume(stored.id)) == {"accepted": 1, "unknown": 2}
        assert stored.settle(delivered=True) == 2
        summary = flow.resume(stored.id)
    assert (sent(server), summary.status) == ([[1, 2, 3], [2]], "succeeded")
    assert [record.known_by.split()[0] for record in stored.records()] == ["settled", "reply", "settled"]


def test_a_lookup_settles_unknown_records():
    def answer(request):
        if request.method == "GET":
            return 200 if request.path.endswith("/1") else 404
        return DROP if len(ids(request)) > 1 else 200

    with Server(answer) as server:
        post = {"lookup": {"url": "/records/{{key}}"}, "lookup_after": 0}
        flow = posting(server, 2, 2, post, key="item.id")
        summary = flow.resume(flow.run().run)
    assert [ids(request) for request in server.requests if request.method == "POST"] == [[1, 2], [2]]
    assert tally(summary) == {"accepted": 2}


@pytest.mark.parametrize("policy", ["skip_unchanged", "resend_delivered"])
def test_a_lookup_does_not_take_a_lost_update_for_delivered(policy):
    def paying(server, *pay):
        step = o.Http("Post", url=server.url, body="batch", lookup={"url": "/records/{{key}}"})
        items = [{"id": id, "pay": amount} for id, amount in enumerate(pay, 1)]
        load = o.BatchLoop("Load", items=items, key="item.id", steps=[step], **{policy: True})
        return o.Flow("load", steps=[load])

    with Server(200, DROP, 200) as server:
        paying(server, 100).run().raise_for_status()
        flow = paying(server, 150, 200)
        summary = flow.resume(flow.run().run)
    assert [row.outcome for row in o.Run(summary.run).records()] == ["unknown", "accepted"]
    assert [warning.code for warning in summary.warnings] == ["lookup_of_update"]


def test_a_lookup_that_finds_nothing_too_soon_sends_nothing():
    with Server(DROP, 404) as server:
        flow = posting(server, 2, 2, {"lookup": {"url": "/records/{{key}}"}}, key="item.id")
        summary = flow.resume(flow.run().run)
    assert (tally(summary), summary.requests) == ({"unknown": 2}, 1)
    assert [warning.code for warning in summary.warnings] == ["lookup_too_soon"]


@pytest.mark.parametrize("answer", [200, DROP])
def test_a_new_run_that_would_repeat_a_batch_is_refused_before_it_sends(answer):
    with Server(400, answer, 200) as server:
        earlier = posting(server, 4, 2, on_failure="continue").run()
        refused = posting(server, 4, 2).run()
        assert (refused.status, len(server.requests)) == ("invalid", 2)
        assert f"orchestrate resume {earlier.run}" in messages(refused)
        assert posting(server, 4, 2).run(again=True).status == "succeeded"


def test_what_was_wholly_rejected_may_be_sent_by_a_new_run():
    with Server(400, 200) as server:
        statuses = [posting(server, 2, 2).run().status for _ in range(2)]
    assert statuses == ["failed", "succeeded"]


def test_a_batch_that_was_delivered_in_halves_is_not_sent_whole_again():
    with Server(400, 200) as server:
        statuses = [posting(server, 4, 4, halve=True).run().status for _ in range(2)]
    assert statuses == ["succeeded", "invalid"]


def test_a_timestamp_in_the_header_does_not_make_a_batch_new():
    fold = {"header": '{"at": "{{zoneddatetime.now()}}", "rows": [', "footer": "]}"}
    with Server() as server:
        statuses = [posting(server, 2, 2, fold=fold).run().status for _ in range(2)]
    assert statuses == ["succeeded", "invalid"]


def test_records_that_an_earlier_run_delivered_are_held_back_by_key():
    with Server(picky := Picky(2)) as server:
        options = {"key": "item.id", "skip_delivered": True, "on_failure": "continue"}
        posting(server, 4, 2, {"results": RESULTS}, **options).run()
        picky.bad = set()
        summary = posting(server, 6, 2, {"results": RESULTS}, **options).run()
    assert sent(server)[2:] == [[2], [5, 6]]
    assert (summary.status, tally(summary)) == ("succeeded", {"filtered": 3, "accepted": 3})
    assert (summary.warnings, [note.code for note in summary.notes]) == ([], ["held_back"])


def test_a_keyed_record_is_not_sent_again_in_another_batch_unless_that_is_meant():
    with Server() as server:
        posting(server, 3, 3, key="item.id").run()
        refused = posting(server, 4, 4, key="item.id").run()
        assert (refused.status, "skip_delivered" in messages(refused)) == ("invalid", True)
        posting(server, 4, 4, key="item.id", resend_delivered=True).run()
    assert sent(server) == [[1, 2, 3], [1, 2, 3, 4]]


def test_a_changed_flow_is_not_resumed():
    with Server(400) as server:
        run = posting(server, 4, 2).run().run
        summary = posting(server, 4, 3).resume(run)
    assert (summary.status, len(server.requests)) == ("invalid", 1)
    assert "the flow has changed" in messages(summary)


def test_a_resumed_run_reads_its_remote_source_from_the_snapshot():
    with Server({"rows": records(1, 2, 3)}) as source, Server(200, 400, 200) as server:
        post = o.Http("Post", url=server.url, body="batch")
        load = o.BatchLoop("Load", items='data.Get.response.iterator("$.rows[*]")', size=1, steps=[post])
        flow = o.Flow("load", steps=[o.Http("Get", url=source.url), load])
        run = flow.run().run
        source.script = [{"rows": records(7)}]
        summary = flow.retry(run)
    assert (len(source.requests), sent(server), summary.status) == (1, [[1], [2], [2], [3]], "succeeded")


@pytest.mark.parametrize("batch", [None, 2])
def test_a_cancelled_batch_is_sent_only_by_a_retry_of_it_or_of_the_whole_run(batch):
    class Cancelling(o.Observer):
        def started(self, run):
            self.run = run

        def working(self, loop, done, total):
            if done == 1:
                o.Run(self.run).cancel(batch=2)

    with Server() as server:
        flow = posting(server, 6, 2)
        first = flow.run(observer=Cancelling())
        for summary in (first, flow.resume(first.run), flow.retry(first.run, batch=1)):
            assert (summary.status, tally(summary)) == ("failed", {"accepted": 4, "not_sent": 2})
        assert flow.retry(first.run, batch=batch).status == "succeeded"
    assert sent(server) == [[1, 2], [5, 6], [3, 4]]


def test_a_cancelled_run_lets_the_request_in_flight_finish():
    def cancelling(request):
        o.Run("last").cancel()
        return Answer(200)

    with Server(cancelling, 200) as server:
        flow = posting(server, 6, 2)
        first = flow.run()
        assert (first.status, tally(first)) == ("failed", {"accepted": 2, "not_sent": 4})
        assert flow.resume(first.run).status == "invalid"
        assert tally(flow.retry(first.run)) == {"accepted": 6}


def test_the_evidence_comes_as_a_frame():
    with Server(200, 400) as server:
        frame = o.Run(posting(server, 3, 2, key="item.id").run().run).frame()
    assert frame.select("record", "key", "batch", "outcome").rows() == [
        (1, "1", 1, "accepted"),
        (2, "2", 1, "accepted"),
        (3, "3", 2, "rejected"),
    ]


def test_the_reject_file_never_replaces_the_source(write):
    source = write("people.csv", "id\n1\n")
    with Server(400) as server:
        load = o.BatchLoop("Load", items=o.read(source), steps=[o.Http("Post", url=server.url, body="batch")])
        summary = o.Flow("load", steps=[load]).run(rejects=source)
    assert (summary.status, server.requests, source.read_text()) == ("invalid", [], "id\n1\n")
