import json
import random

import pytest
from servers import Server

import orchestrate

WD = 'xmlns:wd="urn:com.workday/bsvc"'


@pytest.fixture
def compared(write):
    """Load records, and give the fields in which an export differs from them, by key."""

    def compared(sent, held, format="json", items=None, key="item.id", read_back=None, **step):
        source = orchestrate.Document(sent if format == "xml" else json.dumps(sent), format).records(items)
        with Server({}) as server:
            post = orchestrate.Http("Post", body="batch", **step)
            loop = orchestrate.BatchLoop("Load", items=source, key=key, steps=[post])
            flow = orchestrate.Flow("f", connections={"api": server.url}, steps=[loop], read_back=read_back)
            run = flow.run(again=True).raise_for_status().run
        is_xml = isinstance(held, str)
        export = write("export.xml", held) if is_xml else write("export.json", json.dumps(held))
        compared.found = orchestrate.reconcile_run(run, export, flow=flow, items="/*/*" if is_xml else None)
        return [(each.key, each.field) for each in compared.found.findings()]

    return compared


ALIKE = [
    ({"v": 1200.5}, {"v": "1200.50"}),
    ({"amount": "1200.50"}, {"amount": "1200.5"}),
    ({"v": "7"}, {"v": 7}),
    ({"v": 1200.5}, {"v": "1,200.50"}),
    ({"v": "Zo\u00eb"}, {"v": "Zoe\u0308"}),
    ({"v": "true"}, {"v": True}),
    ({"start_date": "2027-01-31"}, {"start_date": "2027-01-31-08:00"}),
    ({"paid_at": "2027-01-31T08:00:00Z"}, {"paid_at": "2027-01-31T00:00:00.000-08:00"}),
    ({"v": None, "w": "", "x": []}, {}),
    ({"v": [1, 2, 2]}, {"v": [2, 1, 2]}),
    ({"v": [{"a": 1}, {"a": 1, "b": 2}]}, {"v": [{"a": 1, "b": 2}, {"a": 1, "b": 3}]}),
    ({"v": {"a": 1}}, {"v": {"a": 1, "b": 2}, "w": 3}),
]
UNLIKE = [
    ({"v": "007"}, {"v": 7}),
    ({"v": "007"}, {"v": "7"}),
    ({"v": "1.10"}, {"v": "1.1"}),
    ({"v": 1200}, {"v": "1,200"}),
    ({"v": "Ann"}, {"v": "ann"}),
    ({"v": 0}, {}),
    ({"v": False}, {"v": None}),
    ({"v": None}, {"v": "x"}),
    ({"v": []}, {"v": [1]}),
    ({"v": [1, 2]}, {"v": [1, 2, 2]}),
    ({"v": [1, 2, 2]}, {"v": [1, 2]}),
    ({"v": "x"}, {"v": {"a": "x"}}),
    ({"v": 12345678901234567890}, {"v": 12345678901234567891}),
    ({"v": "2027-01-31"}, {"v": "2027-02-01"}),
]


def test_values_compare_by_what_they_mean_and_no_more(compared):
    sent, held = (
        [{"id": f"k{at}", **pair[side]} for at, pair in enumerate(ALIKE + UNLIKE)] for side in (0, 1)
    )
    assert compared(sent, held) == [(f"k{at}", "v") for at in range(len(ALIKE), len(sent))]


def test_parts_in_any_order_match_and_one_change_among_them_is_named(compared):
    chance, sent, held = random.Random(1), [], []
    for number in range(60):
        fields = [chance.sample("abc", chance.randint(1, 3)) for _ in range(chance.randint(2, 12))]
        parts = [{name: chance.randint(0, 1) for name in names} for names in fields]
        sent.append({"id": f"k{number}", "parts": parts})
        fuller = [{name: chance.randint(0, 1) for name in "abc"} | part for part in parts]
        fuller[0] = dict.fromkeys("abc", 9) if number % 2 else fuller[0]
        held.append({"id": f"k{number}", "parts": chance.sample(fuller, len(fuller))})
    assert {key for key, _ in compared(sent, held)} == {f"k{number}" for number in range(1, 60, 2)}


def test_the_servers_wrapper_around_a_record_needs_no_pairing(compared):
    assert compared([{"id": "a", "v": 1}], [{"id": 9, "fields": {"id": "a", "v": 2, "w": 1}, "x": 1}]) == [
        ("a", "v")
    ]


def test_the_flow_pairs_fields_where_the_shapes_differ(compared):
    sent = [{"id": "a", "who": {"name": "Ann"}, "lines": [{"n": 1}, {"n": 2}], "pin": "1"}]
    held = [{"code": "a", "full": "Anne", "rows": [{"qty": 2}, {"qty": 1}], "pin": "*"}]
    fields = {"id": "code", "who/name": "full", "lines": "rows", "lines/n": "qty"}
    assert compared(sent, held, read_back={"fields": fields, "ignore": ["pin"]}) == [("a", "who/name")]
    assert compared.found.counts.not_compared == ["pin"]


def site(id, place='<wd:ID wd:type="Site_ID">S1</wd:ID>', more=""):
    data = f"<wd:Thing_ID>{id}</wd:Thing_ID><wd:Site_Reference>{place}</wd:Site_Reference>{more}"
    return f"<wd:Thing><wd:Thing_Data>{data}</wd:Thing_Data></wd:Thing>"


