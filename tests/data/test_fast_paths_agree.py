"""Each fast way of reading gives what the plain way gives. Tiny blocks put the cuts everywhere."""

import csv
import io
import json
import pickle
import re
from random import Random
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lxml import etree

from orchestrate.data import (
    Document,
    Field,
    Needs,
    for_python,
    read,
    read_field,
    with_namespaces,
    xpath,
)
from orchestrate.data.json import scanner as json_scanner
from orchestrate.data.search import count_in, holds, holds_any_of
from orchestrate.data.tables import csv_source
from orchestrate.data.xml import ranges as xml_ranges
from orchestrate.data.xml import source as xml_source
from orchestrate.errors import EvaluationError, InputError

seeded = settings(derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))


def outcome(value):
    if isinstance(value, Document):
        return meaning(value.tree) if value.format == "xml" else value.content
    return type(value), str(value) if isinstance(value, Exception) else repr(value)


def plainly(record, field):
    try:
        return read_field(record, field, {})
    except EvaluationError as error:
        return error


def checked_chunks(source, fields):
    chunks = list(source.chunks(Needs(tuple(fields), markup=len(fields) % 2 == 1)))
    number = 1
    for chunk in chunks:
        assert chunk.first == number
        number += len(chunk)
        for part in (chunk.take(range(0, len(chunk), 2)), chunk):
            for field in fields:
                expected = [outcome(plainly(record, field)) for record in part.records()]
                assert list(map(outcome, part.column(field))) == expected
    return chunks


XML_FIELDS = [
    *(Field.named(*names) for names in (["A"], ["B"], ["id"], ["B", "A"], ["W_ID"])),
    *map(
        Field.xpath, ["A", "/W/A", "/*/B/A", "//A", "@id", "A[2]", "p:A", "B[A = '1']/A", "count(A)", "../A"]
    ),
]
USUAL_PARTS = [
    "<A>1</A>",
    "<B><A>é &amp; €</A></B>",
    "<W_ID>7</W_ID>",
    "\n  ",
    "<A/>",
    "<B>x</B>",
    "<B><A>1</A></B>",
]
ODD_PARTS = [
    "<!-- <W>no</W> -->",
    "<A><![CDATA[</W><W>]]></A>",
    "<W><A>inner</A></W>",
    "<W/>",
    "<p:A>2</p:A>",
    "text",
    "<A>a<!--c-->b</A>",
    "<?pi <W> ?>",
    "<id>9</id>",
    '<A xmlns="urn:other">3</A>',
    "<A>\x7f</A>",
    "<A> </A>",
    "<p:B><A>4</A></p:B>",
]
ODD_RECORDS = [
    "<W/>",
    '<W id="a>b"/>',
    "<W></W >",
    '<W p:id="8" id=""/>',
    "<!-- <W>\n</W> -->",
    "<Other><W>deep</W></Other>",
    "<W_ID>1</W_ID>",
    "stray",
    '<q:W xmlns:q="urn:d"><q:A>5</q:A></q:W>',
    '<W xmlns="urn:other"/>',
    '<W xmlns:p="urn:q"><p:A>6</p:A></W>',
    "</G><G>",
    '</G><G k="2">',
    '</G><G xmlns:p="urn:changed">',
    '</G><G xmlns="">',
    "</G><H><W/></H><G>",
    "<p:W/>",
]


@st.composite
def xml_documents(draw):
    rng = draw(st.randoms(use_true_random=True))
    oddness = rng.choice([0, 0.02, 0.3])
    gap = rng.choice(["", "\n", "\r\n  "])

    def record():
        if rng.random() < oddness:
            return rng.choice(ODD_RECORDS)
        parts = [
            rng.choice(ODD_PARTS if rng.random() < oddness else USUAL_PARTS) for _ in range(rng.randrange(4))
        ]
        attribute = rng.choice(["", "", ' id="1"'])
        return f"<W{attribute}>{''.join(parts)}</W>"

    default = rng.choice(["", ' xmlns="urn:d"'])
    encoding = rng.choice(["utf-8", "utf-8", "utf-16", "cp1252"])
    doctype = rng.choice(["", "", "", "<!DOCTYPE R>\n"])
    records = gap.join(["<W id='1'><A>1</A></W>", *(record() for _ in range(rng.randrange(60)))])
    body = f'<R{default} xmlns:p="{rng.choice(["urn:p", "urn:d"])}">\n<G k="1">{records}</G>\n</R>\n'
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{doctype}{body}'.encode(encoding)


