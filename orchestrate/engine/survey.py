"""What a rehearsal finds that the destinations already hold, and which records are left out for it."""

from __future__ import annotations

import threading
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import chain, compress, count
from operator import itemgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrate.batching import Cause
from orchestrate.engine.reloaded_groups import Held, are_parts, how_held
from orchestrate.errors import Problem
from orchestrate.ledger.destination import Destination
from orchestrate.ledger.entries import (
    HELD_IN_PART,
    HELD_UNKNOWN,
    UNCHANGED,
    AsideEntry,
    Changes,
    LeftOutEntry,
    LoopEntry,
    members_of,
)
from orchestrate.ledger.journal import Journal, batches_of
from orchestrate.ledger.repeats import Offer, Repeat, part_of_a_group, problems_of
from orchestrate.waiting import Shared


class Standing(IntEnum):
    """A record as one write finds it. They are bits, since several writes and records may decide together."""

    NEW = 1
    CHANGED = 2
    REGROUPED = 4  # Only the other keys of its group differ.
    HELD = 8
    PIECEMEAL = 16  # Its group went in parts, which may not have added up.
    UNKNOWN = 32
    IN_PART = 64


_UNCHANGED = Cause("filtered", UNCHANGED, "unchanged since it was delivered")
_PIECEMEAL = Cause(
    "filtered",
    HELD_IN_PART,
    "held back, as a reload sent only a part of their group",
    "Give the loop `group_parts: add` (for batch, --group-parts) if the destination added that part to the "
    "rest, and the group is unchanged. If the part took the place of the rest, `group_parts: replace` sends "
    "the group whole.",
    names_keys=True,
)
_THEN = "Once that run is settled, run the flow again on its latest source."
_UNDECIDED = (
    "Step {}: which records to skip is decided before sending, but this loop's first write needs "
    "the result of another call. Make that call before the loop, or leave the skipping out."
)


def _cause(standing: int, run: str) -> Cause:
    if standing & Standing.UNKNOWN:
        fix = f"Look for them at the destination, and tell `orchestrate settle {run}` what you find. {_THEN}"
        text = f"held back, as run {run} left the outcome unknown"
        return Cause("filtered", HELD_UNKNOWN, text, fix, names_keys=True)
    if standing & Standing.IN_PART:
        fix = f"Finish it with `orchestrate retry {run}`."
        text = f"held back, as run {run} made only some of the writes"
        return Cause("filtered", HELD_IN_PART, text, fix, names_keys=True)
    if standing & Standing.PIECEMEAL:
        return _PIECEMEAL
    return Cause("filtered", "held_back", f"delivered by run {run}", "That is what was asked for.")


class _Places:
    """Where a loop's steps write."""

    def __init__(self) -> None:
        self.by_step: dict[str, tuple[Destination, bool]] = {}  # And whether its address varies.
        self._shared_paths: dict[str, set[str]] = {}  # By step: those that lead to all its addresses.

    def add(self, destination: Destination) -> None:
        first, varies = self.by_step.get(destination.step, (destination, False))
        self.by_step[destination.step] = first, varies or first.address != destination.address
        if first is destination or first.address != destination.address:
            shared = self._shared_paths.setdefault(destination.step, set(destination.within))
            shared.intersection_update(destination.within)

    def reached(self) -> list[tuple[Destination, bool]]:
        return [
            (replace(there, within=tuple(sorted(self._shared_paths[step]))), varies)
            for step, (there, varies) in self.by_step.items()
        ]


class Reload:
    """The groups that one step would send from a reject file."""

    def __init__(self, refusal: Repeat, may_hold_parts: bool) -> None:
        """`may_hold_parts` decides for the groups that the register does not know, as those with no key."""
        self._refusal, self._may_hold_parts = refusal, may_hold_parts
        self._places, self._groups, self._keyless = _Places(), list[Sequence[str]](), 0

    def add(self, destination: Destination, groups: Sequence[int], keys: Sequence[str] | None) -> None:
        self._places.add(destination)
        members: dict[int, list[str]] = defaultdict(list)
        for group, key in zip(groups, keys or (), strict=False):
            members[group].append(key)
        self._groups += members.values()
        self._keyless += 0 if keys else len(groups)

    def repeats(self, journal: Journal) -> Counter[Repeat]:
        judged = are_parts(journal, self._places.reached(), self._groups)
        parts = (self._may_hold_parts if is_a_part is None else is_a_part for is_a_part in judged)
        total = sum(map(len, compress(self._groups, parts))) + self._keyless * self._may_hold_parts
        return +Counter({self._refusal: total})


