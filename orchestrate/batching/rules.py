"""The options that say which records a loop takes, and how they are cut, folded and checked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from orchestrate import lazy
from orchestrate.batching.collation import checked_locale
from orchestrate.data import GROUPED_OR_DECIMAL, Field, PathUse, format_of
from orchestrate.expressions import BATCH_FIELDS, Expression, Scope, usage_of
from orchestrate.expressions.numbers import number_readings
from orchestrate.options import (
    EXPRESSION,
    FLAG,
    PATH,
    SHARE,
    TEMPLATE,
    TEXT,
    Kind,
    Options,
    Where,
    choice,
    everything_in,
    given_with,
    many,
    named,
    nested,
    option,
    to_whole,
)

LOCALE = Kind("locale", {"type": "string"}, checked_locale)
FOLD_FORMATS = ("xml", "json", "jsonl", "csv", "text")
_FILE_NAME = lazy.pattern(r"[\w ./-]+\.\w+")


def _count(value: object) -> Expression:
    expression = EXPRESSION.convert(value)
    if expression.usage.is_constant:
        to_whole(expression.evaluate(Scope({})))
    return expression


COUNT = Kind("whole number or expression", EXPRESSION.schema, _count)


def _amount(value: object) -> Expression:
    """An amount that is copied from a report, such as 14.550,00, stays text until its column is known."""
    text = str.__str__(value) if isinstance(value, str) else ""
    is_expression = re.fullmatch(r"[-+(]*[0-9]+(\.[0-9]+)?\)?", text) and not GROUPED_OR_DECIMAL.fullmatch(
        text
    )
    if number_readings(text) and not is_expression:
        return Expression.constant(text)
    return EXPRESSION.convert(value)


_AMOUNT = Kind("amount or expression", EXPRESSION.schema, _amount)


class SortRule(Options):
    """One value to order records by."""

    shorthand = "value"

    value = option(EXPRESSION, "What to order by. Text sorts as text, numbers by value.", per="record")
    descending = option(FLAG, "Put the greatest first.", False)
    ignore_case = option(FLAG, "Treat text that differs only in case as equal.", False)


class GroupRule(SortRule):
    """One value to group records by."""

    name = option(TEXT, "The name under which a batch gives this key, as in `batch.department`.", None)

    def mistakes(self) -> Iterator[str]:
        if self.name in BATCH_FIELDS:
            yield f'every batch already has a "{self.name}". Choose another name.'


class Fold(Options):
    """How the records of a batch become one body."""

    shorthand = "item"

    header = option(TEMPLATE, "What comes before the records.", None, per="batch")
    item = option(TEMPLATE, "What each record becomes. Without it, records are copied.", None, per="record")
    value = option(
        EXPRESSION, "Instead of `item`: the document that stands for a record.", None, per="record"
    )
    separator = option(TEMPLATE, "What comes between two records.", None, per="batch")
    footer = option(TEMPLATE, "What comes after the records.", None, per="batch")
    format = option(
        choice(*FOLD_FORMATS), "The body's format, if not that of the templates or the source.", None
    )

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("item", "value", required=False)
        written = self.given.get("item")
        if isinstance(written, str) and _FILE_NAME.fullmatch(written) and format_of(written):
            yield f"every record would become the text {written}. For that file, write {{file: {written}}}."


def _of_the_loop(name: str) -> Where:
    return Where(f"with the loop's `{name}`", lambda _, around: getattr(around[0], name))


_IN_BATCHES = Where("in a batch loop", lambda _, around: isinstance(around[0], Batching))


class Expect(Options):
    """What must be true before anything is sent."""

    shorthand = "count"

    count = option(EXPRESSION, "The number of records read.", None)
    sum = option(_AMOUNT, "The control total: the loop's `sum` over the batched records.", None)
    at_least = option(EXPRESSION, "The fewest records that may be batched.", None)
    max_batches = option(COUNT, "The most batches that may be cut.", None)
    max_filtered = option(
        SHARE,
        "The largest share of the records that the filter may leave out.",
        None,
        only=_of_the_loop("filter"),
    )
    max_invalid = option(
        SHARE,
        "The largest share of the records that may be set aside.",
        None,
        only=_of_the_loop("skip_invalid"),
    )
    each_batch = option(many(EXPRESSION), "Conditions that every batch must meet.", [], per="batch")
    same_in_batch = option(
        many(EXPRESSION), "Values that a batch's records must share.", [], per="record", only=_IN_BATCHES
    )


class JoinSide(Options):
    """A source whose records are matched to the loop's own by a key. An empty key matches nothing."""

    items = option(EXPRESSION, "The records of this side.")
    key = option(EXPRESSION, "The key of a record of this side, if not the join's.", None, per="record")
    primary_key = option(
        EXPRESSION, "The key of the loop's record for this side, if not the join's.", None, per="record"
    )
    missing = option(
        choice("error", "skip", "keep"),
        "With no match, the loop's record is invalid, is dropped, or goes on without this side.",
        "error",
    )
    multiple = option(
        choice("error", "skip", "first", "last", "all", "each"),
        "With several matches, the loop's record is invalid, is dropped, takes the first, the last or "
        "a list of all, or becomes one record for each.",
        "error",
    )


_WHERE_A_SIDE_LACKS_ONE = Where(
    "where a side lacks `key` or `primary_key`",
    lambda join, _: not all(side.key and side.primary_key for side in join.sides.values()),
)