XML_PATHS = {
    "/R/G/W": "/d:R/d:G/d:W",
    "//W": "//d:W",
    "G/*": "d:G/*",
    "/R/*/W": "/d:R/*/d:W",
    "/R/G/W[@id]": "/d:R/d:G/d:W[@id]",
    "//W[A = '1']": "//d:W[d:A = '1']",
    "/R/G[@k='1']/W": "/d:R/d:G[@k='1']/d:W",
    "/R/G/W[last()]": "/d:R/d:G/d:W[last()]",
    "/R/G/W[1]": "/d:R/d:G/d:W[1]",
    "/R": "/d:R",
}


def meaning(element):
    return [
        (node.tag if isinstance(node.tag, str) else "", dict(node.attrib), node.text)
        for node in element.iter()
    ]


@seeded
@given(
    xml_documents(), st.sampled_from(list(XML_PATHS)), st.integers(64, 400), st.sampled_from([0, 1, 14, 15])
)
def test_chunked_xml_agrees_with_a_whole_document_parse(saved, xml, path, size, fields):
    root = etree.fromstring(xml)
    plain_path = XML_PATHS[path] if None in root.nsmap else path
    expected = root.xpath(plain_path, namespaces={"d": "urn:d"})
    source = read(saved("a.xml", xml), path)
    with (
        mock.patch.object(xml_ranges, "RANGE_BYTES", size * 2),
        mock.patch.object(xml_source, "_FEED_BYTES", 1024),
    ):
        chunks = checked_chunks(source, XML_FIELDS[:fields])
    fragments = [
        with_namespaces(part, source.layout.namespaces) for chunk in chunks for part in chunk.markup()
    ]
    assert [meaning(etree.fromstring(part)) for part in fragments] == list(map(meaning, expected))
    assert [line for chunk in chunks for line in chunk.lines] == [element.sourceline for element in expected]


@seeded
@given(xml_documents(), st.floats(0, 1), st.sampled_from([b"", b"<", b"&", b"<u:x/>", b"\xff\xff\xff"]))
def test_xml_that_is_cut_short_or_damaged_is_refused_wherever_a_whole_parse_refuses_it(
    saved, xml, where, damage
):
    at = int(where * len(xml))
    damaged = xml[:at] + (damage + xml[at:] if damage else b"")
    try:
        etree.fromstring(damaged)
    except etree.XMLSyntaxError:
        with mock.patch.object(xml_ranges, "RANGE_BYTES", 128), pytest.raises(InputError, match=r"a\.xml"):
            list(read(saved("a.xml", damaged), "//W").chunks(Needs(markup=True)))


@settings(seeded, max_examples=40)
@given(st.randoms(use_true_random=True))
def test_ancestors_are_the_same_when_the_records_are_passed_over(saved, rng):
    usual = ["<W><A>1</A></W>", '<W id="/>"><N>own</N></W>\n', "<W/>", "<N>a</N>", '</G><G k="2"><N>b</N>']
    odd = [
        "<N><W>c</W></N>",
        "<W><!-- <W> --></W>",
        "<!-- <W>x</W> -->",
        "<W><W>1</W></W>",
        "<H><W>1</W></H>",
    ]
    parts = rng.choices(usual * 20 + rng.sample(odd, rng.randrange(3)), k=300)
    path = saved("a.xml", f'<R><G k="1"><W/>{"".join(parts)}</G></R>')
    fields = (Field.xpath("../N"), Field.xpath("../@k"), Field.xpath("../N/W"))

    def found():
        chunks = list(read(path, "/R/G/W").chunks(Needs(fields)))
        return [[str(value) for chunk in chunks for value in chunk.column(field)] for field in fields]

    with mock.patch.object(xml_source, "_FEED_BYTES", 64), mock.patch.object(xml_ranges, "RANGE_BYTES", 512):
        quickly = found()
        with mock.patch.object(xml_source, "can_be_emptied", return_value=False):
            assert quickly == found()


