"""Sending some records of a batch again, where the body has more than one plain write."""

from loads import EACH, all_ok, codes, flow_to, get, messages, post, records, routed, saying, tally, writes

import orchestrate as o


def loading(server, count, *steps, outputs=None, **loop):
    load = o.BatchLoop("Load", items=records(*range(1, count + 1)), steps=list(steps), **loop)
    return flow_to(server, load, outputs=outputs or {})


def one_or_bulk(**options):
    single = {"when": "batch.count == 1", "steps": [post("One", **options)]}
    return o.Branch("How", cases=[single], otherwise=[post("Bulk", **options)])


def test_an_inner_loop_that_was_not_reached_sends_each_record_once():
    lines = o.Loop("Lines", items="batch.items", steps=[post("Line", body="item")])
    with routed(head=[saying("ok", "busy"), all_ok], look=[404, {}]) as server:
        flow = loading(server, 2, post("Head", results=EACH), get("Look"), lines)
        summary = flow.resume(flow.run().run)
    assert writes(server) == [("head", [1, 2]), ("head", [2]), ("line", 2), ("line", 1)]
    assert (summary.status, tally(summary)) == ("succeeded", {"accepted": 2})


def test_part_of_a_batch_is_not_resent_once_a_loop_inside_it_has_written():
    lines = o.Loop("Lines", items="batch.items", steps=[post("Line", body="item")])
    with routed(head=[saying("ok", "bad"), all_ok]) as server:
        flow = loading(server, 2, post("Head", results=EACH), lines)
        summary = flow.retry(flow.run().run)
    assert writes(server) == [("head", [1, 2]), ("line", 1), ("line", 2)]
    assert (summary.status, tally(summary)) == ("failed", {"accepted": 1, "rejected": 1})
    assert codes(summary.warnings) == ["not_repeated", "partly_delivered"]


def test_records_of_one_part_that_are_settled_apart_each_get_what_they_lack():
    with routed(head=[saying("?", "?", "ok", "ok"), all_ok], line=[400, 200]) as server:
        flow = loading(server, 4, post("Head", results=EACH), post("Line"), key="item.id", halve=True)
        stored = o.Run(flow.run().run)
        stored.settle(delivered=False, records=[1])
        stored.settle(delivered=True, records=[2])
        summary = flow.resume(stored.id)
    assert writes(server)[1:] == [("line", [1, 2, 3, 4]), ("line", [3, 4]), ("line", [1, 2]), ("head", [1])]
    assert (summary.status, tally(summary)) == ("succeeded", {"accepted": 4})


def test_halves_may_take_another_case_than_the_one_that_was_refused():
    with routed(bulk=[400]) as server:
        summary = loading(server, 2, one_or_bulk(), halve=True).run()
    assert writes(server) == [("bulk", [1, 2]), ("one", [1]), ("one", [2])]
    assert (summary.status, tally(summary)) == ("succeeded", {"accepted": 2})


def test_a_record_that_another_case_has_delivered_is_no_longer_rejected():
    with routed(bulk=[saying("ok", "bad")], one=[all_ok], look=[{}, 404]) as server:
        flow = loading(
            server, 2, one_or_bulk(results=EACH), get("Look", query={"size": "{{batch.count}}"}), post("Done")
        )
        summary = flow.retry(flow.run().run)
    assert writes(server) == [("bulk", [1, 2]), ("done", [1, 2]), ("one", [2])]
    assert (summary.status, tally(summary)) == ("failed", {"accepted": 1, "not_sent": 1})


def test_a_branch_keeps_the_case_in_which_its_records_reached_the_server():
    with routed(line=[400, 200]) as server:
        summary = loading(server, 2, one_or_bulk(), post("Line"), halve=True).run()
    assert writes(server) == [("bulk", [1, 2]), ("line", [1, 2]), ("line", [1]), ("line", [2])]
    assert summary.status == "succeeded"


def test_the_condition_of_a_write_is_decided_on_the_whole_batch():
    steps = [post("Bulk", when="batch.count > 1"), post("One", when="batch.count == 1"), post("Line")]
    with routed(line=[400, 200]) as server:
        summary = loading(server, 2, *steps, halve=True).run()
    assert writes(server) == [("bulk", [1, 2]), ("line", [1, 2]), ("line", [1]), ("line", [2])]
    assert summary.status == "succeeded"


