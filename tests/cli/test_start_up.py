"""A small run that sends nothing imports nothing that only other runs need."""

import os
import re

import pytest

SOURCES = {
    "xml": "<all><one><id>1</id></one><one><id>2</id></one></all>",
    "csv": "id\n1\n2\n",
    "json": '[{"id": 1}, {"id": 2}]',
}
FLOW = """
name: small
inputs: {source: {type: file}}
steps:
  - batch_loop: Load
    items: inputs.source.iterator()
    steps: [{store: Save, document: batch}]
"""
LIBRARIES = "asyncio babel cloudpickle elementpath http icu importlib.metadata polars rich ssl urllib3 zeep"
OURS = (
    "connectors.judging connectors.polling data.processes flows.exports mapping reconcile report sandbox "
    "scaffold steps.python steps.request"
)


@pytest.mark.parametrize("command", ["batch", "run"])
@pytest.mark.parametrize("format", SOURCES)
def test_a_small_run_imports_little(cli, write, command, format):
    source = write(f"source.{format}", SOURCES[format])
    given = [source] if command == "batch" else [write("flow.yaml", FLOW), f"--input=source={source}"]
    done = cli(command, *given, "--out", "out", env=os.environ | {"PYTHONVERBOSE": "1"})
    imported = set(re.findall(r"^import '([\w.]+)'", done.stderr, re.MULTILINE))
    assert done.returncode == 0
    assert "orchestrate.steps.loops" in imported
    assert not imported & {*LIBRARIES.split(), *(f"orchestrate.{name}" for name in OURS.split())}
