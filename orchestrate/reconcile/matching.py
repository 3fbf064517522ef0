"""Going through the server's records once, and holding each against what was sent under its key."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain, compress
from typing import Any

import msgspec

from orchestrate.batching.collation import key_text, key_texts, loosely
from orchestrate.batching.columns import needs_of
from orchestrate.batching.rows import exact_sum
from orchestrate.batching.spill import SpillFile
from orchestrate.connectors.redaction import clipped
from orchestrate.data import Chunk, picked, to_json, to_text
from orchestrate.errors import FlowError, InputError, Place, Problem, counted
from orchestrate.ledger.entries import Members
from orchestrate.ledger.reconciled import NO_AMOUNTS, ONLY_KEYS, ControlTotal, Finding, Reconciled
from orchestrate.outcomes import ON_THE_SERVER
from orchestrate.reconcile.comparing import Comparison, Difference
from orchestrate.reconcile.correspondence import Asked, Correspondence
from orchestrate.reconcile.declared import Declared
from orchestrate.reconcile.load import Load, Shipment
from orchestrate.reconcile.reading import EMPTY, ServerRecords
from orchestrate.reconcile.replaced import left_out_later
from orchestrate.reconcile.sent import SentRecords
from orchestrate.reconcile.shapes import ShapeMatcher, split
from orchestrate.reconcile.trees import (
    FieldPath,
    as_list,
    at_path,
    key_at,
    leaves,
    shown,
    spelling_of,
    trees_in,
)
from orchestrate.reconcile.values import is_cleared

ABSENT, MATCHED, DIFFERENT, DOUBLED, PRESENT, AS_BEFORE, EITHER = range(7)  # What the server has for a slot.
_LONGEST_SHOWN = 500


def _spelled(value: Any) -> str:
    if type(value) is dict:
        text = ", ".join(f"{shown(path)}={_spelled(each)}" for path, each in leaves(value))
    else:
        text = "" if value is None else to_json(value).decode() if type(value) is list else to_text(value)
    return clipped(text, _LONGEST_SHOWN)


def _roughly(key: str) -> str:
    return loosely(key).removesuffix(".0").lstrip("0")


class Matcher:
    def __init__(self, load: Load, declared: Declared, asked: Asked, result: Reconciled) -> None:
        self._load, self._declared, self._asked, self.result = load, declared, asked, result
        self.findings = SpillFile()
        self._extra = SpillFile()  # For each chunk, the keys and amounts of the records that we did not send.
        self._adjustments: dict[str, Decimal] = defaultdict(Decimal)
        self._shapes: ShapeMatcher | None = None
        self.respelled: dict[int, str] = {}  # For an absent slot, an extra key that looks like its own.
        self._having: dict[FieldPath, set[int]] = defaultdict(set)  # The slots that have each rare field.
        self._never_there: Counter[FieldPath] = Counter()
        self._members: Callable[[int], Members | None] = lru_cache(maxsize=64)(self._members_of)
        self._shipments = {id(each): each for each in load.shipments}

    def take(self, server: ServerRecords) -> None:
        """Compare all the server's records, and conclude."""
        self._server, source = server, server.source
        is_markup = source.format in ("xml", "json", "jsonl")
        needs = needs_of([self._asked.key], server.scope, self._load.loop, markup=is_markup, records=False)
        chunks = filter(len, source.chunks(needs))
        if (first := next(chunks, None)) is None:
            raise InputError(EMPTY, source.name, code="empty_read_back")
        self._prepare(first)
        for chunk in chain([first], chunks):
            self._compare(chunk)
        self.result.warnings += source.notes
        if server.stated is not None and server.stated > self.result.read_back:
            cause = f"it says that there are {server.stated:,} records, and holds {self.result.read_back:,}"
            fix = "Export them all, or declare the call with its `paging` under the flow's read_back."
            raise InputError(
                f"the read-back is incomplete: {cause}. {fix}", source.name, code="incomplete_read"
            )
        self._conclude()

    def present(self) -> dict[tuple[str, str], list[int]]:
        """By run and write, the positions of the records that the server has."""
        found: dict[tuple[str, str], list[int]] = defaultdict(list)
        for slot in compress(range(len(self.states)), self.states):
            (journal, write, _), at = self.sent.whence(slot)
            found[journal.run.id, write.address] += range(write.count) if self.sent.is_document else [at]
        return found

    def _prepare(self, chunk: Chunk) -> None:
        """Gather what was sent, in the form that the server's first records call for."""
        self._refuse_invalid(chunk)
        self._sides = sides = Correspondence(self._load, self._declared, self._asked, self._server, chunk)
        self._pairing, self.sent = sides.pairing, SentRecords(sides.is_document)
        self._group_parts = "add" if sides.is_document else self._load.group_parts
        self._replaced = left_out_later(self._load) if self._group_parts == "replace" else {}
        for shipment in self._load.shipments:
            self.sent.add(shipment, sides.sent_keys, self._replaced.get(id(shipment), ()))
        self._refuse_twins()
        self.states = bytearray(len(self.sent))
        if sides.is_document and any(each.write.count > 1 for each in self._load.shipments):
            self.result.unit = "document"
        theirs, (ours, *others) = spelling_of(chunk, self._server.source.layout), self.sent.spellings
        if theirs and theirs.format == ours.format == "xml" and not (others or self._pairing.is_journal):
            self._shapes = ShapeMatcher(self._pairing, ours, theirs, sides.key_path)

    def _refuse_twins(self) -> None:
        twins = self.sent.twins
        for key in (key for key, slot in self.sent.slots.items() if slot in twins) if twins else ():
            cause = f'The load sent several records under the key "{key}", so it cannot tell them apart.'
            raise FlowError(f"{cause} Give --key a field that is unique.", code="no_key")

    def _refuse_invalid(self, chunk: Chunk) -> None:
        for at, cause in chunk.invalid.items():
            place = Place(chunk.file or self._server.source.name, chunk.lines[at])
            raise InputError(f"the read-back is incomplete, as this record cannot be read: {cause}", place)

    def _compare(self, chunk: Chunk) -> None:
        self._refuse_invalid(chunk)
        if chunk.dropped:
            chunk = chunk.take([at for at in range(len(chunk)) if at not in chunk.dropped])
        self.result.read_back += len(chunk)
        layout, pairing = self._server.source.layout, self._pairing
        if self._shapes and spelling_of(chunk, layout) == self._shapes.theirs:
            keys, held = self._less_plain_matches(chunk, self._shapes)
        else:
            held = trees_in(chunk, layout)
            keys = self._sides.server_keys(chunk, held)
        found = list(map(self.sent.slots.get, keys))
        if None in found:
            strangers = (at for at, slot in enumerate(found) if slot is None)
            extra = [(keys[at], self._sides.amounts_in(held[at], 1)) for at in strangers]
            self._extra.extend([msgspec.json.encode(extra)])
            known = [at for at, slot in enumerate(found) if slot is not None]
            found, keys, held = picked(found, known), picked(keys, known), picked(held, known)
        slots: Any = found
        states, is_plain = self.states, not (pairing.ours or pairing.theirs or pairing.has_pairs)
        pairing.spellings.ours.look_at(sent := list(self.sent.trees(slots)))
        pairing.spellings.theirs.look_at(held)
        for slot, key, ours, theirs in zip(slots, keys, sent, held, strict=True):
            is_alike = is_plain and type(ours) is type(theirs) is dict and ours.items() <= theirs.items()
            if is_alike and not states[slot] and slot not in self.sent.before:
                states[slot] = MATCHED
            else:
                self._compare_one(slot, key, ours, theirs)

    def _less_plain_matches(self, chunk: Chunk, shapes: ShapeMatcher) -> tuple[list[str], list[Any]]:
        """Mark the XML records that match by their shapes, and give the keys and trees of the others."""
        markup, sides, states = chunk.markup(), self._sides, self.states
        theirs = split(markup, are_theirs=True)
        outlines = [b"<".join(parts[1::2]) for parts in theirs]
        if sides.key:
            keys = sides.server_keys(chunk, [])
        else:
            plain = list(map(shapes.key_of, outlines, theirs))
            parsed = iter(shapes.theirs.trees([markup[at] for at, key in enumerate(plain) if key is None]))
            keys = key_texts([key or key_at(next(parsed), sides.key_path) for key in plain])
        slots = list(map(self.sent.slots.get, keys))
        known = [slot for slot in slots if slot is not None]
        ours, others = iter(split(self.sent.contents(known), are_theirs=False)), []
        for at, slot in enumerate(slots):
            is_alike = slot is not None and shapes.match(next(ours), theirs[at], outlines[at])
            if is_alike and slot is not None and not states[slot] and slot not in self.sent.before:
                states[slot] = MATCHED
            else:
                others.append(at)
        if len(slots) - len(others) < len(known) / 3:  # Most are parsed after all.
            self._shapes = None
        return picked(keys, others), shapes.theirs.trees(picked(markup, others))

    def _adjust(self, ours: Any, theirs: Any) -> None:
        """The server's totals are ours, less what it lacks and plus what it has instead."""
        lost = self._sides.amounts_in(ours, 0)
        for name, amount in self._sides.amounts_in(theirs, 1).items():
            self._adjustments[name] = exact_sum((self._adjustments[name], amount, lost[name].copy_negate()))

    def _compare_one(self, slot: int, key: str, ours: Any, theirs: Any) -> None:
        sent = self.sent
        if self.states[slot]:
            if slot in sent.unknown and self.states[slot] == MATCHED:
                sent.count_as_delivered(slot)
            self.states[slot] = DOUBLED
            self._adjust(None, theirs)
            self._find("different", key, slot, note="the server has more than one record under this key")
            return
        if ours is None:
            self.states[slot] = PRESENT
            return
        comparison = Comparison(self._pairing, theirs)
        differences = comparison.differences(ours)
        for path in comparison.rare:
            self._having[path].add(slot)
        if not differences:
            # An update whose outcome is unknown is not proved by fields that it did not change.
            earlier = sent.tree(sent.before[slot]) if slot in sent.before else ours
            may_be_earlier = earlier != ours and self._lacks_what_changed(comparison, earlier)
            self.states[slot] = EITHER if may_be_earlier else MATCHED
            return
        self.states[slot], kind = DIFFERENT, "different"
        if slot in sent.before:  # Its last write is unknown, and the one before may be what the server has.
            ours = sent.tree(sent.before[slot])
            if ours is None or not comparison.differences(ours):
                self.states[slot] = AS_BEFORE
                return
        elif slot in sent.unknown:
            kind = "unknown"
        if kind == "different":
            self._adjust(ours, theirs)
        self._never_there.update({each.path for each in differences if each.held is None})
        for each in differences:
            self._find(kind, key, slot, each, each.note)

    def _lacks_what_changed(self, comparison: Comparison, earlier: Any) -> bool:
        if earlier is None:  # Purged, so any field that is not compared may have changed.
            return self._pairing.lacks_fields and bool(self._pairing.not_compared)
        return self._pairing.lacks_fields and not comparison.differences(earlier)

    def _members_of(self, shipment: int) -> Members | None:
        found = self._shipments[shipment]
        return found.journal.members_in(found.write)

    def _find(self, kind: Any, key: str, slot: int, what: Difference | None = None, note: str = "") -> None:
        shipment, at = self.sent.whence(slot)
        finding, members = Finding(kind, key, run=shipment.run.id, note=note), self._members(id(shipment))
        if what is not None:
            finding.field, finding.sent, finding.server = (
                shown(what.path),
                _spelled(what.sent),
                _spelled(what.held),
            )
            finding.column = self._declared.column_of(self._pairing.ours + what.path)
            if not (finding.column or self._declared.has_template) and type(what.sent) is not dict:
                finding.column = shown(what.path)
            if what.part and self.sent.is_document:
                lines = at_path(self.sent.tree(slot), self._pairing.ours + what.part[0])
                at = what.part[1] if len(as_list(lines)) == shipment.write.count else at
        if outer := shipment.handed_on():
            finding.source, finding.line = outer[0].source_of(outer[1].numbers[at]), outer[1].lines[at]
        elif members:
            finding.source, finding.line = shipment.loop.source_of(members.numbers[at]), members.lines[at]
        self.findings.extend([msgspec.json.encode(finding)])

    def _conclude(self) -> None:
        result, sent, states = self.result, self.sent, self.states
        if not any(states):
            ours, theirs = next(iter(sent.slots)), next(self._extra_records())[0][0]
            cause = f'the read-back has no key in common with the load. One was sent as "{ours}", and one'
            fix = f'was read back as "{theirs}". Check --key, and the server.'
            raise InputError(f"{cause} {fix}", self._server.source.name, code="no_common_key")
        self._find_respelled()
        self._find_rare_fields_lost()
        odd = (states[slot] != MATCHED or slot in sent.unknown for slot in sent.slots.values())
        counts: Counter[str] = Counter()
        for key, slot in compress(sent.slots.items(), odd):
            counts.update(["odd", *self._outcomes_of(key, slot)])
        result.matched = len(sent.slots) - counts.pop("odd", 0)
        for name, count in counts.items():
            setattr(result, name, getattr(result, name) + count)
        result.sent = result.matched + result.missing + result.different + result.purged
        extra = self._conclude_extra()
        for name, total in sent.totals.items():
            result.totals.append(ControlTotal(name, total))
            if name in self._sides.amounts:
                result.totals[-1].server = exact_sum([total, self._adjustments[name]])
                result.totals[-1].extra = extra[name]
        result.not_compared = sorted(set(map(shown, self._pairing.fields_not_compared())))
        result.findings = len(self.findings)
        result.warnings += self._warnings()

    def _find_rare_fields_lost(self) -> None:
        """A field that the read-back seemed not to give is due in every record, once one has shown it."""
        pairing, sent = self._pairing, self.sent
        paths = sorted(self._having.keys() & pairing.not_compared.keys())
        for key, slot in sent.slots.items() if paths else ():
            if self.states[slot] not in (MATCHED, DIFFERENT):
                continue
            record = at_path(sent.tree(slot), pairing.ours)
            for path in paths:
                if slot not in self._having[path] and not is_cleared(value := at_path(record, path)):
                    self.states[slot] = DIFFERENT
                    is_unknown = slot in sent.unknown and slot not in sent.before
                    self._find(
                        "unknown" if is_unknown else "different", key, slot, Difference(path, value, None)
                    )
        for path in paths:
            del pairing.not_compared[path]

    def _find_respelled(self) -> None:
        """A server or a spreadsheet may change a key's case, its blanks or its leading zeros."""
        if len(self._extra) and ABSENT in self.states:
            absent = {_roughly(key): slot for key, slot in self.sent.slots.items() if not self.states[slot]}
            keys = (key for records in self._extra_records() for key, _ in records if key)
            self.respelled = {absent[rough]: key for key in keys if (rough := _roughly(key)) in absent}

    def _outcomes_of(self, key: str, slot: int) -> Iterator[str]:
        """The counts to which a record adds, if it is not simply matched."""
        state, sent = self.states[slot], self.sent
        is_delivered = slot not in sent.unknown or slot in sent.before
        but = f'it has "{self.respelled[slot]}", which may be this one' if slot in self.respelled else ""
        if state == MATCHED:
            sent.count_as_delivered(slot)
            yield from ("matched", "unknown_found")
        elif state == DOUBLED or (state == DIFFERENT and is_delivered):
            yield "different"
        elif state == ABSENT and is_delivered:
            self._adjust(sent.tree(sent.before.get(slot, slot)), None)
            self._find("missing", key, slot, note=but.replace("it", "the server", 1))
            yield "missing"
        elif state == PRESENT:
            yield "purged"
        elif state == DIFFERENT:
            yield "unknown_different"
        elif state == EITHER:
            self._find("unknown", key, slot, note="the read-back lacks the fields that this write changed")
            yield "unknown_undecided"
        else:
            has = "has it as it was before" if state == AS_BEFORE else "does not have it"
            self._find("unknown", key, slot, note=f"the server {has}" + (but and f", but {but}"))
            yield "unknown_absent"

    def _extra_records(self) -> Iterator[list[tuple[str, dict[str, Decimal]]]]:
        return map(msgspec.json.Decoder(list[tuple[str, dict[str, Decimal]]]).decode, self._extra)

    def _keys_among(self, wanted: set[str], shipments: Sequence[Shipment], are_held: bool) -> set[str]:
        """Those of the keys that these writes carried or, with `are_held`, may have left on the server."""
        found = set()
        for each in shipments if wanted else ():
            groups = each.entry.key if self.sent.is_document else None
            for at, key in enumerate(map(key_text, groups) if groups else each.keys()):
                if key in wanted and (not are_held or each.write.outcome_of(at) in ON_THE_SERVER):
                    found.add(key)
        return found

    def _conclude_extra(self) -> dict[str, Decimal]:
        """Set apart the records that other loads delivered, and add up the amounts of the rest."""
        keys = {key for records in self._extra_records() for key, _ in records}
        elsewhere = self._keys_among(keys, self._load.others, are_held=True)
        refused = self._keys_among(keys, self._load.every, are_held=False)
        replaced = {key for each in self._replaced.values() for key in each.values()}
        totals = dict.fromkeys(self._sides.amounts, Decimal(0))
        notes = self._notes_on(keys - elsewhere - replaced, refused)
        notes |= dict.fromkeys(replaced, "its group was sent again without it")
        for records in self._extra_records():
            extra = [(key, amounts) for key, amounts in records if key not in elsewhere]
            self.result.extra += len(extra)
            self.result.of_other_loads += len(records) - len(extra)
            found = (Finding("extra", key, note=notes.get(key, "")) for key, _ in extra)
            self.findings.extend(list(map(msgspec.json.encode, found)))
            totals = {name: exact_sum([totals[name], *(each[name] for _, each in extra)]) for name in totals}
        return totals

    def _notes_on(self, extra: set[str], refused: set[str]) -> dict[str, str]:
        """What marks some extra records out as this load's own, though the ledger does not say so."""
        by_look = {_roughly(key): key for key in extra - refused if key}
        ours = self.sent.slots if by_look else ()
        notes = {
            by_look[rough]: f'its key looks like "{key}"'
            for key in ours
            if (rough := _roughly(key)) in by_look
        }
        if notes:
            cause = f"{counted(len(notes), 'extra record')} may be this load's, with the key respelled."
            fix = "Their twins are not let through again. If the server respells keys, undo that in --key."
            self.result.warnings.append(Problem("respelled_key", f"{cause} {fix}"))
        if refused := refused & extra:
            cause = f"The server has {counted(len(refused), 'record')} that this load did not deliver, as"
            fix = "Look there first: a retry, a resume or the reject file would send those again."
            self.result.warnings.append(
                Problem("not_delivered_but_there", f'{cause} "{min(refused)}". {fix}')
            )
        return (
            notes
            | dict.fromkeys(refused, "the ledger has it as rejected or not sent")
            | {"": "it has no key"}
        )

    def _count_missing_from_groups(self) -> int:
        left_out, sent = left_out_later(self._load), self.sent
        absent = (sent.whence(slot) for slot in sent.slots.values() if self.states[slot] == ABSENT)
        return sum(at in left_out.get(id(shipment), ()) for shipment, at in absent)

    def _warnings(self) -> Iterator[Problem]:
        result, pairing = self.result, self._pairing
        if purged := [run.id for run in self._load.runs if run.purged]:
            later = f", with {counted(len(purged) - 1, 'later run')}" if purged[1:] else ""
            cause = f"Run {purged[0]} is purged{later}: its fields and amounts can no longer be compared."
            yield Problem(
                "purged", f"{cause} Only its keys were, and {result.purged:,} of them are on the server."
            )
        if result.missing and not self._group_parts and (count := self._count_missing_from_groups()):
            cause = f"A later run left {counted(count, 'missing record')} out of a group that it sent whole."
            fix = "If the server replaces a group, give the loop `group_parts: replace`, and run it."
            yield Problem("left_out_of_group", f"{cause} {fix}")
        for name in pairing.unused([*self._asked.fields, *self._asked.ignored]):
            yield Problem("no_such_field", f'read_back names the field "{name}", which was not sent.')
        if self._sides.has_only_keys:
            fix = "Pair them under `fields` in read_back."
            yield Problem(
                ONLY_KEYS, f"The read-back has none of the fields that were sent, but the key. {fix}"
            )
        elif self._pairing.lacks_fields:
            for name in self._sides.unpaired_amounts:
                fix = "If the server has it under another name, pair it under `fields` in read_back."
                yield Problem(
                    NO_AMOUNTS, f"The read-back lacks {name}, so those amounts are not proved. {fix}"
                )
        if self._sides.has_only_sources:
            cause = "Version 0.1.0 did not keep these requests, so their source's records were compared."
            yield Problem("only_sources", cause)
        compared = result.matched + result.different
        for path, count in self._never_there.items():
            if count == compared > 1:
                fix = "If it has another name or is never returned, give read_back `fields` or `ignore`."
                yield Problem("field_never_there", f"No record on the server has {shown(path)}. {fix}")
