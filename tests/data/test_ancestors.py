"""A record reads its ancestors' values, in XML and in JSON. And xsi:nil is null."""

import json
import random

import pytest

import orchestrate
from orchestrate.errors import InputError

XML = """<Doc xmlns="urn:pay"><Head><Id>M1</Id></Head>
<Block no="1"><Date>D1</Date><By><Name>Ann &amp; Co</Name></By>
<Tx><Id>T1</Id></Tx><Tx><Id>T2</Id></Tx><End>E1</End></Block>
<Block no="2"><Date>D2</Date><Tx><Id>T3</Id></Tx><End>E2</End></Block><Foot>F</Foot></Doc>"""
JSON = """{"head": {"id": "M1"}, "blocks": [
{"date": "D1", "by": {"name": "Ann & Co"}, "txs": [{"Id": "T1"}, {"Id": "T2"}], "end": "E1"},
{"date": "D2", "txs": [{"Id": "T3"}], "end": "E2"}], "foot": "F"}"""
FILES = {
    "xml": (XML, "/Doc/Block/Tx", 'item.stringAtXPath("{}")'),
    "json": (JSON, "$.blocks[*].txs[*]", 'item.stringAtJsonPath("{}")'),
}


def lines(source, expression, **options):
    batches = orchestrate.batches(source, template=f"{{{{{expression}}}}}", format="text", **options)
    return [line for batch in batches for line in batch.body.decode().splitlines()]


@pytest.fixture
def at(write):
    def at(format, path, then=""):
        content, items, read = FILES[format]
        return lines(orchestrate.read(write(f"a.{format}", content), items), read.format(path) + then)

    return at


@pytest.mark.parametrize(
    ("format", "path", "expected"),
    [
        ("xml", "../Date", "D1 D1 D2"),
        ("xml", "../End", "E1 E1 E2"),
        ("xml", "../@no", "1 1 2"),
        ("xml", "../../Head/Id", "M1 M1 M1"),
        ("xml", "../../Foot", "F F F"),
        ("xml", "ancestor::Block/Date", "D1 D1 D2"),
        ("xml", "parent::*/Date", "D1 D1 D2"),
        ("xml", "concat(Id, ../Date)", "T1D1 T2D1 T3D2"),
        ("xml", "Id/../Id", "T1 T2 T3"),
        ("json", "../date", "D1 D1 D2"),
        ("json", "../end", "E1 E1 E2"),
        ("json", "../../head.id", "M1 M1 M1"),
        ("json", "../../head/id", "M1 M1 M1"),
        ("json", "../../foot", "F F F"),
    ],
)
def test_a_record_reads_its_ancestors_values_before_and_after_it(at, format, path, expected):
    assert at(format, path) == expected.split()


@pytest.mark.parametrize(("format", "path"), [("xml", "../By/Name"), ("json", "../by.name")])
def test_a_value_that_one_parent_lacks_is_missing_and_not_its_neighbours(at, format, path):
    assert at(format, path, '.orElse("-")') == ["Ann & Co", "Ann & Co", "-"]


@pytest.mark.parametrize(
    ("format", "path", "cause"),
    [
        ("xml", "../Dat", "matches for no record"),
        ("xml", "../Head/Id", "Did you mean `../../Head/Id`"),
        ("xml", "../../../Date", "too many levels"),
        ("xml", "/Doc/Head/Id", "Write `../../Head/Id`"),
        ("xml", "../Tx/Id", "reads other records"),
        ("xml", "preceding-sibling::Date", "reads other records"),
        ("json", "../dat", "matches for no record"),
        ("json", "../../../date", "too many levels"),
        ("json", "../txs[0].Id", "reads other records"),
    ],
)
def test_a_path_that_cannot_match_is_an_error_that_a_default_does_not_hide(at, format, path, cause):
    with pytest.raises(InputError, match=cause):
        at(format, path, '.orElse("-")')


def test_a_path_is_not_taken_for_a_missing_field():
    with pytest.raises(orchestrate.FlowError, match="stringAtXPath"):
        lines([], 'item["../Date"].orElse("-")')


