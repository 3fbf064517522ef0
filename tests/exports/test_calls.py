import email
import json
from pathlib import Path

import pytest
from exports import builder as b
from exports.builder import E
from servers import DROP, Answer, Server

import orchestrate

WD = 'xmlns:wd="urn:com.workday/bsvc"'
APPLICANT = (
    f"<wd:Applicant {WD}><wd:Applicant_Data><wd:Personal_Data><wd:Name_Data><wd:Legal_Name_Data>"
    '<wd:Name_Detail_Data><wd:Country_Reference><wd:ID wd:type="ISO_3166-1_Alpha-2_Code">'
    '{{if (data.Make.item == 4) "Atlantis" else "NO"}}</wd:ID></wd:Country_Reference>'
    "<wd:First_Name>Kari</wd:First_Name><wd:Last_Name>No{{data.Make.itemNumber}}</wd:Last_Name>"
    "</wd:Name_Detail_Data></wd:Legal_Name_Data></wd:Name_Data><wd:Contact_Data><wd:Email_Address_Data>"
    "<wd:Email_Address>kari@example.com</wd:Email_Address><wd:Usage_Data><wd:Type_Data><wd:Type_Reference>"
    '<wd:ID wd:type="Communication_Usage_Type_ID">HOME</wd:ID></wd:Type_Reference></wd:Type_Data>'
    "</wd:Usage_Data></wd:Email_Address_Data></wd:Contact_Data></wd:Personal_Data></wd:Applicant_Data>"
    "</wd:Applicant>"
)


@pytest.fixture
def importing(write):
    payload = 'documents.labels(List.stringList("Load")).get(0).asXML().wrapSoapV11()'
    send = b.request("Send", '"soap/v45.0/Recruiting"', b.existing(payload), responseType="Xml")
    write(
        "Main_Handler.orchestration",
        b.export("Handler", send, b.store("id.xml", 'data.Send.response.fragmentAtXPath("//wd:ID")')),
    )
    make = b.loop(
        "Make",
        "range(1, 8)",
        [b.template("One", APPLICANT)],
        [b.xml_fold("all", "data.One.message", "<r>", "</r>")],
    )
    child = b.trigger("Child", "data.Setup.system", "data.Load.batch", "load.xml", "Load")
    found = 'data.Child.childDocuments.name("id.xml").get().asXML().stringAtXPath("//wd:ID")'
    batch = b.xml_fold(
        "batch", "data.Load.item", f"<wd:Import_Applicant_Request {WD}>", "</wd:Import_Applicant_Request>"
    )
    load = b.batch_loop(
        "Load", 'data.Make.all.iterator("/*/*")', b.by_size(3), [child], [b.text_fold("ids", found)], batch
    )
    setup = b.values("Setup", {"system": 'intsys.referenceAttributeValue("Child", "Integration_System_ID")'})
    return b.export("Main", setup, make, load, b.store("ids.txt", "data.Load.ids"))


def test_an_import_through_a_child_accounts_for_every_record(run, importing):
    ran = run(importing, sandbox=True, status="failed")
    load = ran.summary.loop("Load")
    assert (ran.sizes("Load"), load.accepted, load.rejected) == ([3, 3, 1], 6, 1)
    assert len(set(ran.text("ids.txt").split())) == 3
    assert "assumed_child" in [warning.code for warning in ran.summary.warnings]


def test_the_sandbox_needs_no_tenant_file_and_a_plan_sends_nothing(cli, write, importing):
    write("Main.orchestration", importing)
    planned = cli("plan", "Main.orchestration", "--sandbox", "--json")
    assert (planned.returncode, planned.json["loops"][1]["not_sent"]) == (0, 7)
    assert cli("run", "Main.orchestration", "--sandbox", "--json").json["loops"][1]["accepted"] == 6


