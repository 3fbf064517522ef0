"""One spelling for each record, whichever way its file was exported."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter

import msgspec

from orchestrate import lazy
from orchestrate.data import encode

_OBJECTS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_BY_NAME = msgspec.json.Encoder(order="deterministic")
# Only blanks that break a line beside a child element are indentation. A leaf's are its value.
_BEFORE_A_START = lazy.pattern(rb">[ \t\r]*+\n\s*+<(?!/)")
_BEFORE_AN_END = lazy.pattern(rb">[ \t\r]*+\n\s*+(?=</)")
_CDATA = lazy.pattern(rb"(<!\[CDATA\[.*?\]\]>)", re.DOTALL)


def spelled_alike(fragments: list[bytes], format: str) -> list[bytes]:
    """JSON without its blanks and with its fields by name, and XML without its indentation."""
    if format in ("json", "jsonl"):
        return _plain_json(fragments)
    if format != "xml" or b"\n" not in (together := b"\0".join(fragments)):
        return fragments
    if b"<![CDATA[" in together or b"xml:space" in together:
        return list(map(_unindented_with_care, fragments))
    parted = _unindented(together).split(b"\0")
    return parted if len(parted) == len(fragments) else fragments


def _plain_json(fragments: list[bytes]) -> list[bytes]:
    with suppress(msgspec.DecodeError, RecursionError):
        if re.search(rb"\s", b"".join(fragments)):
            fragments = [msgspec.json.format(fragment, indent=-1) for fragment in fragments]
        try:
            return list(map(_BY_NAME.encode, map(_OBJECTS.decode, fragments)))
        except msgspec.ValidationError:  # Some are not objects.
            return [_BY_NAME.encode(_OBJECTS.decode(f)) if f.startswith(b"{") else f for f in fragments]
    return fragments


def _unindented(markup: bytes) -> bytes:
    def before_an_end(blanks: re.Match[bytes]) -> bytes:
        text, at = blanks.string, blanks.start()
        follows_an_element = text[at - 1 : at] == b"/" or text.startswith(b"</", text.rfind(b"<", 0, at))
        return b">" if follows_an_element else blanks[0]

    return _BEFORE_AN_END.sub(before_an_end, _BEFORE_A_START.sub(b"><", markup))


def _unindented_with_care(markup: bytes) -> bytes:
    if b"xml:space" in markup:
        return markup
    return b"".join(part if at % 2 else _unindented(part) for at, part in enumerate(_CDATA.split(markup)))


def elements_by_name(rows: list[bytes], columns: Sequence[str]) -> list[bytes]:
    """A table's rows as XML, with their cells in the order of these columns' names."""
    order = sorted(range(len(columns)), key=columns.__getitem__)
    if order == sorted(order):
        return rows
    by_name, between = itemgetter(*order), re.compile(rb"(?<=>)(?=<[^/])")
    split = ((row, between.split(row.removeprefix(b"<Item>").removesuffix(b"</Item>"))) for row in rows)
    return [
        b"<Item>%b</Item>" % b"".join(by_name(cells)) if len(cells) == len(order) else row
        for row, cells in split
    ]


def header_of(line: bytes, separator: str) -> list[str]:
    from orchestrate.data.tables.source import csv

    return list(next(csv.reader([line.decode()], delimiter=separator), ()))


def rows_spelled_alike(lines: list[bytes], separator: str, columns: Sequence[str]) -> list[bytes]:
    """CSV rows without needless quotes, and with their cells in the order of these columns' names."""
    from orchestrate.data.tables.source import csv

    order, between = sorted(range(len(columns)), key=columns.__getitem__), separator.encode()
    is_in_order = order == sorted(order)
    if b'"' not in b"".join(lines):
        if is_in_order:
            return lines
        by_name, rows = itemgetter(*order), (line.split(between) for line in lines)
        return [between.join(by_name(row) if len(row) == len(order) else row) for row in rows]

    def spelled(row: list[str]) -> bytes:
        row = row if is_in_order or len(row) != len(order) else [row[at] for at in order]
        # Only a cell that holds the separator needs more than a join to stay apart from its neighbours.
        text = separator.join(row)
        return text.encode() if text.count(separator) < max(len(row), 1) else b"\0" + encode(row)

    return list(map(spelled, csv.reader((line.decode() for line in lines), delimiter=separator)))
