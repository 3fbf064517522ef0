"""The validate and assert steps."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.errors import StepError
from orchestrate.expressions.passes import Passes, StepColumns
from orchestrate.options import EXPRESSION, TEMPLATE, TEXT, Options, choice, many, nested, option


class Rule(Options):
    """One check of a validate step."""

    name = option(TEXT, "What its failure is called.")
    that = option(EXPRESSION, "What should hold.")
    severity = option(choice("info", "warning", "error", "critical"), "How much a failure matters.", "error")
    message = option(TEMPLATE, "What to say if it does not hold.", None)

    def failure(self, summary: str) -> dict[str, str]:
        return {"name": self.name, "severity": self.severity.upper(), "summary": summary}


class Validate(Step, keyword="validate"):
    """Check rules and report those that fail, without failing. Follow it with an assert or a branch.

    Each of `failedValidations` has a `name`, a `severity` and a `summary`.
    """

    only_computes = True

    rules = option(many(nested(Rule)), "The rules. All are checked.")

    def output_names(self) -> Set[str] | None:
        return {"allValid", "anyError", "anyWarning", "failedValidations"}

    def run(self, context: Context) -> Mapping[str, Any]:
        failed = [rule for rule in self.rules if not rule.that.holds(context.scope)]
        return _verdict([rule.failure(_complaint(rule, context)) for rule in failed])

    def compute(self, passes: Passes) -> StepColumns:
        failures: dict[int, list[dict[str, str]]] = {}
        for rule in self.rules:
            failing = [
                at for at, holds in enumerate(passes.checked(passes.tests(rule.that.tree))) if not holds
            ]
            for at, summary in zip(failing, _complaints(rule, passes.some(failing)), strict=True):
                failures.setdefault(at, []).append(rule.failure(summary))
        columns = {name: [value] * passes.count for name, value in _verdict([]).items()}
        for at, failed in failures.items():
            for name, value in _verdict(failed).items():
                columns[name][at] = value
        return columns


def _verdict(failures: list[dict[str, str]]) -> dict[str, Any]:
    severities = {failure["severity"] for failure in failures}
    return {
        "allValid": not failures,
        "anyError": bool(severities & {"ERROR", "CRITICAL"}),
        "anyWarning": "WARNING" in severities,
        "failedValidations": failures,
    }


class Assert(Step, keyword="assert"):
    """Fail unless something holds."""

    only_computes = True

    that = option(EXPRESSION, "What must hold.")
    message = option(TEMPLATE, "What to say if it does not.", None)

    def run(self, context: Context) -> Mapping[str, Any]:
        if not self.that.holds(context.scope):
            raise StepError(_complaint(self, context), code="assertion")
        return {}

    def compute(self, passes: Passes) -> StepColumns:
        passes.leave_unless(self.that.tree, True)
        return {}


def _complaint(rule: Rule | Assert, context: Context) -> str:
    return rule.message.render(context.scope, "text") if rule.message else _is_false(rule)


def _complaints(rule: Rule, passes: Passes) -> list[str]:
    if rule.message is None:
        return [_is_false(rule)] * passes.count
    texts = passes.checked(rule.message.render_columns(passes, "text"))
    return [text.decode() if isinstance(text, bytes) else "" for text in texts]


def _is_false(rule: Rule | Assert) -> str:
    return f"`{rule.that.source}` is false."
