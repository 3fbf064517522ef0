"""A fixed-width layout: which fields each kind of line holds, and how a value is spelled in its field."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import MAX_PREC, Context, Decimal, Inexact
from functools import cached_property, reduce
from itertools import accumulate, repeat
from operator import add
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from orchestrate.data import limits, streams
from orchestrate.data.convert import to_text
from orchestrate.data.options import encoding_mistake
from orchestrate.errors import EvaluationError, FlowError, counted, did_you_mean

_OVERPUNCH = {"+": "{ABCDEFGHI", "-": "}JKLMNOPQR"}
_PUNCHED = {mark: f"{digit}{sign}" for sign, marks in _OVERPUNCH.items() for digit, mark in enumerate(marks)}
_DATE_PARTS = {"yyyy": "{0.year:04}", "MM": "{0.month:02}", "dd": "{0.day:02}"}
_EXACT = Context(prec=MAX_PREC)
_UNROUNDED = Context(prec=MAX_PREC, traps=[Inexact])
_ZERO = Decimal(0)
_CONTROL = re.compile("[\0-\x1f\x7f\x85\u2028\u2029]")


class FixedField(msgspec.Struct, omit_defaults=True, dict=True):
    """One field of a line. With neither a name nor a value, it is a filler."""

    name: str = ""
    width: Annotated[int, msgspec.Meta(ge=0, le=limits.MAX_COLUMNS)] = 0
    value: str | None = None
    align: Literal["left", "right"] | None = None
    fill: Annotated[str, msgspec.Meta(min_length=1, max_length=1)] | None = None
    decimals: Annotated[int, msgspec.Meta(ge=0, le=100)] | None = None
    point: bool = False
    sign: Literal["none", "leading", "trailing", "minus", "overpunch"] = "none"
    date: str = ""
    optional: bool = False
    count: Literal["details", "lines"] | None = None
    sum: str = ""

    @property
    def is_total(self) -> bool:
        return bool(self.count or self.sum)

    @property
    def has_own_value(self) -> bool:
        return bool(self.name) and not self.is_total

    @property
    def is_number(self) -> bool:
        return self.decimals is not None

    @property
    def padding(self) -> str:
        return " " if self.is_number or self.date else self.fill or " "

    def mistakes(self) -> Iterator[str]:
        if not self.width:
            yield "give its width."
        if sum(map(bool, (self.value is not None, self.date, self.is_number))) > 1 or (
            self.count and self.sum
        ):
            yield "value, date, decimals, count and sum exclude each other, but for a sum's decimals."
        if self.value is not None and (self.name or len(self.value) > self.width):
            yield "a constant value takes no name, and must fit its width."
        if not self.name and not self.is_total and (self.is_number or self.date):
            yield "give its name."
        if not self.is_number and (self.point or self.sign != "none"):
            yield "sign and point are for a number. Give its decimals, 0 for a whole one."
        if self.is_number and (self.align == "left" or self.fill not in (None, "0", " ")):
            yield "a number stands at the right, after zeros or blanks. For any other, remove decimals."
        parts = sorted(re.findall("[A-Za-z]+", re.sub("(yyyy|MM|dd)", r" \1 ", self.date)))
        if self.date and (parts != sorted(_DATE_PARTS) or len(self.date) != self.width):
            yield "a date is written with yyyy, MM and dd, and fills its width. Declare any other as text."

    def spelled(self, value: Any) -> str:
        """The value's text, which `FixedLayout.line` pads. A number is given as a Decimal."""
        if value is None or value == "":
            if (self.is_number or self.date) and not self.optional:
                raise EvaluationError("it is empty. Fill it in, or make the field optional.")
            return ""
        if self.is_number:
            return self._spelled_numbers([value])[0]
        if self.date:
            day = _as_date(value)
            return re.sub("yyyy|MM|dd", lambda part: _DATE_PARTS[part[0]].format(day), self.date)
        if _CONTROL.search(text := to_text(value)):
            raise EvaluationError("it holds a line break, a tab or another control character. Replace that.")
        return text

    def all_spelled(self, values: list[Any]) -> list[str]:
        kinds = set(map(type, values))
        if self.date and kinds in ({str}, {date}):  # A file has few different days.
            days = {value: self.spelled(value) for value in dict.fromkeys(values)}
            return list(map(days.__getitem__, values))
        if self.is_number and kinds == {Decimal}:
            return self._spelled_numbers(values)
        if kinds == {str} and not self.is_number and not _CONTROL.search("".join(values)):
            return values
        return list(map(self.spelled, values))

    def _spelled_numbers(self, numbers: list[Decimal]) -> list[str]:
        decimals, has_point = self.decimals or 0, self.point and self.decimals
        try:
            sizes = map(
                _UNROUNDED.quantize, map(Decimal.copy_abs, numbers), repeat(Decimal(1).scaleb(-decimals))
            )
            if has_point:
                texts = list(map(format, sizes, repeat("f")))
            else:
                texts = list(map(str, map(_EXACT.scaleb, sizes, repeat(Decimal(decimals)))))
        except Inexact:
            raise EvaluationError(
                f"it has more than {counted(decimals, 'decimal')}. Round it first."
            ) from None
        if self.sign != "none":
            texts = self._signed(texts, ["-" if number < _ZERO else "+" for number in numbers])
        elif min(numbers) < 0:
            raise EvaluationError("it is negative, and the field has no sign. Give it one in the layout.")
        return list(map(str.rjust if self.fill == " " else str.zfill, texts, repeat(self.width)))

    def _signed(self, texts: list[str], signs: list[str]) -> list[str]:
        pairs = zip(texts, signs, strict=True)
        if self.sign == "overpunch":
            return [text[:-1] + _OVERPUNCH[sign][int(text[-1])] for text, sign in pairs]
        if self.sign == "minus":
            return [sign + text if sign == "-" else text for text, sign in pairs]
        return list(map(add, signs, texts) if self.sign == "leading" else map(add, texts, signs))

    def parsed(self, text: str) -> Any:
        """The value of a field's text. A number is a Decimal, and a date is ISO 8601 text."""
        if not (self.is_number or self.date):
            return text.lstrip(" ") if self.align == "right" else text.rstrip(" ")
        if self.optional and text.isspace():
            return None
        if self.sign == "overpunch":
            text = text[:-1] + _PUNCHED.get(text[-1], f"{text[-1]}+")
        if not (found := self._pattern.fullmatch(text)):
            raise EvaluationError(f"it is {'blank' if text.isspace() else f'not {self._described}'}.")
        if self.date:
            return _as_date(f"{found['yyyy']}-{found['MM']}-{found['dd']}").isoformat()
        number = Decimal(found["digits"] if self.point else f"{found['digits']}E-{self.decimals}")
        return number.copy_negate() if number and found["sign"] == "-" else number

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        if self.date:
            part = "(?P<{0}>[0-9]{{{1}}})".format
            return re.compile(re.sub("yyyy|MM|dd", lambda m: part(m[0], len(m[0])), re.escape(self.date)))
        digits = rf"[0-9]+\.[0-9]{{{self.decimals}}}" if self.point and self.decimals else "[0-9]+"
        if self.sign in ("trailing", "overpunch"):
            return re.compile(f" *(?P<digits>{digits})(?P<sign>[-+ ])")
        sign = {"none": "", "leading": "[-+ ]", "minus": "[-+]?"}[self.sign]
        return re.compile(f" *(?P<sign>{sign}) *(?P<digits>{digits})")

    @property
    def _described(self) -> str:
        if self.date:
            return f"a date as {self.date}"
        sign = "no sign" if self.sign == "none" else f"sign: {self.sign}"
        return f"a number with {'a' if self.point else 'no'} decimal point and {sign}"


