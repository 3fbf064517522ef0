import io
import re

import pytest
from servers import sign_in_to

from orchestrate.data.tables.writing import write_sheets
from orchestrate.sandbox import Sandbox
from orchestrate.sandbox.wsdl import wsdl

SAVED_BY_EXCEL = (
    "\ufeffid;first name;last name;email;country\r\n"
    "A1;Zoë;Müller;zoe@example.com;DE\r\n"
    "A2;Bo;Li;;CA\r\n"
    "A3;Al;R&D <x>;al@example.com;US\r\n"
).encode()
JOURNALS = """
    journal;company;currency;date;account;debit;credit
    J1;ACME;EUR;31.01.2027;1000;1.234,50;
    J2;ACME;USD;01.02.2027;1000;5;
    J1;ACME;EUR;31.01.2027;2000;;1.234,50
    J2;ACME;USD;01.02.2027;2000;;5
"""
JOURNAL_ANSWERS = (
    "Ledger_Type_Reference=Actuals",
    "Journal_Source_Reference=Manual",
    "Auto_Complete=Y",
    "Submit=Y",
    "parent_id=Standard",
)


def test_a_spreadsheet_loads_with_no_editing_and_its_reject_loads_once_corrected(init, cli, tmp_path):
    done = init("Import_Applicant", SAVED_BY_EXCEL, service="Recruiting")
    assert "first name  .../Legal_Name_Data/Name_Detail_Data/First_Name" in done.stdout
    assert "orchestrate run load/flow.yaml --sandbox" in done.stdout

    run = cli("run", "load/flow.yaml", "--sandbox", "--json", "--rejects", "rejects.csv")
    assert (run.loop["accepted"], run.loop["rejected"]) == (2, 1)

    rejects = tmp_path / "rejects.csv"
    rejects.write_bytes(rejects.read_bytes().replace(b"Li;;", b"Li;bo@example.com;"))
    again = cli("run", "load/flow.yaml", "--sandbox", "--json", "--input", "source=rejects.csv")
    assert (again.returncode, again.loop["accepted"]) == (0, 1)


def test_an_empty_cell_leaves_out_its_element_and_what_only_it_needs(init, planned):
    init("Import_Applicant", "ID,SURNAME,Given_Name,E-mail,Country\nA1,Li,,,can\n", service="Recruiting")
    assert planned() == [
        "<wd:Import_Applicant_Request><wd:Applicant><wd:Applicant_Data>"
        "<wd:Applicant_ID>A1</wd:Applicant_ID><wd:Personal_Data><wd:Name_Data><wd:Legal_Name_Data>"
        '<wd:Name_Detail_Data><wd:Country_Reference><wd:ID wd:type="ISO_3166-1_Alpha-3_Code">CAN</wd:ID>'
        "</wd:Country_Reference><wd:Last_Name>Li</wd:Last_Name></wd:Name_Detail_Data></wd:Legal_Name_Data>"
        "</wd:Name_Data></wd:Personal_Data></wd:Applicant_Data></wd:Applicant></wd:Import_Applicant_Request>"
    ]


def test_a_preferred_name_does_not_draw_the_legal_name_after_it(init):
    rows = "id,preferred first name,first name,surname,country,city,status\nA1,Al,Alan,Li,CA,Hull,new\n"
    lines = [
        line.split() for line in init("Import_Applicant", rows, service="Recruiting").stdout.splitlines()
    ]
    assert ["preferred", "first", "name", ".../Preferred_Name_Data/Name_Detail_Data/First_Name"] in lines
    assert ["first", "name", ".../Legal_Name_Data/Name_Detail_Data/First_Name"] in lines
    assert ["surname", ".../Legal_Name_Data/Name_Detail_Data/Last_Name"] in lines
    assert sum(line[:1] == ["country"] for line in lines) == 3  # Both names, and the address.
    assert lines[lines.index(["Open", "row", "For", "To", "decide"]) + 1][1] == "status"


