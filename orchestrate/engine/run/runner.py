"""Starting a run, and going on with one."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypedDict

from msgspec.structs import replace

from orchestrate.connectors import Clock
from orchestrate.engine.clients import Clients, StandIn
from orchestrate.engine.control import Control, Executor, Observer, Session
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.inputs import bind_inputs
from orchestrate.engine.run.execution import execute
from orchestrate.engine.run.identity import destinations_of, files_of, flow_hash, hashes_of, refuse_changes
from orchestrate.engine.run.resuming import clear_the_way, inputs_again, refuse_unless_resumable, store_inputs
from orchestrate.errors import FlowError, OrchestrateError
from orchestrate.ledger.entries import RunEntry
from orchestrate.ledger.history import batch_address, current_user
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outbox import Outbox, batch_files_in, refuse_overwriting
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
def start(
    flow: FlowModel,
    given: Mapping[str, Any],
    options: RunOptions,
    executing: AbstractContextManager[Executor],
    plan: bool,
) -> Summary:
    _check_names(options)
    inputs = bind_inputs(flow.name, flow.inputs, given)
    files = files_of(flow, inputs)
    run = _new_run(flow, options, plan)
    stale = batch_files_in(Path(run.out), options.get("overwrite", False), files) if run.out else []
    if run.rejects:
        _refuse_as_reject_file(Path(run.rejects), files)
    with (
        executing as executor,
        Home(options.get("home")) as home,
        home.working_on(run.id),
        Journal(home, run, new=True) as journal,
    ):
        if plan or not flow.may_write:
            journal.never_sync()
        store_inputs(journal, flow, given, inputs)
        with ThreadPoolExecutor(1) as background:
            hashes = background.submit(hashes_of, files)
            # Only a run that can write needs the hashes before it ends.
            run.files = hashes.result() if flow.may_write and not plan else None
            session = _session(flow, journal, Outbox(journal, files, stale), executor, options)
            return execute(flow, session, inputs, hashes.result)


def _new_run(flow: FlowModel, options: RunOptions, plan: bool) -> RunEntry:
    in_a_sandbox = bool(options.get("sandbox"))
    return RunEntry(
        id=f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}",
        flow=flow.name,
        mode="plan" if plan else "sandbox" if in_a_sandbox else "live",
        user=current_user(),
        started=time.time(),
        seed=os.urandom(16).hex(),
        origin=dict(flow.origin),
        flow_hash=flow_hash(flow),
        destinations={} if in_a_sandbox else destinations_of(flow),
        out=_absolute(options.get("out")),
        rejects=_absolute(options.get("rejects")),
        again=options.get("again", False),
    )


def _absolute(path: str | Path | None) -> str | None:
    return str(Path(path).absolute()) if path else None


def _refuse_as_reject_file(rejects: Path, protected: list[str]) -> None:
    """The source's format decides the extension, so any file of that stem may be replaced."""
    for namesake in rejects.parent.glob(f"{rejects.stem}*"):
        if namesake.stem == rejects.stem:
            refuse_overwriting(namesake, protected)


@_refusals_as_summaries
def go_on(
    flow: FlowModel,
    run_id: str,
    given: Mapping[str, Any],
    options: RunOptions,
    executing: AbstractContextManager[Executor],
    retrying: bool = False,
    batch: int | str | None = None,
) -> Summary:
    _check_names(options)
    with _reopened(run_id, options) as journal:
        run = journal.run
        only = None if batch is None else batch_address(journal, batch)
        refuse_unless_resumable(journal, bool(options.get("sandbox")), retrying)
        refuse_changes(run, flow)
        if run.status == "succeeded" and not journal.cancelled() and not run.settled:
            return summarise(journal)
        inputs = bind_inputs(flow.name, flow.inputs, inputs_again(run, given))
        with executing as executor:
            if retrying:
                journal.uncancel("", only or "")
            clear_the_way(journal)
            run.again |= options.get("again", False)
            session = _session(flow, journal, Outbox(journal, list(run.files or ()), []), executor, options)
            return execute(flow, replace(session, retrying=retrying, only=only), inputs)


@contextmanager
def _reopened(run_id: str, options: RunOptions) -> Iterator[Journal]:
    with Home(options.get("home")) as home:
        run_id = home.run(run_id).id
        with (
            home.working_on(run_id),
            Journal(home, home.run(run_id)) as journal,
        ):  # Read anew, under the lock.
            yield journal


def _check_names(options: RunOptions) -> None:
    if options.get("sandbox") and not hasattr(options.get("sandbox"), "url"):
        raise FlowError("sandbox takes a running one: with orchestrate.Sandbox() as s: flow.run(sandbox=s)")
    for name in options.keys() - RunOptions.__optional_keys__:
        known = ", ".join(sorted(RunOptions.__optional_keys__))
        fix = f"Inputs go in one mapping; the options are {known}."
        raise FlowError(f'"{name}" is not an option of a run. {fix}')


def _session(
    flow: FlowModel, journal: Journal, outbox: Outbox, executor: Executor, options: RunOptions
) -> Session:
    """Begin a session, and record that."""
    run, clock = journal.run, options.get("clock") or Clock()
    run.session += 1
    run.ending, run.status, run.errors, run.ended, run.settled = "", "running", [], None, False
    journal.home.save(run)
    return Session(
        run=run.id,
        number=run.session,
        mode=run.mode,
        flow=flow,
        seed=run.seed,
        journal=journal,
        control=Control(journal, clock, flow.max_concurrency, options.get("observer") or Observer()),
        outbox=outbox,
        clients=Clients(clock, options.get("sandbox")),
        clock=clock,
        executor=executor,
        concurrency=options.get("concurrency"),
        again=run.again,
    )
