"""Workday's imports as a job: the receipt, the poll, and what the messages mean for each record."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from orchestrate.connectors.jobs import JobOptions, JobResult, PendingJob, Receipt
from orchestrate.connectors.messages import Reply, Request
from orchestrate.connectors.signs import plain
from orchestrate.connectors.workday.conventions import (
    FLAGS,
    LARGEST_PAGE,
    WD,
    get_request,
    receipt_of,
    reference,
    response_filter,
    response_in,
    status_at,
    text_at,
    whole_at,
)
from orchestrate.connectors.workday.shapes import DOCUMENT, RECORDS, shape_of
from orchestrate.data import Element
from orchestrate.errors import counted
from orchestrate.expressions import Scope
from orchestrate.outcomes import Judgement, Outcome

BASIS = "import result"

_COMPLETED = ("completed", "completedwithwarnings", "completedwitherrors")
_STOPPED = ("failed", "aborted", "canceled", "cancelled")
_RUNNING = ("processing", "queued", "initiated", "inprogress", "scheduled", "abortrequested")
_SHOWN = ("severity", "text", "line", "identifier")
ERRORS = ("error", "critical", "fatal")
HARMLESS = ("warning", "warn", "info", "information", "informational", "debug")


class ImportMessage(NamedTuple):
    severity: str
    text: str
    line: int | None = None
    identifier: str = ""
    is_disputed: bool = False  # Its line and its identifier name different records.

    @property
    def is_error(self) -> bool:
        return plain(self.severity) in ERRORS

    @property
    def is_harmless(self) -> bool:
        """Severity is free text, so a message may be neither this nor an error."""
        return plain(self.severity) in HARMLESS

    def __str__(self) -> str:
        where = self.line if self.line is not None else self.identifier
        return self.text if where == "" else f"the request's line {where}: {self.text}"


class ImportResult(NamedTuple):
    status: str
    messages: Sequence[ImportMessage] = ()
    validate_only: bool | None = None  # None: the server does not say.
    all_read: bool = True  # False: the server spoke of more messages than it gave.


class WorkdayImport(JobOptions, kind="import"):
    """A Workday import. Its receipt's details are the shape of the request."""

    is_automatic = True

    def receipt(self, request: Request, reply: Reply, record_count: int, scope: Scope) -> Receipt | None:
        process = receipt_of(reply)
        return Receipt(process, shape_of(request, record_count)) if process else None

    def poll(self, job: PendingJob) -> JobResult | str:
        id_type, _, value = job.receipt.id.rpartition("=")
        process = reference("Import_Process_Reference", id_type or "WID", value)

        def ask(operation: str, content: str) -> Element:
            reply = job.fetch(get_request(job.url, "Integrations", operation, content))
            return response_in(reply, operation, f"reading import {job.receipt.id}")

        response = ask("Get_Import_Processes", f"<wd:Request_References>{process}</wd:Request_References>")
        status = status_at(response, "Status_Reference")
        has_ended = plain(status) not in _RUNNING and text_at(response, ".//Process_Completed_DateTime")
        if not (has_ended or plain(status) in _COMPLETED + _STOPPED):
            return status
        result = ImportResult(status, validate_only=FLAGS.get(text_at(response, ".//Validate_Only")))
        has_messages = FLAGS.get(text_at(response, ".//Has_Messages"))
        if plain(status) != "completed" or has_messages is not False:
            messages, all_read = _read_messages(ask, process)
            result = result._replace(
                messages=messages, all_read=all_read and bool(messages or not has_messages)
            )
        outputs = {
            "status": status,
            "messages": [dict(zip(_SHOWN, message, strict=False)) for message in result.messages],
            "header": text_at(response, ".//Import_Header_Reference/ID"),
        }
        judgement = judge_import(result, job.receipt.details, job.record_count, job.keys)
        return JobResult(judgement, outputs, result.validate_only)


def _read_messages(ask: Callable[[str, str], Element], process: str) -> tuple[list[ImportMessage], bool]:
    """The messages, and whether they are as many as the server says.

    No as-of moment is sent: if our clock were behind the server's, it would hide the latest messages.
    """
    criteria = f"<wd:Request_Criteria>{process}</wd:Request_Criteria>"
    messages: list[ImportMessage] = []
    previous: list[ImportMessage] = []
    page = 0
    while True:
        page += 1
        response = ask("Get_Import_Process_Messages", criteria + response_filter(page))
        found = [_message_in(element) for element in response.iter(f"{WD}Import_Process_Message")]
        if found and found == previous:  # The server takes no notice of the page number.
            return messages, False
        messages += (previous := found)
        total = whole_at(response, "Response_Results/Total_Results")
        pages = whole_at(response, "Response_Results/Total_Pages")
        more_promised = page < (pages or 0) or len(messages) < (total or 0)
        more_likely = total is None and len(found) == LARGEST_PAGE
        if not found or page == pages or not (more_promised or more_likely):
            return messages, not more_promised


