"""Options that several commands share."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from orchestrate.cli.summary import finish

if TYPE_CHECKING:
    from orchestrate.engine.run.runner import RunOptions

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _named(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """A name that is given again has a list of its values."""
    inputs: dict[str, Any] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f'give "{name}" as NAME=VALUE.', param_hint="--input")
        earlier = inputs.get(name, [])
        inputs[name] = (
            [*(earlier if isinstance(earlier, list) else [earlier]), value] if name in inputs else value
        )
    return inputs


def inputs(help: str) -> Callable[[Command], Command]:
    return click.option("--input", "inputs", multiple=True, metavar="NAME=VALUE", callback=_named, help=help)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
run_id = click.argument("run", metavar="RUN")
one_batch = click.option("--batch", metavar="N", help="Only this batch: its number, or LOOP/NUMBER.")
again = click.option("--again", is_flag=True, help="Send even what an earlier run has delivered.")
name = click.option("--name", metavar="NAME", help="Name the run, so that this command is safe to repeat.")
skip_sent_by = click.option(
    "--skip-sent-by",
    metavar="RUN",
    multiple=True,
    help="Leave out the records that this run sent. Repeatable.",
)
running = together(
    click.option("--concurrency", type=click.IntRange(min=1), metavar="N", help="Batches to run at once."),
    click.option("--cluster", metavar="ADDRESS|local", help="Run the batches on Dask workers."),
    click.option(
        "--log", type=click.Choice(["plain", "json"]), default="plain", help="The form of log lines."
    ),
    as_json,
)
outputs = together(
    click.option("--out", metavar="DIR", help="The folder for batches, documents and a plan's requests."),
    click.option(
        "--overwrite", is_flag=True, help="Remove earlier runs' batch files from DIR, and replace documents."
    ),
    click.option("--rejects", metavar="FILE", help="Where rejected records go, if not the run's folder."),
)
tenant_file = click.option(
    "--tenant", metavar="FILE", help="An export's tenant file, if not the one beside it."
)
items = click.option("--items", metavar="PATH", help="The records, by XPath or JSONPath. Found if evident.")


@contextmanager
def run_options(
    *, log: str, sandbox: bool = False, references: str | None = None, **options: Any
) -> Iterator[RunOptions]:
    """Give a run's options, with a progress display and any sandbox, which last as long as the block."""
    from orchestrate.cli.progress import observing
    from orchestrate.engine.run.execution import Interrupted

    if references and not sandbox:
        raise click.UsageError("--references lists the ids of a sandbox. Add --sandbox, or leave it out.")
    with ExitStack() as stack:
        if sandbox:
            from orchestrate.sandbox import Sandbox

            options["sandbox"] = stack.enter_context(Sandbox(keep_requests=False, references=references))
        options["observer"] = stack.enter_context(observing(log))
        chosen: Any = options
        try:
            yield chosen
        except Interrupted as stop:
            stack.close()
            finish(stop.summary, click.get_current_context().params["as_json"])


@contextmanager
def loading(given: Iterable[object] = ()) -> Iterator[None]:
    """For importing the engine and building a flow, which make many objects and no garbage."""
    gc.disable()
    try:
        from orchestrate.data.workers import start_one_early

        start_one_early(given)
        yield
    finally:
        gc.freeze()
        gc.enable()


def matching(names: Sequence[str]) -> list[str]:
    """The names, each pattern among them replaced by its files. Windows' shells leave that to the program."""
    import glob

    found = ([] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True)) for name in names)
    return [path for name, paths in zip(names, found, strict=True) for path in paths or [name]]


def after_settling(run: str) -> str:
    from orchestrate.ledger.held_back import what_follows_settling
    from orchestrate.ledger.history import Run

    with Run(run).journal() as journal:
        return what_follows_settling(journal)
