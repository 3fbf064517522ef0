"""A text such as 1.200 that an aggregate or a step has copied is read as the column that it came from."""

import re

import pytest
from openpyxl import Workbook
from servers import Server

import orchestrate as o

# Only the second record settles its columns, and the flows leave that one out.
GERMAN = "id;amount;day\nA;1.200;03/04/2027\nB;850,50;25/12/2027\nC;1,125;01/02/2027\nD;7,5;13/02/2027\n"
AMERICAN = 'id,amount,day\nA,"1,200",03/04/2027\nB,850.50,12/25/2027\nC,1.125,01/02/2027\nD,7.5,02/13/2027\n'
AS_GERMAN, AS_AMERICAN = ["1200 2027-04-03", "1.125 2027-02-01"], ["1200 2027-03-04", "1.125 2027-01-02"]
FIELDS = "item.amount", "item.day"
ROW = o.Template("T", text='{"amount": {{item.amount}}, "day": {{item.day}}, "n": {{item.id.upperCase()}} }')
CELLS = {"id": "item.id.length() * 1.200", "amount": "item.amount.trim()", "day": 'item.day.orElse("")'}
GATHERED = {  # The steps, the aggregate, the later loop's items and what that reads.
    "json": ([], {"json": "item"}, '.iterator("$")', FIELDS),
    "path": ([], {"json": "item"}, '.iterator("$")', ('item.stringAtJsonPath("$.amount")', "item.day")),
    "xml": ([], {"xml": "item"}, '.iterator("/*/*")', FIELDS),
    "csv": ([], {"csv": CELLS}, ".iterator()", FIELDS),
    "records": ([], {"list": "item"}, "", FIELDS),
    "lists": ([], {"list": "[item.amount, item.day]"}, "", ("item[0]", "item[1]")),
    "template": ([ROW], {"json": "data.T.message"}, '.iterator("$")', FIELDS),
    "values": (
        [o.Values("V", set={"a": "item.amount"})],
        {"csv": {"amount": "data.V.a", "day": "item.day"}},
        ".iterator()",
        FIELDS,
    ),
}


@pytest.fixture
def server():
    with Server({"day": "03/04/2027", "amount": "1.200"}) as server:
        yield server


def sent_by(server, *steps, **options):
    """What was sent, or else the error."""
    server.requests.clear()
    summary = o.Flow("f", steps=list(steps), **options).run()
    sent = re.findall("<(.*?)>", "".join(each.text for each in server.requests))
    assert not (sent and summary.errors)
    return sent or summary.errors[0].message


def put(server, amount, day):
    return o.Http("Put", url=server.url, text=f"=<{{{{{amount}.toNumber()}}}} {{{{{day}.toDate()}}}}>")


def later(server, where, items, amount, day):
    if where == "step":
        return o.Loop("M", items=items, steps=[put(server, amount, day)])
    fold = {"format": "text", "item": put(server, amount, day).text}
    return o.BatchLoop("M", items=items, fold=fold, steps=[o.Http("Put", url=server.url, body="batch")])


def gathering(path, aggregate, steps=(), keep='item.id == "A" || item.id == "C"'):
    items = path if isinstance(path, list) else o.read(path)
    return o.Loop("L", items=items, filter=keep, steps=list(steps), aggregate={"all": aggregate})


@pytest.mark.parametrize("where", ["step", "fold"])
@pytest.mark.parametrize("way", GATHERED)
@pytest.mark.parametrize(("content", "meant"), [(GERMAN, AS_GERMAN), (AMERICAN, AS_AMERICAN)])
def test_a_later_loop_reads_an_aggregate_as_its_source(server, write, content, meant, way, where):
    steps, aggregate, items, fields = GATHERED[way]
    first = gathering(write("s.csv", content), aggregate, steps)
    assert sent_by(server, first, later(server, where, "data.L.all" + items, *fields)) == meant


@pytest.mark.parametrize("where", ["step", "fold"])
@pytest.mark.parametrize("way", ["json", "csv", "lists"])
def test_a_decimal_comma_beside_a_copy_is_no_mixture(server, write, way, where):
    steps, aggregate, items, fields = GATHERED[way]
    first = gathering(write("s.csv", GERMAN), aggregate, steps, keep='item.id < "C"')
    second = later(server, where, "data.L.all" + items, *fields)
    assert sent_by(server, first, second) == ["1200 2027-04-03", "850.50 2027-12-25"]


