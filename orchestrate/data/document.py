"""A document: bytes in a known format, in memory or in a file. And the table of those formats."""

from __future__ import annotations

import codecs
import io
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple, Protocol

from orchestrate.data import streams
from orchestrate.data.csv_escapes import with_doubled_quotes
from orchestrate.data.json_tree import JsonText, parse_json
from orchestrate.data.options import ReadOptions
from orchestrate.data.row import Row, missing_field
from orchestrate.data.source import Field, Layout, Needs, Rejected, Source
from orchestrate.data.xml_tree import Element, is_nil, leaf_text, named_child, parse_xml, serialised
from orchestrate.errors import EvaluationError, FlowError, InputError, MissingValue, Place
from orchestrate.system import reachable

File = str | os.PathLike[str] | bytes | bytearray | IO[Any]

_MOST_ASKED = 100
_NOT_PICKLED = ("tree", "_spool", "_known", "_at", "_whole", "_is_presented", "_watch", "_place", "_copies")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Content that starts like this may be in another encoding, or have an XML declaration that names one.
_NOT_PLAIN = (*_BYTE_ORDER_MARKS, b"\0", b"<\0", b"<?", b" ", b"\r", b"\n")


def are_plain_utf8(contents: list[bytes]) -> bool:
    return not any(start.startswith(_NOT_PLAIN) for start in set(map(itemgetter(slice(3)), contents)))


class ItemsPath(NamedTuple):
    """Which parts of a document are its records."""

    path: str | None
    namespaces: Mapping[str, str]
    exact: bool


class Format(Protocol):
    """How one kind of file is read, and how its rejects are written. `add_format` makes it known."""

    name: str
    extensions: Sequence[str]  # Each with its dot. The first of these, and of the media types, is written.
    media_types: Sequence[str]
    is_text: bool = True

    def read(self, document: Document, items: ItemsPath) -> Source:
        """The document's records. Nothing is read until the source is asked for them."""

    def write_rejects(self, layout: Layout, rejects: Iterable[Rejected]) -> Document:
        """A file that reads back as the same records, with each one's reason beside it."""


FORMATS: dict[str, Format] = {}


def add_format(format: Format) -> None:
    """Make a format's name, file endings and media types work wherever ours do."""
    if type(FORMATS.get(format.name, format)) is not type(format):
        raise FlowError(f'there is already a format "{format.name}". Give the new one another name.')
    if not format.media_types or not format.extensions or any(e[:1] != "." for e in format.extensions):
        raise FlowError(f'the format "{format.name}" needs a media type, and an extension such as ".abc".')
    FORMATS[format.name] = format
    _format_of.cache_clear()


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise FlowError(f'"{name}" is not a format. Use one of {", ".join(FORMATS)}.')
    return FORMATS[name]


def format_of(media_type_or_file_name: str) -> str | None:
    """The format that has this media type, or else the longest ending of this name."""
    return _format_of(media_type_or_file_name.lower(), len(FORMATS))


@lru_cache(maxsize=256)
def _format_of(label: str, _formats_known: int) -> str | None:
    media_type, best, longest = label.partition(";")[0].strip(), None, 0
    for name, format in FORMATS.items():
        if media_type in map(str.lower, format.media_types):
            return name
        for ending in (*format.extensions, f"+{name}"):
            ends = media_type if ending[0] == "+" else label.removesuffix(".gz")
            if len(ending) > longest and ends.endswith(ending.lower()):
                best, longest = name, len(ending)
    return best


def evident_format(start: str | bytes, *, is_template: bool = False) -> str | None:
    """XML or JSON, if the text starts like it. A template may start with `{{` or `[INFO]` and be neither."""
    text = start.lstrip()[:1].decode("latin-1") if isinstance(start, bytes) else start.lstrip()
    is_json = re.match(r'\{\s*["}]|\[\s*[\[{"\]]' if is_template else r"[{\[]", text)
    return "xml" if text.startswith("<") else "json" if is_json else None


def _piped_format(path: Path, name: str) -> str:
    """Piped data has no extension to go by."""
    start = next(streams.as_utf8(streams.file_blocks(path, 1 << 16, name), None, False, name), b"")
    if re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", start):
        return "jsonl"
    return evident_format(start) or {b"PK\3\4": "excel", b"PAR1": "parquet"}.get(start[:4], "csv")


