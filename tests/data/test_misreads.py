"""Files that could be read wrongly without a word: each gives the right records, or names the cause."""

import gzip
from datetime import date
from decimal import Decimal

import openpyxl
import pytest

from orchestrate.data import Document, Needs, check_xpath, read, to_number, to_text, xpath
from orchestrate.errors import EvaluationError, FlowError, InputError

CLEAN = [{"id": "1", "name": "Ana", "amt": "5"}, {"id": "2", "name": "Bo", "amt": "6"}]
ROWS = "id,name,amt\n1,Ana,5\n2,Bo,6\n"
AMOUNTS = Document(
    "<r><a>0.1</a><a>0.2</a><b>100.10</b><b>-100.00</b><big>9007199254740993</big><div>abcd</div></r>", "xml"
)


def rows(source):
    return [dict(row) for row in source]


def workbook(path, table, number_format=None):
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    if number_format:
        book.active["A2"].number_format = number_format
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("sum(a)", "0.3"),
        ("sum( /r/b )", "0.10"),
        ("sum(a[. > 0.1] | big)", "9007199254740993.2"),
        ("sum(none)", "0"),
        ("number(big)", "9007199254740993"),
        ("count(a)", "2"),
        ("count(*) div 4 + 1", "2.5"),
        ("count(a[. * 2 > 0.3]) * 2", "2"),
        ("substring(div, string-length(div) - 1)", "cd"),
        ("/r/*[last() - 1]", "9007199254740993"),
        ("xs:decimal(a[1]) * 3", "0.3"),
        ("sum(a/xs:decimal(.))", "0.3"),
        ("number(a) > 0", "true"),
    ],
)
def test_numbers_from_an_xpath_are_exact(path, text):
    check_xpath(path)
    assert list(map(to_text, xpath(AMOUNTS, path))) == [text]


@pytest.mark.parametrize(
    "path",
    ["a[1] + a[2]", "3 * a", "string(sum(a))", "sum(a) = 0.3", "number(big) - 1", "avg(a)", "a/text() * 3"],
)
def test_an_xpath_that_would_calculate_in_floats_is_refused(path):
    with pytest.raises(FlowError, match=r"numbersAtXPath\(..\).sum\(\)"):
        check_xpath(path)
    with pytest.raises(EvaluationError, match="floating point"):
        xpath(AMOUNTS, path)


def test_a_number_that_a_float_has_rounded_is_refused():
    with pytest.raises(EvaluationError, match="floating point"):
        xpath(AMOUNTS, "round(big)")


@pytest.mark.parametrize(
    ("name", "text", "listed"),
    [
        ("a.json", '{"workers":[],"errors":[{"code":"E1"}]}', r"workers\[\*\] \(0\), \$.errors\[\*\] \(1\)"),
        ("a.json", '{"errors":[{"code":"E1"}],"workers":[]}', r"errors\[\*\] \(1\), \$.workers"),
        ("a.json", '{"workers":[],"sites":[{"id":1}]}', r"workers.*sites"),
        ("a.xml", '<R><Workers/><Errors><Error c="1"/><Error c="2"/></Errors></R>', "/R/Workers.*/R/Errors"),
    ],
)
def test_nothing_stands_in_for_an_empty_list_of_records(saved, name, text, listed):
    with pytest.raises(InputError, match=f"not evident.*{listed}"):
        list(read(saved(name, text)))


@pytest.mark.parametrize("text", ['{"w":[{},{}],"errors":[],"tags":[]}', '{"errors":[],"w":[{},{}]}'])
def test_empty_lists_beside_the_records_change_nothing(saved, text):
    assert len(list(read(saved("a.json", text)))) == 2


def test_elements_beside_the_evident_records_are_named(saved):
    source = read(saved("a.xml", "<R>" + "<W id='1'/>" * 30_000 + "<X/><W id='2'/><X/></R>"))
    assert len(list(source)) == 30_001
    assert source.notes[0].message.endswith("the records are /R/W. That leaves out /R/X (2).")


def test_long_runs_of_elements_are_counted_exactly(saved):
    with pytest.raises(InputError, match=r"/R/A \(40,000\), /R/B \(20,000\)"):
        list(read(saved("a.xml", '<R xmlns="urn:r">' + "<A k=''/><B k=''/><A k=''/>" * 20_000 + "</R>")))