def _message_in(element: Element) -> ImportMessage:
    return ImportMessage(
        text_at(element, "*/Severity"),
        text_at(element, "*/Message_Summary") or "(no text)",
        whole_at(element, "*/Line_Number"),
        text_at(element, "*/Line_Identifier"),
    )


def judge_import(
    result: ImportResult, shape: str, count: int, keys: Sequence[str | None] | None = None
) -> Judgement:
    """A record is accepted only if the import ran to its end and nothing could be about that record."""
    ended = f'the import ended as "{result.status}"'
    troubles = [message for message in result.messages if not message.is_harmless]
    errors = [message for message in troubles if message.is_error]
    if shape == DOCUMENT and errors:
        return Judgement(Outcome.REJECTED, _listed(errors), BASIS)
    if not result.all_read:
        return Judgement(Outcome.UNKNOWN, f"{ended}, but not all of its messages could be read.", BASIS)
    by_position, strays = _by_position(troubles, count, keys or ()) if shape == RECORDS else ({}, troubles)
    if strays:
        message = f"{ended} with messages that fit no record: {_listed(strays)}"
        return Judgement(Outcome.UNKNOWN, message, BASIS)
    exceptions = {position: _outcome_of(said) for position, said in by_position.items()}
    status = plain(result.status)
    if status not in _COMPLETED or (status == "completedwitherrors" and not troubles):
        return Judgement(Outcome.UNKNOWN, f"{ended}, and does not say what it kept.", BASIS, exceptions)
    if result.validate_only:
        return Judgement(Outcome.NOT_SENT, "validated only: nothing was stored.", BASIS, exceptions)
    return Judgement(Outcome.ACCEPTED, "", BASIS, exceptions, warnings=_warnings(result, shape, count, keys))


def _warnings(
    result: ImportResult, shape: str, count: int, keys: Sequence[str | None] | None
) -> dict[int, str]:
    """Give each record the warnings about it. Those that fit no one record bear on them all."""
    warnings = [message for message in result.messages if plain(message.severity).startswith("warn")]
    own, shared = _by_position(warnings, count, keys or ()) if shape == RECORDS else ({}, warnings)
    return {at: _listed(own.get(at, []) + shared) for at in (range(count) if shared else own)}


def _by_position(
    messages: list[ImportMessage], count: int, keys: Sequence[str | None]
) -> tuple[dict[int, list[ImportMessage]], list[ImportMessage]]:
    """Sort the messages by the position of their record, and give those that fit no record.

    Lines count the repeated element from 1, whatever stands before it. Line 0 is the header.
    """
    if not messages:
        return {}, []
    uses = Counter(key.strip() for key in keys if key)
    positions = {key.strip(): at for at, key in enumerate(keys) if key and uses[key.strip()] == 1}
    found, strays = defaultdict(list), []
    for message in messages:
        by_line = message.line - 1 if message.line and message.line <= count else None
        meant = {by_line, positions.get(message.identifier)}
        if message.line == 0 or meant == {None}:
            strays.append(message)
            continue
        named = [position for position in meant if position is not None]
        for position in named:
            found[position].append(message._replace(is_disputed=len(named) > 1))
    return found, strays


def _outcome_of(messages: list[ImportMessage]) -> tuple[Outcome, str]:
    text = " | ".join(dict.fromkeys(message.text for message in messages))
    if any(message.is_error and not message.is_disputed for message in messages):
        return Outcome.REJECTED, text
    if disputed := next((message for message in messages if message.is_disputed), None):
        both = f'line {disputed.line} and "{disputed.identifier}", which are different records'
        return Outcome.UNKNOWN, f"a message names both {both}: {text}"
    return Outcome.UNKNOWN, f'a message of severity "{messages[0].severity}" may or may not refuse it: {text}'


def _listed(messages: list[ImportMessage], most: int = 10) -> str:
    more = [f"and {counted(len(messages) - most, 'more message')}"] if len(messages) > most else []
    return " | ".join([*map(str, messages[:most]), *more])
