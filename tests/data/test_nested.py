"""Rows and sheets that share a key are one record, and its rejects are the same workbook."""

import json
import random
from xml.sax.saxutils import escape

import openpyxl
import pytest
import xlsxwriter
from servers import Server

import orchestrate as o
from orchestrate.data import Needs, decode, encode, to_python
from orchestrate.errors import InputError


def table(text):
    return [[cell.strip() for cell in line.split("|")] for line in text.strip("\n").splitlines()]


HEAD = """
Put Person
Area         | All              | Person Data | Legal Name | Email Data+ |       |         | Preferred Name
Restrictions | Required
Format       | Text             | Country_ID  | Text       | Text        | Text  | Y/N     | Text
Fields       | Spreadsheet Key* | Country*    | Name       | Row ID*     | Email | Primary | Name
"""
PEOPLE = """\
             | 1                | PT          | Rui        | 1           | r@a   | Y       | {empty}
             | 2                | NO          | Siv
             | 1                |             |            | 2           | r@b   | n
"""
ADDRESSES = """
Addresses
Area         | All              | Address+ (All > Person Data) | Line+ (All > Person Data > Address+) | \
     | Address+ (All > Person Data) |
Restrictions | Required
Format       | Text             | Text    | Text     | Text  | Text  | Use_ID
Fields       | Spreadsheet Key* | Row ID* | Row ID** | Line  | City  | Use For+
             | 1                | 1       | 1        | Rua A | Porto | MAIL
             | 1                | 1       | 2        | 2E    |       | BILL
             | 1                | 2       | 1        | =B    | Faro
"""
EIB = {"Overview": [["Put Person", "Automatic"]], "Person": table(HEAD + PEOPLE), "Address": table(ADDRESSES)}
PLAIN = {
    "Sites": table("Site|City\nS1|Oslo"),
    "People": table("ID|Name\nP1|Rui\nP2|Siv"),
    "Emails": table("Email|id\nr@a|P1\ns@a|P2\nr@b|P1"),
}
NESTING = {"sheet": "People", "nest_by": "ID", "child_sheets": ["Emails"]}


@pytest.fixture
def book(tmp_path):
    def made(sheets, name="a.xlsx"):
        if name.endswith(".xml"):
            cell = '<Cell><Data ss:Type="String">{}</Data></Cell>'.format
            text = "".join(
                f'<Worksheet ss:Name="{title}"><Table>'
                + "".join(f"<Row>{''.join(cell(escape(each)) for each in row)}</Row>" for row in rows)
                + "</Table></Worksheet>"
                for title, rows in sheets.items()
            )
            space = '"urn:schemas-microsoft-com:office:spreadsheet"'
            (tmp_path / name).write_text(f"<Workbook xmlns={space} xmlns:ss={space}>{text}</Workbook>")
            return tmp_path / name
        with xlsxwriter.Workbook(tmp_path / name, {"strings_to_formulas": False}) as workbook:
            for title, rows in sheets.items():
                sheet = workbook.add_worksheet(title)
                for down, row in enumerate(rows):
                    sheet.write_row(down, 0, row)
        return tmp_path / name

    return made


def records(path, **options):
    return [to_python(record) for record in o.read(path, **options)]


def faults(path, **options):
    return [why for chunk in o.read(path, **options).chunks(Needs()) for why in chunk.invalid.values()]


def load(path, refuses=lambda record: False, read=None, **loop):
    """The summary, and the records that were posted."""

    def judge(reply, batch):
        return [{"outcome": "rejected", "message": "No."} if refuses(r) else True for r in batch.items]

    with Server({}) as server:
        post = o.Http("Post", url=server.url, body="batch", results=judge)
        step = o.BatchLoop("Load", **{"items": "inputs.source.iterator()", **loop}, steps=[post])
        inputs = {"source": {"type": "file", "read": read or {}}}
        summary = o.Flow("load", inputs=inputs, steps=[step]).run({"source": str(path)})
    return summary, [record for request in server.requests for record in json.loads(request.body)]


