import json
from decimal import Decimal
from pathlib import Path

import pytest

from orchestrate.data import Document, Needs, check_jsonpath, jsonpath, read, to_json, to_text
from orchestrate.errors import EvaluationError, FlowError, InputError

SUITE = Path(__file__).parents[3] / "shared" / "jsonpath-cts" / "cts.json"


def written(source):
    return [part.decode() for chunk in source.chunks(Needs(markup=True)) for part in chunk.markup()]


@pytest.fixture(scope="module")
def suite():
    if not SUITE.exists():
        pytest.skip("the JSONPath compliance suite is not beside the repository")
    return json.loads(SUITE.read_text(encoding="utf-8"))["tests"]


def test_every_invalid_path_of_the_compliance_suite_is_refused(suite):
    for case in suite:
        if case.get("invalid_selector"):
            with pytest.raises(FlowError):
                check_jsonpath(case["selector"])


def test_every_query_of_the_compliance_suite_gives_its_result(suite):
    for case in suite:
        if not case.get("invalid_selector"):
            found = jsonpath(Document(json.dumps(case["document"]), "json"), case["selector"])
            assert json.loads(to_json(found)) in case.get("results", [case.get("result")]), case["name"]


def test_every_query_of_the_compliance_suite_gives_its_result_as_records(saved, suite):
    for case in suite:
        if not case.get("invalid_selector"):
            source = Document.from_file(saved("a.json", json.dumps(case["document"]))).records(
                case["selector"], exact=True
            )
            found = [json.loads(part) for part in written(source)]
            assert found in case.get("results", [case.get("result")]), case["name"]


@pytest.mark.parametrize("path", ["$.w", "$.w[*]", None])
def test_one_object_where_a_list_was_expected_is_one_record(path):
    pages = ['{"w":[{"id":1,"n":"a"},{"id":2,"n":"b"}]}', '{"w":{"id":3,"n":"c"}}']
    assert [record.id for page in pages for record in Document(page, "json").records(path)] == [1, 2, 3]


def test_digits_null_and_missing_stay_as_written(saved):
    records = ['{"id":1,"a":null}', '{"id":2.50, "b":1e2}', '{"id":12345678901234567890123,"a":""}']
    source = read(saved("a.json", f"\ufeff[{','.join(records)}]"))
    assert written(source) == records
    assert [to_text(record.id) for record in source] == ["1", "2.50", "12345678901234567890123"]
    assert [record.get("a", "missing") for record in source] == [None, "missing", ""]


def test_a_filter_compares_exact_decimals():
    document = Document('{"w": [{"n": 0.1}, {"n": 0.10000000000000000001}]}', "json")
    assert [record.n for record in document.records("$.w[?@.n == 0.1]")] == [Decimal("0.1")]


def test_nested_arrays_give_their_members_with_their_lines(saved):
    text = '{"d": [\n{"w": [{"id": 1},\n{"id": 2}]},\n{"w": {"id": 3}}]}'
    chunks = read(saved("a.json", text), "$.d[*].w[*]").chunks(Needs())
    assert [(record.id, line) for c in chunks for record, line in zip(c.records(), c.lines, strict=True)] == [
        (1, 2),
        (2, 3),
        (3, 4),
    ]


def test_a_repeated_key_never_loses_data_silently(saved):
    [record] = read(saved("a.json", '[{"a": 1, "a": 2, "b": 3}]'))
    assert (record.b, record.content) == (3, b'{"a": 1, "a": 2, "b": 3}')
    with pytest.raises(EvaluationError, match='"a" occurs twice'):
        record["a"]
    for path in ("$.w[*]", "$..w"):
        with pytest.raises(InputError, match='"w" occurs twice'):
            list(read(saved("b.json", '{"w": [1], "w": [2]}'), path))


def test_a_wrong_path_suggests_the_right_one_but_an_empty_list_is_no_error(saved):
    with pytest.raises(InputError, match=r"Did you mean `\$.workers\[\*\]`, which matches 2"):
        list(read(saved("a.json", '{"workers": [{}, {}], "tags": [1]}'), "$.Workers[*]"))
    assert list(read(saved("b.json", '{"workers": [], "tags": [1]}'), "$.workers[*]")) == []


def test_a_misspelt_path_to_a_lone_object_is_an_error(saved):
    with pytest.raises(InputError, match=r"Did you mean `\$.worker`"):
        list(read(saved("a.json", '{"worker": {"id": 1}, "total": 1}'), "$.Worker[*]"))


def test_the_tags_of_one_record_are_not_taken_for_the_records(saved):
    with pytest.raises(InputError, match="not evident"):
        list(read(saved("a.json", '{"id": 1, "tags": ["a", "b"]}')))


def test_with_no_evident_array_the_candidates_are_listed(saved):
    with pytest.raises(InputError, match=r"\$.a\[\*\] \(2\), \$.b.c\[\*\] \(1\)"):
        list(read(saved("a.json", '{"a": [{}, {}], "b": {"c": [{}]}}')))


def test_a_path_one_level_too_high_is_noted(saved):
    source = read(saved("a.json", '{"w": [{}, {}]}'), "$")
    assert len(list(source)) == 1
    assert "did you mean `$.w[*]`?" in source.notes[0].message


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '[\n{"a": 1},\n{"a": ', r"a\.json:3: .*cut short"),
        ("a.json", '[\n{"a": 1},\n{"a": NaN}]', r"a\.json:3: .*not valid JSON"),
        ("a.json", '{"a": 1}\n{"a": 2}', r"a\.json:2: .*jsonl"),
        ("a.json", b'[\n{"a": "\xeb"}]', r"a\.json:2: .*encoding"),
        ("a.json", "[" * 100_000, "256 levels"),
        ("a.json", "[" * 300 + "]" * 300, "256 levels"),
        ("a.json", "", "ends too early"),
        ("a.jsonl", '{"a": 1}\n\n{"a":\n2}', r"a\.jsonl:3"),
    ],
    ids=range(8),
)
def test_bad_json_names_its_place_and_cause(saved, name, text, message):
    with pytest.raises(InputError, match=message):
        list(read(saved(name, text)))


def test_json_lines_skip_blank_lines_and_take_a_path(saved):
    path = saved("a.jsonl", '{"w": [1, 2]}\r\n\r\n{"w": [3]}\n')
    [chunk] = read(path).chunks(Needs())
    assert (chunk.markup(), chunk.lines) == ([b'{"w": [1, 2]}', b'{"w": [3]}'], [1, 3])
    assert list(read(path, "$.w")) == [1, 2, 3]
