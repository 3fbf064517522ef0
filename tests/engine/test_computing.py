"""A loop that only computes runs a block at a time, and ends exactly as it does pass by pass."""

import json
import re
import subprocess
import sys
from decimal import Decimal
from random import Random

import pytest
from loads import tally
from servers import Server

import orchestrate as o
from orchestrate.engine.loop.passes import BatchRun
from orchestrate.steps.loops import OverRecords

pytestmark = pytest.mark.in_process

LAYOUT = """
header: [{value: H}, {name: count, width: 4, count: details}]
detail:
  - {name: id, width: 5, align: right, fill: "0"}
  - {name: amount, width: 9, decimals: 2, sign: overpunch}
  - {name: who, width: 8}
trailer: [{value: T}, {name: total, width: 12, sum: amount, sign: leading}]
"""
RATES = {"open": Decimal("1.5"), "paid": Decimal(2)}
OPEN = 'item.state == "open"'
BODY = [
    {"values": "V", "set": {"net": "item.amount.toNumber() * 2", "big": "data.V.net > 500"}},
    {"template": "T", "text": "<p n='{{data.Each.itemNumber}}'>{{item.who}}<e></e></p>"},
    {"template": "P", "text": '<p n="{{item.id}}"><w>{{item.note.orElse("")}}</w>{{item.who}}</p>'},
    {"template": "J", "text": '{"n": {{data.V.net}}}', "when": OPEN},
    {
        "branch": "B",
        "cases": [
            {"when": "data.V.big", "steps": [{"values": "X", "set": {"band": '"high"', "only": "1"}}]},
            {"when": OPEN, "steps": [{"values": "X", "set": {"band": "item.who.upperCase()"}}]},
        ],
    },
    {"validate": "C", "rules": [{"name": "small", "that": "!data.V.big", "message": "{{item.id}} is big"}]},
    {"log": "L", "message": "{{item.id}}", "when": 'item.id == "12"'},
]


def priced(item):
    if item["id"] == "3":
        return {"net": 0.5, "pair": (1, 2)}
    return {"net": Decimal(item["amount"]), "tags": [item["who"]]} if item["state"] == "open" else {}


LOOPS = {
    "numbers": {
        "aggregate": {
            "n": {"count": True, "when": OPEN},
            "sum": {"sum": "item.amount"},
            "min": {"min": "item.amount", "when": OPEN},
            "max": {"max": "item.day.toDate()"},
        }
    },
    "reduces": {
        "aggregate": {
            "total": {"reduce": "accumulator + item.amount.toNumber()", "initial": 0},
            "best": {
                "reduce": "if (item.amount > accumulator) item.amount.toNumber() else accumulator",
                "initial": 0,
            },
            "ratio": {"reduce": "accumulator + 1 / (item.id.toNumber() - 7)", "initial": 0, "when": OPEN},
            "text": {"reduce": "accumulator.length + item.who", "initial": '""'},
            "ids": {"list": "item.id"},
        }
    },
    "documents": {
        "aggregate": {
            "xml": {"xml": "item", "header": '<all xmlns="urn:x">', "footer": "</all>"},
            "json": {"json": "item"},
            "text": {"text": "item.amount.toNumber()", "when": OPEN},
            "csv": {"csv": {"who": "item.who", "n": "item.amount", "note": 'item.note.orElse("-")'}},
            "cells": {"csv": "[item.id, item.who]"},
            "map": {"map": "item.who", "key": "item.id"},
            "zip": {"zip": "item.who", "path": 's"${item.who}/${item.id}"'},
        }
    },
    "fixed": {"aggregate": {"file": {"fixed": {n: f"item.{n}" for n in ("id", "amount", "who")}}}},
    "body": {
        "steps": BODY,
        "result": "data.V.net",
        "aggregate": {
            "xml": {"xml": "data.T.message"},
            "plain": {"xml": "data.P.message"},
            "text": {"text": "data.T.message"},
            "json": {"json": "data.J.message", "when": OPEN},
            "bands": {"list": 'data.B.band.orElse("none")'},
            "defined": {"count": True, "when": 'isDataDefined("B", "only")'},
            "failures": {"list": "data.C.failedValidations"},
            "last": {"list": "data.Each.index", "when": "data.Each.isLast || data.Each.isFirst"},
        },
    },
    "stops": {
        "steps": [{"assert": "A", "that": 'item.who != "=x"'}],
        "stop_when": 'item.id == "40"',
        "sort_by": "item.who",
        "aggregate": {"ids": {"list": "item.id"}},
    },
    "reads its reduce": {
        "filter": OPEN,
        "aggregate": {"n": {"reduce": "accumulator + 1", "initial": 0}, "seen": {"list": "data.Each.n"}},
    },
    "python steps": {
        "steps": [
            {"python": "P", "effect": "none", "function": priced},
            {"python": "Q", "effect": "none", "function": lambda data, item: data["P"].get("net", 0) * 2},
        ],
        "aggregate": {
            "net": {"sum": "data.P.net.orElse(0)"},
            "all": {"json": "data.P.result"},
            "twice": {"list": "data.Q.result"},
        },
    },
    "functions": {
        "steps": [
            {"values": "V", "set": {"net": lambda item: Decimal(item["amount"]) * RATES[item["state"]]}}
        ],
        "aggregate": {
            "net": {"sum": lambda data: data["V"]["net"]},
            "total": {
                "reduce": lambda accumulator, item: accumulator + Decimal(item["amount"]),
                "initial": 0,
            },
        },
    },
}


