"""Python's values as a source, and records as Python's values."""

import io
import json
import sqlite3
import uuid
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lxml import etree
from servers import Answer, Server

import orchestrate as o
from orchestrate.testing import FlowTester

ROWS = [{"id": "007", "pay": 0.1}, {"id": "008", "pay": None}]
SENT = b'[{"id":"007","pay":0.1},{"id":"008","pay":null}]'


def cursor(factory=None):
    db = sqlite3.connect(":memory:")
    db.row_factory = factory
    return db.execute("SELECT '007' AS id, 0.1 AS pay UNION ALL SELECT '008', NULL")


def local_classes(kind):
    @dataclass
    class Slip:
        id: str
        pay: object

    return [(Slip if kind == "dataclass" else namedtuple("Slip", "id pay"))(**row) for row in ROWS]


def load(items, **options):
    got = []
    step = o.BatchLoop("Load", items=items, steps=[lambda batch: got.extend(batch.to_dicts())], **options)
    return o.Flow("test", steps=[step]), got


def body(source, **options):
    (batch,) = o.batches(source, **options)
    return batch.body


SOURCES = {
    "pandas": lambda: pd.DataFrame(ROWS),
    "pandas, 32 bits": lambda: pd.DataFrame(ROWS).astype({"pay": "float32"}),
    "pandas, nullable": lambda: pd.DataFrame(ROWS).astype({"pay": "Float32", "id": "category"}),
    "pandas, indexed": lambda: pd.DataFrame(ROWS).set_index("id"),
    "pandas rows": lambda: [row for _, row in pd.DataFrame(ROWS).iterrows()],
    "pandas tuples": lambda: pd.DataFrame(ROWS).itertuples(index=False),
    "numpy records": lambda: pd.DataFrame(ROWS).to_records(index=False),
    "polars": lambda: pl.DataFrame(ROWS),
    "arrow": lambda: pa.Table.from_pylist(ROWS),
    "arrow stream": lambda: pa.Table.from_pylist(ROWS).to_reader(),
    "cursor": cursor,
    "cursor of rows": lambda: cursor(sqlite3.Row),
    "fetched rows": lambda: cursor(sqlite3.Row).fetchall(),
    "dataclasses": lambda: local_classes("dataclass"),
    "named tuples": lambda: local_classes("tuple"),
    "bytes": lambda: SENT,
    "binary file": lambda: io.BytesIO(SENT),
    "text file": lambda: io.StringIO(SENT.decode()),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_exact_numbers_and_real_nulls(source):
    assert body(source(), format="json") == SENT
    (batch,) = o.batches(source())
    assert [(isinstance(item, Mapping), item["id"], list(item)) for item in batch.items] == [
        (True, row["id"], ["id", "pay"]) for row in ROWS
    ]
    flow, got = load(source(), key="item.id")
    assert flow.run().raise_for_status().loop("Load").accepted == 2
    assert [(row["id"], str(row["pay"])) for row in got] == [("007", "0.1"), ("008", "None")]


def test_a_path_and_a_list_of_paths_are_read(write):
    paths = write("a.csv", "id\n1\n"), write("b.csv", "id\n2\n")
    assert body(paths[0]) == b"id\n1\n"
    flow, got = load(list(paths))
    flow.run().raise_for_status()
    assert got == [{"id": "1"}, {"id": "2"}]
    (error,) = load(paths[0].parent.glob("*.csv"))[0].run().errors
    assert "pass a list of paths" in error.message


def test_an_open_file_is_read_from_where_it_stands_and_refused_at_its_end(write):
    with write("a.jsonl", '{"id":1}\n{"id":2}\n').open() as file:
        next(file)
        assert body(file, format="json") == body(file, format="json") == b'[{"id":2}]'
    written = io.StringIO()
    written.write('{"id":1}\n')
    with pytest.raises(o.InputError, match="at its end"):
        o.read(written, format="jsonl")


def test_an_open_file_is_read_in_its_own_encoding_for_a_plan_and_a_run(write):
    with write("a.csv", "name\nJörg\n".encode("cp1252")).open(encoding="cp1252") as file:
        flow, got = load(file)
        assert flow.plan().loop("Load").read == flow.run().loop("Load").accepted == 1
    assert got == [{"name": "Jörg"}]


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (np.int64(3), "3"),
        (np.bool_(False), "false"),
        (np.float32(0.1), "0.1"),
        (np.float64("nan"), "null"),
        (np.str_("007"), '"007"'),
        (np.array([1, 2]), "[1,2]"),
        (np.datetime64("2027-01-31T09:00:00", "ns"), '"2027-01-31T09:00:00"'),
        (np.datetime64("NaT"), "null"),
        (pd.NA, "null"),
        (pd.NaT, "null"),
        (pd.Timestamp("2027-01-31 09:00:00.000000001"), '"2027-01-31T09:00:00.000000001"'),
        (pa.scalar(Decimal("1.50")), "1.50"),
        ({"b", "a", "c"}, '["a","b","c"]'),
        (uuid.UUID(int=1), '"00000000-0000-0000-0000-000000000001"'),
        (timedelta(minutes=-90), '"-PT5400S"'),
    ],
    ids=lambda value: type(value).__name__,
)
def test_another_librarys_value_is_written_as_what_it_stands_for(value, written):
    assert body([{"x": value}]) == f'[{{"x":{written}}}]'.encode()
    assert body([{"x": value}], template='{"x":{{item.x}}}') == f'[{{"x":{written}}}]'.encode()


