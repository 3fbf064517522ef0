"""The flow: what the Python API, YAML files, Workday's exports and `orchestrate batch` all build."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, Self

from orchestrate.batching import LOCALE
from orchestrate.connectors import Connection
from orchestrate.engine.context import Context
from orchestrate.engine.environments import Environment, with_parts_replaced
from orchestrate.engine.inputs import Input
from orchestrate.engine.outputs import Outputs, as_far_as_known, present_in
from orchestrate.engine.read_back import ReadBack
from orchestrate.engine.sequence import guarded, run_steps
from orchestrate.engine.sketch import Sketch
from orchestrate.engine.step import STEPS, Handler, may_write
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.expressions import DIALECTS, Scope
from orchestrate.options import (
    ANYTHING,
    EXPRESSION,
    TEXT,
    Options,
    choice,
    everything_in,
    ignored_options,
    many,
    named,
    nested,
    opened,
    option,
    report,
    whole,
)

FLOW_NAME = "_orchestration"  # What a flow's own handler calls the flow, as in Workday.


def _may_have_idle_options(part: Options) -> bool:
    return isinstance(part, FlowModel) and not DIALECTS[part.dialect].checks_options


class FlowModel(Options):
    """A flow's options and steps. `orchestrate.Flow` adds the methods that start a run."""

    shorthand = "name"

    name = option(TEXT, "What runs and reports call it.")
    description = option(TEXT, "What it is for.", None)
    inputs = option(named(nested(Input)), "What a run is given.", {})
    connections = option(named(nested(Connection)), "The servers it calls. Child flows can use them too.", {})
    environments = option(named(nested(Environment)), "The places that `--env` can point it at.", {})
    steps = option(STEPS, "What it does.")
    outputs = option(named(EXPRESSION), "What it gives back to its parent or its caller.", {})
    on_error = option(nested(Handler), "What to do about a failure that nothing else handles.", None)
    read_back = option(many(nested(ReadBack)), "How `orchestrate reconcile` reads each load back.", [])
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
    # How to build it as ledger format 1 had it, where that differs.
    as_format_1: Callable[[], FlowModel] | None = None
    for_a_sandbox: Mapping[str, Any] = {}  # The `wsdl` and `reports` that a sandbox is to serve for it.
    shared_environments: Mapping[str, Environment] = {}  # From the file beside it.

    def called(self) -> str:
        return "flow"

    def refuse_ignored_options(self) -> None:
        """An export's options are Workday's, and `orchestrate batch` is run without --post as a trial."""
        if "batch" not in self.origin and (problems := ignored_options(self, _may_have_idle_options)):
            raise FlowError(problems)

    @property
    def may_write(self) -> bool:
        return may_write(self)

    @cached_property
    def sketch(self) -> Sketch:
        return Sketch(part for part in everything_in(self) if isinstance(part, FlowModel))

    @cached_property
    def every_connection(self) -> list[Connection]:
        """Its own, and those of the flows that it runs."""
        return [part for part in everything_in(self) if isinstance(part, Connection)]

    @property
    def every_flow(self) -> list[FlowModel]:
        return [part for part in everything_in(self) if isinstance(part, FlowModel)]

    @property
    def every_environment(self) -> dict[str, Environment]:
        return {**self.shared_environments, **self.environments}

    def environment(self, name: str) -> Environment:
        """The environment of this name, checked against the flow."""
        known = self.every_environment
        if name not in known:
            listed = f" It has: {', '.join(known)}." if known else " Declare it under environments."
            hint = did_you_mean(name, known) or listed
            raise FlowError(f'Flow "{self.name}" has no environment "{name}".{hint}', code="no_environment")
        connections = {key: each for flow in self.every_flow for key, each in flow.connections.items()}
        for kind, declared in (("connection", connections), ("input", self.inputs)):
            for mistake in known[name].unknown_names(kind, declared, name not in self.environments):
                report(mistake)
        return known[name]

    def at(self, name: str) -> Self:
        """The flow as it runs in an environment, or in none. Its children's connections change with it."""
        flows, replacements = self.every_flow, dict[int, Any]()
        if not name and not any(flow.every_environment for flow in flows):
            return self
        chosen = self.environment(name) if name else Environment()
        for flow in flows:
            own = Environment() if flow is self else flow.environments.get(name, Environment())
            connections = flow.connections.items()
            changed = {key: chosen.connection(key, own.connection(key, each)) for key, each in connections}
            # The other environments' credentials are left behind.
            replacements |= {id(flow.connections): changed, id(flow.environments): {}}
        twin: Self = with_parts_replaced(self, replacements, {})
        twin.shared_environments = dict.fromkeys(self.every_environment, Environment())  # Only their names.
        return twin

    def entered(self, context: Context, **names: Any) -> Context:
        """The context of this flow's first step, which sees nothing of its caller's but `names`."""
        secrets = (value for name, value in names["inputs"].items() if name in context.session.secrets.inputs)
        texts = (str(member).strip() for value in secrets for member in opened(value))
        context.session.clients.learn(*texts, lasting=True)
        scope = self.scope_inside(context.scope, **names)
        return context.but(flow=self, scope=scope, connections={**context.connections, **self.connections})

    def scope_inside(self, caller: Scope, **names: Any) -> Scope:
        shared = {name: caller.names[name] for name in ("tenant", "documents")}
        if self.tenant:
            shared["tenant"] = {**shared["tenant"], **self.tenant}
        return caller.replace(
            names={**shared, "data": {}, **names},
            locale=self.locale if "locale" in self.given else "",
            namespaces=self.namespaces,
            dialect=DIALECTS[self.dialect],
        )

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