def orders(folder, format, odd):
    rng, rows = Random(3), []
    for number in range(1, 61):
        amount = f"{rng.randrange(-2000, 90000) / 100:.2f}"
        rows.append(
            {
                "id": str(number),
                "state": rng.choice(("open", "paid")),
                "who": rng.choice(("Åsa", "a, b", "O'Neil", "=x", "李")),
                "amount": odd.get(number, amount),
                "day": f"2024-02-{rng.randrange(1, 29):02}",
                **({"note": "n"} if format == "csv" or number % 3 else {}),
            }
        )
    cells = ("".join(f"<{name}>{value}</{name}>" for name, value in row.items()) for row in rows)
    texts = {
        "json": json.dumps(rows),
        "xml": "<all>\n" + "".join(f"<order>{each}</order>\n" for each in cells) + "</all>",
        "csv": "".join(
            ",".join(map('"{}"'.format, row)) + "\n" for row in [rows[0], *map(dict.values, rows)]
        ),
    }
    (path := folder / f"orders.{format}").write_text(texts[format], "utf-8")
    return path


@pytest.fixture
def alone(monkeypatch):
    """The numbers of the passes that ran one by one."""
    numbers, usual = [], BatchRun.__call__
    monkeypatch.setattr(BatchRun, "__call__", lambda run: numbers.append(run.batch.number) or usual(run))
    return numbers


def flow_of(loop, *later, kind="loop"):
    step = {kind: "Each", "items": "inputs.source.iterator()", **loop}
    outputs = {name: f"data.Each.{name}" for name in (*loop["aggregate"], "summary")}
    return o.Flow("test", inputs={"source": {"type": "file"}}, steps=[step, *later], outputs=outputs)


def ending(summary):
    totals = dict(summary.outputs.pop("summary", {}), id="")
    totals["passes"] = [{**line, "seconds": 0} for line in totals.get("passes", ())]
    outputs = {name: getattr(value, "content", value) for name, value in summary.outputs.items()}
    summary.outputs = {}
    return repr(outputs), totals, re.sub(summary.run, "", summary.to_json().decode())


def both_ways(monkeypatch, make, source):
    in_blocks = ending(make().run({"source": source}))
    with monkeypatch.context() as patch:
        patch.setattr(OverRecords, "computes_in_blocks", False)
        assert in_blocks == ending(make().run({"source": source}))
    return in_blocks


@pytest.mark.parametrize("format", ["csv", "xml", "json"])
@pytest.mark.parametrize("name", LOOPS)
def test_blocks_end_as_single_passes_do(tmp_path, monkeypatch, name, format):
    loop = LOOPS[name]
    if name == "fixed":
        (layout := tmp_path / "layout.yaml").write_text(LAYOUT)
        loop = {"aggregate": {"file": {**loop["aggregate"]["file"], "layout": str(layout)}}}
    bad = {1: "x", 20: "", 21: "1.234567", 60: "?"}
    for odd, on_failure in (
        ({}, "continue"),
        ({5: "1,200"}, "continue"),
        (bad, "continue"),
        ({9: "x"}, "stop"),
    ):
        source = orders(tmp_path, format, odd)
        outputs, *_ = both_ways(monkeypatch, lambda: flow_of({**loop, "on_failure": on_failure}), source)  # noqa: B023
        assert outputs != "{}" or on_failure == "stop"


