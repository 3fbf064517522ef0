"""Jobs A to E, each as the options of one batch loop. Every interface is driven from these."""

from typing import NamedTuple

REPORT = "urn:com.workday.report/Workers"
COST_CENTER = "wd:Cost_Center/wd:ID[@wd:type='Cost_Center_Reference_ID']"


class Job(NamedTuple):
    title: str
    file: str
    items: str | None
    loop: dict
    records: int = 200_000
    peers: tuple[str, ...] = ("lxml_stream", "pugixml_dom")


def applicant(title, employee, first, last, email, center):
    return (
        f'<wd:Applicant wd:Descriptor="{title}"><wd:Applicant_ID>{employee}</wd:Applicant_ID>'
        f"<wd:Name_Data><wd:First_Name>{first}</wd:First_Name><wd:Last_Name>{last}</wd:Last_Name>"
        f"</wd:Name_Data><wd:Email_Address>{email}</wd:Email_Address>"
        f'<wd:ID wd:type="Cost_Center_Reference_ID">{center}</wd:ID></wd:Applicant>'
    )


def _mapping(center):
    holes = ("item.Job_Title", "item.Employee_ID", "item.First_Name", "item.Last_Name")
    item = applicant(*("{{" + hole + "}}" for hole in (*holes, 'item.Email.orElse("")', center)))
    header = '<wd:Import_Applicant_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0">'
    fold = {"header": header, "item": item, "footer": "</wd:Import_Applicant_Request>"}
    return {"filter": 'item.Status == "Active"', "size": 1000, "fold": fold}


_ENTRIES = "report.xml", "/wd:Report_Data/wd:Report_Entry"
_COPY = {"header": f'<Batch xmlns:wd="{REPORT}">', "footer": "</Batch>"}
_AMOUNT = "item.Amount.toNumber()"
_GROUPING = {"group_by": "item.Department", "sort_by": _AMOUNT, "sum": _AMOUNT, "locale": "C", "fold": _COPY}
_FLAT = _mapping("item.Cost_Center_ID")

JOBS = {
    "A": Job("split XML", *_ENTRIES, {"size": 1000, "fold": _COPY}),
    "B": Job("filter and map XML", *_ENTRIES, _mapping(f'item.stringAtXPath("{COST_CENTER}")')),
    "C": Job("group, sort and total XML", *_ENTRIES, _GROUPING),
    "D": Job("filter and map CSV", "report.csv", None, _FLAT, 2_000_000, ("stdlib_loop", "polars_script")),
    "E": Job(
        "filter and map JSON",
        "report.json",
        "$.Report_Entry[*]",
        _FLAT,
        1_000_000,
        ("ijson_loop", "msgspec_loop"),
    ),
}
