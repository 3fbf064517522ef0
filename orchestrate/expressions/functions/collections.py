"""Functions of lists, maps and iterators. None changes its receiver, and an iterator is lazy."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from functools import partial, reduce
from typing import Any
from urllib.parse import quote, urlencode

from orchestrate.data import Document, Source, chained, source_of, to_json, unzipped
from orchestrate.errors import MissingValue
from orchestrate.expressions.dates import Moment
from orchestrate.expressions.functions.json import document_of
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.functions.text import lines_of
from orchestrate.expressions.functions.xml import gathered
from orchestrate.expressions.numbers import EXACT, divide
from orchestrate.expressions.operators import compare
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_document, as_flag, as_number, as_text, at_index, field_of
from orchestrate.portions import in_portions

_MEMBER_TYPES = {
    "string": "String",
    "number": "Number",
    "bigDecimal": "Number",
    "boolean": "Boolean",
    **dict.fromkeys(("date", "localDateTime", "localTime", "zonedDateTime"), "Moment"),
}


def _map_of(*given: Any) -> dict[str, Any]:
    if len(given) % 2:
        raise ValueError("give a value after each key")
    return dict(zip(map(as_text, given[::2]), given[1::2], strict=True))


for _name, _type in _MEMBER_TYPES.items():
    define(f"list.{_name}List(*members: {_type})", "A list of these members.", lambda *members: list(members))
    define(f"map.{_name}Map(*keysAndValues: Any)", "A map from key, value, key, value and so on.", _map_of)
    define(f"map.empty{_name[0].upper()}{_name[1:]}Map()", "A map with no entries.", dict)

for _type, _noun in (("List", "members"), ("Map", "entries")):
    define(f"{_type}.size()", f"The number of {_noun}.", len)
    define(f"{_type}.isEmpty()", f"Whether it has no {_noun}.", operator.not_)

define("List.get(index: Whole)", "The member at a position, from 0.", at_index)
define("List.add(member: Any)", "With one more member at the end.", lambda members, new: [*members, new])
define("List.prepend(member: Any)", "With one more member in front.", lambda members, new: [new, *members])
define("List.addAll(more: List)", "The two lists as one.", operator.add)
define("List.reverse()", "From last to first.", lambda members: members[::-1])
define("List.iterator()", "An iterator over the members.", source_of)
define("List.toJsonArray()", "As a JSON array.", lambda members: Document(to_json(members), "json"))
define("List.and()", "Whether it has members and all are true.", lambda m: bool(m) and all(map(as_flag, m)))
define("List.or()", "Whether any member is true.", lambda members: any(map(as_flag, members)))


@function("List.mkString(separator: String)")
def make_string(members: list[Any], separator: str) -> str:
    """The members as one text, with the separator between them."""
    return separator.join(map(as_text, members))


@function("List.contains(value: Any)")
def contains(scope: Scope, members: list[Any], value: Any) -> bool:
    """Whether some member == the value."""
    return any(compare("==", scope, member, value) for member in members)


@function("List.distinct()")
def distinct(members: list[Any]) -> list[Any]:
    """The first of each set of equal members, in order."""
    firsts: dict[Any, Any] = {}
    for member in members:
        key = to_json(member) if isinstance(member, Mapping | list) else member
        firsts.setdefault((isinstance(member, bool), key), member)
    return list(firsts.values())


@function("List.sum()")
def total(scope: Scope, members: list[Any]) -> Decimal:
    """The exact sum; 0 for no members."""
    return reduce(EXACT.add, (as_number(member, scope) for member in members), Decimal(0))


@function("List.sumOf(column: String)", addition=True)
def total_of(scope: Scope, rows: list[Any], column: str) -> Decimal:
    """The exact sum of one column of these rows, such as a part's. A blank cell counts as 0."""
    cells = (field_of(scope, row, column) for row in rows)
    return total(scope, [cell for cell in cells if cell is not None and as_text(cell).strip()])


def _some(members: list[Any]) -> list[Any]:
    if not members:
        raise MissingValue("the list is empty. Give a default with .orElse(...).")
    return members


@function("List.average()")
def average(scope: Scope, members: list[Any]) -> Decimal:
    """The sum divided by the number of members."""
    return divide(total(scope, _some(members)), Decimal(len(members)))


