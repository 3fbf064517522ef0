"""What a join leaves over, worked out record by record for the few loops that ask."""

from __future__ import annotations

from typing import Any

from orchestrate.batching.collation import key_texts
from orchestrate.batching.rules import Join
from orchestrate.data import Source, source_of
from orchestrate.errors import EvaluationError, counted
from orchestrate.expressions import Expression, Scope

_USED = {"first": slice(1), "last": slice(-1, None)}


def residuals_of(join: Join, source: Source, scope: Scope, loop: str) -> dict[str, Any]:
    """The value that the functions of join residuals read. `unmatched` also lists records that went on."""

    def key_of(record: Any, *choices: Expression | None) -> str:
        try:
            return key_texts([next(filter(None, choices)).evaluate(scope.with_record(record, loop))])[0] or ""
        except EvaluationError:  # The join itself reports it.
            return ""

    by_key: dict[str, dict[str, list[Any]]] = {name: {} for name in join.sides}
    for name, side in join.sides.items():
        for record in source_of(side.items.evaluate(scope)):
            by_key[name].setdefault(key_of(record, side.key, join.key), []).append(record)
    used: dict[str, set[str]] = {name: set() for name in join.sides}
    ambiguous: dict[str, dict[str, None]] = {name: {} for name in join.sides}
    unmatched, skipped, read = [], [], 0
    for record in source:
        read += 1
        found: dict[str, Any] = {"record": record, "missing": [], "multiple": []}
        keys, is_skipped = {}, False
        for name, side in join.sides.items():
            key = keys[name] = key_of(record, side.primary_key, join.key, side.key)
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
            for name, key in keys.items():
                used[name] |= {key} - {""}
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
