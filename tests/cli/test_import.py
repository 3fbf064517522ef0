"""The applicant import, from the sample's flow to the sandbox."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest
from servers import sign_in_to

import orchestrate as o
from orchestrate.connectors.http.transport import Transport


@pytest.fixture
def flow(samples):
    return samples / "import-applicants" / "flow.yaml"


@pytest.fixture
def sandbox(monkeypatch):
    with o.Sandbox() as sandbox:
        sign_in_to(sandbox, monkeypatch)
        yield sandbox


def imports(sandbox):
    return [request for request in sandbox.requests if request.operation == "Import_Applicant"]


def test_the_readme_command_imports_all_2500_applicants(cli, flow):
    done = cli("run", flow, "--sandbox")
    assert done.returncode == 0
    assert "2,500 read, 2,500 accepted" in done.stdout
    assert [batch["count"] for batch in cli("show", "last", "--json").loop["batches"]] == [1000, 1000, 500]


def test_one_bad_applicant_is_named_by_line_and_can_be_corrected_and_loaded(cli, flow, write, sandbox):
    source = write("in.csv", (flow.parent / "applicants.csv").read_text().replace("app7@example.com", "app7"))
    done = cli("run", flow, "--input", f"source={source}", "--rejects", "rejects.csv")
    assert done.returncode == 1
    assert "2,499 accepted, 1 rejected" in done.stdout
    assert "in.csv:8: record 7 (APP-0007): rejected:" in done.stderr
    assert "email" in done.stderr.lower()
    corrected = write(
        "corrected.csv", (source.parent / "rejects.csv").read_bytes().replace(b",app7,", b",a@example.com,")
    )
    assert cli("run", flow, "--input", f"source={corrected}", "--json").loop["accepted"] == 1
    assert (len(sandbox.applicants), sandbox.repeated_ids) == (2500, [])


def test_a_plan_writes_byte_for_byte_what_the_sandbox_then_receives(cli, flow, sandbox, tmp_path):
    planned = cli("plan", flow, "--out", "requests", "--json")
    assert (planned.returncode, planned.loop["not_sent"], sandbox.requests) == (0, 2500, [])
    cli("run", flow)
    files = sorted((tmp_path / "requests").iterdir())
    assert [path.name for path in files] == ["batch-00001.xml", "batch-00002.xml", "batch-00003.xml"]
    assert [path.read_bytes() for path in files] == [request.body for request in imports(sandbox)]


def test_a_plan_needs_no_credentials(cli, flow):
    done = cli("plan", flow, "--json")
    assert (done.returncode, done.loop["batched"]) == (0, 2500)


def test_a_run_names_the_variable_that_is_not_set(cli, flow):
    done = cli("run", flow)
    assert (done.returncode, done.stderr.count("error:")) == (2, 1)
    assert "WORKDAY_URL" in done.stderr


def test_a_wrong_password_is_tried_once_and_gives_one_message(cli, flow, sandbox, monkeypatch):
    monkeypatch.setenv("WORKDAY_PASSWORD", "not-the-password")
    done = cli("run", flow, "--input", "size=100", "--concurrency", 4, "--json")
    assert (done.returncode, done.loop["not_sent"], len(sandbox.requests)) == (1, 2500, 1)
    assert [error["code"] for error in done.json["errors"]] == ["sign_in"]
    monkeypatch.setenv("WORKDAY_PASSWORD", sandbox.password)
    assert cli("resume", "last", "--json").loop["accepted"] == 2500


def test_a_run_is_not_resumed_against_another_tenant(cli, flow, sandbox, monkeypatch):
    sandbox.settings.drop_every = 2
    assert cli("run", flow).returncode == 3
    monkeypatch.setenv("WORKDAY_URL", sandbox.url + "2")
    done = cli("resume", "last")
    assert done.returncode == 2
    assert "now leads to" in done.stderr


def test_the_evidence_names_each_record_and_outlives_a_purge(cli, flow, sandbox, tmp_path, home):
    cli("run", flow)
    assert cli("purge", "last").returncode == 0
    cli("records", "last", "--out", "evidence.csv")
    rows = list(csv.DictReader((tmp_path / "evidence.csv").open(encoding="utf-8-sig")))
    assert len(rows) == 2500
    last = rows[-1]
    assert [last[name] for name in ("key", "line", "batch", "outcome", "known_by")] == [
        *("APP-2500", "2501", "3", "accepted", "import result")
    ]
    assert (len(last["import_id"]), len(last["request_hash"]), last["time"][:2]) == (32, 64, "20")
    assert not any(b"app2500@example.com" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert cli("run", flow).returncode == 2
    details = o.Run("last").details
    assert (details.mode, list(details.destinations.values())) == ("live", [sandbox.url])
    assert {Path(path).name for path in details.files} == {
        "applicants.csv",
        "flow.yaml",
        "send-batch.yaml",
        "applicant.xml",
    }


def test_show_tells_of_a_batch_and_of_one_record(cli, flow, sandbox):
    cli("run", flow)
    (record,) = cli("show", "last", "--record", "APP-1001", "--json").json
    assert (record["batch"], record["outcome"]) == (2, "accepted")
    batch = cli("show", "last", "--batch", 2, "--json").json
    assert [attempt["verdict"] for attempt in batch["attempts"]] == ["delivered"]
    assert batch["children"][0]["id"] in cli("show", "last", "--batch", 2).stdout
    assert cli("show", batch["children"][0]["id"], "--json").json["status"] == "succeeded"


def importing(sandbox, sample, *steps, send=None, **loop):
    """The sample's fold, with the import sent by the loop itself."""
    fold = o.load(sample).steps[0].fold
    people = [
        {"id": f"A{n}", "first_name": "Ada", "last_name": "Eze", "email": email, "country": "US"}
        for n, email in enumerate(("a@example.com", "bad", "c@example.com"))
    ]
    load = o.BatchLoop(
        "Load",
        items=people,
        size=2,
        fold=fold,
        steps=[o.Soap("Send", body="batch", **(send or {}))],
        aggregate={"handles": {"list": "data.Send.handle"}},
        **loop,
    )
    connection = {"url": sandbox.url, "username": sandbox.username, "password": sandbox.password}
    return o.Flow("import", connections={"workday": connection}, steps=[load, *steps])


