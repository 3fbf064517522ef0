import gzip
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import polars
import pytest
import xlsxwriter

from orchestrate.data import (
    Document,
    Field,
    Needs,
    read,
    read_field,
    source_of,
    to_json,
    to_markup,
)
from orchestrate.data.tables import csv_source
from orchestrate.errors import EvaluationError, FlowError, InputError

CLEAN = [{"id": "1", "name": "Ada"}, {"id": "2", "name": "Zoë, Jr"}]


def rows(source):
    return [dict(row) for row in source]


def invalid(source):
    chunks = source.chunks(Needs())
    return {chunk.lines[at]: reason for chunk in chunks for at, reason in chunk.invalid.items()}


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff"id",name\n1,Ada\n2,"Zoë, Jr"\n',
        'id,name\r1,Ada\r2,"Zoë, Jr"',
        "id;name\r\n1;Ada\r\n2;Zoë, Jr\r\n",
        'id, name\n1, Ada\n2, "Zoë, Jr"\n',
        "id\tname\n1\tAda\n2\tZoë, Jr\n",
        "sep=|\nid|name\n1|Ada\n2|Zoë, Jr\n",
        '\nid,name\n\n1,Ada\n,\n  \n2,"Zoë, Jr"\n,,,\n',
        'Staff list\n\nid,name\n1,Ada\n2,"Zoë, Jr"\n',
        "Staff list, March;\n;\nid;name\n1;Ada\n2;Zoë, Jr\n",
        'Staff list,\nPrinted: today,\n id , name \n1,Ada\n2,"Zoë, Jr"\n',
        'id,name\n1,Ada\nid,name\n2,"Zoë, Jr"\n',
        'id,name\n1,Ada\n\ufeffid,name\n2,"Zoë, Jr"\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, text):
    assert rows(read(saved("a.csv", text))) == CLEAN


def test_a_header_with_unnamed_columns_is_not_taken_for_a_title(saved):
    assert [row.id for row in read(saved("a.csv", "id,name,,,\nx,a,b,c,d\ny,a,b,c,d\n"))] == ["x", "y"]


def test_labels_above_groups_of_columns_are_a_title(saved):
    assert [row.id for row in read(saved("a.csv", "Who,,Pay,,\nid,name,a,b,c\n1,Ada,2,3,4\n"))] == ["1"]


def test_nothing_becomes_a_number_or_a_null(saved):
    source = read(saved("a.csv", 'code\n007\n"007"\n7\n1E5\nNA\n'))
    assert [row.code for row in source] == ["007", "007", "7", "1E5", "NA"]
    first = next(iter(source))
    assert (to_json(first), to_markup(first, "xml")) == (b'{"code":"007"}', b"<Item><code>007</code></Item>")


def test_a_single_column_is_not_split_at_its_own_punctuation(saved):
    path = saved("a.csv", "tags\na|b\nc|d\n")
    with pytest.raises(InputError, match="could be a title or the header"):
        list(read(path))
    assert rows(read(path, skip=0)) == [{"tags": "a|b"}, {"tags": "c|d"}]
    assert list(invalid(read(saved("b.csv", "amount\n1,5\n2,5\n")))) == [2, 3]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("size", [4, 5, 7, 1000])
def test_utf_16_is_decoded_before_it_is_cut_into_lines(saved, monkeypatch, encoding, size):
    monkeypatch.setattr(csv_source, "_SAMPLE_BYTES", size)  # The size of a block in a small file.
    path = saved("a.csv", "\ufeffid,name\r\n1,Zoë €\r\n2,Ċ\r\n".encode(encoding))
    assert [row["name"] for row in read(path)] == ["Zoë €", "Ċ"]


def test_another_encoding_names_its_line_until_it_is_stated(saved):
    path = saved("a.csv", b"id,name\r\n1,Zo\xeb \x80\r\n")
    with pytest.raises(InputError, match=r"a\.csv:2: .*encoding"):
        list(read(path))
    assert rows(read(path, encoding="cp1252")) == [{"id": "1", "name": "Zoë €"}]


def test_a_stray_quote_is_text(saved):
    source = read(saved("a.csv", 'id,item\n1,3" pipe\n2,valve\n3,5" pipe\n'))
    assert [row.item for row in source] == ['3" pipe', "valve", '5" pipe']


@pytest.mark.parametrize("last", ["3,nut", '3,"nut"'])
def test_an_unclosed_quote_names_the_line_where_it_opened(saved, last):
    with pytest.raises(InputError, match=r"a\.csv:3: a quote opens"):
        list(read(saved("a.csv", f'id,item\n1,bolt\n2,"valve\n{last}\n')))


def test_a_short_or_long_row_is_invalid_at_its_line(saved):
    reasons = invalid(read(saved("a.csv", 'a,b\n1,"x\ny"\n2\n3,4,5\n6,7\n')))
    assert [(line, reason[:19]) for line, reason in reasons.items()] == [
        (4, "the row has 1 cell,"),
        (5, "the row has 3 cells"),
    ]


def test_a_column_is_found_whatever_its_case_unless_that_is_ambiguous(saved):
    [row] = read(saved("a.csv", " First_Name ,Last Name,ID,id,x,x\nAda,King,1,2,3,4\n"))
    assert (row.first_name, row.last_name, row.ID, row.id, row.column_6) == ("Ada", "King", "1", "2", "4")
    for name in ("Id", "x"):
        with pytest.raises(EvaluationError, match="could be column_"):
            row[name]


