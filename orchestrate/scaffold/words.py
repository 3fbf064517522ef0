"""Names as words, and the names that mean the same."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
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
# So many parts of a request have these in their names that they point to none.
COMMON = GENERAL | {"group", "job", "line", "pay", "period", "plan", "work"}
# These mark the second of two like places, as a preferred name is beside the legal one.
UNUSUAL = frozenset(("additional", "alternate", "balancing", "local", "preferred", "previous", "secondary"))
# Elements named with these only arrange a record's own data. Any other is about something else.
ARRANGING = FILLERS | {
    *("address", "applicant", "basic", "business", "contact", "detail", "email", "information"),
    *("legal", "line", "location", "name", "parameter", "person", "personal", "phone"),
    *("entity", "process", "replacement", "snapshot", "type", "usage", "worktag"),
}
# With these too, an element is about nothing but what the elements around it are.
NEUTRAL = ARRANGING | {"country", "for", "group", "id", "identification", "input", "override", "result"}

LINKING = frozenset(("a", "an", "and", "for", "in", "is", "of", "on", "or", "the", "this"))
# A name with one of these is about another thing, person or time than the same name without it.
CONTRASTING = UNUSUAL | {
    *("all", "allow", "allowed", "birth", "by", "current", "death", "delete", "disable", "emergency"),
    *("exclude", "existing", "former", "from", "home", "include", "legacy", "manager", "maximum", "minimum"),
    *("next", "non", "not", "old", "original", "other", "parent", "prior", "recruiter", "referrer", "remove"),
    *("replace", "required", "spouse", "superior", "supervisor", "to", "unknown"),
}
# Either name may have these and still mean what the other does.
SLIGHT = frozenset(("default", "employment", "header", "included", "main", "proposed", "weekly"))

# Said the same way in a column's name and in an element's, wherever they stand.
_PHRASES = {
    "email": "e mail address|email address|e mail|mail",
    "phone": "(complete )?phone (number|no)|telephone( number| no)?|tel",
    "first name": "given name|forename|firstname|f name|fname",
    "last name": "surname|family name|lastname|l name|lname",
    "birth date": "date of birth|dob|birthday|birthdate",
    "municipality": "city|town",
    "postal code": "post ?code|postal( code)?|zip code|zip(code)?",
    "effective": "effective as of|as of effective|as of|eff",
    "effective date": "effdt",
    "account": "acct",
    "address": "addr",
    "alternate": "alt|alternative",
    "amount": "amt",
    "availability": "available",
    "category": "categorie",
    "center": "centre|ctr",
    "company": "companie",
    "cost center": "cc(?= (id|code|name)$)",
    "currency": "ccy|curr|currencie",
    "date": "dt",
    "department": "dept",
    "description": "descr?",
    "employee": "emp|empl|ee",
    "expiration": "expiry|expire",
    "frequency": "freq",
    "group": "grp",
    "hire": "hired",
    "hour": "hrs",
    "id": "ids",
    "issued": "issue|issuing",
    "job code": "jobcode",
    "license": "licence",
    "management": "mgmt",
    "manager": "mgr",
    "mobile": "(mobile|cell(ular)?)( number| no)?",
    "number": "no|nr|num|nbr",
    "organization": "org|organisation",
    "pay group": "paygroup",
    "pay through": "paid (through|thru)",
    "percent": "pct|percentage",
    "position": "posn",
    "program": "programme",
    "proposed": "new",
    "quantity": "qty",
    "reference": "ref",
    "requisition": "req(?= (id|number|no)\\b)|(?<=job )req",
    "supervisory": "sup(?= org)",
    "termination": "terminated?",
    "through": "thru",
    "verification": "verified",
    "work": "worked|working(?= day)",
    "year": "yr",
}
_PHRASE = re.compile("|".join(rf"\b(?P<_{at}>{said})\b" for at, said in enumerate(_PHRASES.values())))
_HINT = re.compile(r"[(\[]\s*(y(es)?/no?|t(rue)?/f(alse)?|required|optional|[ymd/. -]{8,10})\s*[)\]]", re.I)
# Whole names that a column may have for an element.
_ALSO_CALLED = {
    "accounting date": "(journal|je) date",
    "address line": r"(street )?address( line)?( \d)?|street( \d)?",
    "batch id": "batch",
    "country region": "(state|st|province|state (or )?(province|region))( code)?",
    "employee id": "(associate|staff|personnel|person|worker) (id|number)|emplid",
    "hispanic or latino": "hispanic( latino)?",
    "job posting title": "posting title",
    "job profile reference": "job (title )?code",
    "journal entry memo": "(header|journal) (memo|description)",
    "last day of work": "last (day|work date|date work)",
    "ledger account": "(gl )?account( id| code| number)?",
    "ledger account identifier": "(gl |ledger )?account (id|code|number)",
    "ledger type": "ledger",
    "line order": "line( number)?",
    "location id": "site (id|number)",
    "marital status date": "marriage date|date of marriage",
    "middle name": "mi|middle initial",
    "national id data id": "ssn|sin|nino|(social (security|insurance)|national insurance|ni) number",
    "organization container": "(cost center |parent )?hierarchy",
    "organization reference": "supervisory organization( id| code)?",
    "organization subtype": "sub ?type",
    "pay plan amount": "(proposed )?((annual )?(base )?salary( amount)?|base (pay|rate)|hourly (pay )?rate)",
    "pay plan reference": "salary plan",
    "pay rate type": "pay type",
    "preferred first name": "nickname|known as|goe by",
    "time type": "ft pt|full (time )?(or )?part time",
    "use tobacco": "smoker|tobacco( use| user)?",
    "work shift": "shift( code)?",
}
# What a schema may say for a column's words. These count only where its own words have no place.
_NEAR = {
    "(?<=availability )from|(?<=effective )from": ("date",),
    "begin|from": ("start",),
    "start": ("begin",),
    "stop|finish|until|to": ("end",),
    "to": ("target",),
    "source": ("from",),
    "comment|note|remark|memo": ("comment", "memo", "note"),
    "description|narrative": ("memo",),
    "(?<=\\w )id": ("identifier", "code"),
    "(?<=\\w )(code|number|key|reference)$": ("id",),
    "employee": ("worker",),
    "worker": ("employee",),
    "pre hire": ("applicant",),
    "parent": ("superior",),
    "(work )?site|(primary )?work location|office": ("location",),
    "vendor": ("supplier",),
    "contractor": ("contingent worker",),
    "primary(?= (email|phone|address))": ("",),
    "separation": ("termination",),
    "client": ("customer",),
    "latest|last": ("most recent",),
    "^(most recent|current) (?=hire date)|^(pay )?period (?=start|end)|^flsa (?=exempt)": ("",),
    "^(earning|deduction) (?=amount)": ("",),
    "filing": ("marital",),
    "(passport|visa|license) type": (r"\2 id type",),
    "(?<=relationship) type|(?<=usage) type|^host (?=location|supervisory)": ("",),
    "(?<=project )title": ("name",),
    "contracted(?= (weekly )?hour)": ("scheduled",),
    "post(?= (start|end) date)": ("posting",),
    "included": ("contain",),
    "method": ("type",),
    "bill(ing)? rate": ("pay rate",),
    "rate percent": ("rate",),
    "^number of|to (employee|worker)$|hourly(?= rate)|fiscal(?= year)": ("",),
    "date of change|(change|event|transfer) date|valid from": ("effective date",),
    "^(street address|street|address)$": ("address line 1",),
    r"^(street|address)(?= \d)": ("address line",),
    "^action (?=reason)": ("",),
    "position (title|name)": ("job posting title",),
    "worker sub ?type": ("position worker type", "employee type"),
    "applied": ("application",),
    "(?<=\\w )amount": ("value",),
    "^prefix$": ("title",),
    "sex": ("gender",),
    "race": ("ethnicity",),
    "relation": ("relationship",),
    "retirement": ("retiree",),
    "term": ("termination",),
    "comp": ("compensation",),
    "(?<=gross )pay|(?<=net )pay": ("amount",),
    "(pay|check|cheque)(?= (date|number|method))": ("payment",),
    "exchange|fx": ("currency",),
    "posting|gl": ("accounting",),
    "je": ("journal",),
    "dr": ("debit",),
    "cr": ("credit",),
    "std|standard": ("default",),
    "period": ("fiscal interval", "fiscal posting interval", "fiscal time interval"),
    "^(start|end) date$": (r"period \1",),
    "^organization (sub)?type$": (r"\1 name",),
    "(?<=critical )position": ("job",),
    "legal entity": ("company",),
    "job( code)?$": ("job profile",),
    "job title": ("position title", "job posting title"),
    "start date": ("hire date",),
    "issued (?=country|state|province)": ("",),
    "salary (?=currency|frequency)": ("pay plan ",),
    "flag|indicator": ("",),
}
_MOST_PARAPHRASES = 60


@lru_cache(maxsize=16384)
def words(name: str) -> tuple[str, ...]:
    """Split First_Name, firstName or "first name" into lower-case words."""
    spaced = re.sub(
        r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[a-z]|[A-Z](?<=[A-Z]{3}))(?=\d)", " ", name
    )
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


def as_written(name: str) -> list[str]:
    """Give a name's words in the singular, without a hint such as (Y/N)."""
    plain = _HINT.sub("", name).replace("#", " number ").replace("%", " percent ")
    return [re.sub(r"(?<=ss)es$|(?<=\w\w[^sui])s$", "", word) for word in words(plain)]


