import json
import pickle
import stat
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import openpyxl
import polars as pl
import pytest

from orchestrate.data import (
    Document,
    Field,
    Layout,
    Needs,
    Row,
    chained,
    decode,
    encode,
    format_of,
    read,
    read_field,
    source_of,
    to_markup,
    to_number,
    to_text,
    with_namespaces,
    write_records,
    write_table,
)
from orchestrate.errors import EvaluationError, InputError, MissingValue


@dataclass
class Worker:
    rate: float
    _secret: str = "s"

    def fire(self):
        raise AssertionError


def test_an_object_shows_only_its_public_values():
    assert read_field({"w": Worker(0.1)}, Field.named("w", "rate"), {}) == Decimal("0.1")
    for name in ("_secret", "fire", "__class__"):
        with pytest.raises(MissingValue):
            read_field(Worker(1), Field.named(name), {})


def test_values_print_one_way_and_null_never_does():
    values = [True, Decimal("1.50"), Decimal("1E+3"), 0.1, date(2024, 1, 2), {"a": None}]
    assert list(map(to_text, values)) == ["true", "1.50", "1000", "0.1", "2024-01-02", '{"a":null}']
    with pytest.raises(EvaluationError, match="null"):
        to_text(None)


@pytest.mark.parametrize("value", ["1,234", "NaN", "", "1_000", "١", "1e999999", None, True, float("inf")])
def test_only_a_plain_number_is_a_number(value):
    with pytest.raises(EvaluationError):
        to_number(value)


def test_xml_tells_missing_null_and_empty_apart():
    markup = to_markup({"a": None, "b": ""}, "xml")
    assert b'xsi:nil="true"' in markup
    assert markup.endswith(b"<b></b></Item>")


@pytest.mark.parametrize(
    "value",
    [
        {"a": [Decimal("1.50"), 10**30, None, True, b"\0", (1, "x")], 2: date(2024, 1, 2)},
        datetime(2024, 3, 1, 8, tzinfo=ZoneInfo("Europe/Oslo")),
        Row(["a", "b"], ["007", Decimal("0.10")]),
        Document("<a/>", "xml"),
        Worker(0.5),
    ],
)
def test_a_stored_value_comes_back_exactly(value):
    assert repr(decode(encode(value))) == repr(pickle.loads(pickle.dumps(value))) == repr(value)


def test_a_stored_document_does_not_need_its_file(saved):
    path = saved("a.csv", b"a;b\n\xeb;2\n")
    stored = encode(Document.from_file(path, encoding="cp1252"))
    path.unlink()
    assert (decode(stored).name, [row.a for row in decode(stored).records()]) == ("a.csv", ["ë"])


def test_formats_come_from_media_types_and_names():
    labels = ["application/soap+xml; charset=utf-8", "A.CSV.GZ", "a.ndjson", "text/html"]
    assert list(map(format_of, labels)) == ["xml", "csv", "jsonl", None]


def test_anything_that_holds_records_is_a_source():
    assert [list(source_of(value)) for value in (range(2), "ab", {"a": 1})] == [[0, 1], ["ab"], [{"a": 1}]]
    assert source_of([1]).fingerprint() != source_of([2]).fingerprint()
    once = source_of(iter([1]))
    assert (list(once), once.fingerprint()) == ([1], None)
    with pytest.raises(InputError, match="only once"):
        list(once)


def test_chained_sources_keep_their_meaning_under_one_layout():
    tables = chained(Document("a,b\n1,2", "csv"), Document("b;a\n4;3", "csv"))
    assert [(c.first, c.markup()) for c in tables.chunks(Needs(markup=True))] == [
        (1, [b"1,2"]),
        (2, [b"3,4"]),
    ]

    both = chained(
        *(Document(xml, "xml").records("/R/W") for xml in ('<R xmlns="u"><W/></R>', "<R><W/></R>"))
    )
    parts = [with_namespaces(c.markup()[0], both.layout.namespaces) for c in both.chunks(Needs(markup=True))]
    assert [Document(part, "xml").tree.tag for part in parts] == ["{u}W", "W"]


