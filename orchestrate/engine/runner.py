"""Starting a run, and going on with one."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from datetime import date
from decimal import Decimal
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypedDict

from msgspec.structs import replace

from orchestrate.connectors import Clock
from orchestrate.data import Document, to_text
from orchestrate.engine.clients import Clients, StandIn
from orchestrate.engine.cluster import executor_on
from orchestrate.engine.context import Session
from orchestrate.engine.control import Control, Executor, LocalExecutor, Observer
from orchestrate.engine.flow import Flow
from orchestrate.engine.identity import destinations_of, files_of, flow_hash, hashes_of, refuse_changes
from orchestrate.engine.inputs import bind_inputs
from orchestrate.engine.performance import perform
from orchestrate.errors import FlowError, OrchestrateError
from orchestrate.ledger.database import storing
from orchestrate.ledger.entries import LogEntry, Mode, PartEntry, RunEntry
from orchestrate.ledger.history import batch_address, current_user
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outbox import Outbox, batch_files_in, refuse_overwriting
from orchestrate.ledger.spool import open_private
from orchestrate.ledger.summary import Summary, summarise

if TYPE_CHECKING:
    from distributed import Client

Arguments = ParamSpec("Arguments")


class RunOptions(TypedDict, total=False):
    out: str | Path | None  # The folder for stored documents and a plan's requests.
    overwrite: bool  # Remove the batch files that it holds.
    rejects: str | Path | None  # Where the reject file goes, if not in the run's folder.
    again: bool  # Send what an earlier run has delivered.
    concurrency: int | None  # For the outermost loops, in place of the flow's.
    sandbox: StandIn | None  # Point every connection at this.
    home: str | Path | None  # Where runs are kept, if not in ORCHESTRATE_HOME.
    cluster: str | Client | None  # Run loop bodies on Dask: an address, "local" or a client.
    observer: Observer | None
    clock: Clock | None


def _refusals_as_summaries(function: Callable[Arguments, Summary]) -> Callable[Arguments, Summary]:
    @wraps(function)
    def summarised(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Summary:
        try:
            return function(*arguments, **keywords)
        except OrchestrateError as error:
            return Summary.refused(error)

    return summarised


@_refusals_as_summaries
def start(flow: Flow, given: Mapping[str, Any], options: RunOptions, plan: bool) -> Summary:
    _check_names(options)
    inputs = bind_inputs(flow.name, flow.inputs, given)
    files = files_of(flow, inputs)
    out, rejects = (
        Path(path).absolute() if path else None for path in (options.get("out"), options.get("rejects"))
    )
    stale = batch_files_in(out, options.get("overwrite", False), files) if out else []
    for namesake in rejects.parent.glob(f"{rejects.stem}*") if rejects else ():
        if rejects and namesake.stem == rejects.stem:  # The source's format decides the extension.
            refuse_overwriting(namesake, files)
    mode: Mode = "plan" if plan else "sandbox" if options.get("sandbox") else "live"
    run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"
    run = RunEntry(
        run_id, flow.name, mode, current_user(), time.time(), os.urandom(16).hex(), dict(flow.origin)
    )
    run.out, run.rejects = (str(path) if path else None for path in (out, rejects))
    run.again = options.get("again", False)
    run.flow_hash = flow_hash(flow)
    run.destinations = {} if options.get("sandbox") else destinations_of(flow)
    with (
        _executor(flow, options, plan) as executor,
        Home(options.get("home")) as home,
        home.working_on(run.id),
        Journal(home, run, new=True) as journal,
    ):
        run.inputs = {
            name: _stored_input(journal, given[name], inputs.get(name), plan)
            for name in given
            # An optional input given as None is as good as left out, unless that would bring its default in.
            if name in inputs or flow.inputs[name].default is not None
        }
        with ThreadPoolExecutor(1) as background:
            hashes = background.submit(hashes_of, files)
            # Only a run that can write needs the hashes before it ends.
            run.files = hashes.result() if flow.may_write and not plan else None
            outbox = Outbox(journal, files, stale)
            return _go(flow, inputs, journal, outbox, executor, options, hashes=hashes.result)


@_refusals_as_summaries
def go_on(
    flow: Flow,
    run_id: str,
    given: Mapping[str, Any],
    options: RunOptions,
    retrying: bool = False,
    batch: int | str | None = None,
) -> Summary:
    _check_names(options)
    with Home(options.get("home")) as home, ExitStack() as stack:
        run_id = home.run(run_id).id
        with home.working_on(run_id), Journal(home, run := home.run(run_id)) as journal:
            only = None if batch is None else batch_address(journal, batch)
            _refuse_unless_resumable(journal, options, retrying)
            refuse_changes(run, flow)
            if run.status == "succeeded" and not journal.cancelled() and not run.settled:
                return summarise(journal)
            inputs = bind_inputs(flow.name, flow.inputs, _inputs_again(run, given))
            executor = stack.enter_context(_executor(flow, options, plan=False))
            if retrying:
                journal.uncancel("", only or "")
            for log in journal.find(LogEntry):
                if log.level == "error":  # The replay raises it again, if it still holds.
                    journal.put(replace(log, level="warning"))
            journal.forget_last_reads()
            for part in journal.find(PartEntry):
                if part.state in ("failed", "timed_out"):
                    journal.forget_reads(part.address)
            run.again |= options.get("again", False)
            outbox = Outbox(journal, list(run.files or ()), [])
            return _go(flow, inputs, journal, outbox, executor, options, retrying=retrying, only=only)


def _check_names(options: RunOptions) -> None:
    if options.get("sandbox") and not hasattr(options.get("sandbox"), "url"):
        raise FlowError("sandbox takes a running one: with orchestrate.Sandbox() as s: flow.run(sandbox=s)")
    for name in options.keys() - RunOptions.__optional_keys__:
        known = ", ".join(sorted(RunOptions.__optional_keys__))
        raise FlowError(
            f'"{name}" is not an option of a run. Inputs go in one mapping; the options are {known}.'
        )


def _executor(flow: Flow, options: RunOptions, plan: bool) -> AbstractContextManager[Executor]:
    if (cluster := options.get("cluster")) is None:
        return nullcontext(LocalExecutor())
    if options.get("clock"):
        raise FlowError("Workers keep the real time. Leave out clock or cluster.")
    return executor_on(cluster, flow, options.get("sandbox"), plan)


def _go(
    flow: Flow,
    inputs: Mapping[str, Any],
    journal: Journal,
    outbox: Outbox,
    executor: Executor,
    options: RunOptions,
    hashes: Callable[[], dict[str, str]] | None = None,
    **resending: Any,
) -> Summary:
    run, clock = journal.run, options.get("clock") or Clock()
    run.session += 1
    run.ending, run.status, run.errors, run.ended, run.settled = "", "running", [], None, False
    journal.home.save(run)
    control = Control(journal, clock, flow.max_concurrency, options.get("observer") or Observer())
    clients = Clients(clock, options.get("sandbox"))
    shared = (journal, control, outbox, clients, clock, executor)
    session = Session(
        run.id,
        run.session,
        run.mode,
        flow,
        run.seed,
        *shared,
        options.get("concurrency"),
        run.again,
        **resending,
    )
    try:
        control.tell("started", run.id)
        return perform(session, inputs, hashes)
    finally:
        clients.close()


def _refuse_unless_resumable(journal: Journal, options: RunOptions, retrying: bool) -> None:
    run = journal.run
    reasons = {
        "is a plan, which sends nothing. Use `orchestrate run`.": run.mode == "plan",
        "has been purged, so its records are gone.": run.purged,
        "stopped before it sent anything. Correct what it named, and start a new run.": (
            run.ending == "invalid" or run.files is None
        ),
        f"was cancelled. `orchestrate retry {run.id}` sends what it left.": "" in journal.cancelled()
        and not retrying,
        "ran against a sandbox, and must go on against one.": run.mode == "sandbox"
        and not options.get("sandbox"),
        "is live, and cannot go on against a sandbox.": run.mode == "live" and options.get("sandbox"),
    }
    for reason, holds in reasons.items():
        if holds:
            raise FlowError(f"Run {run.id} {reason}", code="not_resumable")


def _stored_input(journal: Journal, given: Any, value: Any, plan: bool) -> str | None:
    """As text that gives the same value again, where there is such text."""
    if isinstance(value, Document) and isinstance(given, str | Path):
        if value.is_lasting:
            return str(value.path)
        copy = journal.folder / f"input-{len(list(journal.folder.glob('input-*')))}{value.extension}"
        with storing(copy), open_private(copy, "wb") as file:  # Standard input will not come a second time.
            file.writelines(() if plan else value.blocks())
        return str(copy)
    is_text = isinstance(value, str) or (type(value) in (Decimal, bool, date) and isinstance(given, str))
    declared_number = isinstance(value, Decimal) and not isinstance(given, Decimal)
    return to_text(value) if is_text or declared_number else None


def _inputs_again(run: RunEntry, given: Mapping[str, Any]) -> dict[str, Any]:
    lacking = [name for name, stored in run.inputs.items() if stored is None and name not in given]
    if lacking:
        raise FlowError(f"Run {run.id} could not store its input {', '.join(lacking)}. Pass it again.")
    # A stored input wins, and one left to its default stays so: a run never changes its inputs.
    return {name: given[name] if stored is None else stored for name, stored in run.inputs.items()}
