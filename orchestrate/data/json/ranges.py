"""Chunks made from ranges of JSON, each of which can be read without the others."""

from __future__ import annotations

from contextlib import suppress
from itertools import compress, count
from typing import Any

import msgspec

from orchestrate.data.json.chunk import FieldReader, JsonChunk
from orchestrate.data.json.scanner import ArrayPart
from orchestrate.data.search import count_in
from orchestrate.data.source import Chunk, Needs, ReadRange
from orchestrate.data.streams import is_utf8
from orchestrate.errors import InputError

RAW = msgspec.json.Decoder(msgspec.Raw)


class JsonRanges:
    """A range in which anything is wrong gives None, and is left to the reader that can say what."""

    def __init__(self, needs: Needs, name: str) -> None:
        self._needs, self._name = needs, name
        self._reader = FieldReader(needs)

    def structs(self, array: bytes) -> list[Any] | None:
        """Python code may ask later ranges for more fields."""
        if self._reader.needs.fields != (wanted := self._needs.so_far()).fields:
            self._reader = FieldReader(wanted)
        return self._reader.structs(array)

    def of_values(self, values: list[bytes], lines: list[int]) -> Chunk:
        return self.of_members(ArrayPart.joining(values, self.structs), lines)

    def of_members(self, members: ArrayPart, lines: list[int] | None = None) -> Chunk:
        lines = members.lines() if lines is None else lines
        members.check_limits(self._name, lines)
        return JsonChunk(members, lines, self._reader)

    def of_array(self, array: bytes) -> ReadRange | None:
        with suppress(InputError):
            if is_utf8(array) and (members := ArrayPart.of(array, 0, self.structs)):
                return self.of_members(members), count_in(array, b"\n")
        return None

    def of_lines(self, block: bytes) -> ReadRange | None:
        texts = list(map(bytes.strip, block.splitlines()))
        values = list(filter(None, texts))
        with suppress(InputError, msgspec.DecodeError, RecursionError):
            if is_utf8(block) and all(map(RAW.decode, values)):
                return self.of_values(values, list(compress(count(), texts))), len(texts)
        return None
