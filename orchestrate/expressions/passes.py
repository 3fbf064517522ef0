"""Many passes of a loop at once: the column evaluator, with the outputs of the body's steps as columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from decimal import Decimal
from functools import cached_property, reduce
from itertools import repeat
from typing import Any, NamedTuple, Protocol

from orchestrate.data import Chunk, Document, all_for_python, picked
from orchestrate.errors import EvaluationError, MissingValue
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.columns import (
    Column,
    Columns,
    Numbers,
    Texts,
    attempt,
    each_text,
    has_errors,
    kinds_in,
    picked_from,
    put,
    where,
)
from orchestrate.expressions.evaluation import Binary, Bound, Choice, Invocation, Lenient, Member, Term
from orchestrate.expressions.evidence import any_needs_its_column
from orchestrate.expressions.operators import ARITHMETIC, COMPARISONS
from orchestrate.expressions.origins import Place
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.usage import Names, RecordUsage, Usage
from orchestrate.expressions.values import CONVERSIONS, condition

StepColumns = Mapping[str, Column]  # A step's outputs, by name.
LACKING = MissingValue("the step has no such output.")  # Never shown: a pass that fails on it is run alone.
_NUMBERS = frozenset({int, Decimal})


class Messages(list[bytes]):
    """A template step's texts in UTF-8. Each becomes a document only if more than a fold reads it."""

    def __init__(self, texts: Iterable[bytes], format: str, skeleton: bytes = b"") -> None:
        """`skeleton` is that of an XML template which fills only text into one element, as lxml writes it."""
        super().__init__(texts)
        self.format, self._skeleton = format, skeleton

    def like(self, texts: Iterable[bytes]) -> Messages:
        return Messages(texts, self.format, self._skeleton)

    @property
    def are_serialised(self) -> bool:
        """Whether parsing and writing would change none. It would shorten an empty element, or &apos;."""
        if not self._skeleton or b"&apos;" in (joined := b"".join(self)):
            return False
        return joined.count(b"></") == len(self) * self._skeleton.count(b"></")

    @cached_property
    def documents(self) -> Column:
        return list(map(Document, map(bytes.decode, self), repeat(self.format)))


def _as_values(column: Column) -> Column:
    return column.documents if isinstance(column, Messages) else column


class Subjects(Protocol):
    """What the passes are for: the records of a plain loop, or the batches of a batch loop."""

    name: str  # "item" or "batch"

    @property
    def chunk(self) -> Chunk: ...

    def __len__(self) -> int: ...

    def outputs(self) -> Sequence[str]:
        """The names under `data.<loop>`."""

    def column(self, names: Names) -> Column | None:
        """An output of the loop, or a field of one, if it is at hand."""


class Stored(NamedTuple):
    """The documents that one step stores, once the passes at these positions are known to succeed."""

    step: Any
    positions: Sequence[int]
    titles: Column
    contents: Column


class _PassUsage(RecordUsage):
    def __init__(self, loop_name: str, subject: str, steps: frozenset[str]) -> None:
        super().__init__(loop_name)
        self.subject, self.steps = subject, steps
        self._roots = self._roots if subject == "item" else ()  # type: ignore[assignment]

    def of_the_loop(self, path: Names) -> Names | None:
        """The rest of a chain that starts at the loop's own outputs."""
        if path[:2] == ("data", self.loop_name):
            return path[2:]
        return path if path[:1] == (self.subject,) else None

    def is_output(self, path: Names) -> bool:
        return path[:1] == ("data",) and len(path) > 1 and path[1] in self.steps

    def needs_own_scope(self, node: Term) -> bool:
        if self.is_output(path := node.path) and len(path) == 2:
            return True
        # Members of an XML document are read as one chain, not one after the other.
        is_chain = isinstance(node, Member) and isinstance(node.parts[0], Member) and not self.field(node)
        own = self.of_the_loop(path)
        if is_chain and (len(path) > 4 if own is None else len(own) > 3) and self._is_of_a_pass(path):
            return True
        return super().needs_own_scope(node)

    def _is_of_a_pass(self, path: Names) -> bool:
        return self.is_output(path) or self.of_the_loop(path) is not None

    def varies(self, node: Term) -> bool:
        return self._is_of_a_pass(node.path) or super().varies(node)


