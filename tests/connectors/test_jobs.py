"""Jobs that a flow describes: polling, reading their results, and going on after an interruption."""

import csv
import io
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from servers import DROP, Answer, Server

from orchestrate import AwaitImport, BatchLoop, Flow, FlowError, Http, Loop, Run, load

SAMPLE = Path(__file__).parents[2] / "samples/salesforce-bulk/flow.yaml"
RECEIPT = Answer(202, headers={"Location": "/jobs/7"})
STATES = {"done": 'reply.state == "done"', "failed": 'reply.state == "failed"'}
ERRORS = {"items": "$.errors", "key": "item.id", "failures_only": True, "message": "item.why"}
REFUSED = {"errors": [{"id": "B", "why": "no such worker"}]}


def flow(server, *after, **options):
    steps = [Http("Send", url="/imports", body="batch", **options), *after]
    rows = [{"id": id_} for id_ in "ABC"]
    loop = BatchLoop("Load", items=rows, key="item.id", size=3, fold={"format": "json"}, steps=steps)
    return Flow(
        "load", connections={"api": {"url": f"{server.url}/v1", "token": "t0ken-t0ken"}}, steps=[loop]
    )


def outcomes(run):
    return "".join(record.outcome[0] for record in Run(getattr(run, "run", run)).records())


def calls(server):
    return [f"{request.method} {request.path}" for request in server.requests]


def test_a_job_is_polled_at_its_location_with_the_steps_headers_until_it_is_done(clock):
    with Server(RECEIPT, 202, {"state": "running"}, 503, {"state": "done", **REFUSED}) as server:
        summary = flow(server, headers={"X-Company": "US"}, job={**STATES, "results": ERRORS}).run(
            clock=clock
        )
    assert outcomes(summary) == "ara"
    assert "no such worker" in str(summary)
    assert calls(server) == ["POST /v1/imports", *["GET /jobs/7"] * 4]
    assert {(r.headers["X-Company"], r.headers["Authorization"]) for r in server.requests} == {
        ("US", "Bearer t0ken-t0ken")
    }


def test_neither_credentials_nor_headers_follow_a_link_to_another_origin(clock):
    with Server(REFUSED) as files, Server(RECEIPT, {"state": "done", "at": files.url}) as server:
        job = {**STATES, "results": {"link": "reply.at", **ERRORS}}
        assert outcomes(flow(server, headers={"X-Company": "US"}, job=job).run(clock=clock)) == "ara"
    assert not {"X-Company", "Authorization"} & set(files.requests[0].headers)


@pytest.mark.parametrize(
    ("receipt", "options", "polled"),
    [
        ({"job": "a/1"}, {"id": "reply.job", "status": "/jobs/{{job.id}}"}, "GET /v1/jobs/a%2F1"),
        (
            Answer(202, headers={"X-Job": "3"}),
            {"id": 'headers["x-job"]', "status": "/{{job.id}}"},
            "GET /v1/3",
        ),
        ({"at": "jobs/9"}, {"status": {"link": "reply.at"}}, "GET /v1/jobs/9"),
        (
            "<r><n>5</n></r>",
            {"id": "reply.n", "status": {"url": "/ask", "body": '{"n": "{{job.id}}"}'}},
            "POST /v1/ask",
        ),
    ],
)
def test_a_job_is_found_by_its_id_or_by_a_link_in_the_reply(clock, receipt, options, polled):
    with Server(receipt, {"state": "done"}) as server:
        assert outcomes(flow(server, job={**STATES, **options}).run(clock=clock)) == "aaa"
    assert calls(server)[1:] == [polled]


@pytest.mark.parametrize(
    ("state", "options", "expected"),
    [
        ({"state": "done", "failed": 0}, {}, "aaa"),
        ({"state": "done", "failed": 1}, {}, "uuu"),
        ({"state": "done", "errorFileUrl": "/files/7"}, {}, "uuu"),
        ({"state": "done", "error_file_id": "file-7"}, {}, "uuu"),
        ({"state": "done", "links": {"errors": "/files/7"}}, {}, "uuu"),
        ({"state": "done", "error_file_id": None}, {}, "aaa"),
        ({"state": "done", "failed": 0, "links": {"errors": "/files/7"}}, {}, "aaa"),
        ({"state": "done", "failed": 1, "errors": []}, {"results": ERRORS}, "uuu"),
        ({"state": "done", "failed": 2, **REFUSED}, {"results": ERRORS}, "uru"),
        ({"state": "done", "failed": 1, **REFUSED}, {"results": ERRORS}, "ara"),
        ({"state": "done", "bad": 2, **REFUSED}, {"results": ERRORS, "failures": "reply.bad"}, "uru"),
        ({"state": "done", "hasMore": True, **REFUSED}, {"results": ERRORS}, "uuu"),
        ({"state": "done"}, {"results": ERRORS}, "uuu"),
        ({"state": "failed"}, {}, "uuu"),
        ({"state": "failed", **REFUSED}, {"results": ERRORS}, "uru"),
        ({"state": "failed"}, {"results": ERRORS, "all_or_nothing": True}, "rrr"),
        ("<html><title>Sign in</title></html>", {}, "uuu"),
        (Answer(200, b"[" * 5000, {"Content-Type": "application/json"}), {}, "uuu"),
        (404, {}, "uuu"),
    ],
)
def test_a_record_is_accepted_only_if_the_job_shows_that_it_was_stored(clock, state, options, expected):
    with Server(RECEIPT, state) as server:
        assert outcomes(flow(server, job={**STATES, **options}).run(clock=clock)) == expected


