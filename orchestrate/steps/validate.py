"""The validate and assert steps."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.errors import StepError
from orchestrate.options import EXPRESSION, TEMPLATE, TEXT, Options, choice, many, nested, option


class Rule(Options):
    """One check of a validate step."""

    name = option(TEXT, "What its failure is called.")
    that = option(EXPRESSION, "What should hold.")
    severity = option(choice("info", "warning", "error", "critical"), "How much a failure matters.", "error")
    message = option(TEMPLATE, "What to say if it does not hold.", None)

    def failure(self, context: Context) -> dict[str, str]:
        return {"name": self.name, "severity": self.severity.upper(), "summary": _complaint(self, context)}


class Validate(Step, keyword="validate"):
    """Check rules and report those that fail, without failing. Follow it with an assert or a branch.

    Each of `failedValidations` has a `name`, a `severity` and a `summary`.
    """

    rules = option(many(nested(Rule)), "The rules. All are checked.")

    def output_names(self) -> Set[str] | None:
        return {"allValid", "anyError", "anyWarning", "failedValidations"}

    def run(self, context: Context) -> Mapping[str, Any]:
        failed = [rule for rule in self.rules if not rule.that.holds(context.scope)]
        severities = {rule.severity for rule in failed}
        return {
            "allValid": not failed,
            "anyError": bool(severities & {"error", "critical"}),
            "anyWarning": "warning" in severities,
            "failedValidations": [rule.failure(context) for rule in failed],
        }


class Assert(Step, keyword="assert"):
    """Fail unless something holds."""

    that = option(EXPRESSION, "What must hold.")
    message = option(TEMPLATE, "What to say if it does not.", None)

    def run(self, context: Context) -> Mapping[str, Any]:
        if not self.that.holds(context.scope):
            raise StepError(_complaint(self, context), code="assertion")
        return {}


def _complaint(rule: Rule | Assert, context: Context) -> str:
    return rule.message.render(context.scope, "text") if rule.message else f"`{rule.that.source}` is false."
