"""The XML format."""

from __future__ import annotations

import re
from collections.abc import Iterable

from orchestrate.data.convert import to_markup
from orchestrate.data.document import Document, Format, ItemsPath
from orchestrate.data.records import explained
from orchestrate.data.source import Layout, Rejected, Source
from orchestrate.data.xml_tree import with_namespaces


class XmlFormat(Format):
    name, media_types = "xml", ("application/xml", "text/xml")
    extensions = (".xml", ".xsd", ".wsdl", ".xsl", ".xslt")

    def read(self, document: Document, items: ItemsPath) -> Source:
        from orchestrate.data.xml.source import XmlSource

        return XmlSource(document, items.path, items.namespaces)

    def write_rejects(self, layout: Layout, rejects: Iterable[Rejected]) -> Document:
        wrappers = layout.wrappers or (() if layout.items_path else ("<Batch>",))
        lines = ["".join(wrappers).encode()]
        for record, line, reason in rejects:
            markup = to_markup(record, "xml")
            lines.append(f"<!-- {re.sub('-(?=-)', '- ', explained(line, reason))} -->".encode())
            lines.append(with_namespaces(markup, {"": ""}) if "" in layout.namespaces else markup)
        lines.append("".join(f"</{re.split('[ >]', tag[1:])[0]}>" for tag in reversed(wrappers)).encode())
        return Document(b"\n".join(lines) + b"\n", "xml")
