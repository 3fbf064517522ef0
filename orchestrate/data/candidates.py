"""The messages about where the records of an XML or JSON document might be."""

from __future__ import annotations

import re
from collections.abc import Sequence

from orchestrate import lazy
from orchestrate.data.source import Candidate
from orchestrate.errors import InputError, as_a_flag
from orchestrate.system import shell_word

_REMARK = lazy.pattern(r"(error|(?<!de)fault|warning|message|link)s?\W*$", re.I)


def is_remark(path: str) -> bool:
    """Whether it is named like errors, warnings or links, which a service sends beside its records."""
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


def error_reply(sign: str, path: str, name: str) -> InputError:
    flag = as_a_flag(f"--items {shell_word(path)}")
    fix = f"If it is the data, give the items path {path} to a flow's iterator(…) {flag}."
    return InputError(f"{sign}. Is it an error reply, saved in place of the export? {fix}", name)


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