class Money:
    def __init__(self):
        self.cents = 5


@pytest.mark.parametrize(
    "value", [object(), Money(), b"abc", 1j, len], ids=lambda value: type(value).__name__
)
@pytest.mark.parametrize(
    "fold", [*({"format": f} for f in ("json", "csv", "xml")), {"template": "{{item.photo}}"}]
)
def test_a_value_with_no_text_is_an_error_that_names_its_field(value, fold):
    with pytest.raises(o.InputError, match=r"record 2.*photo"):
        body([{"id": 1, "photo": ""}, {"id": 2, "photo": value}], **fold)


def test_a_field_that_is_not_sent_may_hold_anything():
    assert body([{"id": 1, "photo": b"\xff"}], template='{"id":{{item.id}}}') == b'[{"id":1}]'


@pytest.mark.parametrize("source", [lambda: (row for row in ROWS), lambda: iter(ROWS), cursor])
def test_a_source_that_a_plan_has_used_up_is_refused(source):
    spent = source()
    assert load(spent)[0].plan().loop("Load").read == 2
    assert [error.code for error in load(spent)[0].run().errors] == ["source_spent"]

    flow, got = load(lambda: source())
    assert (flow.plan().status, flow.run().status, len(got)) == ("succeeded", "succeeded", 2)


def test_a_cursor_with_a_new_query_is_read_again():
    again = cursor()
    assert body(again) == SENT
    assert body(again.execute("SELECT 1 AS id")) == b'[{"id":1}]'


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"skip_invalid": True}])
def test_one_run_reads_a_generator_whole(options):
    flow, got = load(({"n": n} for n in range(2500)), size=1000, **options)
    flow.run().raise_for_status()
    assert got == [{"n": n} for n in range(2500)]


def test_a_source_that_fails_sends_nothing():
    def rows():
        yield {"id": 1}
        raise ConnectionError("lost")

    flow, got = load(rows())
    summary = flow.run()
    assert (summary.status, got, "ConnectionError" in summary.errors[0].message) == ("invalid", [], True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '[{"size": "L", "text": "t", "header": "h", "items": "i"}]'),
        ("a.xml", "<r><a><size>L</size><text>t</text><header>h</header><items>i</items></a></r>"),
        ("a.csv", "size,text,header,items\nL,t,h,i\n"),
    ],
)
def test_after_a_dot_a_field_comes_first_and_a_mappings_methods_stay(write, name, text):
    path, items = write(name, text), "/r/a" if name == "a.xml" else None
    found = [*o.read(path, items), next(o.batches(o.read(path, items))).first]
    steps = [
        o.Loop("Each", items=o.read(path, items), steps=[lambda item: found.append(item)]),
        o.Python("Read", function=lambda inputs: found.extend(inputs["file"].records(items)), effect="none"),
    ]
    o.Flow("test", inputs={"file": "file"}, steps=steps).run({"file": path}).raise_for_status()
    assert len(found) == 4
    for record in found:
        assert (record.size, record.text, record.header) == ("L", "t", "h")
        assert dict(record.items()) == {**record} == {"size": "L", "text": "t", "header": "h", "items": "i"}


def test_nested_and_repeated_fields_are_mappings_and_lists():
    xml = '<r><a n="1"><line><size>1</size></line><line><size>2</size></line></a></r>'
    nested = '[{"@n": "1", "line": [{"size": "1"}, {"size": "2"}]}]'
    for source in (o.read(xml.encode(), "/r/a"), o.read(nested.encode(), "$[*]")):
        (record,) = source
        assert [line.size for line in record.line] == ["1", "2"]
        assert record == {"@n": "1", "line": [{"size": "1"}, {"size": "2"}]}


