import io
import json
import re
import zipfile

import pytest
from exports import builder as b
from exports.builder import E

WEIGHTS = [
    ("north", "4"),
    ("south", "9.50"),
    ("north", "2"),
    ("east", "7"),
    ("south", "2.00"),
    ("north", "5"),
]
PARCELS = "".join(f"\r\n  <Parcel><To>{to}</To><Kg>{kg}</Kg></Parcel>" for to, kg in WEIGHTS)
DEPOT = b.template("Depot", f"<Depot>{PARCELS}\r\n</Depot>")
ITEMS = 'data.Depot.message.iterator("/Depot/Parcel")'
KG = 'data.Load.item.numberAtXPath("/Parcel/Kg")'
DAY = b.xml_fold("day", "data.Load.batch", "<Day>", "</Day>")


def batched(strategy, **more):
    return b.export(
        "Main",
        DEPOT,
        b.batch_loop("Load", ITEMS, strategy, folds=[DAY], **more),
        b.store("day.xml", "data.Load.day"),
    )


def weights(ran):
    return [re.findall("<Kg>(.*?)<", batch) for batch in ran.text("day.xml").split("<Batch>")[1:]]


def test_size_cuts_runs_and_leaves_the_last_short(run):
    ran = run(batched(b.by_size(4)))
    assert weights(ran) == [["4", "9.50", "2", "7"], ["2.00", "5"]]
    assert ran.text("day.xml").startswith("<Day><Batch><Parcel>")


def test_no_strategy_makes_one_batch(run):
    assert run(batched(None)).sizes("Load") == [6]


@pytest.mark.parametrize(
    ("mode", "keep", "sizes", "dropped"),
    [
        ("AT", False, [2, 2], 2),
        ("AT", True, [2, 2, 2], 0),
        ("AFTER", False, [2, 1], 3),
        ("AFTER", True, [3, 2, 1], 0),
    ],
)
def test_leading_items_are_dropped_as_workday_drops_them_and_counted(run, mode, keep, sizes, dropped):
    ran = run(batched(b.by_condition(f"{KG}.equals(2)", mode, keep)))
    assert (ran.sizes("Load"), ran.summary.loop("Load").dropped) == (sizes, dropped)


def test_a_filter_comes_before_the_cut_and_a_sort_inside_each_batch(run):
    heaviest_first = b.record("SortedBy", value=E(KG), descending=True)
    ran = run(batched(b.by_size(2), filter=b.some(E(f"{KG} > 2")), sorts=[heaviest_first]))
    assert (weights(ran), ran.summary.loop("Load").filtered) == ([["9.50", "4"], ["7", "5"]], 2)


def test_a_group_gives_its_key_to_the_body_even_under_a_name_that_batches_use(run):
    line = (
        '<To>\\\\\r\n\t{{! a "note }}{{data.Load.key}}={{data.Load.batch.numbersAtXPath("//Kg").sum()}}</To>'
    )
    groups = b.by_group(key='data.Load.item.stringAtXPath("/Parcel/To")')
    folds = [b.xml_fold("all", "data.Line.message", "<All>", "</All>", includeXmlDeclaration=True)]
    loop = b.batch_loop("Load", ITEMS, groups, [b.template("Line", line)], folds)
    ran = run(b.export("Main", DEPOT, loop, b.store("all.xml", "data.Load.all")))
    assert ran.text("all.xml").endswith("?><All><To>east=7</To><To>north=11</To><To>south=11.50</To></All>")


def test_a_batch_can_be_folded_from_interpolated_text(run):
    source = 's"${"<W>"}${data.Load.item.stringAtXPath("/Parcel/Kg")}${"</W>"}".asXML()'
    ran = run(batched(b.by_size(5), batch=b.xml_fold("batch", source, "<B>", "</B>")))
    assert ran.text("day.xml").endswith("<W>2.00</W></B><B><W>5</W></B></Day>")


