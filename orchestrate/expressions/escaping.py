"""How a value is written in each place where a hole can stand."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any
from urllib.parse import quote, unquote_plus

from orchestrate import lazy
from orchestrate.data import Document, JoinedTexts, Row, checked_text, csv_cell, holds_any_of, to_json
from orchestrate.data.convert import to_markups, to_texts
from orchestrate.errors import EvaluationError
from orchestrate.expressions.values import (
    MARK,
    Gapped,
    JsonEscaped,
    Raw,
    UrlEscaped,
    XmlEscaped,
    as_text,
    unwrapped,
)

_DOTS = lazy.pattern(r"(?<![^/])\.\.?(?![^/?#])")
_CONTROLS = bytes(range(32))
_XML_CONTROLS = _CONTROLS.translate(None, b"\t\n\r")
_NOT_XML = lazy.pattern("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_DECLARATION = lazy.pattern(r"\A\s*<\?xml\s[^>]*\?>\s*")
XML_DECLARATION = lazy.pattern(_DECLARATION.pattern.encode())  # The same, for bytes.
UTF8_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'


def without_declaration(xml: str) -> str:
    return _DECLARATION.sub("", xml.removeprefix("\ufeff"), count=1)


class Escaper:
    """Writes values at one kind of place in a template. This one is for plain text, and escapes nothing."""

    placeholder = "x"  # What stands for a value in the skeleton.
    replacements: Iterable[tuple[str, str]] = ()
    delicate: bytes | None = b"\0"  # Text with none of these bytes needs only the replacements.
    escaped: tuple[type, ...] = (Raw,)
    markup_format = ""  # Documents of this format go in as they are.

    def write(self, value: Any) -> str:
        if isinstance(value, self.escaped):
            return str(value)
        if type(value) is not str and self.is_markup(value):
            return without_declaration(as_text(value)) if self.markup_format == "xml" else as_text(value)
        if value is None:
            raise EvaluationError(
                'the value is null. Give a default with .orElse(""), or test it with {{#if ... == null}}.'
            )
        return self.escape(as_text(value))

    def is_markup(self, value: object) -> bool:
        value = unwrapped(value)
        return isinstance(value, Raw) or (isinstance(value, Document) and value.format == self.markup_format)

    def escape(self, text: str) -> str:
        for old, new in self.replacements:
            text = text.replace(old, new)
        return text

    def write_all(self, texts: list[str]) -> list[bytes] | None:
        """A whole column of plain texts at once, or None if one of them needs care."""
        try:
            return self.write_joined("\0".join(texts).encode(), len(texts))
        except UnicodeEncodeError:
            return None

    def write_plain(self, values: list[Any]) -> list[bytes] | None:
        """The same for a column of texts, of numbers or of dates."""
        kinds = set(map(type, values))
        if kinds in ({str}, {date}) or kinds <= {int, Decimal}:
            with suppress(EvaluationError):
                return self.write_all(to_texts(values))
        return None

    def write_joined(self, joined: bytes, count: int) -> list[bytes] | None:
        """The same for texts that are in UTF-8 already, with a NUL between two."""
        if self.delicate is None or holds_any_of(joined, self.delicate.replace(b"\0", b"")):
            return None
        for old, new in self.replacements:
            if ord(old) in joined:
                joined = joined.replace(old.encode(), new.encode())
        written = joined.texts if isinstance(joined, JoinedTexts) else joined.split(b"\0")
        return written if len(written) == count else None


class Unescaped(Escaper):
    """Any place in a template whose escaping is off."""

    def __init__(self, format: str) -> None:
        self.markup_format = format


class XmlText(Escaper):
    replacements: Iterable[tuple[str, str]] = (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\r", "&#13;"))
    delicate: bytes | None = _XML_CONTROLS + b"\xef"  # U+FFFE and U+FFFF start with EF.
    escaped: tuple[type, ...] = (Raw, XmlEscaped)
    markup_format = "xml"

    def escape(self, text: str) -> str:
        if found := _NOT_XML.search(text):
            raise EvaluationError(
                f"the value holds the character U+{ord(found[0]):04X}, which XML cannot hold. "
                "Remove it from the data, or with .replace(...)."
            )
        return super().escape(text)


class XmlAttribute(XmlText):
    markup_format = ""

    def __init__(self, quotes: str, line_breaks: bool = True) -> None:
        entities = {'"': "&quot;", "'": "&apos;", "\n": "&#10;", "\t": "&#9;"}
        self.replacements = (
            *XmlText.replacements,
            *((mark, entities[mark]) for mark in quotes + "\n\t" * line_breaks),
        )


ANYWHERE_IN_XML = XmlAttribute("\"'", line_breaks=False)


class XmlCdata(XmlText):
    delicate = None
    escaped = (Raw,)
    markup_format = ""

    def escape(self, text: str) -> str:
        """Text that could help to end the section steps out of it."""
        escaped = super().escape(text)
        risky = "]]" in text or "\r" in text or text.endswith("]") or text.startswith((">", "]>"))
        return f"]]>{escaped}<![CDATA[" if risky else text


class RawOnly(Escaper):
    """Inside a tag or a comment, where no escaping can make a value safe."""

    delicate = None

    def escape(self, text: str) -> str:
        raise EvaluationError("only .raw() text can stand in a tag or a comment.")


class JsonString(Escaper):
    replacements = (("\\", "\\\\"), ('"', '\\"'))
    delicate = _CONTROLS
    escaped = (Raw, JsonEscaped)

    def escape(self, text: str) -> str:
        return to_json(checked_text(text)).decode()[1:-1]


class JsonValue(Escaper):
    placeholder = '""'
    delicate = None
    markup_format = "json"

    def write(self, value: Any) -> str:
        if isinstance(value, str):
            return str(value) if isinstance(value, Raw) else to_json(checked_text(as_text(value))).decode()
        return as_text(value) if self.is_markup(value) else to_json(unwrapped(value)).decode()

    def write_plain(self, values: list[Any]) -> list[bytes] | None:
        kinds = set(map(type, values))
        with suppress(EvaluationError):
            return to_markups(values, "json") if kinds == {str} or kinds <= {int, Decimal} else None
        return None


class CsvQuoted(Escaper):
    replacements = (('"', '""'),)


class CsvCell(Escaper):
    """Outside quotes: a whole cell, which can be quoted if need be, or a part of one, which cannot."""

    markup_format = "csv"

    def __init__(self, separator: str, whole: bool) -> None:
        self.separator, self.whole = separator, whole
        self.delicate = f'\0"\r\n{separator}'.encode()

    def write(self, value: Any) -> str:
        if isinstance(value, Row) and self.whole:
            return self.separator.join(self.escape("" if c is None else as_text(c)) for c in value.values())
        return super().write(value)

    def escape(self, text: str) -> str:
        cell = csv_cell(text, self.separator)
        if cell != text and not self.whole:
            raise EvaluationError(
                "the value holds a separator, a quote or a line break, and is only a part of its cell. "
                "Put the whole cell in double quotes in the template."
            )
        return cell


class UrlPart(Escaper):
    """In a query or a form."""

    delicate = None
    escaped = (Raw, UrlEscaped)

    def write(self, value: Any) -> str:
        return super().write(value).replace(MARK, "%00")

    def escape(self, text: str) -> str:
        return quote(checked_text(text), safe="")


class UrlPath(UrlPart):
    """In a path. Each value is marked for `checked_url`, as only its whole segment shows if it is safe."""

    def write(self, value: Any) -> str:
        return super().write(value) + ("" if isinstance(value, Raw) else MARK)


class UnescapedInUrl(Escaper):
    """A value where escaping is off. One with its own slashes or query is marked only at `.` and `..`."""

    delicate = None

    def __init__(self, is_first: bool) -> None:
        self.is_first = is_first  # The base of the URL, which may be empty.

    def write(self, value: Any) -> str:
        text = value.marked if type(value) is Gapped else super().write(value).replace(MARK, "%00")
        if isinstance(value, Raw):
            return text
        return _DOTS.sub(rf"\g<0>{MARK}", text) if self.is_first or re.search("[/?#]", text) else text + MARK


def checked_url(marked: str) -> str:
    """Refuse a URL in which values have made a segment of the path empty, `.` or `..`."""
    for segment in marked.partition("?")[0].partition("#")[0].split("/"):
        if MARK not in segment:
            continue
        if (text := unquote_plus(segment.replace(MARK, "")).strip()) in (".", ".."):
            raise EvaluationError(f'"{text}" in the path of a URL would lead to another address.')
        if not text:
            raise EvaluationError(
                "a segment of the URL's path is empty or blank, so it would lead to another address. "
                "If that part of the path is optional, put it in {{#if ...}}, or its slash in the expression."
            )
    return marked.replace(MARK, "")


class OneLine(Escaper):
    """A header's value, or the base of a URL. Not even .raw() may add a line."""

    delicate = None

    def write(self, value: Any) -> str:
        text = super().write(value)
        if re.search("[\x00-\x08\x0a-\x1f\x7f]", text):
            raise EvaluationError(
                "the value holds a line break or a control character, which cannot be sent."
            )
        return text


class UrlStart(OneLine):
    """A URL or its base, which an earlier step may have joined."""

    def write(self, value: Any) -> str:
        text = super().write(value)
        return value.marked if type(value) is Gapped else text
