"""Builds the WSDLs of the sandbox's own services from the outline in schema.toml."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from lxml import etree

from orchestrate.sandbox.soap import WORKDAY

FAULTS = ("Validation_Fault", "Processing_Fault")
HEADER = "Workday_Common_Header"

_MEMBER = re.compile(r"(@?)(\w+)([?*+]?)(?::(\w+))?")
_OCCURS = {
    "": "",
    "?": ' minOccurs="0"',
    "*": ' minOccurs="0" maxOccurs="unbounded"',
    "+": ' maxOccurs="unbounded"',
}


@cache
def _outline() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("schema.toml").read_text("utf-8"))


def services() -> dict[str, list[str]]:
    """The operations of each service."""
    return dict(_outline()["services"])


def response(operation: str) -> str:
    return "Put_Import_Process_Response" if operation.startswith("Import_") else f"{operation}_Response"


def _messages(service: str) -> list[str]:
    names = [name for each in services()[service] for name in (f"{each}_Request", response(each))]
    return list(dict.fromkeys([*names, *FAULTS, HEADER]))


def schema(service: str) -> str:
    used = _messages(service)
    parts = [f'<xsd:element name="{name}" type="wd:{name}Type"/>' for name in used]
    for name in used:  # The list grows as each definition names further types.
        parts.append(_complex_type(name, used) if name in _outline()["types"] else _simple_type(name))
    return f"""<xsd:schema xmlns:xsd="http://www.w3.org/2001/XMLSchema" xmlns:wd="{WORKDAY}"
        targetNamespace="{WORKDAY}" elementFormDefault="qualified" attributeFormDefault="qualified">
        {"".join(parts)}</xsd:schema>"""


def _complex_type(name: str, used: list[str]) -> str:
    members = _outline()["types"][name]
    elements = attributes = ""
    for is_attribute, member, occurs, stated in _MEMBER.findall(members.removeprefix("#text")):
        declaration = f'name="{member}" type="{_type_name(member, stated, used)}"'
        if is_attribute:
            attributes += f'<xsd:attribute {declaration} use="{"optional" if occurs else "required"}"/>'
        else:
            elements += f"<xsd:element {declaration}{_OCCURS[occurs]}/>"
    content = f"<xsd:sequence>{elements}</xsd:sequence>{attributes}"
    if members.startswith("#text"):
        extension = f'<xsd:extension base="xsd:string">{attributes}</xsd:extension>'
        content = f"<xsd:simpleContent>{extension}</xsd:simpleContent>"
    return f'<xsd:complexType name="{name}Type">{content}</xsd:complexType>'


def _simple_type(name: str) -> str:
    facets = dict(_outline()["simple_types"][name])
    base = facets.pop("base")
    limits = "".join(f'<xsd:{facet} value="{value}"/>' for facet, value in facets.items())
    restriction = f'<xsd:restriction base="xsd:{base}">{limits}</xsd:restriction>'
    return f'<xsd:simpleType name="{name}Type">{restriction}</xsd:simpleType>'


def _type_name(member: str, stated: str, used: list[str]) -> str:
    name = stated or ("Reference" if member.endswith("_Reference") else member)
    if name not in _outline()["types"] and name not in _outline()["simple_types"]:
        return f"xsd:{stated or 'string'}"
    if name not in used:
        used.append(name)
    return f"wd:{name}Type"


def wsdl(service: str, address: str) -> bytes:
    operations = services()[service]
    messages = "".join(map(_message, _messages(service)))
    root = etree.fromstring(
        f"""<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" name="{service}"
            xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" xmlns:wd="{WORKDAY}"
            xmlns:tns="{WORKDAY}/{service}" targetNamespace="{WORKDAY}/{service}">
        <documentation>The Orchestrate sandbox: an imitation for trying flows.</documentation>
        <types>{schema(service)}</types>{messages}
        <portType name="{service}Port">{"".join(map(_signature, operations))}</portType>
        <binding name="{service}Binding" type="tns:{service}Port">
            <soap:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>
            {"".join(map(_binding, operations))}
        </binding>
        <service name="{service}Service">
            <port name="{service}" binding="tns:{service}Binding"><soap:address location="{address}"/></port>
        </service></definitions>"""
    )
    etree.indent(root)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True)


def _message(name: str) -> str:
    part = "header" if name == HEADER else "body"
    return f'<message name="{name}"><part name="{part}" element="wd:{name}"/></message>'


def _signature(operation: str) -> str:
    faults = "".join(f'<fault name="{name}" message="tns:{name}"/>' for name in FAULTS)
    return f"""<operation name="{operation}"><input message="tns:{operation}_Request"/>
        <output message="tns:{response(operation)}"/>{faults}</operation>"""


def _binding(operation: str) -> str:
    faults = "".join(
        f'<fault name="{name}"><soap:fault name="{name}" use="literal"/></fault>' for name in FAULTS
    )
    return f"""<operation name="{operation}"><soap:operation style="document"/>
        <input><soap:body use="literal"/>
            <soap:header message="tns:{HEADER}" part="header" use="literal"/></input>
        <output><soap:body use="literal"/></output>{faults}</operation>"""
