"""Custom reports: the rows that it was given for each, in the format that a call asks for."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lxml import etree

from orchestrate.connectors.soap.envelopes import XML_TYPE
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.data import fields_of_record, open_files, to_json, to_text
from orchestrate.errors import FlowError, InputError, did_you_mean
from orchestrate.sandbox.wire import Incoming, Outgoing, refusal

Rows = Sequence[Mapping[str, Any]]


class Reports:
    def __init__(self) -> None:
        self._rows: dict[str, Rows] = {}

    def add(self, reports: Mapping[str, Rows | str | Path]) -> None:
        """Each by its OWNER/NAME. The rows that were given first stand."""
        for path, rows in reports.items():
            self._rows.setdefault(path.strip("/"), _rows_in(rows) if isinstance(rows, str | Path) else rows)

    def __contains__(self, path: str) -> bool:
        return path in self._rows

    def answer(self, call: Incoming, path: str) -> Outgoing:
        if path not in self._rows:
            fix = did_you_mean(path, self._rows) or " Give its rows under `reports`."
            raise refusal(404, f"There is no report {path}.{fix}")
        return report_of(call, self._rows[path], NAMESPACE)


def _rows_in(file: str | Path) -> Rows:
    rows = []
    try:
        records = list(open_files([file]).records())
    except InputError as error:
        raise FlowError(f"{error} A report's file takes no reading options, so correct the file.") from None
    for record in records:
        if (fields := fields_of_record(record)) is None:
            raise FlowError("a report's rows are records with named fields.", file)
        rows.append(dict(fields))
    return rows


def report_of(call: Incoming, rows: Rows, namespace: str) -> Outgoing:
    match call.query.get("format", "xml"):
        case "json":
            return Outgoing(to_json({"Report_Entry": rows}), "application/json")
        case "csv":
            return _as_csv(rows)
        case "xml":
            root = etree.Element(f"{{{namespace}}}Report_Data", nsmap={"wd": namespace})
            try:
                _add(root, namespace, "Report_Entry", list(rows))
            except ValueError as error:
                raise refusal(400, f"The report's rows cannot be written as XML: {error}.") from None
            return Outgoing(etree.tostring(root, encoding="UTF-8", xml_declaration=True), XML_TYPE)
    raise refusal(400, "format must be csv, json or xml.")


def _as_csv(rows: Rows) -> Outgoing:
    output = io.StringIO()
    writer = csv.DictWriter(output, list(dict.fromkeys(column for row in rows for column in row)))
    writer.writeheader()
    writer.writerows(
        {name: to_text(value) for name, value in row.items() if value is not None} for row in rows
    )
    return Outgoing(output.getvalue().encode(), "text/csv; charset=utf-8")


def _add(parent: Any, namespace: str, name: str, value: Any) -> None:
    for member in value if isinstance(value, list) else [] if value is None else [value]:
        element = etree.SubElement(parent, f"{{{namespace}}}{name.replace(' ', '_')}")
        for column, cell in member.items() if isinstance(member, Mapping) else [("#text", member)]:
            if column == "#text":
                element.text = to_text(cell)
            elif column.startswith("@"):
                element.set(f"{{{namespace}}}{column[1:]}", to_text(cell))
            else:
                _add(element, namespace, column, cell)