def test_a_second_run_on_a_longer_file_sends_only_the_new_applicants(init, cli, write, monkeypatch):
    rows = "id,first name,last name,email,country\nA1,Al,Li,al@example.com,US\n"
    init("Import_Applicant", rows, service="Recruiting")
    with Sandbox() as sandbox:
        sign_in_to(sandbox, monkeypatch)
        cli("run", "load/flow.yaml")
        write("data.csv", f"{rows}A2,Bo,Li,bo@example.com,US\n")
        again = cli("run", "load/flow.yaml", "--json")
    assert (again.returncode, again.loop["filtered"], again.loop["accepted"]) == (0, 1, 1)
    assert ([applicant.id for applicant in sandbox.applicants], sandbox.repeated_ids) == (["A1", "A2"], [])


def test_a_flow_that_may_update_leaves_delivered_keys_to_its_user(init, tmp_path):
    init("Import_Applicant", "id,applicant reference,surname,country\nA2,A1,Li,US\n", service="Recruiting")
    flow = (tmp_path / "load/flow.yaml").read_text()
    assert "    # skip_delivered: true" in flow
    assert "    # resend_delivered: true" in flow


@pytest.mark.parametrize(
    ("column", "cell", "start"),
    [
        ("first name", "Al", "<wd:Country_ISO_Code>US<"),
        ("international phone code", "44", "<wd:International_Phone_Code>44<"),
    ],
)
def test_a_phone_gets_its_dialling_code_or_else_the_country(init, planned, column, cell, start):
    init(
        "Import_Applicant", f"id,surname,country,phone,{column}\nA1,Li,US,555,{cell}\n", service="Recruiting"
    )
    [request] = planned("Phone_Device_Type_Reference=Mobile")
    assert f"<wd:Phone_Data>{start}" in request
    assert ">HOME<" in request


def test_a_contact_that_is_not_a_persons_has_its_usage_asked_for(cli, write, planned):
    write("r.wsdl", wsdl("Recruiting", "unused").replace(b"Applicant_Data", b"Entity_Data"))
    write("a.csv", "id,email\nA1,al@example.com\n")
    cli("init", "--wsdl", "r.wsdl", "--operation", "Import_Applicant", "--data", "a.csv", "load")
    [request] = planned("Type_Reference=BUSINESS")
    assert '<wd:ID wd:type="Communication_Usage_Type_ID">BUSINESS<' in request


def test_an_attribute_that_workday_ignores_takes_no_column(cli, write):
    said = "<xsd:annotation><xsd:documentation>This data is not used in inbound requests.</xsd:documentation>"
    plain = '<xsd:attribute name="Area_Code" type="xsd:string" use="optional"/>'
    annotated = f"{plain.removesuffix('/>')}>{said}</xsd:annotation></xsd:attribute>"
    write("r.wsdl", wsdl("Recruiting", "unused").decode().replace(plain, annotated))
    write("a.csv", "id,area code\nA1,415\n")
    done = cli("init", "--wsdl", "r.wsdl", "--operation", "Import_Applicant", "--data", "a.csv")
    assert "@Area_Code" not in done.stdout
    assert "has 1 open row" in done.stdout


def test_a_repeated_id_stops_the_plan(init, cli):
    init("Import_Applicant", SAVED_BY_EXCEL.replace(b"A3", b"A1"), service="Recruiting")
    done = cli("plan", "load/flow.yaml", "--json")
    assert [error["code"] for error in done.json["errors"]] == ["duplicate_key"]


