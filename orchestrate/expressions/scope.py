"""What an expression can see."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from random import Random, SystemRandom
from typing import Any, Protocol

from orchestrate.data import Chunk
from orchestrate.expressions.dialect import DIALECTS, Dialect
from orchestrate.expressions.origins import Origins

_NOW = partial(datetime.now, UTC)
_NO_ORIGINS = Origins()


class NeedsResult(BaseException):
    """A value depends on a write that is held back. Not an Exception, so that no user code swallows it."""


class ColumnReader(Protocol):
    """Reads the texts of a column by what the whole column shows. Other values stay as they are."""

    def numbers(self, term: Any, values: list[Any], chunk: Chunk) -> list[Any]: ...

    def typed_numbers(self, term: Any, values: list[Any], chunk: Chunk) -> list[Any]: ...

    def dates(self, term: Any, values: list[Any], chunk: Chunk) -> list[Any]: ...


class Secrets(Protocol):
    """The secrets that expressions can read, which grow by what functions make of them."""

    def are_in(self, values: Any) -> bool: ...

    def holds_secret(self, content: bytes) -> bool: ...

    def follow(self, run: Callable[..., Any], arguments: list[Any], result: Any) -> None: ...


class Scope:
    """Named values, and the settings under which they are read. Never changed once made."""

    __slots__ = (
        "conventions",
        "dialect",
        "locale",
        "names",
        "namespaces",
        "now",
        "origins",
        "random",
        "secrets",
    )

    def __init__(
        self,
        names: Mapping[str, Any] | None = None,
        locale: str = "",  # Empty if none was stated.
        namespaces: Mapping[str, str] | None = None,
        now: Callable[[], datetime] = _NOW,
        dialect: Dialect = DIALECTS["standard"],
        random: Callable[[], Random] = SystemRandom,
        conventions: ColumnReader | None = None,
        secrets: Secrets | None = None,  # None in a flow that has none.
        origins: Origins = _NO_ORIGINS,
    ) -> None:
        self.names: Mapping[str, Any] = {} if names is None else names
        self.namespaces: Mapping[str, str] = namespaces or {}
        self.locale, self.now, self.dialect, self.random = locale, now, dialect, random
        self.conventions, self.secrets, self.origins = conventions, secrets, origins

    def child(self, /, **names: Any) -> Scope:
        """This scope with more names, which hide those it already has."""
        outer: Any = self.names
        merged = outer | names if type(outer) is dict else ChainMap(names, outer)
        return Scope(
            merged,
            self.locale,
            self.namespaces,
            self.now,
            self.dialect,
            self.random,
            self.conventions,
            self.secrets,
            self.origins,
        )

    def replace(self, **attributes: Any) -> Scope:
        return Scope(**{name: getattr(self, name) for name in self.__slots__} | attributes)

    def with_record(self, record: object, loop_name: str) -> Scope:
        """This scope with a record as `item` and as `data.<loop_name>.item`."""
        data = self.names.get("data", {})
        outputs = ChainMap({"item": record}, data.get(loop_name, {}))
        return self.child(item=record, data=ChainMap({loop_name: outputs}, data))
