"""The seam that every kind of step fills."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, ClassVar, cast

from orchestrate.engine.context import Context
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.expressions import Expression, usage_of
from orchestrate.expressions.early import Trial, conversions_in, only_if
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.passes import Passes, StepColumns
from orchestrate.options import (
    EXPRESSION,
    TEXT,
    Kind,
    Options,
    PlacedMapping,
    Where,
    choice,
    everything_in,
    many,
    nested,
    option,
    place_of,
    report,
)

STEP_KINDS: dict[str, type[Step] | str] = {}  # Our own are listed by where they are, as "module:Class".


def step_kind(keyword: str) -> type[Step]:
    kind = STEP_KINDS[keyword]
    return cast("type[Step]", resolve_name(kind)) if isinstance(kind, str) else kind


def _step(value: Any) -> Step:
    """A step, a plain function, or a mapping whose first key is the kind of step and gives its name."""
    if isinstance(value, Step):
        return value
    if callable(value):
        return step_kind("python")(re.sub(r"\W", "", getattr(value, "__name__", "step")), function=value)
    if not isinstance(value, Mapping) or not value:
        raise ValueError(f'a step starts with its kind and its name, as in "- log: Start", not {value!r}.')
    first = next(iter(value))
    keyword = next((key for key in value if key in STEP_KINDS), None)
    if keyword is None:
        hint = did_you_mean(first, STEP_KINDS) or f" The steps are: {', '.join(sorted(STEP_KINDS))}."
        raise FlowError(f'there is no step "{first}".{hint}', place_of(first))
    if "name" in value:
        raise ValueError(f'a step\'s name follows its kind, as in "- {keyword}: {value["name"]}".')
    given = PlacedMapping({"name" if key == keyword else key: member for key, member in value.items()})
    given.place = place_of(value)
    return step_kind(keyword).of(given if given.place else dict(given))


STEP = Kind("step", {"$ref": "#/$defs/Step"}, _step)


def _steps(value: object) -> list[Step]:
    steps = many(STEP).convert(value)
    seen: Counter[str] = Counter()
    for step in steps:
        seen[step.name] += 1
        if seen[step.name] == 2 and step.name:
            report(FlowError(f'two steps here are named "{step.name}". Rename one.', step.place))
    return steps


STEPS = Kind("list of steps", {"type": "array", "items": STEP.schema}, _steps, STEP)


def _name(value: object) -> str:
    name = TEXT.convert(value)
    if not re.fullmatch(r"[^\W\d]\w*", name):
        raise ValueError(f'"{name}" cannot be a name. Use letters, digits and _, starting with a letter.')
    return name


NAME = Kind("name", {"type": "string"}, _name)


class Handler(Options):
    """What to do about a failure. Its steps see the failure as `error`."""

    shorthand = "then"

    steps = option(STEPS, "Steps to run when it fails.", [])
    then = option(
        choice("fail", "continue"), "Whether the failure then goes on outward or ends here.", "fail"
    )


class Step(Options):
    """One thing that a flow does. It publishes its outputs as `data.<name>.<output>`."""

    keyword: ClassVar[str]
    shorthand = "name"
    repeats: ClassVar[bool] = False  # Whether it is a loop.
    is_quiet: ClassVar[bool] = False  # Whether it does no more than compute, or store a document.
    only_computes: ClassVar[bool] = False  # Whether `compute` does all its work.
    waits_as_fiber: ClassVar[bool] = False  # Whether it waits only in the ways of `orchestrate.waiting`.

    name = option(NAME, "What later steps call it.")
    when = option(EXPRESSION, "Skip the step unless this holds.", None)
    on_error = option(nested(Handler), "What to do if it fails. Adds `isSuccess` to its outputs.", None)

    def __init_subclass__(cls, keyword: str = "") -> None:
        super().__init_subclass__()
        if keyword:
            cls.keyword = keyword
            if not cls.__module__.startswith("orchestrate.steps."):
                STEP_KINDS[keyword] = cls

    def called(self) -> str:
        name = self.given.get("name")
        return f'step "{name}"' if isinstance(name, str) else f"{self.keyword} step"

    def run(self, context: Context) -> Mapping[str, Any]:
        raise NotImplementedError

    def compute(self, passes: Passes) -> StepColumns:
        """Its outputs for many passes at once. Unless it only computes, they are left to run alone."""
        passes.leave_alone()
        return {}

    def computes_with(self) -> list[Expression]:
        """What `compute` evaluates that is not among its options."""
        return []

    def only_awaits(self, write: Step) -> bool:
        """Whether it does nothing until that step's write has been made."""
        return False

    def output_names(self) -> Set[str] | None:
        """What it publishes, for `check`; None if that is known only when it runs."""
        return set()

    @property
    def writes(self) -> bool:
        """Whether it can itself change another system."""
        return False

    def made_by(self, output: str) -> Term | None:
        """The expression or the template that gives an output, if one does."""
        return None

    @cached_property
    def conversions(self) -> list[Trial]:
        """Those in its expressions and its steps. A loop has none, unless it can name its records."""
        return [] if self.repeats else list(conversions_of(self))

    @cached_property
    def may_write(self) -> bool:
        return may_write(self)


ON_A_WRITE = Where("on a write", lambda step, _: step.writes)
AROUND_A_WRITE = Where("where a step inside writes", lambda step, _: step.may_write)


def conversions_of(part: Options) -> Iterator[Trial]:
    for _, value in part.parts():
        if isinstance(value, Step):
            yield from conversions_in([value.when.tree] if value.when else [])
            yield from only_if(value.when.tree if value.when else None, True, value.conversions)
        elif isinstance(value, Options):
            yield from conversions_of(value) if value is not getattr(part, "flow", None) else ()
        else:
            yield from conversions_in(usage_of([value]).trees)


def may_write(part: Options) -> bool:
    return any(isinstance(inner, Step) and inner.writes for inner in everything_in(part))
