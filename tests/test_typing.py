"""What editors and type checkers see of the Python API, and `check` for flows that are built in Python."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from docs.signatures import FILE, signatures
from servers import Server

import orchestrate
from orchestrate import BatchLoop, Flow, FlowError, Http, Log

ROOT = Path(__file__).parent.parent

# Each line that ends in "# wrong" has one mistake, and no other line has any.
SCRIPT = """
from decimal import Decimal

import orchestrate
from orchestrate import BatchLoop, Flow, Http, Log, Loop, Python, Soap, Trigger, Wait
from orchestrate.signatures import FoldOptions
from orchestrate.testing import FlowTester

rows = [{"id": "1"}]
post = Http("Post", url="/people", body="batch", retry={"attempts": 3}, headers={"X-Run": "1"})
load = BatchLoop("Load", items=rows, size=10, fold={"format": "json"}, group_by="item.id", steps=[post])
flow: Flow = Flow("people", connections={"crm": {"url": "https://crm.example"}}, steps=[load])
loaded: Flow = orchestrate.load("flow.yaml")
Trigger("Child", flow=loaded)
Http("Put", method="PUT", url="/people")
BatchLoop("Load", items=rows, sum="item.id", expect={"sum": Decimal("1.50")})
results = [orchestrate.RecordResult("accepted", id=7) for key in next(orchestrate.batches(rows)).keys]
fold: FoldOptions = {"format": "json"}
BatchLoop("Load", items=rows, fold=fold)

BatchLoop("Load", items=rows, sise=10)  # wrong
BatchLoop("Load", size=10)  # wrong
BatchLoop("Load", items=rows, size=[10])  # wrong
BatchLoop("Load", items=rows, halve="please")  # wrong
BatchLoop("Load", items=rows, on_failure="ignore")  # wrong
BatchLoop("Load", items=rows, fold={"heder": "["})  # wrong
BatchLoop("Load", items=rows, fold={"format": "yaml"})  # wrong
BatchLoop("Load", items=rows, expect={"cuont": 1})  # wrong
BatchLoop("Load", items=rows, steps=["Post"])  # wrong
Loop("Each", items=rows, size=10)  # wrong
Http("Post", method="send")  # wrong
Http("Post", url=80)  # wrong
Http("Post", headers=["X-Run"])  # wrong
Http("Post", retry={"attempts": "many"})  # wrong
Soap("Put", operaton="Put_Worker")  # wrong
Log("Say", message="hello", level="fatal")  # wrong
Python("Save", function=3)  # wrong
Wait(url="/people")  # wrong
Flow("people", step=[load])  # wrong
Trigger("Child", flow=load)  # wrong
flow.run(agian=True)  # wrong
flow.run(concurrency="4")  # wrong
flow.run().acepted  # wrong
orchestrate.batches(rows, sise=10)  # wrong
orchestrate.read("people.csv", seperator=";")  # wrong
orchestrate.BatchLop  # wrong
orchestrate.RecordResult("acepted")  # wrong
FlowTester().run(flow, agian=True)  # wrong
"""


@pytest.fixture(scope="module")
def complaints(tmp_path_factory):
    """What mypy says of the script and of each example in the manual, by file and line."""
    folder = tmp_path_factory.mktemp("typed")
    (folder / "script.py").write_text(SCRIPT)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        examples = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
        for number, example in enumerate(examples, 1):
            (folder / f"{page.stem.replace('-', '_')}_{number}.py").write_text(example, "utf-8")
    options = ["--follow-imports=silent", "--disable-error-code=import-untyped", "--config-file="]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "."],
        cwd=folder,
        env={**os.environ, "MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return re.findall(r"^(\w+)\.py:(\d+): error: (.*)", done.stdout, re.MULTILINE)


def test_mypy_finds_each_planted_mistake_and_nothing_else(complaints):
    lines = SCRIPT.splitlines()
    found = {lines[int(line) - 1] for name, line, _ in complaints if name == "script"}
    assert found == {line for line in lines if line.endswith("# wrong")}


def test_the_manuals_examples_pass_mypy(complaints):
    assert "\n".join(":".join(complaint) for complaint in complaints if complaint[0] != "script") == ""


def test_the_signatures_follow_the_declarations():
    assert FILE.read_text("utf-8") == signatures(), "Run `python tests/docs/signatures.py`."


def test_help_and_notebooks_see_a_steps_options():
    parameters = inspect.signature(orchestrate.BatchLoop).parameters
    assert next(iter(parameters)) == "name"
    assert (parameters["items"].default, parameters["halve"].default) == (inspect.Parameter.empty, False)


def test_a_flow_built_in_python_is_checked_before_anything_runs():
    with Server() as server:
        steps = [
            Http("First", url=server.url),
            BatchLoop("Load", items=[1], size=1, steps=[Http("Post", url=server.url, body="bach")]),
            Log("Done", message="{{data.Lod.summary}}"),
        ]
        flow = Flow("people", steps=steps)
        with pytest.raises(FlowError) as raised:
            flow.check()
        summary = flow.run()
    first, second = (problem.message for problem in raised.value.problems)
    assert ('"batch"' in first, '"Load"' in second) == (True, True)
    assert (summary.status, len(summary.errors), server.requests) == ("invalid", 2, [])