@pytest.mark.parametrize("where", ["step", "fold"])
@pytest.mark.parametrize("way", GATHERED)
def test_a_copy_of_a_column_that_shows_nothing_stays_ambiguous(server, write, way, where):
    steps, aggregate, items, fields = GATHERED[way]
    first = gathering(write("s.csv", "id;amount;day\nA;1.200;13/04/2027\nB;7;\n"), aggregate, steps)
    second = later(server, where, "data.L.all" + items, *fields)
    assert '"1.200" is ambiguous' in sent_by(server, first, second)


@pytest.mark.parametrize("where", ["step", "fold"])
def test_a_copied_number_cell_takes_no_locale(server, tmp_path, where):
    book = Workbook()
    for row in [("id", "amount", "day"), ("A", 1.125, "13/04/2027")]:
        book.active.append(row)
    book.save(tmp_path / "s.xlsx")
    first = gathering(tmp_path / "s.xlsx", {"csv": CELLS})
    second = later(server, where, "data.L.all.iterator()", *FIELDS)
    assert sent_by(server, first, second, locale="de_DE") == ["1.125 2027-04-13"]


@pytest.mark.parametrize(
    ("aggregate", "day"),
    [
        ({"list": "item.day"}, "data.L.all[0]"),
        ({"map": "item.day", "key": "item.id"}, "data.L.all.A"),
        ({"list": "item"}, "data.L.all[0].day"),
        ({"json": "item"}, 'data.L.all.stringAtJsonPath("$[0].day")'),
    ],
)
@pytest.mark.parametrize("from_python", [False, True])
def test_a_step_reads_an_aggregate_as_its_source(server, write, aggregate, day, from_python):
    rows = [{"id": "A", "day": "03/04/2027"}, {"id": "B", "day": "25/12/2027"}]
    first = gathering(rows if from_python else write("s.csv", GERMAN), aggregate)
    assert sent_by(server, first, put(server, '"1"', day)) == ["1 2027-04-03"]


def test_python_code_gets_plain_texts(write):
    seen = []
    steps = [
        gathering(write("s.csv", GERMAN), {"list": "[item.day]"}),
        o.Python("P", function=lambda data: seen.append(data["L"]["all"][0][0]), effect="none"),
        o.Loop("M", items="data.L.all", filter=lambda item: not seen.append(item[0])),
    ]
    summary = o.Flow("f", steps=steps, outputs={"all": "data.L.all", "one": "[data.L.all[0][0]]"}).run()
    assert (len(seen), {*map(type, [*seen, *summary.outputs["all"][0], *summary.outputs["one"]])}) == (
        3,
        {str},
    )


@pytest.mark.parametrize(
    "aggregate", [{"json": "item"}, {"csv": {"id": "item.id", "w": "item.w", "v": "item.v"}}]
)
def test_two_columns_with_the_same_digits_are_told_apart_by_name(server, write, aggregate):
    path = write("s.csv", "id,w,v\nA,03/04/2027,03/04/2027\nB,25/12/2027,12/25/2027\n")
    say = o.Http("Put", url=server.url, text="=<{{item.w.toDate()}} {{item.v.toDate()}}>")
    second = o.Loop("M", items="data.L.all.iterator()", steps=[say])
    assert sent_by(server, gathering(path, aggregate), second) == ["2027-04-03 2027-03-04"]


GET = "data.Get.response.day"
NO_COPIES = {
    "a reply in a template": (
        o.Template("T", text='{"a": {{item.day}}, "b": {{' + GET + "}} }"),
        "message.b",
    ),
    "a literal in a template": (o.Template("T", text='{"a": {{item.day}}, "b": "03/04/2027"}'), "message.b"),
    "three holes": (o.Template("T", text='{"a": {{item.day}}, "b": "{{"03"}}/{{"04"}}/2027"}'), "message.b"),
    "a reply in a function": (
        o.Python("T", function=lambda item, data: {"b": data["Get"]["response"]["day"]}, effect="none"),
        "b",
    ),
}


