"""Sources made of other sources, and records made again from their markup."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import count
from typing import Any

from orchestrate.data.records import ValuesChunk
from orchestrate.data.row import Header
from orchestrate.data.source import Chunk, Layout, Needs, Source
from orchestrate.data.tables.chunk import RowsChunk
from orchestrate.data.xml_tree import with_namespaces
from orchestrate.errors import InputError


class Chained(Source):
    """Sources, one after another. They may differ in namespaces or columns, so records stand alone."""

    def __init__(self, sources: list[Source]) -> None:
        formats = {source.format for source in sources}
        name = ", ".join(dict.fromkeys(source.name for source in sources if source.name))
        super().__init__(name, formats.pop() if len(formats) == 1 else "values")
        self._sources = sources
        for source in sources:
            self.noted |= source.noted
            source.noted = self.noted
        self.is_repeatable = all(source.is_repeatable for source in sources)

    def documents(self) -> list[Any]:
        return [each for source in self._sources for each in source.documents()]

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        first, files = 1, _FileLayouts()
        for source, chunks in self._each_read(needs):
            for chunk in chunks:
                if first == 1:
                    self.layout = replace(source.layout, files=files.differences)
                    self.format = source.format if source.layout.sheets else self.format
                if source.layout.sheets and _heads(source.layout) != _heads(self.layout):
                    raise _nested_apart(source)
                if self.layout.sheets and not source.layout.sheets:
                    raise _nested_apart(source)
                fitted = self._fitted(chunk, source, needs)
                own = source.layout.of_file(chunk.file)
                if isinstance(fitted, RowsChunk) and fitted is not chunk:
                    own.columns = self.layout.columns
                fitted.first, fitted.file = first, files.add(chunk.file or source.name, own, self.layout)
                fitted.points = chunk.points
                self.has_exact_markup &= source.has_exact_markup
                self.holds_parts |= source.holds_parts
                first += len(fitted)
                yield fitted
            self.notes += [note for note in source.notes if note not in self.notes]
        self.is_reject_file = all(each.is_reject_file for each in self._sources)

    def _each_read(self, needs: Needs) -> Iterator[tuple[Source, Iterable[Chunk]]]:
        return ((source, source.chunks(needs)) for source in self._sources)

    def again(self, needs: Needs) -> Iterator[Chunk]:
        return (chunk for source in self._sources for chunk in source.again(needs))

    def _fitted(self, chunk: Chunk, source: Source, needs: Needs) -> Chunk:
        """The chunk, with markup that means the same under the first source's layout."""
        ours, its = self.layout, source.layout
        shape = (its.namespaces, its.columns, its.separator, source.format)
        if shape == (ours.namespaces, ours.columns, ours.separator, self.format):
            return chunk
        if self.format == "csv" and needs.markup:
            return self._in_our_columns(chunk, source)
        records = chunk.records()
        if self.format == "xml" and "" in ours.namespaces:
            records = list(map(copy, records))
            for record in records:
                record._content = with_namespaces(record.content, {"": ""})
        fitted = ValuesChunk(records, 0, chunk.lines, format=self.format, namespaces=needs.namespaces)
        fitted.invalid, fitted.dropped, fitted.columns = chunk.invalid, chunk.dropped, chunk.columns
        return fitted

    def _in_our_columns(self, chunk: Chunk, source: Source) -> Chunk:
        ours, its = self.layout.columns, source.layout.columns
        if sorted(ours) != sorted(its):
            cause = f"its columns are {', '.join(its)}, but the first source has {', '.join(ours)}."
            raise InputError(f"{cause} Give an item template, so that all rows fit one header.", source.name)
        rows = [[row.get(name) for name in ours] for row in chunk.records()]
        fitted = RowsChunk(Header(ours), rows, chunk.lines, self.layout.separator)
        fitted.invalid, fitted.dropped = chunk.invalid, chunk.dropped
        return fitted

    def fingerprint(self) -> str | None:
        prints = [source.fingerprint() for source in self._sources]
        return None if None in prints else " ".join(map(str, prints))


class _FileLayouts:
    """What each file's rejects are written under. Files in which a cell means the same share a layout."""

    def __init__(self) -> None:
        self.differences: dict[str, dict[str, Any]] = {}  # For `Layout.files`.
        self._by_kind: dict[tuple[Any, ...], Layout] = {}
        self._by_name: dict[str, tuple[Layout, int]] = {}

    def add(self, name: str, own: Layout, first: Layout) -> str:
        """Note a file's layout. Gives its name, with a number if a file of another kind has that too."""
        kind = "json" if own.format == "jsonl" else own.format, own.usual_points, own.columns
        shared = self._by_kind.setdefault(kind, own)
        for number in count(1):
            distinct = f"{name} ({number})" if number > 1 else name
            layout, untyped = self._by_name.setdefault(distinct, (shared, id(own.untyped)))
            if layout is shared and untyped == id(own.untyped):
                break
        is_first_kind = shared is next(iter(self._by_kind.values()))
        keys = () if is_first_kind else (key for key in vars(shared) if key not in ("conventions", "files"))
        fields = {key: vars(shared)[key] for key in keys if vars(shared)[key] != vars(first)[key]}
        if own.untyped is not None:  # A workbook has its own text cells, and more are found as it is read.
            fields["untyped"] = own.untyped
        if fields:
            self.differences[distinct] = fields
        return distinct


def _heads(layout: Layout) -> list[list[list[str]]]:
    return [head[-4:] for head in layout.sheets.values()]


def _nested_apart(source: Source) -> InputError:
    cause = "its sheets and columns are not those of the first source, as they must be for nested records."
    return InputError(f"{cause} Load it on its own.", source.name, code="files_differ")


def restored_chunk(markup: list[bytes], layout: Layout, needs: Needs) -> Chunk:
    """Records made again from their markup, for a source that `has_exact_markup`."""
    lines = [0] * len(markup)
    if layout.format == "xml":
        from orchestrate.data.xml.chunk import XmlChunk

        chunk = XmlChunk(markup, lines, layout.namespaces, needs.namespaces)
        chunk.fetch(needs.fields)
        return chunk
    if layout.format == "json":
        from orchestrate.data.json.chunk import JsonChunk

        return JsonChunk.of(markup, needs)
    from orchestrate.data.tables.csv_source import chunk_of_lines

    return chunk_of_lines(markup, layout, as_text=needs.records)
