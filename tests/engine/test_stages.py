"""Stages: a load waits for the one before it, and a later run goes on where the last one stopped."""

import json

import pytest
from servers import DROP, Server

import orchestrate as o
from orchestrate.errors import FlowError


@pytest.fixture
def server():
    with Server({}) as server:
        yield server


def judge(reply, batch):
    return [{"outcome": "rejected", "message": "No."} if r["pay"] == "0" else True for r in batch.items]


def flow(server, sites, people="11", results=judge, **options):
    def stage(name, pays, **options):
        items = [{"id": f"{name[0]}{n}", "pay": pay} for n, pay in enumerate(pays)]
        post = o.Http("Post", url=f"{server.url}/{name}", body="batch", results=results)
        return o.BatchLoop(name, items=items, key="item.id", size=2, stage=True, steps=[post], **options)

    return o.Flow("conversion", steps=[stage("Sites", sites, **options), stage("People", people)])


def sent(server):
    ids = [record["id"] for request in server.requests for record in request.json]
    server.requests.clear()
    return " ".join(ids)


def table(summary):
    return [tuple(stage.values()) for stage in json.loads(summary.to_json())["stages"]]


def test_a_stage_sends_all_its_records_and_its_failures_hold_up_the_next_until_they_are_corrected(server):
    first = flow(server, "0111").run()
    assert (first.status, sent(server)) == ("failed", "S0 S1 S2 S3")
    assert table(first) == [("Sites", "stopped", 4, 0, 3, 1, 0), ("People", "not started", 2, 0, 0, 0, 2)]
    assert "1 record of 4 failed, and it tolerates none" in first.errors[0].message

    assert (flow(server, "0111").resume(first.run).status, sent(server)) == ("failed", "")

    second = flow(server, "1111").run()
    assert (second.status, sent(server)) == ("succeeded", "S0 P0 P1")
    assert table(second) == [("Sites", "done", 4, 3, 1, 0, 0), ("People", "done", 2, 0, 2, 0, 0)]


@pytest.mark.parametrize(
    ("tolerate", "status"),
    [(2, "tolerated"), (1, "stopped"), ("50%", "tolerated"), ("49%", "stopped")],
)
def test_the_threshold_is_the_same_when_most_records_are_unchanged(server, tolerate, status):
    for _ in range(2):
        assert flow(server, "0101", tolerate=tolerate).run().stages[0].status == status
    assert ("P0" in sent(server)) == (status == "tolerated")


def test_the_threshold_may_count_batches(server):
    assert flow(server, "0011", tolerate={"batches": 1}).run().stages[0].status == "tolerated"
    assert flow(server, "0010", tolerate={"batches": 1}).run().stages[0].status == "stopped"


def test_records_that_were_set_aside_count_even_if_nothing_is_left_to_send(server):
    for _ in range(2):
        summary = flow(server, "1x", sum="item.pay", skip_invalid=True).run()
        assert [(stage.status, stage.failed) for stage in summary.stages] == [
            ("stopped", 1),
            ("not started", 0),
        ]
    assert sent(server) == "S0"


def test_records_in_doubt_hold_up_the_next_stage(server):
    server.script = [DROP]
    assert flow(server, "11").run().stages[0].status == "stopped"
    server.script = [{}]
    assert flow(server, "11").run().stages[0].status == "stopped"
    assert sent(server) == "S0 S1"


def test_a_plan_goes_through_every_stage(server):
    assert [(stage.status, stage.not_sent) for stage in flow(server, "0").plan().stages] == [
        ("planned", 1),
        ("planned", 2),
    ]


def test_a_stage_needs_a_key():
    with pytest.raises(FlowError, match="give key, by which a stage knows a record"):
        o.BatchLoop("Load", items=[1], stage=True, steps=[o.Http("Post", body="batch")])


def test_a_retry_that_mends_a_stage_goes_on_to_the_next(server):
    server.script = [422, {}]
    conversion = flow(server, "1111", results=None)
    first = conversion.run()
    assert (first.stages[0].status, sent(server)) == ("stopped", "S0 S1 S2 S3")
    server.script = [{}]
    again = conversion.retry(first.run)
    assert ([stage.status for stage in again.stages], again.errors) == (["done", "done"], [])
    assert sent(server) == "S0 S1 P0 P1"