def test_a_child_gets_parameters_and_a_document_and_gives_back_those_it_attached(run, write):
    write("tenant.yaml", "integrations: {UP: Upper.orchestration}\nreferences: [{Employee_ID: 1, WID: w1}]")
    said = (
        's"${lp.stringParam("Word")} ${lp.dateTimeParam("When").format("yyyy").length} '
        '${lp.referenceData("Who", "WID")}"'
    )
    hidden = b.store("hidden.txt", '"x"', attachToIntegrationEvent=E("false"))
    write(
        "Upper.orchestration",
        b.export(
            "Upper",
            b.store("a.txt", "documents.get(0).toString().upperCase()"),
            b.store("b.txt", said),
            hidden,
        ),
    )
    who = 'instanceRef.createReferenceList("Employee_ID", List.stringList("1"))'
    parameters = {
        "Word": b.record("TextLaunchParameterValue", text=b.some(E('"hi"'))),
        "Unread": b.record("TextLaunchParameterValue", text=b.some(E('"x"'))),
        "When": b.record("DateTimeLaunchParameterValue", dateTime=b.some(E("zoneddatetime.now()"))),
        "Who": b.record("InstanceReferenceLaunchParameterValue", references=b.some(E(who))),
    }
    child = b.trigger("Child", 'lp.stringParam("System")', '"text"', parameters=parameters)
    each = b.loop(
        "Each", "data.Child.childDocuments.iterator()", folds=[b.text_fold("all", "data.Each.item.asTEXT()")]
    )
    export = b.export("Main", child, each, b.store("all.txt", "data.Each.all"))
    assert run(export, {"System": "UP"}).text("all.txt") == "TEXT\nhi 4 w1"
    assert "DOWN" in run(export, {"System": "DOWN"}, status="failed").summary.errors[0].message


def test_a_failed_child_lets_its_parent_go_on_and_fails_the_run(run, write):
    write("Broken.orchestration", b.export("Broken", b.check("Never", "false")))
    ran = run(
        b.export("Main", b.trigger("Child", '"Broken"'), b.store("s.txt", "data.Child.status")),
        status="failed",
    )
    assert ran.text("s.txt") == "failed"


def test_a_subflow_is_found_by_its_id_and_shares_the_launch(run, write):
    write(
        "Any name.suborchestration",
        b.subflow("Greet", {"name": None}, {"said": 's"${lp.stringParam("Word")} ${data.start.name}"'}),
    )
    ran = run(
        b.export("Main", b.call("Call", "Greet", name='"Ada"'), b.store("a.txt", "data.Call.said")),
        {"Word": "Hi"},
    )
    assert ran.text("a.txt") == "Hi Ada"


def posting(url, **more):
    send = b.request(
        "Send", f'"{url}"', b.existing("data.Each.item.toString()"), "SendHttpRequest", retryConfigRef="k"
    )
    ranges = [b.record("ResponseCodeRange", begin=200, end=end) for end in more.values()]
    wait = b.record("BackOff", intervalMs=1, factor=1.0, maxBackOffMs=1)
    policy = b.record("RetryPolicy", conditions=[b.record("StatusCodeCondition", codes=[409, 500])])
    settings = {"successResponseCodeRanges": ranges, "defaultBackOff": wait, "retryPolicies": [policy]}
    config = b.record("RetryConfig", maxTotalRetries=3, **settings)
    loop = b.loop("Each", "range(1, 4)", [send], [b.text_fold("codes", "data.Send.responseStatusCode", ",")])
    resources = {"retryConfigs": {"k": b.record(["WithNotes", "RetryConfig"], value=config)}}
    return b.export("Main", loop, b.store("codes.txt", "data.Each.codes"), **resources)


def refusing_the_second(answer):
    return Server(lambda request: answer if request.text == "2" else Answer(200))


def test_a_refusal_is_no_error_but_is_never_counted_as_accepted(run):
    with refusing_the_second(Answer(400)) as server:
        ran = run(posting(server.url), status="failed")
    each = ran.summary.loop("Each")
    assert (ran.text("codes.txt"), each.accepted, each.rejected) == ("200,400,200", 2, 1)


def test_a_success_range_makes_other_statuses_errors(run):
    with refusing_the_second(Answer(400)) as server:
        ran = run(posting(server.url, last=299), status="failed")
    each = ran.summary.loop("Each")
    assert (ran.documents, each.accepted, each.rejected, each.not_sent) == ({}, 1, 1, 1)


@pytest.mark.parametrize("answer", [DROP, Answer(500)])
def test_retry_settings_never_resend_an_unknown_write(write, answer):
    with refusing_the_second(answer) as server:
        summary = orchestrate.load(write("Main.orchestration", posting(server.url))).run()
    assert (summary.status, [request.text for request in server.requests].count("2")) == ("unknown", 1)


