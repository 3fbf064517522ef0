"""Getting the server's records: from a file, from an address, or as the flow declares."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrate.connectors import Connection, Reply, target_of
from orchestrate.connectors.remainder import Remainder, doubt_about, next_link, remainder_of_a_file
from orchestrate.connectors.urls import origin_of
from orchestrate.data import Document, Needs, Source, source_of
from orchestrate.engine.clients import StandIn
from orchestrate.engine.context import Context
from orchestrate.engine.control import Executor
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.read_back import ReadBack
from orchestrate.engine.run.identity import destinations_of
from orchestrate.engine.run.resuming import inputs_again
from orchestrate.engine.run.runner import Runner
from orchestrate.engine.step import Step
from orchestrate.errors import FlowError, InputError, OrchestrateError, Problem
from orchestrate.expressions import Scope, usage_of
from orchestrate.ledger.entries import RunEntry
from orchestrate.options import everything_in
from orchestrate.steps import Http

_TOTAL_RESULTS = re.compile(rb"<(?:[\w.-]+:)?Total_Results>\s*(\d+)\s*<")
_OF_A_GET = re.compile(rb"<(?:[\w.-]+:)?Get_\w+_Response[\s>]")
_GET_RECORDS = "//*[contains(local-name(), 'Response_Data')]/*"
EMPTY = "the read-back is empty, which proves nothing. Check the query, its dates and --items."
_DECLARE = "Declare the call with its `paging` under the flow's read_back, or export all the records."


class ServerRecords(NamedTuple):
    source: Source
    scope: Scope
    stated: int | None = None  # How many records the document says that there are.


Consumer = Callable[[ServerRecords], None]


def _start_of(document: Document) -> bytes:
    return next(document.utf8_blocks(), b"") if document.format == "xml" else b""


def _stated_in(document: Document, rest: Remainder) -> int | None:
    if workdays := _TOTAL_RESULTS.search(_start_of(document)):
        return int(workdays[1])
    return next((total for _, total in rest.totals(is_paged=True)), None)


def records_in(document: Document, items: str | None, scope: Scope) -> ServerRecords:
    """A document's records, unless it is only one page of them."""
    if name := (rest := remainder_of_a_file(document)).any_sign:
        cause = f"the read-back is incomplete: its {name} says that more records follow. {_DECLARE}"
        raise InputError(cause, document.label, code="incomplete_read")
    if not items and _OF_A_GET.search(_start_of(document)[:5000]):
        items = _GET_RECORDS
    if (stated := _stated_in(document, rest)) == 0:
        raise InputError(EMPTY, document.label, code="empty_read_back")
    return ServerRecords(document.records(items, scope.namespaces), scope, stated)


def _paging_of(page: Document, reply: Reply, items: str | None, scope: Scope) -> dict[str, Any] | None:
    """How to read on from a first page that names the next, or that has fewer records than it states."""
    rest = remainder_of_a_file(page)
    if not (rest.link or next_link(reply) or rest.total_above(0, is_paged=True)):
        return None
    source = page.records(items, scope.namespaces)
    count = sum(map(len, source.chunks(Needs())))
    paging = {"style": "link", "items": source.layout.items_path}
    if rest.link:
        return paging | {"next": f"$..['{rest.link}']"}
    if next_link(reply):
        return paging
    total = count and rest.total_above(count, is_paged=True)
    return paging | {"style": "offset", "total": f"$['{total}']"} if total and total in page.tree else None


def _refuse_doubts(response: Document, reply: Reply, items: str | None) -> None:
    """A step's response refuses to give records that may not be all there. Say why in a read-back's words."""
    try:
        response.records(items)
    except InputError as error:
        if doubt := doubt_about(reply, True):
            cause = f"The read-back may be incomplete: the reply {doubt[0]}. {_DECLARE}"
            raise InputError(cause, code=error.problems[0].code) from None
        raise


class _Compare(Step):
    """The last step of a read-back. It hands the records on while the connections are open."""

    work: Callable[[Context], None]

    def run(self, context: Context) -> Mapping[str, Any]:
        self.work(context)
        return {}


