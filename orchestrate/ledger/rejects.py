"""The files of rejected and invalid records, which can be corrected and fed back as input."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from orchestrate.batching import Batch
from orchestrate.data import Layout, decode, encode, write_records
from orchestrate.errors import counted
from orchestrate.ledger.accounts import Accounts, BatchAccount
from orchestrate.ledger.database import storing
from orchestrate.ledger.entries import AsideEntry, LoopEntry, NoteEntry, step_path
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outbox import refuse_overwriting
from orchestrate.outcomes import Outcome

PARTLY_DELIVERED = "partly_delivered"


class Reject(NamedTuple):
    number: int
    record: Any
    line: int
    reason: str

    @property
    def identity(self) -> bytes:
        """Equal for all the records that a join made from one source record."""
        return encode([self.record, self.line])


def aside_address(loop: str, number: int) -> str:
    return f"{loop}#aside {number}"


def layout_address(loop: str) -> str:
    return f"{loop}#layout"


def write_reject_files(journal: Journal) -> list[str]:
    """Write one file for each loop step and layout, in place of those from before a resume or retry."""
    files, written = _rejects_by_file(journal), list[str]()
    with storing(journal.folder):
        for earlier in map(Path, journal.run.reject_files):
            if earlier.is_relative_to(journal.folder):
                earlier.unlink(missing_ok=True)
        for (step, layout), rejects in files.items():
            entries = ((reject.record, reject.line, reject.reason) for reject in rejects)
            path = write_records(_free_stem(journal, step, written), Layout(**decode(layout)), entries)
            written.append(str(path))
    return written


def _rejects_by_file(journal: Journal) -> dict[tuple[str, bytes], list[Reject]]:
    accounts = Accounts(journal)
    files: dict[tuple[str, bytes], list[Reject]] = {}
    for loop in accounts.loops:
        layout = journal.kept(layout_address(loop.address))
        if layout and (rejects := _rejects_of(journal, accounts, loop)):
            files.setdefault((step_path(loop.address), layout), []).extend(rejects)
    return files


def _free_stem(journal: Journal, step: str, written: list[str]) -> Path:
    """Where the next file goes, less the extension that its format gives it."""
    run = journal.run
    usual = journal.folder / f"rejects-{step.rpartition('/')[2]}"
    stem = Path(run.rejects).with_suffix("") if run.rejects else usual
    if any(Path(taken).stem == stem.name for taken in written):
        stem = stem.with_name(f"{stem.name}-{len(written) + 1}")
    for namesake in stem.parent.glob(f"{stem.name}.*"):
        refuse_overwriting(namesake, run.files or ())
    stem.parent.mkdir(parents=True, exist_ok=True)
    return stem


def _rejects_of(journal: Journal, accounts: Accounts, loop: LoopEntry) -> list[Reject]:
    """In source order, and never one that a server holds any part of: feeding it back would double that."""
    rejects, withheld = list(_invalid(journal, loop)), 0
    is_join, held = True, set[bytes]()  # A join can make several records of one, which fare differently.
    if rejects or any(Outcome.REJECTED in account.counts() for _, account in accounts.of(loop)):
        for entry, account in accounts.of(loop):
            if entry.spooled and (is_join or Outcome.REJECTED in account.counts()):
                batch = journal.load_batch(entry.spooled)
                is_join = batch.primary is not None
                for found, is_rejected, is_held in _records_by_outcome(batch, account):
                    held.update(reject.identity for reject in found if is_held and is_join)
                    withheld += len(found) if is_rejected and is_held else 0
                    rejects += found if is_rejected and not is_held else []
        if is_join:
            distinct = {reject.identity: reject for reject in reversed(rejects)}
            withheld += len(distinct.keys() & held)
            rejects = [reject for identity, reject in distinct.items() if identity not in held]
    _warn_of_withheld(journal, loop, withheld)
    if (tally := loop.tally) and tally.files:
        rejects = [each._replace(reason=f"{loop.source_of(each.number)}: {each.reason}") for each in rejects]
    return sorted(rejects, key=lambda reject: reject.number)


def _records_by_outcome(batch: Batch, account: BatchAccount) -> Iterator[tuple[list[Reject], bool, bool]]:
    """Give records that fared alike, whether a write refused them, and whether a server holds them."""
    records = batch.originals
    for mark, positions in account.runs() if account.writes else ():
        found = [Reject(batch.numbers[at], records[at], batch.lines[at], mark.message) for at in positions]
        yield found, mark.outcome is Outcome.REJECTED and bool(mark.write), _is_held(account, positions[0])


def _is_held(account: BatchAccount, position: int) -> bool:
    """Whether a server may hold the record. A handler's write, such as an alert, does not count."""
    marks = account.marks(position).items()
    return any(mark.is_on_the_server and "/on_error/" not in site for site, mark in marks)


def _warn_of_withheld(journal: Journal, loop: LoopEntry, withheld: int) -> None:
    journal.delete(NoteEntry, code=PARTLY_DELIVERED, subject=loop.address)
    if withheld:
        message = (
            f"{loop.address}: the reject file leaves out {counted(withheld, 'record')} that one write "
            f"took and another refused. `orchestrate retry {journal.run.id}` sends just what was refused."
        )
        journal.put(NoteEntry(PARTLY_DELIVERED, loop.address, message))


def _invalid(journal: Journal, loop: LoopEntry) -> Iterator[Reject]:
    for aside in journal.find(AsideEntry, loop=loop.address):
        if (record := journal.kept(aside_address(loop.address, aside.number))) is not None:
            yield Reject(aside.number, decode(record), aside.line, aside.reason)