class _LoopSurvey:
    """Arrays by record number, as a million objects would be too many."""

    def __init__(self, step: str, by_content: bool) -> None:
        self.step, self.by_content = step, by_content
        self.standings, self.runs, self.groups = bytearray(), array("I"), array("I")
        self.run_numbers: dict[str, int] = {"": 0}
        self.known = Counter[str]()  # By step: how many of its keys the destination holds.
        self.places = _Places()
        self.has_regrouped = False
        self.group_parts: str | None = None

    def add(self, numbers: Sequence[int], groups: Sequence[int], found: Sequence[tuple[int, str]]) -> None:
        if (lacking := max(numbers) + 1 - len(self.standings)) > 0:
            self.standings.extend(bytes(lacking))
            for column in (self.runs, self.groups):
                column.frombytes(bytes(lacking * column.itemsize))
        standings, runs, run_numbers = self.standings, self.runs, self.run_numbers
        first, end = numbers[0], numbers[0] + len(numbers)
        is_plain = not any(map(itemgetter(1), found)) and not any(standings[first:end])
        if is_plain and list(numbers) == list(range(first, end)):
            standings[first:end] = bytes(map(itemgetter(0), found))
        else:
            for number, (standing, run) in zip(numbers, found, strict=True):
                if standing > standings[number]:
                    runs[number] = run_numbers.setdefault(run, len(run_numbers))
                standings[number] |= standing
        for number, group in zip(numbers, groups, strict=False):
            self.groups[number] = group + 1

    def only_regrouped(self) -> list[list[int]]:
        """The numbers in each group that is regrouped, and has no record that decides for it."""
        deciding = Standing.NEW | Standing.CHANGED | Standing.UNKNOWN
        found = set(zip(self.groups, self.standings, strict=True))
        members = {group: list[int]() for group, standing in found if standing & Standing.REGROUPED}
        for group in (group for group, standing in found if standing & deciding):
            members.pop(group, None)
        for number in compress(count(), map(members.__contains__, self.groups)):
            members[self.groups[number]].append(number)
        return list(members.values())

    def counts(self) -> Mapping[tuple[int, int], int]:
        """How many records have each standing and run."""
        return Counter(self._decided())

    def left_out(self, causes: Mapping[tuple[int, int], Cause | None]) -> dict[int, Cause]:
        """The cause of each record that has one, by number."""
        decided: list[Any] = list(map(causes.__getitem__, self._decided()))
        return dict(compress(zip(compress(count(), self.standings), decided, strict=True), decided))

    def count_parted(self, left_out: Mapping[int, Cause]) -> int:
        """How many records would go without others of their group."""
        parted = {self.groups[number] for number in left_out} - {0} if any(self.groups) else set()
        going = (number for number in compress(count(), self.standings) if number not in left_out)
        return sum(self.groups[number] in parted for number in going) if parted else 0

    def awaited_runs(self) -> list[str]:
        """The runs whose unknown records it holds back."""
        if len(runs := list(self.run_numbers)) == 1:
            return []
        return sorted({runs[run] for standing, run in self.counts() if standing & Standing.UNKNOWN})

    def _decided(self) -> Iterator[tuple[int, int]]:
        """The standing and run of each record that has one. Under skip_unchanged a group stands as one."""
        found: Iterator[tuple[int, int]] = zip(self.standings, self.runs, strict=True)
        if self.by_content and any(self.groups):
            together: dict[int, tuple[int, int]] = {}
            for group, (standing, run) in zip(self.groups, found, strict=True):
                so_far, its_run = together.get(group, (0, 0))
                together[group] = so_far | standing, run if standing > so_far else its_run
            found = map(together.__getitem__, self.groups)
        return compress(found, self.standings)


