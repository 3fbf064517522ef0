"""What a write is about to send, what the destination holds of it, and which repeats stop a run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from orchestrate.batching.tally import examples
from orchestrate.errors import Problem, counted
from orchestrate.ledger.destination import PYTHON, Destination

# What is to happen to a record that the destination holds. "send" is for `--again` and for steps that are
# safe to repeat. "note" is for a key that only has to be remembered.
Policy = Literal["refuse", "skip_delivered", "skip_unchanged", "resend_delivered", "send", "note"]
# A record's content is a hash of what is sent, and then one of its group's keys, or else zeros.
SENT_BYTES, GROUP_BYTES = 12, 4
HASH_BYTES = SENT_BYTES + GROUP_BYTES
Reached = Collection[tuple[Destination, bool]]  # Where a loop writes, and whether each address varies.


class WholeGroups(msgspec.Struct, array_like=True):
    """The groups of a write from a full source, each of which may replace what went before. It is stored."""

    sizes: list[int]  # In the order of its records.
    name: str  # A hash of its `group_by` values, where those make it one group.


class Offer(msgspec.Struct):
    """The records of one write, as one loop knows them, or else its request as a whole."""

    destination: Destination
    policy: Policy
    known_by: Literal["key", "content", "request"]
    records: Sequence[str | bytes]  # Keys, or hashes.
    contents: Sequence[bytes] = ()  # For each key.
    is_spread: bool = False  # The request is made from these records, but does not list them.
    loop: str = ""
    numbers: Sequence[int] = ()  # Set where the records need further writes to be whole.
    rivals: str = ""  # How the other steps' paths start, where a record may take one write or another.
    is_sifted: bool = False  # What the runs in `skip_sent_by` sent has been taken out of the loop.
    first_format: Sequence[str] = ()  # What ledger format 1 called this request.
    key_scope: str = ""  # What it put before these keys.
    is_reload: bool = False  # Grouped records from a reject file, which may hold only a part of each group.
    adds_up: bool = False  # The destination is known to add a part of a group to the rest.
    groups: WholeGroups | None = None


class Sent(NamedTuple):
    """One earlier write of a record in a group."""

    write: int  # Later ones have higher numbers.
    run: str
    group: bytes  # The hash of the keys that it went with.
    is_refused: bool
    is_reload: bool
    adds_up: bool


class Holding(msgspec.Struct, frozen=True, eq=False):
    """What earlier runs have left at the destination of one record. Records that fare alike share one."""

    run: str
    is_unknown: bool = False
    is_unchanged: bool = False
    is_missing: bool = False  # It was read back and was not there, but may await approval.
    doubted: Destination | None = None  # Where it went, if that may or may not be this destination.
    refused_by: str = ""  # A later run whose write of it was refused.
    refused_again: bool = False  # That run sent the accepted content, on purpose.
    is_newer: bool = False  # `run` started after this run.
    is_recent: bool = False  # It was written after this run started.
    by_content: bool = False  # It was sent with no key, or with one that was worded otherwise.
    is_named: bool = False  # `skip_sent_by` names the runs that sent it.
    copies: tuple[tuple[str, bool], ...] = ()  # With no key: each named run's copy, and if it is unknown.
    followed: tuple[str, int] | None = None  # Its loop and number there, if it was due further writes.
    is_regrouped: bool = False  # Nothing but the other keys of its group tells it from what was accepted.


class Repeat(NamedTuple):
    """One reason not to send some records."""

    kind: str
    step: str
    run: str
    detail: str = ""
    record: tuple[int, str] | None = None  # Its number and its place, where the message names records.


_FINISH = (
    "`orchestrate resume {run}` finishes that run, and `orchestrate retry {run}` resends its rejects. "
    "To send it all a second time, add --again."
)
_TAKE_OUT = (
    "Take those out of the file (`orchestrate records {run}` lists what became of each), or add --again to "
    "send them anyway."
)
_WORDING = {
    "request": "would repeat what run {run} delivered to the same destination, or left unknown there. "
    f"{_FINISH}",
    "key": "would repeat {records} that run {run} delivered, or left unknown, under the same keys. Give the "
    "loop `skip_delivered: true` (for batch, --skip-delivered) to send only the others, `skip_unchanged` to "
    f"send what has changed too, or `resend_delivered` to send all as updates. {_FINISH}",
    "content": "would repeat {records} that run {run} delivered, or left unknown, with the same content. To "
    f"send only the others, add --skip-sent-by {{run}}. {_FINISH}",
    "meanwhile": "would repeat {records} that run {run} delivered, or left unknown, after this run had "
    "chosen what to skip. Start a new run once that one has ended, under another --name if this has one.",
    "doubt": "has {records} that run {run} sent to what may or may not be the same destination: {detail}",
    "newer": "would overwrite {records} that the newer run {run} has sent. Start a new run instead.",
    "old rejects": "would overwrite {records} that the newer run {run} has sent, with what the older run "
    f"{{detail}} set aside: {{named}}. {_TAKE_OUT}",
    "old version": "would send {records} that the older run {detail} set aside, and that the source of the "
    f"newer run {{run}} has in another state: {{named}}. {_TAKE_OUT}",
    "refused": "cannot tell whether the destination still holds {records} that it accepted once and then "
    "refused, in run {run}. If it was refreshed, run `orchestrate forget {detail}`. If not, send them with "
    "`resend_delivered`.",
    "missing": "would send {records} that run {run} delivered and the server lacked, but that may await "
    "approval there. If none does, run `orchestrate reconcile {run} --reload FILE --resend-missing`.",
    "part": "would send {records} without other records of the same group, which the destination holds. "
    "{detail}",
    "split": "would send a group in several batches, and with `group_parts: replace` the destination would "
    "keep only the last. Raise `size` or `max_bytes`.",
    "split document": "takes one whole document in each request, and `size` or `max_bytes` cuts one in two. "
    "Raise or remove that limit. If each part is a document of its own, set `group_parts: add`.",
    "in part": "has {records} that run {run} delivered through one write of this body and not through "
    "another, so they can be neither skipped nor sent. Finish that run with `orchestrate retry {run}`.",
}


def repeat_in(offer: Offer, holding: Holding) -> Repeat | None:
    """Why this record must not be sent now, if anything keeps it back."""
    policy, destination = offer.policy, offer.destination
    if policy == "note" or (holding.is_named and holding.by_content and offer.is_sifted):
        return None
    if holding.is_missing and policy != "send":
        return Repeat("missing", destination.step, holding.run)
    is_update = policy in ("send", "resend_delivered", "skip_unchanged")
    if holding.is_newer and is_update and not (holding.is_unchanged and policy != "skip_unchanged"):
        return Repeat("newer", destination.step, holding.run)
    is_python = destination.origin == PYTHON
    if policy == "send" or (policy == "resend_delivered" and (is_python or not holding.doubted)):
        return None
    if holding.doubted and not (is_python and policy == "refuse" and offer.known_by != "key"):
        return doubt_about(destination, holding.run, holding.doubted)
    if policy == "skip_unchanged" and not (holding.is_recent and holding.is_unchanged):
        return None
    if policy.startswith("skip_") and holding.is_recent and not holding.by_content:
        return Repeat("meanwhile", destination.step, holding.run)
    return Repeat("content" if holding.by_content else offer.known_by, destination.step, holding.run)


def doubt_about(destination: Destination, run: str, earlier: Destination) -> Repeat:
    if destination.origin == PYTHON:
        cause = "nothing shows where a Python function writes"
    elif earlier.access is None and "=***" in earlier.url:
        cause = "version 0.1.0 did not keep all of the query, so it cannot be compared"
    elif destination.address != earlier.address:
        cause = "the path or the query differs"
    elif not destination.is_reached_as(earlier):
        cause = "the account, a header, a key or the environment differs"
    else:
        cause = "another flow or step sent them"
    name = earlier.name or earlier.default_name
    fix = (
        f'If it is the same, give the step `destination: "{name}"` (for batch, --destination). If it is not, '
        "give it any other name, and they will be sent."
    )
    return Repeat("doubt", destination.step, run, f"{cause}. {fix}")


def part_of_a_group(step: str, group_parts: str | None, sent: Literal["first", "again"] = "first") -> Repeat:
    """A run that sends records `again` cannot change its flow, so it takes the option itself."""
    whole = "load the full source, corrected, with `skip_unchanged` or `resend_delivered`."
    if group_parts == "replace":
        return Repeat("part", step, "", f"With `group_parts: replace` it would lose those, so {whole}")
    first = "give the loop `group_parts: add` (for batch, --group-parts add)"
    option = first if sent == "first" else "add --group-parts add"
    fix = f"If it adds a part of a group to the rest, {option}. If it would replace the group, {whole}"
    return Repeat("part", step, "", fix)


def problems_of(repeats: Mapping[Repeat, int]) -> Iterator[Problem]:
    """Word each repeat with its count of records. A request is named only where its records are not."""
    by_record = {(repeat.step, repeat.run) for repeat in repeats if repeat.kind != "request"}
    doubted = {repeat.run for repeat in repeats if repeat.kind == "doubt"}
    counts, named = Counter[Repeat](), defaultdict[Repeat, list[tuple[int, str]]](list)
    for repeat, count in repeats.items():
        counts[alike := repeat._replace(record=None)] += count
        named[alike] += filter(None, [repeat.record])
    for repeat, count in counts.items():
        if repeat.kind == "in part" and repeat.run in doubted:  # It only seems so while a write is in doubt.
            continue
        if repeat.kind != "request" or (repeat.step, repeat.run) not in by_record:
            first = examples([place for _, place in sorted(named[repeat])], count)
            records = counted(count, "record")
            said = _WORDING[repeat.kind].format(records=records, named=first, **repeat._asdict())
            yield Problem("repeat", f"Step {repeat.step} {said}")


def repeats_among(offers: Sequence[Offer], holdings: Sequence[Sequence[Holding | None]]) -> Counter[Repeat]:
    """Count what keeps a write from leaving. A doubt about its request adds nothing to one about records."""
    found: Counter[Repeat] = Counter()
    for offer, held in zip(offers, holdings, strict=True):
        if not (found and offer.known_by == "request"):
            for holding, count in Counter(filter(None, held)).items():
                if repeat := repeat_in(offer, holding):
                    found[repeat] += count
    return found
