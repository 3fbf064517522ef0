"""What an integration system's services would supply, from further sections of the scope's `tenant`:

reports               alias -> {path: OWNER/NAME, service: name}
attachments           service -> {name, id, content in Base64}
document_ids          file name -> id
labels                label -> WID
fixed_width_formats   id -> the path of a layout, or reading options
"""

from __future__ import annotations

import binascii
import os
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache, partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from orchestrate.data import Document, format_of
from orchestrate.data.row import STRICT_NUMBER
from orchestrate.errors import MissingValue
from orchestrate.expressions.functions.documents import get, labels
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.functions.tenant import attribute, define_attribute, entries_of, entry, section
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import Documents, as_number, as_text

if TYPE_CHECKING:
    from orchestrate.data.tables.fixed_layout import FixedLayout

_TYPES_BY_SPELLING = {
    r"\d{4}-\d\d-\d\d": 2,
    r"\d{4}-\d\d-\d\dT.+": 3,
    STRICT_NUMBER.pattern: 4,
    "true|false": 5,
}
_TYPE_CODES = "1 for text, 2 a date, 3 a date-time, 4 a number, 5 a Boolean, 6 a reference"


def _given(scope: Scope, home: str, name: str, noun: str) -> Any:
    return entry(section(scope, home), name, noun, f"the tenant's {home}")


@function("intsys.reportPath(alias: String, service?: String)")
def report_path(scope: Scope, alias: str, service: str = "") -> str:
    """The OWNER/NAME of the report with this alias."""
    report = _given(scope, "reports", alias, "report")
    if service and report.get("service", service) != service:
        raise MissingValue(f'the report "{alias}" belongs to "{report["service"]}", not to "{service}".')
    return as_text(report["path"])


@function("intsys.reportServices()")
def report_services(scope: Scope) -> list[str]:
    """The services that the reports name."""
    reports = section(scope, "reports").values()
    return list(dict.fromkeys(report["service"] for report in reports if "service" in report))


@function("intsys.integrationServiceExists(service: String)")
def service_exists(scope: Scope, name: str) -> bool:
    """Whether the tenant's services, attachments or reports name it."""
    return name in (*section(scope, "services"), *section(scope, "attachments"), *report_services(scope))


@function("intsys.attachmentContent(service: String)")
def attachment(scope: Scope, service: str) -> Document:
    """The file that an attachment service holds."""
    found = _given(scope, "attachments", service, "attachment")
    return Document(
        binascii.a2b_base64(found["content"]), format_of(found["name"]) or "binary", found["name"]
    )


define(
    "intsys.attachmentFileName(service: String)", "Its name.", lambda scope, at: attachment(scope, at).name
)
define(
    "intsys.attachmentFileID(service: String)", "Its id.", lambda scope, at: _id(scope, attachment(scope, at))
)
define("intsys.attachmentServices()", "Their names.", lambda scope: list(section(scope, "attachments")))


def _type_code(value: Any) -> int:
    if isinstance(value, Mapping | list):
        return 6
    text = as_text(Decimal(str(value)) if isinstance(value, float) else value)
    return next((code for spelling, code in _TYPES_BY_SPELLING.items() if re.fullmatch(spelling, text)), 1)


define_attribute(
    "attributeType",
    f"By how it is written: {_TYPE_CODES}.",
    lambda scope, name: _type_code(attribute(scope, name)),
)
define(
    "intsys.mapLookupType(map: String, key: String, idType?: String)",
    f"By how the key's value is written: {_TYPE_CODES}.",
    lambda scope, name, key, *_: _type_code(entry(entries_of(scope, name), key, "key", f'the map "{name}"')),
)


@function("resource.fixedWidthFormat(id: String)")
def fixed_width_format(scope: Scope, name: str) -> dict[str, Any]:
    """The reading options of a fixed-width format, for asCSV."""
    found = _given(scope, "fixed_width_formats", name, "fixed-width format")
    return dict(found) if isinstance(found, Mapping) else {"layout": found}


@lru_cache(maxsize=16)
def _layout(source: str, changed: float) -> FixedLayout:
    from orchestrate.data.tables.fixed_layout import load_layout

    return load_layout(source)


@function("Map.fixedWidthLine(format: Map)", addition=True)
def fixed_width_line(scope: Scope, values: Mapping[str, Any], format: Mapping[str, Any]) -> str:
    """The values as one detail line of a fixed-width format. One that does not fit is an error."""
    source = as_text(entry(format, "layout", "option", "the format"))
    layout = _layout(source, os.path.exists(source) and os.path.getmtime(source))
    cells = {}
    for field in layout.named("detail"):
        cell = entry(values, field.name, "value for the field", "the map")
        cells[field.name] = as_number(cell, scope) if field.is_number and cell != "" else cell
    return layout.line("detail", cells)


def _id(scope: Scope, document: Document) -> str:
    """The id that the tenant gives it, or else one that follows from its name and content."""
    given = section(scope, "document_ids").get(document.name)
    return as_text(given or sha256(f"{document.name} {document.digest()}".encode()).hexdigest()[:32])


@function("Documents.documentId(id: Strings)", "Documents.documentIds(ids: Strings)")
def with_ids(scope: Scope, documents: Documents, ids: list[str]) -> Documents:
    """Those with one of these ids."""
    return Documents(document for document in documents if _id(scope, document) in ids)


define(
    "Documents.getDocumentId(index: Whole)",
    "The id of one document.",
    lambda scope, d, at: _id(scope, get(d, at)),
)
define("Documents.getDocumentIds()", "The id of each.", lambda scope, found: [_id(scope, d) for d in found])


@function("Documents.getLabelWids(index?: Whole)")
def label_wids(scope: Scope, documents: Documents, index: int | None = None) -> list[str]:
    """The WIDs of the labels of one document, or of all."""
    return [
        as_text(_given(scope, "labels", label, "WID for the label")) for label in labels(documents, index)
    ]


def _with_label_wids(
    enough: Callable[..., bool], scope: Scope, documents: Documents, wids: list[str]
) -> Documents:
    by_wid = {as_text(wid): label for label, wid in section(scope, "labels").items()}
    wanted = [entry(by_wid, wid, "label with the WID", "the tenant's labels") for wid in wids]
    return Documents(each for each in documents if enough(label in each.labels for label in wanted))


define(
    "Documents.labelWids(wids: Strings)", "Those with all of these labels.", partial(_with_label_wids, all)
)
define(
    "Documents.labelWidsMatchAny(wids: Strings)", "Those with any of them.", partial(_with_label_wids, any)
)
