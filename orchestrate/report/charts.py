"""The pictures, as SVG that needs no script."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from orchestrate.outcomes import LEFT_OUT, OUTCOMES
from orchestrate.report.facts import BatchFacts, LoopFacts
from orchestrate.report.markup import Html, duration, html, tag, words

_SIGNS = {"accepted": "✓", "rejected": "✕", "unknown": "?", "not_sent": "○"}
MOST_COLUMNS = 50
_MOST_ROWS = 10

_THINNEST = 3  # One record in a million must still be seen.
_READ_X, _CUT_X, _OUTCOME_X, _NODE_WIDTH = 0, 370, 780, 14
_FLOW_TOP, _FLOW_HEIGHT, _LABEL_HEIGHT = 30, 96, 27
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 480, 96, 458, 18, 150


def _picture(kind: str, width: int, height: float, description: str, *shapes: object) -> Html:
    return tag(
        f"svg.{kind}", *shapes, viewBox=f"0 0 {width} {height:.0f}", role="img", aria_label=description
    )


def _label(x: float, y: float, name: str, count: int) -> Html:
    sign = tag(f"tspan.sign.{name}", _SIGNS[name], " ") if count and name in _SIGNS else None
    kind = "text.label" if count else "text.label.zero"
    return tag(kind, sign, tag("tspan.count", count), " ", words(name), x=x, y=y)


def record_flow(loop: LoopFacts) -> Html:
    """Draw how the records read divide into those left out and the four outcomes."""
    counts = {name: loop.total(name) for name in ("read", "batched", *LEFT_OUT, *OUTCOMES)}
    scale = _FLOW_HEIGHT / max(counts["read"], 1)
    heights = {name: max(count * scale, _THINNEST) if count else 0 for name, count in counts.items()}
    shapes = [
        tag("rect.node.read", x=_READ_X, y=_FLOW_TOP, width=_NODE_WIDTH, height=heights["read"]),
        _label(_READ_X, _FLOW_TOP - 10, "read", counts["read"]),
    ]
    bottom = 0.0
    for left, right, names in ((_READ_X, _CUT_X, ("batched", *LEFT_OUT)), (_CUT_X, _OUTCOME_X, OUTCOMES)):
        leaving = arriving = float(_FLOW_TOP)
        for name in names:
            count, height = counts[name], heights[name]
            if count:
                shapes.append(
                    _ribbon(name, left + _NODE_WIDTH, leaving, count * scale, right, arriving, height)
                )
            kind = f"rect.node.{name}" if count else "rect.node.zero"
            shapes.append(tag(kind, x=right, y=arriving, width=_NODE_WIDTH, height=height or 1))
            beside = right + _NODE_WIDTH + 10, arriving + height / 2 + 5
            x, y = (right, _FLOW_TOP - 10) if name == "batched" else beside
            shapes.append(_label(x, y, name, count))
            leaving += count * scale
            bottom = max(bottom, arriving + height)
            arriving += height + _LABEL_HEIGHT
    description = ", ".join(f"{count:,} {words(name)}" for name, count in counts.items())
    return _picture("flow", 1000, bottom + 14, description, shapes)


def _ribbon(name: str, x1: float, y1: float, h1: float, x2: float, y2: float, h2: float) -> Html:
    middle, end1, end2 = (x1 + x2) / 2, y1 + h1, y2 + h2
    top = f"M{x1},{y1:.1f} C{middle},{y1:.1f} {middle},{y2:.1f} {x2},{y2:.1f}"
    return tag(
        f"path.ribbon.{name}",
        d=f"{top} V{end2:.1f} C{middle},{end2:.1f} {middle},{end1:.1f} {x1},{end1:.1f} Z",
    )


def _groups(batches: Sequence[BatchFacts], most: int) -> Iterator[tuple[str, Sequence[BatchFacts]]]:
    """Divide the batches into at most `most` groups of neighbours, each with its label."""
    count = min(most, len(batches))
    for start, end in pairwise(len(batches) * at // count for at in range(count + 1)):
        yield f"{end:,}" if end - start == 1 else f"{start + 1:,}–{end:,}", batches[start:end]


def _outcomes(batches: Sequence[BatchFacts]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for batch in batches:
        counts.update(batch.counts)
    return {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]}


def _shares(outcomes: dict[str, int], length: float) -> Iterator[tuple[str, float, float]]:
    """Give each outcome's start and length along a bar."""
    least = min(_THINNEST, length / len(outcomes))
    scale, start = (length - least * len(outcomes)) / sum(outcomes.values()), 0.0
    for outcome, count in outcomes.items():
        yield outcome, start, least + count * scale
        start += least + count * scale


