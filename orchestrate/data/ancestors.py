"""Paths that leave a record for its ancestors, such as `../Dbtr/Nm`, and the chunks that can answer them.

A record keeps, of each ancestor, its tag and those children that the loop's paths name. So it can be sorted,
spooled and written to a reject file, and still has them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from orchestrate.data.document import Ancestors, Record
from orchestrate.data.fields import field_or_error
from orchestrate.data.jsonpaths import locate
from orchestrate.data.misplaced_paths import (
    levels_around,
    one_of_each_parent,
    test_of,
    with_misplaced_paths_refused,
)
from orchestrate.data.path_syntax import Reach, reach_of
from orchestrate.data.records import RecordsChunk
from orchestrate.data.source import Chunk, Field, Needs, Source, picked
from orchestrate.data.xml_tree import local_name
from orchestrate.data.xpaths import matches
from orchestrate.errors import EvaluationError, InputError


class WithAncestors(RecordsChunk):
    """Another chunk's records, each with its ancestors."""

    def __init__(self, chunk: Chunk, ancestors: Sequence[Ancestors]) -> None:
        super().__init__(chunk.first, chunk.lines, chunk.format, chunk.namespaces)
        self.invalid, self.dropped = chunk.invalid, chunk.dropped
        self._chunk, self.ancestors, self.makes_records_late = chunk, ancestors, chunk.makes_records_late
        self._records: list[Any] | None = None

    def records(self) -> list[Any]:
        if self._records is None:
            self._records = _under(self._chunk.records(), self.ancestors)
        return self._records

    def records_at(self, positions: Sequence[int]) -> list[Any]:
        if self._records is not None:
            return super().records_at(positions)
        return _under(self._chunk.records_at(positions), picked(self.ancestors, positions))

    def markup(self) -> list[bytes]:
        return self._chunk.markup()

    def read_column(self, field: Field) -> list[Any]:
        reach = None if field.kind == "named" else reach_of(field.parts[0], self.format)
        if reach is None:
            return self._chunk.column(field)
        if not reach.ignores_record:
            return super().read_column(field)
        last_of_each = dict(zip(self.ancestors, range(len(self)), strict=True))
        records = zip(last_of_each, self.records_at([*last_of_each.values()]), strict=True)
        values = {key: field_or_error(record, field, self.namespaces) for key, record in records}
        return [values[ancestors] for ancestors in self.ancestors]

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        return self._chunk.joined(field, positions) if field.kind == "named" else None


def _under(records: list[Any], ancestors: Sequence[Ancestors]) -> list[Any]:
    for record, above in zip(records, ancestors, strict=True):
        if isinstance(record, Record):
            record._ancestors = above
    return records


def reaches(needs: Needs, format: str) -> dict[Field, Reach]:
    """The paths of this format that leave the record."""
    kind = "xpath" if format == "xml" else "jsonpath"
    fields = (field for field in (*needs.fields, *needs.paths) if field.kind == kind)
    return {field: reach for field in fields if (reach := reach_of(field.parts[0], format))}


def with_paths_checked(chunks: Iterable[Chunk], needs: Needs, source: Source) -> Iterator[Chunk]:
    """The chunks, and then an error for a path outside the records that matched for none of them."""
    document = getattr(source, "document", None)
    required = [field for field, use in needs.paths.items() if use.must_match]
    if not required or isinstance(document, Record):  # One record of an outer loop may well lack a value.
        yield from chunks
        return
    found = reaches(needs, "xml") | reaches(needs, "json")
    unmatched = [field for field in required if field in found and found[field].ignores_record]
    sample, has_begun = None, False
    for chunk in with_misplaced_paths_refused(chunks, needs, source):
        if not has_begun:
            has_begun = True
            _refuse_paths_from_the_root(required, chunk, source)
        for record in one_of_each_parent(chunk) if unmatched else ():
            sample = record
            unmatched = [field for field in unmatched if not _matches(record, field, chunk.namespaces)]
        yield chunk
    # A reject file has few of the records, so it may lack a value that its source had.
    if unmatched and sample is not None and not source.is_reject_file:
        raise InputError(_why_no_match(unmatched[0], sample, needs.namespaces), source.name, code="no_match")


def _matches(record: Record, field: Field, namespaces: Mapping[str, str]) -> bool:
    """Whatever its predicates say. A path that fails is left to fail for each record."""
    path = field.parts[0]
    try:
        if field.kind == "jsonpath":
            return bool(locate(record, path.partition("[?")[0]))
        while (bare := re.sub(r"\[[^\[\]]*\]", "", path)) != path:
            path = bare
        return bool(matches(record, path, namespaces))
    except EvaluationError:
        return True


def _why_no_match(field: Field, record: Record, namespaces: Mapping[str, str]) -> str:
    path = field.parts[0]
    depth = sum(opening != b"[" for opening in record._ancestors.openings)
    others = ("../" * levels + re.sub(r"^(\.\./)+", "", path) for levels in range(1, depth + 1))
    for other in others if path.startswith("../") else ():
        if _matches(record, Field(field.kind, (other,)), namespaces):
            return f"`{path}` matches for no record. Did you mean `{other}`?"
    fix = f"Correct it. If a file may lack it, test it with {test_of(field)}."
    return f"`{path}` matches for no record. {fix}"


def _refuse_paths_from_the_root(fields: list[Field], chunk: Chunk, source: Source) -> None:
    """An absolute XPath sees the record as its document, so one from the file's root finds nothing."""
    around = levels_around("xml", source)
    for path in (field.parts[0] for field in fields if field.kind == "xpath" and chunk.format == "xml"):
        first = re.fullmatch(r"/(?:[\w.*-]+:)?([\w.-]+)(/[^|]*)", path)
        if first and [first[1]] == around[:1] and local_name(chunk.records()[0].tree.tag) != first[1]:
            cause = f"`{path}` can never match, since a record is the root of its own paths."
            raise InputError(
                f"{cause} Write `{'../' * len(around)}{first[2][1:]}`.", source.name, code="no_match"
            )