@pytest.mark.parametrize(
    ("name", "text", "path"),
    [
        ("a.json", '{"error":"Unauthorized"}', "$.workers[*]"),
        ("a.json", '{"error":"Unauthorized"}', "$..workers[*]"),
        ("a.json", '{"data":null,"errors":[]}', "$.data.workers"),
        ("a.xml", "<html><body>Unauthorized</body></html>", "/Workers/Worker"),
        ("a.xml", "<html><body>Unauthorized</body></html>", "//Worker"),
        ("a.xml", "<html><body>Unauthorized</body></html>", None),
        ("a.xml", "<Reply><Code>401</Code></Reply>", "/Reply/Workers/Worker"),
    ],
)
def test_an_error_reply_saved_in_place_of_the_export_is_refused(saved, name, text, path):
    with pytest.raises(InputError, match="an error reply"):
        list(read(saved(name, text), path))
    assert path is None or list(Document(text, name[2:]).records(path)) == []


@pytest.mark.parametrize(
    ("name", "text", "path"),
    [
        ("a.json", "[]", "$[*]"),
        ("a.json", '{"workers":null}', "$.workers[*]"),
        ("a.json", '{"workers":[]}', "$..id"),
        ("a.json", '{"workers":{}}', "$.workers.*"),
        ("a.xml", "<Workers><Count>0</Count></Workers>", "/Workers/Worker"),
        ("a.xml", "<Workers/>", "//Worker"),
    ],
)
def test_an_export_with_no_records_gives_none(saved, name, text, path):
    assert list(read(saved(name, text), path)) == []


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (12345678, "000-00-0000", "012-34-5678"),
        (12345678, r"000\-00\-0000", "012-34-5678"),
        (42, "00000;-00000", "00042"),
        (-42, "00000;[Red]-00000", "-00042"),
        (42, '"E"00000', "E00042"),
        (1234, r"[<=99999]00000;00000\-0000", "01234"),
        (12345678, r"[<=99999]00000;00000\-0000", "01234-5678"),
        (123456, "00-00", "1234-56"),
        (1234.5, '"$"#,##0.00_);\\("$"#,##0.00\\)', "1234.50"),
        (5, '0" kg"', "5"),
        (0.5, "0.00%", "0.5"),
        (1500, "0.00E+00", "1500"),
    ],
)
def test_an_excel_mask_keeps_its_zeros(tmp_path, value, number_format, text):
    assert rows(read(workbook(tmp_path / "a.xlsx", [["id"], [value]], number_format))) == [{"id": text}]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '[{"a":1}, // two\n{"a":2}]', "a comment"),
        ("a.json", '/* made today */\n[{"a":1}]', "a comment"),
        ("a.json", '[{"a":1, /* b */ "c":2}, {"a":2, "c":"a longer text"}]', "a comment"),
        ("a.json", '[{"a":NaN}]', "NaN"),
        ("a.json", '[{"a":-Infinity}, {"a":"a longer text"}]', "Infinity"),
        ("a.json", '{"n":NaN,"w":[{}]}', "NaN"),
        ("a.json", '```json\n[{"a":1}]\n```', "code fence"),
        ("a.json", '[{"a":"\\ud800"}]', "half of a surrogate pair"),
        ("a.json", '[{"a":"\\ud800"}, {"a":"a longer text"}]', "half of a surrogate pair"),
        ("a.json", '[{"a":"\\udc00 and so on"}, {"a":"a longer text"}]', "half of a surrogate pair"),
        ("a.json", '{"w":[{}],\n}', "a comma stands before"),
        ("a.json", "[{},]", "a comma stands before"),
        ("a.jsonl", '{"a":"\\ud800"}\n', "half of a surrogate pair"),
        ("a.jsonl", '{"a":1}\n{"a":2},\n', "a.jsonl:2: .*the first value on this line.$"),
    ],
)
def test_invalid_json_names_what_is_in_it(saved, name, text, cause):
    with pytest.raises(InputError, match=cause):
        list(read(saved(name, text)))


def test_a_whole_surrogate_pair_and_an_escaped_backslash_are_text():
    assert Document(r'["\ud83d\ude00", "\\ud800"]', "json").tree == ["😀", r"\ud800"]


def test_an_element_with_children_is_not_called_null():
    with pytest.raises(EvaluationError, match=r"child elements.*such as net"):
        to_number(Document("<a><net>1</net></a>", "xml"))
    assert to_number(Document("<a>1.0</a>", "xml")) == Decimal("1.0")


@pytest.mark.parametrize(
    "text",
    [
        "1001,Ana,12.50\n1002,Bo,13.00\n",
        "1001,Ana,12.50\n",
        "Ana;1990\nBo;1985\n",
        "E-101,Ana\nE-102,Bo\n",
        "Ana,ana@example.com\nBo,bo@example.com\n",
        "Ana,2027-01-02\nBo,2027-01-03\n",
    ],
)
def test_a_first_record_is_never_taken_for_the_header(saved, text):
    path = saved("a.csv", text)
    with pytest.raises(InputError, match=r"a\.csv:1: .*--no-header.*--skip 0"):
        list(read(path))
    assert len(list(read(path, header=False))) == len(list(read(path, skip=0))) + 1 == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "id,2025,2026\n1,5,6\n",
        "name,2025,2026\nAna,5,6\n",
        "name,1,2,3\nAna,5,6,7\n",
        "name,2027-01-31\nAna,5\n",
        "id,401,name\n1,5,Ana\n",
        "name,line1,line2\nAna,Main St 1,Flat 2\n",
        "name,team\nAna,Sales\n",
    ],
)
def test_columns_may_be_named_by_years_and_other_numbers(saved, text):
    assert len(list(read(saved("a.csv", text)))) == 1