def test_a_record_that_a_function_gives_back_is_written_as_it_was():
    assert body(b'[{"pay": 1.50}]', map=lambda item: item) == b'[{"pay": 1.50}]'
    assert body(list(o.read(b"<r><a b='1'/><a/></r>", "/r/a"))) == b'<Batch><a b="1"/><a/></Batch>'


def test_a_batch_gives_dicts_a_frame_and_exact_json():
    (batch,) = o.batches(b'[{"id": 1, "pay": 12345678901234567.10}, {"id": 2, "pay": null}]')
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE slips (id, pay)")
    db.executemany("INSERT INTO slips VALUES (:id, :pay)", batch.to_dicts(decimals=str))
    assert db.execute("SELECT * FROM slips").fetchall() == [(1, "12345678901234567.10"), (2, None)]
    assert batch.to_frame()["pay"].to_list() == [Decimal("12345678901234567.10"), None]
    assert b"12345678901234567.10" in batch.to_json()
    (batch,) = o.batches(pd.DataFrame({"day": [date(2027, 1, 31)], "at": [datetime(2027, 1, 31, 9)]}))
    assert batch.to_dicts() == [{"day": date(2027, 1, 31), "at": datetime(2027, 1, 31, 9)}]
    assert json.loads(batch.to_json()) == [{"day": "2027-01-31", "at": "2027-01-31T09:00:00"}]


def test_map_reshapes_before_the_key_and_rejects_hold_the_originals(write):
    source = write("pay.csv", "Emp,Cents\n7,150\n8,lots\n9,0\n10,99\n")
    flow, got = load(
        source,
        map=lambda row: {"id": f"E{row.Emp}", "cents": int(row.Cents)},
        filter="item.cents > 0",
        key="item.id",
        sort_by="item.cents",
        skip_invalid=True,
    )
    summary = flow.run()
    assert got == [{"id": "E10", "cents": 99}, {"id": "E7", "cents": 150}]
    assert (summary.loop("Load").invalid, summary.loop("Load").filtered) == (1, 1)
    assert [dict(row) for row in o.read(summary.reject_files[0])] == [{"Emp": "8", "Cents": "lots"}]


def test_a_rejected_record_that_map_changed_in_place_is_kept_as_it_was():
    def double(item):
        item["n"] *= 2
        return item

    def refuse(item):
        raise o.Rejected(f"no {item['n']}")

    flow = o.Flow("test", steps=[o.Loop("Load", items=[{"n": 1}], map=double, steps=[refuse])])
    flow.plan()
    summary = flow.run()
    assert "no 2" in summary.errors[0].message
    assert json.loads(Path(summary.reject_files[0]).read_text())[0]["n"] == 1


def test_a_map_that_gives_nothing_is_an_error():
    with pytest.raises(o.InputError, match="gave no record"):
        body(ROWS, map=lambda item: None)


@pytest.mark.parametrize("option", ["item", "value"])
def test_a_fold_function_may_give_a_dict_or_an_element_but_not_nothing(option):
    shuffled = [{"a": 1, "b": 2}, {"b": 4, "a": 3}]
    fold = {option: lambda item: item, "format": "csv"}
    assert body(shuffled, fold=fold) == b"a,b\n1,2\n3,4\n"
    assert body(shuffled, fold=fold | {"header": "b,a\n"}) == b"b,a\n2,1\n4,3\n"
    element = {option: lambda item: etree.Element("n", a=str(item)), "format": "xml"}
    assert body([1], fold=element) == b'<Batch><n a="1"/></Batch>'
    with pytest.raises(o.InputError, match="gave nothing"):
        body([1], fold={option: lambda item: None})


@pytest.mark.parametrize("source", [list, pd.DataFrame])
@pytest.mark.parametrize("value", [b"\xff", Money()], ids=["bytes", "object"])
def test_such_a_record_can_be_set_aside_and_reported(source, value, tmp_path):
    flow, got = load(source([{"id": 1, "photo": value}, {"id": 2, "photo": ""}]), skip_invalid=True)
    summary = flow.run()
    assert (got, summary.loop("Load").invalid) == ([{"id": 2, "photo": ""}], 1)
    assert "photo" in Path(summary.reject_files[0]).read_text()
    assert o.write_report(summary.run, tmp_path / "report.html", contents=True).exists()


@pytest.mark.parametrize(
    "pieces",
    [
        lambda: pd.read_csv(io.StringIO("id\n1\n2\n"), chunksize=1),
        lambda: [pd.DataFrame({"id": [1]}), pd.DataFrame({"id": [2]})],
        lambda: pl.DataFrame({"id": [1, 2]}).iter_slices(1),
        lambda: pa.table({"id": [1, 2]}).to_batches(1),
        lambda: [io.BytesIO(b'[{"id":1}]'), io.BytesIO(b'[{"id":2}]')],
        lambda: memoryview(b'[{"id":1},{"id":2}]'),
    ],
)
def test_the_pieces_of_a_table_give_its_rows(pieces):
    assert [batch.to_json() for batch in o.batches(pieces())] == [b'[{"id":1},{"id":2}]']