def test_a_request_that_is_built_from_the_reply_to_the_whole_batch_is_not_sent_for_each_half():
    with routed(head=[records(71, 72)], line=[400, 200]) as server:
        summary = loading(server, 2, post("Head"), post("Line", body="data.Head.response"), halve=True).run()
    assert (writes(server), tally(summary)) == ([("head", [1, 2]), ("line", [71, 72])], {"rejected": 2})
    assert "it cannot send part of a batch" in messages(summary)


def test_a_request_that_is_built_from_the_source_is_not_sent_for_each_half():
    inner = o.BatchLoop("Load", items="item.members", halve=True, steps=[post("Post", body="item.members")])
    with routed(post=[400, 200]) as server:
        summary = flow_to(server, o.Loop("Each", items=[{"members": records(1, 2)}], steps=[inner])).run()
    assert (writes(server), tally(summary, 1)) == ([("post", [1, 2])], {"rejected": 2})
    assert "Build it from `batch`." in messages(summary)


def test_an_aggregate_adds_what_a_later_part_delivered():
    taken = {"aggregate": {"taken": {"sum": "data.Post.accepted"}}, "outputs": {"taken": "data.Load.taken"}}
    with routed(post=[saying("ok", "bad"), all_ok]) as server:
        flow = loading(server, 2, post("Post", results=EACH), **taken)
        assert flow.retry(flow.run().run).outputs == {"taken": 2}


def test_an_aggregate_does_not_count_a_replayed_write_again():
    sums = {name: {"sum": f"data.{name}.accepted"} for name in ("Head", "Line")}
    with routed(line=[saying("ok", "bad"), all_ok]) as server:
        steps = post("Head"), post("Line", results=EACH)
        flow = loading(server, 2, *steps, aggregate=sums, outputs={"n": "[data.Load.Head, data.Load.Line]"})
        assert flow.retry(flow.run().run).outputs == {"n": [2, 2]}


def test_the_warning_of_a_partly_delivered_record_ends_with_the_retry_that_delivers_it():
    with routed(line=[saying("ok", "bad"), all_ok]) as server:
        flow = loading(server, 2, post("Head"), post("Line", results=EACH))
        first = flow.run()
        again = flow.retry(first.run)
    assert (codes(first.warnings), first.reject_files) == (["partly_delivered"], [])
    assert (again.status, again.warnings) == ("succeeded", [])


def test_an_outer_loop_has_each_records_own_outcome_from_an_inner_one():
    send = post("Line", body="item")
    lines = o.Loop("Lines", items="batch.items", filter="item.id != 4", on_failure="continue", steps=[send])
    with routed(line=[200, 400, 200]) as server:
        summary = loading(server, 4, lines).run()
    assert tally(summary) == {"accepted": 2, "rejected": 1, "not_sent": 1}
    assert summary.loops[0].batches[0].outcome == "partial"


def test_an_outer_loops_outcomes_are_traced_by_key_after_a_purge(cli):
    inner = o.BatchLoop("Few", items="batch.items", key="item.id", size=2, steps=[post("Line")])
    with routed(line=[200, 400]) as server:
        run = loading(server, 5, inner, key="item.id").run().run
    assert cli("purge", run).returncode == 0
    outer = cli("show", run, "--json").json["loops"][0]
    assert (outer["accepted"], outer["rejected"], outer["not_sent"]) == (2, 2, 1)


def test_a_record_that_an_inner_loop_sent_is_not_accepted_while_a_later_write_is_due():
    lines = o.Loop("Lines", items="batch.items", steps=[post("Line", body="item")])
    with routed(line=[200, 400]) as server:
        assert tally(loading(server, 3, lines, post("Close")).run()) == {"rejected": 1, "not_sent": 2}


def test_a_record_whose_lines_fare_differently_has_the_worst_of_them():
    lines = o.Loop("Lines", items=[7, 8], on_failure="continue", steps=[post("Line", body="item")])
    with routed(line=[200, 400]) as server:
        assert tally(loading(server, 2, lines).run()) == {"rejected": 2}