@pytest.mark.parametrize("receipt", [{"ok": True}, Answer(202, {"rejected": 1}, {"Location": "/jobs/7"})])
def test_a_reply_that_is_no_clean_receipt_accepts_nothing(clock, receipt):
    with Server(receipt, {"state": "done"}) as server:
        assert outcomes(flow(server, job=STATES).run(clock=clock)) == "uuu"


@pytest.mark.parametrize("by_header", [True, False])
def test_every_page_of_failures_is_read(clock, by_header):
    first = (
        Answer(200, REFUSED, {"Link": '<?page=2>; rel="next"'})
        if by_header
        else {**REFUSED, "next": "?page=2"}
    )
    last = {"errors": [{"id": "C", "why": "late"}], "next": None}
    results = {"url": "/jobs/{{job.id}}/errors", **ERRORS, "next": None if by_header else "reply.next"}
    with Server(RECEIPT, {"state": "done"}, first, last) as server:
        assert outcomes(flow(server, job={**STATES, "results": results}).run(clock=clock)) == "arr"
    assert server.requests[-1].target == "/v1/jobs/7/errors?page=2"


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ({**REFUSED, "total": 1}, "ara"),
        ({**REFUSED, "totalRecords": 3}, "ara"),
        ({**REFUSED, "total": 2}, "uuu"),
        ({**REFUSED, "total": 3, "page": 1}, "uuu"),
        ({**REFUSED, "truncated": True}, "uuu"),
        (Answer(200, REFUSED, {"Sforce-Locator": "MTAw"}), "uuu"),
        (Answer(202, {"errors": []}), "uuu"),
    ],
)
def test_a_list_of_failures_that_is_not_whole_accepts_nothing(clock, listed, expected):
    with Server(RECEIPT, {"state": "done"}, listed) as server:
        job = {**STATES, "results": {"url": "/errors", **ERRORS}}
        assert outcomes(flow(server, job=job).run(clock=clock)) == expected


@pytest.mark.parametrize(("succeeded", "expected"), [(3, "aaa"), (2, "uuu")])
def test_a_job_that_counts_fewer_successes_than_records_accepts_none(clock, succeeded, expected):
    with Server(RECEIPT, {"state": "done", "total": 3, "succeeded": succeeded}) as server:
        assert outcomes(flow(server, job=STATES).run(clock=clock)) == expected


def test_a_job_can_end_by_its_status_alone(clock):
    with Server(RECEIPT, Answer(202, "working"), {"rows": 3}) as server:
        assert outcomes(flow(server, job={"done": "status == 200"}).run(clock=clock)) == "aaa"
    assert len(server.requests) == 3


def test_a_receipt_without_the_id_leaves_its_records_unknown(clock):
    with Server({"queued": True}) as server:
        summary = flow(server, job={**STATES, "id": "reply.job", "status": "/{{job.id}}"}).run(clock=clock)
    assert (summary.status, outcomes(summary), len(server.requests)) == ("unknown", "uuu", 1)


def test_receipts_do_not_count_as_failures_in_a_row():
    with Server(RECEIPT) as server:
        step = Http("Send", url=server.url, body="item")
        loop = Loop("Load", items=[{"n": n} for n in range(12)], on_failure="continue", steps=[step])
        assert outcomes(Flow("load", steps=[loop]).run()) == "u" * 12