def test_blocks_of_batches_end_as_single_passes_do(tmp_path, monkeypatch, alone):
    cells = ["batch.key", "data.Each.who", "batch.count", "batch.sum", "batch.totals.twice", "batch.first.id"]
    loop = {
        "group_by": {"name": "who", "value": "item.who"},
        "sum": "item.amount",
        "totals": {"twice": "item.amount * 2"},
        "aggregate": {"table": {"csv": cells}, "bodies": {"text": "batch"}, "n": {"list": "batch.number"}},
    }
    outputs, *_ = both_ways(
        monkeypatch, lambda: flow_of(loop, kind="batch_loop"), orders(tmp_path, "csv", {})
    )
    assert "'n': [1, 2, 3, 4, 5]" in outputs
    assert alone == [1, 2, 3, 4, 5]


def test_only_a_pass_that_fails_or_logs_runs_alone(tmp_path, alone):
    flow = flow_of({**LOOPS["body"], "on_failure": "continue"})
    summary = flow.run({"source": orders(tmp_path, "csv", {30: "x"})})
    assert alone == [12, 30]
    assert [error.message.partition(": ")[0] for error in summary.errors] == ["Step Each/30/V"]
    stored = o.Run(summary.run)
    assert [[part.state for part in stored.batch(n).parts] for n in (29, 30)] == [["succeeded"], ["failed"]]


def test_a_tolerated_share_of_failures_leaves_no_pass_out(tmp_path):
    flow = flow_of({"tolerate": "10%", "aggregate": {"sum": {"sum": "item.amount"}, "n": {"count": True}}})
    assert flow.run({"source": orders(tmp_path, "csv", {2: "x"})}).outputs["n"] == 59


@pytest.mark.parametrize(
    "failing",
    [
        {"aggregate": {"sum": {"sum": "item.amount"}}},
        {"result": "item.amount.toNumber()"},
        {"stop_when": "item.amount.toNumber() > 9999"},
    ],
)
def test_a_pass_that_fails_adds_to_no_aggregation(tmp_path, monkeypatch, failing):
    first = {"n": {"count": True}, "turns": {"reduce": "accumulator + 1", "initial": 0}}
    loop = {**failing, "on_failure": "continue", "aggregate": first | failing.get("aggregate", {})}
    source = orders(tmp_path, "csv", {2: "x"})
    outputs = flow_of(loop).run({"source": source}).outputs
    assert (outputs["n"], outputs["turns"]) == (59, 59)
    both_ways(monkeypatch, lambda: flow_of(loop), source)


def test_a_function_that_a_flow_file_names_can_tell_the_last_record(tmp_path, alone):
    (tmp_path / "steps.py").write_text("def last(data):\n    return data['Each']['isLast']\n")
    step = {"python": "P", "effect": "none", "function": f"{tmp_path / 'steps.py'}:last"}
    flow = flow_of({"steps": [step], "aggregate": {"ids": {"list": "item.id", "when": "data.P.result"}}})
    assert flow.run({"source": orders(tmp_path, "csv", {})}).outputs["ids"] == ["60"]
    assert not alone


def test_an_export_reads_a_cell_of_each_row_by_name_or_index(tmp_path, monkeypatch):
    cells = [
        'item.columnValue("who")',
        "item.numberColumnValueAtIndex(3)",
        'item.numberColumnValue("amount")',
    ]
    loop = {"on_failure": "continue", "aggregate": {"cells": {"csv": cells}}}
    for odd in {}, {5: "1,200"}, {9: "x"}:
        assert "Neil" in both_ways(monkeypatch, lambda: flow_of(loop), orders(tmp_path, "csv", odd))[0]


def test_functions_that_may_keep_state_are_called_once_each_in_order(tmp_path):
    calls = []
    aggregate = {name: {"list": lambda item, name=name: calls.append(name + item["id"])} for name in "ab"}
    flow_of({"aggregate": aggregate}).run({"source": orders(tmp_path, "csv", {})})
    assert calls == [f"{name}{number}" for number in range(1, 61) for name in "ab"]


class Tickets:
    last = 0

    def take(self):
        self.last += 1
        return self.last


def with_an_attribute():
    def ticket(item):
        return ticket.roll.take()

    ticket.roll = Tickets()
    return ticket


def with_a_list_in_a_tuple():
    held = ([],)

    def ticket(item):
        (taken,) = held
        taken += [item["id"]]
        return len(taken)

    return ticket


