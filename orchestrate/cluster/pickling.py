"""Pickles in which some objects are only named, for the other side to put its own in their place."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import cloudpickle

from orchestrate.cluster import ClusterError


class Reference(NamedTuple):
    """Something that the coordinator holds under this number."""

    kind: Literal["shared", "part", "scope", "document", "file", "clients", "clock", "executor"]
    number: int


# Gives a Reference, a value like that of `__reduce__`, or None to pickle the object as usual.
Substitute = Callable[[Any], tuple[Any, ...] | None]


def _referred_to(*reference: Any) -> Any:
    raise NotImplementedError("`unpack` puts its own function in this one's place.")


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    substitute: Substitute

    def reducer_override(self, value: Any) -> Any:
        """Unlike `persistent_id`, this is not called for each string and number of a batch."""
        instead = value if isinstance(value, Reference) else self.substitute(value)
        if isinstance(instead, Reference):
            return _referred_to, tuple(instead)
        return instead or super().reducer_override(value)


class _Unpacker(pickle.Unpickler):
    resolve: Callable[[Reference], Any]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _referred_to.__name__):
            return lambda *reference: self.resolve(Reference(*reference))
        return super().find_class(module, name)


def pack(value: Any, substitute: Substitute) -> bytes:
    packer = _Packer(packed := io.BytesIO())
    packer.substitute = substitute
    try:
        packer.dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise ClusterError(
            f"A value cannot travel between the coordinator and a worker ({error}). "
            "Have the function that needs it make it, or run without a cluster."
        ) from None
    return packed.getvalue()


def unpack(packed: bytes, resolve: Callable[[Reference], Any]) -> Any:
    unpacker = _Unpacker(io.BytesIO(packed))
    unpacker.resolve = resolve
    try:
        return unpacker.load()
    except (ImportError, AttributeError) as error:
        raise ClusterError(f"{error}. Install the flow's Python code on every machine.") from None


def with_state(value: Any, state: dict[str, Any]) -> tuple[Any, ...]:
    """Pickles an object as if these were its attributes."""
    return object.__new__, (type(value),), state


class Returned(NamedTuple):
    """How a call or a pass ended."""

    value: Any = None
    error: BaseException | None = None

    def get(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value
