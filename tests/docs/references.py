"""The pages under docs/reference, made from the declarations. Run this file to rewrite them."""

import inspect
import re
import sys
from itertools import groupby
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # For when this runs as a script.

import click
from docs.api import api
from docs.markdown import link, table

import orchestrate
from orchestrate.cli import cli
from orchestrate.engine.loop.looping import Looping
from orchestrate.engine.step import Step
from orchestrate.expressions import all_functions
from orchestrate.flows.schema import models_in
from orchestrate.options import DURATION, REQUIRED
from orchestrate.steps.child import RunsFlow
from orchestrate.steps.request import RequestStep
from orchestrate.testing.suite import Setup, Suite

FOLDER = Path(__file__).parents[2] / "docs/reference"
SHARED = {Step: "Every step", Looping: "Every loop", RequestStep: "Every request", Setup: "Setup"}


def default_of(declared):
    if declared.default is REQUIRED:
        return "required"
    if declared.kind is DURATION and isinstance(declared.default, float):
        return f"`{declared.default:g}s`"
    if declared.default in (None, "", [], {}):
        return ""
    return f"`{str(declared.default).lower() if isinstance(declared.default, bool) else declared.default}`"


def title_of(model):
    return SHARED.get(model) or vars(model).get("keyword") or model.__name__


def section(model, models):
    """Its own options, and links to those that it shares."""
    bases = [base for base in models if base is not model and issubclass(model, base)]
    names = "|".join(other.__name__ for other in models if not issubclass(other, Step))
    rows = [
        [f"`{name}`", re.sub(rf"\b({names})\b", lambda m: link(m[0]), o.kind.label), default_of(o), o.doc]
        for name, o in model.options.items()
        if not any(base.options.get(name) is o for base in bases)
    ]
    yield f"### {title_of(model)}"
    yield inspect.cleandoc(model.__doc__ or "") if model not in SHARED else ""
    notes = [f"Also takes: {', '.join(link(title_of(b)) for b in bases)}."] if set(bases) - {Step} else []
    if model.shorthand and not issubclass(model, Step | orchestrate.Flow):
        notes.append(f"A bare value stands for `{model.shorthand}`.")
    if outputs := fixed_outputs(model):
        notes.append(f"Outputs: {', '.join(f'`{name}`' for name in sorted(outputs))}.")
    yield " ".join(notes)
    yield table(["Option", "Takes", "Default", "Meaning"], rows)


def fixed_outputs(model):
    if "keyword" not in vars(model) or issubclass(model, RunsFlow):
        return ()
    step = model.__new__(model)
    vars(step).update({name: {} for name in model.options})
    return step.output_names()


def steps():
    flow, *others = models_in(orchestrate.Flow)
    kinds = sorted((model for model in others if issubclass(model, Step)), key=title_of)
    parts = sorted((model for model in others if model not in kinds), key=title_of)
    shared = [Step, Looping, RequestStep]
    yield "# Flows and steps"
    yield "A step is `- KIND: Name` and its options. Later steps read its outputs as `data.Name.output`."
    yield "All steps also take the options of [every step](#every-step)."
    yield " · ".join(link(title_of(kind)) for kind in kinds)
    for heading, models in (
        ("A flow file", [flow]),
        ("Steps", kinds),
        ("Shared options", shared),
        ("Parts", parts),
    ):
        yield f"## {heading}"
        for model in models:
            yield from section(model, [*shared, *others])


def tests():
    models = [*models_in(Suite), Setup]
    yield "# Test files"
    yield "[Test a flow](../testing.md) shows these options at work."
    for model in models:
        yield from (block.replace("### ", "## ") for block in section(model, models))


def functions():
    def family(function):
        return function.receiver or (function.name.partition(".")[0] if "." in function.name else "Global")

    families = {name: list(group) for name, group in groupby(sorted(all_functions(), key=family), family)}
    yield "# Functions"
    yield (
        "A function under a type is called on a value of that type, as in `item.name.trim()`. "
        "`?` marks an optional argument, `*` any number of them, and † one that Workday's language lacks."
    )
    for name, members in families.items():
        by_meaning = {}
        for function in members:
            signature = function.signature.removeprefix(f"{function.receiver}.")
            by_meaning.setdefault(function.doc, []).append(f"`{signature}`{' †' * function.addition}")
        yield f"## {name}" if members[0].receiver or name == "Global" else f"## {name}.*"
        yield table(["Function", "Gives"], [[", ".join(same), doc] for doc, same in by_meaning.items()])


def commands():
    yield "# Commands"
    yield " · ".join(link(name) for name in cli.list_commands(click.Context(cli)))
    for name, command in sorted(cli.commands.items()):
        context = click.Context(command)
        purpose, _, example = inspect.cleandoc(command.help).partition("\b")
        options = [p for p in command.get_params(context) if isinstance(p, click.Option)]
        records = [option.get_help_record(context) for option in options if "--help" not in option.opts]
        yield f"## {name}"
        yield f"`orchestrate {' '.join([name, *command.collect_usage_pieces(context)])}`"
        yield purpose.strip()
        yield table(["Option", "Meaning"], [[f"`{flags}`", doc] for flags, doc in filter(None, records)])
        yield "\n".join(f"    {line.strip()}" for line in example.strip().splitlines()[1:])


def pages():
    notice = "<!-- Written by `python tests/docs/references.py`. Change the declarations, not this page. -->"
    return {
        FOLDER / f"{page.__name__}.md": "\n\n".join(filter(None, [*page(), notice])) + "\n"
        for page in (steps, tests, functions, commands, api)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
