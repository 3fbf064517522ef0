"""One set of invented workers, served four ways: SOAP, WQL, REST and a custom report."""

import re
from collections.abc import Mapping
from functools import cached_property

from orchestrate.errors import did_you_mean
from orchestrate.sandbox.people import invented_worker, personal_data
from orchestrate.sandbox.reports import report_of
from orchestrate.sandbox.soap import (
    Element,
    first,
    is_true,
    leaf,
    look_up,
    page,
    reference,
    text,
    wd,
)
from orchestrate.sandbox.store import StoredRecord
from orchestrate.sandbox.wire import Incoming, Outgoing, json_answer, refusal

Worker = dict[str, str]

FIELDS = tuple(invented_worker(0))
REPORT_NAMESPACE = "urn:com.workday.report/Workers"
REPORT_COLUMNS = {
    "Employee_ID": "employeeID",
    "First_Name": "firstName",
    "Last_Name": "lastName",
    "Email": "email",
    "Country": "country",
    "Hire_Date": "hireDate",
    "Department": "department",
    "Business_Title": "businessTitle",
}
_SELECT = re.compile(
    r"SELECT (.+) FROM all(?:Active)?(?:Workers|Employees)(?: LIMIT (\d{1,9}))?", re.IGNORECASE
)


class InventedWorkers:
    def __init__(self, count: int) -> None:
        self._count = count

    @cached_property
    def _all(self) -> list[Worker]:
        return [invented_worker(index) for index in range(self._count)]

    @cached_property
    def _by_id(self) -> dict[tuple[str, str], Worker]:
        return {key: worker for worker in self._all for key in _ids(worker).items()}

    def get(self, request: Element, hired: Mapping[str, StoredRecord]) -> Element:
        """The invented workers, then those who were hired."""

        def find(key: tuple[str, str]) -> Worker | StoredRecord | None:
            by_wid = (each for each in hired.values() if key == ("WID", each.wid))
            return hired.get(key[1]) or self._by_id.get(key) or next(by_wid, None)

        def render(worker: Worker | StoredRecord) -> Element:
            sections = first(request, "Response_Group")
            return _render_hire(worker) if isinstance(worker, StoredRecord) else _render(sections, worker)

        found: list[Worker | StoredRecord] = look_up(request, find)
        found = found or [*self._all, *hired.values()]
        return page(request, found, render)

    def query(self, call: Incoming) -> Outgoing:
        source = call.json() if call.method == "POST" else call.query
        query = source.get("query") if isinstance(source, dict) else None
        select = _SELECT.fullmatch(" ".join(query.split())) if isinstance(query, str) else None
        if not select:
            raise refusal(400, "Give a query of the form: SELECT field, field FROM allWorkers [LIMIT n]")
        fields = [_known_field(name.strip()) for name in select[1].split(",")]
        found = self._all[: int(select[2])] if select[2] else self._all
        rows = [{name: worker[name] for name in fields} for worker in found[call.window(1000, 10_000)]]
        return json_answer({"total": len(found), "data": rows})

    def rest(self, call: Incoming) -> Outgoing:
        rows = [_resource(worker) for worker in self._all[call.window(20, 100)]]
        return json_answer({"total": len(self._all), "data": rows})

    def report(self, call: Incoming) -> Outgoing:
        rows = [{column: worker[field] for column, field in REPORT_COLUMNS.items()} for worker in self._all]
        return report_of(call, rows, REPORT_NAMESPACE)


def _ids(worker: Worker) -> dict[str, str]:
    return {"WID": worker["workdayID"], "Employee_ID": worker["employeeID"]}


def _known_field(name: str) -> str:
    if name not in FIELDS:
        raise refusal(400, f'No field "{name}".{did_you_mean(name, FIELDS)} Fields: {", ".join(FIELDS)}.')
    return name


def _render(sections: Element | None, worker: Worker) -> Element:
    def wanted(section: str) -> bool:
        return sections is None or is_true(text(sections, f"Include_{section}_Information"))

    person = personal_data(worker["firstName"], worker["lastName"], worker["country"], worker["email"])
    data = wd(
        "Worker_Data",
        leaf("Worker_ID", worker["employeeID"]),
        person if wanted("Personal") else None,
        _employment(worker["businessTitle"], worker["hireDate"]) if wanted("Employment") else None,
    )
    descriptor = leaf("Worker_Descriptor", worker["fullName"])
    return wd("Worker", reference("Worker_Reference", _ids(worker)), descriptor, data)


def _render_hire(hire: StoredRecord) -> Element:
    sent = hire.data
    employment = _employment(text(sent, "Business_Title"), text(sent, "Hire_Date"))
    data = wd("Worker_Data", leaf("Worker_ID", hire.id), first(sent, "Personal_Data"), employment)
    return wd("Worker", reference("Worker_Reference", hire.ids), data)


def _employment(title: str, hired: str) -> Element:
    position = wd("Position_Data", leaf("Business_Title", title))
    status = wd("Worker_Status_Data", leaf("Active", True), leaf("Hire_Date", hired))
    return wd("Employment_Data", wd("Worker_Job_Data", position, Primary_Job="1"), status)


def _resource(worker: Worker) -> dict[str, str]:
    return {
        "id": worker["workdayID"],
        "descriptor": worker["fullName"],
        "workerId": worker["employeeID"],
        "primaryWorkEmail": worker["email"],
        "businessTitle": worker["businessTitle"],
    }
