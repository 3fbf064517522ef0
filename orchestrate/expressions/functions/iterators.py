"""Functions that make and combine iterators. An iterator is lazy: nothing is read until a loop asks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from orchestrate.data import Document, Source, chained, source_of
from orchestrate.expressions.functions.json import document_of
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.functions.text import lines_of
from orchestrate.expressions.functions.xml import gathered
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_document, as_text


@function("range(from: Whole, to: Whole, step?: Whole)")
def number_range(start: int, end: int, step: int = 1) -> Source:
    """An iterator over whole numbers, from `from` up to but excluding `to`."""
    return source_of(range(start, end, step))


@function("Data.iterator(path?: String)")
def iterator(scope: Scope, document: Document, path: str | None = None) -> Source:
    """An iterator over the matches of an XPath or a JSONPath; with none, over its rows or evident records."""
    if path and document.format in ("text", "binary"):
        document = as_document(document, "json" if path.startswith("$") else "xml")
    if path and document.format == "xml":
        path = scope.dialect.xpath(document, path)
    return scope.dialect.table(document).records(path, scope.namespaces)


define("Iterator.iterator()", "The iterator itself.", source_of)


class _Runs:
    """The records of a source, so many to a document. It can be read again, and can be pickled."""

    def __init__(self, source: Source, size: int, fold: Callable[[list[Any]], Document]) -> None:
        if size < 1:
            raise ValueError("the size must be at least 1")
        self.source, self.size, self.fold = source, size, fold

    def __iter__(self) -> Iterator[Document]:
        records = iter(self.source)
        while run := list(islice(records, self.size)):
            yield self.fold(run)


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
