"""The register: never twice, never skipped on a guess, and only what changed."""

import json
import os
import sqlite3
import subprocess
import sys

import pytest
from loads import EACH, flow_to, messages, records, sent, tally
from servers import DROP, Server, soap

import orchestrate as o

KEY = {"key": "item.id"}
NIGHTLY = {**KEY, "skip_unchanged": True}
SKIP = {**KEY, "skip_delivered": True}


@pytest.fixture
def server():
    with Server({}) as server:
        yield server


def load(server, items, post=None, before=(), steps=None, flow=None, **loop):
    steps = steps or [o.Http("Post", **{"body": "batch", **(post or {})})]
    connections = {"server": {"url": server.url, "retry": {"attempts": 1}}}
    batches = o.BatchLoop("Load", items=items, steps=steps, **loop)
    return o.Flow(**{"name": "load", "connections": connections, **(flow or {})}, steps=[*before, batches])


def pay(**amounts):
    return [{"id": id_, "pay": amount} for id_, amount in amounts.items()]


def changes(summary):
    found = summary.loops[0].changes
    return found.new, found.changed, found.unchanged, found.gone


def is_refused(summary, *words):
    assert (summary.status, {error.code for error in summary.errors}) == ("invalid", {"repeat"}), (
        summary.errors
    )
    assert [word for word in words if word not in messages(summary)] == []
    return True


def test_only_new_and_changed_records_go_and_the_summary_counts_each_kind(server):
    load(server, pay(a=1, b=1, c=1, d=1), size=2, **NIGHTLY).run()
    night = load(server, pay(a=2, b=1, e=1, c=1), size=2, **NIGHTLY)

    assert changes(night.plan()) == (1, 1, 2, 1)
    summary = night.run()
    assert (summary.status, summary.warnings, changes(summary)) == ("succeeded", [], (1, 1, 2, 1))
    assert (tally(summary), sent(server)[2:]) == ({"filtered": 2, "accepted": 2}, [["a", "e"]])
    assert json.loads(summary.to_json())["loops"][0]["gone"] == 1


def test_a_then_b_then_a_ends_as_a(server):
    for amount in (1, 2, 1, 1):
        assert load(server, pay(a=amount), **NIGHTLY).run().status == "succeeded"
    assert [request.json[0]["pay"] for request in server.requests] == [1, 2, 1]


def test_a_change_that_was_left_unknown_is_undone_if_that_is_safe_and_one_that_was_refused_is_not(server):
    for amount, answer in [(1, {}), (2, DROP), (1, {}), (3, 422), (1, {})]:
        server.script = [answer]
        load(server, pay(a=amount), {"safe_to_repeat": True}, **NIGHTLY).run()
    assert [request.json[0]["pay"] for request in server.requests] == [1, 2, 1, 3]


@pytest.mark.parametrize("cut", [{}, {"group_by": "item.id.length()"}], ids=["alone", "in a group"])
@pytest.mark.parametrize("delivered", [True, False])
def test_an_unknown_record_that_has_changed_waits_until_it_is_settled(server, cut, delivered):
    server.script = [DROP, {}]
    first = load(server, pay(a=1), **NIGHTLY, **cut).run()
    night = load(server, pay(a=2, b=1), **NIGHTLY, **cut)
    assert (night.run().status, sent(server)[1:]) == ("unknown", [] if cut else [["b"]])

    o.Run(first.run).settle(delivered=delivered)
    assert (night.run().status, sent(server)[-1]) == ("succeeded", ["a", "b"] if cut else ["a"])


def test_a_write_that_is_safe_to_repeat_does_not_free_a_later_one_that_was_left_unknown(server):
    server.script = [{}, DROP, {}]
    first = o.Http("Put", body="batch", safe_to_repeat=True)
    second = o.Http("Pay", url="/pay/{{data.Put.status}}", body="batch")
    flow = load(server, pay(a=1), steps=[first, second], **NIGHTLY)
    assert ([flow.run().status for _ in range(2)], len(server.requests)) == (["unknown"] * 2, 2)


def test_following_the_messages_after_an_unknown_night_sends_what_was_held_back(server, cli, write):
    def night(name, content):
        command = ("--key", "item.id", "--skip-unchanged", "--post", server.url, "--name", name)
        return cli("batch", write("today.json", json.dumps(content)), *command)

    server.script = [DROP, {}]
    night("mon", pay(a=1, b=1))
    tuesday = pay(a=1, b=2, c=1)
    assert [night("tue", tuesday).returncode for _ in range(2)] == [3, 3]
    assert "held them back. Run the flow again" in cli("settle", "mon", "--resend").stdout
    assert [night("tue", tuesday).returncode for _ in range(2)] == [0, 0]
    assert sent(server) == [["a", "b"], ["c"], ["a", "b"]]


