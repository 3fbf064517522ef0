"""Whatever is done for a whole column at once gives what one record at a time gives."""

import csv
import io
import json
from decimal import Decimal
from unittest import mock
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrate import read
from orchestrate.batching import batches, spill
from orchestrate.data import Document, to_number, to_numbers
from orchestrate.data.json import scanner as json_scanner
from orchestrate.data.tables import csv_source
from orchestrate.data.xml import ranges as xml_ranges
from orchestrate.data.xml import source as xml_source
from orchestrate.errors import EvaluationError, InputError
from orchestrate.expressions import Scope, TextTemplate

seeded = settings(derandomize=True, deadline=None, max_examples=40)
TEXTS = ["", "a", "é", "R&D <1>", 'say "hi"', "it's", "a,b", "two\nlines", "\t", "\\", "\ufffd"]


@pytest.fixture(autouse=True, scope="module")
def _small_blocks():
    with (
        mock.patch.multiple(csv_source, BLOCK_BYTES=200, _SAMPLE_BYTES=40),
        mock.patch.object(json_scanner, "BLOCK_BYTES", 400),
        mock.patch.object(xml_ranges, "RANGE_BYTES", 400),
        mock.patch.object(xml_source, "_FEED_BYTES", 800),
    ):
        yield


def source(records, format):
    if format == "json":
        return Document(json.dumps(records, separators=(",", ":"), ensure_ascii=False), "json").records()
    if format == "xml":
        fields = ("".join(f"<{k}>{escape(v)}</{k}>" for k, v in record.items()) for record in records)
        return Document(f"<all><one>{'</one><one>'.join(fields)}</one></all>", "xml").records("/all/one")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([records[0], *(record.values() for record in records)])
    return Document(text.getvalue(), "csv", separator=",").records()


def some_records(rng, texts=TEXTS):
    return [{"id": str(n), "keep": rng.choice("yyn"), "v": rng.choice(texts)} for n in range(60)]


@seeded
@given(
    st.randoms(use_true_random=True),
    st.sampled_from(["csv", "json"]),
    st.sampled_from(
        [
            ("xml", '<a b="{{item.v}}">{{item.v.orElse("-")}}</a>'),
            ("json", '"{{item.v}}"'),
            ("csv", "1,{{item.v}}"),
        ]
    ),
)
def test_a_template_escapes_a_column_as_it_escapes_each_value(rng, format, written):
    records, (output, text) = some_records(rng, [*TEXTS, "\0", "\x01", "\uffff"]), written
    records[0]["v"] = "plain"
    expected = []
    for record in (record for record in records if record["keep"] == "y"):
        try:
            expected.append(TextTemplate(text).render(Scope({"item": record}), output).encode())
        except EvaluationError:
            continue
    cut = batches(
        source(records, format), filter='item.keep == "y"', template=text, format=output, skip_invalid=True
    )
    assert [fragment for batch in cut for fragment in batch.fragments] == expected


@seeded
@given(st.randoms(use_true_random=True), st.sampled_from(["csv", "json", "xml"]))
def test_a_function_reads_the_same_fields_in_every_chunk(rng, format):
    records = some_records(rng)
    for record in rng.sample(records, 5) if format != "csv" else ():
        del record["v"]
    [batch] = batches(
        source(records, format),
        filter=lambda item: item.keep == "y",
        template=lambda item: json.dumps([item["id"], item.get("v")]),
        format="json",
    )
    assert json.loads(batch.body) == [[r["id"], r.get("v")] for r in records if r["keep"] == "y"]


@seeded
@given(st.randoms(use_true_random=True), *[st.sampled_from(["csv", "json", "xml"])] * 2)
def test_a_joined_record_has_the_fields_of_its_own_match(rng, primary, side):
    records, others = some_records(rng), rng.sample(some_records(rng), rng.choice([50, 60]))
    values = {other["id"]: other["v"] for other in others}
    [batch] = batches(
        source(records, primary),
        join={"key": "item.id", "sides": {"other": {"items": source(others, side), "missing": "keep"}}},
        filter='item.primary.keep == "y"',
        template='["{{item.primary.v}}", "{{item.other.v.orElse("none")}}"]',
        format="json",
    )
    assert json.loads(batch.body) == [
        [r["v"], values.get(r["id"], "none")] for r in records if r["keep"] == "y"
    ]


@settings(seeded, max_examples=500)
@given(st.lists(st.text("+-.019e _", max_size=4) | st.sampled_from(["NaN", "١", "9" * 50]), max_size=3))
def test_a_column_of_numbers_is_read_as_each_number_is(texts):
    def outcome(convert):
        try:
            return repr(convert())
        except EvaluationError as error:
            return str(error)

    assert outcome(lambda: to_numbers(texts)) == outcome(lambda: list(map(to_number, texts)))


@seeded
@given(st.randoms(use_true_random=True), st.booleans(), st.sampled_from([{}, {"keep_together": "item.keep"}]))
def test_groups_that_wait_on_disk_come_out_as_those_in_memory_do(rng, descending, together):
    records = some_records(rng, [*TEXTS, "A", "\u200b", 1, 2])
    for record in records:
        record["keep"] += repr(record["v"])
    rules = {"group_by": {"value": "item.v", "descending": descending}, "size": 60, "distinct_keys": True}

    def cut():
        return [(batch.key, batch.numbers) for batch in batches(source(records, "json"), **rules, **together)]

    with mock.patch.multiple(spill, MEMORY_BYTES=rng.choice([0, 5000]), _BLOCK_BYTES=1000):
        spilled = cut()
    assert spilled == cut()


def test_amounts_are_read_as_the_locale_writes_them():
    rules = {"sum": "item.Betrag", "locale": "de_DE", "totals": {"all": "item.Betrag"}}
    [batch] = batches([{"Betrag": "1.234,56"}, {"Betrag": "0,44"}], expect={"sum": '"1.235,00"'}, **rules)
    assert batch.sum == batch.totals["all"] == Decimal("1235.00")
    with pytest.raises(InputError, match="ambiguous"):
        list(batches([{"Betrag": "1.234"}], **rules))


def whole(item):
    return item


def by_a_name(item):
    name = "id"
    return item[name]


def reassigned(item):
    item = {"id": "mine"}
    return item["id"]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda item: item["id"] + item.get("Team"), "7A"),
        (lambda row: row.get("gone", "none") + row["id"], "none7"),
        (lambda item: item.get("id" + "".join([]), "none"), "7"),
        (lambda item: item.get("Te" + item["id"][:0] + "am", "none"), "A"),
        (lambda item: item.get("gone", item["id"]) + str(len(item)), "72"),
        (lambda item: item["id"] + whole(item)["Team"], "7A"),
        (lambda item: item["id"] + "".join(item[name] for name in ["Team"]), "7A"),
        (lambda item: item["id"] + item.Team, "7A"),
        (lambda item: item["id"] + locals()["item"]["Team"], "7A"),
        (by_a_name, "7"),
        (reassigned, "mine"),
    ],
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "id,Team\n" + "7,A\n" * 3000),
        ("a.jsonl", '{"id": "7", "Team": "A"}\n' * 3000),
        ("a.xml", "<all>" + "<one><id>7</id><Team>A</Team></one>" * 3000 + "</all>"),
    ],
    ids=["csv", "jsonl", "xml"],
)
def test_a_function_gets_all_that_it_reads_of_a_record(tmp_path, name, text, function, expected):
    (tmp_path / name).write_text(text)
    found = batches(read(tmp_path / name), template=function, format="text", size=1000)
    assert {fragment.decode() for batch in found for fragment in batch.fragments} == {expected}
