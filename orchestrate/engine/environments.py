"""A flow's environments: the tenants or servers that it can be pointed at, each by a name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

from orchestrate.connectors import Connection
from orchestrate.connectors.connection import SIGN_INS
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.options import AS_WRITTEN, FLAG, Kind, Options, PlacedMapping, named, option


class _ConnectionChanges(dict[str, Any]):
    """Options for a connection, as written. They are no part of the flow's hash."""

    @classmethod
    def of(cls, value: Any) -> _ConnectionChanges:
        return cls(value if isinstance(value, Mapping) else {"url": value})


_CHANGES = Kind("some options of a Connection", {"type": ["object", "string"]}, _ConnectionChanges.of)


class Environment(Options):
    """One place that a flow can run against. `--env` picks it by name."""

    connections = option(named(_CHANGES), "For each connection, the options that replace the flow's.", {})
    inputs = option(named(AS_WRITTEN), "Values for the flow's inputs. `--input` replaces them.", {})
    production = option(FLAG, "Whether a run needs `--confirm` with this environment's name.", False)

    def connection(self, name: str, declared: Connection) -> Connection:
        """The flow's connection as it is here. Another way to sign in replaces the flow's whole."""
        if (changes := self.connections.get(name)) is None:
            return declared
        kept = dict(declared.given)
        if not isinstance(changes.get("auth", ""), str) or (changes.keys() & SIGN_INS) - kept.keys():
            kept = {key: value for key, value in kept.items() if key not in (*SIGN_INS, "username", "auth")}
        for extras in {"headers", "query"} & changes.keys() & kept.keys():
            if isinstance(changes[extras], Mapping):
                changes = _ConnectionChanges(changes, **{extras: {**kept[extras], **changes[extras]}})
        merged = PlacedMapping({**kept, **changes})
        merged.place = self.place
        return Connection.of(merged)

    def unknown_names(self, kind: str, declared: Mapping[str, Any], is_shared: bool) -> Iterator[FlowError]:
        """A file that several flows share may name what this flow lacks, unless that looks like a slip."""
        unset = declared.keys() - getattr(self, f"{kind}s").keys()
        for name in getattr(self, f"{kind}s").keys() - declared.keys():
            hint = did_you_mean(name, unset)
            sets_none = kind == "connection" and unset and len(unset) == len(declared)
            if hint or sets_none or not is_shared:
                fix = hint or f" It declares: {', '.join(declared) or 'none'}."
                yield FlowError(f'the flow has no {kind} "{name}".{fix}', self.place)


def with_parts_replaced(part: Any, replacements: Mapping[int, Any], copies: dict[int, Any]) -> Any:
    """A copy of a flow in which the parts with these ids are others."""
    if id(part) in replacements:
        return replacements[id(part)]
    if type(part) is list:
        return [with_parts_replaced(member, replacements, copies) for member in part]
    if type(part) is dict:
        return {name: with_parts_replaced(member, replacements, copies) for name, member in part.items()}
    if isinstance(part, Options) and id(part) not in copies:
        twin = copies[id(part)] = copy(part)
        vars(twin).pop("every_connection", None)
        for name in part.options:
            setattr(twin, name, with_parts_replaced(getattr(part, name), replacements, copies))
    return copies.get(id(part), part)
