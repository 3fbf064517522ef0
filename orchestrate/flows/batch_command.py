"""The flow behind `orchestrate batch`: one source, one batch loop."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestrate.connectors import redact_url
from orchestrate.connectors.urls import is_absolute
from orchestrate.engine.inputs import Reading
from orchestrate.errors import FlowError, Place
from orchestrate.flows.checking import check_flow
from orchestrate.flows.flow import Flow
from orchestrate.flows.yaml_file import parse_yaml
from orchestrate.options import collecting, placed
from orchestrate.steps import BatchLoop

POST_URL = "ORCHESTRATE_POST_URL"
_PATHS = ("template", "schema", "wsdl", "layout")
_FOLD_OPTIONS = {"header": "header", "footer": "footer", "item": "template", "separator": "between"}
# Options of the command that share a name with one of the loop's, but do not go to it as they are.
_SPELLED_OTHERWISE = {"items", "group_by", "sort_by", "expect", "locale", "timeout"}


def batch_flow(options: Mapping[str, Any]) -> Flow:
    """From the command's options, by their names. Its input is `source`."""
    given = {
        name: _from_the_command(name, value)
        for name, value in options.items()
        if value is not None and value is not False
    }
    with collecting() as problems:
        flow = Flow(
            "batch",
            inputs={
                "source": {"type": "file", "read": Reading.among(given)},
                "items": {"default": given.get("items", "")},
            },
            namespaces=dict(map(_namespace, given.get("ns", ()))),
            connections={"server": _connection(given)} if "post" in given else {},
            locale=given.get("locale"),
            max_concurrency=given.get("concurrency"),
            steps=[_loop(given)],
        )
        check_flow(flow)
    if problems:
        raise FlowError(dict.fromkeys(problems))
    flow.origin = {"batch": _storable(options)}
    return flow


def _loop(given: Mapping[str, Any]) -> dict[str, Any]:
    storing = [{"store": "Save", "document": "batch"}] if "store" in given else []
    return {
        "batch_loop": "Load",
        "items": "inputs.source.iterator(inputs.items)" if given.get("items") else "inputs.source.iterator()",
        **{name: given[name] for name in BatchLoop.options if name in given.keys() - _SPELLED_OTHERWISE},
        "group_by": [_rule(rule) for rule in given.get("group_by", ())],
        "sort_by": [_rule(rule) for rule in given.get("sort_by", ())],
        "expect": {"count": given.get("expect"), "sum": given.get("expect_sum")},
        "fold": {part: given.get(option) for part, option in _FOLD_OPTIONS.items()},
        "on_failure": "continue" if "continue_on_failure" in given else "stop",
        "steps": storing + _sending(given),
    }


def _from_the_command(name: str, value: Any) -> Any:
    """Text remembers its option, for messages."""
    if name in _PATHS and not is_absolute(str(value)) and value != "service":
        return Path(value)
    if isinstance(value, list | tuple):
        return [_from_the_command(name, member) for member in value]
    return placed(value, Place(f"--{name.replace('_', '-')}")) if isinstance(value, str) else value


def _rule(expression: Any) -> dict[str, Any]:
    value, _, direction = expression.rpartition(" ")
    is_descending = direction.lower() == "desc"
    return {
        "value": placed(value, expression.place) if is_descending else expression,
        "descending": is_descending,
    }


def _namespace(binding: str) -> tuple[str, str]:
    prefix, equals, name = binding.partition("=")
    if not equals:
        raise FlowError(f'write "{binding}" as PREFIX=URI.', "--ns")
    return prefix, name


def _connection(given: Mapping[str, Any]) -> dict[str, Any]:
    secrets = {
        name: {"env": given[f"{name}_env"]} for name in ("password", "token") if f"{name}_env" in given
    }
    url = {"env": POST_URL} if given["post"] is True else given["post"]
    return {
        "url": url,
        **secrets,
        **{name: given.get(name) for name in ("username", "timeout", "rate_limit")},
    }


def _sending(given: Mapping[str, Any]) -> list[dict[str, Any]]:
    if "post" not in given:
        return []
    common = {
        "body": "batch",
        "results": parse_yaml(given["results"].encode(), "--results") if "results" in given else None,
        **{name: given.get(name) for name in ("safe_to_repeat", "trust_status", "destination")},
    }
    if "soap" not in given and "wsdl" not in given:
        return [{"http": "Post", "effect": "write", **common}]
    sending = {"soap": "Post", "wsdl": given.get("wsdl"), **common}
    return [sending, {"await_import": "Result", "handle": "data.Post.handle"}]


def _storable(options: Mapping[str, Any]) -> dict[str, Any]:
    """A URL with a secret in it is not stored: `resume` reads it from the environment."""
    stored = dict(options)
    for name in _PATHS:
        if isinstance(path := stored.get(name) and _from_the_command(name, stored[name]), Path):
            stored[name] = str(path.absolute())
    if isinstance(url := stored.get("post"), str) and redact_url(url) != url:
        stored["post"] = True
    return stored
