"""The origin that a loop's passes give to their records, and the outer loop that those may come from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

from orchestrate.batching import Batch, Selecting
from orchestrate.data import Chunk, Layout, Needs, Points, Record, Source, ValuesChunk, to_json
from orchestrate.data.objects import ValuesSource
from orchestrate.errors import EvaluationError
from orchestrate.expressions import usage_of
from orchestrate.expressions.origins import Origin, Origins, Place, can_be_told
from orchestrate.options import everything_in


def outer_place(origins: Origins, rules: Selecting, source: Source) -> Place | None:
    """Where an inner loop's records come from, if all are an outer loop's, or parts of those, unchanged."""
    if not (source.is_repeatable and (origins.batches or _are_gathered(rules, source))):
        return None
    if isinstance(array := getattr(source, "document", None), Record) and array.content.startswith(b"["):
        return origins.place_of(array, {}) if getattr(source, "path", None) in (None, "$[*]") else None
    records = [record for chunk in source.again(Needs(records=True)) for record in chunk.records()]
    places = {origins.place_of(record, {}) for record in records}
    if len(places) == 1 and None not in places:
        return places.pop()
    with suppress(EvaluationError):
        ours = set(map(to_json, records))
        for batch, origin, _ in reversed(origins.batches):
            if batch.has_items and ours <= batch.contents:
                return Place(origin)
    return None


def _are_gathered(rules: Selecting, source: Source) -> bool:
    """Whether they may be an earlier loop's records, in a list that it has gathered."""
    are_records = isinstance(source, ValuesSource) and can_be_told(next(iter(source.given), None))
    return are_records and usage_of(everything_in(rules)).reads("data")


class _Spooled(Source):
    is_repeatable = True

    def __init__(self, batches: Callable[[], Iterator[tuple[Batch, Layout]]]) -> None:
        super().__init__()
        self._batches = batches

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        for batch, layout in self._batches():
            chunk = ValuesChunk(batch.records if batch.has_items else [], 0, namespaces=needs.namespaces)
            chunk.points = Points(layout.usual_points, frozenset(layout.untyped or ()))
            yield chunk


def in_the_spool(origin: Origin, batches: Callable[[], Iterator[tuple[Batch, Layout]]]) -> Origin:
    """The same records as they were cut, for a source that cannot give them again."""
    source = _Spooled(batches)
    source.noted = origin.search.source.noted
    spooled = Origin(lambda: source, origin.sides.values() if origin.sides else origin.earlier)
    spooled.sides = {"": origin} if origin.sides else {}
    return spooled
