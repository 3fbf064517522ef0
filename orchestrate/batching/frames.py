"""The header, separator and footer of a fold, and the XML namespaces that they put records in."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from msgspec.structs import replace

from orchestrate import lazy
from orchestrate.batching.batch import Frame
from orchestrate.batching.bodies import parsed
from orchestrate.data import Document, declared_encoding, with_namespaces
from orchestrate.data.convert import to_markups
from orchestrate.errors import FlowError
from orchestrate.expressions import Scope, TextTemplate

_DEFAULTS = {
    "xml": (b"<Batch>", b"", b"</Batch>"),
    "json": (b"[", b",", b"]"),
    "jsonl": (b"", b"\n", b"\n"),
    "csv": (b"", b"\n", b"\n"),
    "text": (b"", b"\n", b"\n"),
}


class FrameTemplates(Protocol):
    header: TextTemplate | None
    separator: TextTemplate | None
    footer: TextTemplate | None


def templates_of(parts: FrameTemplates) -> list[TextTemplate]:
    return [part for part in (parts.header, parts.separator, parts.footer) if part is not None]


def varies(parts: FrameTemplates) -> bool:
    return not all(template.usage.is_constant for template in templates_of(parts))


def has_lines(parts: FrameTemplates, format: str) -> bool:
    """Whether each record is a line, and so are the header and the footer."""
    return format in ("csv", "jsonl", "text") and parts.separator is None


def markup_format(format: str) -> str:
    """The format of one record in a body of this format."""
    return "json" if format == "jsonl" else format


def default_frame(parts: FrameTemplates, format: str) -> Frame:
    header, separator, footer = _DEFAULTS[format]
    own_wrapper = parts.header is not None and format in ("xml", "json")
    if own_wrapper or (format == "text" and parts.separator is not None):
        footer = b""
    return Frame(format, header, separator, footer)


def rendered(frame: Frame, parts: FrameTemplates, scope: Scope) -> Frame:
    """The frame with each part that was given rendered in place of its default."""
    frame = _filled(frame, parts, lambda template: template.render(scope, markup_format(frame.format)))
    encoding = declared_encoding(frame.header) or "UTF-8"
    if parts.header is not None and encoding.upper() not in ("UTF-8", "UTF8"):
        cause = f'the header declares {encoding}, but a body is always UTF-8. Write encoding="UTF-8".'
        raise FlowError(cause, parts.header.place)
    return frame


def outlined(frame: Frame, parts: FrameTemplates) -> Frame:
    """The frame as far as it can be known without any batch."""
    return _filled(frame, parts, lambda template: template.skeleton(markup_format(frame.format)))


def _filled(frame: Frame, parts: FrameTemplates, text_of: Callable[[TextTemplate], str]) -> Frame:
    header, separator, footer = frame.header, frame.separator, frame.footer
    lines = has_lines(parts, frame.format)
    if parts.header is not None:
        header = text_of(parts.header).encode()
        header = _line(header) if lines else declaring(header, frame.namespaces)
    if parts.separator is not None:
        separator = text_of(parts.separator).encode()
    if parts.footer is not None:
        footer = text_of(parts.footer).encode()
        footer = b"\n" + _line(footer.lstrip(b"\r\n")) if lines else footer
    return replace(frame, header=header, separator=separator, footer=footer)


def _line(text: bytes) -> bytes:
    return text if not text or text.endswith(b"\n") else text + b"\n"


Bindings = dict[str, str]  # By prefix. The default namespace has the empty prefix.

_PROBE = "orchestrate-probe"
_PROLOG = lazy.pattern(rb"(?:\s|<!--.*?-->|<\?.*?\?>)*+", re.DOTALL)


def declaring(header: bytes, namespaces: tuple[tuple[str, str], ...]) -> bytes:
    """A header that declares the records' prefixes. Their default namespace would rename its elements."""
    if not namespaces:
        return header
    start = prolog.end() if (prolog := _PROLOG.match(header)) else 0
    return header[:start] + with_namespaces(header[start:], {p: uri for p, uri in namespaces if p})


def bound_inside(frame: Frame) -> Bindings | None:
    """The namespaces in force where the records go; None if records would not be elements there."""
    try:
        probe = next(parsed(frame.around([f"<{_PROBE}/>".encode()])).iter(f"{{*}}{_PROBE}"), None)
    except SyntaxError:
        return None
    return None if probe is None else {"": ""} | {prefix or "": uri for prefix, uri in probe.nsmap.items()}


def lacking(inherited: Mapping[str, str], bound: Bindings | None) -> Bindings:
    """What a record must declare for itself under a parent that binds `bound`."""
    return {prefix: uri for prefix, uri in {"": "", **inherited}.items() if (bound or {}).get(prefix) != uri}


def fragments_of(values: list[Any], format: str, bound: Bindings | None) -> list[bytes]:
    """Values as parts of a fold. An XML document does not fall into the default namespace around it."""
    fragments = to_markups(values, format)
    if format != "xml" or not (declared := lacking({}, bound)):
        return fragments
    return [
        with_namespaces(markup, declared) if isinstance(value, Document) and value.format == "xml" else markup
        for value, markup in zip(values, fragments, strict=True)
    ]
