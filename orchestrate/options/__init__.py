"""Options, each declared once.

The Python API, the YAML loader, the checker, the JSON Schema and the reference pages all read them.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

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
from orchestrate.options.mistakes import collecting, noting, report, words_left_out
from orchestrate.options.model import (
    REQUIRED,
    Kind,
    Option,
    Options,
    Where,
    everything_in,
    given_with,
    ignored_options,
    opened,
    option,
)
from orchestrate.options.places import PlacedList, PlacedMapping, PlacedText, place_of, placed, unplaced
