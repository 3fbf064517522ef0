"""The values step."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

from orchestrate.engine.context import Context
from orchestrate.engine.outputs import NeedsResult, Outputs
from orchestrate.engine.step import Step
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.passes import Passes, StepColumns
from orchestrate.options import EXPRESSION, named, option


class Values(Step, keyword="values"):
    """Compute named values. Each is an output, and can read those before it."""

    is_quiet = only_computes = True

    set = option(named(EXPRESSION), "The values, by name.")

    def output_names(self) -> Set[str] | None:
        return self.set.keys()

    def made_by(self, output: str) -> Term | None:
        return self.set[output].tree if output in self.set and not self.on_error else None

    def run(self, context: Context) -> Mapping[str, Any]:
        values: dict[str, Any] = {}
        outputs: Mapping[str, Any] = values
        for name, expression in self.set.items():
            try:
                values[name] = expression.traced(context.publishing(self.name, outputs).scope)
            except NeedsResult:
                context.effects.unevaluated(context.step_path)
                outputs = Outputs(values, NeedsResult())
        return outputs

    def compute(self, passes: Passes) -> StepColumns:
        values: dict[str, list[Any]] = {}
        for name, expression in self.set.items():
            values[name] = passes.checked(passes.publishing(self.name, values).of(expression.tree))
        return values
