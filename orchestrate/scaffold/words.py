"""Names as words, and the names that mean the same."""

from __future__ import annotations

import re
from functools import lru_cache

IDENTIFIERS = frozenset(("id", "key", "number"))
# Words that a schema adds to a name, and a spreadsheet leaves out.
FILLERS = frozenset(("amount", "assignment", "code", "data", "entry", "event", "iso", "reference"))
# Alone, these could belong to almost any part of a request.
VAGUE = (FILLERS | IDENTIFIERS) | {
    *("category", "comment", "date", "description", "name", "note", "primary", "public", "status", "title"),
    *("type", "value"),
}
# These say more, but still do not tell which process or part of a request is meant.
GENERAL = VAGUE | {
    *("active", "begin", "country", "currency", "effective", "end", "frequency", "inactive", "level"),
    *("location", "percent", "position", "rate", "reason", "source", "start", "worker", "employee"),
}
# These mark the second of two like places, as a preferred name is beside the legal one.
UNUSUAL = frozenset(("additional", "alternate", "balancing", "local", "preferred", "previous", "secondary"))
# Elements named with these only arrange a record's own data. Any other is about something else.
ARRANGING = FILLERS | {
    *("address", "applicant", "basic", "business", "contact", "detail", "email", "information"),
    *("legal", "line", "location", "name", "parameter", "person", "personal", "phone"),
    *("process", "replacement", "type", "usage", "worktag"),
}

# Said the same way in a column's name and in an element's, wherever they stand.
_PHRASES = {
    "email": "e mail address|email address|e mail|mail",
    "phone": "(complete )?phone (number|no)|telephone( number| no)?|tel",
    "first name": "given name|forename|firstname",
    "last name": "surname|family name|lastname",
    "birth date": "date of birth|dob|birthday|birthdate",
    "municipality": "city|town",
    "postal code": "post ?code|zip code|zip(code)?",
    "quantity": "qty",
    "number": "no|nr|num",
    "organization": "org|organisation",
    "employee": "emp",
    "center": "centre",
    "description": "desc",
    "amount": "amt",
    "expiration": "expiry",
    "proposed": "new",
}
_PHRASE = re.compile("|".join(rf"\b(?P<_{at}>{said})\b" for at, said in enumerate(_PHRASES.values())))
# Whole names that a column may have for an element.
_ALSO_CALLED = {
    "address line": r"(street )?address( line)?( \d)?|street( \d)?",
    "country region": "state|province|state province|region",
    "ledger account": "(gl )?account( id| code| number)?",
    "line order": "line( number)?",
    "organization reference": "sup(ervisory)? organization( id)?",
}


@lru_cache(maxsize=16384)
def words(name: str) -> tuple[str, ...]:
    """Split First_Name, firstName or "first name" into lower-case words."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[a-z])(?=\d)", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


@lru_cache(maxsize=16384)
def meaning(name: str) -> tuple[str, ...]:
    """Give a name's words in the singular, with one spelling for each thing."""
    singular = (re.sub(r"(?<=ss)es$|(?<=\w\w[^sui])s$", "", word) for word in words(name))
    usual = list(_PHRASES)
    return tuple(_PHRASE.sub(lambda found: usual[int(str(found.lastgroup)[1:])], " ".join(singular)).split())


def squashed(name: str) -> str:
    return "".join(meaning(name))


def spellings(name: str) -> list[str]:
    """Give the name, then what a schema may call it."""
    said = " ".join(meaning(name))
    return [name, *(other for other, pattern in _ALSO_CALLED.items() if re.fullmatch(pattern, said))]
