"""An export as a whole: its start, its end and its resources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrate.data import to_text
from orchestrate.errors import did_you_mean
from orchestrate.expressions import Scope
from orchestrate.expressions.functions.tenant import lacks_type
from orchestrate.expressions.parser import literal
from orchestrate.flows.exports import loops, requests, steps  # noqa: F401  They register their nodes.
from orchestrate.flows.exports.bodies import body_options, csv_formats, text_format
from orchestrate.flows.exports.children import INTEGRATION_SYSTEM, SUBFLOW
from orchestrate.flows.exports.envelope import Expr, Part, chosen
from orchestrate.flows.exports.fields import NO_EFFECT
from orchestrate.flows.exports.fixed_formats import fixed_formats
from orchestrate.flows.exports.names import ANY_OUTPUT
from orchestrate.flows.exports.tenant import InputDocument, Need
from orchestrate.flows.exports.translation import Data, Translation, present

REQUEST = Need("documents", "request")
_TYPES = (
    *(INTEGRATION_SYSTEM, SUBFLOW, ".maya.FlowSync", ".maya.FlowAsync"),
    *(".maya.FlowBusinessProcessTriggered", ".Mixed.MixedFlow"),
)
_REQUEST_BODY = 'inputs.request.orElse("{}".asJSON())'
_OF_A_REQUEST = {
    **dict.fromkeys(("request", "requestBody"), _REQUEST_BODY),
    **dict.fromkeys(("queryParams", "headers", "requestHeaders"), "inputs"),
}
_JSON_READERS = {"String": "string", "Number": "number", "Boolean": "boolean"}
_RELABELLINGS = {"xml": ".asXML()", "json": ".asJSON()", "csv": ".asCSV()"}


def translate_flow(translation: Translation, is_launched: bool) -> None:
    """Fill in `translation.data`. A launched flow has its own tenant file, not that of its caller."""
    export = translation.export
    translation.data |= {"name": translation.path.stem, "dialect": "workday"}
    body: Data = {"steps": []}
    with translation.noting():
        translation.data["name"] = export.get("name", str, translation.path.stem)
        chosen(export.get("type", str), dict.fromkeys(_TYPES), "flow type")
        with translation.names.seeing(_start(translation)):
            body = _body(translation)
        _declare_inputs(translation, is_launched, body)
        prefixes = export.map("resources").map("xmlNamespaces")
        tenant = translation.tenant.shared() if is_launched else {}
        translation.data |= {"inputs": translation.inputs} | present(
            locale=loops.locale_of(translation, export, "defaultLocale"),
            namespaces={prefix: prefixes.get(prefix, str) for prefix in prefixes.fields}
            | translation.namespaces,
            connections=translation.connections,
            tenant=tenant
            | present(csv_formats=csv_formats(translation), fixed_width_formats=fixed_formats(translation)),
        )
        _check_the_rest(translation, is_launched)
    translation.data |= body


def _check_the_rest(translation: Translation, is_launched: bool) -> None:
    """Refuse what no step has answered for: the flow's own fields, its resources' and the tenant file's."""
    if translation.mistakes:  # They leave fields unread.
        return
    export = translation.export
    for field in export.unread():  # Beside the steps, only a default can change what they do.
        if field not in NO_EFFECT and f"Flow.{field}" not in NO_EFFECT and not field.startswith("default"):
            export.dismiss(field)
            translation.warn("unknown_field", f'"{field}" of Flow is not known here, and has no effect.')
    for part in (export, *translation.resources.values()):
        translation.refuse_untranslated(part)
    if is_launched:
        _check_named_steps(translation, "resend_delivered", translation.senders, "writes")
        for setting in ("allow_failed_reads", "trust_status"):
            _check_named_steps(translation, setting, translation.requests, "calls a server")


def _check_named_steps(translation: Translation, setting: str, known: list[str], does: str) -> None:
    named = getattr(translation.tenant, setting)
    for name in named if isinstance(named, list) else ():
        if name not in known:
            hint = did_you_mean(name, known)
            raise ValueError(
                f'the tenant file\'s {setting} names "{name}", which is no step that {does}.{hint}'
            )


def _start(translation: Translation) -> dict[tuple[str, str], str]:
    """What stands for each output of `data.start` that is not simply an input."""
    is_requested = translation.export.get("type", str) not in (SUBFLOW, INTEGRATION_SYSTEM)
    instead = {("start", name): ours for name, ours in _OF_A_REQUEST.items() if is_requested}
    for parameter in translation.export.map("start").parts("parameters"):
        name, default = parameter.get("name", str), translation.optional_expression(parameter, "expr")
        translation.inputs[name] = present(type="any", optional=bool(default) or None)
        if default:
            instead["start", name] = f"inputs.{name}.orElse({default})"
    if structure := translation.export.map("start").optional("structuredRequest", Part):
        for path, value in _request_fields(translation, structure, ()):
            instead["start", "_".join(["$", *path])] = value
            if len(path) == 1:
                instead.setdefault(("start", path[0]), value)
    return instead


