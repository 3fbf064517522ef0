"""An inner loop or a child sees one batch, and still reads each text as its whole column shows."""

import csv
import json
import re
from pathlib import Path

import openpyxl
import pytest
from servers import Server

import orchestrate as o

NUMBER, DATE = "item.v.toNumber()", "item.v.toDate()"
RENAMED = {"format": "xml", "header": "<all>", "item": "<p><w>{{item.v}}</w></p>", "footer": "</all>"}


@pytest.fixture
def server():
    refused = []
    with Server(lambda received: 422 if any(text in received.body for text in refused) else {}) as server:
        server.refused = refused
        yield server


@pytest.fixture
def source(tmp_path, write):
    def source(name, cells):
        if name == "csv":
            return write("s.csv", "id;v\n" + "".join(f"A{n};{cell}\n" for n, cell in enumerate(cells)))
        if name == "xml":
            records = "".join(f"<p><id>A{n}</id><v>{cell}</v></p>" for n, cell in enumerate(cells))
            return write("s.xml", f"<all>{records}</all>")
        book = openpyxl.Workbook()
        for row in [("id", "v"), *((f"A{n}", cell) for n, cell in enumerate(cells))]:
            book.active.append(row)
        book.save(tmp_path / "s.xlsx")
        return tmp_path / "s.xlsx"

    return source


def folding(url, items, value, **options):
    fold = {"format": "text", "item": "<{{" + value + "}}>"}
    return o.BatchLoop(
        "Fold", items=items, fold=fold, steps=[o.Http("Put", url=url, body="batch")], **options
    )


def stepping(url, items, value, **options):
    return o.Loop(
        "Each",
        items=items,
        steps=[o.Http("Put", url=url, text="={{item.id}} <{{" + value + "}}>")],
        **options,
    )


def child(loop, **options):
    return o.Trigger("Child", flow=o.Flow("child", steps=[loop], **options), document="batch")


def called(loop):
    flow = o.Flow("sub", inputs={"rows": {"type": "any"}}, steps=[loop])
    return o.Call("Sub", flow=flow, inputs={"rows": "batch.items"})


WAYS = {
    "inner fold": lambda url, value: folding(url, "batch.items", value),
    "inner step": lambda url, value: stepping(url, "batch.items", value),
    "child's fold": lambda url, value: child(folding(url, "document.iterator()", value)),
    "child's step": lambda url, value: child(stepping(url, "document.iterator()", value)),
    "subflow": lambda url, value: called(folding(url, "inputs.rows", value)),
    "two deep": lambda url, value: o.BatchLoop(
        "Middle", items="batch.items", size=1, steps=[folding(url, "batch.items", value)]
    ),
}


def load(server, path, step, locale=None, items="inputs.source.iterator()", **options):
    """The values that were sent, and the summary."""
    loop = o.BatchLoop("L", items=items, size=2, steps=[step], **options)
    settings = {"locale": locale} if locale else {}
    server.requests.clear()
    summary = o.Flow("f", inputs={"source": {"type": "file"}}, steps=[loop], **settings).run({"source": path})
    return re.findall("<(.*?)>", "".join(each.body.decode() for each in server.requests)), summary


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("kind", "cells", "locale", "numbers"),
    [
        ("xlsx", [2.5, "1,250", "7,25", 3], None, "2.5 1.250 7.25 3"),
        ("xlsx", [1.125, "7,25", 2.5, "8,5"], "de_DE", "1.125 7.25 2.5 8.5"),
        ("csv", ["1,250", "4", "7,25"], "en_US", "1.250 4 7.25"),
        ("csv", ["1,250", "4"], "de_DE", "1.250 4"),
        ("xml", ["1,250", "4", "7.25"], None, "1250 4 7.25"),
    ],
)
def test_numbers_are_read_as_the_whole_column_shows(server, source, way, kind, cells, locale, numbers):
    sent, summary = load(server, source(kind, cells), WAYS[way](server.url, NUMBER), locale)
    assert (sent, summary.errors) == (numbers.split(), [])


