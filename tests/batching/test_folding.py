import json

import polars as pl
import pytest
from lxml import etree

from orchestrate.batching import Batch, batches, blame, schema_check
from orchestrate.data import Document, source_of, to_json
from orchestrate.errors import FlowError, InputError

SCHEMA = """<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"><xs:element name="Batch"><xs:complexType>
<xs:sequence><xs:element name="n" type="xs:int" maxOccurs="4"/></xs:sequence>
</xs:complexType></xs:element></xs:schema>"""


def bodies(source, **options):
    return [batch.body.decode() for batch in batches(source, **options)]


@pytest.fixture
def xsd(tmp_path):
    path = tmp_path / "batch.xsd"
    path.write_text(SCHEMA)
    return path


def test_each_format_has_a_default_fold(saved):
    assert bodies(saved("a.xml", "<a><b>1</b><b>2</b></a>", "/a/b")) == ["<Batch><b>1</b><b>2</b></Batch>"]
    assert bodies(saved("a.json", '[{"a":1.10},{"a":2}]'), size=1) == ['[{"a":1.10}]', '[{"a":2}]']
    assert bodies(saved("a.csv", 'id;n\n1;"a;b"\n2;c\n'), size=1) == ['id;n\n1;"a;b"\n', "id;n\n2;c\n"]
    assert bodies([{"a": 1, "b": 2}, {"b": 4, "a": 3}], format="csv") == ["a,b\n1,2\n3,4\n"]
    assert bodies(saved("b.json", '[{"a":\n1},{"a":2}]'), format="jsonl") == ['{"a":1}\n{"a":2}\n']


def test_the_item_template_s_extension_gives_the_format(tmp_path):
    template = tmp_path / "row.csv"
    template.write_text("{{item}},x\n")
    assert bodies(["a,b", "c"], template=template, header="k,v", footer="END") == ['k,v\n"a,b",x\nc,x\nEND\n']


def test_null_missing_and_empty_stay_distinct(saved):
    text = '[{"id":1,"a":null},{"id":2,"b":null},{"id":3,"a":""}]'
    assert bodies(saved("a.json", text)) == [text]
    root = etree.fromstring(bodies(saved("a.json", text), format="xml")[0])
    nil = {"{http://www.w3.org/2001/XMLSchema-instance}nil": "true"}
    assert [[dict(a.attrib) for a in record.iter("a")] for record in root] == [[nil], [], [{}]]


def test_header_and_footer_read_the_batch():
    records = [{"d": "x", "v": "1.50"}, {"d": "y", "v": "2"}, {"d": "x", "v": "3"}]
    assert bodies(
        records,
        group_by={"value": "item.d", "name": "dept"},
        totals={"v": "item.v"},
        format="text",
        header="{{batch.number}}/{{batch.total}} {{batch.index}} {{batch.dept}} {{batch.first.v}}",
        template="{{item.v}}",
        footer="{{batch.count}} {{batch.totals.v}} {{batch.isLast}}",
    ) == ["1/2 0 x 1.50\n1.50\n3\n2 4.50 false\n", "2/2 1 y 2\n2\n1 2 true\n"]


@pytest.mark.parametrize("value", ["R&D <West>", 'say "hi"', "&amp;"])
def test_values_come_back_exactly_from_text_attributes_and_the_header(value):
    [body] = bodies(
        [value], header='<b h="{{batch.first}}">', template='<r a="{{item}}">{{item}}</r>', footer="</b>"
    )
    root = etree.fromstring(body)
    assert [root.get("h"), root[0].get("a"), root[0].text] == [value] * 3


def test_a_bare_ampersand_in_a_template_is_the_flow_s_mistake_not_a_record_s():
    with pytest.raises(FlowError, match="item template is not well-formed XML"):
        bodies(["a"], template="<r>R & D {{item}}</r>", skip_invalid=True)


