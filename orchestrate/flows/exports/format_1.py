"""An export as it was translated for ledger format 1, so that a run which began then can go on.

Such a run is known by its flow's hash, which counts each option that is given, in order. So all that
the translation has gained since is taken out again here: fields before it, and options after it.
"""

from __future__ import annotations

from pathlib import Path

from orchestrate.data import format_of
from orchestrate.flows.exports.envelope import Expr, Part
from orchestrate.flows.exports.exported import App
from orchestrate.flows.exports.loops import after_header, loop
from orchestrate.flows.exports.names import as_template, hole, is_interpolation
from orchestrate.flows.exports.tenant import TenantFile
from orchestrate.flows.exports.translation import Data, Translation

_LATER_FIELDS = ("requestConfig", "retrieved", "escapeChar", "log")
_LATER_OPTIONS = ("connect_timeout", "response_timeout", "fail_on_read", "quote")


def _drop_later_fields(part: Part) -> None:
    if part.tag == "CreateTextTemplate" and format_of(str(part.fields.get("contentType"))) != "csv":
        part.fields.pop("formatRef", None)
    for field in _LATER_FIELDS if part.tag != "Map" else ():  # A map's keys are the user's own names.
        part.fields.pop(field, None)
    for value in part.fields.values():
        for member in value if isinstance(value, list) else [value]:
            if isinstance(member, Part):
                _drop_later_fields(member)


def _restore_report(node: Part, step: Data) -> None:
    """No format was added, and the time limit was fixed."""
    step["timeout"] = "1h"
    if not any(pair.get("name", str) == "format" for pair in node.parts("queryParams")):
        step.get("query", {}).pop("format", None)
        if not step.get("query"):
            step.pop("query", None)


def _restore_fold(part: Part, fold: Data) -> None:
    """No separator followed a header, and a record went into its batch with its own namespaces."""
    if part.tag == "TextFoldValue" and "header" in fold:
        fold["header"] = fold["header"].removesuffix(after_header(part))
    elif part.tag == "XmlFoldValue" and fold.get("item") == hole("item"):
        written = part.get("data", Expr).source.strip().removesuffix(".asXML()")
        if not is_interpolation(written):
            del fold["item"]


class _Translation(Translation):
    def __init__(self, path: Path, export: Part, tenant: TenantFile, callers: list[Translation]) -> None:
        _drop_later_fields(export)
        super().__init__(path, export, tenant, callers)
        self.fixed_formats = {}

    def refuse_untranslated(self, part: Part) -> None:
        """Unknown fields were passed over."""

    def tell_providers_apart(self) -> None:
        """A label was one input, whatever its provider."""

    def url_template(self, source: str) -> str:
        return as_template(source)

    def has_setting(self, name: str, step: str = "") -> bool:
        return name == "exact" or super().has_setting(name, step)

    def translated(self, node: Part) -> Data:
        step = loop(self, node, may_batch=False) if node.tag == "Loop" else super().translated(node)
        if node.tag == "SendWorkdayRaasRequest":
            _restore_report(node, step)
        if "fold" in step:
            _restore_fold(node.get("foldValue", Part), step["fold"])
        for part in node.get("aggregateNode", Part).parts("foldValues") if "aggregate" in step else ():
            _restore_fold(part, step["aggregate"][part.get("nameProp", str)])
        return {name: value for name, value in step.items() if name not in _LATER_OPTIONS}


class Format1App(App):
    kind = _Translation

    def translate(self, path: Path, caller: Translation | None = None) -> Translation:
        translation = super().translate(path, caller)
        for options in translation.data.get("tenant", {}).get("csv_formats", {}).values():
            options.pop("heading", None)
        return translation
