"""in_python.py JOB WAY INPUT OUT: a job through the Python API. Prints what `--json` would."""

import csv
import json
import sys
from decimal import Decimal
from pathlib import Path

from jobs import COST_CENTER, JOBS, applicant

import orchestrate

SALE = "<sale><no>{{item.id}}</no><to>{{item.buyer}}</to><sum>{{item.amount}}</sum></sale>"


def escaped(text):
    if "&" in text or "<" in text or ">" in text or "\r" in text:
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")
    return text


def rendered(item, center):
    title = escaped(item["Job_Title"]).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
    first, last, email = escaped(item["First_Name"]), escaped(item["Last_Name"]), item.get("Email", "")
    return applicant(title, escaped(item["Employee_ID"]), first, last, escaped(email), escaped(center))


def from_xml(item):
    from orchestrate.data import xpath

    return rendered(item, xpath(item, COST_CENTER)[0])


def from_flat(item):
    return rendered(item, item["Cost_Center_ID"])


def amount(item):
    return Decimal(item["Amount"])


def with_functions(name, loop, mark):
    if name == "C":
        by_amount = dict.fromkeys(("sort_by", "sum"), mark(amount))
        return loop | {"group_by": mark(lambda item: item["Department"]), **by_amount}
    fold = loop["fold"] | {"item": mark(from_xml if name == "B" else from_flat)}
    return loop | {"filter": mark(lambda item: item["Status"] == "Active"), "fold": fold}


def run(source, loop, out):
    steps = [orchestrate.Store("Save", document="batch")]
    flow = orchestrate.Flow("job", steps=[orchestrate.BatchLoop("Load", items=source, steps=steps, **loop)])
    print(flow.run(out=out).raise_for_status().to_json().decode())


def lazily(source, loop, out):
    cut, listed = orchestrate.batches(source, **loop), []
    for batch in cut:
        Path(out, f"batch-{batch.number:05}.xml").write_bytes(batch.body)
        listed.append({"key": batch.key, "count": batch.count, "sum": str(batch.sum)})
    print(json.dumps({"loops": [{"batched": cut.tally.batched, "batches": listed}]}))


def filtered(source, out):
    run(source, {"filter": lambda item: item["state"] == "open", "size": 1000, "fold": SALE}, out)


def without_repeats(source, out):
    seen = set()

    def is_new(item):
        if item["state"] != "open" or (number := item["id"]) in seen:
            return False
        seen.add(number)
        return True

    run(source, {"filter": is_new, "size": 1000, "fold": SALE}, out)


def gather(source, out, result, **loop):
    save = orchestrate.Store("Save", document=result, title="result.txt")
    flow = orchestrate.Flow("job", steps=[orchestrate.Loop("Each", items=source, **loop), save])
    flow.run(out=out).raise_for_status()


def with_lambdas(source, out):
    if_open = {"when": lambda item: item["state"] == "open"}
    total = {"sum": lambda item: Decimal(item["amount"])}
    aggregate = {"open": {"count": True} | if_open, "total": total | if_open}
    gather(source, out, "[data.Each.open, data.Each.total]", aggregate=aggregate)


def with_a_step(source, out):
    rate = Decimal("0.25")
    tax = orchestrate.Python(
        "Tax", function=lambda item: {"due": Decimal(item["amount"]) * rate}, effect="none"
    )
    gather(source, out, "data.Each.tax", steps=[tax], aggregate={"tax": {"sum": "data.Tax.due"}})


def in_groups(source, out):
    groups = orchestrate.batches(source, group_by="item.id", sum="item.amount", locale="C")
    with open(Path(out, "totals.csv"), "w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([*each.key, each.count, each.sum] for each in groups)


def as_bodies(source, out):
    fold = {"header": '<sales to="{{batch.key}}">', "item": SALE, "footer": "</sales>"}
    with open(Path(out, "result.txt"), "wb") as file:
        for batch in orchestrate.batches(source, group_by="item.account", locale="C", fold=fold):
            file.write(batch.body)


WIDE = {
    "python-filter": filtered,
    "python-stateful": without_repeats,
    "python-lambdas": with_lambdas,
    "python-step": with_a_step,
    "python-groups": in_groups,
    "python-bodies": as_bodies,
}

if __name__ == "__main__":
    name, way, file, out = sys.argv[1:]
    if name in WIDE:
        sys.exit(WIDE[name](orchestrate.read(file), out))
    job = JOBS[name]
    marks = {"functions": lambda function: function, "pure": orchestrate.pure}
    loop = with_functions(name, job.loop, marks[way]) if way in marks else job.loop
    (lazily if way == "batches" else run)(orchestrate.read(file, job.items), loop, out)
