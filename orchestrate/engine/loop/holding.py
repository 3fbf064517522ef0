"""Passes whose one write is held back, as in a rehearsal or a plan, worked out a block at a time.

One pass runs alone, and its request is the model. Of the others only the body is built and checked. A pass
whose request would differ in more, or is at fault, runs alone too, and so ends just as any pass does.
"""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.batching import Batch
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.columns import collector_paused
from orchestrate.connectors import holds_placeholder
from orchestrate.engine.calls.call import OutgoingCall
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.engine.loop.computing import Done
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.outputs import NeedsResult
from orchestrate.engine.sequence import computed
from orchestrate.errors import OrchestrateError
from orchestrate.expressions.passes import Passes
from orchestrate.ledger.entries import pass_address


def are_all_held(loop: LoopModel, context: Context) -> bool:
    """Whether the loop's writes are only rehearsed or shown, and nothing needs to see each of its passes."""
    session = context.session
    if not (context.effects.rehearsal or session.mode == "plan") or session.check_references:
        return False
    is_outermost = context.current is None and context.gathered.documents is None
    if not (is_outermost and session.number == 1 and session.executor.is_local and loop.holds_in_blocks):
        return False
    return not session.journal.has_written(context.address)


class HeldWrites:
    def __init__(self, loop: LoopModel, context: Context, done: Done) -> None:
        """The passes that run alone must do so in this context, one at a time."""
        self._loop, self._context, self._done = loop, context, done
        self._needs = loop.pass_needs(context.scope)._replace(fields=())
        self._at = next(at for at, step in enumerate(loop.steps) if not step.only_computes)
        self._step = f"{context.step_path}/{loop.steps[self._at].name}"

    def left_alone(self, block: BatchBlock) -> Iterator[Batch]:
        """Give each batch whose pass must run alone, once all the passes before it have been added."""
        context, bodies, held = self._context, None, 0
        context.session.control.check(context.address)
        for at in range(count := len(block)):
            if bodies is None and context.held_calls and count > 1 and not context.is_out_of_time:
                model = context.held_calls.get(self._step)
                bodies = model and self._bodies(model, block)
            if bodies and model and (body := bodies[at]) and self._held(model, block.first + at, body):
                held += 1
                continue
            if held:
                self._done(held, None)
            held = 0
            yield block.batch(at)
        if held:
            self._done(held, None)

    @collector_paused()
    def _bodies(self, model: OutgoingCall, block: BatchBlock) -> list[bytes]:
        """The body of each request that is like the model, and nothing for any other."""
        loop = self._loop
        passes = Passes(loop.subjects(block, self._needs), self._context.scope, loop.name)
        try:
            bodies = model.bodies_of_its_like(computed(loop.steps[: self._at], passes))
        except (OrchestrateError, NeedsResult):  # All that read an earlier step that failed or is held.
            return []
        if holds_placeholder(b"".join(bodies)):
            return []
        return [b"" if at in passes.alone else body for at, body in enumerate(bodies)]

    def _held(self, model: OutgoingCall, number: int, body: bytes) -> bool:
        """Check a request, and keep it for its turn or show it. False if either fails."""
        context = self._context
        address = f"{pass_address(context.address, number)}/{self._loop.steps[self._at].name}"
        try:
            if not (model.is_checked or context.cached(Cached.CHECKED, digest := model.digest(body))):
                if model.check(body):
                    return False
                context.cache(Cached.CHECKED, digest)
            if context.effects.rehearsal:
                model.keep_its_like(address, body)
            else:
                context.effects.show_request(address, body, model.extension)
        except OrchestrateError:
            return False
        return True