class Passes(Columns):
    """Some passes at one point of the body. Those that cannot be worked out so are noted in `alone`."""

    reads: _PassUsage

    def __init__(self, subjects: Subjects, scope: Scope, loop_name: str) -> None:
        self.scope, self.count = scope, len(subjects)
        self.reads = _PassUsage(loop_name, subjects.name, frozenset())
        self.positions: Sequence[int] = range(self.count)  # Among the subjects.
        self.alone: set[int] = set()
        self.stored: list[Stored] = []
        self._subjects = subjects
        self._steps: Mapping[str, StepColumns] = {}
        self._read: dict[int, tuple[Column, Column]] = {}

    @cached_property
    def chunk(self) -> Chunk:  # type: ignore[override]
        whole = self._subjects.chunk
        return whole if self.count == len(whole) else whole.take(self.positions)

    def some(self, positions: Sequence[int]) -> Passes:
        if len(positions) == self.count:
            return self
        some = copy(self)
        vars(some).pop("chunk", None)
        some.count = len(positions)
        some.positions = positions if self.count == len(self._subjects) else picked(self.positions, positions)
        some._steps = {step: _picked(outputs, positions) for step, outputs in self._steps.items()}
        return some

    def publishing(self, step: str, outputs: StepColumns) -> Passes:
        after = copy(self)
        after._steps = {**self._steps, step: outputs}
        after.reads = _PassUsage(self.reads.loop_name, self.reads.subject, self.reads.steps | {step})
        return after

    def outputs_of(self, step: str) -> StepColumns:
        return self._steps[step]

    def leave_alone(self) -> None:
        self.alone.update(self.positions)

    def leave_unless(self, test: Term, wanted: bool) -> None:
        if (tests := self.tests(test)).count(wanted) < self.count:
            self.alone.update(
                at for at, found in zip(self.positions, tests, strict=True) if found is not wanted
            )

    def checked(self, column: Column) -> Column:
        """The column, once each pass that has an error in it is noted."""
        if has_errors(column):
            found = zip(self.positions, column, strict=True)
            self.alone.update(at for at, value in found if isinstance(value, EvaluationError))
        return column

    def split(self, test: Term) -> tuple[list[int], Column]:
        """The positions of the passes for which a condition holds, and its column."""
        tests = self.checked(self.tests(test))
        return where(tests, True), tests

    def merged(self, ways: Sequence[tuple[Sequence[int], StepColumns]]) -> StepColumns:
        """The outputs of a step that went several ways, each for the passes at some positions."""
        whole = (outputs for positions, outputs in ways if len(positions) == self.count)
        return next(whole, _Merged(ways, self.count))

    def as_published(self, node: Term) -> Column:
        """Like `of`, but a template's output stays `Messages`."""
        if len(path := node.path) == 3 and self.reads.is_output(path):
            return self._steps[path[1]].get(path[2]) or [LACKING] * self.count
        return self.of(node)

    def of(self, node: Term) -> Column:
        path, reads = node.path, self.reads
        if len(path) == 3 and reads.is_output(path):
            return _as_values(self.as_published(node))
        if isinstance(node, PythonFunction) and not self._takes_only_the_record(node):
            return self._called_for_each(node)
        if (own := reads.of_the_loop(path)) and not (reads.is_record(node) or reads.field(node)):
            if (column := self._of_subjects(own)) is not None:
                return column
            if len(own) == 1:  # Such as where a reduce stands, which only the pass before it knows.
                self.leave_alone()
                return [LACKING] * self.count
        column = super().of(node)
        if type(column) is Texts and (field := reads.field(node)) and field.kind == "named":
            column.field = field.parts
        return column

    @property
    def _reads_whole_columns(self) -> bool:
        return self.scope.dialect.reads_any_spelling

    def _as_a_whole(self, wanted: str, node: Term | None, column: Column) -> Column:
        """A field's texts are read as each pass would read its own. Other columns stay as they are."""
        if wanted == "Typed" or not (names := getattr(column, "field", ())):
            return column
        scope, place, convert = self.scope, Place(self.scope.origins.loops[-1]), CONVERSIONS[wanted]
        if wanted == "Number" and (numbers := self.plain_numbers(column)):
            return numbers
        if wanted == "Number" and any_needs_its_column(column):
            origin, evidence = place.column(names)
            if origin.is_files() and (plainly := evidence.all_plainly(column)):
                return Numbers(plainly)
        return each_text(lambda t: convert(place.traced(names, t), scope), column)

    def numbers(self, column: Column) -> Column:
        """As many of them as can be read together are numbers, or errors."""
        if self._reads_whole_columns:
            column = self._as_a_whole("Number", None, column)
        return self.plain_numbers(column) or column

    def with_bodies(self, node: Term) -> Column:
        """The column of a node, with each batch's document in its place if the node is the loop's batch."""
        is_the_batch = self.reads.of_the_loop(node.path) == ("batch",)
        return (is_the_batch and self._of_subjects(("#body",))) or self.of(node)

    def _of_subjects(self, names: Names) -> Column | None:
        column = self._subjects.column(names)
        return column if column is None or len(column) == self.count else picked(column, self.positions)

    def scopes(self) -> Iterator[Scope]:
        subject, outer = self.reads.subject, self.scope.names.get("data", {})
        for each, data in zip(
            self._of_subjects((subject,)) or [], self._data(outer, _as_values), strict=True
        ):
            yield self.scope.child(data=data, **{subject: each})

    def _data(self, outer: Mapping[str, Any], present: Callable[[Column], Column]) -> list[dict[str, Any]]:
        """What each pass sees as `data`."""
        own = {name: self._of_subjects((name,)) or [] for name in self._subjects.outputs()}
        data = list(map(dict, repeat(outer, self.count)))
        for step, outputs in {self.reads.loop_name: own, **self._steps}.items():
            columns = list(map(present, outputs.values()))
            rows = zip(*columns, strict=True) if columns else repeat(())
            each: Iterable[dict[str, Any]] = map(dict, map(zip, repeat(list(outputs)), rows))
            if any(map(has_errors, columns)):
                each = ({name: value for name, value in one.items() if value is not LACKING} for one in each)
            for seen, one in zip(data, each, strict=False):
                seen[step] = one
        return data

    def _called_for_each(self, node: PythonFunction) -> Column:
        """Only the arguments that differ from pass to pass are made for each."""
        subject, names = self.reads.subject, {**self.scope.names, self.reads.subject: None}
        if isinstance(shared := attempt(node.arguments, names), EvaluationError):
            return [shared] * self.count
        arguments: dict[str, Iterable[Any]] = {}
        for name, source in node.sources(names).items():
            if source == subject:
                arguments[name] = _for_python(self._of_subjects((subject,)) or [])
            else:
                arguments[name] = (
                    self._data(shared[name], _for_python)
                    if source == "data"
                    else repeat(shared[name], self.count)
                )
        return node.each_with(arguments, self.count)

    def _takes_only_the_record(self, node: PythonFunction) -> bool:
        return self.reads.subject == "item" and super()._takes_only_the_record(node)

    def plain_numbers(self, column: Column) -> Column | None:
        """An amount is often added up, compared and written, and is read only once."""
        if id(column) not in self._read and (numbers := super().plain_numbers(column)) is not None:
            self._read[id(column)] = column, numbers
        return self._read[id(column)][1] if id(column) in self._read else None


