"""Keeping records in their namespaces when they move under another parent."""

from __future__ import annotations

import re
from collections.abc import Mapping

from orchestrate.batching.batch import Frame
from orchestrate.batching.checks import parsed
from orchestrate.data import with_namespaces

Bindings = dict[str, str]  # By prefix. The default namespace has the empty prefix.

_PROBE = "orchestrate-probe"
_PROLOG = re.compile(rb"(?:\s|<!--.*?-->|<\?.*?\?>)*+", re.DOTALL)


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