@pytest.mark.parametrize("way", WAYS)
def test_dates_are_read_as_the_whole_column_shows(server, source, way):
    path = source("csv", ["03/04/2027", "05/04/2027", "25/12/2027"])
    assert load(server, path, WAYS[way](server.url, DATE))[0] == ["2027-04-03", "2027-04-05", "2027-12-25"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("kind", "cells", "value", "cause"),
    [
        ("csv", ["12/25/2027", "03/04/2027", "25/12/2027", "03/04/2027"], DATE, "mixes day first"),
        ("xlsx", [2.5, "1,250"], NUMBER, "is ambiguous"),
    ],
)
def test_what_stops_a_fold_stops_them_too(server, source, way, kind, cells, value, cause):
    sent, summary = load(server, source(kind, cells), WAYS[way](server.url, value))
    assert (sent, cause in summary.errors[0].message) == ([], True)


@pytest.mark.parametrize("way", WAYS)
def test_a_named_locale_leaves_number_cells_alone(server, source, way):
    step = WAYS[way](server.url, 'item.v.toNumber("de_DE")')
    assert load(server, source("xlsx", [1.125, "1.200"]), step)[0] == ["1.125", "1200"]


def test_a_path_and_a_changed_text_have_their_column_too(server, source):
    step = WAYS["child's fold"](server.url, 'item.stringAtXPath("v").replace("x", "").toNumber()')
    assert load(server, source("xml", ["x1,250", "x4", "x7,25"]), step, "en_US")[0] == ["1.250", "4", "7.25"]


def test_an_inner_sum_is_that_of_the_outer_loop(server, source):
    put = o.Http("Put", url=server.url, text="=<{{batch.sum}}>")
    step = o.BatchLoop("Inner", items="batch.items", sum="item.v", steps=[put])
    assert load(server, source("xlsx", [2.5, "1,250", "7,25"]), step)[0] == ["3.750", "7.25"]


def test_a_child_follows_its_own_locale_where_the_column_shows_nothing(server, source):
    step = child(folding(server.url, "document.iterator()", NUMBER), locale="de_DE")
    assert load(server, source("csv", ["1,250", "4"]), step, "en_US")[0] == ["1.250", "4"]


@pytest.mark.parametrize(
    ("kind", "cells", "value", "meant"),
    [
        ("csv", ["12/25/2027", "03/04/2027", "25/12/2027", "03/04/2027"], "item.w.toDate()", ""),
        ("xlsx", [2.5, "1,250", "7,25"], "item.w.toNumber()", "2.5 1.250 7.25"),
        ("csv", ["1.250", "4", "7,25"], "item.w.toNumber()", "1250 4 7.25"),
        ("csv", ["1.250", "4", "7"], "item.w.toNumber()", ""),
    ],
)
@pytest.mark.parametrize("inner", [folding, stepping])
def test_a_text_that_a_fold_has_copied_keeps_its_column(server, source, inner, kind, cells, value, meant):
    step = child(inner(server.url, 'document.iterator("/all/p")', value))
    fold = RENAMED | {"item": "<p><id>{{item.id}}</id><w>{{item.v}}</w></p>"}
    sent, summary = load(server, source(kind, cells), step, fold=fold)
    assert sent == meant.split()
    assert meant or re.search("mixes|ambiguous", summary.errors[0].message)


@pytest.mark.parametrize(
    ("cells", "locale", "numbers"),
    [
        (["2.500", "1,250", "7,25"], "", "2500 1.250 7.25"),
        (["1.250", "1,250", "7,25"], '"en_US"', "1250 1.250 7.25"),
        (["1.250", "1,250", "7,25"], "", ""),  # It could as well be a copy of the first cell.
    ],
)
def test_a_number_that_a_fold_has_converted_is_not_converted_again(server, source, cells, locale, numbers):
    step = child(folding(server.url, 'document.iterator("/all/p")', f"item.w.toNumber({locale})"))
    fold = RENAMED | {"item": "<p><w>{{item.v.toNumber()}}</w></p>"}
    sent, summary = load(server, source("csv", cells), step, fold=fold)
    assert sent == numbers.split()
    assert numbers or '.toNumber("en_US")' in summary.errors[0].message


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("kind", "cells", "value", "values"),
    [
        ("csv", ["1.250", "4", "7,25"], "item.w.toNumber()", "1250 4 7.25"),
        ("xlsx", [2.5, "1,250", "7,25"], "item.w.toNumber()", "2.5 1.250 7.25"),
        (
            "csv",
            ["03/04/2027", "05/04/2027", "25/12/2027"],
            "item.w.toDate()",
            "2027-04-03 2027-04-05 2027-12-25",
        ),
        ("csv", ["1.250", "4", "7"], "item.w.toNumber()", ""),
        ("csv", ["12/25/2027", "03/04/2027", "25/12/2027"], "item.w.toDate()", ""),
    ],
)
def test_a_text_that_a_python_function_has_copied_keeps_its_column(
    server, source, way, kind, cells, value, values
):
    rules = {"map": lambda item: {"id": item["id"], "w": item["v"]}}
    sent, summary = load(server, source(kind, cells), WAYS[way](server.url, value), **rules)
    assert sent == values.split()
    assert values or re.search("mixes|is ambiguous", summary.errors[0].message)