def _request_fields(
    translation: Translation, structure: Part, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each field of a structured request, with the expression that reads it from the JSON body."""
    at = literal("$" + "".join(f"[{literal(name)}]" for name in path))
    body = f"{_REQUEST_BODY}.asJSON()"
    if leaf := structure.optional("treeValue", Part):
        kind = leaf.get("type", object, "String")
        reader = _JSON_READERS.get(str(kind), "jsonData")
        default = leaf.optional("default", object)
        if isinstance(default, Expr):
            default = translation.expression(leaf, "default")
        elif isinstance(default, Part | list):
            raise ValueError(
                f"the default of {'.'.join(path)} in its request is of a kind that is not known here."
            )
        elif default is not None:
            default = literal(to_text(default)) if reader == "string" else to_text(default)
        yield path, f"{body}.{reader}AtJsonPath({at})" + (f".orElse({default})" if default else "")
        return
    yield path, f"{body}.jsonDataAtJsonPath({at})"
    props = structure.map("props")
    for name in props.fields:
        yield from _request_fields(translation, props.get(name, Part), (*path, name))


def _body(translation: Translation) -> Data:
    export, end = translation.export, translation.export.map("end")
    main, handler = translation.steps(export), translation.handler(export)
    handling = (handler or {}).get("steps", [])
    main += _response(translation, end, succeeded=True, unseen=handling, taken=main)
    if handler and any("_orchestration" in text for text in end.texts()):
        handler["steps"] = handling + _response(
            translation, end, succeeded=False, unseen=main, taken=handling
        )
    if translation.writes_logs and export.get("type", str) != SUBFLOW:
        translation.infer("a failure attaches the named logs, after the global handler has run")
        handler = handler or {"then": "fail"}
        earlier = handler.get("steps", [])
        handler["steps"] = [*earlier, {"store": _free_name("logs", earlier), "logs": True}]
    with translation.names.seeing(_outcome(True, handling)):
        headers = {
            header.get("name", str): translation.expression(header, "value")
            for header in end.parts("headers")
        }
        outputs = translation.assignments(end, "exports") | headers
    return {"steps": main} | present(outputs=outputs, on_error=handler)


def _step_names(translated: list[Data]) -> list[str]:
    return [next(iter(step.values())) for step in translated]


def _free_name(name: str, taken: list[Data]) -> str:
    while name in _step_names(taken):
        name += "_"
    return name


def _outcome(succeeded: bool, unseen: list[Data]) -> dict[tuple[str, str], str]:
    """A response may read both the flow's steps and its handler's, of which only one side has run."""
    hidden = _step_names(unseen) + ["_orchestration"] * succeeded
    instead = {(name, ANY_OUTPUT): "null" for name in hidden}
    return instead | {("_orchestration", "isSuccess"): str(succeeded).lower()}


def _response(
    translation: Translation, end: Part, succeeded: bool, unseen: list[Data], taken: list[Data]
) -> list[Data]:
    """The steps that store a synchronous flow's response."""
    with translation.names.seeing(_outcome(succeeded, unseen)):
        body = body_options(translation, end.optional("body", Part))
    if "multipart" in body:
        raise ValueError("a multipart response is not supported.")
    name, format = _free_name("response", taken), text_format(body.get("content_type", ""))
    if "text" in body:
        made = {"template": _free_name("responseText", taken), "format": format, "text": body["text"]}
        return [made, {"store": name, "document": f"data.{made['template']}.message"}]
    if not body:
        return []
    document = f"({body['body']}){_RELABELLINGS[format]}" if format in _RELABELLINGS else body["body"]
    return [{"store": name, "document": document}]


def _declare_inputs(translation: Translation, is_launched: bool, body: Data) -> None:
    tenant, inputs = translation.tenant, translation.inputs
    if "inputs.request.orElse(" in repr(body):
        translation.need(REQUEST, fails_without=False)
    translation.tell_providers_apart()
    for label, id_type in translation.id_types if is_launched else ():
        held, scope = tenant.parameters.get(label), Scope({"tenant": {"references": tenant.references}})
        if lacks_type(scope, held, id_type):
            translation.warn_of_another_id_type(label, id_type)
    if is_launched and any(need.name not in tenant.types for need, _ in translation.typed_reads):
        translation.infer("a parameter or attribute that is not under `types` has the type it is read as")
    for name in translation.names.started:
        if name not in inputs:
            translation.need(Need("parameters", name), fails_without=True)
    given: Mapping[str, Any] = tenant.parameters if is_launched else {}
    for name in [*(name for section, name in translation.needs if section == "parameters"), *given]:
        inputs[name] = {"type": "any"} | _default(given.get(name))
    documents = [name for section, name in translation.needs if section == "documents"]
    for name in [*documents, *tenant.documents] if is_launched else ():
        found = tenant.documents.get(name) or InputDocument(labels=list(translation.labels))
        inputs[name] = present(type="file", labels=found.labels, read=found.read.given) | _default(found.file)


def _default(value: object) -> Data:
    return {"optional": True} if value is None else {"default": value}
