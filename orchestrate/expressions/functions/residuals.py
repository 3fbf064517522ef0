"""Functions of what a join left over: the records that it skipped, and those that it never used."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from orchestrate.data import Source, source_of
from orchestrate.errors import MissingValue, did_you_mean
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.values import unexpected

Residuals = Mapping[str, Any]


def _part(residuals: Any, name: str) -> Any:
    if not (isinstance(residuals, Mapping) and "unused" in residuals):
        raise unexpected(residuals, "a join's residuals")
    return residuals[name]


def _of_side(residuals: Residuals, name: str, side: str) -> Any:
    if side not in (sides := _part(residuals, name)):
        raise MissingValue(f'the join has no side "{side}".{did_you_mean(side, sides)}')
    return sides[side]


def _skipped(residuals: Residuals, *_: str) -> Source:
    return source_of([skipped["record"] for skipped in _part(residuals, "skipped")])


def _unused(residuals: Residuals, side: str, key: str) -> list[Any]:
    if key not in (by_key := _of_side(residuals, "unused", side)):
        raise MissingValue(f'"{side}" has no unused record with the key "{key}".')
    return list(by_key[key])


def _define_reasons(kind: str, doc: str) -> None:
    def reasons(residuals: Residuals, record: Any) -> Source:
        found = (each[kind] for each in _part(residuals, "skipped") if each["record"] == record)
        return source_of(next(found, []))

    define(f"Object.{kind}Matches(record: Any)", f"For a skipped record: each side with {doc}.", reasons)


_define_reasons("missing", "no match")
_define_reasons("multiple", "several matches")

for _type in ("csvRow", "data", "string"):
    define(f"Object.{_type}SkippedRecords()", "An iterator over the records that a join skipped.", _skipped)
define("Object.stringSkippedRecords(side: String, key: String)", "The same.", _skipped)

for _type in "boolean csvRow data date dateTime localTime number string zonedDateTime".split():  # noqa: SIM905
    _plural = _type[0].upper() + _type[1:] + "s" * (_type != "data")
    define(
        f"Object.{_type}JoinedWith(side: String, key: String)",
        "A side's first unused record with this key.",
        lambda *given: _unused(*given)[0],
    )
    define(
        f"Object.multiple{_plural}JoinedWith(side: String, key: String)",
        "An iterator over a side's unused records with this key.",
        lambda *given: source_of(_unused(*given)),
    )

define("Object.noJoinOnRecords()", "Whether a join's own source was empty.", lambda r: not _part(r, "read"))


@function("Object.unusedJoinWithKeys(side: String)")
def unused_keys(residuals: Residuals, side: str) -> list[str]:
    """The keys of a side for which no record was used."""
    return list(_of_side(residuals, "unused_keys", side))


@function("Object.unusedMultipleMatchJoinWithKeys(side: String)")
def ambiguous_keys(residuals: Residuals, side: str) -> list[str]:
    """The keys of a side that went unused because several records have them."""
    return list(_of_side(residuals, "ambiguous_keys", side))
