"""A connection's values: text, or an environment variable."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrate.errors import FlowError, Place
from orchestrate.options import TEXT, Kind, place_of

_SHELL_VARIABLE = re.compile(r"\$\{(?:env[:.])?([A-Za-z_]\w*)(?::?-[^}]*)?\}")


@dataclass(frozen=True)
class Setting:
    """Text, or an environment variable that is read where and when it is used."""

    text: str | None = field(repr=False)  # With a variable, its default.
    variable: str = ""
    place: Place | None = field(default=None, compare=False, repr=False)

    def if_set(self) -> str | None:
        return (self.variable and os.environ.get(self.variable)) or self.text

    def value(self) -> str:
        if (value := self.if_set()) is None:
            cause = f"the environment variable {self.variable} is not set, or is empty. Set it and run again."
            raise FlowError(cause, self.place)
        return value


def _setting(value: Any) -> Setting:
    if isinstance(value, Setting):
        return value
    if isinstance(value, str):
        if found := _SHELL_VARIABLE.search(value):
            raise ValueError(f"${{…}} is not filled in here. For the whole value, write {{env: {found[1]}}}.")
        return Setting(TEXT.convert(value))
    if not isinstance(value, Mapping) or "env" not in value or set(value) - {"env", "default"}:
        raise ValueError("expected text, or {env: NAME} with an optional default.")
    default = TEXT.convert(value["default"]) if "default" in value else None
    return Setting(default, TEXT.convert(value["env"]), place_of(value))


_FROM_ENVIRONMENT = {
    "type": "object",
    "properties": {"env": {"type": "string"}, "default": TEXT.schema},
    "required": ["env"],
    "additionalProperties": False,
}
SETTING = Kind("text or {env: NAME}", {"anyOf": [TEXT.schema, _FROM_ENVIRONMENT]}, _setting)
SECRET = Kind(SETTING.label, SETTING.schema, _setting)  # Masked in all output, and never sent to a cluster.
