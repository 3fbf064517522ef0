"""JSONPath, as RFC 9535 defines it, with exact decimals in filters."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Any

from orchestrate.data import limits
from orchestrate.data.document import Document, Record
from orchestrate.data.json_tree import JsonText
from orchestrate.data.path_syntax import below_ancestor, reach_of
from orchestrate.data.patterns import timed_pattern
from orchestrate.data.values import plain
from orchestrate.errors import EvaluationError, FlowError

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_KEY = rf"""\.({_NAME})|\['([^'\\\0-\x1f]*)'\]|\["([^"\\\0-\x1f]*)"\]"""
Location = tuple[str | int, ...]


@lru_cache(maxsize=1024)
def plain_keys(path: str) -> tuple[str, ...] | None:
    """The keys of a path that is nothing but keys, such as `$.a['b c']`."""
    if not re.fullmatch(rf"\$(?:{_KEY})*", path):
        return None
    return tuple("".join(spellings) for spellings in re.findall(_KEY, path))


def path_of(keys: tuple[str, ...]) -> str:
    return "$" + "".join(map(_step_to, keys))


def _step_to(key: str) -> str:
    return f".{key}" if re.fullmatch(_NAME, key) else f"[{json.dumps(key, ensure_ascii=False)}]"


@cache
def _environment() -> Any:
    from jsonpath import JSONPathEnvironment, Parser

    class ExactParser(Parser):
        def parse_integer_literal(self, stream: Any) -> Any:
            return self._exact(stream.current().value, super().parse_integer_literal(stream))

        def parse_float_literal(self, stream: Any) -> Any:
            return self._exact(stream.current().value, super().parse_float_literal(stream))

        @staticmethod
        def _exact(written: str, literal: Any) -> Any:
            literal.value = Decimal(written)
            return literal

    class ExactEnvironment(JSONPathEnvironment):
        parser_class = ExactParser
        max_recursion_depth = limits.MAX_DEPTH

    environment = ExactEnvironment(strict=True)
    for name in ("match", "search"):
        function: Any = environment.function_extensions[name]
        function.check_cache = partial(_timed, function.check_cache)
    return environment


def _timed(compile: Any, pattern: str) -> Any:
    compiled = compile(pattern)
    return compiled and timed_pattern(compiled.pattern)


@lru_cache(maxsize=1024)
def _compiled(path: str) -> Any:
    from jsonpath import JSONPathError

    try:
        return _environment().compile(path)
    except (JSONPathError, ArithmeticError, RecursionError) as error:
        cause = error.args[0] if error.args else "it cannot be parsed"
        raise FlowError(f"{path} is not a valid JSONPath: {cause}. One looks like $.workers[*].") from None


def check_jsonpath(path: str) -> None:
    path = below_ancestor(path) if reach_of(path, "json") else path
    if plain_keys(path.removesuffix("[*]")) is None:
        _compiled(path)


def is_singular(path: str) -> bool:
    """Whether a path names one place, having no wildcard, slice, filter or descent."""
    return plain_keys(path) is not None or bool(_compiled(path).singular_query())


def _from_ancestor(document: Document, path: str) -> tuple[Document, str]:
    """For a path that starts with `../`: the object that many levels up, and the rest of the path."""
    if (reach := reach_of(path, "json")) is None:
        return document, path
    objects = [opening for opening in document._ancestors.openings if opening != b"["]
    reach.check(path, len(objects), document._ancestors.kept)
    return Record(objects[-reach.levels] + b"null}", "json"), below_ancestor(path)


def locate(document: Document, path: str) -> list[tuple[Any, Location]]:
    """Each match, with the keys and indexes that lead to it."""
    if not isinstance(document, Document) or document.format != "json":
        raise EvaluationError(f"the JSONPath {path} needs JSON, and this value is not JSON.")
    document, path = _from_ancestor(document, path)
    value = document.tree
    if (keys := plain_keys(path)) is not None:
        for key in keys:
            if not isinstance(value, dict) or key not in value:
                return []
            value = value[key]
        return [(value, keys)]
    from jsonpath import JSONPathError

    try:
        # The library would parse a string again.
        found = _compiled(path).finditer(document.text if isinstance(value, str) else value)
        return [(match.obj, match.parts) for match in found]
    except (JSONPathError, RecursionError) as error:
        raise EvaluationError(f"the JSONPath {path} failed: {error}") from None


def jsonpath(document: Document, path: str) -> list[Any]:
    """Every match, exactly as the RFC has it. Objects and arrays come as Documents."""
    found = locate(document := plain(document), path)
    if not any(isinstance(value, dict | list) for value, _ in found):
        return [value for value, _ in found]
    text = JsonText(_from_ancestor(document, path)[0].utf8)
    return [
        Record(text.at(at)[0], "json") if isinstance(value, dict | list) else value for value, at in found
    ]
