"""Parsing XML safely, and reading elements."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, TypeAlias

from lxml import etree

from orchestrate import lazy
from orchestrate.data import limits, streams
from orchestrate.data.row import missing_field
from orchestrate.errors import EvaluationError, InputError, Place

Element: TypeAlias = etree._Element
# Never add collect_ids=False: it makes libxml2 load an external DTD, whatever load_dtd says.
SAFE: dict[str, Any] = {
    "resolve_entities": "internal",
    "load_dtd": False,
    "no_network": True,
}
# This lifts the limit of 10 MB on one text, and that on nesting, which `_refuse_deep` then keeps.
# Before libxml2 2.11 it would also let entities multiply.
_LONG_TEXTS: dict[str, Any] = {**SAFE, "huge_tree": etree.LIBXML_VERSION >= (2, 11)}
_LONGEST_PLAIN_TEXT = 10_000_000
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"}
)
NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"
_START_TAG = lazy.pattern(rb"""(<[^\s/>]+)(?:[^>"']|"[^"]*"|'[^']*')*+""")
ATTRIBUTE = lazy.pattern(rb"""([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")


class _Parsers(threading.local):
    """Making a parser costs a third of parsing one record, and no two threads can share one."""

    def __init__(self) -> None:
        self.building = etree.XMLParser(**SAFE)
        self.checking = etree.XMLParser(target=_NoTree(), **SAFE)  # type: ignore[call-overload]


class _NoTree:
    def close(self) -> None:
        """A parser target with no other method checks the bytes and builds nothing."""


_PARSERS = _Parsers()


def is_well_formed(utf8: bytes) -> bool:
    """In half the time of building a tree. A mere warning counts against it."""
    checker = _PARSERS.checking
    try:
        etree.fromstring(utf8, checker)
    except etree.XMLSyntaxError:
        return False
    return not checker.error_log


def parse_xml(utf8: bytes, name: str = "the XML document") -> Element:
    is_long = len(utf8) >= _LONGEST_PLAIN_TEXT
    parser = etree.XMLParser(**_LONG_TEXTS) if is_long else _PARSERS.building
    try:
        root: Element = etree.fromstring(utf8, parser)
    except etree.XMLSyntaxError as error:
        streams.decoded(utf8, name)
        raise malformed(error, name) from None
    if is_long:
        _refuse_deep([root], name)
    return root


@lru_cache(maxsize=64)
def _first_too_deep(axis: str, depth: int) -> etree.XPath:
    return etree.XPath(f"({axis}::*{'/*' * (limits.MAX_DEPTH + 1 - depth)})[1]")


def _refuse_deep(branch: list[Element], name: str) -> None:
    """Check the nesting of all that was parsed since this was the last branch."""
    elements = [each for each in branch if isinstance(each.tag, str)]
    places = [(each, "following-sibling", depth) for depth, each in enumerate(elements, 1)]
    for element, axis, depth in (*places, (elements[-1], "self", len(elements))):
        for found in _first_too_deep(axis, depth)(element):
            raise InputError(limits.TOO_DEEP, Place(name, line_of(found)), code="limit")


def growing_tree(blocks: Iterable[bytes], name: str) -> Iterator[tuple[Element, int, bool]]:
    """The root after each block that adds a node, with the bytes parsed so far and whether that is all.

    Only the last child at each level may be unfinished. The caller deletes what it is done with.
    """
    remaining, head, root_tag = iter(blocks), [], None
    try:
        scout = etree.XMLPullParser(events=["start"], **_LONG_TEXTS)
        for block in remaining:
            head.append(block)
            scout.feed(block)
            if root_tag := next((local_name(root.tag) for _, root in scout.read_events()), None):
                break
            if sum(map(len, head)) > limits.MAX_RECORD_BYTES:
                raise limits.record_too_large(Place(name, 1))
        if not any(map(bytes.strip, head)):
            raise InputError("it is empty, where XML was expected.", name)
        parser = etree.XMLPullParser(events=["start"], tag=f"{{*}}{root_tag}", **_LONG_TEXTS)
        root, size, stuck_since = None, 0, 0
        branch: list[Element] = []
        for block in chain(head, remaining):
            parser.feed(block)
            size += len(block)
            started = [element for _, element in parser.read_events()]
            root = next(iter(started), None) if root is None else root
            if root is not None:
                _raise_first_error(parser)
                if last_branch(root) != branch:
                    _refuse_deep(branch or [root], name)
                    branch, stuck_since = last_branch(root), size
                    yield root, size, False
                elif size - stuck_since > limits.MAX_RECORD_BYTES:
                    hint = " Is a comment never closed?"
                    raise limits.record_too_large(Place(name, line_of(branch[-1])), hint)
        root = parser.close()
        _refuse_deep(branch or [root], name)
        yield root, size, True
    except etree.XMLSyntaxError as error:
        raise malformed(error, name) from None


def last_branch(root: Element) -> list[Element]:
    """The root, its last child, and so on: all that may still be open in a growing tree."""
    branch = [root]
    while (last := next(branch[-1].iterchildren(reversed=True), None)) is not None:
        branch.append(last)
    return branch


def _raise_first_error(parser: Any) -> None:
    """lxml parses on past an undeclared prefix or entity, and would complain only at the end."""
    for entry in parser.feed_error_log.filter_from_errors():
        raise etree.XMLSyntaxError(entry.message, entry.type, entry.line, entry.column)


def malformed(error: etree.XMLSyntaxError, name: str) -> InputError:
    cause = re.sub(r",? (use|try|see) (XML_PARSE_HUGE|xmlCtxt).*|\s*, line \d+, column \d+$", "", error.msg)
    cause = cause.strip().rstrip(".")
    if "Excessive depth" in cause:
        cause = limits.TOO_DEEP
    elif "Premature end" in cause:
        cause = f"the XML ends too early ({cause}). Is the file cut short?"
    elif "encoding" in cause:
        cause = "this is not UTF-8 text. State the file's encoding, or save it as UTF-8."
    elif "Entity" in cause and "not defined" in cause:
        cause = f"{cause}. External entities and DTDs are never read; write the character itself."
    elif "limit" in cause or "amplification" in cause:
        cause = f"past a limit of the XML parser, as with entities that multiply: {cause}."
    else:
        cause = f"this is not well-formed XML: {cause}."
    return InputError(cause, Place(name, max(error.position[0], 1), error.position[1]))


def local_name(tag: Any) -> str:
    return str(tag).rpartition("}")[2]


def legal_tag(name: str) -> str:
    return re.sub(r"^(?![^\W\d])|[^\w.-]", "_", name)


def written_name(element: Element) -> str:
    return f"{element.prefix}:{local_name(element.tag)}" if element.prefix else local_name(element.tag)


def in_scope(element: Element) -> dict[str, str]:
    """The namespaces by prefix. The default namespace has the prefix ""."""
    return {prefix or "": uri for prefix, uri in element.nsmap.items() if uri}


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def declarations(namespaces: Mapping[str, str]) -> str:
    return "".join(f" xmlns{':' * bool(prefix)}{prefix}={quoted(uri)}" for prefix, uri in namespaces.items())


def start_tags(ancestors: list[Element]) -> list[str]:
    """The start tags of nested elements, outermost first, on one line."""
    tags, outer = [], {"": ""}
    for element in ancestors:
        scope = {"": ""} | in_scope(element)
        prefixes = {uri: f"{prefix}:" for prefix, uri in scope.items() if prefix}
        declared_here = {prefix: uri for prefix, uri in scope.items() if outer.get(prefix) != uri}
        tag = written_name(element) + declarations(declared_here)
        for name, value in element.items():
            uri = etree.QName(name).namespace
            tag += f" {prefixes.get(uri, 'xml:') if uri else ''}{local_name(name)}={quoted(value)}"
        tags.append(f"<{tag}>")
        outer = scope
    return tags


def end_tags(openings: Sequence[bytes]) -> bytes:
    """What closes these pieces of markup, each of which starts with a tag that it leaves open."""
    return b"".join(
        b"</%b>" % re.split(rb"[\s>]", opening[1:], maxsplit=1)[0] for opening in reversed(openings)
    )


def is_nil(element: Element) -> bool:
    return element.get(NIL) in ("true", "1")


def with_namespaces(fragment: bytes, namespaces: Mapping[str, str]) -> bytes:
    """An element's markup, declaring each of these prefixes that its start tag does not."""
    tag = _START_TAG.match(fragment)
    if not tag or not namespaces:
        return fragment
    if b"xmlns" in tag[0]:
        own = [name.decode() for name, _ in ATTRIBUTE.findall(tag[0], tag.end(1))]
        namespaces = {p: uri for p, uri in namespaces.items() if f"xmlns:{p}".rstrip(":") not in own}
    return tag[1] + _declared(*namespaces.items()) + fragment[tag.end(1) :]


@lru_cache(maxsize=64)
def _declared(*bindings: tuple[str, str]) -> bytes:
    return declarations(dict(bindings)).encode()


def serialised(element: Element) -> bytes:
    return etree.tostring(element, encoding="utf-8", with_tail=False)


def leaf_text(element: Element) -> str | None:
    """The text of an element, or None if it has child elements."""
    if not len(element):
        return element.text or ""
    if any(isinstance(child.tag, str) for child in element):
        return None
    return (element.text or "") + "".join(comment.tail or "" for comment in element)


def named_child(element: Element, name: str) -> Element | str:
    """The one child with this local name, or else the attribute. "@name" is always the attribute."""
    children = list(element.iterchildren("{*}" + name)) if name != "*" else []
    if len(children) > 1:
        fix = "Read one of them with an XPath, or loop over them."
        raise EvaluationError(f'the field "{name}" occurs {len(children)} times. {fix}')
    if children:
        return children[0]
    attributes = {local_name(key): value for key, value in element.items()} | dict(element.items())
    if name.removeprefix("@") in attributes:
        return attributes[name.removeprefix("@")]
    tags = [child.tag for child in element.iterchildren("*")]
    raise missing_field(name, map(local_name, (*tags, *element.keys())))


def line_of(element: Element) -> int:
    """Past line 65,535 libxml2 gives the line on which the nearest text ends, so count back from that."""
    line = element.sourceline or 0
    if line < 65535:
        return line
    while element.text is None and len(element):
        element = element[0]
    return max(65535, line - (element.text or element.tail or "").count("\n"))


_REFERENCE = lazy.pattern(r"&(?:#x([0-9a-fA-F]+)|#0*([0-9]+)|(lt|gt|quot|apos|amp));")
_ENTITIES = {"lt": "<", "gt": ">", "quot": '"', "apos": "'", "amp": "&"}  # In an order to replace them in.


def unescaped(text: str) -> str:
    """With XML's own entities and character references replaced by their characters."""
    if "&#" in text:
        return _REFERENCE.sub(_character, text)
    for name, character in _ENTITIES.items() if "&" in text else ():
        text = text.replace(f"&{name};", character)
    return text


def _character(reference: re.Match[str]) -> str:
    in_hex, in_decimal, name = reference.groups()
    return _ENTITIES[name] if name else chr(int(in_hex, 16) if in_hex else int(in_decimal))
