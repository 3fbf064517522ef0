"""What every reader gives: a source of records, which delivers them in chunks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import repeat
from operator import add, itemgetter
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from orchestrate.data.row import Row
from orchestrate.errors import InputError, Place, Problem

T = TypeVar("T")
CHUNK_RECORDS = 1000
WORKERS_SETTING = "ORCHESTRATE_WORKERS"
SMALL_DOCUMENT = 2 << 20  # Bytes. Workers take one that is smaller as a whole, and a larger one in ranges.
# A reject file holds these beside each record. The readers take them out again, so that they are never sent.
LINE_FIELD, REASON_FIELD = "orchestrate_line", "orchestrate_reason"
REASON_MARK = f"# {REASON_FIELD}: "  # Starts the line above a reject, in a file that has no fields.
RECORD_FIELD = "orchestrate_record"  # Holds a JSON record that is no object, so that it can have a reason.
Rejected = tuple[Any, int, str]  # A record, its line, and the reason.
# "decimal" by the format's rules; "typed", as in a workbook's number cells; "likely" decimal; "unknown".
UsualPoints = Literal["decimal", "typed", "likely", "unknown"]


class Field(NamedTuple):
    """One read from a record: a chain of names, or the first leaf at a path."""

    kind: str
    parts: tuple[str, ...]

    @classmethod
    def named(cls, *names: str) -> Field:
        return cls("named", names)

    @classmethod
    def xpath(cls, path: str) -> Field:
        return cls("xpath", (path,))

    @classmethod
    def asked(cls, what: str | Field) -> Field:
        """Python code asks for a name, or for the one text at an XPath, which is of the kind "only"."""
        return what if isinstance(what, Field) else cls.named(what)

    @classmethod
    def jsonpath(cls, path: str) -> Field:
        return cls("jsonpath", (path,))

    def __str__(self) -> str:
        return ".".join(self.parts)


class PathUse(NamedTuple):
    """How a loop uses an XPath or a JSONPath."""

    takes_the_first: bool  # No later match is wanted.
    must_match: bool  # It is read from the loop's own records, and nothing tests whether it is there.


class Helpers(Protocol):
    """Worker processes, as a reader sees them."""

    def take_on(self, sizes: Sequence[int]) -> bool:
        """Note that documents of these sizes are to be read together, and say whether workers will help."""

    def read(
        self, parse: Callable[[T], Parsed | None], glance: Glance, pieces: Iterable[T]
    ) -> Iterator[tuple[T, Parsed | None]]:
        """Each piece with what `parse` makes of it, in order. A worker's chunks come with `glimpsed`."""


class Needs(NamedTuple):
    """What will be asked of each chunk, so that a source can prepare it. Anything else still works."""

    fields: tuple[Field, ...] = ()
    markup: bool = False
    records: bool = False
    namespaces: Mapping[str, str] = {}
    asked: list[str | Field] | None = None  # Grows with what Python code reads from the records.
    paths: Mapping[Field, PathUse] = {}  # All that the loop reads, in its passes too.
    workers: Helpers | None = None

    def so_far(self) -> Needs:
        """With the names that have been asked for among the fields, so that later chunks have them ready."""
        learnt = map(Field.asked, tuple(self.asked or ()))
        return self._replace(fields=tuple(dict.fromkeys((*self.fields, *learnt))))


