"""The whole page: the sections, the styles, the script and its data, in page.html."""

from __future__ import annotations

import base64
import hashlib
import time
from importlib.resources import files
from string import Template

import msgspec

from orchestrate.report import sections
from orchestrate.report.activity import HEADINGS
from orchestrate.report.facts import Facts
from orchestrate.report.markup import Html, html, tag
from orchestrate.report.packing import packed
from orchestrate.report.verdict import verdict
from orchestrate.report.wording import moment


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
        batches=sections.batches(facts),
        data=_data(facts),
    )


def _asset(name: str) -> str:
    return files("orchestrate.report").joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    """The page's policy allows this one style and this one script, and nothing else."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _data(facts: Facts) -> Html:
    index = {
        "headings": HEADINGS | {"Set aside": sections.ASIDE_HEADING},
        "loops": [
            {"name": loop.name, "batches": loop.batches, "asides": loop.asides} for loop in facts.loops
        ],
    }
    parcels = {f"parcel-{number}": parcel for number, parcel in enumerate(facts.parcels)}
    blocks = {"index": packed(msgspec.json.encode(index)), **parcels}
    return html(tag("script", Html(block), type="text/plain", id=name) for name, block in blocks.items())
