"""Functions that select from, rewrite and convert XML. Each gives a new document."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import Any

from lxml import etree

from orchestrate.data import (
    WELL_KNOWN,
    Document,
    Field,
    bindings,
    matches,
    read_field,
    select,
    serialised,
    xpath,
)
from orchestrate.data.soap import FAULTS, NAMESPACES, payload_in
from orchestrate.errors import InputError, MissingValue
from orchestrate.expressions.escaping import UTF8_DECLARATION, without_declaration
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_document


def _document(root: Any) -> Document:
    return Document(serialised(root), "xml")


def _copy_and_matches(scope: Scope, document: Document, path: str) -> tuple[Any, list[Any]]:
    root = deepcopy(document.tree)
    found = select(root, path, bindings(root, scope.namespaces))
    return root, [match for match in found if etree.iselement(match)]


def fragments(scope: Scope, document: Document, path: str) -> list[Document]:
    return [
        found
        for found in xpath(document, path, scope.namespaces, elements=True)
        if isinstance(found, Document)
    ]


@function("Xml.fragmentAtXPath(path: XPath)", "Xml.fragmentAtXpath(path: XPath)")
def fragment_at(scope: Scope, document: Document, path: str) -> Document:
    """The first element at the path, as a document of its own."""
    for fragment in fragments(scope, document, path):
        return fragment
    raise MissingValue(f"no element matches {path}.")


@function("Xml.countItemsAtXPath(path: XPath)")
def count_at(scope: Scope, document: Document, path: str) -> int:
    """How many nodes match the path."""
    return len(matches(document, path, scope.namespaces))


define(
    "Xml.exists(path: XPath)",
    "Whether anything matches the path.",
    lambda scope, *at: count_at(scope, *at) > 0,
)


@function("Xml.localNameAtXPath(path: XPath)", "Xml.localNameAtXpath(path: XPath)")
def local_name_at(scope: Scope, document: Document, path: str) -> str:
    """The name, less its prefix, of the first element or attribute at the path; "" if there is none."""
    return "".join(xpath(document, f"local-name(({path})[1])", scope.namespaces))


@function("Xml.assertValid()", "Xml.assertValue()", "Json.assertValid()")
def assert_valid(document: Document) -> Document:
    """The document itself, or an error if it is not well-formed."""
    _ = document.tree
    return document


@function("Xml.isValid()", "Json.isValid()")
def is_valid(document: Document) -> bool:
    """Whether it is well-formed."""
    try:
        assert_valid(document)
    except InputError:
        return False
    return True


def _without_layout(document: Document) -> Any:
    root = deepcopy(document.tree)
    for parent in root.iter("*"):
        between = [parent.text, *(child.tail for child in parent)]
        if len(parent) and not "".join(filter(None, between)).strip():
            parent.text = None
            for child in parent:
                child.tail = None
    return root


@function("Xml.beautifyXML(indent: Whole)")
def beautify(document: Document, indent: int) -> Document:
    """With each element on its own line, indented by so many spaces a level."""
    if not 0 <= indent <= 100:
        raise ValueError("the indent must be from 0 to 100")
    etree.indent(root := _without_layout(document), " " * indent)
    return _document(root)


define(
    "Xml.removeWhitespace()", "Without white space between elements.", lambda d: _document(_without_layout(d))
)
define("Xml.removeDtdDeclaration()", "Its root element alone.", lambda document: _document(document.tree))
define(
    "Xml.removeXmlDeclaration()",
    "Without <?xml ...?>.",
    lambda d: Document(without_declaration(d.text), "xml"),
)


@function("Xml.canonicalize(withComments: Boolean)")
def canonicalize(document: Document, with_comments: bool) -> Document:
    """In the inclusive canonical form of XML 1.0."""
    return Document(etree.tostring(document.tree, method="c14n", with_comments=with_comments), "xml")


def _wrapped(namespace: str, document: Document) -> Document:
    body = f"<env:Body>{without_declaration(document.text)}</env:Body>"
    return Document(f'<env:Envelope xmlns:env="{namespace}">{body}</env:Envelope>', "xml")


for _version, _namespace in NAMESPACES.items():
    define(
        f"Xml.wrapSoapV{_version.replace('.', '')}()",
        f"In a SOAP {_version} envelope.",
        partial(_wrapped, _namespace),
    )


def _payload(document: Document) -> Any:
    if (payload := payload_in(document.tree)) is None:
        raise MissingValue("the SOAP body is empty.")
    return payload


define(
    "Xml.unwrapSoap()",
    "The content of its SOAP body; itself if it has none.",
    lambda d: _document(_payload(d)),
)


@function("Data.isSoapFault()")
def is_fault(document: Document) -> bool:
    """Whether it is XML that holds a SOAP fault."""
    try:
        tag = _payload(as_document(document, "xml")).tag
    except InputError:
        return False
    return tag in FAULTS


@function("Xml.isWorkdayInvalidReference()")
def is_invalid_reference(document: Document) -> bool:
    """Whether it is Workday's answer for a reference that does not exist."""
    return bool(document.tree.tag == f"{{{WELL_KNOWN['wd']}}}Invalid_Reference_ID_Response")


@function("Xml.soapFaultCode()")
def fault_code(document: Document) -> str:
    """The code of its SOAP fault."""
    if not is_fault(document):
        raise MissingValue("the document holds no SOAP fault.")
    fault = _payload(document)
    return str(fault.findtext("{*}faultcode") or fault.findtext("{*}Code/{*}Value") or "").strip()