@lru_cache(maxsize=16384)
def meaning(name: str) -> tuple[str, ...]:
    """Give a name's words in the singular, with one spelling for each thing."""
    singular, usual = as_written(name), list(_PHRASES)
    return tuple(_PHRASE.sub(lambda found: usual[int(str(found.lastgroup)[1:])], " ".join(singular)).split())


def squashed(name: str) -> str:
    return "".join(meaning(name))


@lru_cache(maxsize=1024)
def spellings(name: str) -> list[str]:
    """Give the name, then what a schema may call it."""
    said = " ".join(meaning(name))
    return [name, *(other for other, pattern in _ALSO_CALLED.items() if re.fullmatch(pattern, said))]


def paraphrases(name: str, subject: Sequence[str], vocabulary: Collection[str]) -> list[str]:
    """Give the name in other words: near ones, either side of a slash, and short forms written out."""
    found = [" ".join(meaning(each)) for each in (name, *name.split("/")) if len(each.strip()) > 1]
    if len(said := meaning(name)) > 1 or len("".join(said)) == 3:
        found.append(" ".join(_in_full(word, subject, vocabulary) for word in said))
    for pattern, others in _NEAR.items():
        reworded = (re.sub(rf"\b({pattern})\b", other, each) for each in found for other in others)
        found = list(dict.fromkeys([*found, *reworded]))[:_MOST_PARAPHRASES]
    return list(dict.fromkeys(spelling for each in found for spelling in spellings(each)))


def _in_full(word: str, subject: Sequence[str], vocabulary: Collection[str]) -> str:
    """Write out the initials of the subject, or the start or some consonants of just one word."""
    if word in vocabulary or word in CONTRASTING or any(re.fullmatch(known, word) for known in _NEAR):
        return word
    if len(word) > 1 and (at := "".join(each[0] for each in subject).find(word)) >= 0:
        return " ".join(subject[at : at + len(word)])
    if not re.fullmatch("[a-z]{3,6}", word):
        return word
    pattern = f"{word}..+" if re.search("[aeiouy]", word[1:]) else ".*".join(word) + ".*"
    longer = {each for each in vocabulary if re.fullmatch(pattern, each)}
    longer = longer.intersection(subject) or longer
    return longer.pop() if len(longer) == 1 else word
