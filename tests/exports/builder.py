"""Writes exports in Workday's format: `node("Log", "Say", message=E('"Hello"'))`."""

import json
from typing import NamedTuple

INTEGRATION = ".maya.IntegrationFrameworkTrigger"


class Tagged(NamedTuple):
    tag: object
    payload: object


def enveloped(value):
    if isinstance(value, Tagged):
        return {"_type": value.tag, "_value": value.payload}
    if value is None:
        return {"_type": ["Opt", "Any"], "_value": None}
    if isinstance(value, list):
        return {"_type": ["List", "Any"], "_value": [enveloped(member) for member in value]}
    if isinstance(value, dict):
        return {"_type": ["Map", "Any"], "_value": {key: enveloped(member) for key, member in value.items()}}
    return {
        "_type": {bool: "Boolean", int: "Int", float: "Decimal", str: "String"}[type(value)],
        "_value": value,
    }


def record(tag, /, **fields):
    return Tagged(tag, {name: enveloped(value) for name, value in fields.items()})


def some(value):
    return Tagged(["Opt", value.tag], enveloped(value))


def E(source, type="String"):  # noqa: N802
    return record(["Expr", type], type=Tagged("Type", type), source=source, isAuto=False)


def node(tag, name, /, **fields):
    return record(tag, **{"name": name, "isDisabled": False, "errorHandler": None, "notes": [], **fields})


def export(name, *nodes, type=INTEGRATION, start=None, end=None, handler=None, **resources):
    flow = record(
        "Flow",
        id=f"id-of-{name}",
        name=name,
        type=Tagged("FlowType", type),
        start=start or record("StartIntegrationFrameworkTrigger", parameters=[]),
        end=end or record("EndEmptyMaya"),
        nodes=list(nodes),
        resources=record("ResourceProvider", **resources),
        errorHandler=handler,
        defaultLocale=record("Locale", value=E('"""en_US"""')),
    )
    return json.dumps({"flowVersion": "3.3.0", **enveloped(flow)})


def subflow(name, parameters, exports, *nodes):
    declared = [
        record("ExprParameter", name=key, expr=default and some(E(default)))
        for key, default in parameters.items()
    ]
    start, end = record("StartSubflow", parameters=declared), record("EndSubflow", exports=assigned(exports))
    return export(name, *nodes, type=".maya.FlowSubflow", start=start, end=end)


def synchronous(name, body, *nodes, **more):
    end = record("EndSync", headers=[], body=some(body))
    return export(name, *nodes, type=".maya.FlowSync", start=record("StartBasic"), end=end, **more)


def assigned(sources):
    return [
        record("Assignment", param=record("Parameter", name=name), expr=E(s)) for name, s in sources.items()
    ]


def values(name, sources, **more):
    return node("CreateValues", name, values=assigned(sources), **more)


def template(name, text, media_type="text/xml", **more):
    return node(
        "CreateTextTemplate", name, message=Tagged("TextTemplate", text), contentType=media_type, **more
    )


def store(title, source, **more):
    fields = {"document": E(source), "documentTitle": E(f'"{title}"'), "attachToIntegrationEvent": E("true")}
    return node("StoreDocument", f"Store_{title.replace('.', '_')}", **fields | more)


def message(name, summary, severity="INFO", **more):
    return node(
        "SendIntegrationMessage", name, severity=severity, summary=E(summary), condition=E("true"), **more
    )


def check(name, *conditions, **more):
    assertions = [
        record("Assertion", assertion=E(that), message=E(json.dumps(f"Not {that}."))) for that in conditions
    ]
    return node("ContinueOnConditions", name, assertions=assertions, **more)


def handler(strategy, *nodes):
    return some(node("ErrorHandler", "_errorHandler", strategy=strategy, nodes=list(nodes)))


def fold(kind, name, source=None, when=None, **fields):
    data = {"data": E(source)} if source else {}
    return record(f"{kind}FoldValue", nameProp=name, condition=when and some(E(when)), **data, **fields)


def xml_fold(name, source, header, footer, **fields):
    return fold(
        "Xml", name, source, **{"headerText": header, "footerText": footer, "separator": None, **fields}
    )


def text_fold(name, source, separator="\n", **fields):
    return fold("Text", name, source, contentType="text/plain", lineSeparator=separator, **fields)


