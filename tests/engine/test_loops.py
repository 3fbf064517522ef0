"""Loops inside loops, children, results in order, and what each kind of loop gives."""

import threading

import pytest
from clock import FakeClock
from loads import ids, messages, posting, records, sent, tally
from servers import STALL, Answer, Server

import orchestrate as o


def outputs(*steps, **outputs):
    return o.Flow("test", steps=steps, outputs=outputs).run().raise_for_status().outputs


def test_an_inner_loop_runs_for_every_outer_item_and_sees_it():
    companies = [{"name": n, "workers": records(*range(1, c + 1))} for n, c in (("A", 3), ("B", 0), ("C", 5))]
    with Server() as server:
        post = o.Http("Post", url=server.url + "/{{item.name}}/{{batch.number}}", body="batch")
        inner = o.BatchLoop("Workers", items="item.workers", size=2, steps=[post])
        flow = o.Flow("load", steps=[o.Loop("Companies", items=companies, steps=[inner])])
        summary = flow.run()
        flow.run(again=True)
    expected = [("/A/1", [1, 2]), ("/A/2", [3]), ("/C/1", [1, 2]), ("/C/2", [3, 4]), ("/C/3", [5])]
    assert [(request.path, ids(request)) for request in server.requests] == expected * 2
    counts = [(loop.name, loop.read, loop.accepted) for loop in summary.loops]
    assert counts == [("Companies", 3, 2), ("Workers", 3, 3), ("Workers", 0, 0), ("Workers", 5, 5)]
    assert summary.status == "succeeded"


def test_an_outer_item_takes_the_worst_outcome_of_what_ran_inside_it():
    with Server(200, 400, 200) as server:
        post = o.Http("Post", url=server.url, body="batch")
        inner = o.BatchLoop("Lines", items="item.lines", size=1, on_failure="continue", steps=[post])
        orders = [{"lines": records(1, 2)}, {"lines": records(3)}]
        flow = o.Flow("load", steps=[o.Loop("Orders", items=orders, steps=[inner])])
        first = flow.run()
        assert tally(first) == {"accepted": 1, "rejected": 1}
        assert tally(flow.retry(first.run)) == {"accepted": 2}
    assert sent(server) == [[1], [2], [3], [2]]


def test_a_body_knows_its_index_its_total_and_whether_it_is_last():
    line = 's"${batch.index}/${batch.total} ${batch.isLast} ${batch.count}"'
    loop = o.BatchLoop("Load", items=range(11), size=4, aggregate={"lines": {"list": line}})
    assert outputs(loop, lines="data.Load.lines") == {"lines": ["0/3 false 4", "1/3 false 4", "2/3 true 3"]}


@pytest.mark.parametrize(("items", "count"), [([], 0), ({"id": 1}, 1)])
def test_an_empty_list_goes_straight_on_and_a_lone_value_is_one_batch(items, count):
    loop = o.BatchLoop("Load", items=items, size=25, aggregate={"batches": "count"})
    assert outputs(loop, batches="data.Load.batches") == {"batches": count}


@pytest.mark.in_process
def test_there_is_no_cap_on_batches_and_each_has_its_line_in_the_summary():
    loop = o.BatchLoop("Load", items=range(10_001), size=1, result="batch.first")
    found = outputs(loop, summary="data.Load.summary")["summary"]
    assert (found["batches"], found["size"], found["succeeded"]) == (10_001, 1, 10_001)
    assert [line["result"] for line in found["passes"]] == list(range(10_001))


def test_a_childs_outputs_documents_and_own_run_reach_the_parent():
    child = o.Flow(
        "child",
        inputs={"number": "number"},
        steps=[
            o.Log("Say", message="child {{inputs.number}}"),
            o.Store("Copy", document="document", title="copy.json"),
        ],
        outputs={"double": "inputs.number * 2"},
    )
    trigger = o.Trigger("Send", flow=child, document="batch", inputs={"number": "batch.number"})
    aggregate = {
        "doubles": {"list": "data.Send.double"},
        "copies": {"list": 'data.Send.documents.name("copy.json").get().toString()'},
        "runs": {"list": "data.Send.run"},
    }
    loop = o.BatchLoop("Load", items=[1, 2, 3], size=2, concurrency=2, steps=[trigger], aggregate=aggregate)
    found = outputs(loop, **{name: f"data.Load.{name}" for name in aggregate})
    assert (found["doubles"], found["copies"]) == ([2, 4], ["[1,2]", "[3]"])
    second = o.Run(found["runs"][1])
    assert (second.summary().flow, [entry.message for entry in second.logs()]) == ("child", ["child 2"])


