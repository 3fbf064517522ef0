"""Which writes make up a load: a run's own, and those of the runs that corrected it or that it corrects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from orchestrate.batching import Batch
from orchestrate.connectors import target_of
from orchestrate.data import decode, picked
from orchestrate.errors import FlowError
from orchestrate.ledger.destination import Destination
from orchestrate.ledger.entries import (
    AsideEntry,
    BatchEntry,
    LoopEntry,
    RunEntry,
    WriteEntry,
    are_alternatives,
    is_in_a_handler,
    sent_address,
    step_path,
)
from orchestrate.ledger.evidence import skipped_at
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outer import OuterBatches


class Shipment(NamedTuple):
    """One write, with the ledger of its run."""

    journal: Journal
    write: WriteEntry
    outer: OuterBatches

    @property
    def run(self) -> RunEntry:
        return self.journal.run

    @property
    def entry(self) -> BatchEntry:
        return self.journal.find(BatchEntry, loop=self.write.loop, number=self.write.batch)[0]

    @property
    def loop(self) -> LoopEntry:
        return self.journal.find(LoopEntry, address=self.write.loop)[0]

    def batch(self, entry: BatchEntry | None = None) -> Batch | None:
        """The records that it carried. None once the run is purged."""
        if self.run.purged or not (spooled := (entry or self.entry).spooled):
            return None
        batch, positions = self.journal.load_batch(spooled), self.journal.positions_in(self.write)
        return batch.with_rows(batch.rows.take(positions)) if positions else batch

    def handed_on(self) -> tuple[LoopEntry, Batch] | None:
        """Its records as an outer loop read them, if it is an inner loop's and they are the same records."""
        batch = self.batch() if self.outer.is_inside_one(self.write.loop) else None
        return None if batch is None else self.outer.holding(self.write.loop, batch)

    def body(self) -> tuple[str, bytes] | None:
        """The format and the body of a request that was made from one record, and not by a fold."""
        kept = self.journal.kept(sent_address(self.write.address)) if self.write.count == 1 else None
        return None if kept is None else tuple(decode(kept))

    def keys(self, positions: Sequence[int] | None = None) -> list[str]:
        keys = self.journal.keys_of(self.write)
        if not keys and (outer := self.handed_on()):
            keys = outer[1].keys or []
        return keys if positions is None or not keys else picked(keys, positions)


