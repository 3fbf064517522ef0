"""A YAML file as plain data that knows its lines. Every scalar stays text, so `no` and `007` survive."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrate import lazy
from orchestrate.errors import FlowError, Place
from orchestrate.options import PlacedList, PlacedMapping, PlacedText, placed, report

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000  # With aliases spelled out.
_NULLS = ("", "~", "null")
# What looks like a space, or like nothing, where YAML needs a space: in indentation, or after a key.
_FALSE_SPACE = lazy.pattern(r"[ -]*(?:[\w.-]+: *)?([^\S\0-\x7f]|\u200b)")


def content_of(path: Path) -> bytes:
    """A flow file or an export, within the limit."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FlowError(f"it cannot be read: {error.strerror}. Check the path.", path) from None
    if len(content) > MAX_BYTES:
        raise FlowError(f"it is over {MAX_BYTES >> 20} MB. Keep data in files of its own.", path)
    return content


def read_yaml(path: Path) -> Any:
    return parse_yaml(content_of(path), str(path))


def parse_yaml(content: bytes, name: str) -> Any:
    import yaml

    try:
        return _PlacedData(name, content, yaml.parse(content, yaml.CBaseLoader)).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        if mark:
            _refuse_pasted_characters(name, content, mark.line)
        place = Place(name, mark.line + 1, mark.column + 1) if mark else Place(name)
        fix = (
            "Indent with spaces. Put text that holds a colon or brackets, or starts with a quote, in quotes."
        )
        raise FlowError(f"this is not valid YAML: {error.problem}. {fix}", place) from None
    except yaml.reader.ReaderError as error:
        place = Place(name, content.count(b"\n", 0, error.position) + 1)
        raise FlowError(f"this is not UTF-8 text: {error.reason}. Save it as UTF-8.", place) from None


def _refuse_pasted_characters(file: str, content: bytes, failed_line: int) -> None:
    """The parser may notice one only at the next line that says anything."""
    lines = [line.decode("utf-8-sig", "replace") for line in content.splitlines()[: failed_line + 1]]
    said = [(number, line) for number, line in enumerate(lines, 1) if line.strip(" ")[:1] not in ("", "#")]
    for number, line in said[-2:]:
        if line.startswith(("```", "~~~")):
            cause = f"{line[:3]} is a Markdown code fence, not YAML. Remove this line, and its twin."
            raise FlowError(cause, Place(file, number, 1)) from None
        _refuse_false_space(line, Place(file, number, 1))


def _refuse_false_space(text: str, start: Place) -> None:
    if found := _FALSE_SPACE.match(text):
        name = f"U+{ord(found[1]):04X} {unicodedata.name(found[1], '').lower()}".strip()
        cause = f"this is the character {name}, as in text pasted from a web page. Type a plain space."
        raise FlowError(cause, Place(start.file, start.line, start.column + found.start(1))) from None


class _PlacedData:
    """Builds from events, since the library's own composer has no limit on depth or on aliases."""

    def __init__(self, file: str, content: bytes, events: Iterator[Any]) -> None:
        self._file, self._lines, self._events = file, content.splitlines(), events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def document(self) -> Any:
        documents = [self._value(next(self._events), 0) for e in self._events if _kind(e) == "DocumentStart"]
        found = [document for document in documents if document is not None]
        if len(found) > 1:
            raise FlowError("it holds several YAML documents. Keep one to a file.", self._file)
        return found[0] if found else None

    def _place(self, event: Any) -> Place:
        mark, style = event.start_mark, getattr(event, "style", "")
        if style in ("|", ">"):  # Its text starts on the next line.
            line = b"".join(self._lines[mark.line + 1 : mark.line + 2])
            return Place(self._file, mark.line + 2, len(line) - len(line.lstrip(b" ")) + 1)
        return Place(self._file, mark.line + 1, mark.column + 1 + (style in ("'", '"')))

    def _value(self, event: Any, depth: int) -> Any:
        place, before = self._place(event), self._values
        if _kind(event) == "Alias":
            if event.anchor not in self._anchors:
                raise FlowError(f"nothing above has the anchor &{event.anchor}.", place)
            value, size = self._anchors[event.anchor]
        elif _kind(event) == "Scalar":
            is_null = not event.style and event.value in _NULLS
            value, size = None if is_null else placed(event.value, place, is_bare=not event.style), 1
        elif depth >= MAX_DEPTH:
            raise FlowError(f"it is nested more than {MAX_DEPTH} deep.", place)
        else:
            members = self._members(depth + 1)
            value = PlacedList(members) if _kind(event) == "SequenceStart" else _mapping(list(members), place)
            value.place, size = place, 1
        self._values += size
        if self._values > MAX_VALUES:
            raise FlowError(f"it holds more than {MAX_VALUES:,} values.", place)
        if event.anchor and _kind(event) != "Alias":
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _members(self, depth: int) -> Iterator[Any]:
        while not _kind(event := next(self._events)).endswith("End"):
            yield self._value(event, depth)


def _kind(event: Any) -> str:
    return type(event).__name__.removesuffix("Event")


def _mapping(members: list[Any], place: Place) -> PlacedMapping:
    mapping, merged = PlacedMapping(), PlacedMapping()
    for name, value in zip(members[::2], members[1::2], strict=True):
        if not isinstance(name, str):
            raise FlowError("text that starts with { must be in quotes, as in '{{item.id}}'.", place)
        # Indenting with a false space is valid YAML, but never meant.
        if isinstance(name, PlacedText) and name.is_bare:
            _refuse_false_space(name, name.place)
        if name in mapping:
            report(FlowError(f'"{name}" is given twice. Keep one.', getattr(name, "place", place)))
        if name == "<<" and isinstance(value, dict):
            merged.update(value)
        else:
            mapping[name] = value
    mapping.update({name: value for name, value in merged.items() if name not in mapping})
    return mapping
