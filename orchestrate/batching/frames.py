"""The header, separator and footer of a fold, and the XML namespaces that they put records in."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import repeat
from typing import Any, Protocol

from orchestrate import lazy
from orchestrate.batching.batch import Frame
from orchestrate.batching.bodies import parsed
from orchestrate.data import Document, declared_encoding, with_namespaces
from orchestrate.data.convert import to_markups
from orchestrate.errors import FlowError
from orchestrate.expressions import Scope, TextTemplate
from orchestrate.expressions.passes import Passes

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
    format = markup_format(frame.format)
    [frame] = _filled(frame, parts, lambda template: [template.render(scope, format).encode()])
    _check_encoding(frame.header, parts)
    return frame


def rendered_for_each(frame: Frame, parts: FrameTemplates, batches: Passes) -> list[Frame] | None:
    """As `rendered`, for many batches at once. None if one of them fails."""
    format = markup_format(frame.format)
    columns = {
        id(each): batches.checked(each.render_columns(batches, format)) for each in templates_of(parts)
    }
    if batches.alone:
        return None
    frames = _filled(frame, parts, lambda template: columns[id(template)])
    for header in (each.header for each in frames if b"<?" in each.header):
        _check_encoding(header, parts)
    return frames


def _check_encoding(header: bytes, parts: FrameTemplates) -> None:
    encoding = declared_encoding(header) or "UTF-8"
    if parts.header is not None and encoding.upper() not in ("UTF-8", "UTF8"):
        cause = f'the header declares {encoding}, but a body is always UTF-8. Write encoding="UTF-8".'
        raise FlowError(cause, parts.header.place)


def outlined(frame: Frame, parts: FrameTemplates) -> Frame:
    """The frame as far as it can be known without any batch."""
    format = markup_format(frame.format)
    return _filled(frame, parts, lambda template: [template.skeleton(format).encode()])[0]


def _filled(
    frame: Frame, parts: FrameTemplates, texts_of: Callable[[TextTemplate], list[bytes]]
) -> list[Frame]:
    if not templates_of(parts):
        return [frame]
    headers: Iterable[bytes] = texts_of(parts.header) if parts.header else repeat(frame.header)
    separators: Iterable[bytes] = texts_of(parts.separator) if parts.separator else repeat(frame.separator)
    footers: Iterable[bytes] = texts_of(parts.footer) if parts.footer else repeat(frame.footer)
    if has_lines(parts, frame.format):
        headers = map(_line, headers) if parts.header else headers
        footers = (b"\n" + _line(each.lstrip(b"\r\n")) for each in footers) if parts.footer else footers
    elif parts.header and frame.namespaces:
        headers = map(declaring, headers, repeat(frame.namespaces))
    same = repeat(frame.namespaces), repeat(frame.written), repeat(frame.parts)
    return list(map(Frame, repeat(frame.format), headers, separators, footers, *same))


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
