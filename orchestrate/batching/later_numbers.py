"""The fields that a loop takes as numbers after their column, which settles 1,200, is out of sight."""

from __future__ import annotations

import json
from collections.abc import Iterable

from orchestrate.batching.aggregate import Aggregation
from orchestrate.batching.rules import Batching, Selecting, per_record
from orchestrate.data import Chunk
from orchestrate.errors import MissingValue
from orchestrate.expressions import Expression, usage_of
from orchestrate.expressions.usage import FieldText, texts_behind
from orchestrate.options import Options, everything_in


def later_numbers(rules: Selecting) -> list[Expression]:
    """The fields, or texts made of them, that a pass or a block may take as numbers without their column."""
    by_the_column, parts = [*per_record(rules)], _parts_of_passes(rules)
    texts = usage_of(parts).taken_as_numbers() | usage_of(by_the_column).inside_blocks().taken_as_numbers()
    for part in reversed(parts):
        items = None if part is rules else getattr(part, "items", None)
        if isinstance(part, Selecting) and usage_of([items]).uses("items"):
            # Its reject file is JSON, in which 1.200 would come back as 1.2.
            texts.update(text for amount in amounts_of(part) for text in texts_behind(amount.tree))
        given = [(value, FieldText("")) for value in part.amounts] if isinstance(part, Aggregation) else []
        for handed in (getattr(part, name, None) for name in ("set", "inputs") if isinstance(part, Options)):
            given += [(handed[use.name], use) for use in texts if handed and use.name in handed]
        texts.update(
            text.inside(use.before, use.after)
            for value, use in given
            if isinstance(value, Expression)
            for text in texts_behind(value.tree)
        )
    return list(map(Expression, of_each_root(rules, texts)))


def is_lacking(text: Expression, chunk: Chunk, loop_name: str) -> bool:
    """Whether no record has its field. Names are only guesses, and wording an error for each is slow."""
    columns = map(chunk.column, text.usage.fields(loop_name)[0])
    return any(all(isinstance(value, MissingValue) for value in column) for column in columns)


def amounts_of(rules: Selecting) -> list[Expression]:
    return [*filter(None, [rules.sum]), *(rules.totals.values() if isinstance(rules, Batching) else ())]


def of_each_root(rules: Selecting, texts: Iterable[FieldText]) -> list[str]:
    """The source of each text, as read from the loop's record or from each part of a joined one."""
    roots = [f".{side}" for side in (rules.join.primary, *rules.join.sides)] if rules.join else [""]
    return [
        f"{before}item{root}[{json.dumps(name)}]{after}"
        for root in roots
        for name, before, after in sorted(texts)
    ]


def fields_of_passes(rules: Selecting, fields: list[Expression]) -> list[Expression]:
    """Those that a pass may read from one of the loop's records, and not from a reply, say."""
    usage = usage_of(_parts_of_passes(rules))
    names = {name for path in usage.paths if {"item", "first"} & {*path} for name in path}
    as_they_are = (field for field in fields if field.tree.path)
    return [field for field in as_they_are if usage.uses("items") or field.tree.path[-1] in names]


def _parts_of_passes(rules: Selecting) -> list[object]:
    by_the_column = [*per_record(rules)]
    return [part for part in everything_in(rules) if not any(part is other for other in by_the_column)]


def keeps_settled_numbers(rules: Selecting) -> bool:
    """Whether no field can lose its column's reading on its way: in another loop, a child or a new text."""
    parts = _parts_of_passes(rules)
    inner = (part for part in parts if isinstance(part, Options) and part is not rules)
    usage = usage_of(parts)
    return not (
        isinstance(rules, Batching)
        or rules.map
        or any(isinstance(part, Selecting) or getattr(part, "inputs", None) for part in inner)
        or usage_of(per_record(rules)).inside_blocks().taken_as_numbers()
        or usage.uses("trim", "trimToEmpty", "defaultIfEmpty", "defaultIfBlank", "toString")
        or any("columnvalue" in call.name.lower() for call in usage.calls)
    )
