"""The `read_back` that `init` writes, where the WSDL has a `Get_*` for what the operation loads."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.connectors import Wsdl
from orchestrate.connectors.soap.schema import Schema, SchemaNode
from orchestrate.connectors.workday.conventions import DEFAULT_VERSION, NAMESPACE, WD, version_of
from orchestrate.connectors.workday.references import data_subject


def _data_in(holder: SchemaNode) -> list[SchemaNode]:
    return [node for node in holder.elements if node.name.endswith("_Data") and node.base is None]


def matching_get(wsdl: Wsdl, operation: str) -> str | None:
    """Find the `Get_*` whose records hold the data that this operation takes."""
    schema, element = Schema(wsdl.schemas()), wsdl.request_element(operation) or ""
    if not element.startswith(WD):
        return None
    request = schema.root(element)
    lists = (node for node in request.elements if node.repeats)
    sent = _data_in(request) or [data for node in lists for data in _data_in(node)]
    if "Get_Journals" in wsdl.operations and any(data.name == "Accounting_Journal_Data" for data in sent):
        return "Get_Journals"
    found = []
    for name in (name for name in wsdl.operations if name.startswith("Get_") and wsdl.reply_element(name)):
        holders = (
            node for node in schema.root(wsdl.reply_element(name)).elements if "Response_Data" in node.name
        )
        held = [data for holder in holders for record in holder.elements for data in _data_in(record)]
        for ours, theirs in ((ours, theirs) for ours in sent[-1:] for theirs in held):
            is_named_alike = f"{data_subject(ours.name)}_Data" == theirs.name
            is_typed_alike = ours.types[:1] == theirs.types[:1]
            if is_named_alike or is_typed_alike:
                found.append((not is_typed_alike, not is_named_alike, len(name), name))
    return min(found)[-1] if found else None


def read_back_of(wsdl: Wsdl, operation: str, connection: str) -> Iterator[str]:
    """Give its lines in a flow file, if there is one."""
    if (get := matching_get(wsdl, operation)) is None or not (element := wsdl.request_element(get)):
        return
    request = Schema(wsdl.schemas()).root(element)
    parts = {node.name: node for node in request.elements}
    yield "\nread_back:  # After a load, `orchestrate reconcile last` compares it with what this gives."
    yield f"  steps:\n    - soap: Get\n      connection: {connection}"
    if wsdl.ports:
        yield f"      service: {wsdl.ports[0]}"
    if "Request_Criteria" in parts:
        yield "      # To read fewer records, add Request_Criteria. A tenant may insist on some."
    version = version_of(wsdl) or DEFAULT_VERSION
    yield f'      text: <wd:{request.name} xmlns:wd="{NAMESPACE}" wd:version="{version}"/>'
    if "Response_Filter" in parts:
        yield "      paging: workday_soap"
