"""A workbook is read as its author sees it, or the run stops and names the option."""

import random
import re
import zipfile
from datetime import date

import polars
import pytest
import xlsxwriter

from orchestrate.data import Needs, read, to_text
from orchestrate.data.tables import xlsx
from orchestrate.errors import FlowError, InputError
from orchestrate.mapping.table import rows_of

PAY = [["id", "team", "amount"], ["A1", "East", 100], ["A2", "East", 5000], ["A3", "West", 200]]


@pytest.fixture
def workbook(tmp_path):
    def made(table, finish=lambda book, sheet: None, **options):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx", options) as book:
            sheet = book.add_worksheet("Pay")
            for down, row in enumerate(table):
                sheet.write_row(down, 0, row)
            finish(book, sheet)
        return tmp_path / "a.xlsx"

    return made


def rewritten(path, change):
    """The workbook with each part's text changed."""
    with zipfile.ZipFile(path) as book:
        parts = {name: change(name, book.read(name).decode()) for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, text in parts.items():
            book.writestr(name, text)
    return path


def cells(path, **options):
    return [list(row.values()) for row in read(path, **options)]


def refusals(path):
    return {c.lines[at]: reason for c in read(path).chunks(Needs()) for at, reason in c.invalid.items()}


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        *((46085, built_in, "2026-03-04") for built_in in (14, 27, 31, 36, 50, 57, 58, 71, 81)),
        (0.75, 32, "18:00:00"),
        (46085, '[$-411]ggge"年"m"月"d"日"', "2026-03-04"),
        (46085, "[$-F800]dddd, mmmm dd, yyyy", "2026-03-04"),
        (46085.75, "yyyy-mm-dd", "2026-03-04T18:00:00"),
        (46085.999999999, "yyyy-mm-dd", "2026-03-05"),
        (59, "yyyy-mm-dd", "1900-02-28"),
        (0, "yyyy-mm-dd;;", ""),
        (-1.5 / 24, "[h]:mm", "-1:30:00"),
        (1.5, "[h]:mm", "36:00:00"),
        (1.5, "h:mm", "36:00:00"),
        (61.25 / 86400, "[m]:ss.00", "0:01:01.250"),
        (250, '0" days"', "250"),
        (250, "[Red]0.0", "250.0"),
        (250, "General", "250"),
        (1234567890123456, "", "1234567890123456"),
        (12345678901234.56, "", "12345678901234.56"),
        (1.23456789012345e18, "", "1234567890123450000"),
        (1500, "#,##0,", "1500"),
        ("First_x0020_Name", "", "First_x0020_Name"),
        ("a & <b>\r\n", "", "a & <b>\r\n"),
    ],
)
def test_a_cell_has_the_value_that_is_stored_in_the_form_that_is_shown(workbook, value, number_format, text):
    def finish(book, sheet):
        sheet.write(1, 1, value, book.add_format({"num_format": number_format}))

    assert cells(workbook([["id", "value"], ["A1"]], finish)) == [["A1", text]]


def test_dates_may_count_from_1904(workbook):
    table = [["id", "hired"], ["A1", date(2026, 3, 4)]]
    assert cells(workbook(table, date_1904=True, default_date_format="d/m/yy")) == [["A1", "2026-03-04"]]


@pytest.mark.parametrize("days", [0, 60, 1e9])
def test_a_date_that_is_none_is_invalid(workbook, days):
    path = workbook(PAY, lambda book, sheet: sheet.write(2, 1, days, book.add_format({"num_format": 14})))
    assert "cell B3" in refusals(path)[3]


def test_a_formula_that_was_never_calculated_is_not_zero(workbook):
    path = workbook([*PAY, ["A4", "West", "=100+20.5"]], lambda _, sheet: sheet.write(1, 2, "=2*3", None, 6))
    assert [(line, "never calculated" in why) for line, why in refusals(path).items()] == [(5, True)]
    saved_by_excel = rewritten(path, lambda _, text: text.replace(' fullCalcOnLoad="1"', ""))
    assert [row[2] for row in cells(saved_by_excel)] == ["6", "5000", "200", "0"]


