"""The state of one export's translation, which the translators of its nodes share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from orchestrate.data import to_text
from orchestrate.errors import FlowError, OrchestrateError, Place, Problem, did_you_mean
from orchestrate.expressions import DIALECTS, Expression, Scope, TextTemplate
from orchestrate.expressions.functions.tenant import listed, of_provider
from orchestrate.flows.exports.envelope import Expr, Part, chosen
from orchestrate.flows.exports.fields import untranslated
from orchestrate.flows.exports.names import Names, as_template, outputs_read
from orchestrate.flows.exports.tenant import Need, TenantFile, need_of
from orchestrate.options import PlacedList, PlacedMapping, placed, report

Data = dict[str, Any]
Translator = Callable[["Translation", Part], Data]
T = TypeVar("T", bound=Translator)
TRANSLATORS: dict[str, Translator] = {}
BUILT_IN = "_DEFAULT_"  # How the ids of Workday's own resources start.
DOCUMENT = "document"  # The input for a flow's one document, where the tenant file names none.

_STRATEGIES = {"PropagateError": "fail", "ConditionalOutputs": "continue", "GlobalErrorHandler": "fail"}
_GUARDED = "guarded"  # Among the enclosing tags: a handler goes on past a failure here.
_PASSING_ON = ("Group", "ImplicitGroup", "BranchOnConditions")  # These give their last step's outputs.
_BY_ITS_NAME = (".isAfter", ".isBefore")
_WITH_AN_ID_TYPE = {  # How many arguments each then has.
    "intsys.mapReverseLookup": 4,
    "intsys.mapReverseLookupWithIntMapDefault": 4,
    "intsys.mapReverseLookupWithDefault": 5,
}
_TYPED_READER = re.compile(r"lp\.(string|number|boolean)Param|attrstore\.(string|number|boolean)Value")
_ID_READERS = ("lp.referenceData", "lp.referenceDataList", "lp.wids")
_TEXT_OF_A_TEMPLATE = re.compile(r"\{\{data\.(\w+)\.message(\.(toString|asTEXT|trim)(\(\))?)*\}\}")
_READS_THE_TENANT = re.compile(r"(lp|bp|intsys|attrstore|context|system|resource)\.|\.(get|has)Param")


def translates(*tags: str) -> Callable[[T], T]:
    """Register the decorated function as what turns these nodes into a step, less its handler."""

    def register(translator: T) -> T:
        TRANSLATORS.update(dict.fromkeys(tags, translator))
        return translator

    return register


class StepPlace(Place):
    """An export is one long line, so a place in it is a step."""

    step = ""

    def __str__(self) -> str:
        return f'{self.file}, step "{self.step}"' if self.step else self.file


def _with_place(value: Any, place: Place) -> Any:
    if hasattr(value, "place"):
        return value
    if not isinstance(value, dict | list):
        return placed(value, place) if isinstance(value, str) else value
    if isinstance(value, dict):
        holder: Any = PlacedMapping({name: _with_place(member, place) for name, member in value.items()})
    else:
        holder = PlacedList(_with_place(member, place) for member in value)
    holder.place = place
    return holder


def _fixed_formats_in(export: Part) -> dict[str, str]:
    resources = export.fields.get("resources")
    return {
        key: kind
        for kind, members in (resources.fields if isinstance(resources, Part) else {}).items()
        for key, member in (members.fields if isinstance(members, Part) else {}).items()
        if isinstance(member, Part) and "fixedwidth" in f"{kind} {member.tag}".lower()
    }


def present(**options: Any) -> Data:
    """The options that are not null or empty."""
    return {name: value for name, value in options.items() if value not in (None, [], {})}


class Translation:
    """One export's translation so far, and what it has been found to need."""

    translate: Callable[[Path, Translation], Translation]  # Gives that of an export which this one runs.

    def __init__(self, path: Path, export: Part, tenant: TenantFile, callers: list[Translation]) -> None:
        self.path, self.export, self.tenant = path, export, tenant
        self.callers = callers  # The exports that led to this one, nearest first.
        self.data: Data = {}
        self.names = Names()
        self.place = StepPlace(str(path))
        self.inputs: dict[str, Data] = {}
        self.connections: Data = {}
        self.namespaces: dict[str, str] = {}
        self.needs: dict[Need, bool] = {}  # Each with whether every run fails without it.
        self.optional: set[Need] = set()  # The export tests for these before it reads them.
        self.providers: dict[str, dict[str, None]] = {}  # Those under which it reads each launch parameter.
        self.id_types: dict[tuple[str, str], None] = {}  # Each launch parameter, with an id type asked of it.
        self.labels: dict[str, None] = {}  # Those by which it picks its input documents.
        self.values: dict[tuple[str, ...], str] = {}  # The expression behind each created value.
        self.inferences: dict[str, None] = {}
        self.warnings: list[Problem] = []
        self.children: list[Translation] = []  # The integrations that it triggers.
        self.assumed: str | None = None  # The reference that is taken to mean its `_Handler`.
        self.guessed: set[Need] = set()  # What that assumption stands in for.
        self.writes_logs = False
        self.requests: list[str] = []  # The steps so far that call a server, here or in a flow that it runs.
        self.texts: dict[str, str] = {}  # By step, the plain text templates so far.
        self.senders: list[str] = []  # The steps so far that may write, or run a flow that does.
        self.resources: dict[tuple[str, str], Part] = {}  # Those that it uses.
        self.fixed_formats = _fixed_formats_in(export)  # Each one's id, with the kind of resource that it is.
        self.fixed_formats_used: dict[str, None] = {}
        self.typed_reads: dict[tuple[Need, str], None] = {}  # Each value that is read only as this type.
        self.mistakes = 0
        self._switches: set[tuple[str, str]] = set()  # The unknown fields that are false.
        self.subflows: list[Translation] = []
        self.enclosing: list[str] = []  # The tags of the nodes around the present one, and its own.
        self.read_as: list[str] = []  # The present node's name, and those of the nodes that give its outputs.
        self.batch_names: dict[tuple[str, str], str] = {}  # The innermost batch, for when another hides it.

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Report a mistake at the present step, and go on."""
        try:
            yield
        except (ValueError, FlowError) as error:
            self.mistakes += 1
            report(FlowError(str(error), self.place))

    def placed(self, data: Data) -> Data:
        result: Data = _with_place(data, self.place)
        return result

    def infer(self, behaviour: str) -> None:
        self.inferences[behaviour] = None

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Problem(code, f"{self.place}: {message}"))

    def refuse_untranslated(self, part: Part) -> None:
        """Refuse the fields that may mean something, unless the tenant file vouches for them."""
        for tag, field, is_off in dict.fromkeys(untranslated(part)):
            if any(f"{tag}.{field}" in tenant.ignore_fields for tenant in self.tenants):
                self.warn("unknown_field", f'"{field}" of {tag} is ignored, as the tenant file says.')
                continue
            if is_off:  # The builder writes each new option into every export, switched off.
                if (tag, field) not in self._switches:
                    self.warn(
                        "unknown_field", f'"{field}" of {tag} is not known here. It is taken to be off.'
                    )
                self._switches.add((tag, field))
                continue
            with self.noting():
                raise ValueError(
                    f'"{field}" of {tag} is not supported, and may change the result. If you know that it '
                    f"does not, list {tag}.{field} under ignore_fields in the tenant file."
                )

    @property
    def tenants(self) -> list[TenantFile]:
        """Its tenant file and those of its callers, whose settings hold for all that they run."""
        return [each.tenant for each in (self, *self.callers)]

    def has_setting(self, name: str, step: str = "") -> bool:
        """Whether one of those files turns this setting on, for all steps or for this one."""
        values = (getattr(tenant, name) for tenant in self.tenants)
        return any(value is True or step in (value or ()) for value in values)

    def need(self, need: Need, fails_without: bool) -> None:
        is_its_own = need.section == "fixed_width_formats" and need.name in self.fixed_formats
        if is_its_own and not self.tenant.supplies(need):
            self.fixed_formats_used[need.name] = None
            return
        is_reached = not {"BranchOnConditions", "ErrorHandler", _GUARDED}.intersection(self.enclosing)
        self.needs[need] = self.needs.get(need, False) or (fails_without and is_reached)

    def resource(self, kind: str, key: str) -> Part:
        found = self.export.map("resources").map(kind).optional(key, Part)
        if found is None:
            raise ValueError(f'it refers to "{key}", which is not among the export\'s {kind}.')
        self.resources[kind, key] = found
        return found

    def steps(self, holder: Part | None) -> list[Data]:
        found, nodes, outer_names = [], holder.parts("nodes") if holder else [], self.read_as
        last = next((node for node in reversed(nodes) if node.fields.get("isDisabled") is not True), None)
        passes_on = next((tag for tag in reversed(self.enclosing) if tag != _GUARDED), "") in _PASSING_ON
        for node in nodes:
            outer, self.place = self.place, StepPlace(str(self.path))
            self.place.step = str(node.fields.get("name", node.tag))
            handler, around = node.fields.get("errorHandler"), self.enclosing
            goes_on = isinstance(handler, Part) and handler.fields.get("strategy") == "ConditionalOutputs"
            self.enclosing = [*around, node.tag, *[_GUARDED] * (goes_on)]
            self.read_as = [self.place.step, *(outer_names if passes_on and node is last else ())]
            found += self._step(node)
            self.place, self.enclosing, self.read_as = outer, around, outer_names
        return found

    def outputs_read(self, followed_by: str = "") -> set[str]:
        """The present node's outputs that the export seems to read, before text that fits a pattern."""
        return outputs_read(self.read_as, self.export.texts(), followed_by)

    def _step(self, node: Part) -> list[Data]:
        with self.noting():
            if node.is_disabled:
                self.infer("a disabled step is skipped")
                return []
            if node.tag not in TRANSLATORS:
                raise ValueError(
                    f"the node {node.tag} is not supported.{did_you_mean(node.tag, TRANSLATORS)}"
                )
            before = self.mistakes
            step = self.translated(node) | present(on_error=self.handler(node))
            if self.mistakes == before:  # A mistake leaves fields unread.
                self.refuse_untranslated(node)
            return [self.placed(step)]
        # The export will not run. A stand-in spares a further error for each step that reads this one.
        is_named = self.place.step.isidentifier()
        return [self.placed({"branch": self.place.step, "cases": []})] if is_named else []

    def translated(self, node: Part) -> Data:
        return TRANSLATORS[node.tag](self, node)

    def handler(self, guarded: Part | None) -> Data | None:
        handler = guarded.enabled("errorHandler") if guarded else None
        if handler is None:
            return None
        then = chosen(handler.get("strategy", str, "PropagateError"), _STRATEGIES, "error handler strategy")
        self.enclosing.append("ErrorHandler")
        try:
            return present(steps=self.steps(handler), then=then)
        finally:
            self.enclosing.pop()

    def expression(self, part: Part, field: str) -> str:
        """Translate an expression. A wrong one is reported, so that further mistakes are found too."""
        source = part.get(field, Expr).source
        with self.noting():
            self._examine(Expression(source))
            return self.names.rewritten(source).strip()
        return "1"

    def optional_expression(self, part: Part, field: str) -> str | None:
        return self.expression(part, field) if part.optional(field, Expr) else None

    def condition(self, part: Part, field: str = "condition") -> str | None:
        """Translate a condition, or give None if it always holds."""
        source = self.optional_expression(part, field)
        return None if source == "true" else source

    def text(self, part: Part, field: str) -> str:
        """Translate an expression into the template that writes its value."""
        return as_template(self.expression(part, field))

    def template(self, part: Part, field: str) -> str:
        source = part.get(field, str, "")
        with self.noting():
            template = TextTemplate(source)
            self._examine(template)
            if not template.usage.is_constant:
                self.infer("templates insert values unescaped")
            return self.names.rewritten(source, is_template=True)
        return ""

    def assignments(self, part: Part, field: str) -> dict[str, str]:
        return {
            assignment.get("param", Part).get("name", str): self.expression(assignment, "expr")
            for assignment in part.parts(field)
        }

    def _examine(self, program: Expression | TextTemplate) -> None:
        if additions := program.additions:
            shown = " ".join(program.source.split())[:80]
            raise ValueError(f"Workday's language does not have {' or '.join(additions)}. (In `{shown}`.)")
        reads_documents = program.usage.reads("documents")
        for call in program.usage.calls:
            arguments = (self.known_value(argument.source) for argument in call.arguments)
            if call.name in _BY_ITS_NAME:
                self.infer(f"{call.name[1:]} does what its name says, against the reference's wording")
            if len(call.arguments) == _WITH_AN_ID_TYPE.get(call.name):
                self.infer(
                    f"{call.name} passes a key on as it is, unless references gives it in that ID type"
                )
            if _READS_THE_TENANT.match(call.name) and (found := need_of(call.name, known := list(arguments))):
                self.need(*found)
                if found[0].section == "parameters" and call.name != "lp.sequencedValue":
                    self._note_parameter(call.name, found[0].name, known)
                if typed := _TYPED_READER.match(call.name):
                    self.typed_reads[found[0], (typed[1] or typed[2]).replace("string", "text")] = None
                if "exists" in call.name.lower():
                    self.optional.add(found[0])
            elif reads_documents and call.name.startswith(".labels"):
                self.labels |= dict.fromkeys(map(to_text, listed(next(arguments))))
        if reads_documents:
            self._need_documents({call.name for call in program.usage.calls})

    def _note_parameter(self, function: str, label: str, arguments: list[Any]) -> None:
        if arguments[0] not in (label, None) and function.startswith("lp."):
            self.providers.setdefault(label, {})[to_text(arguments[0])] = None
        id_type = "WID" if function == "lp.wids" else arguments[-1]
        if function in _ID_READERS and isinstance(id_type, str):
            self.id_types[label, id_type] = None

    def tell_providers_apart(self) -> None:
        """A label that is read under several providers is several inputs."""
        for label, providers in self.providers.items():
            need = Need("parameters", label)
            named = {name: Need("parameters", of_provider(name, label)) for name in providers}
            if need in self.needs and (len(named) > 1 or self.tenant.supplies(*named.values())):
                fails_without = self.needs.pop(need) and need not in self.optional
                self.needs |= dict.fromkeys(named.values(), fails_without)

    def warn_of_another_id_type(self, label: str, id_type: str) -> None:
        self.warn(
            "id_type",
            f'the launch parameter "{label}" is asked for its {id_type}, but holds ids of another type, '
            "which a live run cannot use. List them under references in the tenant file.",
        )

    def _need_documents(self, functions: set[str]) -> None:
        for name in self.tenant.documents or [DOCUMENT]:
            self.need(need := Need("documents", name), ".get" in functions and not self.tenant.documents)
            if functions & {".getFileNames", ".getDocumentCount"}:
                self.optional.add(need)

    def sources_behind(self, source: str) -> dict[tuple[str, ...], Expression]:
        """The created values that an expression reads, directly or not."""
        found: dict[tuple[str, ...], Expression] = {}
        pending = [Expression(source)]
        while pending:
            for output in pending.pop().usage.outputs:
                if output not in found and output in self.values:
                    found[output] = Expression(self.values[output])
                    pending.append(found[output])
        return found

    def url_template(self, source: str) -> str:
        """A text template that it reads is written out in it, so that its values are checked as a path's."""

        def written_out(found: re.Match[str]) -> str:
            text = self.texts.get(found[1], found[0])
            calls = TextTemplate(text).usage.calls  # A random value or the clock must not be read twice.
            is_steady = all(call.is_method or _READS_THE_TENANT.match(call.name) for call in calls)
            return text.strip() if is_steady else found[0]

        return _TEXT_OF_A_TEMPLATE.sub(written_out, as_template(source))

    def known_value(self, source: str) -> Any:
        """An expression's value, if the export and the tenant file alone decide it; else None."""
        data: dict[str, Data] = {}
        scope = Scope({"data": data, "tenant": self.tenant.shared()}, dialect=DIALECTS["workday"])
        with suppress(OrchestrateError):
            behind = self.sources_behind(source)
            for step, name in self.values:
                if expression := behind.get((step, name)):
                    data.setdefault(step, {})[name] = expression.evaluate(scope)
            return Expression(source).evaluate(scope)
        return None