@function("Xml.removeFragments(path: XPath)", "Xml.replaceFragments(path: XPath, replacement: Xml)")
def replace_fragments(
    scope: Scope, document: Document, path: str, replacement: Document | None = None
) -> Document:
    """With each element at the path removed, or replaced."""
    root, found = _copy_and_matches(scope, document, path)
    for element in found:
        if (parent := element.getparent()) is None:
            return replacement or Document(b"", "xml")
        new = etree.Element("_removed") if replacement is None else deepcopy(replacement.tree)
        new.tail = element.tail
        parent.replace(element, new)
    etree.strip_elements(root, "_removed", with_tail=False)
    return _document(root)


@function(
    "Xml.removeAttributes(path: XPath)",
    "Xml.replaceAttributes(path: XPath, name: String, value: String)",
    "Xml.replaceAttributes(path: XPath, name: String, prefix: String, value: String)",
)
def replace_attributes(scope: Scope, document: Document, path: str, *new: str) -> Document:
    """With each attribute at the path removed, or replaced by one with this name and value."""
    if not (last := re.search(r"@(?:([\w.-]+):)?([\w.*-]+)$", re.sub(r"\[[^\[\]]*\]$", "", path))):
        raise ValueError(f"{path} does not end in an attribute, as //Worker/@id does")
    root, owners = _copy_and_matches(scope, document, f"{path}/..")
    known = bindings(root, scope.namespaces)
    if len(new) == 3 and new[1] not in known:
        raise ValueError(f'the prefix "{new[1]}" is not declared')
    old = f"{{{known.get(last[1])}}}{last[2]}" if last[1] else last[2]
    for owner in owners:
        for name in [name for name in owner.attrib if old in ("*", name)]:
            del owner.attrib[name]
        if new:
            owner.set(f"{{{known[new[1]]}}}{new[0]}" if len(new) == 3 else new[0], new[-1])
    return _document(root)


def _renamed(
    element: Any, uri_for: Callable[[str], str], prefix_for: Callable[[str | None], str | None]
) -> Any:
    """A copy in which each namespace and each prefix is exchanged for another."""

    def name(old: str) -> str:
        uri, _, local = old.lstrip("{").rpartition("}")
        uri = uri and (uri if uri.endswith("/XML/1998/namespace") else uri_for(uri))
        return f"{{{uri}}}{local}" if uri else local

    def copy(old: Any, make: Callable[..., Any]) -> Any:
        declared = {prefix_for(prefix): uri_for(uri) for prefix, uri in old.nsmap.items() if uri_for(uri)}
        new = make(name(old.tag), {name(key): value for key, value in old.items()}, declared)
        new.text, new.tail = old.text, old.tail
        for child in old:
            if isinstance(child.tag, str):
                copy(child, partial(etree.SubElement, new))
            else:
                new.append(deepcopy(child))
        return new

    return _document(copy(element, etree.Element))


@function("Xml.excludeAllNamespaces()", "Xml.replaceAllNamespaces(namespace: String, prefix: String)")
def replace_all_namespaces(document: Document, namespace: str = "", prefix: str = "") -> Any:
    """With every namespace removed, or replaced by this one."""
    return _renamed(document.tree, lambda _: namespace, lambda _: prefix or None)


@function("Xml.replaceNamespace(old: String, new: String)")
def replace_namespace(document: Document, old: str, new: str) -> Any:
    """With one namespace replaced by another."""
    return _renamed(document.tree, lambda uri: new if uri == old else uri, lambda prefix: prefix)


@function("Xml.replaceNamespacePrefix(old: String, new: String)")
def replace_prefix(document: Document, old: str, new: str) -> Any:
    """With one prefix replaced by another."""
    return _renamed(document.tree, str, lambda prefix: (new or None) if (prefix or "") == old else prefix)


def gathered(
    found: Iterable[Document], header: str, footer: str, separator: str = "", declared: bool = False
) -> Document:
    body = separator.join(fragment.text for fragment in found)
    return Document(UTF8_DECLARATION * declared + header + body + footer, "xml")


@function(
    "Xml.distinct(path: XPath, key: XPath, header: String, footer: String, separator: String, "
    "declaration: Boolean)"
)
def distinct(scope: Scope, document: Document, path: str, key: str, *frame: Any) -> Document:
    """The first element at the path for each value of the key, between a header and a footer."""
    firsts: dict[Any, Document] = {}
    for fragment in fragments(scope, document, path):
        firsts.setdefault(read_field(fragment, Field.xpath(key), scope.namespaces), fragment)
    return gathered(firsts.values(), *frame)


@function(
    "Xml.filterWhereElementAbsent(path: XPath, element: XPath, separator?: String, declaration?: Boolean)"
)
def where_absent(scope: Scope, document: Document, path: str, element: str, *frame: Any) -> Document:
    """The elements at the path that lack the other element, under a copy of the root's tag."""
    kept = [found for found in fragments(scope, document, path) if not count_at(scope, found, element)]
    shell = etree.Element(document.tree.tag, document.tree.attrib, document.tree.nsmap)
    shell.text = ""
    header, mark, name = serialised(shell).decode().rpartition("</")
    return gathered(kept, header, mark + name, *frame)


def with_texts(document: Document, change: Callable[[str], str]) -> Document:
    root = deepcopy(document.tree)
    for element in root.iter("*"):
        element.attrib.update({name: change(value) for name, value in element.items()})
        for side in ("text", "tail"):
            if (text := getattr(element, side)) and not text.isspace():
                setattr(element, side, change(text))
    return _document(root)
