"""A loop's writes are rehearsed and planned a block at a time, and end as they do pass by pass."""

import json
import random

import pytest
from servers import DROP, Server, soap

import orchestrate as o
from orchestrate.steps.http import Http

pytestmark = pytest.mark.in_process

WD = 'xmlns:wd="urn:com.workday/bsvc"'
AWKWARD = ['a "b"', "<&>", "é\u2028😀", "\\", " ", "", "1e3", "{{x}}", "]]>", "a\r\nb", "\x01", None, 7, True]
STEPS = {
    "json": (o.Http, {"text": '{"id": {{item.id}}, "name": "{{item.name}}"}'}),
    "json value": (o.Http, {"text": '{"id": {{item.id}}, "name": {{item.name}}}'}),
    "condition": (o.Http, {"text": '{"id": {{item.id}}{{#if item.id > 20}}, "late": true{{/if}} }'}),
    "record": (o.Http, {"body": "item"}),
    "field": (o.Http, {"body": "item.name"}),
    "xml": (o.Http, {"text": '<p id="{{item.id}}" name="{{item.name}}">{{item.name}}</p>'}),
    "header": (o.Http, {"body": "item", "headers": {"X-Id": "{{item.id}}"}}),
    "query": (o.Http, {"body": "item", "query": {"id": "{{item.id}}"}}),
    "soap": (o.Soap, {"text": "<Put><id>{{item.id}}</id><name>{{item.name}}</name></Put>"}),
    "soap roots": (o.Soap, {"text": "{{#if item.id > 20}}<Add/>{{else}}<Put>{{item.id}}</Put>{{/if}}"}),
    "namespaces": (o.Soap, {"text": '<Put xmlns="urn:{{item.id}}" id="{{item.id}}"/>'}),
    "broken late": (o.Soap, {"text": "<Put>{{item.id}}{{#if item.id == 33}}<a>{{/if}}</Put>"}),
}


def people(count=40):
    return [{"id": n, "name": f"Person {n}"} for n in range(1, count + 1)]


def load(url, step, given, items, together=True, **options):
    """A `when` that always holds makes each pass run alone."""
    write = step("Put", url=url, **given, **({} if together else {"when": "item.id > 0"}))
    return o.Flow("load", steps=[o.Loop("Load", items=items, key="item.id", steps=[write], **options)])


def told(summary):
    counts = [(loop.accepted, loop.invalid, loop.not_sent, len(loop.batches)) for loop in summary.loops]
    return summary.status, counts, [(it.code, it.message) for it in (*summary.errors, *summary.warnings)]


def answer(request):
    return soap("<Done/>") if b"Envelope" in request.body else {}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", STEPS)
def test_a_run_and_a_plan_come_out_as_they_do_pass_by_pass(kind, seed, tmp_path, monkeypatch):
    chance, items, seen = random.Random(f"{kind} {seed}"), people(), []
    for item in chance.sample(items, seed * 2):
        item["name"] = chance.choice(AWKWARD)
    if seed == 3:
        del chance.choice(items)["name"]
    with Server(answer) as server:
        for together in (True, False):
            monkeypatch.setenv("ORCHESTRATE_HOME", str(tmp_path / f"home {together}"))
            flow = load(server.url, *STEPS[kind], items, together, skip_invalid=seed % 2 == 1)
            plan = flow.plan(out=(out := tmp_path / str(together)))
            files = {path.name: path.read_bytes() for path in out.glob("*")}
            run = flow.run()
            sent = [(each.target, each.headers.items(), each.body) for each in server.requests]
            seen.append((told(plan), files, told(run), sent))
            server.requests.clear()
    assert seen[0] == seen[1]
    assert bool(sent) == (run.status != "invalid")


