"""Reading a source again, for the evidence in its columns."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property, partial
from itertools import groupby, islice, zip_longest
from operator import attrgetter
from typing import Any

from orchestrate.data import (
    Chunk,
    Document,
    Field,
    Needs,
    Record,
    Row,
    Source,
    ValuesChunk,
    field_or_error,
    for_python,
    jsonpath,
)
from orchestrate.data.objects import ValuesSource
from orchestrate.data.rejects import noted_name
from orchestrate.data.row import WithCells
from orchestrate.expressions.copies import Copies, Copy, Names, copies_in, has_cells
from orchestrate.expressions.evidence import Evidence, any_shows_a_comma, distinct_texts, two_way_part
from orchestrate.waiting import Shared

_RECORDS = Needs(records=True)
_TWO_POINTS = re.compile(rb"\.[0-9]{3}\.[0-9]{3}")
_LONGEST_CELL = 100  # Bytes, of those that are looked for.


class Search(Shared):
    """That of one source. It stays where the source was opened, and a cluster's workers ask it."""

    def __init__(self, find: Callable[[], Source]) -> None:
        self._find, self._said, self._points = find, dict[str, str](), dict[str, str]()

    @cached_property
    def source(self) -> Source:
        return self._find()

    @cached_property
    def _copies(self) -> Copies | None:
        source, documents = self.source, self.source.documents()
        if isinstance(source, ValuesSource) and source.is_repeatable:
            values = list(source.given)
            # A user's own records may be large and deep, so only their fields are looked at.
            is_made = isinstance(source.given, WithCells) or has_cells(values, depth=2)
            return Copies(partial(copies_in, values)) if is_made else None
        return documents[0].document._copies if len(documents) == 1 else None

    def is_a_copy(self) -> bool:
        return self._copies is not None

    def original(self, names: Names, text: str) -> Copy | None:
        return self._copies.original(names, text) if self._copies else None

    def chunks(self, needs: Needs, part: Names = ()) -> Iterator[Chunk]:
        """Those of the records, or of what they hold under these names, such as their rows."""
        for chunk in self.source.again(_RECORDS if part else needs) if self.source.is_repeatable else ():
            records = chunk.records() if part else []
            for name in part:
                found = (field_or_error(record, Field.named(name), {}) for record in records)
                records = [
                    each for one in found for each in _members(one) if isinstance(each, Mapping | Record)
                ]
            inner = ValuesChunk(records, 0, namespaces=needs.namespaces) if part else chunk
            inner.points = chunk.points
            yield inner

    def column(
        self, name: str, needs: Needs, read: Callable[[Chunk], list[Any]], part: Names = ()
    ) -> Evidence:
        evidence = Evidence()
        for chunk in self.chunks(needs, part):
            values = read(chunk)
            if self._copies:  # The kind of file that they are in now says nothing of those.
                copied = {text for text in distinct_texts(values) if self.original((name,), text)}
                values = [each for each in values if not (isinstance(each, str) and each in copied)]
            evidence.note(values, chunk.points)
        return self.with_notes(name, evidence)

    def columns(self) -> dict[Names, Evidence]:
        """All of them, at any depth."""
        columns = defaultdict[Names, Evidence](Evidence)
        for chunk in self.chunks(_RECORDS):
            for names, values in _columns_of(list(map(with_named_members, chunk.records())), ()):
                columns[names].note(values, chunk.points)
        for names, evidence in columns.items():
            self.with_notes("".join(names[-1:]) if evidence.held() else "", evidence)
        return dict(columns)

    def remade(self, make: Callable[[Chunk], Chunk], part: Names) -> Search:
        return Search(lambda: _Remade(self.source, lambda: map(make, self.chunks(_RECORDS, part))))

    def kinds(self) -> set[str]:
        """The `Points.usual` of its files, where their first records tell."""
        formats = [(each, each.layout.format) for each in self.source.documents()]
        unread = [each for each, format in formats if format == "csv"] if formats else [self.source]
        firsts = (islice(each.again(Needs()), 1) for each in unread if each.is_repeatable)
        workbooks = {"typed" for _, format in formats if format == "excel"}
        return workbooks | {chunk.points.usual for first in firsts for chunk in first}

    def may_show_a_comma(self) -> bool:
        """Whether a decimal comma may stand where a point is only likely. Files are just scanned for it."""
        tables = [each.document for each in self.source.documents() if each.layout.format == "csv"]
        if not self.source.documents():
            return "likely" in self.kinds()
        return bool(tables) and (bool(self.source.noted) or any(map(_has_a_decimal_comma, tables)))

    def is_repeatable(self) -> bool:
        return self.source.is_repeatable

    def is_files(self) -> bool:
        """If not, the run may have made it of what it read elsewhere."""
        return bool(files_of(self.source))

    def with_notes(self, name: str, evidence: Evidence) -> Evidence:
        """Take what a reject file notes of a column, and leave what is known of it for the next one."""
        for key, words in evidence.take_notes(noted_name(name), self.source.noted).items() if name else ():
            self._said[key] = words if self._said.get(key, words) == words else ""
        return evidence

    def note_a_point(self, name: str, usual: str) -> None:
        """A column has a decimal point, unless a search of it shows otherwise."""
        self._points |= {f"{noted_name(name)} {usual}": "decimal point"} if name else {}

    def said(self) -> dict[str, str]:
        return self._points | self._said


