"""The nodes that run another export: a child integration or a subflow."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from orchestrate.data import to_text
from orchestrate.errors import FlowError
from orchestrate.expressions import Expression, usage_of
from orchestrate.expressions.evaluation import text_literal
from orchestrate.expressions.parser import literal
from orchestrate.flows.exports.envelope import Expr, Part, read_export
from orchestrate.flows.exports.names import hole
from orchestrate.flows.exports.tenant import Need, need_of
from orchestrate.flows.exports.translation import Data, Translation, present, translates
from orchestrate.options import beside_flow

INTEGRATION_SYSTEM = ".maya.IntegrationFrameworkTrigger"
SUBFLOW = ".maya.FlowSubflow"
_OPTIONAL: Data = {"type": "any", "optional": True}


def _subflow(folder: Path, flow_id: str) -> Path:
    for path in sorted(folder.glob("*.suborchestration")):
        with suppress(FlowError):  # A broken neighbour is no concern of this flow.
            if flow_id in map(read_export(path).fields.get, ("id", "name")):
                return path
    raise ValueError(f'no readable .suborchestration in {folder} has the id "{flow_id}". Put it there.')


def _named(folder: Path, name: str) -> Path | None:
    return next((path for path in folder.glob("*.orchestration") if path.stem == name), None)


@translates("CallSubflow")
def call(translation: Translation, node: Part) -> Data:
    inputs = translation.assignments(node, "parameters")
    path = _subflow(translation.path.parent, node.get("subflowId", str))
    callee = translation.translate(path, translation)
    translation.subflows.append(callee)
    translation.senders += callee.senders
    translation.requests += callee.requests
    translation.labels |= callee.labels
    translation.id_types |= callee.id_types
    translation.typed_reads |= callee.typed_reads
    translation.writes_logs |= callee.writes_logs
    translation.optional |= callee.optional
    for need, fails_without in list(callee.needs.items()):
        translation.need(need, fails_without)
        if need.section == "parameters":  # A subflow shares its caller's launch.
            inputs.setdefault(need.name, f"inputs[{literal(need.name)}].orElse(null)")
    return present(call=node.get("name", str), flow=path, inputs=inputs)


def _launch_parameters(translation: Translation, node: Part) -> dict[str, str]:
    found: dict[str, str] = {}
    for mapping in node.parts("integrationLaunchParameterData"):
        for parameter in mapping.parts("parameters"):
            value = parameter.get("value", Part)
            if (field := value.expression_field()) and parameter.get("shouldSend", bool, True):
                label = translation.known_value(translation.expression(parameter, "nameProp"))
                if label is None:
                    raise ValueError("a launch parameter's name is known only when it runs.")
                source = translation.expression(value, field)
                if found.setdefault(to_text(label), source) != source:
                    raise ValueError(
                        f'it sends two launch parameters with the label "{label}", which is not supported.'
                    )
            elif field or not any(value.fields.values()):  # It is held back, or has no value.
                parameter.dismiss("nameProp", "value", "shouldSend")
    return found


def _sent_types(translation: Translation, node: Part) -> dict[str, str]:
    """The type of each launch parameter, by the tag of its value."""
    found = {}
    for mapping in node.parts("integrationLaunchParameterData"):
        for parameter in mapping.parts("parameters"):
            label, tag = parameter.optional("nameProp", Expr), parameter.get("value", Part).tag
            if label and (kind := tag.removesuffix("LaunchParameterValue").lower()) != tag.lower():
                found[str(translation.known_value(label.source))] = kind.replace("numeric", "number")
    return found


def _attachment(translation: Translation, document: Part) -> Data:
    labels = translation.optional_expression(document, "documentTags")
    retrieved = translation.optional_expression(document, "retrieved")
    if retrieved not in (None, "false"):
        given = f"({labels})" if labels else "[]"
        labels = f'if ({retrieved}) {given}.add("Retrieved") else {given}'
    return present(
        document=translation.expression(document, "document"),
        name=translation.text(document, "documentName"),
        labels=labels,
    )


def _system_id(translation: Translation, reference: str) -> str | None:
    known = translation.known_value(reference)
    if isinstance(known, dict):
        known = next(iter(known.values()), None)
    return None if known is None else to_text(known)


def _assume(translation: Translation, reference: str, handler: Path, integration: Need) -> None:
    """Take it that the reference means this handler, and make up the attributes that it is read from."""
    translation.assumed = reference
    translation.guessed.add(integration)
    translation.warn(
        "assumed_child",
        f"no tenant file says which flow it triggers. Plans, tests and sandbox runs take {handler.name}.",
    )
    for call in usage_of([Expression(reference), *translation.sources_behind(reference).values()]).calls:
        found = need_of(call.name, list(map(text_literal, call.arguments)))
        if found and found[0].section == "attributes" and not translation.tenant.supplies(found[0]):
            translation.tenant.attributes[found[0].name] = handler.stem
            translation.guessed.add(found[0])


def _candidates(translation: Translation, reference: str) -> dict[str, Path]:
    """The exports that a trigger can mean, by integration id: one, unless only the run can tell."""
    integrations, path = translation.tenant.integrations, translation.path
    listed = {name: beside_flow(file) for name, file in integrations.items() if file is not None}
    system = _system_id(translation, reference)
    if system and (found := listed.get(system) or _named(path.parent, system)):
        return {system: found}
    if listed and not system:
        return listed
    translation.need(integration := Need("integrations", system or "INTEGRATION_SYSTEM_ID"), True)
    # One handler can stand for only one integration.
    may_assume = not listed and translation.assumed in (None, reference)
    if may_assume and (handler := _named(path.parent, f"{path.stem}_Handler")):
        _assume(translation, reference, handler, integration)
        return {handler.stem: handler}
    return {}


def _refuse_misplaced(translation: Translation) -> None:
    for caller in (translation, *translation.callers):
        if "JoinLoop" in caller.enclosing:
            raise ValueError(
                "Workday does not allow a trigger inside a join loop. Trigger from a later loop."
            )
        if caller.export.get("type", str) not in (INTEGRATION_SYSTEM, SUBFLOW):
            raise ValueError("Workday allows a trigger only in the Integration System template.")
        if caller.export.get("type", str) != SUBFLOW:  # Only a subflow runs as part of its caller.
            break


@translates("TriggerIntegration")
def trigger(translation: Translation, node: Part) -> Data:
    _refuse_misplaced(translation)
    translation.infer(
        "childDocuments leaves out the child's input, and a failed child does not fail its trigger"
    )
    name, reference = node.get("name", str), translation.expression(node, "childIntegration")
    translation.names.outputs[name] = {"childDocuments": "documents"}
    inputs = _launch_parameters(translation, node)
    documents = [_attachment(translation, document) for document in node.parts("launchInputDocumentData")]
    cases = []
    for system, path in _candidates(translation, reference).items():
        child = translation.translate(path, translation)
        translation.children.append(child)
        translation.senders += child.senders
        translation.requests += child.requests
        for label, id_type in child.id_types if not child.tenant.references else ():
            given = inputs.get(label, "null")
            sources = " ".join([given, *(each.source for each in translation.sources_behind(given).values())])
            if "createReference" in sources and literal(id_type) not in sources:
                translation.warn_of_another_id_type(label, id_type)
        for need, read_as in child.typed_reads:
            if (sent := _sent_types(translation, node).get(need.name, read_as)) != read_as and need.is_input:
                cause = f"it sends {need} as {sent}, and its child reads that as {read_as}"
                translation.warn("value_type", f"{cause}. A tenant would fail, but here it is converted.")
        for label in inputs:
            child.inputs.setdefault(label, _OPTIONAL)
        step = present(trigger=name, flow=path, document=documents, inputs=inputs)
        step |= {"await_imports": True, "fail_with_child": False}
        if translation.assumed and path.stem == f"{translation.path.stem}_Handler":
            step["assumed"] = True
        cases.append({"when": f"({reference}).getIDValues().contains({literal(system)})", "steps": [step]})
    if cases and (_system_id(translation, reference) or "assumed" in step):
        return step
    message = f'the tenant file has no flow under integrations for "{hole(reference)}".'
    return {
        "branch": name,
        "cases": cases,
        "otherwise": [{"assert": name, "that": "false", "message": message}],
    }
