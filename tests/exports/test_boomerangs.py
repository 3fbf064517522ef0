"""Exports that read a report, write for each of its rows, log, and go on."""

import json
from pathlib import Path

import pytest
from exports import builder as b
from exports.builder import E
from servers import Answer, Server

import orchestrate
from orchestrate.sandbox import Sandbox

WD = 'xmlns:wd="urn:com.workday/bsvc"'
SITES = Path(__file__).parents[1] / "sandbox/sites.wsdl"
ID, REGION = (f'{{{{data.Rows.item.stringAtJsonPath("$.{field}")}}}}' for field in ("id", "region"))
ROWS = 'data.Report.response.iterator("$.Report_Entry[*]")'
PUT = b.template(
    "One",
    f"<wd:Put_Site_Request {WD}><wd:Site_Data><wd:Site_ID>{ID}</wd:Site_ID><wd:Region_Reference>"
    f'<wd:ID wd:type="Region_ID">{REGION}</wd:ID></wd:Region_Reference></wd:Site_Data></wd:Put_Site_Request>',
)
ENVELOPE = '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{}</e:Body></e:Envelope>'
DONE = Answer(200, ENVELOPE.format("<done/>"))
FORBIDDEN = Answer(
    500,
    ENVELOPE.format(
        "<e:Fault><faultcode>e:Server.processingError</faultcode>"
        "<faultstring>The task submitted is not authorized.</faultstring></e:Fault>"
    ),
)


def report(**config):
    limits = b.record(
        "HttpRequestConfig", **{"connectTimeoutMs": 10_000, "responseTimeoutMs": 20_000} | config
    )
    path = E('intsys.reportPath("Changes")')
    return b.node("SendWorkdayRaasRequest", "Report", path=path, requestConfig=limits, responseType="Json")


def send(name, source, **more):
    return b.request(name, '"/soap/v45.0/Facilities"', b.existing(f"{source}.wrapSoapV11()"), **more)


def boomerang():
    message = {"Message": E("data.Put.responseStatusCode.toString()")}
    note = b.node("LogToFile", "Note", logname=E('"log.csv"'), values=message)
    rows = b.loop("Rows", ROWS, [PUT, send("Put", "data.One.message"), note])
    return b.export("Main", report(), rows, b.store("log.csv", 'system.namedLogFile("log.csv")'))


def rows(*names):
    return [{"id": f"A{number}", "region": name} for number, name in enumerate(names, 1)]


def logged(summary):
    [document] = summary.documents
    return [line.split(",")[2] for line in Path(document.path).read_text().splitlines()[1:]]


def counts(summary):
    loop = summary.loop("Rows")
    return loop.accepted, loop.rejected, loop.invalid, loop.not_sent


@pytest.fixture
def load(write):
    def load(export, found=None, server=None, **settings):
        if server:
            settings["connection"] = {"url": f"{server.url}/ccx/service/acme"}
        reports = {"Changes": {"path": "ann/Changes", "rows": found}}
        write("tenant.yaml", json.dumps({"reports": reports, "wsdl": str(SITES), **settings}))
        write("ids.csv", "type,id\nRegion_ID,North\nSite_ID,HQ\n")
        return orchestrate.load(write("Main.orchestration", export))

    return load


def in_the_sandbox(flow, kind="Site"):
    with Sandbox(references=Path(flow.origin["file"]).with_name("ids.csv")) as sandbox:
        return flow.run(sandbox=sandbox), list(sandbox.records(kind))


def test_a_boomerang_runs_on_the_tenant_files_rows_and_logs_a_refused_one(load):
    summary, stored = in_the_sandbox(load(boomerang(), rows("North", "Moon", "North")))
    assert (counts(summary), logged(summary), stored) == ((2, 1, 0, 0), ["200", "500", "200"], ["A1", "A3"])


def test_a_flow_test_supplies_a_reports_rows_from_a_file(load, write, cli):
    load(boomerang(), rows("Not", "These", "Three"))
    write("rows.csv", "id,region\nA1,North\n")
    test = """
    flow: Main.orchestration
    sandbox: {reports: {ann/Changes: rows.csv}}
    tests: [{name: one, expect: {status: succeeded, loops: {Rows: {accepted: 1}}}}]
    """
    assert cli("test", write("main.test.yaml", test)).returncode == 0


def test_an_operation_that_the_sandbox_lacks_points_to_the_tenant_files_wsdl(load):
    summary, _ = in_the_sandbox(load(boomerang(), rows("North"), wsdl=[]))
    assert "`wsdl` in an export's tenant file" in summary.errors[0].message