@pytest.mark.parametrize("inner", [folding, stepping])
@pytest.mark.parametrize(("locale", "numbers"), [(None, ""), ("en_US", ""), ("de_DE", "1250 4 7.25")])
def test_a_copy_that_a_function_makes_of_one_batch_is_never_read_otherwise(
    server, source, inner, locale, numbers
):
    def copies(batch):
        return [{"id": item["id"], "w": item["v"]} for item in batch.items]

    value = 'item.w.toNumber("de_DE")' if locale == "de_DE" else "item.w.toNumber()"
    sent, summary = load(
        server, source("csv", ["1.250", "4", "7,25"]), inner(server.url, copies, value), locale
    )
    assert sent == numbers.split()
    assert numbers or 'Say which with .toNumber("en_US")' in summary.errors[0].message


@pytest.mark.parametrize("kind", ["csv", "xml", "xlsx"])
@pytest.mark.parametrize(("last", "day"), [("25/12/2027", "2027-04-03"), ("12/25/2027", "2027-03-04")])
def test_a_step_reads_a_date_as_its_column_shows(server, source, kind, last, day):
    steps = [
        o.Values("V", set={"day": "item.v"}),
        o.Http("Put", url=server.url, text="={{item.id}} {{data.V.day.toDate()}}"),
    ]
    loop = o.Loop(
        "L", items=o.read(source(kind, ["03/04/2027", last])), filter='item.id == "A0"', steps=steps
    )
    assert o.Flow("f", steps=[loop]).run().errors == []
    assert [each.text for each in server.requests] == [f"=A0 {day}"]


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (["4", "1.250"], "item.v * 1"),
        (["4", "1.250"], "item.v > 5"),
        (["4", "1.250"], "#each [item] as r}}{{r.v * 1}}{{/each"),
        (["01/01/2027", "03/04/2027"], DATE),
    ],
)
def test_a_step_that_waits_for_a_reply_stops_the_run_before_the_first_write(source, cells, value):
    with Server({"id": "7"}) as server:
        first = o.Http("Add", url=server.url, text="={{item.id}}")
        second = o.Http("Put", url=server.url, text="={{data.Add.response.id}} {{" + value + "}}")
        loop = o.Loop("L", items=o.read(source("csv", cells)), steps=[first, second])
        summary = o.Flow("f", steps=[loop]).run()
    assert (server.requests, "is ambiguous" in summary.errors[0].message) == ([], True)


def test_joined_records_keep_the_columns_of_their_sides(server, source):
    join = {"key": "item.id", "sides": {"pay": {"items": o.read(source("csv", ["1.250", "4", "7,25"]))}}}
    put = o.Http("Put", url=server.url, text="={{item.pay.id}} <{{item.pay.v.toNumber()}}>")
    step = o.Loop("Each", items="batch.items", steps=[put])
    loop = o.BatchLoop("L", items=[{"id": "A0"}], join=join, steps=[step])
    assert o.Flow("f", steps=[loop]).run().errors == []
    assert [each.text for each in server.requests] == ["=A0 <1250>"]


@pytest.mark.parametrize("inner", [folding, stepping])
def test_the_members_of_a_json_array_have_one_column_in_all_records(server, write, inner):
    records = [{"days": [{"id": day, "v": day}]} for day in ("03/04/2027", "25/12/2027")]
    items = o.read(write("s.json", json.dumps(records)))
    o.Flow("f", steps=[o.Loop("L", items=items, steps=[inner(server.url, "item.days", DATE)])]).run()
    assert re.findall("<(.*?)>", "".join(each.text for each in server.requests)) == [
        "2027-04-03",
        "2027-12-25",
    ]


