"""Bodies and documents in a test: how they are written, and how they are compared."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from difflib import unified_diff
from typing import Any

import msgspec

from orchestrate.connectors.redaction import clipped
from orchestrate.connectors.soap.envelopes import parse, payload_in
from orchestrate.data.xml_tree import Element
from orchestrate.errors import InputError
from orchestrate.options import Kind, PlacedText, beside_flow

_JSON = msgspec.json.Encoder(decimal_format="number", order="sorted")
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d*)(\.\d+)?")
_LINES_SHOWN = 40
_CHARACTERS_SHOWN = 600


def typed(value: Any) -> Any:
    """YAML as JSON data: an unquoted `1.50` or `true` is a number or a boolean, and `007` stays text."""
    if isinstance(value, Mapping):
        return {str.__str__(name): typed(member) for name, member in value.items()}
    if isinstance(value, list):
        return [typed(member) for member in value]
    if isinstance(value, PlacedText):
        return _json(value) if value.is_bare and _JSON_SCALAR.fullmatch(value) else str.__str__(value)
    return value


def _content(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, Mapping) and set(value) == {"file"}:
        path = beside_flow(value["file"])
        try:
            return path.read_bytes()
        except OSError as error:
            raise ValueError(f"{path} cannot be read: {error.strerror}.") from None
    return msgspec.json.Encoder(decimal_format="number").encode(typed(value))


CONTENT = Kind("text, {file: PATH} or JSON data", {}, _content)


def _json(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)


def _json_lines(value: Any) -> list[str]:
    return msgspec.json.format(_JSON.encode(value)).decode().split("\n")


def _xml_lines(element: Element, indent: str = "") -> Iterator[str]:
    """Without what XML does not count: prefixes, the order of attributes, blanks between elements."""
    attributes = "".join(f" {name!s}={value!r}" for name, value in sorted(element.attrib.items()))
    text = element.text or ""
    yield f"{indent}<{element.tag!s}{attributes}>{'' if len(element) and text.isspace() else text}"
    for child in element:
        yield from _xml_lines(child, indent + "  ")
        if child.tail and not child.tail.isspace():
            yield f"{indent}  text {child.tail!r}"


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", "backslashreplace").replace("\r\n", "\n")


def _lines(content: bytes) -> list[str]:
    if _text(content).lstrip().startswith("<"):
        with suppress(InputError):
            payload = payload_in(root := parse(content))
            return list(_xml_lines(root if payload is None else payload))
    with suppress(ValueError, RecursionError):
        return _json_lines(_json(content))
    return _text(content).removesuffix("\n").split("\n")


def difference(expected: bytes, actual: bytes) -> str:
    """Empty if they say the same. A SOAP envelope stands for its payload."""
    changes = list(unified_diff(_lines(expected), _lines(actual), "expected", "actual", lineterm="", n=2))
    return "\n".join(changes if len(changes) <= _LINES_SHOWN else [*changes[:_LINES_SHOWN], "…"])


def holds(content: bytes, fragment: bytes) -> bool:
    """As text, as an element anywhere in XML, or as some members of an object anywhere in JSON."""
    if _text(fragment).removesuffix("\n") in _text(content):
        return True
    with suppress(InputError):
        sought = parse(fragment)
        lines = list(_xml_lines(sought))
        return any(list(_xml_lines(element)) == lines for element in parse(content).iter(str(sought.tag)))
    with suppress(ValueError, RecursionError):
        return _has_members(_json(content), _json(fragment))
    return False


def _has_members(value: Any, sought: Any) -> bool:
    if not isinstance(value, dict | list):
        return False
    both_objects = isinstance(value, dict) and isinstance(sought, dict)
    shared = {name: value[name] for name in sought if name in value} if both_objects else value
    members = value.values() if isinstance(value, dict) else value
    return _JSON.encode(shared) == _JSON.encode(sought) or any(_has_members(m, sought) for m in members)


def excerpt(content: bytes, around: bytes = b"") -> str:
    """Its start; or, of a long one, the place that is most like `around`."""
    text = _text(content).strip()
    start = min(_nearest(text, _text(around)) - _CHARACTERS_SHOWN // 3, len(text) - _CHARACTERS_SHOWN + 1)
    return clipped(f"…{text[start:]}" if start > 1 else text, _CHARACTERS_SHOWN)


def _nearest(text: str, fragment: str) -> int:
    """Where the fragment's longest beginning stands, from its first name on."""
    sought = re.sub(r"^\W*", "", fragment)
    length = bisect_left(range(1, len(sought) + 1), True, key=lambda end: sought[:end] not in text)
    return text.find(sought[:length])
