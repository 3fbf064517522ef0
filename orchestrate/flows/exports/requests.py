"""The nodes that call Workday or another server."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from orchestrate.data import to_text
from orchestrate.flows.exports.bodies import body_options, pairs
from orchestrate.flows.exports.envelope import Expr, Part, chosen
from orchestrate.flows.exports.names import hole
from orchestrate.flows.exports.tenant import Need, credential_from_environment
from orchestrate.flows.exports.translation import BUILT_IN, Data, Translation, present, translates
from orchestrate.steps.http import LARGEST_TENANT_REPLY, METHODS, READS

_RESPONSE_FORMATS = {"Xml": "xml", "Json": "json", "Csv": "csv", "Text": "text", "Any": None}
_OUTPUTS = {"responseStatusCode": "status", "responseHeaders": "headers"}
_LONG_RUNNING = "6h"
_TIME_LIMITS = {
    "timeout": ("overallTimeoutMs", 300_000),
    "connect_timeout": ("connectTimeoutMs", 10_000),
    "response_timeout": ("responseTimeoutMs", 20_000),
}
# These settings' exact names are not known, so a field is known by the words in its name.
_PAGING_FIELDS = {
    "flatten": "flatten",
    "maxpages": "max_pages",
    "(limit|size)param.*name|(limit|size)param$": "size_parameter",
    "param": "parameter",
    "limit|size": "page_size",
    "offset": "start",
    "datapath": "items",
    "tokenpath": "cursor",
    "ur[il]path": "link",
    "rel": "relation",
}


def _connection(translation: Translation, node: Part, to_workday: bool) -> str:
    """The name of the request's connection, which is declared if this is its first use."""
    auth, tenant = node.fields.get("auth"), translation.tenant
    key = auth.optional("resourceName", str) if isinstance(auth, Part) else None
    node.dismiss("auth")  # But for its name: the tenant file says how each credential signs in.
    credential = translation.export.map("resources").map("credentials").optional(key or "", Part)
    name = credential.get("name", str, key) if credential else key
    if name in tenant.credentials:
        settings = tenant.credentials[name]
    elif to_workday:
        name, settings = "workday", tenant.connection
    elif name:
        settings = credential_from_environment(name)
    else:
        name, settings = "web", {}
    if key and not to_workday:
        translation.need(Need("credentials", name), fails_without=False)
    if translation.has_setting("reject_unauthorized"):
        settings = {"reject_unauthorized": True, **settings}
    translation.connections[name] = settings | {
        "max_reply_bytes": settings.get("max_reply_bytes", LARGEST_TENANT_REPLY)
    }
    return name


def _request(translation: Translation, node: Part, to_workday: bool) -> Data:
    """What every kind of request has."""
    for field in ("tlsConfig", "proxyConfig", "pollingConfig", "pollingConfigRef"):
        if node.optional(field, object):
            raise ValueError(f"its {field} is not supported.")
    translation.names.outputs[name := node.get("name", str)] = dict(_OUTPUTS)
    translation.requests.append(name)
    config = node.optional("requestConfig", Part) or node
    retry, statuses = _retrying(translation, config)
    if not retry:
        translation.infer("the default retry settings make five attempts")
    limits = _time_limits(config)
    if not node.get("responseTimeoutSetFromUi", bool, True):
        limits["response_timeout"] = None
    if node.get("longRunningRequest", bool, False):
        limits |= {"timeout": _LONG_RUNNING, "response_timeout": None}
    return present(
        connection=_connection(translation, node, to_workday),
        headers=pairs(translation, node, "headers"),
        retry=retry,
        timeout=limits.pop("timeout"),
        statuses=statuses,
        trust_status=translation.has_setting("trust_status", name) or None,
        **limits,
    )


def _time_limits(config: Part) -> dict[str, str | None]:
    """Those that the export has changed. Where it has not, the connection's hold."""
    given = {name: config.get(field, int, usual) for name, (field, usual) in _TIME_LIMITS.items()}
    return {name: None if limit == _TIME_LIMITS[name][1] else f"{limit}ms" for name, limit in given.items()}


