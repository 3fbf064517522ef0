"""From a payload to a SOAP request."""

from __future__ import annotations

from collections.abc import Mapping

from orchestrate.batching.checks import well_formed
from orchestrate.connectors.connection import VALIDATE_ONLY, Connection
from orchestrate.connectors.messages import Request
from orchestrate.connectors.soap.envelopes import SoapCall, bare, opening_of
from orchestrate.connectors.soap.wsdl import Wsdl
from orchestrate.connectors.urls import without_wsdl
from orchestrate.connectors.workday import conventions as workday
from orchestrate.data.xml_tree import local_name
from orchestrate.errors import FlowError, InputError


def soap_request(
    connection: Connection,
    payload: bytes,
    *,
    service: str | None = None,
    version: str | None = None,
    operation: str | None = None,
    wsdl: Wsdl | None = None,
    url: str | None = None,
    headers: Mapping[str, str] | None = None,
    validate_only: bool = False,
    soap_version: str | None = None,
    action: str | None = None,
    soap_header: bytes = b"",
) -> Request:
    """The request for a payload, bare or in an envelope. Only its first tags are read: see `Wsdl.check`.

    `service` and `version` are Workday's. `url` is a full URL or a path under the connection's.
    """
    payload = bare(payload)
    opening = opening_of(payload)
    if not (opening.element or opening.version):
        cause = well_formed(payload, "xml") or ["it cannot be read."]
        raise InputError(f"a SOAP payload must be XML. This is {cause[0]}")
    if soap_header and (problems := well_formed(b"<Header>%b</Header>" % bare(soap_header), "xml")):
        raise InputError(f"the SOAP header is {problems[0]}")
    if validate_only and not workday.is_import(opening.element):
        raise FlowError("validate_only is for Workday imports. Another operation may store what it is sent.")

    call = _call_for(payload, opening.element, wsdl, operation, opening.version or soap_version)
    call = call._replace(action=call.action if action is None else action, header=bare(soap_header))
    target = without_wsdl(connection.url_for(url))
    if opening.element.startswith(workday.WD) and not service and workday.is_tenant_url(target):
        service = workday.service_for(local_name(opening.element))
    if service:
        version = version or opening.attributes.get(f"{workday.WD}version")
        target = workday.service_url(target, service, version)
    asked = {VALIDATE_ONLY: "1"} if validate_only else {}
    return Request("POST", target, {**(headers or {}), **asked}, payload, call)


def _call_for(
    payload: bytes, root: str, wsdl: Wsdl | None, operation: str | None, soap_version: str | None
) -> SoapCall:
    if wsdl is None:
        return SoapCall(soap_version or "1.1", element=root)
    if operation is None:
        return wsdl.operation_for(payload, soap_version)
    call = wsdl.operation(operation, soap_version)
    if call.element not in ("", root):
        raise FlowError(f"{operation} takes {call.element}, but the payload's root is {root}.", wsdl.name)
    return call
