"""The nodes that compute, decide, store and log."""

from __future__ import annotations

from orchestrate.expressions.parser import literal
from orchestrate.flows.exports.bodies import csv_format, json_template, row, text_format
from orchestrate.flows.exports.envelope import Part, chosen, is_false
from orchestrate.flows.exports.names import hole, verbatim
from orchestrate.flows.exports.tenant import Need
from orchestrate.flows.exports.translation import BUILT_IN, Data, Translation, present, translates

_SEVERITIES = {"DEBUG": "debug", "INFO": "info", "WARNING": "warning", "ERROR": "error", "CRITICAL": "error"}


@translates("CreateValues")
def values(translation: Translation, node: Part) -> Data:
    name, assigned = node.get("name", str), {}
    for assignment in node.parts("values"):
        output = assignment.get("param", Part).get("name", str)
        assigned[output] = translation.values[name, output] = translation.expression(assignment, "expr")
    return {"values": name, "set": assigned}


@translates("CreateTextTemplate")
def template(translation: Translation, node: Part) -> Data:
    name, media_type = node.get("name", str), node.get("contentType", str, "text/plain")
    text = translation.template(node, "message")
    reference = node.optional("formatRef", object)
    key = reference.get(next(iter(reference.fields), ""), str) if isinstance(reference, Part) else reference
    if isinstance(key, str) and not key.startswith(BUILT_IN):
        is_csv = key in translation.export.map("resources").map("csvFormats").fields
        if is_csv and key not in translation.fixed_formats:
            translation.names.outputs[name] = {"message": f"message.asCSV({literal(key)})"}
        else:
            translation.need(Need("fixed_width_formats", key), fails_without=True)
            read = f"message.asCSV(resource.fixedWidthFormat({literal(key)}))"
            translation.names.outputs[name] = {"message": read}
    if (format := text_format(media_type)) == "text":
        translation.texts[name] = text
    return {"template": name, "format": format, "text": text}


@translates("CreateJson")
def json(translation: Translation, node: Part) -> Data:
    name = node.get("name", str)
    translation.names.outputs[name] = {"data": "message"}
    text = json_template(translation, node.get("structure", str), node.parts("values"))
    return {"template": name, "format": "json", "text": text}


@translates("StoreDocument")
def store(translation: Translation, node: Part) -> Data:
    name, tags = node.get("name", str), node.fields.get("tags")
    translation.names.outputs[name] = {"entryId": "id", "refId": "id"}
    if isinstance(tags, list):
        labels = f"[{', '.join(literal(str(tag)) for tag in node.get('tags', list))}]" if tags else None
    else:
        labels = translation.optional_expression(node, "tags")
    if isinstance(node.fields.get("attachToIntegrationEvent"), bool):
        attach = None if node.get("attachToIntegrationEvent", bool) else "false"
    else:
        attach = translation.condition(node, "attachToIntegrationEvent")
    is_delivered = node.optional("deliverFromDeliveryService", object)
    if is_delivered and not is_false(is_delivered):
        translation.warn(
            "not_delivered", "its document is stored, but only a tenant's delivery service sends it on."
        )
    return present(
        store=name,
        document=translation.expression(node, "document"),
        title=translation.text(node, "documentTitle"),
        labels=labels,
        attach=attach,
    )


@translates("Log")
def log(translation: Translation, node: Part) -> Data:
    when = translation.condition(node)
    return present(log=node.get("name", str), when=when, message=translation.text(node, "message"))


@translates("SendIntegrationMessage")
def integration_message(translation: Translation, node: Part) -> Data:
    level = chosen(node.get("severity", str, "INFO"), _SEVERITIES, "severity")
    message = translation.text(node, "summary")
    if node.optional("detail", object):
        message += "\n" + translation.text(node, "detail")
    if level == "error":
        translation.infer("an ERROR message makes the run end as failed")
    return present(log=node.get("name", str), when=translation.condition(node), level=level, message=message)