def test_settle_does_not_advise_a_resume_that_would_be_refused(server, cli, write):
    server.script = [DROP]
    cli("batch", write("today.json", json.dumps(pay(a=1))), "--post", server.url)
    write("today.json", "[]")
    assert "no longer as the run read it. Run the flow again" in cli("settle", "last", "--resend").stdout


def test_an_old_night_that_held_records_back_does_not_start_anew_after_a_later_one(server):
    server.script = [DROP, {}]
    first = load(server, pay(a=1), **NIGHTLY).run()
    tuesday = load(server, pay(a=1, b=1), **NIGHTLY)
    held = tuesday.run(name="tue")
    o.Run(first.run).settle(delivered=False)
    load(server, pay(a=2, b=2), **NIGHTLY).run(name="wed")
    assert (tuesday.run(name="tue").run, len(server.requests)) == (held.run, 3)


def test_a_night_with_no_key_that_starts_anew_skips_what_it_had_sent(server):
    server.script = [DROP, {}]
    first = load(server, records(1)).run()
    night, options = load(server, records(1, 2)), {"name": "tue", "skip_sent_by": [first.run]}
    night.run(**options)
    o.Run(first.run).settle(delivered=False)
    assert (night.run(**options).status, sent(server)) == ("succeeded", [[1], [2], [1]])


@pytest.mark.parametrize("options", [SKIP, NIGHTLY])
def test_a_run_that_another_has_overtaken_is_not_told_to_add_the_option_that_it_has(server, options):
    server.script = [{}, 401, {}]
    flow = load(server, records(1, 2), size=1, **options)
    first = flow.run()
    flow.run()
    said = messages(flow.resume(first.run))
    assert ("Start a new run" in said, "skip_delivered" in said, len(server.requests)) == (True, False, 3)


@pytest.mark.parametrize(
    "cut", [{"group_by": "item.g"}, {"group_by": "item.g", "size": 1}, {"keep_together": "item.g", "size": 9}]
)
def test_a_group_goes_whole_when_it_changes_gains_or_loses_a_record(server, cut):
    def night(*lines):
        server.requests.clear()
        items = [{"id": line[:2], "g": line[0], "v": line[2:]} for line in lines]
        assert load(server, items, **cut, **NIGHTLY).run().status == "succeeded"
        return sorted(id_ for batch in sent(server) for id_ in batch)

    night("a1", "a2", "b1", "b2")
    assert night("a1", "a2x", "b1", "b2") == ["a1", "a2"]
    assert night("a1", "a2x", "b1", "b2", "b3") == ["b1", "b2", "b3"]
    assert night("a1", "b1", "b2", "b3") == ["a1"]
    assert night("b3", "a1", "b1", "b2") == []


STAMP = o.Values("Setup", set={"at": "random.randomUUID()", "period": "inputs.period"})
PERIOD = {"inputs": {"period": {"default": "Jan"}}}
FOLDS = {
    "place in the header": {
        "header": '{"n": {{batch.number}}, "of": {{batch.count}}, "p": "{{inputs.period}}", "r": [',
        "item": '{"id": "{{item.id}}", "pay": {{item.pay}} }',
        "footer": "]}",
    },
    "clock in a record": {
        "item": '{"id": "{{item.id}}", "pay": {{item.pay}}, "p": "{{inputs.period}}", '
        '"at": "{{datetime.now()}}"}'
    },
    "chance by an earlier step": {
        "header": '{"run": "{{data.Setup.at}}", "p": "{{data.Setup.period}}", "r": [',
        "item": '{"id": "{{item.id}}", "pay": {{item.pay}} }',
        "footer": "]}",
    },
}


@pytest.mark.parametrize("fold", FOLDS.values(), ids=FOLDS)
def test_content_is_what_is_sent_with_its_header_less_the_clock_chance_and_place(server, fold):
    def night(items, size, period="Jan", **options):
        flow = load(server, items, before=[STAMP], flow=PERIOD, fold=fold, size=size, **options)
        return flow.run({"period": period})

    night(pay(a=1, b=1, c=1), 2, **NIGHTLY)
    unsent_field = [{**record, "note": "x"} for record in pay(c=1, b=2, a=1)]
    assert changes(night(unsent_field, 3, **NIGHTLY)) == (0, 1, 2, 0)
    assert changes(night(unsent_field, 3, "Feb", **NIGHTLY)) == (0, 3, 0, 0)

    assert night(pay(x=1, y=1, z=1), 2).status == "succeeded"
    assert is_refused(night(pay(z=1, y=1, x=1), 1), "3 records")
    assert night(pay(z=1, y=1, x=1), 1, "Feb").status == "succeeded"


