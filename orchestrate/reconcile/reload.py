"""Writing delivered records as their source had them, to be loaded again."""

from __future__ import annotations

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrate.data import Layout, decode, file_hash, fitting_extension, write_records
from orchestrate.errors import FlowError
from orchestrate.ledger.as_read import AsRead, ReadRecord
from orchestrate.ledger.entries import WriteEntry
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outer import OuterBatches
from orchestrate.ledger.rejects import Reject, part_notes
from orchestrate.reconcile.load import Shipment
from orchestrate.system import keep_private

Places = dict[tuple[str, str], list[int]]  # By run and write, positions in that write.
Reasons = Sequence[tuple[str, Places]]


def write_files(
    home: Home, path: Path, by_ending: Mapping[str, Reasons], earlier: Mapping[str, str]
) -> list[Path]:
    """Write a file for each ending of the name and each layout, or none if another file is in the way.

    `earlier` has the hashes of the files that may make way, provided that nobody has edited them.
    """
    named = re.compile(rf"{re.escape(path.stem)}(-held)?(-\d+)?")
    stale = [
        each
        for each in map(Path, earlier)
        if each.parent == path.parent and named.fullmatch(each.stem)
        if each.is_file() and file_hash(each) == earlier[str(each)]
    ]
    drafts: dict[Path, Path] = {}
    with TemporaryDirectory(dir=home.folder) as folder:
        for ending, reasons in by_ending.items():
            for number, (layout, rejects) in enumerate(_by_layout(home, reasons), 1):
                name = f"{path.stem}{ending}{f'-{number}' if number > 1 else ''}"
                entries = ((each.record, each.line, each.reason) for each in rejects)
                draft = write_records(Path(folder, name), layout, entries)
                drafts[path.with_name(name + fitting_extension(path.suffix, draft.suffix, layout))] = draft
        for target in (each for each in drafts if each.exists() and each not in stale):
            raise FlowError("this file exists, and is not replaced. Choose another name.", target)
        for each in stale:
            each.unlink()
        for target, draft in drafts.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            keep_private(shutil.move(draft, target))
    return list(drafts)


def _by_layout(home: Home, reasons: Reasons) -> Iterator[tuple[Layout, list[Reject]]]:
    found: dict[tuple[bytes, object], dict[object, Reject]] = defaultdict(dict)
    with ExitStack() as stack:
        runs = {run for _, places in reasons for run, _ in places}
        journals = {run: stack.enter_context(Journal(home, home.run(run))) for run in runs}
        outer = {run: OuterBatches(journal) for run, journal in journals.items()}
        as_read = {run: AsRead(journal) for run, journal in journals.items()}
        for reason, places in reasons:
            for (run, address), positions in places.items():
                (write,) = journals[run].find(WriteEntry, address=address)
                shipment = Shipment(journals[run], write, outer[run])
                loop, batch = shipment.handed_on() or (shipment.loop, shipment.batch())
                if batch is None or not as_read[run].layouts_of(loop):
                    cause = f"Run {run} is purged, so its records are gone. Take them from its source."
                    raise FlowError(cause, code="purged")
                records = batch.originals
                listed = {at for _, each in reasons for at in each.get((run, address), ())}
                staying = {group for at, group in enumerate(batch.groups) if at not in listed}
                notes = part_notes(loop, batch, staying)
                for at in positions:  # A join may have made several records of one.
                    read = as_read[run].of(ReadRecord(loop, batch.numbers[at], records[at], batch.lines[at]))
                    reject = Reject(read.number, read.record, read.line, reason + notes[at])
                    file = found[as_read[run].file_for(read)]
                    file[reject.identity if batch.primary else (run, address, at)] = reject
    for (stored, _), rejects in found.items():
        yield Layout(**decode(stored)), sorted(rejects.values(), key=lambda reject: reject.number)