@dataclass
class Layout:
    """What surrounds the records in their file."""

    format: str = "values"  # of the file: also "jsonl", "excel" and "parquet"
    items_path: str | None = None
    namespaces: dict[str, str] = field(default_factory=dict)  # that markup relies on; "" is the default
    wrappers: tuple[str, ...] = ()  # XML: the start tags around the records. JSON: the keys.
    columns: tuple[str, ...] = ()
    separator: str = ","
    sheet: str | None = None
    has_stated_encoding: bool = False
    is_by_position: bool = False  # Its JSONPath has conditions that only the whole file could meet.
    definition: str = ""  # Of a fixed-width file: its layout, as JSON.
    untyped: Collection[str] | None = None  # Of workbooks, as far as they have been read: as in `Points`.
    # What a field's values showed, or "" if two. For numbers the name ends in a blank and a `Points.usual`.
    conventions: dict[str, str] = field(default_factory=dict)
    files: dict[str, dict[str, Any]] = field(
        default_factory=dict
    )  # Of several: how each is unlike the first.
    margins: list[int] = field(default_factory=list)  # Of a table, or of each sheet: the columns to its left.
    # Of nested records. A column's path is such as "Emails/Type".
    parts: dict[str, list[str]] = field(default_factory=dict)  # The columns of each repeated part.
    areas: dict[str, str] = field(default_factory=dict)
    id_types: dict[str, str] = field(default_factory=dict)
    places: dict[str, list[int]] = field(default_factory=dict)  # The positions of its sheet, and of it there.
    sheets: dict[str, list[list[str]]] = field(default_factory=dict)  # The head of each.
    cover_sheets: dict[str, list[list[str]]] = field(default_factory=dict)  # Such as Overview, whole.

    def stored(self) -> dict[str, Any]:
        """Its fields, as a ledger keeps them."""
        return _storable(vars(self)) | {"files": {name: _storable(own) for name, own in self.files.items()}}

    def of_file(self, name: str) -> Layout:
        """The layout under which one file's records read as they did there."""
        return replace(self, files={}, **self.files.get(name, {}))

    @property
    def usual_points(self) -> UsualPoints:
        if self.format == "csv":  # Where the comma is the decimal mark, another separates the cells.
            return "likely" if self.separator == "," else "unknown"
        if self.format == "excel":
            return "typed"
        return "decimal" if self.format in ("xml", "json", "jsonl", "parquet", "fixed") else "likely"


def _storable(fields: dict[str, Any]) -> dict[str, Any]:
    return fields if fields.get("untyped") is None else fields | {"untyped": sorted(fields["untyped"])}


class Candidate(NamedTuple):
    """A path that could be the records."""

    path: str
    matches: int


class Points(NamedTuple):
    """What the point in a text such as 1.200 is, by the kind of file that holds it."""

    usual: UsualPoints = "likely"
    untyped: Set[str] = frozenset()  # Such texts in a workbook's text cells.
    columns: tuple[str, ...] = ()  # Those of its sheet, while a record's line still leads to each own cell.


def picked(values: Sequence[T], positions: Sequence[int]) -> list[T]:
    if len(positions) < 2:  # itemgetter is twice as fast as a loop, but gives no tuple for these.
        return [values[position] for position in positions]
    return list(itemgetter(*positions)(list(values) if type(values) is range else values))


class JoinedTexts(bytes):
    """Texts with a NUL between two, from a reader that has each of them at hand too."""

    texts: list[bytes]


class Chunk(ABC):
    """Consecutive records, with their lines. `invalid` and `dropped` hold a reason by position."""

    file = ""  # The file that they all come from, where their source has several.
    points = Points()
    makes_records_late = False  # Whether it holds a file's text, and reads a field without making its record.
    worked: Any = None  # What the loop makes of these records, if a worker has done that already.
    glimpsed: Any = None  # And what their reader's `Glance` found.

    def __init__(
        self, first: int, lines: Sequence[int], format: str, namespaces: Mapping[str, str] | None = None
    ) -> None:
        self.first = first
        self.lines = lines
        self.format = format
        self.namespaces = namespaces or {}
        self.invalid: dict[int, str] = {}
        self.dropped: dict[int, str] = {}
        self.columns: dict[Field, list[Any]] = {}

    def __len__(self) -> int:
        return len(self.lines)

    @abstractmethod
    def records(self) -> list[Any]: ...

    @abstractmethod
    def markup(self) -> list[bytes]:
        """Each record as a fragment in the chunk's format."""

    @abstractmethod
    def read_column(self, field: Field) -> list[Any]: ...

    def column(self, field: Field) -> list[Any]:
        """`read_field` for each record, or the EvaluationError in its place. Shared: do not change it."""
        if field not in self.columns:
            self.columns[field] = self.read_column(field)
        return self.columns[field]

    def as_mappings(self) -> list[Any] | None:
        """The records as Python code gets them, if that is cheaper than making the records first."""
        return None

    def release(self) -> None:
        """Let go of records that can be made again."""
        return

    def points_of(self, name: str) -> Points:
        """For one field, since the parts of a joined record come from several files."""
        return self.points

    def take(self, positions: Sequence[int]) -> Chunk:
        """The records at these positions. `first` stays this chunk's."""
        return _Subset(self, positions)

    def column_at(self, field: Field, positions: Sequence[int]) -> list[Any]:
        return picked(self.column(field), positions)

    def records_at(self, positions: Sequence[int]) -> list[Any]:
        return picked(self.records(), positions)

    def markup_at(self, positions: Sequence[int]) -> list[bytes]:
        return picked(self.markup(), positions)

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        """A column of texts in UTF-8 with a NUL between two, if that is cheaper than the list of them."""
        return None


