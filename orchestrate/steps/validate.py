"""The validate step."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.options import EXPRESSION, TEMPLATE, TEXT, Options, choice, many, nested, option


class Rule(Options):
    """One check of a validate step."""

    name = option(TEXT, "What its failure is called.")
    that = option(EXPRESSION, "What should hold.")
    severity = option(choice("info", "warning", "error", "critical"), "How much a failure matters.", "error")
    message = option(TEMPLATE, "What to say if it does not hold.", None)

    def failure(self, context: Context) -> dict[str, str]:
        usual = f"`{self.that.source}` is false."
        summary = self.message.render(context.scope, "text") if self.message else usual
        return {"name": self.name, "severity": self.severity.upper(), "summary": summary}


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
