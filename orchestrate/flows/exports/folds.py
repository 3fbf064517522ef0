"""Folds: those that aggregate a loop's passes, and the one that makes a batch."""

from __future__ import annotations

from collections.abc import Callable

from orchestrate.data import format_of
from orchestrate.expressions.escaping import UTF8_DECLARATION
from orchestrate.flows.exports.envelope import Part, chosen
from orchestrate.flows.exports.names import as_template, hole, is_interpolation, quoted, verbatim
from orchestrate.flows.exports.resources import csv_format, row
from orchestrate.flows.exports.translation import Data, Translation, present

Fold = Callable[[Translation, Part], Data]


def _plain(kind: str, *more: str) -> Fold:
    def fold(translation: Translation, part: Part) -> Data:
        value = translation.expression(part, "value" if "value" in part.fields else "data")
        return {kind: value} | {field: translation.expression(part, field) for field in more}

    return fold


def _xml_frame(translation: Translation, part: Part) -> Data:
    declaration = UTF8_DECLARATION if part.get("includeXmlDeclaration", bool, False) else ""
    return present(
        header=declaration + translation.template(part, "headerText"),
        separator=verbatim(part.get("separator", str, "")) or None,
        footer=translation.template(part, "footerText"),
    )


def _selected(translation: Translation, part: Part, value: str) -> str | None:
    """The text of the nodes that an XML fold's path picks, if it has one."""
    if not (path := part.get("xpath", str, "").strip()):
        return None
    translation.infer("an XML fold's XPath selects nodes from each fragment")
    prefixes = part.map("namespaces")
    translation.namespaces |= {prefix: prefixes.get(prefix, str) for prefix in prefixes.fields}
    return f"({value}).iterator({quoted(path)}).mkString({quoted(part.get('separator', str, ''))})"


def _xml(translation: Translation, part: Part) -> Data:
    value, frame = translation.expression(part, "data"), _xml_frame(translation, part)
    selected = _selected(translation, part, value)
    if not selected and frame["footer"].strip() and "xmlns" not in frame["header"]:
        return {"xml": value, **frame}
    # Fragments take on the header's namespaces, and the whole may lack a root, so they are joined as text.
    return {
        "text": selected or f"({value}).removeXmlDeclaration()",
        "format": "xml",
        "separator": "",
        **frame,
    }


def _text_frame(translation: Translation, part: Part) -> Data:
    return present(
        header=translation.template(part, "header") or None,
        separator=verbatim(part.get("lineSeparator", str, "\n")),
        footer=translation.template(part, "footer") or None,
    )


def _text(translation: Translation, part: Part) -> Data:
    translation.infer("a text fold puts its separator only between items")
    format = format_of(part.get("contentType", str, "text/plain"))
    return present(
        text=translation.expression(part, "data"),
        format=None if format == "text" else format,
        **_text_frame(translation, part),
    )


def _csv(translation: Translation, part: Part) -> Data:
    csv_format(translation, "_DEFAULT_CSV_FORMAT")
    return {"csv": translation.expression(part, "data"), "header_row": False, "exact": True}


def _formatted_csv(translation: Translation, part: Part) -> Data:
    format = csv_format(translation, part.get("csvFormatRef", str))
    return {
        "csv": row(translation, part.map("values"), format),
        "header_row": format.header,
        "separator": format.separator,
        "quote": format.quote,
        "exact": True,
    }


_LISTED = ("String", "Number", "Boolean", "BigDecimal", "Date", "LocalTime", "LocalDateTime", "ZonedDateTime")
_AGGREGATIONS: dict[str, Fold] = {
    "XmlFoldValue": _xml,
    "TextFoldValue": _text,
    "JsonFoldValue": _plain("json"),
    "CsvFoldValue": _csv,
    "FormattedCsvFoldValue": _formatted_csv,
    "CountFoldValue": lambda *_: {"count": True},
    "SumFoldValue": _plain("sum"),
    **dict.fromkeys(("MinFoldValue", "MinimumFoldValue"), _plain("min")),
    **dict.fromkeys(("MaxFoldValue", "MaximumFoldValue"), _plain("max")),
    "ZipArchiveFoldValue": _plain("zip", "path"),
    **{f"{kind}FoldValue": _plain("list") for kind in _LISTED},
    **{f"{kind}MapFoldValue": _plain("map", "key") for kind in _LISTED},
}


def aggregations(translation: Translation, loop: str, aggregate: Part) -> Data:
    found = {}
    for part in aggregate.parts("foldValues"):
        name = part.get("nameProp", str)
        found[name] = {"count": True}  # It stands in for a wrong fold, as later steps may read it.
        with translation.noting():
            rule = chosen(part.tag, _AGGREGATIONS, "fold")(translation, part)
            found[name] = rule | present(when=translation.condition(part))
            translation.warn_of_unread(part)
            if rule.get("header_row") is False:
                outputs = translation.names.outputs.setdefault(loop, {})
                outputs[name] = f'{name}.withOption("header", false)'
    return found


def _record(translation: Translation, part: Part, conversion: str) -> Data:
    """A template is filled in for a chunk of records at a time, so interpolated text becomes one."""
    value = translation.expression(part, "data")
    if value == "item":
        return {}
    text = value.removesuffix(conversion)
    return {"item": as_template(text)} if is_interpolation(text) else {"value": value}


def _xml_batch(translation: Translation, part: Part) -> Data:
    selected = _selected(translation, part, translation.expression(part, "data"))
    record = {"item": hole(selected)} if selected else _record(translation, part, ".asXML()")
    return {"format": "xml", **record, **_xml_frame(translation, part)}


def _csv_batch(translation: Translation, part: Part) -> Data:
    return {"format": "csv", "value": translation.expression(part, "data")}


def _text_batch(translation: Translation, part: Part) -> Data:
    return {"format": "text", **_record(translation, part, ".asTEXT()"), **_text_frame(translation, part)}


def _json_batch(translation: Translation, part: Part) -> Data:
    return {"format": "json", **_record(translation, part, ".asJSON()")}


_BATCH_FOLDS: dict[str, Fold] = {
    "XmlFoldValue": _xml_batch,
    "CsvFoldValue": _csv_batch,
    "TextFoldValue": _text_batch,
    "JsonFoldValue": _json_batch,
    **{f"{kind}FoldValue": _json_batch for kind in _LISTED},
}


def batch_fold(translation: Translation, part: Part) -> Data:
    if translation.condition(part):
        raise ValueError("a condition on a batch's own fold is not supported. Use the loop's filter.")
    return chosen(part.tag, _BATCH_FOLDS, "batch fold")(translation, part)
