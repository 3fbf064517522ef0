"""The files of rejected and invalid records, which can be corrected and fed back as input."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from orchestrate.batching import Batch
from orchestrate.data import Layout, decode, encode, file_hash, fitting_extension, write_records
from orchestrate.data.rejects import PART_NOTE
from orchestrate.errors import counted
from orchestrate.ledger.accounts import Accounts, BatchAccount
from orchestrate.ledger.as_read import AsRead, ReadRecord
from orchestrate.ledger.database import storing
from orchestrate.ledger.entries import AsideEntry, LoopEntry, NoteEntry, is_in_a_handler, step_path
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.overwriting import path_among
from orchestrate.outcomes import Outcome
from orchestrate.system import keep_private, legal_name, name_key

PARTLY_DELIVERED = "partly_delivered"
FILE_KEPT = "reject_file_kept"


class Reject(NamedTuple):
    number: int
    record: Any
    line: int
    reason: str
    loop: str = ""

    @property
    def place(self) -> str:
        return f"record {self.number} of {self.loop}"

    @property
    def identity(self) -> bytes:
        """Equal for all the records that a join made from one source record."""
        return encode([self.record, self.line])


def aside_address(loop: str, number: int) -> str:
    return f"{loop}#aside {number}"


def write_reject_files(journal: Journal) -> list[str]:
    """Write one file for each loop step and layout, in place of those from before a resume or retry.

    A file that someone has edited stays as it is, and no other file repeats its records.
    """
    files, run = _rejects_by_file(journal), journal.run
    journal.delete(NoteEntry, code=FILE_KEPT)
    with storing(journal.folder):
        paths, in_edited_files = _take_back(
            journal, {reject.place for each in files.values() for reject in each}
        )
        for (step, layout, _), every in files.items():
            if not (rejects := [reject for reject in every if reject.place not in in_edited_files]):
                continue
            entries = ((reject.record, reject.line, reject.reason) for reject in rejects)
            draft = write_records(
                journal.folder / "rejects-draft", known := Layout(**decode(layout)), entries
            )
            source = (
                loop.source_of(rejects[0].number) if (loop := journal.get(LoopEntry, rejects[0].loop)) else ""
            )
            extension = fitting_extension(Path(run.rejects or "").suffix, draft.suffix, known, source)
            path = _free_path(journal, step, extension, paths)
            run.reject_hashes[str(path)] = file_hash(draft)
            journal.keep(f"#rejects {path}", encode([reject.place for reject in rejects]))
            keep_private(shutil.move(draft, path))  # A move to another disk leaves its rights behind.
            paths.append(str(path))
    return paths


def _take_back(journal: Journal, current: set[str]) -> tuple[list[str], set[str]]:
    """Remove the run's unedited files. Give the edited ones that still count, and their records."""
    run, edited, places = journal.run, [], set[str]()
    for path in map(Path, run.every_reject_file):
        listed = journal.kept(f"#rejects {path}")
        writer = _writer_of(journal, path) if path.is_file() else run.id
        if writer == run.id and _removed(path):
            run.reject_hashes.pop(str(path), None)
        elif listed is not None and writer in (None, run.id):
            held = set(decode(listed))
            places |= held
            edited += [str(path)] if held & current else []
            if stale := sorted(held - current):
                shown = ", ".join(stale[:5]) + (" and more" if stale[5:] else "")
                some = counted(len(stale), "record")
                state = "is open in another program, or read-only" if writer else "has been edited"
                cause = f"{path} {state}, so it stays. But a server may now hold {some} of it"
                journal.put(
                    NoteEntry(FILE_KEPT, str(path), f"{cause}: {shown}. Take those out before you load it.")
                )
        elif listed is None:  # Ledger format 1 kept no hash of it.
            cause = f"{path} may have been edited, so it stays, but it is out of date."
            journal.put(NoteEntry(FILE_KEPT, str(path), f"{cause} Do not load it as it is."))
    return edited, places


def _removed(path: Path) -> bool:
    """Windows removes no file that is open, as a reject file often is in Excel."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        return False
    return True


def reloaded_by(journal: Journal) -> tuple[str, str] | None:
    """A later run that sent this run's rejects as corrected, with the file, where no key would show that."""
    run, register = journal.run, journal.home.register
    origins = {there.origin for _, there in register.writes_of(run.id) if there.key == ""}
    ours = set(run.reject_files) if origins else set[str]()
    for later in reversed([each for each in journal.home.runs() if each.started > run.started]):
        for path in ours.intersection(later.files or ()):
            is_edited = (later.files or {})[path] != run.reject_hashes.get(path)
            if is_edited and any(there.origin in origins for _, there in register.writes_of(later.id)):
                return later.id, path
        ours -= later.reject_hashes.keys()
    return None


def _writer_of(journal: Journal, path: Path) -> str | None:
    """The latest run that wrote this file just as it is now, if any did."""
    digest, others = file_hash(path), (run for run in journal.home.runs() if run.id != journal.run.id)
    return next(
        (run.id for run in (journal.run, *others) if run.reject_hashes.get(str(path)) == digest), None
    )


