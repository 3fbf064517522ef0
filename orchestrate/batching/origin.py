"""Where a loop's records come from: its source, the sides of its join, or its map."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from orchestrate.batching.rules import Batching, Selecting
from orchestrate.batching.sift import mapped_chunk
from orchestrate.data import Source, source_of
from orchestrate.expressions import Expression, Scope
from orchestrate.expressions.copies import Names
from orchestrate.expressions.origins import Origin, Place
from orchestrate.expressions.stateless import has_no_order
from orchestrate.expressions.usage import RecordUsage

FindOuter = Callable[[Source], Place | None]


def origin_of(
    rules: Selecting,
    scope: Scope,
    source: Source,
    address: str = "",
    find_outer: FindOuter | None = None,
) -> Origin:
    """With an `address`, later steps may get texts from its documents. `find_outer` is for each source."""
    origin = scope.origins.of_source(source, address)
    if find_outer and not origin.is_files():
        origin.find_outer = partial(find_outer, source)
    if rules.join:
        sides = {
            name: scope.origins.of(partial(_source_of, side.items, scope), address and (address, name))
            for name, side in rules.join.sides.items()
        }
        for side in sides.values():
            side.find_outer = find_outer and partial(_outer_of, side, find_outer)
        origin = _made_of({rules.join.primary: origin, **sides}, source)
    if not rules.map:
        return origin
    made = _made_of({"": origin}, source)
    if origin.find_outer:  # An inner loop maps just one batch.
        made.find_outer = lambda: all_mapped(rules, scope, origin) if origin.outer else None
    return made


def all_mapped(rules: Selecting, scope: Scope, given: Origin) -> Place | None:
    """That of what a map makes of the whole source, left-out records too, if they can be made again."""
    if not (reshape := rules.map):
        return None
    usage, (origin, part) = reshape.usage, Place(given).first()
    # Within a pass, a child's inputs may differ each time.
    names = {"inputs": scope.names["inputs"]} if usage.reads("inputs") and not scope.origins.batches else {}
    is_repeatable = all(path[0] in ("item", *names) for path in usage.paths) and origin.is_repeatable()
    if not (is_repeatable and all(map(has_no_order, usage.functions))):
        return None
    alone = Scope(names, scope.locale, scope.namespaces, dialect=scope.dialect)
    make = partial(mapped_chunk, reshape=reshape, scope=alone, name="")
    return Place(origin.remade((reshape.source, *map(id, names.values())), make, part))


def key_fields(rules: Selecting, loop_name: str) -> tuple[Names, ...]:
    """For each grouping rule, the field that it reads as it stands. Empty for any other rule."""
    grouping = rules.group_by if isinstance(rules, Batching) else []
    fields = (RecordUsage(loop_name).field(rule.value.tree) for rule in grouping)
    return tuple(field.parts if field and field.kind == "named" else () for field in fields)


def _outer_of(side: Origin, find_outer: FindOuter) -> Place | None:
    return None if side.is_files() else find_outer(side.search.source)


def _source_of(items: Expression, scope: Scope) -> Source:
    return source_of(items.traced(scope))


def _made_of(sides: dict[str, Origin], source: Source) -> Origin:
    """Such records cannot be read again, but their source's reject notes hold for them."""
    made = Source()
    made.noted = source.noted
    origin = Origin(lambda: made)
    origin.sides = sides
    return origin
