"""Rejects are summarised by cause."""

import json

from servers import Server

import orchestrate as o
from orchestrate.ledger.causes import Causes


def grouped(*reasons):
    causes = Causes()
    for at, reason in enumerate(reasons):
        causes.add("Load", "rejected", reason, [f"E{at}"])
    return [(cause.count, cause.reason) for cause in causes.listed()]


def test_forty_rejects_with_two_causes_are_two_lines():
    def judge(reply, batch):
        why = "'{0}@' is not an email address.", "Worker {0} has no position."
        return [{"outcome": "rejected", "message": why[r["n"] % 4 == 0].format(r["id"])} for r in batch.items]

    with Server({}) as server:
        post = o.Http("Post", url=server.url, body="batch", results=judge)
        items = [{"id": f"E{n}", "n": n} for n in range(40)]
        load = o.BatchLoop("Load", items=items, key="item.id", size=7, on_failure="continue", steps=[post])
        summary = o.Flow("load", steps=[load]).run()

    assert repr(summary).splitlines()[3:] == [
        "error: Load: 30 records rejected (E1, E2, E3, …): … is not an email address.",
        "error: Load: 10 records rejected (E0, E4, E8, …): Worker … has no position.",
    ]
    assert [cause["count"] for cause in json.loads(summary.to_json())["causes"]] == [30, 10]


def test_a_kind_of_id_or_a_status_is_part_of_the_cause_and_a_shared_value_is_shown():
    invalid = "'{}' is not a valid ID value for type = '{}'".format
    assert grouped(
        *(invalid(id_, "Location_ID") for id_ in ("Oslo", "Bern", "Riga")),
        *[invalid("XX", "Country_ID")] * 2,
        "HTTP 409",
        "HTTP 422",
    ) == [
        (3, "… is not a valid ID value for type = 'Location_ID'"),
        (2, "'XX' is not a valid ID value for type = 'Country_ID'"),
        (1, "HTTP 409"),
        (1, "HTTP 422"),
    ]


def test_reasons_that_differ_by_a_records_unquoted_values_are_one_cause():
    firsts, lasts = ("Ana", "Mary Ann", "Bo", "Li"), ("Silva", "van Dam", "Long", "O'Neil", "Berg")
    items = [{"id": n, "first": firsts[n % 4], "last": lasts[n % 5]} for n in range(40)]
    reasons = ["{first} {last} already exists."] * 2 + ["First name is Too Long.", "Last name is Too Long."]

    def judge(reply, batch):
        return [{"outcome": "rejected", "message": reasons[r["id"] % 4].format(**r)} for r in batch.items]

    with Server({}) as server:
        post = o.Http("Post", url=server.url, body="batch", results=judge)
        load = o.BatchLoop("Load", items=items, key="item.id", size=7, on_failure="continue", steps=[post])
        summary = o.Flow("load", steps=[load]).run()

    assert [(cause.count, cause.reason) for cause in summary.causes] == [
        (20, "… already exists."),
        (10, "First name is Too Long."),
        (10, "Last name is Too Long."),
    ]
