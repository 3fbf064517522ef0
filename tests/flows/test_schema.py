import pytest
import yaml
from jsonschema import Draft202012Validator

from orchestrate.flows.schema import json_schema
from orchestrate.testing.suite import Suite

FLOWS, TESTS = Draft202012Validator(json_schema()), Draft202012Validator(json_schema(Suite))


def test_the_command_prints_valid_schemas(cli):
    for arguments, validator in (((), FLOWS), (("--tests",), TESTS)):
        Draft202012Validator.check_schema(printed := cli("schema", *arguments).json)
        assert printed == validator.schema


class EditorLoader(yaml.SafeLoader):
    """As editors read YAML, a date is text."""


EditorLoader.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_scalar)


def test_every_sample_passes(samples):
    checked = 0
    for path in samples.rglob("*.yaml"):
        declared = yaml.load(path.read_bytes(), EditorLoader)
        if declared.keys() & {"steps", "tests"}:
            errors = (TESTS if "tests" in declared else FLOWS).iter_errors(declared)
            assert [f"{path} {error.json_path}: {error.message}" for error in errors] == []
            checked += 1
    assert checked


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ("name: a", "$"),
        ("steps: [{htpp: A}]", "$.steps[0]"),
        ("steps: [{http: A, methd: get}]", "$.steps[0]"),
        ("steps: [{http: A, method: fetch}]", "$.steps[0].method"),
        ("steps: [{batch_loop: A}]", "$.steps[0]"),
        ("steps: [{loop: A, items: x, steps: [{wait: B, duration: []}]}]", "$.steps[0].steps[0].duration"),
        ("{steps: [], inputs: {a: {type: file, defalt: x}}}", "$.inputs.a"),
        ("{steps: [], inputs: {a: fil}}", "$.inputs.a"),
    ],
)
def test_a_mistake_fails_where_it_stands(text, where):
    assert [error.json_path for error in FLOWS.iter_errors(yaml.safe_load(text))] == [where]


def test_a_mistake_in_a_test_file_fails():
    assert TESTS.is_valid({"flow": "f.yaml", "tests": [{"name": "a", "expect": {"status": "failed"}}]})
    assert not TESTS.is_valid({"flow": "f.yaml", "tests": [{"name": "a", "expect": {"state": "failed"}}]})
