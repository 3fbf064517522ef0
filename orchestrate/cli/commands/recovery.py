"""The commands that resume, answer or stop a run."""

from __future__ import annotations

from typing import Any, NoReturn

import click

from orchestrate.cli import common
from orchestrate.cli.output import say
from orchestrate.cli.summary import finish, show
from orchestrate.errors import OrchestrateError, Problem, counted

resuming = common.together(
    common.run_id, common.inputs("A secret input, which the run did not keep."), common.running
)


def _resume(
    run: str,
    inputs: dict[str, str],
    as_json: bool,
    retrying: bool = False,
    batch: str | None = None,
    answered: bool = False,
    **options: Any,
) -> NoReturn:
    from orchestrate import flows
    from orchestrate.ledger.history import Run
    from orchestrate.ledger.summary import Summary

    for name in inputs.keys() - {name for name, kept in Run(run).details.inputs.items() if kept is None}:
        raise click.BadParameter(
            f'the run keeps "{name}" as it was. Only a secret is given again.', param_hint="--input"
        )
    try:
        with common.run_options(sandbox=Run(run).details.mode == "sandbox", **options) as chosen:
            summary = (
                flows.retry(run, inputs, batch=batch, **chosen)
                if retrying
                else flows.resume(run, inputs, **chosen)
            )
    except OrchestrateError as error:
        summary = Summary.refused(error)
    if answered and summary.run is None:
        said = (
            f"The answer is recorded, but the run did not go on. `orchestrate resume {run}` will act on it."
        )
        summary.warnings.append(Problem("answer_recorded", said))
    finish(summary, as_json)


_group_parts = click.option(
    "--group-parts",
    type=click.Choice(["add"]),
    help="The destination adds a part of a group to the rest, so one may be sent alone.",
)


@click.command("resume", short_help="Go on with a run that was cut off.")
@resuming
@common.again
@_group_parts
def resume(**options: Any) -> None:
    """Go on with RUN (an id, or "last"). No finished write is repeated, and no unknown one.

    \b
    Example:
      orchestrate resume last
    """
    _resume(**options)


@click.command("retry", short_help="Send a run's rejected and unsent records again.")
@resuming
@common.one_batch
@common.again
@_group_parts
def retry(**options: Any) -> None:
    """Send the rejected, unsent and cancelled records of RUN, as they were. Never an accepted or unknown one.

    \b
    Example:
      orchestrate retry last --batch 120
    """
    _resume(retrying=True, **options)


@click.command("cancel", short_help="Stop a run or one of its batches.")
@common.run_id
@common.one_batch
def cancel(run: str, batch: str | None) -> None:
    """Stop RUN, or one of its batches. Requests in flight finish. Only `retry` sends what was cancelled.

    \b
    Example:
      orchestrate cancel last --batch 7
    """
    from orchestrate.ledger.history import Run

    stored = Run(run)
    stored.cancel(batch)
    say(f"Cancelled {f'batch {batch} of ' if batch else ''}run {stored.id}. What it has sent stays sent.")


@click.command("settle", short_help="Say what became of unknown records.")
@common.run_id
@click.option(
    "--delivered/--resend", default=None, help="They did arrive; or they did not, and are to be sent."
)
@common.one_batch
@click.option(
    "--record", "records", multiple=True, metavar="KEY", help="Only this record: its key, else its number."
)
@common.as_json
def settle(
    run: str, delivered: bool | None, batch: str | None, records: tuple[str, ...], as_json: bool
) -> None:
    """Settle the unknown records of RUN, once you have looked for them at the destination. Then resume.

    An import can load part of a batch. Settle with --delivered only the records that you have found.

    \b
    Example:
      orchestrate settle last --batch 120 --delivered
    """
    from orchestrate.ledger.history import Run

    if delivered is None:
        raise click.UsageError("Say which: --delivered or --resend.")
    stored = Run(run)
    count = stored.settle(delivered=delivered, batch=batch, records=records)
    if as_json:
        show(stored.summary(), as_json)
    else:
        how = "delivered" if delivered else "to be resent"
        say(f"Settled {counted(count, 'record')} as {how}. {common.after_settling(stored.id)}")


def _answer(
    run: str, kind: str, name: str | None, batch: str | None, approved: bool, payload: Any, **options: Any
) -> None:
    from orchestrate.ledger.history import Run

    stored = Run(run)
    stored.answer(kind, name, batch, approved, payload)
    if stored.details.origin:
        _resume(run, answered=True, **options)
    said = f'The answer is recorded. This flow was built in Python: call flow.resume("{stored.id}") to go on.'
    if options["as_json"]:
        summary = stored.summary()
        summary.warnings.append(Problem("answer_recorded", said))
        show(summary, as_json=True)
    else:
        say(said)


def _json(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    from orchestrate.data import Document

    payload = None if text is None else Document(text, "json", "--payload")
    return payload if payload is None or payload.tree is not None else None


which_step = click.option("--step", "name", metavar="NAME", help="The step to answer, where several wait.")
payload = click.option("--payload", metavar="JSON", callback=_json, help="What the step gives as `payload`.")


@click.command("approve", short_help="Approve what a run is waiting for, and go on.")
@resuming
@common.together(which_step, common.one_batch, payload)
def approve(**options: Any) -> None:
    """Approve the step at which RUN is paused, and go on from there.

    \b
    Example:
      orchestrate approve last
    """
    _answer(kind="approval", approved=True, **options)


@click.command("reject", short_help="Refuse what a run is waiting for, and go on.")
@resuming
@common.together(which_step, common.one_batch)
@click.option("--reason", "payload", metavar="TEXT", help="Why.")
def reject(**options: Any) -> None:
    """Refuse the approval at which RUN is paused. That step fails, and the flow decides what follows.

    \b
    Example:
      orchestrate reject last --reason "wrong pay period"
    """
    _answer(kind="approval", approved=False, **options)


@click.command("signal", short_help="Send a paused run its signal, and go on.")
@resuming
@click.argument("name")
@common.together(common.one_batch, payload)
def signal(**options: Any) -> None:
    """Send the signal NAME to RUN, and go on from there.

    \b
    Example:
      orchestrate signal last Funded --payload '{"amount": 1200.50}'
    """
    _answer(kind="signal", approved=True, **options)
