"""Where a loop's records come from: its source, the sides of its join, or its map."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from orchestrate.batching.rules import Batching, Selecting
from orchestrate.data import Source, source_of
from orchestrate.expressions import Expression, Scope
from orchestrate.expressions.copies import Names
from orchestrate.expressions.origins import Origin, Place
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
    if not origin.is_files():
        origin.find_outer = find_outer
    if rules.join:
        sides = {
            name: scope.origins.of(partial(_source_of, side.items, scope), address and (address, name))
            for name, side in rules.join.sides.items()
        }
        origin = _made_of({rules.join.primary: origin, **sides}, source)
    return _made_of({"": origin}, source) if rules.map else origin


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