def test_ancestors_are_those_of_the_records_own_file_in_a_list_or_a_join(write):
    files = [write("a.xml", XML), write("b.xml", XML.replace("D1", "D9").replace("urn:pay", "urn:other"))]
    both = lines(orchestrate.read(files, "//Tx"), 'item.stringAtXPath("../Date")')
    assert both == ["D1", "D1", "D2", "D9", "D9", "D2"]
    join = {"key": "item.Id", "sides": {"other": {"items": "inputs.other"}}}
    days = 'item.primary.stringAtXPath("../Date") + "" + item.other.stringAtXPath("../Date")'
    first, second = (orchestrate.read(file, "//Tx") for file in files)
    assert lines(first, days, join=join, inputs={"other": second}) == ["D1D9", "D1D9", "D2D2"]


def test_each_json_line_is_the_parent_of_its_own_records(write):
    path = write("a.jsonl", '{"day": "D1", "txs": [{}, {}]}\n{"txs": [{}], "day": "D2"}')
    assert lines(orchestrate.read(path, "$.txs[*]"), 'item.stringAtJsonPath("../day")') == ["D1", "D1", "D2"]


def test_a_path_that_is_tested_for_may_be_absent_from_a_whole_file(write):
    source = orchestrate.read(write("a.xml", XML), "//Tx")
    assert lines(source, 'if (item.exists("../Fee")) item.stringAtXPath("../Fee/Sum") else "0"') == ["0"] * 3


@pytest.mark.parametrize("format", FILES)
def test_ancestors_last_through_grouping_passes_and_a_reject_file(write, format):
    content, items, read = FILES[format]
    day = read.format("../Date" if format == "xml" else "../date")
    write(f"a.{format}", content)
    flow = orchestrate.load(
        write(
            "flow.yaml",
            f"""
            inputs: {{source: {{type: file, default: a.{format}}}, skipped: {{default: none}}}}
            steps:
              - batch_loop: Load
                items: inputs.source.iterator("{items}")
                group_by: {{value: '{day}', descending: true}}
                skip_invalid: true
                whole_groups: false
                sum: if (inputs.skipped.contains(item.Id)) "x" else "1"
                steps:
                  - loop: Each
                    items: batch.items
                    aggregate: {{seen: {{list: 'item.Id + " " + {day}'}}}}
                aggregate: {{seen: {{list: data.Each.seen.mkString(" ")}}}}
            outputs: {{seen: data.Load.seen.mkString(" ")}}
            """,
        )
    )
    assert flow.run().outputs["seen"] == "T3 D2 T1 D1 T2 D1"
    rejects = flow.run({"skipped": "T2 T3"}).reject_files[0]
    assert flow.run({"source": rejects}).outputs["seen"] == "T3 D2 T2 D1"


def test_an_inner_loop_sees_the_record_of_the_outer_one_and_beyond(write):
    write("a.xml", XML)
    flow = """
        inputs: {source: {type: file, default: a.xml}}
        steps:
          - loop: Blocks
            items: inputs.source.iterator("/Doc/Block")
            steps:
              - loop: Each
                items: item.iterator("Tx")
                aggregate: {seen: {list: 'item.stringAtXPath("concat(../Date, ../../Foot)")'}}
            aggregate: {seen: {list: data.Each.seen.mkString(" ")}}
        outputs: {seen: data.Blocks.seen}
        """
    assert orchestrate.load(write("flow.yaml", flow)).run().outputs["seen"] == ["D1F D1F", "D2F"]


@pytest.mark.parametrize("format", FILES)
def test_a_large_file_gives_every_record_its_own_parent(write, format):
    rng = random.Random(3)
    sizes = [rng.choice([0, 1, 2, 40, 3000]) for _ in range(40)]
    blocks = [{"a": f"A{n}", "txs": [{"Id": "x" * 30}] * size, "z": f"Z{n}"} for n, size in enumerate(sizes)]
    content = json.dumps({"blocks": blocks})
    if format == "xml":
        tx = f"<Tx><Id>{'x' * 30}</Id></Tx>\n"
        content = "".join(
            f"<Block><a>{b['a']}</a>{tx * len(b['txs'])}<z>{b['z']}</z></Block>" for b in blocks
        )
        content = f"<Doc>{content}</Doc>"
    _, items, read = FILES[format]
    source = orchestrate.read(write(f"a.{format}", content), items)
    found = lines(source, f'{read.format("../a")} + "" + {read.format("../z")}', size=5000)
    assert found == [f"A{n}Z{n}" for n, size in enumerate(sizes) for _ in range(size)]


