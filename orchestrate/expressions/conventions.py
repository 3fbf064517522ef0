"""Reading a column of numbers or dates by the convention that its own values show.

`1,200` and `01/02/2024` each have two readings. Another value of their column, such as `850.50` or
`13/02/2024`, may fit only one. The source is searched for such values once, when a text first needs it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, Literal

from msgspec import Struct

from orchestrate import lazy
from orchestrate.data import (
    GROUPED_OR_DECIMAL,
    PLAIN_NUMBER,
    Chunk,
    Needs,
    OnlyInTurn,
    Points,
    Source,
    to_numbers,
)
from orchestrate.data.rejects import noted_name
from orchestrate.data.source import REASON_FIELD
from orchestrate.errors import EvaluationError
from orchestrate.expressions.columns import Columns, Numbers, attempt
from orchestrate.expressions.dates import DAY_FIRST, MONTH_FIRST, date_readings, parse_evident
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.numbers import (
    COMMA,
    EXACT,
    POINT,
    THREE_DECIMALS,
    amount_in,
    has_decimal_comma,
    number_in,
    number_readings,
    settled_by,
    two_readings,
)
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.usage import RecordUsage, Usage

Kind = Literal["numbers", "typed", "dates"]  # "typed": a workbook's number cells, where a locale is named.
MIXED = "mixed_column"
_ASSUMED = "assumed"  # A point before three digits that is taken as decimal. It settles no other value.
_IN_WORDS = {
    "dates": {DAY_FIRST: "day first", MONTH_FIRST: "month first"},
    "numbers": {POINT: "decimal point", COMMA: "decimal comma"},
}
_COLUMN_OF = {
    name: lazy.pattern(
        rf"(?:-?(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})++|\d{{1,99}}+)(?:[{point}]\d{{1,99}}+)?\n)++", re.A
    )
    for name, point, group in ((POINT, ".", ","), (COMMA, ",", "."))
}
_LONE_POINT = lazy.pattern(r"^-?\d+\.\d{3}$", re.MULTILINE)
_THREE_AFTER_A_MARK = lazy.pattern(r"[.,][0-9]{3}(?![0-9])")
_YEAR_LAST = lazy.pattern(r"[^\d\n]\d\d?[^\d\n]+\d{4}")
_SHAPES = bytes(48 if 48 <= byte <= 57 else 46 if byte in b".," else 10 for byte in range(256))


class _Evidence(Struct):
    """For each convention, and each currency, the first value of a column that shows it."""

    shown: dict[str, str] = {}
    currencies: dict[str, str] = {}
    totals: str | None = None

    def only(self, one: str, other: str) -> str | None:
        return None if (one in self.shown) == (other in self.shown) else one if one in self.shown else other


class Reading(Struct, frozen=True, array_like=True):
    """What a whole column makes of one text, in a form that can be stored."""

    number: str = ""
    convention: str = ""  # The one that the column shows, if any.
    error: tuple[str, str] | None = None  # Its code and its message.
    is_left_to_locale: bool = False

    def value(self, kind: Kind, text: str, locale: str) -> Any:
        if self.is_left_to_locale and (number := settled_by(locale, text)) is not None:
            return number
        if self.error:
            raise EvaluationError(self.error[1], code=self.error[0])
        return date_readings(text)[self.convention].value if kind == "dates" else Decimal(self.number)


def may_need_its_column(kind: Kind, text: str) -> bool:
    if kind == "dates":
        return bool(_orders_of(text))
    if PLAIN_NUMBER.fullmatch(text):
        return "." in text if kind == "typed" else bool(GROUPED_OR_DECIMAL.fullmatch(text))
    return kind == "numbers" and bool(number_readings(text))


def _needing_their_column(kind: Kind, values: list[Any], points: Points) -> set[str]:
    """In a workbook that includes 7,25, which would seem to clash with a copy of the number cell 2.5."""
    texts: Iterable[str] = _texts_to_search(values)
    if kind == "dates" or points.usual != "typed":
        sign = _YEAR_LAST if kind == "dates" else _THREE_AFTER_A_MARK
        if kind == "typed" or not sign.search("\n".join(texts)):
            return set()
        texts = filter(sign.search, set(texts))
    found = {text for text in set(texts) if may_need_its_column(kind, text)}
    if kind == "dates" or points.usual == "typed":
        return found
    return {text for text in found if len(number_readings(text)) > 1}


class Conventions:
    """The conventions of one loop's columns. Without a source that can be read again, a chunk decides."""

    def __init__(
        self, scope: Scope, loop_name: str, source: Source | None, origin: Source | None = None
    ) -> None:
        """`origin` is where the records come from. Its reject files carry the conventions that are found."""
        self._scope, self._loop_name, self._source, self._origin = scope, loop_name, source, origin
        self._evidence: dict[tuple[str, Term], dict[str, _Evidence]] = {}
        self._points: dict[Term, Points] = {}
        self.is_out_of_turn = False  # Then it goes by `whole_evidence` alone, and learns nothing.

    def whole_evidence(self) -> dict[tuple[str, Term], dict[str, _Evidence]]:
        """What was found in columns that were searched to their end, and so will not change."""
        found = self._evidence.items() if self._source is not None else ()
        return {key: evidence for key, evidence in found if not Usage(key[1]).functions}

    def add_evidence(self, whole: Mapping[tuple[str, Term], dict[str, _Evidence]]) -> None:
        self._evidence |= whole

    def numbers(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        points = self._points[term] = self._points_of(term, chunk)
        if not self._may_doubt_a_point(values, points):
            with suppress(EvaluationError):
                return Numbers(to_numbers(values))
        evidence = self._evidence_of("numbers", term, values, chunk, self._note_numbers)
        convention = evidence.only(POINT, COMMA)
        if (
            convention
            and (joined := _all_following(convention, values, points))
            and _ASSUMED not in evidence.shown
        ):
            plain = (
                joined.replace(",", "") if convention == POINT else joined.replace(".", "").replace(",", ".")
            )
            return Numbers(map(Decimal, plain.split()))
        return _each_text(partial(self._number, term, evidence, points), values)

    def typed_numbers(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        """Convert only the cells that a workbook holds as numbers, since no locale applies to those."""
        if (points := self._points_of(term, chunk)).usual != "typed":
            return values
        return _each_text(lambda text: Decimal(text) if _is_typed(text, points) else text, values)

    def total(self, term: Term, value: object) -> Decimal:
        """A control total, read as the column that it adds up is."""
        if not isinstance(value, str) or term not in self._points:
            return number_in(value, self._scope.locale)
        evidence, points = (
            self._evidence_of("numbers", term, [], None, self._note_numbers),
            self._points[term],
        )
        if len(self._readings(value, points)) < 2:
            return number_in(value, "")
        return self._settled(term, evidence, points, value)

    def may_misread(self, term: Term, chunk: Chunk) -> bool:
        points = self._points_of(term, chunk)
        return points.usual == "unknown" or bool(points.untyped)

    def misread_alone(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        """An error for each text such as 1.200 that would be taken as 1.2 on its own, and may not be that."""
        if not self._may_doubt_a_point(values, self._points_of(term, chunk)):
            return []
        return [
            two_readings(text, by_locale=False)
            if isinstance(text, str) and GROUPED_OR_DECIMAL.fullmatch(text) and number != Decimal(text)
            else None
            for text, number in zip(values, self.numbers(term, values, chunk), strict=True)
        ]

    def mixed(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        """An error for each text that shows its column to mix decimal marks or currencies."""
        texts = _texts_to_search(values)
        lines = "\n".join(texts).encode(errors="replace")
        if not lines.translate(None, b"0123456789.-\n") and b".000." not in lines.translate(_SHAPES):
            return []
        return self._mixed_among(term, values, chunk)

    def _mixed_among(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        found = self.numbers(term, values, chunk)
        return [e if isinstance(e, EvaluationError) and e.problems[0].code == MIXED else None for e in found]

    def settled(self, term: Term, values: list[Any], chunk: Chunk) -> dict[int, Decimal]:
        """By position, the number of each text that has two readings alone, and one in its column."""
        with suppress(TypeError):  # Most columns hold only texts, and none like that.
            shapes = "\n".join([*values, ""]).encode(errors="replace").translate(_SHAPES)
            if b".000\n" not in shapes and b".000." not in shapes:
                return {}
        texts = filter(_THREE_AFTER_A_MARK.search, _texts(values))
        if not (doubtful := {text for text in texts if len({*number_readings(text).values()}) > 1}):
            return {}
        return {
            at: number
            for at, (text, number) in enumerate(zip(values, self.numbers(term, values, chunk), strict=True))
            if isinstance(text, str) and text in doubtful and isinstance(number, Decimal)
        }

    def dates(self, term: Term, values: list[Any]) -> list[Any]:
        texts = {value for value in values if isinstance(value, str)}
        if not any(_orders_of(text) for text in texts):
            return _each_text(parse_evident, values)
        return _each_text(partial(_date, self._evidence_of("dates", term, values, None, _note_dates)), values)

    def readings(self, kind: Kind, term: Term, values: list[Any], chunk: Chunk) -> dict[str, Reading]:
        """The reading of each text that a part of its column, or a copy of that, might read otherwise."""
        points = self._points_of(term, chunk)
        if not (needy := _needing_their_column(kind, values, points)):
            return {}
        if kind == "dates":
            read = self.dates(term, values)
            shown = self._evidence_of(kind, term, values, None, _note_dates).only(DAY_FIRST, MONTH_FIRST)
        elif kind == "typed":
            read, shown = self.typed_numbers(term, values, chunk), None
        else:
            read, self._points[term] = self.numbers(term, values, chunk), points
            is_searched = not isinstance(read, Numbers) or (kind, term) in self._evidence
            evidence = is_searched and self._evidence_of(kind, term, values, chunk, self._note_numbers)
            shown = evidence.only(POINT, COMMA) if evidence else None
        found = {}
        for text, value in {t: v for t, v in zip(values, read, strict=True) if isinstance(t, str)}.items():
            if isinstance(value, str) or text not in needy:
                continue
            error = value.problems[0] if isinstance(value, EvaluationError) else None
            is_open = kind == "numbers" and not shown and not (error and error.code == MIXED)
            if error or shown or kind != "dates":
                found[text] = Reading(
                    str(value) if isinstance(value, Decimal) else "",
                    shown or "",
                    (error.code, error.message) if error else None,
                    is_open and len(self._readings(text, points)) > 1 and _may_follow_locale(text, points),
                )
        return found

    def leave_for_rejects(self, kind: Kind, term: Term, convention: str, usual: str = "") -> None:
        """Have a reject file note the convention of a column."""
        if self._origin is not None and (name := self._noted_name(term)):
            known, said = self._origin.layout.conventions, _IN_WORDS[kind][convention]
            name = f"{name} {usual}".strip()
            known[name] = said if known.get(name, said) == said else ""

    def _noted_name(self, term: Term) -> str:
        fields, _ = Usage(term).fields(self._loop_name)
        return noted_name(fields[0].parts[-1]) if len(fields) == 1 else ""

    def _points_of(self, term: Term, chunk: Chunk) -> Points:
        fields, _ = Usage(term).fields(self._loop_name)
        return chunk.points_of(fields[0].parts[0] if fields else "")

    def _may_doubt_a_point(self, values: list[Any], points: Points) -> bool:
        is_sure = points.usual == "decimal" or (points.usual == "typed" and not points.untyped)
        if is_sure or (points.usual == "likely" and not has_decimal_comma(self._scope.locale)):
            return False
        texts = _texts_to_search(values)
        return bool(THREE_DECIMALS.search(" ".join(texts)))

    def _readings(self, text: str, points: Points) -> Mapping[str, Decimal]:
        readings = number_readings(text)
        if not GROUPED_OR_DECIMAL.fullmatch(text) or points.usual == "unknown" or text in points.untyped:
            return readings
        is_doubted = points.usual == "likely" and has_decimal_comma(self._scope.locale)
        return readings if is_doubted else {_ASSUMED: readings[POINT]}

    def _note_numbers(self, evidence: _Evidence, texts: list[str], chunk: Chunk | None, term: Term) -> None:
        points = self._points[term] if chunk is None else self._points_of(term, chunk)
        if any(_all_following(known, texts, points) for known in evidence.shown.keys() & _COLUMN_OF):
            return
        for text in texts:
            if text.isdigit() or (points.usual == "typed" and _is_typed(text, points)):
                continue
            if len(readings := self._readings(text, points)) == 1:
                evidence.shown.setdefault(next(iter(readings)), text)
            if readings and (amount := amount_in(text)) and amount.currency:
                evidence.currencies.setdefault(amount.currency, text)

    def _number(self, term: Term, evidence: _Evidence, points: Points, text: str) -> Decimal:
        readings, shown = self._readings(text, points), evidence.shown
        if len(evidence.currencies) > 1 and (amount := amount_in(text)) and amount.currency:
            raise _mixed("currencies", *evidence.currencies.values(), fix="Convert them, or load each apart.")
        is_mixed = COMMA in shown and (POINT in shown or _ASSUMED in shown)
        is_typed = points.usual == "typed" and _is_typed(text, points)
        if (
            is_mixed
            and not is_typed
            and readings.keys() != {POINT}
            and len(readings) == len({*readings.values()}) > 0
        ):
            fix = f'Make them agree. If all follow one, name it, as in .toNumber("{COMMA}").'
            raise _mixed(
                "a decimal point and a decimal comma",
                shown.get(POINT) or shown[_ASSUMED],
                shown[COMMA],
                fix=fix,
            )
        if len({*readings.values()}) < 2:
            return next(iter(readings.values())) if readings else number_in(text, "")
        return self._settled(term, evidence, points, text)

    def _settled(self, term: Term, evidence: _Evidence, points: Points, text: str) -> Decimal:
        readings, locale = number_readings(text), self._scope.locale
        if len({*readings.values()}) == 1:
            return readings[POINT]
        if convention := evidence.only(POINT, COMMA):
            return readings[convention]
        may_follow_locale = _may_follow_locale(text, points)
        if may_follow_locale and (number := settled_by(locale, text)) is not None:
            return number
        if evidence.totals is None:
            evidence.totals = self._totals(term)
        raise two_readings(text, may_follow_locale and locale in ("", "C"), evidence.totals)

    def _totals(self, term: Term) -> str:
        """A sentence that gives the sum of the column under each convention."""
        sums, count = {POINT: Decimal(0), COMMA: Decimal(0)}, 0
        for chunk, column in self._whole_column(term):
            points = self._points_of(term, chunk)
            for text in (value for value in column if isinstance(value, str)):
                readings, count = self._readings(text, points), count + 1
                for name, so_far in sums.items():
                    sums[name] = EXACT.add(so_far, readings.get(name, next(iter(readings.values()), 0)))
        return f" Its whole column adds up to {sums[POINT]:f} or {sums[COMMA]:f}." if count > 1 else ""

    def _evidence_of(
        self, kind: Kind, term: Term, values: list[Any], chunk: Chunk | None, note: Callable[..., None]
    ) -> _Evidence:
        """Among many files, one with commas says nothing of the numbers in one with semicolons."""

        def shared_by(chunk: Chunk | None) -> _Evidence:
            points = self._points.get(term) if chunk is None else self._points_of(term, chunk)
            return self._evidence[kind, term][points.usual if points and kind == "numbers" else ""]

        if self.is_out_of_turn and (kind, term) not in self.whole_evidence():
            raise OnlyInTurn
        if (kind, term) not in self._evidence:
            self._evidence[kind, term] = defaultdict(partial(_Evidence, currencies={}))
            for each, column in self._whole_column(term):
                note(shared_by(each), _texts(column), each, term)
        if self._source is None or Usage(term).functions:
            note(shared_by(chunk), _texts(values), chunk, term)
        found = shared_by(chunk)
        for usual, evidence in self._evidence[kind, term].items():  # Workers may read all files of one kind.
            self._exchange(kind, term, usual, evidence)
        return found

    def _exchange(self, kind: Kind, term: Term, usual: str, evidence: _Evidence) -> None:
        """Take what a reject file notes of a column, and leave what is known of it for the next one."""
        if self._origin is None or not (name := self._noted_name(term)):
            return
        words = _IN_WORDS[kind]
        for convention, said in words.items():
            if any(note[:2] == (name, said) and usual in ("", note[2]) for note in self._origin.noted):
                evidence.shown.setdefault(convention, f"{said}, as {REASON_FIELD} says")
        if only := evidence.only(*words):
            self.leave_for_rejects(kind, term, only, usual)

    def _whole_column(self, term: Term) -> Iterator[tuple[Chunk, list[Any]]]:
        usage = Usage(term)
        if self.is_out_of_turn:
            raise OnlyInTurn
        if self._source is None or usage.functions:  # A Python function may keep state.
            return
        fields, needs_records = usage.fields(self._loop_name)
        needs = Needs(
            fields, records=needs_records, namespaces=self._scope.namespaces, paths=usage.document_paths()
        )
        for chunk in self._source.again(needs):
            columns = Columns(chunk, self._scope.replace(conventions=self), RecordUsage(self._loop_name))
            yield chunk, columns.of(term)


def _all_following(convention: str, values: list[Any], points: Points) -> str | None:
    """The values as lines, if one test of them all shows that each is plainly in this convention."""
    if points.usual == "typed" or set(map(type, values)) != {str}:
        return None
    lines = "\n".join(values) + "\n"
    is_assumed = convention == COMMA and points.usual != "unknown" and _LONE_POINT.search(lines)
    fits = lines.count("\n") == len(values) and _COLUMN_OF[convention].fullmatch(lines)
    return lines if fits and not is_assumed else None


def _may_follow_locale(text: str, points: Points) -> bool:
    """In a comma-separated file a locale may be there to order text, so it does not make 1.200 into 1200."""
    return points.usual != "likely" or not GROUPED_OR_DECIMAL.fullmatch(text)


def _texts(values: list[Any]) -> list[str]:
    return list(dict.fromkeys([value for value in values if isinstance(value, str)]))


def _texts_to_search(values: list[Any]) -> list[str]:
    """Most columns hold only texts, and searching their repeats costs less than dropping them."""
    return values if set(map(type, values)) == {str} else _texts(values)


def _each_text(read: Callable[[str], Any], values: list[Any]) -> list[Any]:
    results = {text: attempt(read, text) for text in _texts(values)}
    return [results[value] if isinstance(value, str) else value for value in values]


def _is_typed(text: str, points: Points) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(text)) and text not in points.untyped


def _orders_of(text: str) -> set[str]:
    """Which of day first and month first a text fits."""
    readings = attempt(date_readings, text)
    return set() if isinstance(readings, EvaluationError) else readings.keys() & {DAY_FIRST, MONTH_FIRST}


def _note_dates(evidence: _Evidence, texts: Iterable[str], *_: object) -> None:
    for text in texts:
        if len(orders := _orders_of(text)) == 1:
            evidence.shown.setdefault(orders.pop(), text)


def _date(evidence: _Evidence, text: str) -> Any:
    if not (orders := _orders_of(text)) or not evidence.shown:
        return parse_evident(text)
    if (order := evidence.only(DAY_FIRST, MONTH_FIRST)) not in orders:
        fix = "Make them agree, or give each record its pattern with .toDate(pattern)."
        raise _mixed("day first and month first", *evidence.shown.values(), text, fix=fix)
    return date_readings(text)[str(order)].value


def _mixed(what: str, one: str, other: str, *_: str, fix: str) -> EvaluationError:
    return EvaluationError(f'the column mixes {what}, as in "{one}" and "{other}". {fix}', code=MIXED)