@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda inputs: inputs["roll"].take(),
        lambda: lambda data: data["Before"]["rolls"][0].take(),
        lambda: lambda data: data["Inside"]["roll"].take(),
        with_an_attribute,
        with_a_list_in_a_tuple,
    ],
)
def test_a_function_that_hides_its_state_is_called_once_each_in_order(make):
    before = {"values": "Before", "set": {"rolls": lambda: [Tickets()]}}
    steps = [
        {"values": "Inside", "set": {"roll": "inputs.roll"}},
        {"log": "L", "message": "two", "when": "item.id == 2"},
    ]
    items = [{"id": number} for number in range(1, 5)]
    loop = {"loop": "Each", "items": items, "steps": steps, "aggregate": {"all": {"list": make()}}}
    flow = o.Flow("test", inputs={"roll": "any"}, steps=[before, loop], outputs={"all": "data.Each.all"})
    assert flow.run({"roll": Tickets()}).outputs["all"] == [1, 2, 3, 4]


def test_a_function_that_extends_a_list_in_place_does_so_once():
    def tagged(item):
        tags = item["tags"]
        tags += ["new"]
        return len(tags)

    def gathered(accumulator, item):
        accumulator += [item["id"]]
        return accumulator

    def all_of(items, **loop):
        step = {"loop": "Each", "items": items, "on_failure": "continue", **loop}
        return o.Flow("test", steps=[step], outputs={"all": "data.Each.all"}).run().outputs["all"]

    log = {"log": "L", "message": "two", "when": "item.id == 2"}
    items = [{"id": number, "tags": []} for number in (1, 2)]
    assert all_of(items, steps=[log], aggregate={"all": {"list": tagged}}) == [1, 1]
    failing = {"reduce": "accumulator + 1 / (2 - item.id)", "initial": 0}
    aggregate = {"all": {"reduce": gathered, "initial": "[]"}, "share": failing}
    assert all_of([{"id": 1}, {"id": 2}], aggregate=aggregate).count(1) == 1


def test_a_function_sees_what_the_handler_of_an_earlier_pass_has_changed():
    failed = []
    note = {"python": "Note", "effect": "none", "function": lambda item: failed.append(item["id"])}
    loop = {
        "loop": "Each",
        "items": [{"id": number} for number in (1, 2, 3)],
        "on_failure": "continue",
        "steps": [{"assert": "A", "that": "item.id != 2"}],
        "on_pass_error": {"steps": [note]},
        "aggregate": {"seen": {"list": lambda item: len(failed)}},
    }
    assert o.Flow("test", steps=[loop], outputs={"seen": "data.Each.seen"}).run().outputs["seen"] == [0, 1]


@pytest.mark.parametrize("death", ["raise KeyboardInterrupt", "os._exit(9)"])
def test_a_run_that_ends_in_the_middle_of_a_block_leaves_no_part_of_a_result(tmp_path, death):
    source, mark = orders(tmp_path, "csv", {}), tmp_path / "ended"
    (tmp_path / "steps.py").write_text(
        "import os, orchestrate\n"
        "@orchestrate.pure\n"
        "def number(item):\n"
        f"    if item['id'] == '30' and not os.path.exists({str(mark)!r}):\n"
        f"        open({str(mark)!r}, 'w').close()\n"
        f"        {death}\n"
        "    return item['id']\n"
    )
    step = {"python": "P", "effect": "none", "function": "steps.py:number"}
    loop = {"loop": "Each", "items": "inputs.source.iterator()", "steps": [step]}
    flow = {
        "name": "test",
        "inputs": {"source": {"type": "file", "default": source.name}},
        "steps": [{**loop, "aggregate": {"sum": {"sum": "data.P.result"}}}],
        "outputs": {"sum": "data.Each.sum"},
    }
    (path := tmp_path / "flow.yaml").write_text(json.dumps(flow))
    subprocess.run([sys.executable, "-m", "orchestrate", "run", path], capture_output=True, check=False)
    assert mark.exists()
    if death.startswith("raise"):
        assert o.resume("last").outputs["sum"] == sum(range(61))
    else:
        assert "was cut off, and had sent nothing" in o.resume("last").errors[0].message


def test_a_fold_that_a_later_step_sends_accounts_for_its_records(tmp_path, alone):
    source = orders(tmp_path, "csv", {})
    with Server(400, 200) as server:
        post = o.Http("Post", url=server.url, body="data.Each.ids")
        flow = flow_of({"aggregate": {"ids": {"json": "item.id", "when": 'item.id != "7"'}}}, post)
        assert tally(flow.plan({"source": source})) == {"not_sent": 60}
        first = flow.run({"source": source})
        assert tally(first) == {"rejected": 59, "not_sent": 1}
        assert tally(flow.retry(first.run)) == {"accepted": 59, "not_sent": 1}
    assert [len(json.loads(request.body)) for request in server.requests] == [59, 59]
    assert not alone