@pytest.mark.parametrize(
    ("name", "start", "record", "items", "read"),
    [
        ("a.xml", "<Doc><Day>D</Day>", "<Tx><Id>1</Id></Tx>", "/Doc/Tx", 'item.stringAtXPath("../Day")'),
        ("a.json", '{"day": "D", "txs": [', '{"Id": "1"},', "$.txs[*]", 'item.stringAtJsonPath("../day")'),
    ],
)
def test_values_that_come_first_are_given_before_the_rest_is_read(write, name, start, record, items, read):
    cut_short = write(name, start + record * 600_000)
    batches = orchestrate.batches(
        orchestrate.read(cut_short, items), template=f"{{{{{read}}}}}", format="text", size=2
    )
    assert next(batches).body == b"D\nD\n"


@pytest.mark.parametrize("count", [1, 3, 30_000])
def test_xsi_nil_is_null_and_an_empty_element_is_empty_text(write, count):
    rows = '<i><a xsi:nil="true"/><b/><c xsi:nil="false">x</c></i>'
    rows += '<i><a xsi:nil="false"/><b/><c xsi:nil="1"> </c></i>'
    path = write("a.xml", f'<r xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">{rows * count}</r>')
    template = "[{{item.a}}, {{item.b}}, {{item.c}}, "
    template += '{{item.a.orElse("-")}}, {{item.stringAtXPath("c").orElse("-")}}]'
    (batch,) = orchestrate.batches(orchestrate.read(path, "/r/i"), template=template, format="json")
    assert json.loads(batch.body) == [[None, "", "x", "-", "x"], ["", "", None, "", "-"]] * count


@pytest.mark.parametrize(
    ("format", "path", "right"),
    [
        ("json", "$.head.id", "../../head.id"),
        ("json", "$..foot", "../../foot"),
        ("json", "$.blocks[0].date", "../date"),
        ("json", "$['by'].name", "../['by'].name"),
        ("xml", "Date", "../Date"),
        ("xml", "@no", "../@no"),
        ("xml", "./By/Name", "../By/Name"),
        ("xml", "//Head/Id", "../../Head/Id"),
    ],
)
def test_a_path_to_what_stands_above_the_records_names_the_right_one(at, format, path, right):
    with pytest.raises(InputError, match="stands above") as stop:
        at(format, path, '.orElse("-")')
    assert f"Write `{right}`" in str(stop.value)
    assert at(format, right, '.orElse("-")')[0] != "-"


@pytest.mark.parametrize(("format", "name"), [("xml", "Date"), ("json", "date")])
def test_a_field_of_the_parent_is_no_default_unless_the_loop_shows_that_it_knows(write, format, name):
    content, items, read = FILES[format]
    files = [write(f"{n}.{format}", content.replace("T1", f"T{n}")) for n in (7, 8)]
    inherited = read.format(f"../{name}")
    for given in (files, files[0]):
        with pytest.raises(InputError, match="stands above") as stop:
            lines(orchestrate.read(given, items), f'item.{name}.orElse("-")')
        assert inherited in str(stop.value)
    source = orchestrate.read(files[0], items)
    assert lines(source, f"item.{name}.orElse({inherited})") == ["D1", "D1", "D2"]
    assert lines(source, f'item.{name}.orElse("-")', filter=f"item.{name}.isMissing()") == ["-"] * 3


@pytest.mark.parametrize(
    ("format", "path"), [("xml", "Note"), ("xml", "By/Phone"), ("json", "$.note"), ("json", "$.name")]
)
def test_an_optional_field_that_is_absent_everywhere_takes_its_default(at, format, path):
    assert at(format, path, '.orElse("-")') == ["-"] * 3


@pytest.mark.parametrize(("value", "last"), [('"x"', "x"), ("null", "-")])
def test_one_late_record_that_has_the_name_clears_it(write, value, last):
    path = write("a.json", '{"note": "N", "txs": [' + '{"id": 1},' * 30_000 + f'{{"note": {value}}}]}}')
    assert lines(orchestrate.read(path, "$.txs[*]"), 'item.note.orElse("-")')[-2:] == ["-", last]