@pytest.mark.parametrize(("refusals", "sent", "accepted"), [(2, 3, 3), (9, 4, 2)])
def test_a_refusal_that_a_policy_lists_is_tried_again(write, refusals, sent, accepted):
    answers = [Answer(409)] * refusals
    with Server(lambda request: answers.pop() if answers and request.text == "2" else Answer(200)) as server:
        each = orchestrate.load(write("Main.orchestration", posting(server.url))).run().loop("Each")
    assert [request.text for request in server.requests].count("2") == sent
    assert (each.accepted, each.rejected) == (accepted, 3 - accepted)


def test_an_export_is_resumed_with_the_tenant_file_that_it_started_with(cli, write):
    answers = [Answer(200), *[Answer(429)] * 4]
    with Server(lambda request: answers.pop(0) if answers else Answer(200)) as server:
        write("Main.orchestration", posting(server.url, last=299))
        write("other.yaml", "attributes: {a: b}")
        first = cli("run", "Main.orchestration", "--tenant", "other.yaml", "--json")
        resumed = cli("resume", first.json["run"], "--json")
    assert (first.loop["accepted"], resumed.loop["accepted"], resumed.returncode) == (1, 3, 0)


def test_a_credential_signs_a_multipart_request(run, write, monkeypatch):
    part = b.record(
        "FormDataBodyPart",
        nameProp=b.some(E('"sheet"')),
        data=E('"a,b"'),
        contentTypeOverride="text/csv",
        additionalDispositionParams={"filename": E('"a\\"\\r\\n.csv"')},
    )
    auth = b.some(b.record("ExternalAuthRef", resourceName="k"))
    query = [b.record("QueryParam", name="q", value=E('"a b"'))]
    monkeypatch.setenv("SHOP_TOKEN", "a-long-secret")
    with Server(lambda request: Answer(200)) as server:
        monkeypatch.setenv("SHOP_URL", server.url)
        form = b.record("FormDataBody", parts=[part])
        send = b.request(
            "Send",
            f'"{server.url}/in"',
            form,
            "Http",
            auth=auth,
            queryParams=query,
            retryConfigRef=None,
            maxRetries=0,
        )
        run(b.export("Main", send, credentials={"k": b.record("OAuthCredential", name="shop")}))
    sent = server.requests[0]
    parsed = email.message_from_bytes(
        f"Content-Type: {sent.headers['Content-Type']}\r\n\r\n".encode() + sent.body
    )
    parts = [(p.get_filename(), p.get_content_type(), p.get_payload()) for p in parsed.get_payload()]
    assert parts == [("a%22%0D%0A.csv", "text/csv", "a,b")]
    assert (sent.headers["Authorization"], sent.query) == ("Bearer a-long-secret", {"q": "a b"})


def counted(step, items):
    each = b.loop("Each", items, folds=[b.fold("Count", "n")])
    return b.export("Main", step, each, b.store("n.txt", "data.Each.n"))


GET_WORKERS = b.some(
    b.record("DataRefXmlBody", dataRef=E(json.dumps(f"<wd:Get_Workers_Request {WD}/>") + ".asXML()"))
)
QUERY = b.record(
    "CreateTextTemplateBody",
    message='{"query": "SELECT employeeID FROM allWorkers LIMIT 7"}',
    contentType="application/json",
)


@pytest.mark.parametrize(
    ("step", "items", "count"),
    [
        (
            b.node(
                "SendWwsPaginationApiRequest",
                "Get",
                request=GET_WORKERS,
                service="Human_Resources",
                wwsVersion=E("41.0"),
            ),
            "data.Get.iterator",
            250,
        ),
        (
            b.request(
                "Get", '"/common/v1/workers"', tag="SendWorkdayRestApiPaginationRequest", limit=E("60")
            ),
            "data.Get.iterator",
            250,
        ),
        (
            b.request("Get", '"demo/Workers?format=json"', tag="SendWorkdayRaasRequest"),
            'data.Get.response.iterator("$.Report_Entry[*]")',
            250,
        ),
        (
            b.request("Get", '"/wql/v1/data"', QUERY, responseType="Json"),
            'data.Get.response.iterator("$.data[*]")',
            7,
        ),
    ],
)
def test_workday_is_read_by_soap_rest_report_and_query(run, step, items, count):
    assert run(counted(step, items), sandbox=True).text("n.txt") == str(count)


