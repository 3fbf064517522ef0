"""Signs in a reply that a write failed, or that some of a refused one was stored."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from orchestrate import lazy
from orchestrate.connectors.messages import Reply, Request, header_in
from orchestrate.connectors.reply_reader import ReplyReader
from orchestrate.data import to_json
from orchestrate.errors import OrchestrateError

Keys = tuple[str | int, ...]

# Names are compared in lower case, less all but letters.
_THINGS = "record|row|item|line|entry|entrie|id|key|doc|document|event|object|operation|put|span|datapoint"
_COUNT = f"(?:num|number|total|count)?(?:of)?(?:{_THINGS})?s?(?:{{}})(?:{_THINGS})?s?(?:count|total)?"
_OF_AN_ERROR = f"has|is|validation|user|write|insert|import|batch|field|processing|partialfailure|{_THINGS}"
_NAMES = {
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
_LINKS = {"links", "_links"}  # Where errors could be read says nothing of whether there are any.
_BESIDE_A_STATUS = {"message", "msg", "body"}
_OF_A_MESSAGE = lazy.pattern(r"message|msg|msgtxt|msgtext|messagetext")
_OF_A_BARE_ERROR = lazy.pattern(
    r"message|msg|details?|description|title|reason|fields|path|locations|requestid"
)
_NOTHING = {"", "false", "0", "null", "none", "ok", "success", "no error", "no errors"}
_FAILED = lazy.pattern(
    r"fail(?:ed|ure)?|error(?:ed)?|rejected|skipped|invalid|aborted|partial\w*|\w+witherrors"
)
_STORED = lazy.pattern(r"ok|success(?:ful)?|succeeded|created|updated|saved|stored|accepted")
# Data that holds none of these can show no failure, so it need not be searched.
_TELLING = (
    b"succe ok err fail fault reject invalid unproc not stat result outcome ack response code message msg"
).split()
_PARTLY_STORED = lazy.pattern(r"\bpartial(?:ly)? (?:write|succe|import|saved|stored|applied)", re.IGNORECASE)
_ERROR_TEXT = lazy.pattern(r"\W*(?:error|fatal|fail(?:ed|ure)?|exception)\b(?!s?\W*0\b)", re.IGNORECASE)


class Sign(NamedTuple):
    keys: Keys  # The way to it, its own name last.
    value: Any
    kind: str  # Which of the table's names it has, "text" for a whole reply, or "form" where no path leads.

    def __str__(self) -> str:
        return f"{self.keys[-1]}: {to_json(self.value).decode()}" if self.keys else str(self.value)


@lru_cache(maxsize=1024)
def plain(word: str) -> str:
    """Drop the case and separators of a name or a status, which servers spell in several ways."""
    return re.sub(r"[\W_]", "", word).lower()


def letters_of(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


@lru_cache(4096)
def _kind_of(name: str) -> str:
    letters = letters_of(name)
    return next((kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, letters)), "")


def _spelled(value: Any) -> str:
    """A value as text that is the same in JSON, XML and CSV."""
    if isinstance(value, dict | list):
        return to_json(value).decode()
    return "" if value is None else str(value).strip().lower()


def number_in(value: Any) -> Decimal | None:
    """A count or a status, also from text such as `404 Not Found`."""
    found = not isinstance(value, dict | list) and re.match(
        r"(?:http/\S+ )?(\d{1,18})(?: |$)", _spelled(value)
    )
    return Decimal(found[1]) if found else None


def is_filled(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(is_filled, value.values() if isinstance(value, dict) else value))
    return _spelled(value) not in _NOTHING and not re.fullmatch(r"0*\.?0+", _spelled(value))


def _word(value: Any) -> str:
    return letters_of(value) if isinstance(value, str) and len(value) < 40 else ""


def _sign(keys: Keys, name: str, members: dict[str, Any]) -> Sign:
    """A member as a sign. Some names tell only beside a message."""
    kind, value = _kind_of(name), members[name]
    if kind == "code" or (kind == "status" and value is False):
        is_explained = any(members[each] for each in members if each.lower() in _BESIDE_A_STATUS)
        if kind == "status":
            kind = "flag" if is_explained else kind
        elif (is_explained or keys[-1:] == ("status",)) and 0 < (number_in(value) or 0) < 600:
            kind = "status"
    elif kind == "severity":
        names = {letters_of(each) for each in members if members[each]}
        # A and X, SAP's abort and exit, are also common as a record's own type.
        grave = ("E", "A", "X") if names & {"number", "msgno", "msgnr"} else ("E",)
        is_grave = value in grave or _word(value) in ("error", "fatal")
        kind = kind if is_grave and any(map(_OF_A_MESSAGE.fullmatch, names)) else ""
    elif kind in ("wrapper", "state") and isinstance(value, str) and value.startswith(("{", "[{", "<")):
        with suppress(OrchestrateError):
            if inner := failure_in(Reply(200, {}, value.encode(errors="replace"))):
                return Sign((*keys, name), str(inner), "form")
    return Sign((*keys, name), value, kind)


def _shows_failure(sign: Sign) -> bool:
    _, value, kind = sign
    if isinstance(value, dict) and kind != "error":  # An XML element with attributes.
        value = value.get("#text", value)
    if kind in ("form", "severity"):
        return True
    if kind == "flag":
        return _spelled(value) in ("false", "0", "no")
    if kind == "error":
        return is_filled(value)
    if kind == "failed":
        return is_filled(value) and (
            not isinstance(value, str) or bool(number_in(value)) or _word(value) == "true"
        )
    is_bad_status = kind == "status" and (number_in(value) or 0) >= 400
    return is_bad_status or (kind in ("status", "state") and bool(_FAILED.fullmatch(_word(value))))


def objects_in(values: Any) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """Each object among some plain values, the outer ones first."""
    waiting: deque[tuple[Keys, Any]] = deque([((), values)] if isinstance(values, dict | list) else [])
    while waiting:
        keys, value = waiting.popleft()
        if isinstance(value, dict):
            yield keys, value
        # Not `value.items()`, which refuses a repeated key. That matters only in a sign.
        members = dict.items(value) if isinstance(value, dict) else enumerate(value)
        waiting.extend(((*keys, key), each) for key, each in members if isinstance(each, dict | list))


class _Echoes:
    """Tells whether an object of the reply merely repeats one of the request."""

    def __init__(self, request: Request | None) -> None:
        self._request = request

    @cached_property
    def _holders(self) -> dict[tuple[str, str], deque[dict[str, Any]]]:
        """The request's objects, by each name and value of theirs that could pass for a sign."""
        holders: dict[tuple[str, str], deque[dict[str, Any]]] = defaultdict(deque)
        with suppress(OrchestrateError):
            for _, members in objects_in(self._sent()):
                for name in filter(_kind_of, members):
                    holders[name, _spelled(members[name])].append(members)
        return holders

    def _sent(self) -> Any:
        if (request := self._request) is None:
            return None
        if "urlencoded" in (header_in(request.headers, "Content-Type") or ""):
            return dict(parse_qsl(request.body.decode(errors="replace")))
        return ReplyReader(Reply(200, request.headers, request.body), {}).values

    def cover(self, name: str, members: dict[str, Any]) -> bool:
        """Whether a sent object had this name and value, and most of its other values are here too."""
        holders = self._holders.get((name, _spelled(members[name])), deque())
        for _ in range(len(holders)):
            sent = holders[0]
            holders.rotate(-1)  # An echo is mostly in order, so the next search starts at the next.
            same = sum(key in members and _spelled(members[key]) == _spelled(sent[key]) for key in sent)
            if len(sent) == 1 or 2 * (same - 1) > len(sent) - 1:
                return True
        return False


