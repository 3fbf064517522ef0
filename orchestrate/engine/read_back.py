"""A flow's declaration of how to read back what it loaded."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.engine.step import STEPS
from orchestrate.options import EXPRESSION, TEXT, Options, many, named, option


class ReadBack(Options):
    """How `orchestrate reconcile` reads the server's records, and compares them. A run does not use it."""

    steps = option(STEPS, "Calls that read the records, such as a paged `Get_*`. None may write.", [])
    items = option(EXPRESSION, "The server's records, if not all that the last of `steps` gives.", None)
    key = option(
        EXPRESSION, "A server record's key, if it is not where the request had it.", None, per="record"
    )
    fields = option(
        named(TEXT), "For a field that was sent, the server's path for it where that differs.", {}
    )
    ignore = option(many(TEXT), "Fields that were sent, and are not to be compared.", [])
    write = option(TEXT, "The step or loop whose records are compared, where several write.", None)

    def mistakes(self) -> Iterator[str]:
        if self.items is not None and not self.steps:
            yield "give steps, which read what items names."