@pytest.mark.parametrize(("format", "text"), [("xml", "<a>{{document}}"), ("text", None)])
def test_a_childs_request_is_checked_unless_it_is_the_batch_as_that_was_checked(format, text):
    fold = {
        "format": format,
        "header": "<b>",
        "item": "<c>{{item}}</c>",
        "footer": "</b>" * (format == "xml"),
    }
    with Server() as server:
        body = {"text": text} if text else {"body": "document"}
        child = o.Flow("child", steps=[o.Soap("Post", url=server.url, **body)])
        steps = [o.Trigger("Send", flow=child, document="batch")]
        loop = o.BatchLoop("Load", items=[1, 2, 3, 4], size=2, fold=fold, steps=steps)
        result = o.Flow("test", steps=[loop]).run()
    assert "not well-formed XML" in messages(result)
    assert not server.requests


def test_the_summary_of_parallel_children_names_each_failure():
    child = o.Flow(
        "child", inputs={"n": "number"}, steps=[o.Assert("Even", that="inputs.n != 2", message="two")]
    )
    trigger = o.Trigger("Send", flow=child, inputs={"n": "batch.number"})
    loop = o.BatchLoop(
        "Load", items=range(25), size=10, concurrency=3, on_failure="continue", steps=[trigger]
    )
    summary = o.Flow("test", steps=[loop], outputs={"found": "data.Load.summary"}).run()
    found = summary.outputs["found"]
    assert [found[name] for name in ("total", "size", "batches", "succeeded", "failed")] == [25, 10, 3, 2, 1]
    assert [(line["index"], line["outcome"]) for line in found["passes"]][1] == (1, "failed")
    assert o.Run(found["passes"][1]["run"]).summary().status == "failed"
    assert (summary.status, messages(summary)) == ("failed", "Step Load/2/Send/Even: two")


def test_results_keep_input_order_whichever_pass_ends_first():
    with Server(lambda request: Answer(200, request.json, delay=0.2 if ids(request) == [1] else 0)) as server:
        flow = posting(server, 4, 1, concurrency="2 + 2", aggregate={"echo": {"text": "data.Post.response"}})
        found = o.Flow(
            "load", connections=flow.connections, steps=flow.steps, outputs={"echo": "data.Load.echo"}
        ).run()
    assert found.outputs["echo"].text.replace(" ", "").split() == [f'[{{"id":{n}}}]' for n in (1, 2, 3, 4)]


def test_one_budget_bounds_concurrency_over_the_whole_tree():
    lock, counts = threading.Lock(), {"now": 0, "most": 0}

    def slowly(request):
        with lock:
            counts["now"] += 1
            counts["most"] = max(counts.values())
        threading.Event().wait(0.03)
        with lock:
            counts["now"] -= 1
        return 200

    with Server(slowly) as server:
        post = o.Http("Post", url=server.url + "/{{data.Outer.item}}/{{item}}", method="post")
        child_loop = o.Loop("Inner", items=range(4), concurrency=4, steps=[post])
        outer = o.Loop("Outer", items=range(4), concurrency=4, steps=[child_loop])
        summary = o.Flow("load", steps=[outer], max_concurrency=3).run()
    assert (summary.status, len(server.requests)) == ("succeeded", 16)
    assert 2 <= counts["most"] <= 3


def test_a_wait_that_times_out_fails_and_names_what_was_still_running():
    with Server(lambda request: STALL if ids(request) == [2] else 200) as server:
        child = o.Flow("child", steps=[o.Http("Post", url=server.url, body="document")])
        trigger = o.Trigger("Send", flow=child, document="batch")
        options = {"size": 1, "concurrency": 2, "timeout": "1500ms", "on_failure": "continue"}
        summary = o.Flow(
            "load", steps=[o.BatchLoop("Load", items=records(1, 2), steps=[trigger], **options)]
        ).run()
    assert (summary.status, tally(summary)) == ("unknown", {"accepted": 1, "unknown": 1})
    assert f"Still running then: batch 2 (run {summary.run}." in messages(summary)


def test_a_flow_that_calls_itself_without_end_stops_with_a_clear_error():
    again = o.Trigger("Again", flow=o.Flow("placeholder", steps=[]))
    again.flow = flow = o.Flow(
        "echo", steps=[o.Loop("Twice", items=[1, 2], on_failure="continue", steps=[again])]
    )
    summary = flow.run()
    assert [problem.code for problem in summary.errors] == ["max_depth"]


def test_reduce_folds_in_order_and_an_early_stop_keeps_its_pass():
    aggregate = {"word": {"reduce": "accumulator.append(item)", "initial": '">"'}}
    loop = o.Loop("Each", items=list("abcde"), aggregate=aggregate, stop_when="data.Each.itemNumber == 3")
    found = outputs(loop, word="data.Each.word", early="data.Each.didStopEarly")
    assert found == {"word": ">abc", "early": True}


