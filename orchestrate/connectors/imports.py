"""Workday imports: waiting for one to finish, reading its messages, and what they mean for its records."""

from __future__ import annotations

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lxml import etree

from orchestrate.batching.outcomes import Judgement, Outcome
from orchestrate.connectors.calls import Fetch
from orchestrate.connectors.envelopes import parse, payload_in
from orchestrate.connectors.verdicts import refusal, served
from orchestrate.connectors.workday import LARGEST_PAGE, WD, get_request, reference, text_at
from orchestrate.data.xml_tree import local_name
from orchestrate.errors import StepError, counted

FIRST_WAIT = 0.05
BASIS = "import result"

_COMPLETED = ("completed", "completedwithwarnings", "completedwitherrors")
_STOPPED = ("failed", "aborted", "canceled", "cancelled")
_RUNNING = ("processing", "queued", "initiated", "inprogress", "scheduled", "abortrequested")
_ERRORS = ("error", "critical", "fatal")
_HARMLESS = ("warning", "warn", "info", "information", "informational", "debug")
_TRUE = ("1", "true")


def _plain(word: str) -> str:
    return re.sub(r"[\W_]", "", word).lower()


class ImportMessage(NamedTuple):
    severity: str
    text: str
    line: int | None = None
    identifier: str = ""

    @property
    def is_error(self) -> bool:
        return _plain(self.severity) in _ERRORS

    @property
    def is_harmless(self) -> bool:
        """Severity is free text, so a message may be neither this nor an error."""
        return _plain(self.severity) in _HARMLESS

    def __str__(self) -> str:
        where = self.line if self.line is not None else self.identifier
        return self.text if where == "" else f"the request's line {where}: {self.text}"


class ImportResult(NamedTuple):
    """A finished import."""

    status: str
    messages: Sequence[ImportMessage] = ()
    completed: str = ""
    header: str = ""  # The id of the document that a header-and-lines import made.
    validate_only: bool = False
    all_read: bool = True  # False: the server spoke of more messages than it gave.


def shape_of(payload: bytes, record_count: int) -> str:
    """ "records": a child for each record. "document": a header and lines, which fail whole. Else "other"."""
    request = payload_in(parse(payload))
    if request is None or request.get(f"{WD}Create_Journal_with_Errors") in _TRUE:
        return "other"
    data = [child for child in request if local_name(child.tag).endswith("_Data")]
    names = [local_name(part.tag) for part in data[0]] if len(data) == 1 else []
    if any(re.search(r"(?<!Address)_Lines?(_Replacement)?_Data$", name) for name in names):
        return "document"
    return "records" if len(request) == record_count and len({c.tag for c in request}) == 1 else "other"


def read_import(
    fetch: Fetch,
    sleep: Callable[[float], object],
    request_url: str,
    receipt: str,
    deadline: float = 3600,
    *,
    max_interval: float = 30,
    now: Callable[[], float] = time.monotonic,
) -> ImportResult:
    """Poll an import that was posted to `request_url` for up to `deadline` seconds; read its result."""
    id_type, _, value = receipt.rpartition("=")
    process = reference("Import_Process_Reference", id_type or "WID", value)

    def ask(operation: str, content: str) -> etree._Element:
        doing = f"reading import {receipt}"
        reply = served(fetch, get_request(request_url, "Integrations", operation, content), doing)
        response = payload_in(parse(reply.body))
        if response is None or response.tag != f"{WD}{operation}_Response":
            raise refusal(reply, doing)
        return response

    started, slept, wait = now(), 0.0, min(FIRST_WAIT, max_interval)
    while True:
        response = ask("Get_Import_Processes", f"<wd:Request_References>{process}</wd:Request_References>")
        result = _result_in(response)
        if _is_finished(result):
            break
        if (left := deadline - max(slept, now() - started)) <= 0:
            raise StepError(
                f'import {receipt} was still "{result.status or "without a status"}" at its deadline of '
                f"{deadline:g} s. It may yet finish: resume the run to read its result.",
                code="import_deadline",
            )
        sleep(min(wait, left))
        slept, wait = slept + min(wait, left), min(wait * 1.5, max_interval)
    has_messages = text_at(response, ".//Has_Messages")
    if _plain(result.status) == "completed" and has_messages in ("0", "false"):
        return result
    messages, all_read = _read_messages(ask, process)
    withheld = has_messages in _TRUE and not messages
    return result._replace(messages=messages, all_read=all_read and not withheld)


def _result_in(response: etree._Element) -> ImportResult:
    status = response.find(f".//{WD}Status_Reference")
    ids = [] if status is None else status.iterchildren(f"{WD}ID")
    named = [(id_.text or "").strip() for id_ in ids if id_.get(f"{WD}type") != "WID"]
    return ImportResult(
        status=named[0] if named else "" if status is None else status.get(f"{WD}Descriptor", ""),
        completed=text_at(response, ".//Process_Completed_DateTime"),
        header=text_at(response, ".//Import_Header_Reference/ID"),
        validate_only=text_at(response, ".//Validate_Only") in _TRUE,
    )


