"""Functions of text. Characters and lines count from 0."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any
from urllib.parse import quote, quote_plus, unquote_plus

from orchestrate import lazy
from orchestrate.data import Document, Source, source_of, timed_pattern, to_json
from orchestrate.data.xml_tree import unescaped
from orchestrate.errors import EvaluationError
from orchestrate.expressions.escaping import ANYWHERE_IN_XML
from orchestrate.expressions.functions import json, tables, xml
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.numbers import locale_named
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import (
    JsonEscaped,
    UrlEscaped,
    XmlEscaped,
    as_document,
    as_text,
    as_whole,
    at_index,
)

_MAX_PADDING = 1_000_000
_CONTROLS = "".join(map(chr, range(33)))
_LINE_BREAK = lazy.pattern(r"\r\n|\n|\r")
_BLOCK_TAG = lazy.pattern(r"</?(?:p|div|br|li|h[1-6])\b[^<>]*>", re.IGNORECASE)
_TESTS = (
    ("contains", "holds", str.__contains__),
    ("startsWith", "starts with", str.startswith),
    ("endsWith", "ends with", str.endswith),
)
_NUMBER = lazy.pattern(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_JAVA_NUMBER = lazy.pattern(rf"[-+]?(0[xX][0-9a-fA-F]+|[0-9]+[lL])|(?:{_NUMBER.pattern})[fFdD]")

define("String.append(more: String)", "The two texts as one.", operator.add)
define("String.length()", "The number of characters.", len)
define("String.size()", "The number of characters.", len)
define("String.isEmpty()", "Whether it has no characters.", operator.not_)
define("String.isBlank()", "Whether it has nothing but white space.", lambda text: not text.strip())
define("String.isNumeric()", "Whether it is all digits.", str.isdecimal)
define("String.isAllLowerCase()", "Whether it is all small letters.", lambda t: t.isalpha() and t.islower())
define("String.isAllUpperCase()", "Whether it is all capitals.", lambda t: t.isalpha() and t.isupper())
define(
    "String.capitalize()", "With a capital first, and the rest unchanged.", lambda t: t[:1].title() + t[1:]
)
define("String.uncapitalize()", "With a small letter first.", lambda t: t[:1].lower() + t[1:])
define("String.reverse()", "The characters from last to first.", lambda text: text[::-1])
define("String.normalizeSpace()", "Trimmed, with single spaces inside.", lambda t: " ".join(t.split()))
define("String.defaultIfEmpty(default: String)", "The default, if it is empty.", lambda t, d: t or d)
define(
    "String.defaultIfBlank(default: String)",
    "The default, if it is blank.",
    lambda t, d: t if t.strip() else d,
)
define("String.remove(part: String)", "Without any occurrence of the part.", lambda t, p: t.replace(p, ""))
define("String.stripPrefix(characters: String)", "Without any of these characters at its start.", str.lstrip)
define("String.stripSuffix(characters: String)", "Without any of these characters at its end.", str.rstrip)
define("String.removeStart(part: String)", "Without the part, if it starts with it.", str.removeprefix)
define("String.removeEnd(part: String)", "Without the part, if it ends with it.", str.removesuffix)


def _in_any_case(test: Callable[[str, str], bool], text: str, other: str) -> bool:
    return test(text.casefold(), other.casefold())


for _name, _words, _test in _TESTS:
    define(f"Text.{_name}(part: String)", f"Whether it {_words} the part.", _test)
    define(
        f"Text.{_name}IgnoreCase(part: String)",
        f"Whether it {_words} the part, in any case.",
        partial(_in_any_case, _test),
    )
define(
    "String.equalsIgnoreCase(other: String)",
    "Whether they differ only in case.",
    partial(_in_any_case, str.__eq__),
)


@function("String.isNumber()")
def is_number(scope: Scope, text: str) -> bool:
    """Whether it is a plain number. An export also takes Java's 0x1F, 5L and 1.5f."""
    is_javas = scope.dialect.follows_reference and _JAVA_NUMBER.fullmatch(text)
    return bool(is_javas or _NUMBER.fullmatch(text))


@function("String.trim()", "String.trimToEmpty()")
def trim(text: str) -> str:
    """Without spaces and control characters at either end."""
    return text.strip(_CONTROLS)


def _in_locale(text: str, locale: str, conversion: str) -> str:
    import icu

    return str(getattr(icu.UnicodeString(text), conversion)(icu.Locale(str(locale_named(locale)))))


@function("String.lowerCase(locale?: String)")
def lower_case(text: str, locale: str = "") -> str:
    """In small letters, by a locale's rules if one is given."""
    return _in_locale(text, locale, "toLower") if locale else text.lower()


