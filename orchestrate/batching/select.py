"""From a source to rows: join, filter, and read from each record all that the later stages need."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, compress
from operator import not_
from types import GeneratorType
from typing import Any

from orchestrate.batching import rows as column
from orchestrate.batching.aggregate import Aggregation
from orchestrate.batching.collation import comparables, key_text, key_texts, sort_values
from orchestrate.batching.columns import Convert, Selection, converted, needs_of
from orchestrate.batching.fold import Folding
from orchestrate.batching.for_passes import Keeping
from orchestrate.batching.group import Groups
from orchestrate.batching.join import Joiner
from orchestrate.batching.rows import Rows
from orchestrate.batching.rules import Batching, Selecting, per_record
from orchestrate.batching.tally import Account, Cause, Mentions
from orchestrate.data import Chunk, Source, ValuesChunk, as_record, to_numbers, with_paths_checked
from orchestrate.errors import EvaluationError, counted
from orchestrate.expressions import Conventions, Expression, Scope, TextTemplate, usage_of
from orchestrate.expressions.numbers import has_decimal_comma
from orchestrate.expressions.usage import field_behind
from orchestrate.expressions.values import as_number
from orchestrate.options import Options, everything_in

FILTERED = Cause("filtered", "filtered", "by the filter", "Change the filter if they should be included.")
LEADING = Cause(
    "dropped", "leading_dropped", "before the first break", "Turn drop_leading off to batch them too."
)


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


def _later_numbers(rules: Selecting) -> list[Expression]:
    """The fields that a pass or a block may take as numbers, when it can no longer see their column."""
    by_the_column, parts = [*per_record(rules)], _parts_of_passes(rules)
    names = usage_of(parts).taken_as_numbers() | usage_of(by_the_column).inside_blocks().taken_as_numbers()
    for part in reversed(parts):
        given = part.amounts if isinstance(part, Aggregation) else []
        for handed in (getattr(part, name, None) for name in ("set", "inputs") if isinstance(part, Options)):
            given += [value for name, value in (handed or {}).items() if name in names]
        names.update(
            filter(None, (field_behind(value.tree) for value in given if isinstance(value, Expression)))
        )
    roots = [f".{side}" for side in (rules.join.primary, *rules.join.sides)] if rules.join else [""]
    return [Expression(f"item{root}[{json.dumps(name)}]") for root in roots for name in sorted(names)]


def _fields_of_passes(rules: Selecting, fields: list[Expression]) -> list[Expression]:
    """Those that a pass may read from one of the loop's records, and not from a reply, say."""
    usage = usage_of(_parts_of_passes(rules))
    names = {name for path in usage.paths if {"item", "first"} & {*path} for name in path}
    return [field for field in fields if usage.uses("items") or field.tree.path[-1] in names]


def _parts_of_passes(rules: Selecting) -> list[object]:
    by_the_column = [*per_record(rules)]
    return [part for part in everything_in(rules) if not any(part is other for other in by_the_column)]


def _keeps_settled_numbers(rules: Selecting) -> bool:
    """Whether no field can lose its column's reading on its way: in another loop, a child or a new text."""
    parts = _parts_of_passes(rules)
    inner = (part for part in parts if isinstance(part, Options) and part is not rules)
    usage = usage_of(parts)
    return not (
        isinstance(rules, Batching)
        or rules.map
        or any(isinstance(part, Selecting) or getattr(part, "inputs", None) for part in inner)
        or usage_of(per_record(rules)).inside_blocks().taken_as_numbers()
        or usage.uses("trim", "trimToEmpty", "defaultIfEmpty", "defaultIfBlank", "toString")
        or any("columnvalue" in call.name.lower() for call in usage.calls)
    )