def test_the_kinds_of_id_in_appinfo_send_each_worktag_column_to_a_reference_of_its_own(cli, write, planned):
    kinds = "".join(
        f'<wd:enumeration value="{kind}"/>'
        for kind in ("WID", "ISO_3166-1_Alpha-2_Code", "Project_ID", "Fund_Reference_ID")
    )
    types = f"""<xsd:complexType name="Tag"><xsd:sequence>
        <xsd:element name="ID" minOccurs="0"><xsd:complexType>
        <xsd:simpleContent><xsd:extension base="xsd:string"><xsd:attribute name="type" use="required">
        <xsd:simpleType><xsd:restriction base="xsd:string"><xsd:annotation><xsd:appinfo>{kinds}</xsd:appinfo>
        </xsd:annotation></xsd:restriction></xsd:simpleType>
        </xsd:attribute></xsd:extension>
        </xsd:simpleContent></xsd:complexType></xsd:element></xsd:sequence></xsd:complexType></xsd:schema>"""
    text = wsdl("Financial_Management", "unused").decode().replace("</xsd:schema>", types)
    write(
        "f.wsdl",
        text.replace('"Worktags_Reference" type="wd:ReferenceType"', '"Worktags_Reference" type="wd:Tag"'),
    )
    write("j.csv", "journal id,company,currency,date,debit,project,fund\nJ1,A,EUR,2027-01-31,1,P1,F1\n")
    cli("init", "--wsdl", "f.wsdl", "--operation", "Import_Accounting_Journal", "--data", "j.csv", "load")
    [request] = planned(*JOURNAL_ANSWERS[:4])
    assert (
        '<wd:Worktags_Reference><wd:ID wd:type="Project_ID">P1</wd:ID></wd:Worktags_Reference>'
        '<wd:Worktags_Reference><wd:ID wd:type="Fund_Reference_ID">F1</wd:ID></wd:Worktags_Reference>'
    ) in request


def test_journal_lines_go_one_journal_to_a_request(init, cli, planned):
    done = init("Import_Accounting_Journal", JOURNALS, service="Financial_Management")
    assert "has 5 open rows" in done.stdout
    first, _ = planned(*JOURNAL_ANSWERS)
    assert "<wd:Accounting_Date>2027-01-31</" in first
    assert "<wd:Debit_Amount>1234.50</" in first

    run = cli("run", "load/flow.yaml", "--sandbox", "--json")
    assert (first.count("<wd:Ledger_Account_Reference>"), run.loop["accepted"]) == (2, 2)


@pytest.mark.parametrize(
    ("operation", "rows", "service"),
    [
        (
            "Import_Applicant",
            "id,first name,surname,email,country\nA1,Al,Li,al@example.com,US\n",
            "Recruiting",
        ),
        (
            "Import_Accounting_Journal",
            "journal id,Line No,company,currency,date,account,debit,credit\n"
            "J/1,1,ACME,EUR,2027-01-31,1000,5,\nJ/1,2,ACME,EUR,2027-01-31,2000,,5\n",
            "Financial_Management",
        ),
    ],
    ids=["applicants", "journals"],
)
def test_resuming_looks_up_what_a_lost_reply_left_unknown(
    init, cli, answer, tmp_path, operation, rows, service
):
    init(operation, rows, service=service)
    answer(*JOURNAL_ANSWERS * ("Journal" in operation))
    test = tmp_path / "load/flow.test.yaml"
    lost = "{name: lost, sandbox: {drop_every: 1}, answers: [resume: true], expect: {request_count: 2}}"
    test.write_text(f"{test.read_text().partition('tests:')[0]}tests: [{lost}]")
    done = cli("test", "load")
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_lookup_is_set_for_an_update(init, tmp_path):
    init("Import_Applicant", "id,applicant reference,surname,country\nA2,A1,Li,US\n", service="Recruiting")
    assert "lookup:" not in (tmp_path / "load/send-batch.yaml").read_text()


def test_a_flow_with_an_open_row_does_not_run(init, cli):
    done = init("Import_Applicant", "id,Vorname\nA1,Al\n", service="Recruiting")
    assert "The flow does not run yet" in done.stdout
    assert "load for real" not in done.stdout
    run = cli("run", "load/flow.yaml", "--sandbox")
    assert run.returncode == 2
    assert 'cell A4: this row is open. Give the column "Vorname" a path' in run.stderr


def test_the_business_process_parameters_and_the_required_values_are_asked_for(init, answer):
    init("Import_Accounting_Journal", JOURNALS, service="Financial_Management")
    assert "no approvals" in answer()["Auto_Complete"]
    assert "N to save a draft" in answer()["Submit"]
    assert answer(*JOURNAL_ANSWERS) == {}


