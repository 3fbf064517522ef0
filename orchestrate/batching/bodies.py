"""Checking a body, and finding the records at fault."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from threading import Lock
from typing import Self

import msgspec
from lxml import etree

from orchestrate import lazy
from orchestrate.batching.batch import Batch
from orchestrate.data import is_well_formed
from orchestrate.errors import FlowError

Check = Callable[[bytes], list[str]]

ANY_RECORD = {"xml": b"<a/>", "json": b'{"a":""}', "csv": b'"a,"', "text": b"a"}

# Only the quoting of CSV can be judged, as a header or a trailer may have any width and any separator.
_CSV = lazy.pattern(rb'(?:(?:"(?:[^"]++|"")*+"|(?!")[^,;|\t\r\n]*+)(?:[,;|\t\r\n]|\Z))*+')
_FLAG_WORDS = ("y", "n", "yes", "no", "t", "f", "true", "false", "x", "on", "off")
_POSITION = lazy.pattern(r",? \(?(line|column|byte) \d+\)?")
_VALUE = lazy.pattern(
    r"(?<=The value )'.*?'(?= (is|has|must) )|(?<=: )'.*'(?= is not a valid value)", re.DOTALL
)


def parsed(body: bytes) -> etree._Element:
    """Parse a body, with no limit of size or depth. A fault is lxml's own SyntaxError."""
    return etree.fromstring(body, etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True))


def well_formed(body: bytes, format: str) -> list[str]:
    """Why a body cannot be read in its format; nothing if it can."""
    try:
        if format == "xml" and not is_well_formed(body):
            parsed(body)
        elif format in ("json", "jsonl"):
            for value in body.splitlines() if format == "jsonl" else [body]:
                msgspec.json.decode(value, type=msgspec.Raw)
        elif format == "csv" and not _CSV.fullmatch(body):
            raise ValueError("a quote is never closed, or text follows where it closes")
    except (SyntaxError, ValueError) as error:
        cause = _POSITION.sub("", str(getattr(error, "msg", error))).removeprefix("JSON is malformed: ")
        return [f"not well-formed {format.upper()}: {cause.strip()}."]
    return []


class _SchemaFault(str):
    """A schema's message. It remembers the value at fault, so that its column can be found."""

    value: str | None

    def __new__(cls, message: str) -> Self:
        found = _VALUE.search(message)
        value = found[0][1:-1] if found else None
        is_a_flag = (value or "").strip().lower() in _FLAG_WORDS
        is_a_kind = ", attribute '" in message and "[facet 'enumeration']" in message
        shown = (
            message
            if is_a_flag or is_a_kind
            else _VALUE.sub("given", message).replace(": given", ": the value")
        )
        fix = " Write true or false." if is_a_flag and "'xs:boolean'" in message else ""
        fault = super().__new__(cls, f"against the schema: {shown}{fix}")
        fault.value = value
        return fault


def schema_check(xsd: Path | str | etree._Element) -> Check:
    """A check against an XML Schema. Its messages leave out any value that may be private."""
    try:
        schema = etree.XMLSchema(file=str(xsd)) if isinstance(xsd, Path | str) else etree.XMLSchema(xsd)
    except (etree.LxmlError, OSError) as error:
        place = xsd if isinstance(xsd, Path | str) else None
        raise FlowError(f"this cannot be read as an XML Schema: {error}", place) from None
    lock = Lock()  # A schema has one error log.

    def check(body: bytes) -> list[str]:
        try:
            root = parsed(body)
        except SyntaxError:
            return well_formed(body, "xml")
        with lock:
            messages = [] if schema.validate(root) else [entry.message for entry in schema.error_log]
        return [_SchemaFault(message) for message in messages]

    return check


def blame(request: bytes, batch: Batch, check: Check) -> list[tuple[int | None, str]]:
    """Give each fault that `check` finds in a request, with the position of its record, or None."""
    return with_columns(_search(request, batch, check), batch)


def with_columns(faults: list[tuple[int | None, str]], batch: Batch) -> list[tuple[int | None, str]]:
    """Name the column that holds each value at fault. A header takes its values from the first record."""
    if not (faults and batch.has_items):
        return faults
    records, named = batch.items, []
    for position, message in faults:
        value, record = getattr(message, "value", None), records[position or 0]
        fields = record.items() if value and isinstance(record, Mapping) else ()
        columns = [
            name for name, cell in fields if isinstance(cell, str) and cell.strip() == str(value).strip()
        ]
        element = message.partition("': ")[0].lower()
        alike = [
            name for name in columns if all(word in element for word in re.findall(r"[^\W_]+", name.lower()))
        ]
        if alike or (columns and position is not None):
            listed = " or ".join(f'"{name}"' for name in alike or columns)
            position, message = position or 0, f"{message} It comes from the column {listed}."
        named.append((position, message))
    return named


def _search(request: bytes, batch: Batch, check: Check) -> list[tuple[int | None, str]]:
    """Check the request again with halves of the batch in place of the whole, down to single records.

    That works for any check, and on a request of one line.
    """
    messages = _distinct(check(request))
    if not messages:
        return []
    if _frame_holds_nothing(batch):
        return [(None, message) for message in messages]
    payload = batch.payload
    start = request.find(batch.body)
    start = request.find(payload) if start < 0 else start + len(batch.header)
    if not payload or start < 0:
        return [(0 if batch.count == 1 else None, message) for message in messages]
    before, after = request[:start], request[start + len(payload) :]
    of_frame = set(_distinct(check(before + after)))

    def within(first: int, end: int) -> list[str]:
        found = check(before + batch.frame.separator.join(batch.fragments[first:end]) + after)
        return [message for message in _distinct(found) if message not in of_frame]

    def search(first: int, end: int, found: list[str]) -> Iterator[tuple[int | None, str]]:
        if end - first == 1:
            yield from ((first, message) for message in found)
            return
        middle = (first + end) // 2
        halves = [(*half, within(*half)) for half in ((first, middle), (middle, end))]
        if not any(faults for *_, faults in halves):
            yield from ((None, message) for message in found)
        for low, high, faults in halves:
            if faults:
                yield from search(low, high, faults)

    blamed: list[tuple[int | None, str]] = [(None, m) for m in messages if m in of_frame]
    if of_records := [message for message in messages if message not in of_frame]:
        blamed += search(0, batch.count, of_records)
    return list(dict.fromkeys(blamed))


def _frame_holds_nothing(batch: Batch) -> bool:
    """Whether the header and footer spoil any body. A parser's message could blame each record for that."""
    contents = (b"", ANY_RECORD.get(batch.format, b"{}"), *batch.fragments[:1], *batch.fragments[-1:])
    return all(well_formed(batch.frame.around([content]), batch.format) for content in contents)


def _distinct(messages: list[str]) -> list[str]:
    """Drop the positions from messages, as they shift when records are taken out."""
    return list(dict.fromkeys(m if isinstance(m, _SchemaFault) else _POSITION.sub("", m) for m in messages))