class Join(Options):
    """Makes each item a record with a field for the loop's own record and one for each side."""

    sides = option(named(nested(JoinSide)), "The other sources, by the field that holds their match.")
    key = option(
        EXPRESSION,
        "The key to match on, where a side gives none.",
        None,
        per="record",
        only=_WHERE_A_SIDE_LACKS_ONE,
    )
    primary = option(TEXT, "The field that holds the loop's own record.", "primary")
    residuals = option(
        FLAG, "Give the loop the output `residuals`: what was skipped, and what went unused.", False
    )
    log_missing = option(
        TEMPLATE, "A warning to log for each record that has no match on some side.", None, per="pass"
    )
    log_multiple = option(TEMPLATE, "A warning to log for each record that has several.", None, per="pass")

    @property
    def reports(self) -> bool:
        """Whether anything reads what it leaves over."""
        return bool(self.residuals or self.log_missing or self.log_multiple)

    def keys_for(self, side: JoinSide) -> tuple[Expression, Expression]:
        """The key of the loop's own record, and that of a record of this side."""
        theirs = side.key or self.key
        assert theirs
        return side.primary_key or self.key or theirs, theirs

    def mistakes(self) -> Iterator[str]:
        if not self.sides:
            yield "give at least one side."
        if self.primary in self.sides:
            yield f'"{self.primary}" names both the primary record and a side. Rename one.'
        for name, side in self.sides.items():
            if not (self.key or side.key):
                yield f'give the key to match on, for the join or for the side "{name}".'


_READS_VALUES = Where("where the loop's own options read a record", lambda loop, _: any(per_record(loop)))


class Selecting(Options):
    """Which records a loop takes, in what order."""

    join = option(nested(Join), "Match each record with records from other sources first.", None)
    map = option(
        EXPRESSION, "What each record becomes first. Reject files hold the originals.", None, per="record"
    )
    filter = option(EXPRESSION, "Keep only the records for which this is true.", None, per="record")
    sort_by = option(
        many(nested(SortRule)), "Order the records: inside each batch, or all of them in a plain loop.", []
    )
    locale = option(
        LOCALE,
        "Whose rules order text and settle `1,200`, if not the flow's. `C` means code points.",
        None,
        only=_READS_VALUES,
    )
    key = option(EXPRESSION, "What identifies a record. No two records may share it.", None, per="record")
    sum = option(EXPRESSION, "An amount to add up exactly, as a control total.", None, per="record")
    valid_if = option(
        many(EXPRESSION), "Conditions that a record must meet, or else it is invalid.", [], per="record"
    )
    skip_invalid = option(FLAG, "Set invalid records aside and go on, instead of stopping.", False)
    expect = option(nested(Expect), "What must be true before anything is sent.", {})

    @cached_property
    def document_paths(self) -> dict[Field, PathUse]:
        """The XPaths and JSONPaths of the loop and all inside it. Only its own are bound to match."""
        own = usage_of(_own_values(self)).document_paths()
        return {
            field: use._replace(must_match=field in own and own[field].must_match)
            for field, use in usage_of(everything_in(self)).document_paths().items()
        }

    @property
    def primary(self) -> str | None:
        """In a join, the field that holds the loop's own record."""
        return self.join.primary if self.join else None

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("join", "map", required=False)
        if self.expect.sum is not None and self.sum is None:
            yield "give sum, the amount that the expected total adds up."


def per_record(part: Options) -> Iterator[object]:
    """A loop's own expressions and templates that are evaluated for each record."""
    for declared, value in part.parts():
        if declared.per == "record":
            yield value
        elif isinstance(value, SortRule | Fold | Expect | Join | JoinSide):
            yield from per_record(value)


def _own_values(part: Options) -> Iterator[object]:
    """All that a part holds, but for the loops inside it, in which `item` is another record."""
    for _, value in part.parts():
        if not isinstance(value, Options):
            yield value
        elif not isinstance(value, Selecting):
            yield from _own_values(value)


class Batching(Selecting):
    """How records are cut into batches and folded."""

    size = option(COUNT, "The most records in a batch.", None)
    max_bytes = option(COUNT, "The most bytes in a body, with its header, separators and footer.", None)
    keep_together = option(EXPRESSION, "Records that share this value share a batch.", None, per="record")
    break_at = option(EXPRESSION, "A record for which this is true starts a batch.", None, per="record")
    break_after = option(EXPRESSION, "A record for which this is true ends a batch.", None, per="record")
    drop_leading = option(FLAG, "Leave out the records before the first break.", False)
    group_by = option(many(nested(GroupRule)), "Cut a batch for each distinct key, in key order.", [])
    distinct_keys = option(
        FLAG,
        "Keys that differ only in case or blanks are meant to differ.",
        False,
        only=given_with("group_by", "keep_together"),
    )
    whole_groups = option(
        FLAG,
        "A group, or a stretch between breaks, is set aside whole.",
        True,
        only=given_with("group_by", "keep_together", "break_at", "break_after"),
    )
    fold = option(nested(Fold), "How the records of a batch become one body.", {})
    totals = option(
        named(EXPRESSION), "Amounts to add up in each batch, as `batch.totals.NAME`.", {}, per="record"
    )
    schema = option(PATH, "An XSD file that every body must be valid against.", None)

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        yield from self.one_of("break_at", "break_after", required=False)
        breaks = self.break_at or self.break_after
        if breaks and (self.group_by or self.keep_together):
            yield "a break cuts records where they stand, and a group gathers them. Keep one of the two."
        if self.drop_leading and not breaks:
            yield "give break_at or break_after, since drop_leading drops what comes before the first break."
        if self.keep_together and not (self.size or self.max_bytes):
            yield "give size or max_bytes for keep_together to pack under, or use group_by."
        names = [rule.name for rule in self.group_by if rule.name]
        if len(set(names)) < len(names):
            yield "two group_by rules have the same name. Rename one."
