"""The flow: what the Python API, YAML files, Workday's exports and `orchestrate batch` all build."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

from orchestrate.batching import LOCALE
from orchestrate.connectors import Connection
from orchestrate.engine.context import Context
from orchestrate.engine.inputs import Input
from orchestrate.engine.outputs import Outputs, as_far_as_known, present_in
from orchestrate.engine.sequence import guarded, run_steps
from orchestrate.engine.step import STEPS, Handler, may_write
from orchestrate.expressions import DIALECTS
from orchestrate.options import (
    ANYTHING,
    EXPRESSION,
    TEXT,
    Options,
    choice,
    everything_in,
    named,
    nested,
    option,
    whole,
)

FLOW_NAME = "_orchestration"  # What a flow's own handler calls the flow, as in Workday.


class FlowModel(Options):
    """A flow's options and steps. `orchestrate.Flow` adds the methods that start a run."""

    shorthand = "name"

    name = option(TEXT, "What runs and reports call it.")
    description = option(TEXT, "What it is for.", None)
    inputs = option(named(nested(Input)), "What a run is given.", {})
    connections = option(named(nested(Connection)), "The servers it calls. Child flows can use them too.", {})
    steps = option(STEPS, "What it does.")
    outputs = option(named(EXPRESSION), "What it gives back to its parent or its caller.", {})
    on_error = option(nested(Handler), "What to do about a failure that nothing else handles.", None)
    locale = option(LOCALE, "Whose rules order text and spell numbers and dates.", "en_US")
    namespaces = option(named(TEXT), "Prefixes for XPaths, with their namespace names.", {})
    dialect = option(
        choice(*DIALECTS),
        "Whose defaults expressions follow. Workday's templates do not escape, and its CSV has no header.",
        "standard",
    )
    tenant = option(named(ANYTHING), "The `attributes` and `maps` that `intsys` reads.", {})
    max_concurrency = option(whole(), "The most passes that may run at once, in all loops and children.", 64)
    max_depth = option(whole(), "How deep flows may call flows.", 16)

    # How to build it again for `resume`; set by whatever loaded it.
    origin: Mapping[str, Any] = {}

    def called(self) -> str:
        return "flow"

    @property
    def may_write(self) -> bool:
        return may_write(self)

    @cached_property
    def every_connection(self) -> list[Connection]:
        """Its own, and those of the flows that it runs."""
        return [part for part in everything_in(self) if isinstance(part, Connection)]

    def entered(self, context: Context, **names: Any) -> Context:
        """The context of this flow's first step, which sees nothing of its caller's but `names`."""
        shared = {name: context.scope.names[name] for name in ("tenant", "documents")}
        if self.tenant:
            shared["tenant"] = {**shared["tenant"], **self.tenant}
        scope = context.scope.replace(
            names={**shared, "data": {}, **names},
            locale=self.locale,
            namespaces=self.namespaces,
            dialect=DIALECTS[self.dialect],
        )
        return context.but(flow=self, scope=scope, connections={**context.connections, **self.connections})

    def perform(self, context: Context) -> Mapping[str, Any]:
        """Run the steps, and give the outputs."""
        scope = run_steps(self.steps, context).scope
        return as_far_as_known({name: partial(value.evaluate, scope) for name, value in self.outputs.items()})

    def handled(self, context: Context, work: Callable[[Context], Mapping[str, Any]]) -> Mapping[str, Any]:
        """Do the flow's work under its handler."""
        if self.on_error is None:
            return work(context)
        outputs = guarded(self.on_error, FLOW_NAME, context, partial(work, context))
        declared = {name: value for name, value in present_in(outputs).items() if name in self.outputs}
        return Outputs(declared, outputs.lacking) if isinstance(outputs, Outputs) else declared