def test_what_python_code_has_asked_for_reads_the_same_from_later_ranges(saved):
    ids = [
        '<I t="a">1</I><I t="b">{}</I>',
        '<I t="b">{}</I><I t="b">2</I>',
        "<I>{}</I>",
        '<I t="b"><X>{}</X></I>',
    ]
    records = (f"<W><C>{ids[max(n % 9 - 5, 0)].format(n)}</C></W>" for n in range(300))
    source = read(saved("a.xml", f'<R xmlns="urn:d">{"".join(records)}</R>'), "/R/W")
    paths = ["C/I[@t='b']", "C/I[. > 1]"]
    with mock.patch.object(xml_ranges, "RANGE_BYTES", 512), mock.patch.object(xml_source, "_FEED_BYTES", 512):
        chunks = source.chunks(Needs(records=True, asked=[]))
        learnt = [xpath(record, path) for chunk in chunks for record in chunk.records() for path in paths]
        assert learnt == [xpath(record, path) for record in source for path in paths]


@settings(seeded, max_examples=10)
@given(st.randoms(use_true_random=True))
def test_nested_elements_read_the_same_once_python_code_has_asked_for_them(saved, rng):
    usual = ['<C k="{0}"><I>a{0}</I><I/><D><E>{0}</E></D></C><L>1</L><L>{0}</L>']
    odd = [
        "<C>{}</C>",
        "<C><I>{}</I></C>",
        "<C><I><X/></I><I>{}</I></C>",
        "<C/><C><I>{}</I></C>",
        "<L>{}</L>",
    ]
    odd += ["<C><!-- --><I>{}</I><I>&amp;</I><D>2</D></C>", '<C k="{}"><D><E/><E/></D></C>']
    records = (f"<W>{rng.choice(usual * 9 + odd).format(n)}</W>" for n in range(150))
    source = read(saved("a.xml", f'<R xmlns="urn:d">{"".join(records)}</R>'), "/R/W")
    reads = [lambda r: r["C"]["I"], lambda r: r.C.D.E, lambda r: r["C"]["@k"], lambda r: r["L"]]
    reads += [lambda r: pickle.loads(pickle.dumps(r["C"])), lambda r: dict(r["C"]["D"])]

    def found(record):
        for each in reads:
            try:
                yield repr(each(record))
            except Exception as error:
                yield type(error), str(error)

    with mock.patch.object(xml_ranges, "RANGE_BYTES", 512), mock.patch.object(xml_source, "_FEED_BYTES", 512):
        chunks = source.chunks(Needs(records=True, asked=[]))
        learnt = [list(found(for_python(record))) for chunk in chunks for record in chunk.records()]
        assert learnt == [list(found(record)) for record in source]


SHAPED_FIELDS = [
    *map(Field.named, ["A", "id", "k", "Z"]),
    *map(Field.xpath, ["/W/A", "@id", "B[@k = '1']/A", "B[2]/@p:j", "//A", "B", "B/@k", "B[@k]/A"]),
]
TEXTS = ["", "1", " é ", "a&amp;lt;b", "&#13;&#x20AC;&#10;", "x\r\ny\rz\t", "&apos;&gt;&quot;>", "\ue0001"]


@seeded
@given(st.randoms(use_true_random=True), st.integers(1, 40))
def test_fields_read_from_the_bytes_agree_with_those_read_from_a_tree(saved, rng, variety):
    parts = [
        "<A>$</A>",
        "<A/>",
        '<B k="1"><A>$</A></B>',
        "<B k='2' p:j='$'>$<A>$</A></B>",
        "<p:A>$</p:A>",
        "$",
    ]
    starts = ["<W>", '<W id="$">', "<W  p:id = '$' k='$'>"]
    shapes = [rng.choice(starts) + "".join(rng.choices(parts, k=rng.randrange(4))) for _ in range(variety)]
    texts = TEXTS[: rng.choice([-1, -1, None])]
    records = (re.sub(r"\$", lambda _: rng.choice(texts), rng.choice(shapes)) + "</W>\n" for _ in range(60))
    source = read(saved("a.xml", f'<R xmlns:p="urn:p">{"".join(records)}</R>'), "/R/W")
    with mock.patch.object(xml_ranges, "RANGE_BYTES", 512):
        assert sum(map(len, checked_chunks(source, rng.sample(SHAPED_FIELDS, 4)))) == 60


