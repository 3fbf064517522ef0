"""A chunk at a time gives what a record at a time gives."""

import json
from unittest import mock
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrate.data import Document, Field, Needs, csv_line, source_of
from orchestrate.errors import EvaluationError, MissingValue
from orchestrate.expressions import Expression, Scope, TextTemplate, templates, usage_of

SCOPE = Scope({"inputs": {"limit": 5}, "data": {"Before": {"x": "7"}}})
CELLS = st.sampled_from(["", "1", "7", "2.50", "x", "a<&\"'b", "a,b", "é\uff01", "\t]]>", "true"])
RECORDS = st.lists(st.dictionaries(st.sampled_from(["a", "b", "size"]), CELLS), min_size=1, max_size=5)
LEAVES = st.sampled_from(
    [
        *("item.a", "item.b", "item.size", "item['a']", "data.L.item.b", "item.a.length", "item.a.c", "item"),
        *("item.length", "item.toString", "data('L', 'it' + 'em').a", "data.Before.x", "inputs.limit"),
        *(
            "item.stringAtXPath('a')",
            "item.numberAtXPath('/R/b')",
            "item.stringAtXPathWithDefault('a', item.b)",
        ),
        *("item.stringAtXPathOrEmptyString('b')", "item.isValueAtXPath('b')", "item.stringAtJsonPath('$.a')"),
        *("'x'", "7", "null", "true", "(item.a == 'x')", "(item.b != '')", "item.a.exists()"),
    ]
)
FORMS = st.sampled_from(
    [
        *(
            "({} == {})",
            "({} < {})",
            "({} + {})",
            "({} / {})",
            "{}.abs()",
            "({} && {})",
            "({} || {})",
            "{}.orElse({})",
            "[{}, {}][1]",
        ),
        *("(if ({}) {} else {})", "(!{})", "{}.toNumber()", "{}.append({})", "{}.isMissing()", 's"${{{}}}-"'),
    ]
)
SOURCES = st.recursive(LEAVES, lambda inner: st.builds(str.format, FORMS, inner, inner, inner), max_leaves=9)
seeded = settings(derandomize=True, max_examples=200, deadline=None)
KINDS = ["xml", "json", "csv", "mappings", "texts"]


def source_as(kind, records):
    if kind == "xml":
        rows = ("".join(f"<{name}>{escape(v)}</{name}>" for name, v in record.items()) for record in records)
        return Document(f"<All>{''.join(f'<R>{row}</R>' for row in rows)}</All>", "xml").records("/All/R")
    if kind == "json":
        return Document(json.dumps(records), "json").records("$[*]")
    if kind == "csv":
        lines = [csv_line([record.get("a", ""), record.get("b", ""), "end"]) for record in records]
        return Document("\n".join(["a,b,z", *lines]), "csv", separator=",").records()
    return source_of(records if kind == "mappings" else [record.get("a", "") for record in records])


def outcome(value):
    if isinstance(value, EvaluationError):
        return "missing" if isinstance(value, MissingValue) else "invalid"
    return type(value), value


def assert_alike(program, source, by_chunk, by_record):
    fields, needs_records = usage_of([program]).fields("L")
    for chunk in source.chunks(Needs(fields, records=needs_records)):
        expected = []
        for record in chunk.records():
            try:
                expected.append(by_record(SCOPE.with_record(record, "L")))
            except EvaluationError as error:
                expected.append(error)
        assert list(map(outcome, by_chunk(chunk))) == list(map(outcome, expected))


@pytest.mark.parametrize("kind", KINDS)
@seeded
@given(SOURCES, RECORDS)
def test_an_expression_gives_the_same_by_chunk_as_by_record(kind, text, records):
    expression = Expression(text)

    assert_alike(
        expression,
        source_as(kind, records),
        lambda chunk: expression.evaluate_chunk(chunk, SCOPE, "L"),
        expression.evaluate,
    )


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("xml", "<r k=\"{{A}}\" j='{{item.a}}'>{{item.a}}<![CDATA[{{A}}]]></r>"),
        ("xml", "{{#if item.a.orElse('') == 'x'}}<x>{{A}}</x>{{else}}{{#each [A]}}{{this}}{{/each}}{{/if}}"),
        ("json", '{"k": "{{item.a}}", "j": {{A}}}'),
        ("csv", '{{item.a}},"{{A}}",{{A}}'),
        ("text", "{{item.a}}{{A}}"),
    ],
)
@seeded
@given(st.sampled_from(KINDS), LEAVES, RECORDS)
def test_a_template_gives_the_same_by_chunk_as_by_record(format, text, kind, hole, records):
    template = TextTemplate(text.replace("{{A}}", f"{{{{{hole}}}}}").replace("[A]", f"[{hole}]"))

    assert_alike(
        template,
        source_as(kind, records),
        lambda chunk: template.render_chunk(chunk, SCOPE, format, "L"),
        lambda scope: template.render(scope, format).encode(),
    )