@pytest.mark.parametrize("way", NO_COPIES)
@pytest.mark.parametrize("is_gathered", [False, True])
def test_the_same_digits_from_elsewhere_are_not_taken_for_a_copy(server, write, way, is_gathered):
    step, output = NO_COPIES[way]
    steps = [o.Http("Get", method="get", url=server.url), step]
    path = write("s.csv", "id;day\nA;03/04/2027\nB;25/12/2027\n")
    if is_gathered:
        first = gathering(path, {"json": "data.T.message" if "message" in output else "data.T.result"}, steps)
        flow = [first, later(server, "step", "data.L.all.iterator()", '"1"', "item.b")]
    else:
        flow = [gathering(path, "count", [*steps, put(server, '"1"', f"data.T.{output}")])]
    assert '"03/04/2027" is ambiguous' in sent_by(server, *flow)


@pytest.mark.parametrize("where", ["step", "fold"])
def test_a_calculated_column_is_not_taken_for_a_copy(server, write, where):
    cells = {"amount": "item.amount", "tonnes": "item.amount * 0.001", "day": "item.day"}
    first = gathering(write("s.csv", GERMAN), {"csv": cells}, keep='item.id == "A"')
    second = later(server, where, "data.L.all.iterator()", "item.tonnes", "item.day")
    assert '"1.200" is ambiguous' in sent_by(server, first, second)


@pytest.mark.parametrize(
    ("step", "output"),
    [
        (ROW, "data.T.message."),
        (o.Python("T", function=lambda item: {**item}, effect="none"), "data.T."),
        (
            o.Python("T", function=lambda item, data: {"r": [dict(item)]}, effect="none"),
            "data.T.result.r[0].",
        ),
    ],
)
def test_a_steps_copy_of_a_grouped_number_keeps_its_column(server, write, step, output):
    steps = [step, put(server, output + "amount", output + "day")]
    assert sent_by(server, gathering(write("s.csv", GERMAN), "count", steps)) == AS_GERMAN


def test_a_number_that_a_function_has_calculated_is_not_taken_for_a_copy(server, write):
    def tonnes(item):
        return f"{int(item['amount'].replace('.', '')) / 1000:.3f}"

    steps = [o.Python("T", function=tonnes, effect="none"), put(server, "data.T.result", "item.day")]
    first = gathering(write("s.csv", GERMAN), "count", steps, keep='item.id == "A"')
    assert '"1.200" is ambiguous' in sent_by(server, first)


@pytest.mark.parametrize("where", ["step", "fold"])
def test_a_dict_inside_a_dict_has_one_column_in_all_records(server, where):
    rows = [{"lines": [{"day": day}]} for day in ("03/04/2027", "25/12/2027")]
    loop = o.Loop("L", items=rows, steps=[later(server, where, "item.lines", '"1"', "item.day")])
    assert sent_by(server, loop) == ["1 2027-04-03", "1 2027-12-25"]


def renamed(item):
    return {"id": item["id"], "w": item["amount"], "d": item["day"]}


def folding(server, items, amount, day, **options):
    fold = {"format": "text", "item": put(server, amount, day).text}
    steps = [o.Http("Put", url=server.url, body="batch")]
    return o.BatchLoop("M", items=items, fold=fold, steps=steps, **options)


def beside(server, main, german, way):
    """Steps that read the German file's first record in a fold over the other file."""
    join = {"key": "item.id", "sides": {"de": {"items": o.read(german)}}}
    if way == "lookup":
        first = gathering(german, {"map": "item", "key": "item.id"})
        return [
            first,
            folding(server, o.read(main), *(f"data.L.all[item.id].{f}" for f in ("amount", "day"))),
        ]
    if way == "row":
        return [folding(server, o.read(main), *(f"inputs.de.row(item.n).{f}" for f in ("amount", "day")))]
    if way == "either side":
        either = (
            f'(if (item.primary.id == "") item.primary.{f} else item.de.{f})' for f in ("amount", "day")
        )
        return [folding(server, o.read(main), *either, join=join)]
    if way == "gathered side":
        join["sides"]["de"]["items"] = "data.L.all"
        first = gathering(german, {"list": "item"})
        return [first, folding(server, o.read(main), "item.de.amount", "item.de.day", join=join)]
    if way == "inner join":
        join["sides"] = {"us": {"items": o.read(main)}}
        inner = folding(server, "batch.items", "item.primary.amount", "item.primary.day.trim()", join=join)
        return [o.BatchLoop("L", items=o.read(german), filter='item.id == "A"', steps=[inner])]
    join["sides"]["de"]["multiple"] = "all"
    return [folding(server, o.read(main), "item.de[0].amount", 'item.de[0].day.orElse("")', join=join)]


