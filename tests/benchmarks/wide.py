"""Other layouts and other kinds of loop, each against its script in plain.py, at two sizes."""

import csv
import shutil
import sys
from collections.abc import Callable
from typing import NamedTuple

import wide_data as data
from interfaces import flow_command, write_flow
from timing import HERE, OUT, Contender, figures, row, table

SMALLER = 4  # How many times fewer records the second size has.


class Case(NamedTuple):
    text: Callable
    extension: str
    records: int
    steps: list | None  # None for a case that in_python.py runs.
    encoding: str = "utf-8"
    finish: Callable | None = None
    payments: Callable | None = None


def sale(number="item.id", buyer="item.buyer", amount="item.amount"):
    return f"<sale><no>{{{{{number}}}}}</no><to>{{{{{buyer}}}}}</to><sum>{{{{{amount}}}}}</sum></sale>"


def batch_loop(path="", **options):
    save = [{"store": "Save", "document": "batch"}]
    items = f'inputs.source.iterator("{path}")' if path else "inputs.source.iterator()"
    return [{"batch_loop": "Load", "items": items, "steps": save, **options}]


def mapping(path="", **holes):
    return batch_loop(path, filter='item.state == "open"', size=1000, fold=sale(**holes))


def aggregating(source=data.csv, records=1_000_000, **aggregation):
    loop = {"loop": "Each", "items": "inputs.source.iterator()", "aggregate": {"result": aggregation}}
    save = {"store": "Save", "document": "data.Each.result", "title": "result.txt"}
    return Case(source, "xml" if source is data.xml else "csv", records, [loop, save])


def joining(payments, records, steps):
    return Case(data.csv, "csv", records, steps, payments=payments)


def write_totals(out, result):
    with open(out / "totals.csv", "w", encoding="utf-8", newline="") as file:
        rows = ([*batch["key"], batch["count"], batch["sum"]] for batch in result["loops"][0]["batches"])
        csv.writer(file, lineterminator="\n").writerows(rows)


def payments(residuals=False, **rules):
    paid = {"items": "inputs.payments.iterator()", **rules}
    return {"key": "item.id", "sides": {"paid": paid}, "residuals": residuals}


ORDERS = "/orders/order"
JOINED = sale("item.primary.id", "item.paid.bank", "item.primary.amount")
EVERY_BANK = (
    "<sale><no>{{item.primary.id}}</no>{{#each item.paid as paid}}<by>{{paid.bank}}</by>{{/each}}</sale>"
)
UNPAID = "{{#each data.Load.residuals.dataSkippedRecords() as order}}{{order.id}} {{/each}}"
LEFT_OVER = [
    *batch_loop(join=payments(residuals=True, missing="skip"), size=1000, fold=JOINED),
    {"template": "Unpaid", "text": UNPAID},
    {"store": "Orders", "document": "data.Unpaid.message", "title": "unpaid.txt"},
    {"store": "Strays", "document": 'data.Load.residuals.unusedJoinWithKeys("paid")', "title": "result.txt"},
]
GROUPS = batch_loop(group_by="item.id", sum="item.amount", locale="C", steps=[])
BY_ACCOUNT = {
    "group_by": "item.account",
    "key": "item.id",
    "locale": "C",
    "fold": {"header": '<sales to="{{batch.key}}">', "item": sale(), "footer": "</sales>"},
}
POST = {"http": "Post", "url": "http://127.0.0.1:9/sales", "body": "batch"}  # A plan sends nothing.
FIELDS = {name: f"item.{name}" for name in ("id", "state", "buyer", "amount")}
OPEN = 'item.state == "open"'
SEVERAL = [
    {
        "loop": "Each",
        "items": "inputs.source.iterator()",
        "steps": [
            {"values": "Tax", "set": {"due": "item.amount * 0.25", "is_large": "item.amount > 5000"}},
            {"template": "Line", "text": "{{item.id}}: {{data.Tax.due}}", "when": "data.Tax.is_large"},
        ],
        "aggregate": {
            "open": {"count": True, "when": OPEN},
            "tax": {"sum": "data.Tax.due", "when": OPEN},
            "most": {"max": "item.amount"},
            "large": {"text": "data.Line.message", "when": "data.Tax.is_large"},
        },
    },
    {"store": "Large", "document": "data.Each.large", "title": "large.txt"},
    {"store": "Save", "document": "[data.Each.open, data.Each.tax, data.Each.most]", "title": "result.txt"},
]
CASES = {
    "names": Case(data.xml, "xml", 400_000, mapping(ORDERS)),
    "default-namespace": Case(data.default_namespace, "xml", 400_000, mapping(ORDERS)),
    "attributes": Case(data.attributes, "xml", 600_000, mapping(ORDERS)),
    "wrappers": Case(data.wrapped, "xml", 400_000, mapping("/orders/region/day/order")),
    "ancestors": Case(
        data.under_days,
        "xml",
        400_000,
        mapping("/orders/day/order", buyer='item.stringAtXPath("../shop/name")'),
    ),
    "comments": Case(data.commented, "xml", 400_000, mapping(ORDERS)),
    "one-line": Case(data.one_line, "xml", 400_000, mapping(ORDERS)),
    "utf-16": Case(data.xml, "xml", 400_000, mapping(ORDERS), "utf-16"),
    "tiny-records": Case(data.tiny, "xml", 600_000, batch_loop(ORDERS, size=1000)),
    "huge-records": Case(data.huge, "xml", 100, batch_loop(ORDERS, size=10)),
    "nested-json": Case(
        data.nested_json, "json", 300_000, mapping("$.data.orders[*]", buyer="item.buyer.name")
    ),
    "json-lines": Case(data.json_lines, "jsonl", 500_000, mapping()),
    "quoted-csv": Case(data.quoted_csv, "csv", 1_500_000, mapping()),
    "small-files": Case(data.csv, "csv", 1_500_000, mapping()),
    "python-filter": Case(data.csv, "csv", 1_500_000, None),
    "python-stateful": Case(data.csv, "csv", 1_000_000, None),
    "python-lambdas": Case(data.csv, "csv", 1_000_000, None),
    "python-step": Case(data.csv, "csv", 1_000_000, None),
    "python-groups": Case(data.csv, "csv", 500_000, None),
    "python-bodies": Case(data.in_accounts, "csv", 600_000, None),
    "wide-csv": Case(data.wide_csv, "csv", 100_000, mapping()),
    "multiline-csv": Case(data.multiline_csv, "csv", 1_000_000, mapping()),
    "locale-sort": Case(
        data.csv, "csv", 600_000, batch_loop(size=1000, sort_by="item.buyer", locale="sv_SE", fold=sale())
    ),
    "groups": Case(data.csv, "csv", 1_000_000, GROUPS, finish=write_totals),
    "plan": Case(data.in_accounts, "csv", 120_000, batch_loop(**BY_ACCOUNT)),
    "plan-of-writes": Case(data.in_accounts, "csv", 120_000, batch_loop(**BY_ACCOUNT, steps=[POST])),
    "byte-cap": Case(data.xml, "xml", 400_000, batch_loop(ORDERS, max_bytes=200_000)),
    "breaks": Case(data.xml, "xml", 400_000, batch_loop(ORDERS, break_at='item.buyer.endsWith(" 7")')),
    "schema": Case(data.xml, "xml", 400_000, batch_loop(ORDERS, size=1000, schema="orders.xsd")),
    "join": joining(data.payments, 1_000_000, batch_loop(join=payments(), size=1000, fold=JOINED)),
    "join-all": joining(
        data.instalments, 400_000, batch_loop(join=payments(multiple="all"), size=1000, fold=EVERY_BANK)
    ),
    "join-residuals": joining(data.stray_payments, 500_000, LEFT_OVER),
    "size-1": Case(data.xml, "xml", 40_000, batch_loop(ORDERS, size=1)),
    "count": aggregating(count=True),
    "sum": aggregating(sum="item.amount"),
    "min": aggregating(min="item.amount"),
    "max": aggregating(max="item.amount"),
    "reduce": aggregating(reduce="accumulator + item.amount.toNumber()", initial=0),
    "list": aggregating(list="item.id"),
    "json": aggregating(json="item.id"),
    "map": aggregating(map="item.amount", key="item.id"),
    "text": aggregating(text="item.id"),
    "xml": aggregating(data.xml, 300_000, xml="item"),
    "csv": aggregating(csv={"no": "item.id", "sum": "item.amount"}),
    "fixed": aggregating(records=500_000, fixed=FIELDS, layout="layout.yaml"),
    "zip": aggregating(records=50_000, zip="item.note", path="item.id"),
    "several": Case(data.csv, "csv", 500_000, SEVERAL),
}


