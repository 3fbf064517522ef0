import csv
import io
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from orchestrate.data import Document
from orchestrate.errors import EvaluationError, FlowError
from orchestrate.expressions import DIALECTS, Scope, TextTemplate

AWKWARD = st.text("a<>&\"']\\,;\r\n\t é€{}", max_size=8)
seeded = settings(derandomize=True, max_examples=150, deadline=None)


def rendered(text, format="text", **names):
    return TextTemplate(text).render(Scope(names), format)


@seeded
@given(AWKWARD)
def test_xml_gives_back_the_exact_value_wherever_it_stands(value):
    text = "<a x=\"{{v}}\" y='{{v}}'><!-- it's --><b>{{v}}</b><c><![CDATA[]]{{v}}]>]]></c></a>"
    if value.strip("]") == "":
        text = text.replace("]]{{v}}]>", "]]{{v}}] >")

    root = etree.fromstring(rendered(text, "xml", v=value))

    assert [root.get("x"), root.get("y"), root[1].text or ""] == [value] * 3
    assert root[2].text.startswith(f"]]{value}]")


@seeded
@given(AWKWARD)
def test_json_and_csv_give_back_the_exact_value(value):
    as_json = rendered('{"a\\"": "{{v}}", "b": {{v}}}', "json", v=value)
    as_csv = rendered('{{v}};"<{{v}}>";{{v}}', "csv", v=value)

    assert json.loads(as_json) == {'a"': value, "b": value}
    assert list(csv.reader(io.StringIO(as_csv, newline=""), delimiter=";")) == [[value, f"<{value}>", value]]


@pytest.mark.parametrize(
    ("text", "format", "expected"),
    [
        ("{{#if 1 < 2}}a{{#if false}}b{{/if}}{{else}}c{{/if}}", "text", "a"),
        ("{{#if false}}a{{else if true}}b{{else}}c{{/if}}", "text", "b"),
        ("{{#each [1, 2]}}{{#if this > 1}},{{/if}}{{this }}{{/each}}", "text", "1,2"),
        ("{{#each [1, 2] as n}}{{#each [3]}}{{item.n}}{{n}}{{this}} {{/each}}{{/each}}", "text", "113 223 "),
        ("a{{! it's\n odd }}b{{!-- }} --}}c", "text", "abc"),
        ("a\\\\\r\n   b\\\n c\\\\d \\{{e}} {f}", "text", "ab c\\\\d {{e}} {f}"),
        ('{{"}}"}}{{{1}}}', "text", "}}{1}"),
        ("{{#with 'ab'}}{{this.length}}{{/with}}", "text", "2"),
        ("{{#alias n}} {{1 + 1}} {{/alias}}{{alias.n * alias.n}}", "text", "4"),
        ("{{#function old(age: Number) }}{{age > 30}}{{/function}}{{function.old(31)}}", "text", "true"),
        (
            "{{#template t(s: String)}}[{{data.t.s}}]{{/template}}<a>{{template.t('&')}}</a>",
            "xml",
            "<a>[&amp;]</a>",
        ),
        ("<a>{{'&amp;'}} {{'&'.escapeXml()}} {{'<b/>'.raw()}}</a>", "xml", "<a>&amp;amp; &amp; <b/></a>"),
        ("<a>{{'<?xml version=\"1.0\"?>\n<b/>'.asXML()}}</a>", "xml", "<a><b/></a>"),
        ("<{{'a'.raw()}}/>", "xml", "<a/>"),
        (
            "[{{null}}, {{1.50}}, {{true}}, {{'[1]'.asJSON()}}, {{['a']}}]",
            "json",
            '[null, 1.50, true, [1], ["a"]]',
        ),
        ("{{'http://h/x'}}/{{'a/b c'}}?q={{'1&r=2'}}", "url", "http://h/x/a%2Fb%20c?q=1%26r%3D2"),
        ("{{''}}/a{{''}}/{{''}}b/{{''}}{{'c'}}/{{''.raw()}}?q={{''}}&r=/{{''}}", "url", "/a/b/c/?q=&r=/"),
        ("/{{''}}{{#if true}}a{{/if}}", "url", "/a"),
        ("{{'a=1&b'}}=/{{''}}&c={{'..'}}&d={{'&'}}", "form", "a=1&b=/&c=..&d=%26"),
    ],
)
def test_a_template_renders(text, format, expected):
    assert rendered(text, format) == expected


@pytest.mark.parametrize(
    ("text", "format", "value", "words"),
    [
        ("<a>{{item}}</a>", "xml", "\x0b", "U\\+000B"),
        ("<a>{{item}}</a>", "xml", "\ud800", "surrogate"),
        ("<a>{{item}}</a>", "xml", None, "null"),
        ("Bearer {{item.raw()}}", "header", "a\r\nX: y", "line break"),
        ("/workers/{{item}}/pay", "url", "..", "another address"),
        ("/workers/{{item.pathEncode()}}/pay", "url", "..", "another address"),
        ("/workers/{{item}}", "url", "", "empty or blank"),
        ("/workers/{{item}}/pay", "url", " \t", "empty or blank"),
        ("/workers/{{item.urlEncode()}}?all=1", "url", " ", "empty or blank"),
        ("{{item}}", "url", "", "empty or blank"),
        ("/workers/{{item}}{{item}}/pay", "url", "", "empty or blank"),
        ("/workers/{{item}} {{item}}#top", "url", " ", "empty or blank"),
        ("/workers/{{item}}{{#if false}}-old{{/if}}/pay", "url", "", "empty or blank"),
        ("/workers{{#each ['a', item] as id}}/{{id}}{{/each}}", "url", "", "empty or blank"),
        ("/workers/{{item}}.{{item}}/pay", "url", "", "another address"),
        ("/workers/{{item}}{{#if false}}/pay{{/if}}", "url", "", "empty or blank"),
        ("/workers{{#if true}}/{{item}}{{/if}}", "url", "", "empty or blank"),
        ("id-{{item}},x", "csv", "a,b", "double quotes"),
    ],
)
def test_a_value_that_cannot_stand_there_is_an_error(text, format, value, words):
    with pytest.raises(EvaluationError, match=words):
        rendered(text, format, item=value)