class Ancestors(NamedTuple):
    """What stands around a record, outermost first."""

    openings: tuple[bytes, ...] = ()  # Each starts an element, object or array, and holds its kept children.
    kept: frozenset[str] = frozenset()  # The names of those children.


class Document:
    """XML, JSON, CSV or other content. Nothing is read or parsed until it is needed."""

    path: Path | None = None
    options = ReadOptions()
    labels: tuple[str, ...] = ()
    format_is_guessed = False  # from the ending of its name
    # Why its records may not be all there, and the name of the field that says so, which can still be read.
    _doubt: tuple[str, str] | None = None
    _name = ""
    _for_python: ClassVar[Callable[[Any], Any]]  # Set by `values`, which builds on this module.
    _is_presented = False  # Of a record that is an array: a user's code holds it.
    _ancestors = Ancestors()
    _copies: Any = None  # Of one that the run has made: what its texts were copied from.
    _spool: object = None  # Keeps a temporary file alive.

    def __init__(
        self, content: bytes | str, format: str, name: str = "", labels: Iterable[str] = (), **options: Any
    ) -> None:
        format_named(format)
        if isinstance(content, str):
            content = streams.declared_utf8(content.encode()) if format == "xml" else content.encode()
            options.pop("encoding", None)
        self._content = content
        self.format = format
        self._name = name
        self.labels = tuple(labels)
        if options:
            self.options = ReadOptions.of(options)

    @staticmethod
    def utf8_of_each(values: list[Any], format: str) -> list[bytes] | None:
        """The contents, if the values are all documents of this format that are in memory, in plain UTF-8."""
        if not set(map(type, values)) <= {Document, Record}:
            return None
        if set(map(attrgetter("format", "path", "options.encoding"), values)) != {(format, None, None)}:
            return None
        contents = list(map(attrgetter("_content"), values))
        return contents if are_plain_utf8(contents) else None

    @staticmethod
    def from_file(path: File, format: str | None = None, **options: Any) -> Document:
        """A document that stays on disk. "-" is standard input, and gzip is unpacked as it is read."""
        if not isinstance(path, str | os.PathLike):
            return _document_in(
                io.BytesIO(path) if isinstance(path, bytes | bytearray) else path, format, options
            )
        file, spool = Path(reachable(path)), None
        name = "standard input" if path == "-" else file.name
        if path == "-" or file.is_fifo():
            spool = streams.spooled(sys.stdin.buffer if path == "-" else streams.open_file(file))
            file = Path(spool.name)
        streams.open_file(file).close()
        format = format or ("fixed" if options.get("layout") else None)
        is_guessed = not format
        format = format or format_of(name) or (_piped_format(file, name) if spool else "binary")
        document = Document(b"", format, name, **options)
        document.path, document._spool = file.absolute(), spool
        document.format_is_guessed = is_guessed
        return document

    @property
    def name(self) -> str:
        return self._name

    @property
    def is_lasting(self) -> bool:
        """Whether it is a file that stays when this process ends, as standard input does not."""
        return self.path is not None and self._spool is None

    @property
    def files(self) -> list[Path]:
        """The lasting files that its records depend on."""
        return [Path(path) for path in (self.is_lasting and self.path, self.options.layout_file) if path]

    @property
    def label(self) -> str:
        """What messages call it."""
        return self._name or f"the {self.format.upper()} document"

    def blocks(self, size: int = 1 << 18) -> Iterator[bytes]:
        """The content, a piece at a time."""
        if self.path:
            return streams.file_blocks(self.path, size, self.label)
        stream = io.BytesIO(self._content)
        return iter(lambda: stream.read(size), b"")

    def utf8_blocks(self, size: int = 1 << 18) -> Iterator[bytes]:
        """The content as UTF-8 with no byte order mark. Bytes that were UTF-8 already are not checked."""
        blocks = self.blocks(max(size, 4))
        if self.path and self.options.encoding:
            blocks = streams.unless_utf8(blocks, self.options.encoding, self.label)
        return streams.as_utf8(blocks, self.options.encoding, self.format == "xml", self.label)

    @property
    def content(self) -> bytes:
        return b"".join(self.blocks()) if self.path else self._content

    @property
    def utf8(self) -> bytes:
        plain = not (self.path or self.options.encoding or self._content.startswith(_NOT_PLAIN))
        return self._content if plain else b"".join(self.utf8_blocks())

    @property
    def text(self) -> str:
        return streams.decoded(self.utf8, self.label)

    @property
    def size(self) -> int:
        if self.path and streams.is_gzip(self.path):
            return sum(map(len, self.blocks()))
        return self.path.stat().st_size if self.path else len(self._content)

    @property
    def media_type(self) -> str:
        stated = self.options.media_type if self.format in ("binary", "text") else None
        return stated or FORMATS[self.format].media_types[0]

    @property
    def extension(self) -> str:
        """With its dot."""
        return FORMATS[self.format].extensions[0]

    @cached_property
    def tree(self) -> Any:
        """The root element of XML, or the plain values of JSON. It is shared: do not change it."""
        if self.format == "xml":
            return parse_xml(self.utf8, self.label)
        if self.format == "json":
            return parse_json(self.text, self.label)
        raise InputError(f"this is {self.format}, where XML or JSON is needed.", self.label)

    def relabelled(
        self, format: str | None = None, name: str | None = None, labels: Iterable[str] | None = None
    ) -> Document:
        name = self._name if name is None else name
        labels = self.labels if labels is None else labels
        twin = Document(self._content, format or self.format, name, labels)
        twin.path, twin.options, twin._spool = self.path, self.options, self._spool
        if self._doubt:
            twin._doubt = self._doubt
        if self._copies:
            twin._copies = self._copies
        twin.format_is_guessed = self.format_is_guessed and not format
        return twin

    def doubted(self, cause: str, field: str = "") -> Document:
        """The same content, as a document that raises an error for this cause when asked for records."""
        twin = self.relabelled()
        twin._doubt = cause, field
        return twin

    def with_options(self, **options: Any) -> Document:
        """The same content, read with other ReadOptions."""
        twin = self.relabelled()
        twin.options = ReadOptions.of(self.options._asdict() | options)
        return twin

    def _in_standard_csv(self) -> Document:
        options = self.options
        quote, escape = options.quote or '"', options.escape
        if not escape or self.format != "csv" or not any(quote.encode() in block for block in self.blocks()):
            return self
        if escape + quote not in (text := self.text):
            return self
        twin = Document(with_doubled_quotes(text, options.separator or ",", quote, escape), "csv", self.name)
        twin.options = options._replace(escape=None, encoding=None)
        return twin

    def digest(self) -> str:
        import hashlib

        digest = hashlib.sha256()
        for block in self.blocks():
            digest.update(block)
        return digest.hexdigest()

    def records(
        self, path: str | None = None, namespaces: Mapping[str, str] | None = None, *, exact: bool = False
    ) -> Source:
        """With `exact`, a JSONPath gives just the nodes that RFC 9535 says, even none."""
        if self._doubt and self._doubt[1] not in re.findall(r"\w+", path or ""):
            raise InputError(self._doubt[0], code="incomplete_read")
        source = FORMATS[self.format].read(self._in_standard_csv(), ItemsPath(path, namespaces or {}, exact))
        if path and source.layout.items_path is None:
            cause = f"the items of {self.format} are its rows, so it takes no path. Remove {path}."
            raise FlowError(cause, self.label)
        # A user's code gets mappings, however it came by the document. Ours reads the records themselves.
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("orchestrate."):
            source.present = Document._for_python
        return source

    def trailer_rows(self) -> list[Row]:
        """The last rows of a table, which the `trailer` option keeps out of its records."""
        if not (self.options.trailer or self.options.layout):
            fix = "Read a CSV or Excel file with the option trailer: 1."
            raise EvaluationError(f"it has no trailer. {fix}", Place(self.label))
        source = self.records()
        deque(source.chunks(Needs()), maxlen=0)
        return source.trailer

    def __getitem__(self, name: Any) -> Any:
        """A part comes in the form in which a user's code gets records."""
        value = self._member(name)
        if type(value) is not Record or (type(self) is Record and not self._is_presented):
            return value
        value._is_presented = True
        return Document._for_python(value)

    def _member(self, name: Any) -> Any:
        if self.format == "xml":
            return element_field(self.tree, (name,))
        if self.format == "json":
            members: Any = self.tree
            if isinstance(members, list) and type(name) is int:
                name = range(len(members))[name]
            elif not isinstance(members, dict) or name not in members:
                raise missing_field(str(name), members if isinstance(members, dict) else ())
            is_nested = isinstance(value := members[name], dict | list)
            if is_nested:
                value = Record(JsonText(self.utf8).at((name,))[0], "json")
                if self._doubt and name != self._doubt[1]:
                    value._doubt = self._doubt
            return value
        if name == "trailer":
            rows = self.trailer_rows()
            return rows[0] if len(rows) == 1 else rows
        raise EvaluationError(f'{self.label} has no field "{name}" of its own. Loop over its records.')

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self.format not in ("xml", "json") and name != "trailer":
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: str) -> bool:
        return self.get(name, self) is not self

    def __iter__(self) -> Iterator[Any]:
        return map(Document._for_python, self.records())

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except MissingValue:
            return default

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Document) and (self.format, self.content) == (other.format, other.content)

    def __hash__(self) -> int:
        return hash((self.format, self.content))

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        return state | {"path": None, "_content": self.content} if self._spool else state

    def __repr__(self) -> str:
        return f"Document({self.path or self._content[:60]!r}, {self.format!r})"