def _rejects_by_file(journal: Journal) -> dict[tuple[str, bytes, object], list[Reject]]:
    accounts = Accounts(journal)
    files: dict[tuple[str, bytes, object], list[Reject]] = {}
    as_read = AsRead(journal)
    for loop in filter(as_read.layouts_of, accounts.loops):
        for each in _rejects_of(journal, accounts, loop):
            read = as_read.of(ReadRecord(loop, each.number, each.record, each.line))
            lead = (
                f"{read.loop.source_of(read.number)}: " if read.loop.tally and read.loop.tally.files else ""
            )
            reject = Reject(each.number, read.record, read.line, lead + each.reason, loop.address)
            files.setdefault((step_path(loop.address), *as_read.file_for(read)), []).append(reject)
    return files


def _free_path(journal: Journal, step: str, extension: str, taken: list[str]) -> Path:
    """Where the next file goes: under a number, if what has its name must not be replaced."""
    run = journal.run
    usual = journal.folder / legal_name(f"rejects-{step.rpartition('/')[2]}")
    stem = Path(run.rejects).with_suffix("") if run.rejects else usual
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = Path(f"{stem}{f'-{number}' if number > 1 else ''}{extension}")
        if name_key(str(path)) in map(name_key, taken):
            continue
        if not os.path.lexists(path):
            break
        is_read = path_among(path, run.files or ())
        may_go = path.is_file() and not is_read and (not path.stat().st_size or _writer_of(journal, path))
        if may_go and _removed(path):
            break
        if str(path) not in run.every_reject_file:
            state = "is open in another program, or read-only" if may_go else "is not as any run wrote it"
            cause = f"{path} is the run's source" if is_read else f"{path} {state}"
            journal.put(
                NoteEntry(FILE_KEPT, str(path), f"{cause}, so it stays, and the rejects go beside it.")
            )
    return path


def _rejects_of(journal: Journal, accounts: Accounts, loop: LoopEntry) -> list[Reject]:
    """In source order, and never one that a server holds any part of: feeding it back would double that."""
    rejects, withheld = list(_invalid(journal, loop)), 0
    is_join, held = True, set[bytes]()  # A join can make several records of one, which fare differently.
    outcomes = accounts.outcomes(loop)
    if rejects or Outcome.REJECTED in outcomes:
        # Where nothing was sent, the first batch tells all that is needed: whether it is a join.
        for entry, account in islice(accounts.of(loop), None if outcomes else 1):
            if entry.spooled and (is_join or Outcome.REJECTED in account.counts()):
                batch = journal.load_batch(entry.spooled)
                is_join = batch.primary is not None
                for found, is_rejected, is_held in _records_by_outcome(loop, batch, account):
                    held.update(reject.identity for reject in found if is_held and is_join)
                    withheld += len(found) if is_rejected and is_held else 0
                    rejects += found if is_rejected and not is_held else []
        if is_join:
            distinct = {reject.identity: reject for reject in reversed(rejects)}
            withheld += len(distinct.keys() & held)
            rejects = [reject for identity, reject in distinct.items() if identity not in held]
    _warn_of_withheld(journal, loop, withheld)
    return sorted(rejects, key=lambda reject: reject.number)


def groups_held(batch: Batch, account: BatchAccount) -> set[int]:
    """The groups of a batch of which a server may hold a record."""
    groups = batch.groups
    runs = account.runs() if groups and account.writes else ()
    return {groups[at] for _, positions in runs if _is_held(account, positions[0]) for at in positions}


def part_notes(loop: LoopEntry, batch: Batch, held: set[int]) -> list[str]:
    """What each record's reason ends in, given the groups that leave records on the server."""
    if not held or (loop.tally and loop.tally.splits_groups):
        return [""] * batch.count
    return [f" {PART_NOTE}" if group in held else "" for group in batch.groups]


def _records_by_outcome(
    loop: LoopEntry, batch: Batch, account: BatchAccount
) -> Iterator[tuple[list[Reject], bool, bool]]:
    """Give records that fared alike, whether a write refused them, and whether a server holds them.

    Those that were not refused matter only in a join.
    """
    numbers, records, lines = batch.numbers, batch.originals, batch.lines
    notes = part_notes(loop, batch, groups_held(batch, account))
    for mark, positions in account.runs() if account.writes else ():
        is_rejected = mark.outcome is Outcome.REJECTED and bool(mark.write)
        if is_rejected or batch.primary is not None:
            found = [
                Reject(numbers[at], records[at], lines[at], mark.message + notes[at]) for at in positions
            ]
            yield found, is_rejected, _is_held(account, positions[0])


def _is_held(account: BatchAccount, position: int) -> bool:
    """Whether a server may hold the record. A handler's write, such as an alert, does not count."""
    marks = account.marks(position).items()
    return any(mark.is_on_the_server and not is_in_a_handler(site) for site, mark in marks)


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
