"""Functions of a text as lines, and character replacement. Lines count from 0."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from orchestrate.data import Document, Source, source_of, to_json
from orchestrate.expressions.functions import json, tables, xml
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import JsonEscaped, as_document, as_text, as_whole, at_index

_LINE_BREAK = re.compile(r"\r\n|\n|\r")
_BLOCK_TAG = re.compile(r"</?(?:p|div|br|li|h[1-6])\b[^<>]*>", re.IGNORECASE)


def lines_of(text: str, ending: str = "") -> list[str]:
    lines = text.split(ending) if ending else _LINE_BREAK.split(text)
    return lines if lines[-1] else lines[:-1]


def _text_of(lines: list[str], original: str, ending: str) -> Document:
    if not ending:
        ending = found[0] if (found := _LINE_BREAK.search(original)) else "\n"
    return Document(ending.join(lines), "text")


def _bounds_and_ending(scope: Scope, arguments: tuple[Any, ...]) -> tuple[list[int], str]:
    has_ending = bool(arguments) and isinstance(arguments[-1], str) and not arguments[-1].isdecimal()
    bounds = [as_whole(bound, scope) for bound in arguments[: len(arguments) - has_ending]]
    if any(bound < 0 for bound in bounds):
        raise ValueError("a line number cannot be negative")
    return bounds, arguments[-1] if has_ending else ""


@function("Text.lines(from?: Any, to?: Any, lineEnding?: String)")
def lines(scope: Scope, text: str, *arguments: Any) -> Source:
    """An iterator over the lines, from `from` up to but excluding `to`. The line ending may come sooner."""
    bounds, ending = _bounds_and_ending(scope, arguments)
    return source_of(lines_of(text, ending)[slice(*[*bounds, None, None][:2])])


@function("Text.dropLines(from: Whole, to?: Any, lineEnding?: String)")
def drop_lines(scope: Scope, text: str, *arguments: Any) -> Document:
    """Without the lines `from` up to but excluding `to`; with no `to`, without that many last lines."""
    bounds, ending = _bounds_and_ending(scope, arguments)
    if len(bounds) == 1:
        return drop_first_and_last(text, 0, bounds[0], ending)
    kept = lines_of(text, ending)
    del kept[bounds[0] : bounds[1]]
    return _text_of(kept, text, ending)


@function("Text.dropFirstAndLastLines(first: Whole, last: Whole, lineEnding?: String)")
def drop_first_and_last(text: str, first: int, last: int, ending: str = "") -> Document:
    """Without so many lines at its start and at its end."""
    every = lines_of(text, ending)
    return _text_of(every[max(first, 0) : max(len(every) - last, 0)], text, ending)


@function("Text.dropFirstLines(count: Whole, lineEnding?: String)")
def drop_first(text: str, count: int, ending: str = "") -> Document:
    """Without so many lines at its start."""
    return drop_first_and_last(text, count, 0, ending)


@function("Text.removeEmptyLines(lineEnding?: String)")
def remove_empty_lines(text: str, ending: str = "") -> Document:
    """Without its empty lines."""
    return _text_of([line for line in lines_of(text, ending) if line], text, ending)


@function("Text.line(index: Whole, lineEnding?: String)")
def line(text: str, index: int, ending: str = "") -> Any:
    """One line."""
    return at_index(lines_of(text, ending), index)


define("Text.lineCount(lineEnding?: String)", "The number of lines.", lambda *given: len(lines_of(*given)))
define("Text.firstLine(lineEnding?: String)", "The first line.", lambda *given: "".join(lines_of(*given)[:1]))
define("Text.lastLine(lineEnding?: String)", "The last line.", lambda *given: "".join(lines_of(*given)[-1:]))


def _sections(every: list[str], is_mark: Callable[[str], bool], after: bool) -> Iterator[list[str]]:
    starts = {0, *(number + after for number, line in enumerate(every) if is_mark(line)), len(every)}
    for start, end in pairwise(sorted(starts)):
        yield every[start:end]


def _sectioner(test: Callable[[str, str], bool], after: bool) -> Callable[..., Source]:
    def sections(text: str, mark: str, ending: str = "") -> Source:
        found = _sections(lines_of(text, ending), lambda line: test(line, mark), after)
        return source_of([_text_of(section, text, ending) for section in found])

    return sections


for _name, _words, _test in (
    ("Contains", "holds", str.__contains__),
    ("StartsWith", "starts with", str.startswith),
    ("EndsWith", "ends with", str.endswith),
):
    for _where, _verb in (("At", "opens"), ("After", "closes")):
        define(
            f"Text.batchIteratorBy{_name}{_where}(mark: String, lineEnding?: String)",
            f"An iterator over runs of lines. A line that {_words} the mark {_verb} a run.",
            _sectioner(_test, _where == "After"),
        )


@function("Text.escapeToJsonString()")
def escape_to_json(text: str) -> str:
    """Escaped for a JSON string, without the quotes."""
    return JsonEscaped(to_json(text).decode()[1:-1])


define(
    "Text.toJsonStringValue()", "As a JSON string, quotes included.", lambda t: Document(to_json(t), "json")
)


@function("Text.stripHtmlTags()")
def strip_tags(html: str) -> str:
    """Without its tags. Entities stay as they are."""
    return re.sub(r"<[^<>]*>", "", html)


@function("Text.htmlToPlainText()")
def html_to_text(html: str) -> str:
    """The text of HTML, with a line for each block and its entities decoded."""
    from html import unescape

    blocks = (" ".join(unescape(strip_tags(block)).split()) for block in _BLOCK_TAG.split(html))
    return "\n".join(filter(None, blocks))


def _changed_characters(value: Any, change: Callable[[str], str]) -> Any:
    """Each character changed, in a string or in the values of a document, whose structure is kept."""

    def in_text(text: str) -> str:
        return "".join(map(change, text))

    if isinstance(value, str):
        return in_text(value)
    document = as_document(value)
    by_format = {"xml": xml.with_texts, "json": json.with_texts, "csv": tables.with_texts}
    if document.format in by_format:
        return by_format[document.format](document, in_text)
    return Document("".join(c if c in " \r\n" else change(c) for c in document.text), "text")


@function("Any.replaceCharactersUsingMapping(mapping: Map)")
def replace_characters(value: Any, mapping: Mapping[str, Any]) -> Any:
    """With each character that the map holds replaced by its value."""
    return _changed_characters(value, lambda character: as_text(mapping.get(character, character)))


@function("Any.replaceAndIncludeCharacters(mapping: Map, replacement: String)")
def replace_and_include(value: Any, mapping: Mapping[str, Any], replacement: str) -> Any:
    """With each character replaced by its value in the map, or else by the replacement."""
    return _changed_characters(value, lambda character: as_text(mapping.get(character, replacement)))


@function("Any.includeCharactersUsingList(allowed: Strings, replacement: String)")
def include_characters(value: Any, allowed: list[str], replacement: str) -> Any:
    """With each character that is not in the list replaced."""
    return replace_and_include(value, {character: character for character in allowed}, replacement)