ReadRange = tuple[Chunk, int]  # Records whose lines count from the start of a range, and its line breaks.
Parsed = tuple[list[Chunk], Any]  # The records of one piece of work, and what else its reader must know.
Glance = Callable[[Chunk], Any] | None  # What a reader has to know of each chunk, wherever it is parsed.
RangeParser = Callable[[T], ReadRange | None]  # It needs no other range, and gives None for any doubt.


def moved_down(chunk: Chunk, by: int) -> Chunk:
    """Give the chunk of a range the lines that it has in its file."""
    lines = chunk.lines
    is_range = isinstance(lines, range)
    chunk.lines = range(by, by + len(lines)) if is_range else list(map(add, lines, repeat(by)))
    return chunk


class _Subset(Chunk):
    """Some records of another chunk."""

    def __init__(self, whole: Chunk, positions: Sequence[int]) -> None:
        super().__init__(whole.first, picked(whole.lines, positions), whole.format, whole.namespaces)
        self._whole, self._positions, self.makes_records_late = whole, positions, whole.makes_records_late
        self.invalid, self.dropped = self._renumbered(whole.invalid), self._renumbered(whole.dropped)
        self.points = whole.points

    def points_of(self, name: str) -> Points:
        """A reader that leaves out a trailer hands on only the subset, so only that is told its points."""
        return self._whole.points_of(name) if self.points is self._whole.points else self.points

    def _renumbered(self, reasons: dict[int, str]) -> dict[int, str]:
        if not reasons:
            return {}
        return {new: reasons[old] for new, old in enumerate(self._positions) if old in reasons}

    def records(self) -> list[Any]:
        return self._whole.records_at(self._positions)

    def records_at(self, positions: Sequence[int]) -> list[Any]:
        return self._whole.records_at(picked(self._positions, positions))

    def as_mappings(self) -> list[Any] | None:
        return (whole := self._whole.as_mappings()) and picked(whole, self._positions)

    def markup(self) -> list[bytes]:
        return self._whole.markup_at(self._positions)

    def read_column(self, field: Field) -> list[Any]:
        return self._whole.column_at(field, self._positions)

    def column_at(self, field: Field, positions: Sequence[int]) -> list[Any]:
        return self._whole.column_at(field, picked(self._positions, positions))

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        return self._whole.joined(field, self._positions) if positions is None else None


class Source:
    """Records in order. `layout` is valid once the first chunk is out, and `notes` after the last."""

    is_repeatable = False  # Whether reading it twice gives the same records, and costs only time.
    is_reject_file = False  # Known once the first chunk is out.
    holds_parts = False  # A reason that has been read says that a part of its record's group was delivered.
    has_exact_markup = False  # Whether `restored_chunk` can make its records again from their markup.
    origin: Any = None  # What has been found in its columns, where no loop reads it.
    present: Callable[[Any], Any] | None = None  # Makes each record what a user's code iterates over.

    def __init__(self, name: str = "", format: str = "values") -> None:
        self.name = name
        self.format = format
        self.layout = Layout(format)
        self.notes: list[Problem] = []
        self.trailer: list[Row] = []
        self.sheets: list[str] = []
        # In a reject file's reasons: fields and their conventions, with that file's `Points.usual`.
        self.noted: set[tuple[str, str, str]] = set()

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        raise NotImplementedError

    def documents(self) -> list[Any]:
        """The sources that it is made of, each of which reads one document."""
        return []

    def again(self, needs: Needs) -> Iterator[Chunk]:
        """The same chunks, while a first reading goes on. Only for a source that `is_repeatable`."""
        return copy(self).chunks(needs)

    def fingerprint(self) -> str | None:
        """A hash of records that are held in memory. None for files, iterators and remote sources."""
        return None

    def candidates(self) -> list[Candidate]:
        """The paths that could be the records, outermost first. A table or a text has none."""
        return []

    def note(self, code: str, message: str) -> None:
        problem = Problem(code, f"{self.name}: {message}")
        if problem not in self.notes:
            self.notes.append(problem)

    def __iter__(self) -> Iterator[Any]:
        has_documents = bool(self.documents())
        for chunk in self.chunks(Needs(records=True)):
            for position, record in enumerate(chunk.records()):
                if has_documents and isinstance(record, Row):
                    record._place = self
                if position in chunk.invalid:
                    raise InputError(
                        chunk.invalid[position], Place(chunk.file or self.name, chunk.lines[position])
                    )
                if position not in chunk.dropped:
                    yield self.present(record) if self.present else record
