"""Bodies and documents in a test: how they are written and compared, and how a difference is worded."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from difflib import unified_diff
from textwrap import indent
from typing import Any

import msgspec

from orchestrate.connectors.redaction import clipped
from orchestrate.connectors.soap.envelopes import parse
from orchestrate.data import Element, evident_format, to_text
from orchestrate.data.row import STRICT_NUMBER
from orchestrate.data.soap import payload_in
from orchestrate.errors import InputError
from orchestrate.options import Kind, Options, PlacedText, beside_flow, many, option, place_of

_JSON = msgspec.json.Encoder(decimal_format="number", order="sorted")
_JSON_SCALAR = re.compile(f"true|false|{STRICT_NUMBER.pattern}")
_LINES_SHOWN = 40
_CHARACTERS_SHOWN = 600


def typed(value: Any) -> Any:
    """Read YAML as JSON data: an unquoted `1.50` or `true` has its type, and `007` stays text."""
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
    """Give XML as lines, without prefixes, the order of attributes or blanks between elements."""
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
    if evident_format(_text(content)) == "xml":
        with suppress(InputError):
            payload = payload_in(root := parse(content))
            return list(_xml_lines(root if payload is None else payload))
    with suppress(ValueError, RecursionError):
        return _json_lines(_json(content))
    return _text(content).removesuffix("\n").split("\n")


def difference(expected: bytes, actual: bytes) -> str:
    """Give a diff, which is empty if they say the same. A SOAP envelope stands for its payload."""
    changes = list(unified_diff(_lines(expected), _lines(actual), "expected", "actual", lineterm="", n=2))
    return "\n".join(changes if len(changes) <= _LINES_SHOWN else [*changes[:_LINES_SHOWN], "…"])


def holds(content: bytes, fragment: bytes) -> bool:
    """Whether the content holds the fragment: as text, as an XML element, or as JSON members."""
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
    """Give the start of the content, or of a long one the place most like `around`."""
    text = _text(content).strip()
    start = min(_nearest(text, _text(around)) - _CHARACTERS_SHOWN // 3, len(text) - _CHARACTERS_SHOWN + 1)
    return clipped(f"…{text[start:]}" if start > 1 else text, _CHARACTERS_SHOWN)


def _nearest(text: str, fragment: str) -> int:
    """Find the longest beginning of the fragment in the text."""
    sought = re.sub(r"^\W*", "", fragment)
    length = bisect_left(range(1, len(sought) + 1), True, key=lambda end: sought[:end] not in text)
    return text.find(sought[:length])


class Expected(Options):
    def failure(self, name: str, what: str, detail: str) -> str:
        place = place_of(self.given.get(name)) or self.place
        return f"{place}: {what}: {detail}" if place else f"{what}: {detail}"

    def compare(self, name: str, actual: object, what: str = "") -> Iterator[str]:
        """Give a failure if the option is stated and differs from the actual value."""
        if (expected := getattr(self, name)) is not None and expected != actual:
            detail = f"expected {shown(expected)}, got {shown(actual)}."
            yield self.failure(name, f"{what}, {name}" if what else name, detail)


def shown(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, str):
        return f'"{value}"'
    return "none" if value is None else to_text(value)


def below(heading: str, text: str) -> str:
    return f"{heading}\n{indent(text or '(nothing)', '  ')}"


class Content(Expected):
    """What a body or a document must be or hold. XML and JSON are compared as such."""

    shorthand = "body"

    body = option(CONTENT, "All of it.", None)
    contains = option(many(CONTENT), "Texts, XML elements or JSON members that it holds.", [])
    lacks = option(many(CONTENT), "Texts, XML elements or JSON members that it does not hold.", [])

    def content_failures(self, content: bytes, what: str) -> Iterator[str]:
        if self.body is not None and (changes := difference(self.body, content)):
            yield self.failure("body", what, below("it differs.", changes))
        for name, wanted, verb in (("contains", True, "to hold"), ("lacks", False, "not to hold")):
            for fragment in getattr(self, name):
                if holds(content, fragment) != wanted:
                    heading = f"expected it {verb} {excerpt(fragment)}, got:"
                    yield self.failure(name, what, below(heading, excerpt(content, around=fragment)))