def test_an_array_formula_that_was_never_calculated_gives_no_zeros(workbook):
    with pytest.raises(InputError, match="C2:C4 was never calculated"):
        refusals(workbook(PAY, lambda _, sheet: sheet.write_array_formula("C2:C4", "{=ROW(A2:A4)}")))


def test_a_row_whose_formula_sums_its_column_is_a_total_whatever_its_shape(workbook):
    def finish(book, sheet):
        sheet.write_row(4, 0, ["A9", "All"])
        sheet.write_formula(4, 2, "=SUBTOTAL(9,C2:C4)", None, 300)

    assert "--trailer 1" in refusals(workbook(PAY, finish))[5]


def test_hidden_rows_stop_the_run_until_it_is_told_which_are_meant(workbook):
    path = workbook(PAY, lambda _, sheet: sheet.set_row(2, options={"hidden": True}))
    with pytest.raises(InputError, match=r"hidden row 3\..*--hidden-rows drop"):
        cells(path)
    assert [row[0] for row in cells(path, hidden_rows="drop")] == ["A1", "A3"]
    assert [row[0] for row in cells(path, hidden_rows="keep")] == ["A1", "A2", "A3"]


def test_a_filter_that_hides_no_record_is_no_stop_and_what_else_is_hidden_is_named(workbook):
    def finish(book, sheet):
        sheet.autofilter("A1:C4")
        sheet.set_row(9, options={"hidden": True})
        sheet.set_column("B:B", options={"hidden": True})
        lists = book.add_worksheet("Lists")
        lists.write_column(0, 0, ["East", "West"])
        lists.hide()

    source = read(workbook(PAY, finish))
    assert [row.team for row in source] == ["East", "East", "West"]
    assert [note.message.rpartition(": ")[2] for note in source.notes] == ["Lists.", "B."]


def test_a_sheet_of_instructions_is_not_taken_for_the_data(workbook):
    def finish(book, _):
        book.add_worksheet("Read me").write_column(0, 0, ["Notes", "Fill in one row for each worker."])

    source = read(workbook(PAY, finish))
    assert len(list(source)) == 3
    assert source.notes[0].message.endswith("Read me.")


def test_a_merged_text_or_date_is_on_each_of_its_rows(workbook):
    def finish(book, sheet):
        sheet.merge_range("A2:A3", "1001")
        sheet.merge_range("B2:B4", date(2026, 3, 4), book.add_format({"num_format": 14}))

    assert cells(workbook([PAY[0], *([None, None, row[2]] for row in PAY[1:])], finish)) == [
        ["1001", "2026-03-04", "100"],
        ["1001", "2026-03-04", "5000"],
        ["", "2026-03-04", "200"],
    ]


def test_a_merged_number_stops_the_run_until_it_is_told_where_it_belongs(workbook):
    def finish(book, sheet):
        sheet.merge_range("A2:A3", 7)
        sheet.merge_range("C2:C3", 100)

    path = workbook([PAY[0], [None, "East"], [None, "West"]], finish)
    with pytest.raises(InputError, match=r"A2:A3, C2:C3.*--merged once.*such as A"):
        cells(path)
    assert [cells(path, merged=how)[1] for how in ("once", "repeat", "A")] == [
        ["", "West", ""],
        ["7", "West", "100"],
        ["7", "West", ""],
    ]


def test_a_merged_amount_can_be_added_up_once(workbook, cli):
    path = workbook([PAY[0], *(row[:2] for row in PAY[1:])], lambda _, sheet: sheet.merge_range("C2:C4", 100))
    assert "set merged to zero" in cli("batch", path, "--sum", "item.amount").stderr
    assert (
        "3 read in 1 batch, sum 100" in cli("batch", path, "--sum", "item.amount", "--merged", "zero").stdout
    )


