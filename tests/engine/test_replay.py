"""What a resume, a retry or a second try of a pass takes from the ledger, and what it works out anew."""

import pytest
from loads import TWICE, codes, flow_to, get, ids, messages, post, records, routed, tally, writes
from servers import DROP, Answer

import orchestrate as o


def update_or_create(when):
    update, create = post("Update", body="item"), post("Create", body="item")
    return o.Branch("Which", cases=[{"when": when, "steps": [update]}], otherwise=[create])


def test_a_failed_read_that_the_flow_went_past_fails_alike_in_a_retry():
    look = get("Look", when="item.id == 1", on_error="continue")
    steps = [look, update_or_create("item.id == 1 && data.Look.isSuccess")]
    with routed(look=[404, {}], create=[200, 400, 200]) as server:
        flow = flow_to(server, o.Loop("Load", items=records(1, 2), steps=steps))
        summary = flow.retry(flow.run().run)
    assert writes(server) == [("create", 1), ("create", 2), ("create", 2)]
    assert (summary.status, tally(summary)) == ("succeeded", {"accepted": 2})


def test_a_pass_that_is_tried_again_keeps_the_case_in_which_it_wrote():
    steps = [get("Look"), update_or_create("data.Look.response.found == 1"), get("Flaky")]
    with routed(look=[{"found": 0}, {"found": 1}], flaky=[404, {}]) as server:
        summary = flow_to(server, o.Loop("Load", items=records(1), retry=TWICE, steps=steps)).run()
    assert (summary.status, writes(server)) == ("succeeded", [("create", 1)])


def test_a_branch_that_was_cut_off_runs_when_its_pass_is_tried_again():
    slow = [o.Wait("Pause", duration="300ms"), post("Lines")]
    branches = [{"name": "Quick", "steps": [get("Look")]}, {"name": "Slow", "steps": slow}]
    steps = [post("First"), o.Parallel("Both", mode="fail-fast", branches=branches), post("Commit")]
    with routed(look=[404, {}]) as server:
        summary = flow_to(server, o.BatchLoop("Load", items=records(1), retry=TWICE, steps=steps)).run()
    assert (summary.status, writes(server)) == (
        "succeeded",
        [("first", [1]), ("lines", [1]), ("commit", [1])],
    )


def test_a_while_loop_does_not_go_round_again_after_an_unknown_write():
    until_taken = o.While("Again", until="data.Post.status == 200", max_passes=5, steps=[post("Post")])
    with routed(post=[DROP, 200]) as server:
        flow = flow_to(server, o.BatchLoop("Load", items=records(1, 2), steps=[until_taken]))
        summary = flow.resume(flow.run().run)
    assert (summary.status, tally(summary), writes(server)) == ("unknown", {"unknown": 2}, [("post", [1, 2])])


def test_a_while_loop_that_writes_resumes_at_the_turn_that_was_not_sent():
    turn = post("Post", text="turn {{data.Turns.itemNumber}}")
    turns = o.While("Turns", until="data.Turns.itemNumber == 3", max_passes=5, steps=[turn])
    with routed(post=[200, 429, 429, 200]) as server:
        flow = flow_to(server, turns, outputs={"passes": "data.Turns.passes"})
        first = flow.run()
        resumed = flow.resume(first.run)
    assert [text for _, text in writes(server)] == ["turn 1", "turn 2", "turn 2", "turn 2", "turn 3"]
    assert (first.status, resumed.status, resumed.outputs) == ("failed", "succeeded", {"passes": 3})


def test_a_streaming_loop_resumes_where_it_stopped():
    load = o.BatchLoop("Load", items=records(1, 2, 3, 4, 5), size=2, stream=True, steps=[post("Post")])
    with routed(post=[200, 429, 429, 200]) as server:
        flow = flow_to(server, load)
        first = flow.run()
        resumed = flow.resume(first.run)
    assert [sent for _, sent in writes(server)] == [[1, 2], [3, 4], [3, 4], [3, 4], [5]]
    assert (first.status, tally(first)) == ("failed", {"accepted": 2, "not_sent": 2})
    assert (resumed.status, tally(resumed)) == ("succeeded", {"accepted": 5})


