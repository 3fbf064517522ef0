"""Decoding just the fields that a loop reads, for many JSON records at once."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET

from orchestrate.data.fields import Field
from orchestrate.data.jsonpaths import plain_keys
from orchestrate.data.source import Needs

_KEYS_OF_EACH = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_PLAIN_NAME = re.compile(r'[^\\"\0-\x1f]*')  # msgspec takes no other for a field.
_MOST_NAMES = 1000


class FieldReader:
    """Decodes records to structs that hold the needed members as values, and the others as written.

    msgspec takes the last of a repeated key. Writing the structs back shows that no member was lost so.
    """

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self._paths = {field: keys for field in needs.fields if (keys := _keys_of(field))}
        self._needed = tuple(dict.fromkeys(keys[0] for keys in self._paths.values()))
        self._names = self._needed

    def __contains__(self, field: Field) -> bool:
        return field in self._paths

    def structs(self, array: bytes) -> list[Any] | None:
        """None unless the array is well-formed, and holds only objects that repeat no key."""
        if not self._paths:
            return None
        try:
            structs: list[Any] = _decoder(self._names, self._needed).decode(array)
            if _holds_every_member(_ENCODER.encode(structs), array):
                return structs
            if self._learn_names(array):
                return self.structs(array)
            return None if _repeats_a_key(array) else structs
        except (ValueError, ArithmeticError, RecursionError):
            return None

    def _learn_names(self, array: bytes) -> bool:
        fullest_first = sorted(_KEYS_OF_EACH.decode(array), key=len, reverse=True)
        names = tuple(dict.fromkeys(chain(*fullest_first, self._names)))
        if not len(self._names) < len(names) <= _MOST_NAMES or not all(map(_PLAIN_NAME.fullmatch, names)):
            return False
        self._names = names
        return True

    def values(self, field: Field, structs: list[Any]) -> Iterable[Any]:
        """The field of each struct, or UNSET."""
        first, *inner = self._paths[field]
        values: Iterable[Any] = map(attrgetter(f"f{self._needed.index(first)}"), structs)
        for key in inner:
            values = [value.get(key, UNSET) if type(value) is dict else UNSET for value in values]
        return values


def keys_in(struct: Any) -> list[str]:
    members = zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True)
    return [key for key, value in members if value is not UNSET]


def _keys_of(field: Field) -> tuple[str, ...] | None:
    return field.parts if field.kind == "named" else plain_keys(field.parts[0])


@lru_cache(maxsize=128)
def _decoder(names: tuple[str, ...], needed: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    renamed = {
        f"f{needed.index(name)}" if name in needed else f"raw{at}": name for at, name in enumerate(names)
    }
    fields = [(short, Any if name in needed else msgspec.Raw, UNSET) for short, name in renamed.items()]
    struct = msgspec.defstruct("Fields", fields, rename=renamed, gc=False)
    return msgspec.json.Decoder(list[struct], float_hook=Decimal)  # type: ignore[valid-type]


def _holds_every_member(rewritten: bytes, array: bytes) -> bool:
    """Each member has a colon. Those in texts are kept too, and none is added unless it was escaped."""
    return rewritten == array or (
        rewritten.count(b":") == array.count(b":") and not (b"\\" in array and b"\\u003" in array)
    )


def _repeats_a_key(array: bytes) -> bool:
    repeats = []
    json.loads(
        array, parse_int=len, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs))
    )
    return any(repeats)
