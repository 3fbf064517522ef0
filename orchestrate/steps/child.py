"""The steps that run another flow: as a child integration, or as a subflow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from orchestrate.data import Document
from orchestrate.engine.calls.jobs import read_pending_imports
from orchestrate.engine.context import Context, Gathered
from orchestrate.engine.control import Interruption, Paused
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.inputs import bind_inputs
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.outputs import NeedsResult, Outputs, as_far_as_known, extended, present_in
from orchestrate.engine.step import AROUND_A_WRITE, Step, conversions_of
from orchestrate.errors import FlowError, InputError, OrchestrateError, Problem, StepError
from orchestrate.expressions import Documents, Scope, Usage, usage_of
from orchestrate.expressions.copies import Copies
from orchestrate.expressions.early import Trial
from orchestrate.expressions.evaluation import ListOf, Name
from orchestrate.expressions.evidence import needs_its_column
from orchestrate.expressions.values import as_date, number_by
from orchestrate.ledger.entries import ChildEntry
from orchestrate.options import (
    EXPRESSION,
    FLAG,
    TEMPLATE,
    Kind,
    Options,
    beside_flow,
    many,
    named,
    nested,
    option,
)
from orchestrate.steps.log import entry_for
from orchestrate.steps.template import as_document, labels_in

# A path stands until the loader puts the flow in its place.
FLOW: Kind[FlowModel | Path] = Kind(
    "flow file",
    {"type": "string"},
    lambda value: value if isinstance(value, FlowModel) else beside_flow(value),
)

_READ_AS = {"number": number_by, "date": as_date}  # An input's type, which converts a text such as 1.200.

_TRIED = "#tried"  # The flows whose conversions are being tried. One may call itself.


class Attachment(Options):
    """A document for a child, which finds it among its `documents`."""

    shorthand = "document"

    document = option(EXPRESSION, "The document, or a batch.")
    name = option(TEMPLATE, "Its file name.", None)
    labels = option(EXPRESSION, "A label, or a list of them.", None)

    def attached(self, context: Context) -> Document:
        scope = context.scope
        name = self.name.render(scope, "text") if self.name else None
        labels = labels_in(self.labels, context) if self.labels else None
        document = as_document(value := self.document.evaluate(scope)).relabelled(name=name, labels=labels)
        current, place = context.current, scope.origins.place_of(value, scope.names)
        if place and current and value is current.batch and isinstance(current.loop, LoopModel):
            document._copies = Copies(partial(current.loop.copying(place).copies, Name("batch", 0)))
        return document


class RunsFlow(Step):
    waits_as_fiber = True

    flow = option(FLOW, "The flow to run.")
    inputs = option(named(EXPRESSION), "Its inputs.", {})

    def output_names(self) -> Set[str] | None:
        return self.flow.outputs.keys() if isinstance(self.flow, FlowModel) else None

    @property
    def loaded(self) -> FlowModel:
        if not isinstance(self.flow, FlowModel):
            raise FlowError(f'pass the flow itself, as in flow=orchestrate.load("{self.flow}").')
        return self.flow

    @cached_property
    def conversions(self) -> list[Trial]:
        return [*conversions_of(self), _ChildTrial(self)]

    def given_as(self, name: str, scope: Scope) -> Any:
        """The value for an input of the child."""
        value, declared = self.inputs[name].traced(scope), self.loaded.inputs.get(name)
        wanted = _READ_AS.get(declared.type) if declared else None
        return (
            wanted(value, scope) if wanted and isinstance(value, str) and needs_its_column(value) else value
        )

    def entering(self, context: Context, **names: Any) -> Context:
        flow, limit = self.loaded, context.session.flow.max_depth
        if context.depth >= limit:
            cause = f'flows are {limit} deep, which is max_depth. Does "{flow.name}" call itself without end?'
            raise FlowError(cause, code="max_depth")
        given = {name: self.given_as(name, context.scope) for name in self.inputs}
        try:
            inputs = bind_inputs(flow.name, flow.inputs, given, from_a_flow=True)
        except FlowError as error:
            raise InputError(error.problems) from None
        return flow.entered(context.but(depth=context.depth + 1), inputs=inputs, **names)


class _ChildTrial(Trial):
    """A child's conversions, with those of its inputs and documents that wait for no held write."""

    def __init__(self, step: RunsFlow) -> None:
        self._step, self._documents = step, [each.document for each in getattr(step, "document", ())]
        self.subject = ListOf(*usage_of([*step.inputs.values(), *self._documents]).trees)

    def attempt(self, scope: Scope) -> None:
        flow, around = self._step.loaded, scope.names.get(_TRIED, ())
        if flow in around or Usage(self.subject).functions:
            return
        inputs = as_far_as_known({name: partial(self._input, name, scope) for name in flow.inputs})
        names: dict[str, Any] = {"inputs": inputs, _TRIED: (*around, flow)}
        with suppress(NeedsResult):
            if documents := [as_document(each.evaluate(scope)) for each in self._documents]:
                names |= {"documents": Documents(documents), "document": documents[0]}
        inside = flow.scope_inside(scope, **names).replace(conventions=None)
        for trial in conversions_of(flow):
            with suppress(NeedsResult):
                trial.refuse_two_readings(inside)

    def _input(self, name: str, scope: Scope) -> Any:
        declared = self._step.loaded.inputs[name]
        with suppress(ValueError):
            if name in self._step.inputs:
                return declared.value_of(self._step.given_as(name, scope), True)
        raise NeedsResult


