"""Which files a command may replace or remove: never one that a run reads, nor one that we did not write."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from orchestrate import lazy
from orchestrate.data import FORMATS, Document
from orchestrate.errors import FlowError, LedgerError, OrchestrateError
from orchestrate.ledger.entries import DocumentEntry
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal

_BATCH_FILE = lazy.pattern(r"batch-\d{5,}.*")


def path_among(target: Path, paths: Iterable[str]) -> str | None:
    """The one of these that is the target's own file, perhaps through a link."""
    present = filter(os.path.exists, paths if target.exists() else ())
    return next(filter(target.samefile, present), None)


def refuse_overwriting(target: Path, protected: Iterable[str]) -> None:
    """Raise if the target is a file that the run reads, or a link to one."""
    if path := path_among(target, protected):
        raise FlowError(
            f"writing here would replace {path}, which the run reads. Choose another place.", target
        )


def refuse_replacing(target: Path, heading: Sequence[str], sheet: str | None = None) -> None:
    """Raise unless a file that is there holds an earlier table of ours, with this heading and no more."""
    if not target.is_file() or not target.stat().st_size:
        return
    format = "excel" if target.suffix.lower() == ".xlsx" else "csv"
    with suppress(OrchestrateError):
        rows = Document.from_file(target, format, header=False, sheet=sheet).records()
        if (names := next((list(row.cells) for row in rows), []))[3:] and names == list(
            heading[: len(names)]
        ):
            return
    raise FlowError("this file exists, and is not one that this command wrote. Choose another name.", target)


def batch_files_in(
    folder: Path, overwrite: bool, protected: Iterable[str], home: str | Path | None
) -> list[Path]:
    """Give the earlier runs' batch files to remove first, which would otherwise pass for this run's."""
    if not (nearest := next(path for path in (folder, *folder.parents) if path.exists())).is_dir():
        raise FlowError("this is a file. Give --out a folder.", nearest)
    names = {
        path.name for path in folder.glob("batch-*") if _BATCH_FILE.fullmatch(path.name) and not path.is_dir()
    }
    others = _not_written_by_a_run(folder, names.difference(_in_series(names)), home)
    if alike := [name for name in others if name[6:11].isdigit() and name[11:] in _usual_extensions()]:
        cause = f"{min(alike)} would pass for a batch of this run, and no run is known to have written it."
        raise FlowError(f"{cause} Move it away, or choose another folder.", folder, code="out_not_empty")
    found = [folder / name for name in names - others]
    if found and not overwrite:
        cause = f"this folder already holds batch files, such as {min(found).name}."
        raise FlowError(
            f"{cause} Choose another, or add --overwrite to remove them.", folder, code="out_not_empty"
        )
    for path in found:
        refuse_overwriting(path, protected)
    return found


def _usual_extensions() -> set[str]:
    return {format.extensions[0] for format in FORMATS.values() if format.is_text}


def _in_series(names: set[str]) -> Iterator[str]:
    """The names that count up from batch-00001, as those of a run do whichever ledger it was kept in."""
    for extension in _usual_extensions():
        yield from takewhile(names.__contains__, (f"batch-{number:05}{extension}" for number in count(1)))


def _not_written_by_a_run(folder: Path, names: set[str], home: str | Path | None) -> set[str]:
    if not names:
        return names
    with Home(home) as opened:
        for run in opened.runs():
            if names and run.out and os.path.exists(run.out) and folder.samefile(run.out):
                with suppress(LedgerError), Journal(opened, run) as journal:
                    names = names - {os.path.basename(entry.path) for entry in journal.find(DocumentEntry)}
    return names
