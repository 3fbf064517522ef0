"""Working out a run's summary from its ledger, whenever it is shown."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

from msgspec.structs import asdict

from orchestrate.batching import Batch, Tally
from orchestrate.connectors import Target, target_of
from orchestrate.data import decode
from orchestrate.data.row import named_texts
from orchestrate.errors import LedgerError, Problem, Problems
from orchestrate.ledger.accounts import (
    UNFINISHED,
    UNTRACED,
    Accounts,
    BatchAccount,
    BlockAccount,
    Mark,
    mark_of,
)
from orchestrate.ledger.causes import Causes
from orchestrate.ledger.database import Row
from orchestrate.ledger.entries import (
    HELD_IN_PART,
    HELD_UNKNOWN,
    SIGN_IN_REFUSED,
    AsideEntry,
    AttemptEntry,
    BatchEntry,
    DocumentEntry,
    LogEntry,
    LoopEntry,
    Members,
    NoteEntry,
    PauseEntry,
    WriteEntry,
    members_of,
    step_path,
)
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.listing import BatchSummary, Listed, PackedBatches
from orchestrate.ledger.rejects import aside_address
from orchestrate.ledger.stages import StageSummary
from orchestrate.ledger.summary import WRITE_FAILED, LoopSummary, Summary, one_line, record_place
from orchestrate.outcomes import IN_FLIGHT, LEFT_OUT, OUTCOMES, Outcome

NOT_TRACED = "not_traced"
_WORDING = {Outcome.REJECTED: "rejected", Outcome.UNKNOWN: "outcome unknown", Outcome.NOT_SENT: "not sent"}
_ELEMENT_TEXT = re.compile(r">([^<]+)<")
_MORE = "… and {:,} more like that.".format
# What a flow leaves out on purpose. A plan warns of it; on every run, that would drown the other warnings.
_INTENDED = {
    "filtered",
    "leading_dropped",
    "join_dropped",
    "unmatched",
    "aggregation_condition",
    "held_back",
    "stopped_early",
    "hidden_rows",
}


def summarise(journal: Journal, within: str | None = None, running: bool = False) -> Summary:
    """The whole run, or what ran inside one address."""
    return _Summariser(journal, within, running).summary()


class _Summariser:
    def __init__(self, journal: Journal, within: str | None, running: bool) -> None:
        self.journal, self.run, self.within, self.running = journal, journal.run, within, running
        self.errors, self.warnings, self.notes = Problems(), Problems(), Problems()
        self.causes = Causes()
        self.told_by_causes: set[Problem] = set()
        self.passed_over = Problems()  # Records whose pass went on past a failure, and so missed a write.
        self.untraced: dict[str, Problem] = {}
        self.loaded: tuple[BatchEntry, Batch] | None = None
        self.unknown = self.failed = False
        self.destinations: set[tuple[str, str]] = set()

    def summary(self) -> Summary:
        run, is_whole = self.run, self.within is None
        accounts = Accounts(self.journal, self.within)
        loops = [(loop, self.loop(accounts, loop)) for loop in accounts.loops]
        pauses = [pause for pause in self.entries(PauseEntry) if pause.answered is None]
        if is_whole:
            self.name_lone_writes()
            self.name_warnings(pauses)
        for log in self.entries(LogEntry):
            if log.level == "error":
                self.errors.add(Problem("logged", f"{log.address}: {log.message}"))

        def the_rest(more: int) -> str:
            return f"{_MORE(more)} `orchestrate records {run.id}` lists every record."

        errors = self.errors.listed(the_rest)
        if is_whole:  # A run that fails always says why.
            errors = list(dict.fromkeys([*self.ending_errors(), *errors]))
            errors = errors or self.passed_over.listed(the_rest)
        codes = {error.code for error in self.told_by_causes}
        self.told_by_causes.update(more for more in self.errors.rest(the_rest) if more.code in codes)
        found = ((target_of(url), tenant) for url, tenant in self.destinations)
        written_to = {Target(target.host, tenant or target.tenant) for target, tenant in found}
        targets = (run.targets or ()) if run.mode == "plan" else written_to
        return Summary(
            run.id,
            self.status(errors),
            self.warnings.listed(_MORE),
            errors,
            [summary for loop, summary in loops if loop.listed],
            run.flow,
            run.mode,
            requests=self.journal.count(AttemptEntry) if is_whole else len(self.entries(AttemptEntry)),
            documents=self.entries(DocumentEntry),
            reject_files=run.reject_files,
            causes=self.causes.listed(),
            stages=self.stages(loops) if is_whole else [],
            pauses=pauses if run.ending == "paused" else [],
            environment=run.environment,
            targets=sorted(target for target in targets if target.host),
            notes=self.notes.listed(_MORE),
            told_by_causes=[error for error in errors if error in self.told_by_causes],
        )

    def warn(self, warning: Problem) -> None:
        is_a_note = warning.code in _INTENDED and self.run.mode != "plan"
        (self.notes if is_a_note else self.warnings).add(warning)

    def stages(self, loops: list[tuple[LoopEntry, LoopSummary]]) -> list[StageSummary]:
        found = {
            loop.address: StageSummary.of(self.journal, loop, asdict(summary))
            for loop, summary in loops
            if loop.address in self.run.stages
        }
        return [found.get(name) or StageSummary(name) for name in self.run.stages]

    def status(self, errors: list[Problem]) -> str:
        if self.running:
            return "running"
        if self.unknown:
            return "unknown"
        if self.within is None and self.run.ending in ("paused", "invalid"):
            return self.run.ending
        has_raised = self.within is None and self.run.errors
        return "failed" if self.failed or errors or has_raised else "succeeded"

    def entries(self, kind: type[Row]) -> list[Row]:
        return self.journal.find(kind) if self.within is None else self.journal.under(kind, self.within)

    def loop(self, accounts: Accounts, loop: LoopEntry) -> LoopSummary:
        totals: Counter[Outcome] = Counter()
        listed: list[Listed] = []
        spooled = 0
        for row, account in accounts.in_blocks(loop):
            spooled += row.count
            if isinstance(account, BlockAccount):
                listed.append(self.block(loop, row, account, totals))
            else:
                listed.append(self.batch(loop, row, account, totals))
        tally = self.checked_tally(loop, spooled)
        for warning in tally.warnings:
            is_lacking = warning.code in (HELD_UNKNOWN, HELD_IN_PART) and self.run.mode != "plan"
            self.unknown |= is_lacking and warning.code == HELD_UNKNOWN
            (self.errors.add if is_lacking else self.warn)(warning)
        if tally.invalid:
            self.failed = True
            self.name_invalid_records(loop)
        totals[Outcome.NOT_SENT] += tally.batched - totals.total()  # Those of batches that no write touched.
        columns = {name: getattr(tally, name) for name in ("read", *LEFT_OUT, "batched", "sum")}
        columns |= {name: totals[Outcome(name)] for name in OUTCOMES}
        return LoopSummary(
            loop.name,
            loop.address,
            listed=listed,
            may_write=loop.may_write,
            changes=loop.changes,
            **columns,
        )

    def block(
        self, loop: LoopEntry, row: BatchEntry, account: BlockAccount, totals: Counter[Outcome]
    ) -> PackedBatches:
        """Adds its records to `totals`."""
        packed = PackedBatches(row.number, row.batches, row.bytes, bytes(row.columns), [])
        outcomes, names = packed.outcomes, {id(None): Outcome.NOT_SENT.value}
        for mark in account.distinct:
            names[id(mark)] = mark.outcome.value
            self.note(loop, mark)
        outcomes += map(names.__getitem__, map(id, account.marks))
        for name in {*names.values()} - {Outcome.NOT_SENT.value}:
            totals[Outcome(name)] += packed.records_with(name, row.count)
        for batch, own in account.odd:
            if (outcome := self.batch(loop, batch, own, totals).outcome) != Outcome.NOT_SENT:
                outcomes += [Outcome.NOT_SENT.value] * (row.batches - len(outcomes))
                outcomes[batch.number - row.number] = outcome
        return packed

    def batch(
        self, loop: LoopEntry, batch: BatchEntry, account: BatchAccount, totals: Counter[Outcome]
    ) -> BatchSummary:
        """Adds its records to `totals`."""
        outcome: str = Outcome.NOT_SENT.value
        if account.touched:
            counts = account.counts()
            self.destinations.update((write.destination, write.tenant) for write in account.writes)
            for each, count in counts.items():
                totals[each] += count
            outcome = next(iter(counts)).value if len(counts) == 1 else "partial"
            if outcome != Outcome.ACCEPTED:
                self.name_failed_records(loop, batch, account)
        if len(account.parts) > 1 or (account.parts and account.parts[0].state != "succeeded"):
            for part in account.last_parts():
                if part.state in ("failed", "timed_out", "cancelled"):
                    self.failed = True
                    self.errors.add(*(error for error in part.errors if error.code != WRITE_FAILED))
        return BatchSummary(batch.number, batch.count, batch.bytes, batch.key, batch.sum, outcome)

    def checked_tally(self, loop: LoopEntry, spooled: int) -> Tally:
        tally = loop.tally or Tally(read=spooled, batched=spooled)
        if loop.complete:
            tally.check()
            if spooled != tally.batched:
                cause = f"loop {loop.address} batched {tally.batched:,} records but holds {spooled:,}."
                raise LedgerError(cause, self.journal.folder, code="ledger_damaged")
        return tally

    def name_record(self, error: Problem, has_a_cause: bool) -> None:
        if has_a_cause and self.errors.has_room(error.code):
            self.told_by_causes.add(error)
        self.errors.add(error)

    def is_worth_naming(self, mark: Mark) -> bool:
        if mark.write is None or (self.running and mark.basis == IN_FLIGHT.basis):
            return False
        return mark.is_failure and mark.basis != SIGN_IN_REFUSED

    def name_invalid_records(self, loop: LoopEntry) -> None:
        if not loop.complete and any(problem.code == "invalid_record" for problem in self.run.errors):
            return  # The run stopped on them, so its own errors name them.
        # A run that its checks have stopped writes no reject file.
        fate = "is invalid" if self.run.ending == "invalid" else "was set aside"
        for aside in self.journal.find(AsideEntry, loop=loop.address):
            where = record_place(loop.source_of(aside.number), aside.number, aside.line, aside.key)
            self.name_record(Problem("invalid_record", f"{where} {fate}: {aside.reason}"), True)
            record = aside.key or f"record {aside.number}"
            self.causes.add(
                step_path(loop.address),
                "invalid",
                aside.reason,
                [record],
                partial(self.texts_set_aside, aside),
            )

    def note(self, loop: LoopEntry, mark: Mark) -> None:
        self.failed |= mark.is_failure
        self.unknown |= mark.outcome is Outcome.UNKNOWN and mark.is_failure
        if mark.basis == UNTRACED:
            cause = f"Some records of {step_path(loop.address)} count as unknown: {mark.message}"
            advice = "Go by that step's own outcome, which is all that can be settled or retried."
            self.untraced.setdefault(cause, Problem(NOT_TRACED, f"{cause} {advice}"))

    def name_failed_records(self, loop: LoopEntry, batch: BatchEntry, account: BatchAccount) -> None:
        members = None
        for mark, positions in account.runs():
            self.note(loop, mark)
            if mark is UNFINISHED and all(part.state == "succeeded" for part in account.parts):
                members = members or members_of(batch)
                cause = "not sent: a step failed before its write, and a handler went on."
                where = _place_of(loop, batch, members, positions)
                self.passed_over.add(Problem(mark.outcome.value, one_line(f"{where}: {cause}")))
            if not self.is_worth_naming(mark):
                continue
            if mark.outcome is Outcome.REJECTED:
                members = members or members_of(batch)
                keys, numbers = members.keys, members.numbers
                records = [(keys and keys[at]) or f"record {numbers[at]}" for at in positions]
                self.causes.add(
                    step_path(loop.address),
                    "rejected",
                    mark.message,
                    records,
                    partial(self.texts_in, batch, positions[0]),
                )
            if self.errors.has_room(mark.outcome):
                members = members or members_of(batch)
                where = _place_of(loop, batch, members, positions)
                self.name_record(_failure(where, mark), has_a_cause=mark.outcome is Outcome.REJECTED)
            else:
                self.errors.count(mark.outcome)

    def texts_set_aside(self, aside: AsideEntry) -> list[str]:
        record = self.journal.kept(aside_address(aside.loop, aside.number))
        return [text for _, text in named_texts(record and decode(record))]

    def texts_in(self, entry: BatchEntry, position: int) -> list[str]:
        """A record's values as they were read and as they were sent. None, once the spool is purged."""
        if not entry.spooled:
            return []
        try:
            if self.loaded is None or self.loaded[0] is not entry:
                self.loaded = entry, self.journal.load_batch(entry.spooled)
        except (LedgerError, OSError):
            return []
        import html

        batch = self.loaded[1]
        read = [text for _, text in named_texts(batch.records[position])] if batch.has_items else []
        sent = _ELEMENT_TEXT.findall(
            b"".join(batch.fragments[position : position + 1]).decode(errors="replace")
        )
        return [*read, *(html.unescape(text).strip() for text in sent)]

    def name_lone_writes(self) -> None:
        for write in self.journal.find(WriteEntry, loop=""):
            self.destinations.add((write.destination, write.tenant))
            self.unknown |= write.is_in_doubt
            for at in range(write.count if len(write.outcomes) > 1 else 1):
                if self.is_worth_naming(mark := mark_of(write, at)):
                    line = f", line {at + 1:,}" if len(write.outcomes) > 1 else ""
                    self.errors.add(_failure(f"Step {write.address}{line}", mark))

    def name_warnings(self, pauses: list[PauseEntry]) -> None:
        self.warnings.add(*self.untraced.values())
        for note in self.journal.find(NoteEntry):
            # A Python write that a sandbox run holds back has the code of records that are skipped.
            add = self.warnings.add if note.code == "held_back" else self.warn
            add(Problem(note.code, note.message))
        if self.run.ending == "paused":
            self.warnings.add(*(Problem("paused", _awaited(self.run.id, pause)) for pause in pauses))

    def ending_errors(self) -> list[Problem]:
        errors = [problem for problem in self.run.errors if problem.code != WRITE_FAILED]
        if not self.run.ending and not self.running:
            fix = f"Go on with `orchestrate resume {self.run.id}`."
            errors.append(Problem("interrupted", f"The run was cut off. {fix}"))
        return errors


def _place_of(loop: LoopEntry, batch: BatchEntry, members: Members, positions: Sequence[int]) -> str:
    first = positions[0]
    key = members.keys[first] if members.keys else None
    place = record_place(
        loop.source_of(members.numbers[first]), members.numbers[first], members.lines[first], key
    )
    if len(positions) == 1:
        return place
    group = f" ({one_line(', '.join(map(str, batch.key)))})" if batch.key else ""
    return f"{place} and {len(positions) - 1:,} more of batch {batch.number}{group}"


def _failure(where: str, mark: Mark) -> Problem:
    can_ask = mark.outcome is Outcome.UNKNOWN and mark.write and (mark.write.pending or mark.write.has_lookup)
    fix = " `orchestrate resume` asks the server." if can_ask else ""
    return Problem(mark.outcome.value, one_line(f"{where}: {_WORDING[mark.outcome]}: {mark.message}{fix}"))


def _awaited(run: str, pause: PauseEntry) -> str:
    asked = f"{pause.address} is waiting{f': {pause.message}' if pause.message else '.'}"
    if pause.kind == "approval":
        return f"{asked} Answer with `orchestrate approve {run}` or `orchestrate reject {run}`."
    return f"{asked} Go on with `orchestrate signal {run} {pause.name}`."