def test_a_frame_inside_a_record_is_never_written_as_its_column_names():
    with pytest.raises(o.InputError, match="DataFrame"):
        list(o.batches(pd.DataFrame({"id": [1]}).groupby("id")))


def test_a_map_that_yields_is_refused():
    with pytest.raises(o.InputError, match="generator"):
        list(o.batches(ROWS, map=lambda item: (item for _ in "ab")))


class Progress:
    def __init__(self, records):
        self.records = records

    def __iter__(self):
        yield from self.records


@pytest.mark.parametrize("count", [1, 5000])
def test_a_wrapped_iterator_is_refused_once_it_has_been_read_from(count):
    spent, lasting = Progress(iter(range(count))), Progress(range(count))
    for source in (spent, lasting):
        next(o.batches(source, size=1))
    assert sum(batch.count for batch in o.batches(lasting)) == count
    with pytest.raises(o.InputError, match="only once"):
        list(o.batches(spent))


def test_a_field_wins_in_the_records_of_an_earlier_step():
    def sizes(data):
        records = [*data["Page"]["iterator"], *data["Get"]["response"].records("$.rows")]
        return [record.size for record in records]

    steps = [
        o.Http("Get", url="/shirts"),
        o.Http("Page", url="/shirts", paging={"style": "link", "items": "$.rows"}),
        o.Python("Sizes", function=sizes, effect="none"),
    ]
    outputs = {"sizes": "data.Sizes.result"}
    flow = o.Flow("test", connections={"shop": "https://shop.example"}, steps=steps, outputs=outputs)
    with FlowTester([{"body": {"rows": [{"size": "L"}]}}]) as tester:
        assert tester.run(flow).outputs == {"sizes": ["L", "L"]}


def test_an_input_is_parsed_once_for_all_the_calls_of_a_function():
    trees, inputs = [], {"rates": o.Document("{}", "json")}
    list(o.batches(ROWS, inputs=inputs, filter=lambda item, inputs: not trees.append(inputs["rates"].tree)))
    assert trees[0] is trees[1]


@pytest.mark.parametrize(
    ("text", "format", "path"),
    [
        ('{"box": {"size": "XL", "text": "hi"}}', "json", "$.box"),
        ("<all><box><size>XL</size><text>hi</text></box></all>", "xml", "/all/box"),
    ],
)
def test_a_field_comes_before_an_attribute_in_any_document(text, format, path):
    with Server(Answer(200, text, {"Content-Type": f"application/{format}"})) as server:
        flow = o.Flow("read", steps=[o.Http("Get", url=server.url)], outputs={"reply": "data.Get.response"})
        reply = flow.run().outputs["reply"]
    for document in (o.Document(text, format), reply):
        boxes = [document["box"], document.box, *document.records(path)]
        assert [(box.size, box.text) for box in boxes] == [("XL", "hi")] * 3


def test_a_field_comes_before_an_attribute_in_the_members_of_an_array():
    document = o.Document('[{"size": 7, "parts": [{"size": 8}]}]', "json")
    assert [document[0].size, *(box.size for box in document), document[0].parts[0].size] == [7, 7, 8]
    assert o.Document('{"boxes": [{"size": 7}]}', "json")["boxes"][0].size == 7


@pytest.mark.parametrize("is_planned", [True, False])
def test_a_filter_that_remembers_a_plan_or_a_stopped_run_stops_the_next(is_planned):
    seen, stored = set(), []

    def is_new(item):
        return item["id"] not in seen and not seen.add(item["id"])

    def flow(amount):
        items = [{"id": 1, "pay": "1"}, {"id": 2, "pay": amount}, {"id": 1, "pay": "1"}]
        save = o.Python("Save", function=lambda batch: stored.extend(batch.items))
        loop = o.BatchLoop("Load", items=items, filter=is_new, sum="item.pay", steps=[save])
        return o.Flow("people", steps=[loop])

    first = flow("2").plan() if is_planned else flow("two").run()
    assert bool(first.errors) != is_planned
    for _ in range(2):
        assert [error.code for error in flow("2").run().errors] == ["filter_spent"]
    assert not stored
    seen.clear()
    assert flow("2").run().status == "succeeded"
    assert [item["id"] for item in stored] == [1, 2]
    assert flow("2").run().status == "succeeded"  # Now it remembers what was sent.
    assert len(stored) == 2
