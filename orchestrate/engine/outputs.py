"""What a step publishes under `data.<name>`, including what it could not."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any

from orchestrate.expressions.scope import NeedsResult as NeedsResult


class Held(NeedsResult):
    """This very step is held back."""


class Outputs(Mapping[str, Any]):
    """Outputs of which some are lacking. Reading one of those raises the reason."""

    def __init__(self, values: Mapping[str, Any], lacking: BaseException) -> None:
        self.present, self.lacking = values, lacking

    def __getitem__(self, name: str) -> Any:
        if name in self.present:
            return self.present[name]
        # Raised itself, it would hold the frames that it passes, and so their batch, in a cycle.
        raise copy(self.lacking) from self.lacking.__cause__

    def __contains__(self, name: object) -> bool:
        return name in self.present or name in list(self)

    def __iter__(self) -> Iterator[str]:
        if isinstance(self.lacking, NeedsResult):
            raise NeedsResult
        return iter(self.present)

    def __len__(self) -> int:
        return len(self.present)


HELD: Mapping[str, Any] = Outputs({}, NeedsResult())


def present_in(outputs: Mapping[str, Any]) -> Mapping[str, Any]:
    return outputs.present if isinstance(outputs, Outputs) else outputs


def extended(outputs: Mapping[str, Any], **more: Any) -> Mapping[str, Any]:
    """The outputs, with more where they have none of that name."""
    if isinstance(outputs, Outputs):
        return Outputs({**more, **outputs.present}, outputs.lacking)
    return {**more, **outputs}


def as_far_as_known(makers: Mapping[str, Callable[[], Any]]) -> Mapping[str, Any]:
    """Compute each output, leaving out those that wait for a held write."""
    values = {}
    for name, make in makers.items():
        try:
            values[name] = make()
        except NeedsResult:
            continue
    return values if len(values) == len(makers) else Outputs(values, NeedsResult())