@pytest.mark.parametrize(
    ("name", "text", "path", "options"),
    [
        ("a.csv", 'Title\nid;note\n002;"a;""b""\nc"\n005;=1+1\nT;2\n', None, {"skip": 1, "trailer": 1}),
        ("a.csv", "002,x\n005,y\n", None, {"columns": ["id", "note"]}),
        ("a.xml", '<R xmlns="u" xmlns:p="v"><G p:k="1"><W p:a="1"/><W>&amp;</W></G></R>', "/R/G[@p:k]/W", {}),
        ("a.xml", "<R><W/></R>", "/R", {}),
        ("a.json", '{"a": {"w": [{"id": 1.50}, {}, 3]}}', "$.a.w[*]", {}),
        ("a.json", '{"d": [{"w": [{"id": 1}]}, {"w": [{"id": 2}]}]}', "$.d[*].w[*]", {}),
        ("a.json", '{"d": [{"w": {"id": 1}}, {"w": {"id": 2}}]}', "$.d[*].w", {}),
        ("a.json", '{"d": {"x": {"id": 1}, "y": {"id": 2}}}', "$.d.*", {}),
        ("a.jsonl", '{"id": 1}\n{"id": 2}\n', None, {}),
        ("a.jsonl", '{"w": [{"id": 1}, {"id": 2}]}\n', "$.w", {}),
        ("a.txt", "one\ntwo\n", None, {}),
    ],
)
def test_a_reject_file_reads_back_as_the_same_records(saved, tmp_path, name, text, path, options):
    source = read(saved(name, text), path, **options)
    records = list(source)
    entries = [(record, 7, '=bad -- "value"\n-') for record in records]
    rejects = write_records(tmp_path / "rejected", source.layout, entries)
    assert list(read(rejects, path, **options)) == records
    assert "bad" in rejects.read_text()
    assert stat.S_IMODE(rejects.stat().st_mode) == 0o600


def test_the_rejects_of_a_workbook_are_a_workbook(tmp_path):
    source = read(write_table(tmp_path / "a.xlsx", ["id", "note"], [["007", "=1+1"], ["2", "a\rb _x0041_"]]))
    rejects = write_records(tmp_path / "rejected", source.layout, [(row, 2, "bad") for row in source])
    assert [list(row.values()) for row in read(rejects)] == [["007", "=1+1"], ["2", "a\rb _x0041_"]]


def test_a_reject_file_holds_the_values_that_json_cannot(tmp_path):
    record = {"pay": Decimal("1.50"), "notes": ["é", "a\ud800"], "\udc00": Worker(float("nan"))}
    rejects = write_records(tmp_path / "rejected", Layout(), [(record, 0, "bad")])
    assert json.loads(rejects.read_bytes(), parse_float=str) == [
        {
            "orchestrate_reason": "bad",
            "pay": "1.50",
            "notes": ["é", "a\ud800"],
            "\udc00": {"rate": "nan", "_secret": "s"},
        }
    ]


def test_a_reject_file_holds_a_cell_that_is_not_a_number(tmp_path):
    source = source_of(pl.DataFrame({"id": ["a"], "pay": [float("nan")]}))
    entries = [(row, 0, "bad") for row in source]
    rejects = write_records(tmp_path / "rejected", source.layout, entries)
    assert [row["pay"].is_nan() for row in read(rejects)] == [True]


def test_an_emoji_that_a_workbook_escapes_is_one_character(tmp_path):
    book = openpyxl.Workbook()
    for cell in ("note", "_xD83D__xde00_", "half _xD800_", "a_x000D_b"):
        book.active.append([cell])
    book.save(tmp_path / "a.xlsx")
    assert [row.note for row in read(tmp_path / "a.xlsx")] == ["😀", "half _xD800_", "a\rb"]


def test_text_in_a_table_for_people_never_becomes_a_formula(tmp_path):
    row = ["=1+1", "@x", "-1.5", Decimal("-2"), None]
    assert write_table(tmp_path / "a.csv", list("abcde"), [row]).read_text().endswith("'=1+1,'@x,-1.5,-2,\n")
    sheet = openpyxl.load_workbook(write_table(tmp_path / "a.xlsx", list("abcde"), [row])).active
    assert (sheet["A2"].value, sheet["A2"].data_type, sheet["D2"].value) == ("=1+1", "s", -2)
