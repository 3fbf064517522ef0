"""What the HTTP and SOAP code needs to know of Workday."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from orchestrate.connectors.messages import Reply, Request
from orchestrate.connectors.soap.envelopes import Fault, opening_of
from orchestrate.connectors.vendors import VENDORS, Vendor
from orchestrate.connectors.workday.conventions import (
    RECEIPT,
    VALIDATE_ONLY,
    WD,
    asks_to_validate,
    is_import,
    is_read,
    receipt_of,
    token_url,
)


class WorkdayVendor(Vendor):
    def refuses_permission(self, fault: Fault) -> bool:
        # Only this code: a validation message may well say that a worker is "not authorized".
        return fault.code.endswith("processingError") and "not authorized" in str(fault).lower()

    def doubt(self, request: Request, reply: Reply) -> str:
        element = opening_of(request.body).element
        if asks_to_validate(request):
            if element.startswith(WD) and not (is_import(element) or is_read(request)):
                return (
                    f"Only imports are known to honour {VALIDATE_ONLY}, so this request may have been stored."
                )
        elif is_import(element) and opening_of(reply.body).element in ("", RECEIPT) and not receipt_of(reply):
            return "The reply names no import process, so the import's result cannot be read."
        return ""

    def token_url(self, url: str) -> str | None:
        return token_url(url) if "/ccx/service/" in url else None

    def header_mistakes(self, names: Iterable[str]) -> Iterator[str]:
        if VALIDATE_ONLY.lower() in map(str.lower, names):
            yield f"{VALIDATE_ONLY} here would hide that nothing is stored. Set validate_only on the step."

    def path_on_stand_in(self, path: str, stand_in_path: str) -> str:
        return re.sub(r"^/ccx/service/(?!customreport2/)[^/]+", stand_in_path, path)


VENDORS.append(WorkdayVendor())