class Survey(Shared):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loops: dict[str, _LoopSurvey] = {}
        self._repeats: Counter[Repeat] = Counter()
        self._copies: Counter[tuple[str, str | bytes]] = Counter()
        self._reloads: dict[str, Reload] = {}
        self._resends: set[Repeat | None] = set()
        self._missed: dict[str, list[int]] = defaultdict(list)
        self._invalid: dict[str, dict[int, str | None]] = defaultdict(dict)  # The keys, by number.

    def add_repeats(self, repeats: Mapping[Repeat, int]) -> None:
        with self._lock:
            self._repeats.update(repeats)

    def add(
        self,
        loop: str,
        destination: Destination,
        by_content: bool,
        numbers: Sequence[int],
        groups: Sequence[int],
        found: Sequence[tuple[int, str]],
        known: int,
    ) -> None:
        """Note each record's standing with the run that it has it from. `known` of them are there."""
        with self._lock:
            if (survey := self._loops.get(loop)) is None:
                survey = self._loops[loop] = _LoopSurvey(destination.step, by_content)
            survey.add(numbers, groups, found)
            survey.known[destination.step] += known
            survey.places.add(destination)

    def note_groups(self, loop: str, group_parts: str | None, has_regrouped: bool) -> None:
        """Note what a part of a group does, and whether some groups are to be judged as a whole."""
        with self._lock:
            self._loops[loop].group_parts = group_parts
            self._loops[loop].has_regrouped |= has_regrouped

    def add_reloaded(
        self,
        refusal: Repeat,
        may_hold_parts: bool,
        destination: Destination,
        groups: Sequence[int],
        keys: Sequence[str] | None,
    ) -> None:
        """Note the groups of one write from a reject file."""
        with self._lock:
            reload = self._reloads.setdefault(destination.step, Reload(refusal, may_hold_parts))
            reload.add(destination, groups, keys)

    def add_resend(self, repeat: Repeat | None) -> None:
        """Note a request under `resend_delivered`, with its repeat if it changes nothing."""
        self._resends.add(repeat)

    def count_copies(self, writer: str, contents: Sequence[str | bytes]) -> list[int]:
        """For each record, how many identical ones this step has met before it."""
        before = []
        with self._lock:
            for content in contents:
                before.append(self._copies[writer, content])
                self._copies[writer, content] += 1
        return before

    def miss(self, loop: str, number: int) -> None:
        """Note that a write for this record could not be rehearsed."""
        with self._lock:
            self._missed[loop].append(number)

    def note_invalid(self, loop: str, number: int, key: str | None) -> None:
        """Note a record that a step has set aside. It is still in the source."""
        with self._lock:
            self._invalid[loop][number] = key

    def conclude(self, journal: Journal, address: str) -> tuple[dict[str, dict[int, Cause]], list[Problem]]:
        """The records to leave out of each loop, and what stops the run. `address` is what was rehearsed."""
        aside, problems = {}, []
        for loop, numbers in self._missed.items():
            standings = self._loops[loop].standings if loop in self._loops else b""
            if any(number >= len(standings) or not standings[number] for number in numbers):
                self._loops.pop(loop, None)  # It is rehearsed again as it starts.
                problems += [Problem("repeat", _UNDECIDED.format(loop))] if loop == address else []
        for loop, survey in self._loops.items():
            if left_out := self._left_out(journal, loop, survey):
                aside[loop] = left_out
                _note_what_is_left_out(journal, loop, survey)
        for reload in () if aside else self._reloads.values():  # Else the next rehearsal shows what goes.
            self._repeats += reload.repeats(journal)
        if None not in self._resends:
            self._repeats.update(filter(None, self._resends))
        return aside, [*problems, *problems_of(self._repeats)]

    def _left_out(self, journal: Journal, loop: str, survey: _LoopSurvey) -> dict[int, Cause]:
        if survey.has_regrouped:
            _judge_groups(journal, loop, survey, self._invalid[loop])
        runs, counts = list(survey.run_numbers), survey.counts()
        causes = {alike: _decision(survey.by_content, alike[0], runs[alike[1]]) for alike in counts}
        left_out = survey.left_out(causes)
        if (
            not survey.by_content
            and survey.group_parts != "add"
            and (parted := survey.count_parted(left_out))
        ):
            self._repeats[part_of_a_group(survey.step, survey.group_parts)] += parted
        for (standing, run), total in counts.items():
            is_mixed = standing & Standing.NEW and standing & (Standing.HELD | Standing.IN_PART)
            if is_mixed and not (survey.by_content or standing & Standing.UNKNOWN):
                self._repeats[Repeat("in part", survey.step, runs[run])] += total
        if survey.by_content and (entry := journal.get(LoopEntry, loop)) and not entry.is_sifted:
            unchanged = sum(total for alike, total in counts.items() if causes[alike] is _UNCHANGED)
            others = left_out.items() if len(left_out) > unchanged else ()
            held = (number for number, cause in others if cause is not _UNCHANGED)
            going = sum(total for alike, total in counts.items() if causes[alike] is None)
            new = survey.standings.count(Standing.NEW) - sum(
                survey.standings[number] == Standing.NEW for number in held
            )
            gone = (
                None
                if entry.outer or entry.is_of_rejects
                else _gone(journal, loop, survey, self._invalid[loop])
            )
            entry.changes = Changes(new, going - new, unchanged, gone)
            journal.put(entry)
        return left_out


