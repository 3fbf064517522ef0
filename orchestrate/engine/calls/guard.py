"""The guard against repeats: what a write offers to the register, and what the answer means for the run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from hashlib import sha256
from itertools import groupby, islice

from msgspec.structs import replace

from orchestrate.batching import Batching, Tally
from orchestrate.batching.collation import key_text
from orchestrate.data import Document, picked
from orchestrate.engine.calls.call import OutgoingCall
from orchestrate.engine.calls.content import contents_of, dependence_of, digest, less_api_version, values_of
from orchestrate.engine.context import Context, Pass
from orchestrate.engine.control import Cached
from orchestrate.engine.effects import Rehearsal
from orchestrate.engine.group_parts import group_parts_of, stop_for
from orchestrate.engine.reloaded_groups import group_hash
from orchestrate.engine.survey import Reload, Standing, Survey
from orchestrate.ledger.destination import Destination, address_in, origin_in, paths_above, salted
from orchestrate.ledger.entries import step_path
from orchestrate.ledger.outer import positions_by_record, positions_of
from orchestrate.ledger.repeats import (
    SENT_BYTES,
    Holding,
    Offer,
    Policy,
    Repeat,
    WholeGroups,
    doubt_about,
    part_of_a_group,
    problems_of,
    repeats_among,
)
from orchestrate.outcomes import Outcome

_ASKED: tuple[Policy, ...] = ("skip_delivered", "skip_unchanged", "resend_delivered")
_MANY = 200  # Records in a write, from which the register looks them up while the next writes are rehearsed.
_WRITES_AHEAD, _BYTES_AHEAD = 60, 5 << 20
_OTHER_GROUPINGS = ("keep_together", "break_at", "break_after")
_NEW = (Standing.NEW.value, "")


class Guard:
    """One write's dealings with the register."""

    def __init__(self, context: Context, call: OutgoingCall) -> None:
        self._context, self._call, self._journal = context, call, context.session.journal
        self._around = list(context.passes_around())
        levels = [level for level in self._around if level.loop.carries_records]
        self._innermost = levels[0] if levels else None
        self._levels_with_records = levels
        # A key belongs to its records wherever the write is made. Where no loop has one, content serves.
        self._levels = [level for level in levels if level.batch.keys] or levels[: not call.may_repeat]
        self._asked = next(filter(None, map(_asked_by, levels)), None)

    def offers(self) -> list[Offer]:
        """What the register is to check and to remember as the request leaves."""
        return [offer for offer, _, _ in self._offers()]

    def look_ahead(self) -> bool:
        """In a rehearsal, note what would be repeated or is to be left out. In a plan, warn of repeats.

        Gives false if there is nothing to look at, whatever the records are.
        """
        if self._context.session.mode == "sandbox" or self._call.validate_only:
            return False
        may_be_parts = self._look_for_parts()
        may_be_old = self._look_for_old_rejects()
        return self._look_for_repeats() or may_be_parts or may_be_old

    def _look_for_old_rejects(self) -> bool:
        """Keep a reject file from undoing what a newer run has sent or read. Gives whether it could."""
        context, session = self._context, self._context.session
        if session.again or not (context.effects.rehearsal or any(map(_streams, self._around))):
            return False
        if not any(tally.is_of_rejects for tally in self._tallies()):
            return False
        repeats = Counter[Repeat]()
        for offer, level, positions in islice(self._offers(), len(self._levels)):
            if level and offer.known_by == "key" and offer.policy != "note":
                repeats.update(self._outdated(offer, level, positions))
        if repeats:
            stop_for(context, repeats)
        return True

    def _outdated(self, offer: Offer, level: Pass, positions: Sequence[int]) -> Iterator[Repeat]:
        """A repeat for each record of a reject file that would go, though a newer run has overtaken it."""
        updates = offer.policy in ("skip_unchanged", "resend_delivered", "send")
        going = {
            str(key): (at, held.run if held else "")
            for key, at, held in zip(offer.records, positions, self._journal.look_up(offer), strict=True)
            if not held or (updates and not (held.is_unchanged or held.is_regrouped or held.doubted))
        }
        senders, loop, batch = {key: run for key, (_, run) in going.items()}, level.part.loop, level.batch
        found = self._context.session.control.overtaken_rejects(step_path(loop), offer.destination, senders)
        for key, newer, older, was_sent in found:
            at = going[key][0]
            place = self._journal.source_facts(loop).record_at(batch.numbers[at], batch.lines[at], key)
            kind = "old rejects" if was_sent else "old version"
            yield Repeat(kind, self._context.step_path, newer, older, (batch.numbers[at], place))

    def _look_for_parts(self) -> bool:
        """Keep a part of a group from a destination that may replace the rest. Gives whether any could be."""
        context, level = self._context, self._cutting
        rehearsal = context.effects.rehearsal
        if level is None or not level.batch.groups or not (rehearsal or _streams(level)):
            return False
        if (group_parts := self._group_parts(level)) == "add":
            return False
        tallies = self._tallies()
        if self._journal.source_facts(level.part.loop).splits_groups:
            stop_for(context, Counter([Repeat("split", context.step_path, "")]))
        holds_parts = any(tally.holds_parts for tally in tallies)
        if not (holds_parts or any(tally.is_of_rejects for tally in tallies)):
            return False
        # Where groups are not set aside whole, an invalid record was never sent, and its group was.
        may_hold_parts = holds_parts or not getattr(level.loop.rules(), "whole_groups", True)
        refusal = part_of_a_group(context.step_path, group_parts)
        write = self._destination(), level.batch.groups, level.batch.keys
        if rehearsal is not None:
            rehearsal.survey().add_reloaded(refusal, may_hold_parts, *write)
        else:
            (reload := Reload(refusal, may_hold_parts)).add(*write)
            stop_for(context, reload.repeats(self._journal))
        return True

    @property
    def _cutting(self) -> Pass | None:
        """The pass whose batch the write sends. An inner loop that cuts nothing sends its outer loop's."""
        for level in self._levels_with_records[:-1]:
            rules = level.loop.rules()
            if not isinstance(rules, Batching) or level.batch.groups or rules.size or rules.max_bytes:
                return level
        return self._levels_with_records[-1] if self._levels_with_records else None

    def _group_parts(self, level: Pass) -> str | None:
        """An inner loop that cuts a group up assumes that the parts add up."""
        said = group_parts_of(self._context.session, level.loop, level.part.loop)
        return said or (None if level is self._cutting else "add")

    def _tallies(self) -> list[Tally]:
        return [self._journal.source_facts(level.part.loop) for level in self._around]

    def _look_for_repeats(self) -> bool:
        context, session = self._context, self._context.session
        rehearsal = context.effects.rehearsal
        if rehearsal is None and not (session.mode == "plan" and any(map(_streams, self._around))):
            return False
        is_empty = self._journal.register_is_empty(origin_in(self._call.url))
        if is_empty and (session.again or self._asked not in ("skip_unchanged", "resend_delivered")):
            return False
        if is_empty and not any(level.loop.skip_unchanged for level in self._around):
            if rehearsal is not None and self._may_be_a_rerun():
                rehearsal.survey().add_resend(None)
            return False
        # Where records are skipped, the request as a whole, which comes last, decides nothing.
        deciding = len(self._levels) if self._asked in ("skip_delivered", "skip_unchanged") else None
        found = list(islice(self._offers(with_contents=not is_empty), deciding))
        if is_empty:
            self._weigh(found, [partial(list, [None] * len(positions)) for _, _, positions in found])
        elif isinstance(rehearsal, Rehearsal) and (
            rehearsal.put_off or any(len(p) >= _MANY for *_, p in found)
        ):
            # Only the run's own process has the rehearsal itself. A cluster's worker waits for each answer.
            begun = [self._journal.begin_looking_up(offer) for offer, _, _ in found]
            rehearsal.put_off.append(partial(self._weigh, found, begun))
            rehearsal.catch_up(leaving=min(_BYTES_AHEAD // (len(self._call.body) + 1), _WRITES_AHEAD) + 1)
        else:
            self._weigh(found, [partial(self._journal.look_up, offer) for offer, _, _ in found])
        return True

    def _weigh(
        self,
        found: Sequence[tuple[Offer, Pass | None, Sequence[int]]],
        answers: Sequence[Callable[[], list[Holding | None]]],
    ) -> None:
        """Note or warn of what the register answers for each offer."""
        context, rehearsal = self._context, self._context.effects.rehearsal
        offers, holdings, repeats = [], [], Counter[Repeat]()
        for (offer, level, positions), answer in zip(found, answers, strict=True):
            held = answer()
            if rehearsal is not None and level is not None and self._may_leave_out(offer, level):
                repeats += self._survey(rehearsal.survey(), offer, level, positions, held)
            else:
                offers.append(offer)
                holdings.append(held)
        repeats += repeats_among(offers, holdings)
        if rehearsal is not None and self._may_be_a_rerun():
            is_as_held = all(
                each and each.is_unchanged and not (each.by_content and offer.contents)
                for offer, held in zip(offers, holdings, strict=True)
                for each in held
            )
            last = holdings[-1][0] if is_as_held else None
            rehearsal.survey().add_resend(Repeat("request", context.step_path, last.run) if last else None)
        if rehearsal is None:
            for problem in problems_of(repeats):
                context.warn(*problem)
        elif repeats:
            rehearsal.survey().add_repeats(repeats)

    def _may_be_a_rerun(self) -> bool:
        """`resend_delivered` lets known records go, but not a whole load that is the last one over again."""
        session, passes = self._context.session, self._around
        is_checked = session.number == 1 and not (session.again or self._call.may_repeat)
        return self._asked == "resend_delivered" and is_checked and passes[-1].is_rehearsed

    def _offers(self, with_contents: bool = True) -> Iterator[tuple[Offer, Pass | None, Sequence[int]]]:
        """Each offer, with its pass and the positions of its records there."""
        context, call = self._context, self._call
        if context.session.mode == "sandbox":
            return
        destination = self._destination()
        for level in self._levels:
            found = self._positions_in(level)
            yield (
                self._offer(destination, level, found, with_contents),
                level,
                found or range(level.batch.count),
            )
        if not call.may_repeat:
            is_lifted = (
                self._asked or context.session.again or (self._levels and context.session.skip_sent_by)
            )
            offer = Offer(
                destination, "note" if is_lifted else "refuse", "request", [self._request(destination)]
            )
            offer.first_format = [call.digest()]
            if context.current and context.cached(Cached.READ_THE_CLOCK, context.session.run):
                offer.first_format = [call.digest(), call.digest(context.current.batch.payload or None)]
            yield offer, None, ()

    def _destination(self) -> Destination:
        addressing = self._call.addressing
        there = addressing.destination = addressing.destination or self._unnamed_destination()
        name = addressing.name and addressing.name.render(self._context.scope, "text").strip()
        return replace(there, name=name) if name else there

    def _unnamed_destination(self) -> Destination:
        context, call, addressing = self._context, self._call, self._call.addressing
        salt, access = self._journal.salt(), [context.session.environment, *addressing.access]
        for name, (template, value) in sorted(addressing.headers.items()):
            found = dependence_of([template], context, self._innermost)
            if not (found.varies or found.fields or found.reads_a_reply):
                access.append(f"{name.lower()}: {value}")
        return Destination(
            origin_in(addressing.url),
            call.destination,
            address_in(addressing.url, salt),
            context.session.flow.name,
            context.step_path,
            within=paths_above(addressing.url, salt),
            account=call.account,
            tenant=addressing.tenant,
            operation=addressing.operation,
            access=_salted_access(tuple(access), salt),
        )

    def _request(self, destination: Destination) -> bytes:
        """A file that is sent whole is the same under any job id."""
        context, addressing, address = self._context, self._call.addressing, destination.address
        if self._innermost is None and dependence_of(addressing.route, context, None).varies:
            read = values_of(dependence_of(addressing.body, context, None).values, context, None)
            address = "" if any(isinstance(value, Document) for value in read) else address
        return digest(f"request {address}\n".encode() + less_api_version(self._call.body))

    def _positions_in(self, level: Pass) -> Sequence[int] | None:
        """Where the write's records stand in an outer batch; None if they are only made from its records."""
        inner = self._context.current
        if inner is None or inner is level:
            return range(level.batch.count)
        if not inner.loop.carries_records or inner.batch.count > level.batch.count:
            return None
        if level.positions_by_record is None:
            level.positions_by_record = positions_by_record(level.batch)
        return positions_of(inner.batch, level.positions_by_record)

    def _offer(
        self, destination: Destination, level: Pass, found: Sequence[int] | None, with_contents: bool
    ) -> Offer:
        context, call, batch = self._context, self._call, level.batch
        positions = found or range(batch.count)
        contents: Sequence[bytes] = ()
        if with_contents:
            route = [*call.addressing.route, *(template for template, _ in call.addressing.headers.values())]
            listed = context.current if found and context.current else level
            contents = contents_of(context, listed, call.body, call.addressing.body, route, bool(batch.keys))
        key = getattr(level.loop.rules().key, "source", "")
        wording = key if isinstance(key, str) else f"{getattr(key, '__qualname__', '')}()"
        destination = replace(destination, depth=self._around.index(level), key=wording)
        offer = Offer(destination, self._policy(level), "content", contents, is_spread=found is None)
        if batch.keys:
            offer.known_by, offer.records = "key", picked(batch.keys, positions)
            offer.contents = self._with_groups(level, positions, contents)
            if batch.groups:
                offer.is_reload = any(tally.is_of_rejects for tally in self._tallies())
                offer.adds_up = self._group_parts(level) == "add"
                if not (offer.is_reload or offer.adds_up):
                    offer.groups = _whole_groups(level, positions)
            steps = context.session.flow.sketch.steps.get(level.flow, ())
            if any(each.chooses and each.name == level.loop.name for each in steps):
                offer.rivals = f"{step_path(level.part.loop)}/"
            offer.key_scope = _key_scope(
                destination.flow, destination.step, call.hashed_as or call.destination
            )
        inside = self._around[: destination.depth]
        if offer.is_spread or context.write_follows or any(each.write_follows for each in inside):
            offer.loop, offer.numbers = level.part.loop, picked(batch.numbers, positions)
        if context.session.skip_sent_by or offer.policy.startswith("skip_"):
            offer.is_sifted = self._journal.is_sifted(level.part.loop)
        return offer

    def _with_groups(
        self, level: Pass, positions: Sequence[int], contents: Sequence[bytes]
    ) -> Sequence[bytes]:
        """A group changes when it gains or loses a record, so its members are part of each one's content."""
        if not (contents and (groups := level.batch.groups)):
            return contents
        rules = level.loop.rules()
        may_span = any(getattr(rules, name) for name in ("size", "max_bytes")) and not _streams(level)
        if may_span and not getattr(rules, "keep_together", None):
            members = self._journal.group_members(level.part.loop, set(groups))
        else:
            members = level.whole.group_members()
        marks = {group: group_hash(members[group]) for group in set(groups)}
        return [
            content[:SENT_BYTES] + marks[groups[at]] for at, content in zip(positions, contents, strict=True)
        ]

    def _policy(self, level: Pass) -> Policy:
        asked = _asked_by(level) or (self._asked if level is self._levels[0] else None)
        if asked is None and level is not self._levels[0]:
            return "note"
        if self._context.session.again:
            return "send"
        if asked != _asked_by(level):  # Another loop decides which records go.
            return "resend_delivered" if asked != "skip_delivered" else "refuse"
        return "send" if self._call.may_repeat and asked in (None, "resend_delivered") else asked or "refuse"

    def _may_leave_out(self, offer: Offer, level: Pass) -> bool:
        context, loop = self._context, level.part.loop
        is_named = offer.policy == "refuse" and context.session.skip_sent_by and not offer.is_sifted
        if not (level.is_rehearsed and (is_named or offer.policy.startswith("skip_"))):
            return False
        if context.session.number > 1 and context.cached(Cached.HAS_WRITTEN, loop) is None:
            context.cache(Cached.HAS_WRITTEN, loop, self._journal.has_written(loop))
        return not context.cached(Cached.HAS_WRITTEN, loop)

    def _survey(
        self,
        survey: Survey,
        offer: Offer,
        level: Pass,
        positions: Sequence[int],
        held: Sequence[Holding | None],
    ) -> Counter[Repeat]:
        """Note where each record stands, and give the repeats that leaving records out does not answer."""
        if any(holding and holding.by_content for holding in set(held)):
            held = _with_copies_counted(survey, offer, held)
        standings, repeats, counts = dict[Holding | None, tuple[int, str]](), Counter[Repeat](), Counter(held)
        for holding, count in counts.items():
            standing = _NEW if holding is None else self._standing(offer, holding)
            if isinstance(standing, Repeat):
                repeats[standing] += count
            standings[holding] = _NEW if isinstance(standing, Repeat) else standing
        found, known = list(map(standings.__getitem__, held)), len(held) - counts[None]
        numbers, groups = level.batch.numbers, level.batch.groups
        if level is not self._context.current:
            numbers, groups = picked(numbers, positions), groups and picked(groups, positions)
        by_content, has_regrouped = offer.policy == "skip_unchanged", False
        if by_content and groups:
            has_regrouped = any(holding and holding.is_regrouped for holding in counts)
            if not offer.adds_up and (uneven := _unevenly_held(groups, held, counts)):
                # Under `replace` even a refusal of the whole group may have cleared it.
                is_replacing = self._group_parts(level) == "replace"
                bit = Standing.CHANGED if is_replacing else Standing.REGROUPED if offer.groups else 0
                found = [(was | bit * (at in uneven), run) for at, (was, run) in enumerate(found)]
                has_regrouped = True
        if by_content and level.batch.number == 1 and level.outer is None and known:
            self._journal.begin_counting_keys(offer.destination)
        survey.add(level.part.loop, offer.destination, by_content, numbers, groups, found, known)
        if groups:
            survey.note_groups(level.part.loop, self._group_parts(level), has_regrouped)
        return repeats

    def _standing(self, offer: Offer, holding: Holding) -> tuple[int, str] | Repeat:
        step, run, by_content = offer.destination.step, holding.run, offer.policy == "skip_unchanged"
        url = offer.destination.url
        if holding.doubted:
            return doubt_about(offer.destination, run, holding.doubted)
        if (offer.policy == "refuse" or holding.by_content) and not holding.is_named:
            return Repeat("content" if holding.by_content else offer.known_by, step, run)
        has_changed = by_content and not holding.is_unchanged
        if has_changed and (holding.is_missing or holding.is_newer):
            return Repeat("missing" if holding.is_missing else "newer", step, run)
        has_changed &= not holding.is_regrouped
        # Its whole group decides, once that has been seen. A reject file's groups say nothing.
        regrouped = Standing.REGROUPED if by_content and holding.is_regrouped and not offer.is_reload else 0
        is_refused = holding.refused_again if by_content else holding.refused_by
        if offer.known_by == "key" and is_refused and not has_changed:
            return Repeat("refused", step, holding.refused_by, "URL" if "***" in url else url)
        outcome = holding.followed and self._context.session.control.outcome_in(run, *holding.followed)
        if holding.is_unknown or outcome is Outcome.UNKNOWN:
            # A later write that was left unknown may not be as safe to repeat as this one.
            may_go = by_content and holding.is_unknown and self._call.safe_to_repeat
            return (Standing.CHANGED if may_go else Standing.UNKNOWN).value, run
        if has_changed:
            return Standing.CHANGED.value, ""
        if outcome not in (None, Outcome.ACCEPTED):
            return Standing.IN_PART.value | regrouped, run
        return Standing.HELD.value | regrouped, "" if by_content else run


def _whole_groups(level: Pass, positions: Sequence[int]) -> WholeGroups:
    batch, rules = level.batch, level.loop.rules()
    is_named = batch.key and not any(getattr(rules, name) for name in _OTHER_GROUPINGS)
    name = digest(repr([*map(key_text, batch.key or ())]).encode()).hex() if is_named else ""
    return WholeGroups([len(list(each)) for _, each in groupby(picked(batch.groups, positions))], name)


def _unevenly_held(
    groups: Sequence[int], held: Sequence[Holding | None], distinct: Collection[Holding | None]
) -> set[int]:
    """The positions of the records that seem unchanged, in groups whose last delivery was not all taken."""
    fates = {each: (each.run, each.refused_by) for each in distinct if each and each.is_unchanged}
    if len(set(fates.values())) < 2 and not any(refused_by for _, refused_by in fates.values()):
        return set()
    seen, uneven = dict[int, str](), set[int]()
    for group, each in zip(groups, held, strict=True):
        if each and each.is_unchanged and (each.refused_by or seen.setdefault(group, each.run) != each.run):
            uneven.add(group)
    return {at for at, group in enumerate(groups) if group in uneven and held[at] in fates}


def _with_copies_counted(
    survey: Survey, offer: Offer, held: Sequence[Holding | None]
) -> list[Holding | None]:
    """Of identical records, only as many are held as the named runs sent."""
    named = {
        at: holding for at, holding in enumerate(held) if holding and holding.is_named and holding.by_content
    }
    met = survey.count_copies(offer.destination.writer, picked(offer.contents or offer.records, list(named)))
    counted = list(held)
    for (at, holding), before in zip(named.items(), met, strict=True):
        if offer.is_sifted or before >= len(holding.copies):
            counted[at] = None
        elif len(holding.copies) > 1:
            run, is_unknown = holding.copies[before]
            followed = holding.followed if run == holding.run else None
            counted[at] = replace(holding, run=run, is_unknown=is_unknown, followed=followed)
    return counted


def _asked_by(level: Pass) -> Policy | None:
    for policy in _ASKED:
        if getattr(level.loop, policy):
            return policy
    return None


@lru_cache(maxsize=256)
def _salted_access(access: tuple[str, ...], salt: bytes) -> str:
    return salted(list(access), salt)


@lru_cache(maxsize=256)
def _key_scope(flow: str, step: str, destination: str) -> str:
    return sha256(f"{flow} {step.rpartition('/')[2]} {destination}".encode()).hexdigest()[:16]


def _streams(level: Pass) -> bool:
    return level.loop.stream
