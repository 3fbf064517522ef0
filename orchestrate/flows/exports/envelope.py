"""An export's JSON with its `{"_type", "_value"}` envelopes taken off."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from orchestrate.errors import FlowError, Place, did_you_mean
from orchestrate.flows.yaml_file import content_of

T = TypeVar("T")
MAX_DEPTH = 200
_NEEDED: Any = object()


class Expr(NamedTuple):
    source: str
    type: Any  # A type term, such as "String" or ["List", "String"].


class Part:
    """A record of an export. A field that is absent or of the wrong kind is a ValueError."""

    def __init__(self, tag: str, fields: dict[str, Any]) -> None:
        self.tag, self.fields = tag, fields
        self._read: set[str] = set()
        self.dismissed: set[str] = set()

    def dismiss(self, *names: str) -> None:
        """Note that these fields, with all that they hold, change nothing here. The caller says why."""
        self._read.update(names)
        self.dismissed.update(names)

    def get(self, name: str, kind: type[T], default: Any = _NEEDED) -> T:
        self._read.add(name)
        value = self.fields.get(name)
        if value is None and default is _NEEDED:
            raise ValueError(f'{self.tag} has no "{name}". Complete it in Workday and export it again.')
        if value is not None and not isinstance(value, kind):
            raise ValueError(f'"{name}" of {self.tag} holds a kind of value that is not known here.')
        found: T = default if value is None else value
        return found

    def optional(self, name: str, kind: type[T]) -> T | None:
        return self.get(name, kind, None)

    def parts(self, name: str) -> list[Part]:
        members = self.get(name, list, [])
        if not all(isinstance(member, Part) for member in members):
            raise ValueError(f'"{name}" of {self.tag} is not a list of records.')
        return members

    def map(self, name: str) -> Part:
        """A field that maps keys to values, as a record of its own."""
        return self.get(name, Part, Part(name, {}))

    def enabled(self, name: str) -> Part | None:
        part = self.optional(name, Part)
        return part if part and not part.is_disabled else None

    @property
    def is_disabled(self) -> bool:
        return self.get("isDisabled", bool, False)

    def texts(self) -> Iterator[str]:
        """Every text and expression in it, however deep."""
        for value in self.fields.values():
            for member in value if isinstance(value, list) else [value]:
                if isinstance(member, Part):
                    yield from member.texts()
                elif isinstance(member, Expr | str):
                    yield member.source if isinstance(member, Expr) else member

    def expression_field(self) -> str | None:
        """The field that holds its one expression, for records whose field names vary."""
        return next((name for name, value in self.fields.items() if isinstance(value, Expr)), None)

    def unread(self) -> Iterator[str]:
        """The fields that hold something and were never asked for."""
        return (
            name for name, value in self.fields.items() if _holds_something(value) and name not in self._read
        )


def _holds_something(value: Any) -> bool:
    """Null and empty are how the builder writes a field that was left unset."""
    if isinstance(value, Part):
        return bool(value.fields) or value.tag != "Map"
    return value not in (None, "", [])


def is_false(value: Any) -> bool:
    return value.source.strip() == "false" if isinstance(value, Expr) else value is False


def chosen(word: str, meanings: Mapping[str, T], noun: str) -> T:
    if word not in meanings:
        hint = did_you_mean(word, meanings) or f" Those that are: {', '.join(meanings)}."
        raise ValueError(f'the {noun} "{word}" is not known here.{hint}')
    return meanings[word]


def read_export(path: Path) -> Part:
    try:
        flow = _opened(json.loads(content_of(path), parse_float=str), 0)
    except json.JSONDecodeError as error:
        place = Place(str(path), error.lineno, error.colno)
        raise FlowError(f"this is not valid JSON: {error.msg}. Export it again.", place) from None
    except RecursionError:
        raise FlowError(f"it is nested more than {MAX_DEPTH} deep.", path) from None
    except ValueError as error:
        raise FlowError(f"this is not an exported orchestration: {error}", path) from None
    if not isinstance(flow, Part) or flow.tag != "Flow":
        raise FlowError('this is not an exported orchestration: its "_type" is not "Flow".', path)
    return flow


def _opened(envelope: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise RecursionError
    if not isinstance(envelope, dict) or not envelope.get("_type"):
        return envelope  # It matters only if something reads it, and is reported then.
    tag, payload = envelope["_type"], envelope.get("_value")
    tag = str(tag[0] if isinstance(tag, list) else tag)
    if tag == "Type" or not isinstance(payload, dict | list):
        return payload
    if tag == "Opt":
        return _opened(payload, depth + 1)
    if isinstance(payload, list):
        return [_opened(member, depth + 1) for member in payload]
    part = Part(tag, {name: _opened(member, depth + 1) for name, member in payload.items()})
    if tag == "Expr":
        source = part.get("source", str, "")
        return Expr(source, part.fields.get("type")) if source.strip() else None
    return part.fields.get("value") if tag == "WithNotes" else part