class _Remade(Source):
    def __init__(self, source: Source, chunks: Callable[[], Iterator[Chunk]]) -> None:
        super().__init__()
        self._chunks, self.is_repeatable, self.noted = chunks, source.is_repeatable, source.noted

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        return self._chunks()


def files_of(source: Source) -> Hashable:
    """Equal for two readings of the same files. Empty for any other source."""
    documents = [(each.document, each.path) for each in source.documents()]
    are_files = all(document.path and not document._spool for document, _ in documents)
    return tuple((str(d.path), d.format, repr(d.options), path) for d, path in documents) if are_files else ()


def with_named_members(record: Any) -> Any:
    """The members of a record that is a list are named as a row's cells are."""
    is_a_list = type(record) is list or _is_an_array(record)
    return {f"column_{at}": each for at, each in enumerate(_members(record), 1)} if is_a_list else record


def texts_in(record: Any) -> Iterator[tuple[Names, str]]:
    """Those at any depth that have two readings, each with the names that lead to it."""
    for names, values in _columns_of([record], ()):
        yield from ((names, each) for each in values if isinstance(each, str) and two_way_part(each))


def _has_a_decimal_comma(table: Document) -> bool:
    """Between commas, only a quoted cell or one such as 1.200.000 can show that convention."""
    quote, before = (table.options.quote or '"').encode(), b""
    quoted = re.compile(rb"%b([^%b,\n]{0,40}[0-9],[0-9][^%b,\n]{0,40})%b" % ((re.escape(quote),) * 4))
    for block in table.utf8_blocks():
        block, before = before + block, block[-_LONGEST_CELL:]
        cells = quoted.findall(block) if quote in block else []
        if _TWO_POINTS.search(block) or any_shows_a_comma(b"\n".join(cells).decode(errors="replace")):
            return True
    return False


def _is_an_array(value: Any) -> bool:
    return isinstance(value, Record) and value.format == "json" and value.content.startswith(b"[")


def _members(value: Any) -> list[Any]:
    return jsonpath(value, "$[*]") if _is_an_array(value) else value if isinstance(value, list) else [value]


def _columns_of(values: list[Any], names: Names) -> Iterator[tuple[Names, list[Any]]]:
    """The texts in some values, at any depth, by the names that lead to them."""
    yield names, values
    if set(map(type, values)) == {str}:
        return
    columns = defaultdict[str, list[Any]](list)
    for header, rows in groupby((each for each in values if isinstance(each, Row)), attrgetter("header")):
        for name, cells in zip(header.names, zip_longest(*(row.cells for row in rows)), strict=False):
            columns[name] += cells
    for record in (for_python(each) for each in values if not isinstance(each, Row | str)):
        for name, value in record.items() if isinstance(record, Mapping) else ():
            columns[str(name)].append(value)
    for name, column in columns.items():
        has_lists = list in set(map(type, column))
        yield from _columns_of(
            [m for each in column for m in _members(each)] if has_lists else column, (*names, name)
        )
