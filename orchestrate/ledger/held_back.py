"""How to go on once unknown records are settled, where a later run has held them back."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from orchestrate.data import file_hash
from orchestrate.errors import LedgerError
from orchestrate.ledger.entries import LoopEntry, RunEntry
from orchestrate.ledger.journal import Journal


def _runs_awaited_by(journal: Journal) -> list[RunEntry]:
    """The runs whose unknown records this one held back."""
    awaited = {run for loop in journal.find(LoopEntry) for run in loop.awaits}
    return [run for run in journal.home.runs() if run.id in awaited] if awaited else []


def _latest_like(journal: Journal) -> RunEntry:
    """The last run of this flow and environment that may have sent something."""
    run = journal.run
    like = (each for each in journal.home.runs() if each.ending != "invalid" and each.mode == run.mode)
    return next((each for each in like if (each.flow, each.environment) == (run.flow, run.environment)), run)


def must_start_anew(journal: Journal) -> bool:
    """Whether a run has ended without records that have been settled since, which no resume would send.

    Not after a later run, whose data a new one on this run's source would overwrite.
    """
    run = journal.run
    if run.ending != "finished" or journal.cancelled() or _latest_like(journal).id != run.id:
        return False
    return any(
        max([each.ended or 0, *(settlement.time for settlement in each.settlements)]) > run.started
        for each in _runs_awaited_by(journal)
    )


def what_follows_settling(journal: Journal) -> str:
    """The advice for a run that has just been settled."""
    run, latest = journal.run, _latest_like(journal)
    with suppress(LedgerError), Journal(journal.home, latest) as later:
        if any(each.id == run.id for each in _runs_awaited_by(later)):
            return f"Run {latest.id} held them back. Run the flow again on its latest source."
    for path, digest in (run.files or {}).items():
        if not Path(path).is_file() or file_hash(path) != digest:
            return (
                f"{path} is no longer as the run read it. Run the flow again, or put that file back and go "
                f"on with `orchestrate resume {run.id}`."
            )
    return f"Go on with `orchestrate resume {run.id}`."
