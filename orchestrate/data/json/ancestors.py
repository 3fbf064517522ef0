"""The objects around each JSON record, with those of their members that a loop's paths name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from orchestrate.data.convert import to_json
from orchestrate.data.document import Ancestors, Document
from orchestrate.data.json.scanner import Scanner
from orchestrate.data.json_tree import JsonText, repeated_key
from orchestrate.data.jsonpaths import Location
from orchestrate.data.path_syntax import Reach

Members = dict[str, bytes]


class JsonAncestors:
    """For the records of one document."""

    def __init__(self, document: Document, reaches: Sequence[Reach]) -> None:
        self._document, self._reaches = document, reaches
        self._names = sorted({name for reach in reaches for name in reach.names})
        self._above: dict[int, list[bytes]] = {}

    def of(self, keys: Location, text: JsonText, locations: Sequence[Location]) -> list[Ancestors]:
        """For these places in a text, which is a part of the array that `keys` lead to, if there are any."""
        found: dict[Location, Ancestors] = {}
        places = [(*place[:-1], 0) if place and isinstance(place[-1], int) else place for place in locations]
        for place in dict.fromkeys(places):
            inner = [self._opening_at(text, place[:depth], key) for depth, key in enumerate(place)]
            objects = sum(isinstance(key, str) for key in place)
            if objects not in self._above:
                self._above[objects] = self._openings_above(tuple(map(str, keys)), objects)
            outer = self._document._ancestors
            kept = frozenset(self._names).difference(keys, place)
            openings = (*outer.openings, *self._above[objects], *inner)
            found[place] = Ancestors(openings, kept & outer.kept if outer.openings else kept)
        return [found[place] for place in places]

    def _opening_at(self, text: JsonText, place: Location, key: str | int) -> bytes:
        if isinstance(key, int):
            return b"["
        members = {}
        for name in self._names:
            with suppress(KeyError):
                members[name] = text.at((*place, name))[0]
        return _opening(members, key)

    def _openings_above(self, keys: tuple[str, ...], objects_below: int) -> list[bytes]:
        """Read the objects around the array. Only a member that has not come yet is sought beyond it."""
        levels: list[Members] = [{} for _ in keys]
        for _ in self._scan(Scanner(self._document), keys, levels) if keys else ():
            wanted = ((reach.levels - objects_below, reach.names) for reach in self._reaches)
            if all(names <= levels[-up].keys() for up, names in wanted if 0 < up <= len(keys)):
                break
        return list(map(_opening, levels, keys))

    def _scan(self, scanner: Scanner, keys: tuple[str, ...], levels: list[Members]) -> Iterator[None]:
        """Fill in the levels, pausing on reaching the array."""
        if not keys:
            yield
            scanner.skip()
            return
        for name in scanner.member_names():
            if name == keys[0]:
                yield from self._scan(scanner, keys[1:], levels[1:])
            elif name in levels[0]:
                raise repeated_key(name)
            elif name in self._names:
                levels[0][name] = scanner.value()[0]
            else:
                scanner.skip()


def _opening(members: Mapping[str, bytes], key: str) -> bytes:
    pairs = [to_json(name) + b":" + value for name, value in members.items() if name != key]
    return b"{" + b",".join([*pairs, to_json(key) + b":"])