ODD_TEXTS = [
    *(bytes([byte]) for byte in range(256)),
    *b"]]> ]] &amp &amp; &nbsp; &#0; &#9; &#xD800; &#xFFFE; &#x110000; &#x1F600; &; &#; &\xc3\xa9;".split(),
    *b"<u:x/> <x> <x/> <!--x--> <!-- </W><W> \xc0\xbc \xed\xa0\x80 \xf4\x90\x80\x80".split(),
    *(character.encode() for character in "é\x85\ufeff\ufffd\ufffe\uffff\U0001f600"),
]


@pytest.mark.parametrize("fields", [(), (Field.named("A"),)])
@pytest.mark.parametrize("place", range(5))
def test_a_record_in_a_known_shape_is_refused_just_where_the_parser_refuses_it(saved, place, fields):
    record = b"""<W id="1%b"><A k='2%b'>3%b</A>%b<B/></W>%b\n"""
    usual = record % ((b"",) * 5) * 20
    for text in ODD_TEXTS:
        odd = record % tuple(text * (at == place) for at in range(5))
        xml = b"<R>" + usual * 2 + odd + usual + b"</R>"
        try:
            expected = len(etree.fromstring(xml).findall("W"))
        except etree.XMLSyntaxError:
            expected = None
        with (
            mock.patch.object(xml_ranges, "RANGE_BYTES", 256),
            mock.patch.object(xml_source, "_FEED_BYTES", 256),
        ):
            try:
                found = sum(map(len, read(saved("a.xml", xml), "/R/W").chunks(Needs(fields, markup=True))))
            except InputError:
                found = None
        assert found == expected, text


JSON_FIELDS = [Field.named("a"), Field.named("b", "a"), Field.jsonpath("$.a"), Field.jsonpath("$.b[0]")]
json_scalars = st.sampled_from(
    ['"x"', '"},{\\"a\\":"', '"é\\\\"', "1.10", "-0.0", "1e5", "1" * 30, "null", "true"]
)


def json_objects(values):
    pairs = st.lists(st.tuples(st.sampled_from(["a", "b", "c", "a", "b", "\\u0061"]), values), max_size=3)
    return pairs.map(lambda pairs: "{" + ",".join(f'"{key}": {value}' for key, value in pairs) + "}")


json_values = st.recursive(
    json_scalars,
    lambda inner: json_objects(inner) | st.lists(inner, max_size=3).map(lambda v: "[" + ",\n".join(v) + "]"),
    max_leaves=5,
)
json_records = st.lists(json_objects(json_values), max_size=12) | st.lists(json_values, max_size=8)


@seeded
@given(json_records, json_values, st.sampled_from([",", ",\n", " \n, "]), st.integers(4, 200))
def test_streamed_json_gives_each_record_as_written_with_its_line(saved, records, other, comma, size):
    text, lines = f'{{"before": {other},\n"w": [', []
    for at, record in enumerate(records):
        text += comma * bool(at)
        lines.append(text.count("\n") + 1)
        text += record
    with mock.patch.object(json_scanner, "BLOCK_BYTES", size):
        chunks = checked_chunks(read(saved("a.json", f'{text}], "after": {other}}}'), "$.w[*]"), JSON_FIELDS)
    assert [part.decode() for chunk in chunks for part in chunk.markup()] == records
    assert [line for chunk in chunks for line in chunk.lines] == lines


@seeded
@given(
    json_records, st.floats(0, 1), st.sampled_from(["", ",", '"', "]", "}", "x", " 1"]), st.integers(4, 99)
)
def test_damaged_json_is_refused_wherever_a_whole_parse_refuses_it(saved, records, where, damage, size):
    text = f'{{"x": {{"y": [1]}}, "w": [{",".join(records)}], "z": 1}}'
    at = int(where * len(text))
    damaged = text[:at] + (damage + text[at:] if damage else "")
    try:
        json.loads(damaged)
    except ValueError:
        with (
            mock.patch.object(json_scanner, "BLOCK_BYTES", size),
            pytest.raises(InputError, match=r"json:\d"),
        ):
            list(read(saved("a.json", damaged), "$.w[*]"))


