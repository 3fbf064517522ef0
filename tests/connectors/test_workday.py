"""Loads into a scripted Workday: the shape of each kind of import, and what a WSDL adds."""

import re

import pytest
from servers import DROP, Server, sign_in_to, soap, soap_fault

from orchestrate import AwaitImport, BatchLoop, Flow, Run, Sandbox, Soap, read

WD = 'xmlns="urn:com.workday/bsvc" xmlns:wd="urn:com.workday/bsvc"'
WSDL = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:x="http://www.w3.org/2001/XMLSchema"
  xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" xmlns:wd="urn:com.workday/bsvc"
  xmlns:t="urn:t" targetNamespace="urn:t">
<types><x:schema targetNamespace="urn:com.workday/bsvc" elementFormDefault="qualified"
    attributeFormDefault="qualified">
  <x:attribute name="version" type="x:string" wd:fixed="v30.0"/>
  <x:simpleType name="Kinds"><x:restriction base="x:string"><x:annotation><x:appinfo>
    <wd:enumeration value="WID"/><wd:enumeration value="Employee_ID"/>
  </x:appinfo></x:annotation></x:restriction></x:simpleType>
  <x:complexType name="Reference"><x:sequence><x:element name="ID"><x:complexType><x:simpleContent>
    <x:extension base="x:string"><x:attribute name="type" type="wd:Kinds"/></x:extension>
  </x:simpleContent></x:complexType></x:element></x:sequence></x:complexType>
  <x:complexType name="Entry"><x:sequence>
    <x:element name="Worker_Reference" type="wd:Reference" minOccurs="0"/>
    <x:element name="Memo" type="x:string" minOccurs="0"/>
    <x:choice><x:element name="Ongoing" type="x:boolean" minOccurs="0"/></x:choice>
  </x:sequence></x:complexType>
  <x:element name="Import_Tally_Request"><x:complexType>
    <x:sequence>%s</x:sequence></x:complexType></x:element>
  <x:element name="Put_Import_Process_Response"/>
</x:schema></types>
<message name="In"><part name="body" element="wd:Import_Tally_Request"/></message>
<message name="Out"><part name="body" element="wd:Put_Import_Process_Response"/></message>
<portType name="P"><operation name="Import_Tally"><input message="t:In"/><output message="t:Out"/></operation>
</portType>
<binding name="B" type="t:P"><soap:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>
  <operation name="Import_Tally"><soap:operation/><input><soap:body use="literal"/></input>
  <output><soap:body use="literal"/></output></operation></binding>
