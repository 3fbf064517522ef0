"""The kinds of aggregation. Each takes a plain value from a pass, wherever it ran, and adds them in order."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from orchestrate.batching.batch import Batch
from orchestrate.batching.checks import well_formed
from orchestrate.batching.collation import key_text
from orchestrate.batching.fold import fragment_of
from orchestrate.batching.frames import default_frame, rendered
from orchestrate.batching.namespaces import bound_inside
from orchestrate.batching.rows import exact_sum
from orchestrate.batching.tally import SHOWN_EXAMPLES, examples
from orchestrate.data import Document, format_of, to_text
from orchestrate.data.writing import inert
from orchestrate.errors import EvaluationError, Problem, StepError, counted
from orchestrate.expressions import Expression, Scope, number_in

if TYPE_CHECKING:
    from orchestrate.batching.aggregation import Aggregation


class Skipped(Enum):
    SKIPPED = "skipped"


SKIPPED = Skipped.SKIPPED


class Accumulator:
    """Gathers a list. The other kinds change what is taken, how it is added, or what it ends as."""

    def __init__(self, rule: Aggregation, scope: Scope) -> None:
        self._rule, self._scope = rule, scope
        self.current = self._initial()
        self.taken = self.skipped = 0
        self._first_skipped: list[str] = []

    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> Any:
        value = getattr(rule, rule.kind).evaluate(scope)
        return value.document if isinstance(value, Batch) else value

    def add(self, value: Any) -> None:
        if value is SKIPPED:
            self.skipped += 1
            if self.skipped <= SHOWN_EXAMPLES:
                self._first_skipped.append(f"pass {self.taken + self.skipped:,}")
        else:
            self.taken += 1
            self._add(value)

    def result(self) -> Any:
        if self._rule.fail_on_empty and not self.taken:
            cause = "its condition held for no pass" if self.skipped else "the loop had no passes"
            raise StepError(
                f"this aggregation has fail_on_empty, and {cause}.",
                self._rule.place,
                code="empty_aggregation",
            )
        return self._result()

    def warnings(self, name: str) -> list[Problem]:
        if not self.skipped:
            return []
        share = f"{self.skipped:,} of {counted(self.taken + self.skipped, 'pass', 'passes')}"
        message = (
            f'"{name}" leaves out {share} by its condition: {examples(self._first_skipped, self.skipped)}. '
            "Change its `when` if they should be included."
        )
        return [Problem("aggregation_condition", message)]

    def _initial(self) -> Any:
        return []

    def _add(self, value: Any) -> None:
        self.current.append(value)

    def _result(self) -> Any:
        return self.current


class _Sum(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> Decimal:
        return number_in(Accumulator.take(rule, scope), scope.locale)

    def _initial(self) -> Decimal:
        return Decimal(0)

    def _add(self, value: Decimal) -> None:
        self.current = exact_sum([self.current, value])


class _Count(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> bool:
        return True

    def _add(self, value: bool) -> None:
        pass

    def _result(self) -> int:
        return self.taken


class _Extreme(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> Decimal | date:
        value = Accumulator.take(rule, scope)
        return value if isinstance(value, date) else number_in(value, scope.locale)

    def _initial(self) -> None:
        return None

    def _add(self, value: Decimal | date) -> None:
        choose = min if self._rule.kind == "min" else max
        try:
            self.current = value if self.current is None else choose(self.current, value)
        except TypeError:
            cause = f"{self._rule.kind} cannot compare values of different kinds. Convert them to one."
            raise EvaluationError(cause, self._rule.place) from None


class _Reduce(Accumulator):
    def _initial(self) -> Any:
        return self._rule.initial and self._rule.initial.evaluate(self._scope)

    def _add(self, value: Any) -> None:
        self.current = value


class _Fold(Accumulator):
    def _initial(self) -> list[bytes]:
        self._frame = rendered(default_frame(self._rule, self._rule.kind), self._rule, self._scope)
        self._bound = bound_inside(self._frame) if self._rule.kind == "xml" else None
        return []

    def _add(self, value: Any) -> None:
        if not (isinstance(value, Document) and value.format == self._rule.kind == "json"):
            self.current.append(fragment_of(value, self._rule.kind, self._bound))
        elif members := value.utf8.strip():  # It may be a run of values, so only the whole fold is parsed.
            self.current.append(members)

    def _result(self) -> Document:
        frame, kind, format = self._frame, self._rule.kind, self._rule.format
        body = frame.around(self.current)
        if kind == "text" and not self.current and self._rule.separator is None:
            body = frame.header + frame.footer.removeprefix(b"\n")
        for fault in well_formed(body, kind):
            raise EvaluationError(f"the fold is {fault} Check its header and footer.", self._rule.place)
        named = format and (format_of(format) or format_of(f"a.{format}"))  # A media type, or an extension.
        return Document(body, named or kind)


class _Table(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> list[str]:
        given = rule.csv.values() if isinstance(rule.csv, Mapping) else rule.csv or ()
        cells = given.evaluate(scope) if isinstance(given, Expression) else [c.evaluate(scope) for c in given]
        if not isinstance(cells, list | tuple) or (rule.columns and len(cells) != len(rule.columns)):
            raise EvaluationError("csv needs a list with one cell for each column.", rule.place)
        return ["" if cell is None else to_text(cell) for cell in cells]

    def _initial(self) -> list[str]:
        rule = self._rule
        self._line = io.StringIO()
        separator = rule.separator.render(self._scope, "text") if rule.separator else ","
        self._writer = csv.writer(self._line, delimiter=separator, quotechar=rule.quote)
        names = list(rule.csv) if isinstance(rule.csv, Mapping) else rule.columns
        return [self._written(names)] if names and rule.header_row else []

    def _add(self, value: list[str]) -> None:
        self.current.append(self._written(value))

    def _written(self, cells: list[str]) -> str:
        """The writer keeps its own line ending, so that it quotes both of those characters in a cell."""
        self._line.seek(0)
        self._line.truncate()
        self._writer.writerow(cells if self._rule.exact else map(inert, cells))
        return self._line.getvalue().removesuffix("\r\n") + "\n"

    def _result(self) -> Document:
        dialect = self._writer.dialect
        return Document("".join(self.current), "csv", separator=dialect.delimiter, quote=self._rule.quote)


class _Map(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> list[Any]:
        key: Expression = next(filter(None, (rule.key, rule.path)))
        return [key_text(key.evaluate(scope)), Accumulator.take(rule, scope)]

    def _initial(self) -> dict[str, Any]:
        return {}

    def _add(self, value: list[Any]) -> None:
        key, member = value
        if key in self.current:
            cause = f'two passes give "{key}", so one value would be lost. Make it unique.'
            raise EvaluationError(cause, self._rule.place, code="duplicate_key")
        self.current[key] = member


class _Archive(_Map):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> list[Any]:
        spelled, value = _Map.take(rule, scope)
        path = PurePosixPath(spelled.replace("\\", "/"))
        if not path.parts or path.is_absolute() or ".." in path.parts or path.parts[0].endswith(":"):
            raise EvaluationError(
                f'"{spelled}" is not a path inside an archive. Give a relative one.', rule.place
            )
        return [str(path), value.content if isinstance(value, Document) else to_text(value).encode()]

    def _result(self) -> Document:
        from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

        content = io.BytesIO()
        with ZipFile(content, "w") as archive:
            for path, entry in self.current.items():
                # A bare ZipInfo has a fixed date, so a resumed run makes the same bytes.
                archive.writestr(ZipInfo(path), entry, ZIP_DEFLATED)
        return Document(content.getvalue(), "binary", "archive.zip")


KINDS: dict[str, type[Accumulator]] = {
    "count": _Count,
    "sum": _Sum,
    "min": _Extreme,
    "max": _Extreme,
    "list": Accumulator,
    "xml": _Fold,
    "json": _Fold,
    "text": _Fold,
    "csv": _Table,
    "map": _Map,
    "zip": _Archive,
    "reduce": _Reduce,
}
