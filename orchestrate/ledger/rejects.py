"""The files of rejected and invalid records, which can be corrected and fed back as input."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrate.batching.outcomes import Outcome
from orchestrate.data import Layout, decode, encode, write_records
from orchestrate.errors import counted
from orchestrate.ledger.accounts import Accounts
from orchestrate.ledger.database import storing
from orchestrate.ledger.entries import ON_THE_SERVER, AsideEntry, LoopEntry, NoteEntry, step_path
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outbox import refuse_overwriting

PARTLY_DELIVERED = "partly_delivered"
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
        if layout and (rejects := _rejects_of(journal, accounts, loop)):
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


def _rejects_of(journal: Journal, accounts: Accounts, loop: LoopEntry) -> list[Reject]:
    """In source order, and never one that a server holds any part of: feeding it back would double that."""
    rejects = list(_invalid(journal, loop))
    has_failures = rejects or any(Outcome.REJECTED in account.counts() for _, account in accounts.of(loop))
    joined_and_held: set[bytes] = set()  # A join can make several records of one, which fare differently.
    withheld, is_join = 0, True  # Until the first batch tells.
    for entry, account in accounts.of(loop) if has_failures else ():
        if not is_join and Outcome.REJECTED not in account.counts():
            continue
        batch = journal.load_batch(entry.spooled)
        is_join, records = batch.primary is not None, batch.originals
        for mark, positions in account.runs() if account.writes else ():
            found = [(batch.numbers[at], records[at], batch.lines[at], mark.message) for at in positions]
            marks = account.marks(positions[0]).items()  # A handler's write, an alert say, is not the load.
            is_held = any(each.outcome in ON_THE_SERVER and "/on_error/" not in site for site, each in marks)
            if is_held and is_join:
                joined_and_held.update(map(_identity, found))
            if mark.outcome is Outcome.REJECTED and mark.write is not None:
                withheld += len(found) * is_held
                rejects += [] if is_held else found
    if is_join:
        distinct = {_identity(reject): reject for reject in reversed(rejects)}
        withheld += len(distinct.keys() & joined_and_held)
        rejects = [reject for identity, reject in distinct.items() if identity not in joined_and_held]
    journal.delete(NoteEntry, code=PARTLY_DELIVERED, subject=loop.address)
    if withheld:
        message = (
            f"{loop.address}: the reject file leaves out {counted(withheld, 'record')} that one write "
            f"took and another refused. `orchestrate retry {journal.run.id}` sends just what was refused."
        )
        journal.put(NoteEntry(PARTLY_DELIVERED, loop.address, message))
    return sorted(rejects, key=lambda reject: reject[0])


def _identity(reject: Reject) -> bytes:
    return encode(list(reject[1:3]))


def _invalid(journal: Journal, loop: LoopEntry) -> Iterator[Reject]:
    for aside in journal.find(AsideEntry, loop=loop.address):
        if (record := journal.kept(aside_address(loop.address, aside.number))) is not None:
            yield aside.number, decode(record), aside.line, aside.reason