def test_a_paged_http_call_follows_its_cursor(run):
    pages = {"": {"rows": [1, 2], "next": "b"}, "b": {"rows": [3]}}
    paging = b.record(
        "Cursor", nextPageParameterName="$.after", nextPageTokenPath="$.next", dataPath=E('"$.rows"')
    )
    with Server(lambda request: pages[request.query.get("after", "")]) as server:
        step = b.request("Get", f'"{server.url}"', tag="SendHttpPaginationRequest", pagination=paging)
        assert run(counted(step, "data.Get.iterator")).text("n.txt") == "3"


def test_a_handler_is_assumed_for_one_integration_only(write):
    write("Main_Handler.orchestration", b.export("Handler"))
    export = b.export("Main", b.trigger("First", '"PAY"'), b.trigger("Second", '"BANK"'))
    summary = orchestrate.load(write("Main.orchestration", export)).plan()
    assert summary.status == "invalid"
    assert 'the integration "BANK"' in summary.errors[0].message


def test_a_response_near_the_tenants_limit_is_named(write, monkeypatch):
    monkeypatch.setattr("orchestrate.steps.http.LARGEST_TENANT_REPLY", 10)
    with Server(Answer(200, "nine byte")) as server:
        export = b.export("Main", b.request("Get", f'"{server.url}"', tag="SendHttpRequest"))
        summary = orchestrate.load(write("Main.orchestration", export)).plan()
    assert "Get" in dict(summary.warnings)["tenant_limit"]


@pytest.mark.parametrize(("dry", "accepted"), [("0", 2), ("1", 0)])
def test_a_loop_reads_checks_and_imports_each_record_and_goes_on_past_one_that_fails(run, dry, accepted):
    asked = [b.record("QueryParam", name="query", value=E('"SELECT firstName from allWorkers limit 1"'))]
    headers = [b.record("Header", name="X-Validate-Only", value=E(f'"{dry}"'))]
    payload = f"<wd:Import_Applicant_Request {WD}>{APPLICANT}</wd:Import_Applicant_Request>"
    body = [
        b.request("Ask", '"/wql/v1/data"', queryParams=asked),
        b.check("Wanted", "data.Ask.responseStatusCode.is2xxStatusCode()", "data.Make.item != 2"),
        b.template("One", payload),
        b.request(
            "Send",
            '"soap/v42.0/Recruiting"',
            b.existing("data.One.message.wrapSoapV11()", "text/xml"),
            headers=headers,
        ),
    ]
    where = b.store("where.txt", "data._group_Make.processingError.locationId()")
    on_pass = b.handler(
        "ConditionalOutputs", where, b.message("Say", 's"${data._group_Make.processingError}"', "ERROR")
    )
    sent = b.fold("Count", "sent", when="data._group_Make.isSuccess")
    export = b.export(
        "Main", b.loop("Make", "range(1, 4)", body, [sent], on_pass), b.store("n.txt", "data.Make.sent")
    )
    ran = run(export, sandbox=True, status="failed")
    assert (ran.documents, ran.summary.loop("Make").accepted) == (
        {"where.txt": b"Wanted", "n.txt": b"2"},
        accepted,
    )


def test_a_live_run_never_guesses_which_flow_is_triggered(cli, write):
    with Server(Answer(200)) as server:
        send = b.request("Send", f'"{server.url}"', b.existing('"x"'), "SendHttpRequest")
        write("Main_Handler.orchestration", b.export("Handler", send))
        write("Main.orchestration", b.export("Main", b.trigger("T", 'intsys.stringAttributeValue("Child")')))
        assert "guessed" in cli("check", "Main.orchestration").stdout
        assert cli("plan", "Main.orchestration").returncode == 0
        assert cli("convert", "Main.orchestration").returncode == 0
        for flow, said in (("Main.orchestration", 'the attribute "Child"'), ("Main.yaml", "`assumed`")):
            done = cli("run", flow)
            assert (done.returncode, said in done.stderr, server.requests) == (2, True, [])
        write("tenant.yaml", "{attributes: {Child: PAY}, integrations: {PAY: Main_Handler.orchestration}}")
        assert (cli("run", "Main.orchestration").returncode, len(server.requests)) == (0, 1)


