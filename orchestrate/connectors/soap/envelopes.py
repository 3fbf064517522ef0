"""SOAP envelopes: put on by bytes, so that a folded payload leaves exactly as it was checked."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from xml.parsers import expat

from lxml import etree

from orchestrate import lazy
from orchestrate.batching import parsed
from orchestrate.data import Document, Element, local_name, parse_xml, serialised
from orchestrate.data.soap import ENVELOPES, FAULTS, NAMESPACES, payload_in
from orchestrate.errors import InputError
from orchestrate.expressions.escaping import XML_DECLARATION, XmlText

XML_TYPE = "text/xml; charset=utf-8"
_OASIS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
WSSE = f"{_OASIS}-wssecurity-secext-1.0.xsd"
_USUAL_OPENING, _SMALL = 2000, 20_000  # Bytes.
_START_TAG = lazy.pattern(rb"""<([^\s/>]+)(?:[^>"']|"[^"]*"|'[^']*')*?(/?)>""")
_PLAIN_VALUE = lazy.pattern(rb'(\s(?!xmlns)[\w.-]+=")([^"]*)')


class SchemaMember(NamedTuple):
    """An element that another may hold."""

    name: str
    repeats: bool
    is_text: bool
    members: tuple[SchemaMember, ...] = ()


class SoapCall(NamedTuple):
    """How to call one operation."""

    version: str = "1.1"
    action: str = ""
    element: str = ""  # The payload's root, as {namespace}name.
    header: bytes = b""  # SOAP header entries.
    one_way: bool = False  # The WSDL promises no reply.
    members: tuple[SchemaMember, ...] = ()  # Of the payload's root, two levels deep, if a schema gives them.

    def http_headers(self) -> dict[str, str]:
        if self.version == "1.1":
            return {"Content-Type": XML_TYPE, "SOAPAction": f'"{self.action}"'}
        action = f'; action="{self.action}"' if self.action else ""
        return {"Content-Type": f"application/soap+xml; charset=utf-8{action}"}


@dataclass
class Opening:
    """What a body's first tags say. Everything is empty if it is not XML."""

    version: str = ""  # Of SOAP, if it is an envelope.
    element: str = ""  # The payload's root, as {namespace}name.
    attributes: dict[str, str] = field(default_factory=dict)
    offsets: dict[str, int] = field(default_factory=dict)  # Of an envelope's Header and Body.
    has_security: bool = False


class _SeenEnough(Exception):
    pass


def opening_of(body: bytes) -> Opening:
    """Read as far as the payload's start tag. The result is shared, so do not change it."""
    if body[:1] in b"{[":
        return _NOT_XML
    return _recent_opening(body) if len(body) < _SMALL else _usual_opening(body)


def root_pattern(body: bytes) -> re.Pattern[bytes] | None:
    """Matches what opens as this bare payload does, whatever its root's unprefixed attributes hold."""
    declaration = XML_DECLARATION.match(body)
    root = _START_TAG.search(body, declaration.end() if declaration else 0, _USUAL_OPENING)
    if not (root and root[1][:1].isalpha()) or opening_of(body).version:
        return None
    pieces = _PLAIN_VALUE.split(body[: root.end()])
    return re.compile(b"".join(b'[^"]*' if at % 3 == 2 else re.escape(it) for at, it in enumerate(pieces)))


def _usual_opening(body: bytes) -> Opening:
    # A step's messages mostly start alike. Where that start ends is only a guess, which the parser checks.
    after = max(body.find(b"Body>", 0, _USUAL_OPENING) + 5, body.find(b"?>", 0, 100) + 2)
    opening = _remembered_opening(body[: body.find(b">", after, _USUAL_OPENING) + 1])
    if opening.element:
        return opening
    return _remembered_opening(body) if len(body) <= _USUAL_OPENING else _opening(body)


def _opening(body: bytes) -> Opening:
    """Unlike lxml, expat tells the byte offset of a tag."""
    opening = Opening()
    parser = expat.ParserCreate(namespace_separator="}")
    open_tags: list[str] = []

    def qualified(name: str) -> str:
        return f"{{{name}" if "}" in name else name

    def start(name: str, attributes: dict[str, str]) -> None:
        tag = qualified(name)
        if not open_tags and tag in ENVELOPES:
            opening.version = ENVELOPES[tag]
        elif not open_tags or open_tags[1:] == ["Body"]:
            opening.element = tag
            opening.attributes = {qualified(key): value for key, value in attributes.items()}
            raise _SeenEnough
        elif len(open_tags) == 1:
            opening.offsets[local_name(tag)] = parser.CurrentByteIndex
        opening.has_security |= tag == f"{{{WSSE}}}Security"
        open_tags.append(local_name(tag))

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_tags.pop()
    with suppress(_SeenEnough, expat.ExpatError, ValueError, LookupError):
        parser.Parse(body.lstrip() if re.match(rb"\s+<\?xml", body) else body, True)
    return opening


_NOT_XML, _remembered_opening = Opening(), lru_cache(maxsize=256)(_opening)
_recent_opening = lru_cache(maxsize=64)(_usual_opening)  # A message is asked about many times.


def parse(content: bytes) -> Element:
    """Without comments and processing instructions, so that every child is an element."""
    root = parse_xml(Document(content.lstrip(), "xml").utf8, "the SOAP message")
    etree.strip_tags(root, etree.Comment, etree.ProcessingInstruction)
    return root


def payload_of(message: bytes) -> Element | None:
    return payload_in(parse(message))


def own_payload(body: bytes) -> Element | None:
    """Give the payload of a request of ours. A reply's limits do not hold: an attachment is one long text."""
    return payload_in(parsed(bare(body).lstrip()))


def unwrapped(message: bytes) -> bytes | None:
    """The markup of an envelope's payload; None if it is no envelope, or an empty one."""
    payload = payload_of(message) if opening_of(message).version else None
    return None if payload is None else serialised(payload)


def bare(xml: bytes) -> bytes:
    """UTF-8 markup that can stand inside an element: no byte order mark and no XML declaration."""
    if xml[:1] == b"<" and xml[1:2].isalpha():
        return xml
    return XML_DECLARATION.sub(b"", Document(xml, "xml").utf8, count=1)


def escaped(text: str) -> str:
    return XmlText().escape(text)


def username_token(username: str, password: str) -> bytes:
    return (
        f'<wsse:Security xmlns:wsse="{WSSE}"><wsse:UsernameToken>'
        f"<wsse:Username>{escaped(username)}</wsse:Username>"
        f'<wsse:Password Type="{_OASIS}-username-token-profile-1.0#PasswordText">'
        f"{escaped(password)}</wsse:Password></wsse:UsernameToken></wsse:Security>"
    ).encode()


def enveloped(body: bytes, call: SoapCall, security: bytes = b"") -> bytes:
    """A payload in a new envelope, or an envelope with these header entries added."""
    markup = bare(body)
    opening = opening_of(markup)
    entries = (b"" if opening.has_security else security) + call.header
    namespace = NAMESPACES[opening.version or call.version].encode()
    if not opening.version:
        header = b"<env:Header>%b</env:Header>" % entries if entries else b""
        envelope = b'<env:Envelope xmlns:env="%b">%b<env:Body>%b</env:Body></env:Envelope>'
        return envelope % (namespace, header, markup)
    if not entries:
        return body
    if "Header" in opening.offsets and (tag := _START_TAG.match(markup, opening.offsets["Header"])):
        closing = b"</%b>" % tag[1] if tag[2] else b""
        return b"%b>%b%b%b" % (markup[: tag.start(2)], entries, closing, markup[tag.end() :])
    if (at := opening.offsets.get("Body")) is None:
        raise InputError("the SOAP envelope has no Body. Put the payload inside one.")
    return b'%b<env:Header xmlns:env="%b">%b</env:Header>%b' % (markup[:at], namespace, entries, markup[at:])


class Fault(NamedTuple):
    code: str  # Without prefixes; SOAP 1.2 subcodes follow after dots: "Client.validationError".
    message: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        more = [detail for detail in self.details if detail not in self.message]
        return f"{self.code}: {' | '.join([self.message, *more])}"


def fault_in(body: bytes) -> Fault | None:
    if opening_of(body).element not in FAULTS:
        return None
    try:
        fault = payload_of(body)
    except InputError:
        return None
    assert fault is not None
    codes = fault.findall("{*}faultcode") or fault.findall("{*}Code//{*}Value")
    message = fault.findtext("{*}faultstring") or fault.findtext("{*}Reason/{*}Text") or ""
    details = [*fault.iterchildren("{*}detail", "{*}Detail")]
    listed = [error for detail in details for error in detail.iterfind("*/*")]
    holders = listed if len({error.tag for error in listed}) == 1 else details  # A list of errors, or one.
    code = ".".join((code.text or "").strip().rpartition(":")[2] for code in codes)
    return Fault(code, message.strip(), tuple(filter(None, (_words_in(each, message) for each in holders))))


def _words_in(element: Element, message: str) -> str:
    """Join the element's texts, each once, less any sentence that the fault's message has said."""
    texts = [text.strip() for text in element.itertext()]
    texts = [text for text in texts if " " not in text or text not in message]
    return " ".join(dict.fromkeys(filter(None, texts)))
