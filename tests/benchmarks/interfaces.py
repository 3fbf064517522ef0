"""The ways to give Orchestrate a job, each as a command."""

import csv
import json
import sys

import yaml
from timing import HERE, ORCHESTRATE, OUT, Contender

TITLES = {
    "cli": "Command line",
    "yaml": "YAML flow",
    "python": "`Flow.run`",
    "batches": "`batches()`",
    "export": "Export",
    "functions": "Python functions",
    "pure": "Pure functions",
}


def applies(interface, name):
    """Job A has no expression that a function could replace."""
    return name in {"export": "ABC", "functions": "BCDE", "pure": "BCDE"}.get(interface, "ABCDE")


def ours(interface, name, job, source, folder):
    if interface == "cli":
        command = batch_command(job, source, folder)
    elif interface == "yaml":
        command = flow_command(yaml_flow(job, folder), source)
    elif interface == "export":
        from as_export import write_export

        command = flow_command(write_export(name, job, folder), source, "document")
    else:
        command = [sys.executable, HERE / "in_python.py", name, interface, source, OUT]
    return Contender(TITLES[interface], command, _as_groups if name == "C" else _with_count)


def batch_command(job, source, folder):
    options = {"items": job.items, **job.loop, **job.loop.get("fold", {})}
    options.pop("fold", None)
    if "item" in options:
        options["template"] = folder / "template.xml"
        options["template"].write_text(options.pop("item"))
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None)
    return [*ORCHESTRATE, "batch", source, *flags, "--out", OUT, "--json"]


def yaml_flow(job, folder):
    items = f"inputs.source.iterator({json.dumps(job.items) if job.items else ''})"
    loop = {
        "batch_loop": "Load",
        "items": items,
        **job.loop,
        "steps": [{"store": "Save", "document": "batch"}],
    }
    return write_flow(folder, [loop])


def write_flow(folder, steps, inputs=("source",)):
    flow = {"name": "job", "inputs": {name: {"type": "file"} for name in inputs}, "steps": steps}
    (folder / "flow.yaml").write_text(yaml.safe_dump(flow, sort_keys=False))
    return folder / "flow.yaml"


def flow_command(flow, source, name="source"):
    return [*ORCHESTRATE, "run", flow, "--input", f"{name}={source}", "--out", OUT, "--json"]


def _number_the_parts(out):
    """An export cannot read a batch's number, so its files are part.xml, part-2.xml and so on."""
    for path in list(out.glob("part*.xml")):
        path.rename(out / f"batch-{path.stem.removeprefix('part').lstrip('-') or '1':0>5}.xml")


def _with_count(out, result):
    _number_the_parts(out)
    (out / "count.txt").write_text(f"{result['loops'][0]['batched']}\n")


def _as_groups(out, result):
    _number_the_parts(out)
    for path in list(out.glob("batch-*")):
        path.rename(out / path.name.replace("batch", "group"))
    if not (out / "totals.csv").exists():
        rows = [(batch["key"][0], batch["count"], batch["sum"]) for batch in result["loops"][0]["batches"]]
        with open(out / "totals.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("Department", "Count", "Total"), *rows])
