"""Walks a JSON document in flat memory. It only finds the cuts: msgspec checks every value between them."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from orchestrate import lazy
from orchestrate.data import limits, streams
from orchestrate.data.ahead import until_failure
from orchestrate.data.document import Document
from orchestrate.data.json_tree import (
    CUT_SHORT,
    HALF_AN_ESCAPE,
    JSON_STRING,
    MORE_FOLLOWS,
    lines_of,
    not_json,
    parse_json,
)
from orchestrate.data.search import count_in
from orchestrate.errors import InputError, Place

T = TypeVar("T")
BLOCK_BYTES = 1 << 19
_STRINGS = lazy.pattern(JSON_STRING, re.S)
_FAULT = lazy.pattern(r"JSON is malformed: (.*) \(byte (\d+)\)")
_SCALAR = lazy.pattern(JSON_STRING + rb'|[^\s,:"\[\]{}]++', re.S)
_BLANKS = lazy.pattern(rb"[ \t\r\n]*+")
_OPENING = lazy.pattern(rb"\{\s*+" + JSON_STRING + rb"|.", re.S)
_MEMBERS = msgspec.json.Decoder(list[msgspec.Raw])


Decode = Callable[[bytes], list[Any] | None]  # Gives an array's members only if all of it is well-formed.


class ArrayPart:
    """Some members of an array, as an array of their own that starts on `line`."""

    def __init__(self, array: bytes, line: int, decode: Decode | None) -> None:
        self.array, self.line = array, line
        self.decoded = decode(array) if decode else None

    @classmethod
    def of(cls, array: bytes, line: int, decode: Decode | None) -> ArrayPart | None:
        """None if the array is malformed or empty."""
        try:
            return cls(array, line, decode) or None
        except (msgspec.DecodeError, RecursionError):
            return None

    @classmethod
    def joining(cls, values: list[bytes], decode: Decode) -> ArrayPart:
        members = cls(b"[" + b",".join(values) + b"]", 1, decode)
        members.values = values
        return members

    def __len__(self) -> int:
        return len(self.decoded or self.values)

    @cached_property
    def values(self) -> list[bytes]:
        return list(map(bytes, _MEMBERS.decode(self.array)))

    def lines(self) -> list[int]:
        if b"\n" not in self.array:  # Then the values need not be split out.
            return [self.line] * len(self)
        return lines_of(self.values, self.array, self.line)

    def check_limits(self, name: str, lines: list[int]) -> None:
        if self._are_small_flat_objects() or max(map(len, self.values), default=0) <= 2 * limits.MAX_DEPTH:
            return
        for value, line in zip(self.values, lines, strict=True):
            if len(value) > limits.MAX_RECORD_BYTES:
                raise limits.record_too_large(Place(name, line))
            may_be_deep = value.count(b"[") + value.count(b"{") > limits.MAX_DEPTH
            if may_be_deep and limits.nests_too_deep(_STRINGS.sub(b"", value)):
                raise InputError(limits.TOO_DEEP, Place(name, line), code="limit")

    def _are_small_flat_objects(self) -> bool:
        array = self.array
        if not self.decoded or len(array) > limits.MAX_RECORD_BYTES or array.find(b"[", 1) > 0:
            return False
        return count_in(array, b"{") - len(self) < limits.MAX_DEPTH


class Scanner:
    def __init__(self, document: Document) -> None:
        self._name = document.label
        self._failure: list[InputError] = []
        self._blocks = until_failure(document.utf8_blocks(BLOCK_BYTES), self._failure)
        self._data, self._at = b"", 0
        self.line = 1

    def _more(self, blocks: int = 1, *, is_ahead: bool = False) -> bool:
        fresh = [next(self._blocks, b"") for _ in range(blocks)]
        if self._failure and not fresh[0] and not is_ahead:
            raise self._failure[0]
        self._data, self._at = b"".join([memoryview(self._data)[self._at :], *fresh]), 0
        return bool(fresh[0])

    def _advance(self, end: int) -> None:
        if self._data.find(b"\n", self._at, end) >= 0:
            self.line += self._data.count(b"\n", self._at, end)
        self._at = end

    def peek(self) -> bytes:
        """The next byte that is not a blank; empty at the end."""
        while True:
            self._advance(_BLANKS.match(self._data, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._data) or not self._more():
                return self._data[self._at : self._at + 1]

    def _accept(self, mark: bytes) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def _expect(self, *marks: bytes) -> bytes:
        for mark in marks:
            if self._accept(mark):
                return mark
        raise self._unexpected(" or ".join(mark.decode() for mark in marks))

    def _unexpected(self, wanted: str) -> InputError:
        if (wanted, self.peek()) in (("a value", b"]"), ("a key in double quotes", b"}")):
            return self._not_json("a comma stands before the closing bracket. Remove it.")
        return self._not_json(f"{wanted} was expected." if self.peek() else CUT_SHORT)

    def _not_json(self, cause: str) -> InputError:
        found = self._data[self._at : self._at + 20].decode(errors="replace")
        return not_json(cause, found, Place(self._name, self.line))

    def finish(self) -> None:
        if self.peek():
            raise self._not_json(MORE_FOLLOWS)

    def _unchecked_value(self) -> bytes:
        first = self.peek()
        if first in b",:]}":
            raise self._unexpected("a value")
        place, has_more = Place(self._name, self.line), True
        while True:
            if first in b"[{":
                end = self._container_end()
            else:
                scalar = _SCALAR.match(self._data, self._at)
                end = scalar.end() if scalar and (scalar.end() < len(self._data) or not has_more) else None
            held = (end or len(self._data)) - self._at
            if held > limits.MAX_RECORD_BYTES:
                hint = " Is the items path a level too high, or a quote unclosed?"
                raise limits.record_too_large(place, hint)
            if end or not has_more:
                value = self._data[self._at : self._at + held]
                self._advance(self._at + held)
                return value
            has_more = self._more(1 + held // BLOCK_BYTES)

    def _container_end(self) -> int | None:
        """None if more is needed to tell. Where msgspec finds trailing characters, the value has ended."""
        try:
            msgspec.json.decode(memoryview(self._data)[self._at :], type=msgspec.Raw)
        except RecursionError:
            raise InputError(limits.TOO_DEEP, Place(self._name, self.line), code="limit") from None
        except msgspec.DecodeError as error:
            fault = _FAULT.match(str(error))
            end = self._at + int(fault[2]) if fault else len(self._data)
            if fault and fault[1] == "trailing characters":
                return self._at + len(self._data[self._at : end - 1].rstrip())
            if not fault or end > len(self._data) - len(r"\ud83d\ude00"):  # The block may end inside a token.
                return None
            self._advance(end)
            is_half_a_pair = re.search("surrogate|end of hex escape", fault[1])
            raise self._not_json(HALF_AN_ESCAPE if is_half_a_pair else fault[1]) from None
        return len(self._data.rstrip())

    def _parse(self, value: bytes, line: int) -> object:
        return parse_json(streams.decoded(value, self._name, line), self._name, line)

    def value(self) -> tuple[bytes, int]:
        self.peek()
        line, value = self.line, self._unchecked_value()
        self._parse(value, line)
        return value, line

    def member_names(self) -> Iterator[str]:
        """The keys of the object that comes next. The caller reads or skips the value of each."""
        self._expect(b"{")
        if self._accept(b"}"):
            return
        while True:
            if self.peek() != b'"':
                raise self._unexpected("a key in double quotes")
            key = str(self._parse(self._unchecked_value(), self.line))
            self._expect(b":")
            yield key
            if self._expect(b",", b"}") == b"}":
                return

    def members(self) -> Iterator[ArrayPart]:
        """The members of the array that comes next, a block at a time."""

        def checked(arrays: Iterable[bytes]) -> Iterator[tuple[ArrayPart, int] | None]:
            for array in arrays:
                members = ArrayPart.of(array, self.line, None) if streams.is_utf8(array) else None
                yield (members, count_in(array, b"\n")) if members else None

        return self.parts(checked, None, lambda members: members)

    def parts(
        self,
        of_guesses: Callable[[Iterable[bytes]], Iterable[tuple[T, int] | None]],
        decode: Decode | None,
        of_members: Callable[[ArrayPart], T],
    ) -> Iterator[T]:
        """What is made of the array that comes next, a block at a time.

        `of_guesses` may look ahead. It gives each guess's result and line breaks, or None for a wrong guess.
        """
        self._expect(b"[")
        is_over = self._accept(b"]")
        while not is_over:
            self.peek()
            unproven: deque[bytes] = deque()
            for found in of_guesses(self._guesses(unproven)):
                if found is None:
                    break
                yield found[0]
                self.line += found[1]
                unproven.popleft()
            if unproven:
                rest = self._data[self._at :]
                self._data, self._at = b",".join([*(array[1:-1] for array in unproven), rest]), 0
            self.peek()
            members = self._stepped_members(decode)
            if not members.array.isascii():
                streams.decoded(members.array, self._name, members.line)
            yield of_members(members)
            is_over = self._expect(b",", b"]") == b"]"

    def _guesses(self, unproven: deque[bytes]) -> Iterator[bytes]:
        """Cut before the last thing that opens as the first member does. If that parses, it was right."""
        opening = _OPENING.match(self._data, self._at)
        mark = opening[0] if opening and opening[0][:1] in b"{[" else b""
        while True:
            if len(self._data) - self._at < BLOCK_BYTES // 2:
                self._more(is_ahead=True)
            start = self._data.rfind(mark, self._at, self._at + 2 * BLOCK_BYTES)
            if (end := self._data.rfind(b",", self._at, max(start, 0))) < 0:
                return
            unproven.append(b"".join((b"[", memoryview(self._data)[self._at : end], b"]")))
            self._at = end + 1
            yield unproven[-1]

    def _stepped_members(self, decode: Decode | None) -> ArrayPart:
        line = self.line
        parts = [self._unchecked_value()]
        size, end_line = len(parts[0]), self.line
        while size < BLOCK_BYTES and self._accept(b","):
            self.peek()
            parts.append(b"," + b"\n" * (self.line - end_line) + self._unchecked_value())
            size, end_line = size + len(parts[-1]), self.line
        members = ArrayPart.of(b"".join([b"[", *parts, b"]"]), line, decode)
        if members is None:
            self._parse(b"".join([b"[", *parts, b"]" if self.peek() else b""]), line)
            raise self._unexpected("a value")
        return members

    def skip(self, depth: int = 0) -> None:
        if depth > limits.MAX_DEPTH:
            raise InputError(limits.TOO_DEEP, Place(self._name, self.line), code="limit")
        if self.peek() == b"{":
            for _ in self.member_names():
                self.skip(depth + 1)
        elif self.peek() == b"[":
            for _members in self.members():
                pass
        else:
            self.value()