USUAL_CELLS = ["1", "007", "é", '"a,b"', '"say ""hi"""', "", '""', " x ", "NA", "#", "\ufeff", "\x1c"]
QUOTED_CELLS = [
    *['"1"', '"é x"', '""', '"x, y"'] * 8,
    *['","', '"x"",""y"', '"x\ny"', '"x\r\ny\rz"', '"x""\n""y"', '"\4"', "2"],
]
ODD_ROWS = [
    "",
    ",,",
    " , ,",
    "1,2",
    "1,2,3,4",
    '1,3" pipe,x',
    '1,"two\nlines",x',
    '1,"two\r\n""lines""\n",x',
    "a,b,c",
    '"\n1,2,3\n",2,3',
]


# The first seed gives a row that is like a second header, by the rows beyond the first block.
@pytest.mark.parametrize("seed", [5806523327030, *range(60)])
@pytest.mark.parametrize("usual", [USUAL_CELLS, QUOTED_CELLS])
def test_csv_read_in_blocks_agrees_with_the_csv_module(saved, seed, usual):
    rng = Random(seed)
    rows = [
        rng.choice(ODD_ROWS) if rng.random() < 0.08 else ",".join(rng.choices(usual, k=3)) for _ in range(40)
    ]
    ending, size = rng.choice(["\n", "\r\n", "\r"]), rng.randint(8, 120)
    text = ending.join(["a,b,c", *rows]) + rng.choice(["", ending])
    path, fields = saved("a.csv", text), [Field.named("B"), Field.named("c"), Field.named("d")]

    def everything():
        chunks = checked_chunks(read(path), fields)
        return [
            (list(row.cells), line, markup, chunk.invalid.get(at))
            for chunk in chunks
            for at, (row, line, markup) in enumerate(
                zip(chunk.records(), chunk.lines, chunk.markup(), strict=True)
            )
        ]

    with mock.patch.object(csv_source.BlockReader, "__call__", return_value=None):
        plain = everything()
    with mock.patch.object(csv_source, "_SAMPLE_BYTES", 40):
        assert everything() == plain
    with mock.patch.multiple(csv_source, BLOCK_BYTES=size, _SAMPLE_BYTES=40):
        assert everything() == plain
    expected = [row for row in csv.reader(io.StringIO(text, newline="")) if "".join(row).strip()]
    assert [cells for cells, *_ in plain] == [row for row in expected if row != ["a", "b", "c"]]


def test_a_regular_file_takes_the_fast_path(saved):
    xml = "<R>" + "<W  id = '1'><A>1</A></W>\n" * 40_000 + "</R>"
    chunks = list(read(saved("a.xml", xml), "/R/W").chunks(Needs(markup=True)))
    assert chunks[1].markup()[0] == b"<W  id = '1'><A>1</A></W>"  # only a slice keeps the blanks

    with mock.patch.multiple(csv_source, BLOCK_BYTES=1 << 16):
        chunks = list(Document("a,b\n" + "1,2\n" * 60_000, "csv").records().chunks(Needs()))
    assert not any(isinstance(chunk, csv_source.RowsChunk) for chunk in chunks)


def test_long_bytes_are_searched_as_python_searches_them():
    """The library has other code for each processor, so this is worth running on each."""
    rng = Random(5)
    for _ in range(3000):
        content = bytes(rng.choices(b'\0\n\r"&;<!]>a\xef\xbf\xbe', k=rng.randrange(300)))
        part = bytes(rng.choices(content or b"a", k=rng.randint(1, 4)))
        part = content[(at := rng.randrange(300)) : at + rng.randint(1, 20)] * rng.randrange(2) or part
        assert (count_in(content, part), holds(content, part)) == (content.count(part), part in content)
        assert holds_any_of(content[:9], part) == bool(set(part) & set(content[:9]))
        assert holds_any_of(b"z" * len(content) + part[:1], part)