@function("String.upperCase(locale?: String)")
def upper_case(text: str, locale: str = "") -> str:
    """In capitals, by a locale's rules if one is given."""
    return _in_locale(text, locale, "toUpper") if locale else text.upper()


@function("String.camelCase(separator: String, newSeparator?: String)")
def camel_case(text: str, separator: str, new_separator: str | None = None) -> str:
    """Each part between separators with a capital first and small letters after."""
    parts = [part.capitalize() for part in text.split(separator)]
    return (separator if new_separator is None else new_separator).join(parts)


@function("String.substring(start: Whole, end?: Whole)")
def substring(text: str, start: int, end: int | None = None) -> str:
    """From start up to but excluding end. Negative positions count from the end."""
    return text[start:end]


@function("String.substringBefore(separator: String)")
def before(text: str, separator: str) -> str:
    """What precedes the first separator; all of it if there is none."""
    return text.partition(separator)[0] if separator else ""


@function("String.substringBeforeLast(separator: String)")
def before_last(text: str, separator: str) -> str:
    """What precedes the last separator; all of it if there is none."""
    return text.rsplit(separator, 1)[0] if separator else text


@function("String.substringAfter(separator: String)")
def after(text: str, separator: str) -> str:
    """What follows the first separator; nothing if there is none."""
    return text.partition(separator)[2] if separator else text


@function("String.substringAfterLast(separator: String)")
def after_last(text: str, separator: str) -> str:
    """What follows the last separator; nothing if there is none."""
    return text.rpartition(separator)[2] if separator and separator in text else ""


@function("String.indexOf(part: String, start?: Whole)")
def index_of(text: str, part: str, start: int = 0) -> int:
    """Where the part first occurs, or -1."""
    return text.find(part, max(start, 0))


@function("String.lastIndexOf(part: String, start?: Whole)", "String.lastindexOf(part: String, start: Whole)")
def last_index_of(text: str, part: str, start: int | None = None) -> int:
    """Where the part last occurs, searching backward from start, or -1."""
    if start is None:
        return text.rfind(part)
    return -1 if start < 0 else text.rfind(part, 0, start + len(part))


@function("String.truncate(width: Whole)", "String.truncate(offset: Whole, width: Whole)")
def truncate(text: str, *bounds: int) -> str:
    """At most so many characters, from the offset if there is one."""
    if min(bounds) < 0:
        raise ValueError("the offset and the width cannot be negative")
    return text[sum(bounds[:-1]) : sum(bounds)]


@function("String.abbreviate(width: Whole)")
def abbreviate(text: str, width: int) -> str:
    """At most so many characters, ending in three dots if it was cut."""
    if width < 4:
        raise ValueError("the width must be at least 4")
    return text if len(text) <= width else f"{text[: width - 3]}..."


@function("String.split(separator: String)")
def split(text: str, separator: str) -> list[str]:
    """The parts between separators. Empty parts are left out."""
    return [part for part in text.split(separator or None) if part]


@function("String.splitAll(separator: String)", addition=True)
def split_all(text: str, separator: str) -> list[str]:
    """The parts between separators, empty ones included."""
    return text.split(separator)


def _padding(count: int, pad: str) -> str:
    if count * len(pad) > _MAX_PADDING:
        raise EvaluationError(f"the padding is longer than the limit of {_MAX_PADDING:,} characters.")
    return (pad * count)[: max(count, 0)]


@function("String.leftPad(count: Whole, pad?: String)")
def left_pad(text: str, count: int, pad: str = " ") -> str:
    """With so many characters put in front, as Workday documents it. For a fixed width, use padStart."""
    return _padding(count, pad) + text


@function("String.rightPad(count: Whole, pad?: String)")
def right_pad(text: str, count: int, pad: str = " ") -> str:
    """With so many characters added, as Workday documents it. For a fixed width, use padEnd."""
    return text + _padding(count, pad)


@function("Any.padStart(width: Whole, pad?: String)", addition=True)
def pad_start(value: object, width: int, pad: str = " ") -> str:
    """Filled in front until it is this wide."""
    return left_pad(text := as_text(value), width - len(text), pad)


@function("Any.padEnd(width: Whole, pad?: String)", addition=True)
def pad_end(value: object, width: int, pad: str = " ") -> str:
    """Filled behind until it is this wide."""
    return right_pad(text := as_text(value), width - len(text), pad)


def _replaced(count: int, flags: int, text: str, old: str, new: str) -> str:
    return re.sub(re.escape(old), lambda _: new, text, count=count, flags=flags) if old else text


