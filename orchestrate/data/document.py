"""A document: bytes in a known format, in memory or in a file."""

from __future__ import annotations

import codecs
import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from orchestrate.data import streams
from orchestrate.data.formats import EXTENSIONS, MEDIA_TYPES, format_of
from orchestrate.errors import FlowError, InputError, MissingValue, did_you_mean

if TYPE_CHECKING:
    from orchestrate.data.row import Row
    from orchestrate.data.source import Source

_MOST_ASKED = 100
_NOT_PICKLED = ("tree", "_spool", "_known", "_at")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Content that starts like this may be in another encoding, or have an XML declaration that names one.
_NOT_PLAIN = (*_BYTE_ORDER_MARKS, b"\0", b"<\0", b"<?", b" ", b"\r", b"\n")


class ReadOptions(NamedTuple):
    """How to read a file, where it cannot say so itself."""

    encoding: str | None = None  # UTF-8 unless stated. A byte order mark wins.
    separator: str | None = None  # Found from the first rows unless stated.
    quote: str = '"'  # Empty: quotes are plain text.
    header: bool = True  # False: the first row is a record.
    columns: Sequence[str] | None = None  # Names for a file that has no header row.
    sheet: str | None = None
    skip: int | None = None  # Lines above the header. Titles are recognised unless this is stated.
    trailer: int | None = None  # Rows at the end that are not records.
    ragged: bool = False  # Rows may differ in length. Read their cells by position.

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> ReadOptions:
        for name in given.keys() - cls._fields:
            raise FlowError(f'"{name}" is not an option for reading.{did_you_mean(name, cls._fields)}')
        options = cls(**{name: value for name, value in given.items() if value is not None})
        if options.separator in ("tab", "\\t"):
            options = options._replace(separator="\t")
        if len(options.separator or "") > 1 or len(options.quote) > 1 or options.separator == options.quote:
            raise FlowError("separator and quote must be one character each, and differ.")
        if not all(isinstance(rows, int) and rows >= 0 for rows in (options.skip or 0, options.trailer or 0)):
            raise FlowError("skip and trailer must be whole numbers, 0 or more.")
        try:
            "".encode(options.encoding or "utf-8")
        except LookupError:
            raise FlowError(f'"{options.encoding}" is not an encoding. Try utf-8 or cp1252.') from None
        return options


class Document:
    """XML, JSON, CSV or other content. Nothing is read or parsed until it is needed."""

    path: Path | None = None
    options = ReadOptions()
    labels: tuple[str, ...] = ()
    _name = ""
    _spool: IO[bytes] | None = None

    def __init__(
        self, content: bytes | str, format: str, name: str = "", labels: Iterable[str] = (), **options: Any
    ) -> None:
        if format not in MEDIA_TYPES:
            raise FlowError(f'"{format}" is not a format. Use one of {", ".join(MEDIA_TYPES)}.')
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
    def from_file(path: str | os.PathLike[str], format: str | None = None, **options: Any) -> Document:
        """A document that stays on disk. "-" is standard input, and gzip is unpacked as it is read."""
        file, spool = Path(path), None
        name = "standard input" if path == "-" else file.name
        if path == "-" or file.is_fifo():
            spool = streams.spooled(sys.stdin.buffer if path == "-" else streams.open_file(file))
            file = Path(spool.name)
        streams.open_file(file).close()
        format = format or format_of(name) or (streams.evident_format(file) if spool else "binary")
        document = Document(b"", format, name, **options)
        document.path, document._spool = file.absolute(), spool
        return document

    @property
    def name(self) -> str:
        return self._name

    @property
    def is_lasting(self) -> bool:
        """Whether it is a file that stays when this process ends, as standard input does not."""
        return self.path is not None and self._spool is None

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
        return streams.as_utf8(self.blocks(max(size, 4)), self.options.encoding, self.format, self.label)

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
        return MEDIA_TYPES[self.format][0]

    @property
    def extension(self) -> str:
        """With its dot."""
        return EXTENSIONS[self.format][0]

    @cached_property
    def tree(self) -> Any:
        """The root element of XML, or the plain values of JSON. It is shared: do not change it."""
        from orchestrate.data import json_tree, xml_tree

        if self.format == "xml":
            return xml_tree.parse_xml(self.utf8, self.label)
        if self.format == "json":
            return json_tree.parse_json(self.text, self.label)
        raise InputError(f"this is {self.format}, where XML or JSON is needed.", self.label)

    def relabelled(
        self, format: str | None = None, name: str | None = None, labels: Iterable[str] | None = None
    ) -> Document:
        name = self._name if name is None else name
        labels = self.labels if labels is None else labels
        twin = Document(self._content, format or self.format, name, labels)
        twin.path, twin.options, twin._spool = self.path, self.options, self._spool
        return twin

    def with_options(self, **options: Any) -> Document:
        """The same content, read with other ReadOptions."""
        twin = self.relabelled()
        twin.options = ReadOptions.of(self.options._asdict() | options)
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
        from orchestrate.data.reading import records_of

        return records_of(self, path, namespaces or {}, exact)

    def trailer_rows(self) -> list[Row]:
        """The last rows of a table, which the `trailer` option keeps out of its records."""
        from orchestrate.data.tables import trailer_of

        return trailer_of(self)

    def __getitem__(self, name: str) -> Any:
        from orchestrate.data.fields import read_name

        return read_name(self, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self.format not in ("xml", "json") and name != "trailer":
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: str) -> bool:
        return self.get(name, self) is not self

    def __iter__(self) -> Iterator[Any]:
        return iter(self.records())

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


class Known(NamedTuple):
    """Fields that were read for a whole chunk, and where to note the names of others that are wanted."""

    columns: Mapping[str, list[Any]]
    asked: list[str] | None


class Record(Document):
    """One XML element or JSON value out of a larger document, in UTF-8."""

    _known, _at = Known({}, None), 0

    def __init__(self, content: bytes, format: str) -> None:
        self._content = content
        self.format = format

    def __getitem__(self, name: str) -> Any:
        columns, asked = self._known
        if name in columns and type(value := columns[name][self._at]) is str:
            return value
        value = super().__getitem__(name)
        if asked is not None and type(value) is str and name not in asked and len(asked) < _MOST_ASKED:
            asked.append(name)
        return value

    @property
    def name(self) -> Any:
        """A record has no file name, so `item.name` is its field, like any other."""
        return self.get("name", "")
