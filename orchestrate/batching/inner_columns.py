"""The texts that the loops inside a loop, a child's too, may read as numbers or dates by their column."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from orchestrate.batching.later_numbers import amounts_of, later_numbers, of_each_root
from orchestrate.batching.rules import Batching, Selecting, per_record
from orchestrate.data.rejects import noted_name
from orchestrate.expressions import Expression, RecordUsage, Usage
from orchestrate.expressions.conventions import Kind
from orchestrate.expressions.evaluation import Binary, Invocation, Member, Term, text_literal
from orchestrate.expressions.expression import Program
from orchestrate.expressions.usage import texts_behind, wanted_as
from orchestrate.options import everything_in

_KINDS: dict[str | None, Kind] = {"Number": "numbers", "Moment": "dates"}


class InnerColumn(NamedTuple):
    """A column of the outer loop's records."""

    kind: Kind
    text: Expression
    is_copied: bool  # A fold or a `map` hands it on, perhaps under another name.


_found: WeakKeyDictionary[Selecting, list[InnerColumn]] = WeakKeyDictionary()


def inner_columns(rules: Selecting) -> list[InnerColumn]:
    if rules not in _found:  # An inner loop asks again in each pass of the outer one.
        _found[rules] = _inner_columns(rules)
    return _found[rules]


def column_name(term: Term, loop_name: str) -> str:
    """What an outer and an inner loop both call the column that a term reads."""
    fields, texts = Usage(term).fields(loop_name)[0], texts_behind(term)
    return noted_name(fields[0].parts[-1] if len(fields) == 1 else texts[0].name if texts else "")


def _inner_columns(rules: Selecting) -> list[InnerColumn]:
    loops = [part for part in everything_in(rules) if isinstance(part, Selecting) and part is not rules]
    read = {
        (kind, source)
        for loop in loops
        for kind, term in _converted(loop)
        for source in _sources(term, loop, rules)
    }
    read |= {("numbers", field.source) for field in (later_numbers(rules) if loops else ())}
    copiers: list[tuple[Selecting, Program | None]] = [(loop, loop.map) for loop in loops]
    copiers += [(rules, each) for each in _folds(rules)] if loops else []
    texts = {
        source
        for loop, program in copiers
        for term in (_copied(program.tree, _record_of(loop)) if program else ())
        for source in _sources(term, loop, rules)
    }
    copied = {(kind, source) for kind, _ in read for source in texts if kind != "typed"}
    return [InnerColumn(each[0], Expression(each[1]), each in copied) for each in sorted(read | copied)]


def _folds(rules: Selecting) -> Iterable[Program | None]:
    return (rules.fold.item, rules.fold.value) if isinstance(rules, Batching) else ()


def _record_of(loop: Selecting) -> RecordUsage:
    return RecordUsage(getattr(loop, "name", ""))


def _converted(loop: Selecting) -> Iterator[tuple[Kind, Term]]:
    """The terms that a loop may read by their column."""
    yield from (("numbers", amount.tree) for amount in amounts_of(loop))
    trees = (program.tree for program in per_record(loop) if isinstance(program, Program))
    for node in (node for tree in trees for node in tree.walk()):
        yield from ((kind, part) for at, part in enumerate(node.parts) for kind in _kinds_of(node, at))


def _kinds_of(node: Term, at: int) -> list[Kind]:
    if kind := _KINDS.get(wanted_as(node, at)):
        return [kind]
    if isinstance(node, Binary):  # The other operand decides, once it has a value.
        return [*_KINDS.values()] if text_literal(node.parts[1 - at]) is None else []
    return ["typed"] if at == 0 and isinstance(node, Invocation) and node.name == ".toNumber" else []


def _copied(node: Term, record: RecordUsage) -> Iterator[Term]:
    """The fields that a tree reads, and does not convert."""
    if record.field(node):
        yield node
        return
    for at, part in enumerate(node.parts):
        is_converted = getattr(node, "name", "") in (".toNumber", ".toDate") or wanted_as(node, at)
        yield from () if is_converted else _copied(part, record)


def _sources(term: Term, loop: Selecting, outer: Selecting) -> Iterator[str]:
    """How the outer loop would write a term of one of its own loops."""
    yield from of_each_root(outer, texts_behind(term))
    if chain := _chain(term, _record_of(loop)):
        yield chain


def _chain(term: Term, record: RecordUsage) -> str | None:
    """The source of a term that only takes fields of the record, and calls methods with constants."""
    if record.is_record(term):
        return "item"
    if not isinstance(term, Member | Invocation) or not term.parts:
        return None
    if (start := _chain(term.parts[0], record)) is None:
        return None
    if isinstance(term, Member):
        return start + (f"[{json.dumps(term.name)}]" if term.is_field() else f".{term.name}")
    if term.is_method and all(each.source and Usage(each).is_constant for each in term.arguments):
        return f"{start}{term.name}({', '.join(each.source for each in term.arguments)})"
    return None
