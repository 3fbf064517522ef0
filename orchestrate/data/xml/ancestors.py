"""The ancestors of each record, from a second reading that runs only as far ahead as it must."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, repeat

from msgspec import Struct

from orchestrate.data.document import Ancestors
from orchestrate.data.path_syntax import Reach
from orchestrate.data.source import Field, Needs
from orchestrate.data.xml_tree import Element, local_name, serialised, start_tags
from orchestrate.data.xpaths import among_ancestors
from orchestrate.errors import EvaluationError

Progress = tuple[list[Element], list[Element]]  # The records just finished, and the elements still open.


class _Level(Struct):
    """One ancestor: its start tag, and its kept children so far."""

    opening: bytes
    is_open: bool = True


def ancestors_of_each(
    reading: Iterable[Progress], reaches: Mapping[Field, Reach], needs: Needs, outer: Ancestors
) -> Iterator[Ancestors]:
    """`outer` stands around the document, if that is itself a record."""
    kept = frozenset(name for reach in reaches.values() for name in reach.names)
    kept &= outer.kept if outer.openings else kept
    levels: dict[Element, _Level] = {}
    waiting: deque[tuple[list[_Level], int]] = deque()

    def levels_of(chain: list[Element]) -> list[_Level]:
        for depth, element in enumerate(chain, 1):
            if element not in levels:
                levels[element] = _Level(start_tags(chain[:depth])[-1].encode())
        return [levels[element] for element in chain]

    for records, still_open in reading:
        for _, group in groupby(records, Element.getparent):
            first, *others = group
            chain = list(first.iterancestors())[::-1]
            # An element that is a record or holds one is never kept, or memory would grow with the file.
            kept -= {local_name(element.tag) for element in (*chain[1:], first)}
            waiting.append((levels_of(chain), 1 + len(others)))
        levels_of(still_open)
        tags = [f"{{*}}{name}" for name in kept]
        for element, level in levels.items():
            level.is_open = element in still_open
            children = element.iterchildren(*tags) if tags else ()
            finished = (child for child in children if not (level.is_open and child.getnext() is None))
            level.opening += b"".join(map(serialised, finished))
        levels = {element: level for element, level in levels.items() if level.is_open}
        while waiting and all(_is_known(waiting[0][0], *path, needs) for path in reaches.items()):
            above, count = waiting.popleft()
            yield from repeat(Ancestors((*outer.openings, *(level.opening for level in above)), kept), count)


def _is_known(above: list[_Level], field: Field, reach: Reach, needs: Needs) -> bool:
    """Whether nothing that is still to be read could change what a path gives."""
    if reach.is_refused or not reach.names or not any(level.is_open for level in above[-reach.levels :]):
        return True
    path, use = field.parts[0], needs.paths.get(field)
    if not reach.ignores_record or "last" in path or (use and not use.takes_the_first):
        return False
    try:
        return bool(among_ancestors([level.opening for level in above], b"<_/>", path, needs.namespaces))
    except EvaluationError:  # It fails for each record, and is reported there.
        return True