def _decision(by_content: bool, standing: int, run: str) -> Cause | None:
    """Why a record of this standing is left out, or None if it goes."""
    has_changed = standing & (Standing.CHANGED | Standing.REGROUPED)
    if standing == Standing.NEW or (has_changed and not standing & Standing.UNKNOWN):
        return None
    if not by_content or standing >= Standing.PIECEMEAL:
        return _cause(standing, run)
    return None if standing & Standing.NEW else _UNCHANGED


def _judge_groups(
    journal: Journal, loop: str, survey: _LoopSurvey, invalid: Mapping[int, str | None]
) -> None:
    """Give the groups that are only regrouped the standing that their deliveries show."""
    if not (groups := survey.only_regrouped()):
        return
    keys = dict.fromkeys(chain.from_iterable(groups), "")
    for members in map(members_of, batches_of(journal, loop)):
        keys.update(
            each for each in zip(members.numbers, members.keys or (), strict=False) if each[0] in keys
        )
    set_aside = {*invalid.values(), *(aside.key for aside in journal.find(AsideEntry, loop=loop))}
    judged = how_held(
        journal, survey.places.reached(), [[keys[each] for each in group] for group in groups], set_aside
    )
    said = {"add": Standing.HELD, "replace": Standing.CHANGED}.get(survey.group_parts or "")
    standings = {
        Held.OTHERWISE: Standing.CHANGED,
        Held.WHOLE: Standing.HELD,
        Held.IN_PARTS_THAT_ADD_UP: said or Standing.HELD,
        Held.IN_PARTS: said or Standing.PIECEMEAL,
    }
    for group, held in zip(groups, judged, strict=True):
        for number in group:
            survey.standings[number] = survey.standings[number] & ~Standing.REGROUPED | standings[held]


def _note_what_is_left_out(journal: Journal, loop: str, survey: _LoopSurvey) -> None:
    """Keep where the skipped records are, as the run may make no write that shows it."""
    if entry := journal.get(LoopEntry, loop):
        entry.skipped_at = [(msgspec.to_builtins(there), varies) for there, varies in survey.places.reached()]
        entry.awaits = sorted({*entry.awaits, *survey.awaited_runs()})
        journal.put(entry)


def _gone(journal: Journal, loop: str, survey: _LoopSurvey, invalid: Mapping[int, str | None]) -> int | None:
    """How many keys the destination holds that the source lacks. None if that cannot be told."""
    unbatched = {
        step: journal.count_keys(*survey.places.by_step[step]) - known for step, known in survey.known.items()
    }
    if max(unbatched.values()) <= 0:
        return 0
    keys = {aside.key for aside in journal.find(AsideEntry, loop=loop)}
    keys.update(key for number, key in invalid.items() if not any(survey.standings[number : number + 1]))
    for entry in journal.find(LeftOutEntry, loop=loop):
        keys.update(entry.members().keys or [None])
    if None in keys or (keys and any(varies for _, varies in survey.places.by_step.values())):
        return None
    for step in unbatched if keys else ():
        offer = Offer(survey.places.by_step[step][0], "skip_delivered", "key", [*filter(None, keys)])
        unbatched[step] -= sum(bool(held and not held.doubted) for held in journal.look_up(offer))
    return max(0, *unbatched.values())