def _signs(values: Any, request: Request | None, shows: Callable[[Sign], bool]) -> list[Sign]:
    echoes = _Echoes(request)
    found = (
        (_sign(keys, name, members), members)
        for keys, members in objects_in(values)
        for name in filter(_kind_of, members)
    )
    found = (each for each in found if not _LINKS.intersection(each[0].keys[-2:-1]))
    return [sign for sign, members in found if shows(sign) and not echoes.cover(str(sign.keys[-1]), members)]


def is_a_bare_message(value: Any) -> bool:
    """Whether it is an object with no other members than an error reply has."""
    names = value if isinstance(value, dict) else ()
    return bool(names) and all(
        _kind_of(name) or _OF_A_BARE_ERROR.fullmatch(letters_of(name)) for name in names
    )


def is_a_bare_error(value: Any) -> bool:
    """Whether it reports an error and holds nothing else, so that it is no record."""
    return is_a_bare_message(value) and any(_kind_of(n) == "error" and is_filled(value[n]) for n in value)


def failures_of_a_form(reader: ReplyReader, request: Request | None) -> list[Sign] | None:
    """The signs in a problem document or a form, to which no path leads. None for any other reply."""
    label = reader.reply.content_type
    if "/problem+" in label:
        return [Sign((), f"the content type {label}", "form")]
    if "urlencoded" in label and not reader.payload.utf8.startswith((b"{", b"[", b"<")):
        fields = dict(parse_qsl(reader.reply.body.decode(errors="replace")))
        return [Sign((), str(sign), "form") for sign in _signs(fields, request, _shows_failure)]
    return None