def test_a_pass_is_retried_alone_and_repeats_no_finished_write():
    with Server() as server, Server({"ready": True}, {"ready": False}, {"ready": True}) as status:
        steps = [
            o.Http("Post", url=server.url, body="item"),
            o.Http("Look", url=status.url),
            o.Assert("Ready", that="data.Look.response.ready"),
        ]
        loop = o.Loop("Each", items=records(1, 2), retry={"attempts": 2, "backoff": "1ms"}, steps=steps)
        summary = o.Flow("load", steps=[loop]).run()
    assert (summary.status, len(server.requests), len(status.requests)) == ("succeeded", 2, 3)


@pytest.mark.parametrize(("cap", "calls", "status"), [(5, 5, "failed"), (8, 8, "succeeded")])
def test_a_while_loop_that_reaches_its_cap_fails_and_says_what_it_last_saw(cap, calls, status):
    with Server(*[{"state": "busy"}] * 7, {"state": "done"}) as server:
        poll = o.While(
            "Poll",
            until='data.Ask.response.state == "done"',
            max_passes=cap,
            steps=[o.Http("Ask", url=server.url)],
        )
        summary = o.Flow("poll", steps=[poll]).run()
    assert (len(server.requests), summary.status) == (calls, status)
    assert ("5 passes" in messages(summary) and "busy" in messages(summary)) == (status == "failed")


def test_a_while_loop_carries_its_state_in_a_reduce():
    aggregate = {"n": {"reduce": "accumulator * 2", "initial": 1}}
    doubling = o.While("Double", condition="data.Double.n < 100", max_passes=7, aggregate=aggregate)
    assert outputs(doubling, n="data.Double.n", passes="data.Double.passes") == {"n": 128, "passes": 7}


@pytest.mark.in_process
def test_a_wait_comes_between_batches_and_not_in_a_plan():
    clock, times = FakeClock(), []
    with Server(lambda request: times.append(round(clock.elapsed)) or 200) as server:
        flow = posting(server, 60, 25, wait_between="2s")
        flow.plan(clock=clock)
        flow.run(clock=clock).raise_for_status()
    assert times == [0, 2, 4]


def test_pages_stream_into_batches_whatever_the_filter_leaves_of_them():
    pages = [records(1, 2, 3), records(4, 5, 6), records(7, 8), []]
    with Server(lambda request: {"data": pages[(int(request.query["offset"]) + 2) // 3]}) as server:
        get = o.Http("Get", url=server.url, paging={"style": "offset", "items": "$.data[*]", "page_size": 3})
        kept = {"ids": {"list": "item.id"}}
        loop = o.Loop(
            "Each", items="data.Get.iterator", filter="![2, 4, 5, 6].contains(item.id)", aggregate=kept
        )
        summary = o.Flow("read", steps=[get, loop], outputs={"ids": "data.Each.ids"}).run()
    assert (summary.loops[0].read, summary.loops[0].filtered, summary.outputs["ids"]) == (8, 4, [1, 3, 7, 8])


def test_a_repeating_next_link_stops_the_run_with_a_clear_error():
    with Server(lambda request: {"data": records(min(len(server.requests), 2)), "next": "/again"}) as server:
        get = o.Http("Get", url=server.url, paging={"style": "link", "items": "$.data[*]", "next": "$.next"})
        summary = o.Flow("read", steps=[get, o.BatchLoop("Load", items="data.Get.iterator")]).run()
    assert summary.status != "succeeded"
    assert "/again" in messages(summary)


def test_a_child_can_be_triggered_inside_a_join():
    pay = {
        "items": [{"worker": 2, "amount": 20}, {"worker": 1, "amount": 10}],
        "key": "item.worker",
        "missing": "skip",
    }
    with Server() as server:
        child = o.Flow("child", steps=[o.Http("Post", url=server.url, body="document")])
        join = {"primary": "worker", "key": "item.id", "sides": {"pay": pay}}
        loop = o.Loop(
            "Each",
            items=records(1, 2, 3),
            join=join,
            steps=[o.Trigger("Send", flow=child, document="item.pay")],
        )
        summary = o.Flow("load", steps=[loop]).run()
    assert [request.json["amount"] for request in server.requests] == [10, 20]
    assert tally(summary) == {"dropped": 1, "accepted": 2}


@pytest.mark.in_process
def test_every_filtered_record_of_a_large_source_has_its_evidence():
    load = o.BatchLoop("Load", items="range(0, 100003)", filter="item < 2")
    stored = o.Run(o.Flow("load", steps=[load]).run().run)
    assert [record.record for record in stored.records("filtered")] == list(range(3, 100_004))