def test_a_streaming_loop_that_stops_sooner_than_before_keeps_its_counts():
    load = o.BatchLoop("Load", items=records(1, 2, 3, 4, 5), size=1, stream=True, steps=[post("Post")])
    with routed(post=[400, 200, 200, DROP, 400]) as server:
        flow = flow_to(server, load)
        summary = flow.retry(flow.resume(flow.run().run).run)
    assert (summary.loops[0].read, tally(summary)) == (4, {"accepted": 2, "rejected": 1, "unknown": 1})


def test_a_resume_does_not_go_past_a_failed_pass_that_a_reduce_builds_on():
    entry = post("Post", text="{{item}} opening {{data.Load.balance}}")
    balance = {"balance": {"reduce": "accumulator + item", "initial": 0}}
    with routed(post=[200, 400, 200]) as server:
        flow = flow_to(server, o.Loop("Load", items=[10, 20, 30], aggregate=balance, steps=[entry]))
        summary = flow.retry(flow.resume(flow.run().run).run)
    sent = [text for _, text in writes(server)]
    assert sent == ["10 opening 0", "20 opening 10", "20 opening 10", "30 opening 30"]
    assert summary.status == "succeeded"


def test_a_read_after_the_last_write_is_made_afresh_after_a_retry():
    stored = []
    load = o.BatchLoop("Load", items=records(1, 2, 3, 4), size=2, on_failure="continue", steps=[post("Post")])
    scripts = {
        "post": [400, lambda request: stored.extend(ids(request)) or 200],
        "count": [lambda request: {"stored": len(stored)}],
    }
    with routed(**scripts) as server:
        flow = flow_to(server, load, get("Count"), o.Assert("All", that="data.Count.response.stored == 4"))
        first = flow.run()
        again = flow.retry(first.run)
    assert "`data.Count.response.stored == 4` is false" in messages(first)
    assert (again.status, stored) == ("succeeded", [3, 4, 1, 2])


def test_a_loop_whose_filter_sees_other_values_after_a_retry_says_so():
    done = {"done": {"list": "item.id"}}
    heads = [post("Head", body="item")]
    first = o.Loop("Heads", items=records(1, 2), on_failure="continue", aggregate=done, steps=heads)
    of_those = "data.Heads.done.contains(item.id)"
    second = o.BatchLoop("Lines", items=records(1, 2), filter=of_those, steps=[post("Line")])
    with routed(head=[400, 200]) as server:
        flow = flow_to(server, first, second)
        summary = flow.retry(flow.run().run)
    assert writes(server) == [("head", 1), ("head", 2), ("line", [2]), ("head", 1)]
    assert (summary.status, codes(summary.errors)) == ("failed", ["source_changed"])


def test_a_function_of_a_reply_is_called_again_when_a_retry_gets_another_reply():
    status = o.Python("Status", effect="none", function=lambda data: data["Post"]["status"])
    steps = [post("Post", body="item", fail_on_status=False), status]
    load = o.Loop("Load", items=records(1), steps=steps, aggregate={"all": {"list": "data.Status.result"}})
    with routed(post=[400, 200]) as server:
        flow = flow_to(server, load, outputs={"statuses": "data.Load.all"})
        assert flow.retry(flow.run().run).outputs == {"statuses": [200]}


def test_the_reply_to_an_earlier_attempt_does_not_pass_for_that_of_a_settled_write():
    steps = [post("Post"), post("Link", text="{{data.Post.status}} {{data.Post.response.id}}")]
    with routed(post=[Answer(429, {"id": "BUSY"}), DROP]) as server:
        flow = flow_to(server, o.BatchLoop("Load", items=records(1), steps=steps))
        run = flow.run().run
        o.Run(run).settle(delivered=True)
        summary = flow.resume(run)
    assert (summary.status, writes(server)) == ("failed", [("post", [1]), ("post", [1])])
    assert "no reply to step Load/1/Post was recorded" in messages(summary)


def test_a_retry_that_mends_a_write_makes_no_write_of_its_handler():
    alerting = {"steps": [post("Alert", text="refused", every_run=True)]}
    load = o.BatchLoop("Load", items=records(1, 2), steps=[post("Post", on_error=alerting)])
    with routed(post=[400, 200], alert=[400, 200]) as server:
        flow = flow_to(server, load)
        summary = flow.retry(flow.retry(flow.run().run).run)
    assert writes(server) == [("post", [1, 2]), ("alert", "refused"), ("post", [1, 2])]
    assert (summary.status, tally(summary)) == ("succeeded", {"accepted": 2})


