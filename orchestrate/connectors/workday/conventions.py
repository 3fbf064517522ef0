"""Workday's addresses and markup, and which of its calls change nothing."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from orchestrate import lazy
from orchestrate.connectors.messages import Reply, Request, header_in, refusal, served
from orchestrate.connectors.redaction import redact_url
from orchestrate.connectors.soap.envelopes import SoapCall, escaped, opening_of, parse, payload_of
from orchestrate.connectors.soap.wsdl import Wsdl
from orchestrate.connectors.urls import below, is_absolute
from orchestrate.data import Element, quoted
from orchestrate.errors import FlowError

NAMESPACE = "urn:com.workday/bsvc"
WD = f"{{{NAMESPACE}}}"
RECEIPT = f"{WD}Put_Import_Process_Response"
DEFAULT_VERSION = "v45.0"
LARGEST_PAGE = 999
FLAGS = {"1": True, "true": True, "0": False, "false": False}
VALIDATE_ONLY = "X-Validate-Only"

TENANT = lazy.pattern(r"(?P<host>.+?)/ccx/service/(?P<tenant>[^/?#]+)(?P<rest>[^?#]*)")
VERSION = r"v\d+(?:\.\d+)?"
_SERVICES = {
    "Applicant": "Recruiting",
    "Import_Process": "Integrations",
    "Integration_Event": "Integrations",
    "Journal": "Financial_Management",
    "Supplier_Invoice": "Resource_Management",
    "Get_Workers": "Human_Resources",
}
_GATEWAY_PATHS = {
    r"/(ccx/.*)": r"/\1",
    rf"/soap/({VERSION})/(\w+)/?": r"/ccx/service/{tenant}/\2/\1",
    r"/(?:raas|customreport2)/(.+)": r"/ccx/service/customreport2/{tenant}/\1",
    rf"(?:/common)?/({VERSION})(/.*)": r"/ccx/api/\1/{tenant}\2",
    rf"/(\w+)/({VERSION})(/.*)": r"/ccx/api/\1/\2/{tenant}\3",
}


def address_for(payload: bytes, url: str, service: str | None, version: str | None, wsdl: Wsdl | None) -> str:
    """Complete a tenant's URL with the service and version that a payload is for. Leave any other."""
    opening, tenant = opening_of(payload), TENANT.match(url)
    if not service and opening.element.startswith(WD) and tenant and not tenant["rest"].strip("/"):
        name = opening.element.removeprefix(WD)
        known = (found for word, found in _SERVICES.items() if word in name)
        if not (service := next(known, wsdl.ports[0] if wsdl and wsdl.ports else None)):
            raise FlowError(f"give the Workday service that takes {name}, such as service: Staffing.")
    if version and tenant and not service:
        service = tenant["rest"].strip("/").partition("/")[0]
    if not service:
        return url
    version = version or opening.attributes.get(f"{WD}version") or _version_in(url)
    return service_url(url, service, version or (version_of(wsdl) if wsdl else None))


def version_of(wsdl: Wsdl) -> str | None:
    return wsdl.attribute_hint("version", f"{WD}fixed") or wsdl.attribute_hint("version", "fixed")


def _version_in(url: str) -> str | None:
    """Give the version in a service's address. A tenant may itself be named like one."""
    path = re.sub(r".*?/ccx/service/[^/]+", "", urlsplit(url).path)
    return next(iter(re.findall(rf"/({VERSION})(?=/\w+/?$|/?$)", path)[-1:]), None)


def service_url(base_url: str, service: str, version: str | None = None) -> str:
    """Give a SOAP service's address, from a tenant's URL or from that of another of its services."""
    version = (version or DEFAULT_VERSION).strip().lower()
    if not re.fullmatch(r"v?\d+(\.\d+)?", version):
        raise FlowError(f'"{version}" is not a Workday version. Write it as {DEFAULT_VERSION}.')
    if not re.fullmatch(r"\w+", service):
        raise FlowError(f'"{service}" is not the name of a Workday service. Write it as Human_Resources.')
    version = f"v{version.removeprefix('v')}{'' if '.' in version else '.0'}"
    parts = urlsplit(base_url)
    if gateway := re.fullmatch(rf"(.*/soap)/{VERSION}/\w+/?", parts.path):
        return parts._replace(path=f"{gateway[1]}/{version}/{service}").geturl()
    tenant = re.match(r".*?/ccx/service/[^/]+", parts.path)
    path = tenant[0] if tenant else re.sub(rf"/\w+/{VERSION}/?$", "", parts.path)
    return below(parts._replace(path=path).geturl(), f"{service}/{version}")


