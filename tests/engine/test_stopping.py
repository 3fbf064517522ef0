"""A loop that ends before its last batch: what the run says, and what the steps after it do."""

import multiprocessing
import os

import pytest
from clock import FakeClock
from loads import codes, flow_to, get, post, records, routed, tally, writes
from servers import STALL, Server

import orchestrate as o


def one_by_one(**options):
    return o.BatchLoop("Load", items=records(1, 2, 3), size=1, **{"steps": [post("Post")]} | options)


def cancelling(batch=None, status=200):
    def answer(request):
        o.Run("last").cancel(batch)
        return status

    return answer


def test_stop_on_error_goes_past_a_refusal():
    load = one_by_one(on_failure="stop_on_error", steps=[post("Post", fail_on_status=False)])
    with routed(post=[400, 200]) as server:
        summary = flow_to(server, load).run()
    assert (summary.status, tally(summary)) == ("failed", {"accepted": 2, "rejected": 1})


def test_stop_on_error_stops_at_a_step_that_fails():
    load = one_by_one(on_failure="stop_on_error", steps=[post("Post", fail_on_status=False), get("Look")])
    with routed(look=[404]) as server:
        summary = flow_to(server, load).run()
    assert (summary.status, tally(summary)) == ("failed", {"accepted": 1, "not_sent": 2})


def test_the_steps_after_a_loop_wait_for_a_cancelled_batch():
    with routed(post=[cancelling(batch=2), 200]) as server:
        flow = flow_to(server, one_by_one(), post("Commit", text="done"))
        first = flow.run()
        assert (first.status, writes(server)) == ("failed", [("post", [1]), ("post", [3])])
        assert flow.retry(first.run, batch=2).status == "succeeded"
    assert writes(server)[2:] == [("post", [2]), ("commit", "done")]


def test_the_steps_after_a_loop_wait_for_the_batches_that_a_retry_of_one_leaves():
    with routed(post=[cancelling(status=400), 200]) as server:
        flow = flow_to(server, one_by_one(on_failure="continue"), post("Commit", text="done"))
        summary = flow.retry(flow.run().run, batch=1)
    assert (writes(server), codes(summary.errors)) == ([("post", [1]), ("post", [1])], ["stopped"])


def test_an_outer_record_is_not_accepted_while_its_inner_loop_has_batches_left():
    with routed(post=[cancelling(), 200]) as server:
        summary = flow_to(server, o.Loop("Each", items=["all"], steps=[one_by_one()])).run()
    assert (tally(summary), tally(summary, 1)) == ({"not_sent": 1}, {"accepted": 1, "not_sent": 2})


@pytest.mark.in_process
def test_a_handler_that_goes_past_a_timeout_does_not_make_the_run_succeed():
    with routed() as server:
        load = one_by_one(wait_between="2s", timeout="1s", on_error="continue")
        summary = flow_to(server, load).run(clock=FakeClock())
    assert (summary.status, codes(summary.errors)) == ("failed", ["writes_left"])
    assert tally(summary) == {"accepted": 1, "not_sent": 2}


@pytest.mark.parametrize("handled_by", ["flow", "loop"])
def test_a_handler_that_goes_past_the_preflight_does_not_make_the_run_succeed(handled_by):
    handlers = {"flow": {}, "loop": {}} | {handled_by: {"on_error": "continue"}}
    items, steps = [{"name": "Ada"}, {}], [post("Post", text="{{item.name}}")]
    with routed() as server:
        load = o.Loop("Load", items=items, steps=steps, **handlers["loop"])
        summary = flow_to(server, load, **handlers["flow"]).run()
    assert (summary.status, codes(summary.errors), server.requests) == ("failed", ["writes_left"], [])


def test_a_bad_request_that_is_found_too_late_to_be_set_aside_stops_the_run():
    send = post("Post", text="<a>{{item.text.raw()}}</a>", content_type="text/xml")
    inner = o.Parallel("Both", branches=[{"name": "Only", "steps": [send]}])
    load = o.Loop("Load", items=[{"text": "<"}], skip_invalid=True, stream=True, steps=[inner])
    with routed() as server:
        summary = flow_to(server, load).run()
    assert (summary.status, codes(summary.errors), server.requests) == ("invalid", ["bad_request"], [])


def test_a_loops_summary_has_an_id_and_counts_its_cancelled_batches():
    with routed(post=[cancelling(batch=2), 200]) as server:
        load = one_by_one(on_failure="continue")
        summary = flow_to(server, load, outputs={"load": "data.Load.summary"}).run()
    load = summary.outputs["load"]
    assert (load["id"], load["succeeded"], load["cancelled"]) == (f"{summary.run}:Load", 2, 1)
    assert (load["waitTimedOut"], load["stillRunning"], load["allSucceeded"]) == (False, 0, False)


@pytest.mark.in_process
def test_a_loops_summary_counts_the_passes_that_were_running_when_the_time_ran_out():
    load = one_by_one(steps=[get("Look")], concurrency=2, timeout="400ms", on_error="continue")
    with routed(look=[STALL]) as server:
        load = flow_to(server, load, outputs={"load": "data.Load.summary"}).run().outputs["load"]
    assert (load["waitTimedOut"], load["stillRunning"], load["notDispatched"]) == (True, 2, 1)


@pytest.mark.in_process
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_batch_that_was_stopped_and_then_killed_between_two_writes_is_not_accepted():
    class Cancelling(o.Observer):
        def working(self, *_):
            o.Run("last").cancel()

    def die(batch):
        if batch.number == 2:
            os._exit(9)

    with Server({}) as server:
        steps = [post("First"), o.Python("Die", function=die, effect="read"), post("Second")]
        flow = flow_to(server, o.BatchLoop("Load", items=records(1, 2), size=1, steps=steps))
        flow.run(observer=Cancelling())
        process = multiprocessing.get_context("fork").Process(target=flow.retry, args=("last",))
        process.start()
        process.join()
    assert writes(server) == [("first", [1]), ("second", [1]), ("first", [2])]
    assert tally(o.Run("last").summary()) == {"accepted": 1, "not_sent": 1}


@pytest.mark.in_process
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_batch_that_went_past_an_unmade_write_and_was_killed_after_its_last_is_not_accepted():
    skipped = o.Group("Skipped", steps=[get("Look"), post("First")], on_error="continue")
    steps = [skipped, post("Second"), o.Python("Die", function=lambda: os._exit(9), effect="read")]
    with routed(look=[404]) as server:
        flow = flow_to(server, o.BatchLoop("Load", items=records(1), steps=steps))
        process = multiprocessing.get_context("fork").Process(target=flow.run)
        process.start()
        process.join()
    assert writes(server) == [("second", [1])]
    assert tally(o.Run("last").summary()) == {"not_sent": 1}
