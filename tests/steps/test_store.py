from datetime import date
from decimal import Decimal

import openpyxl
import pytest
from lxml import etree
from servers import Answer, Server

from orchestrate import Document, Flow

NESTED = Document('[{"id": "007", "name": {"first": "Ana"}, "pay": [{"net": 12.50}]}, {"id": "8"}]', "json")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def stored(out, document, title, before=(), **options):
    step = {"store": "Keep", "document": document, "title": title, **options}
    return Flow("store", steps=[*before, step]).run(out=out)


def table(cells, **options):
    aggregate = {"table": {"csv": {"cell": "item"}, **options}}
    return [{"loop": "Each", "items": cells, "aggregate": aggregate}]


def test_a_file_takes_an_encoding_and_a_line_ending_but_a_cell_keeps_its_own_break(out):
    stored(out, Document('a,b\n5" ö,"x\ny"\n€,\n', "csv"), "a.csv", encoding="cp1252", line_ending="crlf")
    assert (out / "a.csv").read_bytes() == b'a,b\r\n5" \xf6,"x\ny"\r\n\x80,\r\n'
    stored(out, Document("a\r\nb\r\n", "text"), "b.txt", encoding="utf-8-sig", line_ending="lf")
    assert (out / "b.txt").read_bytes() == b"\xef\xbb\xbfa\nb\n"


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16", "ascii", "utf-8-sig"])
def test_xml_declares_its_encoding_and_keeps_every_character(out, encoding):
    xml = '<?xml version="1.0" encoding="UTF-8"?><a n="Ł">ö<![CDATA[€]]></a>'
    stored(out, Document(xml, "xml"), "a.xml", encoding=encoding)
    root = etree.parse(out / "a.xml").getroot()
    assert (root.get("n"), root.text) == ("Ł", "ö€")


def test_a_character_that_the_encoding_lacks_is_an_error(out):
    summary = stored(out, Document("Ana\nŁucja\n", "text"), "a.txt", encoding="cp1252")
    assert "a.txt:2: cp1252 has no 'Ł'" in summary.errors[0].message
    assert not (out / "a.txt").exists()


def test_nested_json_goes_to_csv_by_naming_columns(out):
    columns = {"Id": "item.id", "First": 'item.name.first.orElse("")', "Net": "item.pay[0].net.orElse(0)"}
    stored(out, NESTED, "a.csv", columns=columns)
    assert (out / "a.csv").read_text() == "Id,First,Net\n007,Ana,12.50\n8,,0\n"
    summary = stored(out, NESTED, "b.csv", columns={"First": "item.name.first"})
    assert 'record 2, column "First"' in summary.errors[0].message


def test_a_title_in_xlsx_gives_a_workbook_with_typed_cells_and_no_formula(out):
    records = [{"id": "007", "pay": Decimal("12.50"), "day": date(2027, 1, 29)}, {"id": "=1+1", "n": 10**17}]
    stored(out, records, "a.XLSX")
    header, first, second = openpyxl.load_workbook(out / "a.XLSX").active.rows
    assert [cell.value for cell in header] == ["id", "pay", "day", "n"]
    assert (first[0].value, first[1].value, first[1].number_format) == ("007", 12.5, "0.00")
    assert first[2].value.date() == date(2027, 1, 29)
    assert (second[0].value, second[0].data_type, second[3].value) == ("=1+1", "s", "100000000000000000")


def test_csv_becomes_a_workbook_whose_ids_stay_text(out):
    stored(out, Document("id;pay\n007;1.50\n12;-2\n", "csv"), "a.xlsx")
    assert list(openpyxl.load_workbook(out / "a.xlsx").active.values)[1:] == [("007", 1.5), ("12", -2)]
    stored(out, Document("Pay list,\n,\nid,pay\na,1\nb,2\nTotal,3\n", "csv"), "c.xlsx")
    assert openpyxl.load_workbook(out / "c.xlsx").active["A6"].value == "Total"
    stored(out, "data.Each.table", "b.xlsx", table(["=A1", "'x"]))
    assert list(openpyxl.load_workbook(out / "b.xlsx").active.values)[1:] == [("=A1",), ("'x",)]


def test_a_point_that_may_group_thousands_does_not_become_a_decimal_in_a_workbook(out):
    stored(out, Document("a;b\n1.200;1.200\n850;8.5\n", "csv"), "a.xlsx")
    assert list(openpyxl.load_workbook(out / "a.xlsx").active.values)[1:] == [("1.200", 1.2), ("850", 8.5)]


def test_a_workbook_of_nested_records_asks_for_columns(out):
    assert "under `columns`" in stored(out, NESTED, "a.xlsx").errors[0].message
    stored(out, NESTED, "a.xlsx", columns={"Net": "item.pay[0].net.orElse(0)"})
    assert list(openpyxl.load_workbook(out / "a.xlsx").active.values) == [("Net",), (12.5,), (0,)]