def run(bench, names):
    columns = (
        "Records",
        "Script s",
        "Wall s",
        "CPU s",
        "Peak MB",
        "Against the script",
        f"Growth over 1/{SMALLER}",
    )
    table("Wide", "Case", *columns)
    (bench.folder / "orders.xsd").write_text(data.SCHEMA)
    (bench.folder / "layout.yaml").write_text(data.LAYOUT)
    for name in names:
        records = bench.scaled(CASES[name].records)
        _, small = _race(bench, name, records // SMALLER)
        script, ours = _race(bench, name, records)
        times = f"{script.wall:.2f}", *figures(ours)
        row(name, f"{records:,}", *times, f"{script.wall / ours.wall:.2f}", f"{ours.wall / small.wall:.1f}")


def prepare(folder, name, records):
    """Write a case's files, and give its source and our command."""
    case, inputs = CASES[name], ["source"]
    source = _saved(folder / f"orders.{case.extension}", case.text(records), case.encoding)
    if name == "small-files":
        source = _in_parts(source, 200)
    if case.steps is None:
        return source, [sys.executable, HERE / "in_python.py", name, "functions", source, OUT]
    if case.payments:
        inputs.append("payments")
        _saved(folder / "payments.csv", case.payments(records))
    command = flow_command(write_flow(folder, case.steps, inputs), source)
    if name.startswith("plan"):
        command[command.index("run")] = "plan"
    return source, [*command, *(f"--input={other}={folder / other}.csv" for other in inputs[1:])]


def _race(bench, name, records):
    source, command = prepare(bench.folder, name, records)
    script = Contender("The script", [sys.executable, HERE / "plain.py", name, source, OUT], is_peer=True)
    costs = [each.cost for each in bench.race([script, Contender(name, command, CASES[name].finish)])]
    shutil.rmtree(source) if source.is_dir() else source.unlink()
    return costs


def _in_parts(table, count):
    header, *rows = table.read_bytes().splitlines(keepends=True)
    table.unlink()
    folder, size = table.with_suffix(""), -(-len(rows) // count)
    folder.mkdir()
    for start in range(0, len(rows), size):
        (folder / f"{start:09}.csv").write_bytes(b"".join([header, *rows[start : start + size]]))
    return folder


def _saved(path, pieces, encoding="utf-8"):
    with open(path, "w", encoding=encoding, newline="") as file:
        file.writelines(pieces)
    return path
