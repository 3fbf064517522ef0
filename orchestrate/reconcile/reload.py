"""Writing delivered records as their source had them, to be loaded again."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrate.data import Layout, decode, write_records
from orchestrate.errors import FlowError
from orchestrate.ledger.entries import WriteEntry
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.rejects import Reject, layout_address
from orchestrate.reconcile.load import Shipment

Places = dict[tuple[str, str], list[int]]  # By run and write, positions in that write.
Reasons = Sequence[tuple[str, Places]]


def write_files(home: Home, path: Path, by_ending: Mapping[str, Reasons]) -> list[Path]:
    """Write a file for each ending of the name and each layout, or none if any of them exists."""
    drafts: dict[Path, Path] = {}
    with TemporaryDirectory(dir=home.folder) as folder:
        for ending, reasons in by_ending.items():
            for number, (layout, rejects) in enumerate(_by_layout(home, reasons), 1):
                name = f"{path.stem}{ending}{f'-{number}' if number > 1 else ''}"
                entries = ((each.record, each.line, each.reason) for each in rejects)
                draft = write_records(Path(folder, name), layout, entries)
                drafts[path.with_name(draft.name)] = draft
        for target in filter(Path.exists, drafts):
            raise FlowError("this file exists, and is not replaced. Choose another name.", target)
        for target, draft in drafts.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(draft, target)
    return list(drafts)


def _by_layout(home: Home, reasons: Reasons) -> Iterator[tuple[Layout, list[Reject]]]:
    found: dict[bytes, dict[object, Reject]] = defaultdict(dict)
    with ExitStack() as stack:
        runs = {run for _, places in reasons for run, _ in places}
        journals = {run: stack.enter_context(Journal(home, home.run(run))) for run in runs}
        for reason, places in reasons:
            for (run, address), positions in places.items():
                shipment = Shipment(journals[run], journals[run].find(WriteEntry, address=address)[0])
                layout = shipment.journal.kept(layout_address(shipment.write.loop))
                if (batch := shipment.batch()) is None or layout is None:
                    cause = f"Run {run} is purged, so its records are gone. Take them from its source."
                    raise FlowError(cause, code="purged")
                records = batch.originals
                for at in positions:  # A join may have made several records of one.
                    reject = Reject(batch.numbers[at], records[at], batch.lines[at], reason)
                    found[layout][reject.identity if batch.primary else (run, address, at)] = reject
    for layout, rejects in found.items():
        yield Layout(**decode(layout)), sorted(rejects.values(), key=lambda reject: reject.number)
