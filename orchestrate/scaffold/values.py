"""The expression that turns a column's cells into what the schema takes."""

from __future__ import annotations

import re
from datetime import datetime
from typing import NamedTuple

from orchestrate.scaffold.profile import Column
from orchestrate.scaffold.schema import SchemaNode

_DAY_PATTERNS = {
    "d.M.yyyy": "%d.%m.%Y",
    "d/M/yyyy": "%d/%m/%Y",
    "M/d/yyyy": "%m/%d/%Y",
    "yyyy/M/d": "%Y/%m/%d",
}
_NUMBER_SPELLINGS = {"de_DE": r"-?\d+(\.\d{3})*(,\d+)?", "en_US": r"-?\d+(,\d{3})*(\.\d+)?"}


class CellConversion(NamedTuple):
    call: str = ""
    doubt: str = ""


def conversion(column: Column, slot: SchemaNode, id_type: str | None) -> CellConversion:
    """Choose how to convert a column, where its sample can be read in just one way."""
    sample = [value.strip() for value in column.sample]
    if (id_type or "").startswith("ISO_3166-1_Alpha") or slot.name == "Country_ISO_Code":
        if 2 * sum(len(value) > 3 for value in sample) > len(sample):
            return CellConversion(doubt="does not hold ISO country codes, such as DE or DEU.")
        return CellConversion(".upperCase()" if any(value.islower() for value in sample) else "")
    capitalised = (value.lower() for value in sample if not value.islower())
    if slot.base == "boolean" and not {"true", "false"}.isdisjoint(capitalised):
        return CellConversion(".toBoolean()")
    if slot.base == "date" and not all(re.match(r"\d{4}-", value) for value in sample):
        fitting = [java for java, python in _DAY_PATTERNS.items() if all(_is_day(v, python) for v in sample)]
        return _one_of([f'.toDate("{pattern}")' for pattern in fitting], "dates such as 2027-01-31")
    if slot.base in ("decimal", "double", "float") and any("," in value for value in sample):
        spellings = _NUMBER_SPELLINGS.items()
        fitting = [locale for locale, form in spellings if all(re.fullmatch(form, v) for v in sample)]
        return _one_of([f'.toNumber("{locale}")' for locale in fitting], "numbers such as 1234.5")
    return CellConversion()


def _one_of(calls: list[str], wanted: str) -> CellConversion:
    if len(calls) == 1:
        return CellConversion(calls[0])
    fix = f"Add {' or '.join(calls)} to it in the template." if calls else "Correct its cells."
    return CellConversion(doubt=f"must give {wanted}. {fix}")


def _is_day(text: str, pattern: str) -> bool:
    try:
        datetime.strptime(text, pattern)
    except ValueError:
        return False
    return True
