"""Workday imports: waiting for one to finish, and reading its messages."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from orchestrate.connectors.messages import Fetch
from orchestrate.connectors.reads import workday_response
from orchestrate.connectors.workday.conventions import (
    LARGEST_PAGE,
    WD,
    get_request,
    reference,
    response_filter,
    text_at,
)
from orchestrate.data.xml_tree import Element
from orchestrate.errors import StepError

FIRST_WAIT = 0.05
FLAGS = {"1": True, "true": True, "0": False, "false": False}

_COMPLETED = ("completed", "completedwithwarnings", "completedwitherrors")
_STOPPED = ("failed", "aborted", "canceled", "cancelled")
_RUNNING = ("processing", "queued", "initiated", "inprogress", "scheduled", "abortrequested")
_ERRORS = ("error", "critical", "fatal")
_HARMLESS = ("warning", "warn", "info", "information", "informational", "debug")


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
    validate_only: bool | None = None  # None: the server does not say.
    all_read: bool = True  # False: the server spoke of more messages than it gave.

    @property
    def ran_to_its_end(self) -> bool:
        return _plain(self.status) in _COMPLETED

    @property
    def admits_errors(self) -> bool:
        return _plain(self.status) == "completedwitherrors"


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

    def ask(operation: str, content: str) -> Element:
        reply = fetch(get_request(request_url, "Integrations", operation, content))
        return workday_response(reply, operation, f"reading import {receipt}")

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
    has_messages = FLAGS.get(text_at(response, ".//Has_Messages"))
    if _plain(result.status) == "completed" and has_messages is False:
        return result
    messages, all_read = _read_messages(ask, process)
    withheld = has_messages and not messages
    return result._replace(messages=messages, all_read=all_read and not withheld)


def _result_in(response: Element) -> ImportResult:
    return ImportResult(
        status=_status_in(response),
        completed=text_at(response, ".//Process_Completed_DateTime"),
        header=text_at(response, ".//Import_Header_Reference/ID"),
        validate_only=FLAGS.get(text_at(response, ".//Validate_Only")),
    )


def _status_in(response: Element) -> str:
    if (status := response.find(f".//{WD}Status_Reference")) is None:
        return ""
    names = (id_.text or "" for id_ in status.iterchildren(f"{WD}ID") if id_.get(f"{WD}type") != "WID")
    return next(names, status.get(f"{WD}Descriptor", "")).strip()


def _is_finished(result: ImportResult) -> bool:
    status = _plain(result.status)
    return status in _COMPLETED + _STOPPED or (status not in _RUNNING and bool(result.completed))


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
        total = _whole_at(response, "Response_Results/Total_Results")
        pages = _whole_at(response, "Response_Results/Total_Pages")
        more_promised = page < (pages or 0) or len(messages) < (total or 0)
        more_likely = total is None and len(found) == LARGEST_PAGE
        if not found or page == pages or not (more_promised or more_likely):
            return messages, not more_promised


def _message_in(element: Element) -> ImportMessage:
    return ImportMessage(
        text_at(element, "*/Severity"),
        text_at(element, "*/Message_Summary") or "(no text)",
        _whole_at(element, "*/Line_Number"),
        text_at(element, "*/Line_Identifier"),
    )


def _whole_at(element: Element, path: str) -> int | None:
    match = re.fullmatch(r"(\d{1,18})(\.0*)?", text_at(element, path))
    return int(match[1]) if match else None
