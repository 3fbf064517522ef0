import re
from pathlib import Path
from typing import NamedTuple

import pytest

import orchestrate
from orchestrate.flows.exports.conversion import write_conversion
from orchestrate.sandbox import Sandbox


class Ran(NamedTuple):
    summary: object
    documents: dict

    def text(self, title):
        return self.documents[title].decode()

    def sizes(self, loop):
        return [batch.count for batch in self.summary.loop(loop).batches]


def _ran(flow, inputs, out, sandbox):
    with Sandbox() as stand_in:
        summary = flow.run(inputs, out=out, again=True, sandbox=stand_in if sandbox else None)
    return Ran(summary, {Path(entry.path).name: Path(entry.path).read_bytes() for entry in summary.documents})


def _comparable(ran):
    """Each sandbox gives its imports other ids."""
    documents = {title: re.sub(rb"[0-9a-f]{32}", b"WID", content) for title, content in ran.documents.items()}
    return ran.summary.status, ran.summary.loops, documents


@pytest.fixture
def run(tmp_path):
    """Runs an export and its conversion, and holds that their documents and tallies are the same."""

    def run(export, inputs=None, *, sandbox=False, status="succeeded"):
        path = tmp_path / "Main.orchestration"
        path.write_text(export)
        flow = orchestrate.load(path)
        converted = orchestrate.load(write_conversion(flow.translation, tmp_path / "yaml", overwrite=True)[0])
        ran = _ran(flow, inputs, tmp_path / "out", sandbox)
        assert ran.summary.status == status, ran.summary.errors
        assert _comparable(_ran(converted, inputs, tmp_path / "out-of-yaml", sandbox)) == _comparable(ran)
        return ran

    return run


@pytest.fixture
def mistakes(write):
    def mistakes(export):
        with pytest.raises(orchestrate.FlowError) as raised:
            orchestrate.load(write("Main.orchestration", export))
        return [problem.message for problem in raised.value.problems]

    return mistakes