def test_a_footer_that_does_not_close_the_header_is_reported_once(cutter):
    cut = cutter(size=1, fold={"header": "<a>", "item": "<r/>", "footer": "</b>"}).cut(source_of([1, 2]))
    with pytest.raises(InputError) as caught:
        next(cut)
    assert [problem.code for problem in caught.value.problems] == ["bad_body"]


@pytest.mark.parametrize("value", [None, "item", 'item.orElse("")'])
@pytest.mark.parametrize(
    "frame",
    [
        {},
        {"header": '<o xmlns:p="urn:other" xmlns="urn:else">', "footer": "</o>"},
        {"header": '<?xml version="1.0"?><o><i xmlns:p="urn:other">', "footer": "</i></o>"},
        {"header": '<o xmlns="urn:{{batch.number}}">', "footer": "</o>"},
        {"header": lambda batch: '<o xmlns="urn:else">', "footer": lambda batch: "</o>"},
    ],
)
@pytest.mark.parametrize(("default", "name"), [("", "c"), (' xmlns="urn:d"', "{urn:d}c")])
def test_records_keep_their_namespaces_under_any_header(saved, value, frame, default, name):
    source = saved("a.xml", f'<a xmlns:p="urn:p"{default}><p:b><c/></p:b><p:b><c/></p:b></a>', "/a/p:b")
    [batch] = batches(source, fold={**frame, "value": value})
    assert [record[0].tag for record in etree.fromstring(batch.body).iter("{urn:p}b")] == [name, name]
    assert etree.fromstring(Batch.unpack(batch.pack()).first.content)[0].tag == name


def test_inherited_prefixes_are_declared_once_on_the_header(saved):
    source = saved("a.xml", '<p:a xmlns:p="urn:p"><p:b/><p:b/></p:a>', "/p:a/p:b")
    assert bodies(source) == ['<Batch xmlns:p="urn:p"><p:b/><p:b/></Batch>']


def test_a_value_that_is_a_document_goes_in_as_markup():
    records = [{"doc": Document('<?xml version="1.0"?><a>&amp;</a>', "xml")}]
    assert bodies(records, fold={"value": "item.doc", "format": "xml"}) == ["<Batch><a>&amp;</a></Batch>"]


def test_every_record_that_spoils_a_body_is_named_with_its_line(saved, cutter):
    source = saved("a.csv", "x\n<a/>\n<secret>\n<b/>\n&\n")
    with pytest.raises(InputError) as caught:
        next(cutter(fold={"item": "<r>{{item.x.raw()}}</r>"}).cut(source))
    places = [problem.message.split(": ")[0].split("a.csv, ")[1] for problem in caught.value.problems]
    assert places == ["record 2 (line 3)", "record 4 (line 5)"]


def test_broken_json_is_caught_too():
    cut = batches(["1", "{", "2"], template='{"a": {{item.raw()}} }', skip_invalid=True)
    assert [json.loads(batch.body) for batch in cut] == [[{"a": 1}, {"a": 2}]]


@pytest.mark.parametrize("template", [lambda item: "<a/>" * (item == 1), "{{#if item == 1}}<a/>{{/if}} "])
def test_a_record_that_folds_to_nothing_is_invalid_not_lost(template):
    with pytest.raises(InputError, match=r"record 2: .*missing from the body"):
        bodies([1, 2], template=template, format="xml")


def test_a_schema_fault_names_the_record_but_not_its_value(xsd):
    with pytest.raises(InputError, match=r"record 2: against the schema: Element 'n'") as caught:
        bodies(["1", "secret"], template="<n>{{item}}</n>", schema=xsd)
    assert "secret" not in str(caught.value)


def test_skipping_schema_faults_renumbers_and_takes_whole_groups_across_batches(xsd):
    records = [{"g": g, "n": n} for g, n in ["a1", "a2", "ax", "b3", "cy"]]
    cut = batches(
        records, group_by="item.g", size=2, template="<n>{{item.n}}</n>", schema=xsd, skip_invalid=True
    )
    assert [(b.number, b.is_last, b.body) for b in cut] == [(1, True, b"<Batch><n>3</n></Batch>")]
    assert sorted(aside.number for aside in cut.set_aside()) == [1, 2, 3, 5]


