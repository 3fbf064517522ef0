"""The flags that say how to read a file, made from the options that `data` declares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrate.cli.common import loading
from orchestrate.plugins import load_plugins

if TYPE_CHECKING:
    from orchestrate.data import Document

_FLAGS: dict[Any, dict[str, Any]] = {
    str: {"metavar": "TEXT"},
    int: {"metavar": "N", "type": click.IntRange(min=0)},
    Path: {"metavar": "FILE"},
    bool: {"is_flag": True, "default": None},
    Sequence: {"metavar": "A,B", "callback": lambda context, flag, given: given and given.split(",")},
}


class ReadsAFile(click.Command):
    """A command with the flags for reading. They are made on first use, so that listing commands is quick."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        params = super().get_params(ctx)
        at = [param.name for param in params].index("items") + 1
        return [*params[:at], *self._reading, *params[at:]]

    @cached_property
    def _reading(self) -> list[click.Option]:
        with loading():
            return list(_flags())


def _flags() -> Iterator[click.Option]:
    from orchestrate.data import FORMATS, ReadOptions

    names = ", ".join(name for name in FORMATS if name != "binary")
    yield click.Option(["--format"], metavar="NAME", help=f"One of {names}, if FILE's name does not tell.")
    for name, (kind, help) in ReadOptions.offered().items():
        if getattr(ReadOptions(), name) is True:
            name, help = f"no_{name}", f"{help} This flag says no."
        taking = _FLAGS.get(kind) or {"type": click.Choice(kind)}
        yield click.Option([f"--{name.replace('_', '-')}"], help=help, **taking)


def document_from(file: str, **flags: Any) -> Document:
    """Open a file as the flags for reading say."""
    from orchestrate.data import unzipped
    from orchestrate.engine.inputs import Reading

    load_plugins()
    return unzipped(Reading(**Reading.among(flags)).open(file))