@pytest.mark.parametrize(
    "start",
    [
        "{{item}}",
        "{{batch.key}}",
        "{{data.Load.batch.key}}",
        "{{#with item as id}}{{id}}{{/with}}",
        "{{#with [item] as ids}}{{#each ids}}{{this}}{{/each}}{{/with}}",
        "{{#alias id}}{{item}}{{/alias}}{{alias.id}}",
    ],
)
def test_a_record_cannot_choose_the_host(start):
    batch = {"key": "http://other"}
    names = {"item": "http://other", "batch": batch, "data": {"Load": {"batch": batch}}}

    assert rendered(f"{start}/x", "url", **names) == "http%3A%2F%2Fother/x"


def test_a_flow_may_give_its_base_address_a_local_name():
    text = "{{#with inputs.base as base}}{{base}}/{{item}}{{/with}}"

    assert rendered(text, "url", inputs={"base": "http://h/x"}, item="a/b") == "http://h/x/a%2Fb"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<{{v}}/>", "in an XML tag"),
        ("<a b={{v}}/>", "in an XML tag"),
        ("<!-- {{v}} -->", "in an XML comment"),
        ('<a {{#if true}}b="{{/if}}{{v}}"/>', "does not close"),
        ("a\n{{#if true}}b", "never closed.*line 2"),
        ("{{#if true}}{{/each}}", "expected {{/if}}"),
        ("{{/if}}", "no block is open"),
        ("{{#eech v}}", 'Did you mean "each"'),
        ("{{v", 'expected "}}"'),
        ("{{#if true}}" * 3000, "limit of 100 levels"),
        ("{{#if true}}" + "{{else if true}}" * 3000, "limit of 100 levels"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_found_before_any_record(text, words):
    with pytest.raises(FlowError, match=words):
        TextTemplate(text).skeleton("xml")


def test_missing_null_and_empty_can_each_be_sent():
    text = (
        '{{#if item.a.exists()}}{{#if item.a == null}}<a nil="true"/>{{else}}<a>{{item.a}}</a>{{/if}}{{/if}}'
    )
    items = [Document(content, "json") for content in ("{}", '{"a": null}', '{"a": ""}')]

    assert [rendered(text, "xml", item=item) for item in items] == ["", '<a nil="true"/>', "<a></a>"]


def test_an_export_inserts_values_as_they_are():
    assert TextTemplate("<{{v}}>").render(Scope({"v": "a&"}, dialect=DIALECTS["workday"]), "xml") == "<a&>"


def test_the_skeleton_shows_a_bare_ampersand_in_the_templates_own_text():
    assert TextTemplate("<a b='{{x}}'>R&D{{#if y}}<c/>{{/if}}</a>").skeleton("xml") == "<a b='x'>R&D<c/></a>"


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("<a b='{{x}}'>{{x}}{{#if y}}<c>{{x}}</c>{{/if}}</a>", True),
        ("<a>{{x.raw()}}</a>", False),
        ("<a>{{x}}></a>", False),
        ("{{#if x}}<a>{{/if}}{{#if y}}</a>{{/if}}", False),
        ("<a>{{#each x}}</a><a>{{/each}}</a>", False),
        ("<a>{{#if x}}b{{else}}&{{/if}}</a>", False),
        (lambda item: "<a/>", False),
    ],
)
def test_only_a_template_that_its_skeleton_vouches_for_is_safe(text, safe):
    assert TextTemplate(text).is_safe_markup("xml") is safe


def test_a_hole_that_held_a_document_is_noticed():
    template = TextTemplate("<a>{{v}}</a>")
    template.render(Scope({"v": Document("<b>", "xml")}), "xml")

    assert not template.is_safe_markup("xml")


def test_a_file_gives_its_format_and_loses_its_mark_and_last_line_break(tmp_path):
    (tmp_path / "item.xml").write_bytes(b"\xef\xbb\xbf<a>\r\n{{1}}</a>\r\n")

    template = pickle.loads(pickle.dumps(TextTemplate.from_file(tmp_path / "item.xml")))

    assert (template.format, template.render(Scope(), "xml")) == ("xml", "<a>\r\n1</a>")


def test_a_template_tells_what_it_reads_and_adds():
    template = TextTemplate("{{#each data.A.rows}}{{#if this.isEmpty()}}{{else}}{{data.B.c}}{{/if}}{{/each}}")

    assert template.usage.paths.keys() == {("data", "A", "rows"), ("data", "B", "c")}
    assert template.additions == ["{{else}}"]
