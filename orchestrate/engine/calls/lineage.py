"""Which writes may send something made from each fold, found from the flow without running it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import lru_cache
from itertools import takewhile

from orchestrate.batching import Aggregation
from orchestrate.engine.step import Step
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.evaluation import Invocation, Member, Term, text_literal
from orchestrate.expressions.usage import Names, stands_for
from orchestrate.options import Options
from orchestrate.options.functions import loaded

FoldName = tuple[str, str]  # A loop's name and that of one of its aggregations.
_ONLY_ASKS = re.compile(r"\.?(size|length|count|lineCount|exists|is|contains)([A-Z]\w*)?")
_FIGURES = ("count", "sum", "min", "max")
_ABOUT_A_STEP = ("summary", "didStopEarly", "isSuccess")


class Lineage:
    """Steps go by their names, so two of one name share what they draw on. That only adds doubt."""

    def __init__(self, flow: Options) -> None:
        self.writes: dict[FoldName, set[str]] = defaultdict(set)
        self.folded_again: set[FoldName] = set()  # The loop around it folds it as it is.
        self._maps: set[Names] = set()  # Where the folds are that make a table to look values up in.
        self._behind: dict[str, dict[str, set[FoldName]]] = defaultdict(lambda: defaultdict(set))
        for step in _contents(flow)[1]:
            self._visit(step, set(), ())

    def _visit(self, step: Step, given: set[FoldName], around: tuple[Step, ...]) -> set[FoldName]:
        """`given` is behind the items of the loops around the step, and the inputs of its flow."""
        if step in around:  # A flow may call itself.
            return given
        values, steps = _contents(step)
        if function := getattr(step, "function", None):
            values.append(PythonFunction(loaded(function)))
        outputs, drawn = self._behind[step.name], given | self._read_by(values)
        outputs[""] |= drawn
        for fold in drawn if step.writes else ():
            self.writes[fold].add(step.name)
        inner = set().union(*(self._visit(each, drawn, (*around, step)) for each in steps))
        aggregations: dict[str, Aggregation] = getattr(step, "aggregate", {})
        for name, rule in aggregations.items():
            outputs[name] |= set()
            if rule.kind == "map":
                self._maps.add(("data", step.name, name))
            if rule.kind not in _FIGURES:
                outputs[name] |= {(step.name, name), *drawn, *self._read_by(_contents(rule)[0])}
                self._note_a_fold_of_a_fold(rule)
        if not step.repeats:
            outputs[""] |= inner | self._read_by(values)
        return inner.union(*outputs.values())

    def _note_a_fold_of_a_fold(self, rule: Aggregation) -> None:
        tree = getattr(getattr(rule, rule.kind), "tree", None)
        for read in rule.usage.outputs if tree else ():
            if read[1:] and tree and stands_for(tree, [("data", *read)]):
                self.folded_again.add((read[0], read[1]))

    def _read_by(self, values: list[object]) -> set[FoldName]:
        found: set[FoldName] = set()
        for read in _outputs_passed_on(values, self._maps):
            for outputs in [self._behind[read[0]]] if read else self._behind.values():
                if not read[1:]:
                    found.update(*outputs.values())
                elif read[1] not in _ABOUT_A_STEP:
                    found |= outputs.get(read[1], outputs[""])
        return found


def _outputs_passed_on(values: list[object], maps: Container[Names]) -> Iterator[Names]:
    """Each (step, output) that is read for more than a count, a test or a look-up. () where any may be."""
    pending: list[Term] = [
        tree for value in values if isinstance(tree := getattr(value, "tree", value), Term)
    ]
    while pending:
        node = pending.pop()
        is_call = isinstance(node, Invocation | Member) and len(node.path) not in (2, 3)
        if is_call and _ONLY_ASKS.fullmatch(getattr(node, "name", "")):
            continue
        if isinstance(node, Invocation) and node.name.startswith(".get") and node.parts[0].path in maps:
            pending += node.arguments
        elif isinstance(node, PythonFunction) and "data" in node.names_read:
            yield ()
        elif node.path[:1] == ("data",):
            yield node.path[1:3]
        elif isinstance(node, Invocation) and node.name == "data":
            yield tuple(map(str, takewhile(bool, map(text_literal, node.parts))))
        else:
            pending += node.parts


def _contents(part: Options) -> tuple[list[object], list[Step]]:
    """The values that a part works out itself, less its conditions and aggregations, and its steps."""

    def inside(each: Options) -> Iterator[object]:
        conditions = [getattr(each, name, None) for name in ("when", "filter", "stop_when")]
        for _, value in each.parts():
            if isinstance(value, Options) and not isinstance(value, Step | Aggregation):
                yield from inside(value)
            elif not any(value is condition for condition in conditions):
                yield value

    found = list(inside(part))
    return [each for each in found if not isinstance(each, Options)], [
        each for each in found if isinstance(each, Step)
    ]


@lru_cache(maxsize=8)
def lineage_of(flow: Options) -> Lineage:
    return Lineage(flow)