@pytest.mark.parametrize("text", ["item.a > 2", "10 / item.a + 1", "item.a.toNumber()", "item.a.round(1)"])
@pytest.mark.parametrize("cells", [["1", "2.55", "10"], ["1", "0", "x", ""]])
def test_a_column_of_numbers_gives_the_same_by_chunk_as_by_record(text, cells):
    expression = Expression(text)
    source = source_as("csv", [{"a": cell} for cell in cells])

    assert_alike(expression, source, lambda c: expression.evaluate_chunk(c, SCOPE, "L"), expression.evaluate)


def test_one_bad_value_spoils_only_its_own_record():
    [chunk] = source_of(["a&", "b\0c", "\ufffe", "\ud800", "d"]).chunks(Needs())

    first, *bad, last = TextTemplate("<a>{{item}}</a>").render_chunk(chunk, SCOPE, "xml", "L")

    assert (first, list(map(outcome, bad)), last) == (b"<a>a&amp;</a>", ["invalid"] * 3, b"<a>d</a>")


def test_fields_are_asked_of_the_source_and_whole_records_only_when_needed():
    template = TextTemplate(
        "{{item.a.b.trim}}{{data.L.item.stringAtXPathWithDefault('c', item.d)}}{{inputs.e}}"
    )

    assert usage_of([template]).fields("L") == (
        (Field.named("a", "b"), Field.xpath("c"), Field.named("d")),
        False,
    )
    assert usage_of([Expression(lambda item: 1)]).fields("L") == ((), True)


def test_a_python_function_is_called_once_for_each_record():
    [chunk] = source_of([1, 0, 4]).chunks(Needs())
    seen = []

    values = Expression(lambda n: seen.append(n) or 1 / n).evaluate_chunk(chunk, SCOPE, "L")

    assert seen == [1, 0, 4]
    first, failure, last = map(str, values)
    assert (first, last) == ("1.0", "0.25")
    assert failure.startswith("<lambda> raised ZeroDivisionError: division by zero")
    assert "test_chunks.py" in failure


def test_each_record_gets_its_own_random_value():
    [chunk] = source_of(range(20)).chunks(Needs())

    assert len(set(Expression("random.randomUUID()").evaluate_chunk(chunk, SCOPE, "L"))) == 20


@pytest.mark.parametrize(
    "text",
    [
        "{{#each [item, item] as m}}<{{A}}|{{item.b}}>{{/each}}",
        "{{#each [item.a, item.b] as n}}{{#each [item] as m}}{{n}}{{A}}{{/each}};{{/each}}",
        "{{#each item.a.split(',') as n}}"
        "{{#if n == 'a'}}{{#with item as m}}{{A}}{{/with}}{{else}}{{n}}{{/if}}{{/each}}",
        "{{#each (if (item.a == 'x') [] else if (item.a == '7') 7 else [item]) as m}}{{A}}{{/each}}",
    ],
)
@seeded
@given(st.sampled_from(KINDS), SOURCES, RECORDS, st.sampled_from([1, 1000]))
def test_each_gives_the_same_by_chunk_as_by_record(text, kind, hole, records, members):
    hole = hole.replace("item.a", "m.a").replace("item.string", "m.string")
    template = TextTemplate(text.replace("{{A}}", f"{{{{{hole}}}}}"))

    with mock.patch.object(templates, "_MEMBERS_AT_A_TIME", members):
        assert_alike(
            template,
            source_as(kind, records),
            lambda chunk: template.render_chunk(chunk, SCOPE, "text", "L"),
            lambda scope: template.render(scope, "text").encode(),
        )


def test_each_reads_an_attribute_of_a_members_leaf_and_names_the_first_fault():
    orders = '<all><o><l><n u="kg">1</n></l><l><n u="m">2</n></l></o><o><l><n>3</n></l><l/></o></all>'
    template = TextTemplate('{{#each item.iterator("l") as l}}{{l.n}}{{l.n["@u"]}} {{/each}}')
    [chunk] = Document(orders, "xml").records("/all/o").chunks(Needs(records=True))

    whole, broken = template.render_chunk(chunk, SCOPE, "text", "L")

    assert whole == b"1kg 2m "
    assert str(broken).startswith('there is no field "@u"')
