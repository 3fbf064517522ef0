import io
import pickle
import zipfile
from decimal import Decimal

import pytest

from orchestrate.batching import Aggregation
from orchestrate.data import Document
from orchestrate.errors import EvaluationError, FlowError, StepError
from orchestrate.expressions import Scope


def gathered(options, items):
    rule = Aggregation.of(options)
    accumulator = rule.start(Scope({}))
    for item in items:
        taken = rule.take(Scope({"item": item, "accumulator": accumulator.current}))
        accumulator.add(pickle.loads(pickle.dumps(taken)))
    return accumulator


@pytest.mark.parametrize(
    ("options", "expected", "when_empty"),
    [
        ("count", 3, 0),
        ({"sum": "item"}, Decimal("19.10"), 0),
        ({"min": "item"}, Decimal("0.10"), None),
        ({"max": "item"}, 10, None),
        ({"list": "item"}, ["9", "10", "0.10"], []),
        ({"map": "item.toNumber()", "key": "item"}, {"9": 9, "10": 10, "0.10": Decimal("0.1")}, {}),
        ({"reduce": "accumulator * item.toNumber()", "initial": 2}, 18, 2),
    ],
)
def test_values_are_gathered(options, expected, when_empty):
    assert gathered(options, ["9", "10", "0.10"]).result() == expected
    assert gathered(options, []).result() == when_empty


@pytest.mark.parametrize(
    ("options", "items", "expected"),
    [
        ({"xml": "item"}, [Document("<a/>", "xml")] * 2, "<Batch><a/><a/></Batch>"),
        ({"xml": "item", "header": "<x>", "footer": "</x>"}, [], "<x></x>"),
        ({"json": "item"}, [Document('{"a":1.0}', "json"), "b"], '[{"a":1.0},"b"]'),
        ({"json": "item"}, [Document("1,2", "json"), Document("", "json"), 3], "[1,2,3]"),
        ({"text": "item", "header": "H"}, "ab", "H\na\nb\n"),
        ({"text": "item"}, [], ""),
        ({"text": "item", "separator": ", "}, "ab", "a, b"),
        ({"csv": {"v": "item", "n": "-1.50"}}, ["=1+1", "a\rb"], 'v,n\n\'=1+1,-1.50\n"a\rb",-1.50\n'),
        ({"csv": {"v": "item"}, "exact": True, "header_row": False}, ["=1+1"], "=1+1\n"),
        (
            {"csv": "item", "columns": ["a", "b"], "separator": ";", "quote": "'"},
            [["x;y", None]],
            "a;b\n'x;y';\n",
        ),
    ],
)
def test_documents_are_folded(options, items, expected):
    assert gathered(options, items).result().text == expected


def test_an_archive_holds_each_document_under_a_path_inside_it():
    options = {"zip": "item", "path": "item"}
    archive = zipfile.ZipFile(io.BytesIO(gathered(options, ["a.txt", "in/b.txt"]).result().content))
    assert {name: archive.read(name) for name in archive.namelist()} == {
        "a.txt": b"a.txt",
        "in/b.txt": b"in/b.txt",
    }
    with pytest.raises(EvaluationError, match="not a path inside"):
        gathered(options, ["../a"])


def test_a_repeated_key_never_replaces_a_value():
    with pytest.raises(EvaluationError, match='two passes give "a"'):
        gathered({"map": "item", "key": "item"}, "aa")


def test_a_condition_guards_the_value_and_what_it_leaves_out_is_named():
    accumulator = gathered({"list": "item.v", "when": "item.ok"}, [{"ok": True, "v": 1}, {"ok": False}])
    assert accumulator.result() == [1]
    [(code, message)] = accumulator.warnings("ids")
    assert code == "aggregation_condition"
    assert '"ids" leaves out 1 of 2 passes by its condition: pass 2.' in message


def test_an_aggregation_can_fail_on_no_inputs():
    with pytest.raises(StepError, match="condition held for no pass"):
        gathered({"count": True, "when": "false", "fail_on_empty": True}, [1]).result()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("sum", 'the word "count"'),
        ({"sum": "item", "list": "item"}, "exclude each other"),
        ({"reduce": "item"}, "give initial"),
        ({"sum": "item", "header": "x"}, "header goes with"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(FlowError, match=message):
        Aggregation.of(options)