def _extreme(symbol: str, scope: Scope, members: list[Any]) -> Any:
    values = [each if isinstance(each, Moment) else as_number(each, scope) for each in _some(members)]
    return reduce(lambda best, other: other if compare(symbol, scope, other, best) else best, values)


define("List.min()", "The lowest number or the earliest date.", partial(_extreme, "<"))
define("List.max()", "The highest number or the latest date.", partial(_extreme, ">"))

define("Map.get(key: String)", "The value of a key.", field_of)
define("Map.containsKey(key: String)", "Whether it has the key.", operator.contains)
define(
    "Map.getOrElse(key: String, default: Any)", "The value of a key, or the default.", lambda m, *k: m.get(*k)
)
define("Map.keys()", "The keys, as a list.", list)
define("Map.values()", "The values, as a list.", lambda entries: list(entries.values()))
define(
    "Map.put(key: String, value: Any)",
    "With this entry.",
    lambda entries, key, value: {**entries, key: value},
)
define(
    "Map.putAll(more: Map)", "With the other map's entries too.", lambda entries, more: {**entries, **more}
)
define(
    "Map.remove(key: String)", "Without this key.", lambda m, key: {k: v for k, v in m.items() if k != key}
)


@function("Map.canonicalParams()")
def canonical_parameters(entries: Mapping[str, Any]) -> str:
    """As a URL's query, percent-encoded and in the order of the keys."""
    return urlencode([(key, as_text(entries[key])) for key in sorted(entries)], quote_via=quote)


@function("range(from: Whole, to: Whole, step?: Whole)")
def number_range(start: int, end: int, step: int = 1) -> Source:
    """An iterator over whole numbers, from `from` up to but excluding `to`."""
    return source_of(range(start, end, step))


@function("Data.iterator(path?: String)")
def iterator(scope: Scope, document: Document, path: str | None = None) -> Source:
    """An iterator over the matches of an XPath or a JSONPath; with none, over its rows or evident records."""
    document = unzipped(document)
    if path and document.format in ("text", "binary"):
        document = as_document(document, "json" if path.startswith("$") else "xml")
    if path and document.format == "xml":
        path = scope.dialect.xpath(document, path)
    return scope.origins.watching(scope.dialect.table(document).records(path, scope.namespaces))


define("Iterator.iterator()", "The iterator itself.", source_of)


class _Runs:
    """The records of a source, so many to a document. It can be read again, and can be pickled."""

    def __init__(self, source: Source, size: int, fold: Callable[[list[Any]], Document]) -> None:
        if size < 1:
            raise ValueError("the size must be at least 1")
        self.source, self.size, self.fold = source, size, fold
        self.whole_document = getattr(source, "document", None)

    def __iter__(self) -> Iterator[Document]:
        return map(self.fold, in_portions(self.source, self.size))


@function("Json.iterator(path: JsonPath, size: Whole)")
def json_runs(document: Document, path: str, size: int) -> Source:
    """An iterator over arrays of so many matches."""
    return source_of(_Runs(document.records(path), size, document_of))


@function("Xml.iterator(path: XPath, size: Whole, header: String, footer: String)")
def xml_runs(scope: Scope, document: Document, path: str, size: int, header: str, footer: str) -> Source:
    """An iterator over documents of so many matches, each between the header and the footer."""
    fold = partial(gathered, header=header, footer=footer)
    return source_of(_Runs(document.records(path, scope.namespaces), size, fold))


for _name in ("XML", "Json", "String"):
    define(f"iterator.combine{_name}Iterators(*iterators: Iterator)", "All of each in turn.", chained)
define(
    "iterator.combine(*iterators: Iterator)",
    "All of each in turn, whatever they hold.",
    chained,
    addition=True,
)


def _define_single(signature: str, format: str, noun: str) -> None:
    def single(scope: Scope, documents: Source, path: str | None = None) -> Source:
        return chained(*(iterator(scope, as_document(document, format), path) for document in documents))

    define(f"Iterator.{signature}", f"One iterator over the {noun} of all its documents.", single)


_define_single("singleXMLIterator(path: XPath)", "xml", "matches")
_define_single("singleJsonIterator(path: JsonPath)", "json", "matches")
_define_single("singleCsvIterator()", "csv", "rows")


@function("Iterator.singleStringIterator()")
def all_lines(documents: Source) -> Source:
    """One iterator over the lines of all its documents."""
    return source_of([line for document in documents for line in lines_of(as_text(document))])