def test_a_plain_loop_compares_each_request_through_the_steps_that_make_it(server):
    def night(items):
        text = '{"pay": {{item.pay}}, "n": {{data.Each.itemNumber}}, "at": "{{datetime.now()}}"}'
        put = o.Http("Put", method="PUT", url="/people/{{item.id}}", body="data.Make.message")
        return flow_to(
            server, o.Loop("Each", items=items, steps=[o.Template("Make", text=text), put], **NIGHTLY)
        ).run()

    night(pay(a=1, b=1, c=1))
    assert changes(night(pay(b=1, a=2))) == (0, 1, 1, 1)
    assert [request.path for request in server.requests[3:]] == ["/people/a"]


def test_records_with_no_key_are_refused_at_any_size_and_skipped_only_by_naming_the_run(server):
    first = load(server, records(1, 2, 2, 3), size=2).run()
    corrected = load(server, records(1, 2, 2, 2, 4), size=5)

    assert is_refused(corrected.run(), "4 records", f"--skip-sent-by {first.run}")
    assert tally(corrected.run(skip_sent_by=[first.run])) == {"filtered": 3, "accepted": 2}
    assert sent(server)[2:] == [[2, 4]]
    assert is_refused(corrected.run(skip_sent_by=[first.run]))


def test_a_file_with_no_key_is_known_however_it_is_laid_out(server, cli, write):
    write("a.json", json.dumps(records(1, 2)))
    write("b.json", json.dumps(records(2, 3), indent=2))
    cli("batch", "a.json", "--post", server.url)

    assert cli("batch", "b.json", "--post", server.url).returncode == 2
    assert cli("batch", "b.json", "--post", server.url, "--skip-sent-by", "last").returncode == 2
    first = o.runs()[-1].id
    assert cli("batch", "b.json", "--post", server.url, "--skip-sent-by", first).returncode == 0
    assert sent(server) == [[1, 2], [3]]


def test_equal_bodies_for_different_records_are_no_repeat(server):
    def activate(*ids):
        post = o.Http("Post", url="/people/{{item.id}}/activate", text="{}")
        return flow_to(server, o.Loop("Each", items=records(*ids), steps=[post])).run()

    assert [activate(1).status, activate(2).status, activate(3, 1).status] == ["succeeded"] * 2 + ["invalid"]


@pytest.mark.parametrize("options", [SKIP, NIGHTLY, {}], ids=["skip_delivered", "skip_unchanged", "no key"])
def test_records_left_unknown_are_held_back_and_the_run_ends_as_unknown(server, options):
    server.script = [{}, DROP, {}]
    flow = load(server, records(1, 2, 3), size=1, **options)
    first = flow.run()
    named = {} if options else {"skip_sent_by": [first.run]}

    second = flow.run(**named)
    assert (second.status, sent(server)) == ("unknown", [[1], [2], [3]])
    assert f"orchestrate settle {first.run}" in messages(second)

    o.Run(first.run).settle(delivered=False)
    assert flow.run(**{name: [first.run, second.run] for name in named}).status == "succeeded"
    assert sent(server)[3:] == [[2]]
    assert [error.code for error in flow.resume(first.run).errors][:1] == ["repeat"]
    assert len(server.requests) == 4


class Died(BaseException):
    pass


@pytest.mark.parametrize("dies_in", ["journal.Journal._commit_for_good", "sendings._ending"])
@pytest.mark.in_process
def test_the_register_agrees_with_a_run_that_died_between_the_two(server, monkeypatch, dies_in):
    def die(*_):
        raise Died

    flow = load(server, records(1), **SKIP)
    with monkeypatch.context() as patch:
        patch.setattr(f"orchestrate.ledger.{dies_in}", die)
        with pytest.raises(Died):
            flow.run()

    assert (flow.run().status, sent(server)) == ("succeeded", [[1]])


def test_resend_delivered_runs_any_night_but_the_last_one_over_again(server):
    nights = [pay(a=1, b=1), pay(a=1, b=2), pay(a=1, b=1), pay(a=1, b=1)]
    ended = [load(server, items, size=1, resend_delivered=True, **KEY).run().status for items in nights]
    assert (ended, len(server.requests)) == (["succeeded"] * 3 + ["invalid"], 6)


@pytest.mark.parametrize("options", [NIGHTLY, {**KEY, "resend_delivered": True}])
def test_going_on_with_an_old_run_never_overwrites_a_newer_delivery(server, options):
    server.script = [422, {}]
    old = load(server, pay(a=1), **options)
    run = old.run(again=True).run
    newer = load(server, pay(a=2), **options).run().run

    assert f"the newer run {newer}" in messages(old.retry(run))
    assert [request.json[0]["pay"] for request in server.requests] == [1, 2]