@pytest.mark.parametrize("title", ["Payroll export,2027-01-02,", "Report,2027", "Report,January"])
def test_a_title_of_two_cells_is_not_the_header(saved, title):
    assert rows(read(saved("a.csv", f"{title}\n{ROWS}"))) == CLEAN


def test_a_dated_title_in_a_sheet_is_not_the_header(tmp_path):
    table = [["Payroll", date(2027, 1, 2)], *(line.split(",") for line in ROWS.split())]
    assert rows(read(workbook(tmp_path / "a.xlsx", table))) == CLEAN


@pytest.mark.parametrize(
    "text",
    [f"Payroll,January,\n{ROWS}", "Payroll,2027-01-02\nid,amt\n1,5\n", "Report,2027\na,b,c\nd,e,f\n"],
)
def test_a_row_that_could_be_a_title_names_skip(saved, text):
    with pytest.raises(InputError, match=r"could be a title.*--skip"):
        list(read(saved("a.csv", text)))


def test_empty_columns_to_the_left_of_a_sheets_table_are_not_its_columns(tmp_path):
    table = [[None, *line.split(",")] for line in ROWS.split()]
    assert rows(read(workbook(tmp_path / "a.xlsx", table))) == CLEAN
    with pytest.raises(InputError, match=r":104: .*to the left of the table"):
        list(read(workbook(tmp_path / "b.xlsx", [*table, *[table[1]] * 100, ["stray"]])))


def test_a_row_of_units_may_have_dashes(saved):
    with pytest.raises(InputError, match="only units"):
        list(read(saved("a.csv", "id,name,amt\n-,,$\n1,Ana,5\n")))


def test_rows_that_all_end_in_one_more_separator_read_like_the_clean_file(saved):
    source = read(saved("a.csv", "id,name,amt\n1,Ana,5,\n2,Bo,6,\n"))
    assert rows(source) == CLEAN
    assert [chunk.markup() for chunk in source.chunks(Needs())] == [[b"1,Ana,5", b"2,Bo,6"]]


@pytest.mark.parametrize(
    "text", ["id,name,note\n1,Ana,\n2,Bo, Jr,\n", "id,name,note,\n1,Ana,a,\n2,Bo, Jr,,\n"]
)
def test_an_unquoted_separator_is_not_taken_for_padding(saved, text):
    with pytest.raises(InputError, match=r"a\.csv:3: the row has \d cells"):
        list(read(saved("a.csv", text)))


@pytest.mark.parametrize("last", [",Total,11", "Summe,,11", "合計,,11", ",,11", ",,11.00", "Sum,,11"])
def test_a_row_of_totals_is_not_loaded(saved, last):
    path = saved("a.csv", f"{ROWS}{last}\n")
    with pytest.raises(InputError, match=r"a\.csv:4: the last row .* like a trailer"):
        list(read(path))
    assert rows(read(path, trailer=1)) == CLEAN


def test_an_unlabelled_total_is_found_with_a_decimal_comma(saved):
    with pytest.raises(InputError, match="adds up the rows above"):
        list(read(saved("a.csv", "id;amt\n1;1.000,50\n2;2,5\n;1.003\n")))


@pytest.mark.parametrize("last", [",,7", ",Cy,11", "3,Total,11", "Suma,,4", "3,,11"])
def test_a_last_record_that_only_resembles_a_total_is_loaded(saved, last):
    assert len(list(read(saved("a.csv", f"{ROWS}{last}\n")))) == 3


def test_a_gzip_bomb_is_refused_before_its_first_record(saved):
    path = saved("a.json.gz", gzip.compress(b"[") + gzip.compress(b"{}," * 2_000_000) * 200)
    with pytest.raises(InputError, match="300 times its size"):
        next(read(path).chunks(Needs()))


def test_an_oversized_row_is_placed_at_its_own_line(saved):
    with pytest.raises(InputError, match=r"a\.csv:2: a record is larger"):
        list(read(saved("a.csv", "id\n" + "x" * 68_000_000 + "\n")))


def test_skipping_past_the_end_says_so(saved):
    with pytest.raises(InputError, match="skip is 9, but its last row is on line 2"):
        list(read(saved("a.csv", "id\n1\n"), skip=9))
