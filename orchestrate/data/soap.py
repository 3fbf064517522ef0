"""How a SOAP message is told from other XML, and where its payload is."""

from orchestrate.data.xml_tree import Element

NAMESPACES = {
    "1.1": "http://schemas.xmlsoap.org/soap/envelope/",
    "1.2": "http://www.w3.org/2003/05/soap-envelope",
}
ENVELOPES = {f"{{{namespace}}}Envelope": version for version, namespace in NAMESPACES.items()}
FAULTS = {f"{{{namespace}}}Fault" for namespace in NAMESPACES.values()}


def payload_in(root: Element) -> Element | None:
    """The first child of an envelope's Body. A bare payload is its own."""
    if root.tag not in ENVELOPES:
        return root
    return next((child for body in root.iterchildren("{*}Body") for child in body.iterchildren("*")), None)