@pytest.mark.parametrize("type_", ["text", "number", "any"])
def test_a_subflow_reads_an_input_as_its_column_shows_and_outputs_are_plain(source, type_):
    outputs = {"n": "inputs.pay * 1", "text": "inputs.pay"}
    sub = o.Flow("sub", inputs={"pay": type_}, steps=[o.Log("Say", message=".")], outputs=outputs)
    aggregate = {"sum": {"sum": "data.Sub.n"}, "texts": {"list": "item.v"}}
    steps = [o.Call("Sub", flow=sub, inputs={"pay": "item.v"})]
    loop = o.Loop("L", items=o.read(source("csv", ["1.250", "7,25"])), steps=steps, aggregate=aggregate)
    found = o.Flow("f", steps=[loop], outputs={"sum": "data.L.sum", "texts": "data.L.texts"}).run().outputs
    assert (str(found["sum"]), set(map(type, found["texts"]))) == ("1257.25", {str})


def test_a_reply_does_not_take_the_reading_of_a_cell_with_the_same_text(source):
    with Server({"v": "03/04/2027"}) as server:
        steps = [
            o.Http("Get", method="get", url=server.url),
            o.Log("Say", message="{{data.Get.response.v.toDate()}}"),
        ]
        loop = o.Loop("L", items=o.read(source("csv", ["03/04/2027", "25/12/2027"])), steps=steps)
        assert '"03/04/2027" is ambiguous' in o.Flow("f", steps=[loop]).run().errors[0].message


def test_other_records_do_not_take_the_reading_of_the_outer_loop(server, source):
    step = folding(server.url, '["1,250", "2.5"]', "item.toNumber()")
    assert load(server, source("csv", ["1,250", "7,25"]), step)[0] == ["1250", "2.5"]


@pytest.mark.parametrize("way", ["inner step", "child's step"])
@pytest.mark.parametrize(("kind", "beside"), [("csv", "4"), ("xlsx", 2.5)])
def test_rejects_are_read_again_as_they_were(server, source, way, kind, beside):
    step = WAYS[way](server.url, NUMBER)
    server.refused.append(b"A1")
    _, first = load(server, source(kind, [beside, "1,250", "7,25"]), step, on_failure="continue")
    server.refused.clear()
    [rejects] = first.reject_files
    assert load(server, Path(rejects), step)[0] == ["1.250"]


