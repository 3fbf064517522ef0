"""The await_import step."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

from orchestrate.connectors.workday.imports import WorkdayImport
from orchestrate.data import to_text
from orchestrate.engine.calls.jobs import await_job
from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.errors import InputError
from orchestrate.ledger.entries import WriteEntry
from orchestrate.options import DURATION, EXPRESSION, option


class AwaitImport(Step, keyword="await_import"):
    """Poll a Workday import until it ends, and settle its records from its messages.

    Rejected records do not make the step fail; an outcome that stays unknown does. Each of `messages`
    has a `severity`, a `text`, a `line` and an `identifier`.
    """

    handle = option(EXPRESSION, "The `handle` output of the step that sent the import.")
    deadline = option(DURATION, "How long to poll. After that, `resume` polls again.", 3600.0)
    interval = option(DURATION, "The longest wait between two polls.", 30.0)

    def output_names(self) -> Set[str] | None:
        return {"status", "messages", "header", "accepted", "rejected", "unknown", "notSent"}

    def run(self, context: Context) -> Mapping[str, Any]:
        job = WorkdayImport()
        job.deadline, job.interval = self.deadline, self.interval
        outputs, counts = await_job(context, self._write(context), job)
        return {"status": "", "messages": [], "header": "", **outputs, **counts}

    def _write(self, context: Context) -> WriteEntry:
        journal, handle = context.session.journal, to_text(self.handle.evaluate(context.scope)).strip()
        by_receipt = journal.find(WriteEntry, receipt=handle) if handle else []
        found = by_receipt or journal.find(WriteEntry, address=handle)
        if not (found := [write for write in found if write.job == WorkdayImport.kind]):
            cause = f'"{handle[:80]}" is not the handle of an import that this run sent.'
            raise InputError(cause, self.handle.place)
        # Should a server give one receipt twice, this batch's own write is the one meant.
        mine = context.current.part.address + "/" if context.current else ""
        return max(found, key=lambda write: (write.address.startswith(mine), write.pending))