NUMBERED = "journal;line;company;currency;date;account;debit;credit\n"
ONCE = "Spreadsheet Key;journal id;company;currency;date;account;debit;credit\n"


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (JOURNALS.replace("EUR", "GBP", 1), "currency"),
        (JOURNALS.replace(";;5", ";;4"), "5 on the left and 4 on the right"),
        (
            NUMBERED + "J;1;A;EUR;2027-01-31;1;5;\nJ;2;A;USD;2027-01-31;2;;5",
            '"currency" differs between lines',
        ),
        (NUMBERED + "J;1;A;EUR;2027-01-31;1;5;\nJ;2;A;EUR;2027-01-31;2;;4", "debits 5, credits 4"),
    ],
)
def test_a_journal_whose_lines_disagree_or_do_not_balance_stops_the_plan(init, cli, answer, rows, said):
    init("Import_Accounting_Journal", rows, service="Financial_Management")
    answer(*JOURNAL_ANSWERS)
    [error] = cli("plan", "load/flow.yaml", "--json").json["errors"]
    assert said in error["message"]


def test_with_skip_invalid_only_the_journal_that_does_not_balance_stays_behind(init, cli, answer, tmp_path):
    init("Import_Accounting_Journal", JOURNALS.replace(";;5", ";;4"), service="Financial_Management")
    answer(*JOURNAL_ANSWERS)
    flow, rejects = tmp_path / "load/flow.yaml", tmp_path / "rejects.csv"
    flow.write_text(flow.read_text().replace("    mapping:", "    skip_invalid: true\n    mapping:"))
    run = cli("run", "load/flow.yaml", "--sandbox", "--json", "--rejects", "rejects.csv")
    assert (run.returncode, run.loop["accepted"], run.loop["invalid"]) == (1, 1, 1)
    assert re.search(r"\(J2\) was set aside.* 5 on the left and 4 on", run.json["errors"][0]["message"])

    rejects.write_text(rejects.read_text().replace(";;4", ";;5"))
    again = cli("run", "load/flow.yaml", "--sandbox", "--json", "--input", "source=rejects.csv")
    assert (again.returncode, again.loop["read"], again.loop["accepted"]) == (0, 1, 1)


def test_a_header_that_is_given_once_makes_one_record_with_its_own_id_as_the_key(init, planned, tmp_path):
    rows = ONCE + "1;J1;A;EUR;2027-01-31;1000;5;\n1;;;;;2000;;5\n"
    init("Import_Accounting_Journal", rows, service="Financial_Management")
    assert planned(*JOURNAL_ANSWERS)[0].count("<wd:Ledger_Account_Reference>") == 2
    assert 'key: item["journal id"]' in (tmp_path / "load/flow.yaml").read_text()


def test_a_home_and_a_work_email_are_two_emails_and_neither_is_an_id(init, planned):
    init(
        "Import_Applicant", "id,work email,home email\nA1,w@example.com,h@example.com\n", service="Recruiting"
    )
    found = re.findall(r"<wd:Email_Address>(\w).*?Usage_Type_ID.>(\w+)", planned()[0])
    assert found == [("w", "WORK"), ("h", "HOME")]


def test_rows_that_share_a_key_repeat_the_element_whose_column_differs(init, planned):
    rows = "id,surname,country,email,email primary\nA1,Li,US,a@example.com,Y\nA1,,,b@example.com,N\n"
    init("Import_Applicant", rows, "--nest-by", "id", service="Recruiting")
    [request] = planned()
    assert (request.count("<wd:Applicant>"), re.findall(r'Primary="(\w+)', request)) == (1, ["true", "false"])


def test_a_group_column_that_no_two_lines_share_is_pointed_out(init):
    done = init("Import_Accounting_Journal", "id,debit\n1,5\n2,6\n", service="Financial_Management")
    assert 'each of the first rows has its own "id"' in done.stderr


