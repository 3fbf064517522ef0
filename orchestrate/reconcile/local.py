"""Numbers and dates as a report or a spreadsheet spells them, such as 1.200,50 and 31/01/2027."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

from orchestrate.errors import EvaluationError
from orchestrate.expressions.dates import date_readings
from orchestrate.expressions.numbers import amount_in, number_readings
from orchestrate.reconcile.trees import leaves
from orchestrate.reconcile.values import Typing, are_alike, meaning_of


def _readings(value: Any) -> Mapping[str, Any]:
    """What a text is under each convention that it fits. With a leading zero or a plus, it is a code."""
    if type(value) is not str or value.isdigit() or len(value) > 60:
        return {}
    with suppress(EvaluationError):
        if dates := date_readings(value):
            return {order: reading.value for order, reading in dates.items()}
    return {} if re.match(r"\s*(\+|-?0\d)", value) else number_readings(value)


class LocalSpelling:
    """How one side spells its values. A text with two readings has the one that its other values show."""

    def __init__(self) -> None:
        self._records: Sequence[Any] = ()
        self._shown: set[str] = set()

    def look_at(self, records: Sequence[Any]) -> None:
        """They are searched only if a text needs that."""
        self._records = records

    def meaning(self, value: Any) -> Any:
        readings = _readings(value)
        if len(set(readings.values())) > 1:
            records, self._records = self._records, ()
            others = (_readings(each) for record in records for _, each in leaves(record))
            self._shown.update(name for other in others if len(other) == 1 for name in other)
            readings = {name: readings[name] for name in readings.keys() & self._shown}
        return next(iter(readings.values())) if len(set(readings.values())) == 1 else value


class Spellings:
    """Those of what was sent and of the read-back."""

    def __init__(self) -> None:
        self.ours, self.theirs = LocalSpelling(), LocalSpelling()

    def agree(self, sent: Any, held: Any, typing: Typing) -> bool:
        if typing == "text":
            return False
        ours, theirs = self.ours.meaning(sent), self.theirs.meaning(held)
        if ours is sent and theirs is held:
            return False
        if all(isinstance(meaning_of(each), date) for each in (ours, theirs)):
            return are_alike(ours, theirs, "untyped")
        amounts = (amount_in(each) for each in (sent, held) if type(each) is str)
        currencies = {amount.currency for amount in amounts if amount and amount.currency}
        is_a_number = Decimal in (type(ours), type(theirs))
        return typing != "string" and is_a_number and len(currencies) < 2 and are_alike(ours, theirs, typing)