def _repeated_query(translation: Translation, node: Part, address: str, repeated: set[str]) -> str:
    """The end of the URL's template, for the parameters that have several values."""
    texts = [
        f"{quote(name)}=" + hole(f"({translation.expression(pair, 'value')}).toString().urlEncode()")
        for pair in node.parts("queryParams")
        if (name := pair.get("name", str)) in repeated
    ]
    return hole(f'if (({address}).contains("?")) "&" else "?"') + "&".join(texts) if texts else ""


def _http(translation: Translation, node: Part) -> Data:
    to_workday = "path" in node.fields or node.tag.startswith("SendWorkday")
    address = translation.expression(node, "path" if "path" in node.fields else "url")
    counts = Counter(pair.get("name", str) for pair in node.parts("queryParams"))
    repeated = {name for name, count in counts.items() if count > 1}
    return present(
        http=node.get("name", str),
        method=chosen(node.get("method", str, "GET"), {word.upper(): word for word in METHODS}, "method"),
        workday=to_workday or None,
        url=translation.url_template(address) + _repeated_query(translation, node, address, repeated),
        query=pairs(translation, node, "queryParams", but=repeated),
        **body_options(translation, node.optional("body", Part)),
        response_format=chosen(node.get("responseType", str, "Any"), _RESPONSE_FORMATS, "response type"),
        **_request(translation, node, to_workday),
    )


@translates("SendWorkdayApiRequest", "SendHttpRequest", "Http")
def request(translation: Translation, node: Part) -> Data:
    step, name = _http(translation, node) | {"fail_on_status": False}, node.get("name", str)
    if step["method"] not in READS:
        translation.senders.append(name)
        if translation.has_setting("resend_delivered", name):
            step["every_run"] = True
    # A tenant would go on with the refusal as if it were the data.
    is_heeded = "statuses" in step or "responseStatusCode" in translation.outputs_read()
    if not (is_heeded or translation.has_setting("allow_failed_reads", name)):
        step["fail_on_read"] = True
    return step


@translates("SendWorkdayRaasRequest")
def report(translation: Translation, node: Part) -> Data:
    step = request(translation, node)
    node.optional("contentType", object)  # It only types the output.
    if not re.match(r"/?(raas|ccx|customreport2)/", step["url"]):
        step["url"] = f"/raas/{step['url'].lstrip('/')}"
    path = translation.expression(node, "path")
    known = translation.known_value(path)
    states_format = "format" in step.get("query", ()) or re.search(r"[?&]format=", f"{step['url']} {known}")
    if not states_format and step.get("response_format") != "xml":
        translation.infer("a report with no format comes as JSON")
        stated = f'({path}).replace("?", "&").substringAfter("&format=").substringBefore("&")'
        format = "json" if known else hole(f'{stated}.defaultIfEmpty("json")')
        step["query"] = {**step.get("query", {}), "format": format}
    return {**step, "timeout": step.get("timeout", "1h")}


@translates("SendWwsPaginationApiRequest")
def paged_soap(translation: Translation, node: Part) -> Data:
    translation.infer("a paged SOAP call gives the children of Response_Data")
    version = translation.known_value(translation.expression(node, "wwsVersion"))
    body = body_options(translation, node.get("request", Part))
    step = present(
        soap=node.get("name", str),
        service=node.get("service", str),
        version=version and to_text(version),
        body=body.get("body"),
        text=body.get("text"),
        paging="workday_soap",
        **_request(translation, node, to_workday=True),
    )
    _drop_statuses(translation, step)
    # Workday gives such responses only to a request that asks it to pass over invalid references.
    field, texts = "includeInvalidReferenceResponses", translation.export.texts()
    if not any("Ignore_Invalid_References" in text for text in texts):
        node.dismiss(field)
    return step


