"""The while step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from orchestrate.batching import Batch, Selecting
from orchestrate.data import Chunk, Needs, Source, ValuesChunk, to_text
from orchestrate.engine.context import Context
from orchestrate.engine.loop.dispatch import Dispatch
from orchestrate.engine.loop.looping import Looping
from orchestrate.errors import EvaluationError, StepError, counted
from orchestrate.expressions import Expression, Scope
from orchestrate.options import EXPRESSION, FLAG, option, whole

_LONGEST_SHOWN = 200


class _Turns(Source):
    """1, 2, 3 and so on, each made only when it is asked for."""

    def __init__(self, name: str, most: int) -> None:
        super().__init__(name)
        self._most = most

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        return (ValuesChunk([number], number) for number in range(1, self._most + 1))


class While(Looping, keyword="while"):
    """Repeat the body while a condition holds, or until one does. Reaching `max_passes` first is a failure.

    Both conditions and the body can read the loop's own `reduce` aggregates as `data.<name>.<aggregate>`.
    """

    carries_records = False

    condition = option(EXPRESSION, "Checked before each pass. The loop ends when it is false.", None)
    until = option(EXPRESSION, "Checked after each pass. The loop ends when it is true.", None, per="pass")
    max_passes = option(whole(), "The most passes that may run.")

    def _take(self, given: Mapping[str, Any]) -> None:
        super()._take(given)
        self.stream, self.stop_when = True, self.until or self.stop_when

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        yield from self.one_of("until", "stop_when", required=False)
        if not self.given.keys() & {"condition", "until", "stop_when"}:
            yield "give condition or until."

    def ignored(self, around: Sequence[Any]) -> Iterator[tuple[str, str]]:
        yield from super().ignored(around)
        if "stream" in self.given and not FLAG.convert(self.given["stream"]):
            yield "stream", "in other loops, since a while loop cannot know its passes in advance"

    @property
    def must_run_in_order(self) -> bool:
        return True

    def source(self, context: Context) -> Source:
        return _Turns(self.name, self.max_passes)

    def rules(self) -> Selecting:
        return Selecting()

    def pass_outputs(self, batch: Batch) -> dict[str, Any]:
        return {"itemNumber": batch.number, "index": batch.index}

    def pass_name(self, number: int) -> str:
        return f"pass {number}"

    def goes_on(self, context: Context, reduced: Mapping[str, Any] | None) -> bool:
        if self.condition is None:
            return True
        return reduced is not None and self.condition.holds(context.publishing(self.name, reduced).scope)

    def pass_result(self, scope: Scope) -> Any:
        """Unless the flow says otherwise, what `until` looked at, for the message if the cap is reached."""
        if self.result is not None or self.stop_when is None:
            return super().pass_result(scope)
        paths = sorted({path[:3] for path in self.stop_when.usage.paths})
        return ", ".join(filter(None, (_shown(path, scope) for path in paths)))

    def finished(self, dispatch: Dispatch) -> None:
        if not dispatch.stopped_early:
            reduced = dispatch.aggregates.reduced().items()
            last = dispatch.lines.own[-1].result or ", ".join(
                f"{name} was {to_text(value)}" for name, value in reduced
            )
            seen = f" Last seen: {to_text(last)}." if last else ""
            cap = counted(self.max_passes, "pass", "passes")
            raise StepError(f"it was not done after {cap}, which is its max_passes.{seen}", code="max_passes")

    def outputs(self, dispatch: Dispatch) -> dict[str, Any]:
        return {"passes": lambda: dispatch.lines.count, **super().outputs(dispatch)}

    def output_names(self) -> Set[str] | None:
        return {*(super().output_names() or ()), "passes"}


def _shown(path: tuple[str, ...], scope: Scope) -> str:
    name = ".".join(path)
    try:
        return f"{name} was {' '.join(to_text(Expression(name).evaluate(scope)).split())[:_LONGEST_SHOWN]}"
    except EvaluationError:
        return ""
