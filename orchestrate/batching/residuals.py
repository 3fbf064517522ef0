"""What a join leaves over, worked out apart from it for the few loops that ask."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from orchestrate.batching.collation import key_text
from orchestrate.batching.columns import converted
from orchestrate.batching.rules import Join
from orchestrate.data import Source, ValuesChunk, source_of
from orchestrate.errors import counted
from orchestrate.expressions import Expression, Scope

_AT_A_TIME = 2000
_USED = {"first": slice(1), "last": slice(-1, None)}


def residuals_of(join: Join, source: Source, scope: Scope, loop: str) -> dict[str, Any]:
    """The value that the functions of join residuals read. `unmatched` also lists records that went on."""

    def keyed(records: Iterable[Any], *expressions: Expression) -> Iterator[tuple[Any, ...]]:
        """Each record with its keys. One that cannot be read is empty: the join itself reports it."""
        remaining = iter(records)
        while some := list(islice(remaining, _AT_A_TIME)):
            chunk = ValuesChunk(some, 1, namespaces=scope.namespaces)
            columns = (converted(key_text, key.evaluate_chunk(chunk, scope, loop)) for key in expressions)
            yield from zip(
                some, *([k if isinstance(k, str) else "" for k in c] for c in columns), strict=True
            )

    by_key: dict[str, dict[str, list[Any]]] = {name: {} for name in join.sides}
    for name, side in join.sides.items():
        for record, key in keyed(source_of(side.items.evaluate(scope)), join.keys_for(side)[1]):
            by_key[name].setdefault(key, []).append(record)
    used: dict[str, set[str]] = {name: set() for name in join.sides}
    ambiguous: dict[str, dict[str, None]] = {name: {} for name in join.sides}
    unmatched, skipped, read = [], [], 0
    own_keys = [join.keys_for(side)[0] for side in join.sides.values()]
    for record, *keys in keyed(source, *own_keys):
        read += 1
        found: dict[str, Any] = {"record": record, "missing": [], "multiple": []}
        is_skipped = False
        for (name, side), key in zip(join.sides.items(), keys, strict=True):
            if (count := len(by_key[name].get(key, ())) if key else 0) != 1:
                found["multiple" if count else "missing"].append({"outputName": name, "key": key})
                is_refused = (side.multiple if count else side.missing) in ("skip", "error")
                is_skipped |= is_refused
                if count and is_refused:
                    ambiguous[name][key] = None
        if found["missing"] or found["multiple"]:
            unmatched.append(found)
        if is_skipped:
            skipped.append(found)
        else:
            for name, key in zip(join.sides, keys, strict=True):
                if key:
                    used[name].add(key)
    unused_keys = {name: [key for key in by_key[name] if key not in used[name]] for name in join.sides}
    for name, side in join.sides.items():
        for key in used[name] & by_key[name].keys():
            del by_key[name][key][_USED.get(side.multiple, slice(None))]
    sides = (f'{counted(len(keys), "key")} of "{name}" unused' for name, keys in unused_keys.items())
    return {
        "summary": f"{len(skipped):,} of {counted(read, 'record')} skipped; {', '.join(sides)}.",
        "read": read,
        "skipped": skipped,
        "unmatched": unmatched,
        "unused": {name: {key: left for key, left in each.items() if left} for name, each in by_key.items()},
        "unused_keys": unused_keys,
        "ambiguous_keys": {name: list(keys) for name, keys in ambiguous.items()},
    }
