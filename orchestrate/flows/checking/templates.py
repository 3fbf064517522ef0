"""Templates that no values could make well-formed. Where that depends on the values, the run finds out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set

from orchestrate import lazy, steps
from orchestrate.batching import Fold, fold_format, parsed, well_formed
from orchestrate.connectors.messages import header_in
from orchestrate.connectors.soap.envelopes import bare
from orchestrate.data import declarations, format_of
from orchestrate.errors import FlowError, Problem
from orchestrate.expressions import TextTemplate
from orchestrate.expressions.parser import place_inside
from orchestrate.options import Options
from orchestrate.steps.template import template_format

_PREFIX = r"([^\W\d][\w.-]*)"


def malformed_templates(part: Options) -> Iterator[Problem]:
    try:
        if isinstance(part, Fold):
            yield from _of_fold(part)
        elif isinstance(part, steps.Template) and part.text:
            yield from _malformed([part.text], part.format or part.text.format, is_fragment=True)
        elif lazy.is_a(part, "steps.request:RequestStep"):
            yield from _of_request(part)
    except FlowError as error:  # A value stands where it cannot be escaped.
        yield from error.problems


def prefixes_declared(template: TextTemplate | None) -> Set[str] | None:
    """All that a document which starts with this template can declare on its root; None if not known."""
    if template is None or not isinstance(source := template.source, str):
        return None
    if not re.match(r"\s*<[^\W\d]", source) or template.usage.uses("raw"):
        return None
    return set(re.findall(f"xmlns:{_PREFIX}", source))


def _of_request(step: Options) -> Iterator[Problem]:
    if isinstance(step, steps.Soap) and step.text:
        yield from _malformed([step.text], "xml")
    elif isinstance(step, steps.Http) and step.text:
        yield from _malformed([step.text], _body_format(step, step.text))


def _body_format(step: steps.Http, text: TextTemplate) -> str | None:
    if header_in(dict.fromkeys(step.headers, ""), "Content-Type") is not None:
        return None
    return format_of(step.content_type) if step.content_type else template_format(text)


def _of_fold(fold: Fold) -> Iterator[Problem]:
    format = fold_format(fold, "text")
    if any(getattr(fold, name, None) is None for name in fold.given):
        return
    if format == "xml":
        yield from _malformed([fold.item] if fold.item else [], format, is_fragment=True)
        if fold.header and fold.footer:
            yield from _malformed([fold.header, fold.footer], format, is_fragment=True)
    elif fold.item and fold.header and fold.footer:
        yield from _malformed([fold.header, fold.item, fold.footer], format)
    elif fold.item and not (fold.header or fold.footer):
        yield from _malformed([fold.item], format)


def _malformed(
    templates: list[TextTemplate], format: str | None, is_fragment: bool = False
) -> Iterator[Problem]:
    """Why the templates, joined, are not well-formed. A fragment may use prefixes declared around it."""
    if format not in ("xml", "json") or not templates:
        return
    if any(template.usage.functions or not template.is_safe_markup(format) for template in templates):
        return
    outline = "".join(template.skeleton(format) for template in templates)
    if format == "json" and re.search(r'[-.\d]""|""[.\d"]', outline):  # A value is part of a number.
        return
    body = _in_a_root(outline, is_fragment) if format == "xml" else outline.encode()
    for fault in well_formed(body, format):
        first = templates[0]
        lines = first.source.splitlines(keepends=True)
        lines_correspond = format == "xml" and outline.count("\n") == first.source.count("\n")
        line = min(_line_of_fault(body) if lines_correspond else 1, len(lines))
        place = place_inside(first.place, first.source, len("".join(lines[: line - 1])))
        what = "this template is" if len(templates) == 1 else "this fold is"
        yield from FlowError(f"{what} {fault} Correct its text.", place).problems


def _in_a_root(outline: str, is_fragment: bool) -> bytes:
    """Wrap the outline in a root element, since the real root may come from a hole."""
    markup = bare(outline.encode())
    if b"<!DOCTYPE" in markup:
        return markup
    prefixes = set(re.findall(rf"[<\s]{_PREFIX}:", outline)) - {"xml", "xmlns"} if is_fragment else ()
    declared = declarations({prefix: f"urn:{number}" for number, prefix in enumerate(prefixes)})
    lost_lines = b"\n" * (outline.count("\n") - markup.count(b"\n"))
    return b"<template%b>%b%b</template>" % (declared.encode(), lost_lines, markup)


def _line_of_fault(body: bytes) -> int:
    try:
        parsed(body)
    except SyntaxError as error:
        return error.lineno or 1
    return 1
