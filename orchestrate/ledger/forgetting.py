"""Telling the register that a destination was refreshed, and no longer holds what it was sent."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from orchestrate.connectors import target_of
from orchestrate.connectors.urls import is_absolute
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.ledger.destination import PYTHON, Destination, address_in, origin_in, paths_above
from orchestrate.ledger.entries import RunEntry
from orchestrate.ledger.home import Home


class Forgotten(NamedTuple):
    records: int
    places: list[str]  # Each host with its tenant.
    closed: list[str]  # The unfinished runs.
    production: list[str]  # The environments among them that are marked as production.


def forget(
    destination: str, *, yes: bool = False, confirm: str | None = None, home: str | Path | None = None
) -> Forgotten:
    """Forget what was delivered to a URL, or to a destination, environment or tenant of this name.

    Without `yes` it only counts. Unfinished runs to that destination are closed, and all evidence stays.
    """
    with Home(home) as opened, ExitStack() as locks:
        opened.catch_up()
        writes = _writes_to(destination, opened)
        runs = _runs_to(destination, {run.id for _, run, _ in writes}, opened)
        unfinished = [
            run.id for run in runs if run.status != "succeeded" and run.ending != "invalid" and not run.closed
        ]
        found = Forgotten(
            opened.upkeep.count_records([id for id, _, _ in writes]),
            sorted({_place(there) for _, _, there in writes}),
            sorted(unfinished),
            sorted({run.environment for run in runs if run.production}),
        )
        if yes:
            for name in set(found.production) - {confirm}:
                raise FlowError(
                    f'"{name}" is production. To forget it, add --confirm {name}.', code="confirm"
                )
            for run in unfinished:
                locks.enter_context(opened.working_on(run))
            opened.forget([id for id, _, _ in writes], [run.id for run in runs], unfinished)
        return found


def _place(destination: Destination) -> str:
    if destination.origin == PYTHON:
        return "Python steps"
    return str(target_of(destination.url))


def _is_url(text: str) -> bool:
    return is_absolute(text) or text.lower().startswith(PYTHON)


def _is_under(url: str, salt: bytes, there: Destination) -> bool:
    """A tenant's URL stands for all of that tenant, and any other for the addresses that start with it."""
    tenant = target_of(url).tenant
    if origin_in(url) != there.origin or tenant != (there.tenant or target_of(there.url).tenant):
        return False
    has_query = set(parse_qsl(urlsplit(url).query)) <= set(parse_qsl(urlsplit(there.url).query))
    is_within = has_query and paths_above(url, salt)[-1] in there.within
    return bool(tenant) or is_within or address_in(url, salt) == there.address


def _writes_to(wanted: str, home: Home) -> list[tuple[int, RunEntry, Destination]]:
    every = list(home.register.destinations())
    if _is_url(wanted):
        found = [each for each in every if _is_under(wanted, home.register.salt, each[2])]
    else:
        found = [(id, run, there) for id, run, there in every if wanted in _names(run, there)]
        places = {_place(there) for _, run, there in found if run.environment != wanted}
        if len(places) > 1:
            cause = f'"{wanted}" names deliveries to {" and ".join(sorted(places))}. Give the URL of one.'
            raise FlowError(cause, code="unknown_destination")
        # What went to a tenant without the name is gone from it too.
        tenants = {_place(there) for _, run, there in found if run.environment == wanted and there.tenant}
        found = [each for each in every if wanted in _names(*each[1:]) or _place(each[2]) in tenants]
    if not found:
        names = {name for _, run, there in every for name in _names(run, there) if name}
        known = ", ".join(sorted({_place(there) for _, _, there in every})[:10]) or "none"
        hint = did_you_mean(wanted, names) or f" It holds deliveries to: {known}."
        raise FlowError(f"The register holds nothing of that destination.{hint}", code="unknown_destination")
    return found


def _names(run: RunEntry, there: Destination) -> tuple[str, ...]:
    return there.name, run.environment, there.tenant or target_of(there.url).tenant


def _may_lead_to(connection: str, url: str) -> bool:
    """A connection's URL is only the start of its addresses, and the rest of a secret one is not kept."""
    paths = [f"{urlsplit(each).path.partition('***')[0].rstrip('/')}/" for each in (connection, url)]
    is_on_the_way = paths[0].startswith(paths[1]) or paths[1].startswith(paths[0])
    return target_of(connection) == target_of(url) and (is_on_the_way or bool(target_of(url).tenant))


def _way(run: RunEntry) -> tuple[object, ...]:
    return run.flow_hash, run.environment, *run.destinations.items()


def _runs_to(wanted: str, writers: set[str], home: Home) -> list[RunEntry]:
    """Also a run that has sent nothing yet: it chose its records by what the destination held."""

    def is_connected(run: RunEntry) -> bool:
        urls = [url for url in run.destinations.values() if _is_url(url)]
        if _is_url(wanted):
            return _way(run) in ways or any(_may_lead_to(url, wanted) for url in urls)
        return wanted in (run.environment, *(target_of(url).tenant for url in urls)) or _way(run) in ways

    runs = [run for run in home.runs() if run.mode == "live"]
    ways = {_way(run) for run in runs if run.id in writers}
    return [run for run in runs if run.id in writers or is_connected(run)]
