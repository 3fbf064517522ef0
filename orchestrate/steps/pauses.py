"""The steps that wait: for a time, for an approval, or for a signal."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any, ClassVar, Literal

from orchestrate.data import Document, Field, read_field, to_text
from orchestrate.engine.context import Context
from orchestrate.engine.control import Paused
from orchestrate.engine.step import Step
from orchestrate.errors import StepError
from orchestrate.ledger.entries import PauseEntry
from orchestrate.ledger.evidence import timestamp
from orchestrate.options import DURATION, TEMPLATE, option


class Wait(Step, keyword="wait"):
    """Wait. A plan does not, and a resumed run waits only for what is left."""

    duration = option(DURATION, "How long.")

    def run(self, context: Context) -> Mapping[str, Any]:
        context.wait(self.duration)
        return {}


class Pause(Step):
    kind: ClassVar[Literal["approval", "signal"]]

    message = option(TEMPLATE, "What to tell whoever is to answer.", None)
    deadline = option(DURATION, "How long an answer may take. After that, the step fails.", None)

    def output_names(self) -> Set[str] | None:
        return {"by", "payload"}

    def run(self, context: Context) -> Mapping[str, Any]:
        now = context.session.clock.time()
        pause = context.effects.pause(context.address, lambda: self._begun(context, now))
        if pause.deadline is not None and (pause.answered or now) > pause.deadline:
            pause.answered = pause.answered or now
            context.effects.record(pause)
            cause = f"no {self.kind} came by its deadline, {timestamp(pause.deadline)}."
            raise StepError(cause, code="deadline")
        if pause.answered is None:
            raise Paused
        return _answer_to(pause)

    def _begun(self, context: Context, now: float) -> PauseEntry:
        session = context.session
        message = session.clients.redacted(self.message.render(context.scope, "text")) if self.message else ""
        deadline = None if self.deadline is None else now + self.deadline
        return PauseEntry(context.address, self.kind, self.name, message, now, deadline)


def _answer_to(pause: PauseEntry) -> dict[str, Any]:
    payload = read_field(Document(f'{{"it":{pause.payload}}}', "json"), Field.named("it"), {})
    if not pause.approved:
        reason = f": {to_text(payload)}" if payload else "."
        raise StepError(f"{pause.answered_by} rejected it{reason}", code="not_approved")
    return {"by": pause.answered_by, "payload": payload}


class Approval(Pause, keyword="approval"):
    """Pause the run until `orchestrate approve`. `orchestrate reject` makes the step fail."""

    kind = "approval"


class Signal(Pause, keyword="signal"):
    """Pause the run until `orchestrate signal` names this step."""

    kind = "signal"