def test_a_record_that_was_accepted_and_then_refused_is_in_doubt_until_it_is_forgotten(server):
    server.script = [{}, 422, {}]
    load(server, pay(a=1), **KEY).run()
    load(server, pay(a=1), **KEY).run(again=True)

    assert is_refused(load(server, pay(a=2), **SKIP).run(), "orchestrate forget")
    assert is_refused(load(server, pay(a=1), **NIGHTLY).run(), "orchestrate forget")
    o.forget(server.url, yes=True)
    assert tally(load(server, pay(a=2), **SKIP).run()) == {"accepted": 1}


ELSEWHERE = {
    "path": {"post": {"url": "/b"}},
    "query": {"post": {"url": "/a?company_key=DE"}},
    "header": {"post": {"url": "/a", "headers": {"X-Tenant": "prod"}}},
    "flow": {"post": {"url": "/a"}, "flow": {"name": "renamed"}},
    "step": {"steps": [o.Http("Renamed", url="/a", body="batch")]},
}


@pytest.mark.parametrize("options", [SKIP, NIGHTLY, {**KEY, "resend_delivered": True}, {}], ids=list("sur-"))
@pytest.mark.in_process
@pytest.mark.parametrize("change", ELSEWHERE.values(), ids=ELSEWHERE)
def test_a_destination_in_doubt_neither_skips_nor_resends(server, change, options):
    load(server, records(1), {"url": "/a"}, **options).run()

    assert is_refused(load(server, records(1, 2), **change, **options).run(), 'destination: "load/Load/Post"')
    assert load(server, records(3), **change, **options).run().status == "succeeded"


def test_a_name_settles_a_doubt_either_way(server):
    def to(company, **post):
        return tally(load(server, records(1), {"query": {"company": company}, **post}, **SKIP).run())

    assert to("US") == {"accepted": 1}
    assert to("USA", destination="load/Load/Post") == {"filtered": 1}
    assert to("DE", destination="germany") == {"accepted": 1}
    assert to("Deutschland", destination="germany") == {"filtered": 1}
    assert to("US") == {"filtered": 1}


def test_naming_a_renamed_flow_does_not_send_the_same_content_the_same_way_again(server):
    load(server, pay(a=1), **SKIP).run()
    other = {"post": {"destination": "salaries"}, "flow": {"name": "other"}, **SKIP}

    assert is_refused(load(server, pay(a=1), **other).run())
    assert tally(load(server, pay(a=2), **other).run()) == {"accepted": 1}


@pytest.mark.parametrize("setting", ["token", "username", "headers", "query"])
def test_another_account_or_static_key_is_in_doubt_and_its_value_is_not_stored(
    server, setting, home, monkeypatch
):
    value = {"env": "WHO"}
    connection = {"url": server.url, setting: {"x-who": value} if setting in ("headers", "query") else value}
    connection |= {"password": {"env": "WORD"}} if setting == "username" else {}
    monkeypatch.setenv("WORD", "password-1")
    flow = load(server, records(1), flow={"connections": {"server": connection}}, **SKIP)
    found = []
    for who in ("secret-one", "secret-one", "secret-two"):
        monkeypatch.setenv("WHO", who)
        found.append(flow.run().status)

    assert (found, len(server.requests)) == (["succeeded", "succeeded", "invalid"], 1)
    assert setting == "username" or b"secret-one" not in (home / "ledger.sqlite").read_bytes()


def test_a_header_that_is_new_each_time_makes_no_other_destination(server):
    flow = load(server, records(1), {"headers": {"Idempotency-Key": "{{random.randomUUID()}}"}}, **SKIP)
    assert [tally(flow.run()) for _ in "12"] == [{"accepted": 1}, {"filtered": 1}]


def test_a_job_id_in_the_url_does_not_blind_the_guard(server):
    server.script = [lambda request: {"id": len(server.requests)}]
    job = [o.Http("Job", url="/jobs", text="{}", every_run=True)]
    rows = {"url": "/jobs/{{data.Job.response.id}}/rows"}
    load(server, records(1), rows, job, **KEY).run()

    assert "destination" in messages(load(server, records(1), rows, job, **KEY).run())
    named = {**rows, "destination": "load/Load/Post"}
    assert tally(load(server, records(1, 2), named, job, **SKIP).run()) == {"filtered": 1, "accepted": 1}
    assert [request.json for request in server.requests if "rows" in request.path] == [records(1), records(2)]