@translates("LogToFile")
def log_to_file(translation: Translation, node: Part) -> Data:
    format = csv_format(translation, node.get("csvFormatRef", str, "_DEFAULT_CSV_FORMAT"))
    translation.writes_logs = True
    return present(
        log=node.get("name", str),
        when=translation.condition(node),
        file=translation.text(node, "logname"),
        row=row(translation, node.map("values"), format.columns),
        separator=format.separator,
        header=format.header,
        quote=None if format.quote == '"' else format.quote,
        escape=format.escape,
    )


@translates("ContinueOnConditions")
def assertions(translation: Translation, node: Part) -> Data:
    """One step however many there are, since a handler may compare its name with an error's locationId."""
    checks = [
        (translation.expression(check, "assertion"), translation.text(check, "message"))
        for check in node.parts("assertions")
    ]
    that, message = checks.pop() if checks else ("true", "")
    for earlier, its_message in reversed(checks):
        that = f"({earlier}) && ({that})"
        message = hole(f"#if {earlier}") + message + hole("else") + its_message + hole("/if")
    return {"assert": node.get("name", str), "that": that, "message": message}


@translates("Validate")
def validate(translation: Translation, node: Part) -> Data:
    rules = [
        {
            "name": check.get("name", str),
            "that": translation.expression(check, "expression"),
            "severity": chosen(check.get("severity", str, "ERROR"), _SEVERITIES, "severity"),
            "message": translation.text(check, "summary"),
        }
        for check in node.parts("validations")
    ]
    return {"validate": node.get("name", str), "rules": rules}


def _passing_on(translation: Translation, name: str, steps: list[Data]) -> list[Data]:
    """The last step's outputs become those of `name`, and so do their changed names."""
    if steps:
        outputs = translation.names.outputs
        outputs[name] = outputs.get(name, {}) | outputs.get(next(iter(steps[-1].values())), {})
    return steps


@translates("Group", "ImplicitGroup")
def group(translation: Translation, node: Part) -> Data:
    name = node.get("name", str)
    return {"group": name, "steps": _passing_on(translation, name, translation.steps(node))}


def _arm(translation: Translation, branch: str, arm: Part | None) -> list[Data]:
    if arm is None or arm.is_disabled:
        return []
    if arm.enabled("errorHandler"):
        steps = [group(translation, arm) | {"on_error": translation.handler(arm)}]
    else:
        steps = translation.steps(arm)
    return _passing_on(translation, branch, steps)


def _align(renamed: dict[str, str], arms: list[list[Data]]) -> None:
    """Where one arm's output has changed its name, a value of that name in another arm takes it too."""
    for last in (arm[-1] for arm in arms if arm and "values" in arm[-1]):
        for theirs in last["set"].keys() & renamed:
            last["set"].setdefault(renamed[theirs].partition(".")[0], f"data.{last['values']}.{theirs}")


@translates("BranchOnConditions")
def branch(translation: Translation, node: Part) -> Data:
    name = node.get("name", str)
    cases = [
        present(
            when=translation.expression(case, "condition"),
            steps=_arm(translation, name, case.get("group", Part, case)),
        )
        for case in node.parts("ifBranches")
        if not case.is_disabled
    ]
    otherwise = _arm(translation, name, node.optional("elseBranch", Part))
    if node.get("exceptionIfNoBranchMatched", bool, False):
        message = verbatim(node.get("exceptionMessage", str, "No branch matched."))
        otherwise = [{"assert": "NoMatch", "that": "false", "message": message}]
    if node.get("enableOutputs", bool, False):
        _align(
            translation.names.outputs.get(name, {}), [otherwise, *(case.get("steps", []) for case in cases)]
        )
        translation.infer("a branch gives the outputs of the last step that it ran")
    return {"branch": name, "cases": cases} | present(otherwise=otherwise)


@translates("TriggerPdfGeneration")
def pdf(translation: Translation, node: Part) -> Data:
    raise ValueError("TriggerPdfGeneration needs Workday's report renderer, so it runs only in a tenant.")
