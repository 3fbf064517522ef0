"""What is done to each record: map, filter, key, template. It needs no other chunk, so a worker can do it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, compress
from operator import not_
from types import GeneratorType
from typing import Any, NamedTuple

from orchestrate.batching import rows as column
from orchestrate.batching.collation import comparables, key_text, key_texts, sort_values
from orchestrate.batching.columns import Convert, Faults, Selection, collector_paused, converted, needs_of
from orchestrate.batching.fold import WATCHER, Folding
from orchestrate.batching.for_passes import Keeping
from orchestrate.batching.preparing import Prepared, Preparer
from orchestrate.batching.rows import Rows, for_travel, from_travel
from orchestrate.batching.rules import Batching, Selecting
from orchestrate.batching.tally import Cause
from orchestrate.data import (
    Chunk,
    Needs,
    Source,
    ValuesChunk,
    as_record,
    picked,
    to_numbers,
)
from orchestrate.errors import EvaluationError
from orchestrate.expressions import Expression, Scope, TextTemplate, usage_of
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.numbers import has_decimal_comma
from orchestrate.expressions.stateless import has_no_order
from orchestrate.expressions.values import as_number

FILTERED = Cause("filtered", "filtered", "by the filter", "Change the filter if they should be included.")
LEADING = Cause(
    "dropped", "leading_dropped", "before the first break", "Turn drop_leading off to batch them too."
)
GROUP_KEY = "group key:"  # A column for each part of the key, until the groups are numbered.


def _readings(rules: Selecting, scope: Scope) -> Iterator[tuple[str, Expression, Convert, str]]:
    """Each column: its name, its expression, its conversion and what messages call it."""
    amounts = to_numbers if scope.conventions else partial(_each_number, scope)
    in_order = sort_values if scope.conventions else comparables
    if rules.key:
        yield column.KEY, rules.key, key_texts, "key"
    if rules.sum:
        yield column.SUM, rules.sum, amounts, "sum"
    for at, rule in enumerate(rules.sort_by):
        yield f"{column.SORT}{at}", rule.value, in_order, "sort_by"
    for at, value in enumerate(rules.expect.same_in_batch):
        yield f"{column.SAME}{at}", value, comparables, "same_in_batch"
    if isinstance(rules, Batching):
        for name, amount in rules.totals.items():
            yield column.TOTAL + name, amount, amounts, f'total "{name}"'


def _as_records(values: list[Any]) -> list[Any]:
    if any(value is None for value in values):
        raise EvaluationError("it gave no record. Return one; `filter` is what leaves records out.")
    if GeneratorType in set(map(type, values)):
        raise EvaluationError("it gave a generator. Return one record; to make several, do so in the source.")
    return list(map(as_record, values))


def _are_plain(keys: list[Any]) -> bool:
    return set(map(type, keys)) == {str} and "".join(keys).isascii()


def _each_number(scope: Scope, values: list[Any]) -> list[Any]:
    if has_decimal_comma(scope.locale):
        return [as_number(value, scope) for value in values]
    return to_numbers(values)


class Sifted(NamedTuple):
    """What became of a chunk's records. Those that stay have their position in the chunk as their number."""

    left_out: list[tuple[Cause, list[int], list[str] | None]]  # The positions, and perhaps their keys.
    breaks: int  # The rows' stretches count only these.
    rows: Rows | None
    faults: Faults
    empty_keys: list[int]
    is_sound: bool  # False if its fragments may be ill-formed, though their template is not.

    def pack(self) -> tuple[Any, ...]:
        return self._replace(rows=None), self.rows and for_travel(self.rows.columns)

    @staticmethod
    def unpack(packed: tuple[Any, ...]) -> Sifted:
        sifted, columns = packed
        return Sifted(*sifted)._replace(rows=columns and Rows(from_travel(*columns)))