@pytest.mark.parametrize("options", [KEY, {}], ids=["key", "no key"])
def test_another_version_is_the_same_destination_and_another_tenant_or_operation_is_not(options):
    with Server(soap("<ok/>")) as server:

        def put(tenant="a", version="v44.1", operation="Put_X"):
            root = f"wd:{operation}_Request"
            fold = {
                "header": f'<{root} xmlns:wd="urn:com.workday/bsvc" wd:version="{version}">',
                "footer": f"</{root}>",
                "item": "<r>{{item.id}}</r>",
            }
            step = o.Soap("Put", url=f"/ccx/service/{tenant}/Staffing/{version}", body="batch")
            return load(server, records(1), steps=[step], fold=fold, **options).run()

        assert put().status == "succeeded"
        assert is_refused(put(version="v45.0"), "would repeat")
        assert [put(tenant="b").status, put(operation="Put_Y").status] == ["succeeded"] * 2

        assert o.forget(f"{server.url}/ccx/service/a", yes=True).records == (1 if options else 2)
        assert [put().status, put(tenant="b").status] == ["succeeded", "invalid"]


def test_steps_of_one_run_and_addresses_of_one_step_are_never_in_doubt_with_each_other(server):
    def night(items):
        steps = [o.Http(name, url="/{{data.Each.item}}", body="batch") for name in ("Make", "Confirm")]
        inner = o.BatchLoop("Load", items=items, steps=steps, **SKIP)
        return flow_to(server, o.Loop("Each", items=["us", "de"], steps=[inner])).run()

    assert [night(records(1)).status, night(records(1, 2)).status] == ["succeeded"] * 2
    assert sent(server) == [[1]] * 4 + [[2]] * 4


def test_a_child_run_alone_repeats_nothing_of_its_parent(server, write):
    post = o.Http("Post", body="inputs.rows")
    child = o.Flow(
        "child", inputs={"rows": {"type": "file"}}, connections={"server": server.url}, steps=[post]
    )
    load(
        server, records(1), steps=[o.Call("Send", flow=child, inputs={"rows": "batch.asJSON()"})], **KEY
    ).run()

    assert is_refused(child.run({"rows": write("rows.json", server.requests[0].body)}))


@pytest.mark.in_process
def test_a_python_write_skips_only_under_a_name():
    written = []

    def to(place, **post):
        step = o.Python("Put", function=lambda batch: written.append(place), **post)
        return o.Flow("load", steps=[o.BatchLoop("Load", items=records(1), steps=[step], **SKIP)]).run()

    to("staging")
    assert is_refused(to("production"), "Python")
    assert [to("production", destination="production").status for _ in "12"] == ["succeeded"] * 2
    assert written == ["staging", "production"]


@pytest.mark.parametrize("inner", ["batch.items", "batch.iterator()"])
def test_a_key_follows_its_records_into_an_inner_loop(server, inner):
    def night(items, **options):
        steps = [o.BatchLoop("In", items=inner, size=1, steps=[o.Http("Post", body="batch")])]
        return load(server, items, steps=steps, **KEY, **options).run()

    server.script = [{}, 422, {}]
    night(pay(a=1, b=1, c=1))
    assert is_refused(night(pay(n=1, a=2)), "1 record ")
    assert night(pay(n=1, a=1, b=1, c=1), skip_delivered=True).status == "succeeded"
    assert night(pay(n=1, a=2, b=1, c=1), skip_unchanged=True).status == "succeeded"
    assert sent(server) == [["a"], ["b"], ["n"], ["b"], ["c"], ["a"]]


def test_a_record_whose_lines_went_in_part_is_neither_skipped_nor_sent_again(server):
    invoices = [{"id": "a", "lines": records(1, 2)}, {"id": "b", "lines": records(1, 2)}]
    lines = o.BatchLoop("Lines", items="item.lines", size=1, steps=[o.Http("Post", body="batch")])
    flow = flow_to(server, o.Loop("Each", items=invoices, steps=[lines], **SKIP))
    server.script = [{}, {}, {}, 422, {}]
    first = flow.run()

    second = flow.run()
    assert (second.status, len(server.requests)) == ("failed", 4)
    assert f"orchestrate retry {first.run}" in messages(second)
    assert [flow.retry(first.run).status, flow.run().status] == ["succeeded"] * 2
    assert len(server.requests) == 5


def test_a_record_is_not_skipped_while_a_write_that_needs_its_reply_is_missing(server):
    steps = [o.Http("Make", body="batch"), o.Http("Submit", url="/{{data.Make.response.id}}", text="{}")]
    server.script = [{"id": 7}, 422]
    flow = load(server, records(1), steps=steps, **SKIP)
    flow.run()

    assert ([error.code for error in flow.run().errors], len(server.requests)) == (["held_in_part"], 2)


