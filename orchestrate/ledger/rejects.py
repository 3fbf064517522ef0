"""The files of rejected and invalid records, which can be corrected and fed back as input."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrate.batching.outcomes import Outcome
from orchestrate.data import Layout, decode, write_records
from orchestrate.ledger.accounts import Accounts, BatchAccount
from orchestrate.ledger.database import storing
from orchestrate.ledger.entries import AsideEntry, LoopEntry, step_path
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outbox import refuse_overwriting

Reject = tuple[int, Any, int, str]  # The record's number, itself, its line and the reason.


def aside_address(loop: str, number: int) -> str:
    return f"{loop}#aside {number}"


def layout_address(loop: str) -> str:
    return f"{loop}#layout"


def write_reject_files(journal: Journal) -> list[str]:
    """One for each loop step and layout. They replace those of an earlier go, whose rejects may be mended."""
    accounts, run = Accounts(journal), journal.run
    files: dict[tuple[str, bytes], list[Reject]] = {}
    for loop in accounts.loops:
        layout = journal.kept(layout_address(loop.address))
        if (
            loop.complete
            and layout
            and (rejects := [*_invalid(journal, loop), *_rejected(journal, accounts, loop)])
        ):
            rejects.sort(key=lambda reject: reject[0])
            files.setdefault((step_path(loop.address), layout), []).extend(rejects)
    written: list[str] = []
    with storing(journal.folder):
        for path in run.reject_files:
            if Path(path).is_relative_to(journal.folder):
                Path(path).unlink(missing_ok=True)
        for (path, layout), rejects in files.items():
            stem = (
                Path(run.rejects).with_suffix("")
                if run.rejects
                else journal.folder / f"rejects-{path.rpartition('/')[2]}"
            )
            if any(Path(taken).stem == stem.name for taken in written):
                stem = stem.with_name(f"{stem.name}-{len(written) + 1}")
            for namesake in stem.parent.glob(f"{stem.name}.*"):
                refuse_overwriting(namesake, run.files or ())
            stem.parent.mkdir(parents=True, exist_ok=True)
            written.append(str(write_records(stem, Layout(**decode(layout)), (r[1:] for r in rejects))))
    return written


def _invalid(journal: Journal, loop: LoopEntry) -> Iterator[Reject]:
    for aside in journal.find(AsideEntry, loop=loop.address):
        if (record := journal.kept(aside_address(loop.address, aside.number))) is not None:
            yield aside.number, decode(record), aside.line, aside.reason


def _rejected(journal: Journal, accounts: Accounts, loop: LoopEntry) -> Iterator[Reject]:
    for entry, account in accounts.of(loop):
        batch = None
        for mark, positions in account.runs() if account.writes else ():
            if mark.outcome is Outcome.REJECTED and mark.write is not None:
                batch = batch or journal.load_batch(entry.spooled)
                records, reason = batch.originals, _kept_by(account, positions[0]) + mark.message
                yield from ((batch.numbers[at], records[at], batch.lines[at], reason) for at in positions)


def _kept_by(account: BatchAccount, position: int) -> str:
    """Where the body writes twice, feeding a record back would repeat the write that took it."""
    marks = account.marks(position).values()
    steps = [mark.write.step for mark in marks if mark.write and mark.outcome is Outcome.ACCEPTED]
    return f"(step {', '.join(steps)} accepted it: use retry, or it goes there twice) " if steps else ""