def is_open_file(value: Any) -> bool:
    return hasattr(type(value), "read") or isinstance(getattr(value, "__dict__", {}).get("file"), io.IOBase)


def _document_in(file: Any, format: str | None, options: dict[str, Any]) -> Document:
    """The document in an open file. Its format follows from its name if it has one, else from its start."""
    if not is_open_file(file) or getattr(file, "closed", False):
        raise FlowError(f"expected a path, bytes or a file that is still open, not {file!r:.60}.")
    spool, path = streams.spooled_file(file), getattr(file, "name", None)
    name = Path(path).name if isinstance(path, str) and path else "the stream"
    if isinstance(file.read(0), str):
        options |= {"encoding": "utf-8"}
    format = format or format_of(name) or _piped_format(Path(spool.name), name)
    document = Document(b"", format, name, **options)
    document.path, document._spool = Path(spool.name), spool
    return document


class Known(NamedTuple):
    """Fields that were read for a whole chunk. A record adds to `asked` the names that it lacked."""

    columns: Mapping[str | Field, list[Any]]
    asked: list[str | Field] | None
    # XML for Python code. By name: a text, the texts of a repeated element, or True for one with children.
    parts: Mapping[str, list[Any]] = {}
    inner: Mapping[str, Known] = {}  # What is known inside those that have children.
    path: tuple[str, ...] = ()  # The names that lead here from the chunk's records.

    def inside(self, name: str) -> Known:
        return self.inner.get(name) or Known({}, self.asked, path=(*self.path, name))

    def learn(self, what: str | Field) -> None:
        if self.asked is not None and what not in self.asked and len(self.asked) < _MOST_ASKED:
            self.asked.append(what)