def logging(text):
    return b.node("LogToFile", "Note", logname=E('"Audit"'), values={"Message": b.some(E(text))})


@pytest.mark.parametrize(
    ("holds", "status", "documents"),
    [
        ("true", "succeeded", {}),
        ("false", "failed", {"Audit.csv": b"Timestamp,Severity,Message,Details\n,,begun,\n"}),
    ],
)
def test_a_failure_attaches_the_named_logs_of_subflows_too(run, write, holds, status, documents):
    write("Sub.suborchestration", b.subflow("Sub", {}, {}, logging('"begun"')))
    assert (
        run(b.export("Main", b.call("C", "Sub"), b.check("Check", holds)), status=status).documents
        == documents
    )


def test_a_child_has_named_logs_of_its_own(run, write):
    stored = b.store("log.csv", 'system.namedLogFile("Audit")')
    write("Child.orchestration", b.export("Child", logging('"child"'), stored))
    ran = run(b.export("Main", logging('"parent"'), b.trigger("T", '"Child"')))
    assert ran.text("log.csv").splitlines()[1:] == [",,child,"]


@pytest.mark.parametrize(("address", "start"), [("/a", "/a?"), ("/a?b=1", "/a?b=1&")])
def test_a_query_parameter_may_have_several_values(write, address, start):
    given = [("id", '"x&y"'), ("one", '"1"'), ("id", '"z"')]
    query = [b.record("QueryParam", name=name, value=E(value)) for name, value in given]
    with Server({}) as server:
        get = b.request("Get", f'"{server.url}{address}"', tag="SendHttpRequest", queryParams=query)
        orchestrate.load(write("Main.orchestration", b.export("Main", get))).run()
    assert [request.target for request in server.requests] == [f"{start}id=x%26y&id=z&one=1"]


def run_beside(write, tenant, *steps):
    write("tenant.yaml", tenant)
    return orchestrate.load(write("Main.orchestration", b.export("Main", *steps))).run()


@pytest.mark.parametrize(
    ("tenant", "read", "goes_on"),
    [
        ("{}", "response.toString()", False),
        ("{}", "responseStatusCode.toString()", True),
        ("allow_failed_reads: true", "response.toString()", True),
        ("allow_failed_reads: [Get]", "response.toString()", True),
        ("allow_failed_reads: [Put]", "response.toString()", False),
    ],
)
def test_a_refused_read_is_not_taken_for_data_unless_the_export_heeds_it(write, tenant, read, goes_on):
    with Server(lambda request: Answer(404 if request.method == "GET" else 200, {})) as server:
        get = b.request("Get", f'"{server.url}"', tag="SendHttpRequest")
        put = b.request(
            "Put", f'"{server.url}/" + data.Get.{read}.urlEncode()', b.existing('"x"'), "SendHttpRequest"
        )
        summary = run_beside(write, tenant, get, put)
    assert [request.method for request in server.requests] == ["GET", "POST"][: 1 + goes_on]
    assert (summary.status == "succeeded") == goes_on
    assert goes_on or "status 404. If the export is meant" in summary.errors[0].message


@pytest.mark.parametrize(
    ("after", "goes_on"), [([], True), ([b.values("V", {"responseStatusCode": "1"})], False)]
)
def test_a_status_is_heeded_through_the_branch_and_the_group_that_give_it(write, after, goes_on):
    with Server(404) as server:
        get = b.request("Get", f'"{server.url}"', tag="SendHttpRequest")
        choice = b.branch("Which", {"true": [b.node("Group", "Both", nodes=[get, *after])]})
        summary = run_beside(
            write, "{}", choice, b.store("o.txt", "data.Which.responseStatusCode.toString()")
        )
    assert (summary.status == "succeeded") == goes_on
    assert not goes_on or Path(summary.documents[0].path).read_text() == "404"