def test_a_malformed_request_stops_the_run_and_the_tenant_file_has_the_way_on(load):
    summary, stored = in_the_sandbox(load(boomerang(), rows("R&D", "North")))
    assert not stored
    assert "`skip_invalid: true` in the export's tenant file" in summary.errors[0].message
    summary, stored = in_the_sandbox(load(boomerang(), rows("R&D", "North"), skip_invalid=True))
    assert (counts(summary), logged(summary), stored) == ((1, 0, 1, 0), ["200"], ["A2"])


@pytest.mark.parametrize(
    ("goes_on", "outcomes", "log"),
    [(False, (1, 0, 0, 2), ["200"]), (True, (2, 1, 0, 0), ["200", "500", "200"])],
)
def test_a_refused_permission_leaves_the_logs_and_may_be_gone_past(load, goes_on, outcomes, log):
    with Server({"Report_Entry": rows("A", "B", "C")}, DONE, FORBIDDEN, DONE) as server:
        summary = load(boomerang(), server=server, reject_unauthorized=goes_on).run()
    assert (counts(summary), logged(summary)) == (outcomes, log)
    assert any("reject_unauthorized" in error.message for error in summary.errors) != goes_on


@pytest.mark.parametrize("setting", [True, ["Put"]])
def test_a_scheduled_export_sends_a_row_again_only_if_its_tenant_file_says_so(load, setting):
    found = {"Report_Entry": rows("A")}
    with Server(found, DONE, found, found, DONE, found, DONE) as server:
        assert load(boomerang(), server=server).run().status == "succeeded"
        assert "`resend_delivered: true` in" in load(boomerang(), server=server).run().errors[0].message
        for _ in range(2):
            assert counts(load(boomerang(), server=server, resend_delivered=setting).run()) == (1, 0, 0, 0)
    assert [request.method for request in server.requests].count("POST") == 3


def test_a_reports_request_config_applies(load):
    success = [b.record("ResponseCodeRange", begin=200, end=299)]
    strict = {"S": b.record("RetryConfig", maxTotalRetries=0, successResponseCodeRanges=success)}
    export = b.export("Main", report(retryConfigRef="S", responseTimeoutMs=50), retryConfigs=strict)
    with Server(404, Answer(200, "{}", delay=1)) as server:
        assert "404" in load(export, server=server).run().errors[0].message
        assert "0.05 s" in load(export, server=server).run().errors[0].message
    assert server.requests[0].target == "/ccx/service/customreport2/acme/ann/Changes?format=json"


def test_records_that_are_validated_folded_and_imported_later_count_as_that_import_did(load):
    header = [b.record("Header", name="X-Validate-Only", value=E('"1"'))]
    site = '<wd:Site_Reference><wd:ID wd:type="Site_ID">HQ</wd:ID></wd:Site_Reference>'
    grade = '<wd:Grade_Reference><wd:ID wd:type="Grade_ID">G</wd:ID></wd:Grade_Reference>'
    record = b.template(
        "Record", f"<wd:Desk_Data {WD}><wd:Desk_ID>{ID}</wd:Desk_ID>{site}{grade}</wd:Desk_Data>"
    )
    frame = f"<wd:Import_Desk_Request {WD}>", "</wd:Import_Desk_Request>"
    valid = b.xml_fold("valid", "data.Record.message", *frame, when="data.Try.responseStatusCode == 200")
    loop = b.loop("Rows", ROWS, [PUT, send("Try", "data.One.message", headers=header), record], [valid])
    summary, stored = in_the_sandbox(load(b.export("Main", report(), loop), rows("North", "Moon", "North")))
    assert (counts(summary), stored) == ((0, 1, 0, 2), [])
    export = b.export("Main", report(), loop, send("Import", "data.Rows.valid"))
    summary, stored = in_the_sandbox(load(export, rows("North", "Moon", "North")), "Desk")
    assert (counts(summary), stored) == ((2, 1, 0, 0), ["A1", "A3"])


def test_an_import_of_a_fold_gives_each_line_its_own_outcome_and_is_not_sent_twice(load):
    site = '<wd:Site_Reference><wd:ID wd:type="Site_ID">' + REGION + "</wd:ID></wd:Site_Reference>"
    record = b.template("Record", f"<wd:Desk_Data {WD}><wd:Desk_ID>{ID}</wd:Desk_ID>{site}</wd:Desk_Data>")
    frame = f"<wd:Import_Desk_Request {WD}>", "</wd:Import_Desk_Request>"
    some = b.xml_fold("some", "data.Record.message", *frame, when="data.Rows.itemNumber != 1")
    export = b.export("Main", report(), b.loop("Rows", ROWS, [record], [some]), send("Go", "data.Rows.some"))
    found = rows("HQ", "Moon", "HQ", "HQ")
    with Sandbox(
        wsdl=[SITES],
        references=load(export).translation.path.with_name("ids.csv"),
        reports={"ann/Changes": found},
    ) as server:
        signed_in = {"url": server.url, "username": server.username, "password": server.password}
        summary = load(export, connection=signed_in).run()
        assert (summary.status, counts(summary)) == ("failed", (2, 1, 0, 1))
        assert summary.errors[0].message.startswith("Step Go, line 1: rejected")
        assert load(export, connection=signed_in).run().errors[0].code == "repeat"


