"""A document as its receiver wants it: in another encoding, or with other line endings."""

from __future__ import annotations

import codecs
import re

from lxml import etree

from orchestrate.data import streams
from orchestrate.data.document import FORMATS, Document
from orchestrate.errors import EvaluationError, Place

LINE_ENDINGS = {"lf": "\n", "crlf": "\r\n"}


def recoded(document: Document, encoding: str | None, line_ending: str | None) -> Document:
    """Write a text again. What is not given stays, and a character that the encoding lacks is an error."""
    if not FORMATS[document.format].is_text:
        raise EvaluationError(f"a {document.format} file has no encoding or line ending. Remove the option.")
    stated = streams.declared_encoding(next(document.blocks(), b"")) if document.format == "xml" else None
    has_mark = next(document.blocks(4), b"").startswith(codecs.BOM_UTF8)
    encoding = encoding or ("utf-8-sig" if has_mark else document.options.encoding or stated or "utf-8")
    text = document.text
    if document.format == "xml":
        text = _declaring(document, encoding)
    if line_ending:
        # A line break inside a quoted cell is part of its value.
        quote = '"' if document.options.quote is None else re.escape(document.options.quote)
        quote = quote if document.format == "csv" else ""
        cell = (
            rf"(?<![^,;|\t\r\n{re.escape(document.options.separator or '')}])(?:{quote}[^{quote}]*{quote})+"
        )
        breaks = re.compile(rf"({cell if quote else '(?!)'})|\r\n?|\n")
        text = breaks.sub(lambda found: found[1] or LINE_ENDINGS[line_ending], text)
    try:
        content = text.encode(encoding)
    except UnicodeEncodeError as error:
        place = Place(document.label, text.count("\n", 0, error.start) + 1)
        raise EvaluationError(streams.unencodable(error, encoding), place, code="unencodable") from None
    options = document.options._asdict() | {"encoding": encoding}
    return Document(content, document.format, document.name, document.labels, **options)


def _declaring(document: Document, encoding: str) -> str:
    """XML whose declaration names the encoding, with references for the characters that it lacks."""
    text, codec = document.text, codecs.lookup(encoding).name
    if text.encode(encoding, "ignore").decode(encoding) != text:
        tree = document.tree.getroottree()
        if all(map(str.isascii, _names_and_comments(tree))):  # A reference cannot stand in those.
            text = (
                etree.tostring(tree, encoding="unicode")
                .encode(encoding, "xmlcharrefreplace")
                .decode(encoding)
            )
    known_as = {"utf-8-sig": "UTF-8", "ascii": "US-ASCII"}.get(codec, codec.upper())
    known_as = re.sub(r"^CP(?=125\d)", "windows-", re.sub("^ISO8859", "ISO-8859", known_as))
    declaration = re.match(r"<\?xml\s[^>]*>", text)
    if known_as == "UTF-8":
        return text
    known_as = re.sub("-(LE|BE)$", r"\1", known_as)
    body = text[declaration.end() :] if declaration else f"\n{text}"
    return f'<?xml version="1.0" encoding="{known_as}"?>{body}'


def _names_and_comments(tree: etree._ElementTree) -> list[str]:
    nodes = tree.xpath("//* | //comment() | //processing-instruction()")
    return ["".join([n.tag, *n.attrib]) if isinstance(n.tag, str) else n.text or "" for n in nodes]