def test_past_its_deadline_a_job_is_unknown_and_resume_polls_without_sending_again(clock):
    with Server(RECEIPT, {"state": "running"}) as server:
        load = flow(server, job={**STATES, "deadline": "2m"})
        first = load.run(clock=clock)
        assert (outcomes(first), "deadline of 120 s" in str(first)) == ("uuu", True)
        server.script = [{"state": "done"}]
        assert outcomes(load.resume(first.run, clock=clock)) == "aaa"
    assert calls(server).count("POST /v1/imports") == 1


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (RECEIPT, "uuu"),
        (Answer(202, headers={"Operation-Location": "https://api.example/operations/1"}), "uuu"),
        (Answer(202, {"jobId": "7"}), "uuu"),
        (Answer(202, {"status_url": "/jobs/7"}), "uuu"),
        (Answer(202, {"data": {"id": 7, "state": "QUEUED"}}), "uuu"),
        (Answer(202, "<Accepted><Task_ID>7</Task_ID></Accepted>"), "uuu"),
        (Answer(202, {"message": "thanks"}), "aaa"),
        (202, "aaa"),
        (Answer(201, headers={"Location": "/orders/7"}), "aaa"),
    ],
)
def test_a_202_that_points_at_a_job_is_unknown_until_it_is_read(reply, expected):
    with Server(reply) as server:
        summary = flow(server).run()
    assert (outcomes(summary), len(server.requests)) == (expected, 1)
    assert ("`job: {" in str(summary)) == (expected == "uuu")


def test_an_unread_job_stays_unknown_under_await_import_and_can_be_settled():
    with Server(RECEIPT) as server:
        summary = flow(server, AwaitImport("Read", handle="data.Send.handle")).run()
    assert (summary.status, outcomes(summary)) == ("unknown", "uuu")
    Run(summary.run).settle(delivered=True)
    assert outcomes(summary) == "aaa"


def test_trust_status_accepts_a_202_as_it_stands():
    with Server(RECEIPT) as server:
        assert outcomes(flow(server, trust_status=True).run()) == "aaa"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"job": {**STATES, "close": "/start"}}, "both close and open"),
        ({"job": {**STATES, "create": "/jobs"}}, "give id and status"),
        ({"job": {**STATES, "status": "/jobs/{{job.id}}", "create": "/jobs", "id": "reply.id"}}, "job.id"),
        ({"job": STATES, "results": ERRORS}, "job"),
        ({"job": STATES, "effect": "read"}, "job"),
    ],
)
def test_a_job_that_could_not_work_is_refused(options, said):
    with Server() as server, pytest.raises(FlowError, match=said):
        flow(server, **options)


class Salesforce:
    """Bulk API 2.0 as its developer guide describes it. `trouble(kind, act)` may answer in its own way."""

    def __init__(self, trouble=lambda kind, act: act(), processes=lambda rows: len(rows)):
        self.jobs, self.stored, self.trouble, self.processes = [], [], trouble, processes

    def __call__(self, request):
        *_, last = parts = request.path.removeprefix("/services/data/v62.0/jobs/ingest").strip("/").split("/")
        job = self.jobs[int(parts[0])] if parts[0] else None
        kind = {"POST": "create", "PUT": "upload", "PATCH": "close"}.get(request.method)
        kind = kind or ("results" if parts[1:] else "poll")
        return self.trouble(kind, lambda: getattr(self, kind)(request, job, last))

    def create(self, request, *_):
        assert request.json["lineEnding"] == "LF"
        self.jobs.append({"id": str(len(self.jobs)), "state": "Open", "rows": []})
        return {"id": self.jobs[-1]["id"], "state": "Open"}

    def upload(self, request, job, _):
        assert (request.headers.get_content_type(), b"\r" in request.body) == ("text/csv", False)
        job["rows"] += [row["External_Id__c"] for row in csv.DictReader(io.StringIO(request.text))]
        return 201

    def close(self, request, job, _):
        if job["state"] != "Open" or request.json != {"state": "UploadComplete"}:
            return Answer(400, [{"errorCode": "INVALIDJOBSTATE"}])
        reached = job["rows"][: self.processes(job["rows"])]
        job["successfulResults"] = [key for key in reached if "bad" not in key]
        job["failedResults"] = [key for key in reached if "bad" in key]
        job["unprocessedrecords"] = job["rows"][len(reached) :]
        self.stored += job["successfulResults"]
        job["state"] = "InProgress"
        return {"id": job["id"], "state": "UploadComplete"}

    def poll(self, request, job, _):
        state = job["state"]
        if state == "InProgress":
            job["state"] = "Failed" if job["unprocessedrecords"] else "JobComplete"
        return {"id": job["id"], "state": state, "numberRecordsFailed": len(job.get("failedResults", ()))}

    def results(self, request, job, name):
        head, row = {
            "successfulResults": ('"sf__Id","sf__Created",', '"id-{0}","true","{0}"\n'),
            "failedResults": ('"sf__Id","sf__Error",', '"","DUPLICATE_VALUE:a, b","{0}"\n'),
        }.get(name, ("", '"{0}"\n'))
        rows = "".join(map(row.format, reversed(job[name])))
        return Answer(200, f"{head}External_Id__c\n{rows}", {"Content-Type": "text/csv"})


@pytest.fixture
def contacts(write, monkeypatch):
    def contacts(server, *keys):
        monkeypatch.setenv("SALESFORCE_URL", server.url)
        monkeypatch.setenv("SALESFORCE_TOKEN", "00D-t0ken-t0ken")
        return {
            "source": str(
                write("contacts.csv", "\n".join(["External_Id__c,LastName", *(f"{k},Li" for k in keys)]))
            )
        }

    return contacts