class ServerReader:
    """Reads as a plan does, so that nothing can be written, and in a ledger of its own."""

    def __init__(
        self, run: RunEntry, flow: FlowModel | None, inputs: Mapping[str, Any], sandbox: StandIn | None
    ) -> None:
        self._run, self._inputs, self._sandbox = run, inputs, sandbox
        self._declared = flow or FlowModel("reconcile", steps=[_Compare("Compare")])
        self._flow = self._declared.at(run.environment if flow else "")
        self.warnings: list[Problem] = []

    def from_a_file(self, document: Document, items: str | None, consume: Consumer) -> None:
        self._refuse_inputs_but(())
        locale = self._flow.locale if "locale" in self._flow.given else ""
        consume(records_in(document, items, Scope({}, locale, self._flow.namespaces)))

    def from_an_address(self, url: str, items: str | None, consume: Consumer) -> None:
        """Sign in as the flow's connection to that server does. Links are followed, or else offsets."""
        known = ((each.url and each.url.if_set(), each) for each in self._flow.every_connection)
        there = (each for its, each in known if its and origin_of(its.strip()) == origin_of(url))
        options: dict[str, Any] = {"url": lambda: url, "connection": "server"}

        def work(context: Context) -> None:
            first = Http("Read", **options).run(context.inside("Read", 1))
            response = first["response"].relabelled(name="the read-back")
            page = Document(response.content, response.format, response.name)  # Whatever it says of more.
            reply = Reply(first["status"], first["headers"], response.content)
            paging = _paging_of(page, reply, items, context.scope)
            if paging is None:
                records = records_in(page, items, context.scope)
                _refuse_doubts(response, reply, items)
                return consume(records)
            pages = Http("Pages", **options, paging=paging).run(context.inside("Pages", 2))
            stated = _stated_in(page, remainder_of_a_file(page))
            return consume(ServerRecords(pages["iterator"], context.scope, stated))

        self._plan(ReadBack(), {"server": next(there, None) or Connection(url=url.partition("?")[0])}, work)

    def as_declared(self, read_back: ReadBack, items: str | None, consume: Consumer) -> None:
        read_back = self._flow.read_back[self._declared.read_back.index(read_back)]  # In its environment.
        self._refuse_another_server()

        def work(context: Context) -> None:
            if read_back.items is not None:
                found = read_back.items.evaluate(context.scope)
            else:
                outputs = context.data[read_back.steps[-1].name]
                found = next(
                    (outputs[name] for name in ("iterator", "response", "result") if name in outputs), None
                )
            if found is None:
                raise FlowError("its last step gives no records. Name them as `items`.", read_back.place)
            if isinstance(found, Document):
                return consume(records_in(found, items, context.scope))
            if items:
                raise FlowError("The flow's read_back already finds the records. Leave out --items.")
            return consume(ServerRecords(source_of(found), context.scope))

        self._plan(read_back, self._flow.connections, work)

    def _refuse_inputs_but(self, names: Collection[str]) -> None:
        for name in self._inputs.keys() - set(names):
            raise FlowError(f'The read-back does not read an input "{name}". Leave it out.')

    def _refuse_another_server(self) -> None:
        now = destinations_of(self._flow, self._run.seed)
        for name, before in self._run.destinations.items():
            if name in now and (target := target_of(now[name])) != target_of(before):
                cause = f'Connection "{name}" leads to {target}, but the run went to {target_of(before)}.'
                raise FlowError(f"{cause} Point it there again, or use --against.", code="another_server")

    def _plan(
        self, read_back: ReadBack, connections: Mapping[str, Connection], work: Callable[[Context], None]
    ) -> None:
        ended: list[OrchestrateError | None] = []

        def compare(context: Context) -> None:
            try:
                work(context)
                ended.append(None)
            except OrchestrateError as error:  # As it is worded, without this step's name.
                redacted = context.session.clients.redacted
                ended.append(InputError([Problem(code, redacted(text)) for code, text in error.problems]))

        last = _Compare("Compare_")
        last.work = compare
        parent, run, steps = self._flow, self._run, read_back.steps
        usage = usage_of(everything_in(read_back))
        names = [name for name in parent.inputs if usage.reads("inputs", name) or ("inputs",) in usage.paths]
        self._refuse_inputs_but(names)
        flow = FlowModel(
            parent.name,
            inputs={name: parent.inputs[name] for name in names},
            connections=connections,
            steps=[*steps, last],
            **{name: parent.given.get(name) for name in ("locale", "namespaces", "dialect", "tenant")},
        )
        environment = self._declared.every_environment.get(run.environment)
        given = {**(environment.inputs if environment else {}), **self._inputs}
        stored = {
            name: value for name, value in run.inputs.items() if name in names and name not in self._inputs
        }
        given |= inputs_again(replace(run, inputs=stored), given)
        with TemporaryDirectory() as home:
            runner = Runner(flow, {"home": home, "sandbox": self._sandbox}, lambda _: nullcontext(Executor()))
            summary = runner.start({name: given[name] for name in names if name in given}, plan=True)
        for failure in filter(None, ended):
            raise failure
        if summary.status != "succeeded":
            raise InputError(
                [Problem(code, f"The read-back failed. {text}") for code, text in summary.errors]
            )
        if summary.targets or not ended:
            cause = "A step of read_back would write, and it may only read, so it was held back."
            raise FlowError(f"{cause} If the step changes nothing, give it `effect: read`.")
        for warning in summary.warnings if steps else ():
            if warning.code == "one_page":
                raise InputError(f"The read-back is incomplete. {warning.message}", code="incomplete_read")
            self.warnings.append(warning)