class Sifter:
    """Reads from each record of a chunk all that the later stages need."""

    def __init__(
        self,
        rules: Selecting,
        scope: Scope,
        name: str,
        folding: Folding | Keeping,
        group_by: Sequence[Expression],
    ) -> None:
        self.scope, self.name, self.folding, self._group_by = scope, name, folding, group_by
        self._map, self._filter, self._key = rules.map, rules.filter, rules.key
        self._valid_if = rules.valid_if
        self._needs_keys = bool(rules.key) and getattr(rules, "may_write", False)
        self._readings = list(_readings(rules, scope))
        batching = rules if isinstance(rules, Batching) else Batching()
        self._break = batching.break_at or batching.break_after
        self._breaks_after = bool(batching.break_after)
        self.is_leading = batching.drop_leading  # Until the first break, records are dropped.

    @property
    def programs(self) -> list[Expression | TextTemplate]:
        """All that it evaluates."""
        return [*filter(None, [self._map]), *self._readers()]

    def _readers(self) -> list[Expression | TextTemplate]:
        return [*self._selecting(), *self.folding.readers]

    def _selecting(self) -> list[Expression]:
        conditions, readings = filter(None, [self._filter, self._break]), (r[1] for r in self._readings)
        return [*conditions, *readings, *self._group_by, *self._valid_if]

    def preparer(self) -> Preparer | None:
        """What can go ahead of functions that need order. None if they take whole records."""
        needs, folding = self.needs(), self.folding
        if needs.records or not isinstance(folding, Folding):
            return None
        # A function could change any other value that the fold reads.
        if folding.calls_a_function or any(path[0] != "item" for path in usage_of(folding.readers).paths):
            return Preparer(self.scope, self.name, needs, None)
        needs = needs_of(self._selecting(), self.scope, self.name, markup=False, records=False)
        return Preparer(self.scope, self.name, needs, folding)

    def needs(self) -> Needs:
        scope, name, folding = self.scope, self.name, self.folding
        if self._map:
            return needs_of([self._map], scope, name, markup=False, records=True)
        markup, records = folding.needs_markup, folding.needs_records
        needs = needs_of(self._readers(), scope, name, markup=markup, records=records)
        if isinstance(folding, Keeping):
            return needs._replace(fields=tuple(dict.fromkeys(needs.fields + folding.fields)))
        return needs

    def sift(self, chunk: Chunk, prepared: Prepared | None = None) -> Sifted:
        with collector_paused():
            try:
                chunk.columns |= prepared.fields if prepared else {}
                return self._sifted(chunk, prepared or Prepared({}, {}))
            finally:
                chunk.release()

    def _sifted(self, chunk: Chunk, prepared: Prepared) -> Sifted:
        given, left_out, breaks = chunk, list[Any](), 0
        if self._map:
            chunk = mapped_chunk(chunk, self._map, self.scope, self.name)
        selection = Selection(chunk, self.scope, self.name)
        left_out += self._drop_unmatched(selection, chunk)
        if selection and self._filter:
            left_out += self._narrow(selection, selection.holds(self._filter, "filter"), FILTERED)
        stretches: dict[int, int] = {}
        if selection and self._break:
            # A break holds even if its record is set aside.
            counts = list(accumulate(map(bool, selection.holds(self._break, "break")), initial=0))
            breaks, counts = counts[-1], counts[:-1] if self._breaks_after else counts[1:]
            stretches = dict(zip(selection.positions, counts, strict=True))
            left_out += self._narrow(selection, counts, LEADING) if self.is_leading else ()
        if not selection:
            return Sifted(left_out, breaks, None, {}, [], True)
        columns = self._values(selection)
        if self._needs_keys:
            selection.faults |= _lacking_a_key(columns[column.KEY], selection.faults)
        for condition in self._valid_if:
            selection.require(condition, "valid_if")
        empty_keys = _with_an_empty_key(columns, selection.faults)
        if stretches:
            columns[column.STRETCH] = list(map(stretches.__getitem__, selection.positions))
        if self._map and self.folding.keeps_items:
            columns[column.ORIGINAL] = picked(given.records(), selection.positions)
        folded = {name: picked(each, selection.positions) for name, each in prepared.folded.items()}
        if column.FRAGMENT in folded:
            rows = Rows(columns | folded)
            return Sifted(left_out, breaks, rows, selection.faults, empty_keys, prepared.is_sound)
        columns |= self.folding.columns(selection.chunk, folded.get(column.MARKUP))
        if column.FRAGMENT in columns:
            label = "mapping" if self.scope.names.get(WATCHER) else "fold"
            columns[column.FRAGMENT] = selection.checked(columns[column.FRAGMENT], label)
        is_sound = isinstance(self.folding, Keeping) or self.folding.has_sound_fragments
        return Sifted(left_out, breaks, Rows(columns), selection.faults, empty_keys, is_sound)

    def _drop_unmatched(self, selection: Selection, chunk: Chunk) -> list[Any]:
        left_out = []
        for text in dict.fromkeys(chunk.dropped.values()):
            cause = Cause("dropped", "join_dropped", f"having {text}", "The join's rules say to skip these.")
            positions = [at for at, why in chunk.dropped.items() if why == text]
            left_out.append((cause, positions, self._keys_at(selection, positions)))
        if chunk.dropped:
            selection.keep([at for at in range(len(selection)) if at not in chunk.dropped])
        return left_out

    def _narrow(self, selection: Selection, stays: list[Any], cause: Cause) -> list[Any]:
        """Leave records out. One with a fault stays, to be counted as invalid."""
        if selection.faults:
            stays = [stay or at in selection.faults for at, stay in enumerate(stays)]
        if all(stays):
            return []
        everyone = range(len(selection))
        leaving = list(compress(everyone, map(not_, stays)))
        left_out = cause, selection.in_the_chunk(leaving), self._keys_at(selection, leaving)
        selection.keep(list(compress(everyone, stays)))
        return [left_out]

    def _keys_at(self, selection: Selection, positions: Sequence[int]) -> list[str] | None:
        """So that records that are left out can be looked up. A function is not called for that alone."""
        if not self._key or self._key.usage.functions:
            return None
        values = picked(self._key.evaluate_chunk(selection.chunk, self.scope, self.name), positions)
        found = values if _are_plain(values) else converted(key_text, values)
        return [text if isinstance(text, str) and text.isprintable() else "" for text in found]

    def _values(self, selection: Selection) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {column.NUMBER: list(selection.positions)}
        for name, value, convert, label in self._readings:
            columns[name] = selection.read(value, convert, label, is_amount=convert is to_numbers)
        for at, value in enumerate(self._group_by):
            columns[f"{GROUP_KEY}{at}"] = selection.read(value, comparables, "group")
        return columns


