"""The templates of a mapped request. They are built as trees, so no cell is ever read as markup."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from orchestrate.batching import WATCHER, Fold
from orchestrate.data import declarations
from orchestrate.errors import EvaluationError
from orchestrate.expressions import Expression, Scope, TextTemplate
from orchestrate.expressions.evaluation import Bound, Choice, Lenient, Literal, Local, Member, Name, Not, Term
from orchestrate.expressions.parser import Parser
from orchestrate.expressions.templates.parser import Each, Hole, If, Pieces, Text
from orchestrate.expressions.values import as_list, as_text
from orchestrate.mapping.cells import is_cleared, is_filled, kind_of, needs_reading, written
from orchestrate.mapping.outline import MappedValue, RequestOutline, RequestPart
from orchestrate.mapping.table import CONSTANT, FOR_EACH

_RECORDS = Term()  # Stands where the header ends and the footer begins.
_ROW = "#row"  # One of a batch's records, in its header or footer.


def fold_of(outline: RequestOutline, is_grouped: bool) -> Fold:
    """Give the fold. In a group, header cells may be given once, and left blank on its other rows."""
    parts = ("header", "item", "footer")
    return Fold.of({"format": "xml", **{part: MappedTemplate(outline, part, is_grouped) for part in parts}})


class MappedTemplate(TextTemplate):
    """The header, the item or the footer of a request."""

    def __init__(self, outline: RequestOutline, which: str, is_grouped: bool) -> None:
        super().__init__("")
        self._made_from = outline, which, is_grouped
        self.source = f"{which} of {outline.request!r}"
        builder = _Builder(outline, which != "item", is_grouped)
        if which == "item":
            terms = list(builder.element(next(part for part in outline.request.walk() if part.is_record)))
        else:
            terms = list(builder.part(outline.request))
            at = terms.index(_RECORDS)
            terms = terms[:at] if which == "header" else terms[at + 1 :]
        self.tree = _pieces(terms)

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedTemplate, self._made_from


class _AnyFilled(Term):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return any(map(is_filled, values))


class _Cleared(Term):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return is_cleared(values[0])


class _InRows(Bound):
    """The body's value for each row of a list."""

    def evaluate(self, scope: Scope) -> Any:
        rows, body = self.parts
        return [body.evaluate(scope.child(**{self.keys[0]: row})) for row in as_list(rows.evaluate(scope))]


class _FilledRows(Term):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return [row for row in values[0] if row]


class _OfValue(Term):
    """A term that knows which cell of the table it is for."""

    def __init__(self, value: MappedValue, part: Term) -> None:
        super().__init__(part)
        self.value, self.source = value, value.cell


class _Agreed(_OfValue):
    """The one value that a batch's records have for its header."""

    may_be_given_once = False

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        cells = [cell if is_filled(cell) else "" for cell in values[0]]
        first = next((at for at, cell in enumerate(cells) if cell != ""), 0)
        for at, cell in enumerate(cells):
            if cell != cells[first] and not (cell == "" and self.may_be_given_once):
                one, other = sorted(scope.names["batch"].lines[position] for position in (first, at))
                cause = f"{self.value} differs between lines {one:,} and {other:,}, which share a request"
                raise EvaluationError(f"{cause}. Make them agree.", code="batch_disagrees")
        return cells[first]


class _Mapped(_OfValue):
    in_frame = False

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        if not is_filled(cell := values[0]) or is_cleared(cell):
            return cell
        batch = scope.names.get("batch") if self.in_frame else None
        return scope.names[WATCHER].mapped(self.value, as_text(cell).strip(), batch)


class _NeedsReading(_OfValue):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return needs_reading(values[0], self.value.base)


class _AsText(_OfValue):
    def __init__(self, value: MappedValue, part: Term, name: str) -> None:
        super().__init__(value, part)
        self._name, self._kind = name.rpartition(":")[2], kind_of(value.base)

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        if not is_filled(values[0]):
            raise EvaluationError(f"{self.value} is blank, but the request needs {self._name}. Fill it in.")
        try:
            return written(values[0], self.value.base, self._kind, scope)
        except EvaluationError as error:
            raise EvaluationError(f"{self.value}: {error}", code=error.code) from None