def test_an_inner_batch_loop_still_reads_the_outer_batch(run):
    both = 's"${data.Load.batch.countItemsAtXPath("//Kg")}${"/"}${data.Van.batch.countItemsAtXPath("//Kg")}"'
    inner = b.batch_loop(
        "Van", 'data.Load.batch.iterator("/*/*")', b.by_size(3), folds=[b.text_fold("t", both, " ")]
    )
    outer = b.batch_loop("Load", ITEMS, b.by_size(4), [inner], [b.text_fold("t", "data.Van.t", " ")])
    assert run(b.export("Main", DEPOT, outer, b.store("t.txt", "data.Load.t"))).text("t.txt") == "4/3 4/1 2/2"


def test_rows_of_unequal_length_batch_as_csv(run):
    said = 's"${data.Tabs.batch.row(0).toStringList().get(1)}${data.Tabs.batch.row(1).toString}"'
    rows = b.template("Rows", 'TAB,first,1\na,"b,c"\nTAB,second,2\nd,e,f,g\nh', "text/csv")
    loop = b.batch_loop(
        "Tabs",
        "data.Rows.message.iterator()",
        b.by_condition('data.Tabs.item.columnValueAtIndex(0).equals("TAB")', "AT", True),
        folds=[b.text_fold("t", said)],
        batch=b.fold("Csv", "batch", 'data("Tabs", "item").toStringList()'),
    )
    ran = run(b.export("Main", rows, loop, b.store("t.txt", "data.Tabs.t")))
    assert ran.text("t.txt") == 'firsta,"b,c"\nsecondd,e,f,g'


def test_every_kind_of_fold_gathers_its_passes(run):
    to, number = 'data.Load.item.stringAtXPath("/*/To")', "data.Load.itemNumber"
    folds = [
        b.fold("Count", "light", when=f"{KG} < 5"),
        b.fold("Sum", "total", KG),
        b.fold("Max", "most", KG),
        b.fold("Boolean", "heavy", f"{KG} > 9"),
        b.fold("Number", "numbers", number),
        b.fold("String", "towns", to, when="data.Load.isFirst"),
        b.fold("Json", "json", f's"${{{number}}},0".asJSON()', when=f"{number} < 3"),
        b.fold("StringMap", "map", key=E(f"{number}.toString()"), value=E(to)),
        b.fold("Csv", "csv", f'List.stringList({to}, "=1")'),
        b.fold(
            "FormattedCsv",
            "table",
            csvFormatRef="k",
            values={"Kg": b.some(E(KG)), "To": b.some(E(to)), "No": None},
        ),
        b.fold("ZipArchive", "zip", "data.Load.item", path=E(f's"p/${{{number}}}.xml"')),
        b.xml_fold("picked", "data.Load.item", "<T>", "</T>", xpath="/Parcel/To", when="data.Load.isFirst"),
    ]
    columns = [
        b.record("CsvColumn", index=at, columnName=name) for at, name in ((1, "Kg"), (0, "To"), (2, "No"))
    ]
    format = b.record("CsvFormat", hasHeader=True, columns=columns, separator=";", quoteChar='"')
    said = (
        '{{data.Load.light}} {{data.Load.total}} {{data.Load.numbers.mkString("")}} '
        "{{data.Load.towns.get(0)}} {{data.Load.json}} {{data.Load.most}} {{data.Load.heavy.or()}} "
        '{{data.Load.map.get("4")}} {{data.Load.csv.countRows()}} {{data.Load.picked}}'
    )
    stores = [b.store(f"{name}.bin", f"data.Load.{name}") for name in ("csv", "table", "zip")]
    steps = [DEPOT, b.loop("Load", ITEMS, folds=folds), b.template("Said", said, "text/plain"), *stores]
    ran = run(b.export("Main", *steps, b.store("said.txt", "data.Said.message"), csvFormats={"k": format}))
    assert ran.text("said.txt") == "3 29.50 123456 north [1,0,2,0] 9.50 true east 6 <T><To>north</To></T>"
    assert ran.text("csv.bin").startswith("north,'=1\nsouth,'=1\n")
    assert ran.text("table.bin").startswith("To;Kg;No\nnorth;4;\n")
    assert b"east" in zipfile.ZipFile(io.BytesIO(ran.documents["zip.bin"])).read("p/4.xml")


