"""The parallel step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

from orchestrate.batching import Batch, Selecting
from orchestrate.data import Document, Source, source_of
from orchestrate.engine.context import Context
from orchestrate.engine.loop.dispatch import Dispatch
from orchestrate.engine.loop.looping import Looping
from orchestrate.engine.loop.results import PassLine
from orchestrate.engine.outputs import NeedsResult
from orchestrate.engine.step import NAME, STEPS, Step
from orchestrate.errors import InputError
from orchestrate.options import EXPRESSION, Options, choice, many, nested, option

FOR_EACH_CONCURRENCY = 5


class NamedBranch(Options):
    """One branch of a parallel step."""

    name = option(NAME, "What its result is called.")
    steps = option(STEPS, "What it does.")


class Parallel(Looping, keyword="parallel"):
    """Run named branches, or the same steps for each item, side by side.

    Each of `results` has `success`, `output` (its last step's outputs), `error`, `seconds` and `steps`.
    """

    keeps_pass_data = True

    branches = option(
        many(nested(NamedBranch)), "The branches. All run at once unless `concurrency` is set.", None
    )
    for_each = option(EXPRESSION, "A list: `steps` runs for each `item`, five at once by default.", None)
    mode = option(
        choice("wait-all", "fail-fast"),
        "On a failure: let the others finish and go on, or cut them off and fail.",
        "wait-all",
    )

    def _take(self, given: Mapping[str, Any]) -> None:
        super()._take(given)
        self.carries_records = self.branches is None
        self.fails_fast = self.mode == "fail-fast"
        self.on_failure = "stop" if self.fails_fast or self.tolerate else "continue"

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        yield from self.one_of("branches", "for_each")
        if self.branches is not None and self.steps:
            yield "each branch has its own steps. Remove the steps beside branches."
        names = [branch.name for branch in self.branches or ()]
        for name in {name for name in names if names.count(name) > 1}:
            yield f'two branches are named "{name}". Rename one.'
        if self.must_run_in_order:
            yield "a reduce or stop_when needs its passes in order. Use a loop."
        if "on_failure" in self.given:
            yield "mode says what a failure does here. Remove on_failure."

    def source(self, context: Context) -> Source:
        if self.for_each is None:
            return source_of([branch.name for branch in self.branches or ()])
        items = self.for_each.evaluate(context.scope)
        if not _is_a_list(items):
            cause = "for_each needs a list or an iterator, and this is a single value."
            raise InputError(cause, self.for_each.place)
        return source_of(items)

    def rules(self) -> Selecting:
        return Selecting()

    def body(self, batch: Batch) -> Sequence[Step]:
        return self.branches[batch.index].steps if self.branches else self.steps

    @property
    def has_work(self) -> bool:
        return True

    def names(self, batch: Batch) -> dict[str, Any]:
        return {} if self.branches else {"item": batch.first_record}

    def pass_outputs(self, batch: Batch) -> dict[str, Any]:
        return {"item": batch.first_record, "itemNumber": batch.number, "index": batch.index}

    def default_concurrency(self, context: Context) -> int:
        return len(self.branches) if self.branches else FOR_EACH_CONCURRENCY

    def pass_name(self, number: int) -> str:
        return f'branch "{self.branches[number - 1].name}"' if self.branches else f"item {number}"

    def output_names(self) -> Set[str] | None:
        return {*(super().output_names() or ()), "results", "allSucceeded", "failed", "seconds"}

    def outputs(self, dispatch: Dispatch) -> dict[str, Any]:
        lines = dispatch.lines.own
        names = [self.branches[line.number - 1].name if self.branches else line.number - 1 for line in lines]

        def results() -> Any:
            each = list(map(_result, lines))
            return dict(zip(names, each, strict=True)) if self.branches else each

        def failed() -> list[Any]:
            if dispatch.is_provisional:
                raise NeedsResult
            return [name for name, line in zip(names, lines, strict=True) if line.state != "succeeded"]

        more = {"results": results, "failed": failed, "allSucceeded": lambda: not failed()}
        return {**more, "seconds": dispatch.seconds, **super().outputs(dispatch)}


def _is_a_list(items: object) -> bool:
    if isinstance(items, Document):
        return items.format == "csv" or (items.format == "json" and items.utf8.lstrip().startswith(b"["))
    return isinstance(items, Iterable) and not isinstance(items, str | bytes | Mapping)


def _result(line: PassLine) -> dict[str, Any]:
    steps = line.data or {}
    output = next(reversed(list(steps.values())), None) if line.result is None else line.result
    ending = {"success": line.state == "succeeded", "output": output, "error": line.error}
    return {**ending, "seconds": line.duration, "steps": steps}
