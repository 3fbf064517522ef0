"""Drafting the `results` block that would read a reply."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from orchestrate import lazy
from orchestrate.connectors.reply_reader import ReplyReader
from orchestrate.connectors.signs import names_failures, objects_in
from orchestrate.data import path_of
from orchestrate.data.signs import Keys, Sign, letters_of, number_in

Block = dict[str, str]
_REASON = lazy.pattern(r"message|msg|reason|why|detail|description|errors?|errormessage", re.IGNORECASE)
_POSITION = lazy.pattern(r"(record|item|row)?(index|idx|position)")
_NUMBER = lazy.pattern(r"(record|row|line)(number|num|no)?")
_FOR_BATCH = "(For batch, give --results what is in braces.)"
_MOST_TRIED = 12


def advice(
    reader: ReplyReader, signs: list[Sign], count: int, keys: Sequence[str], fits: Callable[[Block], bool]
) -> str:
    """A sentence with the first block that `fits`, or else the likeliest."""
    is_partial = any("partial" in str(sign)[:200].lower() for sign in signs)
    whole = [block for sign in signs[:3] if sign.kind == "form" for block in _for_a_form(reader, sign)]
    drafter, signs = _Drafter(reader, count, keys, signs), [sign for sign in signs if sign.kind != "form"]
    kinds = ["flag", "status", "state", "severity", "error", "failed", "stored", "text"]
    varied = {tuple(key for key in sign.keys if isinstance(key, str)): sign for sign in reversed(signs)}
    ranked = sorted(varied.values(), key=lambda sign: (_is_a_5xx(sign), kinds.index(sign.kind)))
    each = (drafter.with_the_others(block) for sign in ranked for block in drafter.for_each_record(sign))
    drafts = list(islice(each, _MOST_TRIED))
    if block := next(filter(fits, drafts), drafts[0] if drafts else None):
        also = ", and give the loop a key" if "key" in block and not keys else ""
        if "index" in block and "failures_only" in block:
            also = f", if the server counts records from {int(block['index'].endswith('- 1'))}"
        return f"To read it, give the step `results: {_as_yaml(block)}`{also}. {_FOR_BATCH}"
    whole += [block for sign in ranked[:3] for block in drafter.for_all(sign)]
    if not is_partial and (block := next(filter(fits, whole), None)):
        fix = f"give the step `results: {_as_yaml(block)}`. {_FOR_BATCH}"
        return f"If that holds for every record of the request, {fix}"
    return "Give the step `results` that read it: paths, or a function of the reply."


def _for_a_form(reader: ReplyReader, sign: Sign) -> Iterator[Block]:
    """Blocks that know this failure by its text. The sign still leaves any other failure unknown."""
    if sign.keys:  # It is wrapped as text.
        keys = sign.keys[reader.payload.format == "xml" :]
        name = re.escape(str(sign.value).partition(":")[0])
        text = _at(reader.values, sign.keys)
        is_one = len(re.findall(rf'["<]{name}\b', text)) == 1 and "[" not in text
        said = re.search(rf'"{name}"\s*:\s*(false|true|"[^"]*"|\d+)', text)
        if said and is_one and all(isinstance(key, str) for key in keys):
            yield {"rejected": f'{_field(keys)}.orElse("").contains({json.dumps(said[0])})'}
    elif "urlencoded" in reader.reply.content_type:
        name = re.escape(str(sign.value).partition(":")[0])
        if said := re.search(rf"(?:^|&)({name}=\w{{1,20}})(?:&|$)", reader.reply.words):
            yield {"rejected": f"item.contains({json.dumps(said[1])})"}
    elif "/problem+" in reader.reply.content_type and (found := reader.top(("title", "type").__contains__)):
        name = min(found)
        yield {"rejected": f'item.{name}.orElse("") == {json.dumps(str(found[name]))}'}


def _is_a_5xx(sign: Sign) -> bool:
    """It leaves a record unknown, so any other sign makes a better block."""
    return sign.kind == "status" and (number_in(sign.value) or 0) >= 500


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


def _column(entries: list[Any], keys: Keys) -> list[Any]:
    """The value that each entry has at this place, or nothing if one lacks it."""
    try:
        return [_at(entry, keys) for entry in entries]
    except (LookupError, TypeError):
        return []


class _Drafter:
    def __init__(self, reader: ReplyReader, count: int, keys: Sequence[str], signs: list[Sign]) -> None:
        self._reader, self._count, self._keys, self._signs = reader, count, set(keys), signs
        self._is_xml = reader.payload.format == "xml"

    def with_the_others(self, block: Block) -> Block:
        """On a refusal, a block that finds only the failures must say that the rest were stored."""
        if self._reader.reply.status < 400 or "accepted" in block:
            return block
        counts = (s for s in self._signs if s.kind == "stored" and len(s.keys) == 1 and number_in(s.value))
        count = next(counts, None)
        return block | ({"saved": path_of((str(count.keys[0]),))} if count else {"others": "accepted"})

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
            # SAP lists messages, not records, so their order says nothing.
            if match or (len(entries) == self._count and sign.kind != "severity"):
                only = {"failures_only": "true"} if len(entries) < self._count else {}
                if only and end and names_failures(keys[end - 1]):  # Whatever else it says, each one failed.
                    yield found | only | self._message(entry)
                seen = [] if only else _column(entries, keys[start:])
                for condition in self._conditions(sign, keys[start:], seen):
                    yield found | condition | only | self._message(entry)
        for at, key in enumerate(keys[1:-1], 1):
            if key in self._keys and not self._is_xml:
                entries = _at(self._reader.values, keys[:at])
                only = {"failures_only": "true"} if len(entries) < self._count else {}
                for condition in self._conditions(sign, keys[at + 1 :]):
                    found = self._items(keys[:at]) | {"by_key": "true"}
                    yield found | condition | only | self._message(entries[key])
        if sign.kind in ("error", "failed") and isinstance(value, dict | list):
            if not self._is_xml and isinstance(value, dict) and self._keys.issuperset(value):
                yield self._items(keys) | {"by_key": "true", "failures_only": "true"}
            is_wrapped = isinstance(value, dict) and len(value) == 1
            if is_wrapped and (self._is_xml or isinstance(_at(value, (*value,)), list)):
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
        if sign.kind == "severity" and any(isinstance(key, int) for key in keys):
            return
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
        ]
        places = [
            (*place, 0) if isinstance(value := _at(entries[0], place), list) and len(value) == 1 else place
            for place in places
        ]
        columns = {
            place: [str(value) for value in column]
            for place in places
            if not any(key for key in place if isinstance(key, int))
            and (column := _column(entries, place))
            and all(type(value) in (str, int) for value in column)
        }
        # The first of several ids does not speak for the others.
        lists = ((place, place[:at]) for place in list(columns) for at, key in enumerate(place) if key == 0)
        for place, holder in lists:
            if any(len(found) > 1 for found in _column(entries, holder)):
                columns.pop(place, None)
        counting = {}
        for place, column in columns.items():
            name = letters_of(str(place[-1]))
            is_a_position = _POSITION.fullmatch(name) or _NUMBER.fullmatch(name)
            if self._keys.issuperset(column) and not is_a_position:
                return {"key": _field(place)}
            if not all(value.isdecimal() for value in column):
                continue
            numbers = [int(value[:18]) for value in column]
            # Results in another order are numbered by the request, as in JSON-RPC.
            is_shuffled = numbers != sorted(numbers) and len(set(numbers)) == self._count
            if is_shuffled or (is_a_position and len(entries) != self._count):
                starts = [s for s in (0, 1) if s <= min(numbers) and max(numbers) < self._count + s]
                for start in starts[-1:] if _NUMBER.fullmatch(name) else starts[:1]:
                    counting[place] = _field(place) + " - 1" * start
        if counting:
            return {"index": next(iter(counting.values()))}
        named = (place for place in columns if place[-1] in ("id", "key"))
        may_be_keyed = not self._keys and len(entries) != self._count
        return {"key": _field(place)} if may_be_keyed and (place := next(named, ())) else {}

    def _conditions(self, sign: Sign, keys: Keys, seen: Sequence[Any] = ()) -> Iterator[Block]:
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
        elif sign.kind == "status" and (line := re.match(r"(HTTP/\S+ )?\d{3} ", str(value))):
            good, bad = (f"{field}.startsWith({json.dumps((line[1] or '') + digit)})" for digit in "24")
            yield {"accepted": good, "rejected": bad}
        elif sign.kind in ("status", "state", "severity"):
            # Naming the good words too leaves a word that this reply did not show unknown.
            failures = [each.value for each in self._signs if each.keys[-1:] == keys[-1:]]
            words = list(dict.fromkeys(word for word in seen if isinstance(word, str)))
            good, bad = (
                " || ".join(f"{field} == {json.dumps(word)}" for word in words if (word in failures) == fails)
                for fails in (False, True)
            )
            if good and bad and len(words) < 6:
                yield {"accepted": good, "rejected": bad}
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