def test_skip_unchanged_is_refused_where_it_could_not_decide(server):
    steps = [o.Http("Ask", url="/a"), o.Http("Post", url="/{{data.Ask.status}}", body="batch")]
    server.script = [{}, 404]
    assert is_refused(load(server, records(1, 2), steps=steps, size=1, **NIGHTLY).run(), "another call")
    assert {request.method for request in server.requests} == {"GET"}


def test_each_record_of_one_reply_has_its_own_place_in_the_register(server):
    server.script = [[{"is": "ok"}, {"is": "bad"}], [{"is": "ok"}]]
    flow = load(server, records(1, 2), {"results": EACH}, **NIGHTLY)
    assert [flow.run().status, flow.run().status, sent(server)] == ["failed", "succeeded", [[1, 2], [2]]]


def test_the_register_does_not_grow_with_the_nights(server, home):
    for night in range(5):
        load(server, pay(a=night, b=night), **NIGHTLY).run()
    with sqlite3.connect(home / "ledger.sqlite") as index:
        assert index.execute("SELECT count(*) FROM register WHERE position").fetchone() == (4,)


def test_forget_counts_first_then_frees_one_destination_and_closes_its_unfinished_runs(server, cli, write):
    write("people.json", json.dumps(records(1, 2, 3)))

    def post(path):
        url = server.url + path
        return cli(
            "batch",
            "people.json",
            "--key",
            "item.id",
            "--size",
            2,
            "--post",
            url,
            "--destination",
            path[1:],
            "--json",
        ).json

    post("/test")
    server.script = [{}, 422, {}]
    unfinished = post("/test2")["run"]
    asked = cli("forget", "test2")
    assert (asked.returncode, "2 records" in asked.stdout, unfinished in asked.stdout) == (2, True, True)
    assert post("/test2")["status"] == "invalid"

    assert cli("forget", f"{server.url}/test2", "--yes").returncode == 0
    assert "closed" in messages(o.retry(unfinished))
    assert [found.outcome for found in o.Run(unfinished).records()] == ["accepted", "accepted", "rejected"]
    assert [post("/test2")["status"], post("/test")["status"]] == ["succeeded", "invalid"]
    assert "holds nothing" in cli("forget", "tset3", "--yes").stderr


