"""A loop's aggregations while it runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from orchestrate.engine.context import Context
from orchestrate.engine.outputs import NeedsResult

if TYPE_CHECKING:
    from orchestrate.engine.loop.looping import Looping


class Aggregates:
    def __init__(self, loop: Looping, context: Context) -> None:
        self._loop, self._context = loop, context
        self._accumulators = {name: rule.start(context.scope) for name, rule in loop.aggregate.items()}
        self._held: set[str] = set()

    @property
    def is_held(self) -> bool:
        return bool(self._held)

    def reduced(self) -> dict[str, Any]:
        """Where each reduce stands, but for those that wait for a held write."""
        return {
            name: self._accumulators[name].current for name in self._loop.reducing if name not in self._held
        }

    def add(self, taken: Iterable[tuple[str, Any]]) -> None:
        for name, value in taken:
            if value is NeedsResult:
                self._held.add(name)
            elif name not in self._held:
                self._accumulators[name].add(value)

    def finish(self) -> None:
        for name, accumulator in self._accumulators.items():
            if name not in self._held:
                for code, message in accumulator.warnings(name):
                    self._context.warn(code, f"{self._context.step_path}: {message}", subject=name)

    def result(self, name: str) -> Any:
        if name in self._held:
            raise NeedsResult
        return self._accumulators[name].result()