def passes(name, body=(), folds=(), on_pass=None, fail_on_empty=False):
    aggregate = node("Aggregate", "Totals", failOnEmptyStream=fail_on_empty, foldValues=list(folds))
    group = node("ImplicitGroup", f"_group_{name}", nodes=list(body), errorHandler=on_pass)
    return {"group": group, "aggregateNode": some(aggregate) if folds else None}


def loop(name, items, body=(), folds=(), on_pass=None, fail_on_empty=False, **more):
    return node("Loop", name, inputData=E(items), **passes(name, body, folds, on_pass, fail_on_empty), **more)


def batch_loop(name, items, strategy, body=(), folds=(), batch=None, **more):
    batch = batch or xml_fold("batch", f'data("{name}", "item")', "<Batch>", "</Batch>")
    fields = {"inputData": E(items), "batchStrategy": strategy and some(strategy), "foldValue": batch}
    return node("BatchLoop", name, **fields, **passes(name, body, folds), **more)


def by_size(size):
    return record("SizeBasedBatchStrategy", size=E(str(size), "Number"))


def by_condition(condition, mode, keep):
    mode = f"BATCH_FORMATION_MODE_{mode}"
    return record(
        "CustomBatchStrategy", condition=E(condition), batchFormationMode=mode, keepLeadingItems=keep
    )


def by_group(**keys):
    rules = [record("GroupedBy", nameProp=name, value=E(key), descending=False) for name, key in keys.items()]
    return record("GroupBatchStrategy", groups=rules)


def join_loop(name, primary, side, body=(), folds=(), missing="SKIP_RECORD", multiple=None, joined_values=()):
    """`primary` and `side` are each an output name, an iterator and a key."""
    fields = {"outputName": side[0], "iterator": E(side[1]), "key": E(side[2]), "values": list(joined_values)}
    return node(
        "JoinLoop",
        name,
        outputName=primary[0],
        iterator=E(primary[1]),
        joins=[record("Join", key=E(primary[2]), **{"from": [record("JoinWith", **fields)]})],
        missingMatch=record("MissingMatchRule", matchType=missing, log=None),
        multipleMatches=multiple or record("UseFirst", retainMultipleMatches=False),
        **passes(name, body, folds),
    )


def branch(name, cases, otherwise=(), **more):
    arms = [
        record(
            "WhenBranch",
            name="IF",
            condition=E(when),
            group=node("ImplicitGroup", f"_group_IF_{name}", nodes=nodes),
        )
        for when, nodes in cases.items()
    ]
    rest = node("ImplicitGroup", f"_else_{name}", nodes=list(otherwise))
    return node("BranchOnConditions", name, ifBranches=arms, elseBranch=rest, enableOutputs=True, **more)


def existing(source, media_type=None):
    return record("DataRefBody", dataRef=E(source), contentType=media_type)


def request(name, address, body=None, tag="SendWorkdayApiRequest", **more):
    fields = {
        "path" if "Workday" in tag else "url": E(address),
        "method": "POST" if body else "GET",
        "body": body and some(body),
        "responseType": "Any",
        "overallTimeoutMs": 300_000,
        "retryConfigRef": "_DEFAULT_WORKDAY_RETRY_CONFIG",
    }
    return node(tag, name, **fields | more)


def trigger(name, system, document=None, title="input.txt", tag=None, parameters=None, **more):
    tags = tag and some(E(f'List.stringList("{tag}")'))
    attached = document and record(
        "IntegrationRepositoryDocumentData",
        document=E(document),
        documentName=E(f'"{title}"'),
        documentTags=tags,
    )
    sent = [
        record("IntegrationLaunchParameter", nameProp=E(f'"{label}"'), value=value, shouldSend=True)
        for label, value in (parameters or {}).items()
    ]
    return node(
        "TriggerIntegration",
        name,
        childIntegration=E(f"instanceRef.integrationReference({system})"),
        launchInputDocumentData=[attached] if attached else [],
        integrationLaunchParameterData=[record("IntegrationLaunchParameterMapping", parameters=sent)],
        **more,
    )


def call(name, callee, /, **arguments):
    return node("CallSubflow", name, subflowId=f"id-of-{callee}", parameters=assigned(arguments))
