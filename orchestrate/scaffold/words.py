"""Names as words, and the names that mean the same."""

from __future__ import annotations

import re
from functools import lru_cache

# Words that a schema adds to a name, and a spreadsheet leaves out.
FILLERS = frozenset(("amount", "code", "data", "entry", "id", "iso", "number", "reference"))
# Alone, these could belong to almost any part of a request.
VAGUE = FILLERS | {
    *("category", "comment", "comments", "date", "description", "key", "name", "note", "notes"),
    *("status", "title", "type", "value"),
}
# These mark the second of two like places, as a preferred name is beside the legal one.
UNUSUAL = frozenset(("additional", "alternate", "balancing", "preferred", "previous", "secondary"))
IDENTIFIERS = frozenset(("id", "key", "no", "number"))

_SYNONYMS = (
    "first name, given name, forename",
    "last name, surname, family name",
    "email, email address, mail",
    "phone, phone number, telephone, tel",
    "birth date, date of birth, dob, birthday",
    "address line, address, street, street address, address 1, address line 1",
    "municipality, city, town",
    "postal code, postcode, zip, zip code",
    "ledger account, account, gl account",
    "line order, line, line number, line no",
    "quantity, qty",
)
_ALIKE = {name.replace(" ", ""): names.split(", ") for names in _SYNONYMS for name in names.split(", ")}


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """Split First_Name, firstName or "first name" into lower-case words."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


def squashed(name: str) -> str:
    return "".join(words(name))


def spellings(name: str) -> list[str]:
    """Give the name, then its synonyms."""
    return [name, *_ALIKE.get(squashed(name), ())]