def _lacking_a_key(keys: list[str], faults: Faults) -> Faults:
    """A later run would take any other record with a blank key for the one that was delivered."""
    if all(keys) and not any(map(str.isspace, keys)):
        return {}
    reason = "key: it is empty, so the record cannot be told from others. Fill it in, or choose another key."
    return {at: reason for at, key in enumerate(keys) if at not in faults and not key.strip()}


def _with_an_empty_key(columns: dict[str, list[Any]], faults: Faults) -> list[int]:
    keys = [values for name, values in columns.items() if name == column.KEY or name.startswith(GROUP_KEY)]
    if not any(not all(key) and "" in key for key in keys):
        return []
    return [at for at, key in enumerate(zip(*keys, strict=True)) if "" in key and at not in faults]


def mapped_chunk(chunk: Chunk, reshape: Expression, scope: Scope, name: str) -> Chunk:
    given, records = chunk, chunk.records()
    if dict in set(map(type, records)):  # A function may change its record, and give that back.
        copies = [dict(record) if type(record) is dict else record for record in records]
        given = ValuesChunk(copies, chunk.first, chunk.lines, namespaces=chunk.namespaces)
        given.invalid = chunk.invalid
    selection = Selection(given, scope, name)
    values = selection.read(reshape, _as_records, "map")
    mapped = ValuesChunk(values, chunk.first, chunk.lines, namespaces=chunk.namespaces)
    mapped.invalid, mapped.dropped = selection.faults, chunk.dropped
    mapped.points = chunk.points._replace(columns=())
    return mapped


def mapped_again(rules: Selecting, scope: Scope, name: str, source: Source, term: Term) -> Iterator[Chunk]:
    """All the records that a term reads after the map, if they can be made a second time."""
    if not rules.map or rules.join or not source.is_repeatable or term in rules.map.tree.walk():
        return
    usage = usage_of([rules.map])
    if all(map(has_no_order, usage.functions)):
        needs = Needs(records=True, namespaces=scope.namespaces, paths=usage.document_paths())
        yield from (mapped_chunk(chunk, rules.map, scope, name) for chunk in source.again(needs))
