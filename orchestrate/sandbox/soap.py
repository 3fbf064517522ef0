"""SOAP 1.1 in Workday's dialect: envelopes, faults, references and pages."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from math import ceil
from typing import TypeAlias, TypeVar

from lxml import etree

from orchestrate.connectors.soap.envelopes import WSSE, XML_TYPE
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.data.soap import NAMESPACES
from orchestrate.sandbox.wire import ErrorReply, Outgoing

Element: TypeAlias = etree._Element
T = TypeVar("T")

WORKDAY = NAMESPACE
ENVELOPE, ENVELOPE_1_2 = NAMESPACES["1.1"], NAMESPACES["1.2"]
WD = f"{{{WORKDAY}}}"
ENV = f"{{{ENVELOPE}}}"
DEFAULT_PAGE_SIZE = 100
_TYPE = f"{WD}type"


class Envelope:
    """A request that is well-formed and holds one operation; anything else is a fault."""

    def __init__(self, data: bytes) -> None:
        parser = etree.XMLParser(
            resolve_entities=False, remove_comments=True, remove_pis=True, huge_tree=True
        )
        try:
            self._root = etree.fromstring(data, parser)
        except etree.XMLSyntaxError as error:
            raise invalid(f"The request is not well-formed XML: {error.msg}") from None
        if self._root.getroottree().docinfo.doctype:
            raise invalid("A SOAP request may not have a DOCTYPE or declare entities.")
        body = self._root.find("{*}Body")
        self.is_1_2 = self._root.tag == f"{{{ENVELOPE_1_2}}}Envelope"
        is_known = self._root.tag == ENV + "Envelope" or (self.is_1_2 and self._root.find(f"*/{WD}*") is None)
        if not is_known or body is None or len(body) != 1:
            raise invalid("Send a SOAP 1.1 Envelope whose Body holds exactly one element.")
        self.message = data
        self.request = body[0]
        self.operation = _operation_of(self.request)
        self.payload = _bytes_inside(body, data)

    def login(self) -> tuple[str, str] | None:
        token = self._root.find(f"{ENV}Header/Security/UsernameToken", names := {"": WSSE})
        if token is None:
            return None
        return token.findtext("Username", "", names), token.findtext("Password", "", names)


def _operation_of(request: Element) -> str:
    return etree.QName(request).localname.removesuffix("_Request")


def _bytes_inside(body: Element, data: bytes) -> bytes:
    name = f"{body.prefix}:Body".encode() if body.prefix else b"Body"
    start = re.search(rb"<%s(\s[^>]*)?>" % re.escape(name), data)
    # There is no match in UTF-16.
    return data[start.end() : data.rfind(b"</" + name)] if start else etree.tostring(body[0])


def first(parent: Element | None, name: str) -> Element | None:
    """The first element of this name at any depth."""
    return None if parent is None else next(parent.iter(WD + name), None)


def text(parent: Element | None, name: str) -> str:
    element = first(parent, name)
    return "" if element is None else (element.text or "").strip()


def is_true(value: str | None) -> bool:
    return (value or "").strip().lower() in ("1", "true")


def identifier(reference: Element | None) -> tuple[str, str]:
    """The type and the value of a reference's first ID."""
    return type_and_value(first(reference, "ID"))


def type_and_value(found: Element | None) -> tuple[str, str]:
    return ("", "") if found is None else (found.get(_TYPE, ""), (found.text or "").strip())


def unknown_id(kind: str, value: str) -> str:
    return f"Invalid ID value. '{value}' is not a valid ID value for type = '{kind}'"


def look_up(
    request: Element, find: Callable[[tuple[str, str]], T | None], path: str = "Request_References/*"
) -> list[T]:
    """Give the records that the request's references name. One unknown ID faults the lookup."""
    records = []
    for key in map(identifier, (each for each in request.iterfind(path, {"": WORKDAY}) if len(each))):
        if (record := find(key)) is None:
            raise invalid(unknown_id(*key))
        records.append(record)
    return records


def wd(name: str, *children: Element | None, **attributes: str) -> Element:
    element = etree.Element(
        WD + name, {WD + key: value for key, value in attributes.items()}, {"wd": WORKDAY}
    )
    element.extend(child for child in children if child is not None)
    return element


def leaf(name: str, value: str | int | Decimal | None, **attributes: str) -> Element | None:
    """An element with text, or nothing if there is no value. Booleans are written 1 and 0."""
    if value is None or value == "":
        return None
    element = wd(name, **attributes)
    element.text = value if isinstance(value, str) else f"{Decimal(value):f}"
    return element


def reference(name: str, ids: dict[str, str]) -> Element:
    return wd(name, *(leaf("ID", value, type=kind) for kind, value in ids.items()))


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def page(request: Element, records: Sequence[T], render: Callable[[T], Element]) -> Element:
    """The response to a Get request: the page of `records` that its Response_Filter asks for."""
    wanted = request.find(WD + "Response_Filter")
    number = int(Decimal(text(wanted, "Page") or 1)) or 1
    size = int(Decimal(text(wanted, "Count") or 0)) or DEFAULT_PAGE_SIZE
    shown = records[(number - 1) * size : number * size]
    results = wd(
        "Response_Results",
        leaf("Total_Results", len(records)),
        leaf("Total_Pages", ceil(len(records) / size)),
        leaf("Page_Results", len(shown)),
        leaf("Page", number),
    )
    name = f"{_operation_of(request)}_Response"
    return wd(name, results, wd("Response_Data", *map(render, shown)) if shown else None)


def answer(content: Element | None, status: int = 200, prefix: str = "env") -> Outgoing:
    envelope = etree.Element(ENV + "Envelope", nsmap={prefix: ENVELOPE})
    etree.SubElement(envelope, ENV + "Body").extend([] if content is None else [content])
    return Outgoing(etree.tostring(envelope, encoding="UTF-8", xml_declaration=True), XML_TYPE, status)


def answer_1_2(content: Element) -> Outgoing:
    """For a service that is not Workday's."""
    envelope = etree.Element(f"{{{ENVELOPE_1_2}}}Envelope", nsmap={"env": ENVELOPE_1_2})
    etree.SubElement(envelope, f"{{{ENVELOPE_1_2}}}Body").append(content)
    return Outgoing(etree.tostring(envelope, encoding="UTF-8"), "application/soap+xml; charset=utf-8")


def fault(code: str, message: str, detail: Element | None = None, status: int = 500) -> ErrorReply:
    element = etree.Element(ENV + "Fault")
    etree.SubElement(element, "faultcode").text = f"SOAP-ENV:{code}"
    etree.SubElement(element, "faultstring").text = message
    if detail is not None:
        etree.SubElement(element, "detail").append(detail)
    return ErrorReply(answer(element, status, prefix="SOAP-ENV"))


def validation_fault(errors: Sequence[tuple[str, str | None]], status: int = 500) -> ErrorReply:
    """A fault from messages, each with the XPath of its place if it has one."""
    details = (wd("Validation_Error", leaf("Message", message), leaf("Xpath", at)) for message, at in errors)
    summary = f"Validation error occurred. {errors[0][0]}"
    return fault("Client.validationError", summary, wd("Validation_Fault", *details), status)


def invalid(message: str, status: int = 500) -> ErrorReply:
    return validation_fault([(message, None)], status)


def processing_fault(message: str) -> ErrorReply:
    detail = wd("Processing_Fault", leaf("Detail_Message", message))
    return fault("Server.processingError", f"Processing error occurred. {message}", detail)
