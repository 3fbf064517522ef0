"""Joined records, whose fields are read by the column from the chunks that they are made of."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from orchestrate.batching.batch import Joined
from orchestrate.data import Chunk, Field, Needs
from orchestrate.data.fields import field_or_error


class Matches(NamedTuple):
    stored: list[Any]  # For each joined record: the side's stored record, a list of them, or None.
    chunk_of: Callable[[list[bytes], Needs], Chunk]


def needs_under(name: str, needs: Needs) -> Needs:
    """What is read from one part of a joined record."""
    chains = [field.parts for field in needs.fields if field.kind == "named" and len(field.parts) > 1]
    return needs._replace(fields=tuple(Field.named(*rest) for part, *rest in chains if part == name))


class JoinedChunk(Chunk):
    def __init__(
        self, first: int, name: str, primary: Chunk, sides: dict[str, Matches], needs: Needs
    ) -> None:
        super().__init__(first, primary.lines, "json", needs.namespaces)
        self._name, self._primary, self._sides, self._needs = name, primary, sides, needs
        self._parts = {name: primary}

    def read_column(self, field: Field) -> list[Any]:
        name, *rest = field.parts
        if field.kind != "named" or not rest or (name != self._name and name not in self._sides):
            return super().read_column(field)
        if name != self._name and set(map(type, self._sides[name].stored)) != {bytes}:
            found = iter(self._part(name).column(Field.named(*rest)))
            pairs = enumerate(self._sides[name].stored)
            return [next(found) if type(one) is bytes else self._alone(at, field) for at, one in pairs]
        return self._part(name).column(Field.named(*rest))

    def _alone(self, position: int, field: Field) -> Any:
        return field_or_error(self._records[position], field, self.namespaces)

    def _part(self, name: str) -> Chunk:
        """A side's matches, one after another."""
        if name not in self._parts:
            stored, chunk_of = self._sides[name]
            flat = [one for some in stored if some for one in (some if type(some) is list else (some,))]
            self._parts[name] = chunk_of(flat, needs_under(name, self._needs))
        return self._parts[name]

    def records(self) -> list[Any]:
        return self._records

    @cached_property
    def _records(self) -> list[Joined]:
        items = [Joined({self._name: record}) for record in self._primary.records()]
        for name, side in self._sides.items():
            found = iter(self._part(name).records())
            for item, stored in zip(items, side.stored, strict=True):
                if stored is not None:
                    item[name] = list(islice(found, len(stored))) if type(stored) is list else next(found)
        return items