def gateway_url(tenant_url: str, path: str) -> str:
    """Where a path of Workday's API gateway (SOAP, WQL, REST or a report) is on a tenant."""
    if is_absolute(path):
        return path
    if not (found := TENANT.match(tenant_url)):
        raise FlowError(
            f"{redact_url(tenant_url)} does not name a Workday tenant. "
            "Write the connection's url as https://HOST/ccx/service/TENANT."
        )
    route, mark, query = path.strip().partition("?")
    for pattern, target in _GATEWAY_PATHS.items():
        if match := re.fullmatch(pattern, f"/{route.lstrip('/')}"):
            return found["host"] + match.expand(target.format(tenant=found["tenant"])) + mark + query
    raise FlowError(
        f'"{route}" is not a Workday API path. Write it as /soap/v45.0/Recruiting, /wql/v1/data, '
        "/staffing/v6/workers or /raas/OWNER/REPORT."
    )


def is_read(request: Request) -> bool:
    """Whether the request is known to change nothing."""
    if request.method != "POST":
        return request.method in ("GET", "HEAD")
    is_query = re.search(rf"/wql/{VERSION}(/[^/]+)?/data/?$", urlsplit(request.url).path)
    return bool(is_query) or opening_of(request.body).element.startswith(f"{WD}Get_")


def is_import(element: str) -> bool:
    return element.startswith((f"{WD}Import_", f"{WD}Bulk_Import_"))


def asks_to_validate(request: Request) -> bool:
    return (header_in(request.headers, VALIDATE_ONLY) or "").strip() == "1"


def is_validate_only(request: Request, to_its_gateway: bool = False) -> bool:
    """Whether it asks only to be validated. That is known to hold for imports, and exports rely on it."""
    if not asks_to_validate(request):
        return False
    element = opening_of(request.body).element
    return is_import(element) or (request.trusts_validation and (element.startswith(WD) or to_its_gateway))


def receipt_of(reply: Reply) -> str | None:
    """Give the WID of the import that a reply acknowledges, or else another of its ids as "type=id"."""
    if opening_of(reply.body).element != RECEIPT:
        return None
    found = parse(reply.body).iterfind(f".//{WD}Import_Process_Reference/{WD}ID")
    ids = {id_.get(f"{WD}type", "WID"): value for id_ in found if (value := (id_.text or "").strip())}
    return ids.get("WID") or next((f"{id_type}={value}" for id_type, value in ids.items()), None)


def reference(name: str, id_type: str, value: str) -> str:
    return f"<wd:{name}><wd:ID wd:type={quoted(id_type)}>{escaped(value)}</wd:ID></wd:{name}>"


def get_request(beside_url: str, service: str, name: str, content: str) -> Request:
    """Build a `Get_*` call on the same tenant, and in the same version, as a call made to `beside_url`."""
    version = _version_in(beside_url) or DEFAULT_VERSION
    root = f"wd:{name}_Request"
    payload = f'<{root} xmlns:wd="{NAMESPACE}" wd:version="{version}">{content}</{root}>'
    call = SoapCall(element=f"{WD}{name}_Request")
    return Request("POST", service_url(beside_url, service, version), {}, payload.encode(), call)


def response_in(reply: Reply, operation: str, doing: str) -> Element:
    """Give the operation's response. Any other reply is an error in the server's words."""
    response = payload_of(served(reply, doing).body)
    if response is None or response.tag != f"{WD}{operation}_Response":
        raise refusal(reply, doing)
    return response


def text_at(element: Element, path: str) -> str:
    """The text at a path of Workday element names; empty if there is none."""
    return (element.findtext(path, namespaces={"": NAMESPACE}) or "").strip()


def whole_at(element: Element, path: str) -> int | None:
    match = re.fullmatch(r"(\d{1,18})(\.0*)?", text_at(element, path))
    return int(match[1]) if match else None


def status_at(element: Element, name: str) -> str:
    """Give the readable id, or else the descriptor, of the first reference of this name."""
    if (status := element.find(f".//{WD}{name}")) is None:
        return ""
    names = (id_.text or "" for id_ in status.iterchildren(f"{WD}ID") if id_.get(f"{WD}type") != "WID")
    return next(names, status.get(f"{WD}Descriptor", "")).strip()


def response_filter(page: int | None = None) -> str:
    """Give the filter that asks for the largest page."""
    number = f"<wd:Page>{page}</wd:Page>" if page else ""
    return f"<wd:Response_Filter>{number}<wd:Count>{LARGEST_PAGE}</wd:Count></wd:Response_Filter>"
