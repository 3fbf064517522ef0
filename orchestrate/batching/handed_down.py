"""What a loop's columns show, kept with each record for the loops inside it, which see only one batch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import msgspec

from orchestrate.batching.batch import Batch
from orchestrate.batching.inner_columns import InnerColumn, column_name
from orchestrate.batching.later_numbers import is_lacking
from orchestrate.batching.rows import HANDED_DOWN, SETTLED
from orchestrate.data import GROUPED_OR_DECIMAL, Chunk, Document, Needs, Source, to_json
from orchestrate.errors import EvaluationError
from orchestrate.expressions import Conventions, Scope
from orchestrate.expressions.columns import attempt
from orchestrate.expressions.conventions import MIXED, Kind, Reading, may_need_its_column
from orchestrate.expressions.evaluation import Term


class _Cell(msgspec.Struct, frozen=True, array_like=True):
    kind: Kind
    name: str
    text: str
    is_copied: bool
    reading: Reading


class _Settled(msgspec.Struct):
    cells: list[_Cell] = msgspec.field(default_factory=list, name=HANDED_DOWN)


def to_hand_down(
    columns: Sequence[InnerColumn], chunk: Chunk, scope: Scope, loop_name: str
) -> dict[int, list[Any]]:
    """By position, a record's texts that need their column, each with its reading."""
    conventions, found = scope.conventions, defaultdict[int, list[Any]](list)
    assert isinstance(conventions, Conventions)
    for kind, expression, is_copied in columns:
        if is_lacking(expression, chunk, loop_name):
            continue
        values = expression.evaluate_chunk(chunk, scope, loop_name)
        if readings := conventions.readings(kind, expression.tree, values, chunk):
            name = column_name(expression.tree, loop_name)
            cells = {text: _Cell(kind, name, text, is_copied, each) for text, each in readings.items()}
            plain = {text: msgspec.to_builtins(cell) for text, cell in cells.items()}
            for at, value in enumerate(values):
                if isinstance(value, str) and value in plain:
                    found[at].append(plain[value])
    return found


def batches_that_hand_down(around: Sequence[Batch]) -> list[Batch]:
    return [batch for batch in around if any(HANDED_DOWN in t for t in batch.rows.columns.get(SETTLED, ()))]


def records_from(batch: Batch, source: Source) -> list[Any] | None:
    """The records of an inner loop's source, if each is one of the batch's, unchanged."""
    if not (batch.has_items and source.is_repeatable):
        return None
    with suppress(EvaluationError):
        ours, found = set(map(to_json, batch.records)), []
        for chunk in source.again(Needs(records=True)):
            if not ours.issuperset(map(to_json, chunk.records())):
                return None
            found += chunk.records()
        return found
    return None


class _OuterBatch:
    """The batch of a loop around, and how an inner loop's source stands to it."""

    def __init__(self, batch: Batch, source: Source) -> None:
        self._batch, self._source = batch, source

    @cached_property
    def cells(self) -> dict[tuple[Kind, str], set[_Cell]]:
        cells = defaultdict[tuple[Kind, str], set[_Cell]](set)
        for text in filter(None, set(self._batch.rows[SETTLED])):
            for cell in msgspec.json.decode(text, type=_Settled).cells:
                cells[cell.kind, cell.text].add(cell)
        return dict(cells)

    @cached_property
    def is_the_source(self) -> bool:
        return records_from(self._batch, self._source) is not None

    @cached_property
    def is_folded_into_the_source(self) -> bool:
        document = getattr(self._source, "document", None)
        return isinstance(document, Document) and not document.path and document.content == self._batch.body