def test_fragments_take_on_the_namespaces_of_a_header(run):
    cell = b.template("Cell", '<?xml version="1.0"?><x:c>{{data.Each.item}}</x:c>')
    row = b.xml_fold("row", "data.Cell.message", '<x:r xmlns:x="urn:x">', "</x:r>")
    ran = run(
        b.export("Main", b.loop("Each", "range(1, 3)", [cell], [row]), b.store("r.xml", "data.Each.row"))
    )
    assert ran.text("r.xml") == '<x:r xmlns:x="urn:x"><x:c>1</x:c><x:c>2</x:c></x:r>'


def test_an_early_stop_keeps_its_pass(run):
    stop = b.some(b.node("EarlyStopCondition", "Stop", earlyStopCondition=E("data.Each.item == 3")))
    loop = b.loop("Each", "range(1, 9)", folds=[b.fold("Count", "n")], earlyStopCondition=stop)
    ran = run(b.export("Main", loop, b.store("n.txt", 's"${data.Each.n} ${data.Each.didStopEarly}"')))
    assert ran.text("n.txt") == "3 true"


def test_a_loop_that_may_not_be_empty_fails_without_items(run):
    loop = b.loop("Each", "range(1, 1)", folds=[b.fold("Count", "n")], fail_on_empty=True)
    assert run(b.export("Main", loop, b.store("n.txt", '"done"')), status="invalid").documents == {}


def test_a_handler_on_the_body_acts_for_each_pass(run):
    body = [b.check("Odd", "data.Each.item != 2"), b.values("Twice", {"n": "data.Each.item * 2"})]
    on_pass = b.handler(
        "ConditionalOutputs", b.store("why.txt", "data._group_Each.processingError.locationId()")
    )
    kept = b.text_fold("kept", "data.Twice.n", ",", when='data("_group_Each", "isSuccess")')
    ran = run(
        b.export(
            "Main",
            b.loop("Each", "range(1, 4)", body, [kept], on_pass),
            b.store("kept.txt", "data.Each.kept"),
        )
    )
    assert ran.documents == {"why.txt": b"Odd", "kept.txt": b"2,6"}


def test_the_oldest_loops_hold_their_steps_without_a_group(run):
    loop = b.node(
        "Loop",
        "Each",
        inputData=E("range(7, 8)"),
        nodes=[b.store("n.txt", 'data("Each", "item").toString()')],
    )
    assert run(b.export("Main", loop)).documents == {"n.txt": b"7"}


def joined(folds, **rules):
    towns = b.template("Towns", "west,W\r\nsouth,S\r\neast,E", "text/csv")
    primary = "town", "data.Towns.message.iterator()", "data.Match.town.columnValueAtIndex(0)"
    side = "parcel", ITEMS, 'data("Match", "parcel").stringAtXPath("/*/To")'
    return b.export(
        "Main",
        DEPOT,
        towns,
        b.join_loop("Match", primary, side, folds=folds, **rules),
        b.store("t.txt", "data.Match.t"),
    )


@pytest.mark.parametrize(
    ("multiple", "expected"),
    [
        (None, "S,9.50\nE,7\n"),
        (b.Tagged("MultipleMatchesRule", "USE_FIRST"), "S,9.50\nE,7\n"),
        (b.record("UseLast"), "S,2.00\nE,7\n"),
    ],
)
def test_a_join_skips_and_counts_what_has_no_match(run, multiple, expected):
    cells = 'List.stringList(data.Match.town.columnValueAtIndex(1), data.Match.parcel.stringAtXPath("/*/Kg"))'
    ran = run(joined([b.fold("Csv", "t", cells)], multiple=multiple))
    assert (ran.text("t.txt"), ran.summary.loop("Match").dropped) == (expected, 1)


def test_alternate_processing_tests_for_a_match(run):
    kg = b.record("JoinedValue", outputName="kg", value=E('data.Match.parcel.numberAtXPath("/*/Kg")'))
    fold = b.fold(
        "Json", "t", '(if (isDataDefined("Match", "parcel")) data.Match.kg else 0).toString().asJSON()'
    )
    ran = run(joined([fold], missing="ALTERNATE_PROCESSING", joined_values=[kg]))
    assert json.loads(ran.text("t.txt")) == [0, 9.5, 7]