@pytest.mark.parametrize("name", ["a.xlsx", "a.xml"])
def test_the_eib_layout_is_recognised_with_its_areas(book, name):
    source = o.read(book(EIB, name))
    first, second = map(to_python, source)
    assert first == {
        "Spreadsheet Key": "1",
        "Country": "PT",
        "Legal Name: Name": "Rui",
        "Preferred Name: Name": "{empty}",
        "Email Data": [
            {"Row ID": "1", "Email": "r@a", "Primary": True},
            {"Row ID": "2", "Email": "r@b", "Primary": False},
        ],
        "Address": [
            {
                "Row ID": "1",
                "City": "Porto",
                "Line": [{"Row ID": "1", "Line": "Rua A"}, {"Row ID": "2", "Line": "2E"}],
                "Use For": [{"Use For": "MAIL"}, {"Use For": "BILL"}],
            },
            {"Row ID": "2", "City": "Faro", "Line": [{"Row ID": "1", "Line": "=B"}], "Use For": []},
        ],
    }
    assert (second["Email Data"], second["Address"], source.notes) == ([], [], [])
    assert source.layout.id_types == {"Country": "Country_ID", "Address/Use For/Use For": "Use_ID"}


def test_an_eib_sheet_saved_as_csv_reads_alike(book, write):
    text = "\n".join(";".join(row + [""] * (8 - len(row))) for row in EIB["Person"])
    assert records(write("a.csv", text)) == records(book({"Person": EIB["Person"]}))


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("|1||Other", 'column "Legal Name: Name" differs between cell D6 of "Person" and cell D9'),
        ("|2|||1|s@a|maybe", 'column "Primary" takes Y or N, and cell G9 of "Person" holds "maybe"'),
        ("|1|||2|other@b", 'column "Email" differs between cell F8'),
        ("||SE|Ulf", 'Spreadsheet Key is empty in row 9 of "Person"'),
        ("|2|||||||stray", "column I has a value, but no name"),
    ],
)
def test_a_bad_row_makes_its_whole_object_invalid(book, row, words):
    (fault,) = faults(book({**EIB, "Person": table(HEAD + PEOPLE + row)}))
    assert words in fault


def test_a_child_row_with_no_parent_is_named_and_nothing_is_sent(book):
    summary, sent = load(book({**EIB, "Address": table(ADDRESSES + "|9|1|||Lost")}))
    assert (summary.status, sent) == ("invalid", [])
    assert '"Person" has no Spreadsheet Key "9", which is in row 9 of "Address"' in summary.errors[0].message


def test_the_eib_layout_takes_no_trailer_and_skip_gives_its_rows_as_they_stand(book):
    with pytest.raises(InputError, match="Remove trailer"):
        records(book(EIB), trailer=1)
    assert [row["Email"] for row in o.read(book(EIB), sheet="Person", skip=4)] == ["r@a", "", "r@b"]


def test_a_sheet_that_has_lost_its_head_is_not_passed_over(book):
    with pytest.raises(InputError, match='sheet "Address" has a Spreadsheet Key, but not the rows'):
        records(book({**EIB, "Address": EIB["Address"][4:]}))


@pytest.mark.parametrize("name", ["a.xlsx", "a.xml"])
def test_rejects_are_the_same_workbook_with_every_row_of_the_failed_objects(book, name):
    path = book({**EIB, "Address": table(ADDRESSES + "|9|1|||Lost")}, name)
    summary, sent = load(
        path, lambda record: record["Country"] == "PT", skip_invalid=True, key="item.Country"
    )
    assert summary.warnings == []
    loop = summary.loops[0]
    assert (loop.read, loop.invalid, loop.accepted, loop.rejected) == (3, 1, 1, 1)

    (rejects,) = summary.reject_files
    sheets = {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(rejects)}
    assert {title: len(rows) for title, rows in sheets.items()} == {"Overview": 1, "Person": 7, "Address": 9}
    assert [row[-2:] for row in sheets["Person"][4:]] == [
        ("orchestrate_line", "orchestrate_reason"),
        (6, "No."),
        (8, "No."),
    ]
    again, resent = load(rejects, skip_invalid=True)
    assert (resent, again.loops[0].invalid) == (sent[:1], 1)


def test_child_sheets_become_parts_and_their_rejects_reload(book):
    summary, sent = load(book(PLAIN), lambda record: record["ID"] == "P1", NESTING)
    assert sent[0] == {
        "ID": "P1",
        "Name": "Rui",
        "Emails": [{"Email": "r@a", "id": "P1"}, {"Email": "r@b", "id": "P1"}],
    }
    (rejects,) = summary.reject_files
    assert load(rejects, items='inputs.source.sheet("People", "ID", ["Emails"])')[1] == sent[:1]
    assert records(rejects, sheet="Sites") == []


