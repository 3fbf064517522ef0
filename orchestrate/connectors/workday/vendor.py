"""What the HTTP and SOAP code needs to know of Workday, and what its replies say of single records."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from orchestrate import lazy
from orchestrate.connectors.messages import Reply, Request
from orchestrate.connectors.redaction import shortened
from orchestrate.connectors.signs import plain
from orchestrate.connectors.soap.envelopes import Fault, opening_of, own_payload, payload_of
from orchestrate.connectors.vendors import VENDORS, Vendor
from orchestrate.connectors.workday.conventions import (
    RECEIPT,
    TENANT,
    VALIDATE_ONLY,
    VERSION,
    WD,
    asks_to_validate,
    gateway_url,
    is_import,
    is_read,
    is_validate_only,
    receipt_of,
    text_at,
)
from orchestrate.connectors.workday.imports import HARMLESS
from orchestrate.connectors.workday.shapes import record_at, saves_a_draft
from orchestrate.outcomes import Judgement, Outcome

_WHOLE_DOCUMENT = lazy.pattern(r"(Import|Submit)_(Accounting_Journal|Supplier_Invoice)_Request")
_EXCEPTIONS = lazy.pattern(rb"Exception_Data|Business_Process_Warning|Custom_Validation_Message")
_TENANT_IN_PATH = lazy.pattern(rf"/ccx/(?:service(?:/customreport2)?|oauth2|api(?:/\w+)??/{VERSION})/([^/]+)")


def _judge_exceptions(reply: Reply, record_count: int) -> Judgement | None:
    """Read the exceptions that a business process raised. It has started, so an error refuses nothing."""
    if not _EXCEPTIONS.search(reply.body) or (response := payload_of(reply.body)) is None:
        return None
    found = [
        (text_at(exception, "Classification") or "Exception", text_at(exception, "Message"))
        for exception in response.iter(f"{WD}Exception_Data")
        if len(exception)
    ]
    for name, kind in (("Business_Process_Warning", "Warning"), ("Custom_Validation_Message", "Validation")):
        found += [(kind, text) for each in response.iter(WD + name) if (text := (each.text or "").strip())]
    said = shortened(" | ".join(dict.fromkeys(f"{kind}: {message}" for kind, message in found)), 2000)
    if any(plain(kind) not in (*HARMLESS, "alert") for kind, _ in found):
        doubt = f"Workday took the request in, but with an exception, so it may not be complete. {said}"
        return Judgement(Outcome.UNKNOWN, doubt, "reply")
    return (
        Judgement(Outcome.ACCEPTED, "", "reply", warnings=dict.fromkeys(range(record_count), said))
        if found
        else None
    )


def _judge_fault(request: Request, reply: Reply, record_count: int) -> Judgement | None:
    """Give a validation fault's reasons to the records that its paths lead to. The others fail with them."""
    if record_count < 2 or b"Xpath" not in reply.body:
        return None
    fault, payload = payload_of(reply.body), own_payload(request.body)
    if fault is None or payload is None:
        return None
    reasons: dict[int | None, list[str]] = defaultdict(list)
    for error in fault.iter(f"{WD}Validation_Error"):
        position = record_at(text_at(error, "Xpath"), payload, record_count)
        reasons[position] += filter(None, (text_at(error, "Message"), text_at(error, "Detail_Message")))
    told = {at: shortened(" | ".join(dict.fromkeys(texts)), 2000) for at, texts in reasons.items()}
    own = {at: (Outcome.REJECTED, text or str(reply.fault)) for at, text in told.items() if at is not None}
    if not own:
        return None
    others = (
        told.get(None) or f"it failed with its request, which was refused for record {min(own) + 1} in it."
    )
    return Judgement(Outcome.REJECTED, others, "refusal", own)


class WorkdayVendor(Vendor):
    def refuses_permission(self, fault: Fault) -> bool:
        # Only this code: a validation message may well say that a worker is "not authorized".
        return fault.code.endswith("processingError") and "not authorized" in str(fault).lower()

    def knows(self, element: str) -> bool:
        return element.startswith(WD)

    def is_one_document(self, element: str) -> bool:
        return bool(_WHOLE_DOCUMENT.fullmatch(element.removeprefix(WD))) and self.knows(element)

    def only_reads(self, request: Request) -> bool:
        return is_read(request)

    def only_validates(self, request: Request, to_its_gateway: bool) -> bool:
        return is_validate_only(request, to_its_gateway)

    def cautions(self, request: Request, only_validates: bool) -> Iterator[tuple[str, str]]:
        if only_validates and asks_to_validate(request) and not is_import(opening_of(request.body).element):
            yield (
                "validated_on_trust",
                "asks Workday only to validate, so records that pass count as not sent. No reply proves that "
                "outside an import: before you send them again, check in the tenant that one was not stored.",
            )
        if not only_validates and saves_a_draft(request):
            fix = "To submit them, put <wd:Submit>true</wd:Submit> in the request."
            yield "draft", f"saves its documents as drafts, not submitted. {fix}"

    def doubt(self, request: Request, reply: Reply) -> str:
        element = opening_of(request.body).element
        if asks_to_validate(request):
            if element.startswith(WD) and not (is_validate_only(request) or is_read(request)):
                return (
                    f"Only imports are known to honour {VALIDATE_ONLY}, so this request may have been stored."
                )
        elif is_import(element) and opening_of(reply.body).element in ("", RECEIPT) and not receipt_of(reply):
            return "The reply names no import process, so the import's result cannot be read."
        return ""

    def judge(self, request: Request, reply: Reply, record_count: int) -> Judgement | None:
        if reply.fault:
            return _judge_fault(request, reply, record_count)
        return _judge_exceptions(reply, record_count)

    def token_url(self, url: str) -> str | None:
        found = TENANT.match(url)
        return found and f"{found['host']}/ccx/oauth2/{found['tenant']}/token"

    def gateway_url(self, url: str, path: str) -> str | None:
        return gateway_url(url, path) if "/ccx/service" in url else None

    def tenant_of(self, url: str) -> str:
        found = _TENANT_IN_PATH.search(urlsplit(url).path)
        return found[1] if found else ""

    def header_mistakes(self, names: Iterable[str]) -> Iterator[str]:
        if VALIDATE_ONLY.lower() in map(str.lower, names):
            yield f"{VALIDATE_ONLY} here would hide that nothing is stored. Set validate_only on the step."

    def path_on_stand_in(self, path: str, stand_in_path: str) -> str:
        return re.sub(r"^/ccx/service/(?!customreport2/)[^/]+", stand_in_path, path)


VENDORS.append(WorkdayVendor())