def test_lines_with_no_column_to_group_them_are_refused(init, tmp_path):
    done = init("Import_Accounting_Journal", "account,debit\n1000,5\n", service="Financial_Management")
    assert done.returncode == 2
    assert 'Add a column "accounting journal id"' in done.stderr
    assert not (tmp_path / "load").exists()


@pytest.mark.parametrize(
    ("operation", "said"),
    [
        ("Import_Aplicants", 'Did you mean "Import_Applicant"? The next nearest are: Get_Applicants.'),
        ("Get_Applicants", "only reads"),
    ],
)
def test_an_operation_that_cannot_load_is_refused(init, operation, said):
    done = init(operation, SAVED_BY_EXCEL, service="Recruiting")
    assert done.returncode == 2
    assert said in done.stderr


@pytest.mark.parametrize(
    ("operation", "rows", "service"),
    [
        ("Import_Applicant", SAVED_BY_EXCEL, "Recruiting"),
        ("Import_Accounting_Journal", JOURNALS, "Financial_Management"),
        ("AddCustomer", "id,name\nC1,Acme\n", None),
    ],
    ids=["list", "lines", "single"],
)
def test_the_flow_test_that_is_written_passes(init, cli, answer, operation, rows, service):
    init(operation, rows, service=service)
    answer(*JOURNAL_ANSWERS * ("Journal" in operation))
    done = cli("test", "load")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "2 tests, 0 failed.")


def test_the_flow_test_fails_once_a_record_does_not_fit(init, cli, write):
    init("AddCustomer", "id,name\nC1,Acme\n")
    write("data.csv", "id,name\nC1,\n")
    assert cli("test", "load").returncode == 1


def test_a_fetched_wsdl_is_kept_so_that_the_flow_outlives_its_server(cli, write):
    write("a.csv", SAVED_BY_EXCEL)
    with Sandbox() as sandbox:
        cli(
            "init", "--wsdl", f"{sandbox.url}/Recruiting?wsdl", "--operation=Import_Applicant", "--data=a.csv"
        )
    assert cli("run", "import-applicant/flow.yaml", "--sandbox", "--json").loop["accepted"] == 2


def test_no_file_is_written_if_one_would_be_overwritten(init, write, tmp_path):
    mine = write("load/mapping.csv", "mine")
    done = init("Import_Applicant", SAVED_BY_EXCEL, service="Recruiting")
    assert done.returncode == 2
    assert "already holds mapping.csv" in done.stderr
    assert (list((tmp_path / "load").iterdir()), mine.read_text()) == ([mine], "mine")


def test_a_copied_sample_runs(cli):
    assert (
        "orchestrate run import-applicants/flow.yaml" in cli("init", "--sample", "import-applicants").stdout
    )
    assert cli("run", "import-applicants/flow.yaml", "--sandbox", "--json").loop["accepted"] == 2500


def test_an_unknown_sample_lists_the_samples(cli):
    done = cli("init", "--sample", "../orchestrate")
    assert done.returncode == 2
    assert "import-applicants" in done.stderr


def test_an_unqualified_column_joins_the_one_address_and_a_bare_comment_is_the_applicants(init, planned):
    head = "id,last name,country,home address line 1,city,email"
    init("Import_Applicant", f"{head},comments\nA1,Li,CA,1 Main,Laval,a@b.example,Hi\n", service="Recruiting")
    [request] = planned()
    assert request.count("<wd:Address_Data>") == 1
    assert "<wd:Applicant_Comments>Hi<" in request


def test_a_country_that_serves_several_contacts_sends_no_otherwise_blank_address(init, planned, tmp_path):
    init("Import_Applicant", "id,last name,country,city\nA1,Li,CA,\n", service="Recruiting")
    table = tmp_path / "load/mapping.csv"
    head, *rows = table.read_bytes().splitlines(keepends=True)
    table.write_bytes(b"".join([head, *reversed(rows)]))
    assert "Address_Data" not in planned()[0]