@pytest.mark.parametrize("body", [{"body": "batch"}, {"text": "<All>{{batch}}</All>"}])
def test_groups_of_a_file_are_planned_as_they_are_sent(body, tmp_path):
    source = tmp_path / "pay.csv"
    source.write_text("id,unit\n" + "".join(f"{n},U&{n % 30:02}\n" for n in range(90)))
    with Server({}) as server:
        loop = o.BatchLoop(
            "Load",
            items="inputs.source.iterator()",
            key="item.id",
            group_by="item.unit",
            fold={"header": '<Pay unit="{{batch.key}}">', "item": "<Id>{{item.id}}</Id>", "footer": "</Pay>"},
            steps=[o.Http("Put", url=server.url, **body)],
        )
        flow = o.Flow("load", inputs={"source": {"type": "file"}}, steps=[loop])
        flow.plan({"source": source}, out=tmp_path / "plan").raise_for_status()
        assert flow.run({"source": source}).loops[0].accepted == 90
    planned = [path.read_bytes() for path in sorted((tmp_path / "plan").iterdir())]
    assert planned == [request.body for request in server.requests]
    assert b'<Pay unit="U&amp;29"><Id>29</Id><Id>59</Id><Id>89</Id></Pay>' in planned[29]


def test_only_the_first_request_is_built_whole(monkeypatch):
    built, prepare = [], Http.prepare
    monkeypatch.setattr(Http, "prepare", lambda *given: built.append(1) or prepare(*given))
    with Server({}) as server:
        load(server.url, *STEPS["json"], people()).run().raise_for_status()
    assert (len(built), [request.json for request in server.requests]) == (1, people())


def test_a_draft_among_submitted_documents_is_warned_of():
    submit = "{{#if item.id != 30}}<wd:Submit>true</wd:Submit>{{/if}}"
    root = "wd:Submit_Accounting_Journal_Request"
    text = f"<{root} {WD}><wd:Data><wd:Id>{{{{item.id}}}}</wd:Id>{submit}</wd:Data></{root}>"
    with Server(answer) as server:
        plan = load(server.url, o.Soap, {"text": text}, people()).plan()
    assert "draft" in [warning.code for warning in plan.warnings]


def test_a_read_among_the_writes_is_made_by_a_plan(tmp_path):
    text = f"{{{{#if item.id == 30}}}}<wd:Get_Workers_Request {WD}/>{{{{else}}}}<Put/>{{{{/if}}}}"
    with Server(answer) as server:
        load(server.url, o.Soap, {"text": text}, people()).plan(out=tmp_path / "plan")
    assert (len(server.requests), len(list((tmp_path / "plan").iterdir()))) == (1, 39)


def test_a_second_run_is_stopped_before_it_repeats_a_record():
    with Server({}) as server:
        load(server.url, *STEPS["json"], people()[38:]).run().raise_for_status()
        again = load(server.url, *STEPS["json"], people()).run()
    assert (again.status, len(server.requests)) == ("invalid", 2)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_each_record_of_a_block_is_settled_and_retried_on_its_own(concurrency):
    first = {9: 429, 17: 422, 25: DROP}
    with Server(lambda request: first.pop(request.json["id"], {})) as server:
        given = {"body": "item", "retry": {"attempts": 1}}
        flow = load(server.url, o.Http, given, people(), concurrency=concurrency, on_failure="continue")
        run = flow.run()
        loop = flow.retry(run.run).loops[0]
    assert (loop.accepted, loop.rejected, loop.unknown) == (39, 0, 1)
    assert sorted(request.json["id"] for request in server.requests) == sorted([*range(1, 41), 9, 17])


def test_a_plan_of_very_many_requests_writes_and_lists_each(tmp_path):
    with Server() as server:
        summary = load(server.url, o.Http, {"body": "item"}, people(1500)).plan(out=tmp_path / "plan")
    files = sorted((tmp_path / "plan").iterdir())
    assert [json.loads(file.read_bytes()) for file in files] == people(1500)
    assert sorted(each.path for each in summary.documents) == list(map(str, files))
    assert not server.requests
