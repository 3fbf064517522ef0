"""The texts such as 1.200 in a run's tables whose point may group thousands.

Some expressions take a cell as a number where its column is out of sight, as in a list or a nested row.
Such a text is looked up here by its value. A table is searched only when the first one is met.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal
from itertools import takewhile
from typing import Any

from orchestrate.data import GROUPED_OR_DECIMAL, PLAIN_NUMBER, Chunk, Needs, OnlyInTurn, Points, Row, Source
from orchestrate.errors import EvaluationError
from orchestrate.expressions.numbers import POINT, THREE_DECIMALS, number_readings, settled_by, two_readings

_Shown = dict[str, frozenset[str]]  # By unsigned text: the decimal marks that its columns show. "" is none.
_NUMBER_CELL = "number cell"
_RECORDS = Needs(records=True)


class DoubtfulCells:
    """Those of the tables that have been named so far."""

    def __init__(self, searched: dict[Hashable, _Shown] | None = None) -> None:
        self._searched = {} if searched is None else searched
        self._tables: dict[Hashable, Source | None] = {}  # None in a worker, which cannot search them.
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return any(self._searched.get(name, True) for name in list(self._tables))

    def __reduce__(self) -> tuple[Any, ...]:
        self._search()
        return _restored, self.as_far_as_searched()

    def as_far_as_searched(self) -> tuple[dict[Hashable, _Shown], list[Hashable]]:
        return dict(self._searched), list(self._tables)

    def anew(self) -> DoubtfulCells:
        """For steps that start again, and so must see no table before its turn."""
        return DoubtfulCells(self._searched)

    def watch(self, name: Hashable, source: Source) -> None:
        if source.tables():
            self._tables.setdefault(name, source)

    def may_be_among(self, texts: Iterable[str]) -> bool:
        return bool(self and THREE_DECIMALS.search(" ".join(texts)) and self._search())

    def number(self, text: str, locale: str) -> Decimal | None:
        """None if the text is in no doubt. Else a stated locale decides, unless a column contradicts it."""
        if not (shown := {POINT if mark == _NUMBER_CELL else mark for mark in self._shown(text)}) - {POINT}:
            return None
        number, readings = settled_by(locale, text), number_readings(text)
        if number is None or any(readings[mark] != number for mark in shown - {""}):
            raise two_readings(text, by_locale=number is None and POINT not in shown)
        return number

    def is_a_number_cell(self, text: str) -> bool:
        """Whether a workbook holds it as a number, to which no locale applies."""
        if _NUMBER_CELL in (shown := self._shown(text)) and shown - {_NUMBER_CELL, POINT}:
            cause = f'"{text}" is both a number cell of a workbook and a text.'
            raise EvaluationError(f"{cause} Load the two kinds apart, or make all such cells numbers.")
        return _NUMBER_CELL in shown

    def _shown(self, text: str) -> set[str]:
        tables = self._search() if self._tables and GROUPED_OR_DECIMAL.fullmatch(text) else ()
        return {mark for table in tables for mark in table.get(_unsigned(text), ())}

    def _search(self) -> list[_Shown]:
        with self._lock:
            for name, source in list(self._tables.items()):
                if name not in self._searched:
                    if source is None:
                        raise OnlyInTurn
                    self._searched[name] = _doubtful_in(source)
            return [*filter(None, map(self._searched.get, list(self._tables)))]


def _restored(searched: dict[Hashable, _Shown], names: list[Hashable]) -> DoubtfulCells:
    cells = DoubtfulCells(searched)
    cells._tables = dict.fromkeys(names)
    return cells


class ForAWorker:
    """Pickles as the cells that are known by now, without searching for more."""

    def __init__(self, cells: DoubtfulCells) -> None:
        self._state = cells.as_far_as_searched()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, self._state


def _doubtful_in(source: Source) -> _Shown:
    doubtful: dict[Hashable, set[str]] = defaultdict(set)
    marks: dict[Hashable, set[str]] = defaultdict(set, {_NUMBER_CELL: {_NUMBER_CELL}})
    for chunk in (chunk for table in source.tables() for chunk in takewhile(_is_open, table.again(_RECORDS))):
        points, columns = chunk.points, defaultdict[Hashable, set[str]](set)
        for column, text in _marked_cells(chunk.records(), points.usual):
            columns[column].add(text)
        for column, texts in columns.items():
            written = texts & points.untyped if points.usual == "typed" else texts
            doubtful[column].update(filter(GROUPED_OR_DECIMAL.fullmatch, written))
            doubtful[_NUMBER_CELL].update(filter(GROUPED_OR_DECIMAL.fullmatch, texts - written))
            marks[column] = marks[column] or _marks_shown(texts, points)
    shown: _Shown = {}
    for column, texts in doubtful.items():
        for text in map(_unsigned, texts):
            shown[text] = shown.get(text, frozenset()).union(marks[column] or [""])
    return shown if any(each != {POINT} for each in shown.values()) else {}


def _is_open(chunk: Chunk) -> bool:
    return chunk.points.usual in ("unknown", "typed")


def _marked_cells(records: list[Any], *within: str) -> Iterator[tuple[Hashable, str]]:
    """Each text with a point or a comma, with the path of its column."""
    for record in records:
        cells = zip(record.header.names, record.cells, strict=False) if isinstance(record, Row) else ()
        for name, cell in cells:
            if isinstance(cell, list):
                yield from _marked_cells(cell, *within, name)
            elif isinstance(cell, str) and ("." in cell or "," in cell):
                yield (*within, name), cell


def _marks_shown(texts: set[str], points: Points) -> set[str]:
    """A workbook's number cells say nothing of how its texts are written."""
    written = (text for text in texts if points.usual != "typed" or not PLAIN_NUMBER.fullmatch(text))
    return {mark for text in written if len(readings := number_readings(text)) == 1 for mark in readings}


def _unsigned(text: str) -> str:
    return text.strip().lstrip("+-")
