"""Loading an export as a flow that knows what it needs of a tenant and what it has guessed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from orchestrate.errors import FlowError, Problem
from orchestrate.flows.exports.children import SUBFLOW
from orchestrate.flows.exports.envelope import read_export
from orchestrate.flows.exports.flow import REQUEST, translate_flow
from orchestrate.flows.exports.tenant import Need, own_tenant_file, read_tenant_file, tenant_file_for
from orchestrate.flows.exports.translation import Translation
from orchestrate.flows.flow import Flow
from orchestrate.ledger.summary import Summary
from orchestrate.steps.http import NEAR
from orchestrate.system import shell_word

if TYPE_CHECKING:
    from orchestrate.engine.run.runner import RunOptions

MAX_CHAIN = 16
TENANT_MEMORY = 200_000_000
# An export has no options of its own, so its problems name the tenant file's setting that is the way on.
_ADVICE_BY_CODE = {
    "repeat": "If every run is meant to send them, put `resend_delivered: true`",
    "read_failed": "If the export is meant to go on from that, list the step under `allow_failed_reads`",
    "cells_defused": "That goes",
}
_ADVICE_BY_OPTION = {  # For a problem, of any code, that offers the option.
    "reject_unauthorized": "For that, put `reject_unauthorized: true`",
    "skip_invalid": "For that, put `skip_invalid: true`",
    "trust_status": "For that, list the step under `trust_status`",
}


class Wanted(NamedTuple):
    need: Need
    required: bool
    supplied: bool
    guessed: bool  # It is not supplied, but only a live run needs it.


def with_children(translation: Translation) -> list[Translation]:
    """An export, and all those that it runs."""
    found = [translation]
    for member in found:
        found += [other for other in dict.fromkeys(member.children + member.subflows) if other not in found]
    return found


class ExportedFlow(Flow):
    translation: Translation

    def __getstate__(self) -> dict[str, Any]:
        """A worker in another process needs only the flow."""
        return {name: value for name, value in vars(self).items() if name != "translation"}

    def wanted(self) -> list[Wanted]:
        """What it and its children read from a tenant. A child's inputs come from its parent."""
        own, found = self.translation, dict[Need, Wanted]()
        members = with_children(own)
        guessed = {need for member in members for need in member.guessed}
        for member in members:
            for need, fails_without in member.needs.items():
                required = (
                    self.may_write if need == REQUEST else fails_without and need not in member.optional
                )
                supplied = member.tenant.supplies(need) and need not in guessed
                if member is own or not need.is_input:
                    found.setdefault(
                        need, Wanted(need, required and member is own, supplied, need in guessed)
                    )
        return list(found.values())

    def warnings(self) -> list[Problem]:
        return [warning for member in with_children(self.translation) for warning in member.warnings]

    def plan(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Summary:
        summary = self._supplied(super().plan, inputs or {}, options, may_guess=True)
        if summary.run is not None:
            summary.warnings += [*_near_limits(summary), *self._inferences()]
        return summary

    def run(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Summary:
        return self._supplied(super().run, inputs or {}, options, may_guess=bool(options.get("sandbox")))

    def _supplied(
        self, start: Callable[..., Summary], inputs: Mapping[str, Any], options: RunOptions, may_guess: bool
    ) -> Summary:
        """Start it, unless it lacks a value that it cannot do without."""
        lacking = [
            wanted
            for wanted in self.wanted()
            if not (wanted.supplied or (wanted.guessed and may_guess))
            and not (wanted.need.is_input and wanted.need.name in inputs)
        ]
        if needs := [wanted.need for wanted in lacking if wanted.required or wanted.guessed]:
            cause = f"it needs {self._how_to_supply(needs)}"
            if any(wanted.guessed for wanted in lacking):
                cause += " Only a plan, a test or --sandbox guesses which flow is triggered."
            return Summary.refused(FlowError(cause, self.translation.path, code="tenant_value"))
        summary = start(inputs, **options)
        summary.warnings = [*map(self._with_its_setting, summary.warnings), *self.warnings()]
        summary.errors = list(map(self._with_its_setting, summary.errors))
        if needs := [wanted.need for wanted in lacking]:
            summary.warnings.append(
                Problem("tenant_value", f"Nothing was given for {self._how_to_supply(needs)}")
            )
        return summary

    def _with_its_setting(self, problem: Problem) -> Problem:
        code, message = problem
        offered = (name for name in _ADVICE_BY_OPTION if name in message)
        unset = next((name for name in offered if not self.translation.has_setting(name)), "")
        advice = _ADVICE_BY_CODE.get(code) or _ADVICE_BY_OPTION.get(unset)
        return Problem(code, f"{message} {advice} in the export's tenant file.") if advice else problem

    def _how_to_supply(self, needs: list[Need]) -> str:
        flags = [
            f"--input {shell_word(f'{need.name}=' + ('FILE' if need.section == 'documents' else 'VALUE'))}"
            for need in needs
            if need.is_input
        ]
        command = f"`orchestrate check {shell_word(self.translation.path)} --skeleton`"
        otherwise = f" Or give {' '.join(flags)}." if flags else ""
        return f"{', '.join(map(str, needs))}. {command} writes a tenant file to fill in.{otherwise}"

    def _inferences(self) -> Iterator[Problem]:
        guesses = dict.fromkeys(
            guess for member in with_children(self.translation) for guess in member.inferences
        )
        if guesses:
            yield Problem("inferred", f"Inferred, not confirmed on a tenant: {'; '.join(guesses)}.")


def _near_limits(summary: Summary) -> Iterator[Problem]:
    sizes = {f'The document "{document.title}"': document.bytes for document in summary.documents}
    for loop in summary.loops:
        sizes[f"A batch of {loop.address}"] = loop.most_bytes
    for what, size in sizes.items():
        if size >= NEAR * TENANT_MEMORY:
            limit = f"A tenant holds at most {TENANT_MEMORY // 10**6} MB of data in memory."
            yield Problem("tenant_limit", f"{what} is {size // 10**6:,} MB. {limit}")


class App:
    """Exports that run one another. `tenant_file` is for the first, in place of the one beside it."""

    kind = Translation

    def __init__(self, tenant_file: Path | None) -> None:
        self._tenant_file = tenant_file
        self._translations: dict[Path, Translation] = {}

    def flow(self, path: Path) -> ExportedFlow:
        translation = self.translate(path)
        flow = ExportedFlow.of(translation.placed(translation.data))
        flow.translation = translation
        flow.for_a_sandbox = {"wsdl": translation.tenant.wsdl, "reports": translation.tenant.report_rows()}
        return flow

    def translate(self, path: Path, caller: Translation | None = None) -> Translation:
        """Each file is translated once, so a flow may run itself."""
        if (identity := path.resolve()) in self._translations:
            return self._translations[identity]
        callers = [caller, *caller.callers] if caller else []
        if len(callers) > MAX_CHAIN:
            raise FlowError(f"exports run one another more than {MAX_CHAIN} deep.", path)
        export, own = read_export(path), own_tenant_file(path)
        if caller is None:
            tenant = read_tenant_file(self._tenant_file or tenant_file_for(path))
        elif own.is_file() and export.fields.get("type") != SUBFLOW:
            tenant = read_tenant_file(own)
        else:
            tenant = caller.tenant
        self._translations[identity] = translation = self.kind(path, export, tenant, callers)
        translation.translate = self.translate
        translate_flow(translation, is_launched=caller is None or tenant is not caller.tenant)
        return translation
