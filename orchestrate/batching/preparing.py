"""What workers can do to a chunk ahead of a function that keeps state, and so must run in order."""

from __future__ import annotations

from typing import Any, NamedTuple

from orchestrate.batching import rows as column
from orchestrate.batching.columns import collector_paused
from orchestrate.batching.fold import Folding
from orchestrate.batching.rows import Columns, for_travel, from_travel
from orchestrate.data import Chunk, Field, Needs, are_single_values
from orchestrate.expressions import Expression, Scope, TextTemplate
from orchestrate.expressions.columns import has_errors


class Prepared(NamedTuple):
    """What a worker has made of a chunk whose sifting needs order."""

    fields: dict[Field, list[Any]]
    folded: Columns  # For every record. It has no fragments if they must be made in turn.
    is_sound: bool = True

    def pack(self) -> tuple[Any, ...]:
        numbered = {str(at): values for at, values in enumerate(self.fields.values())}
        return list(self.fields), for_travel(numbered), for_travel(self.folded), self.is_sound

    @staticmethod
    def unpack(packed: tuple[Any, ...]) -> Prepared:
        fields, numbered, folded, is_sound = packed
        values = from_travel(*numbered).values()
        return Prepared(dict(zip(fields, values, strict=True)), from_travel(*folded), is_sound)


class Preparer(NamedTuple):
    """Reads the fields of a chunk and folds all of its records, before it is known which of them stay."""

    scope: Scope
    name: str
    needs: Needs  # Of what is done in turn.
    folding: Folding | None

    @property
    def programs(self) -> list[Expression | TextTemplate]:
        return self.folding.readers if self.folding else []

    def sift(self, chunk: Chunk) -> Prepared:
        with collector_paused():
            columns = ((field, chunk.column(field)) for field in self.needs.fields)
            read = {field: values for field, values in columns if are_single_values(values)}
            if self.folding and not has_errors((folded := self.folding.columns(chunk))[column.FRAGMENT]):
                return Prepared(read, folded, self.folding.has_sound_fragments)
            return Prepared(read, {column.MARKUP: chunk.markup()} if self.needs.markup else {})