def failures_in(reader: ReplyReader, request: Request | None = None) -> list[Sign]:
    """Every sign of failure, but for echoes of the request. Raises InputError if the reply is unreadable."""
    if (signs := failures_of_a_form(reader, request)) is not None:
        return signs
    lowered = reader.payload.utf8.lower()
    is_data = reader.payload.format != "text" and lowered.strip() != b"false"
    if is_data and not any(word in lowered for word in _TELLING) and reader.is_plainly_well_formed:
        return []
    if isinstance(values := reader.values, str) and _ERROR_TEXT.match(values):
        return [Sign((), values, "text")]
    return [Sign((), False, "text")] if values is False else _signs(values, request, _shows_failure)


def failure_in(reply: Reply, request: Request | None = None) -> Sign | None:
    return next(iter(failures_in(ReplyReader(reply, {}, request), request)), None)


def failure_at_top(reader: ReplyReader, besides: str = "", kinds: Container[str] = _NAMES) -> Sign | None:
    """A sign about the reply as a whole. One whose name is a word of `besides`, such as a path, is data."""
    words = re.findall(r"\w+", besides)
    has_statuses = "status" in kinds

    def is_wanted(name: str) -> bool:
        explains = has_statuses and (_kind_of(name) == "code" or name.lower() in _BESIDE_A_STATUS)
        return (explains or _kind_of(name) in kinds) and name not in words

    members = reader.top(is_wanted)
    return next(filter(_shows_failure, (_sign((), name, members) for name in members)), None)


def names_failures(name: str | int) -> bool:
    return _kind_of(str(name)) in ("error", "failed")


def counted_failures(reader: ReplyReader) -> Sign | None:
    """The largest count of failures among the outermost members."""
    members = reader.top(lambda name: _kind_of(name) == "failed")
    counts = [Sign((name,), number_in(members[name]), "failed") for name in members]
    return max((sign for sign in counts if sign.value), key=lambda sign: sign.value, default=None)


def successes_in(reader: ReplyReader, request: Request | None, count: int) -> list[Sign]:
    """Every sign that a record was stored."""

    def shows_success(sign: Sign) -> bool:
        keys, value, kind = sign
        if kind in ("flag", "stored"):
            stored = len(value) if isinstance(value, list) else number_in(value) or 0
            return _spelled(value) == "true" or 0 < stored <= count
        if kind not in ("status", "state"):
            return False
        is_good = 200 <= (number_in(value) or 0) < 300 or bool(_STORED.fullmatch(_word(value)))
        return _word(value).startswith("partial") or (is_good and any(isinstance(key, int) for key in keys))

    said = _PARTLY_STORED.search(reader.reply.words[:2000])
    return _signs(reader.values, request, shows_success) or ([Sign((), said[0], "form")] if said else [])
