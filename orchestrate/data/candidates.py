"""Where the records of a document might be."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from orchestrate.data.document import Document
from orchestrate.errors import InputError

_REMARK = re.compile(r"(error|(?<!de)fault|warning|message|link)s?\W*$", re.I)


class Candidate(NamedTuple):
    path: str
    matches: int


def survey(document: Document, namespaces: Mapping[str, str] | None = None) -> list[Candidate]:
    """The paths that could be the records, outermost first. A table or a text has none."""
    from orchestrate.data import json_source, xml_survey

    if document.format == "xml":
        return xml_survey.Outline(document, namespaces or {}).candidates()
    return json_source.arrays_in(document) if document.format == "json" else []


def is_remark(path: str) -> bool:
    """Whether it is named like what a service says beside its records, or in their place."""
    return bool(_REMARK.search(path))


def _listed(candidates: Sequence[Candidate]) -> str:
    shown = ", ".join(f"{path} ({matches:,})" for path, matches in candidates[:8])
    return shown + ", ..." * (len(candidates) > 8)


def not_evident(candidates: Sequence[Candidate], name: str) -> InputError:
    cause = f"it is not evident which are the records. Give the items path, such as {_listed(candidates)}."
    return InputError(cause, name, code="no_items_path")


def chosen(path: str, others: Sequence[Candidate] = ()) -> str:
    left_out = f" That leaves out {_listed(others)}." if others else ""
    return f"no items path was given, so the records are {path}.{left_out}"


def no_place(path: str, found: str) -> str:
    return f"`{path}` has no place in this file, {found}. Is it an error reply, saved in place of the export?"


def no_match(path: str, candidates: Sequence[Candidate]) -> str:
    from difflib import SequenceMatcher

    def likeness(candidate: Candidate) -> float:
        return SequenceMatcher(None, path.lower(), candidate.path.lower()).ratio()

    nearest = max(candidates, key=likeness)
    hint = f"Did you mean `{nearest.path}`, which matches {nearest.matches:,}?"
    others = f" The document has {_listed(candidates)}." if len(candidates) > 1 else ""
    return f"`{path}` matches nothing. {hint}{others}"
