"""Filling page.html with a report's sections, styles, script and data, and writing it to disk."""

from __future__ import annotations

import base64
import hashlib
import os
import tempfile
import time
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from orchestrate.errors import FlowError
from orchestrate.ledger.history import Run
from orchestrate.ledger.overwriting import refuse_overwriting
from orchestrate.report import sections, signoff
from orchestrate.report.activity import HEADINGS
from orchestrate.report.facts import Facts, packed, read_facts
from orchestrate.report.markup import Html, html, moment, tag
from orchestrate.report.records import MEANINGS
from orchestrate.report.verdict import verdict
from orchestrate.system import keep_private, why_not


def write_report(
    run: str, out: str | Path, *, contents: bool = False, home: str | Path | None = None
) -> Path:
    """Write the report of a run (its id, or "last") to a file that only its owner can read.

    With `contents`, it also holds the records themselves, if the run still keeps them.
    """
    stored, target = Run(run, home), Path(out)
    if stored.child is not None:
        raise FlowError(f'"{run}" is a child run. The report of its parent, {stored.id}, includes it.')
    details = stored.details
    try:
        _refuse_replacing(target, [*(details.files or ()), *map(str, details.inputs.values())])
        _write_privately(target, page(read_facts(stored, contents)))
    except OSError as error:
        cause = f"the report cannot be written ({why_not(error)}). Choose another place."
        raise FlowError(cause, target) from None
    return target


def _refuse_replacing(target: Path, read: list[str]) -> None:
    refuse_overwriting(target, filter(os.path.isfile, read))
    if target.is_dir():
        raise FlowError(f"this is a folder. Name a file, such as {target / 'report.html'}.", target)
    if target.suffix.lower() in (".pdf", ".doc", ".docx", ".xls", ".xlsx", ".csv", ".json", ".png", ".md"):
        fix = "End its name with .html. A browser prints it as PDF, and `orchestrate records` writes tables."
        raise FlowError(f"a report is a web page. {fix}", target)
    # The ledger does not list a file whose name a step worked out, so data files are never replaced.
    if target.exists() and target.suffix.lower() not in (".html", ".htm"):
        raise FlowError("this file exists, and a report replaces only .html files. Choose another.", target)


def _write_privately(target: Path, text: str) -> None:
    """Write through a new file, so that the report is whole and inherits no old permissions."""
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".report-")
    try:
        with open(descriptor, "wb") as file:
            keep_private(draft)
            file.write(text.encode())
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)


def page(facts: Facts) -> str:
    style, script = _asset("report.css"), _asset("browser.js")
    return Template(_asset("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        title=html(f"{facts.run.flow}: {facts.summary.status}"),
        run=html(facts.run.id),
        written=moment(time.time()),
        verdict=verdict(facts),
        records=sections.records(facts),
        problems=sections.problems(facts),
        evidence=sections.evidence(facts),
        pace=sections.pace(facts),
        decisions=signoff.decisions(facts),
        reconciliation=signoff.reconciliation(facts),
        failed=sections.failed_records(facts),
        batches=sections.batches(facts),
        data=_data(facts),
    )


def _asset(name: str) -> str:
    return files("orchestrate.report").joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    """Give the hash by which the page's policy allows its one style or script."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _data(facts: Facts) -> Html:
    loops = [
        {
            "name": loop.name,
            "batches": loop.batches,
            "records": loop.listed.records,
            "fates": loop.listed.fates,
        }
        for loop in facts.loops
    ]
    index = {"run": facts.run.id, "headings": HEADINGS, "outcomes": list(MEANINGS), "loops": loops}
    parcels = {f"parcel-{number}": parcel for number, parcel in enumerate(facts.parcels)}
    blocks = {"index": packed(msgspec.json.encode(index)), **parcels}
    return html(tag("script", Html(block), type="text/plain", id=name) for name, block in blocks.items())
