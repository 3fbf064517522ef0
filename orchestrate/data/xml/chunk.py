"""A chunk of XML records, whose fields are all fetched in one XSLT pass."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

from lxml import etree

from orchestrate.data import xpaths
from orchestrate.data.document import Record, element_field
from orchestrate.data.fields import first_leaf
from orchestrate.data.records import RecordsChunk
from orchestrate.data.search import holds
from orchestrate.data.source import Field, Needs
from orchestrate.data.xml.steps import from_record
from orchestrate.data.xml_tree import Element, declarations, parse_xml, quoted, serialised, with_namespaces
from orchestrate.errors import EvaluationError

_SEPARATOR = "\x7f"  # It can be in the data too, which the number of pieces then shows.
_OWN = "_record"


class XmlChunk(RecordsChunk):
    """Fragments that rely on the `inherited` namespaces being declared around them."""

    makes_records_late = True

    def __init__(
        self,
        fragments: list[bytes] | Callable[[], list[bytes]],
        lines: Sequence[int],
        inherited: Mapping[str, str],
        namespaces: Mapping[str, str],
    ) -> None:
        super().__init__(0, lines, "xml", namespaces)
        self._fragments, self._inherited = fragments, inherited
        self._records: list[Record] | None = None
        self.prepared = Needs()  # What its columns were read for.

    def markup(self) -> list[bytes]:
        if callable(self._fragments):
            self._fragments = self._fragments()
        return self._fragments

    def records(self) -> list[Any]:
        if self._records is None:
            records = list(map(Record, _standing_alone(self.markup(), self._inherited), repeat("xml")))
            self._records = self.prefetched(records, self.prepared)
        return self._records

    def records_at(self, positions: Sequence[int]) -> list[Any]:
        if self._records is not None or 10 * len(positions) > len(self):
            return super().records_at(positions)
        return [Record(with_namespaces(part, self._inherited), "xml") for part in self.markup_at(positions)]

    def release(self) -> None:
        self._records = None

    def fetch(self, fields: Sequence[Field], root: Element | None = None, path: str = "*") -> None:
        """Read many fields at once, from the records at `path` in `root` if they are parsed already."""
        if not fields or not len(self):
            return
        # Records that declare nothing have the same prefixes as their neighbours.
        alike = root is not None or all(b"xmlns" not in part.partition(b">")[0] for part in self.markup())
        if root is None:
            opening = f"<_{declarations(self._inherited)}>".encode()
            root = parse_xml(b"".join([opening, *self.markup(), b"</_>"]))
        self.columns |= _Fetch(root, path, self.namespaces, alike).columns(fields)


def _standing_alone(fragments: list[bytes], inherited: Mapping[str, str]) -> list[bytes]:
    """`with_namespaces` of each. Most have one name, and declare nothing themselves."""
    if not (inherited and fragments):
        return fragments
    start = re.split(rb"[\s/>]", fragments[0], maxsplit=1)[0]
    starts = repeat((start + b">", start + b" ", start + b"/"))
    if not all(map(bytes.startswith, fragments, starts)) or holds(b"".join(fragments), b"xmlns"):
        return [with_namespaces(fragment, inherited) for fragment in fragments]
    declaring = start + declarations(inherited).encode()
    return [fragment.replace(start, declaring, 1) for fragment in fragments]


def fragments_of(elements: Iterable[Element], inherited: Mapping[str, str]) -> list[bytes]:
    """Each element's markup, less the declarations that `inherited` makes, and safe from its default."""
    redundant = [declarations({prefix: uri}).encode() for prefix, uri in inherited.items()]
    fragments = []
    for element in elements:
        tag, end, rest = serialised(element).partition(b">")
        if "" in inherited and None not in element.nsmap:
            tag = with_namespaces(tag, {"": ""})
        for declaration in redundant:
            tag = tag.replace(declaration, b"", 1)
        fragments.append(tag + end + rest)
    return fragments


