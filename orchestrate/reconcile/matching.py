"""Going through the server's records once, and holding each against what was sent under its key."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain, compress, islice
from typing import Any

import msgspec

from orchestrate.batching.collation import key_text, key_texts
from orchestrate.batching.columns import needs_of
from orchestrate.batching.rows import exact_sum
from orchestrate.batching.spill import SpillFile
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.read_back import JOURNAL_ID
from orchestrate.data import Chunk, picked, to_json, to_text
from orchestrate.errors import EvaluationError, FlowError, InputError, MissingValue, Place, Problem, counted
from orchestrate.expressions import Expression
from orchestrate.ledger.entries import ON_THE_SERVER, Members
from orchestrate.ledger.reconciled import ControlTotal, Finding, Reconciled
from orchestrate.reconcile.comparing import Comparison, Difference
from orchestrate.reconcile.declared import Declared
from orchestrate.reconcile.load import Load, Shipment
from orchestrate.reconcile.pairing import Pairing, Sides, paths_in
from orchestrate.reconcile.reading import ServerRecords
from orchestrate.reconcile.sent import PURGED, Contents, SentRecords, contents_in
from orchestrate.reconcile.trees import TEXT, FieldPath, as_list, at_path, leaves, shown, trees_in
from orchestrate.reconcile.values import number_in

ABSENT, MATCHED, DIFFERENT, DOUBLED, PRESENT, AS_BEFORE = range(6)  # What the server has for a slot.
_SAMPLE = 200
_LONGEST_SHOWN = 500


def _spelled(value: Any) -> str:
    if type(value) is dict:
        text = ", ".join(f"{shown(path)}={_spelled(each)}" for path, each in leaves(value))
    else:
        text = "" if value is None else to_json(value).decode() if type(value) is list else to_text(value)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"


def _key_at(tree: Any, path: FieldPath) -> str:
    value = next(iter(as_list(at_path(tree, path))), "")
    return key_text(value.get(TEXT, "") if type(value) is dict else value)


def _numbers_at(tree: Any, path: FieldPath) -> list[Decimal]:
    return list(filter(None, (number_in(value) for _, value in leaves(at_path(tree, path)))))


class Matcher:
    def __init__(
        self,
        load: Load,
        declared: Declared,
        key: Expression | None,
        fields: Mapping[FieldPath, FieldPath],
        ignored: Sequence[FieldPath],
        result: Reconciled,
    ) -> None:
        self._load, self._declared, self._key, self.result = load, declared, key, result
        self._fields, self._ignored = fields, ignored
        self.findings = SpillFile()
        self._extra: list[tuple[str, dict[str, Decimal]]] = []
        self._key_path: FieldPath = ()
        self._amounts: dict[str, tuple[FieldPath, FieldPath]] = {}  # Each total's path on both sides.
        self._adjustments: dict[str, list[Decimal]] = {}
        self._never_there: Counter[FieldPath] = Counter()
        self._members: Callable[[int], Members | None] = lru_cache(maxsize=64)(self._members_of)
        self._shipments = {id(each): each for each in load.shipments}

    def take(self, server: ServerRecords) -> None:
        """Compare all the server's records, and conclude."""
        self._server, source = server, server.source
        is_markup = source.format in ("xml", "json", "jsonl")
        needs = needs_of([self._key], server.scope, self._load.loop, markup=is_markup, records=False)
        empty = "the read-back is empty, which proves nothing. Check the query, its dates and --items."
        try:
            chunks = filter(len, source.chunks(needs))
            first = next(chunks, None)
        except InputError as error:
            if error.code != "no_match":
                raise
            raise InputError(f"{empty} ({error})", source.name, code="empty_read_back") from None
        if first is None:
            raise InputError(empty, source.name, code="empty_read_back")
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

    def _sample(self, is_document: bool) -> tuple[list[Any], list[Contents]]:
        kept = (each for each in self._load.shipments if not each.run.purged)
        trees: list[Any] = []
        found = []
        for shipment in islice(kept, 20):
            found.append(contents := contents_in(shipment, is_document))
            trees += contents.spelling.trees(contents.contents[:_SAMPLE])
            if len(trees) >= _SAMPLE or (is_document and shipment.write.count > _SAMPLE):
                break
        return trees, found

    def _paired(
        self, held: list[Any], chunk: Chunk, is_document: bool
    ) -> tuple[Pairing, list[Any], list[Contents]]:
        trees, found = self._sample(is_document)
        is_xml = any(each.spelling.format == "xml" for each in found)
        marked = (each.spelling.namespaces + each.contents[0][:2000] for each in found)
        is_workday = any(NAMESPACE.encode() in start for start in marked) or not found
        sides = Sides(trees, held, is_xml, chunk.format == "xml", is_workday)
        pairing = Pairing(sides, self._fields, self._ignored)
        pairing.is_all_json = chunk.format in ("json", "jsonl") and all(
            e.spelling.format == "json" for e in found
        )
        return pairing, trees, found

    def _prepare(self, chunk: Chunk) -> None:
        """Work out from the first records how the two sides correspond, and gather what was sent."""
        self._refuse_invalid(chunk)
        held = trees_in(chunk, self._server.source.layout)[:_SAMPLE]
        pairing, trees, found = self._paired(held, chunk, is_document=False)
        batch = next(filter(None, map(Shipment.batch, self._load.shipments)), None)
        is_document = batch is None and pairing.is_journal
        if batch and batch.format in ("xml", "json") and re.search(rb"\w", batch.header):
            whole = self._paired(held, chunk, is_document=True)
            if is_document := whole[0].shared > pairing.shared:
                pairing, trees, found = whole
        self._pairing, columns = pairing, self._declared.column_of
        is_table = chunk.format not in ("xml", "json", "jsonl", "values")
        if is_table or (not pairing.shared and trees):
            pairing.lacks_fields = True
            pairing.pair_columns(
                {path: columns(pairing.ours + path) for path in paths_in(trees, pairing.ours)}
            )
        if any(each.spelling.format == "xml" for each in found):
            pairing.schema = self._declared.schema_of(pairing.ours)
        self._find_amounts(trees, found)
        self.sent = SentRecords(is_document)
        keys_of = self._find_key(chunk, held, trees, found)
        for shipment in self._load.shipments:
            self.sent.add(shipment, keys_of)
        self._refuse_twins()
        self.states = bytearray(len(self.sent))
        self._is_plain = not (pairing.ours or pairing.theirs or self._fields)
        self.result.unit = (
            "document" if is_document and any(e.write.count > 1 for e in self._load.shipments) else "record"
        )

    def _refuse_twins(self) -> None:
        for key in (
            (key for key, slot in self.sent.slots.items() if slot in self.sent.twins)
            if self.sent.twins
            else ()
        ):
            cause = f'The load sent several records under the key "{key}", so it cannot tell them apart.'
            raise FlowError(f"{cause} Give --key a field that is unique.", code="no_key")

    def _find_amounts(self, trees: list[Any], found: list[Contents]) -> None:
        """Find the field that holds each total's amounts, so that the server's can be added up too."""
        pairing = self._pairing
        for name in found[0].amounts if found else ():
            per_write = (each.amounts.get(name, []) for each in found)
            is_whole = len(found[0].contents) < len(found[0].amounts[name])
            amounts = [
                amount for each in per_write for amount in (each if is_whole else each[:_SAMPLE]) if amount
            ]
            for path in sorted(paths_in(trees, pairing.ours)) if amounts else ():
                places = pairing.places_of(path) if self._holds(trees, pairing.ours + path, amounts) else []
                if places and name not in self._amounts:
                    self._amounts[name], self._adjustments[name] = (pairing.ours + path, places[0]), []
                    pairing.amounts.add(path)

    @staticmethod
    def _holds(trees: list[Any], path: FieldPath, amounts: list[Decimal]) -> bool:
        return [number for tree in trees for number in _numbers_at(tree, path)] == amounts

    def _find_key(
        self, chunk: Chunk, held: list[Any], trees: list[Any], found: list[Contents]
    ) -> Callable[[Contents], Sequence[str]]:
        """Settle where the server's records have their key, and give what reads ours."""
        pairing = self._pairing
        paths = sorted(paths_in(trees, pairing.ours), key=lambda path: (len(path), path))
        keys = [key for each in found for key in each.keys[:_SAMPLE]]
        own: FieldPath | None = None
        if pairing.is_journal and JOURNAL_ID in paths and not self._key:
            own, self._key_path = pairing.ours + JOURNAL_ID, pairing.places_of(JOURNAL_ID)[0]
        elif found and not keys:
            own = self._own_key(chunk, held, paths)
        elif not self._key:
            holding = (
                path for path in paths if [_key_at(tree, pairing.ours + path) for tree in trees] == keys
            )
            places = [place for path in holding for place in pairing.places_of(path)]
            self._key_path = next(iter(places), ())
            if not places:
                self._guess_key(chunk, held)

        def keys_of(contents: Contents) -> Sequence[str]:
            if own is not None and contents.spelling is not PURGED:
                return [_key_at(tree, own) for tree in contents.spelling.trees(contents.contents)]
            if not contents.keys:
                cause = (
                    "The load is purged and had no `key`, so none of its records can be compared any more."
                )
                raise FlowError(cause, code="purged")
            return contents.keys

        return keys_of

    def _own_key(self, chunk: Chunk, held: list[Any], paths: list[FieldPath]) -> FieldPath:
        """For a load with no key: the field that was sent, and that --key reads on the server."""
        if self._key:
            keys = self._keys(chunk, [])[:_SAMPLE]
            for path in paths:
                if any(
                    [_key_at(tree, place) for tree in held] == keys for place in self._pairing.places_of(path)
                ):
                    return self._pairing.ours + path
        fix = "Give --key a field that was sent and that identifies a record, such as --key item.id."
        raise FlowError(
            f"The load has no `key` by which to find its records on the server. {fix}", code="no_key"
        )

    def _guess_key(self, chunk: Chunk, held: list[Any]) -> None:
        """The loop's own expression may fit the server's records. Else one of their ids may be the key."""
        if key := self._declared.key:
            values = key.evaluate_chunk(chunk, self._server.scope, self._load.loop)
            if not all(isinstance(value, EvaluationError) for value in values):
                self._key = key
                return
        is_document = self.sent.is_document
        ours = {
            key for each in islice(self._load.shipments, 1000) for key in contents_in(each, is_document).keys
        }
        ids = sorted((path for path in paths_in(held) if path and path[-1].startswith("ID[")), key=len)
        for path in ids:
            if len(path) <= 3 and not ours.isdisjoint(_key_at(tree, path) for tree in held):
                self._key_path = path
                return
        names = ", ".join(sorted({shown(path) for path in paths_in(held, self._pairing.theirs)})[:8])
        cause = (
            "the read-back has no key in common with the load, since no field of it is known to hold the key."
        )
        fix = f"Name that with --key, as in --key item.id. Its fields include {names}."
        raise InputError(f"{cause} {fix}", self._server.source.name, code="no_common_key")

    def _refuse_invalid(self, chunk: Chunk) -> None:
        for at, cause in chunk.invalid.items():
            place = Place(chunk.file or self._server.source.name, chunk.lines[at])
            raise InputError(f"the read-back is incomplete, as this record cannot be read: {cause}", place)

    def _keys(self, chunk: Chunk, trees: list[Any]) -> list[str]:
        """A record that lacks its key has the empty one."""
        if self._key is None:
            if len(self._key_path) == 1 and set(map(type, trees)) == {dict}:
                values = [tree.get(self._key_path[0]) for tree in trees]
                if set(map(type, values)) <= {str, int}:
                    return key_texts(values)
            return [_key_at(tree, self._key_path) for tree in trees]
        values = self._key.evaluate_chunk(chunk, self._server.scope, self._load.loop)
        if set(map(type, values)) != {str}:
            errors = [value for value in values if isinstance(value, EvaluationError)]
            for error in errors:
                if not isinstance(error, MissingValue) or (
                    len(errors) == len(values) and not self.result.read_back
                ):
                    raise InputError(
                        f"the key cannot be read from the server's records: {error}", code="no_key"
                    )
            values = ["" if isinstance(value, EvaluationError) else value for value in values]
        return key_texts(values)

    def _compare(self, chunk: Chunk) -> None:
        self._refuse_invalid(chunk)
        if chunk.dropped:
            chunk = chunk.take([at for at in range(len(chunk)) if at not in chunk.dropped])
        held = trees_in(chunk, self._server.source.layout)
        keys = self._keys(chunk, held)
        self.result.read_back += len(keys)
        found = list(map(self.sent.slots.get, keys))
        if None in found:
            for at in (at for at, slot in enumerate(found) if slot is None):
                self._extra.append((keys[at], self._amounts_of(held[at], 1)))
            known = [at for at, slot in enumerate(found) if slot is not None]
            found, keys, held = picked(found, known), picked(keys, known), picked(held, known)
        slots: Any = found
        states, is_plain = self.states, self._is_plain
        for slot, key, ours, theirs in zip(slots, keys, self.sent.trees(slots), held, strict=True):
            is_alike = is_plain and type(ours) is type(theirs) is dict and ours.items() <= theirs.items()
            if is_alike and not states[slot]:
                states[slot] = MATCHED
            else:
                self._compare_one(slot, key, ours, theirs)

    def _amounts_of(self, tree: Any, side: int) -> dict[str, Decimal]:
        return {name: exact_sum(_numbers_at(tree, paths[side])) for name, paths in self._amounts.items()}

    def _adjust(self, ours: Any, theirs: Any) -> None:
        """The server's totals are ours, less what it lacks and plus what it has instead."""
        for name, amount in self._amounts_of(theirs, 1).items():
            so_far = self._adjustments[name]
            so_far[:] = [exact_sum((*so_far, amount, self._amounts_of(ours, 0)[name].copy_negate()))]

    def _compare_one(self, slot: int, key: str, ours: Any, theirs: Any) -> None:
        sent = self.sent
        if self.states[slot]:
            self.states[slot] = DOUBLED
            self._adjust(None, theirs)
            self._find("different", key, slot, note="the server has more than one record under this key")
            return
        if ours is None:
            self.states[slot] = PRESENT
            return
        comparison = Comparison(self._pairing, theirs)
        if not (differences := comparison.differences(ours)):
            self.states[slot] = MATCHED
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
        if members:
            finding.source, finding.line = shipment.loop.source_of(members.numbers[at]), members.lines[at]
        self.findings.extend([msgspec.json.encode(finding)])

    def _conclude(self) -> None:
        result, sent, states = self.result, self.sent, self.states
        if not any(states):
            ours, theirs = next(iter(sent.slots)), self._extra[0][0]
            cause = (
                f'the read-back has no key in common with the load. One was sent as "{ours}", and one of its'
            )
            fix = f'{counted(result.read_back, "record")} has "{theirs}". Check --key, and the server.'
            raise InputError(f"{cause} {fix}", self._server.source.name, code="no_common_key")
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
            if name in self._amounts:
                result.totals[-1].server = exact_sum([total, *self._adjustments[name]])
                result.totals[-1].extra = exact_sum(amounts[name] for amounts in extra)
        result.not_compared = sorted({shown(path) for path in self._pairing.not_compared})
        result.findings = len(self.findings)
        result.warnings += self._warnings()

    def _outcomes_of(self, key: str, slot: int) -> Iterator[str]:
        """The counts to which a record adds, if it is not simply matched."""
        state, sent = self.states[slot], self.sent
        is_delivered = slot not in sent.unknown or slot in sent.before
        if state == MATCHED:
            sent.count_as_delivered(slot)
            yield from ("matched", "unknown_found")
        elif state == DOUBLED or (state == DIFFERENT and is_delivered):
            yield "different"
        elif state == ABSENT and is_delivered:
            self._adjust(sent.tree(sent.before.get(slot, slot)), None)
            self._find("missing", key, slot)
            yield "missing"
        elif state == PRESENT:
            yield "purged"
        elif state == DIFFERENT:
            yield "unknown_different"
        else:
            has = "has it as it was before" if state == AS_BEFORE else "does not have it"
            self._find("unknown", key, slot, note=f"the server {has}")
            yield "unknown_absent"

    def _conclude_extra(self) -> list[dict[str, Decimal]]:
        """Set apart the records that other loads delivered, and give the amounts of the rest."""
        keys = {key for key, _ in self._extra}
        elsewhere: set[str] = set()
        refused: set[str] = set()
        for shipments, found in ((self._load.others, elsewhere), (self._load.every, refused)) if keys else ():
            for each in shipments:
                its = each.keys()
                if self.sent.is_document:
                    its = [key_text(part) for part in each.entry.key or ()] or its
                for at, key in enumerate(its):
                    if key in keys and (found is refused or each.write.outcome_of(at) in ON_THE_SERVER):
                        found.add(key)
        extra = [(key, amounts) for key, amounts in self._extra if key not in elsewhere]
        self.result.extra, self.result.of_other_loads = len(extra), len(self._extra) - len(extra)
        note = "the ledger has it as rejected or not sent"
        self.findings.extend(
            [msgspec.json.encode(Finding("extra", key, note=note * (key in refused))) for key, _ in extra]
        )
        return [amounts for _, amounts in extra]

    def _warnings(self) -> Iterator[Problem]:
        result, pairing = self.result, self._pairing
        if purged := [run.id for run in self._load.runs if run.purged]:
            cause = f"Run {', '.join(purged)} is purged: its fields and amounts can no longer be compared."
            yield Problem(
                "purged", f"{cause} Only its keys were, and {result.purged:,} of them are on the server."
            )
        for name in pairing.unused([*self._fields, *self._ignored]):
            yield Problem("no_such_field", f'read_back names the field "{name}", which was not sent.')
        compared = result.matched + result.different
        for path, count in self._never_there.items():
            if count == compared > 1:
                fix = "If it has another name or is never returned, give read_back `fields` or `ignore`."
                yield Problem("field_never_there", f"No record on the server has {shown(path)}. {fix}")