def test_the_bulk_sample_settles_each_record_and_retry_makes_a_new_job_of_the_rest(contacts, clock):
    salesforce, sample = Salesforce(processes=lambda rows: 3), load(SAMPLE)
    with Server(salesforce) as server:
        summary = sample.run(contacts(server, "a", "bad", "c", "d"), clock=clock)
        said = [(r.outcome, r.server_id or r.message[:15]) for r in Run(summary.run).records()]
        assert said == [
            ("accepted", "id-a"),
            ("rejected", "DUPLICATE_VALUE"),
            ("accepted", "id-c"),
            ("not_sent", "the job ended b"),
        ]
        assert outcomes(sample.retry(summary.run, clock=clock)) == "araa"
    assert ([job["rows"] for job in salesforce.jobs][1:], salesforce.stored) == (
        [["bad", "d"]],
        ["a", "c", "d"],
    )


def test_a_plan_of_the_bulk_sample_creates_no_job(contacts):
    with Server(Salesforce()) as server:
        assert load(SAMPLE).plan(contacts(server, "a")).status == "succeeded"
    assert server.requests == []


def test_a_plan_needs_no_address():
    assert load(SAMPLE).plan().status == "succeeded"


def test_keys_that_went_to_one_object_are_not_skipped_for_another(contacts, write, clock):
    text = (
        SAMPLE.read_text()
        .replace('"Contact"', '"{{inputs.object}}"')
        .replace("inputs:", "inputs:\n  object: {}")
    )
    by_object = load(write("flow.yaml", text.replace("size: 10000", "size: 10000\n    skip_delivered: true")))
    with Server(Salesforce()) as server:
        source = contacts(server, "a")
        runs = [
            by_object.run({**source, "object": name}, clock=clock) for name in ("Lead", "Lead", "Contact")
        ]
    assert [run.status for run in runs] == ["succeeded", "succeeded", "invalid"]
    assert outcomes(runs[1]) == "f"


def test_a_job_that_cannot_be_created_leaves_its_records_unsent(contacts, clock):
    with Server(Answer(400, [{"errorCode": "INVALIDJOB"}])) as server:
        summary = load(SAMPLE).run(contacts(server, "a"), clock=clock)
    assert (outcomes(summary), "INVALIDJOB" in str(summary), len(server.requests)) == ("n", True, 1)


@pytest.mark.parametrize("seed", range(8))
def test_whichever_replies_are_lost_or_throttled_each_record_is_stored_once(contacts, clock, seed):
    random = Random(seed)

    def trouble(kind, act):
        if (draw := random.random()) < 0.1:
            return random.choice([DROP, 429])
        answer = act()
        return random.choice([DROP, 502]) if draw < 0.35 else answer

    salesforce, sample = Salesforce(trouble), load(SAMPLE)
    with Server(salesforce) as server:
        summary = sample.run(contacts(server, "a", "bad", "c"), clock=clock)
        salesforce.trouble = lambda kind, act: act()
        assert outcomes(sample.resume(summary.run, clock=clock)) == "ara"
    assert salesforce.stored == ["a", "c"]


@pytest.mark.parametrize("point", ["create", "upload", "poll", "close", "results"])
def test_a_job_survives_a_kill_at_any_call(contacts, cli, point):
    def kill(kind, act):
        answer = act()
        if kind == point and process.poll() is None:
            process.kill()
            process.wait()
        return answer

    salesforce = Salesforce(kill)
    with Server(salesforce) as server:
        source = contacts(server, "a", "bad", "c")["source"]
        process = subprocess.Popen(
            [sys.executable, "-m", "orchestrate", "run", SAMPLE, "--input", f"source={source}"]
        )
        assert process.wait() not in (0, 1)
        cli("resume", "last")
    assert (outcomes("last"), salesforce.stored) == ("ara", ["a", "c"])


def test_a_secret_in_a_jobs_address_is_used_and_not_stored(clock, tmp_path):
    receipt = Answer(202, headers={"Location": "/jobs/7?api_key=k3y-k3y-k3y"})
    with Server(receipt, {"state": "done"}) as server:
        connection = {"url": server.url, "query": {"api_key": "k3y-k3y-k3y"}}
        step = Http("Send", text="{}", job=STATES)
        summary = Flow("load", connections={"api": connection}, steps=[step]).run(
            clock=clock, home=tmp_path / "h"
        )
    assert (summary.status, server.requests[1].target) == ("succeeded", "/jobs/7?api_key=k3y-k3y-k3y")
    assert not [
        file for file in (tmp_path / "h").rglob("*") if file.is_file() and b"k3y-k3y" in file.read_bytes()
    ]