def _hint(name: str, outcomes: dict[str, int]) -> Html:
    return tag("title", f"Batch {name}: ", ", ".join(f"{n:,} {words(o)}" for o, n in outcomes.items()))


def _trouble(outcomes: dict[str, int], x: float, y: float) -> Html | None:
    worst = next((outcome for outcome in ("unknown", "rejected") if outcome in outcomes), None)
    return tag(f"text.sign.middle.{worst}", _SIGNS[worst], x=x, y=y) if worst else None


def batch_sizes(batches: Sequence[BatchFacts]) -> Html:
    """Draw a column for each batch, or for the mean of each group of neighbours."""
    groups = list(_groups(batches, MOST_COLUMNS))
    largest, left = max(batch.count for batch in batches), 50
    step = (_WIDTH - left) / len(groups)
    width = min(step * 0.76, 64)
    shapes = [
        html(tag("line.rule", x1=left, x2=_WIDTH, y1=y, y2=y), tag("text.end", count, x=left - 8, y=y + 4))
        for count, y in ((largest, _TOP), (0, _BOTTOM))
    ]
    for at, (name, group) in enumerate(groups):
        outcomes, middle = _outcomes(group), left + step * (at + 0.5)
        height = max(sum(outcomes.values()) / len(group) / largest * (_BOTTOM - _TOP), _THINNEST)
        bars = (
            tag(
                f"rect.bar.{outcome}",
                x=middle - width / 2,
                y=_BOTTOM - start - length,
                width=width,
                height=length,
            )
            for outcome, start, length in _shares(outcomes, height)
        )
        shapes.append(tag("g", _hint(name, outcomes), bars, _trouble(outcomes, middle, _BOTTOM - height - 5)))
        if len(groups) <= 20:
            shapes.append(tag("text.middle", name, x=middle, y=_BOTTOM + 18))
    if len(groups) > 20:
        shapes.append(tag("text", "batch 1", x=left, y=_BOTTOM + 18))
        shapes.append(tag("text.end", len(batches), x=_WIDTH, y=_BOTTOM + 18))
    return _picture("chart", _WIDTH, _BOTTOM + 24, "Records in each batch", shapes)


def span_of(batches: Sequence[BatchFacts]) -> tuple[float, float] | None:
    spans = [batch.span for batch in batches if batch.span]
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


def timeline(batches: Sequence[BatchFacts], began: float, ended: float) -> Html:
    """Draw a row for each batch or group of neighbours, showing when it ran."""
    groups = list(_groups(batches, _MOST_ROWS))
    scale, step = (_RIGHT - _LEFT) / max(ended - began, 1e-6), (_BOTTOM - 6) / len(groups)
    height = min(step * 0.7, 22)
    shapes = []
    for share, anchor in ((0, "middle"), (0.5, "middle"), (1, "end")):
        x = _LEFT + (_RIGHT - _LEFT) * share
        shapes.append(tag("line.rule", x1=x, x2=x, y1=4, y2=_BOTTOM))
        shapes.append(tag(f"text.{anchor}", duration((ended - began) * share), x=x, y=_BOTTOM + 18))
    for at, (name, group) in enumerate(groups):
        middle, outcomes = 6 + step * (at + 0.5), _outcomes(group)
        shapes.append(tag("text.end.lane", name, x=_LEFT - 6, y=middle + 4))
        if span := span_of(group):
            x, width = _LEFT + (span[0] - began) * scale, max((span[1] - span[0]) * scale, _THINNEST)
            bars = (
                tag(f"rect.bar.{outcome}", x=x + start, y=middle - height / 2, width=length, height=height)
                for outcome, start, length in _shares(outcomes, width)
            )
            shapes.append(
                tag("g", _hint(name, outcomes), bars, _trouble(outcomes, x + width + 9, middle + 4))
            )
        else:
            shapes.append(tag("text.lane", "did not run", x=_LEFT + 6, y=middle + 4))
    return _picture("chart", _WIDTH, _BOTTOM + 24, "When each batch ran", shapes)


def legend() -> Html:
    def key(outcome: str) -> Html:
        swatch = tag("svg", tag(f"rect.bar.{outcome}", x=1, y=1, width=16, height=10), width=18, height=12)
        return tag("li", swatch, f"{words(outcome)} {_SIGNS[outcome]}")

    return tag("ul.legend", map(key, OUTCOMES), aria_hidden="true")
