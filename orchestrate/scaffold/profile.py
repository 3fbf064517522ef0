"""What a data file holds: its records, their fields, and the expression that reads each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from orchestrate.data import (
    Candidate,
    Chunk,
    Document,
    Element,
    Files,
    Header,
    Layout,
    Needs,
    Record,
    Row,
    Source,
    bindings,
    growing_tree,
    in_scope,
    leaf_text,
    local_name,
    path_of,
    step_for,
    to_text,
)
from orchestrate.data.row import loosely
from orchestrate.errors import EvaluationError, InputError, Place, Problem, counted
from orchestrate.expressions.evaluation import RECORD_CONVERSIONS
from orchestrate.expressions.parser import literal
from orchestrate.mapping.cells import LINKS

MAX_FIELDS = 2000
SAMPLED_VALUES = 200
_SAMPLED_LENGTH = 80
_MOST_SKELETONS = 1000
_PLAIN = (str, int, Decimal, bool)
_XML = "http://www.w3.org/XML/1998/namespace"

_BETWEEN_RECORDS = b"<\0>"
_NOT_BLANK = rb"[^<\"\s&\xc2\xe1-\xe3]"  # Those left out can begin a blank, or a reference to one.
_FILLED_TEXT = re.compile(rb">\s*+%b[^<]*+" % _NOT_BLANK)
_FILLED_ATTRIBUTE = re.compile(rb'="(?<!type=")%b[^<":]*+"' % _NOT_BLANK)  # Not a kind of ID, nor a URI.


class Column(NamedTuple):
    """A field of the records, whatever their format."""

    names: tuple[str, ...]  # From the record down.
    accessor: str  # What follows `item` to read it.
    filled: int  # Records in which it is not blank.
    repeats: bool  # Within one record, so that the accessor gives a list.
    sample: list[str]  # Its first values that are not blank.
    part: tuple[str, ...] = ()  # In a nested table: the repeated parts that it is in.
    area: str = ""  # These two are from an EIB workbook's head.
    id_type: str = ""
    differs: bool = False  # Between the rows of one record.

    @classmethod
    def of_part(cls, part: str, name: str, layout: Layout) -> Column:
        """A column that only a sheet's head shows."""
        accessor = f"{_member(part)}[0]{_member(name)}"
        return _as_its_head_says(cls((part, name), accessor, 0, True, [], (part,)), layout)

    @property
    def label(self) -> str:
        return ".".join(self.names)

    @property
    def own_accessor(self) -> str:
        """What reads it from the record or the part's row that holds it."""
        return _member(self.names[-1])

    @property
    def is_plain(self) -> bool:
        """Whether its name alone finds it."""
        return bool(self.part) or self.accessor == self.own_accessor

    @property
    def is_a_link(self) -> bool:
        return loosely(self.names[-1].rstrip("* ")) in LINKS


@dataclass(eq=False)
class _FoundField:
    name: str = ""
    step: str = ""  # In an XPath or a JSONPath.
    needs_path: bool = False  # Its name alone does not find it.
    is_leaf: bool = False
    repeats: bool = False
    is_a_part: bool = False
    filled: int = 0
    last_parent: int = 0
    sample: list[str] = field(default_factory=list)
    children: dict[Any, _FoundField] = field(default_factory=dict)