def test_a_subflow_takes_a_batch_of_rows_apart_for_an_archive(run, write):
    cell = b.template("Cell", "<c>{{data.Cells.item}}</c>")
    cells = b.loop(
        "Cells",
        "data.Rows.item.toStringList().iterator()",
        [cell],
        [b.xml_fold("row", "data.Cell.message", "<r>", "</r>")],
    )
    header = '<Tab name="{{data.start.rows.row(0).columnValueAtIndex(1)}}"><s xmlns="urn:s">'
    rows = b.loop(
        "Rows",
        "data.start.rows.rows(1)",
        [cells],
        [b.xml_fold("tab", "data.Cells.row", header, "</s></Tab>")],
    )
    write("Tab.suborchestration", b.subflow("Tab", {"rows": None}, {"tab": "data.Rows.tab"}, rows))
    entry = b.fold(
        "ZipArchive",
        "zip",
        'data.One.tab.fragmentAtXPath("/*/*")',
        path=E('data.One.tab.stringAtXPath("/*/@name")'),
    )
    tabs = b.batch_loop(
        "Tabs",
        "data.All.message.iterator()",
        b.by_condition('data.Tabs.item.columnValueAtIndex(0) == "TAB"', "AT", True),
        [b.call("One", "Tab", rows="data.Tabs.batch")],
        [entry],
        b.fold("Csv", "batch", "data.Tabs.item.toStringList()"),
    )
    source = b.template("All", 'TAB,a,1,2\nx,"y""z"\nTAB,b,1,2\nTotal\n', "text/csv")
    ran = run(b.export("Main", source, tabs, b.store("all.zip", "data.Tabs.zip")))
    archive = zipfile.ZipFile(io.BytesIO(ran.documents["all.zip"]))
    assert archive.read("a") == b'<s xmlns="urn:s"><r><c>x</c><c>y"z</c></r></s>'
    assert archive.read("b") == b'<s xmlns="urn:s"><r><c>Total</c></r></s>'


def test_failed_validations_can_be_looped_over(run):
    rule = b.record(
        "ValidationCheck", name="Paid", severity="ERROR", expression=E("false"), summary=E('"No."')
    )
    said = b.text_fold("t", 's"${data.Each.item.name} ${data.Each.item.summary()}"')
    each = b.loop("Each", 'data("V", "failedValidations")', folds=[said])
    ran = run(
        b.export("Main", b.node("Validate", "V", validations=[rule]), each, b.store("t.txt", "data.Each.t"))
    )
    assert ran.text("t.txt") == "Paid No."


@pytest.mark.parametrize(
    ("document", "arguments", "pages"),
    [
        ('"[1,2,3]".asJSON()', '"$[*]", 2', ["[1,2]", "[3]"]),
        (
            '("<a><p/><q/><r/></a>").asXML()',
            '"/a/*", 1 + 1, "<b>", "</b>"',
            ["<b><p/><q/></b>", "<b><r/></b>"],
        ),
        (
            '"<a><p/><q/><r/></a>".asXML()',
            '"/a/*", 2, "<b xmlns=\'b\'>", "</b>"',
            ["<b xmlns='b'><p/><q/></b>", "<b xmlns='b'><r/></b>"],
        ),
    ],
)
def test_a_loop_over_so_many_matches_at_a_time_counts_each_match(run, document, arguments, pages):
    line = 's"${data.L.itemNumber} ${data.L.isFirst} ${data.L.isLast} ${data.L.item}"'
    loop = b.loop("L", f"{document}.iterator({arguments})", folds=[b.text_fold("all", line)])
    ran = run(b.export("Main", loop, b.store("a.txt", "data.L.all")))
    assert ran.text("a.txt").splitlines() == [f"1 true false {pages[0]}", f"2 false true {pages[1]}"]
    assert ran.summary.loop("L").read == 3


def test_the_fragments_of_a_batch_take_on_its_headers_namespace(run):
    batch = b.xml_fold("batch", "data.L.item", '<b xmlns="urn:b">', "</b>")
    keep = b.store("a.xml", "data.L.batch")
    loop = b.batch_loop("L", '"<a><p/><q/></a>".asXML().iterator("/a/*")', None, [keep], batch=batch)
    assert run(b.export("Main", loop)).text("a.xml") == '<b xmlns="urn:b"><p/><q/></b>'