def test_a_key_that_is_twice_among_the_parents_is_invalid(book):
    (fault,) = faults(book({**PLAIN, "People": table("ID|Name\nP1|Rui\nP2|Siv\nP1|")}), **NESTING)
    assert 'ID "P1" is in rows 2 and 4 of "People"' in fault


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"child_sheets": ["Email"]}, 'no sheet "Email". Did you mean "Emails"'),
        ({"child_sheets": ["Sites"]}, 'sheet "Sites": nest_by: there is no field "ID"'),
        ({"nest_by": None}, "child_sheets needs the column"),
    ],
)
def test_a_wrong_sheet_or_key_is_named(book, options, words):
    with pytest.raises(InputError, match=words):
        records(book(PLAIN), **NESTING | options)


@pytest.mark.parametrize("second", ["J1,CO1,b", "J1,,b", ",,b"])
def test_header_cells_may_be_given_once_or_on_each_row(write, second):
    path = write("a.csv", f"Key,Company,Memo\nJ1,CO1,a\n{second}\nJ2,CO2,=c\n")
    summary, sent = load(path, lambda record: True, {"nest_by": "Key"}, key="item.Key")
    assert [(each["Company"], [row["Memo"] for row in each["rows"]]) for each in sent] == [
        ("CO1", ["a", "b"]),
        ("CO2", ["=c"]),
    ]
    assert summary.reject_files[0].endswith(".csv")
    assert load(summary.reject_files[0], read={"nest_by": "Key"})[1] == sent


def test_a_column_whose_rows_differ_has_no_one_value_not_even_a_default(write):
    path = write("a.csv", "Key,Company\nJ1,CO1\nJ1,CO2\n")
    summary, sent = load(path, read={"nest_by": "Key"}, fold={"value": 'item.company.orElse("")'})
    assert sent == []
    assert 'column "Company" differs between cell B2 and cell B3' in summary.errors[0].message


def test_a_total_row_joins_no_record(write):
    path = write("a.csv", "Key,Company,Amount\nJ1,CO1,10\nJ1,,25\nJ2,CO1,7\nTotal,,42\n")
    assert "adds up" in faults(path, nest_by="Key")[0]
    assert [len(each["rows"]) for each in records(path, nest_by="Key", trailer=1)] == [2, 1]
    assert [len(each["rows"]) for each in records(path, nest_by="Key", total_rows="drop")] == [2, 1]


def test_a_row_with_header_cells_and_no_key_joins_no_record(write):
    path = write("a.csv", "Key,Company,Memo\nJ1,CO1,a\n,CO1,b\n")
    assert "Key is empty in row 3" in faults(path, nest_by="Key")[0]


def test_workbooks_with_other_sheets_are_not_read_as_one_source(book):
    assert len(records([book(EIB), book(EIB, "b.xlsx")])) == 4
    with pytest.raises(InputError, match="Load it on its own"):
        records([book(EIB), book({"Person": EIB["Person"]}, "c.xlsx")])


def test_every_row_is_in_just_its_own_record_in_any_order_and_after_storing(book):
    chance = random.Random(7)
    emails = [[f"m{n}@a", f"P{chance.randrange(1200)}"] for n in range(2000)]
    people = [[f"P{n}", "Kim"] for n in chance.sample(range(1200), 1200)]
    path = book({"People": [["ID", "Name"], *people], "Emails": [["Email", "ID"], *emails]})
    stored = decode(encode(list(o.read(path, **NESTING))))
    assert [record["ID"] for record in stored] == [id_ for id_, _ in people]
    assert sorted([row["Email"], each["ID"]] for each in stored for row in each["Emails"]) == sorted(emails)


def test_rejects_keep_their_rows_through_grouping_sorting_and_reshaping(book):
    def reshaped(person):
        return {"ID": person["ID"], "emails": len(person["Emails"])}

    options = {"map": reshaped, "group_by": "item.emails", "sort_by": "item.ID", "on_failure": "continue"}
    summary, _ = load(book(PLAIN), lambda record: record["emails"] == 2, NESTING, **options)
    assert records(summary.reject_files[0], **NESTING) == records(book(PLAIN), **NESTING)[:1]


@pytest.mark.parametrize("options", [{"sheet": "People"}, NESTING])
def test_a_number_with_three_decimals_is_still_a_number_among_the_rejects(tmp_path, options):
    book = openpyxl.Workbook()
    book.active.title = "People"
    for row in (["ID", "Rate", "Grade"], ["P1", 1.125, "2.500"]):
        book.active.append(row)
    book.create_sheet("Emails").append(["ID", "Email"])
    book.save(tmp_path / "a.xlsx")
    summary, _ = load(tmp_path / "a.xlsx", lambda record: True, options, map=lambda row: {"ID": row["ID"]})
    assert list(openpyxl.load_workbook(summary.reject_files[0])["People"].values)[1][2:] == (
        "P1",
        1.125,
        "2.500",
    )
