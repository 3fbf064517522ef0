"""What an expression can see where it stands, and the names in it that are not there."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Set

from msgspec import Struct
from msgspec.structs import replace

from orchestrate.data import WELL_KNOWN, as_xpath_1, prefixes_in
from orchestrate.engine.flow import FlowModel
from orchestrate.errors import did_you_mean
from orchestrate.expressions import BATCH_FIELDS, DIALECTS
from orchestrate.expressions.dates import pattern_mistake
from orchestrate.expressions.evaluation import RECORD_CONVERSIONS, Term, text_literal
from orchestrate.expressions.expression import Program
from orchestrate.expressions.functions import is_method
from orchestrate.expressions.usage import Names
from orchestrate.steps import BatchLoop

_WHERE_IT_IS = {
    "item": "It is a record: in a loop's body, and in options such as filter. A batch has batch.items.",
    "batch": "It is there in a batch loop's body, header and footer. A child gets it as its document.",
    "error": "It is there in the steps of on_error and on_pass_error.",
    "accumulator": "It is there in a reduce.",
    "document": "It is what a trigger hands over: give `document` on the trigger of this flow.",
    "reply": "It is there in `results`, and in a lookup's `found`.",
    "key": "It is there in a lookup. A batch has batch.key.",
}


class Visible(Struct, frozen=True):
    """The names that can be read at one place in a flow."""

    flow: FlowModel
    names: Set[str]
    connections: Set[str]
    every_step: Set[str]  # Of this flow, seen from here or not. "" is one whose name is wrong.
    left_out: Set[str]  # Names in parts that were reported as wrong.
    steps: Mapping[str, Set[str] | None] = {}  # With their outputs, if known.
    batch_loop: BatchLoop | None = None
    prefixes: Mapping[Names, Set[str]] = {}  # Of documents that the flow spells out.

    def seeing(self, *names: str) -> Visible:
        return replace(self, names={*self.names, *names})

    def publishing(self, step: str, outputs: Set[str] | None) -> Visible:
        return replace(self, steps={**self.steps, step: outputs}) if step else self  # A wrong name is None.

    def adding(self, step: str, *outputs: str) -> Visible:
        known = self.steps.get(step, set())
        return self.publishing(step, None if known is None else {*known, *outputs})

    def lacks(self, name: str, known: Collection[str]) -> bool:
        return not (name in known or name in self.left_out or name in RECORD_CONVERSIONS)

    def mistakes(self, program: Program) -> Iterator[tuple[int, str]]:
        """Each wrong name or date pattern in a program, with its position in the source."""
        for path, node in program.usage.paths.items():
            if path[0] not in self.names:
                yield _position(node, 1), self._unknown_root(path[0])
            else:
                for length, cause in self._unknown_members(path):
                    if not program.usage.allows_absence(path):
                        yield _position(node, length), cause
        yield from self._undeclared_prefixes(program)
        if not DIALECTS[self.flow.dialect or "standard"].keeps_java_patterns:
            for node, pattern, needs_century in program.usage.date_patterns():
                if mistake := pattern_mistake(pattern, needs_century):
                    yield node.at, mistake

    def _unknown_root(self, name: str) -> str:
        if name in _WHERE_IT_IS:
            hint = f" {_WHERE_IT_IS[name]}"
        elif name in self.flow.inputs or name in self.steps:
            hint = f" Write {'inputs' if name in self.flow.inputs else 'data'}.{name}."
        else:
            as_field = f" A field is written item.{name}." if "item" in self.names else ""
            hint = did_you_mean(name, self.names) or f'{as_field} Text goes in quotes: "{name}".'
        return f'there is no "{name}" here.{hint}'

    def _unknown_members(self, path: Names) -> Iterator[tuple[int, str]]:
        """Each wrong name after the first, with the length of the path up to it."""
        match path:
            case ("inputs", name, *_) if self.lacks(name, self.flow.inputs):
                yield 2, f'there is no input "{name}".{nearest(name, self.flow.inputs)}'
            case ("data", step, *_) if step in self.every_step and step not in self.steps:
                fix = "A step sees the steps before it, but not those inside them: use their outputs."
                yield 2, f'step "{step}" cannot be seen from here. {fix}'
            case ("data", step, *_) if self.lacks(step, self.steps) and "" not in self.every_step:
                yield 2, f'there is no step "{step}".{nearest(step, self.steps)}'
            case ("data", step, name, *_) if (known := self.steps.get(step)) is not None:
                if self.lacks(name, known):
                    yield 3, f'step "{step}" has no output "{name}" here.{nearest(name, known)}'
            case ("batch", "totals", name, *_) if self.batch_loop:
                if self.lacks(name, totals := self.batch_loop.totals):
                    yield 3, f'this loop has no total "{name}".{nearest(name, totals)}'
            case ("batch", name, *_) if self.batch_loop:
                fields = [*BATCH_FIELDS, *(rule.name for rule in self.batch_loop.group_by if rule.name)]
                if self.lacks(name, fields) and not is_method(name):
                    yield 2, f'a batch has no "{name}".{nearest(name, fields)}'

    def _undeclared_prefixes(self, program: Program) -> Iterator[tuple[int, str]]:
        for node in program.usage.calls if self.prefixes else ():
            if not (node.arguments and node.parts[0].path in self.prefixes):
                continue
            path = text_literal(node.arguments[0])
            if path and "XPath" in node.candidates[0].types[1:2] and as_xpath_1(path, False):
                known = {*self.prefixes[node.parts[0].path], *self.flow.namespaces, *WELL_KNOWN, "xml"}
                for prefix in sorted(prefixes_in(path) - known - self.left_out):
                    fix = f"Add it under namespaces.{did_you_mean(prefix, known)}"
                    cause = f'the prefix "{prefix}" in {path} is not declared. {fix}'
                    yield max(program.source.find(f"{prefix}:"), 0), cause


def nearest(name: str, known: Collection[str]) -> str:
    """A sentence, with a leading blank, that names the nearest known name or else lists them."""
    return did_you_mean(name, known) or f" There are: {', '.join(sorted(known)[:20]) or 'none'}."


def _position(node: Term, length: int) -> int:
    """Where the name that ends the first `length` names of a chain stands in the source."""
    return node.at if len(node.path) == length else _position(node.parts[0], length)