def _for_python(column: Column) -> Column:
    return column if kinds_in(column) <= {str, int, bool, Decimal} else all_for_python(_as_values(column))


class _Merged(Mapping[str, Column]):
    """The outputs of a step that went several ways. They are put together when they are read."""

    def __init__(self, ways: Sequence[tuple[Sequence[int], StepColumns]], count: int) -> None:
        self.ways, self._count = ways, count
        self._merged: dict[str, Column | None] = {name: None for _, outputs in ways for name in outputs}

    def __getitem__(self, name: str) -> Column:
        if (column := self._merged[name]) is None:
            column = self._merged[name] = [LACKING] * self._count
            for positions, outputs in self.ways:
                put(column, positions, _as_values(outputs.get(name, [])))
        return column

    def __iter__(self) -> Iterator[str]:
        return iter(self._merged)

    def __len__(self) -> int:
        return len(self._merged)


def _picked(outputs: StepColumns, positions: Sequence[int]) -> StepColumns:
    """A step's outputs are mostly read under the very condition that it ran under."""
    ways = outputs.ways if isinstance(outputs, _Merged) else ()
    return next((own for those, own in ways if those == positions), None) or _Picked(outputs, positions)


class _Picked(Mapping[str, Column]):
    """A step's outputs for some of the passes. They are picked when they are read."""

    def __init__(self, outputs: StepColumns, positions: Sequence[int]) -> None:
        self._outputs, self._positions = outputs, positions
        self._picked: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name not in self._picked:
            some = picked_from(column := self._outputs[name], self._positions)
            self._picked[name] = column.like(some) if isinstance(column, Messages) else some
        return self._picked[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)


