"""The one loop, as a step: rehearsed if it may write, then dispatched."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

from orchestrate.engine.calls.write import write_failed
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.engine.loop.dispatch import Dispatch
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.outputs import HELD, NeedsResult, as_far_as_known
from orchestrate.engine.preflight import preflighted
from orchestrate.expressions.origins import Place


class Looping(LoopModel):
    def run(self, context: Context) -> Mapping[str, Any]:
        if context.current is not None and self.may_write:
            if context.current.replay_only and self.carries_records:
                raise write_failed(context, "later parts of its batch send these records.", seen_before=True)
            context.but(write_follows=True).record_pass_so_far()
        if (rehearsal := context.effects.rehearsal) is None:
            unchecked = self.may_write and not (
                self.stream or context.cached(Cached.REHEARSED, context.address)
            )
            return preflighted(context, self.execute) if unchecked else self.execute(context)
        if self.stream and (self.may_write or context.effects.are_held):
            raise context.effects.hold()
        missed = rehearsal.missed_writes()
        outputs = self.execute(context.but(reads_ahead=self._skips(context)) if self.may_write else context)
        context.cache(Cached.REHEARSED, context.address, rehearsal.missed_writes() == missed)
        return outputs

    def _skips(self, context: Context) -> bool:
        """Whether it is about to choose what to leave out, with no held write that its reads could need."""
        session = context.session
        if context.effects.are_held or session.again or not (self.skip_unchanged or self.skip_delivered):
            return False
        return session.number == 1 or not session.journal.has_written(context.address)

    def execute(self, context: Context) -> Mapping[str, Any]:
        if (known := context.cached(Cached.COMPUTED, context.address)) is not None:
            return cast(Mapping[str, Any], known)
        dispatch = Dispatch(self, context)
        try:
            dispatch.run()
            self.finished(dispatch)
            dispatch.aggregates.finish()
        finally:
            if context.salvaged is not None:
                context.salvaged["summary"] = dispatch.summary()
        if context.effects.are_held and self.may_write and (self.outlasts_failures or self.on_pass_error):
            return HELD  # What it gives depends on which of its writes will succeed.
        outputs = as_far_as_known(self.outputs(dispatch))
        if self._would_end_alike(context, dispatch):
            context.cache(Cached.COMPUTED, context.address, outputs)
        return outputs

    def _would_end_alike(self, context: Context, dispatch: Dispatch) -> bool:
        """Whether the run that follows this rehearsal would only work the same outputs out again."""
        effects = context.effects
        is_rehearsed = (
            effects.rehearsal is not None and not effects.are_held and context.session.flow.may_write
        )
        if not (is_rehearsed and self.computes_in_blocks and context.address == self.name):
            return False
        # A user's function could change a list or a map in place.
        is_fixed = all(rule.kind not in ("list", "map", "reduce") for rule in self.aggregate.values())
        return is_fixed and not dispatch.lines.own

    def finished(self, dispatch: Dispatch) -> None:
        """Called when the passes have ended without a failure that stops the loop."""

    def outputs(self, dispatch: Dispatch) -> dict[str, Any]:
        """Each output's name, with the function that gives it."""

        def summary() -> Mapping[str, Any]:
            if dispatch.is_provisional:
                raise NeedsResult
            return dispatch.summary()

        def gathered(name: str) -> Any:
            copying = self.copying(Place(dispatch.preparation.origin_of_passes))
            return self.aggregate[name].traced(dispatch.aggregates.result(name), copying)

        aggregates = {name: partial(gathered, name) for name in self.aggregate}
        return {"summary": summary, "didStopEarly": lambda: dispatch.stopped_early, **aggregates}