def test_a_merged_amount_is_not_lost_with_its_hidden_first_row(workbook):
    def finish(_, sheet):
        sheet.merge_range("C2:C4", 100)
        sheet.set_row(1, options={"hidden": True})

    path = workbook([PAY[0], *(row[:2] for row in PAY[1:])], finish)
    assert [row[2] for row in cells(path, hidden_rows="drop", merged="once")] == ["100", ""]


def test_a_record_that_is_merged_over_two_rows_in_every_column_is_one_record(workbook):
    def finish(book, sheet):
        for at, value in enumerate(PAY[1]):
            sheet.merge_range(1, at, 2, at, value)

    assert cells(workbook(PAY[:1], finish)) == [["A1", "East", "100"]]


def strict(name, text):
    text = text.replace("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml")
    return text.replace(
        "schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument"
    )


def prefixed(name, text):
    is_main = name.startswith("xl/") and name.endswith(".xml") and "theme" not in name
    return re.sub(r"<(/?)(?=\w)", r"<\1x:", text).replace("xmlns=", "xmlns:x=") if is_main else text


@pytest.mark.parametrize(
    "change",
    [
        strict,
        prefixed,
        lambda _, text: re.sub(r' r="\w+"', "", text),
        lambda _, text: text.replace('"', "'"),
        lambda _, text: re.sub(r"(<(?:row|c|v|si|t)[ >])", r"\n  \1", text),
        lambda _, text: text.replace('<row r="150"', '<!-- </row> --><row r="150"'),
        lambda _, text: text.replace("<t>East</t>", "<r><t>Ea</t></r><r><t>st</t></r><rPh><t>i</t></rPh>"),
        lambda _, text: text.replace('Target="worksheets', 'Target="/XL/Worksheets'),
    ],
)
@pytest.mark.parametrize("inline", [False, True])
def test_every_way_to_store_a_sheet_gives_the_same_rows(workbook, monkeypatch, change, inline):
    monkeypatch.setattr(xlsx, "BLOCK_BYTES", 2000)
    table = [PAY[0], *([f"A&{at}", "East", at + 0.5] for at in range(200))]
    path = rewritten(workbook(table, constant_memory=inline), change)
    assert cells(path) == [list(map(str, row)) for row in table[1:]]


@pytest.mark.parametrize("inline", [False, True])
def test_a_cell_unlike_the_rest_of_a_long_column_is_read_as_it_is(workbook, monkeypatch, inline):
    monkeypatch.setattr(xlsx, "BLOCK_BYTES", 2000)
    table = [["id", "n", "m"], *([at, at + 0.5, 7] for at in range(1, 600))]
    expected = [list(map(str, row)) for row in table[1:]]
    odd = {100: (True, "true"), 150: (None, ""), 200: ("a & b", "a & b"), 500: (False, "false")}
    for at, (value, text) in odd.items():
        table[at][1], expected[at - 1][1] = value, text
    assert cells(workbook(table, constant_memory=inline)) == expected


def test_a_sheet_that_is_cut_short_is_refused(workbook):
    path = rewritten(workbook(PAY), lambda _, text: text.partition('<row r="4"')[0])
    with pytest.raises(InputError, match="ends too early"):
        cells(path)


def test_styled_empty_cells_are_no_columns(workbook):
    def finish(book, sheet):
        for down in range(4):
            sheet.write_blank(down, 16383, None, book.add_format({"bg_color": "red"}))

    assert cells(workbook(PAY, finish))[0] == ["A1", "East", "100"]


