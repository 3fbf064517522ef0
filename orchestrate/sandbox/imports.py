"""Import processes: a receipt now, the result and its messages later, and the records that they store."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Generic, NamedTuple, Protocol, TypeVar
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
        return look_up(request, "Import_Process_Reference", self._processes.get)[0]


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


class Identified(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def wid(self) -> str: ...


R = TypeVar("R", bound=Identified)


class RecordStore(Generic[R]):
    """The records of one kind, found by the id their sender chose or by the WID the tenant gave."""

    def __init__(self, id_type: str, prefix: str) -> None:
        self.id_type = id_type
        self.by_wid: dict[str, R] = {}
        self.wids: dict[str, str] = {}
        self.repeated: list[str] = []
        self._prefix = prefix
        self._numbers = count(1)

    def find(self, key: tuple[str, str]) -> R | None:
        kind, value = key
        if kind == self.id_type:
            return self.by_wid.get(self.wids.get(value, ""))
        return self.by_wid.get(value) if kind == "WID" else None

    def new_wid(self) -> str:
        return f"{self._prefix[:4].encode().hex()}{next(self._numbers):024x}"

    def new_id(self) -> str:
        while (candidate := f"{self._prefix}-{next(self._numbers):06}") in self.wids:
            pass
        return candidate

    def is_taken(self, record: R) -> bool:
        """Whether another record has this one's id."""
        return self.wids.get(record.id, record.wid) != record.wid

    def refuse_repeat(self, record: R) -> str:
        self.repeated.append(record.id)
        return f"The {self.id_type} '{record.id}' is already in use."

    def put(self, record: R) -> None:
        if earlier := self.by_wid.get(record.wid):
            del self.wids[earlier.id]
        self.by_wid[record.wid] = record
        self.wids[record.id] = record.wid

    def ids(self, record: R) -> dict[str, str]:
        return {"WID": record.wid, self.id_type: record.id}