@pytest.mark.parametrize(
    "way", ["lookup", "row", "either side", "gathered side", "inner join", "first match"]
)
def test_a_text_from_another_file_is_not_read_as_the_loops_own(server, write, way):
    main = write("us.csv", "id,n,amount,day\nA,0,2.5,12/25/2027\n")

    def sent(content):
        german = write("de.csv", content)
        inputs = {"de": {"type": "file", "default": str(german)}}
        return sent_by(server, *beside(server, main, german, way), inputs=inputs)

    assert sent(GERMAN) == AS_GERMAN[:1]
    assert '"1.200" is ambiguous' in sent("id;amount;day\nA;1.200;13/04/2027\nB;7;\n")


@pytest.mark.parametrize("stream", [False, True])
def test_a_step_reads_a_mapped_column_with_the_records_that_were_left_out(server, write, stream):
    options = {"map": renamed, "filter": 'item.id == "A"', "stream": stream}
    loop = o.Loop(
        "L", items=o.read(write("s.csv", GERMAN)), steps=[put(server, "item.w", "item.d")], **options
    )
    assert sent_by(server, loop) == AS_GERMAN[:1]


def test_a_mapped_text_is_not_held_against_its_own_copy(server, write):
    items = o.read(write("s.csv", "id;amount;day\nA;1.200;13/04/2027\n"))
    first = o.Loop("L", items=items, map=renamed, aggregate={"all": {"json": "item"}})
    second = later(server, "step", 'data.L.all.iterator("$")', "item.w", "item.d")
    assert sent_by(server, first, second, locale="de_DE") == ["1200 2027-04-13"]


def test_a_looked_up_text_can_be_a_groups_key(server, write):
    say = o.Http("Put", url=server.url, text="=<{{batch.key}}>")
    loop = o.BatchLoop("L", items=[{"n": 0}], group_by="inputs.de.row(item.n).amount", steps=[say])
    inputs = {"de": {"type": "file", "default": str(write("de.csv", GERMAN))}}
    assert sent_by(server, loop, inputs=inputs) == ["1.200"]


def rows_of(inputs):
    return [dict(row) for row in inputs["de"].records()]


@pytest.mark.parametrize("way", ["toJson", "step", "items", "map"])
def test_a_table_that_no_loop_reads_still_counts(server, write, way):
    made = {
        "toJson": [folding(server, 'inputs.de.toJson().iterator("$")', *FIELDS)],
        "step": [o.Python("P", function=rows_of, effect="none"), folding(server, "data.P.result", *FIELDS)],
        "items": [folding(server, rows_of, *FIELDS)],
        "map": [
            o.Loop(
                "L",
                items=[{"n": 0}],
                map="[inputs.de.row(item.n).amount]",
                steps=[put(server, "item[0]", '"2027-04-03"')],
            )
        ],
    }
    inputs = {"de": {"type": "file", "default": str(write("de.csv", "amount;day\n1.200;13/04/2027\n"))}}
    assert '"1.200" is ambiguous' in sent_by(server, *made[way], inputs=inputs)


def test_a_table_keeps_its_columns_as_json(server, write):
    inputs = {"de": {"type": "file", "default": str(write("de.csv", GERMAN))}}
    loop = folding(server, 'inputs.de.toJson().iterator("$")', *FIELDS, filter='item.id == "A"')
    assert sent_by(server, loop, inputs=inputs) == AS_GERMAN[:1]


def test_a_groups_key_keeps_its_column_in_an_aggregate(server, write):
    cells = {"amount": "batch.pay", "day": "batch.first.day"}
    options = {"group_by": [{"value": "item.amount", "name": "pay"}], "aggregate": {"all": {"csv": cells}}}
    first = o.BatchLoop("L", items=o.read(write("s.csv", GERMAN)), filter='item.id == "A"', **options)
    assert sent_by(server, first, folding(server, "data.L.all.iterator()", *FIELDS)) == AS_GERMAN[:1]


def test_a_negative_amount_with_its_currency_is_no_formula(server, write):
    path = write("s.csv", "id;amount;day\nA;-1.200 €;13/04/2027\nB;7,5 €;\n")
    second = folding(server, "data.L.all.iterator()", *FIELDS)
    assert sent_by(server, gathering(path, {"csv": CELLS}), second) == ["-1200 2027-04-13"]
