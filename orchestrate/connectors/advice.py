"""Drafting the `results` block that would read a reply."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from orchestrate.connectors.selection import ReplyReader
from orchestrate.connectors.signs import Keys, Sign, number_in, objects_in
from orchestrate.data import path_of

Block = dict[str, str]
_REASON = re.compile(r"message|msg|reason|why|detail|description|errors?|errormessage", re.IGNORECASE)
_MOST_TRIED = 12


def advice(
    reader: ReplyReader, signs: list[Sign], count: int, keys: Sequence[str], fits: Callable[[Block], bool]
) -> str:
    """A sentence with the first block that `fits`, or else the likeliest."""
    drafter = _Drafter(reader, count, keys)
    kinds = ["flag", "status", "state", "error", "failed", "stored", "text"]
    varied = {tuple(key for key in sign.keys if isinstance(key, str)): sign for sign in reversed(signs)}
    ranked = sorted(varied.values(), key=lambda sign: kinds.index(sign.kind))
    drafts = list(islice((block for sign in ranked for block in drafter.for_each_record(sign)), _MOST_TRIED))
    if block := next(filter(fits, drafts), drafts[0] if drafts else None):
        also = ", and give the loop a key" if "key" in block and not keys else ""
        return f"To read it, give the step `results: {_as_yaml(block)}`{also}."
    drafts = [block for sign in ranked[:3] for block in drafter.for_all(sign)]
    if block := next(filter(fits, drafts), None):
        return f"If that holds for every record of the request, give the step `results: {_as_yaml(block)}`."
    return "Give the step `results` that read it."


def _as_yaml(block: Block) -> str:
    def scalar(text: str) -> str:
        is_plain = re.fullmatch(r"[\w$/][\w$/.*<>=& ]*", text)
        return text if is_plain else "'" + text.replace("'", "''") + "'"

    return "{" + ", ".join(f"{name}: {scalar(value)}" for name, value in block.items()) + "}"


def _field(keys: Keys) -> str:
    steps = (f".{key}" if re.fullmatch(r"[A-Za-z_]\w*", str(key)) else f"[{json.dumps(key)}]" for key in keys)
    return "item" + "".join(steps)


def _at(values: Any, keys: Keys) -> Any:
    for key in keys:
        values = values[key]
    return values


class _Drafter:
    def __init__(self, reader: ReplyReader, count: int, keys: Sequence[str]) -> None:
        self._reader, self._count, self._keys = reader, count, set(keys)
        self._is_xml = reader.payload.format == "xml"

    def for_each_record(self, sign: Sign) -> Iterator[Block]:
        """Blocks for a sign that is in a list of results, or that is a list of failures."""
        keys, value = sign.keys, sign.value
        cuts = [(at, at + 1) for at, key in enumerate(keys) if isinstance(key, int)]
        if self._is_xml and not cuts and len(keys) > 2:  # A lone result is not known for a list.
            cuts = [(len(keys) - 1, len(keys) - 1)]
        for end, start in cuts:
            entries = self._entries(keys[:end])
            match, entry = self._match(entries), _at(self._reader.values, keys[:start])
            found = {**self._items(keys[:end]), **match}
            if len(entries) == self._count or match:
                only = {"failures_only": "true"} if len(entries) < self._count else {}
                for condition in self._conditions(sign, keys[start:]):
                    yield found | condition | only | self._message(entry)
        if sign.kind in ("error", "failed") and isinstance(value, dict | list):
            if self._is_xml and isinstance(value, dict) and len(value) == 1:
                keys = (*keys, *value)
            if match := self._match(entries := self._entries(keys)):
                yield self._items(keys) | match | {"failures_only": "true"} | self._message(entries[0])

    def for_all(self, sign: Sign) -> Iterator[Block]:
        """Blocks that take the whole reply for one result."""
        if not sign.keys:
            start = re.match(r"\W*\w+", str(sign.value))
            yield {"rejected": f"item.startsWith({json.dumps(start[0])})"} if start else {}
            return
        keys = sign.keys[self._is_xml :]
        top = _at(self._reader.values, sign.keys[: self._is_xml])
        if not keys:
            yield {"rejected": f"item.xmlString('local-name(/*)') == {json.dumps(sign.keys[0])}"}
        for condition in self._conditions(sign, keys) if keys else ():
            yield condition | self._message(top)

    def _entries(self, keys: Keys) -> list[Any]:
        found = _at(self._reader.values, keys)
        return found if isinstance(found, list) else [found]

    def _items(self, keys: Keys) -> Block:
        names = tuple(key for key in keys if isinstance(key, str))
        if self._is_xml:
            has_namespaces = b"xmlns" in self._reader.payload.content
            steps = (f'*[local-name()="{name}"]' if has_namespaces else name for name in names[1:])
            return {"items": "/".join(["/*" if has_namespaces else f"/{names[0]}", *steps])}
        steps = ("[*]" if isinstance(key, int) else path_of((key,))[1:] for key in keys)
        return {"items": "$" + "".join(steps)} if keys else {}

    def _match(self, entries: list[Any]) -> Block:
        """How a result names its record, if all of them do."""
        if entries and not any(isinstance(entry, dict | list) for entry in entries):
            return {"key": "item"} if self._keys.issuperset(map(str, entries)) else {}
        places = [
            (*keys, name)
            for keys, members in islice(objects_in(entries[0] if entries else None), 5)
            for name, value in members.items()
            if isinstance(value, str | int) and not isinstance(value, bool)
        ]
        columns = {}
        for place in places:
            try:
                columns[place] = [str(_at(entry, place)) for entry in entries]
            except (LookupError, TypeError):
                continue
        for place, column in columns.items():
            if self._keys.issuperset(column) and str(place[-1]).lower() not in ("index", "row", "line"):
                return {"key": _field(place)}
        for place in columns:
            if place[-1] in ("index", "position") and len(entries) != self._count:
                return {"index": _field(place)}
            if place[-1] in ("id", "key") and not self._keys and len(entries) != self._count:
                return {"key": _field(place)}
        return {}

    def _conditions(self, sign: Sign, keys: Keys) -> Iterator[Block]:
        field, value = _field(keys), sign.value
        if sign.kind in ("flag", "stored"):
            is_number = number_in(value) is not None
            yield {
                "accepted": field
                if isinstance(value, bool)
                else f"{field} {'> 0' if is_number else '== true'}"
            }
            yield {"rejected": f"{field}.orElse(true) == false"}
        elif sign.kind == "status" and str(value).isdigit():
            refused = f"{field} >= 400 && {field} < 500"
            yield {"accepted": f"{field} < 300", "rejected": refused, "try_again": f"{field} == 429"}
        elif sign.kind in ("status", "state"):
            yield {"rejected": f"{field} == {json.dumps(value)}"}
        elif isinstance(value, list):
            yield {"rejected": f"{field}.orElse([]).size() > 0"}
        elif isinstance(value, dict):
            yield {"rejected": f"{field}.orElse(null) != null"}
        elif number_in(value) is not None:
            yield {"rejected": f"{field}.orElse(0) > 0"}
        else:
            is_true = str(value).lower() == "true"
            yield {"rejected": f"{field}.orElse(false) == true" if is_true else f'{field}.orElse("") != ""'}

    def _message(self, entry: Any) -> Block:
        for keys, members in islice(objects_in(entry), 10):
            for name, value in members.items():
                if isinstance(value, str) and value and _REASON.fullmatch(name):
                    return {"message": _field((*keys, name))}
        return {}
