"""Telling the register that a destination was refreshed, and no longer holds what it was sent."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from orchestrate.connectors import target_of
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.ledger.destination import PYTHON, Destination, address_in, origin_in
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
            opened.register.count_records([id for id, _, _ in writes]),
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
            opened.forget([id for id, _, _ in writes], unfinished)
        return found


def _place(destination: Destination) -> str:
    if destination.origin == PYTHON:
        return "Python steps"
    return str(target_of(destination.url))


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://", PYTHON))


def _is_under(url: str, earlier: str) -> bool:
    """A tenant's URL stands for all of that tenant, and any other for the addresses that start with it."""
    ours, theirs = urlsplit(url), urlsplit(earlier)
    if origin_in(url) != origin_in(earlier) or target_of(url).tenant != target_of(earlier).tenant:
        return False
    has_query = set(parse_qsl(ours.query)) <= set(parse_qsl(theirs.query))
    return bool(target_of(url).tenant) or (
        has_query and f"{theirs.path}/".startswith(f"{ours.path.rstrip('/')}/")
    )


def _writes_to(wanted: str, home: Home) -> list[tuple[int, RunEntry, Destination]]:
    register = home.register
    every = list(register.destinations())
    if _is_url(wanted):
        origin, address = origin_in(wanted), address_in(wanted, register.salt)
        found = [
            (id, run, there)
            for id, run, there in every
            if _is_under(wanted, there.url) or (there.origin, there.address) == (origin, address)
        ]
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
    return there.name or there.default_name, run.environment, there.tenant or target_of(there.url).tenant


def _way(run: RunEntry) -> tuple[object, ...]:
    return run.flow_hash, run.environment, *run.destinations.items()


def _runs_to(wanted: str, writers: set[str], home: Home) -> list[RunEntry]:
    """Also a run that has sent nothing yet: it chose its records by what the destination held."""

    def is_connected(run: RunEntry) -> bool:
        urls = [url for url in run.destinations.values() if _is_url(url)]
        if _is_url(wanted):
            return any(_is_under(wanted, url) for url in urls)
        return wanted in (run.environment, *(target_of(url).tenant for url in urls)) or _way(run) in ways

    runs = [run for run in home.runs() if run.mode == "live"]
    ways = {_way(run) for run in runs if run.id in writers}
    return [run for run in runs if run.id in writers or is_connected(run)]