for _once, _which in (("", "each"), ("Once", "the first")):
    for _case, _how in (("", ""), ("IgnoreCase", ", in any case,")):
        define(
            f"String.replace{_once}{_case}(old: String, new: String)",
            f"With {_which} occurrence of old{_how} replaced by new.",
            partial(_replaced, bool(_once), re.IGNORECASE if _case else 0),
        )


@function("String.removeStartIgnoreCase(part: String)")
def remove_start(text: str, part: str) -> str:
    """Without the part, if it starts with it in any case."""
    return re.sub(rf"(?i)\A{re.escape(part)}", "", text)


@function("String.removeEndIgnoreCase(part: String)")
def remove_end(text: str, part: str) -> str:
    """Without the part, if it ends with it in any case."""
    return re.sub(rf"(?i){re.escape(part)}\Z", "", text)


@function("String.matches(pattern: String)", addition=True)
def matches(text: str, pattern: str) -> bool:
    """Whether a regular expression matches all of it."""
    try:
        return timed_pattern(pattern).fullmatch(text) is not None
    except re.error as error:
        raise ValueError(f"the pattern is not valid: {error}") from None


@function("String.getCountryCodeFromLocale()")
def country_code(locale: str) -> str:
    """The country of a locale: US for en_US."""
    return locale_named(locale).territory or ""


@function("Text.escapeXml()")
def escape_xml(text: str) -> str:
    """Escaped for XML. A template does this unasked, and does not do it twice."""
    return XmlEscaped(ANYWHERE_IN_XML.escape(text))


@function("Text.unescapeXml()")
def unescape_xml(text: str) -> str:
    """With XML's entities and character references replaced by their characters."""
    return unescaped(text)


define("String.urlDecode()", "The reverse of urlEncode.", partial(unquote_plus, errors="strict"))
define("String.pathEncode()", "Encoded as one segment of a URL's path.", lambda t: UrlEscaped(quote(t, "")))


@function("String.urlEncode()")
def url_encode(text: str) -> str:
    """Encoded for a form or a query, with + for a space."""
    return UrlEscaped(quote_plus(text, safe="*"))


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
    if len(bounds) == 2 and scope.dialect.follows_reference:  # It skips those lines instead.
        every = lines_of(text, ending)
        del every[bounds[0] : bounds[1]]
        return source_of(every)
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


def _sections(
    test: Callable[[str, str], bool], after: bool, text: str, mark: str, ending: str = ""
) -> Source:
    every = lines_of(text, ending)
    starts = {0, *(number + after for number, line in enumerate(every) if test(line, mark)), len(every)}
    return source_of([_text_of(every[start:end], text, ending) for start, end in pairwise(sorted(starts))])


for _name, _words, _test in _TESTS:
    for _where, _verb in (("At", "opens"), ("After", "closes")):
        define(
            f"Text.batchIteratorBy{_name[0].upper()}{_name[1:]}{_where}(mark: String, lineEnding?: String)",
            f"An iterator over runs of lines. A line that {_words} the mark {_verb} a run.",
            partial(_sections, _test, _where == "After"),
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


def _changed_characters(value: Any, change: Callable[[str], str], layout: str = " \r\n") -> Any:
    """Each character changed, in a string or in the values of a document, whose structure is kept."""

    def in_text(text: str) -> str:
        return "".join(map(change, text))

    if isinstance(value, str):
        return in_text(value)
    document = as_document(value)
    by_format = {"xml": xml.with_texts, "json": json.with_texts, "csv": tables.with_texts}
    if document.format in by_format:
        return by_format[document.format](document, in_text)
    return Document("".join(c if c in layout else change(c) for c in document.text), "text")


@function("Any.replaceCharactersUsingMapping(mapping: Map)")
def replace_characters(value: Any, mapping: Mapping[str, Any]) -> Any:
    """With each character that the map holds replaced by its value."""
    return _changed_characters(value, lambda character: as_text(mapping.get(character, character)), "")


@function("Any.replaceAndIncludeCharacters(mapping: Map, replacement: String)")
def replace_and_include(value: Any, mapping: Mapping[str, Any], replacement: str) -> Any:
    """With each character replaced by its value in the map, or else by the replacement."""
    return _changed_characters(value, lambda character: as_text(mapping.get(character, replacement)))


@function("Any.includeCharactersUsingList(allowed: Strings, replacement: String)")
def include_characters(value: Any, allowed: list[str], replacement: str) -> Any:
    """With each character that is not in the list replaced."""
    return replace_and_include(value, {character: character for character in allowed}, replacement)
