"""The flow: what the Python API, YAML files, Workday's exports and `orchestrate batch` all build."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

from orchestrate.batching import LOCALE
from orchestrate.connectors import Connection
from orchestrate.engine.context import Context
from orchestrate.engine.inputs import Input
from orchestrate.engine.outputs import as_far_as_known
from orchestrate.engine.sequence import run_steps
from orchestrate.engine.step import STEPS, Handler, everything_in, may_write
from orchestrate.options import ANYTHING, EXPRESSION, TEXT, Options, choice, named, nested, option, whole

if TYPE_CHECKING:
    from orchestrate.engine.run.runner import RunOptions
    from orchestrate.ledger.summary import Summary


class Flow(Options):
    """An integration: steps that run in order."""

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
        choice("standard", "workday"),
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
    def escape(self) -> bool:
        return self.dialect != "workday"

    @property
    def may_write(self) -> bool:
        return may_write(self)

    @cached_property
    def every_connection(self) -> list[Connection]:
        """Its own, and those of the flows that it runs."""
        return [part for part in everything_in(self) if isinstance(part, Connection)]

    def plan(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Summary:
        """Run it with every write held back."""
        from orchestrate.engine.run.runner import start

        return start(self, inputs or {}, options, plan=True)

    def run(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Summary:
        """Check everything, then run it. Failures are in the summary; they are not raised."""
        from orchestrate.engine.run.runner import start

        return start(self, inputs or {}, options, plan=False)

    def resume(
        self, run: str, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]
    ) -> Summary:
        """Go on with a run that was cut off or paused, repeating no finished write."""
        from orchestrate.engine.run.runner import go_on

        return go_on(self, run, inputs or {}, options)

    def retry(
        self,
        run: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        batch: int | str | None = None,
        **options: Unpack[RunOptions],
    ) -> Summary:
        """Send a run's rejected and unsent records again, or those of one batch."""
        from orchestrate.engine.run.runner import go_on

        return go_on(self, run, inputs or {}, options, retrying=True, batch=batch)

    def entered(self, context: Context, **names: Any) -> Context:
        """The context of this flow's first step, which sees nothing of its caller's but `names`."""
        shared = {name: context.scope.names[name] for name in ("tenant", "documents")}
        if self.tenant:
            shared["tenant"] = {**shared["tenant"], **self.tenant}
        scope = context.scope.replace(
            names={**shared, "data": {}, **names},
            locale=self.locale,
            namespaces=self.namespaces,
            escape=self.escape,
        )
        return context.but(flow=self, scope=scope, connections={**context.connections, **self.connections})

    def perform(self, context: Context) -> Mapping[str, Any]:
        """Run the steps, and give the outputs."""
        scope = run_steps(self.steps, context).scope
        return as_far_as_known({name: partial(value.evaluate, scope) for name, value in self.outputs.items()})