def test_options_name_the_columns_and_skip_lines(saved):
    path = saved("a.csv", 'made today\n1,Ada\n2,"Zoë, Jr"\n')
    assert rows(read(path, columns=["id", "name"], skip=1)) == CLEAN
    assert [row.column_1 for row in read(path, header=False, skip=1)] == ["1", "2"]
    with pytest.raises(FlowError, match='Did you mean "separator"'):
        read(path, seperator=";")


def test_a_trailer_is_kept_out_of_the_records_and_can_be_read(saved):
    document = Document.from_file(saved("a.csv", "id,amount\n1,1.50\n2,2.00\nT,3.50,2\n\n"), trailer=1)
    assert ([row.id for row in document.records()], invalid(document.records())) == (["1", "2"], {})
    assert read_field(document, Field.named("trailer", "amount"), {}) == "3.50"
    assert document.trailer_rows()[0].column_3 == "2"


def test_a_total_row_is_not_taken_for_a_record_unasked(saved):
    path = saved("a.csv", "id,amount\n1,1.50\nTotal,1.50\n")
    assert "trailer" in invalid(read(path))[3]
    assert len(list(read(path, trailer=0))) == 2


def test_a_row_of_units_is_not_taken_for_a_record(saved):
    assert "units" in invalid(read(saved("a.csv", "id,amount\n,$\n1,1.50\n")))[2]


@pytest.mark.parametrize(
    ("cell", "limit"), [("," * 100_001, "100,000 cells"), ('"' + "x" * 68_000_000, "64 MB")], ids=range(2)
)
def test_a_row_past_the_limits_is_refused(saved, cell, limit):
    with pytest.raises(InputError, match=limit):
        list(read(saved("a.csv", f"id,name\n1,{cell}\n")))


def test_gzip_is_bounded_and_a_cut_one_is_refused(saved):
    with pytest.raises(InputError, match="times its size"):
        Document.from_file(saved("a.csv.gz", gzip.compress(b"\n" * 80_000_000))).digest()
    with pytest.raises(InputError, match="cut short"):
        list(read(saved("b.csv.gz", gzip.compress(b"a,b\n1,2\n" * 100)[:-9])))


def test_standard_input_can_be_read_twice_and_a_small_file_needs_no_polars():
    code = (
        "import sys; from orchestrate.data import read; source = read('-');"
        "print([row.b for row in source], len(list(source)), 'polars' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=b"a;b\n1;2\n", capture_output=True, check=True)
    assert done.stdout.strip() == b"['2'] 1 False"


def test_text_gives_the_lines_that_are_not_blank(saved):
    [chunk] = read(saved("a.txt", "\ufeffone\r\n\r\n two\n")).chunks(Needs())
    assert (chunk.records(), chunk.lines) == (["one", " two"], [1, 3])


def test_excel_cells_come_as_excel_shows_them(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Pay run"])
        sheet.write_row(2, 0, ["id", "value", "note"])
        cells = [
            (0.1 + 0.2, ""), (1e15, ""), (1e-7, ""), (42, "00000"), (1.5, "0.00"), (1.255, "0.00"),
            ("007", ""),
            (date(2024, 2, 29), "dd/mm/yy"), (datetime(2024, 2, 29, 8, 30), "dd/mm/yy hh:mm"), (True, ""),
        ]  # fmt: skip
        for down, (value, style) in enumerate(cells, 3):
            sheet.write(down, 0, down)
            sheet.write(down, 1, value, book.add_format({"num_format": style}))
        sheet.write_formula(13, 1, "=1/0", None, "#DIV/0!")
    [chunk] = read(tmp_path / "a.xlsx").chunks(Needs())
    assert chunk.column(Field.named("value"))[:-1] == [
        "0.3", "1000000000000000", "0.0000001", "00042", "1.50", "1.255", "007", "2024-02-29",
        "2024-02-29T08:30:00", "true",
    ]  # fmt: skip
    assert (chunk.invalid, chunk.lines[0]) == ({10: "cell B14 holds the error #DIV/0!."}, 4)


def test_a_formula_with_no_result_is_not_read_as_an_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "pay"], [1, "=2*3"], [2, None]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert [(line, "B2" in why) for line, why in invalid(read(tmp_path / "a.xlsx")).items()] == [(2, True)]


def test_the_sheet_must_be_named_when_several_hold_data(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for name in ("March", "April"):
            book.add_worksheet(name).write_column(0, 0, ["month", name])
    with pytest.raises(InputError, match="March, April"):
        list(read(tmp_path / "a.xlsx"))
    assert rows(read(tmp_path / "a.xlsx", sheet="April")) == [{"month": "April"}]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_damaged_binary_file_is_refused(saved, name):
    with pytest.raises(InputError, match="cannot be read"):
        list(read(saved(name, "id,name\n1,Ada\n")))


def test_frames_and_parquet_keep_their_types_without_floats(tmp_path):
    columns = {"id": ["007"], "rate": polars.Series([0.1], dtype=polars.Float32), "on": [date(2024, 1, 2)]}
    frame = polars.DataFrame(columns | {"pay": [Decimal("1.50")], "none": [None]})
    frame.write_parquet(tmp_path / "a.parquet")
    for source in (source_of(frame), source_of(frame.lazy()), read(tmp_path / "a.parquet")):
        assert to_json(source) == b'[{"id":"007","rate":0.1,"on":"2024-01-02","pay":1.50,"none":null}]'
