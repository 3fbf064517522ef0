"""An export's fixed-width formats. Their form is inferred, so they are read as CSV formats are.

A field goes by the words in its name. One that fits none is refused, like any other that is not known.
"""

from __future__ import annotations

import json
import re
from typing import TypeVar

from orchestrate.flows.exports.envelope import Part, chosen
from orchestrate.flows.exports.translation import Data, Translation, present

T = TypeVar("T")
_WIDTH = "(column|field)?(width|length|size)"
_FILL = "(default)?(pad|padding|fill|filler)(char|character)?"
_ALIGNMENT = "(default)?(align|alignment|justify|justification)"
_SIDES = {"LEFT": "left", "RIGHT": "right"}


def _field(part: Part, words: str, kind: type[T]) -> T | None:
    names = [name for name in part.fields if re.fullmatch(words, name, re.IGNORECASE)]
    return part.optional(names[0], kind) if names else None


def _column(column: Part, format: Part) -> Data:
    name = _field(column, "(column|field)name", str) or column.get("name", str)
    width = _field(column, _WIDTH, int)
    if not width or width < 0:
        raise ValueError(f'its fixed-width column "{name}" has no width that is known here.')
    column.dismiss("type")  # As in a CSV format, each function states the type that it reads.
    fills, sides = ([_field(part, words, str) for part in (column, format)] for words in (_FILL, _ALIGNMENT))
    fill, side = fills[0] or fills[1], sides[0] or sides[1]
    if fill and len(fill) > 1:
        raise ValueError(
            f'its fixed-width column "{name}" is padded with "{fill}", which is not one character.'
        )
    side = side and chosen(re.sub("ALIGN(MENT|ED)?|JUSTIF[A-Z]*|_", "", side.upper()), _SIDES, "alignment")
    return present(name=name, width=width, align=side, fill=fill)


class FixedFormat:
    def __init__(self, translation: Translation, key: str) -> None:
        kind = translation.fixed_formats[key]
        format = translation.resource(kind, key)
        format.dismiss("nameProp")  # Only the builder shows it.
        columns = format.parts("fields" if "fields" in format.fields else "columns")
        if not columns:
            raise ValueError(f'the fixed-width format "{key}" has no columns that are known here.')
        columns = sorted(columns, key=lambda column: column.get("index", int, 0))
        self.columns = [_column(column, format) for column in columns]
        self.names = [column["name"] for column in self.columns]
        self.has_header = format.get("hasHeader", bool, False)

    @property
    def heading(self) -> str:
        """The header line. A name is cut to its column's width."""
        return "".join(each["name"].ljust(each["width"])[: each["width"]] for each in self.columns)

    def reading_options(self) -> Data:
        return {
            "layout": json.dumps({"detail": self.columns}, ensure_ascii=False),
            "skip": int(self.has_header),
        }

    def __str__(self) -> str:
        return ", ".join(
            f"{each['name']} {each['width']} wide at the {each.get('align', 'left')}, "
            f'padded with "{each.get("fill", " ")}"'
            for each in self.columns
        )


def fixed_formats(translation: Translation) -> Data:
    """The reading options of each format that the export uses, unless the tenant file has a layout for it."""
    found: Data = dict(translation.tenant.shared().get("fixed_width_formats", {}))
    for key in translation.fixed_formats_used:
        found[key] = (format := FixedFormat(translation, key)).reading_options()
        translation.warn(
            "inferred_format",
            f'the fixed-width format "{key}" is inferred, not confirmed on a tenant: {format}. '
            "If that is wrong, give it a layout under fixed_width_formats in the tenant file.",
        )
    return found if translation.fixed_formats_used else {}