class _Fetch:
    """XSLT gives the text of each field. Whatever is not plainly one leaf is then read the slow way."""

    def __init__(self, root: Element, path: str, namespaces: Mapping[str, str], alike: bool) -> None:
        self._root, self._path = root, path
        self._records: list[Any] = root.xpath(path)
        first = self._records[0]
        self._known = xpaths.bindings(first, namespaces)
        self._own = etree.QName(first).namespace
        self._alike = alike

    def columns(self, fields: Sequence[Field]) -> dict[Field, list[Any]]:
        paths = {field: path for field in fields if (path := self._path_of(field))}
        texts, checks = self._transform(tuple(paths.values()))
        columns = {}
        for at, field in enumerate(paths):
            column: list[Any] = texts[at :: len(paths)]
            found, irregular = checks[2 * at : 2 * at + 2] or ("", "")
            if irregular != "0" or not self._complete(field, column, int(found)):
                column = [self._read(record, field) for record in self._records]
            columns[field] = column
        return columns

    def _path_of(self, field: Field) -> str | None:
        if field.kind == "xpath":
            path = from_record(field.parts[0]) if self._alike else None
            if path and xpaths.prefixes_in(path) <= self._known.keys():
                return xpaths.as_xpath_1(path, bool(self._known.get("")))
        elif field.kind == "named" and all(re.fullmatch(r"[A-Za-z_][\w.\-]*", n, re.A) for n in field.parts):
            if len(field.parts) == 1 and field.parts[0] in self._records[0].attrib:
                return f"@{field.parts[0]} "
            return "/".join(f"{_OWN}:{name}" if self._own else name for name in field.parts) + " "
        return None

    def _transform(self, paths: tuple[str, ...]) -> tuple[list[str], list[str]]:
        """The fields of every record in a row; and for each field, its count and its irregularities."""
        if not paths:
            return [], []
        known = xpaths.for_lxml({**self._known, _OWN: self._own or ""})
        try:
            transform = _stylesheet(self._path, paths, tuple(known.items()), threading.get_ident())
            pieces = bytes(transform(self._root)).decode().split(_SEPARATOR)
        except etree.XSLTError:  # such as a function of XPath 1 with the arguments of XPath 2
            return [], []
        size = len(paths) * len(self._records)
        return (pieces[:size], pieces[size:-1]) if len(pieces) == size + 2 * len(paths) + 1 else ([], [])

    def _complete(self, field: Field, column: list[Any], found: int) -> bool:
        """Tell empty from missing. False if some record has a named field twice."""
        empty = column.count("")
        position, single = -1, len(column) - empty
        for _ in range(empty):
            position = column.index("", position + 1)
            column[position] = self._read(self._records[position], field)
            if found != single and column[position] in ("", None) and field.kind == "named":
                single += self._is_element(self._records[position], field)
        return field.kind == "xpath" or found == single

    @staticmethod
    def _is_element(record: Element, field: Field) -> bool:
        return record.find("/".join("{*}" + name for name in field.parts)) is not None

    def _read(self, record: Element, field: Field) -> Any:
        try:
            if field.kind == "named":
                return element_field(record, field.parts)
            path = field.parts[0]
            return first_leaf(xpaths.select(record, from_record(path) or path, self._known), path)
        except EvaluationError as error:
            return error.with_traceback(None)


@lru_cache(maxsize=128)
def _stylesheet(records: str, paths: tuple[str, ...], known: tuple[tuple[str, str], ...], thread: int) -> Any:
    """One for each thread. The path of a named field ends in a blank, and is checked more strictly."""
    own = f"{_OWN}:*" if _OWN in dict(known) else "*[not(namespace-uri())]"

    def output(*values: str) -> str:
        parts = "".join(f"{value}, '{_SEPARATOR}', " for value in values)
        return f"<_xsl:value-of select={quoted(f'concat({parts[:-2]})')}/>"

    def variable(name: str, value: str) -> str:
        return f'<_xsl:variable name="{name}" select={quoted(value)}/>'

    checks = [variable("foreign", f"count($r/*) - count($r/{own})")]
    for at, path in enumerate(paths):
        doubts = [f"count($f{at}/*)", f"count($f{at}/@_xsi:nil/../text())"]
        if path.endswith(" "):
            # A name matches in any namespace, and every step on the way must occur once.
            parents = [path[: slash.start()] for slash in re.finditer("/", path)]
            doubts += [
                "$foreign",
                *(f"count($r/{p}[2]) + count($r/{p}/*) - count($r/{p}/{own})" for p in parents),
            ]
        if path.startswith("@") and path.endswith(" "):  # A child of that name comes before an attribute.
            doubts.append(f"count($r/{_OWN + ':' if _OWN in dict(known) else ''}{path[1:]})")
        checks += [variable(f"f{at}", f"$r/{path}"), output(f"count($f{at})", " + ".join(doubts))]
    sheet = f"""<_xsl:stylesheet version="1.0" xmlns:_xsl="http://www.w3.org/1999/XSL/Transform"
        xmlns:_xsi="http://www.w3.org/2001/XMLSchema-instance"
        {declarations(dict(known))}><_xsl:output method="text" encoding="UTF-8"/>
        <_xsl:template match="/*">{variable("r", records)}
        <_xsl:for-each select="$r">{output(*paths)}</_xsl:for-each>{"".join(checks)}
        </_xsl:template></_xsl:stylesheet>"""
    return etree.XSLT(parse_xml(sheet.encode()), access_control=etree.XSLTAccessControl.DENY_ALL)