def xml_spreadsheet(rows):
    return f"""<?xml version="1.0"?><?mso-application progid="Excel.Sheet"?>
    <Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet"
      xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
    <Styles><Style ss:ID="id"><NumberFormat ss:Format="000"/></Style>
      <Style ss:ID="day"><NumberFormat ss:Format="Short Date"/></Style>
      <Style ss:ID="clock"><NumberFormat ss:Format="Short Time"/></Style>
      <Style ss:ID="hours"><NumberFormat ss:Format="[h]:mm"/></Style></Styles>
    <Worksheet ss:Name="Pay"><Table>{rows}</Table></Worksheet></Workbook>"""


def cell(value, kind="String", attributes=""):
    return f'<Cell {attributes}><Data ss:Type="{kind}">{value}</Data></Cell>'


@pytest.mark.parametrize("name", ["a.xml", "a.xls"])
def test_an_xml_spreadsheet_is_read_as_a_workbook(saved, name):
    rows = [
        cell("id") + cell("team") + cell("when"),
        cell(7, "Number", 'ss:StyleID="id"')
        + cell("East", attributes='ss:MergeDown="1"')
        + cell("2026-03-04T00:00:00.000", "DateTime", 'ss:StyleID="day"'),
        cell(8, "Number") + cell("1899-12-31T08:30:00.000", "DateTime", 'ss:Index="3" ss:StyleID="clock"'),
        cell(9, "Number")
        + cell(1, "Boolean")
        + cell("1900-01-01T12:00:00", "DateTime", 'ss:StyleID="hours"'),
    ]
    path = saved(name, xml_spreadsheet("".join(f"<Row>{row}</Row>" for row in rows)))
    assert cells(path) == [
        ["007", "East", "2026-03-04"],
        ["8", "East", "08:30:00"],
        ["9", "true", "36:00:00"],
    ]
    assert len(list(read(path, "//Row", format="xml"))) == 4


def test_the_header_of_a_workday_workbook_is_its_row_of_fields(saved):
    head = [["Put"], ["Area", "All"], ["Restrictions", "Required", "Optional"], ["Format", "Text", "Y/N"]]
    table = [*head, ["Fields", "Key", "Primary"], ["", "1", "Y"]]
    path = saved("a.xml", xml_spreadsheet("".join(f"<Row>{''.join(map(cell, row))}</Row>" for row in table)))
    assert [(row.Key, row.Primary) for row in read(path)] == [("1", "Y")]


def test_parquet_keeps_nanoseconds(tmp_path):
    numbers = polars.Series([1_700_000_000_123_456_789, -1, 1_000_000_000])
    frame = polars.DataFrame({"at": numbers.cast(polars.Datetime("ns", "UTC"))})
    frame.write_parquet(tmp_path / "a.parquet")
    assert [to_text(row.at) for row in read(tmp_path / "a.parquet")] == [
        "2023-11-14T22:13:20.123456789+00:00",
        "1969-12-31T23:59:59.999999999+00:00",
        "1970-01-01T00:00:01+00:00",
    ]


@pytest.mark.parametrize(
    ("formula", "lines"),
    [("=C2+C3+C4", [5]), ("=+$C$2+C3", [5]), ("=SUM(C2,C3:C4)", [5]), ("=C4", []), ("=C4+D4", [])],
)
def test_a_formula_that_adds_cells_of_its_own_column_makes_a_total(workbook, formula, lines):
    table = [*PAY, ["", "Everyone"]]
    path = workbook(table, lambda book, sheet: sheet.write_formula("C5", formula, None, 777))
    assert list(refusals(path)) == lines


def test_a_second_header_on_one_sheet_does_not_cut_a_row_from_its_child_sheet(workbook):
    def with_lines(book, sheet):
        lines = book.add_worksheet("Lines")
        for down, row in enumerate([["id", "hours"], ["A1", 8], ["A2", 6]]):
            lines.write_row(down, 0, row)

    path = workbook([PAY[0], ["Id", "Team", "Amount"], *PAY[1:]], with_lines)
    nesting = {"sheet": "Pay", "nest_by": "id", "child_sheets": ["Lines"]}
    with pytest.raises(InputError, match="looks like a record"):
        list(read(path, header_rows=2, **nesting))


