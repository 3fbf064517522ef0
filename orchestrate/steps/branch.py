"""The branch and group steps."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

from orchestrate.engine.context import Context
from orchestrate.engine.sequence import last_outputs
from orchestrate.engine.step import STEPS, Step
from orchestrate.options import EXPRESSION, Options, many, nested, option


class Case(Options):
    """One way that a branch can go."""

    when = option(EXPRESSION, "Its condition.")
    steps = option(STEPS, "What runs if it is the first to hold.", [])


class Branch(Step, keyword="branch"):
    """Run the first case that holds. The outputs are those of the last step that ran."""

    cases = option(many(nested(Case)), "The cases, in order.")
    otherwise = option(STEPS, "What runs if none holds.", [])

    def output_names(self) -> Set[str] | None:
        return None

    def run(self, context: Context) -> Mapping[str, Any]:
        for number, case in enumerate(self.cases, 1):
            if case.when.holds(context.scope):
                return last_outputs(case.steps, context.inside(f"case{number}"))
        return last_outputs(self.otherwise, context.inside("otherwise"))


class Group(Step, keyword="group"):
    """Run steps as one, under one handler or condition. The outputs are those of the last."""

    steps = option(STEPS, "The steps.")

    def output_names(self) -> Set[str] | None:
        return self.steps[-1].output_names() if self.steps else set()

    def run(self, context: Context) -> Mapping[str, Any]:
        return last_outputs(self.steps, context)
