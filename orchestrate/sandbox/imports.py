"""Import processes: a receipt now, and the result and its messages later."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from orchestrate.sandbox.soap import Element, leaf, look_up, page, reference, timestamp, wd


class ProcessMessage(NamedTuple):
    summary: str
    line: int | None = None
    line_id: str = ""


class ProcessResult(NamedTuple):
    status: str
    messages: list[ProcessMessage]
    header_wid: str = ""


@dataclass
class Process:
    wid: str
    description: str
    validate_only: bool
    due: float
    result: ProcessResult | None = None
    completed: str = ""


class Imports:
    """Imports finish in the order of their receipts, each once its time has come."""

    def __init__(self) -> None:
        self._processes: dict[tuple[str, str], Process] = {}
        self._waiting: deque[tuple[Process, Callable[[], ProcessResult]]] = deque()

    def start(
        self, operation: str, load: Callable[[], ProcessResult], validate_only: bool, seconds: float
    ) -> Element:
        process = Process(uuid4().hex, operation.replace("_", " "), validate_only, time.monotonic() + seconds)
        self._processes["WID", process.wid] = process
        self._waiting.append((process, load))
        self.catch_up()
        return wd("Put_Import_Process_Response", reference("Import_Process_Reference", {"WID": process.wid}))

    def catch_up(self) -> None:
        """Finish what is due. Every look at the tenant calls this first, so no result depends on a race."""
        while self._waiting and self._waiting[0][0].due <= time.monotonic():
            process, load = self._waiting.popleft()
            process.result, process.completed = load(), timestamp()

    def get_processes(self, request: Element) -> Element:
        return page(request, [self._named_in(request)], _render_process)

    def get_messages(self, request: Element) -> Element:
        process = self._named_in(request)
        messages = process.result.messages if process.result else []
        return page(request, messages, partial(_render_message, process.completed))

    def _named_in(self, request: Element) -> Process:
        return look_up(request, self._processes.get, "*/Import_Process_Reference")[0]


def _render_process(process: Process) -> Element:
    result = process.result or ProcessResult("Processing", [])
    data = wd(
        "Import_Process_Data",
        leaf("Process_Description", process.description),
        leaf("Percent_Complete", 1 if process.completed else 0),
        leaf("Process_Completed_DateTime", process.completed),
        reference("Import_Header_Reference", {"WID": result.header_wid}) if result.header_wid else None,
        reference("Status_Reference", {"Background_Process_Instance_Status_ID": result.status}),
        leaf("Has_Messages", bool(result.messages)),
        leaf("Validate_Only", process.validate_only),
    )
    return wd("Import_Process", reference("Import_Process_Reference", {"WID": process.wid}), data)


def _render_message(written: str, message: ProcessMessage) -> Element:
    data = wd(
        "Import_Process_Message_Data",
        leaf("Timestamp", written),
        leaf("Severity", "Error"),
        leaf("Message_Summary", message.summary),
        leaf("Line_Number", message.line),
        leaf("Line_Identifier", message.line_id),
    )
    return wd("Import_Process_Message", data)