def _drop_statuses(translation: Translation, step: Data) -> None:
    """A page outside 2xx always fails the step, so that no part passes for the whole."""
    if set(statuses := step.pop("statuses", [])) - {"200-299", "200-200"}:
        translation.warn(
            "paged_status", f"it counts {', '.join(statuses)} as success, but every page must be a 2xx."
        )


def _paging_fields(translation: Translation, part: Part, nested: bool = False) -> Iterator[tuple[str, Any]]:
    for field, value in part.fields.items():
        is_its_own = nested or not re.search("Params$|^tls|^proxy", field)
        option = next(
            (name for words, name in _PAGING_FIELDS.items() if re.search(words, field.lower())), None
        )
        if isinstance(value, Part) and (nested or re.search("pag|strategy", field.lower())):
            yield from _paging_fields(translation, part.get(field, Part), nested=True)
        elif option and is_its_own and value is not None:
            if isinstance(part.get(field, object), Expr):
                value = translation.known_value(translation.expression(part, field))
            if value is None:
                raise ValueError(f'its "{field}" is known only when it runs, which is not supported.')
            yield option, to_text(value)


@translates("SendWorkdayRestApiPaginationRequest", "SendHttpPaginationRequest")
def paged(translation: Translation, node: Part) -> Data:
    translation.infer("the paging settings of a REST call are recognised by their names")
    step, paging = _http(translation, node), dict(_paging_fields(translation, node))
    _drop_statuses(translation, step)
    if paging.pop("flatten", "true") != "true":
        raise ValueError("a paged call that gives whole pages is not supported. Turn on Flatten Result.")
    style = "workday_rest" if "workday" in step else "link" if paging.pop("relation", None) else "offset"
    for pointer in ("cursor", "link"):
        if pointer in paging:
            style, paging["next"] = pointer, paging.pop(pointer)
    for name in paging.keys() & {"parameter", "size_parameter"}:
        paging[name] = paging[name].removeprefix("$.")
    if "items" in paging:
        paging["items"] = paging["items"].removesuffix("[*]")
    return step | {"paging": {"style": style, **paging}}


def _retried_statuses(config: Part) -> Iterator[int]:
    """Those that a policy lists with no further condition. Retry-After is obeyed in any case."""
    for policy in config.parts("retryPolicies"):
        conditions = policy.parts("conditions")
        policy.dismiss("maxRetries", "backOffStrategy")  # Policies share the settings' attempts and waits.
        if {condition.tag for condition in conditions} <= {"StatusCodeCondition", "HeaderCondition"}:
            policy.dismiss("conditions")
        if len(conditions) == 1 and policy.optional("maxRetries", int) != 0:
            yield from map(int, map(str, conditions[0].get("codes", list, [])))


def _retrying(translation: Translation, request: Part) -> tuple[Data | None, list[str]]:
    """A request's `retry`, and the statuses that count as success. With none, every status does."""
    key = request.optional("retryConfigRef", str)
    retry = None
    if key is None:
        ranges = list(filter(None, [request.optional("responseCodeRange", Part)]))
        if (retries := request.optional("maxRetries", int)) is not None:
            retry = {"attempts": retries + 1, "backoff": f"{request.get('retryDelayMs', int, 1000)}ms"}
    elif key.startswith(BUILT_IN):
        ranges = []
    else:
        config = translation.resource("retryConfigs", key)
        ranges, wait = config.parts("successResponseCodeRanges"), config.map("defaultBackOff")
        retry = {
            "attempts": config.get("maxTotalRetries", int, 0) + 1,
            "backoff": f"{wait.get('intervalMs', int, 1000)}ms",
            "factor": wait.get("factor", object, 1),
            "max_backoff": f"{wait.get('maxBackOffMs', int, 300_000)}ms",
        } | present(statuses=sorted(set(_retried_statuses(config))))
        if retry["attempts"] == 1:  # With no retries, no policy can apply.
            config.dismiss("retryPolicies")
    if retry and retry["attempts"] == 1:
        retry = {"attempts": 1}
    return retry, [f"{span.get('begin', int)}-{span.get('end', int)}" for span in ranges]