def test_a_fault_of_the_whole_request_is_pinned_on_no_record(xsd):
    [batch] = batches(range(5), template="<n>{{item}}</n>")
    assert [position for position, _ in blame(batch.body, batch, schema_check(xsd))] == [None]


def test_a_subset_has_its_own_header_and_totals(cutter):
    rules = {
        "size": 3,
        "sum": "item",
        "fold": {
            "header": '<b n="{{batch.number}}" s="{{batch.sum}}">',
            "item": "<r>{{item}}</r>",
            "footer": "</b>",
        },
    }
    _, second = cutter(**rules).cut(source_of(range(6)))
    part = cutter(**rules).subset(Batch.unpack(second.pack()), [0, 2])
    assert (part.body, part.numbers) == (b'<b n="2" s="8"><r>3</r><r>5</r></b>', [4, 6])


@pytest.mark.parametrize("fold", [{}, {"template": "x", "format": "text"}, {"format": "jsonl"}])
@pytest.mark.parametrize(
    ("name", "text", "path"),
    [
        ("a.csv", 'id;note\n1;"a\r\n""b"";"\n2;3" pipe\n3;\n', None),
        ("a.json", '[{"a":\n1.10}, "text", 2.50, [1]]', "$[*]"),
        ("a.xml", '<a xmlns="urn:d" xmlns:p="urn:p"><b p:c="1"><d/></b><b><d/></b></a>', "/a/b"),
        ("a.xml", "<a><b>1</b><b>2</b></a>", "/a/b/text()"),
    ],
)
def test_a_stored_batch_gives_back_the_records_of_its_source(saved, fold, name, text, path):
    source = saved(name, text, path)
    [batch] = batches(saved(name, text, path), **fold)
    assert [to_json(item) for item in Batch.unpack(batch.pack()).items] == [to_json(item) for item in source]


def test_a_csv_body_with_an_open_quote_is_refused():
    assert bodies(["a", ""], template='{{item.raw()}},"x""y"', format="csv") == ['a,"x""y"\n,"x""y"\n']
    with pytest.raises(InputError, match="record 2: not well-formed CSV"):
        bodies(["a", '"b'], template="{{item.raw()}},x", format="csv")


def test_csv_with_no_header_row_gains_none_and_loses_no_record():
    [batch] = batches(Document("1,a\n2,b\n", "csv", header=False))
    assert batch.body == b"1,a\n2,b\n"
    assert len(list(batch.document.records())) == 2


def test_a_header_that_is_a_function_knows_the_total():
    assert bodies("a", header=lambda batch: f"of {batch.total}", format="text") == ["of 1\na\n"]


def test_a_list_of_xml_documents_folds_as_xml():
    assert bodies([Document("<a/>", "xml")] * 2) == ["<Batch><a/><a/></Batch>"]


@pytest.mark.parametrize(
    ("text", "format"),
    [('[{"size": "L"}]', "json"), ("<all><one><size>L</size></one><one><size>L</size></one></all>", "xml")],
)
def test_a_function_never_gets_a_records_own_attribute_for_its_field(text, format):
    def cut(item):
        return bodies(Document(text, format).records(), size=1, fold={"format": "text", "item": item})[0]

    assert cut(lambda item: f"{item.size}").strip() == "L"
    assert cut(lambda item: item["size"]).strip() == "L"
    assert cut(lambda item: item.format).strip() == format


def test_a_copied_value_that_the_format_cannot_hold_makes_only_its_record_invalid():
    frame = pl.DataFrame({"id": ["a", "b", "c"], "pay": [1.5, float("nan"), 2.5]})
    with pytest.raises(InputError, match=r"record 2.*NaN"):
        bodies(frame, size=5)
    cut = batches(frame, size=5, skip_invalid=True)
    assert [[item["id"] for item in batch.items] for batch in cut] == [["a", "c"]]
    assert cut.tally.invalid == 1
