"""The JSON Schema of flow files and of test files, derived from the options that they declare."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from inspect import getdoc
from typing import Any

from orchestrate.connectors import PAGERS, Paging
from orchestrate.engine.step import STEP, STEP_KINDS, Step, step_kind
from orchestrate.flows.flow import Flow
from orchestrate.options import REQUIRED, Kind, Option, Options


def models_in(root: type[Options]) -> list[type[Options]]:
    """A part, and every kind of part that can stand inside it."""
    found = [root]
    for model in found:
        for declared in model.options.values():
            found += [inner for inner in _models_of(declared.kind) if inner not in found]
    return found


def _models_of(kind: object) -> Iterator[type[Options]]:
    if kind is STEP:
        yield from map(step_kind, STEP_KINDS)
    elif isinstance(kind, Kind):
        yield from _models_of(kind.inner)
    elif isinstance(kind, type):
        yield kind


def json_schema(root: type[Options] = Flow) -> dict[str, Any]:
    models = models_in(root)[1:]
    definitions = {
        model.__name__: _step(model) if issubclass(model, Step) else _part(model) for model in models
    }
    if steps := [model for model in models if issubclass(model, Step)]:
        # With if and then, an editor complains of the wrong option, and not of every other kind of step.
        definitions["Step"] = {
            "type": "object",
            "properties": {step.keyword: {"description": getdoc(step)} for step in steps},
            "anyOf": [{"required": [step.keyword]} for step in steps],
            "allOf": [
                {"if": {"required": [step.keyword]}, "then": {"$ref": f"#/$defs/{step.__name__}"}}
                for step in steps
            ],
        }
    whole = _mapping(root, root.options)
    whole["required"] = [name for name in whole["required"] if name != "name"]  # The file's name will do.
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **whole, "$defs": definitions}


def _step(model: type[Step]) -> dict[str, Any]:
    """A step's name stands under its keyword."""
    options = {model.keyword if name == "name" else name: option for name, option in model.options.items()}
    return _mapping(model, options)


def _part(model: type[Options]) -> dict[str, Any]:
    mapping = _mapping(model, model.options)
    if model is Paging:  # A style's own options stand beside the shared ones.
        for pager in PAGERS.values():
            mapping["properties"] |= _mapping(pager, pager.options)["properties"]
    if not model.shorthand:
        return mapping
    takes_a_file = "file" not in model.options
    is_file = {"type": "object", "required": ["file"], "maxProperties": 1} if takes_a_file else False
    return {
        "if": {"type": "object", "not": is_file},
        "then": mapping,
        "else": {"anyOf": [model.options[model.shorthand].kind.schema, {"type": "null"}]},
    }


def _mapping(model: type[Options], options: Mapping[str, Option]) -> dict[str, Any]:
    return {
        "description": getdoc(model),
        "type": "object",
        "properties": {name: _option(declared) for name, declared in options.items()},
        "required": [name for name, declared in options.items() if declared.default is REQUIRED],
        "additionalProperties": False,
    }


def _option(declared: Option) -> dict[str, Any]:
    default = {"default": declared.default} if isinstance(declared.default, str | int) else {}
    return {"description": declared.doc, **declared.kind.schema, **default}