@pytest.mark.parametrize("way", ["inner step", "child's step", "two deep"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_rejected_number_cell_comes_back_as_a_number(server, source, way, stream):
    step = WAYS[way](server.url, NUMBER)
    server.refused.append(b"<1.")
    path = source("xlsx", ["7,25", 1.125, 4, "1,250"])
    _, first = load(server, path, step, "de_DE", on_failure="continue", stream=stream)
    server.refused.clear()
    [rejects] = first.reject_files
    assert load(server, Path(rejects), step, "de_DE")[0] == ["1.125", "1.250"]


def test_a_retry_reads_as_the_first_run_did(server, source):
    path, step = source("xlsx", [2.5, "1,250", "7,25"]), WAYS["child's fold"](server.url, NUMBER)
    loop = o.BatchLoop("L", items="inputs.source.iterator()", size=2, steps=[step])
    flow = o.Flow("f", inputs={"source": {"type": "file"}}, steps=[loop])
    server.refused.append(b"<")
    first = flow.run({"source": path})
    server.refused.clear()
    server.requests.clear()
    flow.retry(first.run)
    assert re.findall(b"<(.*?)>", b"".join(each.body for each in server.requests))[:2] == [b"2.5", b"1.250"]


def test_a_rejected_text_cell_of_a_second_workbook_comes_back_as_a_text(server, source, tmp_path):
    paths = [source("xlsx", [4, 5]).rename(tmp_path / "first.xlsx"), source("xlsx", ["1.200", 1.125])]
    step = WAYS["inner fold"](server.url, 'item.v.toNumber("de_DE")')
    server.refused.append(b"<1200>")
    _, first = load(server, paths, step, on_failure="continue")
    server.refused.clear()
    [rejects] = first.reject_files
    assert load(server, Path(rejects), step)[0] == ["1200", "1.125"]


@pytest.mark.parametrize("way", ["inner step", "child's step", "two deep"])
def test_rejects_come_as_the_source_has_them_with_their_lines(server, source, way):
    server.refused.append(b"<8>")
    path = source("csv", ["5", "6", "7", "8"])
    [rejects] = load(server, path, WAYS[way](server.url, NUMBER), on_failure="continue")[1].reject_files
    [row] = csv.DictReader(Path(rejects).read_text("utf-8-sig").splitlines(), delimiter=";")
    assert (row["orchestrate_line"], row["id"], row["v"]) == ("5", "A3", "8")


@pytest.mark.parametrize(
    ("items", "value", "first", "again"),
    [
        ("batch.items", 'item.Pay.sumOf("v")', b"<2200>", "2200"),
        ("batch.first.Pay", NUMBER, b"00>", "1200 1000"),
        ("batch.first.Pay", NUMBER, b"<1200>", "1200"),
    ],
)
def test_rejects_of_a_nested_workbook_reload_with_the_same_flow(server, tmp_path, items, value, first, again):
    book = openpyxl.Workbook()
    for row in [("id", "name"), ("A", "Ann"), ("B", "Bob")]:
        book.active.append(row)
    pay = book.create_sheet("Pay")
    for row in [("id", "v"), ("A", "7,25"), ("B", "1.200"), ("B", "1.000")]:
        pay.append(row)
    book.save(tmp_path / "s.xlsx")

    def run(path):
        server.requests.clear()
        inner = stepping(server.url, items, value, on_failure="continue")
        nested = o.read(path, nest_by="id", child_sheets=["Pay"])
        loop = o.BatchLoop("L", items=nested, size=1, steps=[inner], on_failure="continue")
        return o.Flow("f", steps=[loop]).run()

    server.refused.append(first)
    [rejects] = run(tmp_path / "s.xlsx").reject_files
    server.refused.clear()
    assert run(rejects).errors == []
    assert [each.text for each in server.requests] == [f"=B <{each}>" for each in again.split()]


def test_a_rejected_row_is_not_given_with_a_record_that_the_server_holds(server, write):
    server.refused.append(b"<2>")
    steps = [o.Http("Head", url=server.url, text="={{item.id}}"), stepping(server.url, "item.rows", NUMBER)]
    items = o.read(write("s.csv", "id,v\nA,1\nA,2\n"), nest_by="id")
    [rejects] = o.Flow("f", steps=[o.Loop("L", items=items, steps=steps)]).run().reject_files
    [row] = json.loads(Path(rejects).read_text())
    assert ("line 3" in row["orchestrate_reason"], row["v"]) == (True, "2")


def saying(url, value):
    return o.Http("Put", url=url, text="=<{{" + value + "}}>")


def sent_by(server, loop):
    assert o.Flow("f", steps=[loop]).run().errors == []
    return sorted(re.findall("<(.*?)>", "".join(each.text for each in server.requests)))


SETTLED = [
    (["03/04/2027", "12/25/2027"], ".toDate()", ["2027-03-04", "2027-12-25"]),
    (["1,200", "7.25"], ".toNumber()", ["1200", "7.25"]),
    (["1.200", "7,25"], ".toNumber()", ["1200", "7.25"]),
]


@pytest.mark.parametrize(("cells", "convert", "meant"), SETTLED)
@pytest.mark.parametrize("key", ["batch.key[1]", "batch.second", "data.L.batch.second"])
@pytest.mark.parametrize("where", ["header", "step", "inner loop"])
def test_a_groups_key_is_read_as_its_column_shows(server, source, cells, convert, meant, key, where):
    options = {"steps": [saying(server.url, key + convert)]}
    if where == "inner loop":
        options = {"steps": [o.Loop("Each", items="[1]", **options)]}
    elif where == "header":
        fold = {
            "format": "text",
            "header": "<{{" + key.removeprefix("data.L.") + convert + "}}>",
            "item": "{{item.id}}",
        }
        options = {"fold": fold, "steps": [o.Http("Put", url=server.url, body="batch")]}
    rules = ["item.id.lowerCase()", {"value": "item.v", "name": "second"}]
    items = o.read(source("csv", cells))
    loop = o.BatchLoop("L", items=items, group_by=rules, keep_together="item.id", size=9, **options)
    assert sent_by(server, loop) == meant


@pytest.mark.parametrize(("cells", "convert", "meant"), SETTLED)
@pytest.mark.parametrize("joined", ['(item.v + " ")', 's" ${item.v}"'])
def test_a_text_keeps_its_column_when_it_is_joined(server, source, cells, convert, meant, joined):
    loop = o.Loop("L", items=o.read(source("csv", cells)), steps=[saying(server.url, joined + convert)])
    assert sent_by(server, loop) == meant


COPIES = [
    (o.Template("T", text='{"w": {{item.v}} }'), 'data.T.message.stringAtJsonPath("$.w")'),
    (o.Template("T", text="<r><w>{{item.v}}</w></r>"), "data.T.message.w"),
    (o.Template("T", text="{{item.v}}"), "data.T.message.toString()"),
    (o.Python("T", function=lambda item: {"w": item["v"].strip()}, effect="none"), "data.T.w"),
]


@pytest.mark.parametrize(("cells", "convert", "meant"), SETTLED[:2])
@pytest.mark.parametrize(("step", "copy"), COPIES)
@pytest.mark.parametrize("only_computes", [False, True])
def test_a_steps_copy_of_a_field_keeps_its_column(
    server, source, cells, convert, meant, step, copy, only_computes
):
    items = o.read(source("csv", cells))
    if only_computes:
        loop = o.Loop("L", items=items, steps=[step], aggregate={"all": {"list": copy + convert}})
        assert [
            *map(str, o.Flow("f", steps=[loop], outputs={"all": "data.L.all"}).run().outputs["all"])
        ] == meant
    else:
        assert (
            sent_by(server, o.Loop("L", items=items, steps=[step, saying(server.url, copy + convert)]))
            == meant
        )


def test_a_calculated_text_is_not_taken_for_a_copy(server, source):
    tonnes = o.Template("T", text="{{item.v / 1000}}")
    steps = [tonnes, saying(server.url, "data.T.message.toNumber()")]
    summary = o.Flow(
        "f", steps=[o.Loop("L", items=o.read(source("csv", ["1.125", "7,5"])), steps=steps)]
    ).run()
    assert (server.requests, '"1.125" is ambiguous' in summary.errors[0].message) == ([], True)


def test_a_copy_of_either_of_two_columns_that_disagree_stops_the_run(server, write):
    items = o.read(write("s.csv", "w,v\n03/04/2027,03/04/2027\n25/12/2027,12/25/2027\n"))
    step, copy = COPIES[-1]
    loop = o.Loop("L", items=items, steps=[step, saying(server.url, copy + ".toDate()")])
    assert "is ambiguous" in o.Flow("f", steps=[loop]).run().errors[0].message


WAITING = {
    "fold": lambda url, **more: folding(url, "batch.items", f"data.Add.response.id}}}}:{{{{{NUMBER}", **more),
    "when": lambda url, **more: stepping(
        url, "batch.items", NUMBER, when='data.Add.response.id == "7"', **more
    ),
    "group": lambda url, **more: o.Group(
        "G", when='data.Add.response.id == "7"', steps=[folding(url, "batch.items", NUMBER, **more)]
    ),
}


@pytest.mark.parametrize("way", WAITING)
def test_an_inner_loop_that_waits_for_a_reply_stops_the_run_before_the_first_write(source, way):
    def run(cells, **options):
        steps = [
            o.Http("Add", url=server.url, text="={{batch.first.id}}"),
            WAITING[way](server.url, **options),
        ]
        loop = o.BatchLoop("L", items=o.read(source("csv", cells)), size=1, steps=steps)
        return o.Flow("f", steps=[loop]).run()

    with Server({"id": "7"}) as server:
        assert ("is ambiguous" in run(["4", "1.200"]).errors[0].message, server.requests) == (True, [])
        assert run(["4", "1.200", "7,25"]).errors == []
        assert "1200>" in server.requests[3].text
