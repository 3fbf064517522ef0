import threading

import pytest
from loads import messages, records, tally
from servers import STALL, Server

import orchestrate as o


def branch(name, *steps):
    return {"name": name, "steps": steps}


def run(step, **options):
    names = ("results", "allSucceeded", "failed", "seconds")
    return o.Flow("test", steps=[step], outputs={name: f"data.Both.{name}" for name in names}).run(**options)


def test_named_branches_run_side_by_side_and_give_their_results_by_name():
    with Server(lambda request: meeting.wait(5) is None or {"at": request.path}) as server:
        meeting = threading.Barrier(2)
        branches = [branch(name, o.Http("Get", url=f"{server.url}/{name}")) for name in ("left", "right")]
        found = run(o.Parallel("Both", branches=branches)).outputs
    right = found["results"]["right"]
    assert (right["success"], right["error"], right["output"]["response"]["at"]) == (True, None, "/right")
    assert right["steps"]["Get"]["status"] == 200
    assert (found["allSucceeded"], found["failed"]) == (True, [])
    assert found["seconds"] >= right["seconds"] > 0


def test_wait_all_marks_the_failure_and_goes_on():
    branches = [
        branch("good", o.Values("V", set={"n": 1})),
        branch("bad", o.Assert("No", that=False, message="no")),
    ]
    summary = run(o.Parallel("Both", branches=branches))
    assert (summary.status, summary.outputs["failed"], summary.outputs["allSucceeded"]) == (
        "failed",
        ["bad"],
        False,
    )
    assert summary.outputs["results"]["bad"]["error"].endswith(": no")


def test_fail_fast_cuts_the_other_branches_off_and_fails_the_run():
    with Server() as server:
        slow = branch("slow", o.Wait("Nap", duration="1m"), o.Http("Get", url=server.url))
        summary = run(
            o.Parallel("Both", branches=[slow, branch("bad", o.Assert("No", that=False))], mode="fail-fast")
        )
    assert (summary.status, summary.outputs, server.requests) == ("failed", {}, [])


def test_a_write_that_a_branchs_timeout_cuts_off_is_unknown():
    with Server(lambda request: STALL if request.json["id"] == 2 else 200) as server:
        post = o.Http("Post", url=server.url, body="item")
        summary = run(o.Parallel("Both", for_each=records(1, 2), pass_timeout="1s", steps=[post]))
    assert (summary.status, tally(summary), summary.outputs["failed"]) == (
        "unknown",
        {"accepted": 1, "unknown": 1},
        [1],
    )


def test_a_branch_reads_its_items_fields_and_its_index():
    step = o.Parallel(
        "Both", for_each=records(10, 20), result="item.id + data.Both.index", concurrency="1 + 1"
    )
    assert [result["output"] for result in run(step).outputs["results"]] == [10, 21]


def test_in_a_for_each_one_failure_stops_no_other_pass():
    step = o.Parallel("Both", for_each=range(12), steps=[o.Assert("Check", that="item != 0")])
    assert [result["success"] for result in run(step).outputs["results"]] == [False] + [True] * 11


def test_an_empty_list_succeeds_and_a_single_value_fails():
    assert run(o.Parallel("Both", for_each=[])).outputs["allSucceeded"] is True
    assert "needs a list" in messages(run(o.Parallel("Both", for_each='"abc"')))


def test_what_branches_write_counts_for_the_batch_around_them():
    with Server() as good, Server(400, 200) as bad:
        branches = [
            branch(f"to{n}", o.Http("Post", url=s.url, body="batch")) for n, s in enumerate((good, bad))
        ]
        load = o.BatchLoop("Load", items=records(1, 2), steps=[o.Parallel("Both", branches=branches)])
        flow = o.Flow("load", steps=[load])
        first = flow.run()
        assert (len(first.loops), tally(first)) == (1, {"rejected": 2})
        again = flow.retry(first.run)
    assert (again.status, tally(again), len(good.requests), len(bad.requests)) == (
        "succeeded",
        {"accepted": 2},
        1,
        2,
    )


@pytest.mark.parametrize(
    ("build", "said"),
    [
        (lambda: o.Parallel("P"), "give one of branches, for_each"),
        (lambda: o.Parallel("P", branches=[branch("a")], for_each=[]), "exclude each other"),
        (lambda: o.Parallel("P", branches=[branch("a"), branch("a")]), 'two branches are named "a"'),
        (lambda: o.Parallel("P", for_each=[], aggregate={"n": {"reduce": 1, "initial": 0}}), "in order"),
        (
            lambda: o.Loop("L", items=[], concurrency=2, aggregate={"n": {"reduce": 1, "initial": 0}}),
            "in order",
        ),
        (lambda: o.While("W", until=True), "max_passes"),
    ],
)
def test_a_loop_that_cannot_work_is_refused_when_it_is_built(build, said):
    with pytest.raises(o.FlowError, match=said):
        build()