class Call(RunsFlow, keyword="call"):
    """Run another flow as part of this run. The outputs are that flow's."""

    def run(self, context: Context) -> Mapping[str, Any]:
        return self.loaded.handled(self.entering(context), self.loaded.perform)


class Trigger(RunsFlow, keyword="trigger"):
    """Run a child integration, with its own run id, log and documents, and wait for it.

    The outputs are the child's, with its `run`, its `status` and the `documents` that it stored. The child
    reads the first document as `document`. What it writes counts for the batch that triggered it.
    """

    document = option(many(nested(Attachment)), "The documents to hand over, such as `batch`.", [])
    await_imports = option(
        FLAG, "Also wait for the result of each import that the child started.", False, only=AROUND_A_WRITE
    )
    fail_with_child = option(
        FLAG, "Whether a failed step of the child fails this one. The run ends as failed either way.", True
    )
    assumed = option(FLAG, "The flow is a guess, so a live run refuses to start it.", False)

    def output_names(self) -> Set[str] | None:
        declared = super().output_names()
        return None if declared is None else {*declared, "run", "status", "documents"}

    def run(self, context: Context) -> Mapping[str, Any]:
        if self.assumed and context.session.mode == "live":
            fix = "Name it in the export's tenant file or, in a converted flow, remove `assumed`."
            raise FlowError(f"which flow it triggers is a guess. {fix}", code="assumed_child")
        documents = [attachment.attached(context) for attachment in self.document]
        names = {"documents": Documents(documents)} | ({"document": documents[0]} if documents else {})
        run_id = f"{context.session.run}.{sha256(context.address.encode()).hexdigest()[:10]}"
        gathered = Gathered([], due=context.gathered.due)
        child = self.entering(context, **names).but(gathered=gathered, run_id=run_id)
        context.gathered.children.append(run_id)
        try:
            with _recording(child):
                outputs = self.loaded.handled(child, self.loaded.perform)
                if self.await_imports:
                    read_pending_imports(child, context.address)
            outputs = extended(outputs, run=run_id, status="succeeded")
        except StepError as error:
            if self.fail_with_child:
                raise
            context.effects.log(entry_for(context, "error", f"its child {run_id} failed: {error}"))
            outputs = {"run": run_id, "status": "failed"}
        stored = child.gathered.documents or []
        if None in stored:
            return Outputs(present_in(outputs), NeedsResult())
        return extended(outputs, documents=Documents(document for document in stored if document is not None))


@contextmanager
def _recording(child: Context) -> Iterator[None]:
    session = child.session
    started, status, errors = session.clock.time(), "succeeded", list[Problem]()
    try:
        yield
    except (OrchestrateError, Interruption) as error:
        status = "paused" if isinstance(error, Paused) else "failed"
        errors = error.problems if isinstance(error, OrchestrateError) else []
        raise
    finally:
        earlier = session.journal.get(ChildEntry, child.address)
        if earlier is None or earlier.status != status:
            ended = session.clock.time()
            child.effects.record(
                ChildEntry(child.address, child.run_id, child.flow.name, status, started, ended, errors)
            )
