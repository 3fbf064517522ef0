"""A loop's options, and what each kind of loop step fills in: a source, and rules for cutting it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from decimal import Decimal
from functools import cached_property
from typing import Any

from orchestrate.batching import COUNT, Aggregation, Batch, FoldWatcher, Selecting
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.join import OnResiduals
from orchestrate.connectors import Retry
from orchestrate.data import Field, Needs, Source
from orchestrate.engine.context import Context
from orchestrate.engine.step import STEPS, Handler, Step
from orchestrate.expressions import Scope, Usage, usage_of
from orchestrate.expressions.copies import Copy, Names
from orchestrate.expressions.copying import Copying
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.origins import Place
from orchestrate.expressions.passes import Subjects
from orchestrate.expressions.stateless import fields_named_in, only_fields_of
from orchestrate.options import (
    DURATION,
    EXPRESSION,
    FLAG,
    SHARE,
    Kind,
    Options,
    Where,
    choice,
    everything_in,
    named,
    nested,
    option,
    to_whole,
)


def _allowance(value: object) -> int | Decimal:
    return SHARE.convert(value) if str(value).strip().endswith("%") else to_whole(value, minimum=0)


ALLOWANCE = Kind("count or share", {"type": ["integer", "string"]}, _allowance)


class Tolerance(Options):
    """How much may fail before no new batch is started: a count, or a share such as `2%`."""

    shorthand = "records"

    records = option(ALLOWANCE, "Failed records. A share is of all the loop's records.", None)
    batches = option(ALLOWANCE, "Batches with a failure. A share is of all the loop's batches.", None)

    def mistakes(self) -> Iterator[str]:
        if self.records is None and self.batches is None:
            yield "give records or batches."


_WITH_PASSES = Where("where passes have something to do", lambda loop, _: loop.has_work)


class LoopModel(Step):
    """What every loop can do."""

    repeats = True
    carries_records = True  # False where a pass is a branch or a turn, not data.
    record_chains: tuple[Names, ...] = ()  # The chains of names by which a pass reads its records.

    steps = option(STEPS, "The body, which runs once for each pass.", [], per="pass")
    aggregate = option(named(nested(Aggregation)), "What to gather from the passes, by output name.", {})
    result = option(EXPRESSION, "What a pass gives as its `result` in the loop's summary.", None, per="pass")
    concurrency = option(
        COUNT,
        "How many passes may run at once. One at a time, in order, unless set.",
        None,
        only=_WITH_PASSES,
    )
    on_failure = option(
        choice("stop", "continue", "stop_on_error"),
        "Whether a failed pass stops new ones. `stop_on_error` goes on past refusals, not past errors.",
        "stop",
        only=_WITH_PASSES,
    )
    tolerate = option(nested(Tolerance), "Go on until more than this has failed.", None, only=_WITH_PASSES)
    retry = option(
        nested(Retry),
        "Run a failed pass again. Its finished writes are not repeated.",
        None,
        only=_WITH_PASSES,
    )
    on_pass_error = option(
        nested(Handler), "What to do when one pass fails.", None, per="pass", only=_WITH_PASSES
    )
    pass_timeout = option(DURATION, "How long one pass may take.", None, only=_WITH_PASSES)
    timeout = option(DURATION, "How long all the passes together may take.", None)
    wait_between = option(DURATION, "How long to wait before each pass but the first.", None)
    stop_when = option(EXPRESSION, "Start no more passes once this holds after one.", None, per="pass")
    stream = option(FLAG, "Run passes as the source is read, giving up the checks before sending.", False)

    halve = stage = False
    skip_delivered = skip_unchanged = resend_delivered = False
    group_parts: str | None = None
    keeps_pass_data = False
    fails_fast = False

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.tolerate is not None and self.on_failure != "stop":
            yield f"tolerate limits what may fail, and on_failure: {self.on_failure} does not. Keep one."
        count, tolerance = self.concurrency, self.tolerate.parts() if self.tolerate else ()
        is_one = count is None or (count.usage.is_constant and str(count.evaluate(Scope({}))) == "1")
        if self.must_run_in_order and not is_one:
            yield "a reduce, a while or stop_when needs its passes in order. Remove concurrency."
        if self.stream and any(isinstance(allowance, Decimal) for _, allowance in tolerance):
            yield "a share to tolerate needs the total, which streaming does not know. Give a count."

    @property
    def must_run_in_order(self) -> bool:
        return self.stop_when is not None or bool(self.reducing)

    @cached_property
    def reducing(self) -> list[str]:
        return [name for name, aggregation in self.aggregate.items() if aggregation.reduce is not None]

    @property
    def outlasts_failures(self) -> bool:
        return self.stage or self.on_failure == "continue" or self.tolerate is not None

    def source(self, context: Context) -> Source:
        raise NotImplementedError

    def rules(self) -> Selecting:
        raise NotImplementedError

    def watcher(self, context: Context) -> FoldWatcher | None:
        return None

    def on_residuals(self, context: Context) -> OnResiduals:
        return None

    def body(self, batch: Batch) -> Sequence[Step]:
        return self.steps

    def names(self, batch: Batch) -> dict[str, Any]:
        """The root names that a pass adds, such as `item`."""
        return {}

    def pass_outputs(self, batch: Batch) -> dict[str, Any]:
        """What a pass reads as `data.<loop>.<name>`."""
        return {}

    def subjects(self, block: BatchBlock, needs: Needs) -> Subjects:
        """`names` and `pass_outputs` for a block of passes. Only for a loop that works in blocks."""
        raise NotImplementedError

    def default_concurrency(self, context: Context) -> int:
        """Passes that change nothing can fill the executor, since their order does not show."""
        order_shows = self.may_write or self.must_run_in_order or self.wait_between
        return 1 if order_shows else context.session.executor.slots

    def goes_on(self, context: Context, reduced: Mapping[str, Any] | None) -> bool:
        """Whether to start another pass. `reduced` is None while an aggregate waits for a held write."""
        return True

    def copying(self, place: Place) -> Copying:
        """What its passes only copy from their records, which come from this place."""

        def copies_at(path: Names) -> list[Copy] | None:
            if term := self.made_by_a_step(path):
                return copying.copies(term)
            is_own = path[:2] == ("data", self.name)
            term = (
                self.made_of_records(path[2:] if is_own else path)
                if is_own or path[:1] == ("batch",)
                else None
            )
            return Copying(place, self.name, (("item",), *self.record_chains)).copies(term) if term else None

        return (copying := Copying(place, self.name, self.record_chains, copies_at))

    def made_by_a_step(self, path: Names) -> Term | None:
        """The expression or the template in its body that gives `data.STEP.OUTPUT`, if one does."""
        steps = (step for step in self.steps if len(path) == 3 and path[:2] == ("data", step.name))
        return next((step.made_by(path[2]) for step in steps), None)

    def made_of_records(self, output: Names) -> Term | None:
        """The loop's own expression or template that gives one of `pass_outputs`, if one does."""
        return None

    def pass_name(self, number: int) -> str:
        return f"batch {number}"

    def pass_result(self, scope: Scope) -> Any:
        return None if self.result is None else self.result.evaluate(scope)

    @property
    def has_work(self) -> bool:
        return bool(self.steps or self.aggregate or self.result or self.stop_when or self.wait_between)

    @property
    def steps_inside(self) -> list[Step]:
        """Those of its body, however deep."""
        return [part for step in self.steps for part in everything_in(step) if isinstance(part, Step)]

    @property
    def has_quiet_passes(self) -> bool:
        """Whether its passes only compute and store, so that running them early shows nowhere."""
        waits_or_handles = self.wait_between or self.timeout or self.on_pass_error or self.retry
        return not waits_or_handles and all(
            (step.is_quiet or step.only_computes) and step.on_error is None for step in self.steps_inside
        )

    @property
    def computes_in_blocks(self) -> bool:
        return False

    @property
    def stores_in_blocks(self) -> bool:
        return False

    @property
    def holds_in_blocks(self) -> bool:
        return False

    @cached_property
    def pass_usage(self) -> Usage:
        """All that is read in a pass, or after one."""
        parts = [part for each in (*self.steps, *self.aggregate.values()) for part in everything_in(each)]
        called = (each for part in parts if isinstance(part, Step) for each in part.computes_with())
        return usage_of([self.result, self.stop_when, *parts, *called])

    def pass_needs(self, scope: Scope) -> Needs:
        """What a block of passes reads of its records."""
        usage = self.pass_usage
        asked: list[Any] = [name for function in usage.functions for name in fields_named_in(function)]
        by_key = (Field.named(name) for function in usage.functions for name in only_fields_of(function))
        fields = tuple(dict.fromkeys((*usage.fields(self.name)[0], *by_key)))
        return Needs(fields, namespaces=scope.namespaces, asked=list(dict.fromkeys(asked)))

    @cached_property
    def usage(self) -> Usage:
        """All that the loop reads, in its body and its children too."""
        return usage_of(everything_in(self))

    @cached_property
    def body_names(self) -> set[str]:
        return {step.name for step in self.steps}

    def output_names(self) -> Set[str] | None:
        return {"summary", "didStopEarly", *self.aggregate}
