"""Which record paths can be matched while the document streams by."""

from __future__ import annotations

import re
from typing import NamedTuple

from orchestrate import lazy
from orchestrate.data.path_syntax import NAME, tokens_of
from orchestrate.data.xpaths import as_xpath_1

_NAME_TEST = lazy.pattern(rf"(?:{NAME}|\*)(?::(?:{NAME}|\*))?")
_COMPARISONS = {"=", "!=", "<", ">", "<=", ">=", "and", "or"}
_BOOLEAN_CALLS = {"not", "contains", "starts-with", "boolean"}


class PathStep(NamedTuple):
    axis: str  # "/" or "//", or "" for the first step of a relative path
    name: str
    predicates: list[list[str]]

    @property
    def local_name(self) -> str:
        return self.name.rpartition(":")[2]


def downward_steps(path: str) -> list[PathStep] | None:
    """The steps of a path that only goes down by names and sees nothing outside what it passes."""
    if as_xpath_1(path, False) is None:
        return None
    tokens = tokens_of(path)
    tokens = tokens[2:] if tokens[:2] == [".", "/"] else tokens
    steps: list[PathStep] = []
    while tokens:
        axis = tokens.pop(0) if tokens[0] in ("/", "//") else ""
        name = "".join(tokens[: 2 if tokens[:1] == ["@"] else 1])
        if not _NAME_TEST.fullmatch(name.removeprefix("@")) or (steps and not axis):
            return None
        del tokens[: 1 + name.startswith("@")]
        steps.append(PathStep(axis, name, []))
        while tokens[:1] == ["["]:
            steps[-1].predicates.append(_take_predicate(tokens))
    is_local = all(_is_local(predicate) for step in steps for predicate in step.predicates)
    return steps if steps and is_local else None


def _take_predicate(tokens: list[str]) -> list[str]:
    taken = [tokens.pop(0)]
    while taken.count("[") > taken.count("]"):
        taken.append(tokens.pop(0))
    return taken[1:-1]


def _is_local(predicate: list[str]) -> bool:
    for before, token in zip(["[", *predicate], predicate, strict=False):
        after_operand = before in ("]", ")", ".") or _NAME_TEST.fullmatch(before)
        if token in ("..", "::"):
            return False
        if token in ("/", "//") and (not after_operand or before in ("and", "or", "div", "mod", "*")):
            return False
    return True


def _ignores_position(predicate: list[str]) -> bool:
    if {"last", "position"} & {*predicate}:
        return False
    outermost, depth = [], 0
    for token in predicate:
        depth -= token in (")", "]")
        outermost += [] if depth else [token]
        depth += token in ("(", "[")
    if _COMPARISONS & {*outermost[1:]} or (outermost[1:] == ["(", ")"] and outermost[0] in _BOOLEAN_CALLS):
        return True
    return downward_steps("".join(predicate)) is not None


def written(steps: list[PathStep], *, predicates: bool = True) -> str:
    return "".join(
        step.axis + step.name + "".join(f"[{' '.join(test)}]" for test in step.predicates if predicates)
        for step in steps
    )


def streaming_steps(path: str) -> list[PathStep] | None:
    """The steps of a record path whose every match can be told from the record and its ancestors' tags."""
    steps = downward_steps(path)
    if steps is None or steps[-1].name.startswith("@"):
        return None
    for step in steps:
        for test in step.predicates:
            of_its_tag = re.fullmatch(r"""(@ \S+|name \( \))( !?= ("[^"]*"|'[^']*'))?""", " ".join(test))
            if not (_ignores_position(test) if step is steps[-1] else of_its_tag):
                return None
    return steps


def from_record(path: str) -> str | None:
    """A field's path, rewritten to give the same answer on a record that is still inside its document."""
    steps = downward_steps(path)
    if steps is None or (steps[0].axis == "//" and steps[0].predicates):
        return None
    start = {"": "", "/": "self::", "//": "descendant-or-self::"}[steps[0].axis]
    if start and steps[0].name.startswith("@"):
        return None
    return start + written([steps[0]._replace(axis=""), *steps[1:]])