class FieldCounter:
    """Finds the fields of records and counts them. Memory grows with the fields, not the records."""

    def __init__(self) -> None:
        self.records = 0
        self.namespaces: dict[str, str] = {}
        self.is_full = False
        self._root, self._fields, self._parents = _FoundField(), 0, 0
        self._language = ""
        self._filled: set[_FoundField] = set()  # By the record in hand.
        self._filled_by_skeleton: dict[bytes | None, set[_FoundField]] = {}

    def add_xml(self, records: list[Document]) -> None:
        """Count XML records, without parsing those of a shape that has been counted."""
        known, alike = self._filled_by_skeleton, Counter[bytes | None]()
        for record, skeleton in zip(records, _skeletons([each.content for each in records]), strict=True):
            if skeleton in known:
                alike[skeleton] += 1
                continue
            self.add(record)
            is_sampled = all(len(seen.sample) == SAMPLED_VALUES for seen in self._filled)
            if skeleton and is_sampled and len(known) < _MOST_SKELETONS:
                known[skeleton] = self._filled
        self.records += alike.total()
        for skeleton, count in alike.items():
            for seen in known[skeleton]:
                seen.filled += count

    def add(self, record: Any) -> None:
        self.records += 1
        self._filled = set()
        if isinstance(record, Row):
            self._row(record, self._root)
        elif isinstance(record, Document) and record.format == "xml":
            self._language = "XPath"
            if self.records == 1:
                self.namespaces |= in_scope(record.tree)
            self._element(record.tree, self._root)
        else:
            self._language = "JsonPath"
            self._value(record.tree if isinstance(record, Document) else record, self._root)
        for seen in self._filled:
            seen.filled += 1

    def columns(self) -> list[Column]:
        return list(self._columns(self._root, ()))

    def _new(
        self, parent: _FoundField, key: Any, name: str, step: str = "", needs_path: bool = False
    ) -> _FoundField:
        seen = _FoundField(name, step, needs_path)
        self.is_full |= self._fields >= MAX_FIELDS
        if not self.is_full:
            self._fields += 1
            parent.children[key] = seen
        return seen

    def _leaf(self, seen: _FoundField, text: str) -> None:
        seen.is_leaf = True
        if text and not text.isspace():
            self._filled.add(seen)
            if len(seen.sample) < SAMPLED_VALUES:
                seen.sample.append(text[:_SAMPLED_LENGTH])

    def _row(self, row: Row, parent: _FoundField) -> None:
        """A nested record's columns go by name, since it lacks any that differs between its rows."""
        for at, cell in enumerate(row.cells):
            key = row.header.names[at] if type(row) is not Row else at
            if key not in parent.children:  # A header is its own limit.
                parent.children[key] = _FoundField(_column_name(row.header, at))
            seen = parent.children[key]
            if (isinstance(cell, list) and type(row) is not Row) or (
                parent.is_a_part and isinstance(cell, list)
            ):
                seen.is_a_part = seen.repeats = True
                for inner in cell:
                    self._row(inner, seen)
            else:
                self._leaf(seen, _text(cell))

    def _value(self, value: Any, seen: _FoundField) -> None:
        if isinstance(value, dict):
            for key, member in dict.items(value):
                child = seen.children.get(key) or self._new(seen, key, key, path_of((key,))[1:])
                if len(child.sample) < SAMPLED_VALUES or type(member) not in _PLAIN:
                    self._value(member, child)
                elif type(member) is not str or member.strip():
                    self._filled.add(child)
        elif isinstance(value, list):
            members = seen.children.get(None) or self._new(seen, None, "", "[*]")
            members.repeats = True
            for member in value:
                self._value(member, members)
        elif value is not None or not seen.children:
            self._leaf(seen, _text(value))

    def _element(self, element: Element, seen: _FoundField, id_type: str = "") -> None:
        for name, value in element.items():
            if name != id_type:
                self._leaf(seen.children.get(("@", name)) or self._attribute(seen, element, name), value)
        if (text := leaf_text(element)) is not None:
            if text or not (seen.children or seen is self._root):
                self._leaf(seen, text)
            return
        self._parents = parent = self._parents + 1
        for child in element.iterchildren("*"):
            typed_by = _id_type_attribute(child)
            key = (child.tag, child.get(typed_by)) if typed_by else child.tag
            below = seen.children.get(key) or self._child(seen, key, child, typed_by)
            below.repeats |= below.last_parent == parent
            below.last_parent = parent
            self._element(child, below, typed_by)

    def _child(self, parent: _FoundField, key: Any, element: Element, typed_by: str) -> _FoundField:
        self.namespaces = in_scope(element) | self.namespaces
        name, step = local_name(element.tag), step_for(element, _prefixes(element))
        if not typed_by:
            return self._new(parent, key, name, step)
        test = f"{_attribute_step(element, typed_by)}='{element.get(typed_by)}'"
        return self._new(parent, key, element.get(typed_by, ""), f"{step}[{test}]", needs_path=True)

    def _attribute(self, parent: _FoundField, element: Element, name: str) -> _FoundField:
        return self._new(parent, ("@", name), local_name(name), _attribute_step(element, name))

    def _columns(self, seen: _FoundField, path: tuple[_FoundField, ...]) -> Iterator[Column]:
        if seen.is_leaf and (seen.filled or not seen.children):
            repeats = any(part.repeats for part in path)
            names = tuple(part.name for part in path if part.name)
            parts = tuple(part.name for part in path if part.is_a_part)
            accessor = "[0]".join(map(_member, names)) if parts else self._accessor(path, repeats)
            yield Column(names or ("item",), accessor, seen.filled, repeats, seen.sample, parts)
        names_here = [child.name for child in seen.children.values()]
        for child in seen.children.values():
            child.needs_path |= self._language == "XPath" and (
                names_here.count(child.name) > 1 or not _is_plain(child.name)
            )
            yield from self._columns(child, (*path, child))

    def _accessor(self, path: tuple[_FoundField, ...], repeats: bool) -> str:
        if self._language == "XPath" and not path:
            return '.stringAtXPath(".")'
        if not repeats and not any(part.needs_path for part in path):
            return "".join(_member(part.name) for part in path)
        steps = [part.step for part in path]
        written = "/".join(steps) if self._language == "XPath" else "".join(["$", *steps])
        method = "stringsAt" if repeats else "stringAt"
        return f".{method}{self._language}({literal(written)})"