class Load:
    """`shipments` are the writes that may have left records on the server, newest first."""

    def __init__(self, home: Home, run: RunEntry, step: str | None, stack: ExitStack) -> None:
        self._home, self._stack, self.run = home, stack, run
        self._journals: dict[str, Journal] = {}
        self.register = home.register
        home.catch_up()
        own, others = self._own_writes(step)
        reloads = self._reloads(own, others) if own and others else set(others)
        shipments = [*own, *(each for id in reloads for each in others[id])]
        self.every = sorted(shipments, key=lambda each: each.write.time, reverse=True)
        first = (own or self.every)[0]
        self.step, self.loop = first.write.step, first.loop.name
        self.shipments = [each for each in self.every if each.write.may_have_landed]
        self.others = [each for id in others.keys() - reloads for each in others[id]]
        runs = {run.id: self.journal(run.id).run} | {each.run.id: each.run for each in shipments}
        self.runs = sorted(runs.values(), key=lambda run: run.started)
        if not self.shipments:
            raise FlowError(
                f"Run {run.id} delivered no record, so there is none to compare.", code="nothing_sent"
            )

    @property
    def group_parts(self) -> str | None:
        """What its loop last said that a part of a group does."""
        loops = (loop for run in reversed(self.runs) for loop in self.journal(run.id).find(LoopEntry))
        path = step_path(self.every[0].write.address)
        around = (
            loop for loop in loops if loop.group_parts and path.startswith(f"{step_path(loop.address)}/")
        )
        return next((loop.group_parts for loop in around), None)

    def journal(self, run: str) -> Journal:
        if run not in self._journals:
            self._journals[run] = self._stack.enter_context(Journal(self._home, self._home.run(run)))
        return self._journals[run]

    def _the_run_that_sent(self, step: str | None) -> str:
        """Name the flow's last run before this one in which the step wrote records, if there is one."""
        for run in self._home.runs():
            is_alike = (run.flow, run.environment) == (self.run.flow, self.run.environment)
            is_alike = is_alike and _servers_of(run) == _servers_of(self.run)
            if is_alike and run.started < self.run.started and run.mode != "plan" and not run.forgotten:
                with Journal(self._home, run) as journal:
                    paths = {step_path(write.address) for write in _writes_of_records(journal)}
                if any(_is_in(path, step) for path in paths):
                    return f"Reconcile {run.id}, the last run that sent some."
        return ""

    def _own_writes(self, step: str | None) -> tuple[list[Shipment], dict[str, list[Shipment]]]:
        """The step's writes in this run, and by run the others to the same destination."""
        journal, run = self.journal(self.run.id), self.run.id
        writes = _writes_of_records(journal)
        has_written = any(_is_in(step_path(write.address), step) for write in writes)
        if not has_written and (earlier := self._in_place_of_writes(journal, step)):
            return [], earlier
        if not writes and any(write.carries for write in journal.find(WriteEntry, loop="")):
            cause = (
                "sent its records in one document after their loop, and only a loop's own writes are compared"
            )
            raise FlowError(f"Run {run} {cause}. To reconcile such a load, send it from a batch_loop.")
        if not writes:
            cause = "is a plan, which sends nothing" if self.run.mode == "plan" else "sent no record"
            fix = self._the_run_that_sent(step) or "Name the run that did."
            raise FlowError(f"Run {run} {cause}. {fix}", code="nothing_sent")
        every = list(dict.fromkeys(step_path(write.address) for write in writes))
        paths = [path for path in every if _is_in(path, step)]
        if not paths:
            fix = self._the_run_that_sent(step) or f"These did: {', '.join(every)}."
            raise FlowError(f'No step "{step}" wrote records in run {run}. {fix}')
        _refuse_several(paths, f"Several steps wrote records in run {run}")
        self.chosen = step if step and paths != every else ""
        outer = OuterBatches(journal)
        own = [Shipment(journal, write, outer) for write in writes if step_path(write.address) in paths]
        addresses, registered = {each.write.address for each in own}, self._home.register.writes_of(run)
        places = [(there, False) for address, there in registered if address in addresses]
        return own, self._sent_to(
            [*places, *(each for each in _skipped_at(journal) if each[0].step in paths)]
        )

    def _in_place_of_writes(self, journal: Journal, step: str | None) -> dict[str, list[Shipment]]:
        """The writes of earlier runs, where the step made none because its records were there already."""
        every = _skipped_at(journal) if self.run.mode != "plan" else []
        places = [(there, varies) for there, varies in every if _is_in(there.step, step)]
        paths = list(dict.fromkeys(there.step for there, _ in places))
        _refuse_several(paths, f"Several steps had nothing new to send in run {self.run.id}")
        self.chosen = step if step and (places != every or _writes_of_records(journal)) else ""
        return self._sent_to(places)

    def _sent_to(self, places: Sequence[tuple[Destination, bool]]) -> dict[str, list[Shipment]]:
        """By run, the writes of other runs that the register has for this destination."""
        register, ours = self._home.register, {there.address: there for there, _ in places}
        varying = [there for there, varies in places if varies]
        if not ours:
            return {}
        first, found = next(iter(ours.values())), dict[str, list[Shipment]]()
        for run in {run.id for _, run, _ in register.destinations(first.origin)} - {self.run.id}:
            same = {
                address
                for address, there in register.writes_of(run)
                if there.origin == first.origin
                and (
                    ours.get(there.address, first).is_same(there)
                    or any(each.covers(there, True) for each in varying)
                )
            }
            if not same:
                continue
            journal = self.journal(run)
            outer, writes = OuterBatches(journal), journal.find(WriteEntry)
            if shipments := [Shipment(journal, w, outer) for w in writes if w.address in same and w.loop]:
                found[run] = shipments
        return found

    def _reloads(self, own: Sequence[Shipment], others: dict[str, list[Shipment]]) -> set[str]:
        """The runs that are tied to this one, by a key that both read or by a reject file."""
        keys, runs = set(_keys_read(own)), [self.run]
        if own[0].loop.is_sifted:  # It left out what the others had delivered, so theirs are its records too.
            return set(others)
        waiting = dict(others)
        while tied := [id for id, each in waiting.items() if _is_tied(each, keys, runs)]:
            for id in tied:
                runs.append(waiting[id][0].run)
                keys.update(_keys_read(waiting.pop(id)))
        return others.keys() - waiting.keys()


def _writes_of_records(journal: Journal) -> list[WriteEntry]:
    with_records = {loop.address for loop in journal.find(LoopEntry) if loop.has_records}
    return [
        write
        for write in sorted(journal.find(WriteEntry), key=lambda write: write.time)
        if write.loop in with_records and not is_in_a_handler(write.address)
        if not write.validate_only or write.stored_anyway
    ]


def _servers_of(run: RunEntry) -> set[object]:
    return set(map(target_of, run.destinations.values()))


def _skipped_at(journal: Journal) -> list[tuple[Destination, bool]]:
    return [place for loop in journal.find(LoopEntry) for place in skipped_at(loop)]


def _refuse_several(paths: Sequence[str], cause: str) -> None:
    if not all(path == paths[0] or are_alternatives(path, paths[0]) for path in paths):
        fix = "Say which to compare, with --step or with `write` under the flow's read_back."
        raise FlowError(f"{cause}: {', '.join(paths)}. {fix}")


def _is_in(path: str, step: str | None) -> bool:
    return step is None or f"/{step}/" in f"/{path}/"


def _keys_read(shipments: Sequence[Shipment]) -> Iterator[str]:
    for shipment in shipments:
        yield from shipment.keys()
    yield from (aside.key for aside in shipments[0].journal.find(AsideEntry) if aside.key)


def _is_tied(shipments: Sequence[Shipment], keys: set[str], runs: Sequence[RunEntry]) -> bool:
    theirs = shipments[0].run
    for run in runs:
        for earlier, later in ((run, theirs), (theirs, run)):
            written = set(earlier.every_reject_file)
            written |= set(earlier.reconciled.reload_files if earlier.reconciled else ())
            if earlier.id in later.skip_sent_by or not written.isdisjoint(later.files or ()):
                return True
    return not keys.isdisjoint(_keys_read(shipments))
