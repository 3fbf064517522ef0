import re
import shlex
from pathlib import Path

import openpyxl
import pytest

SAMPLES = Path(__file__).parent.parent / "samples"
FLOWS = sorted(flow.relative_to(SAMPLES).as_posix() for flow in SAMPLES.rglob("flow.yaml"))
LISTED = re.findall(r"`orchestrate run (.+?)`", (SAMPLES / "README.md").read_text(encoding="utf-8"))
OPTIONS = {flow: options for flow, *options in map(shlex.split, LISTED)}


def test_every_sample_is_listed_and_has_a_flow_test():
    assert sorted(OPTIONS) == FLOWS
    assert [flow for flow in FLOWS if not (SAMPLES / flow).with_suffix(".test.yaml").is_file()] == []


def test_the_samples_pass_their_flow_tests(cli):
    done = cli("test", SAMPLES)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_samples_pass_check(cli):
    done = cli("check", *(SAMPLES / flow for flow in FLOWS))
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("flow", FLOWS)
def test_each_listed_command_runs_offline(cli, flow):
    result = cli("run", SAMPLES / flow, *OPTIONS[flow], "--json").json
    assert result["errors"] == []
    assert [warning for warning in result["warnings"] if warning["code"] != "paused"] == []
    assert result["status"] == ("paused" if flow == "approval/flow.yaml" else "succeeded")


def test_three_approvals_finish_the_approval_sample(cli):
    cli("run", SAMPLES / "approval/flow.yaml", "--sandbox")
    answers = [cli("approve", "last", "--json") for _ in range(3)]
    assert [(done.returncode, done.loop["accepted"]) for done in answers] == [(4, 3), (4, 6), (0, 7)]


def test_the_excel_sample_writes_a_workbook_that_opens(cli, tmp_path):
    cli("run", SAMPLES / "sampler/excel/flow.yaml", "--out", "out")
    rows = list(openpyxl.load_workbook(tmp_path / "out/awards.xlsx").active.values)
    assert len(rows) == 10
    assert rows[0] == ("Name", "Office", "Award")
    assert rows[-1] == ("Ida", "Quito", 205.35)