class InnerConventions(Conventions):
    """Those of a loop inside others, whose columns are longer and know the file that they come from.

    An outer loop's own records are read as it reads them. Any other text that may have come from them is an
    error if the two loops differ over it.
    """

    def __init__(
        self, scope: Scope, loop_name: str, again: Source | None, origin: Source, around: Sequence[Batch]
    ) -> None:
        super().__init__(scope, loop_name, again, origin)
        self._around = [_OuterBatch(batch, origin) for batch in around]
        self._known: dict[tuple[Kind, Term], Reading] = {}

    def numbers(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        return self._read("numbers", term, values, partial(super().numbers, term, chunk=chunk))

    def typed_numbers(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        return self._read("typed", term, values, partial(super().typed_numbers, term, chunk=chunk))

    def dates(self, term: Term, values: list[Any]) -> list[Any]:
        return self._read("dates", term, values, partial(super().dates, term))

    def mixed(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        """Texts that look plain here may still be in doubt in the outer loop."""
        return self._mixed_among(term, values, chunk)

    def _read(
        self, kind: Kind, term: Term, values: list[Any], alone: Callable[[list[Any]], list[Any]]
    ) -> list[Any]:
        texts = {value for value in values if isinstance(value, str) and may_need_its_column(kind, value)}
        name, taken, compared = column_name(term, self._loop_name), dict[str, Any](), dict[str, list[Any]]()
        for text in texts:
            own, others = self._readings_around(kind, name, text)
            if own:
                first, *rest = (self._value(kind, text, reading) for reading in own)
                taken[text] = _agreed(kind, text, first, rest)
                if own[0].convention:
                    self._known[kind, term] = own[0]
            elif others and kind != "typed":
                compared[text] = [self._value(kind, text, reading) for reading in others]
        read = alone([taken.get(v, v) if isinstance(v, str) else v for v in values] if taken else values)
        if known := self._known.get((kind, term)):
            self.leave_for_rejects(kind, term, known.convention)
        if not compared:
            return read
        return [
            _agreed(kind, text, value, compared[text])
            if isinstance(text, str) and text in compared
            else value
            for text, value in zip(values, read, strict=True)
        ]

    def _readings_around(self, kind: Kind, name: str, text: str) -> tuple[list[Reading], list[Reading]]:
        """Those of this very cell, from the outermost loop that has it, and those of cells that it may be."""
        others: list[Reading] = []
        for outer in self._around:
            cells = outer.cells.get((kind, text), ())
            named = [cell.reading for cell in cells if cell.name == name]
            if named and outer.is_the_source:
                return named, []
            copied = [cell.reading for cell in cells if cell.is_copied]
            is_renamed = not named and copied and (outer.is_folded_into_the_source or outer.is_the_source)
            others += copied if is_renamed else named
        return [], others

    def _exchange(self, kind: Kind, term: Term, usual: str, evidence: Any) -> None:
        if (kind, term) not in self._known:  # One batch may show another convention than its whole column.
            super()._exchange(kind, term, usual, evidence)

    def _value(self, kind: Kind, text: str, reading: Reading) -> Any:
        value = attempt(reading.value, kind, text, self._scope.locale)
        is_plain_alone = isinstance(value, EvaluationError) and GROUPED_OR_DECIMAL.fullmatch(text)
        return _of_the_outer_loop(value) if is_plain_alone else value


def _of_the_outer_loop(error: EvaluationError) -> EvaluationError:
    """Under this code, a loop does not leave the text to a step, which would read it alone."""
    return EvaluationError(f"in the outer loop, {error}", code=MIXED)


def _agreed(kind: Kind, text: str, value: Any, others: list[Any]) -> Any:
    """The value, or an error if another reading of its text gives anything else."""
    other = next((other for other in others if other != value), None)
    if other is None or isinstance(value, EvaluationError):
        return value
    if isinstance(other, EvaluationError):
        return other if other.problems[0].code == MIXED else _of_the_outer_loop(other)
    fix = '.toDate("dd/MM/yyyy")' if kind == "dates" else '.toNumber("en_US") or .toNumber("de_DE")'
    shown = (f"{each:f}" if isinstance(each, Decimal) else each.isoformat() for each in (value, other))
    cause = '"{}" is {} by this loop\'s records, and {} by those of the outer loop.'.format(text, *shown)
    return EvaluationError(f"{cause} Say which, as with {fix}.", code=MIXED)
