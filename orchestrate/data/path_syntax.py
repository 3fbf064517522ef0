"""What a path's text says: its tokens, and how far it reaches above the record that it starts at."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from orchestrate import lazy
from orchestrate.errors import EvaluationError

NAME = r"[^\W\d][\w.\-]*"
_TOKEN = lazy.pattern(
    rf""""[^"]*"|'[^']*'|\d+\.?\d*|\.\d+|(?:{NAME}|\*)(?::(?:{NAME}|\*))?|::|//|\.\.|[!<>]=|\S"""
)
_STEP = lazy.pattern(rf"{NAME}|\*")
_ANY_LEVEL = 1000
_UP_IN_JSON = lazy.pattern(r"((?:\.\./)+)(.+)")
_FIRST_KEY = lazy.pattern(r"""\$(?:\.([^.\[*]+)|\[['"](.*?)['"]\])""")


def tokens_of(path: str) -> list[str]:
    return _TOKEN.findall(path)


class Reach(NamedTuple):
    """What a path reads outside its record."""

    levels: int  # The highest ancestor, from 1 for the parent.
    names: frozenset[str]  # Of the ancestors' children.
    ignores_record: bool  # So all the records of one parent get the same answer.
    is_refused: bool = False  # It reads all that an ancestor holds, or the record's neighbours.

    def check(self, path: str, depth: int, kept: frozenset[str]) -> None:
        """Raise unless a record with this many ancestors, and these of their children, can answer."""
        if self.is_refused or (depth and not self.names <= kept):
            raise EvaluationError(
                f"{path} reads other records, or is not written in quotes in the loop. "
                "A record sees the children of its ancestors that a path names, as in ../Name."
            )
        if depth < self.levels < _ANY_LEVEL or not depth:
            has = f"has {depth} above it" if depth else "is not a record of a loop, or has no parent"
            raise EvaluationError(f"{path} can never match: it goes up too many levels. This value {has}.")


def reach_of(path: str, format: str) -> Reach | None:
    """None for a path that stays inside its record."""
    return _xpath_reach(path) if format == "xml" else _jsonpath_reach(path)


def below_ancestor(path: str) -> str:
    """The JSONPath that follows the `../` of a path: `../debtor/name` gives `$.debtor.name`."""
    rest = re.sub(r"""('[^']*'|"[^"]*")|/""", lambda found: found[1] or ".", re.sub(r"^(\.\./)+", "", path))
    return f"${rest}" if rest.startswith("[") else f"$.{rest}"


@lru_cache(maxsize=1024)
def _jsonpath_reach(path: str) -> Reach | None:
    if not (found := _UP_IN_JSON.fullmatch(path)):
        return None
    key = _FIRST_KEY.match(below_ancestor(path))
    return Reach(len(found[1]) // 3, frozenset([key[1] or key[2]] if key else ()), True, key is None)


@lru_cache(maxsize=1024)
def _xpath_reach(path: str) -> Reach | None:
    """Follow the steps, counting how far `up` from the record they go, and how far `down` from there."""
    if not re.search(r"\.\.|::", path):
        return None
    tokens = tokens_of(path)
    up = down = levels = 0
    start, outer = (0, 0), []
    names: set[str] = set()
    axis, after_operand, is_refused, is_one_path = "child", False, False, True
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        is_at_ancestor = up > 0 and down == 0
        is_step = token == ".." or (not after_operand and bool(_STEP.match(token)) and following != "(")
        if token in ("(", "["):
            outer.append((start, (up, down)))
            start = (up, down) if token == "[" else start
            up, down = start
        elif token in (")", "]") and outer:
            start, before = outer.pop()
            up, down = before if token == "]" else (up, down)
        elif token in ("/", "//"):
            down = down if after_operand else _ANY_LEVEL  # An absolute path sees the record as its document.
            is_refused |= token == "//" and is_at_ancestor
        elif token == "@" or following == "::":
            axis = "attribute" if token == "@" else token
        elif is_step or (token in ("node", "text") and following == "("):
            if token == ".." or axis == "parent":
                up, down = (up, down - 1) if down else (up + 1, 0)
            elif axis.startswith("ancestor"):
                up, down = (up, down) if down > _ANY_LEVEL // 2 else (_ANY_LEVEL, 0)
            elif axis.startswith(("preceding", "following")):
                is_refused |= down == 0
            elif axis != "self":
                if is_at_ancestor and axis != "attribute":
                    names.add(name := token.rpartition(":")[2])
                    is_refused |= axis != "child" or name == "*" or not is_step
                down += 1
            axis, levels = "child", max(levels, up)
        elif token not in ("::", ".") and following != "(":
            up, down = start  # A literal or an operator: the next path starts afresh.
            is_one_path &= bool(outer)
        after_operand = (
            (is_step and following != "::") or token in (")", "]", ".") or token[0] in "\"'0123456789"
        )
    if not levels and not is_refused:
        return None
    ignores_record = is_one_path and tokens[0] in ("..", "parent", "ancestor")
    return Reach(
        min(levels, _ANY_LEVEL), frozenset(names), ignores_record, is_refused or (ignores_record and not down)
    )
