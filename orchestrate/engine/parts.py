"""A batch's parts: which of its records go through the body again, and what is known of them already."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Literal

from msgspec.structs import replace

from orchestrate.batching import Batch, Judgement, Outcome
from orchestrate.engine.context import Context
from orchestrate.ledger.accounts import BatchAccount, Mark
from orchestrate.ledger.entries import ON_THE_SERVER, PartEntry, WriteEntry, is_inside

Reason = Literal["halving", "try again", "retry"]


class Parts:
    def __init__(self, context: Context, batch: Batch, may_have_run: bool) -> None:
        self._context, self._batch = context, batch
        self._journal = context.session.journal
        recorded = (
            self._journal.find(PartEntry, loop=context.address, batch=batch.number) if may_have_run else []
        )
        self.all = recorded or [PartEntry(context.address, batch.number)]
        self._recorded = len(self.all)  # Those after these were made in this go at the run.

    def children_of(self, part: PartEntry) -> list[PartEntry]:
        return [later for later in self.all[part.number + 1 :] if later.parent == part.number]

    def positions_of(self, part: PartEntry) -> list[int] | range:
        return part.positions or range(self._batch.count)

    def has_written(self, part: PartEntry) -> bool:
        return bool(self._journal.under(WriteEntry, part.address))

    def account(self) -> BatchAccount:
        writes = self._journal.find(WriteEntry, loop=self._context.address, batch=self._batch.number)
        return BatchAccount(self._batch.count, self.all, writes)

    def _history(self, part: PartEntry, positions: list[int] | None) -> BatchAccount:
        """The account of these records, as this part and those that it came from leave it."""
        lineage = [part]
        while lineage[0].number:
            lineage.insert(0, self.all[lineage[0].parent])
        writes = [write for each in lineage for write in self._journal.under(WriteEntry, each.address)]
        own = [write for write in writes if write.loop == part.loop]
        return BatchAccount(self._batch.count, lineage, own, only=positions)

    def inherited_by(self, part: PartEntry) -> dict[str, WriteEntry]:
        """By write of the body. Settling can set a part's records apart: then what the server has decides."""
        if part.positions is None:
            return {}
        history = self._history(self.all[part.parent], part.positions)
        marks: dict[str, Mark] = {}
        for position in part.positions:
            for site, mark in history.marks(position).items():
                if site not in marks or (
                    mark.outcome in ON_THE_SERVER and marks[site].outcome not in ON_THE_SERVER
                ):
                    marks[site] = mark
        return {
            site: replace(
                mark.write, judgement=Judgement(mark.outcome, mark.message), count=len(part.positions)
            )
            for site, mark in marks.items()
            if mark.write is not None
        }

    def follow_up(self, part: PartEntry, halve: bool, try_again: bool) -> list[PartEntry]:
        """New parts for the records of this one that are to be sent again."""
        context, history = self._context, self._history(part, part.positions)
        only = context.session.only
        if only and not is_inside(part.address, only):
            return []
        if part.positions is None and not any(mark.is_failure for mark, _ in history.runs()):
            return []
        children = self.children_of(part)
        handed_on = {position for child in children for position in self.positions_of(child)}
        marks = {at: history.mark(at) for at in self.positions_of(part) if at not in handed_on}
        if (
            halve
            and not children
            and any(write.refused and write.part == part.number for write in history.writes)
        ):
            wanted = list(self._halves(marks))
        else:
            wanted = list(self._singled_out(part, marks, try_again, frozen=bool(children)))
        if wanted and any(write.loop != part.loop for write in self._journal.under(WriteEntry, part.address)):
            message = f"Part of {part.address} cannot be resent: a loop inside it would repeat its writes."
            message += " `orchestrate records` lists those records; send them by another flow."
            context.warn("not_repeated", message)
            return []
        if wanted and context.rehearsal is not None:
            context.rehearsal.mute()
            return []
        return [
            self._add(part, alike, reason) for reason, some in wanted for alike in _by_history(history, some)
        ]

    def _add(self, parent: PartEntry, positions: list[int], reason: Reason) -> PartEntry:
        part = PartEntry(parent.loop, parent.batch, len(self.all), parent.number, positions, reason)
        self.all.append(part)
        self._journal.put(part)
        return part

    def _halves(self, marks: Mapping[int, Mark]) -> Iterator[tuple[Reason, list[int]]]:
        positions = list(marks)
        units = [
            [positions[at] for at in unit]
            for unit in self._batch.with_rows(self._batch.rows.take(positions)).units()
        ]
        if len(units) > 1:
            before = [0, *accumulate(map(len, units))]
            middle = min(range(1, len(units)), key=lambda cut: abs(2 * before[cut] - len(marks)))
            for half in (units[:middle], units[middle:]):
                yield "halving", sorted(position for unit in half for position in unit)

    def _singled_out(
        self, part: PartEntry, marks: Mapping[int, Mark], try_again: bool, frozen: bool
    ) -> Iterator[tuple[Reason, list[int]]]:
        """Those that the server has just asked for again, and those that an earlier go at the run left."""
        session = self._context.session
        resent = {Outcome.NOT_SENT, Outcome.REJECTED} if session.retrying else {Outcome.NOT_SENT}
        wanted: dict[Reason, list[int]] = defaultdict(list)
        for position, mark in marks.items():
            if not mark.is_failure or mark.outcome not in resent:
                continue
            if (
                mark.write is None
            ):  # A write that was never reached. Unless frozen, the part itself gets there.
                if frozen:
                    wanted["retry"].append(position)
            elif mark.write.session < session.number:
                if part.number < self._recorded:  # A new part has just had its chance.
                    wanted["retry"].append(position)
            elif try_again and mark.at in mark.write.judgement.try_again:
                wanted["try again"].append(position)
        return iter(wanted.items())


def _by_history(history: BatchAccount, positions: list[int]) -> list[list[int]]:
    """Split records so that each write of the body is either replayed for all of a part or sent for all."""
    alike: dict[tuple[tuple[str, Outcome], ...], list[int]] = defaultdict(list)
    for position in positions:
        marks = history.marks(position).items()
        kept = ((site, mark.outcome) for site, mark in marks if mark.outcome in ON_THE_SERVER)
        alike[tuple(kept)].append(position)
    return list(alike.values())
