"""orchestrate/signatures.py, made from the options' declarations. Run this file to rewrite it."""

import inspect
import subprocess
import sys
from keyword import iskeyword
from pathlib import Path

import orchestrate
from orchestrate.batching.pipeline import FOLD_KEYWORDS
from orchestrate.batching.rules import Batching, Fold
from orchestrate.engine.inputs import Reading
from orchestrate.engine.step import Step
from orchestrate.flows.schema import models_in
from orchestrate.options import REQUIRED, Kind
from orchestrate.outcomes import OUTCOMES, TRY_AGAIN

FILE = Path(orchestrate.__file__).with_name("signatures.py")

HEAD = '''"""The options of every step and of its parts, as editors and type checkers read them.

Written by `python tests/docs/signatures.py`. Change the declarations, not this file.
"""

# ruff: noqa: E501

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Required, Self, TypedDict

from orchestrate import flows, outcomes, steps
from orchestrate.batching.pipeline import Batches
from orchestrate.data import Source
from orchestrate.data.document import File
from orchestrate.data.files import FileName
from orchestrate.engine.step import Step
from orchestrate.options import Options


class FileReference(TypedDict):
    """A template that is kept in a file."""

    file: str | Path


class Variable(TypedDict):
    """A value from the environment."""

    env: str


Code = Callable[..., Any]
AnyTemplate = str | Path | FileReference | Code
AnyStep = Step | Code | Mapping[str, Any]
'''

# What Python can give for a kind, where that is more or less than its JSON Schema says.
BY_LABEL = {
    "text": "str",
    "number": "int | float | Decimal",
    "share": "str | float | Decimal",
    "duration": "str | float | timedelta",
    "path": "str | Path",
    "expression": "object",
    "amount or expression": "str | float | Decimal | Code | Sequence[Any]",
    "whole number or expression": "int | str | Code",
    "template": "AnyTemplate",
    "step": "AnyStep",
    "function": "str | Code",
    "basic \\| ws_security, {kind: NAME, …} or a function": "str | Mapping[str, Any] | Options | Code",
    "flow file": "Flow",
    "text or {env: NAME}": "str | Variable",
    "path, URL or `service`": "str | Path",
}
BY_SCHEMA_TYPE = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "Sequence[Any]",
    "object": "Mapping[str, Any] | Options",
    "null": "None",
}


def type_of(kind):
    if kind.label in BY_LABEL:
        return BY_LABEL[kind.label]
    if isinstance(kind.inner, type):
        return part_type(kind.inner)
    if isinstance(kind.inner, Kind) and kind.schema.get("additionalProperties"):
        return f"Mapping[str, {type_of(kind.inner)}]"
    if isinstance(kind.inner, Kind) and kind.label.startswith("list of"):
        return either(type_of(kind.inner), f"Sequence[{type_of(kind.inner)}]")
    return schema_type(kind.schema)


def part_type(model):
    forms = [f"{model.__name__}Options"]
    if model.shorthand:
        bare = type_of(model.options[model.shorthand].kind)
        # Were any object allowed here, a mapping with a misspelt option would pass as one.
        forms.append("str | int | Decimal | Code" if bare in ("object", "Any") else bare)
    if model.__name__ == "Connection":  # Often kept in a variable, which type checkers take for a plain dict.
        forms.append("Mapping[str, Any]")
    return either(*forms)


def schema_type(schema):
    if "enum" in schema:
        words = schema["enum"]
        in_capitals = [word.upper() for word in words if "post" in words]  # As HTTP methods are written.
        return f"Literal[{', '.join(map(repr, [*words, *in_capitals]))}]"
    if "anyOf" in schema:
        return either(*map(schema_type, schema["anyOf"]))
    named = schema.get("type", [])
    return either(*(BY_SCHEMA_TYPE[name] for name in ([named] if isinstance(named, str) else named))) or "Any"


def either(*types):
    return "object" if "object" in types else " | ".join(dict.fromkeys(types))


def docstring(model):
    return f'"""{inspect.getdoc(model).splitlines()[0]}"""' if model.__doc__ else ""


def part(model):
    fields = {
        name: f"Required[{type_of(declared.kind)}]" if declared.default is REQUIRED else optional(declared)
        for name, declared in model.options.items()
    }
    title = f"{model.__name__}Options"
    if any(map(iskeyword, fields)):
        return f"{title} = TypedDict({title!r}, {fields!r}, total=False)"
    lines = [docstring(model), *(f"{name}: {written}" for name, written in fields.items())]
    return "\n    ".join([f"class {title}(TypedDict, total=False):", *lines])


def optional(declared):
    return either(type_of(declared.kind), "None")


def keywords(options):
    return [
        f"{name}: {type_of(declared.kind)}"
        if declared.default is REQUIRED
        else f"{name}: {optional(declared)} = None"
        for name, declared in options.items()
        if name != "name"
    ]


def function(name, options):
    """The function's own signature, with these in place of its `**options`."""
    own = getattr(orchestrate, name)
    signature = inspect.signature(own)
    written, returned = str(signature).replace("'", "").split(" -> ")
    named = keywords({name: each for name, each in options.items() if name not in signature.parameters})
    written = written.replace("**options: Any", ", ".join(named if ", *," in written else ["*", *named]))
    return f"    def {name}{written} -> {returned}:\n        {docstring(own)}"


def constructor(model):
    parameters = keywords(model.options)
    package = "steps" if issubclass(model, Step) else "flows"
    return (
        f"    class {model.__name__}({package}.{model.__name__}):\n        {docstring(model)}\n\n"
        f"        def __init__(self, name: str, *, {', '.join(parameters)}) -> None: ..."
    )


def record_result():
    """As a user makes one: the outcome is one of its words, and an id need not be text."""
    words = [str(word) for word in (*OUTCOMES, TRY_AGAIN)]
    outcome = either(schema_type({"enum": words}), "outcomes.Outcome")
    parameters = f'outcome: {outcome}, message: str | None = "", id: object = "", warning: str | None = ""'
    return (
        f"    class RecordResult(outcomes.RecordResult):\n        {docstring(orchestrate.RecordResult)}\n\n"
        f"        def __new__(cls, {parameters}) -> Self: ..."
    )


def ruff(command, source):
    arguments = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", FILE, "-"]
    return subprocess.run(arguments, input=source, capture_output=True, encoding="utf-8", check=True).stdout


def signatures():
    models = models_in(orchestrate.Flow)
    public = [model for model in models if getattr(orchestrate, model.__name__, None) is model]
    parts = [model for model in models if model not in public and not issubclass(model, Step)]
    of_a_fold = {keyword: Fold.options[name] for keyword, name in FOLD_KEYWORDS.items()}
    functions = {"batches": Batching.options | of_a_fold, "load": {}, "read": Reading.options}
    blocks = [
        HEAD,
        *map(part, sorted(parts, key=lambda model: model.__name__)),
        "# At run time `orchestrate` gives the originals, which check the same options themselves.\n"
        "if TYPE_CHECKING:",
        *map(constructor, sorted(public, key=lambda model: model.__name__)),
        record_result(),
        *(function(name, options) for name, options in functions.items()),
    ]
    names = sorted([*functions, "RecordResult", *(model.__name__ for model in public)])
    blocks.append(f"    __all__ = {names}")
    return ruff(["format"], ruff(["check", "--fix", "--exit-zero"], "\n\n".join(blocks) + "\n"))


if __name__ == "__main__":
    FILE.write_text(signatures(), encoding="utf-8")
