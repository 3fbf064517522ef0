"""One run's ledger: its entries, the values recorded at each address, and its spooled batches."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from orchestrate.batching import Batch, Tally
from orchestrate.batching.block import BatchBlock
from orchestrate.connectors import target_of
from orchestrate.data import open_private
from orchestrate.errors import InputError, LedgerError
from orchestrate.ledger.blocks import entries_in, entry_of_batch, entry_of_block
from orchestrate.ledger.database import (
    PAGE,
    Change,
    Database,
    Entry,
    Row,
    below,
    change_for,
    storing,
    table_of,
)
from orchestrate.ledger.destination import Destination
from orchestrate.ledger.entries import (
    RUN_TABLES,
    AsideEntry,
    AttemptEntry,
    BatchEntry,
    DocumentEntry,
    LeftOutEntry,
    LoopEntry,
    Members,
    PartEntry,
    RunEntry,
    WriteEntry,
    is_inside,
    members_in,
    positions_in,
)
from orchestrate.ledger.grouping import GroupCommit
from orchestrate.ledger.home import Home
from orchestrate.ledger.recent import RecentWork
from orchestrate.ledger.register import Register
from orchestrate.ledger.repeats import Holding, Offer, Reached, Sent
from orchestrate.ledger.sendings import Claim, listed
from orchestrate.ledger.spool import Spool
from orchestrate.ledger.upkeep import Upkeep
from orchestrate.waiting import Shared

_SCHEMA = (
    *(statement for kind in RUN_TABLES for statement in table_of(kind)),
    "CREATE TABLE payloads (address PRIMARY KEY, value)",
)
_COMMIT_EVERY = 1.0  # Seconds of work that a crash may lose. Writes are committed at once.
_RELIED_ON = "#relied on"
_MOST_WAITING = 200  # Rows that are gathered for one statement.
_LARGE = 20_000  # Bytes, of a value that is not worth holding back.


class _Recorded(NamedTuple):
    """A write for the next commit: one that is about to leave, or else one that is concluded."""

    write: WriteEntry
    attempt: AttemptEntry | None = None
    claim: Claim | None = None


class Journal(Shared):
    def __init__(self, home: Home, run: RunEntry, new: bool = False) -> None:
        self.home, self.run = home, run
        self.folder = home.folder_of(run.id)
        self._database = Database(self.folder / "ledger.sqlite", _SCHEMA if new else ())
        self._spool = Spool(self.folder / "spool")
        self._cancellations = self.folder / "cancelled"
        self._committed = time.monotonic()
        self._catching_up, self._is_caught_up = threading.Lock(), False
        self._groups: dict[str, Counter[int]] = {}
        self._last_block: tuple[tuple[int, ...], BatchBlock] | None = None
        self._recent = RecentWork(self.work_on)
        self._commits = GroupCommit(self._commit_together)
        self._unregistered: dict[str, WriteEntry] = {}  # Concluded here, and not yet in the register.
        self._counts: dict[Destination, Callable[[], int]] = {}
        self._is_sifted: dict[str, bool] = {}
        self._tallies: dict[str, Tally] = {}
        self._is_empty_for: dict[str, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(LedgerError):  # What is not committed stays unknown.
            while self._commits.is_busy:
                self._commits.finish()
        self._database.close()
        self._spool.close()

    def put(self, entry: Entry) -> None:
        if self._database.put_later([change_for(entry)]) > _MOST_WAITING:
            self._database.make_changes()
        if isinstance(entry, PartEntry | WriteEntry):
            self._recent.note(entry)
        elif isinstance(entry, LoopEntry):
            self._is_sifted.pop(entry.address, None)
            self._tallies.pop(entry.address, None)
        if time.monotonic() - self._committed > _COMMIT_EVERY:
            self.commit()

    def put_documents(self, entries: Iterable[DocumentEntry]) -> None:
        """Their rows are small, so many more may wait."""
        if self._database.put_later(list(map(change_for, entries))) > 25 * _MOST_WAITING:
            self.commit()

    def plan_to_write(self, destination: str) -> None:
        with self._database.lock:
            self.run.targets = list({*(self.run.targets or ()), target_of(destination)})

    def never_sync(self) -> None:
        """Stop waiting for the disk. Only for a run that sends nothing."""
        self._database.sql("PRAGMA synchronous = OFF")
        self._spool.syncs_early = False

    def commit(self) -> None:
        with self._database.lock:
            self._database.make_changes()
            self._spool.flush()
            self._database.commit()
            self._committed = time.monotonic()

    def get(self, kind: type[Row], *key: object) -> Row | None:
        return self._database.get(kind, *key)

    def find(self, kind: type[Row], **equal: object) -> list[Row]:
        return self._database.find(kind, **equal)

    def under(self, kind: type[Row], address: str) -> list[Row]:
        """The entries of everything that ran inside this address."""
        return self._database.under(kind, address)

    def delete(self, kind: type[Entry], **equal: object) -> None:
        self._database.delete(kind, **equal)
        self._recent.clear()

    def count(self, kind: type[Entry]) -> int:
        return int(self._database.sql(f"SELECT count(*) FROM {kind.table}")[0][0])

    def pending_imports(self, within: str | None) -> list[WriteEntry]:
        if within is None:
            writes = self._database.select(WriteEntry, "receipt > ''", ())
        else:
            writes = self.under(WriteEntry, within)
        return [write for write in writes if write.pending]

    def keep(self, address: str, value: bytes) -> None:
        if self._database.put_later([("payloads", (address, value))]) > _MOST_WAITING or len(value) > _LARGE:
            self._database.make_changes()

    def kept(self, address: str) -> bytes | None:
        rows = self._database.sql("SELECT value FROM payloads WHERE address = ?", (address,))
        return rows[0][0] if rows else None

    def forget(self, address: str) -> None:
        self._database.sql("DELETE FROM payloads WHERE address = ?", (address,))

    def rely_on_reads(self) -> None:
        """Note that a write or a pause may depend on what has been read so far."""
        self.keep(_RELIED_ON, b"")

    def forget_last_reads(self) -> None:
        """Drop the reads that nothing depends on, so that they are made again. Pages are kept."""
        self._database.sql(
            "DELETE FROM payloads WHERE instr(address, '#read') AND NOT instr(address, '#read page') "
            "AND rowid > (SELECT rowid FROM payloads WHERE address = ?)",
            [_RELIED_ON],
        )

    def forget_reads(self, address: str) -> None:
        """Drop a failed pass's reads, unless they led to a write that may have landed."""
        if not any(write.may_have_landed for write in self.under(WriteEntry, address)):
            query = "DELETE FROM payloads WHERE address > ? AND address < ? AND instr(address, '#read')"
            self._database.sql(query, below(address))

    def forget_loop(self, loop: str, keep_left_out: bool = False) -> None:
        """Drop a loop's batches and all that ran inside them. Only for a loop that has written nothing."""
        self._groups.clear()
        kinds: list[type[Entry]] = [BatchEntry, PartEntry, AsideEntry, LeftOutEntry]
        for kind in kinds[:2] if keep_left_out else kinds:
            self._database.delete(kind, loop=loop)
        tables = {kind.table: kind.identity[0] for kind in RUN_TABLES} | {"payloads": "address"}
        for table, column in tables.items():
            if column in ("address", "loop"):
                self._database.sql(f"DELETE FROM {table} WHERE {column} > ? AND {column} < ?", below(loop))
        self._recent.clear()

    def add_batch(self, loop: str, batch: Batch, spooled: Batch | None) -> None:
        """Enter a batch, and spool it in the form given, if any."""
        self.put(entry_of_batch(loop, batch, self._spool.append(spooled.pack()) if spooled else None))

    def add_block(self, loop: str, block: BatchBlock, is_spooled: bool, will_write: bool) -> None:
        """Enter several batches as one row, unless writes are to be made, each of which looks for its own."""
        row = entry_of_block(loop, block, self._spool.append(block.pack()) if is_spooled else None)
        for entry in entries_in(row) if will_write else [row]:
            self.put(entry)

    def batch_rows(self, loop: str, after: int = 0) -> list[BatchEntry]:
        """The next page of a loop's batches, as they are stored."""
        first = "SELECT min(number) FROM batches WHERE loop = ?1 AND number > ?2"
        where = f"loop = ?1 AND number > ?2 AND number < ({first}) + {PAGE} ORDER BY number"
        return self._database.select(BatchEntry, where, (loop, after))

    def batch_entry(self, loop: str, number: int) -> BatchEntry | None:
        where = "loop = ? AND number <= ? ORDER BY number DESC LIMIT 1"
        for row in self._database.select(BatchEntry, where, (loop, min(number, 2**62))):
            if number < row.number + row.batches:
                return next(entries_in(row, [number - row.number]))
        return None

    def went_smoothly(self, row: BatchEntry) -> bool:
        """Whether each pass of these batches that has run succeeded at once."""
        trouble = """number OR NOT instr(entry, '"state":"succeeded"') OR instr(entry, '"unfinished":')"""
        query = f"SELECT 1 FROM parts WHERE loop = ? AND batch BETWEEN ? AND ? AND ({trouble}) LIMIT 1"
        return not self._database.sql(query, (row.loop, row.number, row.number + row.batches - 1))

    def work_on(
        self, loop: str, first: int, last: int
    ) -> tuple[dict[int, list[PartEntry]], dict[int, list[WriteEntry]]]:
        """The parts and the writes of these batches, by batch."""
        where, values = "loop = ? AND batch BETWEEN ? AND ?", (loop, first, last)
        parts: dict[int, list[PartEntry]] = {}
        writes: dict[int, list[WriteEntry]] = {}
        for part in self._database.select(PartEntry, f"{where} ORDER BY batch, number", values):
            parts.setdefault(part.batch, []).append(part)
        for write in self._database.select(WriteEntry, where, values):
            writes.setdefault(write.batch, []).append(write)
        return parts, writes

    def parts_of(self, loop: str, batch: int) -> list[PartEntry]:
        """A batch's parts, in order. Only for the process that is working on the run."""
        return self._recent.parts(loop, batch)

    def writes_in(self, loop: str, batch: int, parts: Iterable[int]) -> list[WriteEntry]:
        """The writes of these parts of a batch, less those of inner loops. Only for that process too."""
        return self._recent.writes(loop, batch, parts)

    def load_batch(self, spooled: tuple[int, ...]) -> Batch:
        with storing(self._spool.path):
            if len(spooled) <= 3:
                return Batch.unpack(self._spool.read(*spooled))
            if (last := self._last_block) is None or last[0] != spooled[:3]:
                last = self._last_block = spooled[:3], BatchBlock.unpack(self._spool.read(*spooled[:3]))
            return last[1].batch(spooled[3])

    def load_block(self, spooled: tuple[int, ...], batches: int) -> BatchBlock:
        """What a stored row of so many batches has spooled."""
        if batches == 1:
            return BatchBlock.of(self.load_batch(spooled))
        with storing(self._spool.path):
            return BatchBlock.unpack(self._spool.read(*spooled))

    def group_members(self, loop: str, groups: Collection[int]) -> dict[int, int]:
        """`Batch.group_members` over all of a loop's batches, for these groups."""
        with self._database.lock:
            if loop not in self._groups:
                members = Counter[int]()
                for spooled in filter(None, (entry.spooled for entry in batches_of(self, loop))):
                    members.update(self.load_batch(spooled).group_members())
                self._groups[loop] = members
            return {group: self._groups[loop][group] for group in groups}

    def is_sifted(self, loop: str) -> bool:
        """Whether what the destination holds has been taken out of a loop's batches."""
        if (known := self._is_sifted.get(loop)) is None:
            entry = self.get(LoopEntry, loop)
            known = self._is_sifted[loop] = bool(entry and entry.is_sifted)
        return known

    def source_facts(self, loop: str) -> Tally:
        """A loop's tally, for what it says of its source and its groups. Its counts may be out of date."""
        if (known := self._tallies.get(loop)) is None:
            entry = self.get(LoopEntry, loop)
            known = self._tallies[loop] = (entry and entry.tally) or Tally()
        return known

    def has_written(self, address: str) -> bool:
        query = "SELECT 1 FROM writes WHERE address > ? AND address < ? LIMIT 1"
        return bool(self._database.sql(query, below(address)))

    @property
    def _register(self) -> Register:
        """Caught up once, before any write of this session is entered."""
        self._catch_up()
        return self.home.register

    def _catch_up(self) -> None:
        with self._catching_up:
            if not self._is_caught_up:
                self.home.catch_up(own=self.run.id)
                self._is_caught_up = True

    def salt(self) -> bytes:
        return self._register.salt

    def register_is_empty(self, origin: str) -> bool:
        """As it was when this rehearsal first asked. Each claim asks again."""
        if (is_empty := self._is_empty_for.get(origin)) is None:
            is_empty = self._is_empty_for[origin] = self._register.is_empty_for(origin, self.run.id)
        return is_empty

    def begin_rehearsal(self) -> None:
        self._is_empty_for, self._counts = {}, {}

    def look_up(self, offer: Offer) -> list[Holding | None]:
        return self._register.look_up(self.run, offer)

    def begin_looking_up(self, offer: Offer) -> Callable[[], list[Holding | None]]:
        return self._register.begin_looking_up(self.run, offer, self.home.reader)

    def histories(self, places: Reached, keys: Sequence[str]) -> dict[str, list[Sent]]:
        return self._register.histories(self.run.id, places, keys)

    def keys_in_groups(self, places: Reached, groups: Collection[bytes]) -> list[str]:
        return self._register.keys_in_groups(places, groups)

    def count_keys_sent_from(self, loop: str, inputs: Collection[str]) -> int:
        self._catch_up()
        return self.home.upkeep.count_keys_sent_from(self.run, loop, inputs)

    def begin_counting_keys(self, destination: Destination) -> None:
        """Start `count_keys`, while the loop is rehearsed."""
        self._counts[destination] = self.home.counter.begin(
            lambda index: Upkeep(index).count_keys(self.run, destination, at_any_address=False)
        )

    def count_keys(self, destination: Destination, at_any_address: bool) -> int:
        if (begun := self._counts.pop(destination, None)) and not at_any_address:
            return begun()
        self._catch_up()
        return self.home.upkeep.count_keys(self.run, destination, at_any_address)

    def claim(
        self, write: WriteEntry, attempt: AttemptEntry, offers: Sequence[Offer], is_trial: bool
    ) -> None:
        """Record for good that a request is about to leave. If this fails, or finds a repeat, it must not."""
        self._commits.submit(_Recorded(write, attempt, claim := Claim(write.address, offers, is_trial)))
        if claim.repeats:
            raise InputError(list(claim.repeats))

    def conclude(
        self, write: WriteEntry, attempt: AttemptEntry | None = None, result: bytes | None = None
    ) -> None:
        """Record what became of a write, here and then in the register.

        Among several writes at once, it goes with their next commit, within milliseconds. A receipt is waited
        for all the same: lost, it would leave unknown what the server can tell.
        """
        changes: list[Change] = [change_for(write), change_for(attempt)] if attempt else [change_for(write)]
        self._database.put_later(
            changes if result is None else [*changes, ("payloads", (write.address, result))]
        )
        self._recent.note(write)
        self._commits.submit(_Recorded(write), wait=write.pending)

    def finish_writes(self) -> None:
        """Wait until the outcomes that were left to another thread are committed."""
        self._commits.finish()

    def _commit_together(self, recorded: Sequence[_Recorded]) -> None:
        """The register takes claims before this ledger does, and outcomes after it."""
        if claims := [each.claim for each in recorded if each.claim and each.claim.offers]:
            self._catch_up()
            self.home.enter(self.run, self._unregistered, claims)
            self._unregistered = {}
        leaving = [each for each in recorded if each.claim and not each.claim.repeats]
        if leaving:
            self._commit_for_good(leaving)
        elif recorded:
            self.commit()
        if self.run.mode == "live":
            self._unregistered |= {each.write.address: each.write for each in recorded if not each.claim}
        for each in leaving:  # An earlier attempt's outcome no longer holds.
            self._unregistered.pop(each.write.address, None)
        if self._unregistered and not leaving:  # Else they go with the outcomes of those that leave.
            self.home.enter(self.run, self._unregistered)
            self._unregistered = {}

    def _commit_for_good(self, leaving: Sequence[_Recorded]) -> None:
        database, addresses = self._database, listed([each.write.address for each in leaving])
        changes = [change_for(entry) for each in leaving for entry in (each.write, each.attempt) if entry]
        with database.lock:
            self._spool.flush(durably=True)
            with database.durably():
                database.put_later([*changes, ("payloads", (_RELIED_ON, b""))])
                database.sql(
                    "DELETE FROM payloads WHERE address IN (SELECT value FROM json_each(?))", [addresses]
                )
                self._spool.flush(durably=True)  # A batch may have been entered meanwhile.
            self._committed = time.monotonic()
        for each in leaving:
            self._recent.note(each.write)

    def positions_in(self, write: WriteEntry) -> list[int] | None:
        return positions_in(self._database, write)

    def members_in(self, write: WriteEntry) -> Members | None:
        return members_in(self._database, write)

    def keys_of(self, write: WriteEntry) -> list[str]:
        """The declared keys of the records in a write, in their order there."""
        members = self.members_in(write)
        return members.keys or [] if members else []

    def cancel(self, address: str) -> None:
        """Ask a batch to stop, or with "" the run. It is a file, as another process holds the ledger."""
        with storing(self.folder), open_private(self._cancellations, "ab") as file:
            file.write(f"{address}\n".encode())

    def cancelled(self) -> set[str]:
        path = self._cancellations
        return set(path.read_text("utf-8").splitlines()) if os.access(path, os.F_OK) else set()

    def uncancel(self, batch: str | None) -> None:
        """Lift every cancellation, or only those that would stop some of this batch."""
        cancelled = filter(None, self.cancelled())
        kept = [
            each for each in cancelled if batch and not (is_inside(each, batch) or is_inside(batch, each))
        ]
        self._cancellations.unlink(missing_ok=True)
        for address in kept:
            self.cancel(address)

    def drop_payloads(self, thoroughly: bool = False) -> None:
        """Delete record contents and replies. Thoroughly: also from the file's freed pages."""
        self._spool.close()
        with storing(self.folder):
            self._spool.path.unlink(missing_ok=True)
        self._database.sql("DELETE FROM payloads")
        self.commit()
        if thoroughly:
            self._database.sql("VACUUM")
            self._database.sql("PRAGMA wal_checkpoint(TRUNCATE)")


def stored_pages(journal: Journal, loop: str) -> Iterator[list[BatchEntry]]:
    after = 0
    while page := journal.batch_rows(loop, after):
        yield page
        after = page[-1].number


def batches_of(journal: Journal, loop: str) -> Iterator[BatchEntry]:
    """One by one, also where a block of them is stored as one row."""
    return (entry for page in stored_pages(journal, loop) for row in page for entry in entries_in(row))
