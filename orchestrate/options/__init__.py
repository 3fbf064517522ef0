"""Options, each declared once.

The Python API, the YAML loader, the checker, the JSON Schema and the reference pages all read them.
"""

from orchestrate.options.kinds import (
    ANYTHING,
    AS_WRITTEN,
    DURATION,
    EXPRESSION,
    FLAG,
    NUMBER,
    PATH,
    SHARE,
    TEMPLATE,
    TEXT,
    beside_flow,
    choice,
    many,
    named,
    nested,
    to_whole,
    whole,
)
from orchestrate.options.mistakes import collecting, report, words_left_out
from orchestrate.options.model import REQUIRED, Kind, Option, Options, everything_in, opened, option
from orchestrate.options.places import PlacedList, PlacedMapping, PlacedText, place_of, placed, unplaced

__all__ = [
    "ANYTHING",
    "AS_WRITTEN",
    "DURATION",
    "EXPRESSION",
    "FLAG",
    "NUMBER",
    "PATH",
    "REQUIRED",
    "SHARE",
    "TEMPLATE",
    "TEXT",
    "Kind",
    "Option",
    "Options",
    "PlacedList",
    "PlacedMapping",
    "PlacedText",
    "beside_flow",
    "choice",
    "collecting",
    "everything_in",
    "many",
    "named",
    "nested",
    "opened",
    "option",
    "place_of",
    "placed",
    "report",
    "to_whole",
    "unplaced",
    "whole",
    "words_left_out",
]