def _as_date(value: Any) -> date:
    try:
        return value if isinstance(value, date) else datetime.fromisoformat(to_text(value)).date()
    except ValueError:
        raise EvaluationError("it is not a date of the calendar, as year-month-day.") from None


class FixedLayout(msgspec.Struct, omit_defaults=True):
    """The lines of a fixed-width file. One layout both reads and writes it."""

    detail: list[FixedField]
    header: list[FixedField] = []
    trailer: list[FixedField] = []
    encoding: str = "utf-8"
    line_ending: Literal["lf", "crlf"] = "lf"
    widths: Literal["characters", "bytes"] = "characters"

    def named(self, *kinds: str) -> list[FixedField]:
        """The fields of these kinds of line that take a value of their own."""
        return [field for kind in kinds for field in getattr(self, kind) if field.has_own_value]

    def mistakes(self) -> Iterator[str]:
        amounts = [field.name for field in self.named("detail") if field.is_number]
        for kind in ("header", "detail", "trailer"):
            for number, field in enumerate(getattr(self, kind), 1):
                causes = list(field.mistakes())
                if field.is_total and kind == "detail":
                    causes.append("a count or a sum belongs in the header or the trailer.")
                if field.sum and field.sum not in amounts:
                    causes.append(
                        f'the detail has no number "{field.sum}".{did_you_mean(field.sum, amounts)}'
                    )
                yield from (f"{kind}, field {field.name or number}: {cause}" for cause in causes)
        if not self.named("detail"):
            yield "give the detail a field with a name."
        for name, times in Counter(field.name for field in self.named("header", "detail")).items():
            if times > 1:
                yield f'two fields of the header and the detail are named "{name}". Rename one.'
        if mistake := encoding_mistake(self.encoding):
            yield mistake
        elif len("a".encode(self.encoding)) > 1 and self.widths == "bytes":
            yield f"widths cannot count bytes in {self.encoding}. Count characters."

    def new_totals(self) -> ControlTotals:
        return ControlTotals(self)

    def length(self, text: str) -> int:
        """How much of a width the text takes. A character that the encoding lacks is an error."""
        try:
            encoded = text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise EvaluationError(streams.unencodable(error, self.encoding)) from None
        return len(encoded if self.widths == "bytes" else text)

    def padded(self, field: FixedField, text: str) -> str:
        if (room := field.width - self.length(text)) < 0:
            cause = f"it needs {field.width - room} {self.widths}, but its width is {field.width}."
            raise EvaluationError(f"{cause} Shorten it, or widen the field.")
        fill = room * field.padding
        return fill + text if field.align == "right" else text + fill

    def line(self, kind: str, values: Mapping[str, Any], totals: ControlTotals | None = None) -> str:
        """Write one line, with no ending. A value that does not fit is an error, and is never cut."""
        columns = {field.name: [values[field.name]] for field in self.named(kind)}
        return "".join(self.lines(kind, columns, 1, totals))

    def lines(
        self, kind: str, columns: Mapping[str, list[Any]], count: int, totals: ControlTotals | None = None
    ) -> list[str]:
        """Write many lines, from a column of values for each named field."""
        parts = []
        for field in getattr(self, kind):
            shared = totals.of(field) if totals and field.is_total else field.value
            try:
                cells = self._cells(field, columns[field.name] if field.has_own_value else [shared])
            except EvaluationError as error:
                raise EvaluationError(f"{self.called(kind, field)}: {error}", code="does_not_fit") from None
            parts.append(cells if field.has_own_value else cells * count)
        return list(map("".join, zip(*parts, strict=True)))

    def _cells(self, field: FixedField, values: list[Any]) -> list[str]:
        """One test serves for them all where each character is one unit of the width."""
        whole = "".join(texts := field.all_spelled(values))
        if self.length(whole) != len(whole) or max(map(len, texts), default=0) > field.width:
            return [self.padded(field, text) for text in texts]
        pad = str.rjust if field.align == "right" else str.ljust
        return list(map(pad, texts, repeat(field.width), repeat(field.padding)))

    def cut(self, kind: str, line: str) -> list[str]:
        """The text of each field. An editor may have trimmed the blanks at the end of the line."""
        ends = list(accumulate(field.width for field in getattr(self, kind)))
        if _CONTROL.search(line):
            raise EvaluationError(
                "the line holds a tab or another control character. Replace it with blanks."
            )
        spans, width = map(slice, [0, *ends], ends), ends[-1]
        in_bytes = self.widths == "bytes" and not line.isascii()
        if not in_bytes and len(line) < width == len(line.encode(self.encoding, "replace")):
            raise EvaluationError("the line has its width in bytes. Give the layout `widths: bytes`.")
        line = line.rstrip(" ")
        if (length := self.length(line) if in_bytes else len(line)) > width:
            raise EvaluationError(f"the line has {length} {self.widths}, but its layout has {width}.")
        line += " " * (width - length)
        if not in_bytes:
            return [line[span] for span in spans]
        try:
            return [line.encode(self.encoding)[span].decode(self.encoding) for span in spans]
        except UnicodeError:
            raise EvaluationError("a field ends inside a character, so its widths are not bytes.") from None

    def called(self, kind: str, field: FixedField) -> str:
        """What messages call a field: its name and its columns."""
        fields = getattr(self, kind)
        start = sum(other.width for other in fields[: [id(f) for f in fields].index(id(field))])
        name = (
            f'"{field.name}"' if field.name else "count" if field.count else "sum" if field.sum else "field"
        )
        owner = "the" if kind == "detail" else f"the {kind}'s"
        return f"{owner} {name} in columns {start + 1}-{start + field.width}"


