"""Inputs that could pass for something else, and the ordinary ones beside them."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
from servers import Server

import orchestrate
from orchestrate import BatchLoop, Flow, Http, Python
from orchestrate.connectors import Reply
from orchestrate.connectors.remainder import seems_cut_short
from orchestrate.errors import FlowError, InputError
from orchestrate.testing import FlowTester

PAY = "id,name,dept,amount\nE1,Ann,HR,100.50\nE2,Bo,IT,200.25\nE3,Cy,HR,50.00\n"
API = {"api": "https://crm.example"}


def count(tmp_path, text, **options):
    (path := tmp_path / "in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return sum(batch.count for batch in orchestrate.batches(orchestrate.read(path, **options)))


def posting(items, **options):
    post = Http("Post", url=options.pop("url", "/people"), body="batch")
    return Flow("f", connections=API, steps=[BatchLoop("Load", items=items, steps=[post], **options)])


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (PAY + "TOTAL,All,All,350.75\n", "trailer"),
        (PAY + "Total,n/a,n/a,350.75\n", "trailer"),
        (PAY + "Count,,,3\n", "trailer"),
        (PAY.replace("\n", "\ntext,text,text,number\n", 1), "header-rows"),
        (PAY.replace("\n", "\ne.g. E123,e.g. Jane,e.g. HR,e.g. 100.00\n", 1), "header-rows"),
        ("first,last\nFirst name,Last name\nAnn,Berg\nBo,Li\n", "header-rows"),
        ("Ann,Berg,Sales\nBo,Li,IT\nCy,Wu,Sales\n", "no-header"),
    ],
)
def test_a_row_that_is_not_what_its_place_suggests_stops_the_load(tmp_path, text, option):
    with pytest.raises(InputError, match=option):
        count(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "name,active\nAnn,active\nBo,retired\n",
        "field,rule\ntext,required\nnumber,optional\n",
        "team,city\nteam red,city north\nteam blue,city south\n",
        "first,last\nAnn,Berg\nfirst,last\nBo,Li\n",
    ],
)
def test_records_that_resemble_their_header_load(tmp_path, text):
    assert count(tmp_path, text) == 2


@pytest.mark.parametrize("name", ["Jörg", "Иван", "王"])
def test_a_stated_encoding_does_not_garble_a_file_that_is_in_utf8(tmp_path, name):
    with pytest.raises(InputError, match=r"in\.csv:2: this is UTF-8 text"):
        count(tmp_path, f"id,name\n1,{name}\n", encoding="cp1252")
    assert count(tmp_path, f"\ufeffid,name\n1,{name}\n", encoding="cp1252") == 1


@pytest.mark.parametrize("name", ["Jörg", "Fuß“", "Ann"])
def test_a_file_in_its_stated_encoding_loads(tmp_path, name):
    assert count(tmp_path, f"id,name\n1,{name}\n".encode("cp1252"), encoding="cp1252") == 1


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_that_a_fold_encodes_is_sent_and_not_stored(user, tmp_path):
    header = f'<Load auth="{{{{("{user}:" + inputs.password).asTEXT().base64encode()}}}}">'
    load = posting([{"id": 1}], fold={"header": header, "item": "<Id/>", "footer": "</Load>"}).steps[0]
    flow = Flow("f", inputs={"password": "text"}, connections=API, steps=[load])
    encoded = base64.b64encode(f"{user}:correct-horse-battery".encode())
    with FlowTester([{"status": 400}]) as tester:
        assert tester.run(flow, {"password": "correct-horse-battery"}).loop("Load").rejected == 1
        assert encoded in tester.requests[0].body
        with tester.last_run.journal() as journal:
            stored = b"".join(path.read_bytes() for path in journal.folder.rglob("*") if path.is_file())
    assert b"<Id/>" in stored
    assert encoded[8:-4] not in stored


def test_a_plain_word_that_signs_a_call_in_is_a_secret():
    post = Http("Post", url="/x", text="{}", headers={"X-Auth": "{{inputs.word}}"})
    with FlowTester([{"status": 400, "body": "sesame is wrong"}]) as tester:
        flow = Flow("f", inputs={"word": "text"}, connections=API, steps=[post])
        assert "*** is wrong" in tester.run(flow, {"word": "sesame"}).errors[0].message


@pytest.mark.parametrize(
    ("body", "headers", "is_cut"),
    [
        (b"id,pay\n1,10.50\n2,20.25\n3,3", {}, True),
        (b"id,pay\n1,10.50\n2,20.25\n3,3", {"Transfer-Encoding": "chunked"}, False),
        (b"id,pay\n1,10.50\n2,20.25\n3,3.00", {}, False),
        (b"id,name\n1,Ann\n2,Bo\n3,C", {}, False),
        (b"id,name\n" + b"1,Ann\n2,Bo\n" * 200 + b"3,C", {}, True),
        (b"id,name\n" + b"1,Ann\n2,Bo\n" * 200, {}, False),
    ],
)
def test_a_table_with_no_stated_length_is_doubted_if_it_breaks_off(body, headers, is_cut):
    assert seems_cut_short(Reply(200, {"Content-Type": "text/csv", **headers}, body)) is is_cut


@pytest.mark.parametrize(("record", "status"), [({"id": 1}, "unknown"), ({"jobId": 7}, "succeeded")])
def test_a_bare_job_id_is_no_proof_for_one_record_either(record, status):
    with FlowTester([{"body": {"jobId": 7}}]) as tester:
        assert tester.run(posting([record])).status == status


def test_a_connection_cannot_promise_to_retry_a_write_that_may_have_been_applied(cli, tmp_path):
    flow = (
        "connections: {api: {url: 'https://crm.example', retry: {statuses: [502]}}}\nsteps: [{http: A, %s}]"
    )
    (tmp_path / "write.yaml").write_text(flow % "text: a")
    (tmp_path / "read.yaml").write_text(flow % "url: /a")
    assert "may have been applied" in cli("check", "write.yaml").stderr
    assert cli("check", "read.yaml").returncode == 0


def test_a_wsdl_is_asked_for_again_when_the_server_is_busy(tmp_path):
    with orchestrate.Sandbox() as sandbox:
        wsdl = requests.get(f"{sandbox.url}/Recruiting/v45.0?wsdl").text
    text = '<wd:Get_Applicants_Request xmlns:wd="urn:com.workday/bsvc"/>'
    get = orchestrate.Soap("Get", service="Recruiting", wsdl="service", text=text)
    replies = [{"when": {"method": "get"}, **reply} for reply in ({"status": 503}, {"body": wsdl})]
    with FlowTester([*replies, {"when": {"method": "post"}, "body": "<Done/>"}]) as tester:
        flow = Flow("f", connections={"wd": "https://wd.example/ccx/service/t"}, steps=[get])
        tester.run(flow).raise_for_status()


def test_the_parts_of_a_document_give_their_fields_first(tmp_path):
    (path := tmp_path / "in.json").write_text('{"rows": [{"size": "L"}], "one": {"text": "M"}}')

    def look(inputs):
        file = inputs["file"]
        return [file["rows"][0].size, *(row.size for row in file["rows"]), file.one.text]

    steps = [Python("Look", function=look, effect="none")]
    flow = Flow("f", inputs={"file": "file"}, steps=steps, outputs={"seen": "data.Look.result"})
    assert flow.run({"file": path}).outputs == {"seen": ["L", "L", "M"]}


def test_an_exception_in_a_filter_names_its_line():
    with pytest.raises(InputError, match=r"ZeroDivisionError: .* \(test_safe_defaults.py, line \d+\)"):
        list(orchestrate.batches([0], filter=lambda item: 1 / item > 0))


@pytest.mark.parametrize("name", ["evidence.csv", "evidence.xlsx"])
def test_records_replace_only_an_earlier_list_of_records(tmp_path, name):
    run = orchestrate.Run(Flow("f", steps=[BatchLoop("Load", items=[1])]).run().run)
    assert run.write_records(tmp_path / name) == run.write_records(tmp_path / name)
    (tmp_path / name).write_text(PAY)
    with pytest.raises(FlowError, match="this file exists"):
        run.write_records(tmp_path / name)
    assert (tmp_path / name).read_text() == PAY


def test_a_file_is_not_written_under_the_name_of_another_format(tmp_path):
    run = Flow("f", steps=[BatchLoop("Load", items=[1])]).run().run
    with pytest.raises(FlowError, match="web page"):
        orchestrate.write_report(run, tmp_path / "report.pdf")
    with pytest.raises(FlowError, match="--json"):
        orchestrate.Run(run).write_records(tmp_path / "records.json")


@pytest.mark.parametrize(
    ("rows", "different"),
    [
        ("A;1.200,50;31.01.2027\nB;1.200;01.02.2027\n", 0),
        ("A;1200,5;1/31/2027\nB;1 200,00 €;2/1/2027\n", 0),
        ("A;1.200,50;31.01.2027\nB;1.200;02.01.2027\n", 1),
        ("A;1.200,51;31 Jan 2027\nB;1,200;1 Feb 2027\n", 2),
    ],
)
def test_an_export_in_local_spelling_reconciles_by_value(tmp_path, rows, different):
    sent = [
        {"id": "A", "amount": 1200.5, "paid": "2027-01-31"},
        {"id": "B", "amount": 1200, "paid": "2027-02-01"},
    ]
    (tmp_path / "export.csv").write_text(f"id;amount;paid\n{rows}", encoding="utf-8")
    flow = posting(sent, key="item.id", url="/api/pay")
    with orchestrate.Sandbox() as sandbox:
        run = flow.run(sandbox=sandbox).raise_for_status().run
        found = orchestrate.reconcile_run(run, tmp_path / "export.csv", flow=flow, sandbox=sandbox)
    assert (found.matched, found.different) == (2 - different, different)


def test_an_outer_loop_is_not_shown_as_rejected_for_one_record_inside(capsys):
    from orchestrate.cli.summary import print_summary

    post = Http("Post", url="/people", body="item")
    inner = orchestrate.Loop("Each", items="batch.items", on_failure="continue", steps=[post])
    flow = Flow("f", connections=API, steps=[BatchLoop("Load", items=[{"a": 1}, {"a": 2}], steps=[inner])])
    with FlowTester([{"status": 400}, {"status": 200}]) as tester:
        print_summary(tester.run(flow))
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[2].split()[-1]) == ("Load: 2 read in 1 batch", "partial")
    assert lines[3] == "Each: 2 read, 1 accepted, 1 rejected"


def test_batch_takes_the_results_that_its_advice_gives(cli, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps([{"id": 1}]))
    with orchestrate.Sandbox() as sandbox:
        url = f"{sandbox.origin}/api/rows"
        done = cli("batch", "in.json", "--post", url, "--results", "{rejected: 'true'}", "--json")
    assert done.loop["rejected"] == 1


def test_rows_with_no_key_are_known_again_as_xml_with_their_columns_in_another_order(tmp_path):
    tables = ["a,b,c\n1,,x\n", "c,a,b\nx,1,\n", "c,b,a\n1,,x\n"]
    save = Python("Save", function=lambda batch: None, destination="hr")
    statuses = []
    for table in tables:
        (tmp_path / "in.csv").write_text(table)
        load = BatchLoop("Load", items=tmp_path / "in.csv", fold={"format": "xml"}, steps=[save])
        statuses.append(Flow("f", steps=[load]).run().status)
    assert statuses == ["succeeded", "invalid", "succeeded"]


@pytest.mark.parametrize("paging", [None, "report"])
def test_a_loop_does_not_take_a_reply_that_breaks_off_for_the_whole(paging):
    class Breaking(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\nContent-Type: text/csv\r\n\r\nid,pay\n1,10.50\n2,20.25\n3,3"
            )

    with HTTPServer(("127.0.0.1", 0), Breaking) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        get = Http("Get", url=f"http://127.0.0.1:{server.server_port}/pay?format=csv", paging=paging)
        items = "data.Get.iterator" if paging else "data.Get.response.iterator()"
        summary = Flow("f", steps=[get, BatchLoop("Load", items=items)]).run()
    assert "ends in the middle of a line" in summary.errors[0].message


@pytest.mark.parametrize(("rest", "status"), [("batch.number", "invalid"), ("batch.items", "succeeded")])
def test_a_write_of_one_value_does_not_stand_for_its_whole_batch(rest, status):
    post = Http(
        "Post", url="/people", text='{"id": {{batch.numberAtJsonPath("$[*].id")}}, "x": {{' + rest + "}}}"
    )
    flow = Flow("f", connections=API, steps=[BatchLoop("Load", items=[{"id": 1}, {"id": 2}], steps=[post])])
    with FlowTester([{"status": 200}] * (status == "succeeded")) as tester:
        summary = tester.run(flow)
    assert (summary.status, [each.code for each in summary.errors + summary.warnings]) == (
        status,
        ["one_value"],
    )


@pytest.mark.parametrize("blank", ["", " ", None])
def test_a_record_with_no_key_is_not_sent_to_be_taken_for_another_later(blank):
    items = [{"id": "a"}, {"id": blank}]
    with FlowTester([{"status": 200}]) as tester:
        stopped = tester.run(posting(items, key="item.id", skip_delivered=True))
        went_on = tester.run(posting(items, key="item.id", skip_delivered=True, skip_invalid=True))
        assert [request.json for request in tester.requests] == [[{"id": "a"}]]
    assert (stopped.status, went_on.loops[0].invalid) == ("invalid", 1)
    assert "record 2: key: it is empty" in stopped.errors[0].message
    assert sum(batch.count for batch in orchestrate.batches(items, key="item.id")) == 2


@pytest.mark.parametrize(
    ("one", "condition", "other", "holds"),
    [
        ("9.00", "item.a > item.b", "10.00", None),
        ("9,5", "item.a.trim() < item.b", "10,5", None),
        ("-2", "item.a <= item.b", "-1", None),
        ("100", "item.a == item.b", "100.00", None),
        ("100.0", "item.a != item.b", "100.00", None),
        ("9.00", "item.a.toNumber() > item.b", "10.00", False),
        ("9.00", "item.a.toString() > item.b", "10.00", True),
        ("9.00", 'item.a > "10.00"', "", True),
        ("20.00", "item.a > item.b", "10.00", True),
        ("007", "item.a == item.b", "7", False),
        ("2027-01-09", "item.a < item.b", "2027-01-10", True),
        ("9 Elm Street", "item.a > item.b", "10 Elm Street", True),
    ],
)
def test_two_fields_are_not_compared_as_texts_where_numbers_would_differ(one, condition, other, holds):
    found = orchestrate.batches([{"a": one, "b": other}], filter=condition)
    if holds is None:
        with pytest.raises(InputError, match="not for numbers"):
            list(found)
    else:
        assert bool(list(found)) == holds


@pytest.mark.parametrize(
    ("kept", "sent", "amounts"),
    [
        ("item.pay", 'item.pay.replace("x", "").toNumber()', ["1200", "3.50"]),
        ("item.pay", '("-" + item.pay).toNumber()', ["-1200", "-3.50"]),
        ("item.pay", '(item.id.substring(0, 0) + "1.200").toNumber()', None),
        ("item.pay", 'data.V.pay.remove("x") * 1', ["1200", "3.50"]),
        ('item.pay.remove("x")', "data.V.pay.toNumber()", ["1200", "3.50"]),
        ("item.pay", '(if (item.id == "") item.id else item.pay).toNumber()', ["1200", "3.50"]),
        ("item.pay", 'item.pay.remove(".").replace(",", ".").toNumber()', ["1200", "3.50"]),
        ("item.pay", 'item.pay.remove("x").toNumber("de_DE")', ["1200", "3.50"]),
    ],
)
def test_a_step_that_changes_a_text_does_not_lose_what_its_column_shows(tmp_path, kept, sent, amounts):
    (path := tmp_path / "pay.csv").write_text("id;pay\na;1.200\nb;3,50\n")
    steps = [orchestrate.Values("V", set={"pay": kept}), Http("Post", url="/pay", text=f"[{{{{{sent}}}}}]")]
    loop = orchestrate.Loop("Each", items=orchestrate.read(path), steps=steps)
    with FlowTester([{"status": 200}] * bool(amounts)) as tester:
        summary = tester.run(Flow("f", connections=API, steps=[loop]))
        assert [str(request.json[0]) for request in tester.requests] == (amounts or [])
    assert amounts or '1.200" is ambiguous' in summary.errors[0].message


def test_a_short_secret_is_no_output():
    outputs = {"given": "inputs.password", "word": '"pin42s"'}
    flow = Flow("f", inputs={"password": "text"}, steps=[{"log": "L", "message": "."}], outputs=outputs)
    assert flow.run({"password": "pin42"}).outputs == {"given": "***", "word": "pin42s"}


@pytest.mark.parametrize(("skip_invalid", "paths"), [(False, []), (True, ["/workers/W1"])])
def test_a_record_with_no_value_for_its_part_of_a_path_does_not_address_the_collection(skip_invalid, paths):
    delete = orchestrate.Http("Delete", method="delete", url="/workers/{{item.id}}")
    each = orchestrate.Loop(
        "Each", items=[{"id": "W1"}, {"id": ""}], skip_invalid=skip_invalid, steps=[delete]
    )
    with Server() as server:
        summary = orchestrate.Flow("test", connections={"api": server.url}, steps=[each]).run()
    assert [request.path for request in server.requests] == paths
    assert "empty or blank" in summary.errors[0].message