@pytest.mark.parametrize(
    ("path", "ids", "sent"),
    [
        ("/workers/${data.Each.item}", '"1", ""', []),
        ("/workers/${data.Each.item}/x", '"1", " "', []),
        ("/workers/${data.Each.item}/x", '"1", ".."', []),
        ("/workers/${data.Each.item}", '"1", "1/../2"', []),
        ("/workers${data.Each.item}", '"/1/", ""', ["/workers/1/", "/workers"]),
        ("/workers/${data.Each.item}", '"1/", "?all"', ["/workers/1/", "/workers/"]),
        ("/workers/?id=${data.Each.item}", '"1", ""', ["/workers/"] * 2),
        ('/${data.Each.item}/${"".trim()}', '"1"', ["/1/"]),
    ],
)
def test_a_record_does_not_address_the_whole_collection_by_a_blank_value(write, path, ids, sent):
    with Server({}) as server:
        delete = b.request("Delete", f's"{server.url}{path}"', tag="SendHttpRequest", method="DELETE")
        summary = run_beside(write, "{}", b.loop("Each", f"List.stringList({ids})", [delete]))
    assert sorted(request.path for request in server.requests) == sorted(sent)
    assert sent or "another address" in summary.errors[0].message


@pytest.mark.parametrize(
    ("ids", "sent"), [('"1", ""', []), ('"1", ".."', []), ('"1", "2"', ["/workers/1", "/workers/2"])]
)
@pytest.mark.parametrize(
    "address",
    [
        '"URL/workers/" + data.Each.item',
        '"URL" + ("/workers/" + data.Each.item)',
        '"URL/workers/" + data.Made.id',
        '"URL" + data.Made.path',
        "data.Made.whole",
        "data.Text.message.toString()",
    ],
)
def test_a_blank_value_is_noticed_however_the_url_is_made(write, address, ids, sent):
    with Server({}) as server:
        made = {"id": "data.Each.item", "path": 's"/workers/${data.Each.item}"'}
        body = [
            b.values("Made", made | {"whole": f'"{server.url}" + "/workers/" + data.Each.item'}),
            b.template("Text", server.url + "/workers/{{data.Each.item}}", "text/plain"),
            b.request("Delete", address.replace("URL", server.url), tag="SendHttpRequest", method="DELETE"),
        ]
        summary = run_beside(write, "{}", b.loop("Each", f"List.stringList({ids})", body))
    assert sorted(request.path for request in server.requests) == sent
    assert sent or "another address" in summary.errors[0].message


def test_a_refused_permission_names_the_setting_that_goes_on_from_it(write):
    with Server(403) as server:
        post = b.request("Post", f'"{server.url}"', b.existing('"x"'), "SendHttpRequest")
        summary = run_beside(write, "{}", post)
    assert "`reject_unauthorized: true` in the export's tenant file" in summary.errors[0].message


@pytest.mark.parametrize(
    ("tenant", "query", "read"),
    [("{}", "", False), ("{}", "?limit=1", True), ("trust_status: [Get]", "", True)],
)
def test_one_page_is_not_taken_for_the_whole_list_unless_the_export_asks_for_it(write, tenant, query, read):
    with Server({"total": 2, "data": [{"id": 1}]}) as server:
        get = b.request("Get", f'"{server.url}/workers{query}"', tag="SendHttpRequest")
        each = b.loop("Each", 'data.Get.response.asJSON().iterator("$.data[*]")', [logging('"one"')])
        summary = run_beside(write, tenant, get, each)
    assert (summary.status == "succeeded") == read
    assert read or "under `trust_status` in the export's tenant file" in summary.errors[0].message


def test_a_setting_that_names_no_request_is_refused(write):
    with pytest.raises(orchestrate.FlowError, match='allow_failed_reads names "Gte", which is no step'):
        run_beside(write, "allow_failed_reads: [Gte]", logging('"one"'))


@pytest.mark.parametrize(("tenant", "cell"), [("{}", "'=1+1"), ("exact: true", "=1+1")])
def test_a_csv_fold_keeps_a_formula_only_if_asked(write, tenant, cell):
    rows = b.fold("Csv", "rows", 'List.stringList("=1+1", "-5")')
    each = b.loop("Each", '"[1]".asJSON().iterator("$[*]")', folds=[rows])
    summary = run_beside(write, tenant, each, b.store("rows.csv", "data.Each.rows"))
    assert Path(summary.documents[0].path).read_text() == f"{cell},-5\n"
    advice = dict(summary.warnings).get("cells_defused", "")
    assert advice.endswith("in the export's tenant file.") == (tenant == "{}")