def test_child_sheets_need_no_row_for_their_key_and_an_empty_one_is_mapped_too(init, cli, answer, tmp_path):
    def book(emails, extra=()):
        sheets = {
            "People": [["id", "last name", "country"], ["A1", "Li", "CA"]],
            "Emails": [["id", "email", "primary", *extra], *emails],
        }
        write_sheets(file := io.BytesIO(), sheets)
        return file.getvalue()

    nesting = "--nest-by", "id", "--child-sheets", "Emails"
    init("Import_Applicant", book([]), *nesting, service="Recruiting", name="data.xlsx")
    assert answer() == {}

    (tmp_path / "data.xlsx").write_bytes(book([["A1", "li@example.com", "Y", "US"]], ["country"]))
    assert 'filled columns: "Emails/country" (1 cell).' in cli("plan", "load/flow.yaml", "--sandbox").stderr
    (tmp_path / "data.xlsx").write_bytes(book([["A1", "li@example.com", "Y", ""]], ["country"]))
    cli("plan", "load/flow.yaml", "--sandbox", "--out", "requests")
    assert "li@example.com" in next((tmp_path / "requests").rglob("*.xml")).read_text()


def test_rows_that_come_later_to_an_empty_eib_area_are_sent_or_stop_the_run(init, cli, tmp_path):
    def book(*cells):
        head = [
            ["Applicant"],
            ["Area", "All", "Applicant Data", "", "", "Email Address Data+", "", "Hobby+", ""],
            ["Restrictions", "Required"],
            ["Format", "Text", "Text", "Text", "ISO_3166-1_Alpha-2_Code"],
            ["Fields", "Spreadsheet Key*", "Applicant ID", "Last Name", "Country"],
            ["", "1", "A1", "Li", "CA", *cells],
        ]
        head[4] += ["Row ID*", "Email Address", "Row ID*", "Sport"]
        write_sheets(file := io.BytesIO(), {"Applicant": head})
        return file.getvalue()

    init("Import_Applicant", book(), service="Recruiting", name="data.xlsx")
    table = tmp_path / "load/mapping.csv"
    table.write_bytes(table.read_bytes().replace(b"@Primary,,,?", b"@Primary,,,Y"))
    (tmp_path / "data.xlsx").write_bytes(book("1", "li@example.com"))
    done = cli("plan", "load/flow.yaml", "--sandbox", "--out", "requests")
    assert done.returncode == 0, done.stderr
    assert "li@example.com" in next((tmp_path / "requests").rglob("*.xml")).read_text()

    (tmp_path / "data.xlsx").write_bytes(book("1", "li@example.com", "1", "Chess"))
    done = cli("run", "load/flow.yaml", "--sandbox")
    assert done.returncode == 2
    assert 'filled columns: "Hobby/Sport" (1 cell).' in done.stderr


def test_rows_that_share_a_key_get_the_advice_to_nest_them(init):
    data = "id,last name,country,email\nA1,Li,CA,a@example.com\nA1,Li,CA,b@example.com\n"
    assert '--nest-by "id"' in init("Import_Applicant", data, service="Recruiting").stderr


def test_a_general_name_goes_to_the_one_place_that_is_beside_other_columns(cli, write, tmp_path):
    def block(name, *fields):
        inside = "".join(f'<xsd:element name="{each}" type="xsd:string" minOccurs="0"/>' for each in fields)
        content = f"<xsd:complexType><xsd:sequence>{inside}</xsd:sequence></xsd:complexType>"
        return f'<xsd:element name="{name}" minOccurs="0">{content}</xsd:element>'

    blocks = block("Visa", "Visa_Stamp", "Reason") + block("Permit", "Permit_Holder", "Reason")
    place = re.compile(r'<xsd:element name="Applicant_ID"[^>]*/>')
    write(
        "w.wsdl",
        place.sub(lambda found: found[0] + blocks, write("w.wsdl", wsdl("Recruiting", "unused")).read_text()),
    )
    write("a.csv", "Applicant ID,Permit Holder,Reason\nA1,Li,Work\n")
    cli("init", "--wsdl", "w.wsdl", "--operation", "Import_Applicant", "--data", "a.csv", "load")
    assert "Permit/Reason,,Reason" in (tmp_path / "load/mapping.csv").read_text("utf-8")