_Next = Callable[[Any, int], Any]  # From the accumulator and the position of a pass.


class Reduction:
    """An expression of `accumulator`. All in it that does not depend on that is read by the column."""

    def __init__(self, tree: Term, passes: Passes) -> None:
        self._passes, self._scope = passes, passes.scope
        self._columns: dict[Term, Column] = {}
        self._next = self._compiled(tree)
        self._operation = self._one_operation(tree)

    def over(self, value: Any, start: int, end: int) -> tuple[Any, int]:
        """The value after these passes, and `end`; or that before the first to fail, and its position."""
        if self._operation and type(value) in _NUMBERS:
            operate, operands = self._operation
            with suppress(ArithmeticError):
                return reduce(operate, operands[start:end], value), end
        following, at = self._next, start
        try:
            for at in range(start, end):
                value = following(value, at)
        except EvaluationError:
            return value, at
        return value, end

    def _one_operation(self, tree: Term) -> tuple[Callable[[Any, Any], Any], Column] | None:
        """A running total or product, which needs no Python for each pass."""
        if not (isinstance(tree, Binary) and tree.symbol in "+-*"):
            return None
        own, other = (
            tree.parts if tree.parts[0] not in self._columns or tree.symbol == "-" else tree.parts[::-1]
        )
        if own.path != ("accumulator",) or not (column := self._columns.get(other)):
            return None
        if tree.symbol == "+" and isinstance(column[0], str) and self._scope.dialect.joins(0, column[0]):
            return None
        numbers = self._passes.plain_numbers(column)
        return None if numbers is None else (ARITHMETIC[tree.symbol], numbers)

    def _compiled(self, node: Term) -> _Next:
        scope = self._scope
        if node.path == ("accumulator",):
            return lambda value, _: value
        if not Usage(node).reads("accumulator"):
            column = self._columns[node] = self._passes.of(node)
            return (lambda _, at: _or_raised(column[at])) if has_errors(column) else lambda _, at: column[at]
        if isinstance(node, PythonFunction) and (call := self._called(node)):
            return call
        is_data = isinstance(node, Invocation) and self._passes.reads.needs_own_scope(node)
        if is_data or isinstance(node, Lenient | Bound | Member | PythonFunction):
            scopes = self._scopes if self._passes.reads.varies(node) else [scope] * self._passes.count
            return lambda value, at: node.evaluate(scopes[at].child(accumulator=value))
        parts = list(map(self._compiled, node.parts))
        if isinstance(node, Choice):
            test, first, second = parts
            return lambda value, at: (first if condition(test(value, at)) else second)(value, at)
        if isinstance(node, Binary):
            return _operating(node, scope, *parts)
        return lambda value, at: node.apply(scope, *[part(value, at) for part in parts])

    def _called(self, node: PythonFunction) -> _Next | None:
        """A function of just the accumulator and the record needs no scope."""
        if self._passes.reads.subject != "item" or node.optional or node.positional != 2:
            return None
        if sorted(node.required) != ["accumulator", "item"]:
            return None
        return node.reducing(self._passes.chunk.records())

    @cached_property
    def _scopes(self) -> list[Scope]:
        return list(self._passes.scopes())


def _operating(node: Binary, scope: Scope, left: _Next, right: _Next) -> _Next:
    operate = (COMPARISONS | ARITHMETIC)[node.symbol]

    def following(value: Any, at: int) -> Any:
        one, other = left(value, at), right(value, at)
        if type(one) is Decimal and type(other) is Decimal:
            try:
                return operate(one, other)
            except ArithmeticError:
                pass  # The general way words the error.
        return node.apply(scope, one, other)

    return following


def _or_raised(value: Any) -> Any:
    if isinstance(value, EvaluationError):
        raise value.with_traceback(None)
    return value
