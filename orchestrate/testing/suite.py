"""What a test file declares, and where such files are found."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrate.errors import FlowError, OrchestrateError, did_you_mean
from orchestrate.flows.exports.tenant import REPORT_ROWS
from orchestrate.flows.yaml_file import read_yaml
from orchestrate.options import (
    AS_WRITTEN,
    DURATION,
    FLAG,
    PATH,
    TEXT,
    Kind,
    Options,
    PlacedMapping,
    choice,
    collecting,
    many,
    named,
    nested,
    option,
    report,
    whole,
)
from orchestrate.testing.comparing import CONTENT, typed
from orchestrate.testing.expectations import Expectations
from orchestrate.testing.isolation import MOMENT
from orchestrate.testing.server import CannedReply

ENDINGS = (".test.yaml", ".test.yml")


class InlineFile(Options):
    """A file input whose content stands in the test."""

    name = option(TEXT, "Its file name, whose extension gives its format.")
    content = option(CONTENT, "What it holds.")


class SandboxSettings(Options):
    """What the sandbox holds, and trouble for it to make. It serves the WSDL files that the flow names."""

    wsdl = option(many(PATH), "Further WSDL files to serve.", [])
    references = option(PATH, "A table of the ids that exist, with the columns `type` and `id`.", None)
    reports = option(named(REPORT_ROWS), "For each OWNER/NAME, the report's rows or a file of them.", {})
    throttle_every = option(whole(), "Refuse every Nth write with 429.", None)
    drop_every = option(whole(), "Store every Nth write, then hang up without a reply.", None)
    workers = option(whole(0), "How many workers it invents.", None)


class Answer(Options):
    """What is done once the run has paused or stopped. The run then goes on."""

    approve = option(TEXT, "Approve this step.", None)
    reject = option(TEXT, "Reject this step.", None)
    signal = option(TEXT, "Send this step its signal.", None)
    resume = option(FLAG, "Resume the run, which lets its lookups settle what is unknown.", False)
    retry = option(FLAG, "Send the rejected and unsent records again.", False)
    settle = option(choice("delivered", "resend"), "Say this of the unknown records, and resume.", None)
    wait = option(DURATION, "First let this much time pass. Alone, it leaves a pause unanswered.", None)
    payload = option(Kind("any value", {}, typed), "The step's `payload`, or the reason for rejecting.", None)
    batch = option(TEXT, "The one batch to answer, retry or settle.", None)
    records = option(many(TEXT), "The only records to settle: their keys, else their numbers.", [])
    times = option(whole(), "Give this answer so many times.", 1)

    def mistakes(self) -> Iterator[str]:
        actions = ("approve", "reject", "signal", "resume", "retry", "settle")
        yield from self.one_of(*actions, required=self.wait is None)
        for name in ("resume", "retry"):
            if name in self.given and not getattr(self, name):
                yield f"write {name}: true, or remove this answer."
        if self.records and not self.settle:
            yield "records goes with settle."

    @property
    def is_for_a_pause(self) -> bool:
        return not (self.resume or self.retry or self.settle)


def _input(value: Any) -> Any:
    return InlineFile.of(value) if isinstance(value, Mapping) and "content" in value else value


def _sandbox(value: Any) -> SandboxSettings | bool:
    return SandboxSettings.of(value) if isinstance(value, Mapping) else FLAG.convert(value)


INPUT = Kind("value, path or InlineFile", AS_WRITTEN.schema, _input, nested(InlineFile))
SANDBOX = Kind(
    "true or SandboxSettings",
    {"anyOf": [FLAG.schema, nested(SandboxSettings).schema]},
    _sandbox,
    SandboxSettings,
)


class Setup(Options):
    """What a test can say for itself, or a file for all its tests."""

    flow = option(PATH, "The flow file or Workday export.", None)
    tenant = option(PATH, "An export's tenant file, if not the one beside it.", None)
    inputs = option(named(INPUT), "The flow's inputs. A file is relative to the test.", {})
    environment = option(named(TEXT), "Environment variables.", {})
    replies = option(many(nested(CannedReply)), "What the stand-in server answers.", [])
    sandbox = option(SANDBOX, "Use the sandbox instead of `replies`.", None)
    mode = option(choice("run", "plan"), "Whether to run the flow, as by default, or only plan it.", None)
    now = option(MOMENT, "When the clock starts.", None)

    def mistakes(self) -> Iterator[str]:
        if self.sandbox and self.replies:
            yield "sandbox and replies exclude each other. Keep one."


class Scenario(Setup):
    """One test."""

    name = option(TEXT, "What it shows.")
    answers = option(many(nested(Answer)), "What is done each time the run pauses or stops, in order.", [])
    expect = option(nested(Expectations), "What must come of it.", {})

    def called(self) -> str:
        return "test"


class Suite(Setup):
    """A test file."""

    tests = option(many(nested(Scenario)), "The tests.")

    def called(self) -> str:
        return "test file"

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if not self.tests:
            yield "give at least one test."
        if "flow" not in self.given and not all("flow" in test.given for test in self.tests):
            yield "give flow, for the whole file or in each test."

    def setting(self, test: Scenario, name: str) -> Any:
        """Give the test's own setting, else the file's. Inputs and variables are merged."""
        own, shared = getattr(test, name), getattr(self, name)
        if isinstance(own, dict):
            return shared | own
        return shared if own is None else own


def read_suites(paths: Iterable[Path]) -> dict[Path, Suite]:
    """Read the test files, or raise a FlowError that lists every mistake in them."""
    suites = {}
    with collecting() as problems:
        for file in dict.fromkeys(file for path in paths for file in _test_files(path)):
            try:
                suites[file] = _suite(file)
            except OrchestrateError as error:
                report(error)
    if problems:
        raise FlowError(dict.fromkeys(problems))
    return suites


def _suite(file: Path) -> Suite:
    declared = read_yaml(file)
    if not isinstance(declared, PlacedMapping) or "steps" in declared:
        raise FlowError(f"a test file is a mapping with `flow` and `tests`, named *{ENDINGS[0]}.", file)
    return Suite.of(declared)


def _test_files(path: Path) -> list[Path]:
    if not path.exists():
        hint = did_you_mean(path.name, (sibling.name for sibling in path.parent.glob("*")))
        report(FlowError(f"there is no such file or folder.{hint}", path, code="no_tests"))
        return []
    if not path.is_dir():
        return [path]
    found = []
    for folder, inner, names in os.walk(path):
        inner[:] = [name for name in inner if not name.startswith(".")]
        found += [Path(folder, name) for name in names if name.endswith(ENDINGS)]
    if not found:
        report(FlowError(f"no tests are here. Name test files *{ENDINGS[0]}.", path, code="no_tests"))
    return sorted(found)