def test_a_handlers_write_keeps_no_record_out_of_the_reject_file():
    alerting = {"steps": [post("Alert", text="refused", every_run=True)]}
    load = o.BatchLoop("Load", items=records(1, 2), steps=[post("Post", on_error=alerting)])
    with routed(post=[400]) as server:
        (file,) = flow_to(server, load).run().reject_files
    assert [record["id"] for record in o.read(file)] == [1, 2]


def test_a_handlers_write_does_not_stand_in_for_the_one_that_failed():
    falling_back = {"then": "continue", "steps": [post("Fallback")]}
    load = o.BatchLoop("Load", items=records(1), steps=[post("Post", on_error=falling_back)])
    with routed(post=[429, 429, 200]) as server:
        flow = flow_to(server, load)
        first = flow.run()
        resumed = flow.resume(first.run)
    assert [path for path, _ in writes(server)] == ["post", "post", "fallback", "post"]
    assert (tally(first), tally(resumed)) == ({"not_sent": 1}, {"accepted": 1})


LOGGING = {"steps": [o.Log("Say", level="error", message="refused")]}
CHILD = o.Flow("child", steps=[post("Post", body="document")])


@pytest.mark.parametrize(
    "step",
    [post("Post", on_error=LOGGING), o.Trigger("Send", flow=CHILD, document="batch", fail_with_child=False)],
    ids=["handler", "child"],
)
def test_an_error_that_was_logged_does_not_fail_the_retry_that_mends_it(step):
    with routed(post=[400, 200]) as server:
        flow = flow_to(server, o.BatchLoop("Load", items=records(1), steps=[step]))
        first = flow.run()
        again = flow.retry(first.run)
    assert "logged" in codes(first.errors)
    assert (again.status, again.errors) == ("succeeded", [])


def test_a_called_flows_write_counts_for_its_batch_and_is_not_repeated():
    called = o.Flow("send", inputs={"record": "any"}, steps=[post("Post", body="inputs.record")])
    call = o.Call("Send", flow=called, inputs={"record": "item"})
    with routed(post=[200, 400, 200]) as server:
        flow = flow_to(server, o.Loop("Load", items=records(1, 2, 3), steps=[call]))
        assert (flow.plan().status, server.requests) == ("succeeded", [])
        first = flow.run()
        again = flow.retry(first.run)
    assert tally(first) == {"accepted": 1, "rejected": 1, "not_sent": 1}
    assert (tally(again), [sent for _, sent in writes(server)]) == ({"accepted": 3}, [1, 2, 2, 3])


def test_a_number_that_several_loops_have_settles_nothing():
    families = [{"members": records(1, 2)}, {"members": records(3, 4)}]
    inner = o.BatchLoop("Load", items="item.members", steps=[post("Post")])
    with routed(post=[DROP]) as server:
        run = flow_to(server, o.Loop("Each", items=families, on_failure="continue", steps=[inner])).run().run
    with pytest.raises(o.FlowError, match="unknown in Each/1/Load, Each/2/Load"):
        o.Run(run).settle(delivered=False, records=[1])
    assert tally(o.Run(run).summary(), 1) == {"unknown": 2}


def test_records_that_only_one_of_two_writes_delivered_are_not_skipped():
    steps = [post("Head"), post("Line")]
    load = o.BatchLoop("Load", items=records(1), key="item.id", skip_delivered=True, steps=steps)
    with routed(line=[400, 200]) as server:
        flow_to(server, load).run()
        second = flow_to(server, load).run()
    assert (second.status, writes(server)) == ("invalid", [("head", [1]), ("line", [1])])
    assert "neither skipped nor sent" in messages(second)


def test_a_request_that_differs_only_in_its_query_is_no_repeat():
    with routed() as server:
        flows = [flow_to(server, post("Close", query={"period": period}, text="go")) for period in "121"]
        assert [flow.run().status for flow in flows] == ["succeeded", "succeeded", "invalid"]
