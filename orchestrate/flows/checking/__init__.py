"""Finding a flow's mistakes without running it, by a walk that works out what each option can see."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import TYPE_CHECKING, Any, TypeGuard

from msgspec.structs import replace

from orchestrate import lazy
from orchestrate.batching import Aggregation
from orchestrate.connectors import Paging
from orchestrate.engine.flow import FLOW_NAME, FlowModel
from orchestrate.engine.loop.looping import Looping
from orchestrate.engine.step import STEPS, Handler, Step
from orchestrate.errors import FlowError, Place, Problem, did_you_mean
from orchestrate.expressions import DIALECTS, Expression, usage_of
from orchestrate.expressions.expression import Program
from orchestrate.expressions.parser import place_inside
from orchestrate.flows.checking.templates import malformed_templates, prefixes_declared
from orchestrate.flows.checking.visible import Visible, nearest
from orchestrate.options import REQUIRED, Options, everything_in, opened, place_of, report, words_left_out
from orchestrate.steps import BatchLoop, Group, Parallel, Template, Trigger, Values, While
from orchestrate.steps.child import RunsFlow
from orchestrate.steps.mapping import MappingTable

if TYPE_CHECKING:
    from orchestrate.steps.request import RequestStep

_EVERYWHERE = ("data", "inputs", "documents", "tenant", "logs")
_OF_A_HANDLER = ("isSuccess", "processingError")


def check_flow(flow: FlowModel) -> None:
    """Report every wrong reference and template in a flow and its children. It may be partly built."""
    checker = _Checker(flow)
    checker.flow(flow, frozenset())
    if checker.problems:
        report(FlowError(dict.fromkeys(checker.problems)))


class _AnyBatch:
    """Stands for a batch, so that a loop itself can say which names it gives a pass."""

    def __init__(self, loop: Looping) -> None:
        self.key = self.key_names = [rule.name for rule in getattr(loop, "group_by", ())]

    def __getattr__(self, name: str) -> int:
        return 1


class _Checker:
    def __init__(self, root: FlowModel) -> None:
        self.problems: list[Problem] = []
        self._left_out = words_left_out()
        self._checked: set[tuple[FlowModel, frozenset[str]]] = set()
        triggers = (part for part in everything_in(root) if isinstance(part, Trigger))
        children = (trigger.flow for trigger in triggers if trigger.document or _is_doubtful(trigger))
        # The root may be a child that is checked alone, and then it lacks what its parent would give it.
        self._with_document = [root, *children]
        usage = usage_of(part for part in _own_parts(root) if isinstance(part, Program))
        self._knows_connections = bool(root.connections) and not usage.reads("document")

    def flow(self, flow: FlowModel, inherited: frozenset[str]) -> None:
        connections = inherited.union(flow.connections)
        if (flow, connections) in self._checked:
            return
        self._checked.add((flow, connections))
        names = {*_EVERYWHERE, "document"} if flow in self._with_document else set(_EVERYWHERE)
        every_step = {part.name or "" for part in _own_parts(flow) if isinstance(part, Step)}
        visible = Visible(flow, names, connections, every_step, self._left_out)
        after = self._steps(flow.steps or (), visible)
        self._values(flow.outputs, "outputs", after)
        self._handler(flow.on_error, FLOW_NAME, visible)
        for read_back in flow.read_back or ():
            after = self._steps(read_back.steps, visible)
            self._values(read_back.items, 'read_back, "items"', after)
            self._values(read_back.key, 'read_back, "key"', after.seeing("item"))

    def _say(self, cause: str, place: Place | None) -> None:
        self.problems += FlowError(cause, place).problems

    def _steps(self, steps: Sequence[Step], visible: Visible) -> Visible:
        """Check the steps, and give what a further step would see."""
        for step in steps:
            self._step(step, visible)
            visible = visible.publishing(step.name, _outputs(step))
            if isinstance(step, Template):
                visible = _knowing_prefixes(
                    visible, ("data", step.name, "message"), prefixes_declared(step.text)
                )
        return visible

    def _handler(self, handler: Handler | None, name: str, visible: Visible) -> None:
        if handler is not None:
            self._steps(handler.steps, visible.seeing("error").adding(name, *_OF_A_HANDLER))

    def _step(self, step: Step, visible: Visible) -> None:
        per = {"": visible, "result": visible.seeing("item", "reply"), "key": visible.seeing("key")}
        per["record"] = visible.seeing("item")
        per |= {"job": visible.seeing("job"), "reply": visible.seeing("job", "reply", "status", "headers")}
        done = {"on_error"}
        if isinstance(step, Looping):
            per |= self._loop(step, visible)
            done |= {"steps", "branches", "on_pass_error"}
            if isinstance(step, BatchLoop) and step.mapping:
                self._mapping(step.mapping, per["record"])
                done.add("fold")
        elif isinstance(step, Values):
            earlier = visible.publishing(step.name, set())
            for name, expression in (step.set or {}).items():
                self._values(expression, step.called(), earlier)
                earlier = earlier.adding(step.name, name)
            done.add("set")
        elif isinstance(step, RunsFlow):
            self._child(step, visible)
            done.add("flow")
        elif _is_request(step):
            self._connection(step, visible)
        self._options(step, step.called(), per, done)
        self._handler(step.on_error, step.name, visible)

    def _loop(self, loop: Looping, outside: Visible) -> dict[str, Visible]:
        """Check the body, and give what the loop's other options see."""
        probe: Any = _AnyBatch(loop)
        with_batch = outside.seeing("batch")
        if isinstance(loop, BatchLoop):
            prefixes = prefixes_declared(loop.fold.header) if loop.fold.item else None
            with_batch = _knowing_prefixes(replace(with_batch, batch_loop=loop), ("batch",), prefixes)
        names = loop.names(probe)
        inside = (with_batch if "batch" in names else outside).seeing(*names)
        inside = after = inside.publishing(loop.name, {*loop.pass_outputs(probe), *_reduced(loop)})
        branches = loop.branches or () if isinstance(loop, Parallel) else ()
        for body in (loop.steps, *(branch.steps or () for branch in branches)):
            after = replace(after, steps={**after.steps, **self._steps(body, inside).steps})
        self._handler(loop.on_pass_error, loop.name, inside)
        if "on_pass_error" in loop.given:
            after = after.adding(loop.name, *_OF_A_HANDLER)
        record = outside.seeing("item").adding(loop.name, "item")
        return {"record": record, "batch": with_batch, "pass": after}

    def _options(
        self, part: Options, label: str, per: dict[str, Visible], done: Set[str] = frozenset()
    ) -> None:
        if DIALECTS[per[""].flow.dialect or "standard"].escapes:
            self.problems += malformed_templates(part)
        for name, declared in part.options.items():
            if name in done or not (value := getattr(part, name)):
                continue
            visible = _refined(part, name, per.get(declared.per, per[""]))
            if declared.kind is STEPS:
                self._steps(value, visible)
                continue
            self._values(value, f'{label}, "{name}"', visible)
            for inner in opened(value):
                if isinstance(inner, Options):
                    self._options(inner, label, per)

    def _values(self, value: object, label: str, visible: Visible) -> None:
        for program in opened(value):
            if isinstance(program, Program) and isinstance(program.source, str):
                for at, cause in visible.mistakes(program):
                    self._say(f"{label}: {cause}", place_inside(program.place, program.source, at))

    def _mapping(self, mapping: MappingTable, visible: Visible) -> None:
        for value in mapping.outline.values if mapping.outline else ():
            if value.is_expression:
                here = visible.seeing("part") if value.part else visible
                for _, cause in here.mistakes(Expression(value.text)):
                    self._say(f"{value.cell}: {cause}", None)

    def _connection(self, step: RequestStep, visible: Visible) -> None:
        name, known = step.connection, visible.connections
        is_sure = self._knows_connections and visible.lacks(name, known) if name else not _is_doubtful(step)
        is_a_path = step.url is None or str(step.url.source).startswith("/")
        if is_sure and (cause := step.connection_mistake(known, lambda: is_a_path)):
            self._say(f"{step.called()}: {cause}", place_of(step.given.get("connection")) or step.place)

    def _child(self, step: RunsFlow, visible: Visible) -> None:
        if not isinstance(child := step.flow, FlowModel):
            return
        unknown = [name for name in step.inputs if name not in child.inputs]
        for name in unknown:
            if visible.lacks(name, child.inputs):
                cause = f'flow "{child.name}" has no input "{name}".{nearest(name, child.inputs)}'
                written = next(key for key in step.given["inputs"] if key == name)
                self._say(f"{step.called()}: {cause}", place_of(written) or step.place)
        for name, declared in child.inputs.items():
            is_needed = declared.default is None and not (declared.optional or _is_doubtful(declared))
            if is_needed and visible.lacks(name, step.inputs) and not did_you_mean(name, unknown):
                cause = f'flow "{child.name}" needs the input "{name}". Give it under inputs.'
                self._say(f"{step.called()}: {cause}", step.place)
        self.flow(child, frozenset(visible.connections))