def test_folded_records_that_a_later_loop_sends_take_their_own_outcomes(load):
    kept = b.fold("Json", "all", "data.Rows.item", when="data.Rows.itemNumber != 1")
    with Server({"Report_Entry": rows("A", "B", "C", "D")}, {}, 422, {}) as server:
        post = b.request("Post", f'"{server.url}"', b.existing("data.Send.item"), "SendHttpRequest")
        later = b.loop("Send", 'data.Rows.all.iterator("$[*]")', [post])
        summary = load(
            b.export("Main", report(), b.loop("Rows", ROWS, folds=[kept]), later), server=server
        ).run()
    outcomes = [batch.outcome for batch in summary.loop("Rows").batches]
    assert outcomes == ["not_sent", "accepted", "rejected", "accepted"]


def test_a_write_that_only_counts_a_fold_does_not_carry_its_records(load):
    loop = b.loop("Rows", ROWS, folds=[b.fold("Json", "all", "data.Rows.item")])
    with Server({"Report_Entry": rows("A", "B")}, {}) as server:
        count = b.existing('data.Rows.all.countItemsAtJsonPath("$[*]").toString()')
        tell = b.request("Tell", f'"{server.url}"', count, "SendHttpRequest")
        summary = load(b.export("Main", report(), loop, tell), server=server).run()
    assert (summary.status, counts(summary)) == ("succeeded", (0, 0, 0, 2))


@pytest.mark.parametrize("path", ["/soap/v45.0/Facilities", "/staffing/v6/sites"])
def test_validating_a_call_that_is_no_import_says_that_it_is_on_trust(load, path):
    header = [b.record("Header", name="X-Validate-Only", value=E('"1"'))]
    body, answer = ("data.One.message.wrapSoapV11()", DONE) if "soap" in path else ("data.Rows.item", {})
    loop = b.loop("Rows", ROWS, [PUT, b.request("Try", f'"{path}"', b.existing(body), headers=header)])
    with Server({"Report_Entry": rows("A")}, answer) as server:
        summary = load(b.export("Main", report(), loop), server=server).run()
    assert (summary.status, counts(summary)) == ("succeeded", (0, 0, 0, 1))
    assert "validated_on_trust" in dict(summary.warnings)


@pytest.mark.parametrize(
    ("tag", "fields"),
    [
        ("SendWorkdayRestApiPaginationRequest", {"path": E('"/staffing/v6/workers"')}),
        (
            "SendWwsPaginationApiRequest",
            {
                "service": "Human_Resources",
                "wwsVersion": E("45.0"),
                "request": b.existing("data.Ask.message"),
            },
        ),
    ],
)
def test_a_paged_steps_request_config_applies(load, tag, fields):
    codes = b.record("RetryPolicy", conditions=[b.record("StatusCodeCondition", codes=[423])])
    wait = b.record("BackOff", intervalMs=1)
    again = {"S": b.record("RetryConfig", maxTotalRetries=1, defaultBackOff=wait, retryPolicies=[codes])}
    config = b.record("HttpRequestConfig", retryConfigRef="S", responseTimeoutMs=50)
    ask, get = b.template("Ask", f"<wd:Get_Workers_Request {WD}/>"), b.node(tag, "Get", **fields)
    get.payload["requestConfig"] = b.enveloped(config)
    export = b.export("Main", ask, get, b.loop("Rows", "data.Get.iterator"), retryConfigs=again)
    with Server(423, 404, *[Answer(200, "{}", delay=0.5)] * 2) as server:
        assert "404" in load(export, server=server).run().errors[0].message
        assert "0.05 s" in load(export, server=server).run().errors[0].message
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("name", "content", "path"),
    [
        ("rows.csv", "Site ID,Region\nA1,North\n", "wd:Site_ID"),
        ("rows.xml", '<R><E><ID type="WID">A1</ID></E><E><N>2</N></E></R>', "wd:ID[@wd:type='WID']"),
    ],
)
def test_a_report_in_xml_takes_its_rows_from_a_table_or_a_saved_report(write, name, content, path):
    write(name, content)
    write("tenant.yaml", f"reports: {{me/Sites: {{rows: {name}}}}}")
    get = b.node("SendWorkdayRaasRequest", "Report", path=E('"me/Sites"'), responseType="Xml")
    found = b.store("id.txt", f'data.Report.response.stringAtXPath("//wd:Report_Entry/{path}")')
    with Sandbox() as sandbox:
        summary = orchestrate.load(write("Main.orchestration", b.export("Main", get, found))).run(
            sandbox=sandbox
        )
    assert Path(summary.documents[0].path).read_text() == "A1"