def _is_finished(result: ImportResult) -> bool:
    status = _plain(result.status)
    return status in _COMPLETED + _STOPPED or (status not in _RUNNING and bool(result.completed))


def _read_messages(
    ask: Callable[[str, str], etree._Element], process: str
) -> tuple[list[ImportMessage], bool]:
    """The messages, and whether they are as many as the server says.

    No as-of moment is sent: if our clock were behind the server's, it would hide the latest messages.
    """
    criteria = f"<wd:Request_Criteria>{process}</wd:Request_Criteria>"
    messages: list[ImportMessage] = []
    previous: list[ImportMessage] = []
    page = 0
    while True:
        page += 1
        window = f"<wd:Page>{page}</wd:Page><wd:Count>{LARGEST_PAGE}</wd:Count>"
        response = ask(
            "Get_Import_Process_Messages", f"{criteria}<wd:Response_Filter>{window}</wd:Response_Filter>"
        )
        found = [_message_in(element) for element in response.iter(f"{WD}Import_Process_Message")]
        if found and found == previous:  # The server takes no notice of the page number.
            return messages, False
        messages += (previous := found)
        total = _whole_at(response, "Response_Results/Total_Results")
        pages = _whole_at(response, "Response_Results/Total_Pages")
        promised = page < (pages or 0) or len(messages) < (total or 0)
        if not found or page == pages or not (promised or (total is None and len(found) == LARGEST_PAGE)):
            return messages, not promised


def _message_in(element: etree._Element) -> ImportMessage:
    return ImportMessage(
        text_at(element, "*/Severity"),
        text_at(element, "*/Message_Summary") or "(no text)",
        _whole_at(element, "*/Line_Number"),
        text_at(element, "*/Line_Identifier"),
    )


def _whole_at(element: etree._Element, path: str) -> int | None:
    match = re.fullmatch(r"(\d{1,18})(\.0*)?", text_at(element, path))
    return int(match[1]) if match else None


def judge_import(
    result: ImportResult, shape: str, count: int, keys: Sequence[str | None] | None = None
) -> Judgement:
    """A record is accepted only if the import ran to its end and nothing could be about that record."""
    status = _plain(result.status)
    ended = f'the import ended as "{result.status}"'
    troubles = [message for message in result.messages if not message.is_harmless]
    errors = [message for message in troubles if message.is_error]
    if shape == "document" and errors:
        return Judgement(Outcome.REJECTED, _listed(errors), BASIS)
    if not result.all_read:
        return Judgement(Outcome.UNKNOWN, f"{ended}, but not all of its messages could be read.", BASIS)
    by_position = _by_position(troubles, shape, count, keys or ())
    if strays := by_position.pop(None, None):
        return Judgement(
            Outcome.UNKNOWN, f"{ended} with messages that fit no record: {_listed(strays)}", BASIS
        )
    exceptions = {
        position: _outcome_of(said) for position, said in by_position.items() if position is not None
    }
    if status not in _COMPLETED or (status == "completedwitherrors" and not troubles):
        return Judgement(Outcome.UNKNOWN, f"{ended}, and does not say what it kept.", BASIS, exceptions)
    if result.validate_only:
        return Judgement(Outcome.NOT_SENT, "validated only: nothing was stored.", BASIS, exceptions)
    return Judgement(Outcome.ACCEPTED, "", BASIS, exceptions)


def _by_position(
    messages: list[ImportMessage], shape: str, count: int, keys: Sequence[str | None]
) -> dict[int | None, list[ImportMessage]]:
    """The messages by the position of their record; under None, those that fit no record."""
    uses = Counter(key.strip() for key in keys if key)
    positions = {key.strip(): at for at, key in enumerate(keys) if key and uses[key.strip()] == 1}
    found: dict[int | None, list[ImportMessage]] = defaultdict(list)
    for message in messages:
        position = positions.get(message.identifier) if message.identifier and shape != "document" else None
        if position is None and shape == "records" and message.line and message.line <= count:
            position = message.line - 1
        found[position].append(message)
    return found


def _outcome_of(messages: list[ImportMessage]) -> tuple[Outcome, str]:
    text = " | ".join(dict.fromkeys(message.text for message in messages))
    if any(message.is_error for message in messages):
        return Outcome.REJECTED, text
    return Outcome.UNKNOWN, f'a message of severity "{messages[0].severity}" may or may not refuse it: {text}'


def _listed(messages: list[ImportMessage], most: int = 10) -> str:
    more = [f"and {counted(len(messages) - most, 'more message')}"] if len(messages) > most else []
    return " | ".join([*map(str, messages[:most]), *more])