def test_an_import_that_is_still_running_is_not_settled_with_the_rest(sandbox, flow):
    sandbox.settings.import_time = 1.0
    built = importing(
        sandbox, flow, o.AwaitImport("Result", handle="data.Load.handles.get(0)", deadline="50ms")
    )
    first = built.run()
    with pytest.raises(o.FlowError, match="settled by `resume`"):
        o.Run(first.run).settle(delivered=False)
    resumed = built.resume(first.run)
    assert (first.status, resumed.loops[0].accepted, resumed.loops[0].rejected) == ("unknown", 2, 1)
    assert (len(imports(sandbox)), sandbox.repeated_ids) == (2, [])


def test_imports_can_be_awaited_in_a_later_loop_and_retried(sandbox, flow):
    awaiting = o.Loop("Results", items="data.Load.handles", steps=[o.AwaitImport("Result", handle="item")])
    built = importing(sandbox, flow, awaiting)
    first = built.run()
    assert [request.operation for request in sandbox.requests[:2]] == ["Import_Applicant"] * 2
    again = built.retry(first.run)
    assert [(s.loops[0].accepted, s.loops[0].rejected) for s in (first, again)] == [(2, 1), (2, 1)]
    assert (len(imports(sandbox)), sandbox.repeated_ids) == (3, [])


def test_an_import_that_no_step_awaits_is_read_all_the_same(sandbox, flow):
    assert importing(sandbox, flow).run().loops[0].accepted == 2


def test_an_import_past_its_deadline_is_unknown_and_is_later_polled_not_resent(sandbox, flow):
    sandbox.settings.import_time = 1.5
    awaiting = o.AwaitImport("Result", handle="data.Load.handles.get(0)", deadline="50ms")
    built = importing(sandbox, flow, awaiting)
    first = built.run()
    assert (first.status, first.loops[0].unknown) == ("unknown", 2)
    assert (built.resume(first.run).loops[0].accepted, len(imports(sandbox))) == (2, 2)


def test_validating_only_stores_nothing_and_is_no_failure_for_good_records(sandbox, flow):
    summary = importing(sandbox, flow, send={"validate_only": True}).run()
    assert (summary.loops[0].not_sent, summary.loops[0].rejected, sandbox.applicants) == (2, 1, [])
    assert (
        importing(sandbox, flow, send={"validate_only": True}, filter='item.email != "bad"').run().status
        == "succeeded"
    )


@pytest.fixture
def gateway(monkeypatch):
    """Drops the header that asks Workday only to validate."""

    def without_the_header(self, request, *rest, usual=Transport.exchange):
        headers = {name: value for name, value in request.headers.items() if name != "X-Validate-Only"}
        return usual(self, replace(request, headers=headers), *rest)

    monkeypatch.setattr(Transport, "exchange", without_the_header)


@pytest.mark.parametrize("key", [None, "item.id"])
def test_a_validation_that_the_server_stored_is_accounted_as_stored(sandbox, flow, gateway, key):
    summary = importing(sandbox, flow, send={"validate_only": True}, key=key).run()
    assert (summary.loops[0].accepted, len(sandbox.applicants)) == (2, 2)
    assert "stored_anyway" in [warning.code for warning in summary.warnings]
    load = importing(sandbox, flow, key=key).run()
    assert (load.status, len(imports(sandbox))) == ("invalid", 2)


def test_no_more_is_validated_once_the_server_has_stored_some(sandbox, flow, gateway):
    built = importing(sandbox, flow, send={"validate_only": True}, on_failure="continue")
    built.steps[0].steps.append(o.AwaitImport("Result", handle="data.Send.handle"))
    summary = built.run()
    assert (summary.status, summary.loops[0].not_sent, len(imports(sandbox))) == ("failed", 1, 1)


def test_the_services_own_wsdl_can_check_the_requests(sandbox, flow):
    built = importing(sandbox, flow, send={"wsdl": "service"})
    assert built.run().loops[0].accepted == 2
    assert sandbox.requests[0].method == "GET"