class _Builder:
    def __init__(self, outline: RequestOutline, in_frame: bool, is_grouped: bool) -> None:
        self._outline, self._in_frame, self._is_grouped = outline, in_frame, is_grouped

    def part(
        self, part: RequestPart, holder: str = "", known: frozenset[int] = frozenset()
    ) -> Iterator[Term]:
        """Give a part as often as it occurs. One of the values in `known` is filled here."""
        if part.is_record:
            yield _RECORDS
            return
        deciding = _deciding(part) if part.is_optional or part.each else []
        if not deciding or (ids := frozenset(map(id, deciding))) == known:
            terms = list(self.element(part, holder, known))
        else:
            test = self._any_filled(deciding, _depth(part))
            terms = [If(test, _pieces(list(self.element(part, holder, ids))), Pieces())]
        if part.each:
            terms = [Each([_key(len(part.each.part) + 1)], [self._read(part.each)], _pieces(terms))]
        yield from terms

    def element(
        self, part: RequestPart, holder: str = "", known: frozenset[int] = frozenset()
    ) -> Iterator[Term]:
        text = [Hole(self._text(part.value, holder if part.is_id else part.name))] if part.value else []
        if part.is_attribute:
            yield from (Text(f' {part.name}="'), *text, Text('"'))
            return
        attributes, inside = list[Term](), list[Term](text)
        for inner in part.parts:
            (attributes if inner.is_attribute else inside).extend(
                self.part(inner, part.name or holder, known)
            )
        if part is self._outline.request:
            attributes.insert(0, Text(declarations({p: uri for uri, p in self._outline.namespaces.items()})))
        terms = [Text(f"<{part.name}"), *attributes, Text(">"), *inside, Text(f"</{part.name}>")]
        if part.is_id and part.value:  # A reference is cleared by having no ID.
            yield If(Not(_Cleared(self._read(part.value))), _pieces(terms), Pieces())
        else:
            yield from terms if part.name else inside

    def _any_filled(self, values: list[MappedValue], depth: int) -> Term:
        """Test values, of which some may be in parts below this depth."""
        terms, below = [], dict[int, list[MappedValue]]()
        for value in values:
            if len(value.part) > depth >= 0:
                below.setdefault(id(value.part[depth]), []).append(value)
            else:
                terms.append(self._read(value))
        for inner in below.values():
            rows = self._read(inner[0].part[depth])
            terms.append(_FilledRows(_InRows([_key(depth + 1)], [rows], self._any_filled(inner, depth + 1))))
        test = _AnyFilled(*terms)
        test.source = " or ".join(value.cell for value in values if value.is_expression)
        return test

    def _text(self, value: MappedValue, name: str) -> Term:
        read = self._read(value)
        if value.value_map:
            read = mapped = _Mapped(value, read)
            mapped.in_frame = self._in_frame
        plain = _AsText(value, read, name)
        if value.value_map or not (kind := kind_of(value.base)):
            return plain
        by_its_column = _AsText(value, read, name)
        by_its_column.wants = kind
        either = Choice(_NeedsReading(value, read), by_its_column, plain)
        either.source = value.cell
        return either

    def _read(self, value: MappedValue) -> Term:
        if value.heading == CONSTANT:
            return Literal(value.text)
        depth = len(value.part)
        if value.is_expression:
            parser = Parser(value.text, None)
            parser.locals |= {("part",): _key(depth)} if depth else {}
            parser.locals |= {("item",): _ROW} if self._in_frame else {}
            term = parser.whole()
        else:
            row = Local(_key(depth)) if depth else Local(_ROW) if self._in_frame else Name("item", 0)
            blank = Literal([] if value.heading == FOR_EACH else "")
            term = Lenient(".orElse", Member(row, value.text, 0, quoted=True), blank)
        if not self._in_frame or not any(isinstance(n, Local) and n.name == _ROW for n in term.walk()):
            return term
        agreed = _Agreed(value, _InRows([_ROW], [Member(Name("batch", 0), "items", 0)], term))
        agreed.may_be_given_once = self._is_grouped
        return agreed


def _key(depth: int) -> str:
    return f"#part{depth}"


def _depth(part: RequestPart) -> int:
    """How many lists stand around what a part holds."""
    if part.each:
        return len(part.each.part) + 1
    return len(part.value.part) if part.value else _around(part)


def _around(part: RequestPart) -> int:
    first = next(
        value for inner in part.walk() for value in (inner.each, inner.value) if value and value.cell
    )
    return len(first.part)


def _deciding(part: RequestPart) -> list[MappedValue]:
    """The values of which one must be filled for an optional part to be sent."""
    if any(inner.is_record for inner in part.walk()):
        return []
    values = [value for value in _own_values(part) if value.heading != CONSTANT]
    of_records = [value for value in values if value.is_column or _reads_a_record(value)]
    first_uses = [value for value in of_records if not value.is_second_use]
    has_constants = len(values) < len(list(_own_values(part)))
    return first_uses or of_records or ([] if has_constants else values)


def _own_values(part: RequestPart) -> Iterator[MappedValue]:
    """Its values, less the attributes of an element that has a text, which only describe that."""
    if part.value:
        yield part.value
    else:
        for inner in part.parts:
            yield from _own_values(inner)


def _reads_a_record(value: MappedValue) -> bool:
    usage = Expression(value.text).usage
    return usage.reads("item") or usage.reads("part")


def _pieces(terms: list[Term]) -> Pieces:
    joined: list[Term] = []
    for term in terms:
        if isinstance(term, Text) and joined and isinstance(last := joined[-1], Text):
            joined[-1] = Text(last.text + term.text)
        elif not isinstance(term, Text) or term.text:
            joined.append(term)
    return Pieces(*joined)
