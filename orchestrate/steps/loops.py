"""The loop and batch_loop steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from functools import cached_property, partial
from itertools import chain
from typing import Any

from orchestrate.batching import Batch, Batching, FoldWatcher, Selecting
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.join import OnResiduals
from orchestrate.batching.rules import Join
from orchestrate.batching.subjects import BatchesOfALoop, Items
from orchestrate.data import Needs, Source, source_of
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.engine.loop.dispatch import Dispatch
from orchestrate.engine.loop.looping import Looping
from orchestrate.engine.loop.one_value import reads_one_value
from orchestrate.engine.loop.preparation import cutter_for
from orchestrate.engine.loop.trial import LoopTrial
from orchestrate.engine.outputs import extended
from orchestrate.engine.step import AROUND_A_WRITE, Step, conversions_of
from orchestrate.expressions import Expression, usage_of
from orchestrate.expressions.copies import Names
from orchestrate.expressions.early import Conversion, Trial, conversion_of
from orchestrate.expressions.evaluation import ListOf, Term
from orchestrate.expressions.stateless import has_no_order
from orchestrate.ledger.entries import LoopEntry
from orchestrate.options import EXPRESSION, FLAG, Where, choice, everything_in, nested, option
from orchestrate.steps.log import Log, entry_for
from orchestrate.steps.mapping import MappingTable
from orchestrate.steps.store import Store

_AS_A_STAGE = Where(
    "on a loop that writes, among a flow's own steps",
    lambda loop, around: loop.may_write and not any(isinstance(part, Step) for part in around),
)
_WITH_WHOLE_GROUPS = Where(
    "on a loop that writes, where groups are kept whole",
    lambda loop, _: (
        loop.may_write
        and (
            loop.keep_together or (loop.whole_groups and (loop.group_by or loop.break_at or loop.break_after))
        )
    ),
)


class OverRecords(Looping):
    items = option(EXPRESSION, "The records: an iterator, a document, a list or a range.")
    skip_delivered = option(
        FLAG,
        "Hold back records whose `key` an earlier run delivered to this destination.",
        False,
        only=AROUND_A_WRITE,
    )
    skip_unchanged = option(
        FLAG,
        "Send only the records that are new, or differ from what was last delivered for their `key`.",
        False,
        only=AROUND_A_WRITE,
    )
    resend_delivered = option(
        FLAG,
        "Send delivered keys again, as updates. With none of these three, they stop the run.",
        False,
        only=AROUND_A_WRITE,
    )

    stage = option(
        FLAG,
        "Send all that is new or changed, then stop the flow if more has failed than `tolerate` allows.",
        False,
        only=_AS_A_STAGE,
    )

    def _take(self, given: Mapping[str, Any]) -> None:
        super()._take(given)
        if self.stage and not (self.skip_delivered or self.resend_delivered):
            self.skip_unchanged = self.given.get("skip_unchanged") is not False

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        chosen = [
            name for name in ("skip_delivered", "skip_unchanged", "resend_delivered") if getattr(self, name)
        ]
        yield from self.one_of(*chosen, required=False)
        if self.stage and "on_failure" in self.given:
            yield "a stage sends all its batches, and tolerate says what may fail. Remove on_failure."
        for name in ["a stage"] if self.stage else [name for name in chosen if name.startswith("skip")]:
            if "key" not in self.given:
                yield f"give key, by which {name} knows a record."
            if self.stream:
                yield f"{name} looks before anything is sent, so it cannot stream. Keep one."

    @cached_property
    def conversions(self) -> list[Trial]:
        rules = self.rules()
        totals = rules.totals.values() if isinstance(rules, Batching) else ()
        amounts = [rules.sum, *totals, *(each for rule in self.aggregate.values() for each in rule.amounts)]
        trials = [trial for each in amounts if each for trial in conversion_of(each.tree, "Number")]
        trials += conversions_of(self)
        # The steps of the body do not run, so a value that one of them sets is worked out in its place.
        for each in [trial for trial in trials if isinstance(trial, Conversion)]:
            trials += (
                conversion_of(term, each.wanted) if (term := self.made_by_a_step(each.term.path)) else ()
            )
        return [LoopTrial(self.name, self.items, rules, trials)] if trials and not self.stream else []

    def source(self, context: Context) -> Source:
        if self.items.usage.functions:
            context.scope.origins.watch_tables(context.scope.names, chain(*self.items.usage.paths))
        return source_of(self.items.traced(context.scope))

    def execute(self, context: Context) -> Mapping[str, Any]:
        join = self.rules().join
        if not (join and join.reports):
            return super().execute(context)
        earlier = context.session.journal.get(LoopEntry, context.address)
        if self.stream or (earlier and earlier.complete):  # Its own reading may stop early, or never begin.
            self._note_residuals(join, context, self._residuals(context))
        try:
            outputs = super().execute(context)
            residuals = self._residuals(context)
        finally:
            if context.current is not None:  # Or those of every outer pass would pile up.
                context.cache(Cached.RESIDUALS, context.address, None)
        return extended(outputs, residuals=residuals) if join.residuals else outputs

    def _residuals(self, context: Context) -> Any:
        """The sources are read again only if this session has not cut them."""
        if context.cached(Cached.RESIDUALS, context.address) is None:
            cutter_for(self, context).join_only(self.source(context))
        return context.cached(Cached.RESIDUALS, context.address)

    def on_residuals(self, context: Context) -> OnResiduals:
        join = self.rules().join
        return partial(self._note_residuals, join, context) if join and join.reports else None

    def _note_residuals(self, join: Join, context: Context, residuals: dict[str, Any]) -> None:
        context.cache(Cached.RESIDUALS, context.address, residuals)
        for number, found in enumerate(residuals["unmatched"], 1):
            for kind, message in (("missing", join.log_missing), ("multiple", join.log_multiple)):
                if message and found[kind]:
                    scope = context.scope.with_record({join.primary: found["record"]}, self.name)
                    text = context.session.clients.redacted(message.render(scope, "text"))
                    context.effects.log(entry_for(context.inside(f"{kind} {number}", 0), "warning", text))

    def output_names(self) -> Set[str] | None:
        join = self.rules().join
        return {*(super().output_names() or ()), *(["residuals"] if join and join.residuals else [])}

    @cached_property
    def computes_in_blocks(self) -> bool:
        """Whether its passes only compute, or at most log and store where a condition says so."""
        return self._may_work_in_blocks and all(step.only_computes or step.when for step in self.steps)

    @cached_property
    def stores_in_blocks(self) -> bool:
        """Whether its passes only compute and store."""
        others = [step for step in self.steps if not (step.only_computes or step.when)]
        return bool(others) and all(isinstance(step, Store) for step in others) and self._may_work_in_blocks

    @cached_property
    def holds_in_blocks(self) -> bool:
        """Whether each pass computes, makes one write and at most waits for its result."""
        at = next((at for at, step in enumerate(self.steps) if not step.only_computes), None)
        if at is None or not (write := self.steps[at]).writes or write.when or self.pass_usage.functions:
            return False
        is_all = all(step.only_awaits(write) for step in self.steps[at + 1 :])
        return is_all and not (self.aggregate or self.result or self.stop_when) and self._has_columns

    @cached_property
    def _may_work_in_blocks(self) -> bool:
        inside = (step.only_computes or step.is_quiet or isinstance(step, Log) for step in self.steps_inside)
        return self.has_work and not self.may_write and all(inside) and self._has_columns

    @cached_property
    def _has_columns(self) -> bool:
        """Whether what its passes read can be worked out for many of them at once."""
        if self.stream or self.wait_between or self.pass_timeout:
            return False
        usage = self.pass_usage
        # Random values and log files are as each pass's address makes them.
        is_by_address = any(call.name.startswith(("random.", "system.namedLog")) for call in usage.calls)
        if is_by_address or usage.reads("logs") or reads_one_value(self):
            return False
        # A handler's function could change a table that those of the later passes read.
        handler = everything_in(self.on_pass_error) if usage.functions and self.on_pass_error else ()
        return all(map(has_no_order, [*usage.functions, *usage_of(handler).functions]))

    def finished(self, dispatch: Dispatch) -> None:
        stores = [step.name for step in self.steps_inside if isinstance(step, Store)]
        if stores and not dispatch.lines.count:
            fix = "For a file with only its header and trailer, store an aggregation after the loop."
            message = (
                f'{dispatch.context.address}: no record was batched, so "{stores[0]}" stored no file. {fix}'
            )
            dispatch.context.warn("nothing_stored", message)


def _ends(batch: Batch) -> dict[str, bool]:
    """A loop that streams cannot tell its last item."""
    return {"isFirst": batch.number == 1} | ({"isLast": batch.number == batch.total} if batch.total else {})


class Loop(OverRecords, Selecting, keyword="loop"):
    """Run the body once for each record, which it sees as `item`, numbered by `data.<name>.itemNumber`."""

    record_chains = (("item",),)

    def rules(self) -> Selecting:
        return self

    def names(self, batch: Batch) -> dict[str, Any]:
        return {"item": batch.first_record}

    def pass_outputs(self, batch: Batch) -> dict[str, Any]:
        return {"item": batch.first_record, "itemNumber": batch.number, "index": batch.index, **_ends(batch)}

    def subjects(self, block: BatchBlock, needs: Needs) -> Items:
        return Items(block, needs)

    def pass_name(self, number: int) -> str:
        return f"item {number}"


class BatchLoop(OverRecords, Batching, keyword="batch_loop"):
    """Cut records into batches, fold each into one body, and run the steps once for each, as `batch`."""

    record_chains = (("batch", "items"), ("batch", "first"))

    halve = option(
        FLAG,
        "When a whole batch is refused, send its halves, until the bad records are found.",
        False,
        only=AROUND_A_WRITE,
    )
    group_parts = option(
        choice("add", "replace"),
        "Whether a part of a group adds to what the destination has of that group, or replaces it.",
        None,
        only=_WITH_WHOLE_GROUPS,
    )
    mapping = option(
        nested(MappingTable), "Instead of `fold`: build each request from a mapping table.", None
    )

    def _take(self, given: Mapping[str, Any]) -> None:
        super()._take(given)
        if self.mapping and self.mapping.outline:
            from orchestrate.mapping.templates import fold_of

            self.fold = fold_of(self.mapping.outline, bool(self.group_by))
            if self.mapping.outline.request.is_record:
                self.size = Expression.constant(1)

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        yield from self.one_of("fold", "mapping", required=False)
        is_cut = self.group_by or self.keep_together or str(self.given.get("size", 1)) != "1"
        if is_cut and self.mapping and self.mapping.outline and self.mapping.outline.request.is_record:
            yield (
                "by its mapping, each record is a whole request. Remove the size or the grouping, or write "
                'item under "For each" for the element that repeats for each record.'
            )

    def watcher(self, context: Context) -> FoldWatcher | None:
        if self.mapping is None:
            return None
        return self.mapping.findings(context.session.environment, context.session.flow.every_environment)

    def rules(self) -> Selecting:
        return self

    def names(self, batch: Batch) -> dict[str, Any]:
        return {"batch": batch}

    def pass_outputs(self, batch: Batch) -> dict[str, Any]:
        keys = {name: key for name, key in zip(batch.key_names, batch.key or (), strict=False) if name}
        return {**keys, "batch": batch}

    def made_of_records(self, output: Names) -> Term | None:
        if output == ("batch",):
            parts = usage_of(part for _, part in self.fold.parts()).trees if self.fold else ()
            return ListOf(*parts) if self.fold and (self.fold.item or self.fold.value) else None
        name = output[1:] if output[:1] == ("batch",) else output
        rules = [rule for rule in self.group_by if name in ((rule.name,), ("key",))]
        return ListOf(*(rule.value.tree for rule in rules)) if rules else None

    def subjects(self, block: BatchBlock, needs: Needs) -> BatchesOfALoop:
        return BatchesOfALoop(block, needs)
