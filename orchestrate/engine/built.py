"""The requests that a rehearsal has built, kept so that they are not built again when their turn comes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T")
_ROOM = 48 << 20  # Bytes. Further requests are built twice.
_LARGEST = 1 << 16  # A larger body is a batch's, which the spool has ready.
_OF_AN_ENTRY, _OF_A_MODEL = 250, 4000


class BuiltRequests:
    """In memory only, since a request may hold a secret. A cluster's workers keep none."""

    def __init__(self, room: int = _ROOM) -> None:
        self._room = self._left = room
        self._kept: dict[str, tuple[bytes, Any]] = {}
        self._last_models: dict[str, tuple[object, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BuiltRequests, (0,)

    def model_for(self, step: str, likeness: object, make: Callable[[], T]) -> T:
        """All of a request but its body. A step's requests mostly share one."""
        if (last := self._last_models.get(step)) is None or last[0] != likeness:
            last = self._last_models[step] = likeness, make()
            self._left -= _OF_A_MODEL
        return cast(T, last[1])

    def has_room_for(self, body: bytes) -> bool:
        return len(body) < min(_LARGEST, self._left)

    def keep(self, address: str, body: bytes, model: Any) -> None:
        self._kept[address] = body, model
        self._left -= len(body) + _OF_AN_ENTRY

    def take(self, address: str) -> tuple[bytes, Any] | None:
        return self._kept.pop(address, None)

    def clear(self) -> None:
        """Call it when records are cut again, as addresses then stand for other ones."""
        self._kept, self._left = {}, self._room