class Record(Document):
    """One XML element or JSON value out of a larger document, in UTF-8."""

    _known, _at = Known({}, None), 0
    _whole: Record | None = None
    _watch: Callable[[str, Any], None] | None = None  # Told of each part that a user's code takes from it.
    _place: Any = None  # As a row's.

    def __init__(self, content: bytes, format: str) -> None:
        self._content = content
        self.format = format

    def __getitem__(self, name: str) -> Any:
        column = self._known.columns.get(name)
        if column and type(value := column[self._at]) is str:
            return value
        if type(value := super().__getitem__(name)) is str or (
            self.format == "json" and not isinstance(value, Document)
        ):
            self._known.learn(Field("part", (*self._known.path, name)) if self._known.path else name)
        return value

    def _child(self, name: str) -> Record:
        """A child that is known to have children. Its markup is cut out only if it is asked for."""
        part = Record.__new__(Record)
        part.format, part._known, part._at, part._whole = "xml", self._known.inside(name), self._at, self
        return part

    def __getattr__(self, name: str) -> Any:
        if name == "_content" and self._whole is not None:
            self._content = element_field(self._whole.tree, self._known.path[-1:]).content
            return self._content
        return super().__getattr__(name)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_content": self._content}

    @property
    def name(self) -> Any:
        """A record has no file name, so `item.name` is its field, like any other."""
        return self.get("name", "")


def element_record(element: Element) -> Record:
    return Record(serialised(element), "xml")


def element_value(element: Element) -> str | Record | None:
    """The text of a leaf, null for xsi:nil, or else the element as a record."""
    if is_nil(element):
        return None
    text = leaf_text(element)
    return element_record(element) if text is None else text


def element_field(element: Element, names: tuple[str, ...]) -> Any:
    found: Element | str = element
    for name in names:
        if isinstance(found, str):
            raise missing_field(name, ())
        found = named_child(found, name)
    return found if isinstance(found, str) else element_value(found)