@pytest.mark.parametrize("seed", range(6))
def test_a_sheet_gives_the_same_rows_however_its_xml_is_laid_out(workbook, monkeypatch, seed):
    monkeypatch.setattr(xlsx, "BLOCK_BYTES", 1500)
    chance, values = (
        random.Random(seed),
        ["a & b", " ", "1.200", "_x000D_", 0, -2.5, 1e20, True, "=1+1", None],
    )

    def fill(book, sheet):
        styles = [None, *(book.add_format({"num_format": code}) for code in ("0.00", "000", "yyyy-mm-dd"))]
        for down in range(1, 120):  # Further columns are first met further down.
            for across in chance.sample([*range(2 + down // 15), 700], chance.randrange(4)):
                sheet.write(down, across, chance.choice(values), chance.choice(styles))

    def found(path):
        chunks = read(path, header=False, ragged=True).chunks(Needs())
        return [
            (c.lines[at], row.cells, c.invalid.get(at)) for c in chunks for at, row in enumerate(c.records())
        ]

    as_excel_writes_it = found(path := workbook([["id", "name"]], fill, constant_memory=seed % 2))
    assert len(as_excel_writes_it) > 50
    assert found(rewritten(path, lambda name, xml: xml.replace("<c ", "\n<c  "))) == as_excel_writes_it


@pytest.mark.parametrize("inline", [False, True])
def test_rows_that_are_struck_through_stop_the_run_until_it_is_told_which_are_meant(workbook, inline):
    def finish(book, sheet):
        struck = book.add_format({"font_strikeout": True})
        sheet.write_row(1, 0, PAY[1], struck)
        sheet.write_row(2, 0, PAY[2])
        sheet.write_blank(2, 3, None, struck)
        sheet.write_row(3, 0, PAY[3][:2])
        sheet.write_number(3, 2, 200, struck)
        sheet.write_rich_string(4, 0, struck, "A9", " A4")
        sheet.write_row(4, 1, ["West", 70])

    path = workbook(PAY[:1], finish, constant_memory=inline)
    with pytest.raises(InputError, match=r"struck through in rows 2, 4.* 5\..*--struck-rows drop"):
        cells(path)
    assert [row[0] for row in cells(path, struck_rows="keep")] == ["A1", "A2", "A3", "A9 A4"]
    (chunk,) = read(path, struck_rows="drop").chunks(Needs())
    assert (list(chunk.lines), sorted(chunk.invalid)) == ([3, 4, 5], [1, 2])


def test_an_xml_spreadsheet_has_rows_that_are_struck_through_too(tmp_path):
    rows = [("", "id"), ("", "A1"), ('ss:StyleID="child"', "A2"), ("", "<S>A9</S> A3")]
    table = "".join(
        f'<Row {style}><Cell><Data ss:Type="String">{text}</Data></Cell></Row>' for style, text in rows
    )
    space = "urn:schemas-microsoft-com:office:spreadsheet"
    (path := tmp_path / "a.xml").write_text(
        f"""<Workbook xmlns="{space}" xmlns:ss="{space}"><Styles>
        <Style ss:ID="out"><Font ss:StrikeThrough="1"/></Style><Style ss:ID="child" ss:Parent="out"/></Styles>
        <Worksheet ss:Name="Pay"><Table>{table}</Table></Worksheet></Workbook>"""
    )
    with pytest.raises(InputError, match=r"struck through in rows 3.* 4\."):
        cells(path)


def test_a_mapping_table_with_text_that_is_struck_through_is_refused(workbook):
    def finish(book, sheet):
        sheet.write_row(1, 0, ["Name", "name"], book.add_format({"font_strikeout": True}))

    with pytest.raises(FlowError, match=r"struck through\. Delete it"):
        list(rows_of(workbook([["Path", "Column"]], finish), None, ["Path", "Column"], 1))