def test_numbers_and_phone_numbers_stay_exact_and_cells_that_could_run_are_defused_and_counted(out):
    exact = ["+1 415 555 0101", "+44 (0)20 7946-0958", "+49.30/1234 ext. 5", "-12.50", "-1.5E-3", "-5%", "-"]
    live = ["=1+1", "+A1", "-2+3", "@SUM(1)", "+1 cmd|x", " =1", "\t1"]
    summary = stored(out, "data.Each.table", "a.csv", table(exact + live))
    assert (out / "a.csv").read_text().splitlines()[1:] == exact + [f"'{cell}" for cell in live]
    ((code, message),) = summary.warnings
    assert (code, "7 cells" in message, "row 9" in message) == ("cells_defused", True, True)
    assert stored(out, "data.Each.table", "b.csv", table(live, exact=True)).warnings == []
    assert (out / "b.csv").read_text().splitlines()[1:] == live


def posting(write, url):
    flow = f"""
        name: post
        connections: {{server: {{url: "{url}"}}}}
        steps:
          - {{http: Post, effect: write, body: '"x"'}}
          - {{store: Keep, document: data.Post.response, title: reply.txt}}
    """
    return write("flow.yaml", flow)


def test_a_name_already_in_the_folder_is_refused_before_anything_is_sent(cli, write, out):
    write("out/reply.txt", "last month")
    with Server(Answer(200, "done")) as server:
        done = cli("run", posting(write, server.url), "--out", "out")
        assert (done.returncode, server.requests, "--overwrite" in done.stderr) == (2, [], True)
        assert (out / "reply.txt").read_text() == "last month"
        assert cli("run", "flow.yaml", "--out", "out", "--overwrite").returncode == 0
    assert (out / "reply.txt").read_text() == "done"


def test_a_retry_keeps_the_leave_to_overwrite(cli, write, out):
    write("out/reply.txt", "last month")
    with Server(Answer(400), Answer(200, "done")) as server:
        cli("run", posting(write, server.url), "--out", "out", "--overwrite")
        assert cli("retry", "last").returncode == 0
    assert (out / "reply.txt").read_text() == "done"


def test_a_loop_with_no_records_says_that_it_stored_no_file(cli, write):
    done = cli("batch", write("a.csv", "id,pay\n1,5\n"), "--filter", "item.pay > 9", "--out", "out", "--json")
    assert "nothing_stored" in [warning["code"] for warning in done.json["warnings"]]


FLAT = Document('[{"id": "007",\n"pay": 12.50}, {"id": "=8", "pay": null}]', "json")
TABLE = Document("id,n\n007,Ana\n", "csv")


@pytest.mark.parametrize(
    ("document", "title", "options", "content"),
    [
        (FLAT, "a.CSV", {}, "id,pay\n007,12.50\n'=8,\n"),
        (FLAT, "a.jsonl", {}, '{"id": "007", "pay": 12.50}\n{"id": "=8", "pay": null}\n'),
        (FLAT, "a.txt", {}, FLAT.text),
        (Document("[]", "json"), "a.csv", {}, ""),
        (Document("<r><w><id>1</id></w><w><id>2</id></w></r>", "xml"), "a.csv", {}, "id\n1\n2\n"),
        (TABLE, "a.json", {}, '[{"id":"007","n":"Ana"}]'),
        (TABLE, "a.tsv", {}, "id\tn\n007\tAna\n"),
        (NESTED, "a.json", {"columns": {"Id": "item.id"}}, '[{"Id":"007"},{"Id":"8"}]'),
        (Document('{"a":1}\n{"a":2}\n', "json"), "a.jsonl", {}, '{"a":1}\n{"a":2}\n'),
        (Document("[x],y\n", "text"), "a.csv", {}, "[x],y\n"),
    ],
)
def test_a_file_holds_what_its_title_says(out, document, title, options, content):
    assert stored(out, document, title, **options).errors == []
    assert (out / title).read_text() == content


@pytest.mark.parametrize(
    ("document", "title", "fix"),
    [
        (NESTED, "a.csv", "under `columns`"),
        (Document("<r><w>1</w></r>", "xml"), "a.json", "End the title in .xml"),
        (FLAT, "a.xml", "End the title in .json"),
        (TABLE, "a.xls", "End the title in .xlsx"),
        (TABLE, "a.csv.gz", "End the title in .csv"),
    ],
)
def test_a_title_that_the_content_cannot_follow_is_an_error(out, document, title, fix):
    assert fix in stored(out, document, title).errors[0].message
    assert not (out / title).exists()
