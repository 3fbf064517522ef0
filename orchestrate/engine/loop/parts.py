"""A batch's parts: which of its records go through the body again, and what is known of them already."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, filterfalse
from typing import Literal

from msgspec.structs import replace

from orchestrate.batching import Batch
from orchestrate.data import picked
from orchestrate.engine.context import Context
from orchestrate.engine.group_parts import refuse_resent_parts
from orchestrate.engine.loop.model import LoopModel
from orchestrate.ledger.accounts import BatchAccount, Mark
from orchestrate.ledger.entries import PartEntry, WriteEntry, is_inside
from orchestrate.outcomes import Judgement, Outcome

Reason = Literal["halving", "try again", "retry"]
Wanted = list[tuple[Reason, list[int]]]  # Records to send again, by their positions in the batch.


class BatchParts:
    def __init__(self, context: Context, batch: Batch, may_have_run: bool) -> None:
        self._context, self._batch = context, batch
        self._journal = context.session.journal
        recorded = []
        if may_have_run:
            recorded = self._journal.parts_of(context.address, batch.number)
        self.all = recorded or [PartEntry(context.address, batch.number)]
        self._recorded = len(self.all)  # Those after these were made in this session.
        self._children: dict[int, list[PartEntry]] = {}
        for part in self.all[1:]:
            self._children.setdefault(part.parent, []).append(part)

    def children_of(self, part: PartEntry) -> list[PartEntry]:
        return list(self._children.get(part.number, ()))

    def has_written(self, part: PartEntry) -> bool:
        return bool(self._journal.under(WriteEntry, part.address))

    def own_writes(self) -> list[WriteEntry]:
        return self._journal.writes_in(self._context.address, self._batch.number, range(len(self.all)))

    def went_well(self) -> bool:
        """Whether the batch is in one part, which succeeded, and all that it wrote was accepted."""
        if len(self.all) > 1 or self.all[0].state != "succeeded" or self.all[0].unfinished:
            return False
        if not (writes := self.own_writes()):
            return self._context.effects.are_held  # Else a loop inside it may have written.
        return all(write.outcomes == {Outcome.ACCEPTED} for write in writes)

    def account(self) -> BatchAccount:
        return BatchAccount(self._batch.count, self.all, self.own_writes())

    def _history(self, part: PartEntry, positions: list[int] | None) -> BatchAccount:
        """The account of these records, as this part and those that it came from leave it."""
        lineage = [part]
        while lineage[0].number:
            lineage.insert(0, self.all[lineage[0].parent])
        own = self._journal.writes_in(part.loop, part.batch, [each.number for each in lineage])
        return BatchAccount(self._batch.count, lineage, own, only=positions)

    def inherited_by(self, part: PartEntry) -> dict[str, WriteEntry]:
        """What each write of the body has done with a part's records. Where they differ, delivery wins."""
        if part.positions is None:
            return {}
        history = self._history(self.all[part.parent], part.positions)
        marks: dict[str, Mark] = {}
        for position in part.positions[: 1 if _fared_alike(history) else None]:
            for site, mark in history.marks(position).items():
                if site not in marks or (mark.is_on_the_server and not marks[site].is_on_the_server):
                    marks[site] = mark
        count = len(part.positions)
        return {
            site: replace(mark.write, judgement=Judgement(mark.outcome, mark.message), count=count)
            for site, mark in marks.items()
            if mark.write is not None
        }

    def follow_up(self, part: PartEntry, loop: LoopModel, try_again: bool) -> list[PartEntry]:
        """New parts for the records of this one that are to be sent again."""
        context, only = self._context, self._context.session.only
        if only and not is_inside(part.address, only):
            return []
        history = self._history(part, part.positions)
        if not (wanted := self._wanted(part, history, loop.halve, try_again)):
            return []
        if any(write.loop != part.loop for write in self._journal.under(WriteEntry, part.address)):
            cause = f"Part of {part.address} cannot be resent: a loop inside it would repeat its writes."
            fix = "`orchestrate records` lists those records; send them by another flow."
            context.warn("not_repeated", f"{cause} {fix}")
            return []
        if self._batch.groups and (again := [at for why, some in wanted if why != "halving" for at in some]):
            refuse_resent_parts(context, loop, self._batch, self.account(), again)
        if context.effects.defer():
            return []
        return [
            self._add(part, alike, reason) for reason, some in wanted for alike in _by_history(history, some)
        ]

    def _wanted(self, part: PartEntry, history: BatchAccount, halve: bool, try_again: bool) -> Wanted:
        if part.positions is None and not any(mark.is_failure for mark, _ in history.runs()):
            return []
        children = self.children_of(part)
        handed_on = set[int]().union(*map(history.positions_of, children))
        remaining = list(filterfalse(handed_on.__contains__, history.positions_of(part)))
        was_refused = any(write.refused and write.part == part.number for write in history.writes)
        if halve and was_refused and not children:
            return [("halving", half) for half in self._halves(remaining)]
        failed = {position for mark, some in history.runs() if mark.is_failure for position in some}
        wanted: dict[Reason, list[int]] = defaultdict(list)
        for position in filter(failed.__contains__, remaining):
            if reason := self._reason_to_resend(part, history.mark(position), try_again, bool(children)):
                wanted[reason].append(position)
        return list(wanted.items())

    def _reason_to_resend(
        self, part: PartEntry, mark: Mark, try_again: bool, replay_only: bool
    ) -> Reason | None:
        """Why a record goes again, if it does: an earlier session left it, or the server asks for it."""
        session = self._context.session
        may_go = mark.outcome is Outcome.NOT_SENT or (mark.outcome is Outcome.REJECTED and session.retrying)
        if not (mark.is_failure and may_go):
            return None
        if mark.write is None:  # Never reached. A part that does more than replay gets there itself.
            return "retry" if replay_only else None
        if mark.write.session < session.number:
            return "retry" if part.number < self._recorded else None  # A new part has just had its chance.
        return "try again" if try_again and mark.at in mark.write.judgement.try_again else None

    def _add(self, parent: PartEntry, positions: list[int], reason: Reason) -> PartEntry:
        part = PartEntry(parent.loop, parent.batch, len(self.all), parent.number, positions, reason)
        self.all.append(part)
        self._children.setdefault(parent.number, []).append(part)
        self._journal.put(part)
        return part

    def _halves(self, positions: list[int]) -> Iterator[list[int]]:
        """Halve the records as evenly as can be without parting a group. One group has no halves."""
        cuts: Sequence[int] = range(1, len(positions))
        if groups := self._batch.groups:
            first_seen = dict(zip(dict.fromkeys(picked(groups, positions)), count(), strict=False))
            positions = sorted(positions, key=lambda at: first_seen[groups[at]])
            cuts = [at for at in cuts if groups[positions[at - 1]] != groups[positions[at]]]
        after = bisect_left(cuts, len(positions) / 2)
        if nearest := cuts[max(after - 1, 0) : after + 1]:
            middle = min(nearest, key=lambda cut: abs(2 * cut - len(positions)))
            yield from map(sorted, (positions[:middle], positions[middle:]))


def _fared_alike(history: BatchAccount) -> bool:
    """Whether one record of a part speaks for all, as no write singles any out."""
    return not any(write.judgement.exceptions for write in history.writes)


def _by_history(history: BatchAccount, positions: list[int]) -> list[list[int]]:
    """Split records so that each write of the body is either replayed for all of a part or sent for all."""
    if _fared_alike(history):
        return [positions]
    alike: dict[tuple[tuple[str, Outcome], ...], list[int]] = defaultdict(list)
    for position in positions:
        marks = history.marks(position).items()
        kept = ((site, mark.outcome) for site, mark in marks if mark.is_on_the_server)
        alike[tuple(kept)].append(position)
    return list(alike.values())
