"""--check-references: the ids that a run's requests refer to, held against those that the tenant has."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrate import lazy
from orchestrate.connectors import Attempt, Connection, Reply, Request, Verdict
from orchestrate.connectors.http.verdicts import refuses_permission
from orchestrate.connectors.soap.envelopes import opening_of, own_payload
from orchestrate.connectors.workday.conventions import WD, service_url
from orchestrate.connectors.workday.ids import created_ids, referred_ids, subject_of
from orchestrate.connectors.workday.listing import lacking_ids
from orchestrate.data import Element, Layout, Row, local_name
from orchestrate.data.row import named_texts
from orchestrate.engine.calls.call import fetch
from orchestrate.engine.calls.web import WebCall, reply_of
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.engine.preflight import WholeRunCheck
from orchestrate.errors import Problem, counted
from orchestrate.ledger.entries import LoopEntry
from orchestrate.ledger.layouts import kept_layout
from orchestrate.ledger.summary import record_place
from orchestrate.steps.log import entry_for

if TYPE_CHECKING:
    from orchestrate.mapping.outline import MappedValue

MOST_LISTED = 500  # Of one type.
_TYPED_ID = lazy.pattern(rb"""[\s:]type=["']([^"']+)["'][^<>]*>([^<]+)<""")


class IdUse(NamedTuple):
    id_type: str
    value: str
    source: str  # What fills the reference, such as a column.


@dataclass
class Sighting:
    """How often an id is used, and the first record that uses it."""

    count: int = 0
    loop: str = ""
    number: int = 0
    line: int = 0
    key: str | None = None
    record: Any = None
    before_its_map: Callable[[MappedValue, str], list[str]] | None = None
    sources: Sequence[MappedValue] = ()  # The mapping's rows that fill the reference.

    def cell(self, layout: Layout, value: str) -> str:
        """Name the cell that gave an id. A constant has none in the source."""
        from orchestrate.data.tables.locating import cell_with

        read = [source for source in self.sources if source.is_column or source.is_expression]
        if not isinstance(self.record, Row) or (self.sources and not read):
            return ""
        if not (self.before_its_map and read):
            return cell_with(layout, self.record, self.line, [value], ())
        texts = [text for source in read for text in self.before_its_map(source, value)]
        columns = ["/".join(each.text for each in (*source.part, source)) for source in read]
        are_known = all(each.is_column for source in read for each in (*source.part, source))
        return cell_with(layout, self.record, self.line, texts, columns if are_known else ())


def note_references(context: Context, connection: Connection, request: Request) -> None:
    """In a rehearsal, gather the ids in a write to Workday."""
    if not opening_of(request.body).element.startswith(WD):
        return
    context.cache(Cached.MET_REFERENCES, "")
    if (rehearsal := context.effects.rehearsal) is None:
        if any(level.loop.stream for level in context.passes_around()):
            cause = f"Step {context.step_path}: its references were not checked, as its loop streams."
            context.warn("references_not_checked", cause)
        return
    try:
        payload = own_payload(request.body)
    except SyntaxError:
        return  # The check of the request reports that.
    if payload is not None:
        tenant = f"{context.session.clients.of(connection).name} {service_url(request.url, 'Integrations')}"
        uses, created = _UseFinder(context, payload).uses(), set(created_ids(payload))
        rehearsal.check(ReferenceCheck).add(tenant, connection, request.url, uses, created)


class _UseFinder:
    """Traces the ids in one request to their records and columns."""

    def __init__(self, context: Context, payload: Element) -> None:
        self._payload, self._step = payload, context.step_path
        level = next((each for each in context.passes_around() if each.loop.carries_records), None)
        self._level, self._mapping = level, getattr(level and level.loop, "mapping", None)
        self._records = level.batch.records if level and level.batch.has_items else []

    def uses(self) -> dict[IdUse, Sighting]:
        by_path: dict[tuple[str, str, tuple[str, ...]], int] = defaultdict(int)
        for id_type, value, element in referred_ids(self._payload):
            names = [local_name(each.tag) for each in element.iterancestors()][::-1]
            by_path[id_type, value, tuple(names[names.index(local_name(self._payload.tag)) + 1 :])] += 1
        found: dict[IdUse, Sighting] = {}
        for (id_type, value, path), count in by_path.items():
            position = self._position(id_type, value)
            sources = self._mapping.sources_of(path, id_type) if self._mapping else []
            named = " or ".join(dict.fromkeys(map(str, sources))) or self._source(value, path, position)
            found.setdefault(IdUse(id_type, value, named), self._sighting(position, sources)).count += count
        return found

    def _position(self, id_type: str, value: str) -> int:
        """A header takes its values from the first record."""
        position = self._by_typed_id.get((id_type, value)) if len(self._records) != 1 else 0
        return self._by_cell.get(value, 0) if position is None else position

    @cached_property
    def _by_typed_id(self) -> dict[tuple[str, str], int]:
        import html

        fragments = list(enumerate(self._level.batch.fragments if self._level else ()))
        return {
            (id_type.decode(), html.unescape(value.decode()).strip()): position
            for position, fragment in reversed(fragments)
            for id_type, value in _TYPED_ID.findall(fragment)
        }

    @cached_property
    def _by_cell(self) -> dict[str, int]:
        records = reversed(list(enumerate(self._records)))
        return {text: position for position, record in records for _, text in named_texts(record)}

    def _source(self, value: str, path: tuple[str, ...], position: int) -> str:
        cells = named_texts(self._records[position]) if self._records else ()
        columns = dict.fromkeys(f'column "{name}"' for name, text in cells if text == value)
        return " or ".join(columns) or f"{path[-1] if path else 'the request'} in step {self._step}"

    def _sighting(self, position: int, sources: Sequence[MappedValue]) -> Sighting:
        if (level := self._level) is None:
            return Sighting()
        batch, record = level.batch, self._records[position] if self._records else None
        key = batch.keys[position] if batch.keys else None
        number, line = batch.numbers[position], batch.lines[position]
        return Sighting(
            0,
            level.part.loop,
            number,
            line,
            key,
            record,
            self._mapping and self._mapping.before_its_map,
            sources,
        )


class _ListingCall(WebCall):
    """A user who may not list a type may still load, so that refusal does not halt the run."""

    tolerates_refusal = True

    def attempt(self, timeout: float | None) -> Attempt:
        made = super().attempt(timeout)
        if made.verdict is Verdict.SIGN_IN and made.reply and refuses_permission(made.reply, made.fault):
            return made._replace(verdict=Verdict.REJECTED)
        return made


class _TenantIds:
    def __init__(self, connection: Connection, url: str) -> None:
        self.connection, self.url = connection, url
        self.uses: dict[str, dict[IdUse, Sighting]] = defaultdict(dict)  # By ID type.
        self.created: set[tuple[str, str]] = set()

    def lacking(self, context: Context, id_type: str) -> tuple[set[str], set[str] | str]:
        """The ids that must exist already, and those that do not or why that is not known."""

        def ask(request: Request) -> Reply:
            return reply_of(fetch(context, _ListingCall(context, self.connection, request)))

        subject = subject_of(id_type)
        wanted = {use.value for use in self.uses[id_type] if (subject, use.value) not in self.created}
        return wanted, lacking_ids(ask, self.url, id_type, wanted) if wanted else set()


class ReferenceCheck(WholeRunCheck):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tenants: dict[str, _TenantIds] = {}

    def add(
        self,
        tenant: str,
        connection: Connection,
        url: str,
        uses: Mapping[IdUse, Sighting],
        created: set[tuple[str, str]],
    ) -> None:
        with self._lock:
            known = self._tenants.setdefault(tenant, _TenantIds(connection, url))
            known.created |= created
            for use, new in uses.items():
                if (old := known.uses[use.id_type].setdefault(use, new)) is not new:
                    first = new if new.loop == old.loop and new.number < old.number else old
                    first.count = old.count + new.count
                    known.uses[use.id_type][use] = first

    def problems(self, context: Context) -> list[Problem]:
        problems, checked, types = [], 0, 0
        for tenant in self._tenants.values():
            for id_type, uses in sorted(tenant.uses.items()):
                wanted, lacking = tenant.lacking(context, id_type)
                if isinstance(lacking, str):
                    cause = f"{id_type}: {counted(len(wanted), 'id')} not checked, as {lacking}"
                    context.warn("references_not_checked", cause, f" {id_type}")
                    continue
                checked, types = checked + len({use.value for use in uses}), types + 1
                if lacking:
                    found = [(use, sighting) for use, sighting in uses.items() if use.value in lacking]
                    problems.append(_worded(context, id_type, len(lacking), found))
        if checked and not problems:
            said = f"{counted(checked, 'id')} of {counted(types, 'type')} checked, and none is lacking."
            context.effects.log(entry_for(context.inside("references"), "info", said))
        return problems


def _worded(context: Context, id_type: str, lacking: int, found: list[tuple[IdUse, Sighting]]) -> Problem:
    found.sort(key=lambda each: (-each[1].count, each[1].loop, each[1].number))
    lines = [
        f'"{use.value}", {counted(sighting.count, "time")}, from {use.source}{_place(context, use, sighting)}'
        for use, sighting in found[:MOST_LISTED]
    ]
    more = [f"… and {len(found) - MOST_LISTED:,} more."] if found[MOST_LISTED:] else []
    fix = f"Correct {'it' if lacking == 1 else 'them'}, or add {'it' if lacking == 1 else 'them'} there."
    head = f"the tenant lacks {counted(lacking, 'id')} of the type {id_type}. {fix}"
    return Problem("unknown_reference", "\n".join([head, *lines, *more]))


def _place(context: Context, use: IdUse, sighting: Sighting) -> str:
    if not (loop := context.session.journal.get(LoopEntry, sighting.loop)):
        return ""
    source, lead = loop.source_of(sighting.number), "first at" if sighting.count > 1 else "at"
    are_many = loop.tally and loop.tally.files  # Each file may have its columns in another order.
    layout = None if are_many else kept_layout(context.session.journal, loop.address)
    if layout and (cell := sighting.cell(layout, use.value)):
        return f", {lead} {record_place(source, sighting.number, 0, sighting.key)}, {cell}"
    return f", {lead} {record_place(source, sighting.number, sighting.line, sighting.key)}"
