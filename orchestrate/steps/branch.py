"""The branch and group steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import Any

from orchestrate.data import picked
from orchestrate.engine.context import Context
from orchestrate.engine.sequence import computed, last_outputs
from orchestrate.engine.step import STEPS, Step
from orchestrate.expressions.passes import Passes, StepColumns
from orchestrate.ledger.entries import WriteEntry, is_inside
from orchestrate.options import EXPRESSION, Options, many, nested, option


class Case(Options):
    """One way that a branch can go."""

    when = option(EXPRESSION, "Its condition.")
    steps = option(STEPS, "What runs if it is the first to hold.", [])


class Branch(Step, keyword="branch"):
    """Run the first case that holds. The outputs are those of the last step that ran."""

    only_computes = True

    cases = option(many(nested(Case)), "The cases, in order.")
    otherwise = option(STEPS, "What runs if none holds.", [])

    def output_names(self) -> Set[str] | None:
        return None

    def run(self, context: Context) -> Mapping[str, Any]:
        cases = {f"case{number}": case for number, case in enumerate(self.cases, 1)}
        holding = (name for name, case in cases.items() if case.when.holds(context.scope))
        way = (self.may_write and _way_taken(context)) or next(holding, "otherwise")
        return last_outputs(cases[way].steps if way in cases else self.otherwise, context.inside(way))

    def compute(self, passes: Passes) -> StepColumns:
        ways, undecided = [], passes
        left: Sequence[int] = range(passes.count)
        for case in self.cases:
            holding, tests = undecided.split(case.when.tree)
            ways.append((picked(left, holding), _last_columns(case.steps, undecided.some(holding))))
            others = [at for at, found in enumerate(tests) if found is False]
            left, undecided = picked(left, others), undecided.some(others)
        return passes.merged([*ways, (left, _last_columns(self.otherwise, undecided))])


def _last_columns(steps: Sequence[Step], passes: Passes) -> StepColumns:
    return computed(steps, passes).outputs_of(steps[-1].name) if steps and passes.count else {}


def _way_taken(context: Context) -> str | None:
    """The case in which these records have reached a server already. Another would send them twice."""
    current = context.current
    writes = {write.address: write for write in context.session.journal.under(WriteEntry, context.address)}
    if current is not None:
        writes = {current.part.address + site: write for site, write in current.inherited.items()} | writes
    for address, write in writes.items():
        if is_inside(address, context.address) and write.may_have_landed:
            return address.removeprefix(f"{context.address}/").partition("/")[0]
    return None


class Group(Step, keyword="group"):
    """Run steps as one, under one handler or condition. The outputs are those of the last."""

    only_computes = True

    steps = option(STEPS, "The steps.")

    def output_names(self) -> Set[str] | None:
        return self.steps[-1].output_names() if self.steps else set()

    def run(self, context: Context) -> Mapping[str, Any]:
        return last_outputs(self.steps, context)

    def compute(self, passes: Passes) -> StepColumns:
        return _last_columns(self.steps, passes)