class ControlTotals:
    """The count of the details so far, and the sums that the header and the trailer hold."""

    def __init__(self, layout: FixedLayout) -> None:
        self._others = bool(layout.header) + bool(layout.trailer)
        self._count = 0
        self.sums = {field.sum: Decimal(0) for field in (*layout.header, *layout.trailer) if field.sum}

    def add(self, detail: Mapping[str, Any]) -> None:
        self.add_all({name: [detail[name]] for name in self.sums}, 1)

    def add_all(self, columns: Mapping[str, list[Any]], count: int) -> None:
        self._count += count
        for name, total in self.sums.items():
            self.sums[name] = reduce(_EXACT.add, filter(None, columns[name]), total)

    def of(self, field: FixedField) -> Decimal:
        if field.sum:
            return self.sums[field.sum]
        return Decimal(self._count + (self._others if field.count == "lines" else 0))


def load_layout(path: str | Path) -> FixedLayout:
    """Read a layout from its YAML file, or from JSON in its place. All mistakes are one FlowError."""
    import yaml

    in_place = str(path).startswith('{"')
    with io.BytesIO(str(path).encode()) if in_place else streams.open_file(Path(path)) as file:
        path = "The fixed-width format" if in_place else path
        try:
            given = yaml.load(file.read(limits.MAX_RECORD_BYTES), yaml.BaseLoader)
            _refuse_unknown(given)
            layout = msgspec.convert(given, FixedLayout, strict=False)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
            raise FlowError(f"this is not a layout: {cause}", path, code="bad_layout") from None
    decimals = {field.name: field.decimals for field in layout.detail}
    for field in (*layout.header, *layout.detail, *layout.trailer):
        field.width = field.width or len(field.value or field.date)
        if field.is_total and field.decimals is None:
            field.decimals = decimals.get(field.sum) or 0
    if mistakes := [FlowError(mistake, path, code="bad_layout").problems[0] for mistake in layout.mistakes()]:
        raise FlowError(mistakes)
    return layout


def _refuse_unknown(given: Any, known: Sequence[str] = FixedLayout.__struct_fields__) -> None:
    for name, value in given.items() if isinstance(given, dict) else ():
        if name not in known:
            hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
            raise ValueError(f'there is no option "{name}".{hint}')
        for field in value if isinstance(value, list) and known is FixedLayout.__struct_fields__ else ():
            _refuse_unknown(field, FixedField.__struct_fields__)
