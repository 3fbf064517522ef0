"""Parsing JSON exactly: no floats, no lost keys, and each part's own bytes."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate, repeat
from operator import add
from typing import Any, NoReturn

import msgspec

from orchestrate import lazy
from orchestrate.data import limits
from orchestrate.data.search import count_in
from orchestrate.errors import EvaluationError, InputError, Place

JSON_STRING = rb'"(?:[^"\\]++|\\.)*+"'  # As a pattern.
_GAP = lazy.pattern(rb"\s*,\s*")
_ESCAPE = lazy.pattern(r"\\(?:ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..)|.)", re.I)
CUT_SHORT = "it ends too early. Is the file cut short?"
MORE_FOLLOWS = "more follows the first value. For one value on each line, use the format jsonl."
HALF_AN_ESCAPE = "a \\u escape is half of a surrogate pair, which is not a character."
_NOT_JSON = {
    r"/[/*]|#": "it holds a comment. Remove it.",
    r"-?(NaN|Infinity)": "NaN and Infinity are not numbers there. Write null, or put them in quotes.",
    r"```": "it holds a code fence (```). Remove those lines.",
    r"['“”]": 'text must stand in straight double quotes (").',
    r"<": "it holds markup. Is it XML, or an error page?",
    r"\\u[dD][89a-fA-F]": HALF_AN_ESCAPE,
}
_CONTAINER = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])


class _RepeatedKeys(dict[str, Any]):
    """An object that has a key twice. Either value could be meant, so reading that key is an error."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = {key for key, count in Counter(key for key, _ in pairs).items() if count > 1}

    def __getitem__(self, key: str) -> Any:
        if key in self.repeated:
            raise repeated_key(key)
        return super().__getitem__(key)

    def items(self) -> NoReturn:
        raise repeated_key(min(self.repeated))


def repeated_key(key: str, place: Place | None = None) -> EvaluationError:
    return EvaluationError(f'the key "{key}" occurs twice in one object. Remove or rename one.', place)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else _RepeatedKeys(pairs)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_refuse_constant, object_pairs_hook=_object)


def not_json(cause: str, found: str, place: Place) -> InputError:
    """`found` is the text at the fault. What people often put there is named in place of `cause`."""
    cause = next((named for start, named in _NOT_JSON.items() if re.match(start, found)), cause)
    return InputError(f"this is not valid JSON: {cause}{'.' * (cause[-1] not in '.?')}", place)


def parse_json(text: str, name: str = "the JSON document", line: int = 1) -> Any:
    try:
        value = _DECODER.decode(text)
        if "\\ud" in text or "\\uD" in text:
            _refuse_half_a_pair(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        if error.pos >= len(text.rstrip()) or cause.startswith("Unterminated"):
            cause = CUT_SHORT
        elif cause == "Extra data":
            cause = MORE_FOLLOWS if error.lineno > 1 else "more follows the first value on this line"
        place = Place(name, line + error.lineno - 1)
        raise not_json(cause, text[error.pos : error.pos + 20], place) from None
    except RecursionError:
        raise InputError(limits.TOO_DEEP, Place(name, line), code="limit") from None
    except ArithmeticError:
        raise InputError("a number's exponent is out of range.", Place(name, line), code="limit") from None
    except ValueError as error:
        raise not_json(str(error), str(error), Place(name, line)) from None
    return value


def _refuse_half_a_pair(text: str) -> None:
    for escape in _ESCAPE.finditer(text):
        if escape["half"]:
            raise json.JSONDecodeError("half a pair", text, escape.start())


class JsonText:
    """Finds the bytes and the line of any value in a JSON document, splitting each container once."""

    def __init__(self, utf8: bytes) -> None:
        self._utf8 = utf8
        self._split: dict[tuple[str | int, ...], dict[Any, tuple[bytes, int]]] = {}

    def at(self, location: Sequence[str | int]) -> tuple[bytes, int]:
        if not location:
            content = self._utf8
            return content.strip(), 1 + content.count(b"\n", 0, len(content) - len(content.lstrip()))
        parent = tuple(location[:-1])
        if parent not in self._split:
            self._split[parent] = self._members(*self.at(parent))
        return self._split[parent][location[-1]]

    @staticmethod
    def _members(container: bytes, line: int) -> dict[Any, tuple[bytes, int]]:
        members = _CONTAINER.decode(container)
        keys = members if isinstance(members, dict) else range(len(members))
        values = list(map(bytes, members.values() if isinstance(members, dict) else members))
        return dict(zip(keys, zip(values, lines_of(values, container, line), strict=True), strict=True))


def lines_of(values: Sequence[bytes], container: bytes, line: int) -> list[int]:
    """The line on which each value starts, given the container that holds them and its own line."""
    if b"\n" not in container:
        return [line] * len(values)
    start = container.find(values[0]) if values and container.startswith(b"[") else 0
    gap = start and _GAP.match(container, start + len(values[0]))
    if gap and container.startswith(gap[0].join(values), start):  # They are all set apart in one way.
        heights = map(add, map(count_in, values[:-1], repeat(b"\n")), repeat(gap[0].count(b"\n")))
        return list(accumulate(heights, initial=line + container.count(b"\n", 0, start)))
    lines, counted, end = [], 0, 1
    for value in values:
        start = max(container.find(value[:40], end), counted)
        line += container.count(b"\n", counted, start)
        lines.append(line)
        counted, end = start, start + len(value)
    return lines
