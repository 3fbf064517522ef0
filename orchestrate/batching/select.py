"""From a source to rows: join, filter, and read from each record all that the later stages need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, compress
from operator import not_
from typing import Any

from orchestrate.batching import rows as column
from orchestrate.batching.collation import comparables, key_texts
from orchestrate.batching.columns import Convert, Selection, needs_of
from orchestrate.batching.fold import Folding
from orchestrate.batching.group import Groups
from orchestrate.batching.join import Joiner
from orchestrate.batching.rows import Rows
from orchestrate.batching.rules import Batching, Selecting
from orchestrate.batching.tally import Account, Cause, Mentions
from orchestrate.data import Chunk, Source, ValuesChunk, as_record
from orchestrate.errors import EvaluationError, counted
from orchestrate.expressions import Expression, Scope, TextTemplate, numbers_in

FILTERED = Cause("filtered", "filtered", "by the filter", "Change the filter if they should be included.")
LEADING = Cause(
    "dropped", "leading_dropped", "before the first break", "Turn drop_leading off to batch them too."
)


def _readings(rules: Selecting, locale: str) -> Iterator[tuple[str, Expression, Convert, str]]:
    """Each column: its name, its expression, its conversion and what messages call it."""
    amounts = partial(numbers_in, locale=locale)
    if rules.key:
        yield column.KEY, rules.key, key_texts, "key"
    if rules.sum:
        yield column.SUM, rules.sum, amounts, "sum"
    for at, rule in enumerate(rules.sort_by):
        yield f"{column.SORT}{at}", rule.value, comparables, "sort_by"
    for at, value in enumerate(rules.expect.same_in_batch):
        yield f"{column.SAME}{at}", value, comparables, "same_in_batch"
    if isinstance(rules, Batching):
        for name, amount in rules.totals.items():
            yield column.TOTAL + name, amount, amounts, f'total "{name}"'


def _as_records(values: list[Any]) -> list[Any]:
    if any(value is None for value in values):
        raise EvaluationError("it gave no record. Return one; `filter` is what leaves records out.")
    return list(map(as_record, values))


class Selector:
    """Reads one source into rows. Invalid records are among them, each with its fault."""

    def __init__(
        self,
        rules: Selecting,
        scope: Scope,
        name: str,
        account: Account,
        folding: Folding | None,
        groups: Groups | None,
    ) -> None:
        self._rules, self._scope, self._name, self._account = rules, scope, name, account
        self._folding, self._groups = folding, groups
        self._joiner = rules.join and Joiner(rules.join, scope, name, account)
        self._readings = list(_readings(rules, rules.locale or scope.locale))
        batching = rules if isinstance(rules, Batching) else Batching()
        self._break = batching.break_at or batching.break_after
        self._breaks_after = bool(batching.break_after)
        self._in_leading, self._whole_groups = batching.drop_leading, batching.whole_groups
        self._breaks_seen = 0
        self._originals: dict[int, Any] = {}  # For the latest chunk, by number.
        self._empty_keys = Mentions(account.tally)

    def select(self, source: Source) -> Iterator[tuple[Rows, dict[int, str]]]:
        tally = self._account.tally
        for chunk in self._chunks(source):
            tally.read += len(chunk)
            if chunk.file != tally.file_of(chunk.first):
                tally.files.append((chunk.first, chunk.file))
            if self._rules.map:
                chunk = self._mapped(chunk, self._rules.map)
            selection = Selection(chunk, self._scope, self._name)
            self._drop_unmatched(selection, chunk)
            if selection and self._rules.filter:
                self._narrow(selection, selection.holds(self._rules.filter, "filter"), FILTERED)
            stretches = self._stretches(selection, self._break) if selection and self._break else None
            if selection:
                yield self._rows(selection, stretches), selection.faults
        tally.warnings += source.notes
        if count := self._empty_keys.count:
            self._account.warn(
                "empty_keys",
                f"the key is empty in {counted(count, 'record')}: {self._empty_keys}. "
                "Empty keys count as one key. Fill them in, or filter these records out.",
            )

    def _chunks(self, source: Source) -> Iterator[Chunk]:
        folding = self._folding
        readers: list[Expression | TextTemplate | None] = [self._rules.filter, self._break]
        readers += [reading[1] for reading in self._readings]
        readers += self._groups.expressions if self._groups else []
        readers += folding.readers if folding else []
        markup, records = (folding.needs_markup, folding.needs_records) if folding else (False, True)
        needs = needs_of(readers, self._scope, self._name, markup=markup, records=records)
        if self._rules.map:
            needs = needs_of([self._rules.map], self._scope, self._name, markup=False, records=True)
        return self._joiner.chunks(source, needs) if self._joiner else source.chunks(needs)

    def _mapped(self, chunk: Chunk, reshape: Expression) -> Chunk:
        self._originals = dict(enumerate(records := chunk.records(), chunk.first))
        given = chunk
        if dict in set(map(type, records)):  # A function may change its record, and give that back.
            copies = [dict(record) if type(record) is dict else record for record in records]
            given = ValuesChunk(copies, chunk.first, chunk.lines, namespaces=chunk.namespaces)
            given.invalid = chunk.invalid
        selection = Selection(given, self._scope, self._name)
        values = selection.read(reshape, _as_records, "map")
        mapped = ValuesChunk(values, chunk.first, chunk.lines, namespaces=chunk.namespaces)
        mapped.invalid, mapped.dropped = selection.faults, chunk.dropped
        return mapped

    def _drop_unmatched(self, selection: Selection, chunk: Chunk) -> None:
        for text in dict.fromkeys(chunk.dropped.values()):
            cause = Cause("dropped", "join_dropped", f"having {text}", "The join's rules say to skip these.")
            positions = [at for at, why in chunk.dropped.items() if why == text]
            self._account.leave_out(cause, positions, selection.numbers, selection.lines)
        if chunk.dropped:
            selection.keep([at for at in range(len(selection)) if at not in chunk.dropped])

    def _narrow(self, selection: Selection, stays: list[Any], cause: Cause) -> Sequence[int]:
        """Leave records out. One with a fault stays, to be counted as invalid."""
        if selection.faults:
            stays = [stay or at in selection.faults for at, stay in enumerate(stays)]
        everyone = list(range(len(selection)))
        if all(stays):
            return everyone
        leaving = list(compress(everyone, map(not_, stays)))
        self._account.leave_out(cause, leaving, selection.numbers, selection.lines)
        kept = list(compress(everyone, stays))
        selection.keep(kept)
        return kept

    def _stretches(self, selection: Selection, condition: Expression) -> list[int]:
        """Count the breaks before each record, so that a break holds even if its record is set aside."""
        marks = map(bool, selection.holds(condition, "break"))
        counts = list(accumulate(marks, initial=self._breaks_seen))
        self._breaks_seen = counts[-1]
        stretches = counts[:-1] if self._breaks_after else counts[1:]
        if self._in_leading:
            return [stretches[at] for at in self._narrow(selection, stretches, LEADING)]
        return stretches

    def _rows(self, selection: Selection, stretches: list[int] | None) -> Rows:
        columns: dict[str, list[Any]] = {column.NUMBER: selection.numbers, column.LINE: list(selection.lines)}
        for name, value, convert, label in self._readings:
            columns[name] = selection.read(value, convert, label)
        keys = [columns[column.KEY]] if column.KEY in columns else []
        if self._groups:
            parts = [selection.read(value, comparables, "group") for value in self._groups.expressions]
            columns[column.GROUP] = self._groups.number(parts)
            keys += parts
        if any(not all(key) and "" in key for key in keys):
            empty = [at for at, key in enumerate(zip(*keys, strict=True)) if "" in key]
            self._empty_keys.add(empty, selection.numbers, selection.lines)
        if stretches:
            columns[column.STRETCH] = stretches
            if self._whole_groups:
                columns[column.GROUP] = stretches
        if self._joiner:
            columns[column.ORIGIN] = [self._joiner.origins[number] for number in selection.numbers]
        if self._rules.map and (self._folding is None or self._folding.keeps_items):
            columns[column.ORIGINAL] = [self._originals[number] for number in selection.numbers]
        if self._folding:
            columns |= self._folding.columns(selection.chunk)
            columns[column.FRAGMENT] = selection.checked(columns[column.FRAGMENT], "fold")
        else:
            columns[column.ITEM] = selection.chunk.records()
        return Rows(columns)
