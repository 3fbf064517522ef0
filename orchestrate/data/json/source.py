"""The records of JSON and JSON Lines.

A record path is a JSONPath, with two allowances. A path that names an array means its members. And a final
`[*]` on an object that has a plain value among its members means that object: one record, sent without
the list around it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import Any

import msgspec

from orchestrate.data import limits, streams
from orchestrate.data.ancestors import WithAncestors, reaches
from orchestrate.data.candidates import chosen, error_reply, is_remark, no_match, no_place, not_evident
from orchestrate.data.document import Document, ItemsPath, Record
from orchestrate.data.json import scanner as scanning
from orchestrate.data.json.ancestors import JsonAncestors
from orchestrate.data.json.ranges import RAW, JsonRanges
from orchestrate.data.json.scanner import Scanner
from orchestrate.data.json_tree import JsonText, parse_json, repeated_key
from orchestrate.data.jsonpaths import Location, check_jsonpath, is_singular, locate, path_of, plain_keys
from orchestrate.data.records import DocumentSource
from orchestrate.data.signs import failure_in_place_of_data
from orchestrate.data.source import CHUNK_RECORDS, Candidate, Chunk, Needs, ReadRange, moved_down
from orchestrate.errors import FlowError, InputError, Place, did_you_mean


def _select(document: Document, path: str, exact: bool) -> tuple[list[Location], bool]:
    """Where the records are, and whether the path found a list for them, be it empty."""
    has_wildcard = path.endswith("[*]") and not path.endswith("..[*]")
    named = path.removesuffix("[*]").rstrip() if has_wildcard else path
    if exact or not (has_wildcard or path[-1] not in "]*" or is_singular(path)):
        return [location for _, location in locate(document, path)], False
    found = locate(document, named)
    locations: list[Location] = []
    for value, location in found:
        if isinstance(value, list):
            locations += [(*location, index) for index in range(len(value))]
        elif has_wildcard and isinstance(value, dict) and all(isinstance(v, dict) for v in value.values()):
            locations += [(*location, key) for key, _ in value.items()]
        elif isinstance(value, dict) or not (has_wildcard or value is None):
            locations.append(location)
    return locations, bool(found)


def _streaming_parts(path: str) -> tuple[tuple[str, ...], str] | None:
    """The keys that lead to an array, and the rest of the path, if that treats each member on its own."""
    head, rest = re.fullmatch(r"(.*?)(\[[*?].*)?", path, re.S).groups("")  # type: ignore[union-attr]
    keys = plain_keys(head)
    if keys is None or "$" in rest or (not rest.startswith("[*]") and "," in rest):
        return None
    return keys, rest


def _arrays_in(document: Document) -> list[Candidate]:
    """The arrays that are not inside another."""
    scanner, found = Scanner(document), []

    def walk(keys: tuple[str, ...]) -> None:
        if scanner.peek() == b"[":
            count = sum(len(part.values) for part in scanner.members())
            found.append(Candidate(f"{path_of(keys)}[*]", count))
        elif scanner.peek() == b"{" and len(keys) < limits.MAX_DEPTH:
            for key in scanner.member_names():
                walk((*keys, key))
        else:
            scanner.skip(len(keys) + 1)

    walk(())
    scanner.finish()
    return found


class _JsonRecords(DocumentSource):
    has_exact_markup = True

    def __init__(self, document: Document, items: ItemsPath) -> None:
        path, _, self._exact = items
        if path and path.startswith("/"):
            cause = f"{path} is an XPath, but this is JSON. A JSONPath looks like $.workers[*]."
            raise FlowError(cause, document.label)
        if path is not None:
            check_jsonpath(path)
        super().__init__(document, "json", path)
        self._found_list = self._in_list = False

    def _ancestors_in(self, document: Document, needs: Needs) -> JsonAncestors | None:
        upward = list(reaches(needs, "json").values())
        self.has_exact_markup = not upward
        return JsonAncestors(document, upward) if upward else None

    def _selected(
        self,
        document: Document,
        path: str,
        needs: Needs,
        ranges: JsonRanges,
        line: int = 1,
        above: Location = (),
        ancestors: JsonAncestors | None = None,
    ) -> Iterator[Chunk]:
        locations, found_list = _select(document, path, self._exact)
        self._found_list |= found_list
        text, ancestors = JsonText(document.utf8), ancestors or self._ancestors_in(document, needs)
        for start in range(0, len(locations), CHUNK_RECORDS):
            self._place((*above, *locations[0]))
            part = locations[start : start + CHUNK_RECORDS]
            found = list(map(text.at, part))
            chunk = ranges.of_values([value for value, _ in found], [line + at - 1 for _, at in found])
            yield WithAncestors(chunk, ancestors.of(above, text, part)) if ancestors else chunk

    def _place(self, location: Location) -> None:
        is_named = location and isinstance(location[-1], str) and not (self.path or "").endswith(".*")
        around = location if is_named else location[:-1]
        self.layout.wrappers = tuple(key if isinstance(key, str) else "[*]" for key in around)


class JsonSource(_JsonRecords):
    def read(self, needs: Needs) -> Iterator[Chunk]:
        path = self.layout.items_path = self.layout.items_path or self._evident_path()
        self._found_list, count, only = self._exact, 0, b""
        for chunk in self._read(path, needs):
            count += len(chunk)
            only = chunk.markup()[0] if count == 1 else b""
            yield chunk
        if not count and not self._found_list and not isinstance(self.document, Record):
            self._explain_nothing(path)
        elif count == 1 and self.path and only.startswith(b"{"):
            self._hint_at_a_level_down(path, Record(only, "json"))

    def candidates(self) -> list[Candidate]:
        return _arrays_in(self.document)

    def _evident_path(self) -> str:
        is_small = self.document.path and sum(map(len, islice(self.document.blocks(1 << 14), 2))) <= 1 << 14
        sign = is_small and _error_sign(self.document)
        if not sign and Scanner(self.document).peek() == b"[":
            return "$[*]"
        arrays = _arrays_in(self.document)
        filled = [array for array in arrays if array.matches] or arrays[:1]
        if len(filled) > 1 and not sign:
            raise not_evident(filled, self.name)
        if filled and _may_stand_in_for_empty_records(filled[0], arrays):
            raise not_evident(arrays, self.name)
        if sign:
            raise error_reply(f'it has "{sign}" and no data', "$", self.name)
        if filled and self._is_part_of_one_record(filled[0]):
            raise not_evident([Candidate("$", 1), *filled], self.name)
        path = filled[0].path if filled else path_of(_lone_keys(self.document.tree))
        self.note("path_chosen", chosen(path))
        return path

    def _is_part_of_one_record(self, array: Candidate) -> bool:
        """Plain values beside other members, like the tags of one worker, are not evidently the records."""
        if not 0 < array.matches <= CHUNK_RECORDS or self.document.size > scanning.BLOCK_BYTES:
            return False
        members = locate(self.document, array.path.removesuffix("[*]"))[0][0]
        return len(self.document.tree) > 1 and not isinstance(members[0], dict | list)

    def _explain_nothing(self, path: str) -> None:
        arrays = _arrays_in(self.document)
        candidates = [array for array in arrays if array.matches]
        if not candidates and isinstance(tree := self.document.tree, dict):
            objects = [key for key in tree if isinstance(tree.get(key), dict) and tree.get(key)]
            wanted = path.removesuffix("[*]").rpartition(".")[2]
            candidates = [Candidate(path_of((key,)), 1) for key in objects if did_you_mean(wanted, [key])]
        if candidates:
            raise InputError(no_match(path, candidates), self.name, code="no_match")
        if self.document.path and not self._has_a_place_for(path, arrays):
            tree = self.document.tree
            keys = ", ".join(list(tree)[:8]) if isinstance(tree, dict) else ""
            found = f"whose keys are {keys}" if keys else "which has no keys"
            raise InputError(no_place(path, found), self.name, code="no_match")
        self.note_no_records(path)

    def _has_a_place_for(self, path: str, arrays: list[Candidate]) -> bool:
        """Whether the keys that the path starts with are there."""
        keys = plain_keys(re.split(r"\.[.*]|\[[^'\"]", path)[0])
        return bool(locate(self.document, path_of(keys)) if keys else arrays or self.document.tree == {})

    def _hint_at_a_level_down(self, path: str, only: Record) -> None:
        arrays = [array for array in _arrays_in(only) if array.matches > 1]
        named = path.removesuffix("[*]")
        if len(arrays) == 1 and plain_keys(named) is not None and not self._in_list:
            [(inner, count)] = arrays
            has = f"it has {count:,} members in `{inner[1:-3].lstrip('.')}`"
            self.note("path_too_high", f"`{path}` matched 1 item; {has}: did you mean `{named}{inner[1:]}`?")

    def _read(self, path: str, needs: Needs) -> Iterator[Chunk]:
        self._in_list = False
        if (streaming := _streaming_parts(path)) and (streaming[1] or not self._exact):
            scanner = Scanner(self.document)
            yield from self._descend(scanner, *streaming, needs, 0)
            scanner.finish()
        if not self._in_list:
            yield from self._selected(self.document, path, needs, JsonRanges(needs, self.name))

    def _descend(
        self, scanner: Scanner, keys: tuple[str, ...], rest: str, needs: Needs, depth: int
    ) -> Iterator[Chunk]:
        if depth == len(keys) and scanner.peek() == b"[":
            yield from self._members(scanner, keys, rest, needs)
        elif depth < len(keys) and scanner.peek() == b"{":
            seen = False
            for key in scanner.member_names():
                if key != keys[depth]:
                    scanner.skip(depth)
                    continue
                if seen:
                    raise repeated_key(key, Place(self.name, scanner.line))
                seen = True
                yield from self._descend(scanner, keys, rest, needs, depth + 1)
        else:
            scanner.skip(depth)

    def _members(self, scanner: Scanner, keys: tuple[str, ...], rest: str, needs: Needs) -> Iterator[Chunk]:
        self._in_list, is_empty = True, True
        self._place((*keys, 0))
        ranges, ancestors = JsonRanges(needs, self.name), self._ancestors_in(self.document, needs)
        if rest in ("", "[*]"):
            for chunk in self._all_members(scanner, ranges, Needs() if ancestors else needs):
                is_empty = False
                around = ancestors and ancestors.of(keys, JsonText(b"[]"), [(0,)])
                yield WithAncestors(chunk, around * len(chunk)) if around else chunk
        else:
            for members in scanner.members():
                is_empty, part = False, Record(members.array, "json")
                yield from self._selected(part, f"${rest}", needs, ranges, members.line, keys, ancestors)
        self._found_list |= is_empty

    def _all_members(self, scanner: Scanner, ranges: JsonRanges, needs: Needs) -> Iterator[Chunk]:
        parse_each = self.range_reading(ranges.of_array, needs)

        def of_guesses(arrays: Iterable[bytes]) -> Iterator[ReadRange | None]:
            for _, found in parse_each(arrays):
                yield found and (moved_down(found[0], scanner.line), found[1])

        return scanner.parts(of_guesses, ranges.structs, ranges.of_members)


def _error_sign(document: Document) -> str | None:
    try:
        return failure_in_place_of_data(document.tree)
    except InputError:
        return None  # The scanner words that better.


def _may_stand_in_for_empty_records(filled: Candidate, arrays: list[Candidate]) -> bool:
    """The other arrays are empty. The records tend to come first, and are not called errors."""
    rivals = arrays if is_remark(filled.path) else arrays[: arrays.index(filled)]
    return filled.matches > 0 and not all(is_remark(rival.path) for rival in rivals)


def _lone_keys(value: Any) -> tuple[str, ...]:
    """The keys down to an object that is wrapped in objects of one member."""
    if isinstance(value, dict) and len(value) == 1:
        [(key, member)] = value.items()
        if isinstance(member, dict):
            return (key, *_lone_keys(member))
    return ()


class JsonLinesSource(_JsonRecords):
    """Each line is a record. A path other than `$[*]` is applied to each line."""

    def read(self, needs: Needs) -> Iterator[Chunk]:
        count, sample, line, ranges = 0, b"", 1, JsonRanges(needs, self.name)
        blocks = streams.whole_lines(self.document.utf8_blocks(scanning.BLOCK_BYTES))
        are_records = self.path in (None, "$", "$[*]")
        read = (
            self.range_reading(ranges.of_lines, needs)(blocks) if are_records else zip(blocks, repeat(None))
        )
        for block, found in read:
            streams.check_last_line(block, self.name, line)
            if found:
                count, line = count + len(moved_down(found[0], line)), line + found[1]
                yield found[0]
                continue
            streams.decoded(block, self.name, line)
            texts = [text.strip() for text in block.splitlines()]
            lines = [number for number, text in enumerate(texts, line) if text]
            values, line = list(filter(None, texts)), line + len(texts)
            self._check(values, lines)
            sample = sample or b"".join(values[:1])
            for chunk in self._chunks(values, lines, needs, ranges):
                count += len(chunk)
                yield chunk
        if sample and not count and not self._found_list:
            candidates = [Candidate("$", 1), *_arrays_in(Record(sample, "json"))]
            cause = no_match(self.path or "$", candidates)
            raise InputError(f"on each line, {cause}", self.name, code="no_match")

    def _check(self, values: list[bytes], lines: list[int]) -> None:
        for value, line in zip(values, lines, strict=True):
            try:
                RAW.decode(value)
            except (msgspec.DecodeError, RecursionError) as error:
                if value in (b"[", b"{") and line == 1:
                    cause = "JSON Lines has a whole value on each line. For one value, use the format json."
                    raise InputError(cause, Place(self.name, line)) from None
                parse_json(value.decode(), self.name, line)
                raise InputError(f"this is not valid JSON: {error}.", Place(self.name, line)) from None

    def _chunks(
        self, values: list[bytes], lines: list[int], needs: Needs, ranges: JsonRanges
    ) -> Iterator[Chunk]:
        if self.path in (None, "$", "$[*]"):
            yield ranges.of_values(values, lines)
            return
        for value, line in zip(values, lines, strict=True):
            yield from self._selected(Record(value, "json"), str(self.path), needs, ranges, line)
