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


def origin_of(
    rules: Selecting,
    scope: Scope,
    source: Source,
    address: str = "",
    find_outer: Callable[[], Place | None] | None = None,
) -> Origin:
    """With an `address`, later steps may get texts from its documents. `find_outer` is as in `Origin`."""
    origin = scope.origins.of_source(source, address)
    if find_outer and not origin.is_files():
        origin.find_outer = find_outer
    if rules.join:
        sides = {
            name: scope.origins.of(partial(_source_of, side.items, scope), address and (address, name))
            for name, side in rules.join.sides.items()
        }
        origin = _made_of({rules.join.primary: origin, **sides}, source)
    if not rules.map:
        return origin
    made = _made_of({"": origin}, source)
    if origin.find_outer:
        made.find_outer = partial(_all_mapped, rules.map, scope, origin)
    return made


def _all_mapped(reshape: Expression, scope: Scope, given: Origin) -> Place | None:
    """An inner loop maps one batch, but its columns are what the map would make of all the outer records."""
    usage, (origin, part) = reshape.usage, Place(given).first()
    is_of_the_record = all(path[0] == "item" for path in usage.paths) and all(
        map(has_no_order, usage.functions)
    )
    if origin is given or not (is_of_the_record and origin.is_repeatable()):
        return None
    alone = Scope({}, scope.locale, scope.namespaces, dialect=scope.dialect)
    return Place(
        origin.remade(reshape.source, partial(mapped_chunk, reshape=reshape, scope=alone, name=""), part)
    )


def key_fields(rules: Selecting, loop_name: str) -> tuple[Names, ...]:
    """For each grouping rule, the field that it reads as it stands. Empty for any other rule."""
    grouping = rules.group_by if isinstance(rules, Batching) else []
    fields = (RecordUsage(loop_name).field(rule.value.tree) for rule in grouping)
    return tuple(field.parts if field and field.kind == "named" else () for field in fields)


def _source_of(items: Expression, scope: Scope) -> Source:
    return source_of(items.traced(scope))


def _made_of(sides: dict[str, Origin], source: Source) -> Origin:
    """Such records cannot be read again, but their source's reject notes hold for them."""
    made = Source()
    made.noted = source.noted
    origin = Origin(lambda: made)
    origin.sides = sides
    return origin
