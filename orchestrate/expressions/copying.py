"""What an aggregate, a template or a function copies from the records."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from orchestrate.data import GROUPED_OR_DECIMAL, to_text
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.copies import ANY_NUMBER, ANY_TEXT, Copies, Copy, copies_in, levels, with_cells
from orchestrate.expressions.evaluation import (
    Binary,
    Bound,
    Choice,
    Index,
    Invocation,
    ListOf,
    Literal,
    Local,
    Member,
    Term,
    text_literal,
)
from orchestrate.expressions.evidence import two_way_part, two_way_parts
from orchestrate.expressions.functions import is_method
from orchestrate.expressions.functions.paths import LEAF_READERS
from orchestrate.expressions.origins import Place
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.search import texts_in
from orchestrate.expressions.templates.parser import Hole, If, Pieces, Text
from orchestrate.expressions.usage import Names, RecordUsage

_KEEP_DIGITS = {"trim", "upperCase", "lowerCase", "toString", "toJson", "escapeXml", "escapeJson", "raw"}


class Copying:
    """Finds which fields of its record a term only hands on, without running it."""

    def __init__(
        self,
        place: Place,
        loop_name: str,
        records: Sequence[Names] = (("item",),),
        copies_at: Callable[[Names], Iterable[Copy] | None] = lambda _: None,
    ) -> None:
        """`records` are the chains that give them. `copies_at` answers for others, such as an output."""
        self._place, self._copies_at = place, copies_at
        self._records = [*records, *(("data", loop_name, *chain) for chain in records)]
        self._reads = RecordUsage(loop_name)

    def copies(self, node: Term, name: str | None = None) -> list[Copy]:
        """All that may go into its value, which has this name in the copy."""
        return [copy._replace(name=name) if name else copy for copy in self._in(node)]

    def _in(self, node: Term) -> Iterator[Copy]:
        method = node.name.lstrip(".") if isinstance(node, Invocation | Member) else ""
        if isinstance(node, Member) and (node.is_field() or self._reads.field(node) or method == "name"):
            method = ""
        path = _path_through_lists(node)
        record = next((chain for chain in self._records if path[: len(chain)] == chain), None)
        if record and not any(map(is_method, path[len(record) : -1])) and not method:
            yield Copy(ANY_TEXT, self._place, path[len(record) :])
        elif (copies := self._copies_at(node.path)) is not None:
            yield from copies
        elif isinstance(node, Literal | Text):
            yield from map(Copy, two_way_parts(node.text if isinstance(node, Text) else str(node.value)))
        elif method == "toNumber" or (isinstance(node, Binary) and node.symbol in "-*/%"):
            yield Copy(ANY_NUMBER)
        elif (parts := _handed_on(node, method)) is None:
            yield Copy(ANY_TEXT)
        else:
            copies = (copy for part in parts for copy in self._in(part))
            is_a_part = isinstance(node, Index | Member | Bound) or f".{method}" in LEAF_READERS
            yield from (copy._replace(name="") if is_a_part else copy for copy in copies)

    def with_origins(self, node: Term, values: list[Any]) -> list[Any]:
        """The values that a term has given, with each text and record told where it comes from."""
        if isinstance(node, ListOf) and node.parts and values:
            columns = map(self.with_origins, node.parts, map(list, zip(*values, strict=True)))
            return list(map(list, zip(*columns, strict=True)))
        found = self.copies(node)
        if not any(copy.place for copy in found):
            return values
        if len(found) == 1 and found[0].name is None:
            self._place.inside(*found[0].names).given(values)
        return with_cells(values, Copies(lambda: found))


def copies_by_template(written: list[Any], scope: Scope) -> Copies:
    """`written` are its own texts and the values of its holes."""

    def place_of(value: Any) -> Place | None:  # A batch is written as its fold has made it.
        return None if hasattr(type(value), "part_at") else scope.origins.place_of(value, scope.names)

    def find() -> Iterator[Copy]:
        yield from copies_in(written, place_of)
        run_together = (to_text(each) if type(each) in (str, int, Decimal) else "\0" for each in written)
        yield from map(Copy, two_way_parts("".join(run_together)))

    return Copies(find)


def copies_by_function(function: Any, scope: Scope, handed_back: Collection[str] = ()) -> Copies:
    """A calculation may give 1.200 by chance, and a reply any text. Those count only if `handed_back`."""

    def find() -> Iterator[Copy]:
        item = scope.names.get("item")
        reads_more = {*PythonFunction(function).sources(scope.names).values()} != {"item"}
        place = scope.origins.place_of(item, scope.names)
        for copy in place.copies_in(item) if place else ():
            if copy.digits in handed_back or not (reads_more or GROUPED_OR_DECIMAL.fullmatch(copy.digits)):
                yield copy

    return Copies(find)


def digits_handed_back(result: Any, item: Any) -> list[str]:
    """The two-way digits that a function's result has only in the very texts that its item holds."""
    texts = [each for level in levels([result]) for each in level if type(each) is str and two_way_part(each)]
    if not texts:
        return []
    own = {id(text): text for _, text in texts_in(item)}
    made = {two_way_part(text) for text in texts if id(text) not in own}
    return sorted({*map(two_way_part, texts)} - made)


def _path_through_lists(node: Term) -> Names:
    """A field of a list's member, as in `rows[0].day`, has the column of that field in all members."""
    if node.path or not isinstance(node, Member):
        return node.path
    target = node.parts[0]
    if (
        isinstance(target, Index)
        and isinstance(at := target.parts[1], Literal)
        and not isinstance(at.value, str)
    ):
        target = target.parts[0]
    return (*path, node.name) if (path := _path_through_lists(target)) else ()


def _is_a_mark(node: Term) -> bool:
    """Between two holes, it may make one date or number of them."""
    return isinstance(node, Text) and node.text.strip("0123456789") in ("-", "/", ".", ",")


def _is_a_word(text: str | None) -> bool:
    return text is not None and not re.search(r"[-/.,0-9]", text)


def _handed_on(node: Term, method: str) -> Sequence[Term] | None:
    """The parts whose texts a node's value is made of. None if it may make others."""
    if isinstance(node, Pieces) and any(map(_is_a_mark, node.parts)):
        return None
    if isinstance(node, Local) or method == "toDate":  # The block that binds a name answers for it.
        return ()
    if isinstance(node, ListOf | Pieces | Hole | Bound) or method == "orElse":
        return node.parts
    if isinstance(node, Choice | If):
        return node.parts[1:]
    if method == "replace" and all(_is_a_word(text_literal(each)) for each in node.parts[1:]):
        return node.parts[:1]
    is_a_read = isinstance(node, Index | Member) and not method
    if (reader := LEAF_READERS.get(f".{method}")) and reader.keeps_text:
        return [node.parts[0], *node.parts[2:]]
    return node.parts[:1] if is_a_read or method in _KEEP_DIGITS else None