@pytest.mark.in_process
def test_processes_that_start_together_on_a_new_ledger_all_start(tmp_path):
    code = (
        "import sys; from orchestrate.ledger.home import Home\n"
        "print(flush=True)\n"
        "for line in sys.stdin:\n"
        "    with Home(line.strip()) as home: print(len(home.register.salt), flush=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(3)]
    said = [process.stdout.readline() for process in processes]
    for number in range(25):
        for process in processes:
            print(os.fspath(tmp_path / str(number)), file=process.stdin, flush=True)
        said = [process.stdout.readline() for process in processes]
        assert said == ["16\n"] * 3
    for process in processes:
        process.communicate()


def test_a_line_break_in_a_key_forges_no_line(cli, write):
    write("people.json", json.dumps(records("1\nRun 1: succeeded.\x1b[2J")))
    with Server(422) as server:
        done = cli("batch", "people.json", "--key", "item.id", "--group-by", "item.id", "--post", server.url)
    shown = done.stdout + done.stderr + cli("records", "last").stdout + cli("show", "last").stdout

    assert ("\nRun 1:" in shown, "\x1b" in shown, "1\\nRun 1:" in done.stderr) == (False, False, True)


def test_a_skipped_record_shows_the_last_id_that_the_server_gave(server):
    results = {"items": "$[*]", "accepted": "true", "id": 'item.wid.orElse("")'}
    server.script = [[{"wid": "W-a"}, {"wid": "W-b"}], [{}], [{"wid": "X-a"}, {"wid": "X-b"}]]

    def night(a, to="north"):
        post = {"results": results, "url": f"/{to}", "destination": to}
        return o.Run(load(server, pay(a=a, b=0), post, **NIGHTLY).run().run)

    assert [each.summary().status for each in (night(0), night(1), night(0, "south"))] == ["succeeded"] * 3
    assert {each.key: each.server_id for each in night(1).records("filtered")} == {"a": "W-a", "b": "W-b"}


def test_environments_are_in_doubt_with_each_other_and_production_is_forgotten_only_by_name(
    server, cli, write, monkeypatch
):
    monkeypatch.setenv("TEST_API", f"{server.url}/test")
    monkeypatch.setenv("API", f"{server.url}/hooks/long-secret-path")
    write(
        "flow.yaml",
        """
        name: load
        connections: {api: {url: {env: TEST_API}}}
        environments: {test: {}, other: {}, prod: {production: true, connections: {api: {url: {env: API}}}}}
        steps:
          - batch_loop: Load
            items: "[1]"
            key: item
            skip_delivered: true
            steps: [{http: Post, url: /rows, body: batch}]
        """,
    )
    production = ("run", "flow.yaml", "--env", "prod", "--confirm", "prod")
    assert cli("run", "flow.yaml", "--env", "test").returncode == 0
    assert "the environment differs" in cli("run", "flow.yaml", "--env", "other").stderr
    assert [cli("forget", "test", "--yes").returncode, cli(*production).returncode] == [0, 0]

    for name in ("prod", os.environ["API"]):
        assert "--confirm prod" in cli("forget", name, "--yes").stderr
    assert cli("forget", os.environ["API"], "--yes", "--confirm", "prod").returncode == 0
    assert (cli(*production).returncode, len(server.requests)) == (0, 3)


def test_a_file_that_is_sent_whole_is_a_repeat_under_any_job_id(server, write):
    server.script = [lambda request: {"id": len(server.requests)}]
    steps = [
        o.Http("Job", url="/jobs", text="{}", every_run=True),
        o.Http("Upload", url="/jobs/{{data.Job.response.id}}", body="inputs.rows"),
        o.Http("Commit", url="/jobs/{{data.Job.response.id}}/commit", text="{}"),
    ]
    flow = flow_to(server, *steps, inputs={"rows": {"type": "file"}})
    ended = [flow.run({"rows": write("rows.json", text)}).status for text in ("[1]", "[2]", "[1]")]

    assert (ended, [request.text for request in server.requests].count("[1]")) == (
        ["succeeded", "succeeded", "failed"],
        1,
    )


def test_what_a_parent_hands_to_a_child_is_compared_less_its_place(server):
    post = o.Http("Post", text='{"n": "{{inputs.n}}", "p": "{{inputs.p}}", "rows": {{document.asJSON()}} }')
    child = o.Flow("child", inputs={"n": {}, "p": {}}, steps=[post])
    send = o.Trigger("Send", flow=child, document="batch", inputs={"n": "batch.number", "p": "inputs.period"})

    def night(items, period):
        return changes(
            load(server, items, steps=[send], flow=PERIOD, size=1, **NIGHTLY).run({"period": period})
        )

    night(pay(a=1, b=1), "Jan")
    assert [night(pay(b=1, a=2), period) for period in ("Jan", "Feb")] == [(0, 1, 1, 0), (0, 2, 0, 0)]


@pytest.mark.parametrize(
    "before", [{}, KEY, {"key": "item.pay", "group_by": "item.pay > 0"}], ids=["none", "id", "pay"]
)
def test_records_stay_known_when_the_key_is_added_reworded_or_dropped(server, before):
    first = load(server, pay(a=1, b=2), **before).run()

    for now in ({}, KEY):
        assert is_refused(load(server, pay(c=3, b=2), **now).run(), "1 record ")
    assert tally(load(server, pay(c=3, b=2)).run(skip_sent_by=[first.run])) == {"filtered": 1, "accepted": 1}
    assert tally(load(server, pay(a=1, b=2, c=3, d=4), **SKIP).run()) == {"filtered": 3, "accepted": 1}
    assert is_refused(load(server, pay(c=3), **NIGHTLY).run(), "--skip-sent-by")
    assert load(server, pay(c=3), resend_delivered=True, **KEY).run().status == "succeeded"
    assert tally(load(server, pay(c=3), **NIGHTLY).run()) == {"filtered": 1}
    assert sent(server) == [["a", "b"], ["c"], ["d"], ["c"]]


def test_a_row_with_no_key_is_known_after_a_spreadsheet_has_dropped_its_quotes(server, write):
    load(server, o.read(write("a.csv", '"id","note"\n"A","x"\n"B","y, z"\n"C",""\n"D,","d"\n'))).run()
    saved = write("b.csv", 'id,note\r\nA,x\r\nB,"y, z"\r\nC,\r\nD,",d"\r\n')
    assert is_refused(load(server, o.read(saved)).run(), "3 records")


def test_a_records_own_version_is_content(server):
    post = o.Http("Post", text='<doc id="{{item.id}}" version="{{item.version}}"/>')
    for version in ("v1", "v2", "v2"):
        flow_to(server, o.Loop("Load", items=[{"id": 1, "version": version}], steps=[post], **NIGHTLY)).run()
    assert len(server.requests) == 2


@pytest.mark.parametrize(("option", "expected"), [("skip_unchanged", "ABNB"), ("skip_delivered", "ABN")])
def test_records_are_skipped_where_each_is_looked_up_before_it_is_written(option, expected):
    steps = [
        o.Http("Find", url="/find/{{item.id}}"),
        o.Http("Post", text='{"at": {{data.Find.response.at}}, "id": {{item.id}}, "pay": {{item.pay}}}'),
    ]
    with Server({"at": 7}) as server:
        for items in (pay(A=1, B=1), pay(N=1, A=1, B=2)):
            loop = o.Loop("Load", items=items, steps=steps, **KEY, **{option: True})
            assert flow_to(server, loop).run().status == "succeeded"
    posts = [json.loads(request.text)["id"] for request in server.requests if request.method == "POST"]
    assert "".join(posts) == expected


@pytest.mark.parametrize("as_a_branch", [False, True])
def test_a_record_that_returns_to_an_earlier_write_goes_again(server, as_a_branch):
    on, off = ({"url": f"/{name}", "text": "{{item.id}}"} for name in ("on", "off"))
    if as_a_branch:
        case = {"when": "item.pay > 0", "steps": [o.Http("On", **on)]}
        steps = [o.Branch("Which", cases=[case], otherwise=[o.Http("Off", **off)])]
    else:
        steps = [o.Http("On", when="item.pay > 0", **on), o.Http("Off", when="item.pay == 0", **off)]
    for amount in (1, 0, 0, 1, 1, 0):
        flow_to(server, o.Loop("Load", items=pay(A=amount), steps=steps, **NIGHTLY)).run()
    assert [request.path for request in server.requests] == ["/on", "/off", "/on", "/off"]


def test_writes_that_an_input_chooses_between_do_not_replace_each_other(server):
    steps = [o.Http(name, when=f'inputs.to == "{name}"', url=f"/{name}", body="batch") for name in "ab"]
    for name in "abab":
        load(server, pay(A=1), steps=steps, flow={"inputs": {"to": "text"}}, **NIGHTLY).run({"to": name})
    assert [request.path for request in server.requests] == ["/a", "/b"]


def test_a_doubt_about_one_of_two_writes_is_all_that_is_said(server):
    def run(query):
        steps = [o.Http("First", url=f"/a?{query}", body="batch"), o.Http("Second", url="/b", body="batch")]
        return load(server, records(1, 2), steps=steps, **SKIP).run()

    run("job=1")
    assert is_refused(summary := run("job=2"), "may or may not")
    assert len(summary.errors) == 1


EXPORTED_AGAIN = {
    "plain.csv": ("id,note,pay\nA,x,1\nB,y,2\n", "pay,id,note\n1,A,x\n2,B,y\ny,2,B\n"),
    "quoted.csv": ('note;id\n"x;";A\ny;B\n', 'id;note\n"A";"x;"\nB;y\ny;B\n'),
    "a.jsonl": (
        '{"b":1,"a":"x"}\n{"b":2,"a":"y"}\n',
        '{"a": "x", "b": 1}\n{"a":"y","b":2}\n{"a":2,"b":"y"}\n',
    ),
    "a.xml": (
        "<R><W><a>1</a><b><c/></b></W><W><a><![CDATA[<i/>\n<i/>]]></a></W><W><a></a></W></R>",
        "<R>\n <W>\r\n\t<a>1</a>\n  <b>\n<c/>\n</b>\n </W>\n <W>\n<a><![CDATA[<i/>\n<i/>]]></a>\n</W>"
        "<W><a>\n</a></W></R>",
    ),
}


@pytest.mark.parametrize("name", EXPORTED_AGAIN)
@pytest.mark.parametrize("kind", ["batches", "one by one", "two writes"])
def test_records_with_no_key_are_known_with_reordered_columns_or_other_indentation(server, write, name, kind):
    def run(path):
        if kind == "batches":
            return load(server, o.read(path), size=2).run()
        steps = [
            o.Http(step, url=f"/{step}", body="item") for step in ["A", "B"][: 1 + (kind == "two writes")]
        ]
        each = o.Loop("Load", items=o.read(path), steps=steps)
        return o.Flow("load", connections={"server": server.url}, steps=[each]).run()

    first, again = EXPORTED_AGAIN[name]
    assert run(write(name, first)).status == "succeeded"
    assert is_refused(run(write(f"again-{name}", again)), "2 records")


def test_an_empty_source_counts_all_that_its_destination_holds_as_gone(server):
    def night(items, company="a"):
        post, flow = (
            {"url": "/{{inputs.company}}", "destination": "{{inputs.company}}"},
            {"inputs": {"company": "text"}},
        )
        return load(server, items, post, flow=flow, expect={"at_least": 0}, **NIGHTLY).run(
            {"company": company}
        )

    assert changes(night([])) == (0, 0, 0, 0)
    night(pay(a=1, b=1))
    night(pay(c=1))
    night(pay(z=1), "b")
    assert [changes(night([], company)) for company in "abc"] == [(0, 0, 0, 3), (0, 0, 0, 1), (0, 0, 0, 0)]
