"""What a finished import's status and messages mean for each record of its request."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from orchestrate.connectors.soap.envelopes import payload_of
from orchestrate.connectors.workday.conventions import WD
from orchestrate.connectors.workday.imports import FLAGS, ImportMessage, ImportResult
from orchestrate.data.xml_tree import local_name
from orchestrate.errors import counted
from orchestrate.outcomes import Judgement, Outcome

BASIS = "import result"


def shape_of(payload: bytes, record_count: int) -> str:
    """ "records": a child for each record. "document": a header and lines, which fail whole. Else "other"."""
    request = payload_of(payload)
    if request is None or FLAGS.get(request.get(f"{WD}Create_Journal_with_Errors", "")):
        return "other"
    data = [child for child in request if local_name(child.tag).endswith("_Data")]
    names = [local_name(part.tag) for part in data[0]] if len(data) == 1 else []
    if any(re.search(r"(?<!Address)_Lines?(_Replacement)?_Data$", name) for name in names):
        return "document"
    are_alike = len({child.tag for child in request}) == 1
    return "records" if are_alike and len(request) == record_count else "other"


def judge_import(
    result: ImportResult, shape: str, count: int, keys: Sequence[str | None] | None = None
) -> Judgement:
    """A record is accepted only if the import ran to its end and nothing could be about that record."""
    ended = f'the import ended as "{result.status}"'
    troubles = [message for message in result.messages if not message.is_harmless]
    errors = [message for message in troubles if message.is_error]
    if shape == "document" and errors:
        return Judgement(Outcome.REJECTED, _listed(errors), BASIS)
    if not result.all_read:
        return Judgement(Outcome.UNKNOWN, f"{ended}, but not all of its messages could be read.", BASIS)
    by_position, strays = _by_position(troubles, shape, count, keys or ())
    if strays:
        message = f"{ended} with messages that fit no record: {_listed(strays)}"
        return Judgement(Outcome.UNKNOWN, message, BASIS)
    exceptions = {position: _outcome_of(said) for position, said in by_position.items()}
    if not result.ran_to_its_end or (result.admits_errors and not troubles):
        return Judgement(Outcome.UNKNOWN, f"{ended}, and does not say what it kept.", BASIS, exceptions)
    if result.validate_only:
        return Judgement(Outcome.NOT_SENT, "validated only: nothing was stored.", BASIS, exceptions)
    return Judgement(Outcome.ACCEPTED, "", BASIS, exceptions)


def _by_position(
    messages: list[ImportMessage], shape: str, count: int, keys: Sequence[str | None]
) -> tuple[dict[int, list[ImportMessage]], list[ImportMessage]]:
    """The messages by the position of their record, and those that fit no record."""
    uses = Counter(key.strip() for key in keys if key)
    positions = {key.strip(): at for at, key in enumerate(keys) if key and uses[key.strip()] == 1}
    found, strays = defaultdict(list), []
    for message in messages:
        position = positions.get(message.identifier) if message.identifier and shape != "document" else None
        if position is None and shape == "records" and message.line and message.line <= count:
            position = message.line - 1
        if position is None:
            strays.append(message)
        else:
            found[position].append(message)
    return found, strays


def _outcome_of(messages: list[ImportMessage]) -> tuple[Outcome, str]:
    text = " | ".join(dict.fromkeys(message.text for message in messages))
    if any(message.is_error for message in messages):
        return Outcome.REJECTED, text
    return Outcome.UNKNOWN, f'a message of severity "{messages[0].severity}" may or may not refuse it: {text}'


def _listed(messages: list[ImportMessage], most: int = 10) -> str:
    more = [f"and {counted(len(messages) - most, 'more message')}"] if len(messages) > most else []
    return " | ".join([*map(str, messages[:most]), *more])