def _is_request(part: Options) -> TypeGuard[RequestStep]:
    return lazy.is_a(part, "steps.request:RequestStep")


def _refined(part: Options, name: str, visible: Visible) -> Visible:
    """The few options that see more or less than their `per` says."""
    if isinstance(part, Aggregation) and "reduce" in part.given and part.options[name].per:
        return visible.seeing("accumulator")
    if lazy.is_a(part, "connectors.lookup:Lookup") and name == "found":
        return visible.seeing("reply")
    if _is_request(part) and name == "url" and part.creation:
        return visible.seeing("job")
    if isinstance(part, Paging):
        return replace(visible, names=visible.names - {"reply"})
    if isinstance(part, While) and name == "condition":
        return visible.publishing(part.name, set(_reduced(part)))
    return visible


def _knowing_prefixes(visible: Visible, path: tuple[str, ...], prefixes: Set[str] | None) -> Visible:
    others = {known: declared for known, declared in visible.prefixes.items() if known != path}
    return replace(visible, prefixes=others if prefixes is None else {**others, path: prefixes})


def _reduced(loop: Looping) -> Iterable[str]:
    return (name for name, rule in loop.aggregate.items() if "reduce" in rule.given or _is_doubtful(rule))


def _is_doubtful(part: Options) -> bool:
    """Whether one of its own options was wrong, so that what it would do is not known."""
    required = (name for name, declared in part.options.items() if declared.default is REQUIRED)
    return any(name not in part.options or getattr(part, name) is None for name in (*part.given, *required))


def _outputs(step: Step) -> Set[str] | None:
    if _is_doubtful(step):
        return None
    if isinstance(step, Group):
        written = step.given["steps"]
        none_left_out = isinstance(written, list) and len(written) == len(step.steps)
        names = _outputs(step.steps[-1]) if none_left_out and step.steps else None
    else:
        names = step.output_names()
    return names if names is None or step.on_error is None else {*names, *_OF_A_HANDLER}


def _own_parts(part: Options) -> Iterator[Any]:
    """Like `everything_in`, without the flows that it runs."""
    for _, value in part.parts():
        if not isinstance(value, FlowModel):
            yield value
            if isinstance(value, Options):
                yield from _own_parts(value)
