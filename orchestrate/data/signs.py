"""The names and values by which a reply, received or saved in a file, says that something failed."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from orchestrate import lazy
from orchestrate.data.convert import to_json

Keys = tuple[str | int, ...]

# Names are compared in lower case, less all but letters.
_THINGS = "record|row|item|line|entry|entrie|id|key|doc|document|event|object|operation|put|span|datapoint"
_COUNT = f"(?:num|number|total|count)?(?:of)?(?:{_THINGS})?s?(?:{{}})(?:{_THINGS})?s?(?:count|total)?"
_OF_AN_ERROR = f"has|is|validation|user|write|insert|import|batch|field|processing|partialfailure|{_THINGS}"
KINDS = {
    "flag": "(?:is|was)?(?:success|successful|succeeded|ok)",
    "error": f"(?:{_OF_AN_ERROR})?(?:error|failure|fault)(?:s|messages?|msg|code|description|list|details?)?"
    "|errcode",
    "failed": _COUNT.format(
        "failed|failure|error|errored|rejected|invalid|unprocessed|notcreated|notupdated"
    ),
    "stored": _COUNT.format(
        "saved|stored|created|inserted|updated|upserted|imported|accepted|success|succeeded|successful"
        "|added|written|indexed|loaded"
    ),
    "status": "(?:http|response)?status(?:code)?|(?:http|response)code",
    "state": "state|result|outcome|ack|responseclass|(?:job|import|result|processing)status",
    "code": "code",  # A status, but only where it does not look like a record's own code.
    "severity": "(?:msg|message)?type|msgtyp?|severity",  # Of a message beside it, as in SAP's BAPIRET2.
    "wrapper": "d|body|return|[a-z]+result",  # Some services give their whole answer as text in one of these.
}
BESIDE_A_STATUS = {"message", "msg", "body"}
_OF_A_MESSAGE = lazy.pattern(r"message|msg|msgtxt|msgtext|messagetext")
_OF_A_BARE_ERROR = lazy.pattern(
    r"message|msg|details?|description|title|reason|fields|path|locations|requestid"
)
_NOTHING = {"", "false", "0", "null", "none", "ok", "success", "no error", "no errors"}
_FAILED = lazy.pattern(
    r"fail(?:ed|ure)?|error(?:ed)?|rejected|skipped|invalid|aborted|partial\w*|\w+witherrors"
)
# A record may have these too, such as a log's. They tell only where they are all that a document holds.
_ERROR_IF_ALONE = lazy.pattern(
    r"(odata)?(err(or)?|fault|exception)(s|code|messages?|msg|description|summary|string)?"
)
_ABOUT_A_LONE_ERROR = lazy.pattern(
    r"(http|status|error)?(status|code|messages?|details?|type|uri|link|causes)"
    r"|instance|timestamp|trace|documentationurl|(trace|correlation|error)id"
)


class Sign(NamedTuple):
    keys: Keys  # The way to it, its own name last.
    value: Any
    kind: str  # Which of the table's names it has, "text" for a whole reply, or "form" where no path leads.

    def __str__(self) -> str:
        return f"{self.keys[-1]}: {to_json(self.value).decode()}" if self.keys else str(self.value)


def letters_of(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


@lru_cache(4096)
def kind_of(name: str) -> str:
    letters = letters_of(name)
    return next((kind for kind, pattern in KINDS.items() if re.fullmatch(pattern, letters)), "")


def spelled(value: Any) -> str:
    """A value as text that is the same in JSON, XML and CSV."""
    if isinstance(value, dict | list):
        return to_json(value).decode()
    return "" if value is None else str(value).strip().lower()


def number_in(value: Any) -> Decimal | None:
    """A count or a status, also from text such as `404 Not Found`."""
    found = not isinstance(value, dict | list) and re.match(
        r"(?:http/\S+ )?(\d{1,18})(?: |$)", spelled(value)
    )
    return Decimal(found[1]) if found else None


def is_filled(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(is_filled, value.values() if isinstance(value, dict) else value))
    return spelled(value) not in _NOTHING and not re.fullmatch(r"0*\.?0+", spelled(value))


def word_in(value: Any) -> str:
    return letters_of(value) if isinstance(value, str) and len(value) < 40 else ""


def sign_of(keys: Keys, name: str, members: dict[str, Any]) -> Sign:
    """A member as a sign. Some names tell only beside a message."""
    kind, value = kind_of(name), members[name]
    if kind == "code" or (kind == "status" and value is False):
        is_explained = any(members[each] for each in members if each.lower() in BESIDE_A_STATUS)
        if kind == "status":
            kind = "flag" if is_explained else kind
        elif (is_explained or keys[-1:] == ("status",)) and 0 < (number_in(value) or 0) < 600:
            kind = "status"
    elif kind == "severity":
        names = {letters_of(each) for each in members if members[each]}
        # A and X, SAP's abort and exit, are also common as a record's own type.
        grave = ("E", "A", "X") if names & {"number", "msgno", "msgnr"} else ("E",)
        is_grave = value in grave or word_in(value) in ("error", "fatal")
        kind = kind if is_grave and any(map(_OF_A_MESSAGE.fullmatch, names)) else ""
    return Sign((*keys, name), value, kind)


def shows_failure(sign: Sign) -> bool:
    _, value, kind = sign
    if isinstance(value, dict) and kind != "error":  # An XML element with attributes.
        value = value.get("#text", value)
    if kind in ("form", "severity"):
        return True
    if kind == "flag":
        return spelled(value) in ("false", "0", "no")
    if kind == "error":
        return is_filled(value)
    if kind == "failed":
        return is_filled(value) and (
            not isinstance(value, str) or bool(number_in(value)) or word_in(value) == "true"
        )
    is_bad_status = kind == "status" and (number_in(value) or 0) >= 400
    return is_bad_status or (kind in ("status", "state") and bool(_FAILED.fullmatch(word_in(value))))


def is_a_bare_message(value: Any) -> bool:
    """Whether it is an object with no other members than an error reply has."""
    names = value if isinstance(value, dict) else ()
    return bool(names) and all(
        kind_of(name) or _OF_A_BARE_ERROR.fullmatch(letters_of(name)) for name in names
    )


def is_a_bare_error(value: Any) -> bool:
    """Whether it reports an error and holds nothing else, so that it is no record."""
    return is_a_bare_message(value) and any(kind_of(n) == "error" and is_filled(value[n]) for n in value)


def failure_in_place_of_data(value: Any) -> str | None:
    """The name that shows a failure, if a whole document says nothing but what an error reply says."""
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    every = dict(dict.items(value)) if isinstance(value, dict) else {}  # A repeated key is no matter here.
    filled = {name: each for name, each in every.items() if each not in (None, "", [], {})}
    patterns = _OF_A_BARE_ERROR, _ERROR_IF_ALONE, _ABOUT_A_LONE_ERROR
    for name in map(letters_of, filled):  # A member of another kind, such as `result`, may hold the records.
        if kind_of(name) not in ("flag", "error", "status") and not any(p.fullmatch(name) for p in patterns):
            return None
    for name, each in filled.items():
        is_lone_message = len(every) == 1 and letters_of(name) in ("message", "detail")
        is_an_error = _ERROR_IF_ALONE.fullmatch(letters_of(name)) and is_filled(each)
        if is_lone_message or is_an_error or shows_failure(sign_of((), name, filled)):
            return str(name)
    return None
