import pytest
from clock import FakeClock
from loads import messages, records, sent, tally
from servers import Server

import orchestrate as o

FAILING = {"that": "false", "message": "boom"}


def test_a_steps_handler_can_end_a_failure_and_later_steps_can_tell():
    handler = {"then": "continue", "steps": [o.Log("Tell", message="{{error.locationId}}: {{error.code}}")]}
    flow = o.Flow(
        "test", steps=[o.Assert("Check", on_error=handler, **FAILING)], outputs={"ok": "data.Check.isSuccess"}
    )
    summary = flow.run()
    assert (summary.status, summary.outputs) == ("succeeded", {"ok": False})
    assert [entry.message for entry in o.Run(summary.run).logs()] == ["Check: assertion"]


def test_reading_the_output_of_a_failed_step_gives_its_failure():
    failed = o.Values("Sum", set={"n": '"x".toNumber()'}, on_error="continue")
    summary = o.Flow("test", steps=[failed, o.Log("Say", message="{{data.Sum.n}}")]).run()
    assert summary.status != "succeeded"
    assert "Step Sum" in messages(summary)


def test_a_pass_handler_lets_the_loop_go_on_and_aggregates_can_tell():
    loop = o.Loop(
        "Each",
        items=["1", "x", "3"],
        steps=[o.Values("Read", set={"n": "item.toNumber()"})],
        on_pass_error="continue",
        aggregate={"total": {"sum": "data.Read.n", "when": "data.Each.isSuccess"}},
    )
    summary = o.Flow("test", steps=[loop], outputs={"total": "data.Each.total"}).run()
    assert (summary.status, summary.outputs) == ("succeeded", {"total": 4})


def test_the_flows_handler_can_report_a_failed_preflight():
    with Server() as server:
        post = o.Http("Post", url=server.url, body="item.id")
        tell = o.Http("Tell", url=f"{server.url}/alert", text="{{error.code}}")
        flow = o.Flow(
            "load", steps=[o.Loop("Each", items=[*records(1), {}], steps=[post])], on_error={"steps": [tell]}
        )
        summary = flow.run()
    assert (summary.status, [request.path for request in server.requests]) == ("failed", ["/alert"])


def test_a_handler_does_not_hide_a_rejected_write():
    with Server(400) as server:
        post = o.Http("Post", url=server.url, body="batch", on_error="continue")
        summary = o.Flow("load", steps=[o.BatchLoop("Load", items=records(1), steps=[post])]).run()
    assert (summary.status, tally(summary)) == ("failed", {"rejected": 1})


def test_validation_rules_report_by_severity_without_failing():
    rules = [
        {"name": "passes", "that": True},
        {"name": "soft", "that": False, "severity": "warning", "message": "look at this"},
    ]
    outputs = {
        name: f"data.Rules.{name}" for name in ("allValid", "anyError", "anyWarning", "failedValidations")
    }
    assert o.Flow("test", steps=[o.Validate("Rules", rules=rules)], outputs=outputs).run().outputs == {
        "allValid": False,
        "anyError": False,
        "anyWarning": True,
        "failedValidations": [{"name": "soft", "severity": "WARNING", "summary": "look at this"}],
    }


def approving(server, **loop):
    steps = [
        o.Approval("Check", message="Send {{batch.number}}?"),
        o.Http("Post", url=server.url, body="batch"),
    ]
    return o.Flow("load", steps=[o.BatchLoop("Load", items=records(1, 2, 3), size=1, steps=steps, **loop)])


def test_an_approval_for_each_batch_goes_on_at_the_right_one():
    with Server() as server:
        flow = approving(server, on_failure="continue")
        summary = flow.run()
        for number, approved in enumerate((True, False, True), 1):
            assert (summary.exit_code, [pause.message for pause in summary.pauses]) == (
                4,
                [f"Send {number}?"],
            )
            assert flow.resume(summary.run).status == "paused"
            o.Run(summary.run).answer("approval", None, None, approved)
            summary = flow.resume(summary.run)
    assert (sent(server), summary.status, tally(summary)) == (
        [[1], [3]],
        "failed",
        {"accepted": 2, "not_sent": 1},
    )


def test_a_cancelled_run_cannot_be_approved():
    with Server() as server:
        stored = o.Run(approving(server).run().run)
        stored.cancel()
        with pytest.raises(o.FlowError, match="not waiting"):
            stored.answer("approval", None, None)
    assert stored.summary().status == "failed"


def test_a_signal_brings_its_payload():
    flow = o.Flow("test", steps=[o.Signal("Funded")], outputs={"amount": "data.Funded.payload.amount"})
    run = flow.run().run
    o.Run(run).answer("signal", "Funded", None, payload={"amount": 12})
    assert flow.resume(run).outputs == {"amount": 12}


@pytest.mark.in_process
def test_a_pause_past_its_deadline_fails():
    clock = FakeClock()
    flow = o.Flow("test", steps=[o.Approval("Check", deadline="1h")])
    run = flow.run(clock=clock).run
    clock.sleep(3601)
    summary = flow.resume(run, clock=clock)
    assert (summary.status, [problem.code for problem in summary.errors]) == ("failed", ["deadline"])


def test_the_clock_reads_the_same_after_a_pause():
    steps = [
        o.Values("At", set={"now": "zoneddatetime.now()"}),
        o.Log("Say", message="{{data.At.now}}"),
        o.Signal("Go"),
    ]
    flow = o.Flow("test", steps=steps, outputs={"now": "data.At.now.toString()"})
    stored = o.Run(flow.run().run)
    (before,) = stored.logs()
    stored.answer("signal", "Go", None)
    assert flow.resume(stored.id).outputs == {"now": before.message}


def test_a_loop_that_failed_still_gives_its_summary_to_the_steps_after_its_handler():
    loop = o.Loop(
        "Each",
        items=[1, 2],
        concurrency=1,
        timeout="1s",
        steps=[o.Wait("Nap", duration="1m")],
        on_error="continue",
    )
    outputs = {name: f"data.Each.summary.{name}" for name in ("timedOut", "notDispatched")}
    assert o.Flow("test", steps=[loop], outputs=outputs).run().outputs == {"timedOut": 1, "notDispatched": 1}