class Selector:
    """Reads one source into rows. Invalid records are among them, each with its fault."""

    def __init__(
        self,
        rules: Selecting,
        scope: Scope,
        name: str,
        account: Account,
        folding: Folding | Keeping,
        groups: Groups | None,
    ) -> None:
        self._rules, self._scope, self._name, self._account = rules, scope, name, account
        self._folding, self._groups = folding, groups
        self._joiner = rules.join and Joiner(rules.join, scope, name, account)
        self._readings = list(_readings(rules, scope))
        self._later_numbers = _later_numbers(rules)
        self._to_settle = _fields_of_passes(rules, self._later_numbers) if self._later_numbers else []
        self._keeps_settled = bool(self._to_settle) and _keeps_settled_numbers(rules)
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
        readers += folding.readers
        markup, records = folding.needs_markup, folding.needs_records
        needs = needs_of(readers, self._scope, self._name, markup=markup, records=records)
        if isinstance(folding, Keeping):
            needs = needs._replace(fields=tuple(dict.fromkeys(needs.fields + folding.fields)))
        if self._rules.map:
            needs = needs_of([self._rules.map], self._scope, self._name, markup=False, records=True)
        needs = needs._replace(paths=self._rules.document_paths)
        if self._joiner:
            return self._joiner.chunks(source, needs)
        chunks = source.chunks(needs)
        return chunks if self._scope.dialect.is_hosted else with_paths_checked(chunks, needs, source)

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
        mapped.points = chunk.points
        return mapped

    def _drop_unmatched(self, selection: Selection, chunk: Chunk) -> None:
        for text in dict.fromkeys(chunk.dropped.values()):
            cause = Cause("dropped", "join_dropped", f"having {text}", "The join's rules say to skip these.")
            positions = [at for at, why in chunk.dropped.items() if why == text]
            self._leave_out(selection, cause, positions)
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
        self._leave_out(selection, cause, leaving)
        kept = list(compress(everyone, stays))
        selection.keep(kept)
        return kept

    def _leave_out(self, selection: Selection, cause: Cause, positions: Sequence[int]) -> None:
        """Note their keys too, so that they can be looked up. A function is not called for that alone."""
        keys, key = None, self._rules.key
        if key and not key.usage.functions:
            values = key.evaluate_chunk(selection.chunk, self._scope, self._name)
            found = values if _are_plain(values) else converted(key_text, values)
            keys = [text if isinstance(text, str) and text.isprintable() else "" for text in found]
        self._account.leave_out(cause, positions, selection.numbers, selection.lines, keys)

    def _stretches(self, selection: Selection, condition: Expression) -> list[int]:
        """Count the breaks before each record, so that a break holds even if its record is set aside."""
        marks = map(bool, selection.holds(condition, "break"))
        counts = list(accumulate(marks, initial=self._breaks_seen))
        self._breaks_seen = counts[-1]
        stretches = counts[:-1] if self._breaks_after else counts[1:]
        if self._in_leading:
            return [stretches[at] for at in self._narrow(selection, stretches, LEADING)]
        return stretches

    def _later_columns(self, selection: Selection) -> dict[str, list[Any]]:
        """What the columns settle, for the passes. A record that a pass could misread gets a fault."""
        conventions, chunk = self._scope.conventions, selection.chunk
        if not isinstance(conventions, Conventions):
            return {}
        found: dict[int, dict[str, dict[str, str]]] = {}
        for field in self._later_numbers:
            is_for_passes = any(field is other for other in self._to_settle)
            may_misread = conventions.may_misread(field.tree, chunk)
            if not (is_for_passes or may_misread):
                continue
            values = field.evaluate_chunk(chunk, self._scope, self._name)
            settled = conventions.settled(field.tree, values, chunk) if is_for_passes else {}
            _, *side, name = field.tree.path
            for at, number in settled.items():
                found.setdefault(at, {}).setdefault("".join(side), {})[name] = str(number)
            if may_misread:
                errors = conventions.misread_alone(field.tree, values, chunk)
                carried = settled if self._keeps_settled else {}
                selection.checked([None if at in carried else e for at, e in enumerate(errors)], field.source)
        texts = (json.dumps(found[at]) if at in found else "" for at in range(len(selection)))
        return {column.SETTLED: list(texts)} if self._to_settle else {}

    def _rows(self, selection: Selection, stretches: list[int] | None) -> Rows:
        columns: dict[str, list[Any]] = {column.NUMBER: selection.numbers, column.LINE: list(selection.lines)}
        for name, value, convert, label in self._readings:
            columns[name] = selection.read(value, convert, label, is_amount=convert is to_numbers)
        columns |= self._later_columns(selection)
        keys = [columns[column.KEY]] if column.KEY in columns else []
        if self._groups:
            parts = [selection.read(value, comparables, "group") for value in self._groups.expressions]
            columns[column.GROUP] = self._groups.number(parts)
            keys += parts
        if any(not all(key) and "" in key for key in keys):
            empty = [at for at, key in enumerate(zip(*keys, strict=True)) if "" in key]
            empty = [at for at in empty if at not in selection.faults]
            self._empty_keys.add(empty, selection.numbers, selection.lines)
        if stretches:
            columns[column.STRETCH] = stretches
            if self._whole_groups:
                columns[column.GROUP] = stretches
        if self._joiner:
            columns[column.ORIGIN] = [self._joiner.origins[number] for number in selection.numbers]
        if self._rules.map and self._folding.keeps_items:
            columns[column.ORIGINAL] = [self._originals[number] for number in selection.numbers]
        columns |= self._folding.columns(selection.chunk)
        if column.FRAGMENT in columns:
            columns[column.FRAGMENT] = selection.checked(columns[column.FRAGMENT], "fold")
        return Rows(columns)
