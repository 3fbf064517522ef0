"""Where the records of a document might be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from orchestrate.data.document import Document
from orchestrate.errors import InputError


class Candidate(NamedTuple):
    path: str
    matches: int


def survey(document: Document, namespaces: Mapping[str, str] | None = None) -> list[Candidate]:
    """The paths that could be the records, outermost first. A table or a text has none."""
    from orchestrate.data import json_source, xml_survey

    if document.format == "xml":
        return xml_survey.Outline(document, namespaces or {}).candidates()
    return json_source.arrays_in(document) if document.format == "json" else []


def _listed(candidates: Sequence[Candidate]) -> str:
    shown = ", ".join(f"{path} ({matches:,})" for path, matches in candidates[:8])
    return shown + ", ..." * (len(candidates) > 8)


def not_evident(candidates: Sequence[Candidate], name: str) -> InputError:
    cause = f"it is not evident which are the records. Give the items path, such as {_listed(candidates)}."
    return InputError(cause, name, code="no_items_path")


def no_match(path: str, candidates: Sequence[Candidate]) -> str:
    from difflib import SequenceMatcher

    nearest = max(
        candidates, key=lambda other: SequenceMatcher(None, path.lower(), other.path.lower()).ratio()
    )
    others = f" The document has {_listed(candidates)}." if len(candidates) > 1 else ""
    return (
        f"`{path}` matches nothing. Did you mean `{nearest.path}`, which matches {nearest.matches:,}?{others}"
    )
