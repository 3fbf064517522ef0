"""Plain data that knows where in a flow file it stands."""

from __future__ import annotations

from typing import Any

from orchestrate.errors import Place


class PlacedText(str):
    """Text that knows where in a flow file it stands."""

    place: Place
    is_bare = False  # Written without quotes, so that `1` and `true` may stand for more than text.


class PlacedMapping(dict[str, Any]):
    place: Place | None


class PlacedList(list[Any]):
    place: Place


def placed(text: str, place: Place, is_bare: bool = False) -> PlacedText:
    result = PlacedText(text)
    result.place, result.is_bare = place, is_bare
    return result


def place_of(value: object) -> Place | None:
    return value.place if isinstance(value, PlacedText | PlacedMapping | PlacedList) else None


def unplaced(value: Any) -> Any:
    """Plain data, from what a flow file holds."""
    if isinstance(value, PlacedMapping):
        return {unplaced(name): unplaced(member) for name, member in value.items()}
    if isinstance(value, PlacedList):
        return [unplaced(member) for member in value]
    return str.__str__(value) if isinstance(value, PlacedText) else value