def test_references_compare_by_type_and_id_and_instructions_are_listed(compared):
    sent = "".join(site(id, more="<wd:Submit>true</wd:Submit><wd:On>true</wd:On>") for id in "abc")
    held = (
        site("a", '<wd:ID wd:type="WID">f0</wd:ID><wd:ID wd:type="Site_ID">S1</wd:ID>', "<wd:On>1</wd:On>")
        + site("b", '<wd:ID wd:type="Other_ID">S1</wd:ID>', "<wd:On>1</wd:On>")
        + site("c", more="<wd:On>1</wd:On><wd:On>1</wd:On>")
    )
    found = compared(f"<r {WD}>{sent}</r>", f"<r {WD}>{held}</r>", "xml", "/*/*", "item.Thing_Data.Thing_ID")
    assert found == [("b", "Thing_Data/Site_Reference/ID[Site_ID]"), ("c", "Thing_Data/On")]
    assert compared.found.counts.not_compared == ["Thing_Data/Submit"]


def test_a_schema_says_which_text_is_a_number(compared, write):
    xsd = """<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="Batch"><complexType><sequence>
      <element name="r" maxOccurs="9"><complexType><sequence><element name="id" type="string"/>
      <element name="n" type="integer"/><element name="t" type="string"/></sequence></complexType></element>
      </sequence></complexType></element></schema>"""
    record = "<all><r><id>a</id><n>{}</n><t>{}</t></r></all>".format
    found = compared(record("007", "1.10"), record("7", "1.1"), "xml", "/*/*", schema=write("r.xsd", xsd))
    assert found == [("a", "t")]


def test_xml_records_of_one_shape_are_each_compared_in_full(compared):
    pairs = [
        ("<v>1</v><w/>", "<v>1</v><w/>", True),
        ("<v>1</v><w/>", "<v>2</v><w/>", False),
        ("<v>1.0</v><w/>", "<v>1</v><w/>", True),
        ("<v>1</v><w/>", "<v>1</v><w>x</w>", False),
        ("<v>1</v><w></w>", "<v>1</v>", True),
        ("<v>1</v><w>x</w>", "<v>1</v>", False),
        ("<v>a&amp;b</v>", "<v>a&#38;b</v>", True),
        ("<v>a>b</v>", "<v><![CDATA[a>b]]></v>", True),
        ("<v>a>b</v>", "<v>a>c</v>", False),
        ("<v>1</v><v>2</v>", "<v>2</v><v>1</v>", True),
        ("<v>1</v><v>2</v>", "<v>1</v><v>1</v>", False),
        ("<v n='1'>1</v>", "<v n='2'>1</v>", False),
        ("<v>1</v>", "<x><v>1</v></x>", False),
        ("<v>1</v>", "<v><x>1</x></v>", False),
        ("<v><x/> </v>", "<v><x/> </v>", True),
        ("<v><x/>a</v>", "<v><x/> </v>", False),
    ]
    sent, held = (
        "".join(f"<r><id>k{at}</id>{pair[side]}</r>" for at, pair in enumerate(pairs)) for side in (0, 1)
    )
    found = compared(f"<all>{sent}</all>", f"<all>{held}</all>", "xml", "/*/*")
    assert {key for key, _ in found} == {f"k{at}" for at, pair in enumerate(pairs) if not pair[2]}


@pytest.mark.parametrize("lines_vary", [False, True])
def test_the_lines_of_xml_documents_match_in_any_order_but_only_whole(write, lines_vary):
    def exchange(lines):
        lines[0][1], lines[1][1] = lines[1][1], lines[0][1]

    def respell(lines):
        lines[0][1] += "0"

    def double(lines):
        lines[0] = lines[1]

    def recode(lines):
        lines[0][0] += ".0"

    changes, rng = [len, exchange, respell, double, recode, list.pop], random.Random(1)
    rows, held = [], []
    for order in range(600):
        lines = [[f"{n + 1}", f"{order}.{n}5", rng.choice(["", "x"][not lines_vary :])] for n in range(8)]
        rows += [
            {"order": f"o{order}", "id": id, "amount": amount, "memo": memo} for id, amount, memo in lines
        ]
        rng.shuffle(lines)
        changes[order % len(changes)](lines)
        markup = "".join(
            f"<line><amount>{amount}</amount><id>{id}</id>{memo and '<memo>x</memo>'}<by>me</by></line>"
            for id, amount, memo in lines
        )
        held.append(f"<order><no>o{order}</no>{markup}</order>")
    line = "<line><id>{{item.id}}</id><amount>{{item.amount}}</amount><memo>{{item.memo}}</memo></line>"
    fold = {"header": "<order><no>{{batch.key}}</no>", "item": line, "footer": "</order>"}
    with Server({}) as server:
        post = orchestrate.Http("Post", body="batch")
        source = orchestrate.Document(json.dumps(rows), "json").records()
        loop = orchestrate.BatchLoop("Load", items=source, group_by="item.order", fold=fold, steps=[post])
        flow = orchestrate.Flow("f", connections={"api": server.url}, steps=[loop])
        run = flow.run().raise_for_status().run
    found = orchestrate.reconcile_run(run, write("held.xml", f"<all>{''.join(held)}</all>"), flow=flow)
    different = {f"o{n}" for n in range(600) if changes[n % len(changes)] not in (len, respell)}
    assert {each.key for each in found.findings()} == different