<service name="S"><port name="Tallies" binding="t:B"><soap:address location="Tallies"/></port></service>
</definitions>"""
ENTRIES = '<x:element name="Entry_Data" type="wd:Entry" minOccurs="0" maxOccurs="unbounded"/>'
A_LIST = WSDL % f'<x:element name="Default_Batch_ID" type="x:string" minOccurs="0"/>{ENTRIES}'
A_DOCUMENT = WSDL % (
    '<x:element name="Tally_High_Volume_Data"><x:complexType><x:sequence>'
    '<x:element name="ID" type="x:string" minOccurs="0"/>'
    f'<x:element name="Submit" type="x:boolean" minOccurs="0"/>{ENTRIES}'
    "</x:sequence></x:complexType></x:element>"
)
ENTRY = "<Entry_Data><Memo>{{item.id}}</Memo></Entry_Data>"
ROWS = [{"id": id_} for id_ in "ABC"]


def workday(*errors):
    """Answers an import with a receipt, and its polls with these (line, identifier) errors."""

    def answer(request):
        if "Get_Import_Processes" in request.text[:999]:
            status = "CompletedWithErrors" if errors else "Completed"
            name, content = "Get_Import_Processes", f"<Status_Reference><ID>{status}</ID></Status_Reference>"
        elif "Get_Import_Process_Messages" in request.text[:999]:
            data = (
                "<Severity>Error</Severity><Line_Number>%s</Line_Number><Line_Identifier>%s</Line_Identifier>"
            )
            listed = (f"<Import_Process_Message><D>{data % e}</D></Import_Process_Message>" for e in errors)
            name, content = "Get_Import_Process_Messages", "".join(listed)
        else:
            name, content = (
                "Put_Import_Process",
                "<Import_Process_Reference><ID>p</ID></Import_Process_Reference>",
            )
        return soap(f"<{name}_Response {WD}>{content}</{name}_Response>")

    return answer


def flow(server, around="%s", item=ENTRY, rows=ROWS, name="Import_Tally", **options):
    header, footer = f"<{name}_Request {WD}>{around}</{name}_Request>".split("%s")
    steps = [
        Soap("Send", body="batch", service="Tallies", **options),
        AwaitImport("Read", handle="data.Send.handle"),
    ]
    fold = {"header": header, "item": item, "footer": footer}
    loop = BatchLoop("Load", items=rows, key="item.id", size=10, fold=fold, steps=steps)
    connection = {"url": f"{server.url}/ccx/service/acme", "username": "ada@acme", "password": "open sesame"}
    return Flow("load", connections={"tenant": connection}, steps=[loop])


def outcomes(summary):
    return "".join(record.outcome[0] for record in Run(summary.run).records())


@pytest.mark.parametrize(
    "before",
    [
        "",
        "<Default_Batch_ID>B1</Default_Batch_ID>",
        "<ID>1</ID><!-- note -->",
        "<Inverse>1</Inverse><Anchor_Reference><ID>USD</ID></Anchor_Reference>",
    ],
)
@pytest.mark.parametrize("name", ["Import_Tally", "Bulk_Import_Put_Tally"])
def test_lines_count_the_repeated_element_whatever_stands_before_it(before, name):
    with Server(workday((2, ""))) as server:
        assert outcomes(flow(server, before + "%s", name=name).run()) == "ara"


def test_a_bulk_import_can_be_validated_only():
    with Server(workday()) as server:
        assert outcomes(flow(server, name="Bulk_Import_Put_Tally", validate_only=True).run()) == "nnn"


@pytest.mark.parametrize("error", [(2, ""), (2, "B"), ("", "B"), (0, "")])
def test_an_error_in_one_line_refuses_its_whole_document_whatever_its_lines_are_called(error):
    with Server(workday(error)) as server:
        around = "<Business_Process_Parameters/><Mass_Data><Date>1</Date>%s</Mass_Data>"
        assert outcomes(flow(server, around).run()) == "rrr"


def test_the_schema_tells_a_document_of_one_line_from_a_list_of_one(write):
    around = "<Tally_High_Volume_Data>%s</Tally_High_Volume_Data>"
    with Server(workday((0, ""))) as server:
        assert outcomes(flow(server, around, rows=ROWS[:1], wsdl=write("d.wsdl", A_DOCUMENT)).run()) == "r"
        assert outcomes(flow(server, rows=ROWS[1:2], wsdl=write("l.wsdl", A_LIST)).run()) == "u"


def test_no_record_is_accepted_beside_an_error_where_records_and_elements_do_not_pair_up():
    with Server(workday((1, "A"))) as server:
        assert outcomes(flow(server, item=ENTRY * 2).run()) == "uuu"


def test_a_message_that_names_two_records_leaves_both_unknown():
    with Server(workday((1, "C"))) as server:
        summary = flow(server).run()
    assert outcomes(summary) == "uau"
    assert 'line 1 and "C"' in str(summary)


@pytest.mark.parametrize("checked", [False, True])
def test_an_import_with_a_long_attachment_is_polled(write, checked):
    options = {"wsdl": write("l.wsdl", A_LIST)} if checked else {}
    with Server(workday((2, ""))) as server:
        item = "<Entry_Data><Memo>{{item.memo}}</Memo></Entry_Data>"
        rows = [{"id": "A", "memo": "A" * 11_000_000}, {"id": "B", "memo": "b"}]
        assert outcomes(flow(server, item=item, rows=rows, **options).run()) == "ar"


def test_the_wsdls_version_is_the_one_called(write):
    with Server(workday()) as server:
        flow(server, wsdl=write("l.wsdl", A_LIST)).run()
    assert [request.path.removeprefix("/ccx/service/acme/") for request in server.requests[:2]] == [
        "Tallies/v30.0",
        "Integrations/v30.0",
    ]


def test_a_kind_of_id_that_the_wsdl_does_not_list_is_refused(write):
    item = '<Entry_Data><Worker_Reference><ID wd:type="%s">{{item.id}}</ID></Worker_Reference></Entry_Data>'
    wsdl = write("l.wsdl", A_LIST)
    with Server(workday()) as server:
        assert flow(server, item=item % "Employee_ID", wsdl=wsdl).plan().status == "succeeded"
        summary = flow(server, item=item % "Employe_ID", wsdl=wsdl).run()
    assert (summary.status, server.requests) == ("invalid", [])
    assert "'Employe_ID' is not an element of the set {'WID', 'Employee_ID'}" in str(summary)


@pytest.mark.parametrize("lines", ["A,Y,true\nB,Y,Y\n", "B,Y,Y\n"])
def test_a_wrong_boolean_is_named_with_its_column_and_line(write, lines):
    rows = read(write("pay.csv", f"id,Active,Ongoing?\n{lines}"))
    item = '<Entry_Data><Ongoing>{{item["Ongoing?"]}}</Ongoing></Entry_Data>'
    with Server(workday()) as server:
        [error] = flow(server, item=item, rows=rows, wsdl=write("l.wsdl", A_LIST)).plan().errors
    assert f"pay.csv:{lines.count(',Y,') + 1}" in error.message
    assert "'Y' is not a valid value" in error.message
    assert 'Write true or false. It comes from the column "Ongoing?".' in error.message


@pytest.mark.parametrize(
    ("given", "sent"),
    [*((word, "false") for word in ("FALSE", "False", "N", "no", "0")), ("Y", "true"), ("maybe", None)],
)
def test_a_boolean_argument_is_sent_as_it_reads(write, given, sent):
    arguments = {"Entry_Data": [{"Memo": '"no"', "Ongoing": f'"{given}"'}]}
    step = Soap("Send", wsdl=write("l.wsdl", A_LIST), operation="Import_Tally", arguments=arguments)
    with Server(workday()) as server:
        summary = Flow("load", connections={"tenant": server.url}, steps=[step]).run()
    if sent:
        assert f"Ongoing>{sent}<" in server.requests[0].text
        assert "Memo>no<" in server.requests[0].text
    else:
        assert not server.requests
        assert 'Ongoing takes true or false, not "maybe"' in str(summary)


@pytest.mark.parametrize(
    ("submit", "is_draft"), [("", True), ("<Submit>false</Submit>", True), ("<Submit>1</Submit>", False)]
)
def test_the_summary_calls_a_draft_a_draft(write, submit, is_draft):
    around = f"<Tally_High_Volume_Data>{submit}%s</Tally_High_Volume_Data>"
    with Server(workday()) as server:
        summary = flow(server, around, wsdl=write("d.wsdl", A_DOCUMENT)).run()
    assert (outcomes(summary), "as drafts" in str(summary)) == ("aaa", is_draft)


@pytest.mark.parametrize(("status", "expected"), [("POSTED", "a"), ("CANCELED", "u"), ("ERROR", "u")])
def test_a_journal_that_is_found_counts_only_if_it_stands(status, expected):
    named = '<Journal_Entry_Reference><ID wd:type="Accounting_Journal_ID">A</ID></Journal_Entry_Reference>'
    data = f"<Data><Journal_Status_Reference><ID>{status}</ID></Journal_Status_Reference></Data>"
    listed = f"<Response_Data><Journal_Entry>{named}{data}</Journal_Entry></Response_Data>"
    with Server(DROP, soap(f"<Get_Journals_Response {WD}>{listed}</Get_Journals_Response>")) as server:
        load = flow(server, rows=ROWS[:1], lookup="journals", lookup_after=0)
        summary = load.resume(load.run().run)
    assert (outcomes(summary), len(server.requests)) == (expected, 2)
    assert (f'status is "{status}"' in str(summary)) == (expected == "u")


def fill_in(table, **answers):
    """Give the constant of each row whose path ends in one of these names."""
    text = table.read_text("utf-8")
    for name, value in answers.items():
        text = re.sub(rf"(?m)(?<={name},,,)[^,]*", value, text)
    table.write_text(text, "utf-8")


def test_init_sends_a_documents_entries_together_by_the_same_rule(cli, write, tmp_path):
    write("d.wsdl", A_DOCUMENT)
    write("t.csv", "Tally ID,Memo\nT1,a\nT2,b\nT1,c\n")
    cli("init", "--wsdl", "d.wsdl", "--operation", "Import_Tally", "--data", "t.csv", "load")
    fill_in(tmp_path / "load/mapping.csv", Submit="Y")
    cli("plan", "load/flow.yaml", "--out", "requests")
    requests = sorted((tmp_path / "requests").rglob("*.xml"))
    assert [re.findall(r"Memo>(\w)<", each.read_text()) for each in requests] == [["a", "c"], ["b"]]


def test_a_journal_load_from_init_checks_its_balance_says_draft_and_posts_once(
    cli, write, monkeypatch, tmp_path
):
    rows = "Journal Key,Company,Currency,Ledger Type,Accounting Date,Journal Source,"
    rows += "Line,Account,Debit,Credit,Line Memo\n"
    rows += (
        "J1,C,USD,Actuals,2027-01-31,S,1,6100,5.00,,rent\nJ1,C,USD,Actuals,2027-01-31,S,2,2100,,5.00,rent\n"
    )
    run, table = ("run", "load/flow.yaml"), tmp_path / "load/mapping.csv"
    with Sandbox() as tenant:
        sign_in_to(tenant, monkeypatch)
        write("j.csv", rows.replace(",5.00,rent", ",4.00,rent"))
        wsdl = f"{tenant.url}/Financial_Management?wsdl"
        cli("init", "--wsdl", wsdl, "--operation", "Import_Accounting_Journal", "--data", "j.csv", "load")
        fill_in(table, Auto_Complete="N", Submit="N", parent_id="Main")
        assert "debits 5.00, credits 4.00" in cli(*run).stderr
        write("j.csv", rows)
        assert "as drafts" in cli(*run).stderr
        write("j.csv", rows.replace("rent", "lease"))
        assert cli(*run).returncode == 2
        write("j.csv", rows.replace("J1", "J2"))
        fill_in(table, Submit="Y")
        assert "as drafts" not in cli(*run).stderr
        assert [(journal.id, journal.status) for journal in tenant.journals] == [
            ("J1", "DRAFT"),
            ("J2", "POSTED"),
        ]


@pytest.mark.parametrize(
    ("kind", "expected"), [("Warning", "a"), ("Error", "u"), ("Critical", "u"), ("", "u")]
)
def test_an_exception_in_a_good_reply_is_kept_with_the_record(kind, expected):
    said = f"<Classification>{kind}</Classification><Message>Pay is out of range.</Message>"
    data = f"<Exceptions_Response_Data><Exception_Data>{said}</Exception_Data>"
    with Server(soap(f"<Hire_Response {WD}>{data}</Exceptions_Response_Data></Hire_Response>")) as server:
        [record] = Run(flow(server, rows=ROWS[:1], name="Hire_Employee").run().run).records()
    assert record.outcome[0] == expected
    assert "Pay is out of range." in (record.warning if expected == "a" else record.message)


@pytest.mark.parametrize(
    ("around", "path", "has_the_reason"),
    [
        ("<ID>1</ID>%s", "wd:Entry_Data[3]/wd:Memo[1]", [False, False, True]),
        ("<Tally_Data>%s</Tally_Data>", "wd:Tally_Data[1]/wd:Entry_Data[2]", [False, True, False]),
        ("<ID>1</ID>%s", "wd:ID[1]", [True] * 3),
        ("%s", "wd:Entry_Data[4]", [True] * 3),
    ],
)
def test_a_faults_reason_goes_to_the_record_that_its_path_names(around, path, has_the_reason):
    said = f"<Message>Bad memo.</Message><Xpath>/wd:Import_Tally_Request[1]/{path}</Xpath>"
    detail = f"<Validation_Fault {WD}><Validation_Error>{said}</Validation_Error></Validation_Fault>"
    with Server(soap_fault("Client.validationError", "Validation error. Bad memo.", detail)) as server:
        records = list(Run(flow(server, around).run().run).records())
    assert {record.outcome for record in records} == {"rejected"}
    assert ["Bad memo." in record.message for record in records] == has_the_reason
    assert ["failed with" not in record.message for record in records] == has_the_reason


@pytest.mark.parametrize(
    ("name", "expected"), [("Business_Process_Warning", "a"), ("Custom_Validation_Message", "u")]
)
def test_the_other_forms_of_an_exception_are_kept_too(name, expected):
    with Server(soap(f"<Offer_Response {WD}><{name}>Stalled.</{name}></Offer_Response>")) as server:
        [record] = Run(flow(server, rows=ROWS[:1], name="Offer").run().run).records()
    assert (record.outcome[0], "Stalled." in f"{record.warning} {record.message}") == (expected, True)