def _skeletons(records: list[bytes]) -> Sequence[bytes | None]:
    """Give each one's markup with an x for each filled value, or None if that needs a parser."""
    xml = _BETWEEN_RECORDS.join(records)
    if b"<!" in xml or xml.count(b"<") != xml.count(b">"):
        return [_skeletons([each])[0] for each in records] if records[1:] else [None]
    return _FILLED_ATTRIBUTE.sub(b'="x"', _FILLED_TEXT.sub(b">x", xml)).split(_BETWEEN_RECORDS)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return "" if value is None else to_text(value)


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d_]\w*", name)) and name not in RECORD_CONVERSIONS


def _member(name: str) -> str:
    return f".{name}" if _is_plain(name) else f"[{literal(name)}]"


def _column_name(header: Header, at: int) -> str:
    """Name a column by its header, or by its number if two share that header."""
    try:
        header.position(header.names[at])
    except EvaluationError:
        return f"column_{at + 1}"
    return header.names[at]


def _id_type_attribute(element: Element) -> str:
    """Name the attribute that tells the `ID`s of a Workday reference apart, if this is one."""
    tag = str(element.tag)
    if not tag.endswith("}ID"):
        return ""
    name = f"{tag.removesuffix('ID')}type"
    return name if re.fullmatch(r"[\w.-]+", element.get(name, "")) else ""


def _prefixes(element: Element) -> dict[str, str]:
    """Give the prefixes that a path in this element's record may use."""
    return bindings(element.getroottree().getroot(), {})


def _attribute_step(element: Element, name: str) -> str:
    if not name.startswith("{"):
        return f"@{name}"
    known = {"xml": _XML, **_prefixes(element)}
    prefix = next((prefix for prefix, uri in known.items() if prefix and name.startswith(f"{{{uri}}}")), "*")
    return f"@{prefix}:{local_name(name)}"


@dataclass
class Profile:
    layout: Layout
    records: int | None = None  # None: it is not evident which they are.
    invalid: int = 0
    columns: list[Column] = field(default_factory=list)
    namespaces: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)


def _records_in(chunk: Chunk) -> list[Any]:
    """JSON is parsed a chunk at a time. If that fails, the record at fault says why."""
    if chunk.format == "json" and not chunk.invalid and all(type(each) is Record for each in chunk.records()):
        with suppress(InputError):
            return list(Document(b"[%b]" % b",".join(chunk.markup()), "json").tree)
    return chunk.records()


def profile_of(source: Source) -> Profile:
    """Read every record once. Invalid ones are counted, and the first is named."""
    counter, invalid, first_invalid = FieldCounter(), 0, ""
    for chunk in source.chunks(Needs(records=True)):
        records = _records_in(chunk)
        if chunk.invalid:
            invalid, first = invalid + len(chunk.invalid), min(chunk.invalid)
            place = Place(source.name, chunk.lines[first])
            first_invalid = first_invalid or f"{place}: {chunk.invalid[first]}"
        if left_out := {*chunk.invalid, *chunk.dropped}:
            records = [record for at, record in enumerate(records) if at not in left_out]
        if chunk.format == "xml" and set(map(type, records)) == {Record}:
            counter.add_xml(records)
        else:
            for record in records:
                counter.add(record)
    warnings = [note for note in source.notes if note.code != "path_chosen"]
    if invalid:
        message = f"{counted(invalid, 'record')} cannot be read. The first is {first_invalid}"
        warnings.append(Problem("invalid_records", message))
    if counter.is_full:
        message = f"{source.name}: fields past the limit of {MAX_FIELDS:,} are left out."
        warnings.append(Problem("limit", message))
    return Profile(
        source.layout,
        counter.records,
        invalid,
        [_as_its_head_says(column, source.layout) for column in counter.columns()],
        counter.namespaces,
        warnings,
        sheets=source.sheets,
    )


def _as_its_head_says(column: Column, layout: Layout) -> Column:
    path = "/".join(column.names)
    return column._replace(area=layout.areas.get(path, ""), id_type=layout.id_types.get(path, ""))


def inspect(document: Document, items: str | None) -> Profile:
    """Give the profile, with the other places where records might be."""
    try:
        profile = profile_of(document.records(items))
    except InputError as error:
        if error.problems[0].code != "no_items_path":
            raise
        profile = Profile(Layout(document.format), warnings=error.problems)
    if isinstance(document, Files):
        document = document.documents[0]
    profile.candidates = document.records().candidates()
    if profile.layout.format == "xml":
        root, _, _ = next(growing_tree(document.utf8_blocks(), document.label))
        profile.namespaces = in_scope(root) | profile.namespaces
    return profile
